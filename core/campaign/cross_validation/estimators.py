"""Statistics of held-out forecasts, with intervals that do not count replicates as independent evidence."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, ndtri

_TAIL = 0.025
_UNKNOWN = (math.nan, (math.nan, math.nan))


def effective_count(values: NDArray, groups: NDArray) -> float:
    """How many independent rows would tell as much of the mean of `values`: Kish's design effect."""
    _, index = np.unique(groups, return_inverse=True)
    deviations = values - values.mean()
    if not (spread := deviations @ deviations):
        return float(index.max() + 1)
    totals = np.bincount(index, deviations)
    return max(len(values) / max(totals @ totals / spread, 1), len(totals))


def r_squared(measured: NDArray, predicted: NDArray, groups: NDArray) -> tuple[float, tuple[float, float]]:
    """1 - (squared errors) / (squared deviations from the mean), and its interval.

    The interval is Fisher's for a correlation, atanh(R) +- z / sqrt(n - 3), where cosh(atanh(R))^2 is the
    ratio of the two sums. A forecast that is worse than the mean is treated as the mirror image.
    """
    if len(measured) < 2 or not np.ptp(measured):
        return _UNKNOWN
    size = np.abs(measured - measured.mean()).max()
    ratio = float(np.mean(((measured - predicted) / size) ** 2) / (measured / size).var())
    log_ratio = math.log(min(max(ratio, 1e-30), 1e30))
    fisher = -math.copysign(math.acosh(math.exp(abs(log_ratio) / 2)), log_ratio)
    half = ndtri(1 - _TAIL) / math.sqrt(max(effective_count(measured / size, groups) - 3, 0.25))
    low, high = (1 - math.cosh(z) ** math.copysign(2, -z) for z in (fisher - half, fisher + half))
    return 1 - ratio, (low, high)


def coverage(inside: NDArray, groups: NDArray) -> tuple[float, tuple[float, float]]:
    """The share, and Clopper and Pearson's interval on the effective count."""
    if not len(inside):
        return _UNKNOWN
    share, count = float(inside.mean()), effective_count(1.0 * inside, groups)
    hits, misses = share * count, (1 - share) * count
    low = betaincinv(hits, misses + 1, _TAIL) if hits else 0.0
    high = betaincinv(hits + 1, misses, 1 - _TAIL) if misses else 1.0
    return share, (float(low), float(high))


def pooled_sd(values: NDArray, groups: NDArray) -> float:
    """The standard deviation within groups; NaN without replicates."""
    names, index, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(values) == len(names):
        return math.nan
    deviations = values - (np.bincount(index, values) / sizes)[index]
    return math.hypot(*deviations.tolist()) / math.sqrt(len(values) - len(names))


def added_score(measured: NDArray, forecast: NDArray, controls: NDArray, groups: NDArray) -> float:
    """The t statistic of `forecast` in a regression of `measured` on it and `controls` `[rows, count]`.

    That is a test of forecast encompassing (Fair and Shiller 1990). It is 0 if the rows cannot tell.
    """
    both = np.column_stack([measured, forecast])
    both = (both - both.mean(0)) / (both[:, 0].std() or 1)
    spreads = controls.std(0)
    varied = (controls - controls.mean(0))[:, spreads > 0] / spreads[spreads > 0]
    weights, _, rank, _ = np.linalg.lstsq(varied, both, rcond=1e-6)
    y, x = (both - varied @ weights).T
    if min(y.std(), x.std()) < 1e-6:
        return 0.0
    freedom = effective_count(y, groups) * (1 - rank / len(y)) - 2
    correlation = float(np.clip(np.corrcoef(x, y)[0, 1], -1 + 1e-12, 1 - 1e-12))
    return correlation * math.sqrt(max(freedom, 0) / (1 - correlation**2))
