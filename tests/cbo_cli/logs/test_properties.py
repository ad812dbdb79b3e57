"""Any log gives a result or an InputError, and whatever is appended reads back."""

import csv
import io
from contextlib import suppress
from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cbo_cli.logs.append import appending
from cbo_cli.logs.draft import draft_text
from cbo_cli.logs.guesses import guess_problem
from cbo_cli.logs.load import Flags, load_log
from cbo_cli.problems.problem_file import read_problem
from core.errors import InputError
from core.problem import Knob, Problem
from tests.support.logs import CLEAN, PROBLEM, column, loaded, saved
from tests.support.properties import seeded

pytestmark = pytest.mark.filterwarnings("error")

NUMBERS = st.floats(-1e150, 1e150) | st.integers(-99999, 99999).map(lambda count: count / 1000)
WORDS = ["", "1", "2", "1,5", "1.500", "5%", "PENDING", "NaN", "n/a", "temp", "water", "Total", "1e999", '"']
CELLS = st.sampled_from(WORDS) | st.text(max_size=4) | NUMBERS.map(repr)
SPECS = st.sampled_from([PROBLEM, Flags("Y", "minimize"), Flags("Y", "minimize", ("temp", "solvent"), True)])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("logs")


@st.composite
def edited_tables(draw):
    rows = [line.split(",") for line in CLEAN.splitlines()]
    for row, at, cell in draw(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 4), CELLS), max_size=6)):
        rows[row][at] = cell
    text = io.StringIO()
    csv.writer(text, delimiter=draw(st.sampled_from(",;\t"))).writerows(rows[: draw(st.integers(1, 7))])
    return text.getvalue().encode(draw(st.sampled_from(["utf-8", "utf-16", "cp1252"])), "replace")


@st.composite
def damaged(draw, data):
    start = draw(st.integers(0, len(data)))
    return data[:start] + draw(st.binary(max_size=4)) + data[start + draw(st.integers(0, 8)) :]


@seeded(300)
@given(edited_tables() | damaged(CLEAN.encode()) | st.binary(max_size=40), SPECS)
def test_any_file_gives_a_log_or_an_input_error(folder, content, spec):
    with suppress(InputError):
        log = loaded(folder, content, spec)
        history = log.history
        finished = len(history) - len(
            history.failed_rows
        )  # A failed run keeps its row if it measured anything.
        assert astuple(log.rows)[:3] == (finished, len(history.pending), len(history.failed))
        assert {log.problem.target, *log.problem.knob_names} <= set(history.names)
        for knob in log.problem.knobs:
            assert (knob.name in history.levels) == knob.categorical


@pytest.fixture(scope="module")
def workbook(folder):
    with appending(folder / "whole.xlsx", PROBLEM) as writer:
        writer.add_measurement({"temp": 1, "solvent": "water"}, {"Y": 2})
    return (folder / "whole.xlsx").read_bytes()


@seeded(60)
@given(st.data())
def test_a_damaged_workbook_gives_its_values_or_an_input_error(folder, workbook, data):
    with suppress(InputError):
        assert loaded(folder, data.draw(damaged(workbook))).history.values.tolist() == [[0, 1, 2]]


@seeded(100)
@given(edited_tables())
def test_any_draft_fits_its_log(folder, content):
    path = saved(folder, content)
    try:
        drafted = guess_problem(path, None, None, (), None).log
    except InputError:
        return
    problem = read_problem(saved(folder, draft_text(drafted), "problem.toml"))
    assert problem == drafted.problem and load_log(path, problem).rows == drafted.rows


@seeded(80)
@given(
    st.sampled_from(["x,Y\n1,2\n", "x;Y\n0,5;2\n", "x;Y\n1,234;2", "x\tY\n1,234.5 g\t2\n"]),
    st.lists(NUMBERS, max_size=3),
)
def test_appended_numbers_read_back_and_change_no_others(folder, content, numbers):
    problem = Problem("Y", "maximize", (Knob("x", 0, 1),))
    path = saved(folder, content)
    before = load_log(path, problem)
    with appending(path, problem) as writer:
        for number in numbers:
            writer.add_measurement({"x": number}, {"Y": number})
    after = load_log(path, problem)
    for name in ("x", "Y"):
        np.testing.assert_array_equal(column(after, name), column(before, name) + numbers)
