"""Recognising formula results that are not measurements.

A formula whose inputs are still blank shows a value, often 0, that was never measured. A row of formulas over
other rows is a summary. Both are recognised by the sheet's structure, and so in any language.
"""

from collections.abc import Callable, Collection, Mapping

from cbo_cli.logs.spelling import is_gap, spell
from cbo_cli.logs.tables.table import count_names
from cbo_cli.logs.tables.xlsx.formulas import Formula, Input
from cbo_cli.logs.tables.xlsx.outline import Outline
from cbo_cli.logs.tables.xlsx.package import Grid, address, set_text, text_at
from cbo_cli.logs.text import counted

# The cells of the sheet with a given title; None if the workbook has no such sheet.
OtherSheets = Callable[[str], Grid | None]

_ZEROS = ("0", "0.0", "-0.0", "False")

_MOST_LABELS = 2


def clear_unfilled(grid: Grid, outline: Outline, others: OtherSheets, notices: list[str]) -> None:
    """Blank the formulas whose inputs are missing, and remove the rows in which nothing is filled in.

    These formulas need no saved result, so they are also removed from `outline.unsaved`.
    """
    cleared: list[tuple[int, int]] = []
    unfilled = set()
    shown = {row for row in outline.formulas if any(grid.get(row, ()))}
    for row, formulas in outline.formulas.items():
        before = list(grid.get(row, ()))
        waiting = _clear_row(grid, row, outline, others)
        if waiting and not _typed_cells(grid, row, formulas) and not _has_data(grid, row, outline):
            unfilled.add(row)
        else:
            cleared += [(row, column) for column in sorted(waiting) if text_at({row: before}, row, column)]
    unfilled |= _idle_end(grid, outline, unfilled)
    for row in unfilled:
        grid.pop(row, None)
        outline.unsaved -= {(row, column) for column in outline.formulas[row]}
    if rows := unfilled & shown:
        notices.append(
            f"Passed over {counted(len(rows), 'row')} of formulas with nothing filled in, "
            f"from row {min(rows)}."
        )
    if cleared := [cell for cell in cleared if cell[0] not in unfilled]:
        notices.append(
            f"Read {counted(len(cleared), 'formula')} as blank, for working from a blank cell (first: "
            f"{address(*cleared[0])}). Where a blank means zero, type 0."
        )


def _typed_cells(grid: Grid, row: int, formulas: Mapping[int, Formula]) -> list[str]:
    """Return the text of a row's filled cells that are not formulas."""
    return [
        text for column, text in enumerate(grid.get(row, ()), 1) if text.strip() and column not in formulas
    ]


def _clear_row(grid: Grid, row: int, outline: Outline, others: OtherSheets) -> set[int]:
    """Blank a row's formulas whose inputs are missing, even indirectly, and return their columns."""

    def is_blank(cell: Input) -> bool:
        source, place = others(cell.sheet) if cell.sheet else grid, (row + cell.down, cell.column)
        unknown = source is None or (not cell.sheet and place in outline.unsaved)
        return not unknown and not text_at(source or {}, *place).strip()

    def waits(column: int) -> bool:
        formula, result = outline.formulas[row][column], text_at(grid, row, column)
        zero = _is_nothing(result) and (row, column) not in outline.unsaved
        # Text that is put together from several cells needs only some of them.
        return formula.waits(is_blank, zero) and (
            zero or not result or bool(spell(result)) or all(map(is_blank, formula.inputs))
        )

    waiting: set[int] = set()
    while found := list(filter(waits, outline.formulas[row].keys() - waiting)):
        for column in found:
            set_text(grid, row, column, "")
            outline.unsaved.discard((row, column))
        waiting.update(found)
    return waiting


def _is_nothing(text: str) -> bool:
    return text in _ZEROS or (not text[-1:].isdigit() and is_gap(text))


def _has_data(grid: Grid, row: int, outline: Outline) -> bool:
    """Whether any formula in the row has a result that comes from data, unlike a row count or a constant."""
    return any(
        ((row, column) in outline.unsaved or not _is_nothing(text_at(grid, row, column)))
        and (
            formula.foreign or any(cell.beside and text_at(grid, row, cell.column) for cell in formula.inputs)
        )
        for column, formula in outline.formulas[row].items()
    )


def _idle_end(grid: Grid, outline: Outline, unfilled: set[int]) -> set[int]:
    """Return the final rows whose formulas show only zeros or errors, as lookups past their source do."""
    rows = set()
    for row in sorted(grid.keys() - unfilled, reverse=True):
        formulas = outline.formulas.get(row, {})
        known = not any((row, column) in outline.unsaved for column in formulas)
        if _typed_cells(grid, row, formulas) or not (known and all(map(_is_nothing, grid[row]))):
            break
        if formulas:
            rows.add(row)
    return rows


def find_summaries(grid: Grid, outline: Outline, wanted: Collection[str]) -> set[int]:
    """Return the totals rows of declared tables, and rows of only labels and formulas over other rows."""
    found = set()
    for table in outline.tables:
        # A small table may stand beside the log, with its totals level with a row of data.
        for row in table.totals:
            cells = enumerate(grid.get(row, ()), 1)
            typed = (column for column, text in cells if text and column not in outline.formulas.get(row, ()))
            if set(typed) <= set(table.body.columns) or count_names(list(table.columns), wanted):
                found.add(row)
    for row, formulas in outline.formulas.items():
        if any(_sums_up(formula, row, column, found) for column, formula in formulas.items()):
            typed_text = _typed_cells(grid, row, formulas)
            labels = len(typed_text) <= _MOST_LABELS and not any(map(spell, typed_text))
            header = count_names(typed_text, wanted) and not _header_above(grid, row, wanted)
            if labels and not header and not _continues_data(outline, row):
                found.add(row)
    return found


def _sums_up(formula: Formula, row: int, column: int, summaries: Collection[int]) -> bool:
    """Whether a formula aggregates a block of other rows, or other summaries. A lookup does not count."""
    beside = any(cell.beside for cell in formula.inputs)
    if any(row not in block.rows and (column in block.columns or not beside) for block in formula.blocks):
        return True
    return bool(formula.inputs) and all(
        not cell.sheet and row + cell.down in summaries for cell in formula.inputs
    )


def _header_above(grid: Grid, row: int, wanted: Collection[str]) -> bool:
    return any(count_names(cells, wanted) for line, cells in grid.items() if line < row)


def _continues_data(outline: Outline, row: int) -> bool:
    """Whether a formula that is filled down, such as a run number or a link, brings data into the row."""
    return any(
        not any(cell.beside for cell in formula.inputs)
        and any(outline.formulas.get(other, {}).get(column) is formula for other in (row - 1, row + 1))
        for column, formula in outline.formulas[row].items()
    )
