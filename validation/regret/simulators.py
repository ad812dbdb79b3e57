"""The simulators that benchmark campaigns experiment on: a system of equations, or a measured screen."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from pyrsistent import PMap, pmap

from core.errors import InputError
from core.history import History, empty_history
from core.problem import Knob, Problem, Setting, Value
from core.systems.system import System, measure, sample
from validation.regret.truth import Truth, causes_of_target, search_optimum

Seed = tuple[int, ...]


@dataclass(frozen=True)
class Simulation:
    """A system that answers each experiment with one draw. `optimum` finds its best setting."""

    system: System
    optimum: Callable[[System], Setting] = search_optimum

    @property
    def problem(self) -> Problem:
        return self.system.problem

    @property
    def ancestral_problem(self) -> Problem:
        """The problem without the knobs that have no path to the target."""
        causes = causes_of_target(self.system)
        return replace(self.problem, knobs=tuple(knob for knob in self.problem.knobs if knob.name in causes))

    @property
    def parents(self) -> frozenset[str] | None:
        """The true direct causes of the target."""
        return self.system.parents(self.problem.target)

    @property
    def definition(self) -> tuple[object, ...]:
        """Everything that identifies the system, for a task's fingerprint."""
        return sorted((name, equation.text) for name, equation in self.system.equations), sorted(
            self.system.hidden
        )

    @cached_property
    def _truth(self) -> Truth:
        return Truth(self.system)

    def observe(self, count: int, seed: Seed) -> History:
        names = tuple(sorted(self.system.variables, key=str.casefold))
        columns = sample(self.system, {}, seed, count)
        values = np.column_stack([columns[name] for name in names])
        return replace(
            empty_history(self.problem, names), values=values, was_set=np.zeros(values.shape, bool)
        )

    def measure(self, setting: Setting, seed: Seed) -> Mapping[str, Value]:
        return measure(self.system, setting, seed)

    def value(self, setting: Setting) -> float:
        """The true expected target under `setting`."""
        return self._truth.value(self.system.numbers(setting))

    def span(self) -> tuple[float, float]:
        """The expected target when doing nothing and at the optimum."""
        return self.value({}), self.value(self.optimum(self.system))


@dataclass(frozen=True)
class Screen:
    """A measured full factorial experiment. `results` holds the outcome of each combination of choices."""

    problem: Problem
    results: PMap[tuple[Value, ...], float]
    parents = None

    @property
    def ancestral_problem(self) -> Problem:
        """The whole problem, since the true graph of a screen is unknown."""
        return self.problem

    @property
    def definition(self) -> tuple[object, ...]:
        return tuple(sorted(self.results.items()))

    def observe(self, count: int, seed: Seed) -> History:
        """An empty history, since every row of a screen is an experiment."""
        names = sorted((*self.problem.knob_names, self.problem.target), key=str.casefold)
        return empty_history(self.problem, names)

    def measure(self, setting: Setting, seed: Seed) -> Mapping[str, Value]:
        return {self.problem.target: self.value(setting)}

    def value(self, setting: Setting) -> float:
        return self.results[tuple(setting[name] for name in self.problem.knob_names)]

    def span(self) -> tuple[float, float]:
        """The average result and the best result."""
        results = sorted(self.results.values())
        return float(np.mean(results)), results[-1]


def build_screen(target: str, factors: Mapping[str, Sequence[Value]], outcomes: Sequence[float]) -> Screen:
    """Build a screen that maximises `target`. Each combination of the factors must occur exactly once."""
    names = sorted(factors)
    knobs = tuple(Knob(name, choices=tuple(sorted(set(factors[name])))) for name in names)
    results = dict(zip(zip(*(factors[name] for name in names), strict=True), outcomes, strict=True))
    if len(results) < len(outcomes):
        raise InputError("a combination of choices occurs twice; keep one row for each")
    for combination in product(*(knob.choices for knob in knobs)):
        if combination not in results:
            raise InputError(
                f"no row has {dict(zip(names, combination, strict=True))}; give the whole screen"
            )
    if len(set(outcomes)) < 2:
        raise InputError(f"{target!r} never varies, so there is nothing to gain; give the whole screen")
    return Screen(Problem(target, "maximize", knobs, designed=True), pmap(results))
