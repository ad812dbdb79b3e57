"""Every command that reads a log takes --sheet."""

import pytest
from openpyxl import Workbook, load_workbook

from cbo_cli import Study
from tests.support.cli import cbo, cbo_json

FLAGS = ("--target", "Y", "--maximize", "--designed", "--sheet", "Second")


@pytest.fixture
def log(tmp_path):
    book = Workbook()
    for sheet, rows in ((book.active, 5), (book.create_sheet("Second"), 12)):
        sheet.append(["x", "Y"])
        for at in range(rows):
            sheet.append([at * 5 % 12 + 0.5, 2 * (at * 5 % 12) + at % 3 / 4])
    book.save(tmp_path / "log.xlsx")
    return tmp_path / "log.xlsx"


@pytest.mark.parametrize("command", [("predict", "--set", "x=3"), ("explain",), ("validate-model",)])
def test_a_command_reads_the_sheet(log, command):
    assert cbo(command[0], log, *command[1:], *FLAGS, "--json").json["rows"]["used"] == 12


def test_a_study_reads_the_sheet(log):
    assert Study(log, target="Y", goal="maximize", policy="random", sheet="Second").rows.used == 12


def test_suggest_appends_to_the_sheet(log):
    cbo_json("suggest", log, *FLAGS, "--policy", "random", "--append")
    assert [sheet.max_row for sheet in load_workbook(log)] == [6, 14]


def test_optimize_starts_and_resumes_the_sheet(tmp_path):
    log = tmp_path / "new.xlsx"
    arguments = ("optimize", "--system", "toy", "--observations", 5, "--policy", "random", "--sheet", "Runs")
    for trials in (1, 2):
        cbo_json(*arguments, "--log", log, "--trials", trials)
        assert load_workbook(log)["Runs"].max_row == 6 + trials
    assert "give --log FILE" in cbo(*arguments).stderr
