"""Failures that users of similar optimisers have met."""

import math
import re

import numpy as np
import pytest

from tests.support.cli import cbo, cbo_json
from tests.support.studies import problem_text, read_log, refusal, settings, suggest, suggest_command

UNIT = problem_text("x = [0, 1]")
HILL = [
    {"x": x, "y": round(-8 * (x - 0.6) ** 2 + 0.05 * math.sin(40 * x), 4)}
    for x in (0.05, 0.2, 0.4, 0.5, 0.75, 0.95)
]
GRID = problem_text('n = { range = [1, 3], integer = true }\nsolvent = { choices = ["a", "b"] }')
GRID_ROWS = [{"n": 1, "solvent": "a", "y": 1.0}, {"n": 2, "solvent": "b", "y": 2.5}]


def test_replicates_and_duplicates_all_count(tmp_path):
    rows = [{"x": 0.5, "y": y} for y in (1.0, 1.2, 0.8, 0.8)]
    assert suggest(tmp_path, rows, UNIT)["rows"] == {"used": 4, "pending": 0, "failed": 0, "skipped": 0}


def test_a_pending_suggestion_is_not_suggested_again(tmp_path):
    command = suggest_command(tmp_path, HILL, UNIT)
    first = cbo_json(*command, "--append")
    row = read_log(tmp_path / "log.csv")[-1]
    assert (float(row["x"]), row["y"]) == (settings(first)[0]["x"], "PENDING")
    second = cbo_json(*command)
    assert second["rows"]["pending"] == 1
    assert abs(settings(second)[0]["x"] - settings(first)[0]["x"]) > 0.005


def test_a_failed_run_is_reported_and_avoided_and_is_not_zero(tmp_path):
    rows = [{"x": 1, "y": -7.0}, {"x": 2, "y": -5.0}, {"x": 4, "y": "NaN"}]
    answer = suggest(tmp_path, rows, problem_text("x = { range = [1, 4], integer = true }"))
    assert settings(answer) == [{"x": 3}]
    assert answer["rows"] == {"used": 2, "pending": 0, "failed": 1, "skipped": 0}
    assert answer["best"]["set"] != {"x": 4}
    assert answer["best"]["mean"] < -2


def test_a_batch_of_integer_and_categorical_points_is_distinct(tmp_path):
    points = [(s["n"], s["solvent"]) for s in settings(suggest(tmp_path, GRID_ROWS, GRID, "--batch", 4))]
    assert len(set(points)) == 4
    assert all(type(n) is int and 1 <= n <= 3 and solvent in ("a", "b") for n, solvent in points)


def test_a_batch_larger_than_the_space_is_refused(tmp_path):
    assert "distinct" in refusal(*suggest_command(tmp_path, GRID_ROWS, GRID), "--batch", 7)


@pytest.mark.parametrize(
    ("slope", "low", "high"), [(1, 0.0001, 0.2), (-1, 0.0001, 0.2), (1, 0.0001, 0.199996)]
)
def test_printed_values_stay_in_bounds_and_can_be_fed_back(tmp_path, slope, low, high):
    rows = [
        {"x": x, "y": slope * x + 0.001 * math.sin(300 * x)} for x in np.linspace(0.01, 0.19, 15).tolist()
    ]
    problem = problem_text(f"x = [{low}, {high}]")
    answer = suggest(tmp_path, rows, problem, "--batch", 3)
    assert answer["best"]["set"]["x"] == pytest.approx(high if slope > 0 else low, abs=0.011)
    shown = re.findall(
        r"(?:│|now:) x = (\S+)", cbo(*suggest_command(tmp_path, rows, problem), "--batch", 3).stdout
    )
    values = [*map(float, shown), answer["best"]["set"]["x"], *(s["x"] for s in settings(answer))]
    assert len(values) == 8
    assert all(low <= value <= high for value in values)
    again = suggest(tmp_path, rows + [{"x": x, "y": slope * x} for x in values], problem)
    assert again["rows"]["used"] == 23


def two_knob_rows(y_scale=1.0, y_shift=0.0, a_scale=1.0):
    a, b, noise = np.random.default_rng(0).uniform(size=(3, 25))
    m = b + 0.2 * np.cos(17 * noise)
    y = 8 * (m - 4 * (a - 0.4) ** 2 + 0.2 * noise)
    table = np.column_stack([a * a_scale, b, m, y * y_scale + y_shift]).tolist()
    return [dict(zip("abmy", row, strict=True)) for row in table]


@pytest.mark.parametrize(
    "change", [{"y_scale": 1e9}, {"y_scale": 1e-9}, {"y_shift": 1e9}, {"a_scale": 1e6}], ids=str
)
def test_units_do_not_change_the_answer(tmp_path, change):
    a_scale, y_scale = change.get("a_scale", 1), change.get("y_scale", 1)
    plain = suggest(tmp_path, two_knob_rows(), problem_text("a = [0, 1]\nb = [0, 1]"))
    scaled = suggest(tmp_path, two_knob_rows(**change), problem_text(f"a = [0, {a_scale}]\nb = [0, 1]"))
    for old, new in ((plain["best"], scaled["best"]), (plain["suggestions"][0], scaled["suggestions"][0])):
        assert {"a": new["set"]["a"] / a_scale, "b": new["set"]["b"]} == pytest.approx(old["set"], abs=1e-3)
        assert (new["mean"] - change.get("y_shift", 0)) / y_scale == pytest.approx(old["mean"], abs=0.01)
    assert scaled["parents"] == pytest.approx(plain["parents"], abs=1e-3)


def test_the_order_of_columns_and_knobs_does_not_change_the_answer(tmp_path):
    rows = two_knob_rows()
    plain = suggest(tmp_path, rows, problem_text("a = [0, 1]\nb = [0, 1]"))
    mirrored = [dict(reversed(row.items())) for row in rows]
    assert suggest(tmp_path, mirrored, problem_text("b = [0, 1]\na = [0, 1]")) == plain
