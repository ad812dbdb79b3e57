"""REINFORCE (Williams 1992) on normalised discounted returns."""

import haiku as hk
import jax.numpy as jnp
from jax import Array
from pyrsistent import pmap

from core.learning import advantages, losses
from core.learning.algorithms import grpo
from core.learning.types import Algorithm, Batch, Hyper, Learner, Metrics, Plan


def normalised_returns(rewards: Array, discount: Array) -> Array:
    """Return the discounted returns `[trials, campaigns]`, standardised across campaigns.

    Each trial is standardised separately, because an early return is larger only for summing more rewards.
    """
    return advantages.group_advantages(advantages.discounted(rewards, discount))


def update(plan: Plan, hyper: Hyper, learner: Learner, batch: Batch) -> tuple[Learner, Metrics]:
    rewards = advantages.by_trial(plan, advantages.contributions(hyper, batch).sum(-1))
    returns = advantages.by_state(plan, normalised_returns(rewards, hyper.discount))

    def loss(params: hk.Params) -> tuple[Array, Metrics]:
        new = losses.log_policy(plan.network, params, batch.states)
        objective = losses.reinforce_objective(jnp.take_along_axis(new, batch.actions, -1), returns)
        return losses.regularised(hyper, objective, batch.log_probs, new)

    return losses.descend(hyper, learner, loss)


# With no importance ratio, only the first pass on a batch follows the policy gradient. So REINFORCE takes one
# pass, and needs more steps.
ALGORITHM = Algorithm(grpo.init, update, groups=("campaigns",), defaults=pmap({"passes": 1}), patience=2)
