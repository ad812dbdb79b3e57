import numpy as np
import pytest
from scipy import stats

from core.errors import RunError
from validation.statistics import mean_interval


@pytest.mark.parametrize("level", [0.8, 0.99])
def test_the_interval_matches_a_t_test(level):
    values = np.random.default_rng(0).normal(1, 2, 7)
    expected = stats.ttest_1samp(values, 0).confidence_interval(level)
    assert mean_interval(values, level).interval == pytest.approx(tuple(expected))


def test_one_value_or_a_tie_proves_nothing():
    assert mean_interval([5.0]).interval is None
    for mean in (mean_interval([5.0]), mean_interval([0.0, 0.0])):
        assert not mean.above_zero and not mean.below_zero


@pytest.mark.parametrize("values", [[], [1.0, float("nan")]])
def test_missing_values_are_not_averaged(values):
    with pytest.raises(RunError):
        mean_interval(values)
