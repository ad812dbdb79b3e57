"""The reward components, before they are put on a common scale. Each is `[candidates]`."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray
from pyrsistent import pmap

from core.policy.aims import AIMS
from core.policy.features import covariance
from core.rewards.weights import CHANNELS

# MERGED A common scale for the components, on which a weight means what it says.


_OPTIMIZATION, _FINAL = CHANNELS.index("optimization"), CHANNELS.index("final")
_AIM_FACTORS = pmap(
    {
        "exploit": (2.0, 1, 1, 1, 0),
        "balanced": (1.0, 1, 1, 1, 1),
        "explore": (0.0, 1, 1, 1, 2),
        "causes": (0.0, 10, 0, 1, 0),
    }
)
# A reward that nothing foretells is not magnified without bound.
_LEAST_CORRELATION = 0.15
_LEAST_MEDIAN = 0.25  # as a share of the mean


def calibrate(rewards: NDArray, features: NDArray, *, typical: bool = False) -> NDArray:
    """Each channel's unit, from raw rewards `[groups, members, channels]` and the actions' features.

    Learning sees only the differences within a group, and can act only on the part that the state foretells.
    So the unit is the mean standard deviation within groups, times the reward's multiple correlation with
    the features. Without that factor the structure reward, which is mostly luck, would barely steer.

    Where advantages are divided by their group's spread, every group counts equally. The `typical` spread,
    the median, then takes the mean's place: the structure reward owes most of its mean to a few groups.

    The final reward is a gain in the target too, and shares that unit. A component that never varies, such
    as `parent` when every knob is a parent, keeps the unit 1. So does one that is not finite, so that the
    fault shows in the first step, under its own name.
    """
    rewards, features = (
        np.where(np.isfinite(part).all((0, 1)), part, 0).astype(float) for part in (rewards, features)
    )
    spreads = rewards.std(1)
    spread = spreads.mean(0)
    if typical:
        spread = np.maximum(np.median(spreads, 0), _LEAST_MEDIAN * spread)
    rewards, features = (
        (part - part.mean(1, keepdims=True)).reshape(-1, part.shape[2]) for part in (rewards, features)
    )
    foretold = features @ np.linalg.lstsq(features, rewards, rcond=1e-6)[0]
    correlation = np.maximum(foretold.std(0) / (rewards.std(0) + 1e-30), _LEAST_CORRELATION)
    units = np.where(spread > 1e-6, spread * correlation, 1)
    units[_FINAL] = units[_OPTIMIZATION]
    return units.astype(np.float32)


def weigh(rewards: Array, weights: Array) -> Array:
    """Each channel's contribution. With weight 0 it is exactly 0, even if the reward is NaN."""
    return jnp.where(weights > 0, rewards * weights, 0)


def aim_factors(aim: Array) -> Array:
    """`[channels]`: what an aim multiplies the weights by. Between the named aims it is linear."""
    places, factors = zip(*sorted((AIMS[name], row) for name, row in _AIM_FACTORS.items()), strict=True)
    return jnp.stack([jnp.interp(aim, jnp.array(places), column) for column in jnp.array(factors).T])


def signal_shares(contributions: Array) -> Array:
    """Each channel's share of the spread within groups, for contributions `[groups, members, channels]`."""
    spread = (contributions - contributions[:, :1]).std(1)  # Exactly 0 for a constant.
    total = spread.sum(-1, keepdims=True)
    shares = jnp.where(total > 0, spread / total, 0).sum(0)
    return shares / jnp.maximum(shares.sum(), 1e-12)


# MERGED The reward components, before they are put on a common scale. Each is `[candidates]`.


_LEAST_PROBABILITY = 0.003


def optimization(gains: Array, best_seen: Array, relative: Array) -> Array:
    """The true expected gain, whatever has been tried before.

    With `relative`, only the improvement over the best seen so far. That pays nothing for the optimum once
    it has been found, and exists to show this fault.
    """
    return jnp.where(relative, jnp.maximum(gains - best_seen, 0), gains)


def log_loss(probabilities: Array, truth: Array) -> Array:
    """Bounded, and quartered so that it moves about as far as `brier`.

    Unlike that score, it still pays for evidence against a mistake that the belief is nearly sure of.
    """
    return -jnp.log(jnp.abs(1 - probabilities - truth) + _LEAST_PROBABILITY).sum(-1) / 4


def structure(before: Array, after: Array, truth: Array) -> Array:
    """The expected fall in the `loss` of the target's parent probabilities.

    `after` is `[candidates, draws, variables]`. One draw's gain is mostly noise, so several are averaged,
    and all candidates meet the same ones.
    """
    return log_loss(before, truth) - log_loss(after, truth).mean(-1)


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
