"""The pool that a policy chooses from: the best of the search, kept varied, and some random settings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.belief.posterior import Belief
from core.campaign.found import Found
from core.campaign.tried import Tried
from core.space.distances import ALIKE, cells
from core.space.encoding import distinct, keys
from core.space.sampling import random_points
from core.space.search_space import Space

_FRESH = 12


class Shortlist(NamedTuple):
    points: NDArray
    fresh: NDArray  # drawn at random
    repeats: NDArray  # already measured, where the settings are finite


def shortlist(
    belief: Belief,
    space: Space,
    found: Found,
    tried: Tried,
    batch: int,
    generator: np.random.Generator,
    also: Sequence[NDArray] = (),
) -> Shortlist:
    """It holds no pending or failed point, and prefers untried ones where the settings are finite.

    It takes the points in `also` as they are.
    """
    listed = space.listed

    def first(points: NDArray, orders: NDArray, *wishes: tuple[int, NDArray]) -> NDArray:
        """In each order, and for each wish for a count and cells, the earliest points, one from each cell."""
        kept: list[int] = []
        stale, free = tried.repeats(points), ~tried.barred(points)
        ranked = [
            np.concatenate([order[(free & ~stale)[order]], order[(free & stale)[order]]]) for order in orders
        ]
        for count, groups in wishes:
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
        random_points(space, 2 * _FRESH + 16 * batch, generator)
        if listed is None
        else generator.permutation(listed)
    )
    drawn = first(drawn, np.arange(len(drawn))[None], (_FRESH + batch, drawn))
    best = first(
        found.points,
        np.argsort(
            -found.score(np.array([*belief.data.priors.decision.optimisms, 6])[:, None]), kind="stable"
        ),
        (belief.surrogate.effort.kept + 2 * batch, cells(space, found.points)),
        (6 if space.optional.any() else 1, 1.0 * np.isnan(found.points)),  # The best of each set of knobs.
        # The settings that keep a limit may lie in too few cells to fill the batch.
        *[(batch, np.rint(found.points / (10 * ALIKE * space.widths)))] * bool(found.slack.size),
    )
    points = distinct(np.concatenate([drawn, best, *also]))
    fresh = set(keys(drawn))
    return Shortlist(points, np.array([key in fresh for key in keys(points)], bool), tried.repeats(points))
