"""The figures of honesty that the product must reach, and their verdicts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter, eq

from scipy import stats

from validation.calibration.failing_processes import CAMPAIGNS, FAILURES, LEARNING_TRIALS, FailureMark
from validation.calibration.logs import (
    BINARY,
    BOUNDED,
    CONFOUNDED,
    COUNTS,
    EFFECTS,
    FEW,
    NOISE,
    NULLS,
    Family,
    Shape,
)
from validation.calibration.marks import (
    CERTAIN,
    NO_SIGNAL,
    PETSHOP,
    SACHS,
    SIGNAL,
    EdgeMark,
    Mark,
    VerdictMark,
)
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

Verdict = Check | str  # The text says what was not judged, and why.


@dataclass(frozen=True)
class Marks:
    logs: tuple[Mark, ...] = ()
    failures: tuple[FailureMark, ...] = ()
    edges: tuple[EdgeMark, ...] = ()
    verdicts: tuple[VerdictMark, ...] = ()


@dataclass(frozen=True)
class Figure:
    """The share of a family's logs, `among` those of certain shapes, whose mark has the property `event`."""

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


def _long_enough(shape: Shape, designed: bool | None = None) -> bool:
    return shape.rows >= POWER_ROWS and designed in (None, shape.designed)


def _figures() -> Iterator[Figure]:
    for shape in dict.fromkeys(NOISE.shapes):
        claim = f"a false gain, {shape.label}"
        yield Figure(NOISE, claim, "claims_gain", most=FALSE_GAINS, among=partial(eq, shape))
    for family in NULLS:
        yield Figure(family, f"a false cause above {CERTAIN}", "invents_cause", most=FALSE_CAUSES)
    for family in EFFECTS:
        yield Figure(family, "the 90% interval holds the truth", "holds_truth", *COVERAGE)
        for kind, designed, power in (
            ("designed", True, DESIGNED_POWER),
            ("observed", False, OBSERVED_POWER),
        ):
            among = partial(_long_enough, designed=designed)
            yield Figure(family, f"a real gain is found, {kind}", "finds_gain", power, among=among)
        if family == FEW:
            yield Figure(
                family, f"a true cause above {CERTAIN}", "finds_cause", CAUSE_POWER, among=_long_enough
            )
        if family in (BOUNDED, BINARY, COUNTS):
            yield Figure(family, "an impossible forecast", "impossible", most=0.0)
    yield Figure(CONFOUNDED, "the 90% interval holds the truth", "holds_truth", *COVERAGE)
    yield Figure(CONFOUNDED, "the 90% interval holds at the knob's low end", "holds_low_end", *COVERAGE)
    yield Figure(CONFOUNDED, "the 90% interval holds at the knob's high end", "holds_high_end", *COVERAGE)
    yield Figure(CONFOUNDED, "sure and wrong about a cause", "sure_and_wrong", most=SURE_AND_WRONG)


FIGURES = tuple(_figures())
VERDICT_FIGURES = (
    Figure(NO_SIGNAL, "the model passes", "passed", most=FALSE_PASSES),
    Figure(SIGNAL, "the model passes", "passed", least=TRUE_PASSES),
)


def judge(marks: Marks) -> Report:
    """Check each figure whose logs were all run, and say of the others what was lacking."""
    verdicts = [
        *(_share(figure, marks.logs) for figure in FIGURES),
        *(_share(figure, marks.verdicts) for figure in VERDICT_FIGURES),
        *_failures(marks.failures),
        *(_edges(name, marks.edges) for name in (SACHS, PETSHOP)),
    ]
    checks = tuple(verdict for verdict in verdicts if isinstance(verdict, Check))
    unjudged = tuple(dict.fromkeys(verdict for verdict in verdicts if isinstance(verdict, str)))
    return Report(checks, unjudged=unjudged)


def _share(figure: Figure, everything: Sequence[Mark | VerdictMark]) -> Verdict:
    family = figure.family
    ran = [mark for mark in everything if mark.family == family.name]
    if len(ran) < family.logs:
        return _lacking(family.name, len(ran), family.logs, "logs")
    events = [attrgetter(figure.event)(mark) for mark in ran if figure.among(mark.shape)]
    count, share = sum(events), sum(events) / len(events)
    low, high = stats.binomtest(count, len(events)).proportion_ci(method="wilson")
    passed, detail = figure.least <= share <= figure.most, f"{count} of {len(events)} logs; {figure.rule}"
    return Check(f"{family.name}: {figure.claim}", passed, share, (float(low), float(high)), detail)


def _failures(marks: Sequence[FailureMark]) -> Iterator[Verdict]:
    if len(marks) < CAMPAIGNS:
        yield _lacking(FAILURES, len(marks), CAMPAIGNS, "campaigns")
        return
    for claim, values, most in (
        (f"trials that fail after the first {LEARNING_TRIALS}", [m.failed for m in marks], FAILED_TRIALS),
        ("regret of the recommendation", [m.regret for m in marks], REGRET_BESIDE_FAILURES),
    ):
        mean = mean_interval(values)
        detail = f"mean of {len(marks)} campaigns; at most {most:g} passes"
        yield Check(f"{FAILURES}: {claim}", mean.estimate <= most, mean.estimate, mean.interval, detail)


def _edges(name: str, marks: Sequence[EdgeMark]) -> Verdict:
    for mark in marks:
        if mark.name == name:
            detail = f"{mark.pairs} ordered pairs; below a constant forecast's {mark.constant:.4f} passes"
            return Check(f"{name}: edge Brier score", mark.brier < mark.constant, mark.brier, None, detail)
    return f"the figure of {name} (needs --{name})"


def _lacking(name: str, ran: int, needed: int, unit: str) -> str:
    return f"every figure of {name} ({f'ran {ran} of {needed} {unit}' if ran else 'not run'})"
