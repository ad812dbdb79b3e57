"""The campaigns of the served loop, and the states that they leave."""

from dataclasses import replace

import numpy as np
import pytest

from cbo_cli.problems.problem_file import read_system
from core.learning import presets
from core.learning.config import TrainConfig
from core.policy.aims import AIMS
from core.policy.features import describe, with_aim
from core.policy.policies import RULES
from core.served.experience import CANDIDATES, kept_indices
from core.served.rewards import candidate_rewards
from core.served.scenarios import TRAINING, UNSEEN, play, scenario
from core.served.system import from_equations
from tests.support.outlooks import made_up_outlook
from tests.support.runs import FIXTURES

SERVED = presets.configure(TrainConfig(), {"loop": "served"})
LINEAR = read_system(str(FIXTURES / "system.toml"))  # Minimise Y = 2 A + noise, with A and B within 2 of 0.


def test_the_scenarios_cover_what_users_bring():
    drawn = [scenario(SERVED, (), TRAINING, number) for number in range(150)]
    problems = [each.system.problem for each in drawn]
    assert {problem.designed for problem in problems} == {False, True}
    assert any(each.system.blank.levels for each in drawn if not each.system.problem.designed)
    assert any(problem.limits for problem in problems)
    assert any(problem.candidates for problem in problems)
    assert any(each.budget for each in drawn)
    assert {each.batch for each in drawn} == {1, 2, 4}
    assert {each.aim for each in drawn} == set(AIMS)
    trials, rows = [each.trials for each in drawn], [each.rows for each in drawn]
    assert 5 <= min(trials) <= 6 < 55 <= max(trials) <= 60
    assert min(rows) == 0 < 200 < max(rows)


def test_a_scenario_follows_from_its_number_and_unseen_ones_are_others():
    first, again, unseen = (scenario(SERVED, (), stream, 3) for stream in (TRAINING, TRAINING, UNSEEN))
    assert np.array_equal(first.system.pilot, again.system.pilot)
    assert first.seed == again.seed != unseen.seed


def test_a_share_is_that_of_the_possible_gain():
    system = from_equations(LINEAR)
    settings = [{"A": -2}, {"A": -1}, {"B": 2}, {"A": 1}]
    shares = system.share(*system.expected(system.values_of(settings)))
    assert shares == pytest.approx([1, 0.5, 0, -0.5], abs=0.1)
    assert np.array(system.names)[system.parents].tolist() == ["A"]


def test_the_states_are_those_that_the_policy_chose_from_and_are_paid_the_truth():
    seen = []

    def watched(state):
        seen.append(state)
        return RULES["ucb"](state)

    played = replace(scenario(SERVED, (LINEAR,), TRAINING, 0), trials=3, batch=2, rows=30)
    turns = list(play(played, watched))
    assert [(len(turn.decisions), turn.trials_left) for turn in turns] == [(2, 3), (1, 1)]
    decisions = [decision for turn in turns for decision in turn.decisions]
    assert all(decision.state is state for decision, state in zip(decisions, seen, strict=True))

    system, decision = played.system, decisions[1]
    indices = kept_indices(decision, np.random.default_rng(0))
    assert (len(indices), indices[0]) == (CANDIDATES, decision.choice)
    assert decision.free[indices].all()
    values = system.values_at(decision.pool_draws.utility.belief.space, decision.pool[indices])
    a = np.nan_to_num(values[:, system.names.index("A")])
    assert candidate_rewards(system, decision, indices, None).trial == pytest.approx(-a / 2, abs=0.12)


@pytest.mark.parametrize("aim", sorted(AIMS.values()))
def test_a_stored_state_can_be_given_another_aim(aim):
    outlook = made_up_outlook(5, 12, 0)
    changed = with_aim(describe(outlook._replace(aim=2.0 - aim)), aim)
    for found, expected in zip(changed, describe(outlook._replace(aim=aim)), strict=True):
        assert np.array_equal(found, expected)
