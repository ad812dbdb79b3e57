"""A formula that reaches an empty cell through a lookup, a name or a table has measured nothing."""

import pytest
import xlsxwriter
from openpyxl import load_workbook

from cbo_cli.logs.append import appending
from cbo_cli.logs.load import load_log
from core.problem import Knob, Problem
from tests.support.logs import column, noticed
from tests.support.workbooks import edited

PROBLEM = Problem("Y", "maximize", (Knob("x", 0, 9),), designed=True, ignore=("mass\n(g)",))
# The third sample really gave 0. The fourth is listed but not yet assayed, and the fifth is not listed.
ASSAYS = {"S2": 7, "S4": None, "S1": 5, "S3": 0}


def workbook(path, formula, results=(5, 7, 0, 0, 0)):
    """A log of five runs whose Y is `formula`, with ~ for its row, and the saved `results`."""
    with xlsxwriter.Workbook(path) as book:
        runs, raw, wide = map(book.add_worksheet, ("Runs", "Raw data", "Wide"))
        names = ("sample", "x", "mass\n(g)", "Y")
        runs.add_table("A1:D6", {"name": "Log", "columns": [{"header": name} for name in names]})
        raw.add_table("A1:C5", {"name": "Raw", "columns": [{"header": n} for n in ("id", "assay", "same")]})
        book.define_name("Mass", "=Runs!$C:$C")
        book.define_name("Runs!Local", "=Runs!$C$2:$C$6")
        book.define_name("Beside", "=Runs!$C1")
        book.define_name("ToTheLeft", "=Runs!XFD1")
        book.define_name("Factor", "=1")
        book.define_name("Lost", "=Runs!#REF!")
        book.define_name("Assays", "='Raw data'!$A$2:$B$5")
        for row, (sample, assay) in enumerate(ASSAYS.items(), 1):
            raw.write_row(row, 0, [sample.lower(), assay])
            raw.write_formula(row, 2, f"=B{row + 1}*1", None, assay or 0)
            wide.write_column(0, row, [sample, assay])
        for row, result in enumerate(results, 1):
            runs.write_row(row, 0, [f"S{row}", row, ASSAYS.get(f"S{row}")])
            runs.write_formula(row, 3, formula.replace("~", str(row + 1)), None, result)
    return path


@pytest.mark.parametrize(
    "formula",
    [
        "=VLOOKUP(A~,'Raw data'!A:B,2,FALSE)",
        "=VLOOKUP($A~,'Raw data'!$A$2:$C$5,3,0)",
        "=IFERROR(VLOOKUP(A~,Assays,2,),0)",
        '=VLOOKUP("S"&B~,Raw,2,FALSE)',
        "=HLOOKUP(A~,Wide!$1:$2,2,FALSE)",
        "=_xlfn.XLOOKUP(A~,'Raw data'!$A:$A,'Raw data'!$B:$B,0)",
        "=_xlfn.XLOOKUP(Log[[#This Row],[sample]],Raw[id],Raw[assay],0)",
        "=INDEX('Raw data'!B:B,MATCH(A~,'Raw data'!A:A,0))",
        "=INDEX(Raw[],MATCH(A~,Raw[id],0),2)",
        "=SUMIF('Raw data'!A:A,A~,'Raw data'!B:B)",
        "=SUMIFS('Raw data'!$B:$B,'Raw data'!$A:$A,A~,'Raw data'!A:A,A~)",
        "=$C:$C*1",
        "=ROUND(Mass,1)",
        "=local*1",
        "=Beside*Factor",
        "=ToTheLeft*IFERROR(Lost,1)",
        "=Log[[#This Row],[mass\n(g)]]*1",
    ],
)
def test_an_empty_cell_is_pending_and_a_measured_zero_is_kept(tmp_path, formula):
    log = load_log(workbook(tmp_path / "log.xlsx", formula), PROBLEM)
    assert (column(log, "Y"), log.rows.pending, log.rows.failed) == ([5, 7, 0], 2, 0)


@pytest.mark.parametrize(
    ("formula", "results", "measured"),
    [
        ("=100-VLOOKUP(A~,Raw,2,FALSE)", (95, 93, 100, 100, "#N/A"), [95, 93, 100]),
        ("=IFERROR(VLOOKUP(A~,Raw,2,FALSE),9)", (5, 7, 0, 0, 9), [5, 7, 0, 9]),
        ('=VLOOKUP(A~,Raw,2,FALSE)+SUMIF(Raw[id],"S1",Raw[assay])', (10, 12, 5, 5, 5), [10, 12, 5, 5, 5]),
    ],
)
def test_arithmetic_on_a_lookup_waits_but_a_fallback_or_a_sum_does_not(tmp_path, formula, results, measured):
    assert column(load_log(workbook(tmp_path / "log.xlsx", formula, results), PROBLEM), "Y") == measured


def test_a_new_row_keeps_a_lookup_that_waits(tmp_path):
    path = workbook(tmp_path / "log.xlsx", "=VLOOKUP(A~,Raw,2,FALSE)")
    edited(path, lambda _, xml: xml.replace(b'<c r="B6"><v>5</v></c>', b""))
    with appending(path, PROBLEM) as writer:
        writer.add_pending([{"x": 8}])
    assert [cell.value for cell in load_workbook(path)["Runs"][6]][1::2] == [8, "=VLOOKUP(A6,Raw,2,FALSE)"]
    assert load_log(path, PROBLEM).pending_rows == (5, 6)


def test_a_zero_that_cannot_be_traced_gets_a_notice(tmp_path):
    log = load_log(workbook(tmp_path / "log.xlsx", "=SUMPRODUCT((Raw[id]=A~)*Raw[assay])"), PROBLEM)
    assert log.rows.used == 5 and noticed(log, "the 0 of 3 formulas", "D4")
