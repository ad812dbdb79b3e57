"""Forecasts of the causal model in a given context."""

import numpy as np
import pytest

from core.belief.posterior import believe
from core.campaign.recommend import recommend
from tests.support.beliefs import history_of, maximise_y, normals, predict, width

LOTS = {"L": ("a", "b", "c")}


def in_context(problem, history, **context):
    return believe(problem, history, 0, context=context)


def test_the_best_setting_follows_the_lot():
    (x, y), lot = normals(0, 2, 120), np.arange(120) % 2
    columns = {"L": lot, "X": x, "Y": np.exp(-((x - (2 * lot - 1)) ** 2)) + 0.1 * y - 5}
    history = history_of(columns, levels={"L": ("a", "b")})
    for label, peak in (("a", -1), ("b", 1)):
        belief = in_context(maximise_y("X", context=("L",)), history, L=label)
        assert recommend(belief, 0).options[0].setting["X"] == pytest.approx(peak, abs=0.35)


def test_the_baseline_and_forecasts_follow_a_number_through_a_mediator():
    h, m, x, y = normals(1, 4, 200)
    m = h + 0.5 * m
    history = history_of({"H": h, "M": m, "X": x, "Y": 2 * m + h * x + 0.3 * y})
    for value in (-1.0, 1.0):
        belief = in_context(maximise_y("X", context=("H",)), history, H=value)
        assert predict(belief).target.mean == pytest.approx(2 * value, abs=0.3)
        assert predict(belief, X=1).gain.mean == pytest.approx(value, abs=0.35)
        assert not belief.edges[:, 0].any()


def test_a_lot_that_no_row_has_gets_the_doubt_that_the_others_suggest():
    (x, y), lot = normals(2, 2, 90), np.arange(90) % 3
    history = history_of({"L": lot, "X": x, "Y": 2.0 * (lot - 1) + x + 0.3 * y}, levels=LOTS)
    seen, new = (
        predict(in_context(maximise_y("X", context=("L",)), history, L=label)).target for label in "cd"
    )
    assert seen.mean == pytest.approx(2 + x.mean(), abs=0.25) and width(seen) < 1
    assert new.interval[0] < -1.5 and new.interval[1] > 1.5


def test_experiments_in_another_context_do_not_pass_for_an_error_of_the_model():
    (x, y), was_set = normals(3, 2, 120), np.arange(120) >= 90
    lot, x = np.where(was_set, 0, np.arange(120) % 3), np.where(was_set, 1 + 0.1 * x, x)
    history = history_of({"L": lot, "X": x, "Y": 3.0 * lot + x + 0.3 * y}, {"X": was_set}, LOTS)
    belief = in_context(maximise_y("X", context=("L",)), history, L="c")
    assert predict(belief, X=1).target.mean == pytest.approx(7, abs=0.4)
