"""What training really paid, beside what each action was truly worth."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from core.arrays import Array
from core.learning import advantages
from core.learning.types import Batch, Hyper, Plan
from core.rewards.weights import CHANNELS

FOUND, POOR = 0.8, 0.5  # shares of the best gain


class Payments(NamedTuple):
    """Each is `[groups, members]`."""

    paid: Array  # the whole reward as the learner got it: scaled, clipped and weighted
    gains: Array  # the action's true gain
    best_seen: Array  # the highest true gain of its campaign before it
    for_gain: Array  # false where the campaign's aim gives optimization no weight


@partial(jax.jit, static_argnums=0)
def payments_of(plan: Plan, hyper: Hyper, batch: Batch) -> Payments:
    assert batch.gains is not None and batch.best_seen is not None
    paid = advantages.contributions(hyper, batch).sum(-1)
    for_gain = advantages.state_weights(hyper, batch)[:, CHANNELS.index("optimization"), None] > 0
    parts = jnp.broadcast_arrays(paid, batch.gains, batch.best_seen[:, None], for_gain)
    return Payments(*(part.reshape(-1, plan.group_size) for part in parts))


def joined(steps: Sequence[Payments]) -> Payments:
    return Payments(*(np.concatenate(parts) for parts in zip(*steps, strict=True)))


def return_wins(payments: Payments) -> Array:
    """How often a return to the optimum was paid more than a poor alternative, in each group that has both.

    The optimum is the best that the group or its campaigns have met. A return is near it, and is no better
    than what its campaign has already tried.
    """
    paid, gains, best_seen, for_gain = payments
    optimum = np.maximum(gains, best_seen).max(1, keepdims=True)
    returns = for_gain & (optimum > 0) & (gains >= FOUND * optimum) & (gains <= best_seen)
    poor = gains < POOR * optimum - 1e-3
    groups = np.flatnonzero(returns.any(1) & poor.any(1))
    return np.array([np.mean(paid[at, returns[at], None] > paid[at, poor[at]]) for at in groups])
