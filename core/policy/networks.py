"""The Haiku networks. Each maps a state to one logit for each candidate, for any number of variables."""

from collections.abc import Callable
from functools import cache

import haiku as hk
import jax
import jax.numpy as jnp
from jax import Array
from pyrsistent import PMap, pmap

from core.arrays import IMPOSSIBLE
from core.policy import first_edition
from core.policy.features import CANDIDATE_FEATURES, CONTEXT_FEATURES, EDITION, VARIABLE_FEATURES, State

_HIDDEN = 48
_TOKEN = 16
_HEADS = 2
_BLOCKS = 2
_BOUND_UNITS = (0.02, 0.3)


def _hidden(state: State, tokens: Array, setting: Array) -> Array:
    """An MLP on each candidate's features, the tokens of the variables that it sets, and the setting."""
    size = jnp.maximum(state.sets.sum(-1, keepdims=True), 1)
    pooled = [(state.sets / size) @ tokens, (jnp.abs(state.values) / size) @ tokens]
    hidden = hk.Linear(_HIDDEN, name="candidate")(jnp.concatenate([state.candidates, *pooled], -1)) + setting
    return jax.nn.relu(hk.Linear(_HIDDEN, name="hidden")(jax.nn.relu(hidden)))


def _head(hidden: Array, features: Array) -> Array:
    """It starts near zero, so an untrained policy is near uniform.

    Its gain of 4 lets the logits become decisive in a few hundred small steps.
    """
    head = hk.Linear(1, with_bias=False, w_init=hk.initializers.RandomNormal(0.001), name="head")
    return 4 * head(jnp.concatenate([hidden, features], -1))[:, 0]


def _first_score(state: State, tokens: Array, summary: Array) -> Array:
    setting = hk.Linear(_HIDDEN, with_bias=False, name="context")(jnp.concatenate([state.context, summary]))
    return _head(_hidden(state, tokens, setting), state.candidates)


def _score(state: State, tokens: Array, summary: Array) -> Array:
    """The setting chooses how much each feature counts (FiLM, Perez et al. 2018), and the K of mean + K sd.

    Weights on the context start at zero, so one that training never varies has no effect in use.
    """
    setting = hk.Linear(_HIDDEN, with_bias=False, w_init=jnp.zeros, name="context")(state.context)
    setting += hk.Linear(_HIDDEN, with_bias=False, name="summary")(summary)
    conditions = jnp.concatenate([state.context, jnp.tanh(setting) / 4])
    optimism = 0.5 + hk.Linear(1, w_init=jnp.zeros, name="optimism")(conditions)[0]
    bound = jnp.arcsinh(state.shortfall(optimism)[:, None] / jnp.array(_BOUND_UNITS))
    features = jnp.concatenate([state.candidates, bound], -1)
    gains = hk.Linear(features.shape[1], with_bias=False, w_init=jnp.zeros, name="film")(conditions)
    return _head(_hidden(state, tokens, setting), features) + 2 * features @ gains


def _scored(state: State, tokens: Array) -> Array:
    score = _first_score if len(state.context) == first_edition.CONTEXT_FEATURES else _score
    return score(state, tokens, tokens.sum(0) / state.present.sum())


def basic(state: State) -> Array:
    """An MLP on the variables' features as they are."""
    return _scored(state, jnp.where(state.present[:, None], state.variables, 0))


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
    return _scored(state, tokens)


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


def edition_of(params: hk.Params) -> int:
    return 2 if "film" in params else 1


def inputs_for(edition: int, state: State) -> State:
    return first_edition.inputs(state) if edition == 1 else state


def initial_params(network: str, key: Array, edition: int = EDITION) -> hk.Params:
    return _transformed(network).init(key, inputs_for(edition, template_state()))


def logits(network: str, params: hk.Params, state: State) -> Array:
    """For parameters of either edition."""
    return _transformed(network).apply(params, inputs_for(edition_of(params), state))
