"""Long observed logs and a few experiments, on systems whose hidden causes are known."""

from functools import cache

import numpy as np
import pytest

from core.campaign.recommend import recommend
from core.problem import Knob, Problem
from tests.support.beliefs import belief_of, edge, maximise_y, normals, predict, width

ROWS, SEEDS = 2000, range(15)
# The slopes of Y on X and on a hidden U, which makes up half of the variance of X.
SYSTEMS = {"reversed": (-1, 2.5), "masked": (-1, np.sqrt(2)), "faked": (0, 1), "plain": (1, 0)}


@cache
def believed(system, seed, experiments, **known):
    """Observe the system, and then set X to -2 and 2 in turn. A second knob, K, has a plain effect."""
    (effect, hidden), (u, x, k, y) = SYSTEMS[system], normals(seed, 4, ROWS + 12)[:, : ROWS + experiments]
    was_set = np.arange(len(x)) >= ROWS
    x = np.where(was_set, np.resize([-2, 2], len(x)), (u + x) / np.sqrt(2))
    columns = {"K": k, "X": x, "Y": effect * x + hidden * u + 0.5 * k + 0.3 * y}
    return belief_of(maximise_y("X", "K", reach=2, **known), columns, seed, was_set={"X": was_set})


def covers(estimate, value):
    return estimate.interval[0] <= value <= estimate.interval[1]


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_dozen_experiments_overrule_the_observations(system):
    effect, hidden = SYSTEMS[system]
    beliefs = [believed(system, seed, 12) for seed in SEEDS]
    gains = [(predict(belief, X=x).gain, effect * x) for belief in beliefs for x in (-2, 2)]
    assert np.mean([covers(*pair) for pair in gains]) >= 0.8
    # The mean of 12 experiments has a standard error of the noise over the root of 12.
    assert np.mean([abs(gain.mean - truth) for gain, truth in gains]) < 1.5 * np.hypot(hidden, 0.3) / 12**0.5
    assert np.median([belief.parents()["X"] for belief in beliefs]) == pytest.approx(
        float(effect != 0), abs=0.2
    )
    assert max(abs(belief.parents()["X"] - bool(effect)) for belief in beliefs) < 0.9
    errors = [abs(belief.confounded()["X"] - bool(hidden)) for belief in beliefs]
    assert np.mean(errors) < 0.1 and max(errors) < 0.5


@pytest.mark.parametrize("system", SYSTEMS)
def test_observations_alone_leave_a_hidden_cause_in_doubt(system):
    belief = believed(system, 0, 0)
    assert 0.03 < belief.confounded()["X"] < 0.5
    assert 0.03 < belief.parents()["X"] < 0.9


@pytest.mark.parametrize("system", ["reversed", "faked"])
def test_a_surprise_about_one_knob_leaves_what_is_known_of_another(system):
    for seed in SEEDS[:3]:
        before, after = believed(system, seed, 0), believed(system, seed, 12)
        assert after.parents()["K"] == pytest.approx(before.parents()["K"], abs=0.05)
        assert after.confounded()["K"] == pytest.approx(before.confounded()["K"], abs=0.05)
        assert predict(after, K=2).gain.mean == pytest.approx(predict(before, K=2).gain.mean, abs=0.15)
        assert covers(predict(after, K=2).gain, 1)


def test_a_knob_that_the_experiments_have_exposed_is_left_alone_though_they_all_set_it():
    assert [set(recommend(believed("faked", seed, 12), 0).options[0].setting) for seed in SEEDS[:5]] == [
        {"K"}
    ] * 5


def test_experiments_on_one_knob_do_not_vouch_for_another():
    belief = believed("plain", 0, 12)
    assert belief.parents()["X"] > 0.99 and belief.parents()["K"] < 0.9
    assert width(predict(belief, K=2).gain) > 3 * width(predict(belief, X=2).gain)


def test_a_known_hidden_cause_takes_away_the_trust_in_the_observed_effect():
    unaware, told = believed("faked", 0, 0), believed("faked", 0, 0, confounded=(("X", "Y"),))
    assert told.confounded()["X"] == 1
    assert told.parents()["X"] < unaware.parents()["X"] - 0.2
    assert width(predict(told, X=2).gain) > width(predict(unaware, X=2).gain)
    assert covers(predict(told, X=2).gain, 0)


@pytest.mark.parametrize("curve", [np.positive, np.tanh], ids=["straight", "curved"])
def test_twenty_thousand_rows_do_not_settle_a_direction(curve):
    cause, noise = normals(0, 2, 20_000)
    effect = curve(cause) + 0.5 * noise
    forwards, backwards = (
        belief_of(maximise_y("X"), dict(zip(names, (cause, effect), strict=True))) for names in ("XY", "YX")
    )
    for belief in (forwards, backwards):
        assert edge(belief, "X", "Y") + edge(belief, "Y", "X") > 0.8
        assert belief.edges.max() < 0.9
    assert edge(forwards, "X", "Y") > 0.5
    assert covers(predict(backwards, X=1).gain, 0)


@pytest.mark.parametrize("hidden", [False, True])
def test_a_collider_links_neither_of_its_causes_to_the_other_and_is_not_certain(hidden):
    """X and Y cause C, or else each shares a hidden cause with it. Given C, they are dependent."""
    u, v, x, y, c = normals(1, 5, ROWS)
    columns = {"C": u + v + 0.5 * c, "X": u + 0.5 * hidden * x, "Y": v + 0.5 * hidden * y}
    belief = belief_of(maximise_y("X", "C"), columns)
    assert max(belief.parents().values()) < 0.25
    assert 0.5 < edge(belief, "X", "C") < 0.9 and 0.5 < edge(belief, "Y", "C") < 0.9
    for setting in ({"X": 2}, {"C": 2}):
        assert predict(belief, **setting).gain.mean == pytest.approx(0, abs=0.35)


@pytest.mark.parametrize("rows", [200, 20_000])
def test_the_uncovered_part_of_a_range_stays_in_doubt(rows):
    x, y = np.random.default_rng(0).uniform(-1, 1, rows), normals(2, 1, rows)[0]
    problem = Problem("Y", "maximize", (Knob("X", -1, 5),))
    belief = belief_of(problem, {"X": x, "Y": (y := 0.3 * y - x**2)}, was_set={"X": True})
    inside, outside = (width(predict(belief, X=value).target) for value in (0.5, 5))
    assert outside > max(10 * inside, 2 * y.std())
