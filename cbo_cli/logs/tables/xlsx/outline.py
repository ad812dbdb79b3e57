"""Reading what openpyxl's read-only mode leaves out of a sheet: formulas, formats and merged cells."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format

from cbo_cli.logs.tables.xlsx.formulas import Formula, Site, moved, read_formula
from cbo_cli.logs.tables.xlsx.package import (
    Area,
    DeclaredTable,
    Element,
    Package,
    address,
    cells_of,
    local_name,
    row_number,
    stream,
)

# Quoted and escaped text, padding and conditions: a percent sign there does not scale the number.
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')

_MOVING_ROW = re.compile(r"(?<=[A-Z])\d+\b")


@dataclass(frozen=True)
class Formats:
    """The styles that show a number as a percentage or as a date, numbered as in a cell's `s` attribute."""

    percent: frozenset[str] = frozenset()
    dates: frozenset[str] = frozenset()


@dataclass
class Outline:
    """Everything about a sheet besides the values of its cells.

    `formulas` is indexed by row and then column. `unsaved` has the row and column of each formula without a
    saved result. `percents` gives the style of each number shown as a percentage, by column and then row.
    """

    formats: Formats
    tables: list[DeclaredTable]
    formulas: dict[int, dict[int, Formula]] = field(default_factory=dict)
    unsaved: set[tuple[int, int]] = field(default_factory=set)
    percents: dict[int, dict[int, str]] = field(default_factory=dict)
    arrays: list[Area] = field(default_factory=list)
    merged: list[Area] = field(default_factory=list)


def read_outline(
    package: Package, title: str, tables: Sequence[DeclaredTable], names: Mapping[str, str]
) -> Outline:
    """Build a sheet's outline in one streaming pass over its XML.

    `tables` are those of the whole workbook, and `names` are the defined names that hold on this sheet.
    """
    outline = Outline(_read_formats(package.styles()), [table for table in tables if table.sheet == title])
    formulas = _Formulas(outline, lambda area: Site(area, title, tables, names))
    number = 0
    with package.archive.open(package.sheet_member(title)) as source:
        for element in stream(source, "row", "mergeCell"):
            if local_name(element) == "mergeCell":
                outline.merged.append(Area.of(element.attrib["ref"]))
                continue
            number = row_number(element, number)
            formulas.continue_arrays(number)
            if outline.formats.percent or next(element.iter("{*}f"), None) is not None:
                for column, cell in cells_of(element).items():
                    formulas.add(cell, number, column)
                    if cell.get("s", "0") in outline.formats.percent and _number(cell):
                        outline.percents.setdefault(column, {})[number] = cell.get("s", "0")
    if package.awaits_calculation:
        outline.unsaved |= formulas.placeholders()
    return outline


def _read_formats(styles: Element | None) -> Formats:
    if styles is None:
        return Formats()
    custom = styles.iterfind("{*}numFmts/{*}numFmt")
    known = BUILTIN_FORMATS | {int(entry.attrib["numFmtId"]): entry.get("formatCode", "") for entry in custom}
    codes = [known.get(int(style.get("numFmtId", 0)), "") for style in styles.iterfind("{*}cellXfs/{*}xf")]
    return Formats(
        frozenset(str(at) for at, code in enumerate(codes) if "%" in _LITERAL.sub("", code)),
        frozenset(str(at) for at, code in enumerate(codes) if is_date_format(code)),
    )


def _number(cell: Element) -> str:
    return cell.findtext("{*}v", "") if cell.get("t", "n") == "n" else ""


class _Formulas:
    """Records formulas in an outline. A formula that is filled down a column is parsed only once."""

    def __init__(self, outline: Outline, site: Callable[[Area], Site]) -> None:
        self._outline = outline
        self._site = site
        self._known: dict[tuple[int, str], Formula] = {}
        self._shared: dict[str, tuple[str, str]] = {}
        self._copies: dict[tuple[int, str], Formula] = {}
        self._arrays: list[tuple[Area, Formula]] = []
        self._zeros: set[tuple[int, int]] = set()
        self._calculated: set[Formula] = set()

    def add(self, cell: Element, row: int, column: int) -> None:
        source = cell.find("{*}f")
        if source is None:
            return
        formula = self._formula(source, row, column)
        self._outline.formulas.setdefault(row, {})[column] = formula
        result = cell.findtext("{*}v") or cell.findtext("{*}is/{*}t")
        if not result and cell.get("t") != "str":
            self._outline.unsaved.add((row, column))
        elif _number(cell) == "0":
            self._zeros.add((row, column))
        elif result:
            self._calculated.add(formula)

    def continue_arrays(self, row: int) -> None:
        """Record the array formulas that reach into `row`. The XML has each only in its first cell."""
        self._arrays = [(area, formula) for area, formula in self._arrays if row <= area.bottom]
        for area, formula in self._arrays:
            self._outline.formulas.setdefault(row, {}).update(dict.fromkeys(area.columns, formula))

    def placeholders(self) -> set[tuple[int, int]]:
        """Return the zeros saved in place of results: no formula in their column has another value."""
        formulas = self._outline.formulas
        real = {column for row in formulas.values() for column in row if row[column] in self._calculated}
        return {(row, column) for row, column in self._zeros if column not in real}

    def _formula(self, source: Element, row: int, column: int) -> Formula:
        kind, text = source.get("t"), source.text or ""
        if kind == "array" and len((area := Area.of(source.attrib["ref"])).rows) * len(area.columns) > 1:
            self._outline.arrays.append(area)
            self._arrays.append((area, read_formula(text, self._site(area))))
            self.continue_arrays(row)
            return self._arrays[-1][1]
        if kind != "shared":
            return self._parsed(text, row, column)
        group = source.attrib["si"]
        if text:
            self._shared[group] = text, address(row, column)
        if (column, group) not in self._copies:
            self._copies[column, group] = self._parsed(
                text or moved(*self._shared[group], row, column), row, column
            )
        return self._copies[column, group]

    def _parsed(self, text: str, row: int, column: int) -> Formula:
        shape = _MOVING_ROW.sub(lambda match: f"[{int(match[0]) - row}]", text)
        if (column, shape) not in self._known:
            self._known[column, shape] = read_formula(text, self._site(Area(column, row, column, row)))
        return self._known[column, shape]
