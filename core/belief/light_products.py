"""Two parents that act on the target through their product, for the belief that training runs.

An additive model takes such a product for noise. It then misses both parents, and the further an experiment
moves them the surer it becomes. So each of the target's families is a mixture: additive, or with one product.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from core.arrays import IMPOSSIBLE, subset_bits

CHANCE = 0.25  # that a family of two or more parents has a product


class Products(NamedTuple):
    """Further columns for the target's regression. The first is all zeros, and stands for no product."""

    pairs: Array  # [products, variables] marks the two factors
    overlaps: Array  # [features, products] with the regression's features and response
    pivots: Array  # [products] the sum of squares, plus the prior's 1


def _squashed(z: Array) -> Array:
    return 2 * z / jnp.sqrt(4 + z * z)


def columns(z: Array, pairs: Array) -> Array:
    """`[rows, products]` for standardised rows `z`."""
    first, second = pairs.argmax(1), pairs.shape[1] - 1 - pairs[:, ::-1].argmax(1)
    return _squashed(z[:, first]) * _squashed(z[:, second]) * pairs.any(1)


def among(candidates: Array, z: Array, design: Array) -> Products:
    """The product of each pair of `candidates`. `design` holds the regression's columns for the rows `z`."""
    marks = candidates[:, None] == jnp.arange(z.shape[1])
    first, second = np.triu_indices(len(candidates), 1)
    pairs = jnp.pad(marks[first] | marks[second], ((1, 0), (0, 0)))
    values = columns(z, pairs)
    overlaps = jnp.matmul(design.T, values, precision=jax.lax.Precision.HIGHEST)
    return Products(pairs, overlaps, 1 + (values**2).sum(0))


def eliminated(gram: Array, products: Products) -> Array:
    """`[features, features, products]`: what is left of `gram` once each product has been regressed out."""
    return gram[..., None] - products.overlaps[:, None] * products.overlaps / products.pivots


def log_prior(count: int) -> Array:
    """`[2**count, products]`: each product's chance in each family of `count` candidates."""
    members = subset_bits(count)
    held = np.logical_and(*(members[:, side] for side in np.triu_indices(count, 1)))
    pairs = held.sum(1, keepdims=True)
    additive = np.where(pairs > 0, np.log(1 - CHANCE), 0)
    return jnp.asarray(np.hstack([additive, np.where(held, np.log(CHANCE / pairs.clip(1)), IMPOSSIBLE)]))


def hidden_pair(z: Array, present: Array, target: Array) -> Array:
    """`[variables]`: the two whose product the target clearly follows, if any. Neither need act alone."""
    size, filled = len(present), z.any(1, keepdims=True)
    factors = _squashed(z)
    centred = (factors - factors.sum(0) / jnp.maximum(filled.sum(), 1)) * filled
    weighted = centred * centred[:, target, None]
    strength = (weighted.T @ centred) ** 2 / (weighted.T**2 @ centred**2 + 1e-9)
    others = present & (jnp.arange(size) != target)
    strength = jnp.triu(strength * (others & others[:, None]), 1)
    found = (strength == strength.max()) & (strength > 2 + 2 * jnp.log(present.sum()))
    return found.any(0) | found.any(1)
