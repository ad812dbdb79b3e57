"""What was set in each row, and whether the row is finished, pending or failed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pyrsistent import PVector, pmap, pvector

from cbo_cli.logs.columns import Column
from cbo_cli.logs.roles.variables import INTERVENTION
from cbo_cli.logs.tables.table import Table
from cbo_cli.logs.text import counted, fold, listed, nearest, quoted, tidy
from core.belief.redundancy.settle import worked_out
from core.errors import InputError
from core.history import History
from core.problem import Knob, Problem, Setting, Value

# MERGED What was set in each row, and whether the row is finished, pending or failed.


Mask = NDArray[np.bool_]

_NOTHING_SET = ("", "-", "none", "nan", "na", "n/a", "observed", "observation", "observational")
_FAILED_NOTICE = "Counted {} as failed: such settings are not suggested again, and give no measurement"
# A blank target, which is pending, turns into NaN on its way through pandas.
_NAN_HINT = ". If a NaN target stands for a run still under way, write PENDING instead"
_REPEATED_NOTICE = (
    "Counted {} as pending, though a later row has a result for the same setting. If that is the same "
    "experiment, delete the pending row"
)


@dataclass(frozen=True)
class RowCounts:
    """Each data row counts once."""

    used: int
    pending: int
    failed: int
    skipped: int


def read_interventions(table: Table) -> dict[str, Mask]:
    """For each variable that the intervention column names, the rows in which it does."""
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


def gap_words(table: Table, name: str, column: Column) -> dict[str, Mask]:
    """The rows in which the column has no value, by what the cell says instead, in lower case."""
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
    times: NDArray | None = None,
    pending_rows: list[int] | None = None,
) -> tuple[History, RowCounts]:
    """`marks` are the rows in which the intervention column names each variable.

    The numbers of the pending rows are added to `pending_rows`.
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
    used = ~(unfinished | unrun | empty)
    lost = np.any([nowhere, *(claimed[name] & ~was_set[name] for name in names if name in claimed)], 0)
    remedy = "Fill in the intervention column, or use --designed, to count them as experiments"
    for rows, message in (
        (failed, _FAILED_NOTICE + _NAN_HINT * bool((failed & words.get("nan", nowhere)).any())),
        (_repeated_below(problem, columns, was_set, pending), _REPEATED_NOTICE),
        (unrun, f"Skipped {{}} with a PENDING or FAILED target but no knob set. {remedy}"),
        (empty, "Skipped {} with no value for any variable"),
        (lost & ~empty, "Found {} with a blank where a variable was set. Its value counts as unknown"),
    ):
        if rows.any():
            place = f"{counted(int(rows.sum()), 'row')} (first: row {table.lines[rows.argmax()]})"
            notices.append(f"{message.format(place)}.")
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
    )
    if pending_rows is not None:
        pending_rows += table.lines[pending].tolist()
    return history, RowCounts(*(int(rows.sum()) for rows in (used, pending, failed, unrun | empty)))


def _context(problem: Problem, columns: Mapping[str, Column], row: int) -> Setting:
    cells = {name: float(columns[name].values[row]) for name in problem.context if name in columns}
    return pmap(
        {
            name: columns[name].labels[int(value)] if columns[name].labels else value
            for name, value in cells.items()
            if not np.isnan(value)
        }
    )


def notice_blanks(history: History, notices: list[str]) -> None:
    blanks = np.isnan(history.values).sum(0)
    names = [name for name, count in zip(history.names, blanks, strict=True) if count]
    if names:
        where = listed(names) if len(names) <= 5 else f"{len(names)} columns"
        notices.append(
            f"No value in {counted(int(blanks.sum()), 'cell')} of {where}; the rest of each row is used."
        )


def _repeated_below(
    problem: Problem, columns: Mapping[str, Column], was_set: Mapping[str, Mask], pending: Mask
) -> Mask:
    """The pending rows whose setting has a result further down. They may be replicates, so they stay."""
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
            repeated[earlier] = True
    return repeated


