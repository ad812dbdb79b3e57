"""Cross-validating a campaign's model: from its rows to the scores of each variable that it forecasts."""

import math

import numpy as np
from numpy.typing import NDArray
from pyrsistent import pmap, pvector

from core.belief.posterior import Belief
from core.campaign.cross_validation import scoring
from core.campaign.cross_validation.confounders import confounders
from core.campaign.cross_validation.folds import fold_count, forward_folds, replicate_groups, shuffled_folds
from core.campaign.cross_validation.held_out import Forecasts, forecast_fold, sampled
from core.campaign.cross_validation.records import CrossValidation, HeldOutRow, Scores
from core.errors import RunError
from core.problem import Problem

_NO_INTERVAL = (math.nan, math.nan)
_NO_SCORES = Scores(pvector(), math.nan, _NO_INTERVAL, math.nan, _NO_INTERVAL, *[math.nan] * 4)


def cross_validate(problem: Problem, whole: Belief, seed: int) -> CrossValidation:
    """`problem` is as it was stated, and `whole` the belief on all the rows.

    That belief decides how the rows are split, which cells are slips and which columns are confounders. No
    forecast uses its fit.
    """
    history, priors, outputs = whole.history, whole.data.priors.validation, list(whole.outputs)
    results = ~np.isnan(history.values[:, outputs]) & ~history.was_set[:, outputs]
    rows, with_target = np.flatnonzero(results.any(1)), np.flatnonzero(results[:, 0])
    groups, together = replicate_groups(problem, history, with_target, priors.fewest_groups)
    if len(np.unique(groups[with_target])) < priors.fewest_groups:
        return CrossValidation(pmap(dict.fromkeys(problem.outputs, _NO_SCORES)), 0)

    count, ordered = fold_count(len(with_target), priors), whole.surrogate.diagnostics.serial
    if ordered:
        folds = forward_folds(groups, rows, history.run_times(), count, priors)
    else:
        folds = shuffled_folds(groups, rows, count, np.random.default_rng([seed, len(rows)]))
    if sum(len(fold.held_out) for fold in folds) > priors.most_forecasts:
        folds = [sampled(fold, priors.most_forecasts // len(folds), ordered) for fold in folds]
    observed = ~history.was_set.any(1)
    held_fixed = confounders(whole, priors.confounder_probability) & observed[with_target].any()
    parts = [
        forecast_fold(problem, whole, fold, groups, held_fixed, seed + 1 + at)
        for at, fold in enumerate(folds)
    ]
    forecasts = Forecasts(*map(np.hstack, zip(*parts, strict=True)))
    held = np.concatenate([fold.held_out for fold in folds])
    blocks = np.repeat(np.arange(len(folds)), [len(fold.held_out) for fold in folds])

    scores = {}
    for at, name in enumerate(problem.outputs):
        known = results[held, at]
        if at and any(not results[fold.training, at].any() for fold in folds):
            known[:] = False  # Such a fold does not even know the variable's units.
        own = Forecasts(*(part[at, known] for part in forecasts))
        if not np.isfinite(own).all():
            raise RunError("The belief gave a prediction that is not finite. Check the log for wild values.")
        scores[name] = _score(whole, outputs[at], held[known], own, groups, blocks[known], held_fixed)
    sure, possible = (
        tuple(np.array(whole.names)[marks].tolist())
        for marks in (held_fixed, confounders(whole, 1 - priors.confounder_probability) & ~held_fixed)
    )
    seen = int(observed[held[results[held, 0]]].sum())
    return CrossValidation(pmap(scores), len(folds), ordered, together, seen, sure, possible)


def _score(
    whole: Belief,
    column: int,
    rows: NDArray,
    forecasts: Forecasts,
    groups: NDArray,
    blocks: NDArray,
    held_fixed: NDArray,
) -> Scores:
    history, data = whole.history, whole.data
    slips = [row for row, at in (*data.wild, *whole.surrogate.diagnostics.outliers) if at == column]
    counted, measured = data.measured[rows, column] & ~np.isin(rows, slips), history.values[rows, column]
    if not counted.any():
        return _NO_SCORES
    cells = zip(
        rows.tolist(), measured.tolist(), *(part.tolist() for part in forecasts[:3]), counted, strict=True
    )
    listed = [
        HeldOutRow(history.row_number(row), value, mean, (low, high), discounted=not counts)
        for row, value, mean, low, high, counts in cells
    ]
    rows, measured, blocks = rows[counted], measured[counted], blocks[counted]
    kept, groups = Forecasts(*(part[counted] for part in forecasts)), groups[rows]

    controls = [kept.knobless, *(blocks == block for block in np.unique(blocks))]
    controls += list(data.z[rows][:, held_fixed & (data.levels == 0)].T * ~history.was_set[rows].any(1))
    if whole.surrogate.diagnostics.serial:
        # Two series that wander go together by chance, but not once their last values are allowed for.
        before = (
            np.searchsorted(steps := np.diff(groups, prepend=-1).astype(bool).cumsum(), steps) - 1
        ).clip(0)
        follows = blocks[before] == blocks
        controls += [np.where(follows, series[before], series) for series in (kept.own, kept.knobless)]
        controls += [np.where(follows & (before < np.arange(len(rows))), measured[before], kept.mean)]
    return Scores(
        pvector(sorted(listed, key=lambda row: row.row)),
        *scoring.r_squared(measured, kept.mean, groups),
        *scoring.coverage((kept.low <= measured) & (measured <= kept.high), groups),
        rmse=math.hypot(*(measured - kept.mean).tolist()) / math.sqrt(len(rows)),
        noise=math.hypot(*kept.sd.tolist()) / math.sqrt(len(rows)),
        replicate_noise=scoring.pooled_sd(measured, groups),
        knob_score=scoring.added_score(measured, kept.own, np.column_stack(controls), groups),
    )
