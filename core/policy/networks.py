"""The Haiku networks. Each maps a state to one logit for each candidate, for any number of variables."""

from collections.abc import Callable
from functools import cache

import haiku as hk
import jax
import jax.numpy as jnp
from jax import Array
from pyrsistent import PMap, pmap

from core.arrays import IMPOSSIBLE
from core.policy.features import CANDIDATE_FEATURES, CONTEXT_FEATURES, VARIABLE_FEATURES, State

_HIDDEN = 48
_TOKEN = 16
_HEADS = 2
_BLOCKS = 2


def _score(state: State, tokens: Array, summary: Array) -> Array:
    """An MLP on each candidate's features, the tokens of the variables that it sets, and the context."""
    size = jnp.maximum(state.sets.sum(-1, keepdims=True), 1)
    pooled = [(state.sets / size) @ tokens, (jnp.abs(state.values) / size) @ tokens]
    setting = hk.Linear(_HIDDEN, with_bias=False, name="context")(jnp.concatenate([state.context, summary]))
    hidden = hk.Linear(_HIDDEN, name="candidate")(jnp.concatenate([state.candidates, *pooled], -1)) + setting
    hidden = jax.nn.relu(hk.Linear(_HIDDEN, name="hidden")(jax.nn.relu(hidden)))
    # The head also sees the features directly. It starts near zero, so an untrained policy is near uniform,
    # and its gain of 4 lets the logits become decisive in a few hundred small steps.
    head = hk.Linear(1, with_bias=False, w_init=hk.initializers.RandomNormal(0.001), name="head")
    return 4 * head(jnp.concatenate([hidden, state.candidates], -1))[:, 0]


def _mean_token(state: State, tokens: Array) -> Array:
    return tokens.sum(0) / state.present.sum()


def basic(state: State) -> Array:
    """An MLP on the variables' features as they are."""
    tokens = jnp.where(state.present[:, None], state.variables, 0)
    return _score(state, tokens, _mean_token(state, tokens))


def _attend(tokens: Array, state: State, name: str) -> Array:
    """Self-attention across variables, in which each head learns how much to follow likely edges."""
    mixed = hk.Linear(3 * _TOKEN, with_bias=False, name=f"{name}_inputs")(tokens)
    query, key, value = mixed.reshape(len(tokens), 3, _HEADS, -1).transpose(1, 2, 0, 3)
    links = hk.Linear(_HEADS, with_bias=False, name=f"{name}_edges")(
        jnp.stack([state.edges, state.edges.T], -1)
    )
    logits = query @ key.swapaxes(1, 2) / jnp.sqrt(_TOKEN / _HEADS) + links.transpose(2, 0, 1)
    weights = jax.nn.softmax(jnp.where(state.present, logits, IMPOSSIBLE))
    heard = (weights @ value).swapaxes(0, 1).reshape(tokens.shape)
    return jnp.tanh(hk.Linear(_TOKEN, name=f"{name}_output")(jnp.concatenate([tokens, heard], -1)))


def attention(state: State) -> Array:
    """Attends across variables first. It has no positions, so their order and padding change nothing."""
    present = state.present[:, None]
    state = state._replace(edges=jnp.where(present & state.present, state.edges, 0))
    tokens = hk.Linear(_TOKEN, name="embed")(jnp.where(present, state.variables, 0))
    for block in range(_BLOCKS):
        tokens = tokens + _attend(tokens, state, f"block{block}")
    tokens = jnp.where(present, tokens, 0)
    return _score(state, tokens, _mean_token(state, tokens))


NETWORKS: PMap[str, Callable[[State], Array]] = pmap({"basic": basic, "attention": attention})


@cache
def _transformed(network: str) -> hk.Transformed:
    return hk.without_apply_rng(hk.transform(NETWORKS[network]))


def template_state() -> State:
    """A state of the right layout, from which Haiku reads the shapes of the parameters."""
    grid, column = jnp.ones((2, 2)), jnp.ones(2)
    variables, candidates = jnp.ones((2, VARIABLE_FEATURES)), jnp.ones((2, CANDIDATE_FEATURES))
    context = jnp.ones(CONTEXT_FEATURES)
    return State(variables, grid, column > 0, candidates, grid, grid, context, column, column, column > 0)


def initial_params(network: str, key: Array) -> hk.Params:
    return _transformed(network).init(key, template_state())


def logits(network: str, params: hk.Params, state: State) -> Array:
    return _transformed(network).apply(params, state)
