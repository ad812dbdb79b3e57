"""The ranking of the policy and the rules over the `random`, `processes` and `tables` suites together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pyrsistent import PMap, pmap

from validation.regret.scores import Result, Scored, scores
from validation.regret.suites import OURS, PROCESSES, RANDOM
from validation.regret.tables.protocol import TABLES
from validation.regret.tables.scores import TableResult
from validation.statistics import Mean, mean_interval, mean_of_means

Suites = Mapping[str, Sequence[Scored]]


@dataclass(frozen=True)
class Standing:
    """One method's final plus during regret in each suite, and their equally weighted mean, `total`.

    `behind` is its paired excess over `pretrained`.
    """

    method: str
    suites: PMap[str, Mean]
    total: Mean
    behind: Mean | None


def three_suites(results: Sequence[Result], replays: Sequence[TableResult]) -> Suites:
    """The results of the three suites by name. Of the tables, only whole `target` tasks count."""
    simulated = {s.name: [r for r in results if r.task.suite.name == s.name] for s in (RANDOM, PROCESSES)}
    targets = [replay.first(len(replay.seeds)) for replay in replays if replay.task.kind == "target"]
    return {**simulated, TABLES: targets}


def standings(suites: Suites) -> tuple[Standing, ...]:
    """Rank, best first, the methods that played every system of the suites that were run."""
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
