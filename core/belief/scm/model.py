"""The structural causal model as a `Surrogate`.

A posterior sample is a causal order, each variable's regressors, the kind of each link (see `confounding`),
and the weights of the mechanisms. Forecasts, direct causes and hidden causes are all read from these samples.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from core.belief.data import Data
from core.belief.graph.graphs import ancestors
from core.belief.graph.structure import draw_graphs, learn_structure
from core.belief.mechanism.basis import Bases, bases_of
from core.belief.mechanism.confounding import OBSERVED, SPURIOUS, Links, kind_priors, link_probabilities
from core.belief.mechanism.fitting import Families, Mechanism, fit_mechanisms
from core.belief.mechanism.link import choose_link
from core.belief.scm.assembly import Drawn, assemble
from core.belief.scm.samples import FREE, SEEN, SET, Samples, expected, run_variance, run_variances, simulate
from core.belief.surrogate import Diagnostics, Inputs, Knobs, SingleRuns
from core.priors import Effort

_DRIFT_RUNS = 3  # Noise that is forgotten sooner is autocorrelated, but no drift.
_LEAST_VARIANCE = 1e-12  # of a run, which is as fine as the particles' single precision resolves


@dataclass(frozen=True, eq=False)
class CausalModel:
    """A `Surrogate` for the next run in the current context. Its baseline is the target with nothing set."""

    knobs: Knobs
    context: NDArray  # see `Inputs`
    samples: Samples
    edges: NDArray
    confounded: NDArray
    ancestors: NDArray
    noise: float
    baseline: NDArray
    effort: Effort
    diagnostics: Diagnostics

    def _conditions(self, points: NDArray) -> tuple[NDArray, NDArray]:
        """Return the modes and the values of the variables at the points, in the current context."""
        (sets, z), held = self.knobs.standardise(points, len(self.edges)), ~np.isnan(self.context)
        return np.where(held, SEEN, SET * sets), np.where(held, self.context, z)

    def draws(self, points: NDArray, generator: np.random.Generator | None = None) -> NDArray:
        return expected(simulate(self.samples, *self._conditions(points)))

    def run_variance(self, points: NDArray) -> NDArray:
        modes, z = self._conditions(points)
        return run_variance(self.samples, simulate(self.samples, modes, z), modes)[0]

    def runs(self, points: NDArray, given: NDArray, observed: NDArray) -> tuple[NDArray, NDArray]:
        particles, modes = self._simulated(points, given, observed)
        return expected(particles), run_variance(self.samples, particles, modes)

    def single_runs(
        self, points: NDArray, given: NDArray, cuts: NDArray, generator: np.random.Generator | None = None
    ) -> SingleRuns:
        particles, modes = self._simulated(points, given, np.zeros(len(points), bool))
        means, variances = expected(particles), run_variances(self.samples, particles, modes).mT.astype(float)
        variances = np.maximum(variances, _LEAST_VARIANCE)
        parts = zip(self.samples.links, cuts.T[..., None, None], means, variances, strict=True)
        return SingleRuns(means, variances, np.stack([link.scores(*part) for link, *part in parts], 1))

    def _simulated(self, points: NDArray, given: NDArray, observed: NDArray) -> tuple[NDArray, NDArray]:
        """Return the outputs' particles and the variables' modes."""
        (sets, z), held = self.knobs.standardise(points, len(self.edges)), ~np.isnan(given)
        modes = np.where(sets | held, np.where(observed[:, None] | ~np.isnan(self.context), SEEN, SET), FREE)
        return simulate(self.samples, modes, np.where(held, given, z)), modes


def fit_causal_model(inputs: Inputs, generator: np.random.Generator) -> CausalModel:
    """Fit the surrogate of a campaign that is not designed.

    The graph's scores know neither outliers nor censoring. If a first fit meets either, a second is made
    without the outliers, and with what the first expects of the censored cells.
    """
    model, mechanisms = _fit(inputs, inputs.data, generator)
    outliers = tuple((row, at) for at in inputs.outputs for row in mechanisms[at].outliers)
    expected_cells = {at: each.uncensored for at, each in mechanisms.items() if each.uncensored is not None}
    if outliers or expected_cells:
        logged = _without(inputs.data, outliers)
        inputs = inputs._replace(data=_with_cells(logged, expected_cells))
        model, _ = _fit(inputs, logged, generator, [row for row, _ in outliers])
    return replace(model, diagnostics=model.diagnostics._replace(outliers=outliers))


def _without(data: Data, cells: tuple[tuple[int, int], ...]) -> Data:
    """Mark the cells as unmeasured, and fill them with their column's median."""
    if not cells:
        return data
    z, measured = data.z.copy(order="F"), data.measured.copy()
    for row, column in cells:
        z[row, column], measured[row, column] = np.median(data.z[:, column]), False
    return replace(data, z=z, measured=measured)


