"""Stated errors, censored cells and the readings of failed runs, through every way of entering a row."""

import math
from dataclasses import replace

import numpy as np
import pytest

from cbo_cli import Study
from cbo_cli.logs.append import appending
from cbo_cli.logs.load import load_log
from cbo_cli.logs.values import as_values
from cbo_cli.problems.problem_file import read_problem, system_from_toml, system_to_toml
from core.belief.redundancy.settle import settle
from core.errors import InputError
from core.problem import Knob, Objective, Problem
from tests.support.cli import cbo, cbo_json
from tests.support.logs import loaded, noticed, saved

TOML = 'target = "y"\ngoal = "minimize"\ndesigned = true\n[knobs]\nx = [0, 9]\n[errors]\ny = "se"\n'
PROBLEM = Problem("y", "minimize", (Knob("x", 0, 9),), designed=True, errors=(("y", "se"),))
WITH_COST = replace(PROBLEM, objectives=(Objective("cost", "minimize"),))
RUNS = [
    ({"x": 1}, {"y": "n.d.", "cost": 3}),
    ({"x": 2}, {"y": 4.5, "se": 0.25, "cost": ">1.125"}),
    ({"x": 3}, {"y": math.nan, "cost": 7}),
    ({"x": 3}, {"y": 2.5, "se": None, "cost": "<0.5"}),
]


def assert_holds_runs(history):
    assert history.names == ("cost", "x", "y")
    np.testing.assert_array_equal(
        history.values, [[3, 1, 2.5], [1.125, 2, 4.5], [7, 3, np.nan], [0.5, 3, 2.5]]
    )
    assert history.cell_sides().tolist() == [[0, 0, -1], [1, 0, 0], [0, 0, 0], [-1, 0, 0]]
    assert history.cell_errors().tolist() == [[0, 0, 0], [0, 0, 0.25], [0, 0, 0], [0, 0, 0]]
    assert (list(history.failed), history.failed_rows) == ([{"x": 3}], {2})


def test_told_rows_arrive_whole():
    study = Study((), WITH_COST, policy="random")
    for run in RUNS:
        study.tell(*run)
    assert_holds_runs(study.history)
    assert (study.rows.used, study.rows.failed) == (3, 1)


@pytest.mark.parametrize(("name", "start"), [("a.csv", ""), ("a.csv", "x;cost;y\n"), ("a.xlsx", "")])
def test_appended_rows_read_back_as_they_were_told(tmp_path, name, start):
    with appending(saved(tmp_path, start, name), WITH_COST) as writer:
        for setting, outcome in RUNS:
            writer.add_measurement(setting, as_values(WITH_COST, outcome))
        writer.add_pending([{"x": 5}])
    log = load_log(tmp_path / name, WITH_COST)
    assert_holds_runs(log.history)
    assert (log.rows.used, log.rows.failed, log.rows.pending) == (3, 1, 1)


def test_a_limit_is_appended_with_the_decimal_mark_of_its_column(tmp_path):
    with appending(path := saved(tmp_path, "x;y;se\n1;2,5;0,1\n"), PROBLEM) as writer:
        writer.add_measurement({"x": 2}, as_values(PROBLEM, {"y": "<1.125"}))
    assert load_log(path, PROBLEM).history.values[:, 1].tolist() == [2.5, 1.125]


def test_a_failed_runs_message_is_no_measurement():
    study = Study((), WITH_COST, policy="random")
    study.tell({"x": 1}, {"y": math.nan, "cost": "timeout", "exit code": 137})
    assert (study.history.names, len(study.history), study.rows.failed) == (("cost", "x", "y"), 0, 1)


def test_errors_are_read_as_people_write_them(tmp_path):
    log = loaded(tmp_path, "x,y,SE\n1,3 mg,±0.5 mg\n2,4 mg,\n3,5 mg,+/- 2 mg\n4,1 mg,NA\n", PROBLEM)
    assert log.history.names == ("x", "y") and log.history.errors[:, 1].tolist() == [0.5, 0, 2, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y,se\n1,3,0.1\n2,4,-0.1\n", "row 3, column 'se': a standard error cannot be negative"),
        ("x,y,se\n1,3,small\n2,4,large\n", "row 2, column 'se': 'small' is not a number"),
        ("x,y,se\n1,300,5%\n2,400,4%\n", "row 2, column 'se': the error is in '%', but 'y' is not"),
        ("x,y,sem\n1,3,0.1\n", "has no column 'se'"),
    ],
)
def test_a_bad_error_in_a_log_is_refused(tmp_path, text, message):
    result = cbo("suggest", saved(tmp_path, text), "--problem", saved(tmp_path, TOML, "p.toml"))
    assert result.code == 2 and message in " ".join(result.stderr.split())


