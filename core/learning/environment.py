"""Training's simulated campaigns as an environment: a pure `reset` and `step`, for any learner.

Both work under `jax.jit` and `jax.vmap`. They are made of the functions that training calls, and a campaign
has the same observations and noise as `core.simulation.evaluation.rollout` gives it for the same key.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from core.learning import advantages, training
from core.learning.config import TrainConfig
from core.learning.types import Batch, Hyper
from core.policy.aims import AIMS
from core.policy.features import State
from core.simulation import episodes, evaluation
from core.simulation.course import Course
from core.simulation.episodes import Arena
from core.systems.tasks import Task, take


class EnvState(NamedTuple):
    """A campaign at a decision, with the true system and all its future noise. Not for a policy to read."""

    keys: Array  # [trials + 1, 3]
    episode: episodes.Episode
    view: episodes.View
    recommended: Array  # the true gain of the setting that the model would recommend now


class TimeStep(NamedTuple):
    """What a learner sees. After `reset`, the reward and the trial's figures in `info` are 0."""

    observation: State
    reward: Array  # scaled, weighted and summed, as training pays it
    done: Array
    info: dict[str, Array]  # `gain`, `recommended_gain`, and `reward_NAME` for each channel before scaling


@dataclass(frozen=True, eq=False)
class Environment:
    """An episode is one campaign, on a system drawn from `bank`. An action is the index of a candidate."""

    arena: Arena
    bank: Task
    hyper: Hyper

    @property
    def actions(self) -> int:
        return episodes.POOL

    def reset(self, key: Array) -> tuple[EnvState, TimeStep]:
        """Draw a system and its first observations."""
        system_key, campaign_key = jax.random.split(key)
        at = jax.random.randint(system_key, (), 0, len(self.bank.sign))
        keys = jax.random.split(campaign_key, (self.arena.trials + 2, 3))
        task = take(jax.tree.map(jnp.asarray, self.bank), at)
        state = self._looked(
            keys[1:], episodes.start(self.arena, keys[0, 0], task, jnp.float32(AIMS["balanced"]))
        )
        return state, self._time_step(state, jnp.zeros(()), jnp.zeros(len(self.arena.channels)))

    def step(self, state: EnvState, action: ArrayLike) -> tuple[EnvState, TimeStep]:
        """Run a candidate. A finished campaign stays as it is and pays 0; an action out of range pays NaN."""
        arena, (keys, episode, view, recommended) = self.arena, state
        (_, reward_key, noise_key), choice = keys[episode.trial], jnp.asarray(action)
        gains, rewards, _ = evaluation.assess(arena, reward_key, episode, view, choice, self.hyper.relative)
        after = self._looked(keys, episodes.advance(arena, noise_key, episode, view, choice, gains[0]))
        rewards = jnp.append(rewards[0], arena.trials * (after.recommended - recommended))
        rewards = jnp.where((choice >= 0) & (choice < self.actions), rewards, jnp.nan)
        running = episode.trial < arena.trials
        after = jax.tree.map(partial(jnp.where, running), after, state)
        return after, self._time_step(after, jnp.where(running, gains[0], 0), jnp.where(running, rewards, 0))

    def _looked(self, keys: Array, episode: episodes.Episode) -> EnvState:
        view = episodes.look(self.arena, keys[episode.trial, 0], episode)
        return EnvState(keys, episode, view, evaluation.recommended_gain(self.arena, episode, view))

    def _time_step(self, state: EnvState, gain: Array, rewards: Array) -> TimeStep:
        batch = Batch(state.view.state, None, None, rewards[None, None], state.episode.aim[None])
        info = {f"reward_{name}": rewards[at] for at, name in enumerate(self.arena.channels)}
        return TimeStep(
            state.view.state,
            advantages.contributions(self.hyper, batch).sum(),
            state.episode.trial >= self.arena.trials,
            info | {"gain": gain, "recommended_gain": state.recommended},
        )


def environment_of(config: TrainConfig, course: Course) -> Environment:
    """Return the environment of a run's last stage, with its rewards on the scale that the run measures."""
    hyper = training.hyper_of(config, training.calibrate(config, course), 0.0)
    return Environment(training.arena_of(config, course), course.lessons[-1].bank, hyper)
