"""Cross-validate a campaign's model: split the rows into folds, refit without each, and forecast it.

An experiment is forecast from what it set. An observation is forecast from the values that its knobs were
seen to have, so a hidden cause that they share with an output counts as no error; its intermediates and
effects stay unseen. Both are given their own context, and an observation also any clear measured confounders.

Throughout, `whole` is the belief that was fitted to all the rows.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyrsistent import pmap, pvector

from core.advice.forecast import confined, single_run_interval
from core.analysis.forecast_scores import CrossValidation, Forecasts, Scores, score
from core.arrays import subsample
from core.belief.graph.graphs import ancestors
from core.belief.posterior import QUICK, Belief, believe
from core.belief.surrogate import Detail
from core.errors import RunError
from core.history import History, Related
from core.priors import DecisionPriors, Priors, ValidationPriors
from core.problem import Problem, Setting
from core.space.snapping import logging_error

_SMOOTHING_FACTORS = np.linspace(0, 1, 21)  # that exponential smoothing chooses from

_LEVEL_ROWS = 200  # the latest training rows, on which that choice is made

# Distances between settings, in logging errors.
_REPLICATE = 2.0  # the most between two runs of one plan, which may err in opposite directions
_APART = 10.0  # between labels, and between a knob that is set and one that is not
_SCREENED = 2000  # the most settings among which close pairs are counted


class Fold(NamedTuple):
    """One split of the rows."""

    training: NDArray  # [rows] true where the model may see the row
    held_out: NDArray  # the indices of the rows to forecast; in time order if the noise is serial


def cross_validate(problem: Problem, whole: Belief, seed: int) -> CrossValidation:
    """Score the held-out forecasts of each output. `problem` is as the user stated it.

    `whole` decides how the rows are split, which cells are outliers and which columns are confounders. No
    forecast uses its fit.
    """
    history, priors, outputs = whole.history, whole.data.priors.validation, list(whole.outputs)
    results = ~np.isnan(history.values[:, outputs]) & ~history.was_set[:, outputs]
    with_target, observed = np.flatnonzero(results[:, 0]), ~np.asarray(history.was_set.any(1))
    groups, together = replicate_groups(whole.problem, history, with_target, whole.data.priors)
    if len(np.unique(groups[with_target])) < priors.fewest_groups:
        return CrossValidation(pmap(dict.fromkeys(problem.outputs, Scores())), 0)

    folds = _folds(whole, with_target, groups, seed)
    sure, possible = (
        _confounders(whole, least) & observed[with_target].any()
        for least in (priors.confounder_probability, 1 - priors.confounder_probability)
    )
    parts = [_forecast_fold(problem, whole, fold, groups, sure, seed + 1 + k) for k, fold in enumerate(folds)]
    forecasts = Forecasts(*map(np.hstack, zip(*parts, strict=True)))
    held, scores = np.concatenate([fold.held_out for fold in folds]), {}
    for at, name in enumerate(problem.outputs):
        # A fold that has seen no value of a variable does not even know its units.
        known = np.concatenate([results[f.held_out, at] & results[f.training, at].any() for f in folds])
        own = Forecasts(*(part[at, known] for part in forecasts))
        if not np.isfinite(own).all():
            raise RunError("The belief gave a prediction that is not finite. Check the log for outliers.")
        scores[name] = score(whole, outputs[at], held[known], own, groups, sure)
    return CrossValidation(
        pmap(scores),
        len(folds),
        in_time_order=whole.surrogate.diagnostics.serial,
        replicates_together=together,
        confounders=tuple(np.array(whole.names)[sure].tolist()),
        possible_confounders=tuple(np.array(whole.names)[possible & ~sure].tolist()),
    )


def replicate_groups(
    problem: Problem, history: History, rows: NDArray, priors: Priors
) -> tuple[NDArray, bool]:
    """Number the rows of the history so that replicates share a number, and say whether they were grouped.

    An experiment's setting is what it set, and an observation's is the values that its knobs had. Each row
    stands alone if `rows` have too few settings, or the only knob is categorical, since one setting
    could not then be learned from the others.
    """
    was_set, knobs = history.was_set, np.isin(history.names, problem.knob_names)
    cells = np.where(was_set.any(1, keepdims=True), was_set, knobs) & ~np.isnan(history.values)
    settings = np.where(cells, history.values + 0.0, np.inf)[:, cells.any(0)]
    keys = np.column_stack([settings, was_set.any(1), np.where(cells.any(1), -1, np.arange(len(history)))])
    _, firsts, groups = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    scaled = _in_logging_errors(problem, history, cells, priors.decision)[:, cells.any(0)]
    groups = _clusters(np.column_stack([scaled, _APART * keys[:, -2:]])[firsts])[groups.ravel()]
    settings_count = len(np.unique(groups[rows]))
    lone_label = len(problem.knobs) == 1 and problem.knobs[0].categorical
    if (settings_count < priors.validation.fewest_groups or lone_label) and settings_count < len(rows):
        return np.arange(len(history)), False
    return groups, True


def _in_logging_errors(problem: Problem, history: History, cells: NDArray, priors: DecisionPriors) -> NDArray:
    """Rescale the marked `cells` of each column so that a `logging_error` is 1. Others lie far from all."""
    scaled = np.full(cells.shape, -_APART)
    for at in np.flatnonzero(cells.any(0)):
        name, values = history.names[at], history.values[cells[:, at], at]
        if name in history.levels:
            scaled[cells[:, at], at] = _APART * values
            continue
        knob = problem.knob(name) if name in problem.knob_names else None
        ends = np.array([knob.low, knob.high] if knob else [values.min(), values.max()], float)
        error = logging_error(ends[0], ends[1], priors)
        if knob and knob.scale == "log":
            values, error = np.log(values), priors.same_run * np.ptp(np.log(ends))
        scaled[cells[:, at], at] = (values - values.min()) / (error or np.ptp(values) / _APART or 1)
    return scaled


def _clusters(settings: NDArray) -> NDArray:
    """Number distinct `settings`, given in logging errors, so that those of one plan share a number.

    Settings that are merely dense have at least as many pairs between one and two `_REPLICATE`s apart as
    within one. They each keep a number of their own, unless the close pairs are over twice as many.
    """
    from scipy.spatial import KDTree  # Here, so that a suggestion does not wait for it.

    numbers, sample = np.arange(len(settings)), KDTree(settings[:_SCREENED])
    close, within_twice = sample.count_neighbors(sample, [_REPLICATE, 2 * _REPLICATE], np.inf) - sample.n
    if close <= 2 * (within_twice - close):
        return numbers
    tree, placed = KDTree(settings), np.zeros(len(settings), bool)
    for at in range(len(settings)):
        if not placed[at]:
            members = np.array(tree.query_ball_point(settings[at], _REPLICATE, np.inf))
            # If a neighbour already has a cluster, the others join that one.
            numbers[members[~placed[members]]] = numbers[members].min()
            placed[members] = True
    return numbers


def _folds(whole: Belief, rows: NDArray, groups: NDArray, seed: int) -> list[Fold]:
    """Split `rows` in time order if the noise is serial, and otherwise at random."""
    priors, ordered = whole.data.priors.validation, whole.surrogate.diagnostics.serial
    count = _fold_count(len(rows), priors)
    if ordered:
        folds = forward_folds(groups, rows, whole.history.run_times(), count, priors)
    else:
        folds = shuffled_folds(groups, rows, count, np.random.default_rng([seed, len(rows)]))
    if sum(len(fold.held_out) for fold in folds) <= priors.most_forecasts:
        return folds
    experimental = np.asarray(whole.history.was_set.any(1))
    return [thinned(fold, priors.most_forecasts // len(folds), ordered, experimental) for fold in folds]


def _fold_count(rows: int, priors: ValidationPriors) -> int:
    """Choose the number of folds.

    A short log can spare few rows at a time, and a long one can afford few fits.
    """
    return priors.folds[int(np.searchsorted(priors.fold_rows, rows))]


def shuffled_folds(groups: NDArray, rows: NDArray, count: int, generator: np.random.Generator) -> list[Fold]:
    """Deal whole groups of replicates into folds at random, the largest first, to balance the folds."""
    names, sizes = np.unique(groups[rows], return_counts=True)
    dealt = names[np.lexsort((generator.random(len(names)), -sizes))]
    held = [np.isin(groups, dealt[fold::count]) for fold in range(min(count, len(names)))]
    return [Fold(~marks, rows[marks[rows]]) for marks in held]


def forward_folds(
    groups: NDArray, rows: NDArray, times: NDArray, count: int, priors: ValidationPriors
) -> list[Fold]:
    """Split the runs into successive blocks, each forecast from the earlier runs but its replicates."""
    order = np.argsort(times, kind="stable")
    place = order.argsort()
    rows = rows[place[rows].argsort()]
    starts = np.flatnonzero(np.diff(groups[rows], prepend=-1))  # A stretch of replicates is never cut.
    cuts = np.linspace(priors.first_share, 1, count + 1)[:-1] * len(starts)
    first = np.unique(np.ceil(cuts).clip(1, max(len(starts) - 1, 1)).astype(int))
    folds = []
    for block in np.split(rows, starts[first[first < len(starts)]])[1:]:
        earlier, repeated = place < place[block[0]], np.isin(groups, groups[block])
        # A design that is run over and over has no other settings to learn from.
        enough = 2 * (earlier & ~repeated)[rows].sum() >= earlier[rows].sum()
        folds.append(Fold(earlier & ~(repeated & enough), block))
    return folds


def thinned(fold: Fold, most: int, in_time_order: bool, experimental: NDArray) -> Fold:
    """Keep at most `most` of a fold's rows to forecast.

    In time order those are the first ones, which follow the training rows directly. Otherwise up to half are
    `experimental` rows, which would be lost among many observations.
    """
    rows = fold.held_out
    if in_time_order:
        return fold._replace(held_out=rows[:most])
    first = subsample(rows[experimental[rows]], most // 2)
    return fold._replace(held_out=np.union1d(first, subsample(np.setdiff1d(rows, first), most - len(first))))


def _confounders(belief: Belief, least: float) -> NDArray:
    """Mark the measured columns that cause both a knob and an output, by edges more probable than `least`.

    The model forecasts forwards from a knob that was seen, and infers nothing from it of its measured causes.
    Across such a back-door path its forecast therefore differs from E[y | x] (Pearl 2009), until the column
    is given. Context is not marked, since it is always given.
    """
    problem, columns = belief.problem, np.arange(len(belief.names))
    knobs, outputs = np.isin(columns, belief.knobs.columns), np.isin(columns, belief.outputs)
    if problem.designed:
        return np.zeros(len(columns), bool)
    # A spurious link opens the same path, so that doubt, which observation always leaves, is set aside.
    edges = belief.surrogate.edges[None] / (1 - belief.data.priors.confounding.spurious)
    later = ancestors(edges.swapaxes(1, 2) > max(1 - least, 0.5), knobs | outputs)[0]
    around = ancestors((edges > 0.5) & ~knobs, outputs)[0]
    return ancestors(edges > least, knobs)[0] & around & ~later & ~np.isin(belief.names, problem.context)


def _forecast_fold(
    problem: Problem, whole: Belief, fold: Fold, groups: NDArray, confounders: NDArray, seed: int
) -> Forecasts:
    """Refit the model to the fold's training rows, and forecast its held-out rows."""
    belief, rows = (
        refit(problem, whole.history, fold.training, seed, QUICK, whole.data.priors, related=whole.related),
        fold.held_out,
    )
    points, *given = _conditions(belief, whole, rows, confounders)
    draws, variances = belief.surrogate.runs(points, *given)
    usual = _conditions(belief, whole, _typical_row(whole), confounders)[0].repeat(len(rows), 0)
    own, knobless = (_in_units(belief, z.mean(2)) for z in (draws, belief.surrogate.runs(usual, *given)[0]))
    shift = np.zeros(own.shape)
    if whole.surrogate.diagnostics.serial:
        shift = _level_shifts(belief, whole, fold, groups, confounders, draws.mean(2))

    data, table = belief.data, np.empty((4, *shift.shape))
    for at, column in enumerate(belief.outputs):
        centre, scale, support = data.centre[column], data.scale[column], data.supports[column]
        for place, sd in enumerate(scale * np.sqrt(variances[at])):
            means = centre + scale * confined(draws[at, place] + shift[at, place], *data.limits(column))
            mean = means.mean().clip(support.low, support.high)
            table[:, at, place] = mean, *single_run_interval(means, sd, support), sd
    return Forecasts(table[0], table[1], table[2], table[3], own, knobless)


