"""Which variables count as tested, and which cautions the problem answers."""

from dataclasses import replace

import numpy as np
import pytest

from core.advice import cautions
from core.advice.forecast import assess
from core.problem import Bound, Knob, Limit, Problem
from tests.support.beliefs import belief_of, normals
from tests.support.known_beliefs import known_belief

PROBLEM = Problem("Y", "maximize", (Knob("A", -3, 3), Knob("B", -3, 3), Knob("L", choices=("p", "q"))))
NAN = np.nan


@pytest.mark.parametrize(
    ("a", "labels", "measured", "expected"),
    [
        ([1, 1, 1], [0, 0, 0], [1, 1, 1], ""),
        ([1, 1.1, 1.2], [1, 1, 1], [1, 1, 1], ""),
        ([1, 1, 2], [0, 0, 0], [1, 1, 1], "A"),
        ([1, 1, NAN], [0, 0, 0], [1, 1, 1], "A"),
        ([1, 1, 1], [0, 1, 0], [1, 1, 1], "L"),
        ([1, 1, 2], [0, 0, 1], [1, 1, NAN], ""),
    ],
)
def test_a_knob_is_tested_only_if_measured_experiments_vary_it(a, labels, measured, expected):
    natural, b, y = normals(0, 3, 33)
    last, y[30:] = np.arange(33) >= 30, y[30:] * measured
    chosen = np.r_[[NAN] * 30, a]
    columns = {
        "A": np.where(np.isnan(chosen), natural, chosen),
        "B": b,
        "L": np.r_[b[:30] > 0, labels],
        "Y": y,
    }
    belief = belief_of(
        PROBLEM, columns, was_set={"A": ~np.isnan(chosen), "L": last}, levels={"L": ("p", "q")}
    )
    assert cautions.tested_variables(belief) == set(expected)
    assert cautions.observed_only(belief, "ABL") == sorted(set("ABL") - set(expected))


LINE = Problem("y", "maximize", (Knob("a", 0, 1),), designed=True)


@pytest.mark.parametrize(
    ("changes", "ceiling"),
    [
        ({}, 100),
        ({"goal": "match", "value": 95.0}, 100),
        ({"goal": "match", "value": 120.0}, None),
        ({"limits": (Limit("y", high=150),)}, None),
        ({"bounds": (Bound("y", 0),)}, None),
        ({"bounds": (Bound("y"),)}, None),
    ],
)
def test_a_ceiling_is_asked_about_only_if_the_problem_leaves_it_open(changes, ceiling):
    belief = known_belief(replace(LINE, **changes), lambda x: 90 * x.a)
    assert cautions.unstated_ceiling(belief, 110) == ceiling


@pytest.mark.parametrize(("confidence", "warned"), [(0.8, False), (0.9, True)])
def test_a_limit_gets_a_caution_only_if_it_is_less_sure_than_the_problem_asks(confidence, warned):
    problem = replace(LINE, limits=(Limit("z", high=0.6, confidence=confidence),), bounds=(Bound("z"),))
    belief = known_belief(problem, lambda x: [x.a, x.a], sd=0.1)
    said = " ".join(cautions.unproven(belief, assess(belief, [{"a": 0.5}])[0]))
    assert ("the chance is 84%" in said) == warned  # The limit is one standard deviation away.


def test_an_extrapolation_is_named_once():
    belief = known_belief(
        replace(LINE, knobs=(Knob("a", 0, 9),), bounds=(Bound("y"),)), lambda x: x.a, within=LINE
    )
    (said,) = cautions.about_option(belief, assess(belief, [{"a": 9}])[0], "It")
    assert "outside the data" in said
