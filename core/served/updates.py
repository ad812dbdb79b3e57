"""GRPO on stored states. Every candidate's reward is stored, so a later policy can sample new groups."""

from functools import partial

import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np

from core.arrays import Array
from core.learning import engine, losses, training
from core.learning.config import TrainConfig
from core.learning.training import TrainState
from core.learning.types import Batch, Hyper, Metrics, Plan
from core.policy.aims import AIMS
from core.policy.features import State, with_aim
from core.rewards import components
from core.served.experience import Experience
from core.served.scenarios import DRAWN_AIMS
from core.simulation.episodes import Arena
from core.systems.families import ParametricSimulator

_CALIBRATION_STATES = 4096


def _round_at(config: TrainConfig, step: int) -> int:
    """Return the round that `step` belongs to. Both count from 0."""
    return step * config.rounds // config.steps


def round_start(config: TrainConfig, number: int) -> int:
    """Return the first step of the round `number`. Both count from 0."""
    return -(-number * config.steps // config.rounds)


def begin(config: TrainConfig, params: hk.Params) -> TrainState:
    """Return the state before the first step. It keeps a copy of `params` for the closing comparison."""
    learner = losses.fresh_learner(params)._replace(extra=params)
    key = jax.random.key_data(jax.random.key(config.seed))
    return TrainState(
        0, np.ones(len(config.weights.channels), np.float32), 1.0, engine.Carry(key, learner, None)
    )


def _rewards(config: TrainConfig, experience: Experience) -> Array:
    """Return the raw rewards, with each trial also credited for its knowledge gradient."""
    rewards = experience.rewards.copy()
    rewards[..., config.weights.channels.index("optimization")] += (
        config.final_weight * experience.knowledge_gradients
    )
    return rewards


def advance(
    config: TrainConfig, experience: Experience, state: TrainState
) -> tuple[TrainState, dict[str, float]]:
    """Take one step on states sampled from `experience`, each under a random aim. Raises `DivergedError`."""
    generator, count = np.random.default_rng((config.seed, 2, state.step)), len(experience.rewards)
    if not state.step:
        sample = _taken(experience, generator.permutation(count)[:_CALIBRATION_STATES])
        state = state._replace(units=components.calibrate(_rewards(config, sample), sample.states.candidates))
    drawn = _taken(experience, generator.integers(count, size=config.batch_size))
    aims = [AIMS[name] for name in (DRAWN_AIMS if config.final_weight else ("balanced",))]
    rate = (
        config.learning_rate
        * state.rate_factor
        * training.scheduled_rate(config.schedule, state.step, config.steps)
    )
    carry, arrays = _step(
        _plan(config),
        training.hyper_of(config, state.units, rate),
        state.carry,
        drawn.states,
        _rewards(config, drawn),
        generator.choice(np.array(aims, np.float32), config.batch_size),
    )
    metrics = {"step": state.step + 1, "stage": _round_at(config, state.step) + 1, "learning_rate": rate}
    metrics |= {"states": count, "interventions": config.batch_size * config.group_size}
    metrics |= {name: float(value) for name, value in jax.device_get(arrays).items()}
    training.check_finite(config, metrics)
    return state._replace(step=state.step + 1, carry=carry), metrics


def _taken(experience: Experience, index: Array) -> Experience:
    return jax.tree.map(lambda leaf: leaf[index], experience)


def _plan(config: TrainConfig) -> Plan:
    """Return the plan of an update. Its arena is a placeholder, which only the collection would read."""
    arena = Arena(ParametricSimulator(), 1, 1, 1, config.rewards)
    shape = (config.group_size, config.batch_size)
    return Plan(arena, config.architecture, config.algorithm, False, *shape, advantage=config.advantage)


@partial(jax.jit, static_argnums=0)
def _step(
    plan: Plan, hyper: Hyper, carry: engine.Carry, states: State, rewards: Array, aims: Array
) -> tuple[engine.Carry, Metrics]:
    key, group_key = jax.random.split(jax.random.wrap_key_data(carry.key))
    states = jax.vmap(with_aim)(states, aims)
    log_probs = losses.log_policy(plan.network, carry.learner.params, states)
    actions = jax.random.categorical(group_key, log_probs[:, None], shape=(plan.batch_size, plan.group_size))
    batch = Batch(states, log_probs, actions, jnp.take_along_axis(rewards, actions[..., None], 1), aims)
    learner, metrics = engine.learn(plan, hyper, carry.learner, batch)
    return engine.Carry(jax.random.key_data(key), learner, None), metrics
