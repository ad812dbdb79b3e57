"""Training's simulated campaigns as an environment: a pure `reset` and `step`, for any learner.

Both work under `jax.jit` and `jax.vmap`. They are made of the functions that training calls.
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
        return _observe(self.arena, self.hyper, _begin(self.arena, self.bank, key))

    def step(self, state: EnvState, action: ArrayLike) -> tuple[EnvState, TimeStep]:
        """Run a candidate. A finished campaign stays as it is and pays 0; an action out of range pays NaN."""
        return _observe(self.arena, self.hyper, _run(self.arena, self.hyper.relative, state, action))


class _Trial(NamedTuple):
    """What `reset` and `step` both hand to `_observe`, the dear part, which is thus compiled only once."""

    keys: Array
    episode: episodes.Episode
    ran: Array  # false before the first trial and after the last
    gain: Array
    rewards: Array  # [components]
    recommended: Array  # before the trial


@partial(jax.jit, static_argnums=0)
def _begin(arena: Arena, bank: Task, key: Array) -> _Trial:
    system_key, campaign_key = jax.random.split(key)
    task = take(bank, jax.random.randint(system_key, (), 0, len(bank.sign)))
    keys, zero = jax.random.split(campaign_key, (arena.trials + 2, 3)), jnp.zeros(())
    episode = episodes.start(arena, keys[0, 0], task, jnp.float32(AIMS["balanced"]))
    return _Trial(keys[1:], episode, jnp.array(False), zero, jnp.zeros(len(arena.rewards)), zero)


@partial(jax.jit, static_argnums=0)
def _run(arena: Arena, relative: Array, state: EnvState, choice: Array) -> _Trial:
    keys, episode, view, recommended = state
    (_, reward_key, noise_key), ran = keys[episode.trial], episode.trial < arena.trials
    gains, rewards, _ = evaluation.assess(arena, reward_key, episode, view, choice, relative)
    rewards = jnp.where((choice >= 0) & (choice < episodes.POOL), rewards[0], jnp.nan)
    after = episodes.advance(arena, noise_key, episode, view, choice, gains[0])
    return _Trial(
        keys, jax.tree.map(partial(jnp.where, ran), after, episode), ran, gains[0], rewards, recommended
    )


@partial(jax.jit, static_argnums=0)
def _observe(arena: Arena, hyper: Hyper, trial: _Trial) -> tuple[EnvState, TimeStep]:
    """Fit the belief for the next decision, and pay the trial, whose final reward depends on that belief."""
    episode = trial.episode
    view = episodes.look(arena, trial.keys[episode.trial, 0], episode)
    recommended = evaluation.recommended_gain(arena, episode, view)
    rewards = jnp.append(trial.rewards, arena.trials * (recommended - trial.recommended))
    gain, rewards = jnp.where(trial.ran, trial.gain, 0), jnp.where(trial.ran, rewards, 0)
    paid = advantages.contributions(
        hyper, Batch(view.state, None, None, rewards[None, None], episode.aim[None])
    )
    info = {f"reward_{name}": rewards[at] for at, name in enumerate(arena.channels)}
    info |= {"gain": gain, "recommended_gain": recommended}
    state = EnvState(trial.keys, episode, view, recommended)
    return state, TimeStep(view.state, paid.sum(), episode.trial >= arena.trials, info)


def environment_of(config: TrainConfig, course: Course) -> Environment:
    """Return the environment of a run's last stage, with its rewards on the scale that the run measures."""
    hyper = training.hyper_of(config, training.calibrate(config, course), 0.0)
    return Environment(training.arena_of(config, course), *jax.device_put((course.lessons[-1].bank, hyper)))
