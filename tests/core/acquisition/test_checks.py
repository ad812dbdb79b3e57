"""A look at the end of a range that no observation covers."""

from functools import cache

import numpy as np
import pytest

from cbo_cli.storage.stored_policies import load_policy
from core.campaign.ask import ask
from core.campaign.recommend import recommend
from core.policy.policies import RULES
from core.problem import Knob, Problem
from tests.support.beliefs import belief_of, normals

ROWS = 1000


def myopic(state):
    """Choose as the greedy rule does, but without being one of the fixed rules."""
    return state.mean


@cache
def believed(tried=(), far_peak=2.0, high=10):
    """X rests near a peak of 1 at 0. Another peak lies at 10, far beyond every observation."""
    x, y = normals(0, 2, ROWS + 8)[:, : ROWS + len(tried)]
    x[ROWS:] = tried
    columns = {"X": x, "Y": np.exp(-(x**2)) + far_peak * np.exp(-((x - 10) ** 2) / 8) + 0.2 * y}
    problem = Problem("Y", "maximize", (Knob("X", -2, high),))
    return belief_of(problem, columns, was_set={"X": np.arange(len(x)) >= ROWS})


def suggested(belief, policy=myopic, **options):
    return ask(belief, policy, 0, **options).options[0].setting["X"]


def recommended(belief):
    return recommend(belief, 0).options[0].setting["X"]


def test_the_default_campaign_finds_a_peak_that_no_observation_shows():
    policy, tried = load_policy("pretrained"), ()
    assert recommended(believed()) == pytest.approx(0, abs=0.4)
    for _ in range(4):
        tried += (suggested(believed(tried), policy),)
    assert recommended(believed(tried)) > 8


def test_even_a_myopic_policy_looks_and_returns_once_there_is_nothing_to_find():
    assert suggested(believed(far_peak=0)) > 4
    assert suggested(believed((10, 7, 5), far_peak=0)) == pytest.approx(0, abs=0.6)


@pytest.mark.parametrize("options", [{"policy": RULES["greedy"]}, {"aim": "exploit"}, {"trials_left": 1}])
def test_no_run_is_spent_on_a_look_by_a_fixed_rule_or_where_it_cannot_pay(options):
    assert suggested(believed(), **options) == pytest.approx(0, abs=0.4)


def test_a_range_that_is_covered_needs_no_look():
    assert suggested(believed(high=2)) == pytest.approx(0, abs=0.4)


@pytest.mark.filterwarnings("error")
def test_any_number_of_trials_may_be_left():
    assert suggested(believed(), trials_left=10**30) > 4
