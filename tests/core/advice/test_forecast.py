import numpy as np
import pytest
from scipy import stats

from core.advice.forecast import assess, single_run_interval
from core.arrays import normal_quantiles
from core.belief.support import Support
from core.problem import Bound, Knob, Problem
from tests.support.beliefs import belief_of, normals


def test_a_normal_posterior_gives_the_normal_predictive_interval():
    sd, noise = np.array([0.1, 1, 3]), np.array([2, 1, 0.5])
    found = single_run_interval(7 + sd[:, None] * normal_quantiles(4000), noise, Support())
    assert found == pytest.approx(np.array(stats.norm.interval(0.9, 7, np.hypot(sd, noise))), abs=0.01)


@pytest.mark.parametrize("noise", [0.03, 0.3, 1, 5])
@pytest.mark.parametrize("shape", ["two clusters", "long tail", "flat"])
def test_whatever_the_posterior_the_interval_holds_nine_runs_in_ten_and_that_of_the_mean(shape, noise):
    generator = np.random.default_rng(0)
    means = {
        "two clusters": generator.normal(-2.5 * (generator.random(20_000) < 0.1), 0.2),
        "long tail": generator.exponential(size=20_000),
        "flat": generator.random(20_000),
    }[shape]
    low, high = single_run_interval(means, noise, Support())
    runs = generator.normal(means, noise)
    assert ((low < runs) & (runs < high)).mean() == pytest.approx(0.9, abs=0.035)
    assert low < np.quantile(means, 0.05) and np.quantile(means, 0.95) < high


@pytest.mark.parametrize("bound", [0, 100])
def test_where_every_run_rests_on_a_bound_the_intervals_reach_it(bound):
    a = np.random.default_rng(0).random(40)
    y = np.clip(50 + 300 * (a - 0.5) + 3 * normals(0, 1, 40)[0], 0, 100)
    problem = Problem("y", "maximize", (Knob("a", 0, 1),), designed=True, bounds=(Bound("y", 0, 100),))
    settings = [{"a": abs(bound / 100 - offset)} for offset in (0.05, 0.1, 0.15, 0.2)]
    for option in assess(belief_of(problem, {"a": a, "y": y}, was_set={"a": True}), settings):
        assert bound in option.single_run and bound in option.target.interval
