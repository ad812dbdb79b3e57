"""`cbo suggest --plate` and `--replicates`, from the command to the log and back."""

import tomllib

import numpy as np
import pytest
from openpyxl import Workbook, load_workbook
from rich.console import Console

from cbo_cli import Study
from cbo_cli.campaigns.run_sheet import run_sheet
from cbo_cli.logs.load import Flags, load_log
from core.belief.redundancy.settle import settle
from core.problem import Knob, Problem
from tests.support.cli import cbo, cbo_json
from tests.support.studies import problem_text, read_log, refusal, suggest, suggest_command, write_log

PROBLEM = problem_text("a = [0, 1]\nb = [0, 1]")
ROWS = [{"a": "0.1", "b": "0.25", "y": "3.5"}, {"a": "0.9", "b": "0.5", "y": "4.25"}]
PLATE = ("--plate", "2x4", "--replicates", 2, "--append")
WELLS = ["A1", "A2", "A3", "A4", "B1", "B2", "B3", "B4"]


def test_wells_reach_the_log_in_run_order_and_never_become_a_variable(tmp_path):
    first = suggest(tmp_path, ROWS, PROBLEM, *PLATE)["suggestions"]
    log = read_log(path := tmp_path / "log.csv")
    assert log[:2] == [row | {"well": ""} for row in ROWS]
    assert [row["well"] for row in log[2:]] == [each["well"] for each in first] == WELLS
    assert [{name: float(row[name]) for name in "ab"} for row in log[2:]] == [each["set"] for each in first]
    assert [each["set"] for each in first if each["replicate"]] == [{"a": 0.9, "b": 0.5}] * 2

    # From the second plate on the wells recur, as the labels of a variable would.
    for _ in range(2):
        later = cbo_json("suggest", path, "--problem", tmp_path / "problem.toml", *PLATE)
    assert not any("--pending-as-candidates" in warning for warning in later["warnings"])
    assert [each["set"] for each in later["suggestions"] if each["replicate"]] == [{"a": 0.9, "b": 0.5}] * 2
    noise = np.random.default_rng(0).normal(size=26)
    write_log(path, [row | {"y": round(y, 3)} for row, y in zip(read_log(path), noise, strict=True)])
    studies = Study(path, tmp_path / "problem.toml"), Study(path, target="y", goal="maximize", designed=True)
    for study in studies:
        study.tell({"a": 0.2, "b": 0.2}, {"y": 1, "well": "C1"})
        assert study.history.names == ("a", "b", "y")
    draft = tmp_path / "draft.toml"
    assert cbo("init", path, "--target", "y", "--maximize", "--designed", "--out", draft).code == 0
    assert tomllib.loads(draft.read_text())["ignore"] == ["well"]


@pytest.mark.parametrize(
    ("name", "cell", "written"), [("Well ID", "B07", "Well ID"), ("well", "north", "well id")]
)
def test_a_column_of_wells_is_used_and_any_other_is_left_alone(tmp_path, name, cell, written):
    suggest(tmp_path, [row | {name: cell} for row in ROWS], PROBLEM, *PLATE)
    log = read_log(tmp_path / "log.csv")
    assert [row[name] for row in log[:2]] == [cell] * 2
    assert [row[written] for row in log[2:]] == WELLS
    assert set(log[0]) == {"a", "b", "y", name, written}


def test_a_workbook_gains_the_column(tmp_path):
    book, path = Workbook(), tmp_path / "log.xlsx"
    for row in (("a", "b", "y"), (0.1, 0.25, 3.5), (0.9, 0.5, 4.25)):
        book.active.append(row)
    book.save(path)
    (tmp_path / "problem.toml").write_text(PROBLEM)
    for _ in range(2):
        cbo_json("suggest", path, "--problem", tmp_path / "problem.toml", *PLATE)
    rows = list(load_workbook(path).active.values)
    assert rows[:3] == [("a", "b", "y", "well"), (0.1, 0.25, 3.5, None), (0.9, 0.5, 4.25, None)]
    assert [row[2:] for row in rows[3:]] == [("PENDING", well) for well in WELLS * 2]


def test_replicates_without_a_plate_are_numbered_in_the_log(tmp_path):
    answer = suggest(tmp_path, ROWS, PROBLEM, "--batch", 3, "--replicates", 2, "--append")
    numbers = [row["replicate"] for row in read_log(tmp_path / "log.csv")[2:]]
    assert [bool(number) for number in numbers] == [each["replicate"] for each in answer["suggestions"]]
    assert sorted(numbers) == ["", "", "", "1", "2"]
    assert Study(tmp_path / "log.csv", tmp_path / "problem.toml").history.names == ("a", "b", "y")


@pytest.mark.parametrize(("name", "form"), [("well", "A{}"), ("replicate", "{}")])
def test_repeats_that_agree_exactly_count_but_pasted_rows_do_not(name, form):
    runs = [dict(zip("aby", row, strict=True)) for row in np.random.default_rng(0).random((12, 3))]
    repeated = [row | {name: form.format(at)} for at, row in enumerate(runs * 2, 1)]

    def counted(rows):
        log = load_log(rows, Flags("y", "maximize", (), True))
        return len(settle(log.problem, log.history).history)

    assert (counted(repeated), counted(repeated[:12] * 2), counted(runs * 2)) == (24, 12, 12)


def test_a_replicate_that_is_still_pending_is_not_taken_for_a_leftover():
    def notices(well):
        rows = [{"a": 1, "y": "PENDING", "well": "A1"}, {"a": 1, "y": 2, "well": well}, {"a": 2, "y": 3}]
        return " ".join(load_log(rows, Flags("y", "maximize", (), True)).notices)

    assert ["delete the pending row" in notices(well) for well in ("A2", "A1", "")] == [False, True, True]


def test_a_refusal_leaves_the_log_as_it_was(tmp_path):
    command = suggest_command(tmp_path, ROWS, PROBLEM)
    assert "leave out --batch to fill this one with 6" in refusal(*command, *PLATE, "--batch", 7)
    assert "cannot write wells" in refusal(*command, *PLATE, "--pending-as-candidates")
    assert read_log(tmp_path / "log.csv") == ROWS


@pytest.mark.parametrize(("knobs", "tables"), [(4, 1), (14, 2)])
def test_a_run_takes_one_line_of_80_columns_and_no_knob_is_lost(knobs, tables):
    names = [f"part_{at}" for at in range(knobs)]
    varied = (*(Knob(name, 0, 10, step=0.5) for name in names), Knob("base", choices=("[b]水", "NaH")))
    study = Study((), Problem("y", "maximize", (*varied, Knob("oven", 20, 80, per_batch=1)), designed=True))
    options, console = study.ask(plate=12), Console(width=80)
    with console.capture() as shown:
        console.print(run_sheet(study, options))
    lines = shown.get().splitlines()
    assert shown.get().count("oven") == 1 and "In every run: oven = " in lines[1]
    for option in options:
        own = [line.split()[2:] for line in lines if line.startswith(f"{option.well} ")]
        values = [f"{option.setting[name]:g}" for name in names]
        assert len(own) == tables and [cell for line in own for cell in line] == [
            *values,
            option.setting["base"],
        ]
