"""A designed campaign's answers follow from all that its log holds, and agree with one another."""

from dataclasses import replace

import numpy as np
import pytest

from cbo_cli import Study
from core.problem import Knob, Objective, Problem

PEAK = Problem("y", "maximize", (Knob("a", 0, 1), Knob("b", 0, 1)), designed=True)


def peak_rows(count, seed):
    generator = np.random.default_rng(seed)
    return [
        {"a": a, "b": b, "y": 80 - 100 * (a - 0.15) ** 2 - 15 * (b - 0.5) ** 2 + 0.8 * generator.normal()}
        for a, b in generator.random((count, 2))
    ]


def falling(seed):
    noise = np.random.default_rng(seed).normal(size=12)
    return [{"dose": dose, "y": 50 - 8 * dose + 0.5 * noise[at]} for at, dose in enumerate(np.arange(12) / 2)]


@pytest.mark.parametrize("goal", [{"goal": "match", "value": -20}, {"goal": "minimize"}], ids=str)
def test_a_trend_goes_on_through_a_floor_that_nobody_stated(goal):
    study = Study(falling(0), target="y", knobs={"dose": (0, 10)}, designed=True, **goal)
    (forecast,) = study.predict([{"dose": 8.75}])
    assert forecast.target.interval[0] < -20 < forecast.target.interval[1]
    assert forecast.target.mean < -5
    assert study.best().setting["dose"] > 7.5
    assert not ("value" in goal and study.explain().outlook.stop)


def test_results_that_crowd_towards_zero_keep_their_floor():
    dose, noise = np.random.default_rng(0).random((2, 30))
    rows = [{"dose": x, "y": np.exp(-5 * x + 0.3 * e)} for x, e in zip(dose, noise, strict=True)]
    study = Study(rows, target="y", goal="minimize", knobs={"dose": (0, 3)}, designed=True)
    assert study.predict([{"dose": 3}])[0].single_run[0] >= 0


@pytest.mark.parametrize("seed", range(3))
def test_one_setting_that_agrees_does_not_vouch_for_a_new_context(seed):
    rows = [{**row, "line": "old"} for row in peak_rows(40, seed)]
    rows += [{"a": 0.5, "b": 0.5, "line": "new", "y": y} for y in (67.3, 68.2)]
    study = Study(rows, replace(PEAK, context=("line",)))
    old, new = (
        np.ptp(study.predict([{"a": 0.15, "b": 0.5}], context={"line": line})[0].target.interval)
        for line in ("old", "new")
    )
    outlook = study.explain().outlook
    assert new > 3 * old
    assert not outlook.stop
    assert "line = new was run at 1 setting, and it takes 3" in outlook.reason


def test_an_objective_counts_in_a_row_that_awaits_the_target():
    rows = peak_rows(24, 0)
    for row in rows[::2]:
        row.update(y="PENDING", life=90 - 60 * row["a"])
    study = Study(rows, replace(PEAK, objectives=(Objective("life", "maximize"),)))
    assert (study.rows.used, study.rows.pending) == (12, 12)
    assert study.predict([{"a": 0.5, "b": 0.5}])[0].outcomes["life"].mean == pytest.approx(60, abs=2)

    study.tell({name: rows[0][name] for name in "ab"}, {"y": 55.0})
    assert (study.rows.used, study.rows.pending, len(study.history)) == (13, 11, 24)
    assert study.history.values[0].tolist() == [rows[0]["a"], rows[0]["b"], rows[0]["life"], 55.0]


@pytest.mark.parametrize(("batch", "designed"), [(1, True), (3, True), (1, False)])
def test_a_suggestion_has_the_forecast_that_predict_gives(batch, designed):
    study = Study(peak_rows(15, 1), replace(PEAK, designed=designed))
    options = study.ask(batch)
    for option, forecast in zip(options, study.predict([option.setting for option in options]), strict=True):
        assert (option.target.mean, *option.target.interval, *option.single_run) == pytest.approx(
            (forecast.target.mean, *forecast.target.interval, *forecast.single_run), rel=1e-5
        )
    assert [option.setting for option in study.ask(batch, quick=True)] == [o.setting for o in options]
