"""The random systems that the served loop trains on: observed ones, designed ones and screens.

Each is a structural causal model on standardised variables, built one variable at a time. They share no code
with the benchmarks' systems, so that a policy cannot be fitted to its own test.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import expit

from core.problem import Candidates, Knob, Limit, Problem
from core.served.system import SimulatedSystem

Curve = Callable[[NDArray], NDArray]
Signal = Callable[[Sequence[NDArray]], NDArray]  # a function of all the earlier variables
Noise = Callable[[Generator, int], NDArray]

_PILOT_ROWS = 512

MOST_VARIABLES = 14
_MOST_CANDIDATES = 700


def _identity(z: NDArray) -> NDArray:
    return z


class _Mechanism(NamedTuple):
    """One structural equation: variable = link(signal + noise)."""

    parents: tuple[int, ...]
    signal: Signal
    noise: Noise
    link: Curve = _identity


def _propagate(
    mechanisms: Sequence[_Mechanism], values: NDArray, generator: Generator, count: int
) -> NDArray:
    """Simulate rows `[settings, count, variables]` under `values`, which are NaN where nothing is set."""
    columns: list[NDArray] = []
    for mechanism, held in zip(mechanisms, values.T[..., None], strict=True):
        natural = mechanism.link(mechanism.signal(columns) + mechanism.noise(generator, count))
        columns.append(np.where(np.isnan(held), natural, held))
    return np.stack(columns, -1)


def _random_curve(rng: Generator) -> Curve:
    """Draw a curve that is linear, saturating, hinged, peaked, V-shaped or a sum of cosines."""
    centre, width, side = rng.normal(0, 0.7), rng.uniform(0.7, 2.2), rng.choice((-1, 1))
    waves = list(zip(rng.normal(0, 1 / width, 3), rng.uniform(0, 2 * np.pi, 3), strict=True))
    curves: tuple[Curve, ...] = (
        _identity,
        _identity,
        lambda z: np.arctan(2 * (z - centre) / width),
        lambda z: np.hypot(z - centre, 0.5) + side * z,
        lambda z: 1 / (1 + ((z - centre) / width) ** 2),
        lambda z: np.hypot(z - centre, width),
        lambda z: sum((np.cos(frequency * z + phase) for frequency, phase in waves), 0 * z),
    )
    return curves[rng.integers(len(curves))]


def _label_effects(rng: Generator, levels: int) -> Curve:
    """Draw the effects of a categorical variable's levels, from a Student t or an exponential."""
    effects = rng.standard_t(5, levels) if rng.random() < 0.6 else rng.exponential(size=levels)
    return lambda labels: effects[labels.astype(int)]


@dataclass(eq=False)
class _ModelBuilder:
    """Adds variables in causal order, and keeps a pilot sample by which each new term is scaled."""

    rng: Generator
    mechanisms: list[_Mechanism] = field(default_factory=list)
    pilot: list[NDArray] = field(default_factory=list)
    levels: dict[int, int] = field(default_factory=dict)

    def add_label(self, levels: int) -> None:
        self.levels[len(self.pilot)] = levels
        self._add(_Mechanism((), lambda _: np.zeros(1), lambda g, n: g.integers(levels, size=n)))

    def add_uniform(self) -> None:
        self._add(_Mechanism((), lambda _: np.zeros(1), lambda g, n: g.uniform(-(3**0.5), 3**0.5, n)))

    def add(self, parents: Sequence[int], signal: Signal, noise: float, link: Curve = _identity) -> None:
        """Add a variable of variance 1 before its `link`, whose noise has the standard deviation `noise`."""
        sd, freedom = noise if parents else 1.0, self.rng.choice((4, 100, 100, 100))
        scaled = self._sized(signal, np.sqrt(1 - sd**2))
        sd *= np.sqrt(1 - 2 / freedom)
        self._add(_Mechanism(tuple(parents), scaled, lambda g, n: sd * g.standard_t(freedom, n), link))

    def effects(self, parents: Sequence[int], pairs: int = 0, roughness: float = 0.0) -> Signal:
        """Sum a main effect of each parent, `pairs` interactions, and a term too rough for a smooth model."""
        rng = self.rng
        terms = [self._sized(self._effect(at), rng.lognormal(0, 0.5) * rng.choice((-1, 1))) for at in parents]
        for _ in range(pairs * (len(parents) > 1)):
            pair = [self._sized(self._effect(at), 1) for at in rng.choice(parents, 2, replace=False)]
            terms.append(self._sized(_product(*pair), rng.normal(0, 0.9)))
        smooth = self._sized(_total(terms), 1)
        weights = list(zip(parents, rng.normal(0, 50, len(parents)), strict=True))
        rough = self._sized(lambda columns: np.sin(sum(w * columns[at] for at, w in weights)), roughness)
        return _total([smooth, rough]) if roughness else smooth

    def tilted(self, signal: Signal, at: int, slope: float) -> Signal:
        """Add to a signal a straight effect of the variable `at`, `slope` times as large as the rest."""
        return _total([self._sized(signal, 1), self._sized(self._effect(at, _identity), slope)])

    def peak(self, parents: Sequence[int]) -> Signal:
        """Return a single peak near one pilot row, which falls off at a different rate along each parent."""
        scores = [self._sized(self._effect(at, _identity), 1) for at in parents]
        ideal = [0.8 * score(self.pilot)[0] for score in scores]
        rates, power = self.rng.lognormal(-1, 0.5, len(scores)), self.rng.uniform(0, 2)

        def height(columns: Sequence[NDArray]) -> NDArray:
            parts = zip(scores, ideal, rates, strict=True)
            return (1 + sum(rate * (score(columns) - best) ** 2 for score, best, rate in parts)) ** -power

        return height

    def _effect(self, at: int, curve: Curve | None = None) -> Signal:
        of = (
            _label_effects(self.rng, self.levels[at])
            if at in self.levels
            else curve or _random_curve(self.rng)
        )
        return lambda columns: of(columns[at])

    def _sized(self, signal: Signal, sd: float) -> Signal:
        values = np.asarray(signal(self.pilot))
        centre, factor = values.mean(), sd / (values.std() or 1)
        return lambda columns: factor * (signal(columns) - centre)

    def _add(self, mechanism: _Mechanism) -> None:
        self.mechanisms.append(mechanism)
        self.pilot.append(
            mechanism.link(mechanism.signal(self.pilot) + mechanism.noise(self.rng, _PILOT_ROWS))
        )


