"""What the gate commands share: their settings and their progress bar."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from cbo_cli.runtime import enable_compilation_cache
from cbo_cli.terminal.output import progress
from cbo_cli.training.config_file import Recipe
from core.learning.config import TrainConfig

# The training flags that every gate takes.
GATE_FLAGS = ("system", "config", "steps", "learning_rate", "network", "algorithm")


def gate_recipe(base: TrainConfig, flags: Mapping[str, Any]) -> Recipe:
    """A slow learner, or the larger network, gets more steps, unless the user gives their number."""
    from cbo_cli.training.config_file import configure_compiled
    from core.learning.algorithms import ALGORITHMS

    enable_compilation_cache()
    asked = configure_compiled(Recipe(base), flags).config
    patience = ALGORITHMS[asked.algorithm].patience * (3 if asked.network == "attention" else 1)
    return configure_compiled(Recipe(replace(base, steps=patience * base.steps)), flags)


@contextmanager
def ticking(description: str) -> Iterator[Callable[[str, int], None]]:
    """A progress bar in per cent, for work that tells its size as it goes."""
    with progress(description, 100) as advance:
        yield lambda name, total: advance(100 / total + 1e-9, name)
