"""The networks of `architectures` as Haiku functions, for training."""

from functools import cache, partial

import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from core.errors import InputError
from core.policy.architectures import HaikuNetwork, Layers, Network, architecture_of, template_state
from core.policy.features import State


def _linear(name: str, inputs: Array, size: int, bias: bool = True, start: float | None = None) -> Array:
    initialiser = None if start is None else hk.initializers.RandomNormal(start) if start else jnp.zeros
    return hk.Linear(size, with_bias=bias, w_init=initialiser, name=name)(inputs)


_LAYERS = Layers(jnp, _linear, jax.nn.relu, jax.nn.softmax)


@cache
def _transformed(network: Network) -> hk.Transformed:
    return hk.without_apply_rng(hk.transform(partial(architecture_of(network), _LAYERS)))


def initial_params(network: Network, key: Array) -> hk.Params:
    return _transformed(network).init(key, template_state(jnp))


def logits(network: Network, params: hk.Params, state: State) -> Array:
    if isinstance(network, HaikuNetwork):
        _check_sizes(network, params, state)
    return _transformed(network).apply(params, state)


def _check_sizes(network: HaikuNetwork, params: hk.Params, state: State) -> None:
    """Refuse a network that has no parameters, or whose parameters would fit only one size of problem."""
    if not params:
        raise InputError(f"{network.function} has no parameters to train. Build it from Haiku's layers.")
    needed = jax.eval_shape(_transformed(network).init, jax.random.key(0), state)
    if jax.tree.map(jnp.shape, needed) != jax.tree.map(jnp.shape, dict(params)):
        raise InputError(
            f"{network.function} has parameters whose shapes depend on the number of variables or "
            "candidates, which varies. Pool over those axes before a layer reads them."
        )


_compiled_logits = jax.jit(logits, static_argnums=0)


def logits_in_use(network: HaikuNetwork, params: hk.Params, state: State) -> NDArray:
    """Score the NumPy state of a real campaign with a plugin's network."""
    scores = np.asarray(_compiled_logits(network, params, state), float)
    if not np.isfinite(scores).all():
        raise network.not_finite()
    return scores


def zero_params(network: Network) -> hk.Params:
    shapes = jax.eval_shape(partial(initial_params, network), jax.random.key(0))
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
