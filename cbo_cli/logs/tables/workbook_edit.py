"""Appending rows and columns to an xlsx workbook.

The sheet's XML is edited in place. Saving through openpyxl would erase every formula's saved result, along
with charts and images.
"""

import io
from collections.abc import Mapping, Sequence
from zipfile import ZipFile

from openpyxl import Workbook
from openpyxl.workbook.child import INVALID_TITLE_REGEX

from cbo_cli.logs.spelling import PENDING
from cbo_cli.logs.tables.table import counts_up
from cbo_cli.logs.tables.workbook import Sheet, damage_reported, read_sheet
from cbo_cli.logs.tables.xlsx.editor import Editor, unmerge
from cbo_cli.logs.tables.xlsx.formulas import Input
from cbo_cli.logs.tables.xlsx.package import LAST_ROW, Area, Package, address, text_at
from cbo_cli.logs.tables.xlsx.percents import PercentColumn, in_fractions, shifted
from cbo_cli.logs.text import fold, quoted
from core.errors import InputError
from core.problem import Value

# A new row's values, by column.
Cells = Mapping[int, Value]


def blank_workbook(title: str | None) -> bytes:
    """Return a workbook with one empty sheet."""
    book, buffer = Workbook(), io.BytesIO()
    if title is not None:
        if not 0 < len(title) <= 31 or INVALID_TITLE_REGEX.search(title):
            raise InputError(f"--sheet {quoted(title)}: use 1 to 31 characters, and none of \\ / * ? : [ ].")
        book.active.title = title
    book.save(buffer)
    return buffer.getvalue()


def extend_sheet(
    data: bytes,
    sheet: Sheet,
    names: Sequence[str],
    rows: Sequence[Sequence[Value]],
    notices: list[str],
) -> bytes:
    """Return the workbook with new columns headed `names`, and with `rows` after the data."""
    label, free, width = sheet.table.label, _first_free_column(sheet), len(sheet.table.names)
    columns = [*range(1, width + 1), *range(free, free + len(rows[0]) - width)]
    entries = [{at: value for at, value in zip(columns, row, strict=True) if value != ""} for row in rows]
    last, start = _find_room(sheet, entries)
    written = Area(1, start, columns[-1], start + len(rows) - 1)
    if width and (start > last + 1 or any(PENDING in cells.values() for cells in entries)):
        place = f"row {start}" if len(rows) == 1 else f"rows {start} to {written.bottom}"
        notices.append(f"Added to the sheet {quoted(sheet.title)} in {place}.")
    with damage_reported(label), ZipFile(io.BytesIO(data)) as archive:
        package = Package(archive, label)
        root = package.part(sheet.member)
        if (body := root.find("{*}sheetData")) is None:
            raise InputError(f"{label} has a sheet that cbo cannot add to. Save the log as CSV.")
        editor = Editor(root, body)
        for column, name in enumerate(names, free):
            editor.write(sheet.table.header_line, column, name, editor.style(sheet.table.header_line, column))
        percents = _percent_columns(sheet, editor, start)
        for row, cells in enumerate(entries, start):
            _write_row(sheet, editor, row, cells, percents, notices)
        for row in sheet.summaries:
            for column in sheet.outline.formulas.get(row, ()):
                editor.forget_result(row, column)
        if parted := unmerge(root, written):
            notices.append(f"Unmerged {', '.join(map(str, parted))} from row {start} on, to make room.")
        editor.cover(written)
        data = package.with_sheet(sheet.member, root)
    if percents:
        _check_percents(data, sheet, percents)
    return data


def _percent_columns(sheet: Sheet, editor: Editor, row: int) -> dict[int, PercentColumn]:
    """Return the columns that hold percentages, or that are still empty but are formatted for them."""
    known = dict(sheet.percents)
    verdicts = {}
    for index, name in enumerate(sheet.table.names):
        if editor.style(row, index + 1) in sheet.outline.formats.percent and not sheet.table.sample(index):
            verdicts[index + 1] = in_fractions((), sheet.extents.get(name))
    stated = {*verdicts.values(), *(column.fractions for column in known.values())} - {None}
    for column, verdict in verdicts.items():
        known[column] = PercentColumn(
            editor.style(row, column), stated == {True} if verdict is None else verdict
        )
    return known


