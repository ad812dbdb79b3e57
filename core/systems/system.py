"""A system: a problem together with its structural equations, so that it can be simulated."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from types import ModuleType

import numpy as np
from numpy.typing import NDArray

from core.arrays import Array
from core.equations import Equation, evaluate, parse
from core.errors import InputError, RunError
from core.problem import Problem, Setting


@dataclass(frozen=True)
class System:
    """A structural causal model. `equations` lists causes before their effects."""

    problem: Problem
    equations: tuple[tuple[str, Equation], ...]
    hidden: frozenset[str] = frozenset()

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


def build_system(problem: Problem, equations: Mapping[str, str], hidden: Iterable[str] = ()) -> System:
    """Parse and check equations given in any order."""
    parsed: dict[str, Equation] = {}
    for name, text in sorted(equations.items()):
        try:
            parsed[name] = parse(text)
        except InputError as error:
            raise InputError(f"Equation for {name!r}: {error}.") from error
        if unknown := sorted(parsed[name].inputs - set(equations)):
            raise InputError(f"Equation for {name!r} uses {unknown[0]!r}, which has no equation; add one.")
    unseen = frozenset(hidden)
    used = {*problem.outputs, *problem.knob_names, *problem.graph_names}
    used |= {*problem.context, *problem.results, *(bound.name for bound in problem.bounds)}
    used |= {name for pair in problem.errors for name in pair}
    used |= set() if problem.order is None else {problem.order}
    if missing := sorted((used | unseen) - set(parsed)):
        raise InputError(f"{missing[0]!r} has no equation; add one under [equations].")
    if clash := sorted(used & unseen):
        raise InputError(f"{clash[0]!r} is hidden, so the problem cannot use it; remove it from `hidden`.")
    for knob in problem.knobs:
        if knob.categorical:
            raise InputError(f"Knob {knob.name!r} has text choices, but equations need numbers; number them.")
    try:
        order = tuple(TopologicalSorter({n: sorted(e.inputs) for n, e in parsed.items()}).static_order())
    except CycleError as error:
        raise InputError(f"The equations form a cycle: {' -> '.join(error.args[1])}. Break it.") from error
    return System(problem, tuple((name, parsed[name]) for name in order), unseen)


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
    if unknown := sorted(set(setting) - set(system.problem.knob_names)):
        raise InputError(
            f"{unknown[0]!r} is not a knob; the knobs are {', '.join(system.problem.knob_names)}."
        )
    generator = np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        values = solve(
            system,
            lambda kind: getattr(generator, kind)(size=count),
            lambda name, natural: np.broadcast_to(
                float(setting[name]) if name in setting else natural, count
            ),
            np,
        )
    for name, column in values.items():
        if not np.isfinite(column).all():
            raise RunError(
                f"The equation for {name!r} gave {column[~np.isfinite(column)][0]} with {dict(setting)} set. "
                "Keep its functions within their domains, or narrow the knobs' ranges."
            )
    return {name: values[name] for name in system.variables}


def expected_target(system: System, setting: Setting, draws: int = 2**16) -> float:
    """Estimate E[target | do(setting)] by Monte Carlo, with the same noise for every setting."""
    return float(sample(system, setting, 0, draws)[system.problem.target].mean())
