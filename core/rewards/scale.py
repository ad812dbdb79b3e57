"""A common scale for the components, on which a weight means what it says."""

import jax.numpy as jnp
from jax import Array

from core.rewards.weights import CHANNELS

_OPTIMIZATION, _FINAL = CHANNELS.index("optimization"), CHANNELS.index("final")


def calibrate(spreads: Array) -> Array:
    """Each channel's unit, from the mean standard deviation within groups of its raw reward in random play.

    Learning sees only the differences between actions in one state, so those set the scale. The final reward
    is a gain in the target too, and shares that unit. A component that never varies, such as `parent` when
    every knob is a parent, keeps the unit 1. So does one that is not finite, so that the fault shows in the
    first step, under its own name.
    """
    units = jnp.where(jnp.isfinite(spreads) & (spreads > 1e-6), spreads, 1)
    return units.at[_FINAL].set(units[_OPTIMIZATION])


def weigh(rewards: Array, weights: Array) -> Array:
    """Each channel's contribution. With weight 0 it is exactly 0, even if the reward is NaN."""
    return jnp.where(weights > 0, rewards * weights, 0)


def aim_factors(aim: Array) -> Array:
    """Trade the trials against the final recommendation. At the balanced aim, 0.5, every factor is 1."""
    return jnp.ones(len(CHANNELS)).at[_OPTIMIZATION].set(2 * (1 - aim)).at[_FINAL].set(2 * aim)


def signal_shares(contributions: Array) -> Array:
    """Each channel's share of the spread within groups, for contributions `[groups, members, channels]`."""
    spread = (contributions - contributions[:, :1]).std(1)  # Exactly 0 for a constant.
    total = spread.sum(-1, keepdims=True)
    shares = jnp.where(total > 0, spread / total, 0).sum(0)
    return shares / jnp.maximum(shares.sum(), 1e-12)
