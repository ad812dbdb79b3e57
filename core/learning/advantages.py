"""Advantages: how much more reward an action earned than the alternatives to it.

A reward has several channels: its components, and the reward for the final recommendation.
"""

import jax
import jax.numpy as jnp
from jax import Array

from core.learning.types import Batch, Hyper, Plan
from core.rewards import components


def group_advantages(rewards: Array, counted: Array | None = None, *, scaled: bool = True) -> Array:
    """Standardise rewards along the last axis: (r - mean) / (std + 1e-8), as in Shao et al. 2024.

    The std is the population's. Without `scaled` the result is r - mean (Dr. GRPO, Liu et al. 2025). Members
    that are not `counted` are left out of both statistics, and get 0.
    """
    relative = rewards - rewards[..., :1]  # Subtracting the first member keeps ties exactly 0 in float32.
    scores = relative - jnp.mean(relative, -1, keepdims=True, where=counted)
    if scaled:
        scores /= jnp.std(relative, -1, keepdims=True, where=counted) + 1e-8
    return scores if counted is None else jnp.where(counted, scores, 0)


def decoupled_advantages(rewards: Array, weights: Array, counted: Array | None = None) -> Array:
    """Standardise each channel of `[groups, members, channels]` separately, and sum them with `weights`."""
    return (group_advantages(rewards.swapaxes(1, 2), counted) * weights[..., None]).sum(1)


def gdpo_advantages(rewards: Array, weights: Array, counted: Array | None = None) -> Array:
    """Return the advantages of GDPO (arXiv:2601.05242): the decoupled sums, standardised over the batch.

    Their size therefore depends on neither the number of channels nor the scale of the weights. The mean is
    already 0 in every group. It is not subtracted again, so that a group of ties keeps an advantage of
    exactly 0.
    """
    sums = decoupled_advantages(rewards, weights, counted)
    return sums / (jnp.std(sums, where=counted) + 1e-8)


def discounted(rewards: Array, discount: Array) -> Array:
    """Return the discounted sum of the rewards from each time onwards. Time runs along the first axis."""

    def earlier(later: Array, reward: Array) -> tuple[Array, Array]:
        return (reward + discount * later,) * 2

    return jax.lax.scan(earlier, jnp.zeros_like(rewards[0]), rewards, reverse=True)[1]


def generalised_advantages(rewards: Array, values: Array, discount: Array, decay: Array) -> Array:
    """Return generalised advantage estimates (Schulman et al. 2016), with `decay` as lambda.

    Time runs along the first axis, and the value after the last time is 0.
    """
    later = jnp.concatenate([values[1:], jnp.zeros_like(values[:1])])
    return discounted(rewards + discount * later - values, discount * decay)


def state_weights(hyper: Hyper, batch: Batch) -> Array:
    """Return the reward weights `[states, channels]`, adjusted for the aim of each state's campaign."""
    return hyper.weights * jax.vmap(components.aim_factors, (None, 0))(hyper.aim_factors, batch.aims)


def contributions(hyper: Hyper, batch: Batch) -> Array:
    """Return the rewards `[states, actions, channels]` after scaling, any clipping, and weighting."""
    rewards = batch.rewards / hyper.units
    bound = jnp.where(hyper.reward_clip > 0, hyper.reward_clip, jnp.inf)
    weights = state_weights(hyper, batch)
    return components.weigh(jnp.clip(rewards, -bound, bound), weights[:, None])


def grouped_returns(plan: Plan, hyper: Hyper, batch: Batch) -> Array:
    """Return the weighted rewards, arranged as `[groups, group_size, channels]`.

    In groups of whole campaigns, each also includes the discounted rewards of the later trials.
    """
    paid = contributions(hyper, batch)
    if plan.campaigns:
        timed = paid.reshape(plan.batch_size, plan.arena.trials, -1)
        paid = jax.vmap(discounted, (0, None))(timed, hyper.discount)
    return paid.reshape(-1, plan.group_size, len(hyper.weights))


def counted_members(plan: Plan, hyper: Hyper) -> Array | None:
    """Return a mask `[group_size]` of the members in use, or None if groups have a fixed size.

    An adaptive group shrinks by masking its last members, so that its shape stays and nothing is recompiled.
    """
    return jnp.arange(plan.group_size) < hyper.members if plan.adaptive else None


def grpo_advantages(plan: Plan, hyper: Hyper, batch: Batch) -> Array:
    """Return the advantages `[groups, group_size]` of the variant that `plan.advantage` names."""
    returns, counted = grouped_returns(plan, hyper, batch), counted_members(plan, hyper)
    if plan.advantage == "gdpo":
        weights = state_weights(hyper, batch).reshape(len(returns), -1, len(hyper.weights))[:, 0]
        return gdpo_advantages(returns, weights, counted)
    return group_advantages(returns.sum(-1), counted, scaled=plan.advantage == "grpo")


def by_trial(plan: Plan, values: Array) -> Array:
    """Arrange one value for each state of a batch of whole campaigns as `[trials, campaigns]`."""
    trials = plan.arena.trials
    return values.reshape(plan.batch_size, trials, -1).swapaxes(0, 1).reshape(trials, -1)


def by_state(plan: Plan, values: Array) -> Array:
    """Undo `by_trial`, giving `[states, 1]`."""
    return values.reshape(plan.arena.trials, plan.batch_size, -1).swapaxes(0, 1).reshape(-1, 1)
