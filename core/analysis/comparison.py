"""What the observations say of each knob, beside what the experiments say.

The model is fitted again to each kind of row alone. Each fit gives the change in the expected target between
the same two values of the knob, so a hidden cause shows as a gap between the two changes.

These fits are regressions of the target on the knobs and the context: they do not learn which knobs matter,
or by what path. A few experiments would otherwise shrink every effect to 0, and a graph in which the target
causes a knob would hide their association. Whether a gap is more than chance is left to the model of the
whole log, as `Belief.confounded`.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.acquisition.measured import measured_rows, row_points
from core.advice.cautions import tested_variables
from core.analysis.cross_validation import refit
from core.analysis.effects import backgrounds, held_at, levels_of, moved, value_at
from core.analysis.records import Comparison
from core.belief.context import standardised
from core.belief.posterior import CAREFUL, Belief
from core.campaign.advice import Estimate
from core.history import History
from core.problem import Problem

_FEWEST_ROWS = 4  # of one kind, that the model is fitted to
_MOST_REGRESSORS = 10  # knobs that are kept in a regression whatever its rows say; the rest must earn a place
_LEVELS = 9  # of a number, from which the two that are compared are chosen
_BACKGROUNDS = 4  # settings of the other knobs, where a rule keeps them from being left alone
_TAIL = 0.01  # the share of the observations at either end that is too sparse to count as covered
_LEAST_SHARED = 0.25  # of the observed stretch, that the experiments must cover for it to be cut to theirs


class _Side(NamedTuple):
    """One kind of row, and the model of those rows alone. That is None if they are too few."""

    points: NDArray  # the values that the knobs had
    belief: Belief | None
    observed: bool


def comparisons(problem: Problem, whole: Belief, seed: int) -> dict[str, Comparison]:
    """Compare the two kinds of row for each knob. The result is empty unless the log has both.

    `problem` is as the user stated it, and `whole` is the belief that was fitted to all the rows.
    """
    rows, experimental = measured_rows(whole), np.asarray(whole.history.was_set.any(1))
    if problem.designed or not experimental[rows].any() or (~experimental[rows]).sum() < _FEWEST_ROWS:
        return {}
    regression, history = _regression(problem, whole)

    def side(kept: NDArray, observed: bool) -> _Side:
        own, belief = rows[kept[rows]], None
        if len(own) >= _FEWEST_ROWS:
            belief = refit(regression, history, kept, seed, CAREFUL, whole.data.priors, whole.context)
        return _Side(row_points(whole, own, as_set=False), belief, observed)

    sides, tested = (side(~experimental, True), side(experimental, False)), tested_variables(whole)
    held = backgrounds(whole.space, _BACKGROUNDS, np.random.default_rng([seed % 2**64, 7]))
    return {
        knob.name: _compare(whole, at, held_at(whole.space, held, (at,)), *sides, knob.name in tested)
        for at, knob in enumerate(whole.space.knobs)
    }


def _regression(problem: Problem, whole: Belief) -> tuple[Problem, History]:
    """Cut the problem and the history down to the target, the knobs that now cause it, and the context."""
    target, history = problem.target, whole.history
    suspicion = whole.relevance + whole.surrogate.confounded[whole.knobs.columns, whole.outputs[0]]
    likeliest = whole.knobs.columns[np.argsort(-suspicion, kind="stable")[:_MOST_REGRESSORS]]
    regression = replace(
        problem,
        required=tuple((whole.names[at], target) for at in likeliest),
        forbidden=tuple((target, knob) for knob in problem.knob_names),
        confounded=(),
        objectives=(),
        limits=(),
        results=(),
        bounds=tuple(bound for bound in problem.bounds if bound.name == target),
    )
    kept = (target, *problem.knob_names, *problem.context)
    return regression, history.with_columns(name for name in history.names if name in kept)


def _compare(
    whole: Belief, knob: int, held: NDArray, observations: _Side, experiments: _Side, tested: bool
) -> Comparison:
    """Compare the two sides for one knob, with the other knobs as in the backgrounds `held`."""
    seen = _covered(whole, knob, observations.points[:, knob], _TAIL)
    tried = _covered(whole, knob, experiments.points[:, knob], 0.0) if tested else seen[:0]
    levels = _shared(seen, tried, bool(whole.space.ordered[knob]))
    if len(levels) < 2:
        return Comparison(None, None, None, "Neither has varied it within its range.")
    points, curves, missing = moved(whole.space, held, knob, levels), {}, []
    for kind, side, varied in (
        ("observation", observations, len(seen) > 1),
        ("experiment", experiments, tested),
    ):
        if varied and side.belief:
            curves[kind] = _curve(whole, side.belief, side.observed, points, len(levels))
        else:
            missing.append(f"There are too few {kind}s." if varied else f"No {kind} has varied it.")
    first, last = _widest_pair(list(curves.values()))
    estimates = {kind: _estimate(curve[last] - curve[first]) for kind, curve in curves.items()}
    return Comparison(
        (value_at(whole, knob, levels[first]), value_at(whole, knob, levels[last])),
        estimates.get("observation"),
        estimates.get("experiment"),
        " ".join(missing),
    )


def _covered(whole: Belief, knob: int, positions: NDArray, tail: float) -> NDArray:
    """Return allowed levels of the knob that its `positions` cover, leaving out a `tail` at either end."""
    space, positions = whole.space, positions[~np.isnan(positions)]
    if not len(positions):
        return positions
    levels = levels_of(space, knob, 4 * _LEVELS)
    if not space.ordered[knob]:
        return levels[np.isin(levels, positions)]
    low, high = np.quantile(positions, [tail, 1 - tail], method="nearest")
    if not space.fine[knob]:
        return levels[(low - 1e-9 <= levels) & (levels <= high + 1e-9)]
    low, high = np.clip([low, high], levels[0], levels[-1])
    even = np.linspace(low, high, _LEVELS)
    settings = [{space.knobs[knob].name: value_at(whole, knob, position)} for position in even]
    return np.unique(space.encoding.points(settings)[:, knob])


def _shared(seen: NDArray, tried: NDArray, ordered: bool) -> NDArray:
    """Return the levels that both kinds of row cover or, if those are few, that either one does."""
    if len(seen) < 2 or len(tried) < 2:
        return seen if len(seen) > 1 else tried
    if not ordered:
        both = np.intersect1d(seen, tried)
        return both if len(both) > 1 else tried
    both = np.unique(seen.clip(tried[0], tried[-1]))
    return both if np.ptp(both) >= _LEAST_SHARED * np.ptp(seen) else seen


def _curve(whole: Belief, belief: Belief, observed: bool, points: NDArray, levels: int) -> NDArray:
    """Draw the uncentred target `[levels, draws]` under `belief`, at `points` of the whole log's space."""
    data, own = belief.data, belief.space.encoding.positions(whole.space.encoding.numbers(points))
    given = np.tile(standardised(belief.context, belief.history, data), (len(own), 1))
    draws, target = belief.surrogate.runs(own, given, np.full(len(own), observed))[0][0], belief.outputs[0]
    return data.scale[target] * draws.clip(*data.limits(target)).reshape(-1, levels, draws.shape[1]).mean(0)


def _widest_pair(curves: list[NDArray]) -> tuple[int, int]:
    """Return the two levels between which the mean curves change most, or the ends if they are flat."""
    means = [curve.mean(1) for curve in curves]
    changes = sum((np.triu(np.abs(mean - mean[:, None])) for mean in means), np.zeros((1, 1)))
    first, last = np.unravel_index(changes.argmax(), changes.shape)
    return (int(first), int(last)) if changes.any() else (0, -1)


def _estimate(changes: NDArray) -> Estimate:
    mean, (low, high) = float(changes.mean()), np.quantile(changes, [0.05, 0.95], method="weibull").tolist()
    return Estimate(mean, (min(low, mean), max(high, mean)))
