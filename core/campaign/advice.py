"""The records that a campaign answers with.

All numbers are in the user's units and sign; intervals are 90%.
"""

import math
from dataclasses import dataclass

from pyrsistent import PMap, PVector

from core.problem import Value


@dataclass(frozen=True)
class Estimate:
    """The posterior mean of an expected value, and its credible interval."""

    mean: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class Option:
    """A setting and what it is expected to give.

    `gain` is the improvement over doing nothing (over the average row, in a designed campaign), positive
    when better. `outcomes` holds the objectives, if there are several, and the variables that have limits.
    `reason` is a sentence for a person. `single_run` is the interval for one measurement of the target, and
    `success` the chance that a run does not fail. Until the target has been measured, every forecast is NaN.
    A suggestion's `improvement` is the chance that its run beats the best row, or extends the Pareto front.

    With a plate or replicates, suggestions come in the order in which to run them. Each then has its `well`,
    if there is a plate, and is a `replicate` or has the `number` by which reasons and cautions cite it.
    """

    setting: PMap[str, Value]
    target: Estimate
    gain: Estimate
    outcomes: PMap[str, Estimate]
    cost: float
    reason: str
    single_run: tuple[float, float] = (math.nan, math.nan)
    success: float = 1.0
    improvement: float = math.nan
    well: str | None = None
    number: int | None = None
    replicate: bool = False


@dataclass(frozen=True)
class Likeness:
    """How alike another campaign has proved: the correlation, from -1 to 1, of what the knobs do in the two.

    `name` is that of a related log, or `CONTEXT = LABEL` for rows of the campaign's own log.
    """

    name: str
    correlation: Estimate
    rows: int
    summary: str


@dataclass(frozen=True)
class Answer:
    """Options, with the cautions that a person should read before acting on them."""

    options: PVector[Option]
    warnings: PVector[str]
