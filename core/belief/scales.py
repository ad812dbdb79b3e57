"""Deciding which knobs to model on a log scale, from their ranges and the data."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from core.arrays import subsample
from core.belief.network.kernel import Regressor, numeric
from core.belief.network.membership import log_bayes_factors
from core.history import History
from core.priors import DataPriors
from core.problem import Knob, Problem

_FEWEST_ROWS, _MOST_ROWS = 8, 120
_LEAST_DECADES = 1.3  # a knob that spans fewer powers of ten stays linear


def choose_scales(problem: Problem, history: History, priors: DataPriors) -> Problem:
    """Give `scale = "log"` to each knob that has no stated scale and for which a log scale is likelier."""
    summed = {name for mixture in problem.mixtures for name in mixture.knobs}
    summed |= {name for tie in problem.ties for name in (tie.leader, tie.follower)}
    chosen = [
        knob.name
        for knob in problem.knobs
        if knob.scale is None
        and knob.low > 0
        and knob.name not in summed
        and _decades(knob.low, knob.high) >= _LEAST_DECADES
        and {knob.name, problem.target} <= set(history.names) - set(history.levels)
        and _log_odds(problem, history, knob, priors) > 0
    ]
    knobs = tuple(replace(knob, scale="log") if knob.name in chosen else knob for knob in problem.knobs)
    return replace(problem, knobs=knobs) if chosen else problem


def _decades(low: float, high: float) -> float:
    return math.log10(high) - math.log10(low)


def _log_odds(problem: Problem, history: History, knob: Knob, priors: DataPriors) -> float:
    """Return the log odds of a log scale against a linear one.

    They combine how many decades the knob spans, how its values are spread over them, and on which scale it
    better predicts the target.
    """
    column, target = (history.values[:, history.names.index(name)] for name in (knob.name, problem.target))
    planned = [float(run[knob.name]) for run in (*history.pending, *history.failed) if knob.name in run]
    if (column <= 0).any() or min(planned, default=1) <= 0:
        return -math.inf
    rows = subsample(np.flatnonzero(~np.isnan(column + target)), _MOST_ROWS)
    values = column[rows]
    if len(rows) < _FEWEST_ROWS or values.min() == values.max():
        return _decades(knob.low, knob.high) - priors.log_scale_decades
    low, high = values.min(), values.max()
    if (decades := _decades(low, high)) < _LEAST_DECADES:
        return -math.inf
    # The likelihood of log-uniform values over that of uniform ones.
    spread = (np.log((high - low) / (decades * math.log(10))) - np.log(values)).sum()
    logged, plain = (_evidence(problem, history, knob, rows, scaled) for scaled in (np.log(values), values))
    return (
        1.5 * (min(decades, 5) - priors.log_scale_decades) + float(np.clip(spread, -3.5, 3)) + logged - plain
    )


def _evidence(problem: Problem, history: History, knob: Knob, rows: NDArray, scaled: NDArray) -> float:
    """Return the log Bayes factor of an additive model of the target's ranks, with the knob as `scaled`.

    The prior gives this knob half of the signal, and shares the rest among the other knobs.
    """
    regressors, values = [numeric(scaled)], [scaled]
    for name in problem.knob_names:
        column = (
            history.values[rows, history.names.index(name)] if name in history.names else np.full(1, np.nan)
        )
        if name != knob.name and not np.isnan(column).any():
            labels = len(history.levels.get(name, ()))
            regressors.append(Regressor("label", labels) if labels else numeric(column))
            values.append(column)
    target = history.values[rows, history.names.index(problem.target)]
    ranks = np.sign(target[:, None] - target).mean(1)
    shares = np.r_[0.5, np.full(len(values) - 1, 0.5 / len(values))]
    return float(log_bayes_factors(regressors, values, ranks[None], shares)[0])
