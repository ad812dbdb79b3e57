"""A policy scores the candidates of a state. Real campaigns take the highest score."""

from collections.abc import Callable
from dataclasses import dataclass

from pyrsistent import PMap, pmap

from core.arrays import IMPOSSIBLE, Array, namespace
from core.errors import InputError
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


@dataclass(frozen=True)
class UpperBound:
    """The highest expected gain plus `optimism` standard deviations: the rule `ucb:K`."""

    optimism: float

    def __call__(self, state: State) -> Array:
        return state.mean + self.optimism * state.spread

    @property
    def name(self) -> str:
        return f"ucb:{self.optimism!r}".removesuffix(".0")


def is_rule(name: str) -> bool:
    """Whether `name` is meant as a rule, even if its K is bad."""
    return name in RULES or name.startswith("ucb:")


def rule_named(name: str) -> Policy:
    """One of `RULES`, or `ucb:K`."""
    if not is_rule(name):
        raise InputError(f"There is no rule {name!r}. Use {', '.join(sorted(RULES))} or ucb:K.")
    if name in RULES:
        return RULES[name]
    complaint = InputError(
        f"{name!r}: the K of ucb:K is how many standard deviations to add to the mean. "
        "Give a number from 0 to 1000, as in ucb:0.5."
    )
    try:
        optimism = float(name.removeprefix("ucb:"))
    except ValueError as error:
        raise complaint from error
    if not 0 <= optimism <= 1000:
        raise complaint
    return UpperBound(abs(optimism))


def usual_spelling(name: str) -> str:
    """`ucb:0.5` for `ucb:.50`, and any other name as it is."""
    rule = rule_named(name) if is_rule(name) else None
    return rule.name if isinstance(rule, UpperBound) else name
