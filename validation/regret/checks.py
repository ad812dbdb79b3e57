"""The checks of the regret benchmark, which fail when a run is worse than the recorded scores.

A score passes unless it is worse than its record by more than `STANDARD_ERRORS` standard errors. A run with
fewer systems or seeds than the default is allowed its larger sampling error.
"""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pyrsistent import PMap, pmap
from scipy import stats

from validation.regret.confounded import CONFOUNDINGS
from validation.regret.gaussian_networks import TARGETS
from validation.regret.scores import Result, Scored, attainable_f1, played_by, rules_in, scores
from validation.regret.standings import three_suites
from validation.regret.suites import (
    ARYLATION,
    HIDDEN,
    NETWORKS,
    OURS,
    PROCESSES,
    RANDOM,
    STANDARD,
    SUITES,
    TRIALS_ONLY,
    TUNED_RULES,
    Suite,
)
from validation.regret.tables.comparisons import Comparison, comparisons
from validation.regret.tables.protocol import AFRESH, BAYBE, BAYBE_POOLED, CHANCE, SEEDS, SHUFFLED, TABLES
from validation.regret.tables.scores import TableResult
from validation.statistics import mean_interval
from validation.verdicts import Check, Report

STANDARD_ERRORS = 3.0
FEWEST_UNITS = 4  # Fewer systems, or seeds of a lone system, say too little about their own noise.
SHARE_OF_ATTAINABLE_F1 = 0.9
MOST_SECONDS, MOST_GIGABYTES = 2.0, 4.0  # For a decision on the networks.
_SEARCH_TOLERANCE = 0.01
_PROPORTIONS = ("final_coverage", "trial_coverage", "end_coverage", "sure_and_wrong")

Verdict = Check | str  # A string names a check that could not be made, and says why.


@dataclass(frozen=True)
class Record:
    """A mean score of a default run, as `most` if lower is better and as `least` if higher is better.

    `margin` is the half-width of its 95% interval, as the benchmark prints it. A record without a margin is
    a fixed limit, which a run of the default size must meet exactly.
    """

    suite: Suite
    metric: str
    least: float = -math.inf
    most: float = math.inf
    margin: float = 0.0
    group: str | None = None
    method: str = OURS


# Update these two tables, and the docs, whenever a change is meant to move the scores.
RECORDED_SCORES = (
    Record(RANDOM, "final", most=0.069, margin=0.024),
    Record(RANDOM, "during", most=0.142, margin=0.031),
    Record(RANDOM, "final", most=0.058, margin=0.022, method=f"{OURS}:explore"),
    Record(RANDOM, "during", most=0.114, margin=0.028, method=f"{OURS}:exploit"),
    # Only the many trials can show that intervals are too wide.
    Record(RANDOM, "final_coverage", least=0.80),
    Record(RANDOM, "trial_coverage", least=0.80, most=0.97),
    Record(STANDARD, "value", most=-1.93, margin=0.12, group="toy"),
    Record(STANDARD, "value", most=-1.4, margin=1.2, group="synthetic"),
    Record(STANDARD, "value", most=5.23, margin=0.11, group="psa"),
    Record(PROCESSES, "final", most=0.058, margin=0.022),
    Record(PROCESSES, "during", most=0.430, margin=0.033),
    Record(HIDDEN, "final", most=0.010, margin=0.007),
    Record(HIDDEN, "during", most=0.119, margin=0.022),
    Record(HIDDEN, "sure_and_wrong", most=0.1),
    Record(HIDDEN, "end_coverage", least=0.80, most=0.97),
    Record(NETWORKS, "final", most=0.083, margin=0.056),
    Record(NETWORKS, "during", most=0.206, margin=0.078),
    Record(ARYLATION, "best_found", least=96.2, margin=2.5),
)
RECORDED_TABLE_REGRETS: PMap[str, float] = pmap(  # Regret during, by task.
    {
        "suzuki_perera": 0.082,
        "amidation": 0.393,
        "crossed_barrel": 0.350,
        "hplc": 0.234,
        "opv_photostability": 0.095,
        "arylation_cost": 0.144,
        "suzuki_selectivity": 0.131,
        "nickel_suzuki": 0.356,
        "arylation_cost (pareto)": 0.200,
        "suzuki_selectivity (pareto)": 0.110,
        "amidation (context)": 0.192,
        "suzuki_perera (context)": 0.127,
    }
)
TABLE_MARGIN = 0.06  # The 95% half-width of a paired difference in regret during, on one table.
# The ratios of regret that are checked, by task, method and rival, each with the half-width of its 95%
# interval. A record holds on the tables that it was measured on, whose names have the task's `checksum`
# below. On any others the ratio is held to 1.
RECORDED_TABLE_RATIOS: PMap[tuple[str, str, str], tuple[float, float]] = pmap(
    {
        ("target", OURS, BAYBE): (0.89, 0.16),
        ("transfer", OURS, AFRESH): (0.54, 0.05),
        ("transfer", SHUFFLED, AFRESH): (1.0, 0.0),
        ("transfer", OURS, BAYBE): (1.0, 0.0),
        ("transfer", OURS, BAYBE_POOLED): (0.82, 0.3),
        ("descriptors", OURS, AFRESH): (0.9, 0.07),
        ("descriptors", SHUFFLED, AFRESH): (1.0, 0.0),
        ("descriptors", OURS, BAYBE): (1.0, 0.0),
        ("guess", OURS, AFRESH): (0.66, 0.06),
        ("bad-guess", OURS, AFRESH): (1.0, 0.0),
    }
)
RECORDED_TABLE_SETS: PMap[str, int] = pmap(
    dict.fromkeys(("target", "guess", "bad-guess"), 204925297)
    | {"transfer": 2237630694, "descriptors": 2749669966}
)


