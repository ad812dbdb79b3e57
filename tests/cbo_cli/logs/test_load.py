"""Which rows and columns of a table count as what."""

from dataclasses import astuple, replace
from itertools import product

import numpy as np
import pytest

from cbo_cli.logs.load import Flags, load_log
from core.errors import InputError
from core.problem import Knob, Limit, Mixture, Problem
from tests.support.logs import CLEAN, PROBLEM, column, loaded, noticed

ANY_KNOB = Flags("Y", "maximize", designed=True)
COUNT = Problem("Y", "maximize", (Knob("n", 1, 4, integer=True),), designed=True)


def table(**columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def test_pending_failed_and_replicated_rows(tmp_path):
    log = loaded(tmp_path, "n,Y\n1,5\n1,5\n2,\n3,NaN\n4,#DIV/0!\n,PENDING\n", COUNT)
    assert astuple(log.rows) == (2, 1, 2, 1)
    assert column(log, "Y") == [5, 5]
    assert repr([*log.history.pending, *log.history.failed]) == "[{'n': 2}, {'n': 3}, {'n': 4}]"


def test_a_result_below_its_pending_row_is_pointed_out(tmp_path):
    log = loaded(tmp_path, "n,Y\n1,5\n1,PENDING\n2,PENDING\n3,PENDING\n2,7\n3,FAILED\n", COUNT)
    assert astuple(log.rows) == (2, 3, 1, 0)
    assert noticed(log, "1 row (first: row 4)", "delete the pending row")


@pytest.mark.parametrize(("failure", "suspected"), [(np.nan, True), ("FAILED", False)])
def test_only_a_nan_target_is_suspected_of_being_a_blank(failure, suspected):
    log = load_log(table(n=[1, 2, 3], Y=[5, failure, None]), COUNT)
    assert astuple(log.rows) == (1, 1, 1, 0)
    assert noticed(log, "write PENDING") == suspected


def test_a_label_alone_in_its_row_is_pending_but_a_sentence_is_not(tmp_path):
    log = loaded(
        tmp_path, "a,z,Y\nred,1,2\nblue,,\nAll run on Monday,,\n", Flags("Y", "maximize", ("a",), True)
    )
    assert list(log.history.pending) == [{"a": "blue"}] and noticed(log, "remark", "row 4")


def test_designed_overrules_the_intervention_column_with_a_notice(tmp_path):
    log = loaded(tmp_path, "n,Y,intervention\n1,5,\n", COUNT)
    assert log.history.was_set.tolist() == [[True, False]] and noticed(log, "counts as set")


def test_without_interventions_nothing_is_pending(tmp_path):
    log = loaded(tmp_path, "n,Y\n1,5\n2,\n3,PENDING\n", replace(COUNT, designed=False))
    assert astuple(log.rows) == (2, 0, 0, 1)
    assert not log.history.was_set.any()
    assert noticed(log, "every row counts as an observation") and noticed(log, "Skipped 1 row", "--designed")


def test_a_blank_where_a_knob_was_set_is_unknown(tmp_path):
    log = loaded(tmp_path, "n,Y\n1,5\n,6\n", COUNT)
    assert log.history.was_set.tolist() == [[True, False], [False, False]]
    assert noticed(log, "row 3", "unknown")


def test_any_variable_can_have_been_set_whatever_its_name(tmp_path):
    log = loaded(tmp_path, "n,a|b,Y,intervention\n1,2,3,a|b|n\n2,3,4,none\n", replace(COUNT, designed=False))
    assert log.history.was_set.tolist() == [[True, True, False], [False] * 3]


def test_a_label_outside_the_choices_is_used_but_is_no_choice(tmp_path):
    log = loaded(tmp_path, CLEAN.replace("water,50", "oil,50"))
    assert log.history.levels["solvent"] == ("water", "éther", "oil")
    assert log.problem == PROBLEM and noticed(log, "'oil'", "row 4")


@pytest.mark.parametrize("labels", [("C1CCCCC1", "c1ccccc1"), ("K", "Na"), ("MgCl2", "none"), ("1a", "2a")])
def test_labels_that_resemble_something_else(labels):
    assert load_log(table(a=labels, Y=[1, 2]), ANY_KNOB).problem.knobs == (Knob("a", choices=labels),)


def test_choices_keep_labels_apart_and_may_look_like_numbers():
    problem = Problem("Y", "maximize", (Knob("a", choices=("CO", "Co", "2")),))
    assert column(load_log(table(a=["Co", 2.0, "CO"], Y=[1, 2, 3]), problem), "a") == [1, 2, 0]


def test_bare_knobs_take_levels_from_a_screen_and_a_range_otherwise():
    heat, time = zip(*product((90, 105, 120), np.linspace(1, 2, 9)), strict=True)
    log = load_log(table(heat=heat, time=time, Y=range(27)), ANY_KNOB)
    assert log.problem.knobs == (Knob("heat", choices=(90, 105, 120)), Knob("time", 1, 2))
    assert noticed(log, "No knobs were named")


def test_bookkeeping_is_left_out_unless_it_is_named():
    values = np.random.default_rng(0).normal(size=(2, 12))
    rows = table(k=range(1, 13), vial=[f"v{at}" for at in range(12)], x=values[0], Y=values[1])
    rows[0]["seen"], rows[5]["seen"] = "cloudy", "spilt"
    assert set(load_log(rows, ANY_KNOB).left_out) == {"k", "vial", "seen"}
    assert load_log(rows, Flags("Y", "maximize", ("k",))).problem.knobs == (Knob("k", 1, 12),)
    assert load_log(rows, ANY_KNOB, ["k", "absent"]).history.names == ("absent", "k", "x", "Y")


def test_properties_of_a_label_are_not_knobs():
    rows = table(ligand=[*"abc"] * 6, mass=[5, 7, 6] * 6, heat=[1, 2] * 9, Y=range(18))
    log = load_log(rows, ANY_KNOB)
    assert log.problem.knob_names == ("heat", "ligand") and noticed(log, "'mass'", "fixed by 'ligand'")


def test_rounded_shares_form_mixtures_beside_other_knobs():
    generator = np.random.default_rng(0)
    a, b, c = generator.dirichlet(np.ones(3), 40).round(2).T
    share, heat, outcome = generator.uniform(0, 100, (3, 40))
    rows = table(a=a, b=b, c=c, oil=share, water=100 - share, heat=heat, Y=outcome)
    found = (Mixture(("a", "b", "c"), 1), Mixture(("oil", "water"), 100))
    assert load_log(rows, ANY_KNOB).problem.mixtures == found
    assert not load_log(rows, Flags("Y", "maximize", ("a", "b", "heat"))).problem.mixtures
    assert noticed(load_log(rows, Flags("Y", "maximize", ("oil=0:1", "water=0:1"))), "rule that total out")
    stated = Problem("Y", "maximize", tuple(Knob(name, 0, 1) for name in "abc"))
    log = load_log(rows, stated)
    assert log.problem == stated and noticed(log, "[[mixtures]]")


def test_columns_that_merely_vary_little_are_no_mixture():
    a, b, outcome = np.random.default_rng(0).normal(300, 0.5, (3, 40))
    assert not load_log(table(a=a, b=b, Y=outcome), ANY_KNOB).problem.mixtures


def test_no_rows_yet(tmp_path):
    assert load_log([], PROBLEM).history.names == ("solvent", "temp", "Y")
    assert loaded(tmp_path, CLEAN.splitlines()[0]).history.values.shape == (0, 4)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (Flags("Y", "maximize", ("temp=1-5",)), "NAME=LOW:HIGH"),
        (Flags("Y", "maximize", ("temp=5:1",)), "--knob 'temp=5:1'.*low below high"),
        (Flags("Y", "maximize", ("temp", "temp=1:2")), "twice"),
        (Flags("Y", "maximize", ("Y",)), "cannot also be a knob"),
        (Flags("Y", "maximize", ("solvent=0:1",)), "row 2, column 'solvent'"),
        (Flags("solvent", "maximize"), "'water' is not a number"),
        (Flags("intervention", "maximize"), "cannot be named"),
        (replace(PROBLEM, limits=(Limit("does", 1),)), "Did you mean 'dose'"),
        (replace(PROBLEM, required=(("pH", "Y"),)), "no column 'pH'"),
    ],
)
def test_a_problem_that_does_not_fit_the_log(tmp_path, spec, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, CLEAN, spec)


