"""What a campaign maximises: from posterior draws of the outputs to draws of one gain.

An objective's *merit* is its value turned so that more is better. With one objective the gain is the merit
above the baseline's, and with several it is the hypervolume that a setting adds to the Pareto front.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.belief.posterior import Belief
from core.problem import Objective

_MOST_BOXES = 1000  # With many objectives their number explodes, and the hypervolume is then estimated
_RAYS = 512  # along this many directions.
_MOST_CELLS = 2**16  # in a temporary array
_FRONT_DRAWS = 128  # about how many posterior draws each get a front of their own, once a run is planned

_SLOPE = 0.02  # of the gain where no draw reaches the front, which leads a search towards it


def standardised_goals(belief: Belief) -> tuple[Objective, ...]:
    """Return the objectives, with any value to match standardised. They are a surrogate's first outputs."""
    centre, scale = belief.data.centre, belief.data.scale
    return tuple(
        goal if goal.value is None else replace(goal, value=float((goal.value - centre[at]) / scale[at]))
        for goal, at in zip(belief.problem.goals, belief.outputs, strict=False)
    )


def merits_of(belief: Belief, draws: NDArray) -> NDArray:
    """Turn draws of the outputs into merits `[objectives, points, draws]`, within each variable's bounds."""
    data, merits = belief.data, []
    for goal, row, at in zip(standardised_goals(belief), draws, belief.outputs, strict=False):
        low, high = data.limits(at)
        if data.constant(at):
            # An objective that has always been at its best bound, like 0 defects, has nothing left to gain.
            value = data.z[data.measured[:, at], at][0]
            if goal.value is None and goal.merit(value) >= max(goal.merit(low), goal.merit(high)):
                low = high = value
        merits.append(goal.merit(row.clip(low, high)))
    return np.array(merits)


@dataclass(frozen=True, eq=False)
class Gain:
    """The gain with one objective: how far the target improves on the baseline."""

    goal: Objective
    # [draws] of the target when nothing is set, or in the average row of a designed campaign
    baseline: NDArray
    failure: float  # the gain of a run that fails

    def __call__(self, draws: NDArray) -> NDArray:
        """Map standardised draws `[outputs, points, draws]` to gains `[points, draws]`."""
        return self.goal.merit(draws[0]) - self.goal.merit(self.baseline)


def non_dominated(merits: NDArray) -> NDArray:
    """Return the indices of the Pareto front of `merits` `[points, objectives]`, without duplicates.

    They are ordered by the first objective, from the best down.
    """
    left, front = np.lexsort(-merits.T[::-1]), []
    while len(left):
        front.append(left[0])
        left = left[(merits[left] > merits[left[0]]).any(1)]
    return np.array(front, int)


class _Boxes(NamedTuple):
    """An undominated region as disjoint boxes, one for each of its local lower bounds.

    `defining` `[boxes, objectives, objectives]` holds, for each objective, the point that sets a bound in it.
    This is the decomposition of Lacour, Klamroth and Fonseca (2017).
    """

    defining: NDArray

    def without(self, point: NDArray) -> "_Boxes":
        own = np.eye(len(point), dtype=bool)
        cut = (self.defining.diagonal(0, 1, 2) < point).all(1)
        old = self.defining[cut]
        box, objective = np.nonzero(point <= np.where(own, np.inf, old).min(1))
        new = old[box]
        new[np.arange(len(box)), objective] = point
        return _Boxes(np.concatenate([self.defining[~cut], new]))

    def added(self, merits: NDArray) -> NDArray:
        """Return the volume of the boxes that each point of `merits` `[objectives, points]` dominates."""
        defining, volume = self.defining.astype(merits.dtype), np.ones(1, merits.dtype)
        for at, values in enumerate(merits):
            low, high = defining[:, at, at], defining[:, :at, at].min(1, initial=np.inf)
            volume = volume * np.maximum(np.minimum(values[:, None], high) - low, 0)
        return volume.sum(1)


class _Rays(NamedTuple):
    """An undominated region as seen along random directions from the reference point.

    Volumes are Monte Carlo integrals in polar coordinates. Each direction passes through a uniformly random
    point of a box at the reference, and has length 1 where it leaves that box. A region that reaches r along
    it then has r^objectives times that direction's share of the box's volume.
    """

    reference: NDArray
    directions: NDArray  # [objectives, rays]
    share: float
    reach: NDArray  # [rays] of the front

    @classmethod
    def around(cls, front: NDArray, reference: NDArray) -> "_Rays":
        extent = front.max(0) - reference
        uniform = np.random.default_rng(0).random((len(extent), _RAYS))
        rays = cls(reference, extent[:, None] * uniform / uniform.max(0), extent.prod() / _RAYS, np.zeros(0))
        return rays._replace(reach=rays.lengths(front.T).max(0))

    def lengths(self, merits: NDArray) -> NDArray:
        """Return how far along each ray each of `merits` `[objectives, points]` dominates."""
        lengths = np.full(1, np.inf, merits.dtype)
        for values, least, steps in zip(merits, self.reference.tolist(), self.directions, strict=True):
            lengths = np.minimum(lengths, (values - least)[:, None] / steps.astype(merits.dtype))
        return lengths

    def without(self, point: NDArray) -> "_Rays":
        return self._replace(reach=np.maximum(self.reach, self.lengths(point[:, None])[0]))

    def added(self, merits: NDArray) -> NDArray:
        lengths, power = self.lengths(merits), len(merits)
        point, ray = np.nonzero(lengths > self.reach)
        beyond = lengths[point, ray].astype(float) ** power - self.reach[ray] ** power
        return self.share * np.bincount(point, beyond, len(lengths))


