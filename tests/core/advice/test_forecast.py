import numpy as np
import pytest
from scipy import stats

from core.advice.forecast import single_run_interval
from core.arrays import normal_quantiles
from core.belief.support import Support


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
