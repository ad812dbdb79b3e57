"""Any spelling of the same XML is the same sheet, and editing leaves the rest of it as it was."""

import io
from zipfile import ZipFile

import pytest
from lxml import etree
from openpyxl import Workbook

from cbo_cli.logs.append import appending
from cbo_cli.logs.load import load_log
from core.errors import InputError
from core.problem import Knob, Problem

PROBLEM = Problem("Y", "maximize", (Knob("x", 0, 9),), designed=True)
SHEET = "xl/worksheets/sheet1.xml"
SPACES = {
    "s": "http://schemas.openxmlformats.org/spreadsheetml/2006/main",
    "mc": "http://schemas.openxmlformats.org/markup-compatibility/2006",
    "x14ac": "http://schemas.microsoft.com/office/spreadsheetml/2009/9/ac",
}


def with_sheet(folder, rows, after="", before="", codec="utf-8"):
    """A workbook whose sheet has prefixed names, single quotes, a comment and no cell references."""
    spaces = " ".join(f"xmlns:{prefix}='{name}'" for prefix, name in SPACES.items())
    header = "".join(f"<s:c t='inlineStr'><s:is><s:t>{name}</s:t></s:is></s:c>" for name in "xY")
    xml = (
        f"<?xml version='1.0' encoding='{codec}'?>{before}<s:worksheet {spaces} mc:Ignorable='x14ac'>"
        f"<s:sheetData><s:row>{header}</s:row><!-- <s:row r='9'><s:c><s:v>1</s:v></s:c></s:row> -->"
        f"{''.join(f'<s:row>{row}</s:row>' for row in rows)}</s:sheetData>{after}</s:worksheet>"
    )
    blank, path = io.BytesIO(), folder / "log.xlsx"
    Workbook().save(blank)
    with ZipFile(blank) as old, ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, xml.encode(codec) if name == SHEET else old.read(name))
    return path


def numbers(*values):
    return "".join(f"<s:c><s:v>{value}</s:v></s:c>" for value in values)


@pytest.mark.parametrize("codec", ["utf-8", "utf-16"])
def test_an_unusual_spelling_is_read_and_extended(tmp_path, codec):
    merged = "<s:mergeCells><s:mergeCell\nref='A2:A3'/></s:mergeCells>"
    path = with_sheet(tmp_path, [numbers(1, 2), numbers("", 4)], merged, codec=codec)
    with appending(path, PROBLEM) as writer:
        writer.add_measurement({"x": 5}, {"Y": 6})
    assert load_log(path, PROBLEM).history.values.tolist() == [[1, 2], [1, 4], [5, 6]]
    with ZipFile(path) as archive:
        root = etree.fromstring(archive.read(SHEET))
    assert root.nsmap == SPACES and root.get(f"{{{SPACES['mc']}}}Ignorable") == "x14ac"
    assert root.xpath("s:sheetData/s:row[last()]/@r", namespaces=SPACES) == ["4"]


def test_a_formula_without_a_result_is_found_in_any_spelling(tmp_path):
    path = with_sheet(tmp_path, [numbers(1) + "<s:c>\n  <s:f>A2*2</s:f>\n</s:c>"])
    with pytest.raises(InputError, match="cell B2: the formula has no saved result"):
        load_log(path, PROBLEM)


def test_an_entity_never_brings_in_another_file(tmp_path):
    (tmp_path / "other.txt").write_text("31415")
    declaration = f"<!DOCTYPE w [<!ENTITY e SYSTEM '{(tmp_path / 'other.txt').as_uri()}'>]>"
    path = with_sheet(tmp_path, [numbers(1, "&e;")], before=declaration)
    before = path.read_bytes()
    with pytest.raises(InputError, match="not a readable workbook"), appending(path, PROBLEM) as writer:
        writer.add_pending([{"x": 1}])
    assert path.read_bytes() == before
