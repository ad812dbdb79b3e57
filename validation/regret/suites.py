"""The suites of the regret benchmark, their tasks, and the names of the methods that play them."""

import hashlib
from dataclasses import dataclass
from typing import get_args

from pyrsistent import PMap, pmap

from core.policy.aims import Aim
from core.policy.policies import is_rule
from core.systems.builtin import BUILTIN
from validation.regret.confounded import confounding_of, hidden_system
from validation.regret.generators import family_of, kind_of, process_system, random_system
from validation.regret.simulators import Screen, Simulation

PROTOCOL_VERSION = 1  # Raise it when a change to the campaign or to a peer makes stored runs stale.

REPORTED_SEED = 2026  # The generator seed of the reported results. Tune on any other.

OURS = "pretrained"
AIMED: PMap[str, Aim] = pmap({f"{OURS}:{aim}": aim for aim in get_args(Aim) if aim != "balanced"})
VARIED = "varied"  # `pretrained` under other priors.
TRIALS_ONLY = "trials-only"  # `pretrained` refitted to its own trials, with the observations thrown away.
RULES = ("greedy", "ucb", "random")
PEERS = ("botorch", "botorch-no-obs", "tpe")
REGRESSION = "regression"
STOCK_BOTORCH = "botorch-stock"  # At full effort, unlike the quicker `botorch`.
INFORMED_BOTORCH = "botorch-ancestors"  # The same, given only the ancestors of the target.

TOGETHER = "together"
# For each suite, and for the three together, the rule with the least regret on the tuning seeds.
TUNED_RULES: PMap[str, str] = pmap(
    {TOGETHER: "ucb:0.25", "random": "ucb:0.5", "processes": "ucb:0.25", "tables": "ucb:0.25"}
)

STANDARD_SYSTEMS = ("toy", "synthetic", "psa")
_OBSERVING_PEERS = (STOCK_BOTORCH, INFORMED_BOTORCH, "botorch-no-obs", "tpe")


def is_ours(method: str) -> bool:
    """Whether the method runs on this product's model."""
    return method in (OURS, VARIED, *AIMED) or is_rule(method)


def tuned_rules(suite: str) -> tuple[str, ...]:
    """The rules that the policy is compared with on a suite."""
    return (TUNED_RULES[TOGETHER], TUNED_RULES[suite]) if suite in TUNED_RULES else ()


@dataclass(frozen=True)
class Suite:
    """The protocol of a suite, with the number of `systems` and `seeds` in a default run.

    `baselines` are the peers that play it. They are slow, so by default they play only the first
    `peer_systems`, where that is given.
    """

    name: str
    observations: int
    trials: int
    systems: int
    seeds: int
    baselines: tuple[str, ...]
    peer_systems: int | None = None

    @property
    def usual_methods(self) -> tuple[str, ...]:
        if self.name == HIDDEN.name:
            return (OURS,)
        aimed = sorted(AIMED) if self.name == RANDOM.name else ()
        peers = (*self.baselines, *filter(self.admits, ["botorch"]))
        return tuple(dict.fromkeys((OURS, *aimed, *RULES, *tuned_rules(self.name), *peers)))

    def admits(self, method: str) -> bool:
        """Whether the method can play this suite. The two efforts of BoTorch can stand in for each other."""
        either = {"botorch", STOCK_BOTORCH}
        return is_ours(method) or not (either if method in either else {method}).isdisjoint(self.baselines)


RANDOM = Suite("random", 100, 20, systems=96, seeds=1, baselines=_OBSERVING_PEERS, peer_systems=32)
STANDARD = Suite("standard", 200, 30, systems=1, seeds=10, baselines=PEERS)  # Each system is scored apart.
NETWORKS = Suite("networks", 200, 30, systems=12, seeds=3, baselines=(REGRESSION,))
ARYLATION = Suite("arylation", 0, 50, systems=1, seeds=20, baselines=("botorch", "tpe"))
PROCESSES = Suite("processes", 0, 30, systems=48, seeds=1, baselines=(STOCK_BOTORCH,), peer_systems=24)
HIDDEN = Suite("hidden", 1000, 20, systems=96, seeds=1, baselines=())
SUITES: PMap[str, Suite] = pmap(
    {suite.name: suite for suite in (RANDOM, STANDARD, PROCESSES, HIDDEN, NETWORKS, ARYLATION)}
)


@dataclass(frozen=True)
class Task:
    """One simulator under its suite's protocol.

    `group` is the family or the network that it belongs to. In the `hidden` suite, `confounded_knob` is the
    knob that shares a hidden cause with the target.
    """

    suite: Suite
    name: str
    group: str
    simulator: Simulation | Screen
    generator_seed: int = 0
    confounded_knob: str | None = None

    @property
    def fingerprint(self) -> str:
        """A digest of everything that decides what a method meets, by which its campaigns are cached."""
        problem = self.simulator.problem
        knobs = [(knob.name, knob.low, knob.high, knob.choices) for knob in problem.knobs]
        protocol = (PROTOCOL_VERSION, self.suite.observations, self.suite.trials)
        parts = (protocol, problem.target, problem.goal, problem.set_size, knobs, self.simulator.definition)
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def random_tasks(count: int = RANDOM.systems, seed: int = 0) -> tuple[Task, ...]:
    """The first `count` random systems that the generator seed gives. The families take turns."""
    return tuple(
        Task(RANDOM, f"{seed}-{index}", family_of(index), Simulation(random_system(seed, index)), seed)
        for index in range(count)
    )


def process_tasks(count: int = PROCESSES.systems, seed: int = 0) -> tuple[Task, ...]:
    """The first `count` processes that the generator seed gives. The kinds take turns."""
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


def hidden_tasks(count: int = HIDDEN.systems, seed: int = 0) -> tuple[Task, ...]:
    """The first `count` systems with a hidden cause that the generator seed gives."""
    systems = (hidden_system(seed, index) for index in range(count))
    return tuple(
        Task(
            HIDDEN, f"hidden-{seed}-{index}", confounding_of(index), Simulation(each.system), seed, each.knob
        )
        for index, each in enumerate(systems)
    )


def standard_tasks() -> tuple[Task, ...]:
    return tuple(Task(STANDARD, name, name, Simulation(BUILTIN[name])) for name in STANDARD_SYSTEMS)


def screen_task(screen: Screen) -> Task:
    return Task(ARYLATION, ARYLATION.name, ARYLATION.name, screen)
