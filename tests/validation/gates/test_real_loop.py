from dataclasses import replace

import pytest

from core.policy.policies import RULES
from core.problem import Knob
from tests.support.regret import bowl_task
from validation.gates import real_loop
from validation.gates.claims import judge

BOWL = bowl_task().simulator.system


def perverse(state):
    return -state.mean


def played(system, campaigns, **policies):
    simulations = real_loop.real_systems([system], campaigns, 0)
    return real_loop.play(policies, simulations, 2, 0, lambda name, total: None)


@pytest.fixture(scope="module")
def results():
    return played(BOWL, 8, good=RULES["greedy"], bad=perverse, random=RULES["random"])


@pytest.mark.parametrize(("run", "rival", "passed"), [("good", "bad", True), ("bad", "good", False)])
def test_a_policy_that_seeks_the_worst_fails_every_check(results, run, rival, passed):
    renamed = [
        replace(r, runs=r.runs.update({"run": r.runs[run], "other run": r.runs[rival]})) for r in results
    ]
    checks = judge(list(real_loop.real_claims(renamed, optimises=True, rule=rival)))
    assert [check.passed for check in checks] == [passed] * 3


def test_regret_is_in_standard_deviations_of_the_target(results):
    # Y = (X - 101)^2 with X ~ N(100, 1) has variance 2 + 4, and its worst value is 16, at X = 97.
    assert results[0].span == pytest.approx((-(6**0.5), 0), rel=0.05, abs=0.001)
    assert results[0].metric("bad", "during") == pytest.approx(16 / 6**0.5, rel=0.2)


def test_a_value_between_the_choices_is_no_optimum():
    problem = replace(BOWL.problem, knobs=(Knob("X", choices=(98, 100.5, 103)),))
    (result,) = played(replace(BOWL, problem=problem), 1, run=RULES["greedy"])
    assert result.span[1] == pytest.approx(-0.25, abs=0.001) and result.metric("run", "final") == 0


def test_a_value_to_match_is_scored_by_its_distance():
    knobs = (Knob("X", choices=(98, 99, 101)),)  # Y is 9, 4 and 0.
    problem = replace(BOWL.problem, knobs=knobs, goal="match", value=4.0)
    (result,) = played(replace(BOWL, problem=problem), 1, run=RULES["greedy"], bad=perverse)
    assert result.metric("run", "final") == 0
    assert result.metric("bad", "during") > 3.9 / 6**0.5
