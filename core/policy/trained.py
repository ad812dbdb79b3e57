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

    @property
    def knows_causes(self) -> bool:
        """The first edition has no such aim, and takes it for `explore`."""
        return self.knows_aims and networks.edition_of(self.params) > 1

    def __call__(self, state: State) -> Array:
        count = len(state.mean)
        return np.asarray(_logits(self.network, self.params, _padded(state)))[:count]


def _padded(state: State) -> State:
    """Grow the state to one of a few shapes, so that the network is rarely compiled again."""
    count, size = state.sets.shape
    many, wide = _bucket(count, 128), _bucket(size, 16)
    shapes = State(
        variables=(wide, state.variables.shape[1]),
        edges=(wide, wide),
        present=(wide,),
        candidates=(many, state.candidates.shape[1]),
        sets=(many, wide),
        values=(many, wide),
        context=state.context.shape,
        mean=(many,),
        spread=(many,),
        fresh=(many,),
    )
    return State(*map(_grown, state, shapes))


def _bucket(size: int, least: int) -> int:
    return least if size <= least else _bucket(size, 4 * least)


def _grown(array: Array, shape: tuple[int, ...]) -> Array:
    grown = np.zeros(shape, bool if array.dtype == bool else np.float32)
    grown[tuple(map(slice, array.shape))] = array
    return grown
