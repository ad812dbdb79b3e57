"""What cross-validation found. All numbers are in the user's units."""

import math
from dataclasses import dataclass, field

from pyrsistent import PMap, PVector, pvector

_UNKNOWN = (math.nan, math.nan)


@dataclass(frozen=True)
class HeldOutRow:
    """A measurement beside its forecast by a model that had not seen it.

    `interval` is the 90% interval for one run. A `discounted` row is one that the model of the whole log
    takes for a slip; it counts in no score.
    """

    row: int  # its number in the file
    measured: float
    predicted: float
    interval: tuple[float, float]
    discounted: bool = False
    observed: bool = False  # whether it set nothing

    @property
    def error(self) -> float:
        return self.measured - self.predicted

    @property
    def covered(self) -> bool:
        return self.interval[0] <= self.measured <= self.interval[1]


@dataclass(frozen=True)
class Scores:
    """How well one variable is forecast. Intervals are 95%, and what the rows cannot tell is NaN."""

    rows: PVector[HeldOutRow] = field(default_factory=pvector)  # in the order of the file
    r2: float = math.nan
    r2_interval: tuple[float, float] = _UNKNOWN
    coverage: float = math.nan  # the share of the rows inside their intervals
    coverage_interval: tuple[float, float] = _UNKNOWN
    experiment_coverage: float = math.nan  # the same among the rows that set something
    experiment_coverage_interval: tuple[float, float] = _UNKNOWN
    rmse: float = math.nan
    noise: float = math.nan  # the standard deviation of one run, according to the model
    replicate_noise: float = math.nan  # the same between replicates, which owes nothing to the model
    knob_score: float = math.nan  # the t statistic for what the knobs add to all else that the forecasts knew

    def worst(self, count: int = 5) -> list[HeldOutRow]:
        """The rows with the largest errors, the largest first."""
        return sorted(self.rows, key=lambda row: -abs(row.error))[:count]


@dataclass(frozen=True)
class CrossValidation:
    """`scores` has every forecast variable: the target, the other objectives and those with limits."""

    scores: PMap[str, Scores]
    folds: int  # 0 if there were too few rows
    in_time_order: bool = False
    replicates_together: bool = True
    confounders: tuple[str, ...] = ()  # clear causes of both a knob and an output; given to those forecasts
    possible_confounders: tuple[str, ...] = ()  # columns that may as well be intermediates; not given
