"""What counts as an extrapolation."""

from itertools import product

import numpy as np
import pytest

from core.advice.cautions import about_options
from core.advice.extrapolation import novelty_of
from core.advice.forecast import assess
from core.belief.posterior import QUICK, believe
from core.problem import Knob, Problem
from tests.support.beliefs import history_of


def designed(levels=None, **columns):
    knobs = tuple(Knob(n, choices=levels[n]) if n in (levels or {}) else Knob(n, -1, 2) for n in columns)
    y = np.random.default_rng(0).normal(size=len(next(iter(columns.values()))))
    history = history_of({**columns, "y": y}, dict.fromkeys(columns, True), levels)
    problem = Problem("y", "maximize", knobs, designed=True)
    return believe(problem, history, 0, QUICK)


def said(belief, *settings):
    return list(about_options(belief, assess(belief, settings), "Setting"))


def uniforms(count, rows, seed=0):
    return np.random.default_rng([seed, 5]).random((count, rows))


def test_a_hair_outside_is_nothing_and_the_rest_is_said_once():
    belief = designed(a=np.linspace(0, 1, 30), b=np.linspace(0, 1, 30)[np.arange(30) * 7 % 30])
    assert said(belief, {"a": 1.05, "b": -0.05}) == []
    assert said(belief, {"a": 1.5, "b": 0.5}, {"a": 1.05, "b": 0.5}, {"a": 2, "b": -1}) == [
        "Settings 1 and 3 lie outside the data, an extrapolation: a = 1.5 and 2 (the rows run from 0 to 1) "
        "and b = -1 (the rows run from 0 to 1)."
    ]


def test_a_caution_for_every_setting_does_not_list_them():
    belief = designed(a=np.linspace(0, 1, 30), b=np.zeros(30))
    assert said(belief, *[{"a": 0.5, "b": 1}] * 3) == [
        "All 3 settings lie outside the data, an extrapolation: b = 1 (every row has 0)."
    ]


def test_a_forecast_past_what_looks_like_a_percentage_gets_a_caution():
    a = np.linspace(0, 1, 30)
    history = history_of({"a": a, "y": 20 + 79 * a + np.sin(40 * a) / 2}, {"a": True})
    problem = Problem("y", "maximize", (Knob("a", 0, 2),), designed=True)
    belief = believe(problem, history, 0, QUICK)
    assert said(belief, {"a": 0.9}) == []
    assert "give it [0, 100] under [bounds]" in " ".join(said(belief, {"a": 1.09}))


@pytest.mark.parametrize("shape", ["line", "bowl"])
def test_a_setting_against_a_relation_is_unprecedented_and_one_along_it_is_not(shape):
    a, wobble, c = uniforms(3, 80)
    curve = {"line": lambda a: a, "bowl": lambda a: (2 * a - 1) ** 2}[shape]
    belief = designed(a=a, b=0.9 * curve(a) + 0.1 * wobble, c=c)
    assert said(belief, *({"a": at, "b": 0.9 * curve(at), "c": 1} for at in (0, 0.5, 1))) == []
    (caution,) = said(belief, {"a": 0.95, "b": 0.05, "c": 0.5})
    assert "unprecedented" in caution and "near a = 0.95 and b = 0.05 at once" in caution


def test_a_total_that_the_rows_keep_is_a_relation():
    shares = np.random.default_rng(1).dirichlet(np.ones(5), 40).T
    belief = designed(**dict(zip("abcde", shares, strict=True)))
    assert said(belief, dict.fromkeys("abcde", 0.2)) == []
    assert "unprecedented" in said(belief, dict.fromkeys("abcde", 0.3))[0]


def test_a_label_has_precedents_only_where_it_was_run():
    x, base = uniforms(1, 60)[0], np.arange(60) % 2
    belief = designed({"base": ("KOH", "NaH", "DBU")}, base=base, x=0.4 * x + 0.6 * base)
    assert said(belief, {"base": "KOH", "x": 0.1}) == []
    assert "near base = KOH and x = 0.95" in said(belief, {"base": "KOH", "x": 0.95})[0]
    assert "base = DBU (in no measured row)" in said(belief, {"base": "DBU", "x": 0.1})[0]


@pytest.mark.parametrize(("rows", "knobs", "copies"), [(8, 3, 1), (12, 8, 3), (40, 6, 1), (150, 4, 1)])
def test_the_corners_of_an_independent_design_raise_no_alarm(rows, knobs, copies):
    values = np.tile(uniforms(knobs, rows), copies) + 0.0
    belief = designed(**{f"x{at}": column for at, column in enumerate(values)})
    corners = (np.array([*product((0, 1), repeat=knobs)]) + 1) / 3
    assert novelty_of(belief, corners).combined.any(1).mean() <= 0.02
