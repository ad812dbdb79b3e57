"""The three kinds of world that training meets. They share no code with those of the benchmarks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import expit

from core.problem import Candidates, Knob, Limit, Problem
from core.served.system import World

# MERGED Random mechanisms on standard scores, and a causal model that is grown from them one
# MERGED variable at a time.


Curve = Callable[[NDArray], NDArray]
Signal = Callable[[Sequence[NDArray]], NDArray]  # of all the earlier variables
Noise = Callable[[Generator, int], NDArray]

_PILOT_ROWS = 512


def identity(z: NDArray) -> NDArray:
    return z


class Mechanism(NamedTuple):
    """variable = link(signal + noise)"""

    parents: tuple[int, ...]
    signal: Signal
    noise: Noise
    link: Curve = identity


def propagate(mechanisms: Sequence[Mechanism], values: NDArray, generator: Generator, count: int) -> NDArray:
    """Rows `[settings, count, variables]` under `values`, which are NaN where a variable is not set."""
    columns: list[NDArray] = []
    for mechanism, held in zip(mechanisms, values.T[..., None], strict=True):
        natural = mechanism.link(mechanism.signal(columns) + mechanism.noise(generator, count))
        columns.append(np.where(np.isnan(held), natural, held))
    return np.stack(columns, -1)


def random_curve(rng: Generator) -> Curve:
    """Straight, saturating, with a threshold, with a peak, or a draw of a smooth process."""
    centre, width, side = rng.normal(0, 0.7), rng.uniform(0.7, 2.2), rng.choice((-1, 1))
    waves = list(zip(rng.normal(0, 1 / width, 3), rng.uniform(0, 2 * np.pi, 3), strict=True))
    curves: tuple[Curve, ...] = (
        identity,
        identity,
        lambda z: np.arctan(2 * (z - centre) / width),
        lambda z: np.hypot(z - centre, 0.5) + side * z,
        lambda z: 1 / (1 + ((z - centre) / width) ** 2),
        lambda z: np.hypot(z - centre, width),
        lambda z: sum((np.cos(frequency * z + phase) for frequency, phase in waves), 0 * z),
    )
    return curves[rng.integers(len(curves))]


def label_effects(rng: Generator, levels: int) -> Curve:
    """Heavy-tailed, or else mostly alike with a few that stand out."""
    effects = rng.standard_t(5, levels) if rng.random() < 0.6 else rng.exponential(size=levels)
    return lambda labels: effects[labels.astype(int)]


@dataclass(eq=False)
class Growth:
    """A pilot sample grows with the model, so that every term can be given a known size."""

    rng: Generator
    mechanisms: list[Mechanism] = field(default_factory=list)
    pilot: list[NDArray] = field(default_factory=list)
    levels: dict[int, int] = field(default_factory=dict)

    def add_label(self, levels: int) -> None:
        self.levels[len(self.pilot)] = levels
        self._add(Mechanism((), lambda _: np.zeros(1), lambda g, n: g.integers(levels, size=n)))

    def add_uniform(self) -> None:
        self._add(Mechanism((), lambda _: np.zeros(1), lambda g, n: g.uniform(-(3**0.5), 3**0.5, n)))

    def add(self, parents: Sequence[int], signal: Signal, noise: float, link: Curve = identity) -> None:
        """`noise` is the share of the standard deviation that the `signal` leaves."""
        sd, freedom = noise if parents else 1.0, self.rng.choice((4, 100, 100, 100))
        scaled = self._sized(signal, np.sqrt(1 - sd**2))
        sd *= np.sqrt(1 - 2 / freedom)
        self._add(Mechanism(tuple(parents), scaled, lambda g, n: sd * g.standard_t(freedom, n), link))

    def effects(self, parents: Sequence[int], pairs: int = 0, roughness: float = 0.0) -> Signal:
        """An effect of each parent, some products of two, and a part that no smooth model explains."""
        rng = self.rng
        terms = [self._sized(self._effect(at), rng.lognormal(0, 0.5) * rng.choice((-1, 1))) for at in parents]
        for _ in range(pairs * (len(parents) > 1)):
            pair = [self._sized(self._effect(at), 1) for at in rng.choice(parents, 2, replace=False)]
            terms.append(self._sized(_product(*pair), rng.normal(0, 0.9)))
        smooth = self._sized(_total(terms), 1)
        weights = list(zip(parents, rng.normal(0, 50, len(parents)), strict=True))
        rough = self._sized(lambda columns: np.sin(sum(w * columns[at] for at, w in weights)), roughness)
        return _total([smooth, rough]) if roughness else smooth

    def peak(self, parents: Sequence[int]) -> Signal:
        """Falls with the distance from the values of one pilot row, each parent at a rate of its own."""
        scores = [self._sized(self._effect(at, identity), 1) for at in parents]
        ideal = [0.8 * score(self.pilot)[0] for score in scores]
        rates, power = self.rng.lognormal(-1, 0.5, len(scores)), self.rng.uniform(0, 2)

        def height(columns: Sequence[NDArray]) -> NDArray:
            parts = zip(scores, ideal, rates, strict=True)
            return (1 + sum(rate * (score(columns) - best) ** 2 for score, best, rate in parts)) ** -power

        return height

    def _effect(self, at: int, curve: Curve | None = None) -> Signal:
        of = (
            label_effects(self.rng, self.levels[at]) if at in self.levels else curve or random_curve(self.rng)
        )
        return lambda columns: of(columns[at])

    def _sized(self, signal: Signal, sd: float) -> Signal:
        values = np.asarray(signal(self.pilot))
        centre, factor = values.mean(), sd / (values.std() or 1)
        return lambda columns: factor * (signal(columns) - centre)

    def _add(self, mechanism: Mechanism) -> None:
        self.mechanisms.append(mechanism)
        self.pilot.append(
            mechanism.link(mechanism.signal(self.pilot) + mechanism.noise(self.rng, _PILOT_ROWS))
        )


def _total(terms: Sequence[Signal]) -> Signal:
    return lambda columns: reduce(np.add, (term(columns) for term in terms), np.zeros(1))


def _product(first: Signal, second: Signal) -> Signal:
    return lambda columns: np.tanh(first(columns) / 2) * np.tanh(second(columns) / 2)


def yield_link(rng: Generator) -> Curve:
    """Between 0 and 100, and usually nearer 0."""
    slope, centre = rng.uniform(0.7, 2.2), rng.uniform(-0.3, 1.2)
    return lambda z: 100 * expit(slope * (z - centre))


# MERGED The three kinds of world that training meets. They share no code with those of the benchmarks.


MOST_VARIABLES = 14
_MOST_CANDIDATES = 700


def observed_world(rng: Generator) -> World:
    """Most variables can be set or left alone. Some follow the target, and a cause may be hidden."""
    growth, size = Growth(rng), int(rng.integers(4, MOST_VARIABLES))
    hidden, target = int(rng.random() < 0.25), size - 1 - int(rng.integers(0, min(4, size - 3)))
    for at in range(size + hidden):
        is_target = at == target + hidden
        count = rng.integers(2, 5) if is_target else rng.choice(4, p=(0.25, 0.35, 0.3, 0.1))
        parents = _some(rng, range(hidden, at), count)
        parents += [0] * bool(hidden and at and (is_target or rng.random() < 0.25))
        parents += [target + hidden] * bool(at > target + hidden and rng.random() < 0.6)
        parents = sorted(set(parents))
        if at >= hidden and not parents and rng.random() < 0.15:
            growth.add_label(int(rng.integers(2, 7)))
        else:
            noise = rng.uniform(0.15, 0.7) if is_target else rng.uniform(0.35, 0.85)
            growth.add(parents, growth.effects(parents, int(rng.integers(3)) * (rng.random() < 0.4)), noise)
    target += hidden
    others = [at for at in range(hidden, size + hidden) if at != target]
    lever = next(at for at in growth.mechanisms[target].parents if at >= hidden)
    places = sorted({lever, *_some(rng, others, round(rng.uniform(0.4, 0.9) * len(others)))})
    costs = rng.lognormal(0, 0.7, len(places)) if rng.random() < 0.2 else np.ones(len(places))
    knobs = [
        replace(_knob(growth, at, -rng.uniform(1.5, 3.2), rng.uniform(1.5, 3.2)), cost=float(cost))
        for at, cost in zip(places, costs, strict=True)
    ]
    most = int(rng.integers(1, 4)) if rng.random() < 0.2 else None
    problem = Problem(_name(target), "maximize", tuple(knobs), most)
    return _world(growth, problem, range(hidden))


def designed_world(rng: Generator) -> World:
    """Every knob is always set. They act on the target directly, or through intermediates."""
    growth, count = Growth(rng), int(rng.integers(2, 10))
    for _ in range(count):
        growth.add_label(int(rng.integers(2, 7))) if rng.random() < 0.1 else growth.add_uniform()
    stages = int(rng.integers(2, 5)) * bool(count > 3 and rng.random() < 0.7)
    for at in range(count, count + stages):
        parents = _some(rng, range(at if rng.random() < 0.3 else count), rng.integers(2, 4))
        growth.add(parents, growth.effects(parents, 1), rng.uniform(0.02, 0.2))
    parents = list(range(count, count + stages)) or _some(rng, range(count), rng.integers(2, 7))
    signal = growth.peak(parents) if rng.random() < 0.65 else growth.effects(parents, int(rng.integers(3)))
    growth.add(parents, signal, float(np.exp(rng.uniform(np.log(0.03), np.log(0.4)))))
    knobs = tuple(_knob(growth, at, -(3**0.5), 3**0.5) for at in range(count))
    hidden = _some(rng, range(count, count + stages), rng.choice((0, 1, stages)))
    return _world(growth, Problem(_name(count + stages), "maximize", knobs, designed=True), hidden)


def screening_world(rng: Generator) -> World:
    """A finite table of labels and levels, such as a reaction screen, in which no setting is run twice."""
    growth, count, labelled = Growth(rng), int(rng.integers(4, 7)), rng.choice((0, 0.6, 0.8, 1))
    knobs = []
    for at in range(count):
        levels = int(np.exp(rng.uniform(np.log(3), np.log(16))))
        growth.add_label(levels) if rng.random() < labelled else growth.add_uniform()
        steps = np.linspace(-(3**0.5), 3**0.5, levels).round(3).tolist()
        knobs.append(
            _knob(growth, at, 0, 1) if at in growth.levels else Knob(_name(at), choices=tuple(steps))
        )
    parents = _some(rng, range(count), count - (rng.random() < 0.3))
    signal = growth.effects(parents, int(rng.integers(1, 2 * count)), rng.uniform(0.1, 0.6))
    growth.add(parents, signal, rng.uniform(0.02, 0.15), yield_link(rng) if rng.random() < 0.7 else identity)
    rows = np.unique(
        rng.integers([len(knob.choices) for knob in knobs], size=(_MOST_CANDIDATES, count)), axis=0
    )
    table = {
        knob.name: [knob.choices[at] for at in column] for knob, column in zip(knobs, rows.T, strict=True)
    }
    problem = Problem(
        _name(count), "maximize", tuple(knobs), designed=True, candidates=Candidates.of_columns(table)
    )
    return _world(growth, problem, ())


def _some(rng: Generator, places: Sequence[int], count: int | np.integer) -> list[int]:
    return sorted(places[at] for at in rng.permutation(len(places))[:count])


def _name(at: int) -> str:
    return f"v{at:02d}"


def _knob(growth: Growth, at: int, low: float, high: float) -> Knob:
    if at in growth.levels:
        return Knob(_name(at), choices=tuple(f"label {label:02d}" for label in range(growth.levels[at])))
    return Knob(_name(at), low, high)


def _world(growth: Growth, problem: Problem, hidden: Sequence[int]) -> World:
    """Shown in a random order, so that the columns tell nothing of the graph. Some get a limit."""
    rng, mechanisms = growth.rng, tuple(growth.mechanisms)
    shown = [at for at in rng.permutation(len(mechanisms)).tolist() if at not in hidden]
    names = tuple(map(_name, shown))
    measured = [
        at
        for at in shown
        if mechanisms[at].parents and _name(at) not in (problem.target, *problem.knob_names)
    ]
    if measured and rng.random() < 0.15:
        most = float(np.quantile(growth.pilot[measured[0]], rng.uniform(0.65, 0.9)))
        problem = replace(problem, limits=(Limit(_name(measured[0]), high=most),))

    def causes(at: int) -> set[int]:
        return set().union(*(causes(p) if p in hidden else {p} for p in mechanisms[at].parents))

    def simulate(values: NDArray, generator: Generator, count: int) -> NDArray:
        held = np.full((len(values), len(mechanisms)), np.nan)
        held[:, shown] = values
        return propagate(mechanisms, held, generator, count)[..., shown]

    parents = np.isin(shown, list(causes(shown[names.index(problem.target)])))
    return World(problem, names, parents, simulate)
