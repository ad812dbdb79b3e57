"""Paired comparisons of one method with the best of its rivals, and when one counts as a verdict."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from validation.regret.scores import Scored, played_by, scores
from validation.regret.suites import OURS
from validation.statistics import Mean, mean_interval
from validation.verdicts import Check, Report

Finding = tuple[bool, Mean, str]
Verdict = Check | str  # A text says what kept a figure from being judged.


def _gap(
    results: Sequence[Scored], rivals: Sequence[str], metric: str, share: float = 1.0, subject: str = OURS
) -> tuple[Mean, str]:
    rival = min(rivals, key=lambda name: scores(results, name, metric).mean())
    ours, theirs = scores(results, subject, metric), scores(results, rival, metric)
    factor = "" if share == 1 else f"{share:.3g} x "
    detail = f"{ours.mean():.4f} less {factor}{theirs.mean():.4f} ({rival})"
    return mean_interval(ours - share * theirs), detail


def at_most(
    results: Sequence[Scored],
    rivals: Sequence[str],
    metric: str,
    share: float = 1.0,
    margin: float = 0.0,
    subject: str = OURS,
) -> Finding:
    gap, detail = _gap(results, rivals, metric, share, subject)
    return gap.estimate <= margin, gap, f"{detail}; at most {margin:g} passes"


def ahead(results: Sequence[Scored], rivals: Sequence[str], metric: str, subject: str = OURS) -> Finding:
    gap, detail = _gap(results, rivals, metric, subject=subject)
    return gap.estimate < 0, gap, f"{detail}; below 0 passes"


def clearly_ahead(results: Sequence[Scored], rivals: Sequence[str], metric: str) -> Finding:
    gap, detail = _gap(results, rivals, metric)
    return gap.below_zero, gap, f"{detail}; an interval below 0 passes"


def not_clearly_behind(results: Sequence[Scored], rivals: Sequence[str], metric: str) -> Finding:
    gap, detail = _gap(results, rivals, metric)
    return not gap.above_zero, gap, f"{detail}; an interval above 0 fails"


@dataclass(frozen=True)
class Evidence:
    """The `results` that a figure rests on, the `methods` that it compares, and the size that it needs."""

    results: Sequence[Scored]
    methods: Sequence[str]
    systems: int
    seeds: int
    noun: str = "systems"

    @property
    def absence(self) -> str | None:
        """Why nothing can be measured."""
        if not self.results:
            return "not run"
        absent = [name for name in dict.fromkeys(self.methods) if name not in self.results[0].runs]
        return f"needs {', '.join(absent)}" if absent else None

    @property
    def shortage(self) -> str | None:
        """Why what was measured is too little to judge."""
        systems, seeds = len(played_by(self.results, self.methods)), len(self.results[0].seeds)
        if systems >= self.systems and seeds >= self.seeds:
            return None
        return f"ran {systems} of {self.systems} {self.noun} and {seeds} of {self.seeds} seeds"


def verdict(name: str, measure: Callable[[], Finding], *evidence: Evidence) -> Verdict:
    """A check if the whole protocol was run, or else what was lacking and the value so far."""
    if absence := next(filter(None, (part.absence for part in evidence)), None):
        return f"{name} ({absence})"
    passed, mean, detail = measure()
    if shortage := next(filter(None, (part.shortage for part in evidence)), None):
        return f"{name} ({shortage}; so far {mean.estimate:.4g}: {detail})"
    return Check(name, passed, mean.estimate, mean.interval, detail)


def report_of(verdicts: Iterable[Verdict], warnings: Iterable[str] = ()) -> Report:
    every = list(verdicts)
    checks = tuple(each for each in every if isinstance(each, Check))
    return Report(
        checks, tuple(warnings), tuple(dict.fromkeys(each for each in every if isinstance(each, str)))
    )
