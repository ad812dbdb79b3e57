"""From raw rewards to how much better an action was than its alternatives."""

import jax
import jax.numpy as jnp
from jax import Array

from core.learning.types import Batch, Hyper, Plan
from core.rewards import components as scale


def group_advantages(rewards: Array, counted: Array | None = None, *, scaled: bool = True) -> Array:
    """(r - mean) / (std + 1e-8) along the last axis, with the population std (Shao et al. 2024).

    Unscaled it is r - mean (Dr. GRPO, Liu et al. 2025). Members that are not `counted` get 0.
    """
    relative = rewards - rewards[..., :1]  # The mean of equal floats can differ from them; of zeros, not.
    scores = relative - jnp.mean(relative, -1, keepdims=True, where=counted)
    if scaled:
        scores /= jnp.std(relative, -1, keepdims=True, where=counted) + 1e-8
    return scores if counted is None else jnp.where(counted, scores, 0)


def decoupled_advantages(rewards: Array, weights: Array, counted: Array | None = None) -> Array:
    """Normalise each channel of `[groups, members, channels]` apart, then add them with `weights`."""
    return (group_advantages(rewards.swapaxes(1, 2), counted) * weights[..., None]).sum(1)


def gdpo_advantages(rewards: Array, weights: Array, counted: Array | None = None) -> Array:
    """GDPO (arXiv:2601.05242): the decoupled sums A, normalised over the batch as (A - mean) / (std + 1e-8).

    Their size therefore depends on neither the number of channels nor the scale of the weights. The mean is 0
    in every group already, and is left out so that a flat group keeps an advantage of exactly 0.
    """
    sums = decoupled_advantages(rewards, weights, counted)
    return sums / (jnp.std(sums, where=counted) + 1e-8)


def discounted(rewards: Array, discount: Array) -> Array:
    """The return from each time on, along the first axis."""

    def earlier(later: Array, reward: Array) -> tuple[Array, Array]:
        return (reward + discount * later,) * 2

    return jax.lax.scan(earlier, jnp.zeros_like(rewards[0]), rewards, reverse=True)[1]


def generalised_advantages(rewards: Array, values: Array, discount: Array, decay: Array) -> Array:
    """GAE(discount, decay) along the first axis (Schulman et al. 2016). Nothing follows the last time."""
    later = jnp.concatenate([values[1:], jnp.zeros_like(values[:1])])
    return discounted(rewards + discount * later - values, discount * decay)


def state_weights(hyper: Hyper, batch: Batch) -> Array:
    """`[states, channels]`: the reward weights under each state's aim."""
    return hyper.weights * jax.vmap(scale.aim_factors)(batch.aims)


def contributions(hyper: Hyper, batch: Batch) -> Array:
    """`[states, actions, channels]`: the rewards on the common scale, clipped if asked, and weighted."""
    rewards = batch.rewards / hyper.units
    bound = jnp.where(hyper.reward_clip > 0, hyper.reward_clip, jnp.inf)
    weights = state_weights(hyper, batch)
    return scale.weigh(jnp.clip(rewards, -bound, bound), weights[:, None])


def grouped_returns(plan: Plan, hyper: Hyper, batch: Batch) -> Array:
    """`[groups, group_size, channels]`: each action's contributions, and in a campaign those that follow."""
    paid = contributions(hyper, batch)
    if plan.campaigns:
        timed = paid.reshape(plan.batch_size, plan.arena.trials, -1)
        paid = jax.vmap(discounted, (0, None))(timed, hyper.discount)
    return paid.reshape(-1, plan.group_size, len(hyper.weights))


def counted_members(plan: Plan, hyper: Hyper) -> Array | None:
    """`[group_size]`: an adaptive group keeps its shape and masks its tail, so it never recompiles."""
    return jnp.arange(plan.group_size) < hyper.members if plan.adaptive else None


def grpo_advantages(plan: Plan, hyper: Hyper, batch: Batch) -> Array:
    """`[groups, group_size]`, normalised as `plan.advantage` says."""
    returns, counted = grouped_returns(plan, hyper, batch), counted_members(plan, hyper)
    if plan.advantage == "gdpo":
        weights = state_weights(hyper, batch).reshape(len(returns), -1, len(hyper.weights))[:, 0]
        return gdpo_advantages(returns, weights, counted)
    return group_advantages(returns.sum(-1), counted, scaled=plan.advantage == "grpo")


def by_trial(plan: Plan, values: Array) -> Array:
    """`[trials, campaigns]`, from one value for each state of a batch of campaigns."""
    trials = plan.arena.trials
    return values.reshape(plan.batch_size, trials, -1).swapaxes(0, 1).reshape(trials, -1)


def by_state(plan: Plan, values: Array) -> Array:
    """`[states, 1]`: the inverse of `by_trial`."""
    return values.reshape(plan.arena.trials, plan.batch_size, -1).swapaxes(0, 1).reshape(-1, 1)
