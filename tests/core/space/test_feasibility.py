"""Impossible rules are named, and a region that is merely small is found."""

from dataclasses import replace

import numpy as np
import pytest

from core.errors import InputError
from core.history import empty_history
from core.problem import Candidates, Knob, Mixture, Problem, Tie
from core.space.sampling import random_points
from core.space.search_space import build_space
from core.space.snapping import setting_of
from tests.support.rules import broken

UNIT = tuple(Knob(name, 0, 1) for name in "abc")
WHOLE = tuple(Knob(name, 0, 200, integer=True) for name in "abc")


def designed(knobs=UNIT, **rules):
    return Problem("Y", "maximize", knobs, designed=True, **rules)


def drawn(problem, count=20):
    space = build_space(problem, empty_history(problem, ("Y", *problem.knob_names)))
    return [setting_of(space, point) for point in random_points(space, count, np.random.default_rng(0))]


SMALL = {
    "ball": designed(constraints=("(a - 0.3) ** 2 + (b - 0.9) ** 2 + (c - 0.5) ** 2 <= 1e-10",)),
    "corner": designed(constraints=("a + b + c >= 2.99999",)),
    "wedge": designed(constraints=("b >= 0.999 * a + 0.0005", "b <= a", "c <= b")),
    "plane": designed(constraints=("a + 3 * b <= 1", "a + 3 * b >= 1")),
    "whole plane": designed(WHOLE, constraints=("7*a + 11*b + 13*c <= 1000", "7*a + 11*b + 13*c >= 1000")),
    "blend": designed(constraints=("a >= 0.4999", "b >= 0.5"), mixtures=(Mixture(("a", "b", "c"), 1),)),
    "domain": designed(constraints=("log(a - 0.99) >= -9",)),
    "odd steps": designed(
        (Knob("a", 0, 90, step=7), Knob("b", 0, 90, step=0.3), Knob("c", 0, 90, step=1.1)),
        mixtures=(Mixture(("a", "b", "c"), 100),),
    ),
}


@pytest.mark.parametrize("name", SMALL)
def test_a_tiny_region_is_found_and_printed_within_itself(name):
    settings = drawn(SMALL[name])
    assert len(set(settings)) >= 10
    assert not [fault for setting in settings for fault in broken(SMALL[name], setting)]


def test_a_sum_of_decimals_may_lie_on_the_boundary():
    knobs = (Knob("a", 0.1, 1, step=0.1), Knob("b", 0.2, 1, step=0.1))
    assert set(
        map(tuple, (sorted(s.items()) for s in drawn(designed(knobs, constraints=("a + b <= 0.3",)))))
    ) == {(("a", 0.1), ("b", 0.2))}


IDLE = ("c <= 0.9", "a * c <= 5")
CONFLICTS = [
    (designed(constraints=(*IDLE, "a + b >= 3")), ["a + b >= 3"]),
    (
        designed(constraints=("a + b >= 1.5", *IDLE, "a <= 0.6", "b <= 0.7")),
        ["a + b >= 1.5", "a <= 0.6", "b <= 0.7"],
    ),
    (
        designed(constraints=("a + b >= 1.2", *IDLE), mixtures=(Mixture(("a", "b"), 1),)),
        ["a + b >= 1.2", "a + b = 1"],
    ),
    (
        designed(
            (Knob("a", 0, 1, step=0.5), *UNIT[1:]), constraints=("a >= 0.6", *IDLE), exclude=({"a": 1},)
        ),
        ["step of 0.5 for a", "exclusion of a = 1", "a >= 0.6"],
    ),
    (
        designed(
            constraints=(*IDLE, "a >= 0.5"), candidates=Candidates.of([{"a": 0.1}, {"a": 0.4}], "few.csv")
        ),
        ["candidates in few.csv", "a >= 0.5"],
    ),
    (designed(constraints=IDLE, ties=(Tie("a", "b", 5, 1),)), ["b being a copy of a"]),
]


@pytest.mark.parametrize(("problem", "named"), CONFLICTS)
def test_an_impossible_problem_names_just_the_rules_that_conflict(problem, named):
    with pytest.raises(InputError, match="No setting") as caught:
        drawn(problem)
    assert all(rule in str(caught.value) for rule in named)
    assert not any(rule in str(caught.value) for rule in IDLE)


def test_the_knobs_of_a_constraint_are_set_together_or_left_alone():
    problem = Problem("Y", "maximize", UNIT, constraints=("a + b <= 1",))
    assert {"".join(sorted(setting)) for setting in drawn(problem, 60)} == {"ab", "c", "abc"}
    with pytest.raises(InputError, match=r'"a \+ b <= 1", a, b must be set together.*max_set_size to 2'):
        drawn(replace(problem, max_set_size=1))
    with pytest.raises(InputError, match=r"No setting.*a \+ b <= -1"):
        drawn(replace(problem, constraints=("a + b <= -1",)))


def test_a_candidate_may_leave_knobs_alone():
    rows = [{"a": 0.25}, {"a": 0.5, "b": 1 / 3}, {"c": 0.125}, {"a": 0.1, "b": 0.1, "c": 0.1}, {"a": 7.0}]
    problem = Problem("Y", "maximize", UNIT, max_set_size=2, candidates=Candidates.of(rows))
    assert {tuple(sorted(s.items())) for s in drawn(problem, 60)} == {tuple(row.items()) for row in rows[:3]}


def test_a_copy_keeps_its_leader_within_both_ranges():
    knobs = (Knob("C", 0, 100), Knob("K", 293, 333, integer=True), Knob("F", 50, 122))
    ties = (Tie("C", "K", 273, 1), Tie("C", "F", 32, 1.8))
    settings = drawn(Problem("Y", "maximize", knobs, max_set_size=1, ties=ties), 400)
    assert {setting["C"] for setting in settings} == set(range(20, 51))
    assert all(s["K"] == s["C"] + 273 and s["F"] == pytest.approx(32 + 1.8 * s["C"]) for s in settings)
