"""Formulas, percentages, errors and formats in workbooks that XlsxWriter saves."""

import math
import re
from dataclasses import replace
from zipfile import ZipFile

import pytest
from openpyxl import load_workbook

from cbo_cli.logs.append import appending
from cbo_cli.logs.load import Flags, load_log
from core.errors import InputError
from core.problem import Bound, Knob, Limit, Problem
from tests.support.logs import column, loaded, noticed
from tests.support.workbooks import Percent, edited, part, written

PROBLEM = Problem("Y", "maximize", (Knob("x", 0, 100),), designed=True)
SHEET = "xl/worksheets/sheet1.xml"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log.xlsx"


def ranged(low, high, **more):
    return replace(PROBLEM, knobs=(Knob("x", low, high),), **more)


def add_pending(path, spec, *settings):
    with appending(path, spec) as writer:
        return writer.add_pending(settings)


def with_results(**cells):
    def finish(book, sheet):
        for place, (formula, result) in cells.items():
            sheet.write_formula(place, formula, None, result)

    return finish


def test_xlsxwriters_zeros_are_no_results(path):
    written(path, [["x", "Y"], [1, "=A#*2"], [2, "=A#*2"]])
    with pytest.raises(InputError, match="cell B2: the formula has no saved result"):
        load_log(path, PROBLEM)


def test_links_without_results_are_not_taken_for_empty_rows(path):
    rows = [["x", "Y"], ["=Raw!A#", "=Raw!B#"]]
    written(path, rows, lambda book, _: book.add_worksheet("Raw").write_row("A2", [1, 2]))
    with pytest.raises(InputError, match="cell A2: the formula has no saved result"):
        load_log(path, PROBLEM)


def test_a_zero_among_given_results_is_one(path):
    written(path, [["x", "Y"], [1], [2]], with_results(B2=("=A2-1", 0), B3=("=A3-1", 1)))
    assert column(load_log(path, PROBLEM), "Y") == [0, 1]


def test_formulas_outside_the_data_need_no_result(path):
    rows = [
        ["=TODAY()"],
        ["x", "Y"],
        [1, 2, None, "=MAX(B3:B4)"],
        [3, 4],
        [None, "=A#*2"],
        [None, "=SUM(B3:B5)"],
    ]
    assert load_log(written(path, rows), PROBLEM).history.values.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("formula", "result", "measured"),
    [
        ("=C2*D2", 0, False),
        ("=C2-D2", 5, False),
        ("=100*(1-D2/C2)", 100, False),
        ("=C2/D2", "#DIV/0!", False),
        ("=EXP(D2)", 1, False),
        ("=IF(D2<5,1,0)", 1, False),
        ("=SUM(D2:E2)", 0, False),
        ('=IF(C2="","",C2-D2)', 5, False),
        ('=IF(D2="",0,D2)', 0, False),
        ("=C2+D2", 5, True),
        ("=AVERAGE(C2:E2)", 5, True),
        ("=AVERAGE(C2, D2)", 5, True),
        ('=IF(D2="",C2,D2)', 5, True),
        ("=IF(ISBLANK(D2),25,D2)", 25, True),
        ("=IF(A2>0,C2,D2)", 5, True),
        ("=C2-5", 0, True),
        ("=C2*(1+$H$1)", 5, True),
        ("=C2*tax", 5, True),
        ("=[1]Other!D2", 5, True),
        ("=C2)", 5, True),
    ],
)
def test_a_result_that_rests_on_a_blank_cell_is_pending(path, formula, result, measured):
    rows = [["x", "Y", "c", "d", "e"], [1, None, 5], [2, None, 1, 1, 1]]
    log = load_log(written(path, rows, with_results(B2=(formula, result), B3=("=A3", 2))), PROBLEM)
    assert column(log, "Y") == [result] * measured + [2]
    assert list(log.history.pending) == [{"x": 1}] * (not measured)


def test_text_may_be_joined_from_cells_of_which_some_are_blank(path):
    formula = '=IF(A2<>"","x","")&IF(C2<>"","|z","")'
    written(path, [["x", "Y", "z", "intervention"], [1, 2], [3, 4, 5]], with_results(D2=(formula, "x")))
    assert load_log(path, replace(PROBLEM, designed=False)).history.was_set[:, 0].tolist() == [True, False]


