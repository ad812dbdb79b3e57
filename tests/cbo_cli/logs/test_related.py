"""Reading the logs of other campaigns."""

from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest

from cbo_cli.logs.load import Flags
from cbo_cli.logs.related import load_logs
from core.errors import InputError
from core.problem import Knob, Problem
from tests.support.logs import column, noticed, saved

PROBLEM = Problem(
    "yield", "maximize", (Knob("temp", 60, 120), Knob("base", choices=("KOH", "DBU", "NA"))), designed=True
)
OWN = "temp,base,yield\n60,KOH,10\n90,DBU,30\n120,KOH,20\n"
ROWS = [{"temp": 70, "base": "DBU", "yield": 1.5}, {"temp": 80, "base": "KOH", "yield": 2.5}]


def load(folder, *contents, own=OWN, spec=PROBLEM):
    paths = [saved(folder, content, f"old{at}.csv") for at, content in enumerate(contents, 1)]
    return load_logs(folder / "log.csv" if own is None else saved(folder, own), paths, spec)


def labels(related, name):
    return [related.history.levels[name][int(code)] for code in column(related, name)]


def test_finished_rows_are_kept_whatever_their_ranges_and_labels(tmp_path):
    old = "Yield;Base;temp;stirring\n1,5;koh ;20;3\n2;NaH;150;4\nPENDING;DBU;70;5\nFAILED;DBU;80;6\n<1;NA;9;7"
    old += "\n3;KOH;;8"
    log, (related,) = load(tmp_path, old)
    history = related.history
    assert (related.name, history.names) == (str(tmp_path / "old1.csv"), ("base", "temp", "yield"))
    assert (labels(related, "base"), column(related, "yield")) == (["KOH", "NaH", "NA"], [1.5, 2, 1])
    np.testing.assert_array_equal(column(related, "temp"), [20, 150, 9])
    assert history.was_set.tolist() == [[True, True, False]] * 3
    assert (history.sides[:, 2].tolist(), len(history.pending), len(history.failed)) == ([0, 0, -1], 0, 0)
    assert noticed(log, "old1.csv", "Used 3 related rows", "3 rows without a target", "Left out 'stirring'")
    assert noticed(log, "'NaH', which its choices lack") and len(log.history) == 3


def test_only_the_interventions_are_set_unless_the_campaign_is_designed(tmp_path):
    old = "temp,base,yield,intervention\n70,KOH,1,temp\n80,DBU,2,\n"
    _, (related,) = load(tmp_path, old, spec=replace(PROBLEM, designed=False))
    assert np.argwhere(related.history.was_set).tolist() == [[0, 1]]


def test_a_missing_knob_and_other_units_are_pointed_out(tmp_path):
    log, (related,) = load(tmp_path, "temp,yield\n333,1\n393,2")
    assert related.history.names == ("temp", "yield")
    assert noticed(log, "says nothing of 'base'") and noticed(log, "333 to 393, all outside")


@pytest.mark.parametrize(
    ("old", "kept"),
    [("hot,KOH,1\ncold,DBU,2", "base"), ("70,1,1\n80,2,2", "temp")],
    ids=["labels", "numbers"],
)
def test_a_column_of_the_other_kind_is_left_out(tmp_path, old, kept):
    log, (related,) = load(tmp_path, f"temp,base,yield\n{old}")
    assert related.history.names == (kept, "yield") and noticed(log, "Left out", "in the campaign")


def test_numerals_are_labels_where_the_campaign_has_such_labels(tmp_path):
    problem = replace(PROBLEM, knobs=(Knob("base", choices=("1", "2", "3a")),))
    _, (related,) = load(tmp_path, "base,yield\n2,1\n4,2", own=None, spec=problem)
    assert labels(related, "base") == ["2", "4"]


