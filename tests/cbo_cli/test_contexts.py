"""Advice for a context, and the parts of an answer that say how far to trust it."""

import math
from datetime import date

import numpy as np
import pytest
from pyrsistent import pmap

from cbo_cli import InputError, Study
from cbo_cli.campaigns.answers import option_document, options_listing
from cbo_cli.terminal.output import plain_data
from core.campaign import state
from core.campaign.advice import Estimate, Option
from core.problem import Knob, Problem
from tests.support.cli import cbo, cbo_json

PROBLEM = Problem("y", "maximize", (Knob("x", 0, 1),), designed=True, context=("lot",), order="day")
FILE = """
target = "y"
goal = "maximize"
designed = true
context = ["lot"]
order = "day"
[knobs]
x = [0, 1]
"""
SIMULATOR = """
def run(knobs):
    return {"y": knobs["x"], "lot": 7, "day": "2026-03-14"}

def bare(knobs):
    return {"y": knobs["x"]}
"""


def rows():
    """Lot B came last, though its rows stand first, and gives 5 more."""
    x, noise = np.random.default_rng(0).uniform(size=(2, 24)).round(3).tolist()
    return [
        {
            "day": f"2026-01-{25 - at:02}",
            "lot": "BA"[at % 2],
            "x": x[at],
            "y": x[at] + 5 * (1 - at % 2) + noise[at] / 5,
        }
        for at in range(24)
    ]


@pytest.fixture
def command(tmp_path):
    lines = [",".join(rows()[0]), *(",".join(map(str, row.values())) for row in rows())]
    (tmp_path / "log.csv").write_text("\n".join(lines) + "\n")
    (tmp_path / "p.toml").write_text(FILE)
    return "suggest", tmp_path / "log.csv", "--problem", tmp_path / "p.toml", "--policy", "ucb"


def test_each_context_is_fitted_once_until_a_row_is_told(monkeypatch):
    fitted, believe = [], state.believe

    def recording(*arguments, **options):
        fitted.append(options["context"]["lot"])
        return believe(*arguments, **options)

    monkeypatch.setattr(state, "believe", recording)
    study = Study(rows(), PROBLEM, policy="ucb")
    for context in (None, {"lot": "A"}, {"lot": "b"}, {"lot": "A"}):
        study.predict([{"x": 0.5}], context=context)
        assert any("lot = B, as in the latest row" in text for text in study.warnings) == (context is None)
    assert fitted == ["B", "A"]
    study.tell({"x": 0.5}, {"y": 0.6, "lot": "C", "day": date(2026, 1, 27)})
    study.predict([{"x": 0.5}])
    assert fitted == ["B", "A", "C"]


def test_told_rows_are_timed_as_a_log_would_time_them():
    told = [{"day": "2026-02-01", "lot": "A"}, {"lot": "A"}, {"day": "2025-12-01", "lot": "B"}]
    study = Study(rows(), PROBLEM, policy="ucb")
    for cells in told:
        study.tell({"x": 0.5}, cells | {"y": 1})
    read = Study(rows() + [cells | {"x": 0.5, "y": 1} for cells in told], PROBLEM, policy="ucb")
    assert study.history.times.tolist() == read.history.times.tolist()
    assert (study.history.names, study.context) == (read.history.names, {"lot": "A"})
    with pytest.raises(InputError, match="must be a date or time"):
        study.tell({"x": 0.5}, {"y": 1, "day": 3})
    assert study.rows.used == 27


def test_append_writes_the_context_and_the_next_call_carries_on_in_it(command):
    answer = cbo_json(*command, "--context", "lot=C", "--append")
    assert any("No row has lot = C" in warning for warning in answer["warnings"])
    assert command[1].read_text().splitlines()[-1].split(",")[1::2] == ["C", "PENDING"]
    command[1].write_text(command[1].read_text().replace("\n,C,", "\n2026-02-01,C,"))
    assert cbo_json(*command)["context"] == {"lot": "C"}


def test_without_a_problem_file_the_flag_names_the_context(command):
    answer = cbo_json(
        *command[:2], "--target", "y", "--maximize", "--designed", "--context", "lot=A", *command[4:]
    )
    assert (answer["context"], list(answer["best"]["set"])) == ({"lot": "A"}, ["x"])


@pytest.mark.parametrize(
    ("flag", "message"),
    [("lot", "NAME=VALUE"), ("lot=", "NAME=VALUE"), ("x=1", "not listed under `context`")],
)
def test_a_faulty_context_is_refused(command, flag, message):
    result = cbo(*command, "--context", flag)
    assert result.code == 2 and message in result.stderr


def test_optimize_records_the_context_that_is_returned_or_stated(tmp_path):
    (tmp_path / "p.toml").write_text(FILE)
    (tmp_path / "sim.py").write_text(SIMULATOR)
    command = ("optimize", "--problem", tmp_path / "p.toml", "--log", tmp_path / "l.csv", "--policy", "ucb")
    first = cbo_json(*command, "--simulator", f"{tmp_path}/sim.py:run", "--trials", 2)
    assert first["context"] == {"lot": "7"}
    second = cbo_json(*command, "--simulator", f"{tmp_path}/sim.py:bare", "--trials", 3, "--context", "lot=8")
    assert [trial["outcome"]["lot"] for trial in second["trials"]] == ["7", "7", "8"]
    assert (tmp_path / "l.csv").read_text().splitlines()[1].startswith("2026-03-14,7,")


def test_an_answer_gives_the_best_row_within_the_limit_its_margin_and_the_chance_of_success(command):
    command[3].write_text(FILE + "[limits]\nwaste = { max = 2, confidence = 0.9 }\n")
    header, *lines = command[1].read_text().splitlines()
    lines = [f"{line},{at % 5}" for at, line in enumerate(lines)]
    command[1].write_text("\n".join([f"{header},waste", *lines, ""]))
    answer, shown = cbo_json(*command), cbo(*command).stdout
    value, line, x = max((row["y"], at + 2, row["x"]) for at, row in enumerate(rows()) if at % 5 <= 2)
    assert answer["best_measured"] == {"row": line, "set": {"x": x}, "value": value}
    assert answer["limits"] == {"waste": {"min": None, "max": 2, "confidence": 0.9}}
    assert f"in line {line}," in shown and "90% for waste" in shown and "Success" not in shown
    assert set(answer["cautions"]) < set(answer["warnings"])
    assert not any("latest row" in caution for caution in answer["cautions"])
    low, high = answer["best"]["single_run"]
    assert low < answer["best"]["mean"] < high
    with command[1].open("a") as log:
        log.write("2026-01-26,B,0.99,FAILED,\n")
    assert "Success" in cbo(*command).stdout


def test_a_missing_forecast_is_null_or_a_dash():
    unknown = Estimate(math.nan, (math.nan, math.nan))
    option = Option(pmap({"x": 0.5}), unknown, unknown, pmap(), 1.0, "")
    document = plain_data(option_document(PROBLEM, option))
    assert (document["mean"], document["single_run"]) == (None, [None, None])
    assert options_listing("", PROBLEM, [option]).rows == [("x = 0.5",)]
    known = Option(pmap({"x": 1.0}), Estimate(1.0, (0.0, 2.0)), unknown, pmap(), 1.0, "")
    assert options_listing("", PROBLEM, [option, known]).rows[0] == ("1", "x = 0.5", "-", "-", "-")
