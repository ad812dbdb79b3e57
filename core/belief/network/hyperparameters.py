"""The hyperparameters of a Gaussian-process mechanism: their prior, and their marginal likelihood.

    response = sd * (level + sum_i effect_i(x_i) + joint(x) + noise)

The variances of the terms after the level sum to 1, and sd^2 ~ InverseGamma is integrated out. A categorical
context has no effect of this kind: where it is a parent, its labels are related `tasks`. A state of the
sampler holds the parents as booleans, and the other hyperparameters as standard normal values.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri, expit, gammaln

from core.priors import NetworkPriors

# The classes of regressor, each with its own prior. Knobs, context and labels are given: they have no causes.
GIVEN, MEASURED, TIME = range(3)
# What a regressor holds: numbers, labels, labels with descriptors, or the labels of a context.
NUMBERS, LABELS, DESCRIBED, TASKS = range(4)
NOISE, JOINT, DENSE = SHARED = range(3)  # The last columns of `States.normals`.
_LEAST_NOISE = 1e-7
_LEAST_FREEDOM = 2  # With fewer, a forecast would have no mean.


class States(NamedTuple):
    """A batch of states of the sampler."""

    parents: NDArray  # [states, regressors]
    normals: NDArray  # [states, 2 * regressors + 3]: each one's size, each one's roughness, then `SHARED`

    def take(self, index: NDArray) -> "States":
        return States(self.parents[index], self.normals[index])


class Shares(NamedTuple):
    """Each term's share of the variance, and the joint process's inverse squared length scales (`rates`)."""

    parents: NDArray  # [states, regressors]
    lines: NDArray
    curves: NDArray
    rates: NDArray
    own: NDArray  # the share of a described label's rate that its descriptors leave; else 0
    joint: NDArray  # [states]
    noise: NDArray

    def noises(self, ratios: NDArray) -> NDArray:
        """Return the noise `[states, rows]` of rows that have these multiples of the usual one."""
        return np.maximum(self.noise[:, None] * ratios, _LEAST_NOISE)


def shares_of(
    states: States, classes: NDArray, faint: NDArray, kinds: NDArray, priors: NetworkPriors
) -> Shares:
    """Transform the states' standard normal values into the hyperparameters of the kernel.

    `faint` marks the regressors that may all have small linear effects at once, without counting as parents,
    and `kinds` says what each holds.
    """
    acting, count, described = states.parents & (kinds != TASKS), len(classes), kinds == DESCRIBED
    size, roughness, shared = (
        states.normals[:, :count],
        states.normals[:, count : 2 * count],
        states.normals[:, 2 * count :],
    )
    interacting = acting & (classes != TIME)
    number = interacting.sum(1)
    noise = expit(priors.noise_log_odds[0] + priors.noise_log_odds[1] * shared[:, NOISE]) + _LEAST_NOISE
    signal = (1 - noise) * acting.any(1)
    joint = (
        signal * expit(priors.joint_log_odds[0] + priors.joint_log_odds[1] * shared[:, JOINT]) * (number > 0)
    )
    effects = np.exp(priors.log_size_sd * size) * acting
    effects *= ((signal - joint) / (effects.sum(1) + 1e-300))[:, None]
    (mean, sd), (label_mean, label_sd) = priors.number_roughness, priors.label_roughness
    rough = np.where(kinds == NUMBERS, mean + sd * roughness, label_mean + label_sd * roughness)
    unlike = priors.described_log_odds[1] * roughness - priors.described_log_odds[0]
    bend = priors.curve_log_odds[0] + priors.curve_log_odds[1] * rough
    curved = expit(np.where(described, unlike + priors.described_gap, bend))
    curves = effects * curved
    lines = effects - curves
    if (faint := faint & (kinds != TASKS)).any():
        share = signal * np.clip(0.3 * (shared[:, DENSE] - priors.dense_threshold), 0, 1)
        lines += faint * (share / np.maximum(faint.sum(-1), 1))[:, None]
    common = priors.log_rate - np.log(np.maximum(number, 2) / 2) / 2
    rates = np.exp(common[:, None] + rough + priors.rate_by_size * priors.log_size_sd * size) * interacting
    own, noise = described * expit(unlike - priors.described_gap), np.maximum(1 - signal, _LEAST_NOISE)
    return Shares(states.parents, lines, curves, rates, own, joint, noise)


def count_prior(available: int, none: float, priors: NetworkPriors) -> NDArray:
    """Return the log prior of one particular parent set of each size, among `available` regressors.

    The size is 0 with probability `none`, and otherwise falls off as a Cauchy density does. The sets of one
    size share its probability, which corrects for multiplicity (Scott and Berger 2010).
    """
    sizes = np.arange(available + 1)
    weights = 1 / (1 + (sizes[1:] / priors.usual_parents) ** 2)
    chances = np.r_[none, (1 - none) * weights / weights.sum()] if available else np.ones(1)
    return np.log(chances) + gammaln(sizes + 1) + gammaln(available - sizes + 1) - gammaln(available + 1)


def covariances(shares: Shares, grams: NDArray) -> NDArray:
    """Return each state's flattened covariance matrix `[states, cells]`, without the level and the noise.

    `grams` holds every regressor's `Regressor.grams`, as `[3, regressors, cells]`.
    """
    own = shares.rates * shares.own
    total = ((own - shares.rates) / 2).astype(grams.dtype) @ grams[2]
    if len(described := np.flatnonzero(own.any(0))):  # The squared distance between two plain labels is 2.
        total += own[:, described].astype(grams.dtype) @ (grams[1, described] - 1)
    np.exp(total, total)
    total *= shares.joint[:, None].astype(grams.dtype)
    total += np.concatenate([shares.lines, shares.curves], 1, dtype=grams.dtype) @ grams[:2].reshape(
        2 * grams.shape[1], grams.shape[2]
    )
    return total


class Pilot(NamedTuple):
    """A mechanism on some rows, with every given parent and the prior's median hyperparameters.

    It is cheap, and serves to fit what must be known before the chains can run.
    """

    response: NDArray  # [rows]
    additive: NDArray  # [rows, rows] the covariance of the main effects
    joint: NDArray  # and that of the joint process
    noise: float


def pilot_of(
    response: NDArray, grams: NDArray, parents: NDArray, kinds: NDArray, priors: NetworkPriors
) -> Pilot:
    """Build the pilot from the `grams` `[3, regressors, rows, rows]` of the response's rows."""
    count, rows = len(parents), len(response)
    states = States(parents[None], np.zeros((1, 2 * count + len(SHARED))))
    shares = shares_of(states, np.full(count, GIVEN), np.zeros(count, bool), kinds, priors)
    flat = grams.reshape(3, count, rows**2)
    whole, additive = (covariances(shares._replace(joint=on * shares.joint), flat) for on in (1, 0))
    return Pilot(
        response, additive.reshape(rows, rows), (whole - additive).reshape(rows, rows), float(shares.noise[0])
    )


def log_evidence(log_det: NDArray, misfit: NDArray, rows: NDArray, priors: NetworkPriors) -> NDArray:
    """Return the log marginal likelihood, a multivariate t, up to a constant. `misfit` is y' K^-1 y."""
    return -log_det / 2 - (priors.scale_freedom + rows) / 2 * np.log(priors.scale_freedom + misfit)


def scales_of(misfits: NDArray, rows: int, priors: NetworkPriors) -> NDArray:
    """Return a draw of sd^2 for each sample's misfit. Together they cover its posterior evenly.

    The prior is centred on the rows' own spread, so it steadies the estimate but adds no degrees of freedom.
    """
    freedom, ranks = max(rows - 1, _LEAST_FREEDOM), np.random.default_rng(0).permutation(len(misfits))
    estimates = (priors.scale_freedom + misfits) / (priors.scale_freedom + rows)
    return estimates * (freedom + 1) / chdtri(freedom, (ranks + 0.5) / len(ranks))
