"""The figures that the product must reach, and their verdicts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from validation.regret.comparisons import (
    Evidence,
    Finding,
    Verdict,
    ahead,
    at_most,
    clearly_ahead,
    not_clearly_behind,
    report_of,
    verdict,
)
from validation.regret.confounded import CONFOUNDINGS
from validation.regret.generators import FAMILIES
from validation.regret.scores import Result, attainable_f1, played_by, rules_in, scores
from validation.regret.suites import (
    ARYLATION,
    HIDDEN,
    NETWORKS,
    OURS,
    PROCESSES,
    RANDOM,
    RULES,
    STANDARD,
    STANDARD_SYSTEMS,
    TRIALS_ONLY,
    TUNED_RULES,
    Suite,
)
from validation.statistics import mean_interval
from validation.verdicts import Report

SHARE_OF_BASELINE = 0.5
FAMILY_MARGIN = 0.02
COVERAGE = (0.80, 0.97)
SHARE_OF_RANDOMS_BRIER = 0.8
SHARES_OF_BOTORCH = (
    ("measured", "a third of", 1 / 3),
    ("one-hidden", "0.6 of", 0.6),
    ("decoy", "at most", 1.0),
)
# The mean final regret of commit e6165b6, a Gaussian process on the knobs alone, on the 16 `measured`
# processes of generator seed 0, with 3 campaigns on each. docs/benchmarks.md says how to measure it again.
KNOBS_ONLY_REGRET = 0.169
SHARE_OF_F1 = 0.9
SECONDS_A_DECISION = 2.0
GIGABYTES = 4.0
_SEARCH_TOLERANCE = 0.01

Results = Sequence[Result]


@dataclass(frozen=True)
class Figure:
    """A claim about `pretrained` on a suite, or on one `group` of it, that needs the runs of `rivals` too.

    One that is `recorded` rests on a constant, and is a figure for the systems of generator seed 0 alone.
    """

    suite: Suite
    claim: str
    measure: Callable[[Results], Finding]
    rivals: tuple[str, ...] = ()
    group: str | None = None
    recorded: bool = False

    @property
    def name(self) -> str:
        return f"{self.suite.name}: {self.claim}"


def _against_record(results: Results) -> Finding:
    ours, limit = mean_interval(scores(results, OURS, "final")), KNOBS_ONLY_REGRET / 3
    return ours.estimate <= limit, ours, f"that model's is {KNOBS_ONLY_REGRET:g}; at most {limit:.4f} passes"


def _within(results: Results, *, metric: str, most: float) -> Finding:
    ours = mean_interval(scores(results, OURS, metric))
    return ours.estimate <= most, ours, f"at most {most:g} passes"


def _covers(results: Results, *, metric: str) -> Finding:
    held, (low, high) = mean_interval(scores(results, OURS, metric)), COVERAGE
    return low <= held.estimate <= high, held, f"share that held the truth; {low:g} to {high:g} passes"


def _learns_best(results: Results, *, subject: str) -> Finding:
    return ahead(results, rules_in(results), "parent_brier", subject)


def _finds_parents(results: Results) -> Finding:
    ours, attainable = scores(results, OURS, "parent_f1"), attainable_f1(results)
    gap = mean_interval(ours - SHARE_OF_F1 * attainable)
    detail = f"{ours.mean():.3f} less {SHARE_OF_F1:g} x {attainable.mean():.3f} (true parents tested)"
    return gap.estimate >= 0, gap, f"{detail}; at least 0 passes"


def _is_quick(results: Results) -> Finding:
    slowest = max(results, key=lambda result: scores([result], OURS, "seconds").mean())
    seconds = mean_interval(scores([slowest], OURS, "seconds"))
    detail = f"CPU seconds on the slowest, {slowest.task.name}; at most {SECONDS_A_DECISION:g} passes"
    return seconds.estimate <= SECONDS_A_DECISION, seconds, detail


def _is_small(results: Results) -> Finding:
    peak = max(run.peak_bytes for result in results for run in result.runs[OURS]) / 1e9
    return peak <= GIGABYTES, mean_interval([peak]), f"GB held by the process; at most {GIGABYTES:g} passes"


def _yields(results: Results) -> Finding:
    rival = max(ARYLATION.baselines, key=lambda name: scores(results, name, "best_found").mean())
    ours, theirs = scores(results, OURS, "best_found"), scores(results, rival, "best_found")
    gap = mean_interval(ours - theirs)
    return gap.estimate >= 0, gap, f"{ours.mean():.2f} less {theirs.mean():.2f} ({rival}); at least 0 passes"


def _against_peers(suite: Suite, claim: str, metric: str, group: str | None = None, **allowed: Any) -> Figure:
    return Figure(
        suite,
        claim,
        partial(at_most, rivals=suite.baselines, metric=metric, **allowed),
        suite.baselines,
        group,
    )


def _aim_figures() -> Iterator[Figure]:
    for aim, metric in (("explore", "final"), ("exploit", "during")):
        beats = partial(ahead, rivals=[OURS], metric=metric, subject=f"{OURS}:{aim}")
        yield Figure(RANDOM, f"the aim {aim} beats balanced, {metric}", beats, (f"{OURS}:{aim}",))
    causes, share = f"{OURS}:causes", SHARE_OF_RANDOMS_BRIER
    learns = partial(at_most, rivals=["random"], metric="parent_brier", share=share, subject=causes)
    yield Figure(RANDOM, f"the aim causes has {share:g} of random's parent Brier", learns, (causes, "random"))
    claim, rules = "the aim causes beats every rule's parent Brier", (*RULES, TUNED_RULES[RANDOM.name])
    yield Figure(RANDOM, claim, partial(_learns_best, subject=causes), (causes, *rules))


def _figures() -> Iterator[Figure]:
    for metric in ("final", "during"):
        yield _against_peers(
            RANDOM, f"half the best peer's regret, {metric}", metric, share=SHARE_OF_BASELINE
        )
        for family in FAMILIES:
            yield _against_peers(
                RANDOM, f"not behind on {family} systems, {metric}", metric, family, margin=FAMILY_MARGIN
            )
    yield Figure(RANDOM, "90% intervals of recommendations", partial(_covers, metric="final_coverage"))
    yield Figure(RANDOM, "90% intervals of trials", partial(_covers, metric="trial_coverage"))
    for rule in ("greedy", "ucb"):
        beats = partial(clearly_ahead, rivals=[rule], metric="total")
        yield Figure(RANDOM, f"beats {rule}, final plus during", beats, (rule,))
    yield from _aim_figures()
    for name in STANDARD_SYSTEMS:
        yield _against_peers(STANDARD, f"no worse than the best peer on {name}, final", "final", name)
    for kind, words, share in SHARES_OF_BOTORCH:
        yield _against_peers(PROCESSES, f"{words} BoTorch's final regret, {kind}", "final", kind, share=share)
    claim = "a third of the knobs-only model's final regret, measured"
    yield Figure(PROCESSES, claim, _against_record, group="measured", recorded=True)
    for metric, most in (("final", 0.05), ("during", 0.22), ("sure_and_wrong", 0.1)):
        yield Figure(HIDDEN, metric, partial(_within, metric=metric, most=most))
    yield Figure(
        HIDDEN, "90% intervals at the confounded knob's ends", partial(_covers, metric="end_coverage")
    )
    for family in CONFOUNDINGS:
        for metric in ("final", "parent_brier"):
            keeps_up = partial(not_clearly_behind, rivals=[TRIALS_ONLY], metric=metric)
            yield Figure(
                HIDDEN,
                f"not clearly behind its trials alone, {family}, {metric}",
                keeps_up,
                (TRIALS_ONLY,),
                family,
            )
    yield _against_peers(NETWORKS, "half the regression's final regret", "final", share=SHARE_OF_BASELINE)
    yield Figure(NETWORKS, "parent F1", _finds_parents)
    yield Figure(NETWORKS, "seconds a decision", _is_quick)
    yield Figure(NETWORKS, "peak memory", _is_small)
    yield Figure(ARYLATION, "best yield found", _yields, ARYLATION.baselines)


FIGURES = tuple(_figures())


def judge(results: Results) -> Report:
    """Check each figure whose whole protocol was run, and say of the others what was lacking."""
    other_seed = any(result.task.generator_seed for result in results)
    figures = [figure for figure in FIGURES if not (figure.recorded and other_seed)]
    return report_of((_verdict(figure, results) for figure in figures), _beaten_optima(results))


def _verdict(figure: Figure, everything: Results) -> Verdict:
    suite = figure.suite
    ran = [result for result in everything if result.task.suite == suite]
    if not ran or OURS not in ran[0].runs:
        return f"every figure of the {suite.name} suite ({f'needs {OURS}' if ran else 'not run'})"
    results = [result for result in ran if figure.group in (None, result.task.group)]
    if not results:
        return f"{figure.name} (not run)"
    systems = suite.peer_systems if figure.rivals == suite.baselines else None
    evidence = Evidence(ran, figure.rivals, systems or suite.systems, suite.seeds)
    return verdict(figure.name, lambda: figure.measure(played_by(results, figure.rivals)), evidence)


def _beaten_optima(results: Results) -> Iterator[str]:
    for result in results:
        steps = (step for runs in result.runs.values() for run in runs for step in (*run.trials, run.final))
        if (least := min(map(result.regret, steps))) < -_SEARCH_TOLERANCE:
            yield (
                f"On {result.task.name} a method beat the optimum that the search had found, by {-least:.1%} "
                "of the gain, so every regret there is too low."
            )
