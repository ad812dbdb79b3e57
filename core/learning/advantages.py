"""From raw rewards to how much better an action was than its alternatives."""

import jax
import jax.numpy as jnp
from jax import Array

from core.learning.types import Batch, Hyper, Plan
from core.rewards import scale


def group_advantages(rewards: Array) -> Array:
    """(r - mean) / (std + 1e-8) along the last axis, with the population std (Shao et al. 2024)."""
    relative = rewards - rewards[..., :1]  # The mean of equal floats can differ from them; of zeros, not.
    return (relative - relative.mean(-1, keepdims=True)) / (relative.std(-1, keepdims=True) + 1e-8)


def discounted(rewards: Array, discount: Array) -> Array:
    """The return from each time on, along the first axis."""

    def earlier(later: Array, reward: Array) -> tuple[Array, Array]:
        return (reward + discount * later,) * 2

    return jax.lax.scan(earlier, jnp.zeros_like(rewards[0]), rewards, reverse=True)[1]


def contributions(hyper: Hyper, batch: Batch) -> Array:
    """`[states, actions, channels]`: the rewards on the common scale, clipped if asked, and weighted."""
    rewards = batch.rewards / hyper.units
    bound = jnp.where(hyper.reward_clip > 0, hyper.reward_clip, jnp.inf)
    weights = hyper.weights * jax.vmap(scale.aim_factors)(batch.aims)
    return scale.weigh(jnp.clip(rewards, -bound, bound), weights[:, None])


def grouped_returns(plan: Plan, hyper: Hyper, batch: Batch) -> Array:
    """`[groups, group_size, channels]`: each action's contributions, and in a campaign those that follow."""
    paid = contributions(hyper, batch)
    if plan.campaigns:
        timed = paid.reshape(plan.batch_size, plan.arena.trials, -1)
        paid = jax.vmap(discounted, (0, None))(timed, hyper.discount)
    return paid.reshape(-1, plan.group_size, len(hyper.weights))
