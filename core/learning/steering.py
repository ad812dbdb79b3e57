"""The settings that follow a run's progress: the size of its groups and the weights of its rewards."""

import math
from collections.abc import Callable, Mapping
from dataclasses import astuple
from typing import NamedTuple

import haiku as hk
import jax
import numpy as np
from numpy.typing import NDArray

from core.learning.config import TrainConfig
from core.learning.types import Hyper
from core.rewards.weights import COMPONENTS
from core.simulation import evaluation
from core.simulation.course import Course
from core.simulation.episodes import Arena

WIDEST_TILT = math.log(2)
_TILT_RATE = 0.25
_MEMORY = 0.8


class Steering(NamedTuple):
    variance: NDArray  # of the returns within groups, averaged over the last few steps
    peak: NDArray  # the highest that average has been; 0 before the first step
    tilts: NDArray  # [components] logs of the factors on the configured weights


def initial(config: TrainConfig) -> Steering | None:
    if not (config.adaptive_groups or config.learn_weights):
        return None
    return Steering(np.zeros((), np.float32), np.zeros((), np.float32), np.zeros(len(COMPONENTS), np.float32))


def group_size(config: TrainConfig, steering: Steering) -> int:
    """In proportion to the variance, which holds the standard error of a group's mean steady."""
    share = steering.variance / steering.peak if steering.peak > 0 else 1
    return max(math.ceil(share * config.group_size), config.smallest_group)


def learned_weights(weights: NDArray, tilts: NDArray) -> NDArray:
    """The tilted weights, with the same sum. A weight of 0 stays 0."""
    tilted = weights * np.exp(tilts)
    return tilted * weights.sum() / tilted.sum()


def tilted(weights: NDArray, tilts: NDArray, progress: NDArray) -> NDArray:
    """Move weight to the components that lag, as group DRO does (Sagawa et al. 2020).

    The easiest component makes the most progress and so loses weight. The bound keeps a component that
    cannot improve from taking it all.
    """
    paid = weights > 0
    lag = np.where(paid, progress.mean(where=paid) - progress, 0)
    return np.clip(tilts + _TILT_RATE * lag, -WIDEST_TILT, WIDEST_TILT).astype(np.float32)


def review(
    config: TrainConfig, course: Course, arena: Arena, params: hk.Params, units: NDArray, step: int
) -> NDArray:
    """`[components]`: the policy's lead over a random choice, on the common scale, on new systems.

    The seed lies beyond any run's own, so these are not the systems that a run is judged on either.
    """
    seed = step << 32 | config.seed
    relative = config.optimization_reward == "relative"
    bank = course.unseen(seed, evaluation.CHUNK)
    outcomes = evaluation.evaluate(
        arena, config.architecture, jax.device_get(params), bank, seed, relative=relative
    )
    chosen, random = outcomes.rewards.mean((0, 1))
    return (chosen - random) / units[: len(COMPONENTS)]


def applied(config: TrainConfig, steering: Steering, hyper: Hyper) -> Hyper:
    if config.adaptive_groups:
        hyper = hyper._replace(members=np.int32(group_size(config, steering)))
    if config.learn_weights:
        weights = learned_weights(np.array(astuple(config.weights)), steering.tilts)
        hyper = hyper._replace(weights=np.array([*weights, config.final_weight], np.float32))
    return hyper


def updated(
    config: TrainConfig, steering: Steering, metrics: Mapping[str, float], progress: Callable[[int], NDArray]
) -> tuple[Steering, dict[str, float]]:
    """The steering after a step, and the step's `metrics` with the size and weights that it ran with."""
    metrics = dict(metrics)
    if config.adaptive_groups:
        metrics["group_size"] = group_size(config, steering)
        memory = _MEMORY if steering.peak > 0 else 0
        variance = np.asarray(
            memory * steering.variance + (1 - memory) * metrics["group_variance"], np.float32
        )
        steering = steering._replace(variance=variance, peak=np.asarray(max(variance, steering.peak)))
    if config.learn_weights:
        weights, step = np.array(astuple(config.weights)), int(metrics["step"])
        used = learned_weights(weights, steering.tilts)
        metrics |= {f"weight_{name}": float(weight) for name, weight in zip(COMPONENTS, used, strict=True)}
        if step % config.review_every == 0 and step < config.steps:
            steering = steering._replace(tilts=tilted(weights, steering.tilts, progress(step)))
            metrics["interventions"] += evaluation.CHUNK * config.trials
    return steering, metrics
