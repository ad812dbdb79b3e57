"""The belief of a real campaign: a posterior over graphs and mechanisms, and its forecasts."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from core.belief import graphs
from core.belief.causal import draw_worlds
from core.belief.data import Data, prepare, spread_out
from core.belief.discrepancy import DiscrepancyKernel, Influence, fit_discrepancy
from core.belief.knowledge import knowledge_of
from core.belief.process import Process
from core.belief.structure import learn_structure
from core.belief.surface import fit_surface
from core.belief.worlds import Worlds, propagate
from core.history import History
from core.problem import Knob, Problem

GRAPHS = 32
_DESIGNED_DRAWS = 256
_MOST_EXPERIMENTS = 400


class Knobs(NamedTuple):
    """The knobs in the order of the history's columns. Settings are `[count, knobs]` arrays of positions.

    A position runs from 0 to 1 along a numeric knob's range, is the index of a label in the history's
    levels, and is NaN for a knob that is not set.
    """

    knobs: tuple[Knob, ...]
    columns: NDArray
    labelled: NDArray
    low: NDArray  # position 0, standardised
    span: NDArray  # the length of the range, standardised

    def standardise(self, points: NDArray, variables: int) -> tuple[NDArray, NDArray]:
        """What is set, and to which standardised values, both `[count, variables]`."""
        z = np.full((len(points), variables), np.nan)
        z[:, self.columns] = self.low + points * self.span
        return ~np.isnan(z), np.nan_to_num(z)

    def locate(self, z: NDArray) -> NDArray:
        """The positions of the knobs in standardised rows."""
        return (z[:, self.columns] - self.low) / self.span


@dataclass(frozen=True, eq=False)
class Belief:
    problem: Problem
    history: History
    data: Data
    knobs: Knobs
    edges: NDArray  # [cause, effect] probabilities
    ancestors: NDArray  # [variables] probability of being an ancestor of an output
    outputs: tuple[int, ...]  # the target, then the variables that have limits
    worlds: Worlds | None  # None for a designed campaign
    processes: tuple[Process, ...]  # for each output: the surface, or what the worlds get wrong
    noise: float  # the standard deviation of one standardised measurement of the target

    @property
    def names(self) -> tuple[str, ...]:
        return self.history.names

    def parents(self) -> dict[str, float]:
        """Each other variable's probability of being a direct cause of the target."""
        target = self.outputs[0]
        return {name: float(self.edges[at, target]) for at, name in enumerate(self.names) if at != target}


def _knobs(problem: Problem, data: Data) -> Knobs:
    knobs = tuple(problem.knob(name) for name in data.names if name in problem.knob_names)
    columns = np.array([data.names.index(knob.name) for knob in knobs])
    labelled = np.array([knob.categorical for knob in knobs])
    low = (np.array([knob.low for knob in knobs]) - data.centre[columns]) / data.scale[columns]
    span = np.array([knob.high - knob.low for knob in knobs]) / data.scale[columns]
    return Knobs(
        knobs, columns, labelled, np.where(labelled, 0, low), np.where(labelled | (span == 0), 1, span)
    )


