"""Cross-validating a campaign's model: from its rows to the scores of each variable that it forecasts."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyrsistent import pmap, pvector

from core.advice.forecast import single_run_interval
from core.analysis.forecast_scores import CrossValidation, Forecasts, Scores, score
from core.arrays import subsample
from core.belief.graph.graphs import ancestors
from core.belief.posterior import QUICK, Belief, believe
from core.belief.redundancy.repeats import without
from core.belief.support import confine
from core.errors import RunError
from core.history import History
from core.priors import ValidationPriors
from core.problem import Problem

# MERGED Which rows are held out together, and what the model may learn from meanwhile.


class Fold(NamedTuple):
    training: NDArray  # [rows] true where the model may see the row
    held_out: NDArray  # the rows to forecast; in the order of their runs, if that matters


def replicate_groups(problem: Problem, history: History, rows: NDArray, fewest: int) -> tuple[NDArray, bool]:
    """`[rows of the history]` equal for replicates, and whether those are all the runs of one setting.

    An experiment's setting is what it set, and an observation's the values that its knobs had. Where `rows`
    have too few settings to learn one from the others, or a lone knob has only labels, each row stands alone.
    """
    was_set, knobs = history.was_set, np.isin(history.names, problem.knob_names)
    cells = np.where(was_set.any(1, keepdims=True), was_set, knobs) & ~np.isnan(history.values)
    settings = np.where(cells, history.values + 0.0, np.inf)[:, cells.any(0)]
    keys = np.column_stack([settings, was_set.any(1), np.where(cells.any(1), -1, np.arange(len(history)))])
    groups = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    settings_count = len(np.unique(groups[rows]))
    lone_label = len(problem.knobs) == 1 and problem.knobs[0].categorical
    if (settings_count < fewest or lone_label) and settings_count < len(rows):
        return np.arange(len(history)), False
    return groups, True


def fold_count(rows: int, priors: ValidationPriors) -> int:
    """A short log can spare few rows at a time, and a long one can afford few fits."""
    return priors.folds[int(np.searchsorted(priors.fold_rows, rows))]


def shuffled_folds(groups: NDArray, rows: NDArray, count: int, generator: np.random.Generator) -> list[Fold]:
    """Whole groups are dealt out at random, the largest first, so that the folds are about equally large."""
    names, sizes = np.unique(groups[rows], return_counts=True)
    dealt = names[np.lexsort((generator.random(len(names)), -sizes))]
    held = [np.isin(groups, dealt[fold::count]) for fold in range(min(count, len(names)))]
    return [Fold(~marks, rows[marks[rows]]) for marks in held]


def forward_folds(
    groups: NDArray, rows: NDArray, times: NDArray, count: int, priors: ValidationPriors
) -> list[Fold]:
    """Successive blocks of runs, each forecast from the runs before it, less their replicates among those."""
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
    """With at most `most` rows to forecast. In time order those must follow the training rows directly.

    Otherwise up to half are the `experimental` rows, which would be lost among many observations.
    """
    rows = fold.held_out
    if in_time_order:
        return fold._replace(held_out=rows[:most])
    first = subsample(rows[experimental[rows]], most // 2)
    return fold._replace(held_out=np.union1d(first, subsample(np.setdiff1d(rows, first), most - len(first))))


# MERGED Following a drifting level through a block of held-out runs, by simple exponential smoothing.
# MERGED
# MERGED A model under drift forecasts the next run, and a campaign refits it after each. That is
# MERGED too dear here, so
# MERGED within a block the level alone is brought up to date, from the errors of the runs before.


_GAINS = np.linspace(0, 1, 21)


def followed_level(past: NDArray, errors: NDArray, groups: NDArray) -> NDArray:
    """What to add to each forecast of a block, given its `errors` in time order and NaN where not measured.

    The gain is that which best forecast the residuals of the `past` runs. A run's level depends only on the
    runs before it, and not on the replicates that directly precede it.
    """
    gain, level, shifts = _best_gain(past[~np.isnan(past)]), 0.0, np.zeros(len(errors))
    for step in np.split(np.arange(len(errors)), np.flatnonzero(np.diff(groups)) + 1):
        shifts[step] = level
        for error in errors[step][~np.isnan(errors[step])]:
            level += gain * (error - level)
    return shifts


def _best_gain(series: NDArray) -> float:
    levels, losses = np.full(len(_GAINS), series[:3].mean() if len(series) else 0.0), np.zeros(len(_GAINS))
    for value in series:
        losses += (value - levels) ** 2
        levels += _GAINS * (value - levels)
    return float(_GAINS[losses.argmin()])


# MERGED One fold: fit the campaign's model without some rows, and forecast those.
# MERGED
# MERGED An experiment is forecast from what it set. An observation is forecast as if its knobs
# MERGED had been set to the
# MERGED values that they had, since that is what advice rests on; its intermediates and effects
# MERGED stay unseen. Both are
# MERGED given their own context. An observation is also given any clear `confounders`.


_LEVEL_ROWS = 200


def forecast_fold(
    problem: Problem, whole: Belief, fold: Fold, groups: NDArray, confounders: NDArray, seed: int
) -> Forecasts:
    """`whole` supplies the rows, and says which cells are wild and whether time order matters."""
    belief, rows = _refit(problem, whole, fold, seed), fold.held_out
    points, given = _conditions(belief, whole, rows, confounders)
    draws, variances = belief.surrogate.runs(points, given)
    usual = _conditions(belief, whole, _typical_row(whole), confounders)[0].repeat(len(rows), 0)
    own, knobless = (_in_units(belief, z.mean(2)) for z in (draws, belief.surrogate.runs(usual, given)[0]))
    shift = np.zeros(own.shape)
    if whole.surrogate.diagnostics.serial:
        shift = _level_shifts(belief, whole, fold, groups, confounders, draws.mean(2))

    data, table = belief.data, np.empty((4, *shift.shape))
    for at, column in enumerate(belief.outputs):
        centre, scale, support = data.centre[column], data.scale[column], data.supports[column]
        for place, sd in enumerate(scale * np.sqrt(variances[at])):
            means = centre + scale * confine(draws[at, place] + shift[at, place], *data.limits(column))
            table[:, at, place] = means.mean(), *single_run_interval(means, sd, support), sd
    return Forecasts(table[0], table[1], table[2], table[3], own, knobless)


def _typical_row(whole: Belief) -> NDArray:
    """`[1]`: a row that gives the most knobs a value, and the most central of those."""
    was_set, knobs = whole.history.was_set, whole.knobs.columns
    valued = ((was_set | ~was_set.any(1, keepdims=True)) & whole.data.measured)[:, knobs].sum(1)
    return np.lexsort((np.abs(whole.data.z[:, knobs] * ~whole.knobs.labelled).sum(1), -valued))[:1]


def _level_shifts(
    belief: Belief, whole: Belief, fold: Fold, groups: NDArray, confounders: NDArray, means: NDArray
) -> NDArray:
    """`[outputs, rows]`: what the runs before each held-out row add to its standardised forecast `means`."""
    earlier, outputs = np.flatnonzero(fold.training), list(belief.outputs)
    earlier = earlier[np.argsort(whole.history.run_times()[earlier], kind="stable")][-_LEVEL_ROWS:]
    fitted = belief.surrogate.runs(*_conditions(belief, whole, earlier, confounders))[0].mean(2)
    rows = np.r_[earlier, fold.held_out]
    results = np.where(whole.history.was_set[rows], np.nan, _standardised(belief, whole, rows))[:, outputs]
    pasts, errors = np.split(results.T - np.hstack([fitted, means]), [len(earlier)], axis=1)
    return np.array(
        [followed_level(*pair, groups[fold.held_out]) for pair in zip(pasts, errors, strict=True)]
    )


def _refit(problem: Problem, whole: Belief, fold: Fold, seed: int) -> Belief:
    """Scales, copies, wild values and the graph are all judged afresh. Failures bear on no output's value."""
    history = replace(without(whole.history, ~fold.training), pending=pvector(), failed=pvector())
    values = dict(zip(history.names, whole.history.values.T, strict=True))
    knobs = tuple(  # A log scale could not forecast such a row.
        replace(knob, scale="linear")
        if not knob.scale and knob.low > 0 and any(values[knob.name] <= 0)
        else knob
        for knob in problem.knobs
    )
    history = replace(history, failed_contexts=pmap())
    return believe(replace(problem, knobs=knobs), history, seed, QUICK, whole.data.priors)


