"""The network as a surrogate: each posterior sample passes values from the knobs on to the outputs.

This is a function network (Astudillo and Frazier 2021), except that its graph is a part of the posterior.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from core.belief.knob_units import Knobs
from core.belief.network.kernel import Design
from core.belief.network.node import Node
from core.belief.network.regressors import Regressor
from core.belief.network.warps import Link, look_up
from core.belief.surrogate import Diagnostics
from core.priors import Effort, NetworkPriors

_MOST_CELLS = 1_000_000
_RUNS_AT_ONCE = 64


@dataclass(frozen=True, eq=False)
class FunctionNetwork:
    """A `Surrogate` for settings of all the knobs, whose baseline is the average row's setting."""

    knobs: Knobs
    regressors: Sequence[Regressor]
    settable: Sequence[int]  # the knobs' numbers among them
    fixed: Mapping[int, NDArray]  # [samples, 1] the other given regressors' values in the next run
    columns: NDArray  # [regressors] of the data; -1 for time
    nodes: Mapping[int, Node]  # parents first
    shocks: Mapping[int, NDArray]  # for each node, [samples, repeats] standard normal
    links: Mapping[int, Link]  # for each output, in order
    untried: Mapping[int, NDArray]  # for each knob of labels, by its place, the variance that each label adds
    priors: NetworkPriors
    edges: NDArray
    ancestors: NDArray
    noise: float
    baseline: NDArray
    effort: Effort
    diagnostics: Diagnostics

    def draws(self, points: NDArray, generator: np.random.Generator | None = None) -> NDArray:
        step = max(
            _MOST_CELLS
            // max(
                node.cross.features[:, 0:1].size + node.projection[:, 0].size + 1
                for node in self.nodes.values()
            ),
            32,
        )
        draws = np.hstack(
            [self._draws(points[at : at + step], None) for at in range(0, max(len(points), 1), step)]
        )
        if generator is not None and len(points) > 1:
            # Each point keeps its own draws, reordered so that their ranks are those of correlated ones.
            np.put_along_axis(draws, self._draws(points, generator).argsort(2), np.sort(draws, 2), 2)
        return draws

    def runs(self, points: NDArray, given: NDArray) -> tuple[NDArray, NDArray]:
        draws, variances = [], []
        for start in range(0, len(points), _RUNS_AT_ONCE):
            some, fixed = slice(start, start + _RUNS_AT_ONCE), dict(self.fixed)
            for at in (at for at in fixed if self.columns[at] >= 0):
                own = given[some, self.columns[at]]
                fixed[at] = np.where(np.isnan(own), fixed[at], own)
            model = replace(self, fixed=fixed)
            draws.append(model._draws(points[some], None))
            variances.append([model._run_variance(points[some], output) for output in self.links])
        return np.hstack(draws), np.hstack(variances)

    def run_variance(self, points: NDArray) -> NDArray:
        return self._run_variance(points, next(iter(self.links)))

    def _run_variance(self, points: NDArray, target: int) -> NDArray:
        """An output's own noise, and to first order what its parents' noise passes on."""
        link = self.links[target]
        (design, latent), node = self._propagate(points, None), self.nodes[target]
        variance = look_up(link.variance, latent[target]).mean((0, 2))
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
        """The design, and each node's draws `[samples, points, repeats]`, whose first its children get."""
        last = self.nodes[len(self.regressors) - 1]
        design, far = Design(self.regressors, len(last.noise), len(points), last.projection.dtype), 0.0
        for at, z in zip(self.settable, (self.knobs.low + points * self.knobs.span).T, strict=True):
            design.put(at, z)
            far = far + np.minimum(self.regressors[at].beyond(z) ** 2 / 4, 1)
        for at, z in self.fixed.items():
            design.put(at, z)
            if self.regressors[at].kind == "number":
                far = far + np.minimum(self.regressors[at].beyond(z) ** 2 / 4, 1)
        novelty = sum(variances[points[:, knob].astype(int)] for knob, variances in self.untried.items())
        latent = {}
        for at, node in self.nodes.items():
            (mean, variance), shocks = node.marginal(design), self.shocks[at][:, None]
            if at in self.links:
                # A label cannot surprise at a setting that the rows already pin down.
                added = self.priors.unseen_variance * far + novelty * np.minimum(8 * variance, 1)
                variance = self.priors.variance_inflation * variance + added
            if generator is not None:
                normals = generator.standard_normal((len(mean), len(points), shocks.shape[2]))
                shocks = node.correlation_root(design) @ normals
            latent[at] = mean[..., None] + np.sqrt(variance)[..., None] * shocks
            if node is not last:
                design.put(at, latent[at][..., 0])
        return design, latent
