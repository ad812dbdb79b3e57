"""The structural causal model as a `Surrogate`.

Graphs are drawn from their posterior, and mechanisms for each graph, but only those that can affect an
output. A Gaussian process then models the discrepancy between these samples and the experiments.

To save time, samples may be carried over a few uninformative experiments. They are learned at checkpoints,
which the number of rows alone decides, and an ensemble Kalman filter adds the experiments since. The last
checkpoints' samples are cached, but any process would learn the same ones from the same rows.
"""

import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyrsistent import pmap
from scipy.special import expit, logit

from core.arrays import subsample
from core.belief.data import Data
from core.belief.graph.graphs import ancestors
from core.belief.graph.structure import Structure, draw_graphs, learn_structure
from core.belief.mechanism.basis import bases_of
from core.belief.mechanism.fitting import Mechanism, fit_mechanism
from core.belief.scm.assembly import assemble
from core.belief.scm.discrepancy import KnobSummary, Process, draw, fit_discrepancy
from core.belief.scm.samples import Samples, expected, run_variance, simulate
from core.belief.surrogate import Detail, Diagnostics, Inputs, Knobs
from core.priors import Effort

_DRIFT_RUNS = 3  # Noise that is forgotten sooner is autocorrelated, but no drift.


@dataclass(frozen=True, eq=False)
class CausalModel:
    """A `Surrogate` for the next run in the current context. Its baseline is the target with nothing set."""

    knobs: Knobs
    context: NDArray  # see `Inputs`
    samples: Samples
    discrepancies: tuple[Process, ...]  # for each output
    edges: NDArray
    ancestors: NDArray
    noise: float
    baseline: NDArray
    effort: Effort
    diagnostics: Diagnostics

    def _particles(self, points: NDArray) -> NDArray:
        """Simulate the points in the current context, which has no causes and so can simply be set."""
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
            correction = draw(discrepancy, points, output.shape[1], generator)
            for end, side in zip(link.ends, (1, -1), strict=True):
                if np.isfinite(end):  # Towards a bound it acts as a factor, and so never passes it.
                    room, inwards = np.maximum(side * (output - end), 1e-9), side * correction
                    correction = side * (
                        np.maximum(inwards, 0) + room * np.expm1(np.minimum(inwards, 0) / room)
                    )
            output += correction
        return draws


class _Drawn(NamedTuple):
    """Posterior samples of whole causal models, with summaries of their graphs."""

    samples: Samples
    edges: NDArray  # [cause, effect] probabilities, less what experiments showed to be confounding
    ancestors: NDArray  # [variables] probability of being an ancestor of an output
    drift: NDArray | None = None  # [rows, variables] see `simulate`
    outliers: tuple[tuple[int, int], ...] = ()  # rows and columns


class _Fitted(NamedTuple):
    drawn: _Drawn
    diagnostics: Diagnostics


def fit_causal_model(inputs: Inputs, generator: np.random.Generator) -> CausalModel:
    """Fit the surrogate of a campaign that is not designed."""
    drawn, diagnostics = carried(inputs) or _learn(inputs, generator)
    inputs = inputs._replace(data=_without(inputs.data, diagnostics.outliers))
    data, outputs = inputs.data, inputs.outputs
    discrepancies, unset = zip(
        *(_discrepancy_of(inputs, drawn, at) for at in range(len(outputs))), strict=True
    )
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


def _learn(inputs: Inputs, generator: np.random.Generator) -> _Fitted:
    """Learn the graph and draw the samples, and do it again without the outliers if any are found."""
    structure, drawn = _draw_models(inputs, generator)
    if outliers := drawn.outliers:  # The graph's scores are not robust to outliers, so refit without them.
        structure, drawn = _draw_models(inputs._replace(data=_without(inputs.data, outliers)), generator)
    serial = structure.serial.get(inputs.outputs[0])
    drift = serial.probability if serial and serial.spectrum.length >= _DRIFT_RUNS else 0.0
    return _Fitted(drawn, Diagnostics(outliers, drift, structure.cautions, serial=drawn.drift is not None))


def _without(data: Data, cells: tuple[tuple[int, int], ...]) -> Data:
    """Mark the cells as unmeasured, and fill them with their column's median."""
    if not cells:
        return data
    z, measured = data.z.copy(order="F"), data.measured.copy()
    for row, column in cells:
        z[row, column], measured[row, column] = np.median(data.z[:, column]), False
    return replace(data, z=z, measured=measured)


