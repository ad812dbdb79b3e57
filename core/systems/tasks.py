"""Systems as fixed-shape arrays, so that thousands of campaigns can run under one `jax.jit`."""

from collections.abc import Hashable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from core import arrays


class Simulator(Hashable, Protocol):
    """Simulates the systems of a bank. It is hashable, so that equal simulators share compiled code."""

    @property
    def draws(self) -> int:
        """The number of draws that are averaged to estimate an expected value."""

    def __call__(self, model: Any, key: Array, sets: Array, values: Array, count: int) -> Array:
        """Simulate rows `[interventions, count, variables]`, with the same noise for each intervention."""


class Task(NamedTuple):
    """One system and its problem. A bank is a `Task` whose arrays have a leading axis over systems."""

    model: Any  # what the simulator needs; never shown to the policy
    parents: arrays.Array  # [variables] the target's true parents; never shown to the policy
    present: arrays.Array  # [variables] false for padding
    knobs: arrays.Array  # [variables]
    low: arrays.Array  # [variables]
    high: arrays.Array  # [variables]
    integer: arrays.Array  # [variables]
    choices: arrays.Array  # [variables, most choices], infinite where there are none
    target: arrays.Array  # index
    sign: arrays.Array  # 1 to maximise, -1 to minimise
    fewest: arrays.Array  # the fewest and, below, the most knobs that one experiment sets
    most: arrays.Array
    spread: arrays.Array  # the target's standard deviation when nothing is set


class Actions(NamedTuple):
    """Hard interventions."""

    sets: Array  # [..., variables]
    values: Array  # [..., variables], meaningful where set


def take(tree: Any, index: arrays.Array) -> Any:
    """Index the leading axis of every array."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def true_gains(simulator: Simulator, task: Task, actions: Actions) -> Array:
    """Return each action's expected gain over doing nothing, in standard deviations of the target.

    The noise is fixed, so the result depends on the system and the action alone.
    """
    sets, values = (jnp.concatenate([jnp.zeros_like(part[:1]), part]) for part in actions)
    means = simulator(task.model, jax.random.key(0), sets, values, simulator.draws)[:, :, task.target].mean(1)
    return task.sign * (means[1:] - means[0]) / task.spread
