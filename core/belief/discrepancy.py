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
_LENGTH = 0.25


@dataclass(frozen=True, eq=False)
class DiscrepancyKernel:
    """Zero when nothing is set, and larger the further a setting lies from where the knob rests."""

    labelled: NDArray  # [knobs]
    rest: NDArray  # [knobs] position of the mean at rest
    stretch: NDArray  # [knobs] standard deviations in the whole range
    relevance: NDArray  # [knobs] from 0 to 1
    size: float = 1.0

    def _reach(self, points: NDArray) -> NDArray:
        away = np.where(self.labelled, 1, (points - self.rest) * self.stretch / 2)
        return np.nan_to_num(np.sqrt(self.relevance * np.minimum(0.25 + away**2, 6)))

    def _place(self, points: NDArray) -> NDArray:
        shift = np.where(self.labelled, points + 1, points - self.rest)
        return np.nan_to_num(shift) * np.sqrt(self.relevance) / (2 * _LENGTH)

    def __call__(self, first: NDArray, second: NDArray) -> NDArray:
        reach, other_reach = self._reach(first), self._reach(second)
        total = np.zeros((len(first), len(second)))
        for knob in np.flatnonzero(reach.any(0) & other_reach.any(0)):
            rows, columns = np.flatnonzero(reach[:, knob]), np.flatnonzero(other_reach[:, knob])
            near = np.exp(-(((first[rows, knob, None] - second[columns, knob]) / _LENGTH) ** 2) / 2)
            total[np.ix_(rows, columns)] += reach[rows, knob, None] * other_reach[columns, knob] * near
        place, other_place = self._place(first), self._place(second)
        squared = (place**2).sum(1)[:, None] + (other_place**2).sum(1) - 2 * place @ other_place.T
        together = np.outer(reach.max(1), other_reach.max(1)) * np.exp(-np.maximum(squared, 0) / 2)
        return self.size**2 * (total + together) / 2

    def diagonal(self, points: NDArray) -> NDArray:
        squares = self._reach(points) ** 2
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
    expected = 0.06 + 1 / (1 + rows / 4)
    chances = softmax(evidence - np.log(_SIZES / expected) ** 2 / 2)
    return condition(replace(kernel, size=np.sqrt(chances @ _SIZES**2)), points, gaps, noise)
