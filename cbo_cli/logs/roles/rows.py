"""Building the history: what was set in each row, and whether the row is finished, pending or failed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pyrsistent import PVector, pmap, pvector

from cbo_cli.logs.columns import Column
from cbo_cli.logs.roles.variables import INTERVENTION
from cbo_cli.logs.roles.wells import run_labels
from cbo_cli.logs.tables.table import Table
from cbo_cli.logs.text import counted, fold, listed, nearest, quoted, tidy
from core.errors import InputError
from core.history import History
from core.messages import Message
from core.problem import Knob, Problem, Setting, Value

Mask = NDArray[np.bool_]

_NOTHING_SET = ("", "-", "none", "nan", "na", "n/a", "observed", "observation", "observational")
_FAILED_NOTICE = "Counted {} as failed: they give no target, and lower the chance of success"
# A blank target, which is pending, turns into NaN on its way through pandas.
_NAN_HINT = ". If a NaN target stands for a run still under way, write PENDING instead"
_REPEATED_NOTICE = (
    "Counted {} as pending, though a later row has a result for the same setting. If that is the same "
    "experiment, delete the pending row"
)


@dataclass(frozen=True)
class RowCounts:
    """How many of a log's data rows were used, pending, failed or skipped. Each row counts once."""

    used: int
    pending: int
    failed: int
    skipped: int


def read_interventions(table: Table) -> dict[str, Mask]:
    """Map each variable that the intervention column names to a mask of the rows in which it was set."""
    if INTERVENTION not in table.names:
        return {}
    index = table.names.index(INTERVENTION)
    cells = table.cells(index)
    codes = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
    spellings = {spelling(name): name for spelling in (fold, tidy) for name in table.names if name}
    naming: dict[str, list[int]] = {}
    for cell, code in codes.items():
        names, unknown = _split_names(cell, spellings)
        if unknown and fold(cell) not in _NOTHING_SET:
            raise InputError(
                f"{table.place(cells.index(cell), index)}: there is no column {quoted(unknown[0])}. "
                "List the variables that were set, joined by |, or leave the cell empty. "
                f"{nearest(unknown[0], table.names)}"
            )
        for name in names:
            naming.setdefault(name, []).append(code)
    rows = np.fromiter(map(codes.__getitem__, cells), int, len(cells))
    return {name: np.isin(rows, found) for name, found in naming.items()}


