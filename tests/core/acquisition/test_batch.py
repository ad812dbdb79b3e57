"""What a batch sets, and the reasons that it gives."""

import re
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy.stats import norm

from core.acquisition.measured import tried_of
from core.acquisition.shortlist import without_idle_knobs
from core.arrays import normal_quantiles
from core.campaign.ask import ask
from core.campaign.recommend import recommend
from core.policy.policies import RULES
from core.problem import Knob, Limit, Objective, Problem
from tests.support.beliefs import belief_of, maximise_y, normals
from tests.support.known_beliefs import DRAWS, Known, known_belief

GREEDY = RULES["greedy"]
PROBLEM = Problem("Y", "maximize", (Knob("A", 0, 1), Knob("B", 0, 1)), designed=True)
A, B = np.random.default_rng(3).random((2, 24))
Y = -((A - 0.5) ** 2) - (B - 0.5) ** 2 + 0.08 * normals(0, 1, 24)[0]


def dome(problem=PROBLEM, more=(), **options):
    return belief_of(
        problem, {"A": A, "B": B, "Y": Y, **dict(more)}, was_set={"A": True, "B": True}, **options
    )


def points(options):
    return np.array([[option.setting["A"], option.setting["B"]] for option in options])


@pytest.fixture(scope="module")
def batch():
    return ask(dome(), GREEDY, 0, batch=4).options


def test_even_a_greedy_batch_is_spread_out(batch):
    assert min(np.abs(a - b).max() for a, b in combinations(points(batch), 2)) > 0.1
    assert np.abs(points(batch) - 0.5).max() < 0.35


@pytest.mark.parametrize(
    ("shocks", "tried"), [(lambda z: -np.exp(1.5 * z), False), (lambda z: 8 * z - 3, True)]
)
def test_ucb_follows_a_wide_posterior_unless_it_is_all_downside(shocks, tried):
    class Wild(Known):
        edges = np.triu(np.ones((3, 3)), 1)

        def draws(self, points, generator=None):
            return super().draws(points, generator) + (points[:, :1] > 0.7) * shocks(normal_quantiles(DRAWS))

    belief = known_belief(PROBLEM, lambda knobs: -((knobs.A - 0.3) ** 2), sd=0.01)
    belief = replace(belief, surrogate=Wild(**vars(belief.surrogate)))
    assert (ask(belief, RULES["ucb"], 0).options[0].setting["A"] > 0.7) == tried


def test_a_batch_does_not_stake_every_run_on_one_bold_guess():
    class Bold(Known):
        edges = np.triu(np.ones((3, 3)), 1)

        def draws(self, points, generator=None):
            corner = (points > 0.92).all(1)[:, None]
            return super().draws(points, generator) + corner * (2 + 6 * normal_quantiles(DRAWS))

    belief = known_belief(PROBLEM, lambda knobs: knobs.A + knobs.B, sd=0.01)
    belief = replace(belief, surrogate=Bold(**vars(belief.surrogate)))
    chosen = points(ask(belief, GREEDY, 0, batch=2).options)
    assert (chosen > 0.92).all(1).tolist() == [True, False]


def test_after_failures_a_measured_setting_is_not_run_again():
    failed = [{"A": a, "B": b} for a in (0.62, 0.7, 0.9) for b in (0.2, 0.5, 0.8)]
    kept = A < 0.6
    columns = {"A": A[kept], "B": B[kept], "Y": A[kept] + 0.01 * Y[kept]}
    belief = belief_of(PROBLEM, columns, was_set={"A": True, "B": True}, failed=failed)
    chosen = points(ask(belief, GREEDY, 0, batch=3).options)
    assert np.abs(chosen[:, None] - np.column_stack([A, B])[kept]).max(2).min() > 0.01


