"""Stated errors and censored values in logs with observations, against the truth that made the rows."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from core.belief.mechanism.inexact import Cells, equivalent_rows
from core.belief.mechanism.link import LinkFunction
from core.belief.posterior import believe
from tests.support.beliefs import history_of, maximise_y, normals, predict

A_CAUSES_Y = maximise_y("A", required=(("A", "Y"),))


def belief_with(problem, columns, name="Y", errors=0.0, low=-np.inf, high=np.inf):
    """Fit a log in which the column `name` has the `errors`, and is censored outside `low` and `high`."""
    history = history_of({**columns, name: columns[name].clip(low, high)})
    marks = np.array(history.names) == name
    sides = np.outer(1 * (columns[name] > high) - (columns[name] < low), marks).astype(np.int8)
    errors = np.outer(np.broadcast_to(errors, len(history)), marks)
    return believe(problem, replace(history, errors=errors, sides=sides), 0)


@pytest.mark.parametrize("limit", [-3.0, 0.0, 2.0])
def test_the_row_that_stands_for_a_censored_one_gives_the_exact_posterior_moments(limit):
    cells = Cells(np.array([limit]), np.array([0.3]), np.array([-1]), False)
    (response,), (added,) = equivalent_rows(LinkFunction(), cells, np.array([0.5]), 2.0, 0.4)
    variance = 1 / (1 / 2.0 + 1 / (0.4 + added))
    grid = np.linspace(-12, 12, 4001)
    density = stats.norm.pdf(grid, 0.5, np.sqrt(2)) * stats.norm.cdf(limit, grid, np.sqrt(0.4 + 0.3**2))
    mean = np.average(grid, weights=density)
    assert variance * (0.5 / 2.0 + response / (0.4 + added)) == pytest.approx(mean)
    assert variance == pytest.approx(np.average((grid - mean) ** 2, weights=density))


@pytest.mark.parametrize("rows", [120, 2500])
def test_precise_rows_decide_the_causes_and_the_forecast(rows):
    a, b, c, noise, slip = normals(0, 5, rows)
    errors = np.where(np.arange(rows) % 3, 20.0, 0.1)
    columns = {"A": a, "B": b, "C": c, "Y": 2 * a + b + 0.3 * noise + errors * slip}
    belief = belief_with(A_CAUSES_Y, columns, errors=errors)
    assert belief.parents()["B"] > 0.6 and belief.parents()["C"] < 0.2
    for value in (-1, 1):
        assert predict(belief, A=value).target.mean == pytest.approx(2 * value + b.mean(), abs=0.3)


@pytest.mark.parametrize(("rows", "side"), [(60, -1), (300, 1), (2500, -1)])
def test_a_trend_goes_on_among_censored_values(rows, side):
    a, b, noise = normals(1, 3, rows)
    limits = {"high": 0.5} if side > 0 else {"low": -0.5}
    belief = belief_with(A_CAUSES_Y, {"A": a, "B": b, "Y": 2 * a + b + 0.5 * noise}, **limits)
    assert predict(belief, A=1.2 * side).target.mean == pytest.approx(2.4 * side + b.mean(), abs=0.5)
    assert belief.surrogate.noise * belief.data.scale[-1] == pytest.approx(0.5, abs=0.15)


def test_a_skewed_value_below_detection_is_forecast_between_zero_and_the_limit():
    a, noise = normals(2, 2, 200)
    belief = belief_with(A_CAUSES_Y, {"A": a, "Y": np.exp(a + 0.2 * noise)}, low=0.7)
    low, high = predict(belief, A=-1.5).target.interval
    assert 0 < low < np.exp(-1.5 + 0.2**2 / 2) < high < 0.7


def test_an_effect_that_reveals_censored_values_is_not_taken_for_their_cause():
    a, b, noise, own = normals(3, 4, 300)
    y = 2 * a + b + 0.5 * noise
    assert belief_with(maximise_y("A"), {"A": a, "B": b, "D": y + own, "Y": y}, low=-0.5).parents()["D"] < 0.3


def test_a_drifting_variable_may_have_errors_and_censored_values():
    a, noise, slip = normals(4, 3, 200)
    errors = np.where(np.arange(200) % 10, 0.05, 4.0)
    y = 2 * a + np.linspace(-2, 2, 200) + 0.2 * noise + errors * slip
    belief = belief_with(A_CAUSES_Y, {"A": a, "Y": y}, errors=errors, low=-3)
    assert belief.surrogate.diagnostics.serial
    assert predict(belief, A=1).target.mean == pytest.approx(4, abs=0.7)
