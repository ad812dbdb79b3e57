"""Binary, count and bounded outputs, outliers, and data that leave nothing to chance."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from core.arrays import normal_quantiles
from core.problem import Bound
from tests.support.beliefs import belief_of, maximise_y, normals, predict, width

KNOWN = {"required": (("X", "Y"),)}
FAR_X = maximise_y("X", reach=10, **KNOWN)


def test_a_rare_event_gets_the_interval_of_a_proportion():
    columns = {"X": normals(0, 1, 150)[0], "Y": np.random.default_rng(0).permutation(150) < 9}
    estimate = predict(belief_of(maximise_y("X"), columns)).target
    assert estimate.interval == pytest.approx(stats.beta(9.5, 141.5).interval(0.9), abs=0.015)


def drawn(kind, x, generator):
    """Measurements at `x`, and their expected values."""
    if kind == "binary":
        return generator.binomial(1, mean := expit(2 * x - 1)), mean
    if kind == "count":
        return generator.poisson(mean := np.exp(0.7 * x)), mean
    if kind == "positive":
        return generator.gamma(4, (mean := np.exp(x)) / 4), mean
    return 100 * generator.beta(20 * (share := expit(1.5 * x + 1)), 20 * (1 - share)), 100 * share


@pytest.mark.parametrize("kind", ["binary", "count", "positive", "bounded"])
def test_the_model_itself_keeps_to_the_support_and_its_intervals_hold_the_truth(kind):
    problem = maximise_y("X", reach=6, bounds=(Bound("Y", 0, 100),) * (kind == "bounded"), **KNOWN)
    settings, held, widths = np.array([-1.5, 0.0, 1.5]), [], []
    for seed in range(12):
        generator = np.random.default_rng(seed)
        x = generator.normal(size=120)
        y = drawn(kind, x, generator)[0]
        belief = belief_of(problem, {"X": x, "Y": y}, seed, was_set={"X": np.arange(120) >= 80})
        assert not belief.surrogate.diagnostics.outliers
        draws, (low, high) = belief.surrogate.draws(np.linspace(0, 1, 7)[:, None]), belief.data.limits(1)
        assert low - 0.05 <= draws.min() and draws.max() <= high + 1e-5
        for value, truth in zip(settings, drawn(kind, settings, generator)[1], strict=True):
            estimate = predict(belief, X=value).target
            held.append(estimate.interval[0] <= truth <= estimate.interval[1])
            widths.append(width(estimate) / y.std())
    assert np.mean(held) >= 0.8 and np.median(widths) < 0.7


@pytest.mark.parametrize("rows", [12, 300])
def test_a_trend_in_observations_goes_on_through_a_floor_that_nobody_stated(rows):
    x = np.random.default_rng(0).uniform(0, 5, rows)
    belief = belief_of(FAR_X, {"X": x, "Y": 50 - 8 * x + 0.5 * normals(1, 1, rows)[0]})
    forecast = predict(belief, X=8.75).target
    assert forecast.interval[0] < -20 < forecast.interval[1]
    assert forecast.mean == pytest.approx(-20, abs=6)


def test_effects_that_multiply_keep_a_forecast_positive_though_no_value_is_near_zero():
    x = np.random.default_rng(0).uniform(0, 3, 300)
    belief = belief_of(FAR_X, {"X": x, "Y": 100 * np.exp(-0.4 * x + 0.05 * normals(1, 1, 300)[0])})
    assert belief.data.supports[1].low == -np.inf
    assert predict(belief, X=10).target.interval[0] > 0


def test_values_that_are_skewed_by_a_curve_keep_their_own_scale():
    x, y = normals(0, 2, 200)
    belief = belief_of(maximise_y("X", reach=2), {"X": x, "Y": x**2 + 0.05 * y}, was_set={"X": True})
    for value in (0, 1, 2):
        option = predict(belief, X=value)
        assert option.target.mean == pytest.approx(value**2, abs=0.05)
        assert np.ptp(option.single_run) == pytest.approx(2 * 1.645 * 0.05, rel=0.5)


@pytest.mark.parametrize("side", [1, -1])
def test_a_bound_that_merely_cuts_values_off_leaves_the_noise_even(side):
    (a, b, y), noise = normals(3, 3, 1500), 0.3
    bounds = (Bound("Y", *sorted((0, side * np.inf))),)
    columns = {"A": a, "B": b, "Y": side * np.maximum(1 + a + b + noise * y, 0)}
    belief = belief_of(maximise_y("A", "B", bounds=bounds), columns, was_set=dict.fromkeys("AB", True))
    grid, noises = [(first, second) for first in (-1, 0, 1) for second in (-1, 0, 1)], normal_quantiles(1000)
    found = [side * predict(belief, A=first, B=second).target.mean for first, second in grid]
    expected = [np.maximum(1 + sum(point) + noise * noises, 0).mean() for point in grid]
    assert found == pytest.approx(expected, abs=noise / 3)
    assert np.ptp(predict(belief, A=2, B=2).single_run) == pytest.approx(2 * 1.645 * noise, rel=0.15)


def test_one_count_varies_as_much_as_its_mean():
    generator = np.random.default_rng(0)
    x = generator.normal(size=600)
    columns = {"X": x, "Y": generator.poisson(4 * np.exp(0.7 * x))}
    belief = belief_of(
        maximise_y("X", **KNOWN), columns, was_set={"X": True}
    )  # So no hidden cause adds noise.
    variances = belief.surrogate.run_variance(np.array([[0.25], [0.75]])) * belief.data.scale[1] ** 2
    assert variances == pytest.approx(4 * np.exp([-1.05, 1.05]), rel=0.3)


def test_a_value_that_is_wrong_only_for_its_row_is_named_and_left_out():
    a, b, y = normals(1, 3, 40)
    columns, row = {"A": a, "B": b, "Y": 2 * a + b + 0.1 * y}, int(a.argmin())
    clean = belief_of(maximise_y("A", "B"), columns)
    columns["Y"][row] += 8
    spoilt = belief_of(maximise_y("A", "B"), columns)
    assert not spoilt.data.gross_outliers and not clean.surrogate.diagnostics.outliers
    assert spoilt.surrogate.diagnostics.outliers == ((row, 2),)
    assert spoilt.parents() == pytest.approx(clean.parents(), abs=0.05)
    assert predict(spoilt, A=0, B=0).target.mean == pytest.approx(0, abs=0.1)


def test_a_heavy_tail_is_no_set_of_outliers():
    x, noise = normals(2, 1, 800)[0], np.random.default_rng(2).laplace(size=800)
    assert not belief_of(maximise_y("X", **KNOWN), {"X": x, "Y": x + noise}).surrogate.diagnostics.outliers


SHAPES = {
    "exact": lambda x: 2 * x + 1,
    "nearly exact": lambda x: x + 1e-9 * np.sin(1e4 * x),
    "square": np.square,
    "tied": lambda x: np.maximum(x, 0),
    "step": lambda x: 1.0 * (x > 0),
    "zero": np.zeros_like,
    "one": np.ones_like,
    "ramp": lambda x: np.arange(len(x)) * 1.0,
    "alternating": lambda x: np.arange(len(x)) % 2 * 1.0,
    "wave": lambda x: np.sin(np.arange(len(x)) / 9),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("rows", "order"), [(13, None), (200, "run")])
def test_degenerate_columns_give_finite_answers(shape, rows, order):
    x = np.repeat(normals(3, 1, rows)[0], 2)[:rows]
    columns = {name: SHAPES[shape](x) for name in "ABY"} | {"X": x, "Z": -x}
    belief = belief_of(maximise_y("X", "A", order=order), columns, was_set={"X": np.arange(rows) >= rows - 4})
    option = predict(belief, X=1, A=-1)
    assert np.isfinite([*belief.edges.flat, *option.target.interval, *option.single_run]).all()
