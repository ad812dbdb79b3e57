"""A trained network as a policy for real campaigns."""

from dataclasses import dataclass

import haiku as hk
import jax
import numpy as np

from core.arrays import Array
from core.policy import networks
from core.policy.features import State

_logits = jax.jit(networks.logits, static_argnums=0)


@dataclass(frozen=True, eq=False)
class TrainedPolicy:
    network: str
    params: hk.Params
    knows_aims: bool = False  # whether training varied the aim

    def __call__(self, state: State) -> Array:
        count = len(state.mean)
        return np.asarray(_logits(self.network, self.params, _padded(state)))[:count]


def _padded(state: State) -> State:
    """Grow the state to one of a few shapes, so that the network is rarely compiled again."""
    count, size = state.sets.shape
    more = (0, max(512, 1 << (count - 1).bit_length()) - count)
    wider, same = (0, max(32, 1 << (size - 1).bit_length()) - size), (0, 0)
    widths = State(
        (wider, same),
        (wider, wider),
        wider,
        (more, same),
        (more, wider),
        (more, wider),
        same,
        more,
        more,
        more,
    )
    return State(*(np.pad(array, width) for array, width in zip(state, widths, strict=True)))
