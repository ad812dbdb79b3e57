"""Context, results, order and bounds, from a problem file and a log to a history and a draft."""

import re
from dataclasses import replace
from datetime import date, datetime, timedelta
from math import inf

import numpy as np
import pytest
from openpyxl import Workbook

from cbo_cli.logs.draft import draft_text
from cbo_cli.logs.guesses import guess_problem
from cbo_cli.logs.load import Flags, load_log
from cbo_cli.problems.problem_file import read_problem, system_from_toml, system_to_toml
from core.errors import InputError
from core.problem import Bound, Knob, Limit, Problem

PROBLEM = Problem("y", "maximize", (Knob("x", 0, 9),), designed=True, order="when")
SYSTEM = """
target = "y"
goal = "maximize"
context = ["damp"]
results = ["twice"]
[knobs]
x = { range = [0.01, 10], scale = "log" }
[limits]
twice = { max = 5, confidence = 0.95 }
[bounds]
y = [0, inf]
[equations]
x = "uniform(1, 2)"
damp = "uniform(0, 1)"
y = "x * damp"
twice = "2 * y"
"""


def rows_at(stamps):
    return [{"when": stamp, "x": at, "y": at % 3} for at, stamp in enumerate(stamps)]


def test_a_system_keeps_its_roles_when_written_and_read_again():
    system = system_from_toml(SYSTEM)
    assert system.problem == Problem(
        "y",
        "maximize",
        (Knob("x", 0.01, 10, scale="log"),),
        limits=(Limit("twice", high=5, confidence=0.95),),
        context=("damp",),
        results=("twice",),
        bounds=(Bound("y", 0, inf),),
    )
    assert system_from_toml(system_to_toml(system)) == system


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[0, inf]", "[0]", "give two numbers"),
        ("[0, inf]", '[0, "top"]', "Bounds of 'y': each end must be a number"),
        ("[0, inf]", "[3, 1]", "low must be below high"),
        ('"log"', '"ln"', '"linear" or "log"'),
        ("0.95", "95", "from 0.5 to below 1"),
        ('["damp"]', '["wet"]', "'wet' has no equation"),
        ("[limits]", 'context = ["damp"]\n[limits]', "Move it above"),
    ],
)
def test_a_faulty_role_is_named(old, new, message):
    with pytest.raises(InputError, match=message):
        system_from_toml(SYSTEM.replace(old, new))


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y", "%d %b"],
)
def test_dates_give_the_days_between_runs_however_they_are_written(form):
    days = [0, 9, 3, 20, 58]
    stamps = [(date(2024, 1, 5) + timedelta(day)).strftime(form) for day in days]
    history = load_log(rows_at(stamps), PROBLEM).history
    assert history.names == ("x", "y")
    assert ((history.times - history.times[0]) / 86400).tolist() == days


@pytest.mark.parametrize(
    ("stamps", "steps"),
    [
        (["9:30", "10:00", "1:00 PM"], [1800, 10800]),
        (["2026-01-05T12:00:00+02:00", "2026-01-05 11:00Z", "5 Jan 2026 11:01"], [3600, 60]),
        (["", "4", "", "7.5"], [0, 0, 3.5]),
    ],
)
def test_times_numbers_and_blanks(stamps, steps):
    assert np.diff(load_log(rows_at(stamps), PROBLEM).history.times).tolist() == steps


@pytest.mark.parametrize(
    ("stamps", "message"),
    [
        (["01/02/2026", "03/02/2026"], "row 1.*day or the month first.*2026-03-14"),
        (["13/02/2026", "02/14/2026"], "row 2.*has the month first"),
        (["26-01-05", "26-01-06", "26-02-01"], "may start with the year"),
        (["2026-01-05", "2026-01-06", "14:30"], "row 3.*lacks the year"),
        (["2026-01-05", "2026-02-30"], "row 2.*not a date"),
        (["2026-01-05", "2026-01-06", "soon"], "row 3.*not a date"),
    ],
)
def test_unclear_dates_are_refused_with_their_place(stamps, message):
    with pytest.raises(InputError, match=message):
        load_log(rows_at(stamps), PROBLEM)


