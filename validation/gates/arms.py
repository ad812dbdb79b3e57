"""What the gates share: their random systems, and paired arms of policies to compare.

An arm is one configuration, trained from several seeds. All arms use the same seeds, and are judged on the
same unseen systems and noise. The systems are built so that the choice of experiment matters enough to be
measured in a minute, and all have the same shapes, so that the gates share their compiled code.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from core.arrays import Array
from core.errors import InputError
from core.learning import advantages, engine, training
from core.learning.config import TrainConfig
from core.learning.types import Batch, Hyper, Metrics, Plan
from core.policy.aims import AIMS
from core.simulation.course import Course, Lesson, family_course, system_course
from core.simulation.evaluation import Outcomes
from core.systems.families import (
    Family,
    Form,
    Mechanisms,
    ParametricSimulator,
    random_task,
    signal,
    stack_tasks,
)
from core.systems.system import System
from core.systems.tasks import Task, take
from validation.ablation.runs import Tick as Tick
from validation.ablation.runs import Track

FOUND = 0.8  # an action with this share of the best gain counts as optimal
_POOR = 0.5  # and one with less than this share as poor

BANK_SIZE = 256
# Linear systems with several causes. Observation alone cannot tell their causes from their effects.
FAMILY = Family(5, 5, ("collider", "erdos_renyi", "scale_free"), ("linear",), settable=1, reach=(2.5, 4))
# With one knob a trial, a trial that is spent on the wrong knob teaches nothing.
ONE_KNOB = replace(FAMILY, set_sizes=(1,))

_SLOPE, _SHARPNESS, _INTERACTION = 1.3, 0.65, 0.4
_ROWS = 256
_TRAINING, _UNSEEN = 2, 3  # streams that `core.simulation.course` does not use

REPLICATES = 8


class Payments(NamedTuple):
    """The rewards that training gave, beside the actions' true gains. Each array is `[groups, members]`."""

    paid: Array  # the whole reward as the learner got it: scaled, clipped and weighted
    gains: Array  # the action's true gain
    best_seen: Array  # the highest true gain of its campaign before it
    for_gain: Array  # false where the campaign's aim gives optimization no weight


@partial(jax.jit, static_argnums=0)
def _payments_of(plan: Plan, hyper: Hyper, batch: Batch) -> Payments:
    assert batch.gains is not None and batch.best_seen is not None
    paid = advantages.contributions(hyper, batch).sum(-1)
    for_gain = advantages.state_weights(hyper, batch)[:, plan.arena.channels.index("optimization"), None] > 0
    parts = jnp.broadcast_arrays(paid, batch.gains, batch.best_seen[:, None], for_gain)
    return Payments(*(part.reshape(-1, plan.group_size) for part in parts))


def _joined(steps: Sequence[Payments]) -> Payments:
    return Payments(*(np.concatenate(parts) for parts in zip(*steps, strict=True)))


def return_wins(payments: Payments) -> Array:
    """Return how often revisiting the optimum earned more than a poor action, in each group with both.

    The optimum is the best gain that the group or its campaigns have met. An action revisits it if it comes
    near that gain without beating the best of its own campaign.
    """
    paid, gains, best_seen, for_gain = payments
    optimum = np.maximum(gains, best_seen).max(1, keepdims=True)
    returns = for_gain & (optimum > 0) & (gains >= FOUND * optimum) & (gains <= best_seen)
    poor = gains < _POOR * optimum - 1e-3
    groups = np.flatnonzero(returns.any(1) & poor.any(1))
    return np.array([np.mean(paid[at, returns[at], None] > paid[at, poor[at]]) for at in groups])


def _task_of_form(generator: np.random.Generator, family: Family, form: Form) -> Task:
    """Draw a linear system of `family`, and bend each edge unless `form` is linear.

    A bent edge is flat at the centre and steepens outwards, so observations show little of it and a bold
    experiment much. In an interacting system, the effect of a variable's first cause also depends on its
    second, and the target always has two.
    """
    task = random_task(generator, family, family.most)
    while form == "interacting" and task.parents.sum() < 2:
        task = random_task(generator, family, family.most)
    if form == "linear":
        return task
    slope = task.model.slope
    joint = (slope[:, 1] != 0) * np.abs(slope[:, :2]).mean(1) * generator.choice([-1, 1], len(slope))
    model = task.model._replace(
        slope=_SLOPE * slope,
        step=-_SLOPE * slope / _SHARPNESS,
        centre=np.zeros(slope.shape),
        sharpness=np.full(slope.shape, _SHARPNESS),
        product=(form == "interacting") * _INTERACTION * joint,
    )
    rows = model.offset[:, None] + model.noise[:, None] * generator.normal(size=(len(slope), _ROWS))
    for child in range(task.target + 1):
        rows[child] += signal(Mechanisms(*(field[child] for field in model)), rows[model.parents[child]])
    return task._replace(model=model, spread=rows[task.target].std())


