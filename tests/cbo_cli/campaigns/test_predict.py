"""`cbo predict` and `Study.predict`."""

import re

import numpy as np
import openpyxl
import pandas as pd
import pytest

from cbo_cli import InputError, Study
from tests.support.cli import cbo, cbo_json
from tests.support.studies import problem_text, refusal, suggest_command

KNOBS = 'temp = { range = [20, 80], step = 5 }\ndose = [0, 10]\nbase = { choices = ["NaH", "KOH"] }'
RULES = 'constraints = ["temp + 5 * dose <= 110"]\nexclude = [{ base = "NaH", temp = 20 }]'
SETTING = "--set", "temp=50", "--set", "dose=4.5", "--set", "base=KOH"


def truth(temp, dose, base, lot):
    return 0.2 * temp + dose + 3 * (base == "KOH") + 10 * (lot == "B")


@pytest.fixture(scope="module")
def designed(tmp_path_factory):
    rng, rows = np.random.default_rng(0), []
    for lot in [*rng.choice(["A", "B"], 23), "A"]:
        row = {"temp": 5 * rng.integers(6, 14), "dose": round(rng.uniform(1, 8), 1)}
        row |= {"base": rng.choice(["NaH", "KOH"]), "lot": lot}
        rows.append(row | {"y": truth(**row) + 0.3 * rng.normal()})
    problem = problem_text(KNOBS, f'designed = true\ncontext = ["lot"]\n{RULES}')
    return "predict", *suggest_command(tmp_path_factory.mktemp("designed"), rows, problem)[1:]


@pytest.fixture(scope="module")
def observed(tmp_path_factory):
    a, b, c, noise = np.random.default_rng(0).uniform(0, 1, (4, 40)).round(3)
    rows = [
        dict(zip("abcpy", row, strict=True)) for row in zip(a, b, c, 5 * c + b, a + c + noise, strict=True)
    ]
    graph = '\n[graph]\nrequired = [["c", "p"]]'
    tables = '[[mixtures]]\nknobs = ["a", "b"]\ntotal = 1\n[limits]\np = { max = 3 }'
    problem = problem_text("a = [0, 1]\nb = [0, 1]\nc = [0, 1]", "max_set_size = 2", tables + graph)
    return "predict", *suggest_command(tmp_path_factory.mktemp("observed"), rows, problem)[1:]


@pytest.fixture(scope="module")
def typed(designed):
    return cbo_json(*designed, *SETTING)


def table(folder, text):
    (folder / "plan.csv").write_text(text, encoding="utf-8")
    return "--settings", folder / "plan.csv"


def test_a_forecast_holds_the_truth_and_is_the_one_that_a_study_gives(designed, typed):
    (option,) = typed["predictions"]
    (low, high), (least, most) = option["interval"], option["single_run"]
    assert option["set"] == {"temp": 50, "dose": 4.5, "base": "KOH"} and option["context"] == {"lot": "A"}
    assert least < low < truth(50, 4.5, "KOH", "A") < high < most < least + 4
    assert not typed["cautions"] and any("lot = A" in warning for warning in typed["warnings"])
    study = Study(designed[1], designed[3], policy="greedy")
    assert study.predict([option["set"]])[0].target.mean == option["mean"]


def test_values_may_be_typed_loosely_and_after_one_flag(designed, typed):
    answer = cbo_json(*designed, "--set", "Temp = 50", "dose=4,5", "base=koh")
    assert answer["predictions"] == typed["predictions"]


def test_a_table_gives_each_row_its_own_context_and_names_those_that_break_rules(designed, typed, tmp_path):
    text = "Plan\n\nTemp;dose;base;lot;note\n"
    text += "50;4,5;KOH;;x\n20;2;NaH;b;\n80;9;KOH;A;\n52;12;koh;B;\n50;4,5;KOH;B;\n"
    answer = cbo_json(*designed, *table(tmp_path, text))
    first, *_, last = answer["predictions"]
    assert first["mean"] == pytest.approx(typed["predictions"][0]["mean"], abs=1e-3)
    assert last["mean"] - first["mean"] == pytest.approx(10, abs=1)
    assert [each["row"] for each in answer["predictions"]] == [4, 5, 6, 7, 8]
    assert {caution for caution in answer["cautions"] if "rule" in caution} == {
        "Setting 2 breaks a rule of the problem: base = NaH with temp = 20 is excluded.",
        "Setting 3 breaks a rule of the problem: temp + 5 * dose <= 110.",
        "Setting 4 breaks a rule of the problem: temp + 5 * dose <= 110.",
        "Setting 4 breaks a rule of the problem: dose is a number from 0 to 10.",
        "Setting 4 breaks a rule of the problem: temp is a number from 20 to 80 in steps of 5.",
    }
    assert any(caution.startswith("Settings 2 and 4 lie outside the data") for caution in answer["cautions"])


