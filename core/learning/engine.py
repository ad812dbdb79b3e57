"""One training step (simulate, score, update) as one pure compiled function."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import haiku as hk
import jax
from jax import Array
from jax.typing import ArrayLike

from core.learning import advantages, collection
from core.learning.algorithms import ALGORITHMS
from core.learning.steering import Steering
from core.learning.types import Batch, Hyper, Learner, Metrics, Plan
from core.rewards import scale
from core.rewards.weights import CHANNELS
from core.systems.tasks import Task


class Carry(NamedTuple):
    key: Array  # raw key data, so that a checkpoint holds plain arrays
    learner: Learner
    running: collection.Running | None
    steering: Steering | None = None  # changes between steps; compiled code never sees it


Step = Callable[[Plan, Hyper, Task, Carry], tuple[Carry, Metrics, Batch]]
# Labels `[groups, group_size]` of the batch's approaches, each below `group_size`; all -1 if it cannot tell.
Classifier = Callable[[Plan, Batch], ArrayLike]


@partial(jax.jit, static_argnums=0)
def initial(plan: Plan, key: Array) -> tuple[Array, Learner]:
    key, init_key = jax.random.split(key)
    return jax.random.key_data(key), ALGORITHMS[plan.algorithm].init(plan, init_key)


@partial(jax.jit, static_argnums=0)
def step(plan: Plan, hyper: Hyper, bank: Task, carry: Carry) -> tuple[Carry, Metrics, Batch]:
    """The batch is returned so that the gates can inspect what training really saw."""
    actors = ALGORITHMS[plan.algorithm].actors(carry.learner)
    key, running, batch = _gather(plan, hyper, actors, bank, carry.key, carry.running)
    learner, metrics = _learn(plan, hyper, carry.learner, batch)
    return Carry(key, learner, running), metrics, batch


def step_in_halves(
    plan: Plan, hyper: Hyper, bank: Task, carry: Carry, classify: Classifier | None = None
) -> tuple[Carry, Metrics, Batch]:
    """`step` as two compiled calls, between which `classify` may reach the outside world.

    The first is most of the compilation, and is the same for every algorithm.
    """
    actors = ALGORITHMS[plan.algorithm].actors(carry.learner)
    key, running, batch = gather(plan.for_collection(), hyper, actors, bank, carry.key, carry.running)
    if classify is not None:
        batch = batch._replace(approaches=classify(plan, batch))
    learner, metrics = learn(plan, hyper, carry.learner, batch)
    return Carry(key, learner, running), metrics, batch


def _gather(
    plan: Plan, hyper: Hyper, actors: hk.Params, bank: Task, key: Array, running: collection.Running | None
) -> tuple[Array, collection.Running | None, Batch]:
    key, collect_key = jax.random.split(jax.random.wrap_key_data(key))
    return jax.random.key_data(key), *collection.collect(plan, hyper, actors, bank, collect_key, running)


def _learn(plan: Plan, hyper: Hyper, learner: Learner, batch: Batch) -> tuple[Learner, Metrics]:
    learner, metrics = ALGORITHMS[plan.algorithm].update(plan, hyper, learner, batch)
    return learner, metrics | _reward_metrics(plan, hyper, batch)


gather = jax.jit(_gather, static_argnums=0)
learn = jax.jit(_learn, static_argnums=0)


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
    if plan.adaptive:
        returns = advantages.grouped_returns(plan, hyper, batch).sum(-1)
        variances = returns.var(1, ddof=1, where=advantages.counted_members(plan, hyper))
        metrics["group_variance"] = variances.mean()
    return metrics | {"reward": advantages.contributions(hyper, batch).sum(-1).mean()}
