"""Tracing a run's plugins on dummy inputs, so that a wrong shape is refused before any work or writing."""

from functools import partial

import jax
import jax.numpy as jnp

from core.learning import training
from core.learning.config import TrainConfig
from core.learning.types import Batch
from core.policy import networks
from core.policy.architectures import template_state
from core.rewards import components
from core.rewards.registry import Candidates
from core.simulation.course import family_course
from core.systems.families import Family

# They differ from each other and from the sizes that a network is initialised on, so a confused axis shows.
_CANDIDATES, _VARIABLES = 7, 3


def rehearse(config: TrainConfig) -> None:
    """Call the rewards, the network and a plugin's algorithm on abstract arrays. Nothing is compiled."""
    if config.plugin_parts:
        jax.eval_shape(partial(_one_step, config))


def _one_step(config: TrainConfig) -> None:
    state, key = template_state(jnp, _VARIABLES, _CANDIDATES), jax.random.key(0)
    each, variables = state.mean, jnp.ones(_VARIABLES)
    candidates = Candidates(
        state.sets > 0,
        state.values,
        each,
        each,
        each,
        each,
        variables > 0,
        variables,
        variables,
        jnp.ones(()),
    )
    components.of_candidates(config.rewards, candidates)
    networks.logits(config.architecture, networks.initial_params(config.architecture, key), state)
    if config.algorithm in config.plugins.algorithms:
        plan = training.plan_of(config, family_course(Family(_VARIABLES, _VARIABLES), 0, size=1))
        whole = (plan.batch_size * config.trials * plan.group_size, 1)
        count, _ = shape = whole if plan.campaigns else (plan.batch_size, plan.group_size)
        channels = len(config.weights.channels)
        states = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (count, *leaf.shape)), state)
        rewards = jnp.zeros((*shape, channels))
        batch = Batch(states, states.mean, jnp.zeros(shape, int), rewards, jnp.zeros(count))
        algorithm, hyper = (
            config.plugins.algorithm(config.algorithm),
            training.hyper_of(config, [1] * channels, 0),
        )
        algorithm.update(plan, jax.tree.map(jnp.asarray, hyper), algorithm.init(plan, key), batch)
