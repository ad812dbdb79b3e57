"""The networks of `architectures` as Haiku functions, for training."""

from functools import cache, partial

import haiku as hk
import jax
import jax.numpy as jnp
from jax import Array

from core.policy.architectures import ARCHITECTURES, Layers, template_state
from core.policy.features import State


def _linear(name: str, inputs: Array, size: int, bias: bool = True, start: float | None = None) -> Array:
    initialiser = None if start is None else hk.initializers.RandomNormal(start) if start else jnp.zeros
    return hk.Linear(size, with_bias=bias, w_init=initialiser, name=name)(inputs)


_LAYERS = Layers(jnp, _linear, jax.nn.relu, jax.nn.softmax)


@cache
def _transformed(network: str) -> hk.Transformed:
    return hk.without_apply_rng(hk.transform(partial(ARCHITECTURES[network], _LAYERS)))


def initial_params(network: str, key: Array) -> hk.Params:
    return _transformed(network).init(key, template_state(jnp))


def logits(network: str, params: hk.Params, state: State) -> Array:
    return _transformed(network).apply(params, state)