def _total(terms: Sequence[Signal]) -> Signal:
    return lambda columns: reduce(np.add, (term(columns) for term in terms), np.zeros(1))


def _product(first: Signal, second: Signal) -> Signal:
    return lambda columns: np.tanh(first(columns) / 2) * np.tanh(second(columns) / 2)


def _yield_link(rng: Generator) -> Curve:
    """Draw a logistic link to a yield between 0 and 100, which is usually nearer 0."""
    slope, centre = rng.uniform(0.7, 2.2), rng.uniform(-0.3, 1.2)
    return lambda z: 100 * expit(slope * (z - centre))


def observed_system(rng: Generator) -> SimulatedSystem:
    """Draw a system in which knobs can be set or left alone.

    Some variables may be effects of the target. There may be a hidden cause of the target, which one earlier
    variable follows closely: in the observations, that variable's effect is then reversed, masked, inflated
    or faked.
    """
    builder, size = _ModelBuilder(rng), int(rng.integers(4, MOST_VARIABLES))
    hidden, target = int(rng.random() < 0.45), size - 1 - int(rng.integers(0, min(4, size - 3)))
    follower = hidden and int(rng.integers(1, target + 1))
    for at in range(size + hidden):
        is_target = at == target + hidden
        count = rng.integers(2, 5) if is_target else rng.choice(4, p=(0.25, 0.35, 0.3, 0.1))
        parents = _some(rng, range(hidden, at), count)
        parents += [0] * bool(hidden and at and (is_target or at == follower or rng.random() < 0.15))
        parents += [target + hidden] * bool(at > target + hidden and rng.random() < 0.6)
        parents = sorted(set(parents))
        if at >= hidden and not parents and rng.random() < 0.15:
            builder.add_label(int(rng.integers(2, 7)))
        else:
            noise = rng.uniform(0.15, 0.7) if is_target else rng.uniform(0.35, 0.85)
            signal = builder.effects(parents, int(rng.integers(3)) * (rng.random() < 0.4))
            if hidden and is_target:
                signal = builder.tilted(signal, 0, rng.normal())
            elif hidden and at == follower:
                signal, noise = builder.tilted(signal, 0, 3), rng.uniform(0.3, 0.7)
            builder.add(parents, signal, noise)
    target += hidden
    others = [at for at in range(hidden, size + hidden) if at != target]
    direct_knob = next(at for at in builder.mechanisms[target].parents if at >= hidden)
    indices = sorted({direct_knob, *_some(rng, others, round(rng.uniform(0.4, 0.9) * len(others)))})
    costs = rng.lognormal(0, 0.7, len(indices)) if rng.random() < 0.2 else np.ones(len(indices))
    ends = rng.uniform(1.5, 3.2, (len(indices), 2)) * rng.choice((1, 1, 1, 1, 1, 1.8), (len(indices), 2))
    knobs = [
        replace(_knob(builder, at, -low, high), cost=float(cost))
        for at, (low, high), cost in zip(indices, ends.tolist(), costs, strict=True)
    ]
    most = int(rng.integers(1, 4)) if rng.random() < 0.2 else None
    problem = Problem(_name(target), "maximize", tuple(knobs), most)
    return _simulated_system(builder, problem, range(hidden))


