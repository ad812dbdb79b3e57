"""Runs the `tables` suite: picks its tasks, builds its methods and plays its campaigns."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache as memoised
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

from pyrsistent import pmap
from threadpoolctl import threadpool_limits

from cbo_cli.benchmarks.regret.cache import Cache, read_entry, write_entry
from cbo_cli.benchmarks.regret.methods import Lineup, our_method, peer_imports, varied_priors
from core.errors import InputError
from core.learning.plugins import NO_PLUGINS, Plugins
from core.policy.aims import Aim
from core.priors import PRIORS, Priors
from validation.regret.suites import OURS, VARIED, is_ours
from validation.regret.tables.protocol import (
    AFRESH,
    BAYBE,
    BAYBE_AFRESH,
    BAYBE_POOLED,
    BOTORCH,
    CHANCE,
    KINDS,
    SEEDS,
    SHUFFLED,
    TABLES,
    MeasuredTable,
    TableTask,
    table_tasks,
)
from validation.regret.tables.replay import (
    Chooser,
    Designed,
    RandomRows,
    Replay,
    TableMethod,
    TableProblem,
    Visibility,
    replay,
)
from validation.regret.tables.scores import TableResult

_PEERS = (BAYBE, BAYBE_AFRESH, BAYBE_POOLED, BOTORCH)
_INFORMED = pmap({AFRESH: OURS, BAYBE_AFRESH: BAYBE})  # The twin of each method that starts afresh.


def select_tasks(
    tables: Sequence[MeasuredTable], kinds: Sequence[str] = (), tell: Callable[[str], object] | None = None
) -> tuple[TableTask, ...]:
    """The tasks of the given `kinds`, or of all. `tell` hears of each that its table is too poor for."""
    tasks = [task for table in tables for task in table_tasks(table) if task.kind in (kinds or KINDS)]
    left_out = [f"{task.name} is left out: {task.objection}." for task in tasks if task.objection]
    if len(left_out) == len(tasks):
        lack = f"None of the chosen tables has a {' or '.join(kinds or ['playable'])} task."
        raise InputError(" ".join([lack, *left_out[:1], "Change --table or --task."]))
    for message in left_out:
        if tell:
            tell(message)
    return tuple(task for task in tasks if not task.objection)


@dataclass(frozen=True)
class TableEntrant:
    """A named method for tables. `version` is part of its cache key, as for an `Entrant`."""

    name: str
    method: TableMethod
    visibility: Visibility
    version: str


def table_entrant(
    name: str,
    policy: str = OURS,
    aim: Aim = "balanced",
    warn: Callable[[str], object] | None = None,
    all_columns: bool = False,
    priors: Priors = PRIORS,
    plugins: Plugins = NO_PLUGINS,
) -> TableEntrant:
    """Build the method `name`, as `entrant` does. With `all_columns`, ours see every measured column."""
    visibility = Visibility("withheld" if name in _INFORMED else "shuffled" if name == SHUFFLED else "given")
    if name in (AFRESH, SHUFFLED) or is_ours(name):
        method, version = our_method(name, Designed, policy, aim, warn, priors, plugins)
        return TableEntrant(
            name, method, replace(visibility, all_columns=all_columns), f"{version} {all_columns}"
        )
    if name == CHANCE:
        return TableEntrant(name, RandomRows, visibility, "")
    with peer_imports(name):
        version = " ".join(map(metadata.version, ["botorch"] if name == BOTORCH else ["baybe", "botorch"]))
    return TableEntrant(name, partial(_peer, name), visibility, version)


def _peer(name: str, table: TableProblem, seed: int) -> Chooser:
    """Start a peer. Importing one takes seconds, which a run from the cache is spared."""
    with peer_imports(name):
        if name == BOTORCH:
            from cbo_cli.benchmarks.peers.botorch_peer import BoTorchRows

            return BoTorchRows(table, seed)
        from cbo_cli.benchmarks.peers.baybe_peer import BayBE, pooled

    return pooled(table, seed) if name == BAYBE_POOLED else BayBE(table, seed)


@dataclass(frozen=True)
class TableJob:
    """One campaign on a table."""

    task: TableTask
    entrant: TableEntrant
    seed: int

    def load(self, cache: Cache) -> Replay | None:
        return read_entry(self._path(cache), _replay)

    def play(self, cache: Cache) -> Replay:
        """Load the campaign from the cache, or else play it on one thread and store it."""
        if (run := self.load(cache)) is None:
            with threadpool_limits(1):
                run = replay(
                    self.task, self.entrant.method, self.entrant.visibility, self.seed, time.process_time
                )
            write_entry(self._path(cache), run)
        return run

    def _path(self, cache: Cache) -> Path:
        task, entrant = self.task, self.entrant
        if entrant.name in _INFORMED and task.plain is not task:  # One campaign serves both tasks.
            task, entrant = task.plain, replace(entrant, name=_INFORMED[entrant.name])
        return cache.run_path(TABLES, task, entrant, self.seed)


def plan_tables(
    tasks: Sequence[TableTask],
    methods: Lineup,
    enter: Callable[[str], TableEntrant],
    seed: int,
    seeds: int | None,
) -> list[TableJob]:
    """List a job for each method, task and seed. They go seed by seed, so an interrupted run is balanced."""
    pairs = [(task, name) for task in tasks for name in methods.on(task)]
    entrants = {name: enter(name) for name in dict.fromkeys(name for _, name in pairs)}
    return [
        TableJob(task, entrants[name], seed + repeat)
        for repeat in range(seeds or SEEDS)
        for task, name in pairs
    ]


def with_priors(
    jobs: Iterable[TableJob], of_family: Callable[[str], Priors], changes: Sequence[str]
) -> list[TableJob]:
    """Give our methods the priors of each table's family. `varied` has its `changes` made to those."""

    @memoised
    def adjusted(entrant: TableEntrant, family: str) -> TableEntrant:
        if entrant.name in (*_PEERS, CHANCE):
            return entrant
        priors = varied_priors(changes if entrant.name == VARIED else (), of_family(family))
        method: Callable[..., Chooser] = entrant.method
        return replace(entrant, method=partial(method, priors=priors), version=f"{entrant.version} {priors}")

    return [replace(job, entrant=adjusted(job.entrant, job.task.table.family)) for job in jobs]


def with_cached_peers(jobs: Iterable[TableJob], cache: Cache) -> list[TableJob]:
    """Keep a peer's jobs on each task only up to the first seed that is not in the cache."""
    kept, ended = [], set()
    for job in jobs:
        series = (job.task, job.entrant.name)
        if job.entrant.name in _PEERS and (series in ended or job.load(cache) is None):
            ended.add(series)
        else:
            kept.append(job)
    return kept


def gather_tables(jobs: Sequence[TableJob], cache: Cache) -> tuple[TableResult, ...]:
    """Collect the campaigns of a `plan_tables` into one result for each task."""
    runs: dict[TableTask, dict[str, tuple[Replay, ...]]] = {job.task: {} for job in jobs}
    for job in jobs:
        runs[job.task][job.entrant.name] = (*runs[job.task].get(job.entrant.name, ()), job.play(cache))
    seeds = tuple(dict.fromkeys(job.seed for job in jobs))
    return tuple(
        TableResult(task, seeds[: max(map(len, by_method.values()))], pmap(by_method))
        for task, by_method in runs.items()
    )


def _replay(stored: Any) -> Replay:
    tried, recommended = tuple(map(int, stored["tried"])), stored.get("recommended")
    return Replay(
        tried, tuple(map(float, stored["seconds"])), None if recommended is None else int(recommended)
    )
