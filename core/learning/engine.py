"""One training step (simulate, score, update) as one pure compiled function."""

from functools import partial
from typing import NamedTuple

import jax
from jax import Array

from core.learning import advantages, collection
from core.learning.algorithms import ALGORITHMS
from core.learning.types import Batch, Hyper, Learner, Metrics, Plan
from core.rewards import scale
from core.rewards.weights import CHANNELS
from core.systems.tasks import Task


class Carry(NamedTuple):
    key: Array  # raw key data, so that a checkpoint holds plain arrays
    learner: Learner
    running: collection.Running | None


@partial(jax.jit, static_argnums=0)
def initial(plan: Plan, key: Array) -> tuple[Array, Learner]:
    key, init_key = jax.random.split(key)
    return jax.random.key_data(key), ALGORITHMS[plan.algorithm].init(plan, init_key)


@partial(jax.jit, static_argnums=0)
def step(plan: Plan, hyper: Hyper, bank: Task, carry: Carry) -> tuple[Carry, Metrics, Batch]:
    """The batch is returned so that the gates can inspect what training really saw."""
    key, collect_key = jax.random.split(jax.random.wrap_key_data(carry.key))
    running, batch = collection.collect(plan, hyper, carry.learner.params, bank, collect_key, carry.running)
    learner, metrics = ALGORITHMS[plan.algorithm].update(plan, hyper, carry.learner, batch)
    return (
        Carry(jax.random.key_data(key), learner, running),
        metrics | _reward_metrics(plan, hyper, batch),
        batch,
    )


def _reward_metrics(plan: Plan, hyper: Hyper, batch: Batch) -> Metrics:
    raw = batch.rewards.reshape(-1, plan.group_size, len(CHANNELS))
    columns = {
        "reward": (raw / hyper.units).mean((0, 1)),
        "spread": raw.std(1).mean(0),
        "share": scale.signal_shares(advantages.grouped_returns(plan, hyper, batch)),
    }
    metrics = {
        f"{kind}_{name}": values[at] for kind, values in columns.items() for at, name in enumerate(CHANNELS)
    }
    return metrics | {"reward": advantages.contributions(hyper, batch).sum(-1).mean()}