def _draw_models(inputs: Inputs, generator: np.random.Generator) -> tuple[Structure, _Drawn]:
    data, knobs = inputs.data, inputs.knobs
    structure = learn_structure(data, inputs.knowledge, generator)
    ranges = zip(knobs.columns.tolist(), knobs.low, knobs.span, strict=True)
    reach = {at: (low, low + span) for at, low, span in ranges}
    context = {at: value for at, value in enumerate(inputs.context.tolist()) if not np.isnan(value)}
    return structure, _draw_samples(data, structure, reach, inputs.outputs, inputs.detail, generator, context)


def _draw_samples(
    data: Data,
    structure: Structure,
    reach: Mapping[int, tuple[float, ...]],
    outputs: Sequence[int],
    detail: Detail,
    generator: np.random.Generator,
    context: Mapping[int, float] = pmap(),
) -> _Drawn:
    """Draw graphs, and two samples of the mechanisms for each.

    `reach` holds each knob's bounds and `context` each context variable's value, all standardised.
    """
    drawn, forms = draw_graphs(structure, detail.graphs, generator)
    spectra = {at: serial.spectrum for at, serial in structure.serial.items() if serial.probability > 0.5}
    knobs, held, drifting, wanted = np.zeros((4, len(data.names)), bool)
    knobs[list(reach)] = held[list(context)] = drifting[list(spectra)] = wanted[list(outputs)] = True

    # A mechanism is fitted where a variable can leave its observational distribution, and that can matter.
    moved = (
        (ancestors(drawn.swapaxes(1, 2), knobs | held | drifting)[:, None] @ drawn)[:, 0] | wanted | drifting
    )
    links = drawn & moved[:, None]
    needed = ancestors(links, wanted)
    links &= needed[:, None]
    moved &= needed

    on_grids = {**reach, **{at: (value,) for at, value in context.items()}}
    bases = bases_of(data, np.flatnonzero(needed.any(0)).tolist(), on_grids, set(outputs) - set(spectra))
    settable, mechanisms = (knobs | data.was_set.any(0)) & ~held, {}
    for child in np.flatnonzero(moved.any(0)).tolist():
        own = np.flatnonzero(moved[:, child])
        family = links[own, :, child], forms[own, child]
        mechanism = fit_mechanism(
            data, bases, child, *family, settable, child in outputs, generator, spectra.get(child)
        )
        mechanisms[child] = (moved[:, child].repeat(2).nonzero()[0], mechanism)

    counts = np.array([data.weight[rows].sum() for rows in data.observational])
    depths = _depths(links, needed).repeat(2, 0)
    fitted = {child: mechanism for child, (_, mechanism) in mechanisms.items()}
    return _Drawn(
        samples=assemble(mechanisms, depths, bases, counts, outputs, detail.particles, generator),
        edges=structure.edges * _unconfounded(data, fitted),
        ancestors=ancestors(drawn, wanted).mean(0),
        drift=_past_drift(data, fitted),
        outliers=tuple((row, at) for at in outputs for row in fitted[at].outliers),
    )


def _depths(links: NDArray, needed: NDArray) -> NDArray:
    """Assign each node to the latest layer that it can take, so that the outputs all lie in the last."""
    heights = np.zeros(needed.shape, np.int16)
    while ((higher := (links * (heights[:, None] + 1)).max(2)) != heights).any():
        heights = higher
    return np.where(needed, (heights.max() - heights.astype(int)) * links.any(1), -1)


def _unconfounded(data: Data, mechanisms: Mapping[int, Mechanism]) -> NDArray:
    """Return the probability `[cause, effect]` that an edge is a real effect, given the experiments."""
    real = np.ones((len(data.names),) * 2)
    prior = logit(data.priors.mechanism.reported_confounded_probability)
    for child, mechanism in mechanisms.items():
        evidence = mechanism.confounding
        real[mechanism.layout.parents, child] -= (evidence != 0) * expit(prior + evidence)
    return real


def _past_drift(data: Data, mechanisms: Mapping[int, Mechanism]) -> NDArray | None:
    """Return how far each variable had drifted in each row from its level at the next run, if any drifts."""
    drifts = {child: mechanism.drift for child, mechanism in mechanisms.items() if mechanism.drift}
    if not drifts:
        return None
    past = np.zeros(data.z.shape, np.float32)
    for child, drift in drifts.items():
        past[:, child] = drift.past - drift.ahead.mean()
    return past


