"""Reading xlsx workbooks. docs/workbooks.md gives the rules."""

import io
import warnings
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any
from zipfile import BadZipFile, ZipFile

from openpyxl import load_workbook
from openpyxl.formula.tokenizer import TokenizerError
from openpyxl.formula.translate import TranslatorError

from cbo_cli.logs.tables.objects import cell_text
from cbo_cli.logs.tables.table import (
    HEAD_ROWS,
    MAX_BYTES,
    Record,
    Table,
    check_size,
    count_names,
    cut_table,
    with_marks,
    without_totals,
)
from cbo_cli.logs.tables.xlsx.computed import clear_unfilled, find_summaries
from cbo_cli.logs.tables.xlsx.outline import Outline, read_outline
from cbo_cli.logs.tables.xlsx.package import Area, Grid, Package, address, set_text, text_at
from cbo_cli.logs.tables.xlsx.percents import Extents, PercentColumn, read_percents
from cbo_cli.logs.text import counted, fold, listed, quoted
from core.errors import InputError
from core.messages import Message

# What zipfile, the XML parser and openpyxl raise on a damaged workbook.
_DAMAGE = (
    BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    SyntaxError,
    LookupError,
    TypeError,
    ValueError,
    RuntimeError,
    TokenizerError,
    TranslatorError,
)


@dataclass(frozen=True)
class Sheet:
    """A worksheet that has been read: its table, and what appending to it must take into account.

    `member` names its XML file in the workbook's archive. `grid` has the text of its rows, without the
    summary rows, whose numbers are in `summaries`, and without formulas whose inputs are still blank.
    """

    table: Table
    member: str
    title: str
    grid: Grid
    summaries: Collection[int]
    outline: Outline
    percents: Mapping[int, PercentColumn]
    wanted: Collection[str]
    extents: Extents


def read_sheet(
    data: bytes,
    label: str,
    wanted: Collection[str],
    notices: list[str],
    extents: Extents | None = None,
    name: str | None = None,
    lookup: bool = False,
) -> Sheet:
    """Read the sheet with this `name`, or else the first that has most of the `wanted` names.

    `extents` show what percentages mean, and `lookup` is as for `read_table`.
    """
    with damage_reported(label), ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise InputError(f"{label} unpacks to more than {MAX_BYTES // 2**30} GiB. Save the log as CSV.")
        package = Package(archive, label)
        book = load_workbook(io.BytesIO(package.transitional(data)), read_only=True, data_only=True)
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        title = _likeliest(sheets, wanted, notices) if name is None else _named(sheets, name, label)
        tables = [table for each in sheets for table in package.tables(each)]

        def read(each: str) -> tuple[Grid, Outline]:
            defined = {**book.defined_names, **sheets[each].defined_names}
            names = {key.casefold(): definition.value for key, definition in defined.items()}
            return _grid(sheets[each]), read_outline(package, each, tables, names)

        member, (grid, outline) = package.sheet_member(title), read(title)
        summaries = _drop_summaries(grid, outline, wanted, notices)
        clear_unfilled(title, grid, outline, lambda each: read(each) if each in sheets else None, notices)
    _fill_merged(grid, outline.merged, notices)
    table = cut_table(label, _squared(grid), wanted, notices, lookup)
    _check_results(table, outline, summaries)
    stated = {fold(name): extent for name, extent in (extents or {}).items()}
    extents = {name: stated[fold(name)] for name in table.names if fold(name) in stated}
    if percents := read_percents(grid, table, outline, extents, notices):
        table = cut_table(label, _squared(grid), wanted, [], lookup)
    table = with_marks(table) if lookup else without_totals(with_marks(table), notices)
    return Sheet(table, member, title, grid, summaries, outline, percents, wanted, extents)


@contextmanager
def damage_reported(label: str) -> Iterator[None]:
    """Turn the errors that a damaged workbook causes into an `InputError`."""
    try:
        with warnings.catch_warnings():
            # openpyxl warns of styles and extensions that it could not write back; here it writes nothing.
            warnings.filterwarnings("ignore", module="openpyxl")
            yield
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{label} is not a readable workbook ({error}). Save it as .xlsx or CSV.") from error


