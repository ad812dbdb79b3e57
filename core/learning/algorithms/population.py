"""GRPO with a population of policies, which share each group and so compete against their common mean."""

from functools import partial
from typing import NamedTuple

import haiku as hk
import jax
import jax.numpy as jnp
from jax import Array

from core.learning import advantages, losses
from core.learning.algorithms import grpo
from core.learning.types import Algorithm, Batch, Hyper, Learner, Metrics, Plan
from core.systems.tasks import take

# The decay of each policy's running mean. One batch says little about which of several similar policies is
# best, so about ten count.
_MEMORY = 0.9


class Population(NamedTuple):
    params: hk.Params  # with a leading axis over the policies, as the optimiser's state has
    leads: Array  # [policies] the running mean of each one's reward minus the population's mean


def init(plan: Plan, key: Array) -> Learner:
    each = jax.vmap(partial(grpo.init, plan))(jax.random.split(key, plan.population))
    return Learner(take(each.params, 0), each.opt_state, Population(each.params, jnp.zeros(plan.population)))


def _dealt(plan: Plan, values: Array) -> Array:
    """Split each group among the policies that took turns in it, giving `[policies, states, actions]`."""
    return values.reshape(len(values), -1, plan.population).transpose(2, 0, 1)


def update(plan: Plan, hyper: Hyper, learner: Learner, batch: Batch) -> tuple[Learner, Metrics]:
    """Update each policy on its own actions, and copy the best so far into `learner.params`."""

    def improve(own: Learner, actions: Array, scores: Array) -> tuple[Learner, Metrics]:
        old = losses.log_policy(plan.network, own.params, batch.states)
        return grpo.improve(plan, hyper, own, batch._replace(log_probs=old, actions=actions), scores)

    scores = _dealt(plan, advantages.grpo_advantages(plan, hyper, batch))
    each = Learner(learner.extra.params, learner.opt_state)
    each, metrics = jax.vmap(improve)(each, _dealt(plan, batch.actions), scores)
    rewards = _dealt(plan, advantages.contributions(hyper, batch).sum(-1)).mean((1, 2))
    leads = _MEMORY * learner.extra.leads + (1 - _MEMORY) * (rewards - rewards.mean())
    best = leads.argmax()
    return (
        Learner(take(each.params, best), each.opt_state, Population(each.params, leads)),
        jax.tree.map(jnp.mean, metrics) | {"best_policy": best + 1, "best_lead": leads[best]},
    )


ALGORITHM = Algorithm(
    init,
    update,
    groups=("interventions",),
    options=("clip", "advantage", "population"),
    actors=lambda learner: learner.extra.params,
)
