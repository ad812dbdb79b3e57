"""What the causal model gets wrong, learned directly from the experiments.

A Gaussian process on the gap between each result and its prediction. While the two agree it stays small.
Where they do not it takes over, and the belief behaves like plain Bayesian optimisation.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from core.arrays import softmax
from core.belief.process import Process, condition

_SIZES = np.array([0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6])
_USUAL_SIZE = 0.06
_SIZE_DOUBT = 1.0  # the prior standard deviation of the size's logarithm
_LENGTH = 0.25
_PATH_LENGTH = 4


@dataclass(frozen=True, eq=False)
class Influence:
    """How likely each knob that is set is to reach an output by a path that no other set knob blocks."""

    edges: NDArray  # [cause, effect] probabilities
    output: int
    columns: NDArray  # [knobs]
    floor: NDArray  # [knobs] the benefit of the doubt

    def __call__(self, is_set: NDArray) -> NDArray:
        passable = np.ones((len(is_set), len(self.edges)))
        passable[:, self.columns] = ~is_set
        reaches = np.broadcast_to(np.arange(len(self.edges)) == self.output, passable.shape)
        for _ in range(_PATH_LENGTH):
            reaches = np.maximum(reaches, np.minimum((reaches * passable) @ self.edges.T, 1))
        return is_set * np.minimum(reaches[:, self.columns] + self.floor, 1)


@dataclass(frozen=True, eq=False)
class DiscrepancyKernel:
    """Zero when nothing is set, and larger the further a setting lies from where the knob rests."""

    labelled: NDArray  # [knobs]
    rest: NDArray  # [knobs] position of the mean at rest
    stretch: NDArray  # [knobs] standard deviations in the whole range
    influence: Influence
    size: float = 1.0

    def _embed(self, points: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """The positions, each knob's standard deviation, and coordinates for all the knobs together."""
        is_set = ~np.isnan(points)
        shift, weight = np.where(is_set, points - self.rest, 0), np.sqrt(self.influence(is_set))
        away = np.where(self.labelled, 1, shift * self.stretch / 2)
        reach = weight * np.sqrt(np.minimum(0.25 + away**2, 6))
        return shift, reach, weight * (shift + self.labelled) / (2 * _LENGTH)

    def __call__(self, first: NDArray, second: NDArray) -> NDArray:
        (shift, reach, place), (other_shift, other_reach, other_place) = self._embed(first), self._embed(second)
        squared = (place**2).sum(1)[:, None] + (other_place**2).sum(1) - 2 * place @ other_place.T
        total = np.outer(reach.max(1), other_reach.max(1)) * np.exp(-np.maximum(squared, 0) / 2)
        for knob in np.flatnonzero(reach.any(0) & other_reach.any(0)):
            near = np.exp((shift[:, knob, None] - other_shift[:, knob]) ** 2 / (-2 * _LENGTH**2))
            total += reach[:, knob, None] * other_reach[:, knob] * near
        return self.size**2 * total / 2

    def diagonal(self, points: NDArray) -> NDArray:
        squares = self._embed(points)[1] ** 2
        return self.size**2 * (squares.sum(1) + squares.max(1)) / 2


def fit_discrepancy(
    kernel: DiscrepancyKernel, points: NDArray, gaps: NDArray, noise: NDArray, rows: float
) -> Process:
    """`gaps` is `[experiments, worlds]`. The fewer `rows` the causal model had, the less it is trusted."""
    spread = np.sqrt(noise)
    values, vectors = np.linalg.eigh(kernel(points, points) / spread / spread[:, None])
    variances = 1 + _SIZES[:, None] ** 2 * np.maximum(values, 0)
    # An outlier alone should not discredit the model.
    surprise = (np.clip(gaps.mean(1) / spread, -4, 4) @ vectors) ** 2
    evidence = -(surprise / variances + np.log(variances)).sum(1) / 2
    expected = _USUAL_SIZE + 1 / (1 + rows / 4)
    chances = softmax(evidence - (np.log(_SIZES / expected) / _SIZE_DOUBT) ** 2 / 2)
    return condition(replace(kernel, size=np.sqrt(chances @ _SIZES**2)), points, gaps, noise)
