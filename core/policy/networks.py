"""The networks of `architectures` in Haiku, for training."""

from collections.abc import Callable
from functools import cache, partial

import haiku as hk
import jax
import jax.numpy as jnp
from jax import Array
from pyrsistent import PMap, pmap

from core.policy import architectures
from core.policy.architectures import ARCHITECTURES, Layers, edition_of, inputs_for
from core.policy.features import EDITION, State


def _linear(name: str, inputs: Array, size: int, bias: bool = True, start: float | None = None) -> Array:
    initialiser = None if start is None else hk.initializers.RandomNormal(start) if start else jnp.zeros
    return hk.Linear(size, with_bias=bias, w_init=initialiser, name=name)(inputs)


_LAYERS = Layers(jnp, _linear, jax.nn.relu, jax.nn.softmax)
NETWORKS: PMap[str, Callable[[State], Array]] = pmap(
    {name: partial(architecture, _LAYERS) for name, architecture in ARCHITECTURES.items()}
)
basic, attention = NETWORKS["basic"], NETWORKS["attention"]
template_state = partial(architectures.template_state, jnp)


@cache
def _transformed(network: str) -> hk.Transformed:
    return hk.without_apply_rng(hk.transform(NETWORKS[network]))


def initial_params(network: str, key: Array, edition: int = EDITION) -> hk.Params:
    return _transformed(network).init(key, inputs_for(edition, template_state()))


def logits(network: str, params: hk.Params, state: State) -> Array:
    """For parameters of either edition."""
    return _transformed(network).apply(params, inputs_for(edition_of(params), state))
