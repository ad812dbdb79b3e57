"""What was claimed about one generated log, beside the truth."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from core.campaign.advice import Estimate, Option
from validation.calibration import logs as effects
from validation.calibration import logs as nulls
from validation.calibration.logs import Family, GeneratedLog, Shape, shapes_of
from validation.model_checks import ModelValidation
from validation.regret.truth import Truth

# MERGED Edge probabilities on real data, against a reference graph.


Edge = tuple[str, str]

SACHS, PETSHOP = "sachs", "petshop"


@dataclass(frozen=True)
class EdgeMark:
    """Brier scores over all ordered pairs: ours, and that of the reference's density given to every pair."""

    name: str
    pairs: int
    brier: float
    constant: float


def mark_edges(
    name: str, variables: Sequence[str], reference: Collection[Edge], chances: Mapping[Edge, float]
) -> EdgeMark:
    """A pair that `chances` lacks, because a column was left out, counts as having been given 0."""
    pairs = list(permutations(variables, 2))
    truth = np.array([pair in reference for pair in pairs], float)
    forecast = np.array([chances.get(pair, 0.0) for pair in pairs])
    return EdgeMark(name, len(pairs), float(np.square(forecast - truth).mean()), float(truth.var()))


# MERGED How often `validate-model` passes: it should seldom on pure noise, and nearly always on a
# MERGED clear signal.


VALIDATION = "validation"  # The name that selects both families.
NO_SIGNAL = Family(
    "validation on noise", nulls.pure_noise, shapes_of((10, 3), (20, 3), (30, 8), (60, 6)), 100
)
SIGNAL = Family("validation on a signal", effects.plain, shapes_of((30, 3), (40, 4), (60, 8), (100, 6)), 100)
VALIDATED = (NO_SIGNAL, SIGNAL)


@dataclass(frozen=True)
class VerdictMark:
    family: str
    index: int
    shape: Shape
    passed: bool
    r2: float
    coverage: float


def mark_verdict(family: Family, index: int, verdict: ModelValidation) -> VerdictMark:
    return VerdictMark(family.name, index, family.shape(index), verdict.passed, verdict.r2, verdict.coverage)


# MERGED What was claimed about one generated log, beside the truth.


CERTAIN = 0.9


@dataclass(frozen=True)
class Mark:
    """`target` and `gain` are the best setting's. `top_*` is the highest probability of such a column."""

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


def mark(
    family: Family,
    index: int,
    log: GeneratedLog,
    best: Option,
    parents: Mapping[str, float],
    ends: Sequence[Option] = (),
) -> Mark:
    """Compare the best setting and the probabilities of the target's direct causes with the log's truth."""
    truth, causes = Truth(log.system), log.system.parents(log.system.problem.target)
    value = truth.value(best.setting)
    (low, high), (least, most) = best.target.interval, log.possible
    return Mark(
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
