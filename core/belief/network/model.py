"""The network as a `Surrogate`: each posterior sample passes values from the knobs on to the outputs.

This is a function network (Astudillo and Frazier 2021), except that its graph is a part of the posterior.
Each `Node` is a Gaussian process conditioned on the rows.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike, NDArray

from core.arrays import chunks
from core.belief.linalg import cholesky, inverse_root
from core.belief.network.kernel import Cross, Design, Kernel, Regressor
from core.belief.network.likelihood import NoiseTrend
from core.belief.network.warps import ResponseTable, look_up
from core.belief.surrogate import Diagnostics, Knobs, SingleRuns
from core.priors import Effort

_MOST_CELLS = 1_000_000
_RUNS_AT_ONCE = 64


@dataclass(frozen=True, eq=False)
class Node:
    """One variable's mechanism in each posterior sample, as a conditioned Gaussian process.

    With k the covariance with the anchors (the rows, or inducing points), the mean is weights . k and the
    variance is the prior's less |root k|^2.
    """

    kernel: Kernel
    anchors: Design
    cross: Cross
    projection: NDArray  # [samples, 1 + anchors, anchors]: the weights, then the root
    noise: NDArray  # [samples] the variance of the noise
    mean: float = 0.0  # of the prior

    def marginal(self, points: Design) -> tuple[NDArray, NDArray]:
        """Return the posterior means and variances `[samples, points]`."""
        projected = self.projection @ self.cross(points)
        explained = np.einsum("sap,sap->sp", projected[:, 1:], projected[:, 1:])
        return self.mean + projected[:, 0], np.maximum(self.kernel.diagonal(points) - explained, 0)

    def expected(self, points: Design) -> NDArray:
        """Return the posterior means alone."""
        return self.mean + (self.projection[:, :1] @ self.cross(points))[:, 0]

    def noise_factors(self, points: Design) -> NDArray:
        """Return `[1 or samples, points]`: the noise in each point's context, as a multiple of `noise`."""
        factors = np.ones((1, points.powers.shape[2]))
        for tasks in self.kernel.tasks:
            factors = factors * tasks.noises[points.labels[tasks.at]]
        return factors

    def correlation_root(self, points: Design) -> NDArray:
        """Return a square root of the points' posterior correlation, pooled over a few samples."""
        few = slice(None, None, max(len(self.noise) // 4, 1))
        design = points.take(few)
        explained = self.projection[few, 1:] @ self.cross.take(few)(design)
        prior = self.kernel.take(few).against(design)(design)
        spectrum, vectors = np.linalg.eigh((prior - explained.swapaxes(1, 2) @ explained).sum(0))
        root = vectors * np.sqrt(spectrum.clip(1e-12))
        return root / np.linalg.norm(root, axis=1, keepdims=True)

    def scaled(self, factors: NDArray) -> "Node":
        """Multiply all the variances of each sample by its factor, which leaves its mean unchanged."""
        kernel, projection = self.kernel.scaled(factors), self.projection / np.sqrt(factors)[:, None, None]
        projection[:, 0] /= np.sqrt(factors)[:, None]
        noise = self.noise * factors
        return replace(
            self, kernel=kernel, cross=kernel.against(self.anchors), projection=projection, noise=noise
        )

    def for_forecasts(
        self, regressors: Sequence[Regressor], noises: Mapping[int, NDArray], samples: int, dtype: DTypeLike
    ) -> "Node":
        """Repeat the samples up to `samples`, and average over the `noises` of the measured parents.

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
    """Condition the kernel exactly on `responses` with the variances `noise`, both `[samples, rows]`."""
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
    """Condition on all the rows through the inducing points `anchors` (FITC; Snelson and Ghahramani 2006).

    The variance that the inducing points miss counts as more noise. `noise` is `[samples, rows]`.
    """
    basis, identity = design_at(anchors), np.eye(len(anchors))
    cross = kernel.against(basis)
    whiten = np.array([inverse_root(matrix * (1 + 1e-7 * identity)) for matrix in cross(basis)])
    precision, moment = np.tile(identity, (len(noise), 1, 1)), np.zeros((len(noise), len(anchors), 1))
    for rows in chunks(np.arange(responses.shape[1]), len(anchors) * len(noise)):
        points = design_at(rows)
        features = whiten @ cross(points)
        missed = kernel.diagonal(points) - np.einsum("sap,sap->sp", features, features)
        sd = np.sqrt(noise[:, rows] + missed.clip(0))
        features /= sd[:, None]
        precision += np.array([part @ part.T for part in features])
        moment += features @ (responses[:, rows] / sd)[..., None]
    covariances = np.array([(root := inverse_root(matrix)).T @ root for matrix in precision])
    explained = np.array([cholesky(identity * (1 + 1e-9) - covariance) for covariance in covariances])
    projection = np.concatenate([covariances @ moment, explained], 2).swapaxes(1, 2) @ whiten
    return Node(kernel, basis, cross, projection, np.zeros(len(noise)))


@dataclass(frozen=True, eq=False)
class FunctionNetwork:
    """A `Surrogate` for settings of all the knobs, whose baseline is the mean result of the runs so far."""

    knobs: Knobs
    regressors: Sequence[Regressor]
    settable: Sequence[int]  # each knob's index among the regressors
    fixed: Mapping[int, NDArray]  # [samples, 1] the other given regressors' values in the next run
    columns: NDArray  # [regressors] the column of the data; -1 for time
    nodes: Mapping[int, Node]  # parents first
    shocks: Mapping[int, NDArray]  # for each node, [samples, repeats] standard normal
    links: Mapping[int, ResponseTable]  # for each output, in order
    edges: NDArray
    ancestors: NDArray
    noise: float
    baseline: NDArray
    effort: Effort
    diagnostics: Diagnostics
    noise_trend: NoiseTrend | None = None  # of the target

    def draws(self, points: NDArray, generator: np.random.Generator | None = None) -> NDArray:
        cells = max(
            node.cross.features[:, 0:1].size + node.projection[:, 0].size + 1 for node in self.nodes.values()
        )
        step = max(_MOST_CELLS // cells, 32)
        draws = np.hstack(
            [self._draws(points[at : at + step], None) for at in range(0, max(len(points), 1), step)]
        )
        if generator is not None and len(points) > 1:
            # Each point keeps its own draws, reordered so that their ranks are those of correlated ones.
            np.put_along_axis(draws, self._draws(points, generator).argsort(2), np.sort(draws, 2), 2)
        return draws

    @property
    def confounded(self) -> NDArray:
        """Every run sets every knob, so no hidden cause can reach one."""
        return np.zeros_like(self.edges)

    def runs(self, points: NDArray, given: NDArray, observed: NDArray) -> tuple[NDArray, NDArray]:
        draws, variances = [], []
        for start in range(0, len(points), _RUNS_AT_ONCE):
            some = slice(start, start + _RUNS_AT_ONCE)
            model = self._given(given[some])
            draws.append(model._draws(points[some], None))
            variances.append([model._run_variance(points[some], output) for output in self.links])
        return np.hstack(draws), np.hstack(variances)

    def _given(self, given: NDArray) -> "FunctionNetwork":
        fixed = dict(self.fixed)
        for at in (at for at in fixed if self.columns[at] >= 0):
            own = given[:, self.columns[at]]
            fixed[at] = np.where(np.isnan(own), fixed[at], own)
        return replace(self, fixed=fixed)

    def single_runs(
        self, points: NDArray, given: NDArray, cuts: NDArray, generator: np.random.Generator | None = None
    ) -> SingleRuns:
        design, latent = self._given(given)._propagate(points, generator)
        noises, parts = self._latent_noises(points, design, latent), []
        for (at, link), values in zip(self.links.items(), cuts.T, strict=True):
            own, noise = latent[at], noises[at][..., None]
            variances = look_up(link.variance, own) * (noise / self.nodes[at].noise[:, None, None])
            scores = (link.latent(values).T[..., None, None] - own) / np.sqrt(noise)
            parts.append([look_up(link.mean, own), variances, *scores])
        table = np.array(parts).transpose(1, 0, 3, 2, 4).reshape(2 + len(cuts), len(parts), len(points), -1)
        return SingleRuns(table[0], table[1], table[2:])

    def _latent_noises(
        self, points: NDArray, design: Design, latent: dict[int, NDArray]
    ) -> dict[int, NDArray]:
        """Return the variance `[samples, points]` of one run of each node, on its latent scale.

        That is its own noise and, to first order, what the noise of each earlier node passes on by any path.
        """
        *earlier, last = order = list(self.nodes)
        noises = {at: node.noise[:, None] * node.noise_factors(design) for at, node in self.nodes.items()}
        if trend := self.noise_trend:
            settings = self.knobs.low + points * self.knobs.span
            noises[last] *= trend.ratios(settings[:, self.settable.index(trend.at)])
        usual = {at: self.nodes[at].expected(design) for at in order[1:]}
        for place, source in reversed(list(enumerate(earlier))):
            design.put(source, latent[source][..., 0] + np.sqrt(self.nodes[source].noise)[:, None])
            for at in order[place + 1 :]:
                change = self.nodes[at].expected(design) - usual[at]
                noises[at] += change**2
                if at != last:
                    design.put(at, latent[at][..., 0] + change)
        return noises

    def run_variance(self, points: NDArray) -> NDArray:
        return self._run_variance(points, next(iter(self.links)))

    def _run_variance(self, points: NDArray, target: int) -> NDArray:
        """Return an output's own noise variance plus, to first order, what its parents' noise passes on."""
        link = self.links[target]
        (design, latent), node = self._propagate(points, None), self.nodes[target]
        variance = look_up(link.variance, latent[target]).mean((0, 2))
        if (trend := self.noise_trend) and target == len(self.regressors) - 1:
            settings = self.knobs.low + points * self.knobs.span
            variance = variance * trend.ratios(settings[:, self.settable.index(trend.at)])
        variance = variance * node.noise_factors(design).mean(0)
        for at in self.nodes.keys() - {target}:
            sd, ends = np.sqrt(self.nodes[at].noise)[:, None], []
            for step in (sd, -sd):
                design.put(at, latent[at][..., 0] + step)
                ends.append(look_up(link.mean, node.marginal(design)[0]))
            design.put(at, latent[at][..., 0])
            variance += ((ends[0] - ends[1]) ** 2).mean(0) / 4
        return variance

    def _draws(self, points: NDArray, generator: np.random.Generator | None) -> NDArray:
        _, latent = self._propagate(points, generator)
        draws = np.array([look_up(link.mean, latent[at]) for at, link in self.links.items()])
        return draws.swapaxes(1, 2).reshape(len(draws), len(points), len(self.baseline))

    def _propagate(
        self, points: NDArray, generator: np.random.Generator | None
    ) -> tuple[Design, dict[int, NDArray]]:
        """Draw each node in turn, and return the design and the draws `[samples, points, repeats]`.

        A node passes only its first repeat on to its children.
        """
        last = self.nodes[len(self.regressors) - 1]
        design = Design(self.regressors, len(last.noise), len(points), last.projection.dtype)
        for at, z in zip(self.settable, (self.knobs.low + points * self.knobs.span).T, strict=True):
            design.put(at, z)
        for at, z in self.fixed.items():
            design.put(at, z)
        latent = {}
        for at, node in self.nodes.items():
            (mean, variance), shocks = node.marginal(design), self.shocks[at][:, None]
            if generator is not None:
                normals = generator.standard_normal((len(mean), len(points), shocks.shape[2]))
                shocks = node.correlation_root(design) @ normals
            latent[at] = mean[..., None] + np.sqrt(variance)[..., None] * shocks
            if node is not last:
                design.put(at, latent[at][..., 0])
        return design, latent
