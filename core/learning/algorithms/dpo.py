"""Direct preference optimisation (Rafailov et al. 2023) on pairs of interventions from one state."""

import haiku as hk
import jax.numpy as jnp
from jax import Array
from pyrsistent import pmap

from core.learning import advantages, losses
from core.learning.algorithms import grpo
from core.learning.types import Algorithm, Batch, Hyper, Learner, Metrics, Plan


def init(plan: Plan, key: Array) -> Learner:
    """Keep a copy of the untrained policy as the reference, which never changes."""
    learner = grpo.init(plan, key)
    return learner._replace(extra=learner.params)


def paired_loss(shifts: Array, rewards: Array, beta: Array | float) -> tuple[Array, Metrics]:
    """Return the mean DPO loss over pairs of neighbours in each group, preferring the higher reward.

    `shifts` `[groups, members]` holds each action's log-probability minus that under the reference. A tie
    states no preference, and is left out.
    """
    rivals, margin = jnp.roll(shifts, 1, -1), rewards - jnp.roll(rewards, 1, -1)
    preferred, rejected = jnp.where(margin > 0, shifts, rivals), jnp.where(margin > 0, rivals, shifts)
    decided = margin != 0
    pairs = jnp.maximum(decided.sum(), 1)
    loss = losses.preference_loss(preferred, rejected, beta).sum(where=decided) / pairs
    return loss, {"preference_accuracy": (preferred > rejected).sum(where=decided) / pairs}


def update(plan: Plan, hyper: Hyper, learner: Learner, batch: Batch) -> tuple[Learner, Metrics]:
    rewards = advantages.contributions(hyper, batch).sum(-1)
    reference = losses.log_policy(plan.network, learner.extra, batch.states)

    def loss(params: hk.Params) -> tuple[Array, Metrics]:
        new = losses.log_policy(plan.network, params, batch.states)
        shifts = jnp.take_along_axis(new - reference, batch.actions, -1)
        misfit, report = paired_loss(shifts, rewards, hyper.dpo_beta)
        total, metrics = losses.regularised(hyper, -misfit, batch.log_probs, new)
        return total, metrics | report

    return losses.descend(hyper, learner, loss)


# The reference policy already regularises. The entropy bonus and the KL penalty would dominate gradients that
# are scaled by beta, so both are off. Every group counts equally, so the rewards are scaled as for `grpo`.
ALGORITHM = Algorithm(
    init,
    update,
    groups=("interventions",),
    defaults=pmap({"entropy": 0.0, "kl_weight": 0.0, "advantage": "grpo"}),
    options=("dpo_beta",),
)
