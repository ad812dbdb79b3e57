"""The settings that a campaign has measured, has pending or has seen fail, as points."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.acquisition.objective import standardised_goals
from core.belief.posterior import Belief
from core.problem import Setting
from core.space.encoding import keys
from core.space.layout import near
from core.space.snapping import as_planned

_WEIGHTINGS = 16  # random weightings of the objectives, by which experiments are ranked

_MOST_PLANNED = 384  # of the latest measured or pending points, which new ones keep their distance from


def measured_rows(belief: Belief) -> NDArray:
    """Return the indices of the rows in which the target was measured."""
    return belief.data.usable(belief.outputs[0])


def rows_in_context(belief: Belief) -> NDArray:
    """Return the indices of the measured rows that were run in the context that the forecasts are for."""
    rows, history = measured_rows(belief), belief.history
    for name, value in _grouping_context(belief).items():
        column = history.values[rows, history.names.index(name)]
        rows = rows[np.isnan(column) | (column == value)]
    return rows


def _grouping_context(belief: Belief) -> dict[str, float]:
    """Encode the part of the context that sorts runs into groups: its labels, and its numbers that recur.

    A reading that differs from run to run, such as the humidity, would leave each run in a group of its own.
    """
    history, grouping = belief.history, {}
    for name, value in belief.context.items():
        column = history.values[:, history.names.index(name)]
        seen = column[~np.isnan(column)]
        if name in history.levels or 2 * len(np.unique(seen)) <= len(seen):
            grouping[name] = history.encode(name, value)
    return grouping


def row_points(belief: Belief, rows: NDArray, as_set: bool = True) -> NDArray:
    """Return the point of each row: what it set, or without `as_set` the values that all its knobs had.

    What a row set counts as the allowed value that was planned, if it was logged as weighed or read back.
    """
    cells, space = np.ix_(rows, belief.knobs.columns), belief.space
    was_set = belief.history.was_set[cells]
    points = space.encoding.positions(np.where(was_set | (not as_set), belief.history.values[cells], np.nan))
    planned = as_planned(space, np.where(was_set, points, np.nan), belief.data.priors.decision)
    return np.where(was_set, planned, points)


def _planned_points(belief: Belief, settings: Iterable[Setting]) -> NDArray:
    return as_planned(belief.space, belief.space.encoding.points(settings), belief.data.priors.decision)


def past_points(belief: Belief, most: int) -> NDArray:
    """Return the points of the `most` best experiments so far, the best first.

    With several objectives, an experiment is as good as its best rank under any weighting of them.
    """
    rows, goals = _experiments(belief), standardised_goals(belief)
    merits = np.column_stack(
        [goal.merit(belief.data.z[rows, belief.names.index(goal.name)]) for goal in goals]
    )
    if len(goals) > 1 and len(rows):
        weights = np.random.default_rng(0).dirichlet(np.ones(len(goals)), _WEIGHTINGS)
        balanced = ((merits - merits.min(0))[:, None] / weights).min(2)
        merits = np.hstack([merits, balanced])
    ranks = np.argsort(-merits, 0, kind="stable").argsort(0).min(1)
    return row_points(belief, rows[np.argsort(ranks, kind="stable")[:most]])


def latest_points(belief: Belief, most: int) -> NDArray:
    """Return the points of the last `most` experiments, which is where the latest searches ended."""
    return row_points(belief, _experiments(belief)[-most:])


def _experiments(belief: Belief) -> NDArray:
    """Return the measured rows that set a knob."""
    rows = measured_rows(belief)
    return rows[belief.data.was_set[rows][:, belief.knobs.columns].any(1)]


def unanswered_failures(belief: Belief) -> NDArray:
    """Return the points that have failed in the current context, and have not also worked in it."""
    space, history, grouping = belief.space, belief.history, _grouping_context(belief)
    failed = _planned_points(
        belief,
        [
            setting
            for at, setting in enumerate(history.failed)
            if all(
                history.encode(name, value) == grouping[name]
                for name, value in history.failed_contexts.get(at, {}).items()
                if name in grouping
            )
        ],
    )
    if not len(failed):
        return failed
    worked, every = row_points(belief, rows_in_context(belief)[-_MOST_PLANNED:]), np.ones(len(failed.T), bool)
    return failed[~near(space, failed, worked, belief.data.priors.decision.same_run, every)]


class Tried(NamedTuple):
    """The points that new experiments should avoid, or not repeat."""

    run: NDArray  # the latest measured rows
    planned: NDArray  # the latest pending experiments
    failed: NDArray  # the `unanswered_failures`
    pending: frozenset[bytes]  # the keys of every pending point
    finished: frozenset[bytes]  # those of `failed`, and of every measured point unless a knob is continuous

    def barred(self, points: NDArray) -> NDArray:
        """Mark the points that are pending."""
        return _among(points, self.pending)

    def repeats(self, points: NDArray) -> NDArray:
        """Mark the points that have been run. If some knob is continuous, only failed ones are marked."""
        return _among(points, self.finished)

    def untried(self, points: NDArray) -> NDArray:
        """Mark the points that are neither pending nor `repeats`."""
        return ~self.barred(points) & ~self.repeats(points)


def _among(points: NDArray, known: frozenset[bytes]) -> NDArray:
    return np.array([key in known for key in keys(points)], bool) if known else np.zeros(len(points), bool)


def tried_of(belief: Belief) -> Tried:
    """Collect what has been tried in the current context.

    A measured row counts both as what it set, and as the values of all its knobs.
    """
    space, history, rows = belief.space, belief.history, rows_in_context(belief)
    pending, failed = _planned_points(belief, history.pending), unanswered_failures(belief)
    both = () if space.continuous.any() else (True, False)
    return Tried(
        run=row_points(belief, rows[-_MOST_PLANNED:]),
        planned=pending[space.fits(pending)][-_MOST_PLANNED:],
        failed=failed,
        pending=frozenset(keys(pending)),
        finished=frozenset(keys(np.vstack([failed, *(row_points(belief, rows, as_set) for as_set in both)]))),
    )