def _conditions(
    belief: Belief, whole: Belief, rows: NDArray, confounders: NDArray
) -> tuple[NDArray, NDArray]:
    """The points of `rows`, and what else is given of them: see `Surrogate.runs`."""
    was_set, knobs = whole.history.was_set[rows], belief.knobs.columns
    observed, z = ~was_set.any(1, keepdims=True), _standardised(belief, whole, rows)
    context = np.isin(belief.names, belief.problem.context)
    values = np.where(was_set | observed, whole.history.values[rows], np.nan)[:, knobs]
    values[~whole.data.measured[rows][:, knobs]] = np.nan
    given = np.where(was_set | context | (confounders & observed), z, np.nan)
    given[:, knobs] = np.nan
    return belief.space.encoding.positions(values), given


def _standardised(belief: Belief, whole: Belief, rows: NDArray) -> NDArray:
    """Rows in the units of `belief`, except for knobs on a log scale. A wild value counts as missing."""
    z = (whole.history.values[rows] - belief.data.centre) / belief.data.scale
    return np.where(whole.data.measured[rows], z, np.nan)


def _in_units(belief: Belief, z: NDArray) -> NDArray:
    outputs = list(belief.outputs)
    return belief.data.centre[outputs, None] + belief.data.scale[outputs, None] * z


