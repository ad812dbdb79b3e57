"""What the gate commands share: their settings and their progress bar."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from cbo_cli.runtime import enable_compilation_cache
from cbo_cli.terminal.output import progress
from core.learning.config import TrainConfig

if TYPE_CHECKING:
    from cbo_cli.training.config_file import Recipe

# The training flags that every gate takes.
GATE_FLAGS = ("system", "config", "steps", "learning_rate", "network", "algorithm")


def gate_recipe(base: TrainConfig, flags: Mapping[str, Any]) -> "Recipe":
    """Apply the flags to a gate's settings.

    Unless the user gives the steps, a slow algorithm and the larger network each get more.
    """
    from cbo_cli.training.config_file import Recipe, configure_compiled

    enable_compilation_cache()
    asked = configure_compiled(Recipe(base), flags).config
    patience = asked.plugins.algorithm(asked.algorithm).patience * (3 if asked.network == "attention" else 1)
    return configure_compiled(Recipe(replace(base, steps=patience * base.steps)), flags)


@contextmanager
def ticking(description: str) -> Iterator[Callable[[str, int], None]]:
    """Show a progress bar. Yield a function to call after each piece of work, with its name and the total."""
    with progress(description, 100) as advance:
        yield lambda name, total: advance(100 / total + 1e-9, name)
