"""Binary, censored and unevenly noisy targets get intervals that hold the truth."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from core.advice.forecast import assess
from core.belief.posterior import believe
from core.problem import Bound
from tests.core.belief.network.test_designed import belief, designed, uniforms
from tests.support.beliefs import normals, predict, width


def held(found, truth, slack):
    """The share of 200 settings at which the 90% interval comes within `slack` of the truth."""
    a, b = uniforms(99, 2, 200)
    options = assess(found, [{"A": x, "B": y} for x, y in zip(a, b, strict=True)])
    low, high = np.array([option.target.interval for option in options]).T
    return np.mean((low - slack <= truth(a, b)) & (truth(a, b) <= high + slack))


@pytest.mark.parametrize("rows", [60, 2500])
def test_a_binary_target_gets_its_probability(rows):
    def chance(a, b):
        return expit(3.5 * a - 1.5 * b**2 - 0.5)

    a, b, luck = uniforms(0, 3, rows)
    found = belief({"A": a, "B": b, "Y": (luck + 1) / 2 < chance(a, b)}, "AB")
    assert held(found, chance, 0.002) > 0.75


@pytest.mark.parametrize(("rows", "side"), [(40, 1), (300, 1), (300, -1), (2500, 1)])
def test_a_target_that_rests_at_a_bound_is_censored(rows, side):
    def latent(a, b):
        return 40 * a - 25 * b**2

    def expected(a, b):
        score = latent(a, b) / 5
        return side * 5 * (score * stats.norm.cdf(score) + stats.norm.pdf(score))

    a, b = uniforms(0, 2, rows)
    y = side * np.maximum(latent(a, b) + 5 * normals(0, 1, rows)[0], 0)
    found = belief({"A": a, "B": b, "Y": y}, "AB", bounds=(Bound("Y", *sorted([0, side * 100])),))
    assert held(found, expected, 0.05) > 0.75
    assert np.ptp(predict(found, A=0.8, B=0).single_run) == pytest.approx(2 * 1.645 * 5, rel=0.35)
    assert np.ptp(predict(found, A=-0.8, B=0.5).single_run) < 2


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("slope", [0.0, 1.5])
def test_one_run_scatters_by_the_noise_at_its_setting(seed, slope):
    a, b = uniforms(seed, 2, 60)
    y = 3 * b + np.sin(3 * a) + 0.4 * np.exp(slope * a) * normals(seed, 1, 60)[0]
    found = belief({"A": a, "B": b, "Y": y}, "AB")
    points = found.space.encoding.points([{"A": -0.7, "B": 0.0}, {"A": 0.7, "B": 0.0}])
    sds = np.sqrt(found.surrogate.run_variance(points)) * found.data.scale[found.outputs[0]]
    assert np.log(sds / 0.4) == pytest.approx([-0.7 * slope, 0.7 * slope], abs=0.5)


def test_a_row_counts_by_its_stated_error():
    """The precise rows rise with A. Every fourth is off by 3, and says that it may be."""
    (a,), (noise,), rough = uniforms(0, 1, 32), normals(0, 1, 32), np.arange(32) % 4 == 0
    problem, history = designed({"A": a, "Y": a + 0.05 * noise + 3 * rough}, "A")
    errors = np.column_stack([np.zeros(32), np.where(rough, 3, 0.05)])
    found = predict(believe(problem, replace(history, errors=errors), 0), A=0.5)
    assert found.target.interval[0] < 0.5 < found.target.interval[1] and width(found.target) < 0.2


def test_values_below_detection_continue_the_trend():
    (a,), (noise,) = uniforms(1, 1, 40), normals(1, 1, 40)
    y = 2 * a + 0.1 * noise
    problem, history = designed({"A": a, "Y": np.maximum(y, -0.8)}, "A")
    sides = np.column_stack([np.zeros(40), -1 * (y < -0.8)]).astype(np.int8)
    found = believe(problem, replace(history, sides=sides), 0)
    assert predict(found, A=-0.9).target.mean < -1.1
    assert predict(found, A=0.5).target.mean == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("rows", [12, 60])
def test_a_function_without_noise_gets_intervals_that_hold(rows):
    def truth(a, b):
        return np.sin(3 * a) + a * b**2

    a, b = uniforms(2, 2, rows)
    assert held(belief({"A": a, "B": b, "Y": truth(a, b)}, "AB"), truth, 0) > 0.75
