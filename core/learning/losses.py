"""The terms of the policy loss. Distributions are log-probabilities along the last axis."""

import jax
import jax.numpy as jnp
from jax import Array

from core.learning.types import Hyper, Metrics


def clipped_objective(ratio: Array, advantage: Array, clip: Array | float) -> tuple[Array, Array]:
    """min(r A, clip(r) A) (Schulman et al. 2017), and whether the clip cut the gradient off."""
    free, bounded = ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage
    clipped = bounded < free
    return jnp.where(clipped, bounded, free), clipped


def entropy(log_probs: Array) -> Array:
    return -(jnp.exp(log_probs) * log_probs).sum(-1)


def kl_divergence(old: Array, new: Array) -> Array:
    """KL(old || new), exactly."""
    return (jnp.exp(old) * (old - new)).sum(-1)


def regularised(hyper: Hyper, objective: Array, old: Array, new: Array) -> tuple[Array, Metrics]:
    """The loss for `objective`, with the entropy bonus and the penalty on KL beyond its target."""
    spread, drift = entropy(new).mean(), kl_divergence(old, new).mean()
    loss = -objective - hyper.entropy * spread + hyper.kl_weight * jnp.maximum(drift - hyper.kl_target, 0)
    return loss, {"entropy": spread, "kl": drift}


def surrogate_loss(
    hyper: Hyper, old: Array, new: Array, actions: Array, advantages: Array, counted: Array | None = None
) -> tuple[Array, Metrics]:
    """The whole clipped loss for `actions` `[states, actions]` drawn from `old` `[states, candidates]`."""
    ratio = jnp.exp(jnp.take_along_axis(new - old, actions, -1))
    objective, clipped = clipped_objective(ratio, advantages, hyper.clip)
    loss, metrics = regularised(hyper, objective.mean(where=counted), old, new)
    return loss, {**metrics, "clip_fraction": clipped.mean(dtype=float, where=counted)}


def reinforce_objective(log_probs: Array, returns: Array) -> Array:
    """The mean of log p(a) G, whose gradient is the policy gradient (Williams 1992)."""
    return (log_probs * jax.lax.stop_gradient(returns)).mean()


def value_loss(values: Array, targets: Array) -> Array:
    return 0.5 * ((values - jax.lax.stop_gradient(targets)) ** 2).mean()


def preference_loss(preferred: Array, rejected: Array, beta: Array | float) -> Array:
    """DPO (Rafailov et al. 2023), from each action's log-probability less that under the reference."""
    return -jax.nn.log_sigmoid(beta * (preferred - rejected))
