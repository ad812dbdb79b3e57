"""Bayesian linear regression that tunes its own prior variances and discounts outliers."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from core.errors import RunError

_ROUNDS = 4
# A prior variance moves only once the data determine about this many of its weights.
_INERTIA = 0.7
_NOISE_PRIOR = 0.1


class Fit(NamedTuple):
    mean: NDArray  # [features]
    root: NDArray  # [features, features]; the posterior covariance is root.T @ root
    log_evidence: float  # up to terms that depend on the response and the noise alone


class Tuning(NamedTuple):
    variances: NDArray  # [features] of the prior
    noise: float  # variance
    freedom: float  # of the Student-t noise


def inverse_root(matrix: NDArray) -> NDArray:
    """The inverse of the lower Cholesky factor."""
    if not len(matrix):
        return matrix
    factor, failed = lapack.dpotrf(matrix, lower=True)
    if failed or not np.isfinite(factor.diagonal()).all():
        raise RunError(
            "The belief could not be built: a covariance is singular. Check the log for wild values."
        )
    return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]


def solve(gram: NDArray, moment: NDArray, variances: NDArray) -> Fit:
    """`gram` and `moment` are X'PX and X'Py, for the noise's precision P."""
    spread = np.sqrt(variances)
    precision = gram * spread * spread[:, None]
    precision.flat[:: len(spread) + 1] += 1 + 1e-12 * precision.diagonal()
    root = inverse_root(precision)
    evidence = np.log(root.diagonal()).sum()
    root *= spread
    whitened = root @ moment
    return Fit(whitened @ root, root, evidence + whitened @ whitened / 2)


def moments(design: NDArray, response: NDArray, precision: NDArray) -> tuple[NDArray, NDArray]:
    scaled = design * np.sqrt(precision)[:, None]
    return scaled.T @ scaled, (response * precision) @ design


def trust(residuals: NDArray, noise: float, freedom: float) -> NDArray:
    """Each row's weight under Student-t noise."""
    return (freedom + 1) / (freedom + residuals**2 / noise)


def tune(
    design: NDArray, response: NDArray, weight: NDArray, parts: NDArray, prior: NDArray
) -> tuple[Tuning, Fit]:
    """Fixed-point evidence maximisation (MacKay 1992), pulled towards `prior`.

    A feature's variance is `scales @ parts`, with one scale for each row of `parts` `[groups, features]`.
    The tails of the noise are matched to the kurtosis of the residuals.
    """
    scales, noise, freedom, trusted = prior, 0.3, 100.0, weight
    for _ in range(_ROUNDS):
        variances = scales @ parts
        fit = solve(*moments(design, response, trusted / noise), variances)
        determined = np.clip(1 - (fit.root**2).sum(0) / variances, 0, 1)
        residuals = response - design @ fit.mean
        noise = (trusted @ residuals**2 + _NOISE_PRIOR) / (max(weight.sum() - determined.sum(), 0) + 1)
        share = scales[:, None] * parts / variances
        size = scales * (share @ (fit.mean**2 / variances))
        scales = (size + _INERTIA * prior) / (share @ determined + _INERTIA)
        if len(response) >= 20:
            excess = np.mean(residuals**4) / (np.mean(residuals**2) + 1e-12) ** 2 - 3
            freedom = 3 + 6 / max(excess, 0.06)
            trusted = weight * trust(residuals, noise, freedom)
    return Tuning(scales @ parts, noise, freedom), fit