def designed_system(rng: Generator) -> SimulatedSystem:
    """Draw a system in which every knob is always set, and acts directly or through mediators."""
    builder, count = _ModelBuilder(rng), int(rng.integers(2, 10))
    for _ in range(count):
        builder.add_label(int(rng.integers(2, 7))) if rng.random() < 0.1 else builder.add_uniform()
    stages = int(rng.integers(2, 5)) * bool(count > 3 and rng.random() < 0.7)
    for at in range(count, count + stages):
        parents = _some(rng, range(at if rng.random() < 0.3 else count), rng.integers(2, 4))
        builder.add(parents, builder.effects(parents, 1), rng.uniform(0.02, 0.2))
    parents = list(range(count, count + stages)) or _some(rng, range(count), rng.integers(2, 7))
    signal = builder.peak(parents) if rng.random() < 0.65 else builder.effects(parents, int(rng.integers(3)))
    builder.add(parents, signal, float(np.exp(rng.uniform(np.log(0.03), np.log(0.4)))))
    knobs = tuple(_knob(builder, at, -(3**0.5), 3**0.5) for at in range(count))
    hidden = _some(rng, range(count, count + stages), rng.choice((0, 1, stages)))
    return _simulated_system(
        builder, Problem(_name(count + stages), "maximize", knobs, designed=True), hidden
    )


def screening_system(rng: Generator) -> SimulatedSystem:
    """Draw a finite table of settings, such as a reaction screen, in which none is run twice."""
    builder, count, labelled = _ModelBuilder(rng), int(rng.integers(4, 7)), rng.choice((0, 0.6, 0.8, 1))
    knobs = []
    for at in range(count):
        levels = int(np.exp(rng.uniform(np.log(3), np.log(16))))
        builder.add_label(levels) if rng.random() < labelled else builder.add_uniform()
        steps = np.linspace(-(3**0.5), 3**0.5, levels).round(3).tolist()
        knobs.append(
            _knob(builder, at, 0, 1) if at in builder.levels else Knob(_name(at), choices=tuple(steps))
        )
    parents = _some(rng, range(count), count - (rng.random() < 0.3))
    signal = builder.effects(parents, int(rng.integers(1, 2 * count)), rng.uniform(0.1, 0.6))
    builder.add(
        parents, signal, rng.uniform(0.02, 0.15), _yield_link(rng) if rng.random() < 0.7 else _identity
    )
    rows = np.unique(
        rng.integers([len(knob.choices) for knob in knobs], size=(_MOST_CANDIDATES, count)), axis=0
    )
    table = {
        knob.name: [knob.choices[at] for at in column] for knob, column in zip(knobs, rows.T, strict=True)
    }
    problem = Problem(
        _name(count), "maximize", tuple(knobs), designed=True, candidates=Candidates.of_columns(table)
    )
    return _simulated_system(builder, problem, ())


def _some(rng: Generator, indices: Sequence[int], count: int | np.integer) -> list[int]:
    return sorted(indices[at] for at in rng.permutation(len(indices))[:count])


def _name(at: int) -> str:
    return f"v{at:02d}"


def _knob(builder: _ModelBuilder, at: int, low: float, high: float) -> Knob:
    if at in builder.levels:
        return Knob(_name(at), choices=tuple(f"label {label:02d}" for label in range(builder.levels[at])))
    return Knob(_name(at), low, high)


def _simulated_system(builder: _ModelBuilder, problem: Problem, hidden: Sequence[int]) -> SimulatedSystem:
    """Finish a system: shuffle its columns so that they reveal nothing, and at times add a limit."""
    rng, mechanisms = builder.rng, tuple(builder.mechanisms)
    shown = [at for at in rng.permutation(len(mechanisms)).tolist() if at not in hidden]
    names = tuple(map(_name, shown))
    measured = [
        at
        for at in shown
        if mechanisms[at].parents and _name(at) not in (problem.target, *problem.knob_names)
    ]
    if measured and rng.random() < 0.15:
        most = float(np.quantile(builder.pilot[measured[0]], rng.uniform(0.65, 0.9)))
        problem = replace(problem, limits=(Limit(_name(measured[0]), high=most),))

    def causes(at: int) -> set[int]:
        return set().union(*(causes(p) if p in hidden else {p} for p in mechanisms[at].parents))

    def simulate(values: NDArray, generator: Generator, count: int) -> NDArray:
        held = np.full((len(values), len(mechanisms)), np.nan)
        held[:, shown] = values
        return _propagate(mechanisms, held, generator, count)[..., shown]

    parents = np.isin(shown, list(causes(shown[names.index(problem.target)])))
    return SimulatedSystem(problem, names, parents, simulate)
