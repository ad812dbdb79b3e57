"""Playing campaigns, in worker processes or in this one. The result does not depend on which."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import cache
from multiprocessing import parent_process
from typing import TypeVar

import jax

from cbo_cli.processes import in_order
from cbo_cli.runtime import enable_compilation_cache
from cbo_cli.training.recipe import Recipe
from cbo_cli.training.served import states_file
from core.policy.policies import Policy
from core.served.experience import collect, width_for
from core.served.scenarios import TRAINING, UNSEEN, scenario
from validation.served import Ending, judge

Result = TypeVar("Result")


def states_of(recipe: Recipe, policy: Policy, number: int) -> bytes:
    played = scenario(recipe.config, recipe.systems, TRAINING, number)
    return states_file.encode(collect(played, policy, width_for(recipe.systems)))


def ending_of(recipe: Recipe, policy: Policy, beside_twin: bool, number: int) -> Ending:
    played = scenario(recipe.config, recipe.systems, UNSEEN, number)
    return judge(played, policy, width_for(recipe.systems) if beside_twin else None)


def results(tasks: Sequence[Callable[[], Result]], jobs: int) -> closing[Generator[Result, None, None]]:
    """In the order of the tasks. Workers run ahead while the caller deals with each result."""
    return closing(in_order(_run, tasks, jobs))


def _run(task: Callable[[], Result]) -> Result:
    if parent_process():
        _prepare_worker()
    return task()


@cache
def _prepare_worker() -> None:
    """Each would otherwise claim most of a GPU's memory."""
    jax.config.update("jax_platforms", "cpu")
    enable_compilation_cache()
