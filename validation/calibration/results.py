"""What the product claimed about each log or data set, scored against the truth."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from core.campaign.advice import Estimate, Option
from validation.calibration.logs import Family, GeneratedLog, Shape
from validation.model_checks import ModelValidation
from validation.regret.scores import CERTAIN
from validation.regret.truth import Truth

Edge = tuple[str, str]

SACHS, PETSHOP = "sachs", "petshop"


@dataclass(frozen=True)
class LogResult:
    """The claims about one generated log, beside the truth.

    `target` and `gain` are the forecasts for the recommended setting. `top_cause` and `least_cause` are the
    highest and lowest parent probabilities of the true direct causes, and `top_non_cause` is the highest of
    any other column. `impossible` says that the forecast left the target's bounds. `ends_held` says whether
    the 90% interval held the truth at each end of a confounded knob's range.
    """

    family: str
    index: int
    shape: Shape
    target: Estimate
    true_target: float
    gain: Estimate
    true_gain: float
    top_cause: float
    top_non_cause: float
    impossible: bool
    least_cause: float = 1.0
    ends_held: tuple[bool, ...] = ()

    @property
    def sure_and_wrong(self) -> bool:
        return self.invents_cause or self.least_cause < 1 - CERTAIN

    @property
    def holds_low_end(self) -> bool:
        return self.ends_held[0]

    @property
    def holds_high_end(self) -> bool:
        return self.ends_held[1]

    @property
    def claims_gain(self) -> bool:
        low, high = self.gain.interval
        return not low <= 0 <= high

    @property
    def finds_gain(self) -> bool:
        return self.gain.interval[0] > 0 and self.true_gain > 0

    @property
    def holds_truth(self) -> bool:
        low, high = self.target.interval
        return low <= self.true_target <= high

    @property
    def finds_cause(self) -> bool:
        return self.top_cause > CERTAIN

    @property
    def invents_cause(self) -> bool:
        return self.top_non_cause > CERTAIN


def score_log(
    family: Family,
    index: int,
    log: GeneratedLog,
    best: Option,
    parents: Mapping[str, float],
    ends: Sequence[Option] = (),
) -> LogResult:
    """Score the recommendation `best`, the parent probabilities and the forecasts at the `ends`."""
    truth, causes = Truth(log.system), log.system.parents(log.system.problem.target)
    value = truth.value(best.setting)
    (low, high), (least, most) = best.target.interval, log.possible
    return LogResult(
        family.name,
        index,
        family.shape(index),
        best.target,
        value,
        best.gain,
        log.system.problem.sign * (value - truth.value({})),
        top_cause=max((parents.get(name, 0.0) for name in causes), default=0.0),
        top_non_cause=max(parents.get(name, 0.0) for name in log.columns if name not in causes),
        impossible=not least <= low <= best.target.mean <= high <= most,
        least_cause=min((parents.get(name, 0.0) for name in causes), default=1.0),
        ends_held=tuple(
            end.target.interval[0] <= truth.value(end.setting) <= end.target.interval[1] for end in ends
        ),
    )


@dataclass(frozen=True)
class ValidationResult:
    """The verdict of `validate-model` on one generated log."""

    family: str
    index: int
    shape: Shape
    passed: bool
    r2: float
    coverage: float


def score_validation(family: Family, index: int, verdict: ModelValidation) -> ValidationResult:
    return ValidationResult(
        family.name, index, family.shape(index), verdict.passed, verdict.r2, verdict.coverage
    )


@dataclass(frozen=True)
class EdgeResult:
    """The Brier score of the edge probabilities over all ordered pairs of variables.

    `constant` is the score of a forecast that gives every pair the density of the reference graph.
    """

    name: str
    pairs: int
    brier: float
    constant: float


def score_edges(
    name: str, variables: Sequence[str], reference: Collection[Edge], chances: Mapping[Edge, float]
) -> EdgeResult:
    """Score edge probabilities against a reference graph. A pair absent from `chances` counts as 0."""
    pairs = list(permutations(variables, 2))
    truth = np.array([pair in reference for pair in pairs], float)
    forecast = np.array([chances.get(pair, 0.0) for pair in pairs])
    return EdgeResult(name, len(pairs), float(np.square(forecast - truth).mean()), float(truth.var()))
