"""The chance of beating the best row, against simulated runs."""

import numpy as np
import pytest

from core.advice.reasons import chance_of_beating, record_of, unbeatable
from core.belief.support import Support
from core.problem import Limit, Objective
from tests.support.beliefs import belief_of, maximise_y, normals

COUNT, SHARE = Support("count", 0, np.inf), Support("bounded", 0, 5)


@pytest.mark.parametrize(
    ("goal", "value", "support", "record", "beats"),
    [
        ("maximize", None, Support(), 4, lambda run: run > 4),
        ("minimize", None, Support(), 2, lambda run: run < 2),
        ("match", 3.5, Support(), 2.5, lambda run: abs(run - 3.5) < 1),
        ("maximize", None, COUNT, 4, lambda run: run.round() > 4),
        ("match", 3, COUNT, 3, lambda run: run.round() == 3),
        ("minimize", None, COUNT, 0, lambda run: run.round() <= 0),
        ("maximize", None, SHARE, 5, lambda run: run.clip(0, 5) == 5),
    ],
)
def test_the_chance_is_the_share_of_simulated_runs(goal, value, support, record, beats):
    means = 3 + normals(0, 1, 50)[0]
    runs = means + 1.5 * normals(1, 4000, 50)
    chance = chance_of_beating(Objective("y", goal, value), support, record, means, 1.5)
    assert chance == pytest.approx(beats(runs).mean(), abs=0.005)


def test_a_yes_can_only_be_equalled():
    binary, means = Support("binary", 0, 1), np.array([0.2, 0.4])
    most, least = Objective("y", "maximize"), Objective("y", "minimize")
    assert unbeatable(most, binary, 1) and not unbeatable(most, binary, 0)
    assert chance_of_beating(most, binary, 1, means, 0.5) == pytest.approx(0.3)
    assert chance_of_beating(least, binary, 0, means, 0.5) == pytest.approx(0.7)


def test_the_record_is_no_outlier_and_breaks_no_limit():
    x, noise, z = normals(2, 3, 40)
    y = x + 0.1 * noise
    first, second = np.argsort(-y)[:2]
    z[first], y[y.argmin()] = 3.5, 2624
    belief = belief_of(maximise_y("X", limits=(Limit("Z", high=3.4),)), {"X": x, "Y": y, "Z": z})
    assert record_of(belief) == (second, y[second])
