"""Which values count as gross outliers, and what becomes of stated errors and censored cells."""

from dataclasses import replace

import numpy as np
import pytest

from core.belief.data import prepare, usual_range
from core.history import tell
from tests.support.beliefs import history_of, maximise_y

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


def prepared(y, errors=0.0, sides=0, **options):
    """The data of a designed log. `errors` and `sides` are those of Y, its second column."""
    history = history_of({"X": np.linspace(-1, 1, len(y)), "Y": y}, was_set={"X": True})
    only_y = np.outer(np.ones(len(y)), [0, 1])
    history = replace(
        history, errors=only_y * np.c_[errors], sides=(only_y * np.c_[sides]).astype(np.int8), **options
    )
    return prepare(maximise_y("X", designed=True), history, np.random.default_rng(0))


def test_a_stated_error_is_standardised_like_its_value():
    y, errors = np.linspace(10, 50, 12), np.linspace(1, 2, 12)
    assert prepared(y, errors).errors[:, 1] == pytest.approx(errors / y.std())


def test_errors_and_sides_stay_with_their_cells():
    history = history_of({"X": [1, 2], "Y": [3, 4]})
    assert history.errors is None and tell(history, {}, {"Y": 5}).sides is None
    history = tell(tell(history, {"X": 0}, {"Y": 5}, {"Y": 0.5}, {"Y": -1}), {}, {"Y": 6})
    history = history.without_rows(np.arange(4) == 0).with_columns(("Y", "new", "X"))
    assert history.cell_errors().tolist() == [[0, 0, 0], [0.5, 0, 0], [0, 0, 0]]
    assert history.cell_sides().tolist() == [[0, 0, 0], [-1, 0, 0], [0, 0, 0]]
    np.testing.assert_array_equal(history.values[1], [5, np.nan, 0])


def test_a_far_value_is_no_slip_if_it_is_censored_or_its_error_reaches_the_others():
    y, last = np.append(np.linspace(5, 30, 19), 300.0), np.arange(20) == 19
    assert prepared(y).gross_outliers == prepared(y, errors=5.0 * last).gross_outliers == ((19, 1),)
    assert prepared(y, sides=last).gross_outliers == prepared(y, errors=100.0 * last).gross_outliers == ()


def test_limits_of_detection_make_a_variable_neither_constant_nor_discrete():
    ones, below = np.ones(12), -1 * (np.arange(12) > 0)
    assert prepared(ones).constant(1) and prepared(ones).supports[1].discrete
    data = prepared(ones, sides=below)
    assert not data.constant(1) and data.supports[1] == ("positive", 0, np.inf)
