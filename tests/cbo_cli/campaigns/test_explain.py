"""`cbo explain` and `Study.explain`."""

import numpy as np
import pytest

from cbo_cli import Study
from tests.support.cli import cbo, cbo_json
from tests.support.studies import problem_text, refusal, write_log

PROBLEM = problem_text('"[red]x" = [0, 10]\nidle = [0, 1]', 'designed = true\ncontext = ["lot"]')


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    """y rises by 20 over the range of x with lot A, and falls by 10 with lot B."""
    folder, generator = tmp_path_factory.mktemp("explain"), np.random.default_rng(0)
    rows = [
        {"[red]x": x, "idle": generator.random(), "lot": lot, "y": slope * x + 0.2 * generator.normal()}
        for x in generator.permutation(11).tolist()
        for lot, slope in (("A", 2), ("B", -1))
    ]
    (folder / "problem.toml").write_text(PROBLEM, encoding="utf-8")
    return "explain", write_log(folder / "log.csv", rows), "--problem", folder / "problem.toml"


def test_the_document_is_for_the_context_and_agrees_with_the_study(command):
    answer = cbo_json(*command, "--context", "lot=A", "--tolerance", 2)
    effect, gain = answer["effects"]["[red]x"], answer["remaining_gain"]
    assert list(answer["effects"]) == ["[red]x", "idle"]
    assert (effect["size"], effect["shape"]) == (pytest.approx(20, rel=0.05), "rises")
    assert answer["effects"]["idle"]["size"] < 0.3
    assert gain["interval"][0] <= gain["mean"] <= gain["interval"][1] < answer["tolerance"] == 2
    assert (answer["stop"], answer["interactions"], answer["context"]) == (True, [], {"lot": "A"})

    found = Study(command[1], command[3], policy="greedy").explain(tolerance=1e-9, context={"lot": "A"})
    assert (found.effects["[red]x"].size, found.remaining_gain.mean) == (effect["size"], gain["mean"])
    assert not found.stop


def test_no_stop_is_advised_for_a_lot_that_has_not_been_run(command):
    answer = cbo_json(*command, "--context", "lot=C", "--tolerance", 1000)
    assert not answer["stop"]
    assert "lot = C" in answer["reason"]


def test_the_tables_keep_a_name_as_it_is_and_end_with_the_advice(command):
    result = cbo(*command)
    assert result.code == 0
    assert "[red]x lowers y." in result.stdout
    assert result.stdout.splitlines()[-1].startswith("Advice: stop.")
    assert "lot = B, as in the latest row" in result.stderr


def test_with_nothing_measured_the_keys_stay_and_are_null(tmp_path):
    log = write_log(tmp_path / "log.csv", [{"x": 1, "y": "PENDING"}, {"x": 2, "y": "FAILED"}])
    answer = cbo_json("explain", log, "--target", "y", "--maximize", "--knob", "x=0:3", "--designed")
    assert (answer["effects"]["x"]["size"], answer["effects"]["x"]["interval"]) == (None, [None, None])
    assert answer["remaining_gain"] == {"mean": None, "interval": [None, None]}
    assert (answer["stop"], answer["interactions"]) == (False, [])


@pytest.mark.parametrize("tolerance", ["0", "-1", "nan", "much"])
def test_a_bad_tolerance_is_refused(command, tolerance):
    assert "--tolerance" in refusal(*command, "--tolerance", tolerance)
