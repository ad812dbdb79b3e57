"""A system: a problem together with its structural equations, so that it can be simulated."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from types import ModuleType

import numpy as np
from numpy.typing import NDArray
from pyrsistent import pmap

from core.arrays import Array
from core.equations import Equation, evaluate, parse
from core.errors import InputError, RunError
from core.problem import Knob, Problem, Setting, Value


@dataclass(frozen=True)
class System:
    """A structural causal model. `equations` lists causes before their effects.

    With `parameters` it stands for a family of systems. Those are hidden, come first, and are drawn once for
    each `member`. The equations hold a knob's label as its index among the knob's choices.
    """

    problem: Problem
    equations: tuple[tuple[str, Equation], ...]
    hidden: frozenset[str] = frozenset()
    parameters: frozenset[str] = frozenset()

    @property
    def variables(self) -> tuple[str, ...]:
        """The visible variables, sorted by name so that their order reveals nothing of the graph."""
        return tuple(sorted(name for name, _ in self.equations if name not in self.hidden))

    def parents(self, name: str) -> frozenset[str]:
        """Return the visible direct causes of `name`, including those that act only through hidden ones."""
        causes: dict[str, frozenset[str]] = {}
        for variable, equation in self.equations:
            through = [causes[cause] for cause in equation.inputs & self.hidden]
            causes[variable] = (equation.inputs - self.hidden).union(*through)
        return causes[name]

    def ancestors(self, names: Iterable[str]) -> frozenset[str]:
        """Return the variables that have a path to any of `names`."""
        reached, causes = set(names), set[str]()
        for name, equation in reversed(self.equations):
            if name in reached | causes:
                causes |= equation.inputs
        return frozenset(causes)

    @property
    def labels(self) -> dict[str, tuple[Value, ...]]:
        """The choices of each knob that has labels."""
        return {knob.name: knob.choices for knob in self.problem.knobs if knob.categorical}

    def numbers(self, setting: Setting) -> dict[str, float]:
        """Return a setting as the equations hold it."""
        labels = self.labels
        return {name: float(labels[name].index(x) if name in labels else x) for name, x in setting.items()}


def build_system(
    problem: Problem,
    equations: Mapping[str, str],
    hidden: Iterable[str] = (),
    parameters: Mapping[str, str] = pmap(),
) -> System:
    """Parse and check equations and parameters, given in any order.

    A knob that has labels, or that every experiment sets, needs no equation: it is then uniformly random.
    """
    used = {*problem.outputs, *problem.knob_names, *problem.graph_names}
    used |= {*problem.context, *problem.results, *(bound.name for bound in problem.bounds)}
    used |= {name for pair in problem.errors for name in pair}
    used |= set() if problem.order is None else {problem.order}
    if clash := sorted(set(parameters) & {*equations, *used}):
        raise InputError(f"{clash[0]!r} is both a parameter and a variable; rename the parameter.")
    usual = {knob.name: _uniform(knob) for knob in problem.knobs if knob.categorical or problem.designed}
    parsed, unseen = _parsed(problem, {**usual, **equations, **parameters}), frozenset((*hidden, *parameters))
    for name in sorted(parameters):
        if read := sorted(parsed[name].inputs - set(parameters)):
            raise InputError(
                f"The parameter {name!r} is drawn once for a campaign, so it cannot use the variable "
                f"{read[0]!r}. Move it to [equations]."
            )
    if missing := sorted((used | unseen) - set(parsed)):
        raise InputError(f"{missing[0]!r} has no equation; add one under [equations].")
    if clash := sorted(used & unseen):
        raise InputError(f"{clash[0]!r} is hidden, so the problem cannot use it; remove it from `hidden`.")
    try:
        order = tuple(TopologicalSorter({n: sorted(e.inputs) for n, e in parsed.items()}).static_order())
    except CycleError as error:
        raise InputError(f"The equations form a cycle: {' -> '.join(error.args[1])}. Break it.") from error
    ordered = sorted(order, key=lambda name: name not in parameters)
    return System(problem, tuple((name, parsed[name]) for name in ordered), unseen, frozenset(parameters))


def _uniform(knob: Knob) -> str:
    return f"uniform({float(knob.low)!r}, {float(knob.high + knob.categorical)!r})"


def _parsed(problem: Problem, equations: Mapping[str, str]) -> dict[str, Equation]:
    labels = {knob.name: knob.choices for knob in problem.knobs if knob.categorical}
    parsed = {}
    for name, text in sorted(equations.items()):
        try:
            equation = parse(text).numbered(labels)
        except InputError as error:
            raise InputError(f"Equation for {name!r}: {error}.") from error
        if unknown := sorted(equation.inputs - set(equations)):
            raise InputError(f"Equation for {name!r} uses {unknown[0]!r}, which has no equation; add one.")
        parsed[name] = equation.as_index(len(labels[name])) if name in labels else equation
    return parsed


def draw_parameters(system: System, seed: int | tuple[int, ...] | None) -> dict[str, float]:
    """Draw the parameters of one member of a family. Without a seed, every draw takes its median."""
    generator, values = (
        np.random.default_rng(np.random.SeedSequence(seed or 0).spawn(1)[0]),
        dict[str, float](),
    )

    def draw(kind: str) -> float:
        return 0.5 * (kind == "uniform") if seed is None else getattr(generator, kind)()

    for name, equation in system.equations[: len(system.parameters)]:
        with np.errstate(all="ignore"):
            values[name] = float(evaluate(equation, values, draw, np))
        if not np.isfinite(values[name]):
            raise InputError(
                f"The parameter {name!r} came out as {values[name]}. Keep its functions within their domains."
            )
    return values


def member(system: System, seed: int | tuple[int, ...] | None) -> System:
    """Return the system of one campaign, in which each parameter is a hidden constant."""
    if not system.parameters:
        return system
    constants = tuple((name, parse(repr(value))) for name, value in draw_parameters(system, seed).items())
    return System(system.problem, constants + system.equations[len(constants) :], system.hidden)


def solve(
    system: System, draw: Callable[[str], Array], intervene: Callable[[str, Array], Array], xp: ModuleType
) -> dict[str, Array]:
    """Evaluate the equations in order. `intervene(name, natural)` may replace each variable's value.

    A set variable still consumes its random draws, so that two settings with the same seed share their noise.
    """
    values: dict[str, Array] = {}
    for name, equation in system.equations:
        values[name] = intervene(name, evaluate(equation, values, draw, xp))
    return values


def sample(system: System, setting: Setting, seed: int | tuple[int, ...], count: int) -> dict[str, NDArray]:
    """Draw `count` rows of the visible variables under the hard intervention `setting`."""
    if system.parameters:
        raise ValueError("A family has no rows of its own: sample a `member` of it.")
    if unknown := sorted(set(setting) - set(system.problem.knob_names)):
        raise InputError(
            f"{unknown[0]!r} is not a knob; the knobs are {', '.join(system.problem.knob_names)}."
        )
    generator, held = np.random.default_rng(seed), system.numbers(setting)
    with np.errstate(all="ignore"):
        values = solve(
            system,
            lambda kind: getattr(generator, kind)(size=count),
            lambda name, natural: np.broadcast_to(np.asarray(held.get(name, natural)), count),
            np,
        )
    for name, column in values.items():
        if not np.isfinite(column).all():
            raise RunError(
                f"The equation for {name!r} gave {column[~np.isfinite(column)][0]} with {dict(setting)} set. "
                "Keep its functions within their domains, or narrow the knobs' ranges."
            )
    return {name: values[name] for name in system.variables}


def measure(system: System, setting: Setting, seed: int | tuple[int, ...]) -> dict[str, Value]:
    """Draw one row as a user would record it, with labels as text."""
    labels, row = system.labels, sample(system, setting, seed, 1)
    return {name: labels[name][int(x)] if name in labels else float(x) for name, (x,) in row.items()}


def expected_target(system: System, setting: Setting, draws: int = 2**16) -> float:
    """Estimate E[target | do(setting)] by Monte Carlo, with the same noise for every setting."""
    return float(sample(system, setting, 0, draws)[system.problem.target].mean())