@pytest.mark.parametrize(
    "rows",
    [
        [[1, 1], [1, 1], [2, 2], [4, 4], [8, 8]],
        [[1, 3], [2, 5], [3, 4], [4, 6], [10, 7]],
        [[1, 3], [2, 5], [3, 4], [4, 6], [10, "PENDING"]],
        [[1, 3], [2, 5], [3, 4], [4, 6], [2.5, 4.5]],
    ],
)
def test_a_run_that_resembles_totals_is_kept(path, rows):
    counts = load_log(written(path, [["x", "Y"], *rows]), PROBLEM).rows
    assert counts.used + counts.pending == 5


def test_data_that_draws_on_other_rows_is_no_summary(path):
    problem = replace(PROBLEM, knobs=(Knob("x", choices=("p", "q", "r")),))
    runs = {f"C{row}": (f"=MAX(C$1:C{row - 1})+1", row - 1) for row in range(2, 6)}
    lookups = {f"B{row}": (f"=VLOOKUP(A{row},$K$20:$L$22,2)", row) for row in range(2, 6)}
    written(path, [["x", "Y", "run"], ["p"], ["q"], ["r"], ["p"]], with_results(**runs, **lookups))
    assert column(load_log(path, problem), "Y") == [2, 3, 4, 5]
    written(path, [["x", "Y"], [1, 2], [3, 4], [5]], with_results(B4=("=AVERAGE(B2:B3)", 3)))
    assert column(load_log(path, PROBLEM), "Y") == [2, 4, 3]


def test_the_totals_of_a_table_beside_the_log_cost_it_no_row(path):
    written(path, [["x", "Y"], *[[1, 2]] * 4], lambda _, sheet: sheet.add_table("E1:F4", {"total_row": True}))
    assert load_log(path, PROBLEM).rows.used == 4


def test_a_tables_typed_totals_are_passed_over(path):
    table = {"total_row": True, "columns": [{"header": "x"}, {"header": "Y"}]}

    def finish(book, sheet):
        sheet.add_table("A1:B4", table)
        sheet.write_row("A4", [4, 6])

    assert column(load_log(written(path, [[], [1, 2], [3, 4]], finish), PROBLEM), "Y") == [2, 4]


@pytest.mark.parametrize(
    ("spec", "stored", "read"),
    [
        (PROBLEM, [0.239, 0.07, 0.01234], [23.9, 7, 1.234]),
        (Flags("Y", "maximize", ("x",)), [0.239, 0.07], [23.9, 7]),
        (ranged(0.1, 1), [0.002, 0.008], [0.2, 0.8]),
        (ranged(0, 1), [0.002, 0.008], [0.2, 0.8]),
        (ranged(0, 5), [0.1, 0.3], [10, 30]),
        (ranged(0, 1), [0.239, 0.07], [0.239, 0.07]),
        (ranged(0, 1), [0.02, 0.05], [0.02, 0.05]),
        (ranged(0.5, 2), [0.8, 1.5], [0.8, 1.5]),
        (ranged(0.001, 0.01), [0.002, 0.008], [0.002, 0.008]),
        (ranged(0.5, 0.9), [0.1, 0.3], [0.1, 0.3]),
        (Flags("Y", "maximize", ("X=0:0.5",)), [0.239, 0.07], [0.239, 0.07]),
    ],
)
def test_percentages_are_read_and_added_in_the_problems_unit(path, spec, stored, read):
    written(path, [["x", "Y"], *([Percent(number), at] for at, number in enumerate(stored))])
    log = load_log(path, spec)
    (name,) = log.problem.knob_names
    assert column(log, name) == read and noticed(log, "as fractions") == (stored == read)
    add_pending(path, spec, {name: read[0]})
    cell = load_workbook(path).active.cell(len(stored) + 2, 1)
    assert (cell.value, cell.number_format) == (stored[0], "0.0%")
    assert list(load_log(path, spec).history.pending) == [{name: read[0]}]


@pytest.mark.parametrize(
    ("limit", "scale"), [({"low": 0.9}, 1), ({"low": 90}, 100), ({"low": 0}, 100), ({"high": 0.95}, 1)]
)
def test_a_limit_shows_the_unit_and_the_target_follows(path, limit, scale):
    written(path, [["x", "Y", "purity"], [1, Percent(0.5), Percent(0.875)], [2, Percent(0.25), Percent(1)]])
    log = load_log(path, replace(PROBLEM, limits=(Limit("purity", **limit),)))
    assert column(log, "purity") + column(log, "Y") == [scale * n for n in (0.875, 1, 0.5, 0.25)]


