"""Inequalities between knobs, written in the equation language."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from core.equations import Equation, evaluate, parse
from core.errors import InputError

_COMPARISON = re.compile(r"`[^`]*`|([<>=!≤≥]+)")


@dataclass(frozen=True)
class Constraint:
    """A parsed constraint, in the form `less <= more`."""

    text: str
    less: Equation
    more: Equation

    @property
    def knobs(self) -> frozenset[str]:
        return self.less.inputs | self.more.inputs

    def sides(self, values: Mapping[str, NDArray]) -> tuple[NDArray, NDArray]:
        """Evaluate both sides. Either is NaN where a function is outside its domain."""
        with np.errstate(all="ignore"):
            less, more = (evaluate(side, values, _no_draw, np) for side in (self.less, self.more))
        return less, more


def _no_draw(kind: str) -> NDArray:
    raise InputError(f"A constraint cannot draw from {kind}.")


@lru_cache(maxsize=1024)
def parse_constraint(text: str) -> Constraint:
    """Parse one comparison of two expressions, with <= or >=."""
    marks = [match for match in _COMPARISON.finditer(text) if match[1]]
    if len(marks) != 1 or marks[0][1] not in ("<=", ">="):
        raise InputError(
            f"Constraint {text!r}: write one comparison, with <= or >=. Give each end of a range its own "
            "constraint, and a fixed sum under [[mixtures]]."
        )
    (mark,) = marks
    try:  # Padding with blanks keeps the character positions in an error message right.
        left, right = parse(text[: mark.start()]), parse(" " * mark.end() + text[mark.end() :])
    except InputError as error:
        raise InputError(f"Constraint {text!r}: {error}.") from error
    if draws := left.draws + right.draws:
        raise InputError(f"Constraint {text!r}: {draws[0]}(...) is random, and a constraint cannot be.")
    return Constraint(text, left, right) if mark[1] == "<=" else Constraint(text, right, left)