# MERGED Measured columns that drive both a knob and an output.
# MERGED
# MERGED Across such a back door the E[y | x] that observations show rightly differs from the
# MERGED model's E[y | do(x)]
# MERGED (Pearl 2009). The two agree again once the column is given as well.


def confounders(belief: Belief, least: float) -> NDArray:
    """`[variables]`, by the edges whose probability is above `least`. Context is given in any case."""
    problem, columns = belief.problem, np.arange(len(belief.names))
    knobs, outputs = np.isin(columns, belief.knobs.columns), np.isin(columns, belief.outputs)
    if problem.designed:
        return np.zeros(len(columns), bool)
    edges = belief.surrogate.edges[None]
    later = ancestors(edges.swapaxes(1, 2) > max(1 - least, 0.5), knobs | outputs)[0]
    around = ancestors((edges > 0.5) & ~knobs, outputs)[0]
    return ancestors(edges > least, knobs)[0] & around & ~later & ~np.isin(belief.names, problem.context)


# MERGED Cross-validating a campaign's model: from its rows to the scores of each variable that it
# MERGED forecasts.


def cross_validate(problem: Problem, whole: Belief, seed: int) -> CrossValidation:
    """`problem` is as it was stated, and `whole` the belief on all the rows.

    That belief decides how the rows are split, which cells are slips and which columns are confounders. No
    forecast uses its fit.
    """
    history, priors, outputs = whole.history, whole.data.priors.validation, list(whole.outputs)
    results = ~np.isnan(history.values[:, outputs]) & ~history.was_set[:, outputs]
    with_target, observed = np.flatnonzero(results[:, 0]), ~np.asarray(history.was_set.any(1))
    groups, together = replicate_groups(problem, history, with_target, priors.fewest_groups)
    if len(np.unique(groups[with_target])) < priors.fewest_groups:
        return CrossValidation(pmap(dict.fromkeys(problem.outputs, Scores())), 0)

    folds = _folds(whole, with_target, groups, seed)
    sure, possible = (
        confounders(whole, least) & observed[with_target].any()
        for least in (priors.confounder_probability, 1 - priors.confounder_probability)
    )
    parts = [forecast_fold(problem, whole, fold, groups, sure, seed + 1 + k) for k, fold in enumerate(folds)]
    forecasts = Forecasts(*map(np.hstack, zip(*parts, strict=True)))
    held, scores = np.concatenate([fold.held_out for fold in folds]), {}
    for at, name in enumerate(problem.outputs):
        # A fold that has seen no value of a variable does not even know its units.
        known = np.concatenate([results[f.held_out, at] & results[f.training, at].any() for f in folds])
        own = Forecasts(*(part[at, known] for part in forecasts))
        if not np.isfinite(own).all():
            raise RunError("The belief gave a prediction that is not finite. Check the log for wild values.")
        scores[name] = score(whole, outputs[at], held[known], own, groups, sure)
    return CrossValidation(
        pmap(scores),
        len(folds),
        in_time_order=whole.surrogate.diagnostics.serial,
        replicates_together=together,
        confounders=tuple(np.array(whole.names)[sure].tolist()),
        possible_confounders=tuple(np.array(whole.names)[possible & ~sure].tolist()),
    )


def _folds(whole: Belief, rows: NDArray, groups: NDArray, seed: int) -> list[Fold]:
    priors, ordered = whole.data.priors.validation, whole.surrogate.diagnostics.serial
    count = fold_count(len(rows), priors)
    if ordered:
        folds = forward_folds(groups, rows, whole.history.run_times(), count, priors)
    else:
        folds = shuffled_folds(groups, rows, count, np.random.default_rng([seed, len(rows)]))
    if sum(len(fold.held_out) for fold in folds) <= priors.most_forecasts:
        return folds
    experimental = np.asarray(whole.history.was_set.any(1))
    return [thinned(fold, priors.most_forecasts // len(folds), ordered, experimental) for fold in folds]
