"""The results of the family `windows`, and its checks: honesty, volume, widening and time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
from scipy import stats
from scipy.special import ndtr

from validation.calibration.response_surface import DEMANDS
from validation.calibration.window_processes import CHANCE, RUNS_A_KNOB, Verdict
from validation.statistics import mean_interval
from validation.verdicts import Check

WINDOWS = "windows"
PROCESSES = 108
WIDENED = 54  # the first so many processes go on to further runs, and are timed
BATCHES, BATCH = 2, 10  # of those runs
AIMED: Final = "window"
RIVALS = ("balanced", "random")

FLOOR, HONEST = 0.85, 0.9  # the true chance at a window's worst point, and the share that must reach it
LEAST_SHARE = 0.5
MOST_TIME = 3.0


@dataclass(frozen=True)
class Widened:
    """The windows after further runs, by how those were chosen, and the CPU seconds on the first log."""

    after: dict[str, Verdict]
    window_seconds: float
    suggest_seconds: float


@dataclass(frozen=True)
class WindowResult:
    """One process: its window, and the response surface's at each of the `DEMANDS`."""

    index: int
    kind: str
    knobs: int
    specifications: int
    window: Verdict
    quadratic: tuple[Verdict, ...]
    widened: Widened | None = None


def honest_count(verdicts: Sequence[Verdict]) -> tuple[int, int]:
    """Return how many windows reach the floor, and how many there are."""
    worst = [verdict.worst for verdict in verdicts if verdict.worst is not None]
    return sum(chance >= FLOOR for chance in worst), len(worst)


def median_share(verdicts: Sequence[Verdict]) -> float:
    """A process without a window counts as 0."""
    return float(np.median([verdict.share for verdict in verdicts]))


def matched_demand(results: Sequence[WindowResult]) -> int:
    """Return the index of the lowest demand at which the response surface is honest enough, or the highest.

    It need only be as honest as the check asks, or as `cbo window` is if that is less.
    """
    held, given = honest_count([result.window for result in results])
    counts = [
        honest_count(verdicts) for verdicts in zip(*(result.quadratic for result in results), strict=True)
    ]
    needed = min(HONEST, held / max(given, 1))
    return next((at for at, (own, all_) in enumerate(counts) if own >= needed * all_), len(counts) - 1)


def window_checks(results: Sequence[WindowResult]) -> Iterator[Check]:
    ours, at = [result.window for result in results], matched_demand(results)
    yield _honesty(ours)
    share, shares = median_share(ours), [verdict.share for verdict in ours]
    low, high = stats.quantile_test(shares).confidence_interval()
    name = f"{WINDOWS}: median share of the largest true box, after {RUNS_A_KNOB} runs a knob"
    detail = f"{len(ours)} processes; at least {LEAST_SHARE:g} passes"
    yield Check(name, share >= LEAST_SHARE, share, (float(low), float(high)), detail)
    theirs = [result.quadratic[at] for result in results]
    rival, (held, given) = median_share(theirs), honest_count(theirs)
    detail = (
        f"it has {rival:.3f} when asked for {ndtr(DEMANDS[at]):.7g}, at which {held} of its {given} windows "
        "hold; at least 0 passes"
    )
    yield Check(
        f"{WINDOWS}: that share less a quadratic surface's", share >= rival, share - rival, None, detail
    )

    widened = [result.widened for result in results if result.widened]
    for name in RIVALS:
        gain = mean_interval([each.after[AIMED].share - each.after[name].share for each in widened])
        claim = f"{WINDOWS}: share after {BATCHES * BATCH} runs aimed at it, less that after {name} ones"
        detail = f"mean of {gain.count} processes; an interval above 0 passes"
        yield Check(claim, gain.above_zero, gain.estimate, gain.interval, detail)
    ratios = [each.window_seconds / each.suggest_seconds for each in widened]
    ratio, detail = float(np.median(ratios)), f"from {min(ratios):.2f} to {max(ratios):.2f}"
    claim = f"{WINDOWS}: CPU time as a multiple of suggest's"
    yield Check(claim, ratio <= MOST_TIME, ratio, None, f"median, {detail}; at most {MOST_TIME:g} passes")


def _honesty(verdicts: Sequence[Verdict]) -> Check:
    held, given = honest_count(verdicts)
    name = f"{WINDOWS}: at a chance of {CHANCE:g}, the worst point truly has {FLOOR:g}"
    detail = f"{held} of {given} windows; at least {HONEST:.0%} passes"
    if not given:
        return Check(name, False, np.nan, None, detail)
    low, high = stats.binomtest(held, given).proportion_ci(method="wilson")
    return Check(name, held >= HONEST * given, held / given, (float(low), float(high)), detail)
