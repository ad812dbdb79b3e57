"""The protocol of the `tables` suite: the tables, the tasks on them, and the rows that a seed gives."""

import hashlib
import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from statistics import fmean
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray
from pyrsistent import PMap, pmap

from core.errors import InputError
from core.problem import Candidates, Descriptors, Goal, Knob, Value
from validation.regret.suites import OURS, is_ours, tuned_rules

Row = PMap[str, Value]
Goals = tuple[tuple[str, Goal], ...]

PROTOCOL_VERSION = 1  # Raise it when a change to the replay or to a peer makes stored runs stale.

TABLES = "tables"
FIRST_ROWS, BATCHES, BATCH_SIZE, EARLIER_ROWS, SEEDS = 6, 12, 2, 100, 20
FEWEST_SETTINGS = FIRST_ROWS + BATCHES * BATCH_SIZE  # of a table, and of a label that serves as a context
EARLIER_LABELS = 4  # In the `transfer` task, the earlier rows come from at most so many labels.
GUESSED_SHARE = 0.05  # A guess comes from a row in this share of the best rows, or of the worst.

BAYBE, BOTORCH, CHANCE = "baybe", "botorch", "random-rows"
# These are not given what the task offers: the earlier rows, the descriptors or the guess.
AFRESH, BAYBE_AFRESH = f"{OURS}-afresh", f"{BAYBE}-afresh"
SHUFFLED = f"{OURS}-shuffled"  # It is given the earlier results, or the descriptors, in a random order.
BAYBE_POOLED = f"{BAYBE}-pooled"  # It is given the earlier rows as one task, which is far quicker to fit.
TABLE_PEERS = (BAYBE, BOTORCH, CHANCE)
TABLE_METHODS = (OURS, AFRESH, SHUFFLED, BAYBE, BAYBE_POOLED, BAYBE_AFRESH, BOTORCH, CHANCE)

Kind = Literal["target", "pareto", "context", "transfer", "descriptors", "guess", "bad-guess"]
KINDS: tuple[Kind, ...] = get_args(Kind)


class Schedule(NamedTuple):
    """How a campaign of one kind goes: the random rows that come first, and the size of each batch."""

    first_rows: int
    batches: tuple[int, ...]
    entrants: tuple[str, ...]

    @property
    def rows_tried(self) -> tuple[int, ...]:
        """The numbers of rows after which the regret is taken."""
        return tuple(filter(None, accumulate(self.batches, initial=self.first_rows)))


_USUAL = (BATCH_SIZE,) * BATCHES
SCHEDULES: PMap[str, Schedule] = pmap(
    {
        "target": Schedule(FIRST_ROWS, _USUAL, (OURS, *TABLE_PEERS)),
        "pareto": Schedule(FIRST_ROWS, _USUAL, (OURS, BAYBE, CHANCE)),
        "context": Schedule(FIRST_ROWS, _USUAL, (OURS, AFRESH, BAYBE, BAYBE_POOLED, BAYBE_AFRESH, CHANCE)),
        "transfer": Schedule(0, _USUAL[:6], (OURS, AFRESH, SHUFFLED, BAYBE, BAYBE_POOLED, CHANCE)),
        "descriptors": Schedule(FIRST_ROWS, _USUAL, (OURS, AFRESH, SHUFFLED, BAYBE, BAYBE_AFRESH, CHANCE)),
        "guess": Schedule(0, _USUAL[:5], (OURS, AFRESH, CHANCE)),
        "bad-guess": Schedule(0, _USUAL[:5] + (3,) * 10, (OURS, AFRESH)),
    }
)


