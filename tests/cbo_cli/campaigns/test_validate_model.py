"""`cbo validate-model` and `Study.validate_model`."""

from xml.etree import ElementTree

import numpy as np
import pytest

from cbo_cli import Study
from core.problem import Knob, Problem
from tests.support.cli import cbo
from tests.support.studies import problem_text, refusal, suggest_command

KNOBS = "a = [-3, 3]\nb = [-3, 3]"
DESIGNED, OBSERVED = problem_text(KNOBS), problem_text(KNOBS, "")


def draws(count, rows, seed=0):
    return np.random.default_rng(seed).normal(size=(count, rows)).round(3)


def command(folder, problem, **columns):
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return "validate-model", *suggest_command(folder, rows, problem)[1:]


def verdict(folder, problem, **columns):
    result = cbo(*command(folder, problem, **columns), "--json")
    assert result.code == (not result.json["passed"]), result.stderr
    return result.json


def failed(answer):
    return [check["name"] for check in answer["checks"] if not check["passed"]]


def test_the_noise_is_the_one_that_explain_gives(tmp_path):
    a, b, noise = draws(3, 20)
    arguments = command(tmp_path, DESIGNED, a=a, b=b, y=np.exp(a / 2 + 0.1 * noise))
    assert cbo(*arguments, "--json").json["noise"] == cbo("explain", *arguments[1:], "--json").json["noise"]


def test_a_signal_passes_and_a_slip_is_named_by_its_line(tmp_path):
    a, b, noise = draws(3, 30)
    y = [*map(str, 20 + 3 * a - b + 0.4 * noise)]
    y[2], y[4], y[11] = "FAILED", "PENDING", "2000"
    arguments = command(tmp_path, DESIGNED, a=a, b=b, y=y)
    answer = cbo(*arguments, "--json", "--junit", tmp_path / "out.xml").json
    assert answer["passed"] and 0.25 < answer["noise"] < 0.7
    assert (answer["worst"][0]["row"], answer["worst"][0]["discounted"]) == (13, True)
    assert any("line 13" in caution for caution in answer["cautions"])
    assert [row["row"] for row in answer["held_out"]] == [line for line in range(2, 32) if line not in (4, 6)]
    rows = [row for row in answer["held_out"] if not row["discounted"]]
    measured, predicted = (np.array([row[key] for row in rows]) for key in ("measured", "predicted"))
    assert answer["r2"] == pytest.approx(1 - np.mean((measured - predicted) ** 2) / measured.var())
    assert answer["coverage"] == np.mean(
        [r["interval"][0] <= r["measured"] <= r["interval"][1] for r in rows]
    )
    assert ElementTree.parse(tmp_path / "out.xml").find("testsuite").get("tests") == "2"
    assert Study(arguments[1], arguments[3], policy="greedy").validate_model().r2 == answer["r2"]


@pytest.mark.parametrize("jitter", [0, 0.003])
def test_noise_fails_however_well_its_replicates_agree(tmp_path, jitter):
    a, b, y = draws(3, 10).repeat(3, 1)
    a, b = [a, b] * (1 + jitter * draws(2, 30, 2))
    arguments = command(tmp_path, DESIGNED, a=a, b=b, y=y + 0.05 * draws(1, 30, 1)[0])
    result = cbo(*arguments, "--junit", tmp_path / "out.xml")
    assert result.code == 1 and "no better than its mean" in result.stdout
    assert "Replicates were kept together" in result.stdout and "Worst forecasts of y" in result.stdout
    assert ElementTree.parse(tmp_path / "out.xml").find("testsuite").get("failures") != "0"


def test_an_effect_of_the_target_lends_it_no_skill(tmp_path):
    a, b, y, noise = draws(4, 60)
    assert failed(verdict(tmp_path, OBSERVED, a=a, b=b, m=y + 0.2 * noise, y=y)) == [
        "y: better than the mean"
    ]


@pytest.mark.parametrize(("effect", "failures"), [(1, []), (0, ["y: the knobs matter"])])
def test_a_measured_confounder_neither_fails_a_real_effect_nor_passes_for_one(tmp_path, effect, failures):
    z, w, b, own, noise = draws(5, 150)
    a = z + 0.5 * w + 0.3 * own
    problem = problem_text(KNOBS, "", '[graph]\nrequired = [["z", "a"], ["w", "a"]]')
    answer = verdict(tmp_path, problem, a=a, b=b, w=w, z=z, y=effect * a - 1.5 * z + 0.2 * noise)
    assert answer["confounders"] == ["z"] and answer["r2"] > 0.7 and failed(answer) == failures
    assert any("hidden cause" in caution for caution in answer["cautions"])