def believe(problem: Problem, history: History, seed: int) -> Belief:
    """Learn from all the rows. Raises rather than return a belief that could not be built."""
    generator = np.random.default_rng([seed % 2**64, 3])
    data = prepare(problem, history, generator)
    knobs, knowledge = _knobs(problem, data), knowledge_of(problem, data)
    outputs = tuple(map(data.names.index, (problem.target, *(limit.name for limit in problem.limits))))
    each = np.arange(len(data.names))
    structure = learn_structure(data, knowledge, GRAPHS, generator)
    ancestors = graphs.ancestors(structure.graphs, np.isin(each, outputs)).mean(0)
    possible = [
        graphs.ancestors(knowledge.allowed[None], each == output)[0, knobs.columns] for output in outputs
    ]

    if problem.designed:
        fits = [
            fit_surface(knobs.locate(data.z[rows]), data.z[rows, output], knobs.labelled, relevant)
            for output, rows, relevant in zip(outputs, map(data.usable, outputs), possible, strict=True)
        ]
        surfaces, noise = tuple(process for process, _ in fits), np.sqrt(fits[0][1])
        return Belief(
            problem, history, data, knobs, structure.edges, ancestors, outputs, None, surfaces, noise
        )

    reach = {
        int(at): (low, low + span) for at, low, span in zip(knobs.columns, knobs.low, knobs.span, strict=True)
    }
    worlds, edges = draw_worlds(data, structure, reach, outputs, generator)
    processes = tuple(
        _correct(data, knobs, worlds, at, Influence(edges, output, knobs.columns, possible[at]))
        for at, output in enumerate(outputs)
    )
    noise = np.sqrt(worlds.unexplained[0].mean() + 1 / (1 + len(data.z)) ** 2)
    return Belief(problem, history, data, knobs, edges, ancestors, outputs, worlds, processes, noise)


def _correct(data: Data, knobs: Knobs, worlds: Worlds, at: int, influence: Influence) -> Process:
    """Fit the errors of output number `at` in the experiments that set knobs and nothing else."""
    usable = data.usable(influence.output)
    size = data.was_set.sum(1)[usable]
    rows = usable[(size > 0) & (size == data.was_set[np.ix_(usable, knobs.columns)].sum(1))]
    rows = spread_out(rows, _MOST_EXPERIMENTS)
    predicted, variance = propagate(worlds, data.was_set[rows], data.z[rows])
    points = np.where(data.was_set[np.ix_(rows, knobs.columns)], knobs.locate(data.z[rows]), np.nan)
    kernel = DiscrepancyKernel(knobs.labelled, -knobs.low / knobs.span, knobs.span, influence)
    gaps = data.z[rows, influence.output, None] - predicted[at]
    return fit_discrepancy(kernel, points, gaps, variance[at] + 1e-3, len(usable))


def forecast(belief: Belief, points: NDArray, generator: np.random.Generator | None = None) -> NDArray:
    """Posterior draws `[outputs, points, draws]` of each standardised output's expected value.

    Without a generator each point's draws are a smooth function of that point alone, which suits a search.
    With one they are also correlated between the points as they should be.
    """
    if belief.worlds is None:
        draws = np.zeros((len(belief.outputs), len(points), _DESIGNED_DRAWS))
    else:
        draws, _ = propagate(belief.worlds, *belief.knobs.standardise(points, len(belief.names)))
    for at, (output, process) in enumerate(zip(draws, belief.processes, strict=True)):
        mean, variance = process.marginal(points)
        count = output.shape[1] // 2
        if generator is None:
            shocks = np.random.default_rng(0).permutation(ndtri((np.arange(count) + 0.5) / count))[None]
        else:
            values, vectors = np.linalg.eigh(process.covariance(points))
            root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
            shocks = root @ generator.normal(size=(len(points), count))
            shocks -= shocks.mean(1, keepdims=True)
        # Both worlds of a mirrored pair get the same shock, so that it is uncorrelated with their difference.
        shocks = np.repeat(shocks / (shocks.std(1, keepdims=True) + 1e-12), 2, 1)
        correction = mean + np.sqrt(variance)[:, None] * shocks
        if belief.worlds is not None and np.isfinite(floor := belief.worlds.floors[at]):
            room = np.maximum(output - floor, 1e-6)  # Downwards it acts as a factor, and so keeps the floor.
            correction = np.maximum(correction, 0) + room * np.expm1(np.minimum(correction, 0) / room)
        output += correction
    return draws


def baseline(belief: Belief) -> NDArray:
    """Draws of the standardised target when nothing is set; in a designed campaign, of the average row."""
    if belief.worlds is None:
        return np.zeros(_DESIGNED_DRAWS)
    return forecast(belief, np.full((1, len(belief.knobs.knobs)), np.nan))[0, 0]
