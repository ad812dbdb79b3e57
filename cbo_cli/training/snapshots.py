"""A training state as a checkpoint, and back."""

from dataclasses import asdict
from typing import NamedTuple

import jax
import numpy as np

from cbo_cli.problems.problem_file import system_to_toml
from cbo_cli.storage.checkpoint_file import Checkpoint, Header
from cbo_cli.storage.trees import named, restored
from cbo_cli.training.recipe import Recipe
from core.arrays import Array
from core.learning import training
from core.learning.config import TrainConfig
from core.learning.training import DivergedError, TrainState
from core.rewards.weights import CHANNELS
from core.simulation.course import Course


class Progress(NamedTuple):
    state: TrainState
    rollbacks: tuple[str, ...] = ()


def snapshot(recipe: Recipe, progress: Progress) -> Checkpoint:
    config, state = recipe.config, progress.state
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state.carry.learner.params)):
        raise DivergedError(
            f"At step {state.step}, the update made the parameters NaN or infinite. Lower the learning rate."
        )
    header = Header(
        step=state.step,
        steps=config.steps,
        network=config.network,
        knows_aims=config.final_weight > 0,
        rollbacks=progress.rollbacks,
        config=asdict(config),
        systems=tuple(map(system_to_toml, recipe.systems)),
    )
    return Checkpoint(header, named(_kept(state, config)))


def restore(recipe: Recipe, course: Course, checkpoint: Checkpoint) -> Progress:
    config, step = recipe.config, checkpoint.header.step
    template = training.begin(config, course, np.ones(len(CHANNELS), np.float32))._replace(
        step=step, carry=training.untrained(config, course, course.stage_at(max(step - 1, 0), config.steps))
    )
    state = restored(_kept(template, config), checkpoint)
    if config.edition == 1 and state.carry.running and template.carry.running:
        state = _with_best_measured(state, template.carry.running.episodes.best_measured)
    return Progress(state, checkpoint.header.rollbacks)


def _kept(state: TrainState, config: TrainConfig) -> TrainState:
    """A finished run leaves out its half-played campaigns, which are most of the bytes.

    The first edition neither sees nor stores their best measurements.
    """
    if state.step == config.steps:
        return state._replace(carry=state.carry._replace(running=None))
    return _with_best_measured(state, None) if config.edition == 1 else state


def _with_best_measured(state: TrainState, best: Array) -> TrainState:
    if (running := state.carry.running) is None:
        return state
    running = running._replace(episodes=running.episodes._replace(best_measured=best))
    return state._replace(carry=state.carry._replace(running=running))
