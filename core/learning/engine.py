"""One training step as a pure compiled function: simulate, compute the rewards, and update the policy.

A batch holds groups either of single interventions from one state, or of whole campaigns on one system.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from core.arrays import pick
from core.learning import advantages
from core.learning.steering import Steering
from core.learning.types import Batch, Hyper, Learner, Metrics, Plan
from core.policy import networks
from core.policy.aims import AIMS
from core.policy.architectures import architecture_of
from core.policy.features import State
from core.rewards import components
from core.simulation import episodes
from core.simulation.evaluation import rollout
from core.systems.tasks import Task, take

# Returns each action's approach, as labels `[groups, group_size]` below `group_size`, or all -1 if it failed.
Classifier = Callable[[Plan, Batch], ArrayLike]


class Running(NamedTuple):
    """Half-played campaigns. Each advances one trial a step, so a batch mixes early and late decisions."""

    episodes: episodes.Episode
    left: Array  # trials left until the campaign is replaced; -1 before the first one starts


def idle(plan: Plan, bank: Task) -> Running | None:
    """Return placeholder campaigns that the next step will replace with fresh ones.

    The result is None for groups of whole campaigns, which carry nothing from step to step.
    """
    if plan.campaigns:
        return None
    leaves, layout = jax.tree.flatten(bank)
    shapes = _episode_shapes(
        plan.arena, layout, tuple(jax.ShapeDtypeStruct(x.shape[1:], x.dtype) for x in leaves)
    )
    blank = jax.tree.map(lambda leaf: np.zeros((plan.batch_size, *leaf.shape), leaf.dtype), shapes)
    return Running(*jax.device_put((blank, np.full(plan.batch_size, -1, np.int32))))


@cache
def _episode_shapes(arena: episodes.Arena, layout: Any, leaves: tuple) -> episodes.Episode:
    task = jax.tree.unflatten(layout, leaves)
    return jax.eval_shape(partial(episodes.start, arena), jax.random.key(0), task, jnp.zeros(()))


def _draw_setting(plan: Plan, hyper: Hyper, key: Array, bank: Task) -> tuple[Task, Array]:
    """Draw a system and an aim. The aim is always `balanced` unless the final reward has a weight."""
    system, aim = jax.random.uniform(key, (2,))
    aims = sorted(AIMS[name] for name in architecture_of(plan.network).format.aims)
    aim = jnp.asarray(aims)[(aim * len(aims)).astype(int)]
    return take(bank, (system * len(bank.sign)).astype(int)), jnp.where(
        hyper.weights[-1] > 0, aim, AIMS["balanced"]
    )


def _act(plan: Plan, params: hk.Params, state: State, uniforms: Array) -> tuple[Array, Array]:
    """Return the policy's log-probabilities in one state, and a group of actions sampled from them.

    The policies of a population take turns to sample, and the log-probabilities are those of their mixture.
    """
    if plan.population == 1:
        log_probs = jax.nn.log_softmax(networks.logits(plan.network, params, state))
        return log_probs, pick(log_probs, uniforms)
    each = jax.nn.log_softmax(jax.vmap(lambda own: networks.logits(plan.network, own, state))(params))
    actions = pick(each, uniforms.reshape(-1, plan.population)).ravel()
    return jax.nn.logsumexp(each, 0) - jnp.log(plan.population), actions


def _interventions(
    plan: Plan, hyper: Hyper, params: hk.Params, bank: Task, key: Array, running: Running, slot: Array
) -> tuple[Running, Batch]:
    """Sample and reward one group in one campaign, and advance that campaign by one of the actions."""
    arena = plan.arena
    setting_key, start_key, look_key, reward_key, action_key, noise_key = jax.random.split(key, 6)
    started = episodes.start(arena, start_key, *_draw_setting(plan, hyper, setting_key, bank))
    episode = jax.tree.map(partial(jnp.where, running.left > 0), running.episodes, started)
    # The first campaigns get different lengths, so that they do not all restart together.
    left = jnp.select(
        [running.left > 0, running.left == 0],
        [running.left, arena.trials],
        arena.trials - slot % arena.trials,
    )
    view = episodes.look(arena, look_key, episode)
    log_probs, actions = _act(plan, params, view.state, jax.random.uniform(action_key, (plan.group_size,)))
    rewards, gains = episodes.score_pool(arena, reward_key, episode, view, hyper.relative)
    choice = actions[0 if plan.population == 1 else slot % plan.population]
    episode_after = episodes.advance(arena, noise_key, episode, view, choice, gains[choice])
    batch = Batch(view.state, log_probs, actions, rewards[actions], episode.aim)
    return Running(episode_after, left - 1), batch._replace(gains=gains[actions], best_seen=episode.best_seen)


def _campaigns(plan: Plan, hyper: Hyper, params: hk.Params, bank: Task, key: Array) -> Batch:
    """Play one group of whole campaigns, on one system with the same observations and the same noise."""
    arena = plan.arena
    setting_key, shared_key, action_key = jax.random.split(key, 3)
    task, aim = _draw_setting(plan, hyper, setting_key, bank)
    play = partial(
        rollout, arena, partial(networks.logits, plan.network, params), task, aim, hyper.relative, shared_key
    )
    trace = jax.vmap(play, out_axes=1)(jax.random.uniform(action_key, (plan.group_size, arena.trials + 1)))
    # Each trial is rewarded for the change in the recommendation's true gain. Over a campaign, those changes
    # add up to its whole improvement.
    final = arena.trials * jnp.diff(trace.recommended, axis=0)
    rewards = jnp.concatenate([trace.rewards[:, :, :1], final[..., None, None]], -1)
    batch = Batch(
        trace.states, trace.log_probs, trace.choices[..., None], rewards, jnp.full(final.shape, aim)
    )
    earlier = jnp.pad(trace.gains[:-1, :, 0], ((1, 0), (0, 0)))
    return batch._replace(gains=trace.gains[:, :, :1], best_seen=jax.lax.cummax(earlier))


def collect(
    plan: Plan, hyper: Hyper, params: hk.Params, bank: Task, key: Array, running: Running | None
) -> tuple[Running | None, Batch]:
    """Simulate a batch of experience. Return the campaigns after it, and the batch."""
    keys = episodes.split(jax.random.split(key, plan.batch_size), episodes.STATES)
    if running is None:
        batch = jax.vmap(partial(_campaigns, plan, hyper, params, bank))(keys)
        return None, jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[3:]), batch)
    return jax.vmap(partial(_interventions, plan, hyper, params, bank))(keys, running, jnp.arange(len(keys)))


class Carry(NamedTuple):
    """What one training step hands to the next."""

    key: Array  # raw key data, so that a checkpoint holds plain arrays
    learner: Learner
    running: Running | None
    steering: Steering | None = None  # updated outside the compiled step, which never sees it


Step = Callable[[Plan, Hyper, Task, Carry], tuple[Carry, Metrics, Batch]]


@partial(jax.jit, static_argnums=0)
def initial(plan: Plan, key: Array) -> tuple[Array, Learner]:
    key, init_key = jax.random.split(key)
    return jax.random.key_data(key), plan.plugins.algorithm(plan.algorithm).init(plan, init_key)


@partial(jax.jit, static_argnums=0)
def step(plan: Plan, hyper: Hyper, bank: Task, carry: Carry) -> tuple[Carry, Metrics, Batch]:
    """Collect a batch and learn from it. The batch is returned too, so that the gates can inspect it."""
    actors = plan.plugins.algorithm(plan.algorithm).actors(carry.learner)
    key, running, batch = _gather(plan, hyper, actors, bank, carry.key, carry.running)
    learner, metrics = _learn(plan, hyper, carry.learner, batch)
    return Carry(key, learner, running), metrics, batch


def step_in_halves(
    plan: Plan, hyper: Hyper, bank: Task, carry: Carry, classify: Classifier | None = None
) -> tuple[Carry, Metrics, Batch]:
    """Do `step` as two compiled calls, between which `classify` may ask an outside service.

    Collecting the batch takes most of the compilation, and its code is shared by every algorithm.
    """
    actors = plan.plugins.algorithm(plan.algorithm).actors(carry.learner)
    key, running, batch = gather(plan.for_collection(), hyper, actors, bank, carry.key, carry.running)
    if classify is not None:
        batch = batch._replace(approaches=classify(plan, batch))
    learner, metrics = learn(plan, hyper, carry.learner, batch)
    return Carry(key, learner, running), metrics, batch


def _gather(
    plan: Plan, hyper: Hyper, actors: hk.Params, bank: Task, key: Array, running: Running | None
) -> tuple[Array, Running | None, Batch]:
    key, collect_key = jax.random.split(jax.random.wrap_key_data(key))
    return jax.random.key_data(key), *collect(plan, hyper, actors, bank, collect_key, running)


def _learn(plan: Plan, hyper: Hyper, learner: Learner, batch: Batch) -> tuple[Learner, Metrics]:
    learner, metrics = plan.plugins.algorithm(plan.algorithm).update(plan, hyper, learner, batch)
    return learner, metrics | _reward_metrics(plan, hyper, batch)


gather = jax.jit(_gather, static_argnums=0)
learn = jax.jit(_learn, static_argnums=0)


def _reward_metrics(plan: Plan, hyper: Hyper, batch: Batch) -> Metrics:
    raw = batch.rewards.reshape(-1, plan.group_size, len(plan.arena.channels))
    columns = {
        "reward": (raw / hyper.units).mean((0, 1)),
        "spread": raw.std(1).mean(0),
        "share": components.signal_shares(advantages.grouped_returns(plan, hyper, batch)),
    }
    metrics = {
        f"{kind}_{name}": values[at]
        for kind, values in columns.items()
        for at, name in enumerate(plan.arena.channels)
    }
    if plan.adaptive:
        returns = advantages.grouped_returns(plan, hyper, batch).sum(-1)
        variances = returns.var(1, ddof=1, where=advantages.counted_members(plan, hyper))
        metrics["group_variance"] = variances.mean()
    return metrics | {"reward": advantages.contributions(hyper, batch).sum(-1).mean()}
