"""Linear Gaussian networks as tasks, with their exact optimum and two baselines based on least squares."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from pyrsistent import PMap, pmap

from core.errors import InputError
from core.history import History
from core.problem import Knob, Problem, Setting
from core.systems.system import System, build_system
from validation.regret.campaign import Choice, noise_seed
from validation.regret.simulators import Simulation
from validation.regret.suites import NETWORKS, Task
from validation.regret.truth import causes_of_target

REACH = 2.5  # Standard deviations on either side of a knob's mean.
SET_SIZE = 3
T_THRESHOLD = 3.0
TARGETS: PMap[str, tuple[str, ...]] = pmap(
    {
        "ecoli70": ("mopB", "b1583", "yaeM"),
        "magic-niab": ("YLD", "YR.FIELD", "FUS"),
        "magic-irri": ("YLD", "CHALK", "GW"),
        "arth150": ("677", "714", "331"),
    }
)


@dataclass(frozen=True)
class Node:
    """A variable equal to `intercept + sum(weight * parent)`, plus Gaussian noise with sd `noise`."""

    intercept: float
    parents: PMap[str, float]
    noise: float

    @property
    def equation(self) -> str:
        terms = "".join(f" + {weight!r} * `{parent}`" for parent, weight in sorted(self.parents.items()))
        return f"normal({self.intercept!r}{terms}, {self.noise!r})"


@dataclass(frozen=True)
class Network:
    """A linear Gaussian network, whose `nodes` list parents before their children."""

    nodes: tuple[tuple[str, Node], ...]

    def __post_init__(self) -> None:
        for place, (name, node) in enumerate(self.nodes):
            if late := sorted(set(node.parents) - set(self.names[:place])):
                raise InputError(f"list {late[0]!r} before its child {name!r}")
            if not np.isfinite([node.intercept, node.noise, *node.parents.values()]).all() or node.noise <= 0:
                raise InputError(f"give {name!r} finite numbers and a noise above 0")

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.nodes)

    @cached_property
    def effects(self) -> NDArray:
        """`effects[i, j]` is the total effect on variable i of adding 1 to variable j."""
        direct = np.array([[node.parents.get(name, 0.0) for name in self.names] for _, node in self.nodes])
        return np.linalg.inv(np.eye(len(direct)) - direct)

    @cached_property
    def means(self) -> NDArray:
        return self.effects @ [node.intercept for _, node in self.nodes]

    @cached_property
    def spreads(self) -> NDArray:
        """Each variable's marginal standard deviation."""
        return np.linalg.norm(self.effects * [node.noise for _, node in self.nodes], axis=1)

    def optimum(self, system: System) -> Setting:
        """The setting that maximises the expected target exactly.

        With T as `effects`, setting the variables S moves the target y at the rates T[y, S] T[S, S]^-1.
        """
        problem = system.problem
        causes = [self.names.index(name) for name in sorted(causes_of_target(system) - {problem.target})]
        best: tuple[float, Setting] = (0.0, {})
        for size in range(1, min(problem.set_size, len(causes)) + 1):
            sets = np.array(list(combinations(causes, size)))
            totals = self.effects[self.names.index(problem.target)][sets]
            rates = np.linalg.solve(self.effects[sets[:, None, :], sets[:, :, None]], totals[..., None])[
                ..., 0
            ]
            gains = (np.abs(rates) * self.spreads[sets]).sum(1)
            top = gains.argmax()
            if gains[top] > best[0]:
                best = gains[top], _extremes(problem, [self.names[index] for index in sets[top]], rates[top])
        return best[1]


def network_task(label: str, network: Network, target: str) -> Task:
    """The task of maximising `target`, with every other variable as a knob."""
    if target not in network.names or not dict(network.nodes)[target].parents:
        raise InputError(f"{target!r} is not a variable with parents; name another with --target")
    knobs = tuple(
        Knob(name, _round(mean - REACH * spread), _round(mean + REACH * spread))
        for name, mean, spread in zip(network.names, network.means, network.spreads, strict=True)
        if name != target
    )
    problem = Problem(target, "maximize", knobs, max_set_size=SET_SIZE)
    system = build_system(problem, {name: node.equation for name, node in network.nodes})
    return Task(NETWORKS, f"{label}/{target}", label, Simulation(system, network.optimum))


@dataclass(frozen=True)
class RegressionBaseline:
    """Regress the target on all knobs in the observations, and set the strongest to their limits."""

    problem: Problem
    seed: int

    def propose(self, history: History, trials_left: int) -> Choice:
        return self.conclude(history)

    def conclude(self, history: History) -> Choice:
        problem, names = self.problem, self.problem.knob_names
        slopes, scores = _regress(history, problem.target, names)
        reach = np.abs(slopes) * [knob.high - knob.low for knob in problem.knobs]
        chosen = np.argsort(-reach)[: problem.set_size]
        setting = _extremes(problem, [names[index] for index in chosen], problem.sign * slopes[chosen])
        return Choice(setting, parents=_significant(names, scores))


def parents_by_testing(task: Task, seed: int) -> Mapping[str, float]:
    """Give 1 to each true parent that a t test confirms, and 0 to the rest.

    The regression is on the true parents alone, with as many observations as a campaign has rows.
    """
    names = tuple(sorted(task.simulator.parents or ()))
    history = task.simulator.observe(task.suite.observations + task.suite.trials, noise_seed(task, seed))
    return _significant(names, _regress(history, task.simulator.problem.target, names)[1])


def _regress(history: History, target: str, names: tuple[str, ...]) -> tuple[NDArray, NDArray]:
    """Least-squares slopes and their t statistics, from the rows in which nothing was set."""
    rows = history.values[~history.was_set.any(1)]
    rows = rows - rows.mean(0)
    inputs, outputs = (
        rows[:, [history.names.index(name) for name in names]],
        rows[:, history.names.index(target)],
    )
    freedom = len(rows) - len(names) - 1
    if freedom < 1:
        raise InputError(f"{len(rows)} observations cannot fit {len(names)} slopes. Use a smaller network.")
    inverse = np.linalg.pinv(inputs)
    slopes = inverse @ outputs
    noise = np.linalg.norm(outputs - inputs @ slopes) / np.sqrt(freedom)
    return slopes, slopes / (noise * np.linalg.norm(inverse, axis=1))


def _significant(names: tuple[str, ...], scores: NDArray) -> dict[str, float]:
    return {name: float(abs(score) > T_THRESHOLD) for name, score in zip(names, scores, strict=True)}


def _extremes(problem: Problem, names: list[str], rates: NDArray) -> Setting:
    knobs = map(problem.knob, names)
    return {knob.name: knob.high if rate > 0 else knob.low for knob, rate in zip(knobs, rates, strict=True)}


def _round(value: float) -> float:
    """Drop the last digits, which vary with the linear algebra library and would change the task's digest."""
    return float(f"{value:.10g}")
