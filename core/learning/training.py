"""A training run as pure functions of its settings, its systems and its state so far."""

import math
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from core.arrays import Array
from core.errors import InputError, RunError
from core.learning import engine, presets, steering
from core.learning.config import TrainConfig
from core.learning.sharding import to_host
from core.learning.types import Batch, Hyper, Plan
from core.rewards import components
from core.simulation.course import Course
from core.simulation.episodes import Arena

_CALIBRATION_GROUPS = 512


class TrainState(NamedTuple):
    """All that a run needs in order to go on exactly as if it had never stopped."""

    step: int  # steps done
    units: Array  # [channels] what each reward is divided by to put it on the common scale
    rate_factor: float  # multiplies the learning rate; each rollback lowers it
    carry: engine.Carry


class DivergedError(RunError):
    """A reward, the loss or the gradient was NaN or infinite."""


def arena_of(config: TrainConfig, course: Course) -> Arena:
    return Arena(
        course.simulator, config.trials, config.fewest_observations, config.most_observations, config.rewards
    )


def plan_of(config: TrainConfig, course: Course) -> Plan:
    presets.check(config)
    return Plan(
        arena_of(config, course),
        config.architecture,
        config.algorithm,
        config.groups == "campaigns",
        config.group_size,
        config.batch_size,
        config.population if "population" in config.plugins.algorithm(config.algorithm).options else 1,
        config.advantage,
        config.adaptive_groups,
        config.classifier,
        config.plugins,
    )


def hyper_of(config: TrainConfig, units: Array, learning_rate: float) -> Hyper:
    given = {
        "weights": np.array([*config.weights.values(), config.final_weight], np.float32),
        "units": np.asarray(units, np.float32),
        "aim_factors": components.aim_table(config.rewards),
        "relative": np.bool_(config.optimization_reward == "relative"),
        "passes": np.int32(config.passes),
        "learning_rate": np.float32(learning_rate),
        "members": np.int32(config.group_size),
    }
    return Hyper(
        *(given[name] if name in given else np.float32(getattr(config, name)) for name in Hyper._fields)
    )


def scheduled_power(schedule: str, first: float, last: float, step: int, steps: int) -> float:
    """Return the power of the diversity weights at `step`, counted from 0.

    It moves from `first` to `last`, except under the schedule "constant".
    """
    done = step / max(steps - 1, 1)
    moved = {"constant": 0.0, "linear": done, "cosine": (1 - math.cos(math.pi * done)) / 2}[schedule]
    return first + moved * (last - first)


def scheduled_rate(schedule: str, step: int, steps: int) -> float:
    """Return the learning rate at `step`, counted from 0, as a share of its peak.

    "cosine" warms up over the first twentieth of the run and then falls to a tenth.
    """
    if schedule == "constant":
        return 1.0
    return min(1.0, (step + 1) / (steps / 20)) * (0.55 + 0.45 * math.cos(math.pi * step / steps))


def untrained(config: TrainConfig, course: Course, stage: int = 0) -> engine.Carry:
    """Return the carry of a new run, with campaigns shaped for the curriculum's stage `stage`."""
    plan = plan_of(config, course)
    key, learner = engine.initial(plan, jax.random.key(config.seed))
    return engine.Carry(key, learner, engine.idle(plan, course.lessons[stage].bank), steering.initial(config))


