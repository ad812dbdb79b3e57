"""Appending rows to a log in the file's own format, leaving the existing cells unchanged."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path

from pyrsistent import pmap

from cbo_cli.logs.roles.knobs import Flags, stated_extents
from cbo_cli.logs.roles.variables import INTERVENTION, adopt_names, names_used
from cbo_cli.logs.roles.wells import column_for
from cbo_cli.logs.spelling import FAILED, PENDING, Beyond, Style, column_style
from cbo_cli.logs.tables import delimited
from cbo_cli.logs.tables.sources import delimited_table, is_workbook, refuse_sheet
from cbo_cli.logs.tables.table import MAX_BYTES, Table, check_size
from cbo_cli.logs.text import counted, guard, listed
from cbo_cli.storage.files import check_writable, exclusive, read_bytes, write_atomically
from core.problem import Problem, Setting, Value

Row = Mapping[str, Value]
# What tells new rows apart: a value for each of them, under the kind `WELL` or `REPLICATE`.
Labels = Mapping[str, Sequence[Value]]
_NO_LABELS: Labels = pmap()


@contextmanager
def appending(
    path: Path | str, spec: Problem | Flags, encoding: str | None = None, sheet: str | None = None
) -> Iterator["LogWriter"]:
    """Lock the log against other commands, and yield a writer for it.

    Read the log inside the block, so that no row that another command added is missed.
    """
    check_writable(Path(path))
    with exclusive(Path(path)):
        yield LogWriter(Path(path), spec, encoding, sheet)


@dataclass(frozen=True)
class _Layout:
    """A parsed delimited file: its table, its dialect, and how each column writes its numbers."""

    table: Table
    dialect: delimited.Dialect
    styles: tuple[Style, ...]


class LogWriter:
    """Appends rows to one log.

    Each method saves all of its rows or none, and returns notices of any other change, such as a new column.
    """

    def __init__(
        self, path: Path, spec: Problem | Flags, encoding: str | None = None, sheet: str | None = None
    ) -> None:
        self._path = path
        self._spec = spec
        self._encoding = encoding
        self._sheet = sheet
        self._last: tuple[bytes, _Layout] | None = None
        if sheet is not None:
            self._read()  # A wrong name must not come to light only after an experiment has been paid for.

    def add_pending(
        self, settings: Sequence[Setting], context: Row | None = None, labels: Labels = _NO_LABELS
    ) -> tuple[str, ...]:
        """Append a row for each setting, with PENDING as its target."""
        pending = {**(context or {}), self._spec.target: PENDING}
        return self._add([(setting, pending) for setting in settings], labels)

    def add_measurement(self, setting: Setting, outcome: Row) -> tuple[str, ...]:
        """Append a finished run. An empty setting makes it an observation."""
        return self._add([(setting, outcome)])

    def add_failure(self, setting: Setting, others: Row | None = None) -> tuple[str, ...]:
        """Append a run that failed, with FAILED as its target, and any `others`, such as its context."""
        return self._add([(setting, {**(others or {}), self._spec.target: FAILED})])

    def _add(self, entries: Sequence[tuple[Setting, Row]], labels: Labels = _NO_LABELS) -> tuple[str, ...]:
        if not entries:
            return ()
        rows = [
            {name: _plain(value) for name, value in {**setting, **outcome, **setting}.items()}
            | {INTERVENTION: "|".join(setting)}
            for setting, outcome in entries
        ]
        data, workbook = self._read()
        notices: list[str] = []
        data, table, added = (
            self._to_workbook(data, rows, labels, notices)
            if workbook
            else self._to_delimited(data, rows, labels)
        )
        lost = write_atomically(self._path, data)
        if added and table.names:
            meaning = " Earlier rows are empty there, so they stay observations." * (INTERVENTION in added)
            notices.append(
                f"Added {counted(len(added), 'column')} to {self._path}: {listed(added)}.{meaning}"
            )
        return tuple(dict.fromkeys((*notices, *lost)))

    def _read(self) -> tuple[bytes, bool]:
        """Return the log's content, or else that of an empty log, and whether it is a workbook."""
        data = read_bytes(self._path, MAX_BYTES) if self._path.exists() else b""
        if not data and self._path.suffix.lower() == ".xlsx":
            from cbo_cli.logs.tables.workbook_edit import blank_workbook

            data = blank_workbook(self._sheet)
        if not (workbook := is_workbook(data, str(self._path))):
            refuse_sheet(self._sheet, str(self._path))
        return data, workbook

    def _to_workbook(
        self, data: bytes, rows: list[dict[str, Value]], labels: Labels, notices: list[str]
    ) -> tuple[bytes, Table, list[str]]:
        # Imported here, so that appending to a CSV file does not wait for openpyxl.
        from cbo_cli.logs.tables.workbook import read_sheet
        from cbo_cli.logs.tables.workbook_edit import extend_sheet

        extents = stated_extents(self._spec)
        sheet = read_sheet(data, str(self._path), self._wanted(rows), [], extents, self._sheet)
        added, cells = self._arranged(sheet.table, rows, labels)
        styles = [
            Style() if at in sheet.percents else style for at, style in enumerate(_styles(sheet.table), 1)
        ]
        styles += [Style()] * len(added)
        cells = [[_stored(value, style) for value, style in zip(row, styles, strict=True)] for row in cells]
        data = extend_sheet(data, sheet, added if sheet.table.names else (), cells, notices)
        return data, sheet.table, added

    def _to_delimited(
        self, data: bytes, rows: list[dict[str, Value]], labels: Labels
    ) -> tuple[bytes, Table, list[str]]:
        layout = self._last[1] if self._last and self._last[0] == data else self._layout(data, rows)
        table = layout.table
        added, cells = self._arranged(table, rows, labels)
        styles = layout.styles + (Style(mark=max(table.marks, default=".")),) * len(added)
        lines = [[_text(*pair, table.marks) for pair in zip(row, styles, strict=True)] for row in cells]
        data = delimited.extend(
            data, layout.dialect, table, list(map(guard, added if table.names else ())), lines
        )
        # Keep the layout: parsing the log again for each measurement would take quadratic time.
        self._last = None if added else (data, layout)
        return data, table, added

    def _layout(self, data: bytes, rows: Sequence[Row]) -> _Layout:
        label, wanted = str(self._path), self._wanted(rows)
        dialect = delimited.sniff(data, label, wanted, self._encoding)
        if not data:
            dialect = replace(dialect, delimiter="\t" if self._path.suffix.lower() == ".tsv" else ",")
        table = delimited_table(label, delimited.read_records(data, dialect, label), dialect, wanted, [])
        return _Layout(table, dialect, _styles(table))

    def _wanted(self, rows: Sequence[Row]) -> list[str]:
        """Return the columns that the log must have, in the order that a new log gives them."""
        known = names_used(self._spec) if isinstance(self._spec, Problem) else ()
        given = (name for row in rows for name in row)
        names = dict.fromkeys((*known, *given))
        return [*(name for name in names if name not in (self._spec.target, INTERVENTION)), self._spec.target]

    def _arranged(
        self, table: Table, rows: Sequence[Row], labels: Labels
    ) -> tuple[list[str], list[list[Value]]]:
        """Return the names of the columns to add, and the cells of `rows` in the file's column order.

        If the file is still empty, the cells begin with a header row.
        """
        wanted = self._wanted(rows)
        ignored = self._spec.ignore if isinstance(self._spec, Problem) else ()
        table = adopt_names(table, wanted, ignored, [])
        present, columns = table.names, {column_for(kind, table, wanted): labels[kind] for kind in labels}
        rows = [
            {**row, **{name: cells[at] for name, cells in columns.items()}} for at, row in enumerate(rows)
        ]
        wanted = [*columns, *wanted]
        if not self._spec.designed and (not present or any(row[INTERVENTION] for row in rows)):
            wanted.append(INTERVENTION)
        added = [name for name in wanted if name not in present]
        names: list[Value] = [*present, *added]
        check_size(f"{table.label} with the new rows", len(table) + len(rows), len(names))
        cells = [[row.get(str(name), "") for name in names] for row in rows]
        return added, cells if present else [names, *cells]


def _styles(table: Table) -> tuple[Style, ...]:
    return tuple(column_style(table.sample(index), table.marks) for index in range(len(table.names)))


def _plain(value: Value) -> Value:
    """Convert a NumPy number to Python's, whose `repr` is exact. NaN and infinity become the text NaN."""
    if isinstance(value, str):
        return value
    if isinstance(value, Integral):
        return int(value)
    return float(value) if math.isfinite(value) else "NaN"


def _stored(value: Value, style: Style) -> Value:
    """Return the value for a workbook's cell: a number, unless its column writes numbers as text."""
    if isinstance(value, Beyond):
        return _limit_text(value, style, frozenset())
    return value if isinstance(value, str) or style == Style() else style.write(value, frozenset("."))


def _text(value: Value, style: Style, marks: frozenset[str]) -> str:
    if isinstance(value, Beyond):
        return _limit_text(value, style, marks)
    return guard(value) if isinstance(value, str) else style.write(value, marks)


def _limit_text(value: Beyond, style: Style, marks: frozenset[str]) -> str:
    """Write a value such as <0.05 with its column's decimal mark and unit."""
    if value.limit is None or value[1:].isdigit():
        return str(value)
    return "<>"[value.side > 0] + style.write(value.limit, marks)
