"""Cholesky factorisations that raise a `RunError` when a matrix is not positive definite."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from core.errors import RunError

_SINGULAR = "The belief could not be built: a covariance is singular. Check the log for outliers."


def cholesky(matrix: NDArray) -> NDArray:
    """Return the lower Cholesky factor of a symmetric matrix."""
    factor, failed = lapack.dpotrf(matrix.T, lower=True)
    if failed or not np.isfinite(factor[-1, -1]):
        raise RunError(_SINGULAR)
    return factor


def inverse_root(matrix: NDArray) -> NDArray:
    """Return the inverse of the lower Cholesky factor."""
    return lapack.dtrtri(cholesky(matrix), lower=True, overwrite_c=True)[0] if len(matrix) else matrix


def gaussian_terms(covariances: NDArray, responses: NDArray) -> tuple[NDArray, NDArray]:
    """Return log det K `[matrices, 1]` and y' K^-1 y `[matrices, responses]` for each covariance K.

    `responses` is `[matrices, responses, rows]`. Each matrix is bordered by its responses, so that one
    factorisation, in the floating-point type of K, gives both terms.
    """
    matrices, count, rows = responses.shape
    bordered = np.empty((matrices, rows + count, rows + count), covariances.dtype)
    bordered[:, :rows, :rows] = covariances
    factors = bordered.swapaxes(1, 2)  # in LAPACK's order, so that it can work in place
    factors[:, rows:, :rows], factors[:, rows:, rows:] = responses, 1e14 * np.eye(count)
    factorise = lapack.spotrf if covariances.dtype == np.float32 else lapack.dpotrf
    if any(factorise(factor, lower=True, clean=False, overwrite_a=True)[1] for factor in factors):
        raise RunError(_SINGULAR)
    whitened = factors[:, rows:, :rows].astype(float)
    log_det = 2 * np.log(factors.diagonal(0, 1, 2)[:, :rows], dtype=float).sum(1, keepdims=True)
    return log_det, np.vecdot(whitened, whitened)