def _split_names(cell: str, spellings: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """The names in a cell, which may themselves hold a |, and the pieces left over."""
    names: list[str] = []
    pieces: list[str] = []
    for piece in filter(tidy, cell.split("|", len(spellings))):
        pieces.append(piece)
        joined = "|".join(pieces)
        if name := spellings.get(tidy(joined)) or spellings.get(fold(joined)):
            names.append(name)
            pieces = []
    return names, pieces


def _stacked(columns: list[NDArray], rows: Mask) -> NDArray:
    stack = np.empty((int(rows.sum()), len(columns)), columns[0].dtype)
    for at, column in enumerate(columns):
        stack[:, at] = column[rows]
    return stack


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
    value = float(column.values[row])
    if column.labels:
        return column.labels[int(value)]
    if value in knob.choices:
        return knob.choices[knob.choices.index(value)]
    return int(value) if knob.integer and value.is_integer() else value


# MERGED The columns that cannot be knobs although none were named: those that come with or from the target.


_FEWEST_ROWS = 5
_AGREEMENT = 0.9


def waiting_columns(
    table: Table, target: str, columns: Mapping[str, Column], notices: list[str]
) -> list[str]:
    """Those that wait for a result as the target does."""
    waiting = [n for n in columns if n != target and "pending" in gap_words(table, n, columns[n])]
    if waiting:
        notices.append(f"Took {listed(waiting)} as measured, not set: some cells there read PENDING.")
    return waiting


def blank_with_target(target: str, columns: Mapping[str, Column], kept: Collection[str]) -> list[str]:
    """Those, other than `kept`, that lack a value in just the rows where the target does."""
    lacking = np.isnan(columns[target].values)
    return [n for n in columns if n not in (target, *kept) and _blank_just_where(columns[n].values, lacking)]


def gated_results(target: str, columns: Mapping[str, Column], kept: Collection[str]) -> dict[str, float]:
    """Those that were measured only once a yes-or-no target had come out one way, with that value of it.

    Whether such a column has a value gives the target away, so it would pass for a sure cause.
    """
    known = ~np.isnan(outcome := columns[target].values)
    if not np.isin(outcome[known], (0, 1)).all():
        return {}
    return {
        name: value
        for name in columns
        for value in (0, 1)
        if name not in (target, *kept)
        and _blank_just_where(columns[name].values[known], outcome[known] != value)
    }


def gated_cautions(target: str, gated: Mapping[str, float]) -> list[str]:
    return [
        f"Took {listed(name for name in gated if gated[name] == value)} for results, never knobs or causes: "
        f"such a column has values almost only where {quoted(target)} is {value}. If one can be set, name it "
        "as a knob."
        for value in sorted(set(gated.values()))
    ]


def _blank_just_where(values: NDArray, rows: NDArray) -> bool:
    blank = np.isnan(values)
    if min(rows.sum(), (~rows).sum()) < _FEWEST_ROWS:
        return False
    return bool(min(blank[rows].mean(), (~blank[~rows]).mean()) >= _AGREEMENT)


def derived_results(
    table: Table, target: str, columns: Mapping[str, Column], kept: Collection[str]
) -> dict[str, tuple[str, ...]]:
    """Those, other than `kept`, that were worked out from the target, with all that each comes from."""
    names = tuple(name for name in table.names if name in columns)
    if target not in names:
        return {}
    values = np.column_stack([columns[name].values for name in names])
    levels = pmap({name: columns[name].labels for name in names if columns[name].labels})
    history = History(names, values, np.zeros(values.shape, bool), levels)
    return {name: (target, *others) for name, others in worked_out(history, target, tuple(kept)).items()}


def derived_caution(name: str, sources: tuple[str, ...]) -> str:
    return (
        f"{quoted(name)} follows exactly from {listed(sources)}, so it is taken for a result: never a knob, "
        f"nor a cause of {quoted(sources[0])}. If it can be set, name it with --knob."
    )
