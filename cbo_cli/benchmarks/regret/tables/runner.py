"""Planning the replays, and playing those that the cache lacks."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyrsistent import pmap
from threadpoolctl import threadpool_limits

from cbo_cli.benchmarks.regret.cache import Cache, read_entry, write_entry
from cbo_cli.benchmarks.regret.names import Lineup
from cbo_cli.benchmarks.regret.tables.methods import TableEntrant
from validation.regret.tables.protocol import SEEDS, TABLES, TableTask
from validation.regret.tables.replay import Replay, replay
from validation.regret.tables.scores import TableResult


@dataclass(frozen=True)
class TableJob:
    """One campaign on a table."""

    task: TableTask
    entrant: TableEntrant
    seed: int

    def load(self, cache: Cache) -> Replay | None:
        return read_entry(self._path(cache), _replay)

    def play(self, cache: Cache) -> Replay:
        """From the cache, or else played on one thread and stored."""
        if (run := self.load(cache)) is None:
            with threadpool_limits(1):
                run = replay(self.task, self.entrant.method, self.entrant.sight, self.seed, time.process_time)
            write_entry(self._path(cache), run)
        return run

    def _path(self, cache: Cache) -> Path:
        return cache.run_path(TABLES, self.task, self.entrant, self.seed)


def plan_tables(
    tasks: Sequence[TableTask],
    methods: Lineup,
    enter: Callable[[str], TableEntrant],
    seed: int,
    seeds: int | None,
) -> list[TableJob]:
    """Each method on each task that uses it; seed by seed, so that a run cut short is still even."""
    pairs = [(task, name) for task in tasks for name in methods.on(task)]
    entrants = {name: enter(name) for name in dict.fromkeys(name for _, name in pairs)}
    return [
        TableJob(task, entrants[name], seed + repeat)
        for repeat in range(seeds or SEEDS)
        for task, name in pairs
    ]


def gather_tables(jobs: Sequence[TableJob], cache: Cache) -> tuple[TableResult, ...]:
    """The replays of a `plan_tables`, by task."""
    runs: dict[TableTask, dict[str, tuple[Replay, ...]]] = {job.task: {} for job in jobs}
    for job in jobs:
        runs[job.task][job.entrant.name] = (*runs[job.task].get(job.entrant.name, ()), job.play(cache))
    seeds = tuple(dict.fromkeys(job.seed for job in jobs))
    return tuple(TableResult(task, seeds, pmap(by_method)) for task, by_method in runs.items())


def _replay(stored: Any) -> Replay:
    return Replay(tuple(map(int, stored["tried"])), tuple(map(float, stored["seconds"])))
