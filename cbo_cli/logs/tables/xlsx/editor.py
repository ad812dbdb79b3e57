"""Changing single cells, and merged ranges, in a sheet's XML."""

from openpyxl.utils import range_boundaries

from cbo_cli.logs.tables.xlsx.formulas import moved
from cbo_cli.logs.tables.xlsx.package import (
    Area,
    Element,
    add_child,
    address,
    cells_of,
    place_child,
    rows_of,
)
from core.errors import InputError
from core.problem import Value

_SPACE = "{http://www.w3.org/XML/1998/namespace}space"
_LONGEST_TEXT = 32_767


class Editor:
    """Edits the cells of `sheet`, a worksheet's root element, whose `sheetData` element is `body`."""

    def __init__(self, sheet: Element, body: Element) -> None:
        self._sheet = sheet
        self._body = body
        self._rows = rows_of(body)

    def style(self, row: int, column: int) -> str:
        """Return the style that a value typed there would get: its cell's, row's or else column's."""
        if row in self._rows:
            if (cell := cells_of(self._rows[row]).get(column)) is not None:
                return str(cell.get("s", "0"))
            if self._rows[row].get("customFormat") in ("1", "true"):
                return str(self._rows[row].get("s", "0"))
        spans = self._sheet.iterfind("{*}cols/{*}col[@style]")
        return next((c.get("style") for c in spans if int(c.get("min")) <= column <= int(c.get("max"))), "0")

    def write(self, row: int, column: int, value: Value, style: str) -> None:
        """Replace the cell. Text is stored as text, so it never runs as a formula."""
        cell = self._cell(row, column)
        if (source := cell.find("{*}f[@t='shared']")) is not None and source.text:
            self._unshare(source, address(row, column))
        cell.clear()
        cell.set("r", address(row, column))
        self.restyle(row, column, style)
        if isinstance(value, str):
            cell.set("t", "inlineStr")
            _store_text(add_child(add_child(cell, "is"), "t"), value)
        else:
            add_child(cell, "v").text = repr(value)

    def restyle(self, row: int, column: int, style: str) -> None:
        cell = self._cell(row, column)
        if style != cell.get("s", "0"):
            cell.set("s", style)

    def forget_result(self, row: int, column: int) -> None:
        """Drop a formula's saved result, so that it reads as blank until a spreadsheet recalculates it."""
        cell = self._cell(row, column)
        cell[:] = cell.findall("{*}f")
        cell.attrib.pop("vm", None)
        cell.set("t", "str")

    def cover(self, area: Area) -> None:
        """Unhide the area's rows, and extend the sheet's declared dimensions to include it."""
        for row in area.rows:
            self._rows[row].attrib.pop("hidden", None)
        for dimension in self._sheet.iterfind("{*}dimension[@ref]"):
            width = max(area.right, range_boundaries(dimension.get("ref"))[2] or 1)
            dimension.set("ref", str(Area(1, 1, width, max(self._rows))))

    def _cell(self, row: int, column: int) -> Element:
        if row not in self._rows:
            place_child(self._body, self._rows, row, add_child(self._body, "row", r=str(row)))
        element = self._rows[row]
        cells = cells_of(element)
        if column not in cells:
            element.attrib.pop("spans", None)
            place_child(element, cells, column, add_child(element, "c", r=address(row, column)))
        return cells[column]

    def _unshare(self, source: Element, origin: str) -> None:
        """Give each cell that shares the formula `source` its own copy, before `source` is overwritten."""
        text, group = source.text, source.get("si")
        for row, element in self._rows.items():
            for column, cell in cells_of(element).items():
                copy = cell.find("{*}f[@t='shared']")
                if copy is not None and copy.get("si") == group:
                    copy.clear()
                    copy.text = moved(text, origin, row, column)


def _store_text(element: Element, text: str) -> None:
    if len(text) > _LONGEST_TEXT:
        raise InputError(f"A workbook's cell holds {_LONGEST_TEXT:,} characters. Shorten {text[:40]!r}...")
    try:
        element.text = text
    except ValueError as error:
        raise InputError(f"A workbook cannot hold the control character in {text!r}. Remove it.") from error
    if text != text.strip():
        element.set(_SPACE, "preserve")


def unmerge(sheet: Element, written: Area) -> list[Area]:
    """Shorten each merged range that overlaps `written` to end above it. Return those ranges as they were."""
    parted = []
    for group in sheet.findall("{*}mergeCells"):
        for element in group.findall("{*}mergeCell"):
            area = Area.of(element.attrib["ref"])
            if area.top <= written.bottom and written.top <= area.bottom and area.left <= written.right:
                parted.append(area)
                rest = area._replace(bottom=written.top - 1)
                if len(rest.rows) * len(rest.columns) > 1:
                    element.set("ref", str(rest))
                else:
                    group.remove(element)
        group.set("count", str(count := len(group.findall("{*}mergeCell"))))
        if not count:  # Excel refuses an empty list.
            sheet.remove(group)
    return parted