def _with_cells(data: Data, values: Mapping[int, NDArray]) -> Data:
    """Put `values` in the censored cells of their variables."""
    if not values:
        return data
    z = data.z.copy(order="F")
    for at, own in values.items():
        z[data.sides[:, at] != 0, at] = own
    return replace(data, z=z)


def _fit(
    inputs: Inputs, logged: Data, generator: np.random.Generator, spoilt: Sequence[int] = ()
) -> tuple[CausalModel, dict[int, Mechanism]]:
    """Draw graphs of regressors, and for each the kinds of its links and two samples of its mechanisms.

    In `logged` the censored cells hold their limits. The graph ignores the `spoilt` rows altogether: a
    filled cell would count for one direction of its links or the other, according to how well it fits. The
    second result holds each fitted variable's mechanism in its largest group of graphs.
    """
    data, knowledge, outputs = inputs.data, inputs.knowledge, list(inputs.outputs)
    scored = data.measured & ~np.isin(np.arange(len(data.z)), spoilt)[:, None]
    structure = learn_structure(replace(data, measured=scored), knowledge, generator)
    drawn, forms = draw_graphs(structure, inputs.detail.graphs, generator)
    spectra = {at: serial.spectrum for at, serial in structure.serial.items() if serial.probability > 0.5}
    knobs, drifting, wanted = np.zeros((3, len(data.names)), bool)
    knobs[inputs.knobs.columns] = drifting[list(spectra)] = wanted[outputs] = True
    held = ~np.isnan(inputs.context)
    settable = (knobs | data.was_set.any(0)) & ~held

    # A mechanism is simulated where a variable can leave its observational distribution, and that can matter.
    moved = (ancestors(drawn.mT, knobs | held | drifting)[:, None] @ drawn)[:, 0] | wanted | drifting
    needed = ancestors(drawn & moved[:, None], wanted)
    moved &= needed
    # It is also fitted where experiments can say more of a link that will be reported.
    fitted = moved | inputs.detail.every_link & (data.was_set.any(0) & settable) @ drawn
    maskable = _maskable(inputs, structure.families.candidates, drawn, knobs, wanted)

    children = np.flatnonzero(fitted.any(0)).tolist()
    in_use = fitted.any(0) | (drawn & fitted[:, None] | maskable).any((0, 2))
    chosen = {
        at: choose_link(logged, at, drawn[:, :, at], wanted[at] and not drifting[at]) for at in children
    }
    bases = bases_of(data, np.flatnonzero(in_use).tolist(), _reach(inputs), chosen)
    links = Links(
        drawn,
        knowledge.exogenous[:, None],
        maskable,
        _uncovered(inputs, bases)[:, None],
        knowledge.required,
        ~knowledge.allowed,
        knowledge.confounded,
    )
    kinds, acting, mechanisms = kind_priors(links, data.priors.confounding), drawn & moved[:, None], []
    real, adjacent, leading = acting.copy(), drawn | drawn.mT, {}
    for child in children:
        own = np.flatnonzero(fitted[:, child])
        families = Families(
            drawn[own, :, child], forms[own, child], kinds[own, :, child], adjacent[own], settable
        )
        limits = logged.z[data.sides[:, child] != 0, child]
        rows = _with_cells(data, {child: limits} if len(limits) else {})
        groups = fit_mechanisms(rows, bases, child, families, wanted[child], generator, spectra.get(child))
        leading[child] = max(groups, key=lambda group: len(group[0]))[1]
        for members, mechanism in groups:
            graphs, drawn_kinds = own[members], mechanism.kinds[::2]
            cells = graphs[:, None], mechanism.layout.parents, child
            kinds[cells] = mechanism.kind_chances
            acting[cells] |= maskable[cells] & (drawn_kinds != OBSERVED)
            real[cells] = acting[cells] & (drawn_kinds != SPURIOUS)
            if (simulated := moved[graphs, child]).any():
                pairs = (2 * graphs[simulated, None] + (0, 1)).ravel()
                mechanisms.append(Drawn(child, pairs, mechanism.in_graphs(simulated)))

    counts = np.array([data.weight[rows].sum() for rows in data.observational])
    depths = _depths(acting, needed | acting.any(2)).repeat(2, 0)
    samples = assemble(mechanisms, depths, bases, counts, outputs, inputs.detail.particles, generator)
    edges, confounded = link_probabilities(structure.regressors, drawn, kinds, data.priors.confounding)
    modes, z = np.where(held, SEEN, FREE)[None], np.nan_to_num(inputs.context)[None]
    baseline = expected(simulate(samples, modes, z))[0, 0]
    serial = structure.serial.get(outputs[0])
    model = CausalModel(
        knobs=inputs.knobs,
        context=inputs.context,
        samples=samples,
        edges=np.where(knowledge.allowed, edges, 0),
        confounded=np.where(knowledge.confounded, 1, confounded),
        ancestors=ancestors(real, wanted).mean(0),
        noise=_noise(data, samples),
        baseline=baseline,
        effort=data.priors.decision.causal_effort,
        diagnostics=Diagnostics(
            drift=serial.probability if serial and serial.spectrum.length >= _DRIFT_RUNS else 0.0,
            cautions=structure.cautions,
            serial=any(each.mechanism.drift is not None for each in mechanisms),
        ),
    )
    return model, leading


