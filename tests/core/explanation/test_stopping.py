"""The remaining gain of known functions, and the logs on which no stop may be advised."""

from dataclasses import replace

import numpy as np
import pytest
from pyrsistent import pmap
from scipy import stats

from core.advice.forecast import assess
from core.analysis.stopping import (
    check_tolerance,
    default_tolerance,
    excess_over,
    outlook_of,
    quirks,
    remaining_gains,
)
from core.belief.posterior import believe
from core.errors import InputError
from core.history import History
from core.problem import Bound, Knob, Limit, Objective, Problem
from tests.support.known_beliefs import known_belief

A, B = Knob("a", 0, 1), Knob("b", 0, 1)
PLAIN = Problem("y", "maximize", (A, B), designed=True, bounds=(Bound("y"),))
MIDDLE = {"a": 0.5, "b": 0.5}


def gains_over(belief, *settings):
    return remaining_gains(belief, belief.space.encoding.points(settings), np.random.default_rng(0))


def outlook(belief, gains=(0.0,), tolerance=1.0, setting=MIDDLE):
    return outlook_of(belief, assess(belief, [setting])[0], np.array(gains), tolerance)


@pytest.mark.parametrize(
    ("changes", "gain"),
    [
        ({}, 15),
        ({"goal": "minimize"}, 15),
        ({"goal": "match", "value": 19.0}, 4),
        ({"constraints": ("a + b <= 1",)}, 5),
        ({"limits": (Limit("z", high=0.7),), "bounds": (Bound("y"), Bound("z"))}, 9),
        ({"bounds": (Bound("y", 0, 28),)}, 13),
    ],
)
def test_a_sure_belief_leaves_the_distance_to_the_best_that_is_allowed(changes, gain):
    problem = replace(PLAIN, **changes)
    belief = known_belief(problem, lambda x: [10 * x.a + 20 * x.b, x.b][: len(problem.outputs)], rows=12)
    assert gains_over(belief, MIDDLE) == pytest.approx(gain, rel=0.03)


def test_between_two_doubtful_labels_the_mean_gain_is_the_expected_improvement():
    problem = replace(PLAIN, knobs=(Knob("a", choices=("old", "new")),))
    gains = gains_over(known_belief(problem, lambda x: -x.a, sd=1.0), {"a": "old"})
    z = -1 / 2**0.5
    assert gains.mean() == pytest.approx(2**0.5 * (stats.norm.pdf(z) + z * stats.norm.cdf(z)), abs=0.05)
    assert (gains == 0).mean() == pytest.approx(stats.norm.cdf(-z), abs=0.05)


def test_a_front_must_gain_enough_in_every_objective_to_match_each_allowed_point():
    merits = np.array([[0, 4], [4, 0], [3, 2], [9, 9]], float).T[..., None].repeat(2, 2)
    allowed = np.array([[True, True]] * 3 + [[False, True]])
    assert excess_over(merits, np.arange(2), allowed).tolist() == [2, 9]


def test_a_front_that_is_known_leaves_nothing_though_few_of_its_points_are_listed():
    problem = replace(PLAIN, objectives=(Objective("cost", "minimize"),))
    belief = known_belief(problem, lambda x: [x.a - x.b, 1 + x.a])
    assert gains_over(belief, {"a": 1, "b": 0}).max() == pytest.approx(0, abs=1e-9)


def test_only_an_untried_setting_has_a_quirk_and_replicates_can_rule_it_out():
    problem = replace(PLAIN, knobs=(Knob("a", choices=tuple("pqrstuvwxyz")),))
    belief = known_belief(problem, lambda x: x.a, rows=8)
    points = belief.space.listed
    tried = np.isin(points[:, 0], belief.history.values[:, 0])
    spread = quirks(belief, points, 4000, np.random.default_rng(0)).std(1)
    assert spread == pytest.approx(~tried * belief.surrogate.noise / 3**0.5, rel=0.1)
    noisy = known_belief(problem, lambda x: np.random.default_rng(0).normal(size=len(x.a)), rows=16)
    assert not quirks(noisy, points, 100, np.random.default_rng(0)).any()


@pytest.fixture(scope="module")
def settled():
    return known_belief(PLAIN, lambda x: x.a + x.b)


@pytest.mark.parametrize(("within", "beyond", "stop"), [(85, 2.0, True), (75, 2.0, False), (85, 50.0, False)])
def test_a_stop_needs_both_the_likely_gain_and_the_expected_one_within_the_tolerance(
    settled, within, beyond, stop
):
    found = outlook(settled, [0.1] * within + [beyond] * (100 - within))
    assert (found.stop, found.chance) == (stop, within / 100)


def test_the_default_tolerance_is_the_noise(settled):
    assert default_tolerance(settled) == pytest.approx(0.1 * settled.history.values[:, -1].std())


@pytest.mark.parametrize(
    ("changes", "function", "rows", "why"),
    [
        ({}, lambda x: x.a, 11, "11 rows"),
        ({}, lambda x: 0 * x.a, 20, "never changed"),
        ({"limits": (Limit("z", high=0),)}, lambda x: [x.a, 1 + x.b], 20, "keep z within"),
        (
            {"limits": (Limit("z", high=0),)},
            lambda x: [x.a, np.where(abs(x.b - 0.5) < 0.1, -x.b, np.nan)],
            20,
            "z was measured in",
        ),
    ],
)
def test_no_stop_is_advised_on_a_log_that_cannot_show_it(changes, function, rows, why):
    found = outlook(known_belief(replace(PLAIN, **changes), function, rows=rows))
    assert not found.stop
    assert why in found.reason


@pytest.mark.parametrize("tolerance", [0, -1, np.nan, np.inf])
def test_a_tolerance_must_be_a_gain(tolerance):
    with pytest.raises(InputError, match="--tolerance"):
        check_tolerance(tolerance)


@pytest.mark.parametrize("failed", [[], [pmap({"a": 0.9, "b": 0.9})]])
def test_the_reason_says_when_the_gain_includes_fewer_failures(failed):
    belief = known_belief(PLAIN, lambda x: x.a, failed=failed)
    assert ("failing less often" in outlook(belief).reason) == bool(failed)


@pytest.mark.parametrize(("experiments", "stop"), [(3, False), (4, True)])
def test_observations_need_two_experiments_a_knob_before_a_stop(experiments, stop):
    values = np.random.default_rng(0).random((60, 3))
    values[:, 2] = values[:, 0] + 0.05 * values[:, 2]
    was_set = (np.arange(60) < experiments)[:, None] & np.array([True, True, False])
    belief = believe(replace(PLAIN, designed=False), History(("a", "b", "y"), values, was_set), 0)
    found = outlook(belief)
    assert (found.stop, "it takes 4 experiments" in found.reason) == (stop, not stop)
