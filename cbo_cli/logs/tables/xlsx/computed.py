"""Recognising formula results that are not measurements.

A formula whose inputs are still blank shows a value, often 0, that was never measured. A row of formulas over
other rows is a summary. Both are recognised by the sheet's structure, and so in any language.
"""

from collections.abc import Callable, Collection, Mapping

from cbo_cli.logs.spelling import is_gap, spell
from cbo_cli.logs.tables.table import count_names
from cbo_cli.logs.tables.xlsx.formulas import Formula, Input, Key, Lookup, Span
from cbo_cli.logs.tables.xlsx.outline import Outline
from cbo_cli.logs.tables.xlsx.package import Grid, address, set_text, text_at
from cbo_cli.logs.text import counted, fold

# Reads the sheet with a given title; None if the workbook has no such sheet.
SheetReader = Callable[[str], tuple[Grid, Outline] | None]

_ZEROS = ("0", "False")

_MOST_LABELS = 2


class _Sheets:
    """The cells of a workbook's sheets. Each is read, and cleared of waiting formulas, when first needed."""

    def __init__(self, title: str, grid: Grid, read: SheetReader) -> None:
        self._read = read
        self._grids: dict[str, Grid | None] = {title: grid}
        self._places: dict[Span, dict[str, set[int]]] = {}

    def grid(self, title: str) -> Grid | None:
        if title not in self._grids:
            sheet = self._read(title)
            self._grids[title] = None if sheet is None else sheet[0]
            if sheet is not None:
                for row in sheet[1].formulas:
                    _clear_row(title, *sheet, row, self)
        return self._grids[title]

    def found(self, lookup: Lookup, title: str, row: int) -> list[str] | None:
        """Return the cells that a lookup in this row of this sheet finds, or None if they are not known."""
        spans = (lookup.results, *(span for span, _ in lookup.criteria))
        if any(self.grid(span.sheet or title) is None for span in spans):
            return None
        matches = [
            self._places_in(Span(span.sheet or title, span.area)).get(self._sought(key, title, row), set())
            for span, key in lookup.criteria
        ]
        source, area = self.grid(lookup.results.sheet or title) or {}, lookup.results.area
        down, across = (1, 0) if len(area.rows) > 1 else (0, 1)
        places = set.intersection(*matches)
        cells = [text_at(source, area.top + down * at, area.left + across * at) for at in places]
        return cells if cells or lookup.exact else None

    def _sought(self, key: Key, title: str, row: int) -> str:
        def text(part: Input | Span) -> str:
            place = (row + part.down, part.column) if isinstance(part, Input) else part.area[1::-1]
            return text_at(self.grid(part.sheet or title) or {}, *place)

        return fold("".join(part if isinstance(part, str) else text(part) for part in key))

    def _places_in(self, span: Span) -> dict[str, set[int]]:
        """Map each text in a span of one row or column to its offsets from the span's start."""
        if span not in self._places:
            area, places = span.area, self._places.setdefault(span, {})
            for row, cells in (self.grid(span.sheet) or {}).items():
                for across, text in enumerate(cells[area.left - 1 : area.right] if row in area.rows else ()):
                    places.setdefault(fold(text), set()).add(row - area.top + across)
        return self._places[span]


def clear_unfilled(title: str, grid: Grid, outline: Outline, read: SheetReader, notices: list[str]) -> None:
    """Blank the formulas whose inputs are missing, and remove the rows in which nothing is filled in.

    These formulas need no saved result, so they are also removed from `outline.unsaved`.
    """
    cleared: list[tuple[int, int]] = []
    unfilled, sheets = set(), _Sheets(title, grid, read)
    shown = {row for row in outline.formulas if any(grid.get(row, ()))}
    for row, formulas in outline.formulas.items():
        before = list(grid.get(row, ()))
        waiting = _clear_row(title, grid, outline, row, sheets)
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
    if doubtful := [
        (row, column)
        for row, formulas in outline.formulas.items()
        for column, formula in formulas.items()
        if formula.opaque and text_at(grid, row, column) == "0"
    ]:
        notices.append(
            f"Took the 0 of {counted(len(doubtful), 'formula')} for a measurement (first: "
            f"{address(*doubtful[0])}), though it may come from an empty cell that cbo cannot trace. If it "
            "does, clear the formula until there is a result."
        )


def _typed_cells(grid: Grid, row: int, formulas: Mapping[int, Formula]) -> list[str]:
    """Return the text of a row's filled cells that are not formulas."""
    return [
        text for column, text in enumerate(grid.get(row, ()), 1) if text.strip() and column not in formulas
    ]


def _clear_row(title: str, grid: Grid, outline: Outline, row: int, sheets: _Sheets) -> set[int]:
    """Blank a row's formulas whose inputs are missing, even indirectly, and return their columns."""

    def is_blank(cell: Input) -> bool:
        source, place = sheets.grid(cell.sheet or title), (row + cell.down, cell.column)
        unknown = source is None or (not cell.sheet and place in outline.unsaved)
        return not unknown and not text_at(source or {}, *place).strip()

    def finds_nothing(lookup: Lookup, zero: bool) -> bool:
        cells = sheets.found(lookup, title, row)
        # Where the key is absent, any other result than 0 or an error is the formula's own fallback.
        return cells is not None and not "".join(cells).strip() and (zero or bool(cells))

    def waits(column: int) -> bool:
        formula, result = outline.formulas[row][column], text_at(grid, row, column)
        zero = _is_nothing(result) and (row, column) not in outline.unsaved
        # Text that is put together from several cells needs only some of them.
        needs_all = zero or not result or bool(spell(result))
        if formula.waits(is_blank, zero) and (needs_all or all(map(is_blank, formula.inputs))):
            return True
        empty = [finds_nothing(lookup, zero) for lookup in formula.lookups]
        return needs_all and any(empty) and ((zero and all(empty)) or formula.needs_lookups)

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
