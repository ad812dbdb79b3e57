"""The pool that a policy chooses from, and the removal of idle knobs from what it chose.

The pool holds the best points of the search, kept varied, and some random settings.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.acquisition.measured import Tried
from core.acquisition.optimize import Scored
from core.acquisition.utility import limits_of
from core.belief.posterior import Belief
from core.space.encoding import distinct, keys
from core.space.layout import ALIKE, cells, near
from core.space.sampling import random_points
from core.space.search_space import Space

_ROUNDS = 4  # of dropping idle knobs from one point

_RANDOM_POINTS = 12  # in a shortlist, beyond one for each experiment of the batch


class Shortlist(NamedTuple):
    """The candidates for a batch."""

    points: NDArray
    fresh: NDArray  # true for those that were drawn at random
    repeats: NDArray  # true for those that were already run


def shortlist(
    belief: Belief,
    space: Space,
    found: Scored,
    tried: Tried,
    batch: int,
    generator: np.random.Generator,
    also: Sequence[NDArray] = (),
) -> Shortlist:
    """Gather random points, the best that the search `found`, and the points in `also` as they are.

    It takes no pending point, and prefers untried ones where the settings are finite.
    """
    listed = space.listed

    def top_points(points: NDArray, orders: NDArray, *quotas: tuple[int, NDArray]) -> NDArray:
        """For each `(count, cells)`, take the top `count` points of each ranking, one from a cell."""
        kept: list[int] = []
        stale, free = tried.repeats(points), ~tried.barred(points)
        ranked = [
            np.concatenate([order[(free & ~stale)[order]], order[(free & stale)[order]]]) for order in orders
        ]
        for count, groups in quotas:
            places = keys(groups)
            for order in ranked:
                earliest: dict[bytes, int] = {}
                for at in order.tolist():
                    earliest.setdefault(places[at], at)
                    if len(earliest) == count:
                        break
                kept += earliest.values()
        return points[list(dict.fromkeys(kept))]

    drawn = (
        random_points(space, 2 * _RANDOM_POINTS + 16 * batch, generator)
        if listed is None
        else generator.permutation(listed)
    )
    drawn = top_points(drawn, np.arange(len(drawn))[None], (_RANDOM_POINTS + batch, drawn))
    best = top_points(
        found.points,
        np.argsort(
            -found.score(np.array([*belief.data.priors.decision.ucb_coefficients, 6])[:, None]), kind="stable"
        ),
        (belief.surrogate.effort.kept + 2 * batch, cells(space, found.points)),
        (6 if space.optional.any() else 1, 1.0 * np.isnan(found.points)),  # The best of each set of knobs.
        # The settings that keep a limit may lie in too few cells to fill the batch.
        *[(batch, np.rint(found.points / (10 * ALIKE * space.widths)))] * bool(found.slack.size),
    )
    points = distinct(np.concatenate([drawn, best, *also]))
    fresh = set(keys(drawn))
    return Shortlist(points, np.array([key in fresh for key in keys(points)], bool), tried.repeats(points))


def reach_of(belief: Belief, is_set: NDArray) -> NDArray:
    """Approximate each knob's probability of affecting an output while the knobs marked `is_set` are held.

    A held knob blocks every path that runs through it.
    """
    onward = belief.surrogate.ancestors.copy()
    onward[belief.knobs.columns[is_set]], onward[list(belief.outputs)] = 0, 1
    return np.minimum((belief.surrogate.edges[belief.knobs.columns] * onward).max(1), belief.relevance)


def without_idle_knobs(belief: Belief, space: Space, points: NDArray, tried: Tried) -> NDArray:
    """Return the points with their idle knobs left alone.

    A block of knobs is idle in a point if no output's expected value changes much when it is left alone. A
    UCB search gathers such blocks, because each adds a little variance. The few that add most are kept, to be
    tested. The points stay distinct, and none becomes a pending, failed or measured one.
    """
    points, every = points.copy(), np.ones(len(space.knobs), bool)
    for at in range(len(points)):
        for _ in range(_ROUNDS):
            leaner = _leaner(belief, space, points[at])
            if len(leaner):
                others = np.vstack([np.delete(points, at, 0), tried.planned])
                leaner = leaner[tried.untried(leaner) & ~near(space, leaner, others, ALIKE, every)]
            if not len(leaner):
                break
            points[at] = leaner[-1]
    return points


def _leaner(belief: Belief, space: Space, point: NDArray) -> NDArray:
    """Return the point without one idle block, without two, and so on, if that is as good and as safe."""
    priors = belief.data.priors.decision
    blocks = np.unique(space.blocks[~np.isnan(point) & space.optional])
    if len(blocks) <= priors.spare_knobs:
        return np.zeros((0, len(point)))
    members = space.blocks == blocks[:, None]
    draws = belief.surrogate.draws(np.vstack([point, np.where(members, np.nan, point)]))
    changes = draws[:, 1:] - draws[:, :1]
    order = np.argsort(np.sqrt((changes**2).mean(2)).max(0), kind="stable")
    idle = order[np.abs(changes.mean(2)).max(0)[order] < priors.idle_effect][: -priors.spare_knobs]
    leaner = np.where(members[idle].cumsum(0) > 0, np.nan, point)
    if not len(leaner):
        return leaner
    # Blocks that each do nothing may do something together, as when one stands in for another.
    fewer, limits = belief.surrogate.draws(leaner), limits_of(belief)
    same = np.abs(fewer.mean(2) - draws[:, :1].mean(2)).max(0) < 2 * priors.idle_effect
    safe = limits.margins(fewer).kept >= limits.margins(draws[:, :1]).kept
    safe &= belief.success(leaner) >= belief.success(point[None]) - priors.idle_effect
    return leaner[same & safe & space.allows(leaner)]
