"""The figures that the product must reach on the tables, and their verdicts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from validation.regret.comparisons import (
    Evidence,
    Finding,
    Verdict,
    at_most,
    clearly_ahead,
    not_clearly_behind,
    report_of,
    verdict,
)
from validation.regret.suites import OURS
from validation.regret.tables.protocol import (
    AFRESH,
    BAYBE,
    BAYBE_POOLED,
    CHANCE,
    SEEDS,
    TABLE_PEERS,
    TABLES,
    TableTask,
)
from validation.regret.tables.scores import TableResult
from validation.verdicts import Report

SHARE_OF_BEST_PEER = 0.85
SHARE_OF_BAYBES_TIME = 0.1

Results = Sequence[TableResult]


@dataclass(frozen=True)
class Figure:
    """A claim about `pretrained` on `tasks`, that `measure` tests against the best of the `rivals`."""

    claim: str
    tasks: tuple[TableTask, ...]
    rivals: tuple[str, ...]
    measure: Callable[[Results, Sequence[str]], Finding]


def _figures(tasks: Sequence[TableTask]) -> Iterator[Figure]:
    no_worse, keeps_up, gains = (
        partial(test, metric="during") for test in (at_most, not_clearly_behind, clearly_ahead)
    )
    targets = tuple(task for task in tasks if task.kind == "target")
    leads = partial(no_worse, share=SHARE_OF_BEST_PEER)
    yield Figure(f"{SHARE_OF_BEST_PEER:g} of the best peer's regret, during", targets, TABLE_PEERS, leads)
    for task in targets:
        yield Figure(f"not clearly behind random on {task.name}", (task,), (CHANCE,), keeps_up)
    for task in tasks:
        name = task.table.name
        for metric in ("during", "final") if task.kind == "pareto" else ():
            claim = f"at most BayBE's hypervolume missed on {name}, {metric}"
            yield Figure(claim, (task,), (BAYBE,), partial(at_most, metric=metric))
        if task.context:
            where = f"on {name} with a new {task.context.name}"
            yield Figure(f"clearly less regret than afresh {where}", (task,), (AFRESH,), gains)
            yield Figure(f"at most BayBE's regret {where}", (task,), (BAYBE,), no_worse)
            yield Figure(f"at most pooled BayBE's regret {where}", (task,), (BAYBE_POOLED,), no_worse)
    quick = partial(at_most, metric="seconds", share=SHARE_OF_BAYBES_TIME)
    yield Figure("a tenth of BayBE's seconds a batch", targets, (BAYBE,), quick)


def judge_tables(tasks: Sequence[TableTask], results: Results) -> Report:
    """Check each figure of the folder's `tasks` whose whole protocol is among the `results`."""
    if not results or OURS not in results[0].runs:
        reason = f"needs {OURS}" if results else "not run"
        return Report((), unjudged=(f"every figure of the {TABLES} suite ({reason})",))
    return report_of(_verdict(figure, results) for figure in _figures(tasks))


def _verdict(figure: Figure, everything: Results) -> Verdict:
    results = [result for result in everything if result.task in figure.tasks]
    evidence = Evidence(results, figure.rivals, len(figure.tasks), SEEDS, "tables")
    return verdict(f"{TABLES}: {figure.claim}", partial(figure.measure, results, figure.rivals), evidence)
