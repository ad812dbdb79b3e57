"""The protocol of the `tables` suite: the tables, the tasks on them, and the rows that a seed gives."""

import hashlib
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Literal

import numpy as np
from pyrsistent import PMap, pmap

from core.errors import InputError
from core.problem import Goal, Knob, Value
from validation.regret.suites import OURS, is_ours, tuned_rules

Row = PMap[str, Value]
Goals = tuple[tuple[str, Goal], ...]

PROTOCOL_VERSION = 1  # Raise it when a change to the replay or to a peer makes stored runs stale.

TABLES = "tables"
FIRST_ROWS, BATCHES, BATCH_SIZE, EARLIER_ROWS, SEEDS = 6, 12, 2, 100, 20
BUDGET = FIRST_ROWS + BATCHES * BATCH_SIZE

BAYBE, BOTORCH, CHANCE = "baybe", "botorch", "random-rows"
AFRESH, BAYBE_AFRESH = f"{OURS}-afresh", f"{BAYBE}-afresh"  # These are not given the earlier rows.
BAYBE_POOLED = f"{BAYBE}-pooled"  # It is given them as one task, which is far quicker to fit.
TABLE_PEERS = (BAYBE, BOTORCH, CHANCE)
TABLE_METHODS = (OURS, AFRESH, BAYBE, BAYBE_POOLED, BAYBE_AFRESH, BOTORCH, CHANCE)

Kind = Literal["target", "pareto", "context"]
KINDS: tuple[Kind, ...] = ("target", "pareto", "context")
_ENTRANTS = pmap(
    {
        "target": (OURS, *TABLE_PEERS),
        "pareto": (OURS, BAYBE, CHANCE),
        "context": (OURS, AFRESH, BAYBE, BAYBE_POOLED, BAYBE_AFRESH, CHANCE),
    }
)


@dataclass(frozen=True, eq=False)
class MeasuredTable:
    """A table of real experiments, with one row for each setting.

    `goals` starts with the target. A knob's choices are the values in its column. `context` names a
    categorical knob that can also be treated as given, such as the substrate.
    """

    name: str
    knobs: tuple[Knob, ...]
    goals: Goals
    rows: tuple[Row, ...]
    context: str | None = None


def build_table(
    name: str,
    knobs: Sequence[str],
    goals: Goals,
    columns: Mapping[str, Sequence[Value]],
    context: str | None = None,
) -> MeasuredTable:
    """Build a table from its columns, averaging rows that repeat a setting. Only knobs may hold text."""
    repeats: dict[tuple[Value, ...], list[int]] = {}
    for number, setting in enumerate(zip(*(columns[knob] for knob in knobs), strict=True)):
        repeats.setdefault(setting, []).append(number)
    measured = [column for column in columns if column not in knobs]
    rows = tuple(
        pmap(
            dict(zip(knobs, setting, strict=True))
            | {column: fmean(float(columns[column][number]) for number in numbers) for column in measured}
        )
        for setting, numbers in sorted(repeats.items())
    )
    for column in (*knobs, *dict(goals)):
        if len({row[column] for row in rows}) < 2:
            raise InputError(f"{column!r} never varies; leave it out of the index")
    built = {knob: Knob(knob, choices=tuple(sorted(set(columns[knob])))) for knob in knobs}
    if context is not None and not (context in built and built[context].categorical):
        raise InputError(f"the context {context!r} must be a knob that holds labels; correct the index")
    return MeasuredTable(name, tuple(built.values()), goals, rows, context)


@dataclass(frozen=True, eq=False)
class TableTask:
    """A search of a table: for its best target, for its Pareto front, or within a new context."""

    table: MeasuredTable
    kind: Kind

    @property
    def name(self) -> str:
        return self.table.name if self.kind == "target" else f"{self.table.name} ({self.kind})"

    @property
    def goals(self) -> Goals:
        return self.table.goals if self.kind == "pareto" else self.table.goals[:1]

    @property
    def context(self) -> Knob | None:
        name = self.table.context if self.kind == "context" else None
        return next((knob for knob in self.table.knobs if knob.name == name), None)

    @property
    def knobs(self) -> tuple[Knob, ...]:
        return tuple(knob for knob in self.table.knobs if knob != self.context)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of everything that decides what a method meets, by which its campaigns are cached."""
        protocol = (PROTOCOL_VERSION, FIRST_ROWS, BATCHES, BATCH_SIZE, EARLIER_ROWS)
        roles = ([knob.name for knob in self.knobs], self.goals, self.context and self.context.name)
        rows = [sorted(row.items()) for row in self.table.rows]
        return hashlib.sha256(repr((protocol, roles, rows)).encode()).hexdigest()[:16]

    @property
    def usual_methods(self) -> tuple[str, ...]:
        return tuple(
            dict.fromkeys((*_ENTRANTS[self.kind], *(tuned_rules(TABLES) if self.kind == "target" else ())))
        )

    def admits(self, method: str) -> bool:
        return is_ours(method) or method in _ENTRANTS[self.kind]

    def deal(self, seed: int) -> tuple[tuple[Row, ...], tuple[Row, ...]]:
        """Return the candidate rows, and the earlier rows from other contexts.

        The candidates are shuffled, so that a method which breaks ties by position gains nothing from the
        file's order. Every method starts with the first `FIRST_ROWS` of them.
        """
        order = np.random.default_rng((zlib.crc32(self.table.name.encode()), seed))
        rows = tuple(self.table.rows[index] for index in order.permutation(len(self.table.rows)))
        if self.context is None:
            return rows, ()
        name, label = self.context.name, self.context.choices[seed % len(self.context.choices)]
        others = tuple(row for row in rows if row[name] != label)
        return tuple(row for row in rows if row[name] == label), others[:EARLIER_ROWS]


def table_tasks(table: MeasuredTable) -> Iterator[TableTask]:
    """Every task that a table allows."""
    allowed = (True, len(table.goals) > 1, table.context is not None)
    for task in (TableTask(table, kind) for kind, allows in zip(KINDS, allowed, strict=True) if allows):
        for seed in range(len(task.context.choices) if task.context else 1):
            _check_deal(task, *task.deal(seed))
        yield task


def _check_deal(task: TableTask, rows: tuple[Row, ...], earlier: tuple[Row, ...]) -> None:
    where = f" with {task.context.name} {rows[0][task.context.name]!r}" if task.context else ""
    if len(rows) < BUDGET:
        raise InputError(f"a campaign tries {BUDGET} settings, and there are only {len(rows)}{where}")
    if task.context and len(earlier) < EARLIER_ROWS:
        raise InputError(f"{EARLIER_ROWS} earlier rows are needed beside those{where}; drop the context")
    target, goal = task.goals[0]
    values = np.array([row[target] for row in rows], float)
    if np.median(values) == (values.max() if goal == "maximize" else values.min()):
        raise InputError(f"the median of {target!r}{where} is also its best, so there is nothing to gain")