@pytest.mark.parametrize("error", [-1, "small"])
def test_a_bad_error_cannot_be_told(error):
    with pytest.raises(InputError, match="'se' is a standard error"):
        Study((), PROBLEM, policy="random").tell({"x": 1}, {"y": 2, "se": error})


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('x = "se"', "for measured variables"),
        ('se = "y"', "variable comes first"),
        ("y = 2", "name of a column"),
    ],
)
def test_a_bad_entry_under_errors_is_refused(tmp_path, entry, message):
    with pytest.raises(InputError, match=message):
        read_problem(saved(tmp_path, TOML.replace('y = "se"', entry), "p.toml"))


def test_errors_survive_writing_a_system():
    system = system_from_toml(TOML + '[equations]\nx = "1"\nse = "0.1 + x"\ny = "normal(x, se)"\n')
    assert system.problem == PROBLEM and system_from_toml(system_to_toml(system)) == system


def test_an_error_that_the_problem_does_not_name_is_pointed_out(tmp_path):
    log = loaded(tmp_path, "x,y,y_sem\n1,3,0.1\n2,4,0.3\n", replace(PROBLEM, errors=()))
    assert noticed(log, "'y_sem'", "[errors]")


def test_the_best_measured_is_a_run_below_detection(tmp_path):
    log = saved(tmp_path, "x,y,se\n1,0.9,\n2,0.2,\n3,n.d.,\n")
    flags = ("--problem", saved(tmp_path, TOML, "p.toml"), "--policy", "random")
    best = {"row": 4, "set": {"x": 3}, "value": 0.2, "censored": "below"}
    assert cbo_json("suggest", log, *flags)["best_measured"] == best
    assert "Best measured: below 0.2 in line 4" in cbo("suggest", log, *flags).stdout


def test_replicates_below_detection_are_no_copies_but_a_pasted_log_is():
    rows = [{"x": x / 3, "y": "<0.1" if x % 2 else 1 + math.sin(x) ** 2, "se": None} for x in range(20)]
    replicated = load_log(rows + rows[1::2], PROBLEM).history
    assert len(settle(PROBLEM, replicated).history) == 30
    assert len(settle(PROBLEM, load_log(rows + rows, PROBLEM).history).history) == 20


def test_a_simulator_gives_errors_limits_and_the_readings_of_a_failure(tmp_path):
    answers = [{"y": 2.5, "se": 0.5}, {"y": None}, {"y": "<0.1", "se": None}, {"y": 4}]
    answers = [answer | {"cost": cost} for cost, answer in enumerate(answers, 1)]
    model = saved(tmp_path, f"ANSWERS = {answers}\ndef run(knobs):\n    return ANSWERS.pop(0)\n", "model.py")
    problem = saved(tmp_path, TOML + "[limits]\ncost = { max = 9 }\n", "p.toml")
    flags = ("--problem", problem, "--policy", "random", "--trials", 3, "--max-failures", 1)
    answer = cbo_json("optimize", "--simulator", f"{model}:run", "--log", tmp_path / "log.csv", *flags)
    assert answer["rows"] == {"used": 3, "pending": 0, "failed": 1, "skipped": 0}
    assert answer["trials"][0]["outcome"]["se"] == 0.5 and answer["trials"][1]["censored"] == {"y": "below"}
    history = load_log(tmp_path / "log.csv", read_problem(problem)).history
    assert history.values[:, 0].tolist() == [1, 2, 3, 4] and history.errors[:, 2].tolist() == [0.5, 0, 0, 0]
    again = cbo_json("optimize", "--simulator", f"{model}:run", "--log", tmp_path / "log.csv", *flags)
    assert (again["rows"], again["trials"]) == (answer["rows"], answer["trials"])


def test_a_target_that_was_never_detected_shows_no_cause():
    study = Study([{"x": x, "y": "n.d.", "se": None} for x in range(10)], PROBLEM, policy="random")
    study.best()
    assert study.parents()["x"] < 0.5 and any("beyond detection in all 10" in text for text in study.cautions)
