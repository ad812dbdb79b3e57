"""The hand-written policies. A policy scores the candidates, and a real campaign takes the highest score."""

from collections.abc import Callable
from dataclasses import dataclass

from pyrsistent import PMap, pmap

from core.arrays import IMPOSSIBLE, Array, namespace
from core.errors import InputError
from core.policy.features import State

Policy = Callable[[State], Array]


def random(state: State) -> Array:
    """Give the same score to all the candidates that were drawn at random, and rule out the others."""
    return namespace(state.mean).where(state.fresh, 0.0, IMPOSSIBLE)


def greedy(state: State) -> Array:
    """Score by the expected gain."""
    return state.mean


def ucb(state: State) -> Array:
    """Score by the expected gain plus two standard deviations."""
    return state.mean + 2 * state.spread


RULES: PMap[str, Policy] = pmap({"random": random, "greedy": greedy, "ucb": ucb})


@dataclass(frozen=True)
class UpperBound:
    """The rule `ucb:K`, which scores by the expected gain plus K standard deviations."""

    ucb_coefficient: float

    def __call__(self, state: State) -> Array:
        return state.mean + self.ucb_coefficient * state.spread

    @property
    def name(self) -> str:
        return f"ucb:{self.ucb_coefficient!r}".removesuffix(".0")


def is_rule(name: str) -> bool:
    """Tell whether `name` is meant as a rule and not as a run's folder, even if its K is invalid."""
    return name in RULES or name.startswith("ucb:")


def is_fixed_rule(policy: Policy) -> bool:
    """Say whether a policy is one of the hand-written rules, and not a trained network."""
    return isinstance(policy, UpperBound) or policy in RULES.values()


def rule_named(name: str) -> Policy:
    """Return the rule called `name`: one of `RULES`, or `ucb:K`."""
    if not is_rule(name):
        raise InputError(f"There is no rule {name!r}. Use {', '.join(sorted(RULES))} or ucb:K.")
    if name in RULES:
        return RULES[name]
    complaint = InputError(
        f"{name!r}: the K of ucb:K is how many standard deviations to add to the mean. "
        "Give a number from 0 to 1000, as in ucb:0.5."
    )
    try:
        ucb_coefficient = float(name.removeprefix("ucb:"))
    except ValueError as error:
        raise complaint from error
    if not 0 <= ucb_coefficient <= 1000:
        raise complaint
    return UpperBound(abs(ucb_coefficient))


def usual_spelling(name: str) -> str:
    """Normalise the K of a rule, so that `ucb:.50` becomes `ucb:0.5`. Other names stay as they are."""
    rule = rule_named(name) if is_rule(name) else None
    return rule.name if isinstance(rule, UpperBound) else name
