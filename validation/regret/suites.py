"""The suites and their protocols."""

import hashlib
from dataclasses import dataclass

from pyrsistent import PMap, pmap

from core.policy.policies import is_rule
from core.systems.builtin import BUILTIN
from validation.regret.processes import kind_of, process_system
from validation.regret.random_systems import family_of, random_system
from validation.regret.worlds import Screen, Simulation

PROTOCOL_VERSION = 1  # Raise it when a change to the campaign or to a peer makes stored runs stale.

OURS = "pretrained"
RULES = ("greedy", "ucb", "random")
PEERS = ("botorch", "botorch-no-obs", "tpe")
REGRESSION = "regression"
STOCK_BOTORCH = "botorch-stock"  # Run on request, to see what the economies of `botorch` cost it.


@dataclass(frozen=True)
class Suite:
    """A protocol. Its figures are judged on no fewer than `systems` and `seeds`."""

    name: str
    observations: int
    trials: int
    systems: int
    seeds: int
    baselines: tuple[str, ...]

    def admits(self, method: str) -> bool:
        peer = "botorch" if method == STOCK_BOTORCH else method
        return method == OURS or is_rule(method) or peer in self.baselines


RANDOM = Suite("random", 100, 20, systems=64, seeds=3, baselines=PEERS)
STANDARD = Suite("standard", 200, 30, systems=1, seeds=20, baselines=PEERS)  # A figure for each system.
NETWORKS = Suite("networks", 200, 30, systems=12, seeds=3, baselines=(REGRESSION,))
ARYLATION = Suite("arylation", 0, 50, systems=1, seeds=20, baselines=("botorch", "tpe"))
PROCESSES = Suite("processes", 0, 30, systems=48, seeds=1, baselines=("botorch",))
SUITES: PMap[str, Suite] = pmap(
    {suite.name: suite for suite in (RANDOM, STANDARD, PROCESSES, NETWORKS, ARYLATION)}
)


@dataclass(frozen=True)
class Task:
    """One world under its suite's protocol. `group` is the family, or the network, that it belongs to."""

    suite: Suite
    name: str
    group: str
    world: Simulation | Screen
    generator_seed: int = 0

    @property
    def fingerprint(self) -> str:
        """A digest of everything that decides what a method meets."""
        problem = self.world.problem
        knobs = [(knob.name, knob.low, knob.high, knob.choices) for knob in problem.knobs]
        protocol = (PROTOCOL_VERSION, self.suite.observations, self.suite.trials)
        parts = (protocol, problem.target, problem.goal, problem.set_size, knobs, self.world.definition)
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def random_tasks(count: int = RANDOM.systems, seed: int = 0) -> tuple[Task, ...]:
    """The first `count` systems of the suite `seed`. The families take turns."""
    return tuple(
        Task(RANDOM, f"{seed}-{index}", family_of(index), Simulation(random_system(seed, index)), seed)
        for index in range(count)
    )


def process_tasks(count: int = PROCESSES.systems, seed: int = 0) -> tuple[Task, ...]:
    """The first `count` processes of the suite `seed`. The kinds take turns."""
    return tuple(
        Task(
            PROCESSES,
            f"process-{seed}-{index}",
            kind_of(index),
            Simulation(process_system(seed, index)),
            seed,
        )
        for index in range(count)
    )


def standard_tasks() -> tuple[Task, ...]:
    return tuple(
        Task(STANDARD, name, name, Simulation(BUILTIN[name])) for name in ("toy", "synthetic", "psa")
    )


def screen_task(screen: Screen) -> Task:
    return Task(ARYLATION, ARYLATION.name, ARYLATION.name, screen)
