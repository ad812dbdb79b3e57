"""Simulating systems, and the built-in ones against their published values."""

from itertools import product

import numpy as np
import pytest

from core.errors import InputError, RunError
from core.problem import Knob, Problem
from core.systems.builtin import BUILTIN
from core.systems.system import build_system, expected_target, measure, member, sample

PROBLEM = Problem("Y", "maximize", (Knob("X", -1, 1),))
CONFOUNDED = {"Y": "2 * X + U", "X": "U", "U": "normal(0, 1)"}

# E[Y | do(setting)] from 2^20 quasi-random draws of the authors' equations. Each system's optimum is last.
PUBLISHED = {
    "toy": [({}, -0.720), ({"X": -1.122}, -1.464), ({"Z": 3.099}, -1.856), ({"Z": -3.2}, -2.172)],
    "synthetic": [
        ({}, 2.305),
        ({"B": -5}, -1.228),
        ({"D": 3.343}, 0.069),
        ({"E": -1.318}, 1.598),
        ({"B": 4, "E": -1.318}, 1.566),
        ({"D": 3.343, "E": -1.318}, -0.638),
        ({"B": -5, "D": 3.343}, -3.483),
    ],
    "psa": [
        ({}, 5.806),
        ({"aspirin": 0}, 5.617),
        ({"statin": 1}, 5.344),
        ({"aspirin": 0, "statin": 1}, 5.155),
    ],
}


@pytest.mark.parametrize(("name", "spread"), [("toy", 1.2), ("synthetic", 2.8), ("psa", 0.5)])
def test_published_values(name, spread):
    for setting, expected in PUBLISHED[name]:
        estimate = expected_target(BUILTIN[name], setting, draws=2**17)
        assert estimate == pytest.approx(expected, abs=0.001 + 4 * spread / 2**8.5)


@pytest.mark.parametrize("name", PUBLISHED)
def test_nothing_on_a_grid_beats_the_published_optimum(name):
    system = BUILTIN[name]
    best = expected_target(system, PUBLISHED[name][-1][0], draws=256)
    axes = [[None, *np.linspace(knob.low, knob.high, 15)] for knob in system.problem.knobs]
    for point in product(*axes):
        setting = {
            n: value for n, value in zip(system.problem.knob_names, point, strict=True) if value is not None
        }
        if len(setting) <= system.problem.set_size:
            assert expected_target(system, setting, draws=256) >= best - 1e-3


def test_setting_differs_from_seeing():
    system = build_system(PROBLEM, CONFOUNDED, ["U"])
    seen, low, high = (sample(system, setting, 0, 50) for setting in ({}, {"X": 0}, {"X": 1}))
    assert list(seen) == ["X", "Y"]
    np.testing.assert_allclose(seen["Y"], 3 * seen["X"])
    np.testing.assert_allclose(low["Y"], seen["X"])
    np.testing.assert_allclose(high["Y"] - low["Y"], 2)
    assert not np.allclose(sample(system, {}, 1, 50)["Y"], seen["Y"])


def test_parents_act_through_hidden_variables_only():
    equations = {"W": "1", "X": "W", "Z": "1", "H": "X", "Y": "H + Z"}
    assert build_system(PROBLEM, equations, ["H"]).parents("Y") == {"X", "Z"}
    assert BUILTIN["synthetic"].parents("Y") == {"D", "E"}


@pytest.mark.parametrize(
    ("equations", "hidden", "message"),
    [
        ({"X": "Y", "Y": "X"}, (), "cycle"),
        ({"X": "X", "Y": "1"}, (), "cycle: X -> X"),
        ({"X": "1", "Y": "Q"}, (), "'Y' uses 'Q'"),
        ({"Y": "1"}, (), "'X' has no equation"),
        ({"X": "1", "Y": "1 +"}, (), "Equation for 'Y'"),
        (CONFOUNDED, ("V",), "'V' has no equation"),
        (CONFOUNDED, ("X",), "'X' is hidden"),
    ],
)
def test_mistakes(equations, hidden, message):
    with pytest.raises(InputError, match=message):
        build_system(PROBLEM, equations, hidden)


def test_leaving_a_functions_domain_fails_by_name():
    system = build_system(PROBLEM, {"X": "1", "Y": "log(X)"})
    with pytest.raises(RunError, match="'Y' gave nan"):
        sample(system, {"X": -1}, 0, 1)
    with pytest.raises(InputError, match="'Y' is not a knob"):
        sample(system, {"Y": 1}, 0, 1)


SOLVENTS = Problem(
    "Y", "maximize", (Knob("X", -1, 1), Knob("S", choices=("water", "THF", "DMF"))), designed=True
)


def test_parameters_are_drawn_once_for_a_member_and_never_shown():
    parameters = {"level": "2 * half", "half": "normal(5, 1)"}
    family = build_system(PROBLEM, {"X": "normal(0, 1)", "Y": "level + 0 * X"}, parameters=parameters)
    rows = [sample(member(family, seed), {}, 0, 3) for seed in range(400)]
    assert (family.variables, list(rows[0]), family.parents("Y")) == (("X", "Y"), ["X", "Y"], {"X"})
    levels = np.array([row["Y"] for row in rows])
    assert not np.ptp(levels, axis=1).any()
    assert (levels.mean(), levels.std()) == pytest.approx((10, 2), abs=0.3)
    assert member(family, 1) == member(family, 1) != member(family, 2)


def test_labels_are_compared_by_name_and_drawn_evenly_without_an_equation():
    system = build_system(SOLVENTS, {"Y": "X + 3 * (S == 'THF') - (S == \"DMF\")"})
    assert [measure(system, {"X": 0.5, "S": label}, 0) for label in ("water", "THF", "DMF")] == [
        {"S": label, "X": 0.5, "Y": value} for label, value in (("water", 0.5), ("THF", 3.5), ("DMF", -0.5))
    ]
    assert expected_target(system, {}) == pytest.approx(2 / 3, abs=0.03)


@pytest.mark.parametrize(
    ("target", "parameters", "message"),
    [
        ("S == 'oil'", {}, "'S' is never 'oil'"),
        ("X == 'THF'", {}, "only a knob with text choices"),
        ("S == 1", {}, "expected a label in quotes"),
        ("'THF'", {}, "expected a number"),
        ("a", {"a": "X"}, "cannot use the variable 'X'"),
        ("X", {"X": "1"}, "both a parameter and a variable"),
        ("a", {"a": "b", "b": "a"}, "cycle"),
        ("a", {"a": "log(-1)"}, "'a' came out as nan"),
    ],
)
def test_mistakes_in_labels_and_parameters(target, parameters, message):
    with pytest.raises(InputError, match=message):
        member(build_system(SOLVENTS, {"Y": target}, parameters=parameters), 0)
