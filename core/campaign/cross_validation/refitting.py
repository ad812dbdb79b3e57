"""One fold: fit the campaign's model without some rows, and forecast those.

An experiment is forecast from what it set. An observation is forecast as if its knobs had been set to the
values that they had, since that is what advice rests on; its intermediates and effects stay unseen. Both are
given their own context. An observation is also given any clear `confounders`.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyrsistent import pmap, pvector

from core.belief.posterior import QUICK, Belief, believe
from core.belief.redundancy.repeats import without
from core.belief.support import confine
from core.campaign.assess import single_run_interval
from core.campaign.cross_validation.folds import Fold
from core.campaign.cross_validation.levels import followed_level
from core.problem import Problem

_LEVEL_ROWS = 200


class Forecasts(NamedTuple):
    """`[outputs, rows]`, in the user's units."""

    mean: NDArray
    low: NDArray
    high: NDArray
    sd: NDArray  # of one run about its expected value
    own: NDArray  # the mean before it followed the level of the runs before
    knobless: NDArray  # that again, had every row had one and the same setting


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
