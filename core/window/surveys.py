"""What can be had from scattered points: a box that holds only good ones, and a better point."""

import numpy as np
from numpy.typing import NDArray

from core.space.encoding import distinct
from core.space.sampling import random_values
from core.space.snapping import allowed_near
from core.window.boxes import TOUCHING, Region, Score

_CLIMBERS, _STEPS = 32, (0.3, 0.15, 0.08, 0.04, 0.02, 0.01)


def peeled(region: Region, points: NDArray, good: NDArray, seed: int) -> NDArray:
    """Mark the points of a box about `seed` that holds only `good` ones.

    The nearest bad point is cut off in whichever knob loses the fewest good points, until none is left.
    """
    ordered, offsets = region.space.ordered, np.nan_to_num(points - points[seed])
    distances = (np.where(ordered, offsets, offsets != 0) ** 2).sum(1)
    left = np.flatnonzero((np.isnan(points) == np.isnan(points[seed])).all(1))
    left = left[distances[left].argsort()]
    while not good[left].all():
        bad, own = offsets[left[good[left].argmin()]], offsets[left]
        kept = np.where(ordered, (own - bad) * np.sign(bad) < -TOUCHING, own != bad) & (bad != 0)
        left = left[kept[:, np.where(kept[0], good[left] @ (1.0 * kept), -1).argmax()]]
    return np.isin(np.arange(len(points)), [seed, *left])


def climbed(
    region: Region,
    score: Score,
    points: NDArray,
    scores: NDArray,
    reach: NDArray,
    generator: np.random.Generator,
) -> tuple[NDArray, NDArray]:
    """Raise the `scores` of the best allowed `points` by random steps, which start as shares of `reach`.

    Returns all the points that were allowed and their scores, the best first.
    """
    space = region.space
    allowed = space.allows(points)
    points, scores = points[allowed], scores[allowed]
    for step in _STEPS if len(points) and space.every is None else ():
        best = points[np.resize(np.argsort(-scores)[:4], _CLIMBERS)]
        moves = generator.random(best.shape) < max(0.5, 1 / best.shape[1])
        moved = best + step * reach * generator.standard_normal(best.shape) * moves
        other = random_values(space, len(best), generator)
        swapped = ~space.fine & (generator.random(best.shape) < 1 / best.shape[1]) & ~np.isnan(best)
        moved = np.where(swapped, other, np.where(space.ordered, moved.clip(*region.ends), best))
        if len(moved := distinct(allowed_near(space, moved))):
            points, scores = np.vstack([points, moved]), np.append(scores, score(moved))
    order = np.argsort(-scores, kind="stable")
    return points[order], scores[order]
