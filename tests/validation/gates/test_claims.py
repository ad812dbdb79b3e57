import numpy as np
import pytest

from core.simulation.evaluation import Outcomes
from core.systems.families import FORMS, ParametricSimulator
from core.systems.tasks import Actions, take, true_gains
from validation.gates import arms, known_tasks
from validation.gates.arms import Arm, Payments, return_wins
from validation.gates.claims import Claim, judge, no_room
from validation.scores import BRIER, COVERAGE, F1, FINAL_REGRET, HIT_RATE, REGRET


def test_ten_claims_about_nothing_rarely_pass_by_luck():
    # Without allowing for their number, one of ten would pass in 22% of the families.
    noise = np.random.default_rng(0).normal(size=(300, 10, 8))
    lucky = [any(check.passed for check in judge([Claim("", row, "", "") for row in rows])) for rows in noise]
    assert np.mean(lucky) < 0.06


def test_no_difference_is_not_an_improvement_and_not_a_regression():
    above, not_below = judge([Claim("", np.zeros(8), "", "", kind=kind) for kind in ("above", "not below")])
    assert (above.passed, not_below.passed) == (False, True)


@pytest.mark.parametrize(
    ("kind", "index", "knob", "value"),
    [
        ("variable", 0, 0, known_tasks.REACH),
        ("value", 0, 0, known_tasks.SUMMIT),
        ("state", 4, 2, -known_tasks.REACH),
    ],
)
def test_the_known_best_action_wins_a_grid_search(kind, index, knob, value):
    task = take(known_tasks.known_course().lessons[0].bank, 3 * index + known_tasks.KINDS.index(kind))
    grid = [(k, v) for k in np.flatnonzero(task.knobs) for v in np.linspace(task.low[k], task.high[k], 41)]
    sets = np.eye(5, dtype=bool)[[k for k, _ in grid]]
    gains = true_gains(ParametricSimulator(), task, Actions(sets, sets * np.array(grid)[:, 1:]))
    assert grid[int(gains.argmax())] == pytest.approx((knob, value), abs=1e-6)


def test_each_form_of_system_is_what_it_is_called():
    bank = arms.course_of_forms(arms.FAMILY, FORMS, 0).unseen(0, 9)
    for at in range(9):
        task = take(bank, at)
        # With all else held, so that only the target's own mechanism acts.
        values = np.zeros((5, 5))
        first, second = task.model.parents[task.target, :2]
        values[:, second] = [0, 0, 0, 1, 1]
        values[:, first] = [0, 1, 2, 0, 1]
        sets = np.tile(np.arange(5) != task.target, (5, 1))
        none, one, two, other, both = true_gains(ParametricSimulator(), task, Actions(sets, values))
        curved, joint = abs(two - 2 * one + none) > 1e-3, abs(both - one - other + none) > 1e-3
        assert (curved, joint) == (FORMS[at % 3] != "linear", FORMS[at % 3] == "interacting")


def test_returns_to_the_optimum_by_hand():
    gains = np.array([[2.0, 1.7, 1.2, 0.5, 0.0]] * 4 + [[0.0, 0.0, -1.0, -1.0, -1.0]])
    paid = np.array([[3.0, 1.0, 9.0, 1.0, 0.0]] * 5)
    # Both of the best are returns; only the second is; neither is; gain is not the aim; nothing helps.
    best_seen = np.array([[2.0], [1.8], [1.0], [2.0], [0.0]])
    for_gain = np.array([[True], [True], [True], [False], [True]])
    assert return_wins(Payments(paid, gains, best_seen, for_gain)).tolist() == [3 / 4, 1 / 2]


def campaign(truth):
    return Outcomes(
        optimum=np.array([2.0]),
        gains=np.array([[[1.0, 0.0], [2.0, 0.0]]]),
        rewards=np.zeros((1, 2, 2, 4)),
        sets=np.array([[[True, True, False], [True, False, False]]]),
        parents=np.array([[[0.5, 0.5, 0], [0.6, 0.6, 0], [0.9, 0.6, 0]]]),
        recommended=np.array([[0.0, 1.0, 1.75]]),
        truth=np.array([truth]),
        knobs=np.array([[True, True, False]]),
    )


def test_scores_by_hand():
    outcomes = campaign([True, False, False])
    scores = [score.of(outcomes)[0] for score in (REGRET, FINAL_REGRET, BRIER, F1, HIT_RATE, COVERAGE)]
    effective_knobs = 1 / ((2 / 3) ** (2 / 3) * (1 / 3) ** (1 / 3))
    assert scores == pytest.approx([0.5, 0.25, 0.1**2 + 0.6**2, 2 / 3, 0.75, effective_knobs / 2])


def test_the_parent_component_has_no_room_only_when_every_knob_is_alike():
    assert no_room("parent", Arm((campaign([True, True, False]),), np.zeros((1, 4))))
    assert not no_room("parent", Arm((campaign([True, False, False]),), np.zeros((1, 4))))
