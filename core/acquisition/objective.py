"""What a campaign wants: from draws of the outputs to draws of one gain, of which more is better."""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.belief.posterior import Belief
from core.problem import Objective

# MERGED Pareto fronts, and the volume that a point would add to one. Every objective is maximised.


_MOST_BOXES = 200  # With many objectives their number explodes; the least useful points are then left out.


def non_dominated(merits: NDArray) -> NDArray:
    """The rows of `[points, objectives]` that no other equals or beats in all, by falling first objective."""
    left, front = np.lexsort(-merits.T[::-1]), []
    while len(left):
        front.append(left[0])
        left = left[(merits[left] > merits[left[0]]).any(1)]
    return np.array(front, int)


class Undominated(NamedTuple):
    """What a front leaves undominated above a reference point, as disjoint boxes `[boxes, objectives]`."""

    low: NDArray
    high: NDArray

    @classmethod
    def above(cls, reference: NDArray) -> "Undominated":
        return cls(reference[None], np.full((1, len(reference)), np.inf))

    def without(self, point: NDArray) -> "Undominated":
        """Once `point` has joined the front. A box that it cuts into leaves a slab for each objective."""
        cut = (self.low < point).all(1)
        parts, low, high = [(self.low[~cut], self.high[~cut])], self.low[cut], self.high[cut]
        for this in np.eye(len(point), dtype=bool):
            beyond = (high > point)[:, this][:, 0]
            parts.append((np.where(this, point, low)[beyond], high[beyond]))
            high = np.where(this, np.minimum(high, point), high)
        return Undominated(*map(np.concatenate, zip(*parts, strict=True)))

    def improvement(self, merits: NDArray) -> NDArray:
        """The hypervolume that each of `[objectives, ...]` would add."""
        total = np.zeros(merits.shape[1:], merits.dtype)
        for low, high in zip(self.low.tolist(), self.high.tolist(), strict=True):
            volume = 1
            for values, least, most in zip(merits, low, high, strict=True):
                volume = volume * (values.clip(least, most) - least)
            total += volume
        return total

    def shortfall(self, merits: NDArray) -> NDArray:
        """How much each of `[objectives, points]` must gain in every objective before it adds any."""
        return np.maximum((self.low.T[:, :, None] - merits[:, None]).max(0).min(0), 0)


def most_useful(
    merits: NDArray, reference: NDArray, first: NDArray, most: int
) -> tuple[list[int], Undominated]:
    """The rows `first` of a front, then whichever adds most hypervolume, and what they leave undominated."""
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
    front, region = merits[non_dominated(merits)], Undominated.above(reference)
    if len(reference) > 2:
        return most_useful(front, reference, np.zeros(0, int), len(front))[1]
    for point in front:
        region = region.without(point)
    return region


# MERGED What a campaign wants: from draws of the outputs to draws of one gain, of which more is better.


_SLOPE = 0.02  # leads a search towards the front from where no draw reaches it


def standardised_goals(belief: Belief) -> tuple[Objective, ...]:
    """The objectives, for values as a surrogate gives them. They are its first outputs."""
    centre, scale = belief.data.centre, belief.data.scale
    return tuple(
        goal if goal.value is None else replace(goal, value=float((goal.value - centre[at]) / scale[at]))
        for goal, at in zip(belief.problem.goals, belief.outputs, strict=False)
    )


def merits_of(belief: Belief, draws: NDArray) -> NDArray:
    """`[objectives, points, draws]` to maximise. No draw counts as better than the variable can be."""
    columns = zip(standardised_goals(belief), draws, belief.outputs, strict=False)
    return np.array([goal.merit(row.clip(*belief.data.limits(at))) for goal, row, at in columns])


@dataclass(frozen=True, eq=False)
class Gain:
    """How far the target improves on the baseline."""

    goal: Objective
    baseline: NDArray  # [draws]
    failure: float  # the gain of a run that fails

    def __call__(self, draws: NDArray) -> NDArray:
        """From standardised `[outputs, points, draws]` to `[points, draws]`, in the target's deviations."""
        return self.goal.merit(draws[0]) - self.goal.merit(self.baseline)


@dataclass(frozen=True, eq=False)
class FrontGain:
    """The hypervolume that a setting adds to the front, as the gain in the target that would add as much."""

    belief: Belief
    region: Undominated
    section: float  # the front's extent in the other objectives
    failure: float = 0.0

    def __call__(self, draws: NDArray) -> NDArray:
        merits = merits_of(self.belief, draws).astype(np.float32)
        shortfall = self.region.shortfall(merits.max(2))
        # A surrogate may give each output the same shocks, which would make them rise and fall together.
        hopeful = np.array(
            [row[shortfall == 0][:, _shuffle(at, row.shape[1])] for at, row in enumerate(merits)]
        )
        gains = np.repeat(-_SLOPE * shortfall[:, None], draws.shape[2], 1)
        gains[shortfall == 0] = self.region.improvement(hopeful) / self.section
        return gains

    def joined_by(self, draws: NDArray) -> "FrontGain":
        """Once a setting with the draws `[outputs, 1, draws]` has come out as expected."""
        return replace(self, region=self.region.without(merits_of(self.belief, draws).mean((1, 2))))


@cache
def _shuffle(seed: int, count: int) -> NDArray:
    return np.random.default_rng(seed).permutation(count)
