"""A training run as a pure function of its configuration, its course and its state so far."""

import math
from collections.abc import Mapping
from dataclasses import astuple
from typing import NamedTuple

import jax
import numpy as np

from core.arrays import Array
from core.errors import RunError
from core.learning import collection, engine
from core.learning.algorithms import ALGORITHMS
from core.learning.config import TrainConfig, one_of
from core.learning.course import Course
from core.learning.descent import scheduled_rate
from core.learning.episodes import Arena
from core.learning.types import Batch, Hyper, Plan
from core.rewards import scale
from core.rewards.weights import CHANNELS


class TrainState(NamedTuple):
    """All that a run needs in order to go on exactly as if it had never stopped."""

    step: int  # steps done
    units: Array  # [channels] the common scale of the rewards
    rate_factor: float  # lowered by each rollback
    carry: engine.Carry


class DivergedError(RunError):
    """A reward, the loss or the gradient was NaN or infinite."""


def arena_of(config: TrainConfig, course: Course) -> Arena:
    return Arena(course.simulator, config.trials, config.fewest_observations, config.most_observations)


def plan_of(config: TrainConfig, course: Course) -> Plan:
    one_of("algorithm", config.algorithm, ALGORITHMS)
    campaigns = config.groups == "campaigns"
    arena = arena_of(config, course)
    return Plan(arena, config.network, config.algorithm, campaigns, config.group_size, config.batch_size)


def hyper_of(config: TrainConfig, units: Array, learning_rate: float) -> Hyper:
    given = {
        "weights": np.float32([*astuple(config.weights), config.final_weight]),
        "units": np.asarray(units, np.float32),
        "relative": np.bool_(config.optimization_reward == "relative"),
        "passes": np.int32(config.passes),
        "learning_rate": np.float32(learning_rate),
    }
    return Hyper(
        *(given[name] if name in given else np.float32(getattr(config, name)) for name in Hyper._fields)
    )


def untrained(config: TrainConfig, course: Course, stage: int = 0) -> engine.Carry:
    plan = plan_of(config, course)
    key, learner = engine.initial(plan, jax.random.key(config.seed))
    return engine.Carry(key, learner, collection.idle(plan, course.lessons[stage].bank))


def calibrate(config: TrainConfig, course: Course) -> Array:
    """The rewards' units, measured while the untrained policy plays one campaign's length."""
    plan, bank = plan_of(config, course), course.lessons[course.typical].bank
    carry, hyper = untrained(config, course, course.typical), hyper_of(config, np.ones(len(CHANNELS)), 0.0)
    spreads = []
    for _ in range(1 if plan.campaigns else config.trials):
        after, metrics, _ = engine.step(plan, hyper, bank, carry)
        carry = after._replace(learner=carry.learner)
        spreads.append([metrics[f"spread_{name}"] for name in CHANNELS])
    return np.asarray(scale.calibrate(np.mean(jax.device_get(spreads), 0)))


def begin(config: TrainConfig, course: Course, units: Array | None = None) -> TrainState:
    """The state before the first step. Arms of one comparison pass the same `units`."""
    return TrainState(
        0, calibrate(config, course) if units is None else units, 1.0, untrained(config, course)
    )


def advance(
    config: TrainConfig, course: Course, state: TrainState
) -> tuple[TrainState, dict[str, float], Batch]:
    """One step, with its metrics and the batch that it learned from. Raises `DivergedError`."""
    plan, stage = plan_of(config, course), course.stage_at(state.step, config.steps)
    bank, carry = course.lessons[stage].bank, state.carry
    if state.step and stage != course.stage_at(state.step - 1, config.steps):
        carry = carry._replace(running=collection.idle(plan, bank))
    rate = (
        config.learning_rate * state.rate_factor * scheduled_rate(config.schedule, state.step, config.steps)
    )
    carry, arrays, batch = engine.step(plan, hyper_of(config, state.units, rate), bank, carry)
    metrics = {"step": state.step + 1, "stage": stage + 1, "learning_rate": rate}
    metrics |= {name: float(value) for name, value in jax.device_get(arrays).items()}
    _check_finite(config, metrics)
    return state._replace(step=state.step + 1, carry=carry), metrics, batch


def _check_finite(config: TrainConfig, metrics: Mapping[str, float]) -> None:
    """Causes come before their consequences, so the first one that is named is the source."""
    paid = (*config.weights.enabled, *(("final",) if config.final_weight else ()))
    sources = [(f"reward_{name}", f"the {name} reward", "Check the systems' equations.") for name in paid]
    remedy = "Lower the learning rate, or check the systems' equations."
    sources += [("reward", "the weighted reward", "Lower the weights.")]
    sources += [("loss", "the loss", remedy), ("grad_norm", "the gradient", remedy)]
    for key, source, advice in sources:
        if not math.isfinite(metrics[key]):
            raise DivergedError(f"At step {metrics['step']}, {source} was {metrics[key]}. {advice}")
