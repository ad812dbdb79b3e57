"""From the forecasts of one variable's held-out rows to its scores."""

import math

import numpy as np
from numpy.typing import NDArray
from pyrsistent import pvector

from core.belief.posterior import Belief
from core.campaign.cross_validation.estimators import added_score, coverage, pooled_sd, r_squared
from core.campaign.cross_validation.records import HeldOutRow, Scores
from core.campaign.cross_validation.refitting import Forecasts


def score(
    whole: Belief, column: int, rows: NDArray, forecasts: Forecasts, groups: NDArray, confounders: NDArray
) -> Scores:
    """`rows` are in the order of their runs, if that matters, and `groups` covers all rows of the history."""
    history, data = whole.history, whole.data
    slips = [row for row, at in (*data.wild, *whole.surrogate.diagnostics.outliers) if at == column]
    counted = data.measured[rows, column] & ~np.isin(rows, slips)
    if not counted.any():
        return Scores()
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
        noise=_root_mean_square(kept.sd),
        replicate_noise=_replicate_noise(whole, rows, measured, groups),
        knob_score=_knob_score(whole, rows, measured, kept, groups, confounders),
    )


def _root_mean_square(values: NDArray) -> float:
    return math.hypot(*values.tolist()) / math.sqrt(len(values))


def _replicate_noise(whole: Belief, rows: NDArray, measured: NDArray, groups: NDArray) -> float:
    """Runs of one setting differ by more than noise if their contexts do, or if the process drifts."""
    if whole.surrogate.diagnostics.serial:
        return math.nan
    contexts = whole.data.z[rows][:, np.isin(whole.names, whole.problem.context)]
    return pooled_sd(measured, np.unique(np.c_[groups, contexts], axis=0, return_inverse=True)[1].ravel())


def _knob_score(
    whole: Belief, rows: NDArray, measured: NDArray, kept: Forecasts, groups: NDArray, confounders: NDArray
) -> float:
    observed = ~whole.history.was_set[rows].any(1, keepdims=True)
    drivers = whole.data.z[rows][:, confounders & (whole.data.levels == 0)] * observed
    table = np.column_stack([measured, kept.own, kept.knobless, drivers])
    if whole.surrogate.diagnostics.serial:
        # Two series that wander go together by chance, but not once their last values are allowed for.
        steps = np.diff(groups, prepend=-1).astype(bool).cumsum()
        before = np.searchsorted(steps, steps) - 1
        table, groups = np.c_[table, table[before, :3]][before >= 0], groups[before >= 0]
    return added_score(table[:, 0], table[:, 1], table[:, 2:], groups) if len(table) else 0.0
