"""Which values count as gross outliers."""

import numpy as np
import pytest

from core.belief.data import usual_range

ORDINARY = {
    "normal": lambda generator: generator.normal(size=40),
    "log-normal": lambda generator: generator.lognormal(0, 1.5, 40),
    "rare events": lambda generator: 1.0 * (generator.random(40) < 0.05),
    "mostly poor yields": lambda generator: 100 * generator.random(40) ** 6,
}


def outliers(values):
    low, high = usual_range(np.asarray(values, float), 3)
    return [value for value in values if not low <= value <= high]


@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_columns_rarely_have_one(kind):
    generator = np.random.default_rng(0)
    assert np.mean([bool(outliers(ORDINARY[kind](generator))) for _ in range(300)]) < 0.02


@pytest.mark.parametrize("slips", [[2624], [-999] * 3, [-999, 262.4]])
def test_slips_and_placeholders_are_found(slips):
    assert outliers([*np.linspace(5, 30, 40), *slips]) == slips
