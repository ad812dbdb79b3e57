"""Which methods a command line asks for, and the order in which they are shown."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from core.errors import InputError
from core.policy.aims import Aim
from core.policy.policies import is_rule, usual_spelling
from validation.regret.suites import (
    AIMED,
    INFORMED_BOTORCH,
    OURS,
    PEERS,
    REGRESSION,
    RULES,
    STOCK_BOTORCH,
    VARIED,
    Suite,
    is_ours,
)
from validation.regret.tables.protocol import AFRESH, TABLE_METHODS, TableTask

_ORDER = (
    OURS,
    VARIED,
    *sorted(AIMED),
    AFRESH,
    *RULES,
    INFORMED_BOTORCH,
    STOCK_BOTORCH,
    *PEERS,
    REGRESSION,
    *TABLE_METHODS,
)


@dataclass(frozen=True)
class Lineup:
    """The methods `named`, or else each suite's usual ones, with those `added` and not those `barred`."""

    named: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    barred: tuple[str, ...] = ()
    peers_everywhere: bool = False

    def on(self, suite: Suite | TableTask) -> tuple[str, ...]:
        names = (*(self.named or suite.usual_methods), *self.added)
        return in_order(name for name in names if suite.admits(name) and name not in self.barred)

    def reaches(self, method: str, suite: Suite, number: int) -> bool:
        """Whether the method plays the suite's system of that `number`."""
        return self.peers_everywhere or is_ours(method) or number < (suite.peer_systems or math.inf)


def lineup(given: Iterable[str], aim: Aim, *, varies: bool, peers_everywhere: bool) -> Lineup:
    """From `--method`, `--aim` and whether `--vary` was given."""
    names = tuple(map(usual_spelling, given))
    barred = () if aim == "balanced" else tuple(AIMED)  # They are compared with a balanced `pretrained`.
    for name in names:
        if name not in _ORDER and not is_rule(name):
            raise InputError(
                f"--method {name} is unknown. Use one of {', '.join(dict.fromkeys(_ORDER))}, ucb:K."
            )
        if name in barred:
            raise InputError(f"--method {name} has an aim of its own. Leave out --aim.")
        if name == VARIED and not varies:
            raise InputError(f"--method {VARIED} needs other priors. Give them with --vary NAME=VALUE.")
    return Lineup(names, (VARIED,) * varies, barred, peers_everywhere)


def optimism_of(name: str) -> float | None:
    """The K of a rule that adds K standard deviations to the mean."""
    return float(name.removeprefix("ucb:")) if name.startswith("ucb:") else {"greedy": 0, "ucb": 2}.get(name)


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """Ours, then the rules by their optimism, then the peers."""

    def place(name: str) -> tuple[int, float, str]:
        if (optimism := optimism_of(name)) is not None:
            return _ORDER.index("ucb"), optimism, name
        return _ORDER.index(name), 0, name

    return tuple(sorted(set(names), key=place))