@pytest.mark.parametrize(
    ("cells", "read"),
    [
        ([Percent(0.25), Percent(0.5), 0.75], [25, 50, 75]),
        ([Percent(0.25), Percent(0.5), 75], [25, 50, 75]),
        ([Percent(0.25), "50%", 0], [25, 50, 0]),
        ([25, Percent(50), 75], [25, 50, 75]),
        ([25, Percent(0.5), 75], [25, 50, 75]),
        ([0.25, Percent(0.5), 0.75], [0.25, 0.5, 0.75]),
    ],
)
def test_a_column_that_is_only_partly_percent_has_one_unit(path, cells, read):
    written(path, [["x", "Y"], *([1, cell] for cell in cells)])
    assert column(load_log(path, PROBLEM), "Y") == read


@pytest.mark.parametrize("high", [1, 100])
def test_bounds_show_the_unit(path, high):
    written(path, [["x", "Y"], [1, Percent(0.5)], [2, Percent(0.25)]])
    assert column(load_log(path, replace(PROBLEM, bounds=(Bound("Y", 0, high),))), "Y") == [
        high / 2,
        high / 4,
    ]


def test_unformatted_numbers_in_both_units_are_refused(path):
    written(path, [["x", "Y"], [1, Percent(0.5)], [2, 0.4], [3, 60]])
    with pytest.raises(InputError, match=r"row 3, column 'Y': 0.4 could be 0.4% or 40%"):
        load_log(path, PROBLEM)


@pytest.mark.parametrize(
    ("code", "read"), [('0.0"%"', 0.5), (r"0\%", 0.5), ("0_%", 0.5), ("[Red]0 %", 50), (9, 50)]
)
def test_only_a_format_that_scales_is_percent(path, code, read):
    written(
        path,
        [["x", "Y"], [1]],
        lambda book, sheet: sheet.write("B2", 0.5, book.add_format({"num_format": code})),
    )
    assert column(load_log(path, PROBLEM), "Y") == [read]


def formatted(columns, code):
    return lambda book, sheet: sheet.set_column(columns, None, book.add_format({"num_format": code}))


@pytest.mark.parametrize(("spec", "value"), [(PROBLEM, 23.9), (ranged(0, 1), 0.239)])
def test_an_empty_column_formatted_as_percent_is_filled_so(path, spec, value):
    add_pending(written(path, [["x", "Y"]], formatted("A:B", "0%")), spec, {"x": value})
    assert [(c.value, c.number_format) for c in load_workbook(path).active[2]] == [
        (0.239, "0%"),
        ("PENDING", "0%"),
    ]
    assert list(load_log(path, spec).history.pending) == [{"x": value}]


def test_a_row_that_would_change_the_unit_is_refused(path):
    before = written(path, [["x", "Y"]], formatted("A:A", "0%")).read_bytes()
    with pytest.raises(InputError, match="would not read back as written"):
        add_pending(path, ranged(0, 1), {"x": 0.004})
    assert path.read_bytes() == before


@pytest.mark.parametrize("code", ["0%", "yyyy-mm-dd"])
def test_a_stray_format_does_not_change_a_new_number(path, code):
    def finish(book, sheet):
        sheet.set_row(2, None, book.add_format({"num_format": code}), {"hidden": True})

    add_pending(written(path, [["x", "Y"], [1, 2]], finish), PROBLEM, {"x": 5})
    assert list(load_log(path, PROBLEM).history.pending) == [{"x": 5}]
    assert not load_workbook(path).active.row_dimensions[3].hidden


def test_a_new_column_avoids_blank_formulas_and_merged_names(path):
    def finish(book, sheet):
        sheet.merge_range("C1:D1", "notes")
        sheet.write_formula("E2", '=""', None, "")

    problem = replace(PROBLEM, designed=False)
    add_pending(written(path, [["x", "Y"], [1, 2]], finish), problem, {"x": 5})
    assert load_workbook(path).active["F1"].value == "intervention"
    assert list(load_log(path, problem).history.pending) == [{"x": 5}]


