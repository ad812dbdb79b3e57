"""How often a stop is right, and how often a converged campaign is told to stop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from validation.stopping.audit import TOLERANCES, Audit
from validation.verdicts import Check, Report

RIGHT_STOPS = 0.9
STOPPED_WHEN_CONVERGED = 0.5  # More than this passes.
FEWEST_CAMPAIGNS = 10
ALL = "all"


@dataclass(frozen=True)
class Share:
    """`hits` of `count` events, from so many `campaigns`. The 95% interval is None if there are none."""

    hits: int
    count: int
    campaigns: int
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class Tally:
    """Of one suite at one tolerance. Either may be `ALL`."""

    suite: str
    tolerance: str
    right: Share  # of the stops at any stage, those with the true gain within the tolerance
    first_right: Share  # the same for each campaign's first stop, at which a user would have ended it
    stopped: Share  # of the campaigns that end within the tolerance, those that are then told to stop
    covered: Share  # of the stages, those whose interval holds the true gain


def share_of(events: Sequence[Sequence[bool]]) -> Share:
    """From each campaign's events, which go together.

    The interval is Wilson's for as many independent events as would vary as much (Kish's design effect).
    """
    hits, counts = (np.array([total(each) for each in events if each], float) for total in (sum, len))
    if not len(counts):
        return Share(0, 0, 0, None)
    share = hits.sum() / counts.sum()
    variance = ((hits - share * counts) ** 2).sum() / counts.sum() ** 2
    size = min(share * (1 - share) / variance, counts.sum()) if variance > 1e-12 else len(counts)
    z2 = stats.norm.ppf(0.975) ** 2 / size
    half = np.sqrt(z2 * share * (1 - share) + z2**2 / 4)
    low, high = ((share + z2 / 2 + np.array([-half, half])) / (1 + z2)).clip(0, 1).tolist()
    return Share(int(hits.sum()), int(counts.sum()), len(counts), (low, high))


def _stops(audit: Audit, tolerance: str) -> list[bool]:
    return [stage.within(tolerance) for stage in audit.stages if stage.advice[tolerance].stop]


def _first_stop(audit: Audit, tolerance: str) -> list[bool]:
    return _stops(audit, tolerance)[:1]


def _ending(audit: Audit, tolerance: str) -> list[bool]:
    last = audit.stages[-1]
    return [last.advice[tolerance].stop] if last.within(tolerance) else []


def _covers(audit: Audit) -> list[bool]:
    return [x.remaining_gain.interval[0] <= x.true_gain <= x.remaining_gain.interval[1] for x in audit.stages]


def tally(audits: Sequence[Audit], suite: str, tolerance: str) -> Tally:
    chosen = [audit for audit in audits if suite in (ALL, audit.suite)]
    tolerances = TOLERANCES if tolerance == ALL else (tolerance,)

    def share(events: Callable[[Audit, str], list[bool]]) -> Share:
        return share_of([[event for each in tolerances for event in events(x, each)] for x in chosen])

    covered = share_of([_covers(audit) for audit in chosen])
    return Tally(suite, tolerance, share(_stops), share(_first_stop), share(_ending), covered)


def tallies(audits: Sequence[Audit]) -> tuple[Tally, ...]:
    suites = (*dict.fromkeys(audit.suite for audit in audits), ALL)
    return tuple(tally(audits, suite, tolerance) for suite in suites for tolerance in (*TOLERANCES, ALL))


def judge(found: Sequence[Tally]) -> Report:
    """Everything together, each tolerance over all the suites, and each suite over all the tolerances."""
    margins = [each for each in found if ALL in (each.suite, each.tolerance)]
    verdicts = [verdict for each in margins for verdict in _verdicts(each)]
    checks = tuple(verdict for verdict in verdicts if isinstance(verdict, Check))
    return Report(checks, unjudged=tuple(verdict for verdict in verdicts if isinstance(verdict, str)))


def _verdicts(found: Tally) -> Iterator[Check | str]:
    where = found.suite if found.tolerance == ALL else f"tolerance {found.tolerance}"
    right, stopped = found.right, found.stopped
    for claim, share, passed, rule in (
        ("a stop is right", right, right.hits >= RIGHT_STOPS * right.count, f"at least {RIGHT_STOPS:.0%}"),
        (
            "a converged campaign is stopped",
            stopped,
            stopped.hits > STOPPED_WHEN_CONVERGED * stopped.count,
            f"over {STOPPED_WHEN_CONVERGED:.0%}",
        ),
    ):
        name, detail = f"{where}: {claim}", f"{share.hits} of {share.count}; {rule} passes"
        if share.campaigns < FEWEST_CAMPAIGNS:
            yield f"{name} needs {FEWEST_CAMPAIGNS} campaigns that bear on it, and has {share.campaigns}."
        else:
            yield Check(name, passed, share.hits / share.count, share.interval, detail)
