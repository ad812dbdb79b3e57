"""The causal model as a surrogate: posterior samples of whole models, plus what they get wrong."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from core.belief.gp import process
from core.belief.gp.discrepancy import KnobSummary, fit_discrepancy
from core.belief.knob_units import Knobs
from core.belief.long_logs import subsample
from core.belief.scm.carrying import carried
from core.belief.scm.drawing import Drawn
from core.belief.scm.learning import learn, without
from core.belief.scm.samples import Samples, expected, run_variance, simulate
from core.belief.surrogate import Diagnostics, Inputs
from core.priors import Effort


@dataclass(frozen=True, eq=False)
class CausalModel:
    """A `Surrogate` for the next run in the current context. Its baseline is the target with nothing set."""

    knobs: Knobs
    context: NDArray  # see `Inputs`
    samples: Samples
    discrepancies: tuple[process.Process, ...]  # for each output
    edges: NDArray
    ancestors: NDArray
    noise: float
    baseline: NDArray
    effort: Effort
    diagnostics: Diagnostics

    def _particles(self, points: NDArray) -> NDArray:
        """Nothing causes a context, so to set it is the same as to condition on it."""
        (sets, z), held = self.knobs.standardise(points, len(self.edges)), ~np.isnan(self.context)
        sets[:, held], z[:, held] = True, self.context[held]
        return simulate(self.samples, sets, z)

    def run_variance(self, points: NDArray) -> NDArray:
        return run_variance(self.samples, self._particles(points))[0]

    def draws(self, points: NDArray, generator: np.random.Generator | None = None) -> NDArray:
        return self._corrected(expected(self.samples, self._particles(points)), points, generator)

    def runs(self, points: NDArray, given: NDArray) -> tuple[NDArray, NDArray]:
        (sets, z), held = self.knobs.standardise(points, len(self.edges)), ~np.isnan(given)
        particles = simulate(self.samples, sets | held, np.where(held, given, z))
        draws = self._corrected(expected(self.samples, particles), points, None)
        return draws, run_variance(self.samples, particles)

    def _corrected(self, draws: NDArray, points: NDArray, generator: np.random.Generator | None) -> NDArray:
        for output, discrepancy, link in zip(draws, self.discrepancies, self.samples.links, strict=True):
            correction = process.draw(discrepancy, points, output.shape[1], generator)
            for end, side in zip(link.ends, (1, -1), strict=True):
                if np.isfinite(end):  # Towards a bound it acts as a factor, and so never passes it.
                    room, inwards = np.maximum(side * (output - end), 1e-9), side * correction
                    correction = side * (
                        np.maximum(inwards, 0) + room * np.expm1(np.minimum(inwards, 0) / room)
                    )
            output += correction
        return draws


def fit_causal_model(inputs: Inputs, generator: np.random.Generator) -> CausalModel:
    drawn, diagnostics = carried(inputs) or learn(inputs, generator)
    inputs = inputs._replace(data=without(inputs.data, diagnostics.outliers))
    data, outputs = inputs.data, inputs.outputs
    discrepancies, unset = zip(*(_correct(inputs, drawn, at) for at in range(len(outputs))), strict=True)
    return CausalModel(
        knobs=inputs.knobs,
        context=inputs.context,
        samples=drawn.samples,
        discrepancies=discrepancies,
        edges=drawn.edges,
        ancestors=drawn.ancestors,
        noise=np.sqrt(drawn.samples.unexplained[0].mean() + 1 / (1 + len(data.z)) ** 2),
        baseline=unset[0],
        effort=data.priors.decision.causal_effort,
        diagnostics=diagnostics,
    )


def _correct(inputs: Inputs, drawn: Drawn, at: int) -> tuple[process.Process, NDArray]:
    """Fit the errors of output number `at` in the experiments that set knobs and nothing else.

    Each is predicted in its own context and at its own time. Also gives the draws when nothing is set.
    """
    data, knobs, output, priors = (
        inputs.data,
        inputs.knobs,
        inputs.outputs[at],
        inputs.data.priors.discrepancy,
    )
    usable = data.usable(output)
    size = data.was_set.sum(1)[usable]
    rows = usable[(size > 0) & (size == data.was_set[:, knobs.columns].sum(1)[usable])]
    rows = subsample(rows, priors.most_experiments)
    samples, held, nothing = drawn.samples, ~np.isnan(inputs.context), np.zeros(len(data.names), bool)
    sets = np.vstack([data.was_set[rows], nothing]) | held
    z = np.vstack([data.z[rows], np.where(held, inputs.context, 0)])
    drift = None if drawn.drift is None else np.vstack([drawn.drift[rows], nothing])
    particles = simulate(samples, sets, z, drift)
    predicted, variance = expected(samples, particles)[at], run_variance(samples, particles)[at, :-1]
    gaps = data.z[rows, output, None] - predicted[:-1]
    summary = KnobSummary(
        edges=drawn.edges,
        output=output,
        columns=knobs.columns,
        possible=inputs.knowledge.may_affect(output)[knobs.columns],
        labelled=knobs.labelled,
        centre=-knobs.low / knobs.span,
        span=knobs.span,
        sd=np.array([_root_mean_square(data.z[:, knob][data.observational[knob]]) for knob in knobs.columns]),
    )
    fitted = fit_discrepancy(summary, knobs.as_set(data, rows), gaps, variance + 1e-3, len(usable), priors)
    return fitted, predicted[-1]


def _root_mean_square(values: NDArray) -> float:
    return (values @ values / max(len(values), 1)) ** 0.5