def calibrate(config: TrainConfig, course: Course, step: engine.Step | None = None) -> Array:
    """Let the untrained policy play, and return the unit of each reward channel."""
    plan, bank = plan_of(config, course), course.lessons[course.typical].bank
    carry, hyper = (
        untrained(config, course, course.typical),
        hyper_of(config, np.ones(len(config.weights.channels)), 0.0),
    )
    # A run with the llm classifier uses the step in halves. Calibration reuses that compiled code, but asks
    # the classifier nothing.
    step = engine.step_in_halves if config.classifier == "llm" else step or engine.step
    carry, rewards, features = carry._replace(steering=None), [], []
    for _ in range(-(-_CALIBRATION_GROUPS // (plan.batch_size * (config.trials if plan.campaigns else 1)))):
        after, _, batch = step(plan, hyper, bank, carry)
        carry = after._replace(learner=carry.learner)
        candidates, actions, paid = to_host((batch.states.candidates, batch.actions, batch.rewards))
        chosen = np.take_along_axis(candidates, actions[..., None], 1)
        rewards.append(paid.reshape(-1, plan.group_size, len(config.weights.channels)))
        features.append(chosen.reshape(-1, plan.group_size, chosen.shape[2]))
    return components.calibrate(
        np.concatenate(rewards), np.concatenate(features), typical=config.advantage == "grpo"
    )


def begin(config: TrainConfig, course: Course, units: Array | None = None) -> TrainState:
    """Return the state before the first step. Runs that are to be compared should pass the same `units`."""
    return TrainState(
        0, calibrate(config, course) if units is None else units, 1.0, untrained(config, course)
    )


def advance(
    config: TrainConfig, course: Course, state: TrainState, step: engine.Step | None = None
) -> tuple[TrainState, dict[str, float], Batch]:
    """Take one step. Return the new state, the metrics and the batch, or raise `DivergedError`.

    `step` replaces `engine.step`. The batch may be spread over several processes: read it with `to_host`.
    """
    if config.loop == "served":
        raise InputError("Only `cbo train` and `cbo ablate` play the served loop. Set loop to compiled.")
    if config.classifier == "llm" and step is None:
        raise InputError("Only `cbo train` and `cbo ablate` ask the llm classifier. Set classifier to local.")
    plan, stage = plan_of(config, course), course.stage_at(state.step, config.steps)
    bank, carry = course.lessons[stage].bank, state.carry._replace(steering=None)
    if state.step and stage != course.stage_at(state.step - 1, config.steps):
        carry = carry._replace(running=engine.idle(plan, bank))
    rate = (
        config.learning_rate * state.rate_factor * scheduled_rate(config.schedule, state.step, config.steps)
    )
    hyper = _hyper_now(config, state, rate)
    carry, arrays, batch = (step or engine.step)(plan, hyper, bank, carry)
    metrics = {"step": state.step + 1, "stage": stage + 1, "learning_rate": rate}
    metrics["interventions"] = int(hyper.members) * plan.batch_size * (config.trials if plan.campaigns else 1)
    metrics |= {name: float(value) for name, value in jax.device_get(arrays).items()}
    check_finite(config, metrics)
    if state.carry.steering is not None:
        review = partial(steering.review, config, course, plan.arena, carry.learner.params, state.units)
        steered, metrics = steering.updated(config, state.carry.steering, metrics, review)
        carry = carry._replace(steering=steered)
    return state._replace(step=state.step + 1, carry=carry), metrics, batch


def _hyper_now(config: TrainConfig, state: TrainState, rate: float) -> Hyper:
    powers = (config.diversity_power, config.diversity_power_end)
    power = scheduled_power(config.diversity_schedule, *powers, state.step, config.steps)
    hyper = hyper_of(config, state.units, rate)._replace(diversity_power=np.float32(power))
    return hyper if state.carry.steering is None else steering.applied(config, state.carry.steering, hyper)


def check_finite(config: TrainConfig, metrics: Mapping[str, float]) -> None:
    """Raise `DivergedError` if a metric is not finite.

    Rewards are checked before the loss, and the loss before the gradient, so the message names the first
    cause.
    """
    paid = (*config.weights.enabled, *(("final",) if config.final_weight else ()))
    blame = config.plugins.blame
    sources = [
        (f"reward_{name}", f"the {name} reward", blame(f"reward {name}") or "Check the systems' equations.")
        for name in paid
    ]
    suspects = blame(f"network {config.network}", f"algorithm {config.algorithm}")
    remedy = f"Lower the learning rate, or check the systems' equations. {suspects}".rstrip()
    sources += [("reward", "the weighted reward", "Lower the weights.")]
    sources += [("loss", "the loss", remedy), ("grad_norm", "the gradient", remedy)]
    for key, source, advice in sources:
        if not math.isfinite(metrics[key]):
            raise DivergedError(f"At step {metrics['step']}, {source} was {metrics[key]}. {advice}")
