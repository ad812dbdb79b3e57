"""Python's numbers reach the history as they are."""

import math

import numpy as np
import pandas as pd
import pytest

from cbo_cli.logs.load import load_log
from cbo_cli.logs.roles.knobs import Flags, named_knobs
from cbo_cli.logs.tables.sources import read_table
from core.errors import InputError
from core.problem import Knob, Problem
from tests.support.logs import column

SPEC = Flags("Y", "maximize", ("x=0:1",), designed=True)


class Unwritable(float):
    def __repr__(self):
        raise AssertionError("a number was turned into text")

    __str__ = __repr__

    def __format__(self, _):
        return repr(self)


def rows(x, y=None):
    return [{"x": a, "Y": b} for a, b in zip(x, y or range(len(x)), strict=True)]


@pytest.mark.parametrize("form", [list, pd.DataFrame, lambda rows: pd.DataFrame(rows).convert_dtypes()])
def test_numbers_keep_every_bit_and_have_no_text(form):
    x = [1.234, 5e-324, 0.1 + 0.2, -1e149, *np.random.default_rng(0).normal(size=20).tolist()]
    assert column(load_log(form(rows(x)), SPEC), "x") == x
    assert set(read_table(form(rows(x)), (), []).texts(0)) == {""}


def test_numbers_among_text_are_not_written_out_either():
    x = [Unwritable(1.125), "0,5", Unwritable(0.25), np.float32(0.1), np.array(2.5), np.int8(3)]
    log = load_log(rows(x, [1, 2, "PENDING", 4, 5, 6]), SPEC)
    assert column(log, "x") == [1.125, 0.5, float(np.float32(0.1)), 2.5, 3]
    assert list(log.history.pending) == [{"x": 0.25}]


def test_none_is_pending_and_nan_has_failed():
    log = load_log(rows([0.1, 0.2, 0.3], [1.0, None, math.nan]), SPEC)
    assert (list(log.history.pending), list(log.history.failed)) == ([{"x": 0.2}], [{"x": 0.3}])


def test_numbers_may_be_labels():
    problem = Problem("Y", "maximize", (Knob("x", choices=("1", "0.125", "mixed")),))
    assert column(load_log(rows([0.125, "mixed", 1, 1.0]), problem), "x") == [1, 2, 0, 0]


@pytest.mark.parametrize("stray", ["~0.1", "5 mg", math.inf, 10**400], ids=["text", "unit", "inf", "huge"])
def test_a_stray_cell_among_numbers_names_its_row(stray):
    with pytest.raises(InputError, match="row 3, column 'x'"):
        load_log(rows([0.5, 0.75, stray]), Flags("Y", "maximize"))


def test_whole_numbers_under_an_id_are_left_out_and_fractions_are_not():
    frame = pd.DataFrame({"id": [7, 9], "run": [0.5, 1.5], "x": [0.1, 0.2], "Y": [1, 2]})
    assert load_log(frame, SPEC).history.names == ("run", "x", "Y")


def test_a_range_is_taken_as_given():
    knobs = named_knobs({"x": (Unwritable(0.1), np.int64(2))})
    assert load_log(rows([0.5, 1]), Flags("Y", "maximize", knobs)).problem.knobs == (Knob("x", 0.1, 2),)


@pytest.mark.parametrize("ends", [3, (1, 2, 3), ("water", "oil"), "01", (2, 1)])
def test_a_bad_range_names_its_knob(ends):
    with pytest.raises(InputError, match="dose"):
        named_knobs({"dose": ends})
