"""Group relative policy optimisation (Shao et al. 2024). The group is the baseline; there is no critic."""

import haiku as hk
import jax.numpy as jnp
from jax import Array

from core.learning import advantages, losses
from core.learning.types import Algorithm, Batch, Hyper, Learner, Metrics, Plan
from core.policy import networks


def init(plan: Plan, key: Array) -> Learner:
    return losses.fresh_learner(networks.initial_params(plan.network, key))


def update(plan: Plan, hyper: Hyper, learner: Learner, batch: Batch) -> tuple[Learner, Metrics]:
    return improve(plan, hyper, learner, batch, advantages.grpo_advantages(plan, hyper, batch))


def improve(
    plan: Plan, hyper: Hyper, learner: Learner, batch: Batch, scores: Array
) -> tuple[Learner, Metrics]:
    """Update the policy on the clipped loss. `scores` holds each action's advantage, in the batch's order."""
    shape, counted = batch.actions.shape, advantages.counted_members(plan, hyper)
    if counted is not None:
        counted = jnp.broadcast_to(counted, scores.shape).reshape(shape)
    scores = scores.reshape(shape)

    def loss(params: hk.Params) -> tuple[Array, Metrics]:
        new = losses.log_policy(plan.network, params, batch.states)
        return losses.surrogate_loss(hyper, batch.log_probs, new, batch.actions, scores, counted)

    return losses.descend(hyper, learner, loss)


ALGORITHM = Algorithm(init, update, options=("clip", "advantage", "adaptive_groups", "smallest_group"))
