"""Gaussian linear algebra. On NumPy it raises a `RunError` when a matrix is not positive definite.

`gaussian_posterior` and `log_density` also run on JAX. There they eliminate in a loop of their own, which for
matrices so small is faster than LAPACK, and cannot deadlock as two batched LAPACK calls in one program can.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.special import erfcx

from core.arrays import Array, namespace, repeat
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


def inverse_mills_ratio(margin: NDArray) -> NDArray:
    """Return the mean of a standard normal variable, given that it exceeds minus `margin`."""
    return np.sqrt(2 / np.pi) / erfcx(-margin / np.sqrt(2))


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


def gaussian_posterior(gram: Array, sds: Array, shocks: Array) -> tuple[Array, Array, Array]:
    """Solve a regression with unit noise, whose weights have the prior standard deviations `sds`.

    `gram` is the Gram matrix of the features and then the response. The results are the weights' posterior
    mean, a deviation from it for each column of the standard normal `shocks` `[features, draws]`, and the
    penalised sum of squared residuals.
    """
    xp, size = namespace(gram), len(sds)
    scales = xp.concatenate([sds, xp.ones(1, sds.dtype)])
    table = gram * scales * scales[:, None]
    if xp is np:
        diagonal = np.einsum("ii->i", table)
        diagonal += 1 + 1e-12 * diagonal
        factor, sides = cholesky(table), np.zeros((size + 1, 1 + shocks.shape[1]), order="F")
        sides[-1, 0], sides[:-1, 1:] = -factor[-1, -1], shocks
        solved = lapack.dtrtrs(factor, sides, lower=True, trans=True, overwrite_b=True)[0][:-1] * sds[:, None]
        return solved[:, 0], solved[:, 1:], factor[-1, -1] ** 2 - 1

    # Gauss-Jordan elimination. A shock belongs to the back-substitution, so later rows must not inherit it.
    places, is_shock = xp.arange(size + 1)[:, None], np.arange(size + 1 + shocks.shape[1]) > size
    padded = xp.pad(shocks, ((0, 0), (size + 1, 0)))

    def sweep(at: Array, table: Array) -> Array:
        pivot = xp.maximum(table[at, at], 1)
        row = xp.where(is_shock, padded[at] * xp.sqrt(pivot), table[at]) / pivot
        return xp.where(
            places == at, row, table - xp.where(is_shock & (places > at), 0, table[:, at, None] * row)
        )

    table = repeat(xp, size, sweep, xp.pad(table + xp.eye(size + 1), ((0, 0), (0, shocks.shape[1]))))
    solved = table[:-1, size:] * sds[:, None]
    return solved[:, 0], solved[:, 1:], xp.maximum(table[-1, size] - 1, 0)


def log_density(covariances: Array, residuals: Array) -> Array:
    """Return the zero-mean Gaussian log density of `residuals` `[..., rows]`, up to a constant."""
    xp, rows = namespace(residuals), residuals.shape[-1]
    if xp is np:
        log_det, misfit = gaussian_terms(covariances.reshape(-1, rows, rows), residuals.reshape(-1, 1, rows))
        return -(log_det + misfit).reshape(residuals.shape[:-1]) / 2

    table = xp.concatenate([covariances, residuals[..., None]], -1).reshape(-1, rows, rows + 1)
    table, total = xp.moveaxis(table, 0, -1), 0.0
    for _ in range(rows):
        pivot, row = xp.maximum(table[0, 0], 1e-6), table[0, 1:]
        table, total = (
            table[1:, 1:] - row[:-1, None] / pivot * row,
            total + xp.log(pivot) + row[-1] ** 2 / pivot,
        )
    return -xp.reshape(total, residuals.shape[:-1]) / 2
