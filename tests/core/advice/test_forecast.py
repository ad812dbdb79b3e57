import numpy as np
import pytest

from core.advice.forecast import single_run_interval
from core.arrays import normal_quantiles
from core.belief.support import Support


def test_each_setting_gets_the_quantiles_of_its_own_runs():
    generator = np.random.default_rng(0)
    means, noise = generator.normal(size=(5, 64)), generator.uniform(1, 3, 5)
    for at, ends in enumerate(single_run_interval(means, noise, Support()).T):
        runs = np.add.outer(means[at], noise[at] * normal_quantiles(32))
        assert ends == pytest.approx(np.quantile(runs, [0.05, 0.95]), abs=1e-12)
        assert ends.tolist() == single_run_interval(means[at], noise[at], Support()).tolist()
