"""The settings that a campaign has run or is running, as points."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.acquisition.objective import standardised_goals
from core.belief.posterior import Belief
from core.space.encoding import keys

# MERGED The experiments so far, as points to start a search from.


_DIRECTIONS = 16


def measured_rows(belief: Belief) -> NDArray:
    """Those that have a target."""
    return belief.data.usable(belief.outputs[0])


def row_points(belief: Belief, rows: NDArray, as_set: bool = True) -> NDArray:
    """What the rows set the knobs to, or else the values that the knobs had, whether set or not."""
    cells = np.ix_(rows, belief.knobs.columns)
    numbers = np.where(belief.history.was_set[cells] | (not as_set), belief.history.values[cells], np.nan)
    return belief.space.encoding.positions(numbers)


def past_points(belief: Belief, most: int) -> NDArray:
    """The settings of the `most` best experiments so far.

    With several objectives, an experiment is as good as its best rank under any weighting of them.
    """
    rows, goals = _experiments(belief), standardised_goals(belief)
    merits = np.column_stack(
        [goal.merit(belief.data.z[rows, belief.names.index(goal.name)]) for goal in goals]
    )
    if len(goals) > 1 and len(rows):
        weights = np.random.default_rng(0).dirichlet(np.ones(len(goals)), _DIRECTIONS)
        balanced = ((merits - merits.min(0))[:, None] / weights).min(2)
        merits = np.hstack([merits, balanced])
    ranks = np.argsort(-merits, 0, kind="stable").argsort(0).min(1)
    return row_points(belief, rows[np.argsort(ranks, kind="stable")[:most]])


def latest_points(belief: Belief, most: int) -> NDArray:
    """The settings of the last `most` experiments, which is where the searches before this one ended."""
    return row_points(belief, _experiments(belief)[-most:])


def _experiments(belief: Belief) -> NDArray:
    rows = measured_rows(belief)
    return rows[belief.data.was_set[rows][:, belief.knobs.columns].any(1)]


# MERGED The settings that a campaign has run or is running, as points.


_MOST_PLANNED = 384


class Tried(NamedTuple):
    run: NDArray  # the latest measured experiments
    planned: NDArray  # the latest pending ones
    failed: NDArray
    unavailable: frozenset[bytes]  # the keys of every pending or failed point
    measured: frozenset[bytes]  # and of every measured one, where the settings are finite

    def barred(self, points: NDArray) -> NDArray:
        return _among(points, self.unavailable)

    def repeats(self, points: NDArray) -> NDArray:
        return _among(points, self.measured)


def _among(points: NDArray, known: frozenset[bytes]) -> NDArray:
    return np.array([key in known for key in keys(points)], bool) if known else np.zeros(len(points), bool)


def tried_of(belief: Belief) -> Tried:
    """A measured row counts both as the experiment that it was and as a setting of all the knobs."""
    space, history, rows = belief.space, belief.history, measured_rows(belief)
    pending, failed = space.encoding.points(history.pending), space.encoding.points(history.failed)
    both = () if space.continuous.any() else (True, False)
    return Tried(
        run=row_points(belief, rows[-_MOST_PLANNED:]),
        planned=pending[space.fits(pending)][-_MOST_PLANNED:],
        failed=failed,
        unavailable=frozenset(keys(np.vstack([pending, failed]))),
        measured=frozenset(key for as_set in both for key in keys(row_points(belief, rows, as_set))),
    )
