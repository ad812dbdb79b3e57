"""Score held-out forecasts: R², the coverage of their intervals, and whether the knobs add anything.

The scores' intervals do not count replicates as independent evidence. All numbers are in the user's units.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyrsistent import PMap, PVector, pvector
from scipy.special import betaincinv, ndtri

from core.advice.forecast import INTERVAL_END
from core.belief.posterior import Belief
from core.history import History

_TAIL = 0.025  # on each side of a 95% interval

_UNKNOWN = (math.nan, math.nan)


class Forecasts(NamedTuple):
    """Held-out forecasts with their 90% predictive intervals, each `[outputs, rows]`."""

    mean: NDArray
    low: NDArray
    high: NDArray
    sd: NDArray  # of one run about its expected value
    own: NDArray  # the mean before any correction for drift
    knobless: NDArray  # the same, had every row had one typical setting of the knobs


@dataclass(frozen=True)
class HeldOutRow:
    """A measurement beside its forecast by a model that had not seen it.

    `interval` is the 90% interval for one run. A `discounted` row is one that the model of the whole log
    takes for an outlier, and it counts in no score.
    """

    row: int  # its number in the file
    measured: float
    predicted: float
    interval: tuple[float, float]
    discounted: bool = False
    observed: bool = False  # whether it set nothing

    @property
    def error(self) -> float:
        return self.measured - self.predicted

    @property
    def covered(self) -> bool:
        return self.interval[0] <= self.measured <= self.interval[1]


@dataclass(frozen=True)
class Scores:
    """How well one variable is forecast. Intervals are 95%, and what the rows cannot tell is NaN."""

    rows: PVector[HeldOutRow] = field(default_factory=pvector)  # in the order of the file
    r2: float = math.nan
    r2_interval: tuple[float, float] = _UNKNOWN
    coverage: float = math.nan  # the share of the rows inside their intervals
    coverage_interval: tuple[float, float] = _UNKNOWN
    experiment_coverage: float = math.nan  # the same among the rows that set something
    experiment_coverage_interval: tuple[float, float] = _UNKNOWN
    rmse: float = math.nan
    noise: float = math.nan  # the standard deviation of one run, according to the model
    replicate_noise: float = math.nan  # the same estimated from replicates, without the model
    knob_score: float = math.nan  # the t statistic for what the knobs add to all else that the forecasts knew

    def worst(self, count: int = 5) -> list[HeldOutRow]:
        """The rows with the largest errors, the largest first."""
        return sorted(self.rows, key=lambda row: -abs(row.error))[:count]


@dataclass(frozen=True)
class CrossValidation:
    """What cross-validation found. `scores` covers the objectives and the variables that have limits."""

    scores: PMap[str, Scores]
    folds: int  # 0 if there were too few rows
    in_time_order: bool = False
    replicates_together: bool = True
    confounders: tuple[str, ...] = ()  # clear causes of both a knob and an output; forecasts were given them
    possible_confounders: tuple[str, ...] = ()  # these may as well be intermediates, and were not given


def score(
    whole: Belief, column: int, rows: NDArray, forecasts: Forecasts, groups: NDArray, confounders: NDArray
) -> Scores:
    """Score the forecasts of one `column` in the held-out `rows`, leaving out its outliers.

    `whole` is the belief on all the rows. `rows` are in time order if the noise is serial, and `groups`
    numbers the replicates among all the rows of the history.
    """
    history, data = whole.history, whole.data
    outliers = [
        row for row, at in (*data.gross_outliers, *whole.surrogate.diagnostics.outliers) if at == column
    ]
    counted = data.measured[rows, column] & ~np.isin(rows, outliers)
    if not counted.any():
        return Scores()
    forecasts = _as_read(history, column, rows, forecasts)
    numbers = np.column_stack([history.values[rows, column], *forecasts[:3]]).tolist()
    listed = [
        HeldOutRow(
            history.row_number(row), value, mean, (low, high), not counts, not history.was_set[row].any()
        )
        for row, (value, mean, low, high), counts in zip(rows.tolist(), numbers, counted, strict=True)
    ]
    rows, kept = rows[counted], Forecasts(*(part[counted] for part in forecasts))
    measured, groups, experimental = history.values[rows, column], groups[rows], history.was_set[rows].any(1)
    inside = (kept.low <= measured) & (measured <= kept.high)
    return Scores(
        pvector(sorted(listed, key=lambda row: row.row)),
        *r_squared(measured, kept.mean, groups),
        *coverage(inside, groups),
        *coverage(inside[experimental], groups[experimental]),
        rmse=_root_mean_square(measured - kept.mean),
        noise=whole.noise if column == whole.outputs[0] else _root_mean_square(kept.sd),
        replicate_noise=_replicate_noise(whole, rows, measured, groups),
        knob_score=_knob_score(whole, rows, measured, kept, groups, confounders),
    )


def _as_read(history: History, column: int, rows: NDArray, forecasts: Forecasts) -> Forecasts:
    """Turn forecasts of a typical run into forecasts of what each row's reading will show.

    A reading has its own stated error in place of the median one, and stops at the limit of detection.
    """
    values, sides, errors = (
        cells[rows, column] for cells in (history.values, history.cell_sides(), history.cell_errors())
    )
    mean, low, high = forecasts[:3]
    if errors.any():
        extra = INTERVAL_END**2 * (errors**2 - np.median(errors[~np.isnan(values)]) ** 2)
        low, high = (
            mean + np.sign(end - mean) * np.sqrt(((end - mean) ** 2 + extra).clip(0)) for end in (low, high)
        )
    floor = np.where(sides < 0, values, values[sides < 0].min() if (sides < 0).any() else -np.inf)
    ceiling = np.where(sides > 0, values, values[sides > 0].max() if (sides > 0).any() else np.inf)
    floor[values < floor], ceiling[values > ceiling] = -np.inf, np.inf  # These rows had a finer instrument.
    mean, low, high, own = (part.clip(floor, ceiling) for part in (mean, low, high, forecasts.own))
    return forecasts._replace(mean=mean, low=low, high=high, own=own)


def _replicate_noise(whole: Belief, rows: NDArray, measured: NDArray, groups: NDArray) -> float:
    """Estimate the noise from runs with the same setting and context. It is NaN if the process drifts."""
    if whole.surrogate.diagnostics.serial:
        return math.nan
    contexts = whole.data.z[rows][:, np.isin(whole.names, whole.problem.context)]
    return pooled_sd(measured, np.unique(np.c_[groups, contexts], axis=0, return_inverse=True)[1].ravel())


def _knob_score(
    whole: Belief, rows: NDArray, measured: NDArray, kept: Forecasts, groups: NDArray, confounders: NDArray
) -> float:
    """Return the t statistic for what the knobs add to the forecasts, beyond context and confounders."""
    observed = ~whole.history.was_set[rows].any(1, keepdims=True)
    drivers = whole.data.z[rows][:, confounders & (whole.data.levels == 0)] * observed
    table = np.column_stack([measured, kept.own, kept.knobless, drivers])
    if whole.surrogate.diagnostics.serial:
        # Two drifting series correlate spuriously, so control for their previous values.
        steps = np.diff(groups, prepend=-1).astype(bool).cumsum()
        before = np.searchsorted(steps, steps) - 1
        table, groups = np.c_[table, table[before, :3]][before >= 0], groups[before >= 0]
    return added_score(table[:, 0], table[:, 1], table[:, 2:], groups) if len(table) else 0.0


def _root_mean_square(values: NDArray) -> float:
    return math.hypot(*values.tolist()) / math.sqrt(len(values))


def effective_count(values: NDArray, groups: NDArray) -> float:
    """Return the effective sample size for the mean of clustered `values`, by Kish's design effect."""
    _, index = np.unique(groups, return_inverse=True)
    deviations = values - values.mean()
    if not (spread := deviations @ deviations):
        return float(index.max() + 1)
    totals = np.bincount(index, deviations)
    return max(len(values) / max(totals @ totals / spread, 1), len(totals))


