"""Paired comparisons of one method with the best of its rivals, and when one counts as a verdict."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from pyrsistent import PMap, pmap

from validation.regret.scores import Result, Scored, played_by, rules_in, scores
from validation.regret.suites import OURS, PROCESSES, RANDOM, TOGETHER, TUNED_RULES
from validation.regret.tables.protocol import SEEDS, TABLES, TableTask
from validation.regret.tables.scores import TableResult
from validation.statistics import Mean, mean_interval, mean_of_means
from validation.verdicts import Check, Report

# MERGED Paired comparisons of one method with the best of its rivals, and when one counts as a verdict.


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


# MERGED What the policy adds to the model: `pretrained` against the rules, over several suites together.


SHARE_OF_BEST_RULE = 0.85

Suites = Mapping[str, Sequence[Scored]]


@dataclass(frozen=True)
class Standing:
    """A method's final plus during regret, in each suite and over them all, and its excess over ours."""

    method: str
    suites: PMap[str, Mean]
    total: Mean
    behind: Mean | None


def three_suites(results: Sequence[Result], replays: Sequence[TableResult]) -> Suites:
    """Of the tables, the searches for a target count."""
    simulated = {s.name: [r for r in results if r.task.suite.name == s.name] for s in (RANDOM, PROCESSES)}
    return {**simulated, TABLES: [replay for replay in replays if replay.task.kind == "target"]}


def standings(suites: Suites) -> tuple[Standing, ...]:
    """Best first, the methods that played every system of those `suites` that were run."""
    ran = {name: results for name, results in suites.items() if results}
    everything = [result for results in ran.values() for result in results]
    methods = set.intersection(*(set(result.runs) for result in everything)) if ran else set()
    rows = (
        Standing(
            method,
            pmap({name: mean_interval(scores(results, method, "total")) for name, results in ran.items()}),
            _total(ran, method),
            _excess(ran, method, OURS) if method != OURS and OURS in methods else None,
        )
        for method in sorted(methods)
    )
    return tuple(sorted(rows, key=lambda row: row.total.estimate))


def _total(suites: Suites, method: str) -> Mean:
    return mean_of_means([scores(results, method, "total") for results in suites.values()])


def _excess(suites: Suites, method: str, other: str) -> Mean:
    return mean_of_means([scores(r, method, "total") - scores(r, other, "total") for r in suites.values()])


def _leads(suites: Suites) -> Finding:
    rules = rules_in([result for results in suites.values() for result in results])
    rule = min(rules, key=lambda name: _total(suites, name).estimate)
    ours, theirs = (_total(suites, name).estimate for name in (OURS, rule))
    gap, limit = _excess(suites, OURS, rule), (SHARE_OF_BEST_RULE - 1) * theirs
    detail = f"{ours:.4f} less {theirs:.4f} ({rule}); at most {limit:.4f}, with an interval below 0, passes"
    return gap.estimate <= limit and gap.below_zero, gap, detail


def _keeps_up(results: Sequence[Scored]) -> Finding:
    return not_clearly_behind(results, rules_in(results), "total")


def judge_together(suites: Suites, in_folder: Sequence[TableTask]) -> Report:
    """Each figure is against the best of the rules that were run, among which must be the tuned one."""
    return report_of(_verdicts(suites, sum(task.kind == "target" for task in in_folder)))


def _verdicts(suites: Suites, tables: int) -> Iterator[Verdict]:
    sizes = {suite.name: (suite.systems, suite.seeds, "systems") for suite in (RANDOM, PROCESSES)}
    sizes[TABLES] = tables, SEEDS, "tables"

    def evidence(suite: str, rule: str) -> Evidence:
        return Evidence(suites[suite], (OURS, rule), *sizes[suite])

    name = f"{TOGETHER}: {1 - SHARE_OF_BEST_RULE:.0%} below the best rule, final plus during"
    if absent := [suite for suite, results in suites.items() if not results]:
        yield f"{name} (not run: {', '.join(absent)})"
    else:
        yield verdict(name, partial(_leads, suites), *(evidence(s, TUNED_RULES[TOGETHER]) for s in suites))
    for suite, results in suites.items():
        if results and OURS in results[0].runs:  # Otherwise the suite is reported as a whole.
            name = f"{suite}: not clearly behind its best rule, final plus during"
            yield verdict(name, partial(_keeps_up, results), evidence(suite, TUNED_RULES[suite]))
