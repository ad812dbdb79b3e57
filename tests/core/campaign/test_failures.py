"""A failure lowers a chance, in its context, and bans nothing."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from pyrsistent import pmap

from core.advice.forecast import assess
from core.belief.posterior import believe
from core.campaign.ask import ask
from core.campaign.recommend import recommend
from core.policy.policies import RULES
from core.problem import Knob, Problem
from tests.support.beliefs import history_of, normals

GREEDY = RULES["greedy"]
METALS = ("Pd", "Ni", "Cu")
SCREEN = Problem("y", "maximize", (Knob("cat", choices=METALS),), designed=True)


def screened(seed, metals, failed, lots=None, lot=None):
    """Pd gives 90, Ni 40 and Cu 10. With `lots`, every failure was on lot A."""
    columns = {"cat": metals, "y": np.array([90, 40, 10])[metals] + 2 * normals(seed, 1, len(metals))[0]}
    levels, failed = {"cat": METALS}, [pmap({"cat": metal}) for metal in failed]
    if lots is None:
        return believe(SCREEN, history_of(columns, {"cat": True}, levels, failed=failed), seed)
    history = history_of(columns | {"lot": lots}, {"cat": True}, levels | {"lot": ("A", "B")}, failed=failed)
    history = replace(history, failed_contexts=pmap(dict.fromkeys(range(len(failed)), pmap({"lot": "A"}))))
    return believe(replace(SCREEN, context=("lot",)), history, seed, context={"lot": lot})


def advice(belief):
    return ask(belief, GREEDY, 0).options[0], recommend(belief, 0).options[0]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("failed", [["Pd"], METALS])
def test_one_failure_beside_six_successes_only_lowers_the_chance(seed, failed):
    for option in advice(screened(seed, [0, 1, 2] * 6, failed)):
        assert option.setting == {"cat": "Pd"} and 0.7 < option.success < 0.97


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("lot", "metal"), [("A", "Ni"), ("B", "Pd")])
def test_failures_on_one_lot_count_on_that_lot(seed, lot, metal):
    belief = screened(seed, [1, 2, 0, 1, 2] * 3, ["Pd"] * 3, [0, 0, 1, 1, 1] * 3, lot)
    assert [option.setting["cat"] for option in advice(belief)] == [metal] * 2


def test_what_failed_on_one_lot_is_untried_on_another():
    belief = screened(0, [1, 2] * 4, ["Pd"], [0, 0, 1, 1] * 2, "B")
    assert ask(belief, GREEDY, 0).options[0].setting == {"cat": "Pd"}


def test_a_batch_may_hold_a_failed_setting_and_says_that_it_repeats():
    answer = ask(screened(0, [1, 2] * 3, ["Pd"]), GREEDY, 0, batch=3)
    assert {option.setting["cat"] for option in answer.options} == set(METALS)
    assert any("repeats" in warning for warning in answer.warnings)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("times", [1, 3])
def test_the_one_cell_of_a_grid_that_never_works_is_not_adopted(seed, times):
    a, b = np.array([*product(range(5), repeat=2)][:-1]).T
    problem = Problem("y", "maximize", tuple(Knob(name, 0, 4, integer=True) for name in "ab"), designed=True)
    columns, corner = {"a": a, "b": b, "y": a + b + 0.2 * normals(seed, 1, 24)[0]}, pmap({"a": 4, "b": 4})
    belief = believe(problem, history_of(columns, {"a": True, "b": True}, failed=[corner] * times), seed)
    assert sum(recommend(belief, 0).options[0].setting.values()) == 7
    assert assess(belief, [corner])[0].success < (0.5 if times == 3 else 0.9)


@pytest.mark.parametrize("designed", [False, True])
def test_a_failure_is_given_a_berth_until_its_setting_has_worked(designed):
    def gap(x):
        columns = {"x": x, "y": 10 - (x - 1) ** 2 + 0.1 * normals(0, 1, len(x))[0]}
        problem = Problem("y", "maximize", (Knob("x", -3, 3),), designed=designed)
        belief = believe(problem, history_of(columns, {"x": True}, failed=[pmap({"x": 1.0})]), 0)
        return abs(ask(belief, GREEDY, 0).options[0].setting["x"] - 1)

    others = np.linspace(-3, 3, 21)
    assert gap(others) > 0.06 * 6 > gap(np.r_[others, [0.998, 1.001, 1.003] * 2])
