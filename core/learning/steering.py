"""Settings that adapt during a run: the group size (`adaptive_groups`) and the weights (`learn_weights`)."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import haiku as hk
import jax
import numpy as np
from numpy.typing import NDArray

from core.learning.config import TrainConfig
from core.learning.types import Hyper
from core.simulation import evaluation
from core.simulation.course import Course
from core.simulation.episodes import Arena

WIDEST_TILT = math.log(2)
_TILT_RATE = 0.25
_MEMORY = 0.8


class Steering(NamedTuple):
    """The state from which the adaptive settings follow."""

    variance: NDArray  # a moving average of the variance of the returns within groups
    peak: NDArray  # the highest that average has been; 0 before the first step
    tilts: NDArray  # [components] the log of the factor that multiplies each configured weight


def initial(config: TrainConfig) -> Steering | None:
    if not (config.adaptive_groups or config.learn_weights):
        return None
    return Steering(
        np.zeros((), np.float32), np.zeros((), np.float32), np.zeros(len(config.weights), np.float32)
    )


def group_size(config: TrainConfig, steering: Steering) -> int:
    """Return a size proportional to the variance, which keeps the standard error of a group's mean steady."""
    share = steering.variance / steering.peak if steering.peak > 0 else 1
    return max(math.ceil(share * config.group_size), config.smallest_group)


def learned_weights(weights: NDArray, tilts: NDArray) -> NDArray:
    """Multiply the weights by exp(`tilts`), and rescale them to their old sum. A weight of 0 stays 0."""
    tilted = weights * np.exp(tilts)
    return tilted * weights.sum() / tilted.sum()


def tilted(weights: NDArray, tilts: NDArray, progress: NDArray) -> NDArray:
    """Return new tilts that move weight to the components with the least `progress`.

    This follows group DRO (Sagawa et al. 2020). The tilts are bounded, so that a component that cannot
    improve does not take all the weight.
    """
    paid = weights > 0
    lag = np.where(paid, progress.mean(where=paid) - progress, 0)
    return np.clip(tilts + _TILT_RATE * lag, -WIDEST_TILT, WIDEST_TILT).astype(np.float32)


def review(
    config: TrainConfig, course: Course, arena: Arena, params: hk.Params, units: NDArray, step: int
) -> NDArray:
    """Measure, for each component, how much more scaled reward the policy earns than a random choice.

    It plays new systems. Their seed lies above the range of a run's seed, so they also differ from the
    systems that the run is finally judged on.
    """
    seed = step << 32 | config.seed
    relative = config.optimization_reward == "relative"
    bank = course.unseen(seed, evaluation.CHUNK)
    outcomes = evaluation.evaluate(
        arena, config.architecture, jax.device_get(params), bank, seed, relative=relative
    )
    chosen, random = outcomes.rewards.mean((0, 1))
    return (chosen - random) / units[:-1]


def applied(config: TrainConfig, steering: Steering, hyper: Hyper) -> Hyper:
    """Return `hyper` with the current adaptive group size and learned weights."""
    if config.adaptive_groups:
        hyper = hyper._replace(members=np.int32(group_size(config, steering)))
    if config.learn_weights:
        weights = learned_weights(np.array([*config.weights.values()]), steering.tilts)
        hyper = hyper._replace(weights=np.array([*weights, config.final_weight], np.float32))
    return hyper


def updated(
    config: TrainConfig, steering: Steering, metrics: Mapping[str, float], progress: Callable[[int], NDArray]
) -> tuple[Steering, dict[str, float]]:
    """Return the steering after a step, and the step's `metrics` with the size and weights that it used."""
    metrics = dict(metrics)
    if config.adaptive_groups:
        metrics["group_size"] = group_size(config, steering)
        memory = _MEMORY if steering.peak > 0 else 0
        variance = np.asarray(
            memory * steering.variance + (1 - memory) * metrics["group_variance"], np.float32
        )
        steering = steering._replace(variance=variance, peak=np.asarray(max(variance, steering.peak)))
    if config.learn_weights:
        weights, step = np.array([*config.weights.values()]), int(metrics["step"])
        used = learned_weights(weights, steering.tilts)
        metrics |= {
            f"weight_{name}": float(weight) for name, weight in zip(config.weights, used, strict=True)
        }
        if step % config.review_every == 0 and step < config.steps:
            steering = steering._replace(tilts=tilted(weights, steering.tilts, progress(step)))
            metrics["interventions"] += evaluation.CHUNK * config.trials
    return steering, metrics
