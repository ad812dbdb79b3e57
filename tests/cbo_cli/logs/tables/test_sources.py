"""A log gives the clean file's result however it was saved, or an error that names the place."""

import codecs
import io
import subprocess
import sys
import unicodedata
from datetime import datetime

import pandas as pd
import pytest
from openpyxl import Workbook

from cbo_cli.logs.load import Flags, load_log
from cbo_cli.logs.tables.table import MAX_BYTES, MAX_COLUMNS, MAX_ROWS
from core.errors import InputError
from tests.support.logs import CLEAN, FIXTURES, PROBLEM, assert_is_clean_log, column, loaded, noticed, saved

ROWS = [line.split(",") for line in CLEAN.splitlines()]
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
X_AND_Y = Flags("Y", "maximize", ("x=0:1",))


def joined(rows, separator=","):
    return "".join(separator.join(row) + "\n" for row in rows)


def with_column(name, *cells):
    return joined([cell, *row] for cell, row in zip((name, *cells), ROWS, strict=True))


def workbook(rows):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    return book


def typed(cell):
    return float(cell) if cell[-1:].isdigit() else cell or None


SILENT = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": joined(ROWS, "\t").encode("utf-16"),
    "utf-16 big-endian": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "colour codes": CLEAN.replace("water", "\x1b[32mwater\x1b[0m", 1).replace("1200", "\x1b[1m1200\x1b[0m"),
    "semicolons": joined(ROWS, ";"),
    "spaces": joined(ROWS, " , "),
    "quotes and spaces": joined(([f'"{cell}"' for cell in row] for row in ROWS), " , "),
    "blank rows": CLEAN.replace("\n", "\n\n,,,,\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "reversed columns": joined(row[::-1] for row in ROWS),
    "typographic minus": CLEAN.replace("-3.5", "−3.5"),
    "accountant's minus": CLEAN.replace("-3.5", "(3.5)"),
    "full-width digits": CLEAN.replace("1200", "１２００"),
    "statuses in other cases": CLEAN.replace("PENDING", " pending").replace("FAILED", "nan"),
    "blank pending": CLEAN.replace("PENDING", ""),
    "loose intervention": CLEAN.replace("temp|solvent", "Solvent | TEMP"),
}
NOTICED = {
    "windows-1252": (CLEAN.encode("cp1252"), "Windows-1252"),
    "decimal commas": (GERMAN, "decimal comma"),
    "thousands points": (GERMAN.replace("1200", "1.200").replace("2500", "2.500"), "decimal comma"),
    "thousands spaces": (GERMAN.replace("2500", "2\xa0500"), "decimal comma"),
    "thousands commas": (CLEAN.replace("1200", '"1,200"'), "thousands"),
    "excel hint": ("sep=;\n" + GERMAN, "row 2 as the header"),
    "title": ("Screen 4, March\n\nTarget:,Y\n" + CLEAN, "row 4 as the header"),
    "title with commas": ("Screen, one\nby me, myself\n" + GERMAN, "row 3 as the header"),
    "group names": ("inputs,,,outputs,\n" + CLEAN, "row 2 as the header"),
    "units row": (f"{HEADER}\n,°C,mg,%,\n{BODY}", "second header"),
    "dashes for units": (f"{HEADER}\n,-,-,-,\n{BODY}", "second header"),
    "repeated header": (CLEAN + HEADER, "repeated header"),
    "comment": (CLEAN + "# checked\n", "remark"),
    "totals": (CLEAN + "Total,1435,1.875,2502.25,\n", "summary"),
    "header case": (HEADER.replace("temp", "TEMP ").replace("Y", "y") + "\n" + BODY, "'TEMP' for 'temp'"),
    "label case": (CLEAN.replace("water,50", "Water,50"), "'Water' as 'water'"),
    "short rows": (CLEAN.replace(",\n", "\n"), "missing last cells"),
    "words for no value": (CLEAN.replace("1200,", "1200,n/a"), "'n/a' as having no value"),
    "units in cells": (joined([ROWS[0], *([r[0], r[1] + " °C", *r[2:]] for r in ROWS[1:])]), "unit '°C'"),
    "unnamed index": (with_column("", *"012345"), "no name"),
    "id": (with_column("Run ID", *"112233"), "identifiers"),
    "dates": (with_column("when", *(f"0{day}.03.2024" for day in "112233")), "dates"),
    "notes": (with_column("Notes", "1", "2", '"two\nlines"', "", "3", ""), "notes"),
    "constant": (with_column("rig", *"777777"), "single value"),
    "empty column": (with_column("pH", *[""] * 6), "no values"),
}


