"""REINFORCE (Williams 1992) on normalised discounted returns."""

import haiku as hk
import jax.numpy as jnp
from jax import Array
from pyrsistent import pmap

from core.learning import advantages, losses
from core.learning import losses as descent
from core.learning.algorithms import grpo
from core.learning.types import Algorithm, Batch, Hyper, Learner, Metrics, Plan


def normalised_returns(rewards: Array, discount: Array) -> Array:
    """`[trials, campaigns]`, normalised trial by trial, since an early return is longer, not better."""
    return advantages.group_advantages(advantages.discounted(rewards, discount))


def update(plan: Plan, hyper: Hyper, learner: Learner, batch: Batch) -> tuple[Learner, Metrics]:
    rewards = advantages.by_trial(plan, advantages.contributions(hyper, batch).sum(-1))
    returns = advantages.by_state(plan, normalised_returns(rewards, hyper.discount))

    def loss(params: hk.Params) -> tuple[Array, Metrics]:
        new = descent.log_policy(plan.network, params, batch.states)
        objective = losses.reinforce_objective(jnp.take_along_axis(new, batch.actions, -1), returns)
        return losses.regularised(hyper, objective, batch.log_probs, new)

    return descent.descend(hyper, learner, loss)


# Without a probability ratio, only the first pass on a batch follows the policy gradient, so it is slow.
ALGORITHM = Algorithm(grpo.init, update, groups=("campaigns",), defaults=pmap({"passes": 1}), patience=2)
