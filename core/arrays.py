"""Small array routines that the models share.

Those that take an `Array` run both on NumPy (real campaigns, float64) and under `jax.jit` (training,
float32).
"""

from collections.abc import Callable, Iterator
from functools import cache
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

_CHUNK_CELLS = 500_000
# A NumPy or a JAX array. The two share no static type, so shapes are given in docstrings.
Array = Any
Carry = TypeVar("Carry")
# The log of an impossible event. It is finite so that sums and differences of such logs are never NaN.
IMPOSSIBLE = -1e9


def namespace(array: Array) -> ModuleType:
    """Return `numpy` or `jax.numpy`, whichever the array belongs to."""
    return array.__array_namespace__()


def repeat(xp: ModuleType, count: int, body: Callable[[Any, Carry], Carry], carry: Carry) -> Carry:
    """Apply `body(index, carry)` `count` times, as one compiled loop under JAX."""
    if xp is np:
        for index in range(count):
            carry = body(index, carry)
        return carry
    from jax import lax  # Here, so that NumPy callers do not wait for JAX to load.

    return lax.fori_loop(0, count, body, carry)


def with_row(array: Array, index: Array, row: Array) -> Array:
    """Return `array` `[batch, rows, columns]` with one row replaced. A NumPy array is overwritten."""
    if (xp := namespace(array)) is np:
        array[:, index] = row
        return array
    return xp.where((xp.arange(array.shape[1]) == index)[:, None], row[:, None], array)


def softmax(logits: Array) -> Array:
    """Turn logits into probabilities along the last axis."""
    weights = namespace(logits).exp(logits - logits.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def pick(logits: Array, uniforms: Array) -> Array:
    """Draw an index along the last axis by inverting the distribution function at `uniforms`."""
    xp = namespace(logits)
    weights = xp.exp(logits - logits.max(-1, keepdims=True))
    if xp is np:
        totals = weights.cumsum(-1)
    else:  # Compiled, a product is several times faster than a running sum.
        totals = xp.matmul(weights, np.tri(weights.shape[-1], dtype=weights.dtype).T, precision="highest")
    return (totals < (1 - uniforms[..., None]) * totals[..., -1:]).sum(-1)


def log_sum_exp(logits: Array, axis: int) -> Array:
    xp = namespace(logits)
    peak = logits.max(axis, keepdims=True)
    return xp.log(xp.exp(logits - peak).sum(axis)) + peak.squeeze(axis)


def log_gamma(values: Array) -> Array:
    if namespace(values) is np:
        from scipy.special import gammaln  # Here, so that `cbo --help` does not wait for SciPy.

        return gammaln(values)
    from jax import lax

    return lax.lgamma(values)


def subset_bits(size: int) -> Array:
    """Return `[2**size, size]` booleans whose row `s` marks the members of the subset with code `s`."""
    return (np.arange(2**size)[:, None] >> np.arange(size)) & 1 == 1


def evenly(items: NDArray, count: int) -> NDArray:
    """Return the middle items of `count` equal stretches. They repeat if there are too few."""
    return items[((np.arange(count) + 0.5) * len(items) / count).astype(int)]


def subsample(rows: NDArray, most: int) -> NDArray:
    """Return at most `most` of the rows, in order, chosen at random but the same on every call.

    Evenly spaced rows would alias with the pattern of a factorial design.
    """
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]


def chunks(rows: NDArray, features: int) -> Iterator[NDArray]:
    """Split the rows into at least one piece, each small enough for its features to take a few megabytes."""
    step = max(_CHUNK_CELLS // features, 256)
    return (rows[start : start + step] for start in range(0, max(len(rows), 1), step))


def stratified(generator: np.random.Generator, draws: int, *shape: int) -> Array:
    """Draw Latin hypercube uniforms `[draws, *shape]`, which cover (0, 1) evenly even with few draws."""
    ranks, offsets = generator.random((2, draws, *shape))
    return (ranks.argsort(0) + offsets) / draws


@cache
def normal_quantiles(count: int) -> Array:
    """Return evenly spaced standard normal quantiles, rescaled to a variance of exactly 1. Read only."""
    from scipy.special import ndtri

    quantiles = ndtri((np.arange(count) + 0.5) / count)
    quantiles /= quantiles.std()
    quantiles.flags.writeable = False
    return quantiles


def skewness(values: Array) -> float:
    """Return the sample skewness of a NumPy vector, or 0 if it is empty or constant."""
    centred = values - values.sum() / max(len(values), 1)
    squares = centred * centred
    return float(squares @ centred * len(values) ** 0.5 / (squares.sum() ** 1.5 + 1e-300))
