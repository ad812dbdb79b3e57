"""A simulated system for a real campaign to run on, with the true value of any setting."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from core.acquisition.optimize import search
from core.errors import InputError, RunError
from core.history import History, empty_history
from core.priors import Effort
from core.problem import Problem, Setting
from core.space.sampling import random_points
from core.space.search_space import Space, build_space
from core.systems.system import System, solve

# Takes values `[settings, variables]` (NaN where not set), a generator and a count. Returns rows `[settings,
# count, variables]`, with the same noise for every setting.
Simulate = Callable[[NDArray, np.random.Generator, int], NDArray]

_DRAWS = 64
_SAMPLE = 256
_EFFORT = Effort(rounds=12, gradient_rounds=10, neighbours=30, draws=_SAMPLE)  # of the search for the optimum
_LEAST_SPAN = 0.5  # in standard deviations of the target
_VIOLATION_PENALTY = 0.5  # what breaking a limit costs, as a share of the possible gain


@dataclass(frozen=True, eq=False)
class SimulatedSystem:
    """A problem with its simulator. Values are encoded as in a `History`, so a label is its index."""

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
        """Turn points of the search space into values `[settings, variables]`, NaN where not set."""
        values = np.full((len(points), len(self.names)), np.nan)
        values[:, [self.names.index(knob.name) for knob in space.knobs]] = space.values(points)
        return values

    def values_of(self, settings: Sequence[Setting]) -> NDArray:
        """Turn settings by name into values `[settings, variables]`, NaN where not set."""
        encode = self.blank.encode
        return np.array([[encode(n, s[n]) if n in s else np.nan for n in self.names] for s in settings])

    def measure(self, values: NDArray, generator: np.random.Generator) -> NDArray:
        """Simulate one row for each setting, with independent noise."""
        return np.array([self.simulate(row[None], generator, 1)[0, 0] for row in values])

    def usual_rows(self, count: int, generator: np.random.Generator) -> tuple[NDArray, NDArray]:
        """Return rows to start from, and which cells were set.

        They are observations, or random experiments if the problem is designed.
        """
        if not self.problem.designed or not count:
            rows = self.simulate(np.full((1, len(self.names)), np.nan), generator, count)[0]
            return rows, np.zeros(rows.shape, bool)
        values = self.values_at(self.space, random_points(self.space, count, generator))
        return self.measure(values, generator), ~np.isnan(values)

    def expected(self, values: NDArray) -> tuple[NDArray, NDArray]:
        """Return each setting's expected target, signed so more is better, and if it meets the limits."""
        means = self.simulate(values, np.random.default_rng(0), _DRAWS).mean(1)
        kept = np.ones(len(means), bool)
        for limit in self.problem.limits:
            column = means[:, self.names.index(limit.name)]
            kept &= (limit.low <= column) & (column <= limit.high)
        return self.problem.goals[0].merit(means[:, self.target]), kept

    def share(self, merits: NDArray, kept: NDArray) -> NDArray:
        """Convert the result of `expected` to a share of the possible gain, which is 1 minus the regret.

        It is 0 at the mean of the usual rows and about 1 at the optimum. Breaking a limit is penalised.
        """
        shares = np.maximum((merits - self._usual) / self.span, -1)
        return np.where(kept, shares, np.minimum(shares, 0) - _VIOLATION_PENALTY)

    @cached_property
    def pilot(self) -> NDArray:
        """A fixed sample of the usual rows, which gives the target's baseline and scale."""
        return self.usual_rows(_SAMPLE if not self.problem.designed else _DRAWS, np.random.default_rng(1))[0]

    @cached_property
    def _usual(self) -> float:
        return float(self.problem.goals[0].merit(self.pilot[:, self.target].mean()))

    @cached_property
    def span(self) -> float:
        """The possible gain, found by a short search. Its floor keeps a flat system from magnifying noise."""
        space = self.space

        def merit(points: NDArray) -> NDArray:
            merits, kept = self.expected(self.values_at(space, points))
            return np.where(kept, merits - self._usual, 0)[:, None]

        every, starts = np.ones(len(space.knobs)), np.zeros((0, len(space.knobs)))
        found = search(space, merit, every, starts, [0], _EFFORT, np.random.default_rng(2))
        return float(max(found.mean.max(), _LEAST_SPAN * self.pilot[:, self.target].std()))


def from_equations(equations: System) -> SimulatedSystem:
    """Wrap a user's system of equations, and refuse one that training cannot use."""
    problem, names = equations.problem, equations.variables
    for name, stated in (("[objectives]", problem.objectives), ("`context`", problem.context)):
        if stated:
            raise InputError(f"Training cannot use a system with {name}. Leave that out for training.")
    parents = np.isin(names, list(equations.parents(problem.target)))
    system = SimulatedSystem(problem, names, parents, partial(_solved, equations))
    outcomes = system.pilot[:, system.target]
    if outcomes.std() <= 1e-9 * abs(outcomes.mean()):
        raise InputError(f"The target {problem.target!r} does not vary. Give it or its causes some noise.")
    return system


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
