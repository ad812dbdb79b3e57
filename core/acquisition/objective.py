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

_MOST_BOXES = 200  # With many objectives their number explodes; the least useful points are then left out.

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
    columns = zip(standardised_goals(belief), draws, belief.outputs, strict=False)
    return np.array([goal.merit(row.clip(*belief.data.limits(at))) for goal, row, at in columns])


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


class Undominated(NamedTuple):
    """The region above a reference point that a front does not dominate, as disjoint boxes.

    `low` and `high` are the boxes' corners, `[boxes, objectives]`.
    """

    low: NDArray
    high: NDArray

    @classmethod
    def above(cls, reference: NDArray) -> "Undominated":
        """Return the region of an empty front."""
        return cls(reference[None], np.full((1, len(reference)), np.inf))

    def without(self, point: NDArray) -> "Undominated":
        """Return the region once `point` has joined the front.

        A box that it cuts leaves a slab for each objective.
        """
        cut = (self.low < point).all(1)
        parts, low, high = [(self.low[~cut], self.high[~cut])], self.low[cut], self.high[cut]
        for this in np.eye(len(point), dtype=bool):
            beyond = (high > point)[:, this][:, 0]
            parts.append((np.where(this, point, low)[beyond], high[beyond]))
            high = np.where(this, np.minimum(high, point), high)
        return Undominated(*map(np.concatenate, zip(*parts, strict=True)))

    def improvement(self, merits: NDArray) -> NDArray:
        """Return the hypervolume that each point of `merits` `[objectives, ...]` would add to the front."""
        total = np.zeros(merits.shape[1:], merits.dtype)
        for low, high in zip(self.low.tolist(), self.high.tolist(), strict=True):
            volume = 1
            for values, least, most in zip(merits, low, high, strict=True):
                volume = volume * (values.clip(least, most) - least)
            total += volume
        return total

    def shortfall(self, merits: NDArray) -> NDArray:
        """Return how much each of `[objectives, points]` must gain in every objective to add any volume."""
        return np.maximum((self.low.T[:, :, None] - merits[:, None]).max(0).min(0), 0)


def most_useful(
    merits: NDArray, reference: NDArray, first: NDArray, most: int
) -> tuple[list[int], Undominated]:
    """Choose up to `most` points of a front: the rows `first`, and then greedily by added hypervolume.

    Returns their indices, and the region that they leave undominated.
    """
    chosen, region = list(dict.fromkeys(first.tolist())), Undominated.above(reference)
    for at in chosen:
        region = region.without(merits[at])
    while len(chosen) < min(most, len(merits)) and len(region.low) < _MOST_BOXES:
        if (added := region.improvement(merits.T)).max() <= 0:
            break
        chosen.append(int(added.argmax()))
        region = region.without(merits[chosen[-1]])
    return chosen, region


def undominated_by(merits: NDArray, reference: NDArray) -> Undominated:
    """Return the region that `merits` leave undominated. It is approximate if it takes too many boxes."""
    front, region = merits[non_dominated(merits)], Undominated.above(reference)
    if len(reference) > 2:
        return most_useful(front, reference, np.zeros(0, int), len(front))[1]
    for point in front:
        region = region.without(point)
    return region


@dataclass(frozen=True, eq=False)
class FrontGain:
    """The gain with several objectives: the hypervolume that a setting adds to the front.

    It is expressed as the gain in the target alone that would add as much.
    """

    belief: Belief
    region: Undominated
    section: float  # the product of the front's extents in the other objectives
    failure: float = 0.0

    def __call__(self, draws: NDArray) -> NDArray:
        merits = merits_of(self.belief, draws).astype(np.float32)
        shortfall = self.region.shortfall(merits.max(2))
        # A surrogate may use the same random numbers for each output. Shuffling makes the draws independent.
        reaching = np.array(
            [row[shortfall == 0][:, _shuffle(at, row.shape[1])] for at, row in enumerate(merits)]
        )
        gains = np.repeat(-_SLOPE * shortfall[:, None], draws.shape[2], 1)
        gains[shortfall == 0] = self.region.improvement(reaching) / self.section
        return gains

    def joined_by(self, draws: NDArray) -> "FrontGain":
        """Return the gain once a setting with `draws` `[outputs, 1, draws]` has joined the front."""
        return replace(self, region=self.region.without(merits_of(self.belief, draws).mean((1, 2))))


@cache
def _shuffle(seed: int, count: int) -> NDArray:
    return np.random.default_rng(seed).permutation(count)