def test_a_column_that_may_be_a_confounder_is_not_used_but_named_with_the_remedy(tmp_path):
    z, b, own, noise = draws(4, 150)
    a = z + 0.6 * own  # Nothing shows which of the two causes the other.
    columns = {"a": a, "b": b, "z": z, "y": a - 1.5 * z + 0.2 * noise}
    problem = problem_text(KNOBS, "", '[graph]\nrequired = [["a", "y"], ["z", "y"]]')
    answer = verdict(tmp_path, problem, **columns)
    assert not answer["passed"] and any(caution.startswith("z may drive") for caution in answer["cautions"])
    assert verdict(tmp_path, problem_text(KNOBS, 'context = ["z"]'), **columns)["passed"]


def test_following_a_drift_is_not_enough(tmp_path):
    a, b, noise = draws(3, 40)
    answer = verdict(tmp_path, OBSERVED, a=a, b=b, y=0.4 * np.arange(40) + noise)
    assert answer["in_time_order"] and answer["r2"] > 0.5 and failed(answer) == ["y: the knobs matter"]


@pytest.mark.parametrize("effect", [0, 2])
def test_each_row_is_forecast_in_its_own_context(tmp_path, effect):
    (a, b, noise), lots = draws(3, 30), np.random.default_rng(0).choice(["A", "B"], 30)
    problem = problem_text(KNOBS, 'designed = true\ncontext = ["lot"]')
    answer = verdict(tmp_path, problem, a=a, b=b, lot=lots, y=10 * (lots == "A") + effect * a + 0.5 * noise)
    assert answer["passed"] and answer["r2"] > 0.95
    assert any("knobs are not shown to add" in caution for caution in answer["cautions"]) == (not effect)


def test_many_observations_do_not_hide_intervals_that_miss_the_experiments(tmp_path):
    a, b, noise = draws(3, 330)
    is_set = np.arange(330) % 11 == 0
    y = 4 * a + np.where(is_set, 24, 0.2) * noise  # More extra noise than the model allows for.
    problem = problem_text(KNOBS, "", '[graph]\nrequired = [["a", "y"]]')
    answer = verdict(tmp_path, problem, a=a, b=b, y=y, intervention=np.where(is_set, "a|b", ""))
    assert failed(answer) == ["y: intervals wide enough in experiments"]
    assert "too narrow" in answer["verdict"]


def test_every_objective_must_pass_but_a_limit_only_warns(tmp_path):
    a, b, noise, cost, purity = draws(5, 26)
    tables = '[objectives]\ncost = "minimize"\n[limits]\npurity = { min = -1 }'
    problem = problem_text(KNOBS, "", tables)
    answer = verdict(tmp_path, problem, a=a, b=b, cost=cost, purity=purity, y=3 * a + 0.3 * noise)
    assert failed(answer) == ["cost: better than the mean"] and list(answer["outcomes"]) == ["cost", "purity"]
    assert any("purity" in caution and "Its limit" in caution for caution in answer["cautions"])


def test_a_binary_target_of_a_mixture_and_a_label(tmp_path):
    rng = np.random.default_rng(0)
    a, kinds = rng.random(50).round(3), rng.choice(["p", "q"], 50)
    knobs = 'a = [0, 1]\nb = [0, 1]\nk = { choices = ["p", "q"] }'
    problem = problem_text(knobs, tables='[[mixtures]]\nknobs = ["a", "b"]\ntotal = 1')
    answer = verdict(tmp_path, problem, a=a, b=1 - a, k=kinds, y=1 * (a + 0.3 * (kinds == "p") > 0.6))
    assert answer["passed"] and all(0 <= row["predicted"] <= 1 for row in answer["held_out"])


@pytest.mark.parametrize(
    ("y", "why"), [(["PENDING"] * 6, "Too few"), ([1, 2, 3, 4], "Too few"), ([7] * 6, "not vary")]
)
def test_a_log_that_cannot_show_any_skill_does_not_pass(tmp_path, y, why):
    a, b = draws(2, len(y))
    arguments = command(tmp_path, DESIGNED, a=a, b=b, y=y)
    result = cbo(*arguments, "--json")
    assert (result.code, result.json["r2"]) == (1, None) and why in result.json["checks"][0]["detail"]


def test_the_xml_never_replaces_the_log(tmp_path):
    arguments = command(tmp_path, DESIGNED, a=[1], b=[2], y=[3])
    assert "would overwrite" in refusal(*arguments, "--junit", tmp_path / "log.csv")


def test_values_below_detection_and_stated_errors_do_not_fail_a_sound_model():
    x, noise = np.linspace(0, 1, 40), np.random.default_rng(0).normal(size=40)
    errors = np.where(np.arange(40) % 3, 0.1, 1.0)
    y = 20 * (x - 0.5) + errors * noise
    rows = [
        {"x": x[at], "y": y[at] if y[at] > 0 else "<0", "se": errors[at]} for at in np.arange(40) * 7 % 40
    ]
    problem = Problem("y", "maximize", (Knob("x", 0, 1),), designed=True, errors=(("y", "se"),))
    found = Study(rows, problem).validate_model()
    assert found.passed and found.r2 > 0.9 and found.coverage > 0.85