@pytest.mark.parametrize("form", SILENT)
def test_another_spelling_of_the_same_table(tmp_path, form):
    log = loaded(tmp_path, SILENT[form])
    assert_is_clean_log(log)
    assert len(log.notices) == len(loaded(tmp_path, CLEAN).notices)


@pytest.mark.parametrize("form", NOTICED)
def test_what_is_dropped_or_retyped_has_a_notice(tmp_path, form):
    content, words = NOTICED[form]
    log = loaded(tmp_path, content)
    assert_is_clean_log(log)
    assert noticed(log, words)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('x,Y\n1,2\n2,"1,234"\n', "row 3, column 'Y': '1,234' could be 1.234 or 1234"),
        ("x;z;Y\n0.5;0,5;1.234\n", "row 2, column 'Y': '1.234' could be"),
        ('x,Y\n0.5,1.125\n0.25,"0,5"\n', "row 2, column 'Y': '1.125' could be"),
        ("x,Y\n1,2\n\n2,about 3\n", "row 4, column 'Y': 'about 3' is not a number"),
        ("x,z,Y\n1,5,2\n2,~0.1,3\n3,6,4\n", "row 3, column 'z': '~0.1' is not a number"),
        ("x,Y\n1,2%\n2,3%\n3,0.04\n", "row 4, column 'Y': '0.04' is not a number like '2%'"),
        ("x,Y\n1,2\n2,1_0\n", "row 3, column 'Y'"),
        ("x,Y\n1,2\n2,inf\n", "row 3, column 'Y': 'inf' is infinite"),
        ("x,Y\n1,2\n2,3,5\n", "row 3: 3 cells under 2 column names"),
        ('x,Y,note\n1,2,"open\n2,3,\n', "row 2: .* Close each quote"),
        ("x,Y,Y\n1,2,3\n", "columns 2 and 3 are each named 'Y'"),
        ("x,Yy\n1,2\n", "no column 'Y'. Did you mean 'Yy'"),
        ("x,Y,intervention\n1,2,z\n", "row 2, column 'intervention': there is no column 'z'"),
        (b"x,Y\n1,\x81\n", "not UTF-8, UTF-16 or Windows-1252 text.*--encoding"),
        (b"x,Y\n1,2\0\n", "line 2: a cell holds a NUL"),
        (b"PK\x03\x04 cut short", "not a readable workbook"),
        (b"\xd0\xcf\x11\xe0", r"\.xls"),
        (" \n", "is empty"),
    ],
)
def test_an_unclear_file_is_refused_with_the_place(tmp_path, content, message):
    with pytest.raises(InputError, match=f"log.csv.*{message}"):
        loaded(tmp_path, content, X_AND_Y)


@pytest.mark.parametrize(
    ("content", "value"), [("x;Y\n1;1,234\n", 1.234), ("x;Y\n1;1.234\n", 1.234), ("x;Y\n0,5;1.234\n", 1234)]
)
def test_the_rest_of_the_file_settles_three_decimals(tmp_path, content, value):
    assert column(loaded(tmp_path, content, X_AND_Y), "Y") == [value]


def test_variables_may_be_named_by_numbers(tmp_path):
    log = loaded(tmp_path, "Genes\n12,677\n1,2\n677,12\n", Flags("677", "minimize"))
    assert log.history.values.tolist() == [[1, 2], [677, 12]]