def _bank(family: Family, forms: Sequence[Form], stream: int, seed: int, count: int) -> Task:
    generator = np.random.default_rng((stream, seed))
    return stack_tasks([_task_of_form(generator, family, forms[at % len(forms)]) for at in range(count)])


def course_of_forms(family: Family, forms: Sequence[Form], seed: int) -> Course:
    """Return a course whose systems cycle through `forms`, so system `n` has `forms[n % len(forms)]`."""
    lesson = Lesson("random", _bank(family, forms, _TRAINING, seed, BANK_SIZE), 1.0)
    return Course(ParametricSimulator(), (lesson,), partial(_bank, family, forms, _UNSEEN))


class Arm(NamedTuple):
    """The results of one configuration, with one entry for each training seed."""

    outcomes: tuple[Outcomes, ...]
    payments: tuple[Payments, ...] = ()

    def means(self, measure: Callable[[Outcomes], NDArray]) -> NDArray:
        return np.array([measure(outcomes).mean() for outcomes in self.outcomes])

    def on(self, systems: slice | NDArray) -> "Arm":
        """Keep only the given `systems` of each replicate."""
        return self._replace(outcomes=tuple(take(outcomes, systems) for outcomes in self.outcomes))

    def gain_over(self, other: "Arm", measure: Callable[[Outcomes], NDArray], sign: float = 1) -> NDArray:
        """Return each replicate's mean paired difference from `other`, on the systems that both played."""
        pairs = [(measure(a), measure(b)) for a, b in zip(self.outcomes, other.outcomes, strict=True)]
        return sign * np.array([np.mean(a[: len(b)] - b[: len(a)]) for a, b in pairs])


@dataclass(frozen=True, eq=False)
class Bench:
    """What all the arms of a gate share. Each replicate has its own training seed and unseen systems."""

    config: TrainConfig
    course: Course
    units: NDArray
    seeds: tuple[int, ...]
    step: engine.Step | None = None
    aim: float = AIMS["balanced"]

    def track(self, seed: int, size: int) -> Track:
        """Return a replicate's track. A smaller `size` gives the first campaigns of a larger one."""
        config, unseen = replace(self.config, seed=seed), self.course.unseen(seed, size)
        return Track(config, self.course, self.units, unseen, self.step, self.aim)

    def untrained(self, size: int, done: Callable[[str], None]) -> Arm:
        """Judge each replicate's untrained policy on `size` systems, calling `done` after each."""
        outcomes = []
        for seed in self.seeds:
            outcomes.append(self.track(seed, size).start(self.config))
            done("untrained")
        return Arm(tuple(outcomes))

    def trained(self, config: TrainConfig, size: int, done: Callable[[str], None]) -> Arm:
        """Train and judge each replicate, and keep what training paid for each action."""
        replicates = []
        for seed in self.seeds:
            params, payments = self._train(replace(config, seed=seed))
            replicates.append((self.track(seed, size).play(config, params), payments))
            done(str(config.weights))
        return Arm(*zip(*replicates, strict=True))

    def _train(self, config: TrainConfig) -> tuple[hk.Params, Payments]:
        state, payments = training.begin(config, self.course, self.units), []

        def audited(
            plan: Plan, hyper: Hyper, bank: Task, carry: engine.Carry
        ) -> tuple[engine.Carry, Metrics, Batch]:
            carry, metrics, batch = (self.step or engine.step)(plan, hyper, bank, carry)
            payments.append(_payments_of(plan, hyper, batch))
            return carry, metrics, batch

        for _ in range(config.steps):
            state = training.advance(config, self.course, state, audited)[0]
        return state.carry.learner.params, _joined(payments)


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
