"""Bayesian linear regression that tunes its own prior variances and discounts outliers.

    y = features . w + noise,  w_j ~ N(0, v_j),  noise ~ Student-t

Design matrices are `[features, rows]`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.belief.linalg import inverse_root
from core.priors import PRIORS, MechanismPriors


class Tuning(NamedTuple):
    """The tuned hyperparameters of a regression, and the posterior mean of its weights under them."""

    scales: NDArray  # [groups] of the prior variances
    noise: float  # variance
    freedom: float  # of the Student-t noise
    mean: NDArray  # [features] of the weights
    stated: float = 0.0  # the part of `noise` that is the median of the rows' stated errors, squared


def _add_prior(gram: NDArray) -> NDArray:
    """Add the identity, and a little jitter, to `gram` in place."""
    diagonal = gram.ravel()[:: len(gram) + 1]
    diagonal += 1 + 1e-12 * diagonal
    return gram


def weighted(design: NDArray, response: NDArray, precision: NDArray) -> NDArray:
    """Stack the design and the response in units of the noise."""
    return np.concatenate([design, response[None]]) * np.sqrt(precision)


def robust_weights(residuals: NDArray, noise: float, freedom: float) -> NDArray:
    """Return each row's weight under Student-t noise, (v + 1) / (v + r^2 / s^2) (Lange et al. 1989)."""
    return (freedom + 1) / (freedom + residuals**2 / noise)


def predictor_variances(design: NDArray, precision: NDArray, variances: NDArray) -> NDArray:
    """Return the posterior variance of the fit at each row, under the weights' prior `variances`."""
    scaled = design * np.sqrt(variances)[:, None]
    loadings = inverse_root(_add_prior((scaled * precision) @ scaled.T)) @ scaled
    return np.vecdot(loadings.T, loadings.T)


def update(
    design: NDArray,
    response: NDArray,
    precision: NDArray,
    parts: NDArray,
    scales: NDArray,
    prior: NDArray,
    priors: MechanismPriors,
) -> tuple[NDArray, NDArray, float]:
    """Do one round of `tune`, and return the mean weights, the new scales and the effective parameters."""
    variances, roots, inertia = scales @ parts, np.sqrt(precision), priors.variance_inertia
    spreads = np.sqrt(variances)
    scaled = design * roots
    scaled *= spreads[:, None]
    root = inverse_root(_add_prior(scaled @ scaled.T))
    whitened = (root @ (scaled @ (response * roots))) @ root
    determined = np.maximum(1 - np.vecdot(root.T, root.T), 0)
    share = scales[:, None] * parts / variances
    scales = (scales * (share @ whitened**2) + inertia * prior) / (share @ determined + inertia)
    return whitened * spreads, scales, determined.sum()


def tune(
    design: NDArray,
    response: NDArray,
    weight: NDArray,
    parts: NDArray,
    prior: NDArray,
    rounds: int,
    priors: MechanismPriors = PRIORS.mechanism,
) -> Tuning:
    """Maximise the evidence by fixed-point iteration (MacKay 1992), with scales shrunk towards `prior`.

    A feature's variance is `scales @ parts`, with one scale for each row of `parts` `[groups, features]`. The
    degrees of freedom of the noise are matched to the kurtosis of the residuals.
    """
    scales, noise, freedom, robust, rows = prior, 0.3, 100.0, weight, weight.sum()
    for _ in range(rounds):
        mean, scales, determined = update(design, response, robust / noise, parts, scales, prior, priors)
        residuals = response - mean @ design
        squares = residuals**2
        noise = (robust @ squares + priors.noise_variance) / (max(rows - determined, 0) + 1)
        if len(response) >= 20:
            excess = len(squares) * (squares @ squares) / (squares.sum() + 1e-12) ** 2 - 3
            freedom = 3 + 6 / max(excess, 0.06)
            robust = weight * robust_weights(residuals, noise, freedom)
    return Tuning(scales, noise, freedom, mean)
