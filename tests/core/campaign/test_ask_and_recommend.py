"""Whether the advice is right, on problems whose answers are known."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from core.acquisition.batch import as_if_measured
from core.advice.forecast import assess
from core.campaign.ask import ask
from core.campaign.recommend import recommend
from core.errors import InputError, RunError
from core.policy.policies import RULES
from core.problem import Knob, Limit, Problem
from tests.support.beliefs import belief_of, maximise_y, normals

GREEDY, UCB = RULES["greedy"], RULES["ucb"]


def hill(designed=False, goal="maximize", **options):
    """Experiments on Y = 10 - (X - 1)^2, or on its mirror image."""
    x, problem = np.linspace(-3, 3, 40), replace(maximise_y("X", designed=designed), goal=goal)
    columns = {"X": x, "Y": problem.sign * (10 - (x - 1) ** 2 + 0.2 * normals(0, 1, 40)[0])}
    return belief_of(problem, columns, was_set={"X": True}, **options)


def best(belief):
    return recommend(belief, 0).options[0]


def settings(belief, policy=UCB, seed=0, **options):
    return [dict(option.setting) for option in ask(belief, policy, seed, **options).options]


def warns(answer, text):
    return any(text in warning for warning in answer.warnings)


@pytest.mark.parametrize("designed", [False, True])
@pytest.mark.parametrize(("goal", "sign"), [("maximize", 1), ("minimize", -1)])
def test_the_peak_is_found_and_reported_in_the_users_sign(designed, goal, sign):
    belief = hill(designed, goal)
    option = best(belief)
    assert option.setting["X"] == pytest.approx(1, abs=0.4)
    assert option.target.mean == pytest.approx(sign * 10, abs=0.5)
    assert option.gain.interval[0] > 0
    assert settings(belief, GREEDY)[0]["X"] == pytest.approx(1, abs=0.4)
    # The designed rows sweep through X, which is all that there is to warn of.
    assert [" follows X, " in warning for warning in recommend(belief, 0).warnings] == [True] * designed


def test_a_knob_that_does_nothing_is_left_alone():
    a, b, y = normals(1, 3, 300)
    was_set = {"A": np.arange(300) % 3 == 0, "B": np.arange(300) % 3 == 1}
    belief = belief_of(maximise_y("A", "B", reach=2), {"A": a, "B": b, "Y": a + 0.1 * y}, was_set=was_set)
    assert dict(best(belief).setting) == pytest.approx({"A": 2}, abs=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_a_small_chance_of_a_large_effect_is_no_reason_to_move_a_knob(seed):
    a, k, m, y = normals(seed, 4, 300)
    # K and M do nothing, but each was once set far from where it rests, with a lucky result.
    was_set = {"K": np.arange(300) == 298, "M": np.arange(300) == 299}
    k[298], m[299], y[298:] = 8, -8, 1.8
    columns = {"A": a, "K": k, "M": m, "Y": a + 0.5 * y}
    belief = belief_of(maximise_y("A", "K", "M", reach=8), columns, was_set=was_set)
    assert set(best(belief).setting) == {"A"}


@pytest.mark.parametrize("seed", range(4))
def test_a_knob_that_every_experiment_set_is_not_dropped_on_a_guess(seed):
    """A and B follow exactly from measured causes, and were only set together. Either may be what helped."""
    (c, d, y), was_set = normals(seed, 3, 220), np.arange(220) >= 200
    y[was_set] -= y[was_set].mean()
    a, b = np.where(was_set, 5, [c, d])
    columns = {"A": a, "B": b, "C": c, "D": d, "Y": 0.5 * (c + d) + 0.1 * (a + b) + y}
    belief = belief_of(maximise_y("A", "B", reach=5), columns, was_set=dict.fromkeys("AB", was_set))
    assert set(best(belief).setting) == {"A", "B"}


def test_nothing_is_set_when_every_setting_does_harm():
    x, y = normals(2, 2, 100)
    problem = Problem("Y", "maximize", (Knob("X", -2, -1),), required=(("X", "Y"),))
    option = best(belief_of(problem, {"X": x, "Y": x + 0.2 * y}))
    assert (dict(option.setting), option.gain.mean, option.cost) == ({}, 0, 0)


def limited(most, reach=3, designed=False):
    """Y and Z both follow X, which rests near 0 and has been tried across its range."""
    x, y, z = normals(3, 3, 160)
    x[100:] = np.linspace(-reach, reach, 60)
    problem = maximise_y("X", reach=reach, limits=(Limit("Z", high=most),), designed=designed)
    columns = {"X": x, "Y": x + 0.1 * y, "Z": 50 + 10 * x + z}
    return recommend(belief_of(problem, columns, was_set={"X": designed or np.arange(160) >= 100}), 0)


@pytest.mark.parametrize("designed", [False, True])
@pytest.mark.parametrize(("edge", "reach"), [(1, 3), (-1, 3), (-9, 12)])
def test_the_best_setting_keeps_a_limit_whatever_that_costs(edge, reach, designed):
    option = limited(50 + 10 * edge, reach, designed).options[0]
    assert edge - reach / 6 < option.setting["X"] < edge + 0.05
    assert option.outcomes["Z"].mean <= 50 + 10 * edge


def test_a_limit_that_cannot_be_kept_is_reported():
    answer = limited(0)
    assert answer.options[0].setting["X"] == pytest.approx(-3, abs=0.3)
    assert warns(answer, "No setting is expected to keep Z")


def test_a_recommendation_says_what_it_rests_on():
    x, y = normals(4, 2, 100)
    problem = Problem("Y", "maximize", (Knob("X", 4, 5),), required=(("X", "Y"),))
    many, few = (recommend(belief_of(problem, {"X": x[:n], "Y": (x + 0.2 * y)[:n]}), 0) for n in (100, 4))
    assert warns(many, "outside the data")
    assert warns(many, "Observation alone")
    assert warns(few, "measured in 4 rows")
    assert not warns(many, "measured in")


@pytest.mark.parametrize("designed", [False, True])
def test_a_pending_setting_is_given_a_berth(designed):
    (first,) = settings(hill(designed), GREEDY)
    (second,) = settings(hill(designed, pending=[first]), GREEDY)
    assert abs(second["X"] - first["X"]) > 0.06


def steps(top, measured, **options):
    problem = Problem("Y", "maximize", (Knob("X", 1, top, integer=True),), designed=True)
    return belief_of(problem, {"X": measured, "Y": measured}, was_set={"X": True}, **options)


@pytest.mark.parametrize("rule", sorted(RULES))
def test_the_one_untried_setting_is_suggested_and_a_failure_never_recommended(rule):
    belief = steps(4, [1, 2], failed=[{"X": 4}])
    assert settings(belief, RULES[rule]) == [{"X": 3}]
    assert best(steps(9, [*range(1, 9)], failed=[{"X": 9}])).setting == {"X": 8}


def test_a_batch_repeats_measured_settings_only_when_it_must():
    belief = steps(4, [1, 2])
    assert sorted(setting["X"] for setting in settings(belief, batch=2)) == [3, 4]
    assert warns(ask(belief, UCB, 0, batch=3), "repeats")
    with pytest.raises(InputError, match="too few distinct points"):
        ask(belief, UCB, 0, batch=5)


def test_a_shortage_of_settings_is_not_blamed_on_an_ample_budget():
    with pytest.raises(InputError, match="too few distinct points"):
        ask(steps(4, [1, 2]), UCB, 0, batch=5, budget=100)


def test_a_budget_is_shared_out_over_the_batch():
    a, b, y = normals(5, 3, 60)
    problem = Problem("Y", "maximize", (Knob("A", -2, 2, cost=5), Knob("B", -2, 2, cost=1)))
    belief = belief_of(problem, {"A": a, "B": b, "Y": 3 * a + b + 0.2 * y})
    assert "A" in settings(belief, GREEDY, budget=5)[0]
    assert [set(setting) for setting in settings(belief, GREEDY, batch=3, budget=6.5)] == [{"B"}] * 3
    short = ask(belief, GREEDY, 0, batch=3, budget=2)
    assert len(short.options) == 2
    assert warns(short, "covers only 2 of the 3")
    with pytest.raises(InputError, match="cheapest experiment costs 1"):
        ask(belief, GREEDY, 0, budget=0.5)


def test_a_planned_measurement_narrows_the_draws_as_the_kalman_filter_says():
    gains = normals(6, 4, 4) @ normals(7, 4, 50) + 3
    prior, narrowed = np.cov(gains, bias=True), as_if_measured(gains, 1, 0.7)
    assert_allclose(narrowed.mean(1), gains.mean(1))
    assert_allclose(
        np.cov(narrowed, bias=True), prior - np.outer(prior[1], prior[1]) / (prior[1, 1] + 0.7**2)
    )


def test_a_seed_fixes_the_suggestions_and_the_random_rule_covers_the_range():
    belief = hill()
    assert ask(belief, UCB, 3, batch=2) == ask(belief, UCB, 3, batch=2)
    drawn = [
        setting["X"] for seed in range(8) for setting in settings(belief, RULES["random"], seed, batch=5)
    ]
    assert np.histogram(drawn, 3, (-3, 3))[0].min() >= 6


def test_the_policy_is_told_the_aim_and_the_trials_left():
    belief, contexts = hill(), []

    def spy(state):
        contexts.append(tuple(state.context))
        return state.mean

    for options in ({}, {"aim": "explore"}, {"aim": "exploit"}, {"trials_left": 1}, {"trials_left": 10**30}):
        ask(belief, spy, 0, **options)
    assert len(set(contexts)) == 5


def test_the_reason_names_a_knob_that_is_probably_idle():
    x, k, y = normals(0, 3, 200)
    belief = belief_of(maximise_y("X", "K"), {"X": x, "K": k, "Y": x + 0.3 * y})
    (option,) = ask(belief, lambda state: state.sets.sum(1), 0).options
    assert "Setting K probably changes nothing" in option.reason


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ({"batch": 0}, "--batch"),
        ({"batch": 10**6}, "--batch"),
        ({"aim": "win"}, "--aim"),
        ({"trials_left": 0}, "--trials-left"),
    ],
)
def test_a_bad_request_names_its_flag(options, flag):
    with pytest.raises(InputError, match=flag):
        ask(steps(4, [1]), UCB, 0, **options)


def test_a_policy_that_gives_nan_raises():
    with pytest.raises(RunError, match="not finite"):
        ask(steps(4, [1, 2]), lambda state: state.mean * np.nan, 0)


@pytest.mark.parametrize(
    ("setting", "message"), [({"Y": 1}, "not a knob"), ({}, "sets every knob"), ({"X": "a"}, "a number")]
)
def test_a_setting_that_cannot_be_assessed_is_refused(setting, message):
    with pytest.raises(InputError, match=message):
        assess(steps(4, [1]), [setting])
