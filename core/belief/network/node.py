"""One variable's mechanism in each posterior sample: a Gaussian process, conditioned on the rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike, NDArray

from core.belief.linalg import cholesky, inverse_root
from core.belief.long_logs import chunks
from core.belief.network.kernel import Cross, Design, Kernel
from core.belief.network.regressors import Regressor


@dataclass(frozen=True, eq=False)
class Node:
    """mean = weights . k and variance = prior - |root k|^2, where k is the covariance with the anchors."""

    kernel: Kernel
    anchors: Design
    cross: Cross
    projection: NDArray  # [samples, 1 + anchors, anchors]: the weights, then the root
    noise: NDArray  # [samples] variance
    mean: float = 0.0  # of the prior

    def marginal(self, points: Design) -> tuple[NDArray, NDArray]:
        """Means and variances `[samples, points]`."""
        projected = self.projection @ self.cross(points)
        explained = np.einsum("sap,sap->sp", projected[:, 1:], projected[:, 1:])
        return self.mean + projected[:, 0], np.maximum(self.kernel.diagonal(points) - explained, 0)

    def correlation_root(self, points: Design) -> NDArray:
        """A square root of the correlation between the points, pooled over a few of the samples."""
        few = slice(None, None, max(len(self.noise) // 4, 1))
        design = points.take(few)
        explained = self.projection[few, 1:] @ self.cross.take(few)(design)
        prior = self.kernel.take(few).against(design)(design)
        spectrum, vectors = np.linalg.eigh((prior - explained.swapaxes(1, 2) @ explained).sum(0))
        root = vectors * np.sqrt(spectrum.clip(1e-12))
        return root / np.linalg.norm(root, axis=1, keepdims=True)

    def scaled(self, factors: NDArray) -> "Node":
        """With every variance of each sample multiplied alike, which leaves its mean as it is."""
        kernel, projection = self.kernel.scaled(factors), self.projection / np.sqrt(factors)[:, None, None]
        projection[:, 0] /= np.sqrt(factors)[:, None]
        noise = self.noise * factors
        return replace(
            self, kernel=kernel, cross=kernel.against(self.anchors), projection=projection, noise=noise
        )

    def for_forecasts(
        self, regressors: Sequence[Regressor], noises: Mapping[int, NDArray], samples: int, dtype: DTypeLike
    ) -> "Node":
        """Repeated to `samples`, and averaged over the `noises` of its measured parents.

        That noise enters once in a forecast's covariance with the rows, and twice in its own variance.
        """
        index = np.arange(samples) % len(self.noise)
        kernel = self.kernel.take(index)
        cross = kernel.averaged(regressors, noises).against(self.anchors).astype(dtype)
        own = kernel.averaged(regressors, {at: 2 * noise for at, noise in noises.items()})
        return Node(
            own, self.anchors, cross, self.projection[index].astype(dtype), self.noise[index], self.mean
        )


def condition(kernel: Kernel, rows: Design, responses: NDArray, noise: NDArray) -> Node:
    """Exactly, on `responses` with the variances `noise`, both `[samples, rows]`."""
    cross, count = kernel.against(rows), responses.shape[1]
    matrices = cross(rows)
    matrices.reshape(len(noise), count**2)[:, :: count + 1] += noise
    roots = np.array([inverse_root(matrix) for matrix in matrices])
    weights = (responses[:, None] @ roots.swapaxes(1, 2)) @ roots
    return Node(kernel, rows, cross, np.concatenate([weights, roots], 1), np.zeros(len(noise)))


def condition_sparsely(
    kernel: Kernel,
    design_at: Callable[[NDArray], Design],
    anchors: NDArray,
    responses: NDArray,
    noise: NDArray,
) -> Node:
    """With all the rows projected on the `anchors` among them (FITC; Snelson and Ghahramani 2006).

    What the projection misses counts as more noise. `noise` is `[samples]`.
    """
    basis, identity = design_at(anchors), np.eye(len(anchors))
    cross = kernel.against(basis)
    whiten = np.array([inverse_root(matrix * (1 + 1e-7 * identity)) for matrix in cross(basis)])
    precision, moment = np.tile(identity, (len(noise), 1, 1)), np.zeros((len(noise), len(anchors), 1))
    for rows in chunks(np.arange(responses.shape[1]), len(anchors) * len(noise)):
        points = design_at(rows)
        features = whiten @ cross(points)
        missed = kernel.diagonal(points) - np.einsum("sap,sap->sp", features, features)
        sd = np.sqrt(noise[:, None] + missed.clip(0))
        features /= sd[:, None]
        precision += np.array([part @ part.T for part in features])
        moment += features @ (responses[:, rows] / sd)[..., None]
    covariances = np.array([(root := inverse_root(matrix)).T @ root for matrix in precision])
    explained = np.array([cholesky(identity * (1 + 1e-9) - covariance) for covariance in covariances])
    projection = np.concatenate([covariances @ moment, explained], 2).swapaxes(1, 2) @ whiten
    return Node(kernel, basis, cross, projection, noise)
