"""The hyperparameters of a Gaussian-process mechanism: their prior, and their marginal likelihood.

    response = sd * (level + sum_i effect_i(x_i) + joint(x) + noise)

The variances of the terms after the level sum to 1, and sd^2 ~ InverseGamma is integrated out. Where a
categorical context is a parent, each of its labels has its own copy of the other terms, and the copies have
the correlation `likeness`: a multi-task process (Bonilla et al. 2007). A state of the
sampler holds the parents as booleans, and the other hyperparameters as standard normal values.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, gammaln

from core.priors import NetworkPriors

# The classes of regressor, each with its own prior. Knobs, context and labels are given: they have no causes.
GIVEN, MEASURED, TIME = range(3)
NOISE, JOINT, DENSE, LIKENESS = SHARED = range(4)  # The last columns of `States.normals`.
_LEAST_NOISE = 1e-7


class States(NamedTuple):
    """A batch of states of the sampler."""

    parents: NDArray  # [states, regressors]
    normals: NDArray  # [states, 2 * regressors + 4]: each one's size, each one's roughness, then `SHARED`

    def take(self, index: NDArray) -> "States":
        return States(self.parents[index], self.normals[index])


class Shares(NamedTuple):
    """Each term's share of the variance, and the joint process's inverse squared length scales (`rates`)."""

    lines: NDArray  # [states, regressors]
    curves: NDArray
    rates: NDArray
    joint: NDArray  # [states]
    noise: NDArray
    tasks: NDArray  # [states, regressors] the correlation that is lost between two labels of each context


def shares_of(
    states: States, classes: NDArray, faint: NDArray, contexts: NDArray, priors: NetworkPriors
) -> Shares:
    """Transform the states' standard normal values into the hyperparameters of the kernel.

    `faint` marks the regressors that may all have small linear effects at once, without counting as parents,
    and `contexts` those that are a categorical context.
    """
    parents, count = states.parents, len(classes)
    size, roughness, shared = np.split(states.normals, [count, 2 * count], 1)
    interacting = parents & (classes != TIME) & ~contexts
    number = interacting.sum(1)
    noise = expit(priors.noise_log_odds[0] + priors.noise_log_odds[1] * shared[:, NOISE]) + _LEAST_NOISE
    signal = (1 - noise) * parents.any(1)
    joint = (
        signal * expit(priors.joint_log_odds[0] + priors.joint_log_odds[1] * shared[:, JOINT]) * (number > 0)
    )
    effects = np.exp(priors.log_size_sd * size) * parents
    effects *= ((signal - joint) / (effects.sum(1) + 1e-300))[:, None]
    curves = effects * expit(priors.curve_log_odds[0] + priors.curve_log_odds[1] * roughness)
    lines = effects - curves
    if faint.any():
        share = signal * np.clip(0.3 * (shared[:, DENSE] - priors.dense_threshold), 0, 1)
        lines += faint * (share / np.maximum(faint.sum(-1), 1))[:, None]
    rates = np.exp(priors.log_rate_sd * (0.8 * roughness + 0.6 * size)) * interacting
    rates *= (priors.median_rate / np.sqrt(np.maximum(number, 2) / 2))[:, None]
    tasks = 1.0 * (parents & contexts)
    if contexts.any():
        unlike = expit(-priors.likeness_log_odds[0] - priors.likeness_log_odds[1] * shared[:, LIKENESS])
        tasks *= (unlike / np.maximum(tasks.sum(1), 1))[:, None]
    return Shares(lines, curves, rates, joint, np.maximum(1 - signal, _LEAST_NOISE), tasks)


def count_prior(available: int, none: float, priors: NetworkPriors) -> NDArray:
    """Return the log prior of one particular parent set of each size, among `available` regressors.

    The size is 0 with probability `none`, and otherwise falls off as a Cauchy density does. The sets of one
    size share its probability, which corrects for multiplicity (Scott and Berger 2010).
    """
    sizes = np.arange(available + 1)
    weights = 1 / (1 + (sizes[1:] / priors.usual_parents) ** 2)
    chances = np.r_[none, (1 - none) * weights / weights.sum()] if available else np.ones(1)
    return np.log(chances) + gammaln(sizes + 1) + gammaln(available - sizes + 1) - gammaln(available + 1)


def covariances(shares: Shares, grams: NDArray, priors: NetworkPriors) -> NDArray:
    """Return each state's flattened covariance matrix `[states, cells]`, without the noise.

    `grams` holds every regressor's `Regressor.grams`, as `[3, regressors, cells]`.
    """
    total = (shares.rates / -2).astype(grams.dtype) @ grams[2]
    np.exp(total, total)
    total *= shares.joint[:, None].astype(grams.dtype)
    total += np.concatenate([shares.lines, shares.curves], 1, dtype=grams.dtype) @ grams[:2].reshape(
        2 * grams.shape[1], grams.shape[2]
    )
    total += priors.level_variance
    if shares.tasks.any():  # The squared distance between two labels is 2.
        total *= 1 - (shares.tasks / 2).astype(grams.dtype) @ grams[2]
    return total


def log_evidence(log_det: NDArray, misfit: NDArray, rows: NDArray, priors: NetworkPriors) -> NDArray:
    """Return the log marginal likelihood, a multivariate t, up to a constant. `misfit` is y' K^-1 y."""
    return -log_det / 2 - (priors.scale_freedom + rows) / 2 * np.log(priors.scale_freedom + misfit)


def scale_of(misfit: NDArray, rows: int, priors: NetworkPriors) -> NDArray:
    """Return the posterior mean of sd^2."""
    return (priors.scale_freedom + misfit) / (priors.scale_freedom + rows - 2)