def judge(results: Sequence[Result], replays: Sequence[TableResult] = ()) -> Report:
    """Make every check that the campaigns allow, and list the others as unjudged."""
    verdicts: list[Verdict] = []
    for name in (*sorted(SUITES), TABLES):
        of_suite = [result for result in results if result.task.suite.name == name]
        played: Sequence[Scored] = replays if name == TABLES else of_suite
        if not played or OURS not in played[0].runs:
            verdicts.append(f"every check of the {name} suite ({f'needs {OURS}' if played else 'not run'})")
        else:
            verdicts += _table_checks(replays) if name == TABLES else _suite_checks(of_suite)
    for name, played in three_suites(results, replays).items():
        if played and OURS in played[0].runs:
            verdicts.append(_keeps_up_with_rules(name, played))
    checks = tuple(verdict for verdict in verdicts if isinstance(verdict, Check))
    unjudged = tuple(verdict for verdict in verdicts if isinstance(verdict, str))
    return Report(checks, tuple(_beaten_optima(results)), unjudged)


def _suite_checks(results: Sequence[Result]) -> Iterator[Verdict]:
    suite = results[0].task.suite
    for record in RECORDED_SCORES:
        if record.suite.name == suite.name:
            yield _meets_record(record, results)
    if suite.name == HIDDEN.name:
        for family in CONFOUNDINGS:
            members = [result for result in results if result.task.group == family]
            for metric in ("final", "parent_brier"):
                name = f"{suite.name}: not clearly behind {TRIALS_ONLY} on {family}, {metric}"
                yield _not_clearly_behind(name, members, TRIALS_ONLY, metric)
    if suite.name == NETWORKS.name:
        name = f"{suite.name}: parent F1"
        yield _lack(name, results) or _finds_parents(name, results)
        yield from _costs(results)