def test_writing_over_a_shared_formula_leaves_excel_a_sound_file(path):
    """Excel keeps a filled-down formula in its first cell only, and lists formula cells in a chain."""
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/calcChain"
    content = "application/vnd.openxmlformats-officedocument.spreadsheetml.calcChain+xml"
    changes = {
        "<f>A3*2</f>": '<f t="shared" ref="B3:B5" si="0">A3*2</f>',
        "<f>A4*2</f>": '<f t="shared" si="0"/>',
        "<f>A5*2</f>": '<f t="shared" si="0"/>',
        ' fullCalcOnLoad="1"': "",
        "</Types>": f'<Override PartName="/xl/calcChain.xml" ContentType="{content}"/></Types>',
        'styles.xml"/>': f'styles.xml"/><Relationship Id="rId9" Type="{kind}" Target="calcChain.xml"/>',
    }

    def as_excel(name, xml):
        for old, new in changes.items():
            xml = xml.replace(old.encode(), new.encode())
        return xml

    written(path, [["x", "Y"], [1, 2], *[[None, "=A#*2"]] * 3])
    edited(path, as_excel, **{"xl/calcChain.xml": '<calcChain><c r="B3" i="1"/></calcChain>'})
    assert load_log(path, PROBLEM).rows.used == 1
    assert "Wrote over the formula of 'Y'" in add_pending(path, PROBLEM, {"x": 5})[1]
    assert [cell.value for cell in load_workbook(path).active["B"]][2:] == ["PENDING", "=A4*2", "=A5*2"]
    with ZipFile(path) as archive:
        assert not [name for name in archive.namelist() if b"calcChain" in name.encode() + archive.read(name)]
    assert b'calcId="0"' in part(path, "xl/workbook.xml")


def test_no_cell_of_an_array_is_written_over(path):
    def finish(book, sheet):
        sheet.write_array_formula("B2:B4", "{=A2:A4*2}", None, 2)

    assert "row 5" in add_pending(written(path, [["x", "Y"], [1]], finish), PROBLEM, {"x": 5})[0]
    log = load_log(path, PROBLEM)
    assert column(log, "Y") == [2] and list(log.history.pending) == [{"x": 5}]


@pytest.mark.parametrize(
    "error",
    [
        "#SPILL!",
        "#CALC!",
        "#FIELD!",
        "#GETTING_DATA",
        "#NV",
        "#WERT!",
        "#ÜBERLAUF!",
        "#¡VALOR!",
        "#¿NOMBRE?",
        "#N/D",
        "#DEEL/0!",
        "#Н/Д",
        "#ЗНАЧ!",
        "Err:502",
    ],
)
def test_an_error_in_any_language_is_no_value(path, error):
    written(path, [["z", "x", "Y"], [1, 1, 2], [error, 3, 4], [5, 5, 6]])
    stored = f'<c r="A3" t="e"><v>{error}</v></c>'.encode()
    edited(path, lambda _, xml: xml.replace(b'<c r="A3" t="s"><v>3</v></c>', stored))
    assert stored in part(path, SHEET)
    for log in load_log(path, PROBLEM), loaded(path.parent, f"z;x;Y\n1;1;2\n{error};3;4\n5;5;6\n", PROBLEM):
        assert math.isnan(column(log, "z")[1]) and column(log, "Y") == [2, 4, 6]
        assert noticed(log, error, "no value")


@pytest.mark.parametrize("text", ["#3", "#batch", "#1!"])
def test_other_text_with_a_hash_is_not_an_error(tmp_path, text):
    with pytest.raises(InputError, match="is not a number"):
        loaded(tmp_path, f"x,Y\n1,2\n3,{text}\n", PROBLEM)


def test_strict_open_xml_is_read_and_stays_strict(path):
    def strict(name, xml):
        for usual, new in (("spreadsheetml/2006/main",) * 2, ("officeDocument/2006/relationships",) * 2):
            new = "http://purl.oclc.org/ooxml/" + new.replace("/2006", "")
            xml = xml.replace(f"http://schemas.openxmlformats.org/{usual}".encode(), new.encode())
        xml = xml.replace(b'<c r="C2"><v>7</v>', b'<c r="C2" t="d"><v>2024-03-01</v>')
        xml = xml.replace(b"<workbookPr ", b'<workbookPr dateCompatibility="0" ')
        return xml.replace(b"<workbook ", b'<workbook conformance="strict" ')

    edited(written(path, [["x", "Y", "day"], [Percent(0.25), 2, 7], [Percent(0.5), 4]]), strict)
    add_pending(path, PROBLEM, {"x": 75})
    log = load_log(path, PROBLEM)
    assert log.history.values.tolist() == [[25, 2], [50, 4]] and list(log.history.pending) == [{"x": 75}]
    assert noticed(log, "'day'", "dates") and b"spreadsheetml/2006" not in part(path, SHEET)


