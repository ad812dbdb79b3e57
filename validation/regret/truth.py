"""The true expected target of a system under any setting, and the search for its best setting."""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import optimize, stats

from core.equations import Equation, evaluate
from core.problem import Setting
from core.systems.system import System

DRAWS = 2**13
_SCREENING_DRAWS = 2**7
_POINTS_A_KNOB = 2**7
_REFINING_DRAWS = 2**10
_REFINED_SETS = 8
_STARTS_A_SET = 4
_STARTS_WHEN_DESIGNED = 12  # There is only one set.
_NOISE = {"normal": stats.norm, "uniform": stats.uniform, "laplace": stats.laplace}


def causes_of_target(system: System, fixed: frozenset[str] = frozenset()) -> frozenset[str]:
    """The target and its ancestors, in the graph without the edges into the `fixed` variables."""
    reached = {system.problem.target}
    for name, equation in reversed(system.equations):
        if name in reached and name not in fixed:
            reached |= equation.inputs
    return frozenset(reached)


class Truth:
    """Expectations by quasi-Monte Carlo. Every setting uses the same draws, so differences are precise."""

    def __init__(self, system: System, draws: int = DRAWS) -> None:
        self.system = system
        causes = causes_of_target(system)
        self._equations = tuple((name, equation) for name, equation in system.equations if name in causes)
        count = sum(len(equation.draws) for _, equation in self._equations)
        cube = stats.qmc.Sobol(max(count, 1), seed=0).random(draws)
        columns = iter(cube.T.clip(1e-12, 1 - 1e-12))
        self._noise = {
            name: tuple(_NOISE[kind].ppf(next(columns)) for kind in equation.draws)
            for name, equation in self._equations
        }

    def values(self, settings: Mapping[str, ArrayLike]) -> NDArray[np.float64]:
        """E[target | do(setting)] for several settings of the same knobs, given as an array for each."""
        values = {name: np.asarray(column, dtype=float)[..., None] for name, column in settings.items()}
        needed = causes_of_target(self.system, frozenset(settings)) - set(settings)
        for name, equation in self._equations:
            if name in needed:
                values[name] = self._evaluate(name, equation, values)
        return np.atleast_1d(values[self.system.problem.target]).mean(-1)

    def value(self, setting: Setting) -> float:
        return float(self.values(setting))

    def _evaluate(self, name: str, equation: Equation, values: Mapping[str, NDArray]) -> NDArray:
        noise = iter(self._noise[name])
        return evaluate(equation, values, lambda _: next(noise), np)


def search_optimum(system: System) -> Setting:
    """Find the best setting: screen every useful set of knobs, then refine the best points by gradient."""
    coarse, fine, exact = Truth(system, _SCREENING_DRAWS), Truth(system, _REFINING_DRAWS), Truth(system)
    count = _STARTS_WHEN_DESIGNED if system.problem.designed else _STARTS_A_SET
    screened = sorted(
        (_screen(coarse, names, count) for names in _useful_sets(system)), key=lambda pair: -pair[0]
    )
    climbed = [_climb(fine, start) for _, starts in screened[:_REFINED_SETS] for start in starts]
    best = max([{}, *climbed], key=lambda setting: system.problem.sign * exact.value(setting))
    return _climb(exact, best) if best else best


def _useful_sets(system: System) -> Iterator[tuple[str, ...]]:
    """The allowed sets of knobs in which the others do not block any knob's path to the target."""
    if system.problem.designed:
        yield system.problem.knob_names
        return
    knobs = sorted(causes_of_target(system).intersection(system.problem.knob_names))
    for size in range(1, min(system.problem.set_size, len(knobs)) + 1):
        for names in combinations(knobs, size):
            if causes_of_target(system, frozenset(names)).issuperset(names):
                yield names


def _ranges(system: System, names: tuple[str, ...]) -> tuple[NDArray, NDArray]:
    knobs = [system.problem.knob(name) for name in names]
    return np.array([knob.low for knob in knobs], float), np.array([knob.high for knob in knobs], float)


def _screen(truth: Truth, names: tuple[str, ...], count: int) -> tuple[float, list[Setting]]:
    """Return the best score among quasi-random settings of `names`, and the `count` best settings."""
    low, high = _ranges(truth.system, names)
    cube = stats.qmc.Sobol(len(names), seed=0).random(_POINTS_A_KNOB << (len(names) - 1).bit_length())
    points = low + (high - low) * (1.3 * cube - 0.15).clip(0, 1)  # Optima often lie on the faces of the box.
    scores = truth.system.problem.sign * truth.values(dict(zip(names, points.T, strict=True)))
    best = points[np.argsort(-scores)[:count]]
    return float(scores.max()), [dict(zip(names, point.tolist(), strict=True)) for point in best]


def _climb(truth: Truth, start: Setting) -> Setting:
    names, step = tuple(start), 1e-6
    low, high = _ranges(truth.system, names)
    probes = np.vstack([np.zeros(len(names)), step * np.eye(len(names))])
    origin = truth.value(start)
    unit = truth.system.problem.sign * (abs(origin - truth.value({})) or 1.0)

    def loss_and_slope(point: NDArray) -> tuple[float, NDArray]:
        columns = (low + (high - low) * (point + probes)).T
        losses = (origin - truth.values(dict(zip(names, columns, strict=True)))) / unit
        return losses[0], (losses[1:] - losses[0]) / step

    first = (np.array(list(start.values()), float) - low) / (high - low)
    found = optimize.minimize(
        loss_and_slope, first, jac=True, bounds=[(0, 1)] * len(names), options={"maxfun": 60}
    )
    return dict(zip(names, (low + (high - low) * found.x).clip(low, high).tolist(), strict=True))
