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
_USUAL_SIZE = 0.09
_SIZE_DOUBT = 1.2  # the prior standard deviation of the size's logarithm
# The graph may be wrong about which knobs matter; the last floor ignores it altogether.
_FLOORS = np.array([0.01, 0.15, 1.0])
_FLOOR_PRIOR = np.array([0.75, 0.15, 0.1])
# Under an intervention the noise may be less than the model expects, or more.
_NOISE_FACTORS = np.array([0.4, 1.0, 2.5])
_NOISE_PRIOR = np.array([0.15, 0.7, 0.15])
_LENGTH = 0.25
_PATH_LENGTH = 4


@dataclass(frozen=True, eq=False)
class Influence:
    """How likely each knob that is set is to reach an output by a path that no other set knob blocks."""

    edges: NDArray  # [cause, effect] probabilities
    output: int
    columns: NDArray  # [knobs]
    possible: NDArray  # [knobs] false where what is known of the graph rules out any effect
    floor: float = 0.0  # the benefit of the doubt

    def __call__(self, is_set: NDArray) -> NDArray:
        passable = np.ones((len(is_set), len(self.edges)))
        passable[:, self.columns] = ~is_set
        reaches = np.broadcast_to(np.arange(len(self.edges)) == self.output, passable.shape)
        for _ in range(_PATH_LENGTH):
            reaches = np.maximum(reaches, np.minimum((reaches * passable) @ self.edges.T, 1))
        return is_set * np.minimum(reaches[:, self.columns] + self.floor * self.possible, 1)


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
        (shift, reach, place), (other_shift, other_reach, other_place) = (
            self._embed(first),
            self._embed(second),
        )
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
    ignorance, spread = 1 / (1 + rows / 4), np.sqrt(noise)
    # An outlier alone should not discredit the model.
    surprises = np.clip(gaps.mean(1) / spread, -4, 4)

    def with_floor(floor: float) -> DiscrepancyKernel:
        return replace(kernel, influence=replace(kernel.influence, floor=floor + ignorance))

    scores = []
    for floor in _FLOORS:
        values, vectors = np.linalg.eigh(with_floor(floor)(points, points) / spread / spread[:, None])
        variances = _NOISE_FACTORS[:, None, None] + _SIZES[:, None] ** 2 * np.maximum(values, 0)
        scores.append(-((surprises @ vectors) ** 2 / variances + np.log(variances)).sum(-1) / 2)
    prior = np.log(_FLOOR_PRIOR[:, None] * _NOISE_PRIOR)[..., None]
    prior = prior - (np.log(_SIZES / (_USUAL_SIZE + ignorance)) / _SIZE_DOUBT) ** 2 / 2
    chances = softmax((prior + scores).ravel()).reshape(prior.shape)
    tuned = with_floor(np.exp(chances.sum((1, 2)) @ np.log(_FLOORS)))
    tuned = replace(tuned, size=np.sqrt(chances.sum((0, 1)) @ _SIZES**2))
    return condition(tuned, points, gaps, noise * (chances.sum((0, 2)) @ _NOISE_FACTORS))