def _discrepancy_of(inputs: Inputs, drawn: _Drawn, at: int) -> tuple[Process, NDArray]:
    """Fit the errors of output number `at` in the experiments that set knobs and nothing else.

    Each is predicted in its own context and at its own time. Also gives the draws when nothing is set.
    """
    data, knobs, output = inputs.data, inputs.knobs, inputs.outputs[at]
    priors = data.priors.discrepancy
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


@dataclass(frozen=True)
class _Checkpoint:
    """Two are equal if `_learn` would read the same of them."""

    content: bytes
    seed: tuple[int, int]
    inputs: Inputs = field(compare=False)


def carried(inputs: Inputs) -> _Fitted | None:
    """The latest checkpoint's samples with the rows since, or None if they must be learned afresh."""
    data, priors = inputs.data, inputs.data.priors.carrying
    if inputs.carrying_seed is None or (rows := _latest_checkpoint(inputs)) is None:
        return None
    early = inputs._replace(data=_head(data, rows))
    content = pickle.dumps((early.data, early.knobs, early.knowledge, early.outputs, early.detail))
    learned = _learned_at(_Checkpoint(content, (inputs.carrying_seed % 2**64, rows), early))
    if rows == len(data.z):
        return learned
    if learned.diagnostics.serial:  # It was forecast for a run that is now past.
        return None

    samples = learned.drawn.samples
    particles = simulate(samples, data.was_set[rows:], data.z[rows:])
    errors = expected(samples, particles) - data.z[rows:, inputs.outputs].T[..., None]
    errors /= np.sqrt(run_variance(samples, particles) + 1e-12)[..., None]
    errors = errors.reshape(-1, errors.shape[2])
    if errors.var(1).sum() > priors.most_information or np.abs(errors.mean(1)).max() > priors.surprise:
        return None
    return _with(learned, replace(samples, transform=kalman_transform(errors)))


def kalman_transform(errors: NDArray) -> NDArray:
    """`[samples, samples]`: multiplying draws by it conditions their mean and covariance on some results.

    `errors` `[results, samples]` are the forecasts less the results, in standard deviations of the noise.
    With S their deviations from their means e, over the root of their number n, the transform is
    (I + S'S)^-1/2 - (I + S'S)^-1 S' e 1' / sqrt(n) (Hunt et al. 2007).
    """
    root, means = np.sqrt(errors.shape[1]), errors.mean(1)
    left, sizes, right = np.linalg.svd((errors - means[:, None]) / root, full_matrices=False)
    narrowing = np.eye(errors.shape[1]) + right.T * (1 / np.sqrt(1 + sizes**2) - 1) @ right
    return narrowing - (means @ left * sizes / (1 + sizes**2) @ right / root)[:, None]


def _latest_checkpoint(inputs: Inputs) -> int | None:
    """How many rows it has. Checkpoints are evenly spaced from the last observation on.

    A log has none if its earlier rows would read differently after each new one, as filled gaps do.
    """
    data, priors = inputs.data, inputs.data.priors.carrying
    observed = np.flatnonzero(~data.was_set.any(1))
    spacing = min(len(observed) // priors.observations_per_row, priors.most_rows)
    if spacing < 2 or not data.measured.all() or not np.isnan(inputs.context).all():
        return None
    return len(data.z) - (len(data.z) - 1 - int(observed[-1])) % spacing


def _head(data: Data, rows: int) -> Data:
    """The first rows, which hold all the observations. Only the order of their times matters to `_learn`."""
    return replace(
        data,
        z=data.z[:rows].copy(order="F"),
        measured=data.measured[:rows].copy(),
        was_set=data.was_set[:rows].copy(),
        weight=data.weight[:rows],
        gross_outliers=(),
        time=None if data.time is None else data.time[:rows].argsort(kind="stable").argsort() / (rows - 1),
    )


@lru_cache(4)
def _learned_at(checkpoint: _Checkpoint) -> _Fitted:
    """Every search begins with the same survey and the same past experiments, so their particles are kept."""
    learned = _learn(checkpoint.inputs, np.random.default_rng([*checkpoint.seed, 4]))
    return _with(learned, replace(learned.drawn.samples, simulated={}))


def _with(learned: _Fitted, samples: Samples) -> _Fitted:
    return learned._replace(drawn=learned.drawn._replace(samples=samples))