def r_squared(measured: NDArray, predicted: NDArray, groups: NDArray) -> tuple[float, tuple[float, float]]:
    """Return R², which is 1 - (squared errors) / (squared deviations from the mean), and its interval.

    The interval is Fisher's for a correlation, atanh(R) +- z / sqrt(n - 3), where cosh(atanh(R))^2 is the
    ratio of the two sums. A forecast that is worse than the mean is treated as the mirror image.
    """
    if len(measured) < 2 or not np.ptp(measured):
        return math.nan, _UNKNOWN
    size = np.abs(measured - measured.mean()).max()
    ratio = float(np.mean(((measured - predicted) / size) ** 2) / (measured / size).var())
    log_ratio = math.log(min(max(ratio, 1e-30), 1e30))
    fisher = -math.copysign(math.acosh(math.exp(abs(log_ratio) / 2)), log_ratio)
    half = ndtri(1 - _TAIL) / math.sqrt(max(effective_count(measured / size, groups) - 3, 0.25))
    low, high = (1 - math.cosh(z) ** math.copysign(2, -z) for z in (fisher - half, fisher + half))
    return 1 - ratio, (low, high)


def coverage(inside: NDArray, groups: NDArray) -> tuple[float, tuple[float, float]]:
    """Return the share of rows that are `inside`, and its Clopper-Pearson interval on the effective count."""
    if not len(inside):
        return math.nan, _UNKNOWN
    share, count = float(inside.mean()), effective_count(1.0 * inside, groups)
    hits, misses = share * count, (1 - share) * count
    low = betaincinv(hits, misses + 1, _TAIL) if hits else 0.0
    high = betaincinv(hits + 1, misses, 1 - _TAIL) if misses else 1.0
    return share, (float(low), float(high))


def pooled_sd(values: NDArray, groups: NDArray) -> float:
    """Return the pooled standard deviation within groups, or NaN if there are no replicates."""
    names, index, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(values) == len(names):
        return math.nan
    deviations = values - (np.bincount(index, values) / sizes)[index]
    return math.hypot(*deviations.tolist()) / math.sqrt(len(values) - len(names))


def added_score(measured: NDArray, forecast: NDArray, controls: NDArray, groups: NDArray) -> float:
    """Return the t statistic of `forecast` when `measured` is regressed on it and the `controls`.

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