def test_rows_keep_the_numbers_that_an_editor_shows(tmp_path):
    rows = [["A title"], ["when", "x", "y"], [datetime(2026, 1, 2), 1, 5], [], [None, 2, "FAILED"]]
    rows.append([datetime(2026, 1, 3, 12), 3, 6])
    (tmp_path / "a.csv").write_text("\n".join(",".join(str(cell or "") for cell in row) for row in rows))
    book = Workbook()
    for row in rows:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    for name, word in (("a.csv", "line"), ("a.xlsx", "row")):
        history = load_log(tmp_path / name, PROBLEM).history
        assert (history.row_word, history.row_numbers.tolist()) == (word, [3, 6])
        assert np.diff(history.times).tolist() == [36 * 3600]


def test_context_and_results_are_kept_whatever_they_look_like():
    rows = [
        {
            "x": at,
            "y": at % 3,
            "lot": 1041 + at // 6,
            "rig": "A",
            "jar": ["7", "7b"][at % 2],
            "damp": at,
            "r": 1,
        }
        for at in range(12)
    ]
    log = load_log(rows, replace(PROBLEM, order=None, context=("lot", "rig", "jar", "damp"), results=("r",)))
    assert set(log.history.names) == set(rows[0])
    assert log.history.levels == {"lot": ("1041", "1042"), "rig": ("A",), "jar": ("7", "7b")}
    assert log.context == {"lot": "1042", "rig": "A", "jar": "7b", "damp": 11}


def test_a_knob_may_have_a_hundred_labels():
    rows = [{"ligand": f"L-{at % 100}x", "y": at % 7} for at in range(300)]
    assert len(load_log(rows, Flags("y", "maximize")).problem.knob("ligand").choices) == 100


def campaign():
    generator = np.random.default_rng(0)
    for day in range(30):
        loading, heat = round(10 ** generator.uniform(-2, 0), 4), round(generator.uniform(20, 90), 1)
        made = round(heat * loading**0.1 + generator.uniform(0, 9), 2)
        before = {"date": date(2026, 3, 1) + timedelta(day), "lot": 7 + day // 10, "loading": loading}
        damp = round(generator.uniform(30, 60), 1)
        yield before | {"heat": heat, "humidity": damp, "ton": round(made / loading, 2), "yield (%)": made}


def test_a_column_worked_out_from_the_target_is_a_knob_only_if_named():
    log = load_log(list(campaign()), Flags("yield (%)", "maximize"))
    assert log.problem.results == ("ton",) and "ton" not in log.problem.knob_names
    assert "'ton' follows exactly" in log.cautions[0]
    assert load_log(list(campaign()), Flags("yield (%)", "maximize", ("ton",))).problem.knob_names == ("ton",)


@pytest.mark.parametrize("knobs", [(), ("heat", "loading")])
def test_a_draft_has_the_roles_and_reads_back(tmp_path, knobs):
    log = guess_problem(list(campaign()), None, None, knobs, True).log
    problem = log.problem
    assert (problem.order, problem.context, problem.results) == ("date", ("humidity", "lot"), ("ton",))
    assert (problem.knob_names, problem.bounds) == (("heat", "loading"), (Bound("yield (%)", 0, 100),))
    assert re.findall(r'(\w+) = .*\n#.*scale = "log"', draft_text(log)) == ["loading"]
    stated = replace(
        problem,
        knobs=tuple(replace(knob, scale="log") for knob in problem.knobs),
        limits=(Limit("ton", 1, confidence=0.9),),
    )
    for each in (problem, stated):
        (tmp_path / "p.toml").write_text(draft_text(replace(log, problem=each)))
        assert read_problem(tmp_path / "p.toml") == each


def test_a_draft_takes_no_order_from_unclear_dates_or_from_durations():
    rows = [
        row | {"took": f"0{7 * at % 5}:30:00"}
        for at, row in enumerate(rows_at(["01/02/2026", "03/02/2026"] * 3))
    ]
    log = guess_problem(rows, "y", "maximize", (), True).log
    assert (log.problem.order, log.problem.ignore) == (None, ("when", "took"))
    assert any("day or the month first" in notice for notice in log.notices)
