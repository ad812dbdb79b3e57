from xml.etree import ElementTree

import numpy as np
import pytest

from cbo_cli.benchmarks import calibration as asking
from cbo_cli.benchmarks.calibration import read_petshop, read_sachs
from tests.support.cli import cbo, cbo_json
from validation.calibration.results import score_edges

COMMAND = "benchmark", "calibration"


@pytest.fixture
def sachs(tmp_path):
    """A collider, whose edges observation can orient: raf -> erk <- mek."""
    raf, mek, pka, noise = np.random.default_rng(0).normal(size=(4, 300))
    rows = np.column_stack([raf, mek, pka, raf + mek + 0.5 * noise])
    lines = ["raf,mek,pka,erk,intervention", *(",".join(f"{x:.4f}" for x in row) + ",erk" for row in rows)]
    (tmp_path / "sachs.csv").write_text("\n".join(lines))
    (tmp_path / "conditions.csv").write_text("condition\n" + "rest\ndrug\n" * 150)
    (tmp_path / "edges.csv").write_text("from,to\nraf,erk\nmek,erk\n")
    return tmp_path


def test_a_short_run_is_shown_but_not_judged_and_processes_change_nothing():
    flags = *COMMAND, "--family", "few", "--family", "counts", "--logs", 3, "--seed", 1
    answer = cbo_json(*flags)
    assert not answer["complete"] and not answer["checks"]
    assert "every check of few (ran 3 of 90 logs)" in answer["unjudged"]
    assert [result["family"] for result in answer["results"]["logs"]] == ["few"] * 3 + ["counts"] * 3
    assert cbo_json(*flags, "--jobs", 2)["results"] == answer["results"]


@pytest.mark.parametrize("kind", ["designed", "observed"])
def test_one_kind_of_log_can_be_run_alone(kind):
    answer = cbo_json(*COMMAND, "--family", "counts", "--logs", 4, f"--{kind}", "--seed", 1)
    assert [result["shape"]["designed"] for result in answer["results"]["logs"]] == [kind == "designed"] * 4
    assert cbo(*COMMAND, "--family", "failures", "--observed").code == 2


def test_validation_is_tried_on_noise_and_on_a_signal():
    answer = cbo_json(*COMMAND, "--family", "validation", "--logs", 2, "--observed", "--seed", 1)
    assert [result["passed"] for result in answer["results"]["verdicts"]] == [False, False, True, True]


def test_a_campaign_meets_its_failures(monkeypatch):
    monkeypatch.setattr(asking, "TRIALS", 16)
    result = cbo(*COMMAND, "--family", "failures", "--logs", 1)
    assert result.code == 0 and "Failed after trial 15" in result.stdout
    assert "failures (ran 1 of 12 campaigns)" in result.stderr


@pytest.mark.parametrize(("edges", "code"), [("raf,erk\nmek,erk", 0), ("erk,raf\npka,mek", 1)])
def test_the_exit_code_follows_the_check(sachs, edges, code):
    (sachs / "edges.csv").write_text(f"from,to\n{edges}\n")
    result = cbo(*COMMAND, "--family", "sachs", "--sachs", sachs, "--junit", sachs / "out.xml")
    assert result.code == code and "12 ordered pairs" in " ".join(result.stdout.split())
    assert ElementTree.parse(sachs / "out.xml").find("testsuite").get("failures") == str(code)


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("conditions.csv", "condition\nrest\n", "one condition for each row"),
        ("edges.csv", "cause,effect\nraf,erk\n", "a column 'from'"),
        ("edges.csv", "from,to\nRaf,Erk\n", "joins two columns"),
        ("edges.csv", "from,to\nraf,erk,mek\n", "line 2"),
    ],
)
def test_bad_real_data(sachs, file, text, message):
    (sachs / file).write_text(text)
    result = cbo(*COMMAND, "--sachs", sachs)
    assert result.code == 2 and file in result.stderr and message in result.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--family", "toy"), "--family toy is unknown"),
        (("--family", "petshop"), "--petshop"),
        (("--logs", "0"), "--logs"),
    ],
)
def test_bad_flags(flags, message):
    result = cbo(*COMMAND, *flags)
    assert result.code == 2 and message in result.stderr


@pytest.mark.parametrize(
    ("read", "folder", "edges", "variables"),
    [(read_sachs, "sachs", 20, 11), (read_petshop, "petshop", 42, 40)],
)
def test_the_constant_forecast_on_the_public_data(shared_data, read, folder, edges, variables):
    data, density = read(shared_data / folder), edges / (variables * (variables - 1))
    assert score_edges(folder, data.variables, data.reference, {}).constant == pytest.approx(
        density * (1 - density)
    )


def test_a_confounded_log_is_scored_at_both_ends_of_its_knob():
    logs = cbo_json(*COMMAND, "--family", "confounded", "--logs", 4, "--seed", 1)["results"]["logs"]
    assert [log["shape"]["experiments"] for log in logs] == [0, 0, 0, 12]
    assert [len(log["ends_held"]) for log in logs] == [2] * 4