@dataclass(frozen=True, eq=False)
class MeasuredTable:
    """A table of real experiments, with one row for each setting.

    `goals` starts with the target. A knob's choices are the values in its column. `context` names a
    categorical knob that can also be treated as given, such as the substrate. Tables of one `family` may
    share a rig or a paper, so they are held out of a fit together.
    """

    name: str
    knobs: tuple[Knob, ...]
    goals: Goals
    rows: tuple[Row, ...]
    context: str | None = None
    descriptors: tuple[Descriptors, ...] = ()
    family: str = ""

    @cached_property
    def settings(self) -> tuple[Row, ...]:
        """The rows without their results."""
        return tuple(pmap({knob.name: row[knob.name] for knob in self.knobs}) for row in self.rows)

    @cached_property
    def candidates(self) -> Candidates:
        """The settings as one array, with the knobs in order and each label as its place in the choices."""
        return Candidates.of_columns(
            {knob.name: [row[knob.name] for row in self.rows] for knob in self.knobs}
        )

    @cached_property
    def merits(self) -> NDArray:
        """The objectives, `[row, objective]`, signed so that higher is better."""
        signs = [1 if goal == "maximize" else -1 for _, goal in self.goals]
        return np.array([[row[name] for name, _ in self.goals] for row in self.rows], float) * signs

    @cached_property
    def contents(self) -> str:
        """Every cell, as text."""
        return repr([sorted(row.items()) for row in self.rows])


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
    """A search of a table. `kind` says for what, and what the searcher knows beforehand."""

    table: MeasuredTable
    kind: Kind

    @property
    def name(self) -> str:
        return self.table.name if self.kind == "target" else f"{self.table.name} ({self.kind})"

    @property
    def schedule(self) -> Schedule:
        return SCHEDULES[self.kind]

    @property
    def goals(self) -> Goals:
        return self.table.goals if self.kind == "pareto" else self.table.goals[:1]

    @property
    def context(self) -> Knob | None:
        name = self.table.context if self.kind in ("context", "transfer") else None
        return next((knob for knob in self.table.knobs if knob.name == name), None)

    @property
    def knobs(self) -> tuple[Knob, ...]:
        return tuple(knob for knob in self.table.knobs if knob != self.context)

    @property
    def descriptors(self) -> tuple[Descriptors, ...]:
        return self.table.descriptors if self.kind == "descriptors" else ()

    @property
    def recommends(self) -> bool:
        """Whether the campaign ends with a recommendation, which may be any row."""
        return self.kind == "bad-guess"

    @cached_property
    def plain(self) -> "TableTask":
        """The task on which a method that starts afresh plays the very same campaigns."""
        return TableTask(self.table, "target") if self.kind == "descriptors" else self

    @cached_property
    def fingerprint(self) -> str:
        """A digest of everything that decides what a method meets, by which its campaigns are cached."""
        protocol: tuple[object, ...] = (PROTOCOL_VERSION, FIRST_ROWS, BATCHES, BATCH_SIZE, EARLIER_ROWS)
        if self.kind not in ("target", "pareto", "context"):
            described = [table.digest for table in self.descriptors]
            protocol += (self.schedule.batches, EARLIER_LABELS, GUESSED_SHARE, described)
        roles = ([knob.name for knob in self.knobs], self.goals, self.context and self.context.name)
        return hashlib.sha256(f"({protocol!r}, {roles!r}, {self.table.contents})".encode()).hexdigest()[:16]

    @property
    def usual_methods(self) -> tuple[str, ...]:
        rules = tuned_rules(TABLES) if self.kind == "target" else ()
        return tuple(dict.fromkeys((*self.schedule.entrants, *rules)))

    def admits(self, method: str) -> bool:
        return is_ours(method) or method in self.schedule.entrants

    @cached_property
    def _labels(self) -> NDArray:
        """The context of each row, as its place among the labels. All are 0 where there is no context."""
        if self.context is None:
            return np.zeros(len(self.table.rows), int)
        return self.table.candidates.values[:, self.table.knobs.index(self.context)].astype(int)

    @cached_property
    def _large_labels(self) -> list[int]:
        return np.flatnonzero(np.bincount(self._labels) >= FEWEST_SETTINGS).tolist()

    @cached_property
    def _new_labels(self) -> list[int]:
        """The labels that take turns as the new context: those with enough rows, and something to gain."""
        within = {label: self.table.merits[self._labels == label, 0] for label in self._large_labels}
        return [label for label, merits in within.items() if merits.max() > np.median(merits)]

    @cached_property
    def objection(self) -> str | None:
        """Why the table is too small or too flat for this task, if it is."""
        sizes, target = np.bincount(self._labels), self.goals[0][0]
        where = f" for a label of {self.context.name!r}" if self.context else ""
        needed = 2 * self.schedule.rows_tried[-1] if self.recommends else FEWEST_SETTINGS
        if (size := sizes.min() if self.kind == "context" else sizes.max()) < needed:
            return f"it needs {needed} settings, and there are only {size}{where}"
        if len(self._new_labels) < (len(sizes) if self.kind == "context" else 1):
            return f"the median of {target!r}{where} is also its best, so there is nothing to gain"
        if self.context and sizes[self._large_labels].sum() - sizes[self._new_labels].max() < EARLIER_ROWS:
            return f"it needs {EARLIER_ROWS} earlier rows beside those{where}"
        return None

    def generator(self, seed: int, *purpose: int) -> np.random.Generator:
        return np.random.default_rng((zlib.crc32(self.table.name.encode()), seed, *purpose))

    def order(self, seed: int) -> tuple[NDArray, NDArray]:
        """Return the numbers of the candidate rows, and of the earlier rows from other contexts.

        The candidates are shuffled, so that a method which breaks ties by position gains nothing from the
        file's order. Every method starts with the schedule's first rows of them.
        """
        generator = self.generator(seed)
        rows = generator.permutation(len(self.table.rows))
        if self.context is None:
            return rows, rows[:0]
        new, labels = self._new_labels[seed % len(self._new_labels)], self._labels[rows]
        others = [label for label in self._large_labels if label != new]
        if self.kind == "transfer":
            others = generator.permutation(others)[:EARLIER_LABELS].tolist()
        return rows[labels == new], rows[np.isin(labels, others)][:EARLIER_ROWS]

    def deal(self, seed: int) -> tuple[tuple[Row, ...], tuple[Row, ...]]:
        """Return the rows that `order` numbers."""
        candidates, earlier = (tuple(self.table.rows[at] for at in rows) for rows in self.order(seed))
        return candidates, earlier

    def guessed_knobs(self, seed: int) -> tuple[Knob, ...]:
        """The knobs, of which a random half have a guess if the task is about guesses.

        The guesses are the values of one random row among the best, or for a bad guess among the worst.
        """
        if self.kind not in ("guess", "bad-guess"):
            return self.knobs
        generator, (rows, _) = self.generator(seed, 1), self.order(seed)
        guessed = generator.permutation(len(self.knobs))[: math.ceil(len(self.knobs) / 2)]
        merits = self.table.merits[rows, 0] * (1 if self.kind == "guess" else -1)
        extreme = rows[np.argsort(-merits, kind="stable")][: math.ceil(GUESSED_SHARE * len(rows))]
        row = self.table.rows[generator.choice(extreme)]
        return tuple(
            replace(knob, guess=row[knob.name]) if at in guessed else knob
            for at, knob in enumerate(self.knobs)
        )


def table_tasks(table: MeasuredTable) -> tuple[TableTask, ...]:
    """The tasks for which a table has the columns. Those with an `objection` cannot be played."""
    needs = {
        "pareto": table.goals[1:],
        "context": table.context,
        "transfer": table.context,
        "descriptors": table.descriptors,
    }
    return tuple(TableTask(table, kind) for kind in KINDS if needs.get(kind, True))
