"""Intervals for means. For a paired comparison, pass the differences."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from core.errors import RunError


@dataclass(frozen=True)
class Mean:
    """The mean of `count` independent values. A single value has no interval."""

    estimate: float
    interval: tuple[float, float] | None
    count: int

    @property
    def above_zero(self) -> bool:
        return self.interval is not None and self.interval[0] > 0

    @property
    def below_zero(self) -> bool:
        return self.interval is not None and self.interval[1] < 0


def mean_interval(values: ArrayLike, level: float = 0.95) -> Mean:
    """Return the mean with its two-sided Student t interval."""
    sample = np.asarray(values, dtype=float).ravel()
    if not sample.size or not np.isfinite(sample).all():
        raise RunError("Cannot average measurements that are missing or not finite.")
    mean = float(sample.mean())
    if sample.size == 1:
        return Mean(mean, None, 1)
    half = float(stats.t.ppf((1 + level) / 2, sample.size - 1) * sample.std(ddof=1) / np.sqrt(sample.size))
    return Mean(mean, (mean - half, mean + half), sample.size)


def mean_of_means(samples: Sequence[ArrayLike], level: float = 0.95) -> Mean:
    """Return the unweighted mean of independent samples' means, with a Welch–Satterthwaite interval."""
    means = [mean_interval(sample) for sample in samples]
    mean, counts = float(np.mean([each.estimate for each in means])), np.array([each.count for each in means])
    if counts.min() == 1:
        return Mean(mean, None, int(counts.sum()))
    variances = (
        np.array([np.var(np.asarray(sample), ddof=1) for sample in samples]) / counts / len(counts) ** 2
    )
    freedom = 1 / np.sum((variances / variances.sum()) ** 2 / (counts - 1)) if variances.any() else 1
    half = float(stats.t.ppf((1 + level) / 2, freedom) * np.sqrt(variances.sum()))
    return Mean(mean, (mean - half, mean + half), int(counts.sum()))
