"""GRPO on stored states. A state's whole pool is priced, so a later policy can draw fresh groups from it."""

from functools import partial

import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np

from core.arrays import Array
from core.learning import engine, training
from core.learning import losses as descent
from core.learning.config import TrainConfig
from core.learning.training import TrainState
from core.learning.types import Batch, Hyper, Metrics, Plan
from core.policy.aims import AIMS
from core.policy.features import State, with_aim
from core.rewards import components as scale
from core.rewards.weights import CHANNELS
from core.served.experience import Experience
from core.served.scenarios import DRAWN_AIMS
from core.simulation.episodes import Arena
from core.systems.families import ParametricSimulator

_CALIBRATION_STATES = 4096


def round_at(config: TrainConfig, step: int) -> int:
    """The round of step `step`. Both count from 0."""
    return step * config.rounds // config.steps


def round_start(config: TrainConfig, number: int) -> int:
    return -(-number * config.steps // config.rounds)


def begin(config: TrainConfig, params: hk.Params) -> TrainState:
    """The learner keeps the first `params` too, for the closing comparison."""
    learner = descent.fresh_learner(params)._replace(extra=params)
    key = jax.random.key_data(jax.random.key(config.seed))
    return TrainState(0, np.ones(len(CHANNELS), np.float32), 1.0, engine.Carry(key, learner, None))


def paid(config: TrainConfig, experience: Experience) -> Array:
    """Raw rewards `[states, candidates, channels]`, in which a trial is also paid for the later ones."""
    rewards = experience.rewards.copy()
    rewards[..., CHANNELS.index("optimization")] += config.final_weight * experience.lessons
    return rewards


def advance(
    config: TrainConfig, experience: Experience, state: TrainState
) -> tuple[TrainState, dict[str, float]]:
    """One step on states drawn from `experience`, each under an aim drawn afresh. Raises `DivergedError`."""
    generator, count = np.random.default_rng((config.seed, 2, state.step)), len(experience.rewards)
    if not state.step:
        sample = _taken(experience, generator.permutation(count)[:_CALIBRATION_STATES])
        state = state._replace(units=scale.calibrate(paid(config, sample), sample.states.candidates))
    drawn = _taken(experience, generator.integers(count, size=config.batch_size))
    aims = [AIMS[name] for name in (DRAWN_AIMS if config.final_weight else ("balanced",))]
    rate = (
        config.learning_rate
        * state.rate_factor
        * descent.scheduled_rate(config.schedule, state.step, config.steps)
    )
    carry, arrays = _step(
        _plan(config),
        training.hyper_of(config, state.units, rate),
        state.carry,
        drawn.states,
        paid(config, drawn),
        generator.choice(np.array(aims, np.float32), config.batch_size),
    )
    metrics = {"step": state.step + 1, "stage": round_at(config, state.step) + 1, "learning_rate": rate}
    metrics |= {"states": count, "interventions": config.batch_size * config.group_size}
    metrics |= {name: float(value) for name, value in jax.device_get(arrays).items()}
    training.check_finite(config, metrics)
    return state._replace(step=state.step + 1, carry=carry), metrics


def _taken(experience: Experience, index: Array) -> Experience:
    return jax.tree.map(lambda leaf: leaf[index], experience)


def _plan(config: TrainConfig) -> Plan:
    """An update never reads the arena."""
    arena = Arena(ParametricSimulator(), 1, 1, 1)
    shape = (config.group_size, config.batch_size)
    return Plan(arena, config.architecture, config.algorithm, False, *shape, advantage=config.advantage)


@partial(jax.jit, static_argnums=0)
def _step(
    plan: Plan, hyper: Hyper, carry: engine.Carry, states: State, rewards: Array, aims: Array
) -> tuple[engine.Carry, Metrics]:
    key, group_key = jax.random.split(jax.random.wrap_key_data(carry.key))
    states = jax.vmap(with_aim)(states, aims)
    log_probs = descent.log_policy(plan.network, carry.learner.params, states)
    actions = jax.random.categorical(group_key, log_probs[:, None], shape=(plan.batch_size, plan.group_size))
    batch = Batch(states, log_probs, actions, jnp.take_along_axis(rewards, actions[..., None], 1), aims)
    learner, metrics = engine.learn(plan, hyper, carry.learner, batch)
    return engine.Carry(jax.random.key_data(key), learner, None), metrics