def test_a_workbook_is_read_too_and_shown_with_its_context(designed, tmp_path):
    book = openpyxl.Workbook()
    for row in (["base", "dose", "temp", "lot"], ["KOH", 4.5, 50, "B"]):
        book.active.append(row)
    book.save(tmp_path / "plan.xlsx")
    shown = cbo(*designed, "--settings", tmp_path / "plan.xlsx").stdout
    assert all(text in shown for text in ("dose = 4.5", "lot = B", "Expected y", "One run"))


def test_a_blank_leaves_a_knob_alone_where_that_is_allowed(observed, tmp_path):
    answer = cbo_json(*observed, *table(tmp_path, "a,b,c\n0.4,0.6,\n,,0.9\n0.4,,\n0.5,0.6,0.1\n"))
    assert [list(each["set"]) for each in answer["predictions"]] == [
        ["a", "b"],
        ["c"],
        ["a"],
        ["a", "b", "c"],
    ]
    assert set(answer["cautions"]) >= {
        "Setting 3 breaks a rule of the problem: a, b are set together.",
        "Setting 4 breaks a rule of the problem: a, b sum to 1.",
        "Setting 4 breaks a rule of the problem: at most 2 of the knobs are set at once.",
    }
    over = [str(at) for at, each in enumerate(answer["predictions"], 1) if each["outcomes"]["p"]["mean"] > 3]
    (caution,) = (caution for caution in answer["cautions"] if "put p above its limit of 3" in caution)
    assert "2" in over and "4" not in over and re.findall(r"\d", caution)[:-1] == over
    assert any("Observation alone" in caution for caution in answer["cautions"])


def test_a_table_with_interventions_sets_only_what_they_list(observed, tmp_path):
    answer = cbo_json(*observed, *table(tmp_path, "a,b,c,intervention\n0.4,0.6,0.2,c\n0.4,0.6,0.2,\n"))
    assert [each["set"] for each in answer["predictions"]] == [{"c": 0.2}, {}]


def test_with_no_result_there_is_no_forecast_but_the_candidates_are_still_checked(tmp_path):
    (tmp_path / "allowed.csv").write_text("a\n1\n2\n")
    problem = problem_text("a = [0, 5]", 'designed = true\ncandidates = "allowed.csv"')
    _, *arguments = suggest_command(tmp_path, [{"a": 1, "y": "PENDING"}], problem)
    answer = cbo_json("predict", *arguments, *table(tmp_path, "a\n2\n3\n"))
    assert [each["mean"] for each in answer["predictions"]] == [None, None]
    assert answer["cautions"][0].startswith("Setting 2 breaks") and "no forecast" in answer["cautions"][1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "Give either"),
        (("--set", "a=1", "--settings", "plan.csv"), "Give either"),
        (("plan.csv",), "needs a flag"),
        (("--set", "a"), "write NAME=VALUE"),
        (("--set", "y=1"), "no knob"),
        (("--set", "a=1", "--set", "A=2"), "twice"),
        (("--set", "a=1,500"), "not a plain number"),
        (("--set", "a=nan"), "not a plain number"),
        (("--set", "a=1e300"), "out of all reach"),
        (("--settings", "absent.csv"), "absent.csv"),
    ],
)
def test_bad_flags(observed, flags, message):
    assert message in refusal(*observed, *flags)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (SETTING[:4], "--set NAME=VALUE for 'base'"),
        ((*SETTING, "lot=B"), "Use --context"),
        ("temp,dose,bse\n50,4,KOH\n", "Did you mean 'bse'"),
        ("temp,dose,base\n50,4,KOH\n50,,KOH\n", "row 3, column 'dose' has no value"),
        ("temp,dose,base\n50,4,KOHH\n", "row 2, column 'base': 'KOHH' is no choice"),
        ("temp,dose,base\n", "has 0 settings"),
    ],
)
def test_bad_settings_of_a_design(designed, tmp_path, given, message):
    assert message in refusal(*designed, *(table(tmp_path, given) if isinstance(given, str) else given))


def test_a_study_takes_a_data_frame_of_settings_but_no_bare_dict(observed):
    study, settings = Study(observed[1], observed[3], policy="greedy"), [{"a": 0.4, "b": 0.6}, {"c": 0.9}]
    assert study.predict(pd.DataFrame(settings)) == study.predict(settings)
    with pytest.raises(InputError, match="list of settings"):
        study.predict(settings[0])
