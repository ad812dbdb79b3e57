"""The rules of problems and histories."""

import math

import numpy as np
import pytest

from core.errors import InputError
from core.history import History, empty_history, tell
from core.problem import Candidates, Knob, Limit, Mixture, Objective, Problem, Tie

KNOBS = (Knob("a", 0, 1, cost=2), Knob("b", 0, 1, cost=0.5), Knob("c", choices=("red", "blue")))
PROBLEM = Problem("Y", "minimize", KNOBS)
WHOLE = (Knob("a", 0.5, 3, integer=True), Knob("b", 0.5, 3, integer=True))


def test_sign_cost_and_set_size():
    assert (PROBLEM.sign, PROBLEM.set_size, PROBLEM.cost({"a": 0, "c": "red"})) == (-1, 3, 3)
    assert Problem("Y", "maximize", KNOBS, max_set_size=9).set_size == 3


def test_numeric_choices_lie_on_a_scale():
    knob = Knob("T", choices=(105, 90, 120))
    assert (knob.low, knob.high, knob.categorical, KNOBS[2].categorical) == (90, 120, False, True)


@pytest.mark.parametrize(
    "options",
    [
        {"low": 1, "high": 1},
        {"low": -1e308, "high": 1e308},
        {"low": 0.2, "high": 0.8, "integer": True},
        {"high": 1, "cost": -1},
        {"choices": (1, 1.0)},
        {"choices": ("a", 1)},
        {"choices": (1, math.nan)},
    ],
)
def test_impossible_knobs(options):
    with pytest.raises(InputError, match="Knob 'x'"):
        Knob("x", **options)


@pytest.mark.parametrize("ends", [(), (2, 1), (math.nan, 1)])
def test_impossible_limits(ends):
    with pytest.raises(InputError, match="Limit on 'z'"):
        Limit("z", *ends)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"knobs": ()}, "no knobs"),
        ({"knobs": KNOBS * 2}, "listed 2 times"),
        ({"target": "a"}, "cannot also be a knob"),
        ({"max_set_size": 0}, "1 or more"),
        ({"max_set_size": 2, "designed": True}, "sets all 3"),
        ({"limits": (Limit("a", 0),)}, "narrow its range"),
        ({"ignore": ("b",)}, "used and ignored"),
        ({"mixtures": (Mixture(("a",), 1),)}, "two knobs or more"),
        ({"mixtures": (Mixture(("a", "c"), 1),)}, "with a range"),
        ({"mixtures": (Mixture(("a", "b"), 1),) * 2}, "in a mixture already"),
        ({"mixtures": (Mixture(("a", "b"), 1),), "max_set_size": 1}, "raise max_set_size"),
        ({"mixtures": (Mixture(("a", "b"), 2.1),)}, "totals from 0 to 2"),
        ({"knobs": WHOLE, "mixtures": (Mixture(("a", "b"), 1),)}, "totals from 2 to 6"),
        ({"knobs": WHOLE, "mixtures": (Mixture(("a", "b"), 2.5),)}, "whole-number"),
        ({"required": (("a", "Y"),), "forbidden": (("a", "Y"),)}, "required and forbidden"),
        ({"required": (("a", "Y"), ("Y", "a"))}, "cycle"),
        ({"required": (("a", "b"),), "designed": True}, "cannot cause it"),
        ({"confounded": (("a", "a"),)}, "pairs 'a' with itself"),
        ({"confounded": (("Y", "a"),), "designed": True}, "'a' is set in every designed experiment"),
        ({"confounded": (("lot", "Y"),), "context": ("lot",)}, "'lot' is context"),
    ],
)
def test_impossible_problems(options, message):
    with pytest.raises(InputError, match=message):
        Problem(**{"target": "Y", "goal": "minimize", "knobs": KNOBS, **options})


def test_telling_gives_a_new_history():
    empty = empty_history(PROBLEM, ["a", "c", "Y"])
    history = tell(tell(empty, {"c": "blue"}, {"c": "red", "Y": 2}), {}, {"a": 0.5})
    np.testing.assert_array_equal(history.values, [[np.nan, 1, 2], [0.5, np.nan, np.nan]])
    assert np.argwhere(history.was_set).tolist() == [[0, 1]] and len(empty) == 0
    with pytest.raises(ValueError, match="read-only"):
        history.values[0, 0] = 1


@pytest.mark.parametrize(
    ("setting", "outcome", "message"),
    [
        ({}, {"Q": 1}, "Unknown variable 'Q'"),
        ({"c": "green"}, {}, "one of red, blue"),
        ({}, {"Y": "high"}, "a number"),
        ({}, {"Y": math.inf}, "infinite"),
        ({"a": math.nan}, {}, "without a value"),
    ],
)
def test_impossible_measurements(setting, outcome, message):
    with pytest.raises(InputError, match=message):
        tell(empty_history(PROBLEM, ["a", "c", "Y"]), setting, outcome)


def test_a_history_needs_a_column_for_each_name():
    with pytest.raises(InputError, match="one column"):
        History(("a",), np.zeros((1, 2)), np.zeros((1, 2), bool))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"goal": "match"}, "needs a finite `value`"),
        ({"value": 3}, "`value` goes with"),
        ({"objectives": (Objective("Y", "minimize"),)}, "'Y' has 2 goals"),
        ({"objectives": (Objective("a", "minimize"),)}, "'a' is a knob"),
        ({"constraints": ("a < 1",)}, "<= or >="),
        ({"constraints": ("0 <= a <= 1",)}, "its own constraint"),
        ({"constraints": ("a <= 1 +",)}, "at character 9"),
        ({"constraints": ("a <= normal(0, 1)",)}, "is random"),
        ({"constraints": ("Y <= 1",)}, r"'Y' is not a knob.*\[limits\]"),
        ({"constraints": ("s <= 1",)}, "with `exclude`"),
        ({"constraints": ("0 <= 1",)}, "names no knob"),
        ({"exclude": ({"s": "oil"},)}, "never 'oil'"),
        ({"exclude": ({"a": 2},)}, "never 2"),
        ({"exclude": ({},)}, "is empty"),
        ({"candidates": Candidates.of([{"a": "high"}])}, "takes numbers"),
        (
            {"candidates": Candidates.of([{"a": 1}, {"s": "water"}]), "designed": True},
            "candidate 2 has no 'a'",
        ),
        ({"ties": (Tie("a", "s", 0, 1),)}, "take numbers"),
    ],
)
def test_a_rule_that_misreads_the_knobs_is_refused(changes, message):
    knobs = (Knob("a", 0, 1), Knob("s", choices=("water",)))
    with pytest.raises(InputError, match=message):
        Problem(**{"target": "Y", "goal": "maximize", "knobs": knobs} | changes)


@pytest.mark.parametrize(
    "options",
    [
        {"step": 0},
        {"step": 11},
        {"step": 0.5, "integer": True},
        {"step": 1, "choices": (1, 2)},
        {"per_batch": 0},
    ],
)
def test_a_step_or_quota_that_cannot_be_kept_is_refused(options):
    with pytest.raises(InputError, match=r"step|per_batch"):
        Knob("a", 0, 10, **options)


def test_a_variable_is_one_output_however_many_roles_it_has():
    limits = (Limit("Z", 0), Limit("cost", 0), Limit("Y", 0))
    problem = Problem(
        "Y", "maximize", (Knob("a", 0, 1),), limits=limits, objectives=(Objective("cost", "minimize"),)
    )
    assert problem.outputs == ("Y", "cost", "Z")
