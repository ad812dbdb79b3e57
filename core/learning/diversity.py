"""Sorting a group's interventions into approaches, and weighting the rare ones up."""

import jax
import jax.numpy as jnp
from jax import Array

from core.arrays import Array as AnyArray
from core.arrays import namespace
from core.learning.types import Batch, Plan


def chosen(plan: Plan, batch: Batch, table: AnyArray) -> AnyArray:
    """`[groups, group_size, variables]`: each action's row of `table` `[states, candidates, variables]`."""
    rows = namespace(table).take_along_axis(table, batch.actions[..., None], 1)
    return rows.reshape(-1, plan.group_size, table.shape[-1])


def approaches(sets: Array, values: Array) -> Array:
    """Labels `[members]`, equal where the same knobs are moved to the same sides of their usual values."""
    moves = jnp.packbits(jnp.concatenate([sets > 0, values < 0], -1), -1)  # Fewer columns sort faster.
    return jnp.unique(moves, axis=0, size=len(moves), return_inverse=True)[1].ravel()


def local_approaches(plan: Plan, batch: Batch) -> Array:
    """`[groups, group_size]`."""
    return jax.vmap(approaches)(
        chosen(plan, batch, batch.states.sets), chosen(plan, batch, batch.states.values)
    )


def frequencies(labels: Array, counted: Array | None = None) -> Array:
    """`[members]`: how many counted members of the group share each one's approach; at least 1."""
    votes = jnp.ones(len(labels)) if counted is None else 1.0 * counted
    return jnp.maximum(jnp.bincount(labels, votes, length=len(labels))[labels], 1)


def rarity_weights(frequency: Array, power: Array | float) -> Array:
    return frequency**-power