def test_each_reason_has_its_own_chance_which_agrees_with_the_interval(batch):
    assert len({option.reason for option in batch}) == 4
    for option in batch:
        low, high = option.single_run
        expected = norm.sf(Y.max(), (low + high) / 2, (high - low) / 2 / norm.ppf(0.95))
        assert option.improvement == pytest.approx(expected, abs=0.04)
        assert f"{option.improvement:.0%} chance of beating the best so far ({Y.max():g})" in option.reason


def test_a_reason_says_truly_how_a_suggestion_differs(batch):
    for option in batch[1:]:
        name, way, other = re.search(r"sets (\w) (higher|lower) than #(\d)", option.reason).groups()
        assert (option.setting[name] > batch[int(other) - 1].setting[name]) == (way == "higher")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"goal": "match", "value": -0.2}, r"\d% (chance )?of coming nearer to -0.2 than the best so far"),
        ({"objectives": (Objective("Z", "minimize"),)}, r"\d% chance of extending the Pareto front"),
        ({"limits": (Limit("Z", high=0.8),)}, r"\d% of keeping the limit on Z"),
    ],
)
def test_a_reason_speaks_of_the_problems_own_goal(changes, words):
    belief = dome(replace(PROBLEM, **changes), {"Z": A + B + 0.02 * normals(1, 1, 24)[0]})
    assert re.search(words, ask(belief, RULES["ucb"], 0).options[0].reason)


def test_a_reason_does_not_promise_to_tell_copies_apart():
    problem = Problem("Y", "maximize", (Knob("A", 0, 1), Knob("K", 273, 274)))
    belief = belief_of(problem, {"A": A, "K": A + 273, "Y": A + 0.1 * Y})
    assert belief.parents() == pytest.approx({"A": 0.5, "K": 0.5}, abs=0.2)
    (option,) = ask(belief, GREEDY, 0).options
    assert "A" in option.setting and "tests whether" not in option.reason


def test_a_first_design_says_what_each_run_adds():
    problem = Problem("Y", "maximize", (Knob("A", 0, 1), Knob("S", choices=("p", "q"))), designed=True)
    belief = belief_of(problem, {"A": [], "S": [], "Y": []}, levels={"S": ("p", "q")})
    first, second, third = ask(belief, GREEDY, 0, batch=3).options
    assert all(f"first with S = {option.setting['S']}" in option.reason for option in (first, second))
    twin = first if first.setting["S"] == third.setting["S"] else second
    assert f"in A by {abs(third.setting['A'] - twin.setting['A']):.0%} of its range" in third.reason


def test_idle_knobs_are_left_alone_but_not_two_that_stand_in_for_each_other():
    names = [f"K{at:02}" for at in range(14)]
    columns = dict(zip(names, normals(4, 14, 300), strict=True))
    columns["K01"] = columns["K00"] + 0.5 * columns["K01"]
    columns["Y"] = columns["K01"] + columns["K02"] + 0.2 * normals(5, 1, 300)[0]
    belief = belief_of(maximise_y(*names, reach=2), columns)
    (point,) = without_idle_knobs(belief, belief.space, np.full((1, 14), 0.9), tried_of(belief))
    assert not np.isnan(point[[1, 2]]).any() and (~np.isnan(point)).sum() <= 5
    (option,) = ask(belief, lambda state: state.sets.sum(1), 0).options
    assert len(option.setting) <= 6


def test_an_outcome_that_passes_for_a_cause_gets_a_caution_until_its_role_is_stated():
    x, z, y = normals(6, 3, 80)
    columns = {"X": x, "Z": x + z, "Y": x + z + 0.3 * y}
    for required, doubted in (((), True), ((("Z", "Y"),), False)):
        problem = maximise_y("X", limits=(Limit("Z", high=9),), required=required)
        belief = belief_of(problem, columns, was_set={"X": True})
        assert belief.parents()["Z"] > 0.5
        assert sum("No run has set Z" in warning for warning in recommend(belief, 0).warnings) == doubted
