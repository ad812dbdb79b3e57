"""Direct preference optimisation (Rafailov et al. 2023) on pairs of interventions from one state."""

import haiku as hk
import jax.numpy as jnp
from jax import Array
from pyrsistent import pmap

from core.learning import advantages, losses
from core.learning import losses as descent
from core.learning.algorithms import grpo
from core.learning.types import Algorithm, Batch, Hyper, Learner, Metrics, Plan


def init(plan: Plan, key: Array) -> Learner:
    """The reference is the untrained policy, and never changes."""
    learner = grpo.init(plan, key)
    return learner._replace(extra=learner.params)


def paired_loss(shifts: Array, rewards: Array, beta: Array | float) -> tuple[Array, Metrics]:
    """Pair each member of a group with the one before it. A tie states no preference and is left out.

    `shifts` `[groups, members]` are the actions' log-probabilities less the reference's.
    """
    rivals, margin = jnp.roll(shifts, 1, -1), rewards - jnp.roll(rewards, 1, -1)
    preferred, rejected = jnp.where(margin > 0, shifts, rivals), jnp.where(margin > 0, rivals, shifts)
    decided = margin != 0
    pairs = jnp.maximum(decided.sum(), 1)
    loss = losses.preference_loss(preferred, rejected, beta).sum(where=decided) / pairs
    return loss, {"preference_accuracy": (preferred > rejected).sum(where=decided) / pairs}


def update(plan: Plan, hyper: Hyper, learner: Learner, batch: Batch) -> tuple[Learner, Metrics]:
    rewards = advantages.contributions(hyper, batch).sum(-1)
    reference = descent.log_policy(plan.network, learner.extra, batch.states)

    def loss(params: hk.Params) -> tuple[Array, Metrics]:
        new = descent.log_policy(plan.network, params, batch.states)
        shifts = jnp.take_along_axis(new - reference, batch.actions, -1)
        misfit, report = paired_loss(shifts, rewards, hyper.dpo_beta)
        total, metrics = losses.regularised(hyper, -misfit, batch.log_probs, new)
        return total, metrics | report

    return descent.descend(hyper, learner, loss)


# The reference is the regulariser. Beside gradients scaled by beta, the usual two would dominate.
ALGORITHM = Algorithm(
    init,
    update,
    groups=("interventions",),
    defaults=pmap({"entropy": 0.0, "kl_weight": 0.0}),
    options=("dpo_beta",),
)