@pytest.mark.parametrize(("member", "name"), [("content.xml", ".ods"), ("xl/workbook.bin", ".xlsb")])
def test_other_spreadsheet_formats_are_refused_by_name(path, member, name):
    with ZipFile(path, "w") as archive:
        archive.writestr(member, "")
    with pytest.raises(InputError, match=name):
        load_log(path, PROBLEM)


def test_excels_escapes_for_line_breaks_are_the_character(path):
    problem = Problem("Y", "maximize", (Knob("base used", choices=("a b", "pos_x1000_")),), designed=True)
    written(path, [["base\r\nused", "Y"], ["a\r\nb", "1\r"], ["a b\r", 2], ["pos_x1000_", 3]])
    assert b"_x000D_" in part(path, "xl/sharedStrings.xml")
    log = load_log(edited(path, lambda _, xml: xml.replace(b"_\n", b"__x000a_")), problem)
    assert (column(log, "base used"), column(log, "Y")) == ([0, 0, 1], [1, 2, 3])


@pytest.mark.parametrize("spare", [1, 300])
@pytest.mark.parametrize("numbered", [False, True])
def test_unticked_checkboxes_below_the_data_are_no_rows(path, spare, numbered):
    rows = [[3, 5, True], [1, 6, False], [7, 2, True], *[[None, None, False]] * spare]
    written(path, [["run", "x", "Y", "done"], *([at if numbered else None, *r] for at, r in enumerate(rows))])
    log = load_log(path, PROBLEM)
    assert column(log, "Y") == [5, 6, 2] and log.rows.skipped == 0 and noticed(log, "unticked", "row 5")
    assert add_pending(path, PROBLEM, {"x": 4}) == ("Added to the sheet 'Runs' in row 5.",)
    assert load_log(path, PROBLEM).pending_rows == (5,)


def test_a_pending_run_with_every_checkbox_off_stays(path):
    written(path, [["a", "b", "Y"], [True, False, 3], [False, True, 5], [False, False]])
    assert load_log(path, Flags("Y", "maximize", designed=True)).rows.pending == 1


def test_run_numbers_that_are_stored_with_a_point_leave_their_rows_free(path):
    written(path, [["run", "x", "Y"], [1, 3, 5], [2, 4, 6], [3], [4], [5]])
    edited(path, lambda name, xml: re.sub(rb'(<c r="A\d"><v>\d)', rb"\1.0", xml))
    assert b"<v>5.0</v>" in part(path, SHEET)
    assert add_pending(path, PROBLEM, {"x": 4}) == ("Added to the sheet 'Runs' in row 4.",)


def test_a_named_sheet_is_read_and_appended_to(path):
    def second(book, _):
        sheet = book.add_worksheet("Plate 2")
        sheet.write_row(0, 0, ["x", "Y"])
        sheet.write_row(1, 0, [8, 9])

    written(path, [["x", "Y"], [1, 2]], second)
    with appending(path, PROBLEM, sheet="plate 2") as writer:
        writer.add_measurement({"x": 3}, {"Y": 4})
    assert column(load_log(path, PROBLEM, sheet="Plate 2"), "Y") == [9, 4]
    first = load_log(path, PROBLEM)
    assert column(first, "Y") == [2] and noticed(first, "not 'Plate 2'", "--sheet")
    with pytest.raises(InputError, match=r"no sheet 'Plate 3'.*'Runs', 'Plate 2'"):
        load_log(path, PROBLEM, sheet="Plate 3")


def test_a_new_workbook_takes_the_name_of_the_sheet(path):
    with appending(path, PROBLEM, sheet="June") as writer:
        writer.add_pending([{"x": 3}])
    assert load_workbook(path).sheetnames == ["June"]


@pytest.mark.parametrize(("name", "sheet"), [("log.csv", "June"), ("log.xlsx", "6/7")])
def test_an_impossible_sheet_is_refused_before_anything_is_written(tmp_path, name, sheet):
    with pytest.raises(InputError, match="--sheet"), appending(tmp_path / name, PROBLEM, sheet=sheet):
        pytest.fail("The writer was handed out.")
