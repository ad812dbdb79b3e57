"""Group relative policy optimisation (Shao et al. 2024). The group is the baseline; there is no critic."""

import haiku as hk
from jax import Array

from core.learning import advantages, descent, losses
from core.learning.types import Algorithm, Batch, Hyper, Learner, Metrics, Plan
from core.policy import networks


def init(plan: Plan, key: Array) -> Learner:
    return descent.fresh_learner(networks.initial_params(plan.network, key))


def update(plan: Plan, hyper: Hyper, learner: Learner, batch: Batch) -> tuple[Learner, Metrics]:
    returns = advantages.grouped_returns(plan, hyper, batch).sum(-1)
    scores = advantages.group_advantages(returns).reshape(batch.actions.shape)

    def loss(params: hk.Params) -> tuple[Array, Metrics]:
        new = descent.log_policy(plan.network, params, batch.states)
        return losses.surrogate_loss(hyper, batch.log_probs, new, batch.actions, scores)

    return descent.descend(hyper, learner, loss)


ALGORITHM = Algorithm(init, update)
