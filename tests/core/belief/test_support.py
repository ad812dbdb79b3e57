"""Inferring the support of a variable, and keeping draws within it."""

import numpy as np
import pytest

from core.belief.support import confine, support_of
from core.problem import Bound


@pytest.mark.parametrize(
    ("values", "stated", "kind"),
    [
        ([0, 1] * 5, None, "binary"),
        ([0, 1] * 5, Bound("y", 0, 100), "count"),
        ([0, 3, 7, 2, 1] * 2, None, "count"),
        ([0.5, 3] * 5, None, "positive"),
        ([0.5, 3] * 5, Bound("y"), "real"),
        ([0.5, -3] * 5, None, "real"),
        ([0.5, 3], None, "real"),
    ],
)
def test_a_column_shows_its_kind(values, stated, kind):
    assert support_of(np.array(values, float), stated).kind == kind


def test_confining_keeps_the_order_and_leaves_possible_draws_alone():
    draws = np.linspace(-1, 3, 50)
    assert (np.diff(confined := confine(draws, 0, np.inf)) > 0).all()
    assert confined[0] > 0
    assert (confine(draws, -2, 4) == draws).all()


def test_a_long_tail_away_from_a_bound_does_not_push_the_typical_draw_off_it():
    draws = np.exp(2 * np.random.default_rng(0).standard_normal(501)) - 0.2
    assert np.median(confine(draws, 0, np.inf)) == np.median(draws)
