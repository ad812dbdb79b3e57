"""The policy networks. Each maps a state to one logit for each candidate, for any number of variables.

They are written once against `Layers`, which Haiku provides in training (`networks`) and NumPy in use
(`trained`). Checkpoints store the weights under the layers' names, so those must not change.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import NamedTuple, Protocol

import numpy as np
from pyrsistent import PMap, pmap

from core.arrays import IMPOSSIBLE, Array
from core.errors import RunError
from core.policy import INPUT_FORMAT, legacy_inputs
from core.policy.aims import AIMS
from core.policy.features import CANDIDATE_FEATURES, CONTEXT_FEATURES, VARIABLE_FEATURES, State

_HIDDEN = 48
_TOKEN = 16
_HEADS = 2
_BLOCKS = 2
_BOUND_UNITS = (0.02, 0.3)

Params = Mapping[str, Mapping[str, Array]]  # for each linear layer, "w" and perhaps "b"


class Linear(Protocol):
    def __call__(
        self, name: str, inputs: Array, size: int, bias: bool = True, start: float | None = None
    ) -> Array:
        """Apply the layer `name`. `start` overrides the standard deviation of its initial weights."""


class Layers(NamedTuple):
    """The array library and the operations that a network is built from."""

    xp: ModuleType
    linear: Linear
    relu: Callable[[Array], Array]
    softmax: Callable[[Array], Array]


def _hidden(layers: Layers, state: State, tokens: Array, setting: Array) -> Array:
    """Apply an MLP to each candidate's features and the pooled tokens of the variables that it sets.

    `setting` is an embedding of the whole campaign, which is added to the first layer.
    """
    xp = layers.xp
    size = xp.maximum(state.sets.sum(-1, keepdims=True), 1)
    pooled = [(state.sets / size) @ tokens, (xp.abs(state.values) / size) @ tokens]
    hidden = layers.linear("candidate", xp.concatenate([state.candidates, *pooled], -1), _HIDDEN) + setting
    return layers.relu(layers.linear("hidden", layers.relu(hidden), _HIDDEN))


def _head(layers: Layers, hidden: Array, features: Array) -> Array:
    """Map the hidden units and features to logits, which start near 0 so that a new policy is near uniform.

    The factor of 4 lets the logits become decisive within a few hundred small steps.
    """
    inputs = layers.xp.concatenate([hidden, features], -1)
    return 4 * layers.linear("head", inputs, 1, bias=False, start=0.001)[:, 0]


def _legacy_score(layers: Layers, state: State, tokens: Array, summary: Array) -> Array:
    """Score the candidates as the networks of input format 1 do, with the MLP alone."""
    setting = layers.linear("context", layers.xp.concatenate([state.context, summary]), _HIDDEN, bias=False)
    return _head(layers, _hidden(layers, state, tokens, setting), state.candidates)


def _score(layers: Layers, state: State, tokens: Array, summary: Array) -> Array:
    """Score the candidates with an MLP, plus a linear term whose weights depend on the campaign.

    That dependence is FiLM (Perez et al. 2018). The campaign also sets the coefficient K of a further
    feature, the upper confidence bound mean + K sd. Weights on the context start at 0, so a feature that
    training never varies has no effect in use.
    """
    xp = layers.xp
    setting = layers.linear("context", state.context, _HIDDEN, bias=False, start=0)
    setting += layers.linear("summary", summary, _HIDDEN, bias=False)
    conditions = xp.concatenate([state.context, xp.tanh(setting) / 4])
    ucb_coefficient = 0.5 + layers.linear("optimism", conditions, 1, start=0)[0]
    bound = xp.arcsinh(state.shortfall(ucb_coefficient)[:, None] / xp.array(_BOUND_UNITS))
    features = xp.concatenate([state.candidates, bound], -1)
    gains = layers.linear("film", conditions, features.shape[1], bias=False, start=0)
    return _head(layers, _hidden(layers, state, tokens, setting), features) + 2 * features @ gains


def _basic_tokens(layers: Layers, state: State) -> Array:
    """Describe each variable by its features as they are."""
    return layers.xp.where(state.present[:, None], state.variables, 0)


def _attend(layers: Layers, tokens: Array, state: State, name: str) -> Array:
    """Self-attention across variables, in which each head learns how much to follow likely edges."""
    xp = layers.xp
    mixed = layers.linear(f"{name}_inputs", tokens, 3 * _TOKEN, bias=False)
    query, key, value = mixed.reshape(len(tokens), 3, _HEADS, -1).transpose(1, 2, 0, 3)
    links = layers.linear(f"{name}_edges", xp.stack([state.edges, state.edges.T], -1), _HEADS, bias=False)
    logits = query @ key.swapaxes(1, 2) / xp.sqrt(_TOKEN / _HEADS) + links.transpose(2, 0, 1)
    weights = layers.softmax(xp.where(state.present, logits, IMPOSSIBLE))
    heard = (weights @ value).swapaxes(0, 1).reshape(tokens.shape)
    return xp.tanh(layers.linear(f"{name}_output", xp.concatenate([tokens, heard], -1), _TOKEN))


def _attention_tokens(layers: Layers, state: State) -> Array:
    """Encode each variable by self-attention. With no positional encoding, their order has no effect."""
    xp = layers.xp
    present = state.present[:, None]
    state = state._replace(edges=xp.where(present & state.present, state.edges, 0))
    tokens = layers.linear("embed", xp.where(present, state.variables, 0), _TOKEN)
    for block in range(_BLOCKS):
        tokens = tokens + _attend(layers, tokens, state, f"block{block}")
    return xp.where(present, tokens, 0)


class InputFormat(NamedTuple):
    """How a network reads a state. Trained weights fit only the format that they were trained on."""

    inputs: Callable[[State], State]  # converts today's state to this format
    score: Callable[[Layers, State, Array, Array], Array]  # the layers that follow the variables' tokens
    aims: tuple[str, ...]  # the aims that the inputs tell apart


@dataclass(frozen=True)
class Architecture:
    """A network: it encodes each variable as a token, and then gives each candidate a logit."""

    tokens: Callable[[Layers, State], Array]
    format: InputFormat

    def __call__(self, layers: Layers, state: State) -> Array:
        state = self.format.inputs(state)
        tokens = self.tokens(layers, state)
        return self.format.score(layers, state, tokens, tokens.sum(0) / state.present.sum())


def architecture_name(network: str, input_format: int) -> str:
    """Return the key in `ARCHITECTURES`. With today's input format, that is the network's own name."""
    return network if input_format == INPUT_FORMAT else f"{network} (input format {input_format})"


NETWORKS = pmap({"basic": _basic_tokens, "attention": _attention_tokens})
INPUT_FORMATS: PMap[int, InputFormat] = pmap(
    {
        1: InputFormat(legacy_inputs.inputs, _legacy_score, ("exploit", "balanced", "explore")),
        INPUT_FORMAT: InputFormat(lambda state: state, _score, tuple(AIMS)),
    }
)
ARCHITECTURES: PMap[str, Architecture] = pmap(
    {
        architecture_name(network, number): Architecture(tokens, input_format)
        for network, tokens in NETWORKS.items()
        for number, input_format in INPUT_FORMATS.items()
    }
)


@dataclass(frozen=True)
class HaikuNetwork:
    """A plugin's network: a Haiku function from the state to the logits. Even in use it runs on JAX.

    `str(function)` names it in messages.
    """

    function: Callable[[State], Array]

    @property
    def format(self) -> InputFormat:
        return INPUT_FORMATS[INPUT_FORMAT]

    def __call__(self, layers: Layers, state: State) -> Array:
        return self.function(state)

    def not_finite(self) -> RunError:
        return RunError(f"{self.function} gave a logit that is NaN or infinite. Mend it, or train it again.")


Network = str | HaikuNetwork  # a key in `ARCHITECTURES`, or a plugin's network


def architecture_of(network: Network) -> Architecture | HaikuNetwork:
    return ARCHITECTURES[network] if isinstance(network, str) else network


def template_state(xp: ModuleType = np, variables: int = 2, candidates: int = 2) -> State:
    """Return a dummy state of the right layout, from which the parameters' shapes can be worked out."""
    grid, column, present = xp.ones((candidates, variables)), xp.ones(candidates), xp.ones(variables) > 0
    return State(
        variables=xp.ones((variables, VARIABLE_FEATURES)),
        edges=xp.ones((variables, variables)),
        present=present,
        candidates=xp.ones((candidates, CANDIDATE_FEATURES)),
        sets=grid,
        values=grid,
        context=xp.ones(CONTEXT_FEATURES),
        mean=column,
        spread=column,
        fresh=column > 0,
    )
