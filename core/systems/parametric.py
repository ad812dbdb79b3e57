"""A family of structural causal models that fits in a few arrays."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp

from core.arrays import Array, namespace

MOST_PARENTS = 3


class Mechanisms(NamedTuple):
    """Variable `v` depends only on variables before it. Unused parent slots have zero weights."""

    parents: Array  # [variables, MOST_PARENTS] indices
    slope: Array  # [variables, MOST_PARENTS]
    step: Array  # [variables, MOST_PARENTS] height of a smooth step
    bump: Array  # [variables, MOST_PARENTS] height of a bump
    centre: Array  # [variables, MOST_PARENTS] where the step and the bump lie
    sharpness: Array  # [variables, MOST_PARENTS]
    product: Array  # [variables] weight of the interaction between the first two parents
    offset: Array  # [variables]
    noise: Array  # [variables]
    hidden: Array  # [variables] weight of a hidden cause that all variables share


def signal(mechanism: Mechanisms, inputs: Array) -> Array:
    """What one variable's parents `[MOST_PARENTS, rows]` contribute to it."""
    xp = namespace(inputs)
    near = (inputs - mechanism.centre[:, None]) * mechanism.sharpness[:, None]
    curves = mechanism.step[:, None] * xp.tanh(near) + mechanism.bump[:, None] / (1 + near**2)
    joint = mechanism.product * inputs[0] * xp.tanh(inputs[1])
    return (mechanism.slope[:, None] * inputs + curves).sum(0) + joint


@dataclass(frozen=True)
class ParametricSimulator:
    draws: int = 16

    def __call__(self, model: Mechanisms, key: Array, sets: Array, values: Array, count: int) -> Array:
        actions, size = sets.shape
        shocks = jax.random.normal(key, (size + 1, count))
        if count == self.draws:  # Mirrored, unit-variance noise makes a mean of few draws far more accurate.
            half = shocks[:, : count // 2]
            shocks = jnp.concatenate([half, -half], 1) / jnp.sqrt((half**2).mean(1, keepdims=True))
        disturbance = model.offset[:, None] + model.noise[:, None] * shocks[:-1]
        disturbance += model.hidden[:, None] * shocks[-1]

        def fill(rows: Array, parts: tuple) -> tuple[Array, None]:
            index, mechanism, own, is_set, value = parts
            natural = signal(mechanism, rows[mechanism.parents]).reshape(actions, count) + own
            column = jnp.where(is_set[:, None], value[:, None], natural).ravel()
            return jnp.where(jnp.arange(size)[:, None] == index, column, rows), None

        parts = (jnp.arange(size), model, disturbance, sets.T, values.T)
        rows, _ = jax.lax.scan(fill, jnp.zeros((size, actions * count)), parts)
        return rows.T.reshape(actions, count, size)
