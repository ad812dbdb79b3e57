"""Columns of yes and no, of thousands with a point, and of values beyond the limits of detection."""

import pandas as pd
import pytest

from cbo_cli import Study
from cbo_cli.logs.load import Flags, load_log
from core.errors import InputError
from core.problem import Knob, Limit, Problem
from tests.support.logs import column, loaded, noticed

SPEC = Flags("Y", "maximize", ("x=0:9",), designed=True)


def results(*cells):
    return "x,Y\n" + "".join(f"{at},{cell}\n" for at, cell in enumerate(cells))


@pytest.mark.parametrize(
    "pair",
    ["TRUE FALSE", "True false", "yes No", "Y N", "PASS FAIL", "WAHR FALSCH", "ИСТИНА ЛОЖЬ", "TRUE 0.0"],
)
def test_words_for_yes_and_no(tmp_path, pair):
    yes, no = pair.split()
    log = loaded(tmp_path, results(yes, no, "PENDING", no, "FAILED", 1), SPEC)
    assert (column(log, "Y"), log.rows.pending, log.rows.failed) == ([1, 0, 0, 1], 1, 1)
    assert noticed(log, f"'{yes}' as 1")


def test_fail_without_pass_is_a_failed_run(tmp_path):
    log = loaded(tmp_path, results("yes", "fail", "no"), SPEC)
    assert (column(log, "Y"), log.rows.failed) == ([1, 0], 1)


@pytest.mark.parametrize("cells", [(0.7, "no", 0.2), (1, "maybe", "yes"), ("1%", "no", "0%")])
def test_a_word_among_other_values_is_still_an_error(tmp_path, cells):
    with pytest.raises(InputError, match="row 3, column 'Y'"):
        loaded(tmp_path, results(*cells), SPEC)


def test_a_limit_counts_them_and_a_knob_keeps_its_labels(tmp_path):
    knobs = (Knob("x", choices=("yes", "no")),)
    problem = Problem("Y", "maximize", knobs, limits=(Limit("stable", low=0.9),))
    log = loaded(tmp_path, "x,stable,Y\nno,TRUE,3\nyes,FALSE,4\n", problem)
    assert column(log, "stable") == [1, 0] and log.history.levels == {"x": ("yes", "no")}


def test_python_data_and_told_results():
    frame = pd.DataFrame({"x": [1, 2, 3], "Y": [True, False, 1]})
    assert column(load_log(frame, SPEC), "Y") == [1, 0, 1]
    study = Study(frame, SPEC, policy="random")
    study.tell({"x": 4}, {"Y": "no"})
    study.tell({"x": 5}, {"Y": True})
    assert column(study, "Y") == [1, 0, 1, 0, 1]


@pytest.mark.parametrize("cells", [(850, 975, "1.100", "1.225"), ("1.125 rpm", "600 rpm", "PENDING")])
def test_points_that_may_group_thousands_are_refused(tmp_path, cells):
    with pytest.raises(InputError, match=r"column 'Y': beside '\d{3}.*could be 11\d\d or 1\.1.*thousands"):
        loaded(tmp_path, results(*cells), SPEC)


@pytest.mark.parametrize("cells", [(975, "1.1000"), (975, "1.100", 0.5), (2, "1.125"), (250, 1200, "1.125")])
def test_points_that_the_column_shows_to_be_decimal(tmp_path, cells):
    assert column(loaded(tmp_path, results(*cells), SPEC), "Y") == list(map(float, cells))


@pytest.mark.parametrize(
    ("cells", "values", "sides"),
    [
        (
            (0.4, "n.d.", 2, "ND", "<LOD", "< LOQ", "not detected", "BDL"),
            [0.4, 0.4, 2, *[0.4] * 5],
            "=<=<<<<<",
        ),
        ((0.4, "<0.05", "n.d.", "≤ 0.1"), [0.4, 0.05, 0.05, 0.1], "=<<<"),
        (('"0,4 ppm"', '"<0,1 ppm"', '"<0,2"'), [0.4, 0.1, 0.2], "=<<"),
        ((-3, "n.d.", "<2"), [-3, -3, 2], "=<<"),
        ((0, "n.d.", 2), [0, 0, 2], "=<="),
        ((120, ">300", ">ULOQ"), [120, 300, 300], "=>>"),
        (("<0.05", "n.d."), [0.05, 0.05], "<<"),
        (("n.d.", ">ULOQ"), [0, 0], "<>"),
    ],
)
def test_a_value_beyond_detection_is_a_censored_measurement(tmp_path, cells, values, sides):
    log = loaded(tmp_path, results(*cells, "PENDING", "NA"), SPEC)
    assert (column(log, "Y"), log.rows.pending, log.rows.failed) == (values, 1, 1)
    assert "".join("=><"[side] for side in log.history.cell_sides()[:, log.history.names.index("Y")]) == sides
    assert sum("limits of detection" in notice for notice in log.notices) == 1


def test_python_numbers_count_towards_the_lowest_measurement():
    assert column(load_log([{"x": 1, "Y": 0.5}, {"x": 2, "Y": "n.d."}], SPEC), "Y") == [0.5, 0.5]


def test_one_detection_among_non_detects_is_no_constant_column(tmp_path):
    rows = "".join(f"{row},{0.3 if row == 7 else 'n.d.'},{row % 5}\n" for row in range(12))
    assert "lead" in loaded(tmp_path, f"x,lead,Y\n{rows}", SPEC).history.names


def test_a_knob_is_never_censored(tmp_path):
    assert loaded(tmp_path, "x,Y\n1,2\nn.d.,3\n", SPEC).history.was_set[:, 0].tolist() == [True, False]
    with pytest.raises(InputError, match="row 3, column 'x': '<1' is not a number"):
        loaded(tmp_path, "x,Y\n1,2\n<1,3\n", SPEC)
    log = loaded(tmp_path, "x,lead,Y\n1,0.3,2\n2,<0.1,7\n4,0.2,3\n", Flags("Y", "maximize"))
    assert log.problem.knob_names == ("x",)


def test_classes_that_are_written_as_limits_stay_labels(tmp_path):
    log = loaded(tmp_path, "x,size,Y\n1,<5,2\n2,5-10,7\n4,>10,3\n", SPEC)
    assert log.history.levels["size"] == ("5-10", "<5", ">10")