def _maskable(
    inputs: Inputs, candidates: NDArray, drawn: NDArray, knobs: NDArray, wanted: NDArray
) -> NDArray:
    """Mark, as `[graphs, knob, output]`, where a knob that is no regressor could act without a cycle."""
    screened = np.zeros(drawn.shape[1:], bool)
    screened[candidates.T, np.arange(len(candidates))] = True
    upstream = knobs & ~ancestors(drawn.mT, wanted)
    return upstream[..., None] & (wanted & screened & inputs.knowledge.allowed) & ~drawn


def _reach(inputs: Inputs) -> dict[int, tuple[float, ...]]:
    """Return the standardised values at which forecasts may be wanted: the knobs' ends, and the context."""
    knobs = inputs.knobs
    ranges = zip(knobs.columns.tolist(), knobs.low, knobs.span, strict=True)
    reach: dict[int, tuple[float, ...]] = {at: (low, low + span) for at, low, span in ranges}
    return reach | {at: (value,) for at, value in enumerate(inputs.context.tolist()) if not np.isnan(value)}


def _uncovered(inputs: Inputs, bases: Bases) -> NDArray:
    """Return, from 0 to 1, how far each variable's range reaches beyond its observations."""
    knobs, shares = inputs.knobs, np.zeros(len(inputs.data.names))
    for at, low, span in zip(knobs.columns.tolist(), knobs.low, knobs.span, strict=True):
        if at in bases.each and not bases[at].labelled:
            least, most = bases[at].usual
            shares[at] = np.tanh(max(least - low, low + span - most, 0) / 2) ** 2
    return shares


def _noise(data: Data, samples: Samples) -> float:
    """Return the standard deviation of one measurement of the target, in an experiment like those so far."""
    was_set = data.was_set[data.was_set.any(1)]
    shares = np.append(was_set.sum(0), len(was_set)) / max(len(was_set), 1)
    variance = samples.unexplained[0].mean() + samples.added_noise[0].mean(0) @ shares
    if (link := samples.links[0]).spread and not link.knee:
        variance *= link.variance(np.zeros(()))
    return float(np.sqrt(variance + 1 / (1 + len(data.z)) ** 2))


def _depths(links: NDArray, needed: NDArray) -> NDArray:
    """Assign each node to the latest layer that it can take, so that the outputs all lie in the last."""
    heights = np.zeros(needed.shape, np.int16)
    while ((higher := (links * (heights[:, None] + 1)).max(2)) != heights).any():
        heights = higher
    return np.where(needed, (heights.max() - heights.astype(int)) * links.any(1), -1)
