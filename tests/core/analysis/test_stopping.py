"""The remaining gain of known functions, and the logs on which no stop may be advised."""

from dataclasses import replace

import numpy as np
import pytest
from pyrsistent import pmap
from scipy import stats

from core.advice.forecast import assess
from core.analysis.effects import total_effects
from core.analysis.explanation import about_effects
from core.analysis.stopping import (
    check_tolerance,
    covered_shares,
    default_tolerance,
    excess_over,
    gaps,
    lack_of_fit,
    measured_points,
    outlook_of,
    remaining_gains,
)
from core.errors import InputError
from core.problem import Bound, Candidates, Knob, Limit, Objective, Problem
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


def test_between_two_uncertain_labels_the_mean_gain_is_the_expected_improvement():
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


def test_only_an_untried_setting_has_lack_of_fit_and_replicates_can_rule_it_out():
    problem = replace(PLAIN, knobs=(Knob("a", choices=tuple("pqrstuvwxyz")),))
    belief = known_belief(problem, lambda x: x.a, rows=8)
    points = belief.space.listed
    tried = np.isin(points[:, 0], belief.history.values[:, 0])
    spread = lack_of_fit(belief, points, 4000, np.random.default_rng(0)).std(1)
    assert spread == pytest.approx(~tried * belief.surrogate.noise / 3**0.5, rel=0.1)
    noisy = known_belief(problem, lambda x: np.random.default_rng(0).normal(size=len(x.a)), rows=16)
    assert not lack_of_fit(noisy, points, 100, np.random.default_rng(0)).any()


@pytest.fixture(scope="module")
def settled():
    return known_belief(PLAIN, lambda x: x.a + x.b)


@pytest.mark.parametrize(("within", "beyond", "stop"), [(95, 2.0, True), (85, 2.0, False), (95, 50.0, False)])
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


@pytest.mark.parametrize(("experiments", "stop"), [(0, False), (10, False), (11, True)])
def test_a_stop_needs_enough_experiments_to_measure_the_tolerance(experiments, stop):
    # Two means of n / 2 runs differ by 2 sd / sqrt(n) in error, and 1.645 times that is sd at n = 10.8.
    belief = known_belief(replace(PLAIN, designed=False), lambda x: np.nan_to_num(x.a), rows=60)
    was_set = belief.data.was_set & (np.arange(60) < experiments)[:, None]
    found = outlook(replace(belief, data=replace(belief.data, was_set=was_set)), tolerance=None)
    assert (found.stop, "experiment" in found.reason.partition("too early")[2]) == (stop, not stop)


@pytest.mark.parametrize(("gain", "stop"), [(0.4, True), (0.6, False)])
def test_however_large_the_tolerance_the_gain_must_be_small_beside_the_results_spread(settled, gain, stop):
    found = outlook(settled, [gain * settled.history.values[:, -1].std()], tolerance=1000)
    assert (found.stop, found.chance, "better region" in found.reason) == (stop, 1, not stop)


TRIED = Problem("y", "maximize", (A, B), designed=True)


def widened(tried, allowed, failed=()):
    """A belief about the problem `allowed`, whose rows all lie within the problem `tried`."""
    return known_belief(allowed, lambda x: x.b, rows=60, failed=map(pmap, failed), within=tried)


@pytest.mark.parametrize(
    ("changes", "share"),
    [
        ({"knobs": (Knob("a", 0, 10), B)}, 0.1),
        ({"knobs": (Knob("a", 0.8, 2), B)}, 1 / 6),
        ({"knobs": (Knob("a", 5, 6), B)}, 0),
        ({"knobs": (Knob("a", 0, 10), B), "constraints": ("a + b <= 2",)}, 0.5),
        ({"knobs": (Knob("a", 0, 10), B), "candidates": Candidates.of([{"a": 0}, {"a": 1}])}, 1),
    ],
)
def test_the_rows_are_measured_against_the_range_that_is_allowed(changes, share):
    belief = widened(TRIED, replace(TRIED, **changes))
    assert covered_shares(belief, measured_points(belief)) == pytest.approx([share, 1], rel=0.15, abs=0.02)
    assert [gap.knob for gap in gaps(belief)] == ["a"] * (share < 1 / 3)


def test_a_failed_run_counts_as_a_try_and_an_effect_is_said_to_cross_the_failures():
    failed = [{"a": a, "b": b} for a in (2, 4, 6, 8, 10) for b in (0, 0.5, 1)]
    belief = widened(TRIED, replace(TRIED, knobs=(Knob("a", 0, 10), B)), failed)
    assert list(gaps(belief)) == []
    effects = dict(zip("ab", total_effects(belief, np.random.default_rng(0))[0], strict=True))
    cautions = " ".join(about_effects(belief, effects, assess(belief, [{"a": 0.5, "b": 1}])[0]))
    assert "likely to fail over part of the range of a." in cautions


@pytest.mark.parametrize(
    ("tried", "changes", "reasons"),
    [
        ("pq", {}, ["no run has tried a = z"]),
        ("pq", {"exclude": (pmap({"a": "z"}),)}, []),
        ("pqrst", {}, []),
    ],
)
def test_an_untried_label_is_a_gap_unless_many_others_were_tried(tried, changes, reasons):
    allowed = replace(TRIED, knobs=(Knob("a", choices=(*tried, "z")), B), **changes)
    belief = widened(replace(allowed, exclude=(pmap({"a": "z"}),)), allowed)
    assert [gap.reason for gap in gaps(belief)] == reasons
