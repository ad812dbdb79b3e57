"""The records of an operating window. All numbers are in the user's units."""

import math
from dataclasses import dataclass
from typing import Literal

from pyrsistent import PMap, PVector

from core.campaign.advice import Option
from core.errors import InputError
from core.policy.aims import Aim, StudyAim
from core.problem import Problem, Value

USUAL_CHANCE = 0.9


@dataclass(frozen=True)
class Specification:
    """What one run must give for the target, beside keeping every limit, and with what chance."""

    at_least: float | None = None
    at_most: float | None = None
    chance: float = USUAL_CHANCE

    def __post_init__(self) -> None:
        for flag, end in (("--at-least", self.at_least), ("--at-most", self.at_most)):
            if end is not None and not math.isfinite(end):
                raise InputError(f"{flag} must be a finite number, not {end}.")
        if self.at_least is not None and self.at_most is not None and self.at_least > self.at_most:
            raise InputError(
                f"--at-least {self.at_least:.12g} is above --at-most {self.at_most:.12g}. Swap them."
            )
        if not 0 < self.chance < 1:
            raise InputError(f"--chance must be above 0 and below 1, like 0.9, not {self.chance:g}.")

    @classmethod
    def of(cls, at_least: float | None, at_most: float | None, chance: float | None) -> "Specification":
        """Make one from flags, in which the chance may be left out."""
        return cls(at_least, at_most, USUAL_CHANCE if chance is None else chance)

    def ranges(self, problem: Problem) -> dict[str, tuple[float, float]]:
        """Return the range that one run must fall in for each variable, the target first."""
        ranges = {problem.target: (-math.inf, math.inf)} | {x.name: (x.low, x.high) for x in problem.limits}
        low, high = ranges[problem.target]
        low = low if self.at_least is None else max(low, self.at_least)
        high = high if self.at_most is None else min(high, self.at_most)
        if math.isinf(low) and math.isinf(high):
            raise InputError(
                f"Say what {problem.target} must be in one run: give --at-least V, --at-most V or both (in "
                "Python, `at_least=` and `at_most=`)."
            )
        return ranges | {problem.target: (low, high)}


def aim_of(
    problem: Problem, aim: StudyAim, at_least: float | None, at_most: float | None, chance: float | None
) -> Aim | Specification:
    """Check the flags that state an aim, and return it. That of widening a window is its specification."""
    if aim == "window":
        specification = Specification.of(at_least, at_most, chance)
        specification.ranges(problem)
        return specification
    if (at_least, at_most, chance) != (None, None, None):
        raise InputError(
            "--at-least, --at-most and --chance go with --aim window. Add that, or leave them out."
        )
    return aim


# What stops a window: an output's specification, failed runs, a rule of the problem, the end of the data, or
# the end of the knob's range.
Cause = Literal["specification", "failures", "rule", "data", "range"]


@dataclass(frozen=True)
class Edge:
    """An end of a knob's range in a window, or a label that it leaves out, and what binds there.

    `name` is that of the output for the cause "specification", the rule in words for "rule", and else empty.
    """

    knob: str
    side: Literal["low", "high", "label"]
    value: Value
    cause: Cause
    name: str = ""


@dataclass(frozen=True)
class Window:
    """The largest box of settings in which one run meets the `specification`.

    `ranges` holds `(low, high)` for a numeric knob and the labels of any other, and is None if there is no
    window. `chance` is the lowest in the window, or without one the highest that could be asked for. `option`
    forecasts the set point, which has the most margin, and `set_chance` is the chance there. `volume` is the
    product of the shares of the knobs' ranges. `contexts` are those in which all this holds. Until every
    output has been measured, both chances are NaN.
    """

    specification: Specification
    ranges: PMap[str, tuple[Value, ...]] | None
    chance: float
    option: Option | None
    set_chance: float
    volume: float
    edges: PVector[Edge]
    contexts: PVector[PMap[str, Value]]
    warnings: PVector[str]