def _named(sheets: Collection[str], name: str, label: str) -> str:
    """Return the title that the user means by `name`, regardless of case and spacing."""
    for title in (name, *sheets):
        if title in sheets and fold(title) == fold(name):
            return title
    raise InputError(f"{label} has no sheet {quoted(name)}. Give --sheet one of {listed(sheets)}.")


def _likeliest(sheets: Mapping[str, Any], wanted: Collection[str], notices: list[str]) -> str:
    fits = {title: _fit(sheet, wanted) for title, sheet in sheets.items()}
    title = max(fits, key=fits.__getitem__)
    if others := [other for other in sheets if other != title and fits[other][1]]:
        notices.append(
            Message(
                f"Read the sheet {quoted(title)}, and not {listed(others)}.",
                "For a log, --sheet chooses; for a related one, FILE#SHEET.",
            )
        )
    return title


def _fit(sheet: Any, wanted: Collection[str]) -> tuple[int, bool, bool]:
    """Score a sheet by the `wanted` names it has, then by having content, then by being a visible table."""
    rows = [cells for _, cells in islice(_records(sheet), HEAD_ROWS) if any(cells)]
    names = max((count_names(cells, wanted) for cells in rows), default=0)
    return names, bool(rows), sheet.sheet_state == "visible" and any(len(cells) > 1 for cells in rows)


def _records(sheet: Any) -> Iterator[Record]:
    sheet.reset_dimensions()  # Some programs state a wrong extent, which would cut the table short.
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = list(map(_text, values))
        while cells and not cells[-1]:
            cells.pop()
        check_size(f"The sheet {quoted(sheet.title)}", line, 0)
        yield line, cells


def _text(value: object) -> str:
    """Return a cell's text. Google Sheets stores the whole number 1 as 1.0, where Excel stores 1."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    return cell_text(value)


def _grid(sheet: Any) -> Grid:
    return {line: cells for line, cells in _records(sheet) if cells}


def _drop_summaries(grid: Grid, outline: Outline, wanted: Collection[str], notices: list[str]) -> set[int]:
    rows = find_summaries(grid, outline, wanted)
    for row in rows:
        grid.pop(row, None)
    if rows:
        notices.append(
            f"Passed over {counted(len(rows), 'row')} as a summary of other rows (first: row {min(rows)})."
        )
    return rows


def _fill_merged(grid: Grid, merged: Iterable[Area], notices: list[str]) -> None:
    """Repeat a value that is merged down a column in each of its rows that holds anything else."""
    filled = {row for row, cells in grid.items() if any(cells)}
    columns = [area for area in merged if area.left == area.right and area.top < area.bottom]
    for area in columns:
        for row in filled.intersection(area.rows[1:]):
            set_text(grid, row, area.left, text_at(grid, area.top, area.left))
    if columns:
        notices.append("Cells merged down a column give their value to each of their rows.")


def _check_results(table: Table, outline: Outline, summaries: Collection[int]) -> None:
    """Refuse a formula without a saved result, unless it is in a title, a summary or an unnamed column."""
    for row, column in sorted(outline.unsaved):
        named = column <= len(table.names) and table.names[column - 1]
        if (
            row not in summaries
            and row >= table.header_line
            and (named or row == table.header_line or not table.names)
        ):
            raise InputError(
                f"{table.label}, cell {address(row, column)}: the formula has no saved result. Open the "
                "workbook in a spreadsheet program, recalculate it (in LibreOffice, Ctrl+Shift+F9) "
                "and save it."
            )


def _squared(grid: Grid) -> Iterator[Record]:
    """Yield the rows padded to one width, since a sheet does not store the blank cells that end a row."""
    width = max(map(len, grid.values()), default=0)
    return ((line, grid[line] + [""] * (width - len(grid[line]))) for line in sorted(grid))
