"""The three kinds of world that training meets. They share no code with those of the benchmarks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from core.problem import Candidates, Knob, Limit, Problem
from core.served.random_mechanisms import Growth, identity, propagate, yield_link
from core.served.world import World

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
