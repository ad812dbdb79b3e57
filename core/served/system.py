"""A simulated world for a real campaign, and what is true of its settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from core.errors import InputError, RunError
from core.history import History, empty_history
from core.problem import Problem, Setting
from core.space.sampling import random_points
from core.space.search_space import Space, build_space
from core.space.snapping import allowed_near
from core.systems.system import System, solve

# (values `[settings, variables]`, NaN if not set; generator; count) -> rows `[settings, count, variables]`.
# Every setting meets the same noise.
Simulate = Callable[[NDArray, np.random.Generator, int], NDArray]

_DRAWS = 64
_SAMPLE = 256
_CLIMBS = (0.2, 0.1, 0.04)  # as shares of the knobs' ranges
_LEAST_SPAN = 0.5  # in standard deviations of the target
_BREACH = 0.5  # what breaking a limit costs, as a share of the possible gain


@dataclass(frozen=True, eq=False)
class World:
    """Values are as a `History` holds them: a label is its index."""

    problem: Problem
    names: tuple[str, ...]
    parents: NDArray  # [variables] the target's direct causes
    simulate: Simulate

    @cached_property
    def blank(self) -> History:
        return empty_history(self.problem, self.names)

    @cached_property
    def space(self) -> Space:
        return build_space(self.problem, self.blank)

    @property
    def target(self) -> int:
        return self.names.index(self.problem.target)

    def values_at(self, space: Space, points: NDArray) -> NDArray:
        values = np.full((len(points), len(self.names)), np.nan)
        values[:, [self.names.index(knob.name) for knob in space.knobs]] = space.values(points)
        return values

    def values_of(self, settings: Sequence[Setting]) -> NDArray:
        encode = self.blank.encode
        return np.array([[encode(n, s[n]) if n in s else np.nan for n in self.names] for s in settings])

    def measure(self, values: NDArray, generator: np.random.Generator) -> NDArray:
        """One row for each setting, each with noise of its own."""
        return np.array([self.simulate(row[None], generator, 1)[0, 0] for row in values])

    def usual_rows(self, count: int, generator: np.random.Generator) -> tuple[NDArray, NDArray]:
        """Observations, or random experiments if every knob must be set; and which cells were set."""
        if not self.problem.designed or not count:
            rows = self.simulate(np.full((1, len(self.names)), np.nan), generator, count)[0]
            return rows, np.zeros(rows.shape, bool)
        values = self.values_at(self.space, random_points(self.space, count, generator))
        return self.measure(values, generator), ~np.isnan(values)

    def expected(self, values: NDArray) -> tuple[NDArray, NDArray]:
        """Each setting's merit, in the target's units, and whether it keeps the limits."""
        means = self.simulate(values, np.random.default_rng(0), _DRAWS).mean(1)
        kept = np.ones(len(means), bool)
        for limit in self.problem.limits:
            column = means[:, self.names.index(limit.name)]
            kept &= (limit.low <= column) & (column <= limit.high)
        return self.problem.goals[0].merit(means[:, self.target]), kept

    def share(self, merits: NDArray, kept: NDArray) -> NDArray:
        """Of the possible gain: 0 for the usual row and about 1 at the optimum. Regret is 1 less this."""
        shares = np.maximum((merits - self._usual) / self.span, -1)
        return np.where(kept, shares, np.minimum(shares, 0) - _BREACH)

    @cached_property
    def pilot(self) -> NDArray:
        return self.usual_rows(_SAMPLE if not self.problem.designed else _DRAWS, np.random.default_rng(1))[0]

    @cached_property
    def _usual(self) -> float:
        return float(self.problem.goals[0].merit(self.pilot[:, self.target].mean()))

    @cached_property
    def span(self) -> float:
        """The possible gain, by a short search. Its least value keeps a flat world from magnifying noise."""
        space, generator = self.space, np.random.default_rng(2)
        points = random_points(space, _SAMPLE, generator) if space.listed is None else space.listed
        for step in (*(_CLIMBS if space.listed is None else ()), 0):
            merits, kept = self.expected(self.values_at(space, points))
            best = points[np.lexsort([merits, kept])[-4:]]
            moves = step * space.ordered * generator.standard_normal((_SAMPLE // 8, *best.shape))
            points = np.vstack([best, allowed_near(space, np.vstack(best + moves))]) if step else best
        least = _LEAST_SPAN * self.pilot[:, self.target].std()
        return float(max(merits.max(where=kept, initial=-np.inf) - self._usual, least))


def system_world(system: System) -> World:
    problem, names = system.problem, system.variables
    for name, stated in (("[objectives]", problem.objectives), ("`context`", problem.context)):
        if stated:
            raise InputError(f"Training cannot use a system with {name}. Leave that out for training.")
    parents = np.isin(names, list(system.parents(problem.target)))
    world = World(problem, names, parents, partial(_solved, system))
    outcomes = world.pilot[:, world.target]
    if outcomes.std() <= 1e-9 * abs(outcomes.mean()):
        raise InputError(f"The target {problem.target!r} does not vary. Give it or its causes some noise.")
    return world


def _solved(system: System, values: NDArray, generator: np.random.Generator, count: int) -> NDArray:
    held = dict(zip(system.variables, values.T[..., None], strict=True))

    def intervene(name: str, natural: NDArray) -> NDArray:
        return np.where(np.isnan(held[name]), natural, held[name]) if name in held else natural

    with np.errstate(all="ignore"):
        solved = solve(system, lambda kind: getattr(generator, kind)(size=count), intervene, np)
    rows = np.stack([np.broadcast_to(solved[name], (len(values), count)) for name in system.variables], -1)
    for name in np.array(system.variables)[~np.isfinite(rows).all((0, 1))]:
        raise RunError(
            f"The equation for {str(name)!r} gave NaN or infinity. Keep its functions within their domains, "
            "or narrow the knobs' ranges."
        )
    return rows