def _write_row(
    sheet: Sheet,
    editor: Editor,
    row: int,
    cells: Cells,
    percents: Mapping[int, PercentColumn],
    notices: list[str],
) -> None:
    formats, formulas = sheet.outline.formats, sheet.outline.formulas.get(row, {})
    kept = {column for column in formulas if column not in cells or _keeps_formula(sheet, row, column, cells)}
    for column in kept:
        editor.forget_result(row, column)
    for column in sorted({*cells, *percents}):
        style, value = editor.style(row, column), cells.get(column, "")
        if column in percents:
            style = style if style in formats.percent else percents[column].style
            if not isinstance(value, str) and not percents[column].fractions:
                value = shifted(value, -2)
        elif style in formats.percent | formats.dates and not isinstance(value, str):
            style = "0"  # It would turn the number into another.
        if column in kept or value == "":
            editor.restyle(row, column, style)
        else:
            editor.write(row, column, value, style)
    for column in sorted(formulas.keys() & cells.keys()):
        name = quoted(sheet.table.names[column - 1]) if sheet.table.names else address(row, column)
        notices.append(
            f"{name} keeps its formula in place of {PENDING}, and is pending until its inputs are filled in."
            if column in kept
            else f"Wrote over the formula of {name} in the new rows."
        )


def _check_percents(data: bytes, sheet: Sheet, percents: Mapping[int, PercentColumn]) -> None:
    """Refuse new rows that would change whether a column is read in percent or in fractions."""
    after = read_sheet(data, sheet.table.label, sheet.wanted, [], sheet.extents, sheet.title).percents
    for column in percents.keys() & after.keys():
        if after[column].fractions != percents[column].fractions:
            raise InputError(
                f"{sheet.table.label}, cell {address(sheet.table.header_line, column)}: the problem's ranges "
                "fit this column both in percent and as fractions, so new rows would not read back as "
                "written. Give the column a plain number format, and its range in the same unit."
            )


def _first_free_column(sheet: Sheet) -> int:
    """Return the first column to the right of every name, formula and merged header cell."""
    header = sheet.table.header_line
    formulas = (max(columns) for row, columns in sheet.outline.formulas.items() if row >= header)
    merged = (area.right for area in sheet.outline.merged if header in area.rows)
    return 1 + max(len(sheet.table.names), *formulas, *merged, 0) if sheet.table.names else 1


def _find_room(sheet: Sheet, rows: Sequence[Cells]) -> tuple[int, int]:
    """Return the last row of data, and the first row below it from which `rows` cover nothing."""
    spare = _spare_columns(sheet)
    filled = {
        row
        for row, cells in sheet.grid.items()
        if any(text.strip() for column, text in enumerate(cells, 1) if column not in spare)
    }
    lines = set(sheet.table.lines.tolist())
    last = max(filled & lines, default=sheet.table.header_line)
    remarks = {row for row, cells in sheet.grid.items() if row not in lines and "".join(cells).strip()}
    remarks.difference_update(sheet.table.unticked_lines)
    taken = {row for row in (*remarks, *sheet.summaries) if row > last}
    taken.update(*(area.rows for area in sheet.outline.merged if area.top in taken))
    for start in range(last + 1, LAST_ROW - len(rows) + 2):
        if not any(row in taken or _in_array(sheet, row, cells) for row, cells in enumerate(rows, start)):
            return last, start
    raise InputError(f"{sheet.table.label} has no room for more rows. Save the log as CSV.")


def _keeps_formula(sheet: Sheet, row: int, column: int, cells: Cells) -> bool:
    """Whether a formula can stay in place of PENDING, as it reads as blank until its inputs are filled."""
    formulas = sheet.outline.formulas.get(row, {})

    def waits(at: int, path: tuple[int, ...]) -> bool:
        def is_blank(cell: Input) -> bool:
            if not cell.beside or cell.column in cells or cell.column in path:
                return False
            if cell.column in formulas:
                return waits(cell.column, (*path, cell.column))
            return not text_at(sheet.grid, row, cell.column)

        finds_nothing = bool(formulas[at].lookups) and not text_at(sheet.grid, row, at)
        return finds_nothing or formulas[at].waits(is_blank)

    return cells.get(column) == PENDING and column in formulas and waits(column, (column,))


def _in_array(sheet: Sheet, row: int, cells: Cells) -> bool:
    """Whether the row would write into an array formula, of which no single cell can be changed."""
    return any(
        row in area.rows and column in area.columns and not _keeps_formula(sheet, row, column, cells)
        for area in sheet.outline.arrays
        for column in cells
    )


def _spare_columns(sheet: Sheet) -> set[int]:
    """Return the columns whose content does not make a row a run: unnamed ones, and pre-typed run numbers."""
    wanted = set(map(fold, sheet.wanted))
    return {
        index + 1
        for index, name in enumerate(sheet.table.names)
        if not name or (fold(name) not in wanted and counts_up(sheet.table.cells(index)))
    }