def refit(
    problem: Problem,
    history: History,
    kept: NDArray,
    seed: int,
    detail: Detail,
    priors: Priors,
    context: Setting | None = None,
    related: Sequence[Related] = (),
) -> Belief:
    """Fit to the rows that are marked as `kept`, judging scales, copies, outliers and the graph afresh.

    Failed runs are dropped, since they bear on no output's value.
    """
    values = dict(zip(history.names, history.values.T, strict=True))
    knobs = tuple(  # A log scale could not forecast a held-out value of 0 or less.
        replace(knob, scale="linear")
        if not knob.scale and knob.low > 0 and any(values[knob.name] <= 0)
        else knob
        for knob in problem.knobs
    )
    history = replace(
        history.without_rows(~kept), pending=pvector(), failed=pvector(), failed_contexts=pmap()
    )
    return believe(replace(problem, knobs=knobs), history, seed, detail, priors, context, related)


def _conditions(
    belief: Belief, whole: Belief, rows: NDArray, confounders: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Return what `Surrogate.runs` takes: the rows' points, their other given values, and which were seen."""
    was_set, knobs = whole.history.was_set[rows], belief.knobs.columns
    observed, z = ~was_set.any(1, keepdims=True), _standardised(belief, whole, rows)
    context = np.isin(belief.names, belief.problem.context)
    values = np.where(was_set | observed, whole.history.values[rows], np.nan)[:, knobs]
    values[~whole.data.measured[rows][:, knobs]] = np.nan
    given = np.where(was_set | context | (confounders & observed), z, np.nan)
    given[:, knobs] = np.nan
    return belief.space.encoding.positions(values), given, observed[:, 0]


def _typical_row(whole: Belief) -> NDArray:
    """Return, as an array of one index, the most central of the rows that give the most knobs a value."""
    was_set, knobs = whole.history.was_set, whole.knobs.columns
    valued = ((was_set | ~was_set.any(1, keepdims=True)) & whole.data.measured)[:, knobs].sum(1)
    return np.lexsort((np.abs(whole.data.z[:, knobs] * ~whole.knobs.labelled).sum(1), -valued))[:1]


def _standardised(belief: Belief, whole: Belief, rows: NDArray) -> NDArray:
    """Standardise rows as `belief` does, with NaN for an outlier.

    Knobs on a log scale do not come out right.
    """
    z = (whole.history.values[rows] - belief.data.centre) / belief.data.scale
    return np.where(whole.data.measured[rows], z, np.nan)


def _in_units(belief: Belief, z: NDArray) -> NDArray:
    """Convert standardised `[outputs, rows]` to the user's units."""
    outputs = list(belief.outputs)
    return belief.data.centre[outputs, None] + belief.data.scale[outputs, None] * z


def _level_shifts(
    belief: Belief, whole: Belief, fold: Fold, groups: NDArray, confounders: NDArray, means: NDArray
) -> NDArray:
    """Return the correction `[outputs, rows]` for drift to add to the standardised forecasts `means`.

    Under drift a campaign refits after every run. That is too slow here, so within a held-out block only the
    level is updated, from the errors of the runs before.
    """
    earlier, outputs = np.flatnonzero(fold.training), list(belief.outputs)
    earlier = earlier[np.argsort(whole.history.run_times()[earlier], kind="stable")][-_LEVEL_ROWS:]
    fitted = belief.surrogate.runs(*_conditions(belief, whole, earlier, confounders))[0].mean(2)
    rows = np.r_[earlier, fold.held_out]
    results = np.where(whole.history.was_set[rows], np.nan, _standardised(belief, whole, rows))[:, outputs]
    pasts, errors = np.split(results.T - np.hstack([fitted, means]), [len(earlier)], axis=1)
    return np.array(
        [followed_level(*pair, groups[fold.held_out]) for pair in zip(pasts, errors, strict=True)]
    )


def followed_level(past: NDArray, errors: NDArray, groups: NDArray) -> NDArray:
    """Track a drifting level through a block by simple exponential smoothing, and return it for each run.

    `errors` are the block's forecast errors in time order, with NaN where not measured. The smoothing factor
    is the one that best forecast the residuals of the `past` runs. A run's level depends only on the runs
    before it, and not on the replicates that directly precede it.
    """
    factor, level, shifts = _best_smoothing(past[~np.isnan(past)]), 0.0, np.zeros(len(errors))
    for step in np.split(np.arange(len(errors)), np.flatnonzero(np.diff(groups)) + 1):
        shifts[step] = level
        for error in errors[step][~np.isnan(errors[step])]:
            level += factor * (error - level)
    return shifts


def _best_smoothing(series: NDArray) -> float:
    """Return the smoothing factor with the least squared one-step error on `series`."""
    levels, losses = (
        np.full(len(_SMOOTHING_FACTORS), series[:3].mean() if len(series) else 0.0),
        np.zeros(len(_SMOOTHING_FACTORS)),
    )
    for value in series:
        losses += (value - levels) ** 2
        levels += _SMOOTHING_FACTORS * (value - levels)
    return float(_SMOOTHING_FACTORS[losses.argmin()])
