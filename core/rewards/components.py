"""The formulas behind the rewards, and the common scale on which their weights are comparable.

Each formula returns one unscaled value for each candidate. `registry` lists the components.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray
from pyrsistent import pmap

from core.policy.aims import AIMS
from core.policy.features import covariance
from core.rewards.registry import Candidates, Rewards

_AIMS = tuple(sorted(AIMS, key=AIMS.__getitem__))
_FINAL_FACTORS = pmap({"exploit": 0, "balanced": 1, "explore": 2, "causes": 0})
# This floor keeps a reward that the features cannot predict from being magnified without bound.
_LEAST_CORRELATION = 0.15
_RIDGE = 1e-3  # for each row. The features are of order 1, so this tames only those that barely vary.
_LEAST_MEDIAN = 0.25  # the floor on the median standard deviation, as a share of the mean one


def of_candidates(rewards: Rewards, candidates: Candidates) -> Array:
    """Return the raw rewards `[candidates, components]`."""
    return jnp.stack([reward.function(candidates) for _, reward in rewards], -1)


def optimization(gains: Array, best_seen: Array, relative: Array) -> Array:
    """Reward the candidate's true expected gain, whatever has been tried before.

    With `relative`, only the improvement over the best gain so far counts. That gives nothing for the optimum
    once it has been found, and is kept so that the gates can show this fault.
    """
    return jnp.where(relative, jnp.maximum(gains - best_seen, 0), gains)


def structure(before: Array, after: Array, truth: Array) -> Array:
    """Reward the true fall in the Brier score of the target's parent probabilities.

    `after` `[candidates, draws, variables]` holds those probabilities after each simulated outcome. One
    outcome's effect is mostly noise, so several are averaged, with the same noise for every candidate.
    """
    return jnp.square(before - truth).sum(-1) - jnp.square(after - truth).sum(-1).mean(-1)


def final(believed: Array, noise: Array, outcomes: Array, gains: Array) -> Array:
    """Reward the rise in the recommendation's true gain once the candidate has been measured.

    The posterior draws `believed` `[candidates, samples]` are treated as a Gaussian, and conditioned on each
    of `outcomes` `[candidates, draws]`. The recommendation is a softmax over the posterior means, so that
    near-ties add no noise.
    """
    mean, shared = believed.mean(1), covariance(believed)
    surprise = (outcomes - mean[:, None]) / (jnp.diagonal(shared) + noise**2)[:, None]
    updated = mean + surprise[..., None] * shared[:, None]

    def recommended(scores: Array) -> Array:
        return jax.nn.softmax(scores / 0.03) @ gains

    return recommended(updated).mean(1) - recommended(mean)


def _held_out_correlation(rewards: NDArray, features: NDArray) -> NDArray:
    """Return each channel's correlation, within groups, with a ridge regression on the other half of them.

    A fit to the same groups would take lucky ones for signal, and give a noisy reward too little say.
    """
    rewards, features = (part - part.mean(1, keepdims=True) for part in (rewards, features))
    fitted, width = np.zeros_like(rewards), features.shape[2]
    for half in (0, 1):
        inputs, outputs = (part[1 - half :: 2].reshape(-1, part.shape[2]) for part in (features, rewards))
        gram = inputs.T @ inputs + _RIDGE * (1 + len(inputs)) * np.eye(width)
        fitted[half::2] = features[half::2] @ np.linalg.solve(gram, inputs.T @ outputs)
    return (fitted * rewards).mean((0, 1)) / (fitted.std((0, 1)) * rewards.std((0, 1)) + 1e-30)


def calibrate(rewards: NDArray, features: NDArray, *, typical: bool = False) -> NDArray:
    """Return each channel's unit, from raw rewards `[groups, members, channels]` and the actions' features.

    A policy learns only from differences within a group, and only from the part of them that its features
    predict. So the unit is the mean standard deviation within groups, times the reward's correlation with
    what the features predict. Without that factor the structure reward, which is mostly noise, would have
    little effect.

    Where advantages are divided by their group's standard deviation, every group counts equally. `typical`
    then takes the median over groups, because a few groups dominate the structure reward's mean.

    The final reward is also a gain in the target, and shares the unit of `optimization`. A component that
    never varies keeps the unit 1, as `parent` does when every knob is a parent. So does one that is not
    finite, so that the first step reports the fault under that component's name.
    """
    rewards, features = (
        np.where(np.isfinite(part).all((0, 1)), part, 0).astype(float) for part in (rewards, features)
    )
    spreads = rewards.std(1)
    spread = spreads.mean(0)
    if typical:
        spread = np.maximum(np.median(spreads, 0), _LEAST_MEDIAN * spread)
    correlation = np.maximum(_held_out_correlation(rewards, features), _LEAST_CORRELATION)
    units = np.where(spread > 1e-6, spread * correlation, 1)
    units[-1] = units[0]
    return units.astype(np.float32)


def weigh(rewards: Array, weights: Array) -> Array:
    """Multiply the rewards by their weights. A weight of 0 gives exactly 0, even if the reward is NaN."""
    return jnp.where(weights > 0, rewards * weights, 0)


def aim_table(rewards: Rewards) -> NDArray:
    """Return the factors `[aims, channels]` that each named aim applies to the weights."""
    rows = [
        [*(1 if aim == "balanced" else getattr(reward, aim) for _, reward in rewards), _FINAL_FACTORS[aim]]
        for aim in _AIMS
    ]
    return np.array(rows, np.float32)


def aim_factors(table: Array, aim: Array) -> Array:
    """Return the factors `[channels]` of `aim_table` at any aim, linear between the named ones."""
    places = jnp.array([AIMS[name] for name in _AIMS])
    return jax.vmap(jnp.interp, (None, None, 1))(aim, places, table)


def signal_shares(contributions: Array) -> Array:
    """Return each channel's share of the within-group standard deviation, averaged over groups.

    `contributions` holds the weighted rewards `[groups, members, channels]`.
    """
    spread = (contributions - contributions[:, :1]).std(1)  # Exactly 0 for a constant.
    total = spread.sum(-1, keepdims=True)
    shares = jnp.where(total > 0, spread / total, 0).sum(0)
    return shares / jnp.maximum(shares.sum(), 1e-12)
