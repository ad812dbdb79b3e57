"""A policy scores the candidates of a state. Real campaigns take the highest score."""

from collections.abc import Callable

from pyrsistent import PMap, pmap

from core.arrays import IMPOSSIBLE, Array, namespace
from core.policy.features import State

Policy = Callable[[State], Array]


def random(state: State) -> Array:
    """Any of the candidates that were drawn without regard to the belief."""
    return namespace(state.mean).where(state.fresh, 0.0, IMPOSSIBLE)


def greedy(state: State) -> Array:
    """The highest expected gain."""
    return state.mean


def ucb(state: State) -> Array:
    """The highest expected gain plus two standard deviations."""
    return state.mean + 2 * state.spread


RULES: PMap[str, Policy] = pmap({"random": random, "greedy": greedy, "ucb": ucb})
