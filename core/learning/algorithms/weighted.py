"""GRPO that favours a group's rare approaches, by adding a weight to the advantage or multiplying by it."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from core.learning import advantages, diversity
from core.learning.algorithms import grpo
from core.learning.types import Algorithm, Batch, Hyper, Learner, Metrics, Plan

Combine = Callable[[Array, Array], Array]

_OPTIONS = (
    *grpo.ALGORITHM.options,
    *("classifier", "classifier_model", "classifier_url"),
    *("diversity_power", "diversity_power_end", "diversity_schedule"),
)


def init(plan: Plan, key: Array) -> Learner:
    """The llm classifier's failures are counted in the state, so that the count survives a resume."""
    return grpo.init(plan, key)._replace(extra=jnp.zeros((), int) if plan.classifier == "llm" else ())


def weighted_advantages(
    combine: Combine, plan: Plan, hyper: Hyper, batch: Batch, labels: Array
) -> tuple[Array, Metrics]:
    """`[groups, group_size]`. Without labels, which is when they are negative, these are GRPO's."""
    plain, counted = advantages.grpo_advantages(plan, hyper, batch), advantages.counted_members(plan, hyper)
    frequency = jax.vmap(diversity.frequencies, (0, None))(labels, counted)
    scores = combine(plain, diversity.rarity_weights(frequency, hyper.diversity_power))
    known = (labels >= 0).all()
    kinds = jnp.where(known, (1 / frequency).sum(-1, where=counted).mean(), jnp.nan)
    return jnp.where(known, scores, plain), {"approaches": kinds, "diversity_power": hyper.diversity_power}


def update(
    combine: Combine, plan: Plan, hyper: Hyper, learner: Learner, batch: Batch
) -> tuple[Learner, Metrics]:
    if plan.classifier == "off":
        return grpo.update(plan, hyper, learner, batch)
    labels = diversity.local_approaches(plan, batch) if batch.approaches is None else batch.approaches
    scores, report = weighted_advantages(combine, plan, hyper, batch, labels)
    if plan.classifier == "llm":
        learner = learner._replace(extra=learner.extra + (labels < 0).any())
        report["classifier_failures"] = learner.extra
    learner, metrics = grpo.improve(plan, hyper, learner, batch, scores)
    return learner, metrics | report


ADDITIVE = Algorithm(init, partial(update, jnp.add), options=_OPTIONS)
MULTIPLICATIVE = Algorithm(init, partial(update, jnp.multiply), options=_OPTIONS)