def _table_checks(replays: Sequence[TableResult]) -> Iterator[Verdict]:
    """Compare each table with its record, or with random choice if it has none, and then their mean."""
    recorded = [replay for replay in replays if replay.task.name in RECORDED_TABLE_REGRETS]
    for replay in replays:
        if replay in recorded:
            yield _meets_table_records(replay.task.name, [replay])
        elif replay.task.kind in ("target", "pareto", "context"):
            name = f"{TABLES}: not clearly behind random on {replay.task.name}"
            yield _not_clearly_behind(name, [replay], CHANCE, "during")
    if len(targets := [replay for replay in recorded if replay.task.kind == "target"]) > 1:
        yield _meets_table_records("all tables", targets)
    level = 1 - 2 * stats.norm.sf(STANDARD_ERRORS)
    found = {(each.kind, each.method, each.rival): each for each in comparisons(replays, level)}
    for key in sorted(RECORDED_TABLE_RATIOS):
        kind, method, rival = key
        if names := [replay.task.table.name for replay in replays if replay.task.kind == kind]:
            usual = RECORDED_TABLE_SETS.get(kind) == checksum(names)
            name = f"{TABLES}: {method} over {rival} on {kind}"
            if key in found:
                yield _meets_ratio(name, found[key], *(RECORDED_TABLE_RATIOS[key] if usual else (1.0, 0.0)))
            else:
                yield f"{name} (needs both)"


def checksum(names: Sequence[str]) -> int:
    """A number that tells one set of tables from another."""
    return zlib.crc32(repr(sorted(names)).encode())


def _meets_ratio(name: str, compared: Comparison, most: float, margin: float) -> Verdict:
    """Allow for the noise of the record or of the run, whichever is larger.

    The comparison's intervals must span `STANDARD_ERRORS`.
    """
    ratio = compared.ratio
    if compared.pairs < FEWEST_UNITS:
        return f"{name} (needs {FEWEST_UNITS} pairs)"
    detail = f"{compared.regret:.3f} over {compared.rival_regret:.3f}"
    if ratio is None or ratio.interval is None:  # The rival missed nothing.
        return Check(name, not compared.difference.above_zero, compared.regret, None, detail)
    limit = most + max(ratio.estimate - ratio.interval[0], STANDARD_ERRORS * margin / stats.norm.ppf(0.975))
    detail += f"; held to {most:g}, and at most {limit:.3g} passes"
    return Check(name, bool(ratio.estimate <= limit), ratio.estimate, None, detail)


def _meets_record(record: Record, everything: Sequence[Result]) -> Verdict:
    suite, method = record.suite, record.method
    results = [result for result in everything if record.group in (None, result.task.group)]
    if suite == NETWORKS:  # The record says nothing about other networks or targets.
        usual = {f"{label}/{target}" for label, targets in TARGETS.items() for target in targets}
        results = [result for result in results if result.task.name in usual]
    name = f"{suite.name}: {record.metric}{f' on {record.group}' * bool(record.group)}"
    name += f" of {method}" * (method != OURS)
    if lack := _lack(name, results, method):
        return lack
    values = scores(results, method, record.metric)
    fraction = min(len(results) / suite.systems, 1) * min(len(results[0].seeds) / suite.seeds, 1)
    default_units = suite.systems if suite.systems > 1 else suite.seeds
    # A few proportions are often all 0 or all 1, so their own spread understates their noise.
    limit = record.most if math.isfinite(record.most) else record.least
    proportion = limit if record.metric in _PROPORTIONS else 0.0
    spread = max(values.std(ddof=1), math.sqrt(proportion * (1 - proportion)))
    room = _room(record.margin, default_units, fraction, spread)
    return _within(name, values, record.least, record.most, room)


def _meets_table_records(label: str, replays: Sequence[TableResult]) -> Verdict:
    """The tables are fixed, so the independent units are the seeds, each averaged over the tables."""
    name = f"{TABLES}: during on {label}"
    if lack := _lack(name, replays[:1]):
        return lack
    values = np.mean([replay.metric(OURS, "during") for replay in replays], axis=0)
    most = float(np.mean([RECORDED_TABLE_REGRETS[replay.task.name] for replay in replays]))
    margin, fraction = TABLE_MARGIN / math.sqrt(len(replays)), min(len(values) / SEEDS, 1)
    return _within(name, values, -math.inf, most, _room(margin, SEEDS, fraction, values.std(ddof=1)))


def _room(margin: float, default_units: int, fraction: float, spread: float) -> float:
    """How far a run's mean may lie beyond a record that was measured on `default_units` units.

    The variance is that of the record, plus that of a `fraction` of the units around the mean of them all.
    The latter uses the larger of the record's standard deviation and the run's own, `spread`.
    """
    recorded = (margin / stats.t.ppf(0.975, default_units - 1)) ** 2
    subsample = max(recorded, spread**2 / default_units) * (1 / fraction - 1)
    return STANDARD_ERRORS * math.sqrt(recorded + subsample)