class Undominated(NamedTuple):
    """The region above a `reference` point that a `front` `[points, objectives]` does not dominate.

    Volumes are exact for as long as the region splits into few enough boxes, and then unbiased estimates.
    """

    reference: NDArray
    front: NDArray
    parts: _Boxes | _Rays

    @classmethod
    def above(cls, reference: NDArray) -> "Undominated":
        """Return the region of an empty front."""
        corners = np.where(np.eye(len(reference), dtype=bool), reference, np.inf)
        return cls(reference, reference[None][:0], _Boxes(corners[None]))

    def without(self, point: NDArray) -> "Undominated":
        """Return the region once `point` has joined the front."""
        if not self.extended_by(point[:, None])[0]:
            return self
        front = np.vstack([self.front[(self.front > point).any(1)], point])
        parts = self.parts.without(point)
        if isinstance(parts, _Boxes) and len(parts.defining) > _MOST_BOXES:
            parts = _Rays.around(front, self.reference)
        return Undominated(self.reference, front, parts)

    def extended_by(self, merits: NDArray) -> NDArray:
        """Mark the points of `merits` `[objectives, points]` that add any volume. This is always exact."""
        beaten = (self.front[..., None] >= merits).all(1).any(0)
        return np.asarray((merits > self.reference[:, None]).all(0) & ~beaten)

    def improvement(self, merits: NDArray) -> NDArray:
        """Return the hypervolume that each point of `merits` `[objectives, ...]` would add to the front."""
        flat = merits.reshape(len(merits), -1)
        step = _MOST_CELLS // (len(self.parts.defining) if isinstance(self.parts, _Boxes) else _RAYS)
        total = np.zeros(flat.shape[1])
        for start in range(0, len(total), step):
            if len(rows := start + np.flatnonzero(self.extended_by(flat[:, start : start + step]))):
                total[rows] = self.parts.added(flat[:, rows])
        return total.reshape(merits.shape[1:])

    def shortfall(self, merits: NDArray) -> NDArray:
        """Return how much each of `[objectives, points]` must gain in every objective to add any volume."""
        behind = (self.front[..., None] - merits).min(1).max(0, initial=0)
        return np.maximum(behind, (self.reference[:, None] - merits).max(0))


def most_useful(merits: NDArray, reference: NDArray, first: NDArray, most: int) -> list[int]:
    """Choose up to `most` rows of a front: the rows `first`, and then greedily by added hypervolume."""
    chosen = list(dict.fromkeys(first.tolist()))
    region = undominated_by(merits[chosen], reference)
    while len(chosen) < min(most, len(merits)):
        if (added := region.improvement(merits.T)).max() <= 0:
            break
        chosen.append(int(added.argmax()))
        region = region.without(merits[chosen[-1]])
    return chosen


def undominated_by(merits: NDArray, reference: NDArray) -> Undominated:
    """Return the region that `merits` `[points, objectives]` leave undominated."""
    region = Undominated.above(reference)
    for point in merits[non_dominated(merits)]:
        region = region.without(point)
    return region


@dataclass(frozen=True, eq=False)
class FrontGain:
    """The gain with several objectives: the hypervolume that a setting adds to the front.

    It is expressed as the gain in the target alone that would add as much. Once runs are planned, it is what
    a setting adds beyond their outcomes in the same posterior draw, so it needs joint draws.
    """

    belief: Belief
    region: Undominated
    section: float  # the product of the front's extents in the other objectives
    failure: float = 0.0
    planned: tuple[Undominated, ...] = ()  # what the planned runs leave of `region`, in evenly spaced draws

    def __call__(self, draws: NDArray) -> NDArray:
        merits, count = self._merits(draws).astype(np.float32), draws.shape[2]
        shortfall = self.region.shortfall(merits.max(2))
        gains, reaching = np.repeat(-_SLOPE * shortfall[:, None], count, 1), merits[:, shortfall == 0]
        if self.planned:
            pairs = zip(self.planned, reaching[..., :: _stride(count)].transpose(2, 0, 1), strict=True)
            added = np.column_stack([region.improvement(draw) for region, draw in pairs])
            added = added.repeat(_stride(count), 1)[:, :count]
        else:
            added = self.region.improvement(reaching)
        gains[shortfall == 0] = added / self.section
        return gains

    def chance_of_extending(self, draws: NDArray) -> float:
        """Return the probability that a setting with `draws` `[outputs, 1, draws]` extends the front."""
        return float(self.region.extended_by(self._merits(draws)[:, 0]).mean())

    def joined_by(self, draws: NDArray) -> "FrontGain":
        """Return the gain once a setting with `draws` `[outputs, 1, draws]` has been planned."""
        outcomes = self._merits(draws)[:, 0, :: _stride(draws.shape[2])].T
        pairs = zip(self.planned or [self.region] * len(outcomes), outcomes, strict=True)
        return replace(self, planned=tuple(region.without(outcome) for region, outcome in pairs))

    def _merits(self, draws: NDArray) -> NDArray:
        """Shuffle each objective's draws, since a surrogate may use the same random numbers for all of them.

        An objective that is worked out from the target stays in step with it.
        """
        belief = self.belief
        seeds = [0 if column in belief.derived else at for at, column in enumerate(belief.outputs)]
        pairs = zip(merits_of(belief, draws), seeds, strict=False)
        return np.array([row[:, _shuffle(seed, row.shape[1])] for row, seed in pairs])


def _stride(draws: int) -> int:
    return max(draws // _FRONT_DRAWS, 1)


@cache
def _shuffle(seed: int, count: int) -> NDArray:
    return np.random.default_rng(seed).permutation(count)
