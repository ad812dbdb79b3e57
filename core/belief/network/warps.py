"""Monotone transformations of a response, as in warped Gaussian processes (Snelson et al. 2004).

Besides the identity they are asinh((z - anchor) / width), anchored at either end of the data or at both. That
acts as a logarithm on a long tail, but has no floor. Beyond the data a warp is linear, so that no forecast
explodes. A count has one warp, the square root.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from core.arrays import normal_quantiles
from core.priors import NetworkPriors

_KNOTS = (1 - np.cos(np.linspace(0, np.pi, 48))) / 2
_FEWEST_ROWS, _FAR = 8, 1e3
_GRID = np.sinh(np.linspace(-4, 4, 257))  # the latent values at which a `ResponseTable` is tabulated
_NOISE = normal_quantiles(12)
# Anscombe's root of a Poisson count has about 1 - exp(-this * its mean) of its limiting variance.
_POISSON_ONSET = 1.5


class Warp(NamedTuple):
    """A piecewise linear map from `z` to `warped`, under which the data have mean 0 and variance 1."""

    z: NDArray
    warped: NDArray
    log_prior: float

    def __call__(self, z: NDArray) -> NDArray:
        return np.interp(z, self.z, self.warped)

    def slopes(self, z: NDArray) -> NDArray:
        slopes = np.diff(self.warped) / np.diff(self.z)
        return slopes[(self.z.searchsorted(z) - 1).clip(0, len(slopes) - 1)]

    def log_jacobian(self, z: NDArray) -> float:
        return float(np.log(self.slopes(z)).sum())

    def inverse(self, warped: NDArray) -> NDArray:
        return np.interp(warped, self.warped, self.z)


def identity_warp(z: NDArray) -> Warp:
    """Return the warp that only standardises the responses `z`."""
    ends, varies = np.array([-_FAR, _FAR]), len(z) and np.ptp(z) > 1e-12
    return Warp(z.sum() / max(len(z), 1) + ends * (z.std() if varies else 1), ends, 0.0)


def warps_of(z: NDArray, priors: NetworkPriors) -> list[Warp]:
    """Return the candidate warps for the responses `z`, of which the first is the identity."""
    if len(np.unique(z)) < _FEWEST_ROWS or np.ptp(z) < 1e-9:
        return [identity_warp(z)]
    rising = [np.arcsinh(_KNOTS / width) for width in priors.warp_widths]
    shapes = [_KNOTS, *rising, *(-shape[::-1] for shape in rising), rising[-1] - rising[-1][::-1]]
    others = [(1 - priors.unwarped_probability) / (len(shapes) - 1)] * (len(shapes) - 1)
    return _standardised(z, shapes, np.log([priors.unwarped_probability, *others]).tolist())


def _standardised(z: NDArray, shapes: list[NDArray], log_priors: list[float]) -> list[Warp]:
    """Spread each shape over the range of `z`, standardise it there, and let it go on straight beyond."""
    least, span = z.min(), np.ptp(z)
    knots, table = least + span * _KNOTS, np.array(shapes)
    values = np.array([np.interp(z, knots, shape) for shape in shapes])
    table = (table - values.mean(1, keepdims=True)) / values.std(1, keepdims=True)
    slopes = np.diff(table)[:, [0, -1]] / np.diff(knots)[[0, -1]]
    warped = np.hstack([table[:, :1] - _FAR, table, table[:, -1:] + _FAR])
    wide = np.column_stack(
        [least - _FAR / slopes[:, 0], np.tile(knots, (len(table), 1)), knots[-1] + _FAR / slopes[:, 1]]
    )
    return list(map(Warp, wide, warped, log_priors))


def count_warp(z: NDArray, centre: float, scale: float) -> Warp:
    """Return Anscombe's root, on which Poisson noise is even, for the counts `centre` + `scale` * `z`."""
    if not np.ptp(z):
        return identity_warp(z)
    return _standardised(z, [np.sqrt(centre + scale * (z.min() + np.ptp(z) * _KNOTS) + 3 / 8)], [0.0])[0]


class ResponseTable(NamedTuple):
    """The moments and the median `[samples, grid]` of a measurement, given its mechanism's latent value."""

    mean: NDArray
    variance: NDArray
    median: NDArray  # before any clipping, so that it rises strictly

    def latent(self, values: NDArray) -> NDArray:
        """Return the latent values `[samples, values]` whose medians are `values`."""
        rows = np.arange(len(self.median))[:, None]
        above = (self.median[:, None, 1:-1] < values[:, None]).sum(2) + 1
        low, high = self.median[rows, above - 1], self.median[rows, above]
        return _GRID[above - 1] + (values - low) / (high - low) * (_GRID[above] - _GRID[above - 1])


def gaussian_link(
    warps: list[Warp], chosen: NDArray, noise: NDArray, limits: tuple[float, float], count_step: float = 0.0
) -> ResponseTable:
    """Tabulate the moments of clip(inverse(f + noise)) by quadrature.

    Sample s has the warp `chosen[s]` and the noise variance `noise[s]`. For a count, whose values lie
    `count_step` apart, that noise dies away towards 0 as the variance of a Poisson's root does.
    """
    medians = np.array([warp.inverse(_GRID) for warp in warps])[chosen]
    shares = -np.expm1(-_POISSON_ONSET * (medians - limits[0]).clip(0) / count_step) if count_step else 1.0
    values = _GRID[:, None] + np.sqrt(noise[:, None] * shares)[..., None] * _NOISE
    for at in np.unique(chosen).tolist():
        values[chosen == at] = warps[at].inverse(values[chosen == at])
    # The mean goes on a little past a bound, so that a search still has a slope to follow there.
    kept = values.clip(*limits)
    return ResponseTable((kept + 1e-3 * np.tanh(values - kept)).mean(-1), kept.var(-1), medians)


def probit_link(samples: int, limits: tuple[float, float]) -> ResponseTable:
    """Tabulate the moments of a binary variable whose two values are `limits`."""
    chance, (low, high) = np.tile(ndtr(_GRID), (samples, 1)), limits
    medians = np.tile((low + high) / 2 + _GRID, (samples, 1))
    return ResponseTable(low + (high - low) * chance, (high - low) ** 2 * chance * (1 - chance), medians)


def look_up(table: NDArray, values: NDArray) -> NDArray:
    """Interpolate each sample's row of `table` at its `values` `[samples, ...]`."""
    values = values.clip(_GRID[0], _GRID[-1])
    below = ((np.arcsinh(values) + 4) * 32).astype(np.intp).clip(0, len(_GRID) - 2)
    slopes = (table[:, 1:] - table[:, :-1]) / (_GRID[1:] - _GRID[:-1])
    intercepts = table[:, :-1] - slopes * _GRID[:-1]
    below += slopes.shape[1] * np.arange(len(table)).reshape(-1, *[1] * (values.ndim - 1))
    return intercepts.take(below) + slopes.take(below) * values
