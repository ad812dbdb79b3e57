"""Runs the `tables` suite: reads a folder of measured tables, builds its methods and plays its campaigns."""

import csv
import io
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from pyrsistent import pmap
from threadpoolctl import threadpool_limits

from cbo_cli.benchmarks.regret.cache import Cache, read_entry, write_entry
from cbo_cli.benchmarks.regret.methods import Lineup, our_method, peer_imports
from cbo_cli.storage.files import read_bytes
from core.errors import InputError
from core.policy.aims import Aim
from core.priors import PRIORS, Priors
from core.problem import Value
from validation.regret.suites import OURS, is_ours
from validation.regret.tables.protocol import (
    AFRESH,
    BAYBE_AFRESH,
    BAYBE_POOLED,
    BOTORCH,
    CHANCE,
    KINDS,
    SEEDS,
    TABLES,
    MeasuredTable,
    TableTask,
    build_table,
    table_tasks,
)
from validation.regret.tables.replay import RandomRows, Replay, TableMethod, Visibility, replay
from validation.regret.tables.scores import TableResult

INDEX = "index.json"
_MAX_BYTES = 2**26
_USUAL_CONTEXTS = pmap({"amidation": "nucleophile"})
_LAYOUT = '[{"name": FILE_STEM, "knobs": [COLUMN], "target": COLUMN, "goal": "maximize"}]'

_Goal = Literal["minimize", "maximize"]


class Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One table's entry in the index."""

    name: str
    knobs: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    target: str
    goal: _Goal
    other_objectives: dict[str, _Goal] = {}
    context: str | None = None
    source: str = ""


def read_tasks(folder: Path) -> tuple[TableTask, ...]:
    """Read every task of every table in the folder's index."""
    tasks: list[TableTask] = []
    for entry in _read_index(folder / INDEX):
        path = folder / f"{entry.name}.csv"
        content = read_bytes(path, _MAX_BYTES)
        try:
            tasks += table_tasks(_table(entry, content.decode("utf-8-sig")))
        except (UnicodeDecodeError, csv.Error) as error:
            raise InputError(f"{path} cannot be read ({error}). Save it as CSV in UTF-8.") from error
        except InputError as error:
            raise InputError(f"{path}: {error}.") from error
    return tuple(tasks)


def select_tasks(
    tasks: Sequence[TableTask], names: Sequence[str], kinds: Sequence[str], systems: int | None
) -> tuple[TableTask, ...]:
    """Keep the tasks of the given `kinds` on the first `systems` of the named tables. Empty means all."""
    tables = (tuple(names) or tuple(dict.fromkeys(task.table.name for task in tasks)))[:systems]
    found = tuple(task for task in tasks if task.table.name in tables and task.kind in (kinds or KINDS))
    if not found:
        raise InputError(
            f"None of the chosen tables has a {' or '.join(kinds)} task. Change --table or --task."
        )
    return found


def _read_index(path: Path) -> Sequence[Entry]:
    content = read_bytes(path, _MAX_BYTES)
    try:
        entries = msgspec.json.decode(content.decode("utf-8-sig"), type=list[Entry])
    except (UnicodeDecodeError, msgspec.DecodeError) as error:
        raise InputError(f"{path} is not an index of tables ({error}). Lay it out as {_LAYOUT}.") from error
    if not entries or len({entry.name for entry in entries}) < len(entries):
        raise InputError(f"{path} must list at least one table, and each of them once.")
    return entries


def _table(entry: Entry, text: str) -> MeasuredTable:
    goals = ((entry.target, entry.goal), *entry.other_objectives.items())
    named = (*entry.knobs, entry.target, *entry.other_objectives)
    reader = csv.DictReader(io.StringIO(text, newline=""), restval="")
    rows, header = list(reader), list(reader.fieldnames or ())
    for name in named:
        if named.count(name) > 1:
            raise InputError(f"{INDEX} names {name!r} twice; give it one role")
        if header.count(name) != 1:
            raise InputError(f"{INDEX} needs exactly one column {name!r}; correct one of the two files")
    for line, row in enumerate(rows, start=2):
        if None in row:
            raise InputError(f"row {line} has more cells than the header; quote any that holds a comma")
        for name in named:
            if not row[name].strip() or (name not in entry.knobs and math.isnan(_number(row[name]))):
                wanted = "its setting" if name in entry.knobs else "a number"
                raise InputError(f"row {line}, column {name!r} holds {row[name]!r}; write {wanted} there")
    columns: dict[str, Sequence[Value]] = {}
    for name in header:
        numbers = [_number(row[name]) for row in rows]
        if not any(map(math.isnan, numbers)):
            columns[name] = numbers
        elif name in entry.knobs:
            columns[name] = [row[name] for row in rows]
    return build_table(
        entry.name, entry.knobs, goals, columns, entry.context or _USUAL_CONTEXTS.get(entry.name)
    )


def _number(cell: str) -> float:
    """The cell's number, or NaN if it is not a finite number."""
    try:
        value = float(cell)
    except ValueError:
        return math.nan
    return value if math.isfinite(value) else math.nan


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
) -> TableEntrant:
    """Build the method `name`, as `entrant` does. With `all_columns`, ours see every measured column."""
    if name == AFRESH or is_ours(name):
        from validation.regret.tables.replay import Designed

        method, version = our_method(name, Designed, policy, aim, warn, priors)
        return TableEntrant(name, method, Visibility(name != AFRESH, all_columns), f"{version} {all_columns}")
    if name == CHANCE:
        return TableEntrant(name, RandomRows, Visibility(), "")
    with peer_imports(name):
        if name == BOTORCH:
            from cbo_cli.benchmarks.peers.botorch_peer import BoTorchRows

            return TableEntrant(name, BoTorchRows, Visibility(), metadata.version("botorch"))
        from cbo_cli.benchmarks.peers.baybe_peer import BayBE, pooled

        version = f"{metadata.version('baybe')} {metadata.version('botorch')}"
        return TableEntrant(
            name, pooled if name == BAYBE_POOLED else BayBE, Visibility(name != BAYBE_AFRESH), version
        )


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
        return cache.run_path(TABLES, self.task, self.entrant, self.seed)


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


def gather_tables(jobs: Sequence[TableJob], cache: Cache) -> tuple[TableResult, ...]:
    """Collect the campaigns of a `plan_tables` into one result for each task."""
    runs: dict[TableTask, dict[str, tuple[Replay, ...]]] = {job.task: {} for job in jobs}
    for job in jobs:
        runs[job.task][job.entrant.name] = (*runs[job.task].get(job.entrant.name, ()), job.play(cache))
    seeds = tuple(dict.fromkeys(job.seed for job in jobs))
    return tuple(TableResult(task, seeds, pmap(by_method)) for task, by_method in runs.items())


def _replay(stored: Any) -> Replay:
    return Replay(tuple(map(int, stored["tried"])), tuple(map(float, stored["seconds"])))
