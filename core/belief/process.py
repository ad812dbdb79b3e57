"""Gaussian process regression on the settings of the knobs, for any kernel and any number of rows."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from core.belief.data import chunks, spread_out
from core.belief.ridge import inverse_root

_EXACT_ROWS = 2000
_ANCHORS = 400


class Kernel(Protocol):
    """Points are `[count, knobs]`: a position from 0 to 1 or the index of a label, and NaN where not set."""

    def __call__(self, first: NDArray, second: NDArray) -> NDArray: ...

    def diagonal(self, points: NDArray) -> NDArray: ...


@dataclass(frozen=True, eq=False)
class Process:
    """mean = k @ weights and covariance = prior - k @ explained @ k.T, with k = kernel(points, anchors)."""

    kernel: Kernel
    anchors: NDArray
    weights: NDArray  # [anchors, responses]
    explained: NDArray  # [anchors, anchors]

    def marginal(self, points: NDArray) -> tuple[NDArray, NDArray]:
        """Means `[points, responses]` and variances `[points]`."""
        cross = self.kernel(points, self.anchors)
        variance = self.kernel.diagonal(points) - ((cross @ self.explained) * cross).sum(1)
        return cross @ self.weights, np.maximum(variance, 0)

    def covariance(self, points: NDArray) -> NDArray:
        cross = self.kernel(points, self.anchors)
        return self.kernel(points, points) - cross @ self.explained @ cross.T


def condition(kernel: Kernel, points: NDArray, responses: NDArray, noise: NDArray) -> Process:
    """Exact up to 2,000 rows. Beyond, all rows are projected on a sample (Seeger et al. 2003)."""
    if len(points) <= _EXACT_ROWS:
        root = inverse_root(kernel(points, points) + np.diag(noise))
        return Process(kernel, points, root.T @ (root @ responses), root.T @ root)
    each = np.arange(len(points))
    # The most extreme rows join the sample, since the optimum is likeliest to be near them.
    ranked = responses[:, 0].argsort()
    chosen = np.r_[spread_out(each, _ANCHORS), ranked[: _ANCHORS // 8], ranked[-_ANCHORS // 8 :]]
    anchors = np.unique(points[chosen], axis=0)
    whiten = inverse_root(kernel(anchors, anchors) + 1e-6 * np.diag(kernel.diagonal(anchors)))
    precision, moment = np.eye(len(anchors)), 0.0
    for rows in chunks(each):
        features = whiten @ kernel(anchors, points[rows]) / np.sqrt(noise[rows])
        precision = precision + features @ features.T
        moment = moment + features @ (responses[rows] / np.sqrt(noise[rows, None]))
    root = inverse_root(precision) @ whiten
    weights = root.T @ (inverse_root(precision) @ moment)
    return Process(kernel, anchors, weights, whiten.T @ whiten - root.T @ root)
