"""GRPO with diversity weights, which favour the approaches that are rare within a group.

A classifier labels each intervention with its approach. The weight is added to the advantage, or multiplies
it.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from core.arrays import Array as AnyArray
from core.arrays import namespace
from core.learning import advantages
from core.learning.algorithms import grpo
from core.learning.types import Algorithm, Batch, Hyper, Learner, Metrics, Plan

Combine = Callable[[Array, Array], Array]

_OPTIONS = (
    *grpo.ALGORITHM.options,
    *("classifier", "classifier_model", "classifier_url"),
    *("diversity_power", "diversity_power_end", "diversity_schedule"),
)


def chosen(plan: Plan, batch: Batch, table: AnyArray) -> AnyArray:
    """Look up each action in `table` `[states, candidates, variables]`.

    The result is `[groups, group_size, variables]`.
    """
    rows = namespace(table).take_along_axis(table, batch.actions[..., None], 1)
    return rows.reshape(-1, plan.group_size, table.shape[-1])


def approaches(sets: Array, values: Array) -> Array:
    """Label a group's members alike if they move the same knobs to the same sides of their observed means."""
    moves = jnp.packbits(jnp.concatenate([sets > 0, values < 0], -1), -1)  # Fewer columns sort faster.
    return jnp.unique(moves, axis=0, size=len(moves), return_inverse=True)[1].ravel()


def _local_approaches(plan: Plan, batch: Batch) -> Array:
    """Return the labels `[groups, group_size]` of the classifier `local`."""
    return jax.vmap(approaches)(
        chosen(plan, batch, batch.states.sets), chosen(plan, batch, batch.states.values)
    )


def frequencies(labels: Array, counted: Array | None = None) -> Array:
    """Count, for each member, the counted members of its group with the same label. The least is 1."""
    votes = jnp.ones(len(labels)) if counted is None else 1.0 * counted
    return jnp.maximum(jnp.bincount(labels, votes, length=len(labels))[labels], 1)


def rarity_weights(frequency: Array, power: Array | float) -> Array:
    return frequency**-power


def init(plan: Plan, key: Array) -> Learner:
    """Start as GRPO does. The llm classifier's failures are counted in the state, so a resume keeps them."""
    return grpo.init(plan, key)._replace(extra=jnp.zeros((), int) if plan.classifier == "llm" else ())


def _weighted_advantages(
    combine: Combine, plan: Plan, hyper: Hyper, batch: Batch, labels: Array
) -> tuple[Array, Metrics]:
    """Return the advantages `[groups, group_size]`, combined with the diversity weights.

    Negative labels mean that the classifier failed, and give plain GRPO's advantages.
    """
    plain, counted = advantages.grpo_advantages(plan, hyper, batch), advantages.counted_members(plan, hyper)
    frequency = jax.vmap(frequencies, (0, None))(labels, counted)
    scores = combine(plain, rarity_weights(frequency, hyper.diversity_power))
    known = (labels >= 0).all()
    kinds = jnp.where(known, (1 / frequency).sum(-1, where=counted).mean(), jnp.nan)
    return jnp.where(known, scores, plain), {"approaches": kinds, "diversity_power": hyper.diversity_power}


def update(
    combine: Combine, plan: Plan, hyper: Hyper, learner: Learner, batch: Batch
) -> tuple[Learner, Metrics]:
    if plan.classifier == "off":
        return grpo.update(plan, hyper, learner, batch)
    labels = _local_approaches(plan, batch) if batch.approaches is None else batch.approaches
    scores, report = _weighted_advantages(combine, plan, hyper, batch, labels)
    if plan.classifier == "llm":
        learner = learner._replace(extra=learner.extra + (labels < 0).any())
        report["classifier_failures"] = learner.extra
    learner, metrics = grpo.improve(plan, hyper, learner, batch, scores)
    return learner, metrics | report


ADDITIVE = Algorithm(init, partial(update, jnp.add), options=_OPTIONS)
MULTIPLICATIVE = Algorithm(init, partial(update, jnp.multiply), options=_OPTIONS)
