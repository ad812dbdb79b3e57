"""The response surface as a surrogate: a Gaussian process from the knobs to each output.

It ignores the other columns and is overconfident on few rows. It is a baseline for `core.belief.network`.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from core.belief.gp import process
from core.belief.gp.surface import fit_surface
from core.belief.graph import graphs
from core.belief.graph.structure import draw_graphs, learn_structure
from core.belief.surrogate import Diagnostics, Inputs
from core.priors import Effort

_DRAWS, _GRAPHS = 256, 16


@dataclass(frozen=True, eq=False)
class ResponseSurface:
    """A `Surrogate` for settings of all the knobs, whose baseline is the average row."""

    surfaces: tuple[process.Process, ...]
    edges: NDArray
    ancestors: NDArray
    noise: float
    baseline: NDArray
    effort: Effort
    diagnostics: Diagnostics = Diagnostics()  # noqa: RUF009
    other_noises: tuple[float, ...] = ()  # the variances of the outputs after the target

    def runs(self, points: NDArray, given: NDArray) -> tuple[NDArray, NDArray]:
        return self.draws(points), np.outer([self.noise**2, *self.other_noises], np.ones(len(points)))

    def run_variance(self, points: NDArray) -> NDArray:
        return np.full(len(points), self.noise**2)

    def draws(self, points: NDArray, generator: np.random.Generator | None = None) -> NDArray:
        return np.array([process.draw(surface, points, _DRAWS, generator) for surface in self.surfaces])


def fit_response_surface(inputs: Inputs, generator: np.random.Generator) -> ResponseSurface:
    data, knobs, knowledge = inputs.data, inputs.knobs, inputs.knowledge
    structure, fits = learn_structure(data, knowledge, generator), []
    for output in inputs.outputs:
        z, relevant = data.z[data.usable(output)], knowledge.may_affect(output)[knobs.columns]
        fits.append(fit_surface(knobs.locate(z), z[:, output], knobs.labelled, relevant, data.priors.surface))
    surfaces, noises = zip(*fits, strict=True)
    drawn, _ = draw_graphs(structure, _GRAPHS, generator)
    ancestors = graphs.ancestors(drawn, np.isin(np.arange(len(data.names)), inputs.outputs)).mean(0)
    effort = data.priors.decision.surface_effort
    noise, baseline = np.sqrt(noises[0]), np.zeros(_DRAWS)
    return ResponseSurface(
        surfaces, structure.edges, ancestors, noise, baseline, effort, other_noises=noises[1:]
    )
