"""The observations beside the experiments, on logs whose slopes are known."""

import numpy as np
import pytest

from core.analysis.comparison import comparisons
from core.problem import Knob, Problem
from tests.support.beliefs import belief_of, maximise_y, normals


def compared(problem, columns, **options):
    return comparisons(problem, belief_of(problem, columns, **options), 0)


def slope(comparison, side):
    return getattr(comparison, side).mean / (comparison.between[1] - comparison.between[0])


def reversed_log(experiments):
    """A hidden U makes Y rise by 1 with X, though setting X lowers it by 1. Experiments all set C to 1."""
    u, x, c, y = normals(0, 4, 400 + experiments)
    was_set = np.arange(len(u)) >= 400
    x = np.where(was_set, np.random.default_rng(0).uniform(-3, 3, len(u)), u + 0.1 * x)
    c = np.where(was_set, 1, c)
    return {"X": x, "C": c, "Y": 2 * u - x + c + 0.2 * y}, {"X": was_set, "C": was_set}


def test_each_side_gives_its_own_slope_and_an_untested_knob_has_only_one():
    columns, was_set = reversed_log(80)
    found = compared(maximise_y("X", "C"), columns, was_set=was_set)
    assert slope(found["X"], "observations") == pytest.approx(1, abs=0.15)
    assert slope(found["X"], "experiments") == pytest.approx(-1, abs=0.3)
    assert found["X"].experiments.interval[1] < 0 < found["X"].observations.interval[0]
    assert slope(found["C"], "observations") == pytest.approx(1, abs=0.15)
    assert (found["C"].experiments, found["C"].note) == (None, "No experiment has varied it.")


@pytest.mark.parametrize("experiments", [0, 3])
def test_too_few_experiments_give_no_figure(experiments):
    columns, was_set = reversed_log(experiments)
    found = compared(maximise_y("X", "C"), columns, was_set=was_set)
    if experiments:
        assert (found["X"].experiments, found["X"].note) == (None, "There are too few experiments.")
    else:
        assert found == {}


def test_an_effect_of_the_target_shows_an_association_and_no_effect():
    y, x = normals(1, 2, 440)
    was_set = np.arange(440) >= 400
    x = np.where(was_set, np.resize([-2, 2], 440), y + 0.2 * x)
    problem = maximise_y("X", required=(("Y", "X"),))
    found = compared(problem, {"X": x, "Y": y}, was_set={"X": was_set})["X"]
    assert slope(found, "observations") == pytest.approx(1, abs=0.15)
    assert found.experiments.interval[0] < 0 < found.experiments.interval[1]


def test_a_peak_is_compared_with_an_end_and_labels_with_each_other():
    generator, was_set = np.random.default_rng(2), np.arange(260) >= 200
    x, label = generator.uniform(-2, 2, 260), generator.integers(3, size=260)
    columns = {"X": x, "L": label, "Y": np.array([0, 3, 1])[label] - x**2 + generator.normal(0, 0.2, 260)}
    problem = Problem("Y", "maximize", (Knob("X", -2, 2), Knob("L", choices=("p", "q", "r"))))
    found = compared(problem, columns, was_set={"X": was_set, "L": was_set}, levels={"L": ("p", "q", "r")})
    start, end = found["X"].between
    assert min(abs(start), abs(end)) < 0.3 and found["L"].between == ("p", "q")
    for side in ("observations", "experiments"):
        assert getattr(found["X"], side).mean == pytest.approx(start**2 - end**2, abs=0.4)
        assert getattr(found["L"], side).mean == pytest.approx(3, abs=0.3)
