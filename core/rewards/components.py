"""The reward components, before they are put on a common scale. Each is `[candidates]`."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from core.policy.features import covariance

_LEAST_PROBABILITY = 0.003


def optimization(gains: Array, best_seen: Array, relative: Array) -> Array:
    """The true expected gain, whatever has been tried before.

    With `relative`, only the improvement over the best seen so far. That pays nothing for the optimum once
    it has been found, and exists to show this fault.
    """
    return jnp.where(relative, jnp.maximum(gains - best_seen, 0), gains)


def brier(probabilities: Array, truth: Array) -> Array:
    return ((probabilities - truth) ** 2).sum(-1)


def log_loss(probabilities: Array, truth: Array) -> Array:
    """Bounded, and quartered so that it moves about as far as `brier`.

    Unlike that score, it still pays for evidence against a mistake that the belief is nearly sure of.
    """
    return -jnp.log(jnp.abs(1 - probabilities - truth) + _LEAST_PROBABILITY).sum(-1) / 4


def structure(
    before: Array, after: Array, truth: Array, loss: Callable[[Array, Array], Array] = brier
) -> Array:
    """The expected fall in the `loss` of the target's parent probabilities.

    `after` is `[candidates, draws, variables]`. One draw's gain is mostly noise, so several are averaged,
    and all candidates meet the same ones.
    """
    return loss(before, truth) - loss(after, truth).mean(-1)


def parent(sets: Array, truth: Array) -> Array:
    """The share of the knobs set that are true parents of the target."""
    return (sets & truth).sum(-1) / sets.sum(-1)


def exploration(sets: Array, tried: Array) -> Array:
    """The mean, over the knobs set, of 1 / (1 + times set before)."""
    return (sets / (1 + tried)).sum(-1) / sets.sum(-1)


def final(believed: Array, noise: Array, outcomes: Array, gains: Array) -> Array:
    """How much truly better the recommendation becomes once a candidate has been measured.

    The draws `believed` `[candidates, samples]` are updated as a Gaussian by each of `outcomes`
    `[candidates, draws]`. A softened choice of the best candidate keeps near-ties from adding noise.
    """
    mean, shared = believed.mean(1), covariance(believed)
    surprise = (outcomes - mean[:, None]) / (jnp.diagonal(shared) + noise**2)[:, None]
    updated = mean + surprise[..., None] * shared[:, None]

    def recommended(scores: Array) -> Array:
        return jax.nn.softmax(scores / 0.03) @ gains

    return recommended(updated).mean(1) - recommended(mean)
