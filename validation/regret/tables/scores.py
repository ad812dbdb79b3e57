"""The regrets of finished campaigns on tables, and their means with 95% intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from pyrsistent import PMap, pmap

from validation.regret.scores import Summary, summary_of
from validation.regret.tables.protocol import BATCH_SIZE, BUDGET, FIRST_ROWS, TABLES, TableTask
from validation.regret.tables.replay import Replay

ROWS_TRIED = tuple(range(FIRST_ROWS, BUDGET + 1, BATCH_SIZE))
METRICS = ("during", "final", "total", "seconds")


@dataclass(frozen=True, eq=False)
class TableResult:
    """The campaigns on one task, by method and in the order of `seeds`."""

    task: TableTask
    seeds: tuple[int, ...]
    runs: PMap[str, tuple[Replay, ...]]

    @cached_property
    def regrets(self) -> PMap[str, NDArray]:
        """Each method's regret after each of `ROWS_TRIED`, with shape `[seed, round]`."""
        merits = [_merits(self.task, seed) for seed in self.seeds]
        return pmap(
            {
                method: np.array([missed(table, run.tried) for table, run in zip(merits, runs, strict=True)])
                for method, runs in self.runs.items()
            }
        )

    def metric(self, method: str, name: str) -> NDArray:
        """One of `METRICS`, for each seed. `during` leaves out the first rows, which no method chose."""
        if name == "seconds":
            return np.array([np.mean(run.seconds) for run in self.runs[method]])
        final, during = self.regrets[method][:, -1], self.regrets[method][:, 1:].mean(1)
        return {"final": final, "during": during, "total": final + during}[name]

    def curves(self, method: str) -> NDArray:
        return self.regrets[method]


def _merits(task: TableTask, seed: int) -> NDArray:
    rows, _ = task.deal(seed)
    signs = [1 if goal == "maximize" else -1 for _, goal in task.goals]
    return np.array([[row[name] for name, _ in task.goals] for row in rows], float) * signs


def missed(merits: NDArray, tried: Sequence[int]) -> NDArray:
    """The regret after each round: the share of (best - median), or of the hypervolume, that is missed.

    Higher is better in `merits[row, objective]`. Volumes are measured from each objective's worst value.
    """
    so_far = [list(tried[:count]) for count in ROWS_TRIED]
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
    """Group the results: all `target` tasks together, if there are several, and then each task alone."""
    targets = [result for result in results if result.task.kind == "target"]
    ordered = [*targets, *(result for result in results if result not in targets)]
    together: dict[str, Sequence[TableResult]] = {"all tables": targets} if len(targets) > 1 else {}
    return together | {result.task.name: [result] for result in ordered}


def summarise_tables(results: Sequence[TableResult], methods: Sequence[str]) -> tuple[Summary, ...]:
    return tuple(
        summary_of(TABLES, group, members, method, METRICS)
        for group, members in groups(results).items()
        for method in methods
        if method in members[0].runs
    )
