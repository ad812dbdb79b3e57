"""The pool that a policy chooses from: the best of the search, kept varied, and some random settings."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.belief.posterior import Belief
from core.campaign.search import Found
from core.campaign.settings import past_points
from core.campaign.space import Space, distinct, every_point, keys, random_points
from core.errors import InputError

OPTIMISMS = (0.0, 1.0, 2.5)
_FRESH = 24
# Candidates within a cell of this share of every range are as good as one.
_CELL = 0.04


class Shortlist(NamedTuple):
    points: NDArray
    fresh: NDArray  # drawn at random
    repeats: NDArray  # already measured, where the settings are finite


def _fine(space: Space) -> NDArray:
    """The knobs with so many values that neighbouring ones are nearly the same experiment."""
    return np.array([not k.choices and (not k.integer or k.high - k.low > 1 / _CELL) for k in space.knobs])


def near(space: Space, points: NDArray, others: NDArray, radius: float, matter: NDArray) -> NDArray:
    """Whether a point is nearly the same as one of `others` in all the knobs that `matter`."""
    found, tolerance = np.zeros(len(points), bool), np.where(_fine(space), radius, 1e-9)
    for other in others:
        found |= ((np.abs(points - other) <= tolerance) | np.isnan(points) & np.isnan(other) | ~matter).all(1)
    return found


def _measured(belief: Belief) -> set[bytes]:
    """Each measured row, both as the experiment that it was and as a setting of all the knobs."""
    rows = belief.data.usable(belief.outputs[0])
    return {*keys(belief.knobs.locate(belief.data.z[rows])), *keys(past_points(belief, len(rows)))}


def shortlist(
    belief: Belief, space: Space, found: Found, barred: NDArray, batch: int, generator: np.random.Generator
) -> Shortlist:
    """It holds none of the `barred` points, and prefers untried ones where the settings are finite."""
    listed, fine = every_point(space), _fine(space)
    measured = set() if space.continuous.any() else _measured(belief)
    blocked = set(keys(barred))

    def first(points: NDArray, count: int, cells: NDArray) -> NDArray:
        """The earliest points, one from each cell."""
        names, places = keys(points), keys(cells)
        earliest: dict[bytes, int] = {}
        for at in np.argsort([name in measured for name in names], kind="stable"):
            if names[at] not in blocked and len(earliest) < count:
                earliest.setdefault(places[at], at)
        return points[list(earliest.values())]

    drawn = (
        random_points(space, 2 * _FRESH + 16 * batch, generator)
        if listed is None
        else generator.permutation(listed)
    )
    parts = [first(drawn, _FRESH + batch, drawn)]
    share = (32 if belief.problem.designed else 8) + 2 * batch
    for optimism in (*OPTIMISMS, 6):
        ranked = found.points[np.argsort(-found.score(optimism), kind="stable")]
        parts.append(first(ranked, share, np.where(fine, np.round(ranked / _CELL), ranked)))
        parts.append(first(ranked, 8, 1.0 * np.isnan(ranked)))  # The best of each set of knobs.
    points = distinct(np.vstack(parts))
    if len(points) < batch and (batch * space.costs.sum() <= space.budget or not len(points)):
        raise InputError(
            f"There are too few distinct points for a batch of {batch}: the knobs allow {len(points)} that "
            "are neither pending nor failed. Ask for fewer, or widen the knobs."
        )
    fresh, names = set(keys(parts[0])), keys(points)
    return Shortlist(points, np.array([n in fresh for n in names]), np.array([n in measured for n in names]))
