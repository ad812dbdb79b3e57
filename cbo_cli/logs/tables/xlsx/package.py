"""The structure of an xlsx file: places on a sheet, the parts of the zip archive, and their XML.

Rows and columns count from 1. The XML is handled with lxml because it keeps namespace prefixes and unused
declarations, which Excel needs since `mc:Ignorable` names prefixes. Entities are never resolved.
"""

import io
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import IO, NamedTuple, TypeAlias
from zipfile import ZipFile

from lxml import etree
from openpyxl.utils import coordinate_to_tuple, get_column_letter, range_boundaries
from openpyxl.utils.escape import unescape
from openpyxl.worksheet.cell_range import CellRange

from cbo_cli.logs.text import fold
from core.errors import InputError

Element: TypeAlias = etree._Element

# The text of each row's cells, by row number.
Grid = dict[int, list[str]]

LAST_ROW, _LAST_COLUMN = 2**20, 2**14

_CONTENT_TYPES = "[Content_Types].xml"
_STRICT = "http://purl.oclc.org/ooxml/"
_TRANSITIONAL = {
    f"{_STRICT}spreadsheetml/main": "http://schemas.openxmlformats.org/spreadsheetml/2006/main",
    f"{_STRICT}officeDocument/relationships": (
        "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    ),
}
_OTHER_FORMATS = {
    "content.xml": "an OpenDocument file (.ods)",
    "xl/workbook.bin": "a binary workbook (.xlsb)",
    "Index/Document.iwa": "a Numbers document",
}


class Area(NamedTuple):
    """A rectangle of cells, with all four ends included."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def of(cls, reference: str) -> "Area":
        """Parse a reference such as B2, $B$2:$C$9, B:C or 2:9."""
        left, top, right, bottom = range_boundaries(reference)
        # A defined name for "the cell to the left" is stored as XFD1, and wraps around when it is moved.
        left, right = ((column - 1) % _LAST_COLUMN + 1 for column in (left or 1, right or _LAST_COLUMN))
        return cls(*CellRange(None, left, top or 1, right, bottom or LAST_ROW).bounds)

    @property
    def rows(self) -> range:
        return range(self.top, self.bottom + 1)

    @property
    def columns(self) -> range:
        return range(self.left, self.right + 1)

    def __str__(self) -> str:
        return f"{address(self.top, self.left)}:{address(self.bottom, self.right)}"


def address(row: int, column: int) -> str:
    return f"{get_column_letter(column)}{row}"


def text_at(grid: Mapping[int, list[str]], row: int, column: int) -> str:
    cells = grid.get(row, ())
    return cells[column - 1] if column <= len(cells) else ""


def set_text(grid: Grid, row: int, column: int, text: str) -> None:
    cells = grid.setdefault(row, [])
    cells.extend([""] * (column - len(cells)))
    cells[column - 1] = text


@dataclass(frozen=True)
class DeclaredTable:
    """A range that the user formatted as a table. `body` lies between its header and its `totals` rows."""

    sheet: str
    name: str
    columns: Mapping[str, int]
    body: Area
    totals: range


class Package:
    """A workbook's zip archive.

    It goes by local names, so it reads Strict and Transitional Open XML alike.
    """

    def __init__(self, archive: ZipFile, label: str) -> None:
        for member, kind in _OTHER_FORMATS.items():
            if member in archive.namelist():
                raise InputError(f"{label} is {kind}. Save it as .xlsx or CSV.")
        self.archive = archive
        self._main = self._linked("", "officeDocument")[0]
        self._workbook = self.part(self._main)

    def part(self, member: str) -> Element:
        return _parse(self.archive.read(member))

    def sheet_member(self, title: str) -> str:
        """Return the name in the archive of the sheet with this title."""
        sheet = {sheet.get("name"): sheet for sheet in self._workbook.iterfind("{*}sheets/{*}sheet")}[title]
        identifier = next(value for name, value in sheet.items() if name.endswith("}id"))
        links = {link.get("Id"): link for link in self._links(self._main)}
        return _target(self._main, links[identifier])

    def styles(self) -> Element | None:
        return next(map(self.part, self._linked(self._main, "styles")), None)

    def tables(self, title: str) -> list[DeclaredTable]:
        members = self._linked(self.sheet_member(title), "table")
        return [_declared(title, self.part(member)) for member in members]

    @property
    def awaits_calculation(self) -> bool:
        """Whether the program that saved the file left its formulas to be calculated on opening."""
        return any(c.get("fullCalcOnLoad") in ("1", "true") for c in self._workbook.iterfind("{*}calcPr"))

    def transitional(self, data: bytes) -> bytes:
        """Return the workbook `data` in the Transitional namespaces, the only ones that openpyxl knows."""
        if not self._workbook.tag.startswith(f"{{{_STRICT}"):
            return data
        buffer = io.BytesIO()
        with ZipFile(buffer, "w") as copy:
            for member in self.archive.namelist():
                content = self.archive.read(member)
                for strict, usual in _TRANSITIONAL.items():
                    content = content.replace(strict.encode(), usual.encode())
                copy.writestr(member, content)
        return buffer.getvalue()

    def with_sheet(self, member: str, sheet: Element) -> bytes:
        """Return the workbook with one sheet replaced, marked for Excel to recalculate on opening."""
        changed = {member: sheet}
        for calculation in self._workbook.iterfind("{*}calcPr[@calcId]"):
            calculation.set("calcId", "0")  # Excel does not trust the results of an older engine.
            changed[self._main] = self._workbook
        # Excel rebuilds a missing calculation chain, but calls the file damaged if it lists a plain cell.
        chains = self._linked(self._main, "calcChain")
        if chains:
            changed[_CONTENT_TYPES] = self._without(_CONTENT_TYPES, "ContentType", "calcChain+xml")
            changed[_links_member(self._main)] = self._without(_links_member(self._main), "Type", "calcChain")
        buffer = io.BytesIO()
        with ZipFile(buffer, "w") as copy:
            for entry in self.archive.infolist():
                if entry.filename in changed:
                    copy.writestr(entry, _serialise(changed[entry.filename]))
                elif entry.filename not in chains:
                    copy.writestr(entry, self.archive.read(entry))
        return buffer.getvalue()

    def _without(self, member: str, attribute: str, ending: str) -> Element:
        root = self.part(member)
        root[:] = [child for child in root.iterfind("*") if not child.get(attribute, "").endswith(ending)]
        return root

    def _links(self, member: str) -> list[Element]:
        if member and _links_member(member) not in self.archive.namelist():
            return []
        return list(self.part(_links_member(member)).iterfind("*"))

    def _linked(self, member: str, kind: str) -> list[str]:
        links = self._links(member)
        return [_target(member, link) for link in links if link.get("Type", "").endswith(f"/{kind}")]


def _links_member(member: str) -> str:
    folder, name = posixpath.split(member)
    return posixpath.join(folder, "_rels", f"{name}.rels")


def _target(member: str, link: Element) -> str:
    return str(posixpath.normpath(posixpath.join(posixpath.dirname(member), link.attrib["Target"]))).lstrip(
        "/"
    )


def _declared(sheet: str, table: Element) -> DeclaredTable:
    whole = Area.of(table.attrib["ref"])
    top = whole.top + int(table.get("headerRowCount", 1))
    bottom = whole.bottom - int(table.get("totalsRowCount", 0))
    names = (fold(unescape(c.get("name", ""))) for c in table.iterfind("{*}tableColumns/{*}tableColumn"))
    return DeclaredTable(
        sheet,
        table.get("displayName", "").casefold(),
        {name: column for column, name in enumerate(names, whole.left)},
        whole._replace(top=top, bottom=bottom),
        range(bottom + 1, whole.bottom + 1),
    )


def _parse(xml: bytes) -> Element:
    return etree.fromstring(xml, etree.XMLParser(resolve_entities=False))


def _serialise(root: Element) -> bytes:
    return bytes(etree.tostring(root.getroottree(), encoding="UTF-8", xml_declaration=True, standalone=True))


def stream(source: IO[bytes], *names: str) -> Iterator[Element]:
    """Yield the elements with these local names, discarding each afterwards to save memory."""
    for _, element in etree.iterparse(source, tag=[f"{{*}}{name}" for name in names], resolve_entities=False):
        yield element
        element.clear()
        while element.getprevious() is not None:
            del element.getparent()[0]


def local_name(element: Element) -> str:
    return str(etree.QName(element).localname)


def add_child(parent: Element, name: str, **attributes: str) -> Element:
    """Append a new element to `parent`, in the parent's namespace, and return it."""
    return etree.SubElement(parent, etree.QName(etree.QName(parent).namespace, name), attributes)


def row_number(row: Element, previous: int) -> int:
    """Return a row's number. A row that states none follows the `previous` one."""
    return int(float(row.get("r", previous + 1)))


def rows_of(data: Element) -> dict[int, Element]:
    """Return the rows of a `sheetData` element, by number."""
    number = 0
    return {(number := row_number(row, number)): row for row in data.iterfind("{*}row")}


def cells_of(row: Element) -> dict[int, Element]:
    """Return a row's cells by column. A cell that states no address follows the one before."""
    cells = {}
    column = 0
    for cell in row.iterfind("{*}c"):
        column = coordinate_to_tuple(place)[1] if (place := cell.get("r")) else column + 1
        cells[column] = cell
    return cells


def place_child(parent: Element, siblings: dict[int, Element], number: int, child: Element) -> None:
    """Insert a row or a cell in order among its numbered `siblings`, and add it to that mapping."""
    before = max((other for other in siblings if other < number), default=None)
    if before is None:
        parent.insert(0, child)
    else:
        siblings[before].addnext(child)
    siblings[number] = child
