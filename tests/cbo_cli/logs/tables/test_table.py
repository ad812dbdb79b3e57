"""Rows of bounds or totals are not measurements, and runs that are named like them are."""

import pytest

from cbo_cli.logs.append import appending
from cbo_cli.logs.guesses import guess_problem
from cbo_cli.logs.load import Flags, load_log
from tests.support.logs import column, loaded, noticed, saved

SPEC = Flags("Y", "maximize", ("x",), designed=True)
UNLABELLED = ",25,3\n,30,5\n,45,4\n"
NUMBERED = "R1,25,3\nR2,30,5\nR3,45,4\n"
BOUNDS = {
    "units first": ",x,Y\nunits,°C,%\nstart,20,\nstop,50,\nstep,1,\n\n" + UNLABELLED,
    "units last": "run,x,Y\nMin:,20,0\nMax:,50,100\nUnit,°C,%\n" + NUMBERED,
    "among named runs": "who,x,Y\nlower_bound,20,\nUpper bound,50,\nann,25,3\nbo,30,5\nann,45,4\n",
    "low and high": ",x,Y\nlow,20,\nhigh,50,\n" + UNLABELLED,
    "one row": "run,x,Y\nstep size,1,\n" + NUMBERED,
    "second column": ",id,x,Y\n,min,20,0\n,max,50,100\n,1,25,3\n,2,30,5\n,3,45,4\n",
    "last column": "x,Y,\n20,,min\n50,,max\n25,3,\n30,5,\n45,4,\n",
    "below": "run,x,Y\n" + NUMBERED + "Mean,33,4\nMin,20,3\nMax,50,5\n",
    "above the header": "min,20,0\nmax,50,100\nrun,x,Y\n" + NUMBERED,
}
RUNS = {
    "controls": "sample,x,Y\nlow,20,1\nhigh,50,2\n" + NUMBERED,
    "corners": "setting,x,Y\nmin,20,1\nmax,50,2\nmiddle,25,3\nnominal,30,5\nbest,45,4\n",
    "recurring": "level,x,Y\nmin,20,1\nmax,50,2\nmin,25,3\nmax,30,5\n,45,4\n",
    "remarks": "note,x,Y\nstart,20,1\n,50,2\nmax,25,3\n,30,5\nend,45,4\n",
    "baseline": "trial,x,Y,z\ndefault,20,1,\n1,50,2,4\n2,25,3,5\n3,30,5,7\n4,45,4,6\n",
}


ROWS = [(3, "a", 12.5), (7, "b", 19.25), (4, "a", 11.0), (9, "b", 30.5), (6, "a", 17.75), (8, "b", 21.0)]


@pytest.mark.parametrize("form", BOUNDS)
def test_bounds_are_passed_over(tmp_path, form):
    log = loaded(tmp_path, BOUNDS[form], SPEC)
    assert (column(log, "x"), column(log, "Y"), log.rows.pending) == ([25, 30, 45], [3, 5, 4], 0)
    assert noticed(log, "describing the columns") or noticed(log, "2 rows above it")
    drafted = guess_problem(tmp_path / "log.csv", None, None, (), None).log
    assert (drafted.problem.target, column(drafted, "x")) == ("Y", [25, 30, 45])


@pytest.mark.parametrize("form", RUNS)
def test_runs_named_like_bounds_stay(tmp_path, form):
    assert column(loaded(tmp_path, RUNS[form], SPEC), "x") == [20, 50, 25, 30, 45]


def test_a_knobs_labels_are_never_bounds(tmp_path):
    log = loaded(tmp_path, "fan,Y\nmin,\nmax,\noff,1\nauto,2\n", Flags("Y", "maximize", ("fan",), True))
    assert list(log.history.pending) == [{"fan": "min"}, {"fan": "max"}]


@pytest.mark.parametrize("form", BOUNDS)
def test_an_appended_row_joins_the_data(tmp_path, form):
    path = saved(tmp_path, BOUNDS[form])
    with appending(path, SPEC) as writer:
        writer.add_measurement({"x": 40}, {"Y": 6})
    assert column(load_log(path, SPEC), "x") == [25, 30, 45, 40]


def test_a_public_log_with_bounds(shared_data):
    log = load_log(shared_data / "awkward_logs/mobo_kit_bounds_rows.csv", Flags("PCE", "maximize"))
    assert log.rows.used == 12 and log.problem.knob("temperature_c").low >= 20


def exported(tmp_path, *extra):
    path = tmp_path / "log.csv"
    path.write_text("x,kind,y\n" + "".join(",".join(map(str, row)) + "\n" for row in (*ROWS, *extra)))
    return load_log(path, Flags("y", "maximize"))


@pytest.mark.parametrize("label", ["", "Ergebnis"])
def test_a_row_of_totals_is_no_measurement(tmp_path, label):
    assert (
        exported(tmp_path, (sum(row[0] for row in ROWS), label, sum(row[2] for row in ROWS))).rows.used == 6
    )


def test_an_error_is_no_label(tmp_path):
    assert exported(tmp_path, (5, "#WERT!", 14.0)).history.levels["kind"] == ("a", "b")