def _within(name: str, values: NDArray, least: float, most: float, room: float) -> Check:
    mean = mean_interval(values)
    limits = [("at least", least, least - room), ("at most", most, most + room)]
    finite = [limit for limit in limits if math.isfinite(limit[1])]
    recorded = " to ".join(f"{value:.4g}" for _, value, _ in finite)
    rule = " and ".join(f"{words} {value:.4g}" for words, _, value in finite)
    passed = least - room <= mean.estimate <= most + room
    return Check(name, passed, mean.estimate, mean.interval, f"recorded: {recorded}; {rule} passes")


def _lack(name: str, results: Sequence[Scored], *methods: str) -> str | None:
    """Why the check `name` cannot be made, or None if it can."""
    if not results:
        return f"{name} (not run)"
    if absent := [method for method in methods if not played_by(results, [method])]:
        return f"{name} (needs {', '.join(absent)})"
    count, noun = (len(results), "systems") if len(results) > 1 else (len(results[0].seeds), "seeds")
    return f"{name} (ran {count} {noun}, and needs {FEWEST_UNITS})" if count < FEWEST_UNITS else None


def _not_clearly_behind(name: str, results: Sequence[Scored], rival: str, metric: str) -> Verdict:
    """Fail if the 95% interval of our paired excess over `rival` lies above zero."""
    if lack := _lack(name, results, rival):
        return lack
    ours, theirs = scores(results, OURS, metric), scores(results, rival, metric)
    gap = mean_interval(ours - theirs)
    detail = f"{ours.mean():.4f} less {theirs.mean():.4f} ({rival}); an interval above 0 fails"
    return Check(name, not gap.above_zero, gap.estimate, gap.interval, detail)


def _keeps_up_with_rules(suite: str, results: Sequence[Scored]) -> Verdict:
    """Compare the policy with the best rule that ran. The suite's tuned rule must be among them."""
    name = f"{suite}: not clearly behind its best rule, final plus during"
    if lack := _lack(name, results, TUNED_RULES[suite]):
        return lack
    best = min(rules_in(results), key=lambda rule: scores(results, rule, "total").mean())
    return _not_clearly_behind(name, results, best, "total")


def _finds_parents(name: str, results: Sequence[Result]) -> Check:
    ours, attainable = scores(results, OURS, "parent_f1"), attainable_f1(results)
    gap = mean_interval(ours - SHARE_OF_ATTAINABLE_F1 * attainable)
    detail = f"{ours.mean():.3f} less {SHARE_OF_ATTAINABLE_F1:g} x {attainable.mean():.3f} (attainable)"
    return Check(name, not gap.below_zero, gap.estimate, gap.interval, f"{detail}; an interval below 0 fails")


def _costs(results: Sequence[Result]) -> Iterator[Check]:
    slowest = max(results, key=lambda result: result.metric(OURS, "seconds").mean())
    seconds = mean_interval(slowest.metric(OURS, "seconds"))
    detail = f"CPU seconds on the slowest, {slowest.task.name}; at most {MOST_SECONDS:g} passes"
    passed = seconds.estimate <= MOST_SECONDS
    yield Check(f"{NETWORKS.name}: seconds a decision", passed, seconds.estimate, seconds.interval, detail)
    peak = max(run.peak_bytes for result in results for run in result.runs[OURS]) / 1e9
    detail = f"GB held by the process; at most {MOST_GIGABYTES:g} passes"
    yield Check(f"{NETWORKS.name}: peak memory", peak <= MOST_GIGABYTES, peak, None, detail)


def _beaten_optima(results: Sequence[Result]) -> Iterator[str]:
    for result in results:
        steps = (step for runs in result.runs.values() for run in runs for step in (*run.trials, run.final))
        if (least := min(map(result.regret, steps))) < -_SEARCH_TOLERANCE:
            yield (
                f"On {result.task.name} a method beat the optimum that the search had found, by {-least:.1%} "
                "of the gain, so every regret there is too low."
            )
