"""Duplicated rows, copied columns and columns computed from the target."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from core.belief.redundancy.settle import settle, worked_out
from core.history import History
from core.problem import Knob, Mixture, Problem

pytestmark = pytest.mark.filterwarnings("error")


def log(knobs="a", designed=False, **columns):
    values = np.column_stack(list(columns.values())).astype(float)
    was_set = np.tile([designed and name in knobs.split() for name in columns], (len(values), 1))
    problem = Problem("y", "maximize", tuple(Knob(name, 0, 400) for name in knobs.split()), designed=designed)
    return problem, History(tuple(columns), values, was_set)


def taking(history, rows):
    return replace(history, values=history.values[rows], was_set=history.was_set[rows])


def process(seed, rows=40):
    generator = np.random.default_rng(seed)
    a, b, c = generator.uniform(1, 5, (3, rows))
    return a, b, c, 30 + 2 * a + 3 * c + generator.normal(0, 3, rows)


@pytest.mark.parametrize("designed", [False, True])
@pytest.mark.parametrize(
    "rows",
    [
        np.tile(np.arange(40), 3),
        np.repeat(np.arange(40), 3),
        np.r_[:25, 10:20, 25:40],
        np.r_[:40, 31, 2, 17, 8, 8, 23],
    ],
)
def test_pasted_rows_count_once_and_the_rest_keep_their_lines_and_times(rows, designed):
    a, b, _, y = process(0)
    problem, clean = log("a b", designed, a=a.round(2), b=b.round(2), y=y.round(1))
    lines = np.arange(len(rows)) + 2
    settled = settle(problem, replace(taking(clean, rows), times=10.0 * rows, row_numbers=lines))
    assert np.array_equal(settled.history.values, clean.values)
    assert settled.history.times.tolist() == list(range(0, 400, 10))
    assert settled.history.row_numbers.tolist() == [rows.tolist().index(row) + 2 for row in range(40)]
    assert f"{len(rows) - 40} rows repeat" in settled.cautions[0]


def test_a_block_pasted_into_a_replicated_factorial_is_named():
    a, b = np.array(list(product(range(4), repeat=2)) * 2).T
    y = (a + b + np.random.default_rng(0).normal(size=32)).round(2)
    problem, clean = log("a b", True, a=a, b=b, y=y)
    settled = settle(problem, taking(clean, np.r_[:32, 4:12]))
    assert np.array_equal(settled.history.values, clean.values)
    assert "rows 33 to 40" in settled.cautions[0]


@pytest.mark.parametrize("seed", range(20))
def test_rows_that_agree_by_chance_or_as_replicates_all_count(seed):
    generator = np.random.default_rng(seed)
    a, b, c = generator.integers(0, 3, (3, 150))
    p, q = np.tile(generator.uniform(0, 5, (2, 15)).round(2), 3)
    for problem, history in (
        log(a=a, b=b, c=c, y=generator.poisson(1 + a)),
        log(a=a, b=b, c=c, y=np.sin(a + 3 * b + 9 * c)),
        log("a b", True, a=p, b=q, y=(10 * p + generator.normal(0, 0.1, 45)).round(1)),
        log("a b", True, a=p, b=q, y=generator.random(45) < p / 5),
        log("a b", True, a=p, b=q, y=np.maximum(0, p - 3 + generator.normal(0, 0.3, 45))),
    ):
        assert len(settle(problem, history).history) == len(history)


FORMULAS = {
    "units": lambda y, a, b, c: 1000 * y,
    "logit": lambda y, a, b, c: np.log(y / (100 - y)),
    "ratio": lambda y, a, b, c: y / a,
    "throughput": lambda y, a, b, c: y * b / (a * c),
    "profit": lambda y, a, b, c: 3 * y - 10 * a - 4 * b,
}


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("digits", [1, 3, 15])
def test_a_column_worked_out_from_the_target_becomes_a_result(formula, digits, gaps):
    a, b, c, y = process(1, 80)
    made = FORMULAS[formula](y, a, b, c).round(digits + 1)
    if gaps:
        made[::5], b[1::7] = np.nan, np.nan
    problem, history = log(a=a.round(digits + 1), b=b, c=c, made=made, y=y.round(digits))
    settled = settle(problem, history)
    assert settled.problem.results == ("made",)
    assert [caution.split()[0] for caution in settled.cautions] == ["made"]
    assert list(worked_out(history, "y")) == ["made"]


def test_a_turnover_is_a_result_even_where_it_does_not_depend_on_the_loading():
    generator = np.random.default_rng(7)
    loading, heat = generator.uniform(0.5, 2.5, (2, 60))
    y = loading * np.exp(2 * heat + generator.normal(0, 0.3, 60))
    problem, history = log("loading heat", True, loading=loading, heat=heat, turnover=y / loading, y=y)
    assert settle(problem, history).problem.results == ("turnover",)
    assert settle(problem, history).problem.forbidden == (("heat", "turnover"),)
    assert worked_out(replace(history, was_set=history.was_set & False), "y") == {"turnover": ("loading",)}


def test_a_verdict_on_the_target_is_a_result_but_a_switch_that_parts_its_values_is_not():
    a, b, _, y = process(2, 80)
    assert settle(*log(a=a, passed=y > 45, y=y)).problem.results == ("passed",)
    assert not settle(*log(a=a, switch=b > 3, y=y + 30 * (b > 3))).cautions
    tens, units = np.divmod(np.arange(40), 10)
    assert not settle(*log(a=units, tens=tens, y=10 * tens + units)).cautions


def test_what_the_user_calls_a_cause_is_never_demoted():
    a, _, _, y = process(3)
    problem, history = log(a=a, m=2 * y, y=y)
    assert settle(problem, history).problem.results == ("m",)
    for change in (
        {"context": ("m",)},
        {"required": (("m", "y"),)},
        {"knobs": (*problem.knobs, Knob("m", 0, 200))},
        {"results": ("m",)},
    ):
        stated = replace(problem, **change)
        assert settle(stated, history) == (stated, history, (), ())


@pytest.mark.parametrize("rows", [8, 12, 30, 200])
def test_strong_causes_and_the_independent_terms_of_a_sum_stay_causes(rows):
    noticed = 0
    for seed in range(25):
        a, b, c, _ = process(seed, rows)
        noise = np.random.default_rng(seed + 99).normal(0, 0.01, rows)
        level = 10 * b.round()
        for m, y in ((b, b + noise * b.std()), (b, b + c), (b, b * c), (level, level + 10 * noise)):
            noticed += bool(settle(*log(a=a, m=m, c=c, y=y)).cautions)
    assert noticed <= 2


def test_tied_knobs_have_one_leader_and_their_equation():
    a, b, _, y = process(4)
    problem, history = log("C F", K=(20 * a + 273.15).round(2), C=(20 * a).round(1), F=36 * a + 32, b=b, y=y)
    settled = settle(problem, history)
    (tie,) = settled.problem.ties
    assert settled.copies == (("C", "F", "K"),)
    assert (tie.leader, tie.follower) == ("C", "F")
    assert tie.offset + tie.slope * 100 == pytest.approx(212, abs=0.1)
    assert {cause for cause, effect in settled.problem.forbidden if effect == "y"} == {"F", "K"}
    assert settle(settled.problem, history).problem == settled.problem


def test_one_run_apart_few_values_or_a_mixture_make_no_copies():
    a, b, _, y = process(5)
    assert not settle(*log("a b", a=a, b=np.r_[2 * a[:-1], 2 * a[-1] + 0.1], y=y)).copies
    assert not settle(*log("a b", a=b // 1, b=2 * (b // 1), y=y)).copies
    problem, history = log("a b", a=a, b=5 - a, y=y)
    assert settle(problem, history).copies
    assert not settle(replace(problem, mixtures=(Mixture(("a", "b"), 5),)), history).copies


@pytest.mark.parametrize("odd", [0.0, np.nan, 1e300, 1e-300])
@pytest.mark.parametrize("rows", [0, 5, 40])
def test_empty_constant_and_extreme_columns_are_passed_over(odd, rows):
    a, b, _, y = process(6, rows)
    assert not settle(*log(a=a, b=b * odd, c=np.ones(rows), y=y)).cautions
    assert not settle(*log(a=a, b=b, y=y * odd)).cautions
