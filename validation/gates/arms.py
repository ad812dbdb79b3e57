"""Paired arms: policies trained from the same seeds and judged on the same unseen systems and noise."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import haiku as hk
import numpy as np
from numpy.typing import NDArray

from core.errors import InputError
from core.learning import engine, training
from core.learning.config import TrainConfig
from core.learning.types import Batch, Hyper, Metrics, Plan
from core.policy.aims import AIMS
from core.rewards.weights import COMPONENTS, Weights
from core.simulation.course import Course, family_course, system_course
from core.simulation.evaluation import Outcomes, evaluate
from core.systems.system import System
from core.systems.tasks import Task, take
from validation.gates.forms import BANK_SIZE, FAMILY
from validation.gates.payments import Payments, joined, payments_of

REPLICATES = 8

# Called as each piece of work ends, with its name and how many pieces there are in all.
Tick = Callable[[str, int], None]


class Arm(NamedTuple):
    """One entry for each training seed."""

    outcomes: tuple[Outcomes, ...]
    shares: NDArray  # [replicates, components] of the learning signal
    payments: tuple[Payments, ...] = ()

    def means(self, measure: Callable[[Outcomes], NDArray]) -> NDArray:
        return np.array([measure(outcomes).mean() for outcomes in self.outcomes])

    def on(self, systems: slice | NDArray) -> "Arm":
        """The same policies, judged on some of each replicate's systems."""
        return self._replace(outcomes=tuple(take(outcomes, systems) for outcomes in self.outcomes))

    def gain_over(self, other: "Arm", measure: Callable[[Outcomes], NDArray], sign: float = 1) -> NDArray:
        """Paired differences, on the systems that both arms met."""
        pairs = [(measure(a), measure(b)) for a, b in zip(self.outcomes, other.outcomes, strict=True)]
        return sign * np.array([np.mean(a[: len(b)] - b[: len(a)]) for a, b in pairs])


@dataclass(frozen=True, eq=False)
class Bench:
    """What all the arms share. Each replicate has its own training seed and its own unseen systems."""

    config: TrainConfig
    course: Course
    units: NDArray
    seeds: tuple[int, ...]
    step: engine.Step | None = None
    aim: float = AIMS["balanced"]

    def train(self, weights: Weights, seed: int) -> tuple[hk.Params, NDArray]:
        """The trained policy, and each component's mean share of its learning signal."""
        return self._train(replace(self.config, weights=weights, seed=seed))[:2]

    def untrained(self, size: int, done: Callable[[str], None]) -> Arm:
        """Judged on `size` systems a replicate. `done` is called after each replicate."""
        outcomes = []
        for seed in self.seeds:
            start = training.untrained(replace(self.config, seed=seed), self.course).learner.params
            outcomes.append(self._play(start, seed, size))
            done("untrained")
        return Arm(tuple(outcomes), np.zeros((len(self.seeds), len(COMPONENTS))))

    def trained(self, config: TrainConfig, size: int, done: Callable[[str], None]) -> Arm:
        """`config` differs from the bench's only in what is paid."""
        replicates = []
        for seed in self.seeds:
            params, shares, payments = self._train(replace(config, seed=seed))
            replicates.append((self._play(params, seed, size), shares, payments))
            done(str(config.weights))
        outcomes, all_shares, all_payments = zip(*replicates, strict=True)
        return Arm(outcomes, np.array(all_shares), all_payments)

    def run(self, sizes: Mapping[Weights, int], tick: Tick) -> tuple[Arm, dict[Weights, Arm]]:
        """The untrained arm, and an arm for each weighting, judged on that many systems a replicate."""

        def done(name: str) -> None:
            tick(name, len(self.seeds) * (1 + len(sizes)))

        return self.untrained(max(sizes.values()), done), {
            weights: self.trained(replace(self.config, weights=weights), size, done)
            for weights, size in sizes.items()
        }

    def _train(self, config: TrainConfig) -> tuple[hk.Params, NDArray, Payments]:
        state, shares, payments = training.begin(config, self.course, self.units), [], []

        def audited(
            plan: Plan, hyper: Hyper, bank: Task, carry: engine.Carry
        ) -> tuple[engine.Carry, Metrics, Batch]:
            carry, metrics, batch = (self.step or engine.step)(plan, hyper, bank, carry)
            payments.append(payments_of(plan, hyper, batch))
            return carry, metrics, batch

        for _ in range(config.steps):
            state, metrics, _ = training.advance(config, self.course, state, audited)
            shares.append([metrics[f"share_{name}"] for name in COMPONENTS])
        return state.carry.learner.params, np.mean(shares, 0), joined(payments)

    def _play(self, params: hk.Params, seed: int, size: int) -> Outcomes:
        """A smaller `size` gives the first systems of a larger one, with the same noise."""
        config, bank = self.config, self.course.unseen(seed, size)
        arena, relative = training.arena_of(config, self.course), config.optimization_reward == "relative"
        return evaluate(arena, config.network, params, bank, seed, aim=self.aim, relative=relative)


def bench_of(
    config: TrainConfig, course: Course, replicates: int = REPLICATES, step: engine.Step | None = None
) -> Bench:
    if config.classifier == "llm":
        raise InputError("The gates never ask the llm classifier. Set classifier to local here.")
    seeds = np.random.SeedSequence(config.seed).generate_state(replicates).tolist()
    course = replace(course, unseen=cache(course.unseen))
    return Bench(config, course, training.calibrate(config, course, step), tuple(seeds), step)


def gate_course(config: TrainConfig, systems: Sequence[System]) -> Course:
    return system_course(systems) if systems else family_course(FAMILY, config.seed, BANK_SIZE)