def test_size_limits(tmp_path):
    def table(width):
        names = ["x", "Y", *(f"v{at}" for at in range(width - 2))]
        return joined([names, ["1"] * width, ["2"] * width])

    assert len(loaded(tmp_path, table(MAX_COLUMNS), X_AND_Y).history.names) == MAX_COLUMNS
    with pytest.raises(InputError, match="the limit is 250"):
        loaded(tmp_path, table(MAX_COLUMNS + 1), X_AND_Y)
    # The open quote would be the error if any row were parsed.
    with pytest.raises(InputError, match="limit of 2,000,000 rows"):
        loaded(tmp_path, 'x,Y\n"' + "1,2\n" * (MAX_ROWS + 200), X_AND_Y)
    with (tmp_path / "sparse.csv").open("wb") as stream:
        stream.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit"):
        load_log(tmp_path / "sparse.csv", X_AND_Y)


def test_a_long_log_keeps_its_rows_in_order(tmp_path):
    rows = [[repr(at / 7), "n.a." if at == 1500 else str(at)] for at in range(1501)]
    log = loaded(tmp_path, joined([["x", "Y"], *rows]), X_AND_Y)
    assert column(log, "x") == [at / 7 for at in range(1501)]
    assert column(log, "Y")[:-1] == list(range(1500))


def test_a_workbook_with_a_cover_sheet_a_title_and_dates(tmp_path):
    book = workbook([["About", "this file"]])
    sheet = book.create_sheet("Runs")
    for row in (["Screen 4"], [], [*ROWS[0], "day"]):
        sheet.append(row)
    for day, row in enumerate(ROWS[1:], 1):
        sheet.append([*map(typed, row), datetime(2024, 3, day)])
    book.save(tmp_path / "log.xlsx")
    log = load_log(tmp_path / "log.xlsx", PROBLEM)
    assert_is_clean_log(log)
    assert noticed(log, "sheet 'Runs'") and noticed(log, "'day'", "dates")


def test_a_workbooks_own_numbers_are_never_thousands(tmp_path):
    book = workbook([["x", "Y"], [0.25, 1.125], [None, "0,5"]])
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "log.xlsx")
    assert load_log(tmp_path / "log.xlsx", X_AND_Y).history.values.tolist() == [[0.25, 1.125], [0.25, 0.5]]


def test_a_formula_without_a_result_is_not_a_pending_run(tmp_path):
    workbook([["x", "Y"], [1, "=A2*2"]]).save(tmp_path / "log.xlsx")
    with pytest.raises(InputError, match="cell B2: the formula has no saved result"):
        load_log(tmp_path / "log.xlsx", X_AND_Y)


def test_frames_and_dicts_give_the_files_result():
    assert_is_clean_log(load_log(pd.read_csv(io.StringIO(CLEAN)), PROBLEM))
    assert_is_clean_log(load_log(pd.read_csv(io.StringIO(CLEAN)).convert_dtypes(), PROBLEM))
    rows = [{name: typed(cell) for name, cell in zip(ROWS[0], row, strict=True) if cell} for row in ROWS[1:]]
    assert_is_clean_log(load_log(rows, PROBLEM))


@pytest.mark.parametrize("source", [{"x": [1]}, [[1, 2]], 3])
def test_other_objects_are_refused(source):
    with pytest.raises(InputError, match="dict"):
        load_log(source, X_AND_Y)


def test_a_missing_file_or_a_folder(tmp_path):
    for path in (saved(tmp_path, CLEAN).with_name("other.csv"), tmp_path):
        with pytest.raises(InputError, match="Cannot read"):
            load_log(path, PROBLEM)


def test_reading_csv_loads_no_heavy_library():
    script = (
        "import sys; from cbo_cli.logs.load import Flags, load_log;"
        "load_log(sys.argv[1], Flags('Y', 'maximize'));"
        "print(*{'pandas', 'openpyxl', 'scipy', 'jax'} & sys.modules.keys())"
    )
    assert not subprocess.check_output([sys.executable, "-c", script, FIXTURES / "log.csv"]).strip()
