"""Systems as fixed-shape arrays, so that thousands of campaigns can run under one `jax.jit`."""

from collections.abc import Hashable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from core import arrays


class Simulator(Hashable, Protocol):
    """Compiled code is shared between equal simulators."""

    @property
    def draws(self) -> int:
        """How many draws make an expected value."""

    def __call__(self, model: Any, key: Array, sets: Array, values: Array, count: int) -> Array:
        """Rows `[interventions, count, variables]`. All the interventions meet the same noise."""


class Task(NamedTuple):
    """One system and its problem. A bank is a task whose arrays have one more, leading, axis."""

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
    fewest: arrays.Array  # knobs set in one experiment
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
    """Each action's expected gain over doing nothing, in standard deviations of the target.

    The noise is fixed, so this is a function of the system and the action alone.
    """
    sets, values = (jnp.concatenate([jnp.zeros_like(part[:1]), part]) for part in actions)
    means = simulator(task.model, jax.random.key(0), sets, values, simulator.draws)[:, :, task.target].mean(1)
    return task.sign * (means[1:] - means[0]) / task.spread
