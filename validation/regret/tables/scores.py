"""The regrets of finished campaigns on tables, and their means with 95% intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from pyrsistent import PMap, pmap

from validation.regret.scores import Summary, played_by, summary_of
from validation.regret.tables.protocol import KINDS, TABLES, TableTask
from validation.regret.tables.replay import Replay

METRICS = ("during", "final", "total", "seconds")


@dataclass(frozen=True, eq=False)
class TableResult:
    """The campaigns on one task, by method and in the order of `seeds`. A peer may lack the later seeds."""

    task: TableTask
    seeds: tuple[int, ...]
    runs: PMap[str, tuple[Replay, ...]]

    @cached_property
    def _merits(self) -> list[NDArray]:
        """For each seed, the candidates' objectives."""
        return [
            self.task.table.merits[self.task.order(seed)[0], : len(self.task.goals)] for seed in self.seeds
        ]

    @cached_property
    def regrets(self) -> PMap[str, NDArray]:
        """Each method's regret after each of the schedule's `rows_tried`, with shape `[seed, round]`."""
        counts = self.task.schedule.rows_tried
        return pmap(
            {
                method: np.array([missed(self._merits[at], run.tried, counts) for at, run in enumerate(runs)])
                for method, runs in self.runs.items()
            }
        )

    def metric(self, method: str, name: str) -> NDArray:
        """One of `METRICS`, for each seed that the method played.

        `during` leaves out the first rows, which no method chose. `final` is the regret of the
        recommendation where the task asks for one, and otherwise that of the best row tried.
        """
        runs, regrets = self.runs[method], self.regrets[method]
        if name == "seconds":
            return np.array([np.mean(run.seconds) for run in runs])
        final, during = regrets[:, -1], regrets[:, -len(self.task.schedule.batches) :].mean(1)
        if self.task.recommends:
            adopted = [[run.recommended] for run in runs if run.recommended is not None]
            final = np.concatenate([missed(self._merits[at], row, [1]) for at, row in enumerate(adopted)])
        return {"final": final, "during": during, "total": final + during}[name]

    def curves(self, method: str) -> NDArray:
        return self.regrets[method]

    def first(self, count: int) -> "TableResult":
        """The first `count` seeds, with the methods that played them all."""
        runs = pmap({method: runs[:count] for method, runs in self.runs.items() if len(runs) >= count})
        return self if runs == self.runs else replace(self, seeds=self.seeds[:count], runs=runs)


def missed(merits: NDArray, tried: Sequence[int], counts: Sequence[int]) -> NDArray:
    """The regret after each of `counts` rows: the share missed of (best - median), or of the hypervolume.

    Higher is better in `merits[row, objective]`. Volumes are measured from each objective's worst value.
    """
    so_far = [list(tried[:count]) for count in counts]
    if merits.shape[1] == 1:
        best = merits.max()
        return (best - np.array([merits[rows].max() for rows in so_far])) / (best - np.median(merits))
    gains = merits - merits.min(0)
    return 1 - np.array([hypervolume(gains[rows]) for rows in so_far]) / hypervolume(gains)


def hypervolume(points: NDArray) -> float:
    """The volume that `points[point, objective]` dominate, measured from the origin.

    It is summed over slices across the last objective (While et al. 2006). No point may be negative.
    """
    if points.shape[1] == 1:
        return float(points.max())
    ordered = _front(points)
    depths = ordered[:, -1] - np.append(ordered[1:, -1], 0)
    return float(sum(depth * hypervolume(ordered[: at + 1, :-1]) for at, depth in enumerate(depths)))


def _front(points: NDArray) -> NDArray:
    """The non-dominated points, in falling order of the last objective."""
    left, front = points[np.lexsort(-points.T)], []
    while len(left):
        front.append(left[0])
        left = left[(left > left[0]).any(1)]
    return np.array(front)


def groups(results: Sequence[TableResult]) -> dict[str, Sequence[TableResult]]:
    """Group the results by kind: all its tables together, if there are several, and then each alone."""
    found: dict[str, Sequence[TableResult]] = {}
    for kind in KINDS:
        members = [result for result in results if result.task.kind == kind]
        if len(members) > 1:
            found["all tables" + f" ({kind})" * (kind != "target")] = members
        found |= {result.task.name: [result] for result in members}
    return found


def summarise_tables(results: Sequence[TableResult], methods: Sequence[str]) -> tuple[Summary, ...]:
    """Summarise each method on each group, on the tables and the seeds that it played."""
    return tuple(
        summary_of(TABLES, group, [each.first(len(each.runs[method])) for each in played], method, METRICS)
        for group, members in groups(results).items()
        for method in methods
        if (played := played_by(members, [method]))
    )
