"""The checks of the calibration benchmark, and the range that each share of logs must lie in."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter, eq

from scipy import stats

from validation.calibration.failing_processes import CAMPAIGNS, FAILURES, LEARNING_TRIALS, FailureResult
from validation.calibration.logs import (
    BINARY,
    BOUNDED,
    CONFOUNDED,
    COUNTS,
    EFFECTS,
    FEW,
    NO_SIGNAL,
    NOISE,
    NULLS,
    SIGNAL,
    Family,
    Shape,
)
from validation.calibration.results import PETSHOP, SACHS, EdgeResult, LogResult, ValidationResult
from validation.calibration.windows import PROCESSES, WINDOWS, WindowResult, window_checks
from validation.regret.scores import CERTAIN
from validation.statistics import mean_interval
from validation.verdicts import Check, Report

FALSE_GAINS = 0.10
FALSE_CAUSES = 0.05
SURE_AND_WRONG = 0.10
COVERAGE = (0.80, 0.97)
POWER_ROWS = 30  # On fewer rows, finding nothing is an honest answer.
DESIGNED_POWER = 0.75
OBSERVED_POWER = 0.30  # Observation alone often cannot tell a cause from an effect.
CAUSE_POWER = 0.70
FAILED_TRIALS = 0.25
REGRET_BESIDE_FAILURES = 0.3
FALSE_PASSES, TRUE_PASSES = 0.05, 0.95

Verdict = Check | str  # A string names a check that could not be made, and says why.


@dataclass(frozen=True)
class Results:
    """Everything that one run of the benchmark scored."""

    logs: tuple[LogResult, ...] = ()
    failures: tuple[FailureResult, ...] = ()
    edges: tuple[EdgeResult, ...] = ()
    verdicts: tuple[ValidationResult, ...] = ()
    windows: tuple[WindowResult, ...] = ()


@dataclass(frozen=True)
class Criterion:
    """The allowed range for the share of a family's logs whose result has the property `event`.

    Only the logs whose shape satisfies `among` are counted.
    """

    family: Family
    claim: str
    event: str
    least: float = 0.0
    most: float = 1.0
    among: Callable[[Shape], bool] = lambda shape: True

    @property
    def rule(self) -> str:
        if self.least and self.most < 1:
            return f"{self.least:.0%} to {self.most:.0%} passes"
        return f"at least {self.least:.0%} passes" if self.least else f"at most {self.most:.0%} passes"


def _long_enough(shape: Shape, designed: bool) -> bool:
    return shape.rows >= POWER_ROWS and shape.designed == designed


def _criteria() -> Iterator[Criterion]:
    for shape in dict.fromkeys(NOISE.shapes):
        claim = f"a false gain, {shape.label}"
        yield Criterion(NOISE, claim, "claims_gain", most=FALSE_GAINS, among=partial(eq, shape))
    for family in NULLS:
        yield Criterion(family, f"a false cause above {CERTAIN}", "invents_cause", most=FALSE_CAUSES)
    for family in EFFECTS:
        yield Criterion(family, "the 90% interval holds the truth", "holds_truth", *COVERAGE)
        for kind, designed, power in (
            ("designed", True, DESIGNED_POWER),
            ("observed", False, OBSERVED_POWER),
        ):
            among = partial(_long_enough, designed=designed)
            yield Criterion(family, f"a real gain is found, {kind}", "finds_gain", power, among=among)
        if family == FEW:  # Observations alone cannot rule out a hidden cause, so they are not asked to.
            claim, among = f"a true cause above {CERTAIN}", partial(_long_enough, designed=True)
            yield Criterion(family, claim, "finds_cause", CAUSE_POWER, among=among)
        if family in (BOUNDED, BINARY, COUNTS):
            yield Criterion(family, "an impossible forecast", "impossible", most=0.0)
    yield Criterion(CONFOUNDED, "the 90% interval holds the truth", "holds_truth", *COVERAGE)
    yield Criterion(CONFOUNDED, "the 90% interval holds at the knob's low end", "holds_low_end", *COVERAGE)
    yield Criterion(CONFOUNDED, "the 90% interval holds at the knob's high end", "holds_high_end", *COVERAGE)
    yield Criterion(CONFOUNDED, "sure and wrong about a cause", "sure_and_wrong", most=SURE_AND_WRONG)


CRITERIA = tuple(_criteria())
VERDICT_CRITERIA = (
    Criterion(NO_SIGNAL, "the model passes", "passed", most=FALSE_PASSES),
    Criterion(SIGNAL, "the model passes", "passed", least=TRUE_PASSES),
)


def judge(results: Results) -> Report:
    """Make each check whose logs were all run, and list the others as unjudged."""
    verdicts = [
        *(_share(criterion, results.logs) for criterion in CRITERIA),
        *(_share(criterion, results.verdicts) for criterion in VERDICT_CRITERIA),
        *_failures(results.failures),
        *_windows(results.windows),
        *(_edges(name, results.edges) for name in (SACHS, PETSHOP)),
    ]
    checks = tuple(verdict for verdict in verdicts if isinstance(verdict, Check))
    unjudged = tuple(dict.fromkeys(verdict for verdict in verdicts if isinstance(verdict, str)))
    return Report(checks, unjudged=unjudged)


def _share(criterion: Criterion, everything: Sequence[LogResult | ValidationResult]) -> Verdict:
    family = criterion.family
    ran = [result for result in everything if result.family == family.name]
    if len(ran) < family.logs:
        return _lacking(family.name, len(ran), family.logs, "logs")
    events = [attrgetter(criterion.event)(result) for result in ran if criterion.among(result.shape)]
    count, share = sum(events), sum(events) / len(events)
    low, high = stats.binomtest(count, len(events)).proportion_ci(method="wilson")
    passed, detail = (
        criterion.least <= share <= criterion.most,
        f"{count} of {len(events)} logs; {criterion.rule}",
    )
    return Check(f"{family.name}: {criterion.claim}", passed, share, (float(low), float(high)), detail)


def _failures(results: Sequence[FailureResult]) -> Iterator[Verdict]:
    if len(results) < CAMPAIGNS:
        yield _lacking(FAILURES, len(results), CAMPAIGNS, "campaigns")
        return
    for claim, values, most in (
        (f"trials that fail after the first {LEARNING_TRIALS}", [m.failed for m in results], FAILED_TRIALS),
        ("regret of the recommendation", [m.regret for m in results], REGRET_BESIDE_FAILURES),
    ):
        mean = mean_interval(values)
        detail = f"mean of {len(results)} campaigns; at most {most:g} passes"
        yield Check(f"{FAILURES}: {claim}", mean.estimate <= most, mean.estimate, mean.interval, detail)


def _windows(results: Sequence[WindowResult]) -> Iterator[Verdict]:
    if len(results) < PROCESSES:
        yield _lacking(WINDOWS, len(results), PROCESSES, "processes")
    else:
        yield from window_checks(results)


def _edges(name: str, results: Sequence[EdgeResult]) -> Verdict:
    for result in results:
        if result.name == name:
            detail = f"{result.pairs} ordered pairs; below a constant forecast's {result.constant:.4f} passes"
            return Check(
                f"{name}: edge Brier score", result.brier < result.constant, result.brier, None, detail
            )
    return f"the check of {name} (needs --{name})"


def _lacking(name: str, ran: int, needed: int, unit: str) -> str:
    return f"every check of {name} ({f'ran {ran} of {needed} {unit}' if ran else 'not run'})"