def _split_names(cell: str, spellings: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """Split a cell at | into the column names that it lists, and the pieces that match no name.

    A name may itself contain a |.
    """
    names: list[str] = []
    pieces: list[str] = []
    for piece in filter(tidy, cell.split("|", len(spellings))):
        pieces.append(piece)
        joined = "|".join(pieces)
        if name := spellings.get(tidy(joined)) or spellings.get(fold(joined)):
            names.append(name)
            pieces = []
    return names, pieces


def gap_words(table: Table, name: str, column: Column) -> dict[str, Mask]:
    """Group a column's missing values by what the cell says instead, such as "pending", as masks of rows."""
    gaps = np.flatnonzero(np.isnan(column.values))
    if not gaps.size or name not in table.names:
        return {"": np.isnan(column.values)}
    cells = table.texts(table.names.index(name))
    folded = {cell: fold(cell) for cell in {cells[row] for row in gaps}}
    words = {word: np.zeros(len(table), bool) for word in folded.values()}
    for row in gaps:
        words[folded[cells[row]]][row] = True
    return words


def build_history(
    table: Table,
    problem: Problem,
    columns: Mapping[str, Column],
    marks: Mapping[str, Mask],
    notices: list[str],
    times: NDArray | None,
) -> tuple[History, RowCounts, tuple[int, ...]]:
    """Return the history, the counts of rows, and the row number of each pending experiment.

    `marks` is the result of `read_interventions`, and `times` that of `read_order`.
    """
    names = tuple(sorted(columns, key=lambda name: (name.casefold(), name)))
    nowhere = np.zeros(len(table), bool)
    claimed = {**marks, **dict.fromkeys(problem.knob_names if problem.designed else (), ~nowhere)}
    was_set = {name: claimed.get(name, nowhere) & ~np.isnan(columns[name].values) for name in names}
    words = gap_words(table, problem.target, columns[problem.target])
    unfinished = np.isnan(columns[problem.target].values) & np.any(
        [was_set[n] for n in problem.knob_names], 0
    )
    pending = unfinished & (words.get("", nowhere) | words.get("pending", nowhere))
    failed = unfinished & ~pending
    unrun = ~unfinished & (words.get("pending", nowhere) | words.get("failed", nowhere))
    empty = ~unrun & np.all([np.isnan(column.values) for column in columns.values()], 0)
    finished = ~(unfinished | unrun | empty)

    def measures(among: Iterable[str]) -> Mask:
        return np.any([nowhere, *(~np.isnan(columns[n].values) & ~was_set[n] for n in among)], 0)

    # A row without a target stays pending or failed, but what it did measure counts.
    used = finished | pending & measures(name for name in problem.outputs if name in columns)
    used |= failed & measures(name for name in names if name not in problem.context)
    lost = np.any([nowhere, *(claimed[name] & ~was_set[name] for name in names if name in claimed)], 0)
    labels = run_labels(table, names)
    remedy = "Fill in the intervention column, or use --designed, to count them as experiments."
    for rows, message in (
        (failed, _FAILED_NOTICE + _NAN_HINT * bool((failed & words.get("nan", nowhere)).any())),
        (_repeated_below(problem, columns, was_set, pending, labels), _REPEATED_NOTICE),
        (unrun, "Skipped {} with a PENDING or FAILED target but no knob set"),
        (empty, "Skipped {} with no value for any variable"),
        (lost & ~empty, "Found {} with a blank where a variable was set. Its value counts as unknown"),
    ):
        if rows.any():
            place = f"{counted(int(rows.sum()), 'row')} (first: row {table.lines[rows.argmax()]})"
            notices.append(Message(f"{message.format(place)}.", remedy if rows is unrun else ""))
    history = History(
        names,
        _stacked([columns[name].values for name in names], used),
        _stacked([was_set[name] for name in names], used),
        pmap({name: column.labels for name, column in columns.items() if column.labels}),
        _settings(problem, columns, was_set, pending),
        _settings(problem, columns, was_set, failed),
        times=None if times is None else times[used],
        row_numbers=table.lines[used],
        row_word=table.row_word,
        failed_contexts=pmap(
            dict(enumerate(_context(problem, columns, row) for row in np.flatnonzero(failed).tolist()))
        ),
        errors=_stacked_if_any([columns[name].errors for name in names], used),
        sides=_stacked_if_any([columns[name].sides for name in names], used),
        failed_rows=frozenset(np.flatnonzero(failed[used]).tolist()),
        run_labels=None if labels is None else labels[used],
    )
    counts = RowCounts(*(int(rows.sum()) for rows in (finished, pending, failed, unrun | empty)))
    return history, counts, tuple(table.lines[pending].tolist())


def notice_blanks(history: History, notices: list[str]) -> None:
    """Tell the user how many cells of the used rows have no value."""
    blanks = np.delete(np.isnan(history.values), list(history.failed_rows), axis=0).sum(0)
    names = [name for name, count in zip(history.names, blanks, strict=True) if count]
    if names:
        where = listed(names) if len(names) <= 5 else f"{len(names)} columns"
        notices.append(
            f"No value in {counted(int(blanks.sum()), 'cell')} of {where}; the rest of each row is used."
        )


def _context(problem: Problem, columns: Mapping[str, Column], row: int) -> Setting:
    cells = {name: float(columns[name].values[row]) for name in problem.context if name in columns}
    return pmap(
        {
            name: columns[name].labels[int(value)] if columns[name].labels else value
            for name, value in cells.items()
            if not np.isnan(value)
        }
    )


def _repeated_below(
    problem: Problem,
    columns: Mapping[str, Column],
    was_set: Mapping[str, Mask],
    pending: Mask,
    labels: NDArray | None,
) -> Mask:
    """Mark the pending rows whose setting has a result further down, unless that has another well.

    They stay pending, as possible replicates.
    """
    measured = ~np.isnan(columns[problem.target].values)
    rows = pending | (measured & np.logical_or.accumulate(pending))
    settings = np.column_stack(
        [np.where(was_set[name][rows], columns[name].values[rows], np.nan) for name in problem.knob_names]
    )
    waiting: dict[bytes, list[int]] = {}
    repeated = np.zeros_like(pending)
    for row, setting in zip(np.flatnonzero(rows).tolist(), settings, strict=True):
        if pending[row]:
            waiting.setdefault(setting.tobytes(), []).append(row)
        elif earlier := waiting.pop(setting.tobytes(), None):
            repeated[earlier] = labels is None or not labels[row] or labels[earlier] == labels[row]
    return repeated


def _stacked(columns: list[NDArray], rows: Mask) -> NDArray:
    stack = np.empty((int(rows.sum()), len(columns)), columns[0].dtype)
    for at, column in enumerate(columns):
        stack[:, at] = column[rows]
    return stack


def _stacked_if_any(columns: list[NDArray | None], rows: Mask) -> NDArray | None:
    """Stack the columns, with zeros for each that is None, unless all are."""
    given = next((column for column in columns if column is not None), None)
    if given is None:
        return None
    return _stacked([np.zeros_like(given) if column is None else column for column in columns], rows)


def _settings(
    problem: Problem, columns: Mapping[str, Column], was_set: Mapping[str, Mask], rows: Mask
) -> PVector[Setting]:
    return pvector(
        {
            knob.name: _decoded(knob, columns[knob.name], row)
            for knob in problem.knobs
            if was_set[knob.name][row]
        }
        for row in np.flatnonzero(rows).tolist()
    )


def _decoded(knob: Knob, column: Column, row: int) -> Value:
    """Return a knob's value in one row as the user would write it: a label, a choice or a number."""
    value = float(column.values[row])
    if column.labels:
        return column.labels[int(value)]
    if value in knob.choices:
        return knob.choices[knob.choices.index(value)]
    return int(value) if knob.integer and value.is_integer() else value