@pytest.mark.parametrize(
    ("file", "target", "rows", "knobs", "total"),
    [
        ("lab_logs/edbo_direct_arylation.csv", "yield", (1728, 0), 5, None),
        ("lab_logs/edbo_mitsunobu_init.csv", "yield", (10, 0), 7, None),
        ("lab_logs/edboplus_crosscoupling_excerpt.csv", "yield", (21, 500), 6, None),
        ("lab_logs/summit_reizman_suzuki.csv", "yld", (96, 0), 4, None),
        ("lab_logs/pvlab_perovskite.csv", "Instability index", (139, 0), 3, 1),
        ("lab_logs/pvlab_p3ht.csv", "Conductivity (measured) (S/cm)", (233, 0), 5, 100),
        ("sachs/sachs.csv", "erk", (7466, 0), 10, None),
        ("petshop/latency.csv", "PetSite", (589, 0), 39, None),
    ],
)
@pytest.mark.parametrize("designed", [False, True])
def test_public_tables_load_unedited(shared_data, file, target, rows, knobs, total, designed):
    log = load_log(shared_data / file, Flags(target, "maximize", designed=designed))
    used, waiting = rows
    assert astuple(log.rows) == ((used, waiting, 0, 0) if designed else (used, 0, 0, waiting))
    assert len(log.problem.knobs) == knobs
    assert [mixture.total for mixture in log.problem.mixtures] == ([total] if total else [])