def test_related_logs_spell_a_new_label_alike(tmp_path):
    _, both = load(tmp_path, "base,yield\nNaH,1", "base,yield\nNAH,2")
    assert [labels(related, "base") for related in both] == [["NaH"], ["NaH"]]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (["temp,area\n70,1"], "old1.csv has no values of the target 'yield'.* are 'temp', 'area'"),
        (["temp,yield\n70,PENDING"], "old1.csv has no values of the target"),
        (["time,yield\n70,1"], "old1.csv has no values of any of the knobs 'temp', 'base'.* 'time', 'yield'"),
        (["temp,yield\n70,1\nrt,2\n80,3"], "old1.csv, row 3, column 'temp': 'rt' is not a number"),
        (["temp,yield"], "old1.csv has no rows"),
        (["temp,yield\n70,1"] * 2, "old1.csv and .*old2.csv hold the same rows"),
    ],
)
def test_an_unusable_log_is_refused_by_name(tmp_path, contents, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, *contents)


def test_the_log_itself_is_refused_and_a_copy_of_it_gets_a_caution(tmp_path):
    path = saved(tmp_path, OWN)
    with pytest.raises(InputError, match="is the log itself"):
        load_logs(path, [tmp_path / ".." / tmp_path.name / "log.csv"], PROBLEM)
    with pytest.raises(InputError, match="given twice"):
        load_logs((), [path, path], PROBLEM)
    (caution,) = load(tmp_path, OWN + "70,DBU,5")[0].cautions
    assert "share 3 rows" in caution
    assert not load(tmp_path, OWN.replace("30", "31"))[0].cautions


def test_another_sheet_of_the_same_workbook_is_another_log(tmp_path):
    book = openpyxl.Workbook()
    for sheet, value in ((book.active, 1), (book.create_sheet("March"), 2)):
        sheet.append(["temp", "base", "yield"])
        sheet.append([70, "KOH", value])
    book.save(path := tmp_path / "runs.xlsx")
    log, (related,) = load_logs(path, [f"{path}#March"], PROBLEM)
    assert (column(log, "yield"), column(related, "yield")) == ([1], [2])
    with pytest.raises(InputError, match="is the log itself"):
        load_logs(path, [f"{path}#March"], PROBLEM, sheet="March")


@pytest.mark.parametrize(
    ("given", "names"),
    [
        (ROWS, ["related log 1"]),
        (pd.DataFrame(ROWS), ["related log 1"]),
        ([ROWS, pd.DataFrame(ROWS[::-1])], ["related log 1", "related log 2"]),
        ({"May": pd.DataFrame(ROWS)}, ["May"]),
    ],
)
def test_python_objects_are_logs_too(given, names):
    _, found = load_logs((), given, PROBLEM)
    assert [related.name for related in found] == names
    assert (labels(found[0], "base"), column(found[0], "yield")) == (["DBU", "KOH"], [1.5, 2.5])


@pytest.mark.parametrize("own", [None, "", "temp,base,yield"])
@pytest.mark.parametrize("knobs", [(), ("temp", "base")])
def test_a_log_without_rows_borrows_its_knobs(tmp_path, own, knobs):
    flags = Flags("yield", "maximize", knobs, designed=True)
    olds = "temp,base,yield\n70,KOH,1\n90,DBU,5\n80,DBU,2", "temp,base,yield\n50,koh,1\n75,NaH,3\n60,NaH,7"
    log, _ = load(tmp_path, *olds, own=own, spec=flags)
    assert set(log.problem.knobs) == {Knob("temp", 50, 90), Knob("base", choices=("DBU", "KOH", "NaH"))}
    assert (len(log.history), bool(log.cautions)) == (0, own is None)


def test_an_empty_context_takes_the_labels_of_the_related_logs(tmp_path):
    problem = replace(PROBLEM, context=("substrate",))
    log, _ = load(tmp_path, "substrate,temp,yield\n3a,70,1\n3b,80,2", own=None, spec=problem)
    assert log.history.levels["substrate"] == ("3a", "3b")


def test_a_log_with_rows_keeps_its_own_knobs(tmp_path):
    log, _ = load(tmp_path, "temp,base,yield\n5,NaH,1", spec=Flags("yield", "maximize", ("temp", "base")))
    assert log.problem.knobs == (Knob("temp", 60, 120), Knob("base", choices=("DBU", "KOH")))
