import itertools

import pytest

from core.errors import RunError
from tests.support.measured_tables import InOrder, task
from validation.regret.tables.protocol import build_table
from validation.regret.tables.replay import Visibility, replay


def shown(kind, seed=0, **visibility):
    method = InOrder()
    replay(task(kind), method, Visibility(**visibility), seed, itertools.count().__next__)
    return method


def test_repeated_settings_are_averaged():
    table = build_table("t", ["x"], (("y", "maximize"),), {"x": [2.0, 1.0, 2.0], "y": [1.0, 7.0, 4.0]})
    assert [dict(row) for row in table.rows] == [{"x": 1, "y": 7}, {"x": 2, "y": 2.5}]


def test_six_rows_come_first_and_then_twelve_batches_of_two():
    rounds = shown("target").shown
    assert [len(rows) for rows in rounds] == list(range(6, 30, 2))
    assert rounds[0] == shown("target").shown[0] != shown("target", seed=1).shown[0]


@pytest.mark.parametrize(
    ("kind", "all_columns", "measured"),
    [
        ("target", False, {"loss"}),
        ("pareto", False, {"loss", "purity"}),
        ("target", True, {"loss", "purity", "colour"}),
    ],
)
def test_a_method_sees_only_what_it_should(kind, all_columns, measured):
    method = shown(kind, all_columns=all_columns)
    assert {frozenset(row) for row in method.problem.candidates} == {frozenset({"lot", "base", "heat"})}
    assert set(method.shown[-1][27]) == {"lot", "base", "heat"} | measured


def test_the_labels_take_turns_as_the_new_context():
    for seed, label in ((0, "lot 0"), (3, "lot 3"), (5, "lot 1")):
        problem = shown("context", seed).problem
        assert len(problem.candidates) == 36 and {row["lot"] for row in problem.candidates} == {label}
        assert len(set(problem.earlier)) == 100 and label not in {row["lot"] for row in problem.earlier}
        assert [knob.name for knob in problem.knobs] == ["base", "heat"]


def test_starting_afresh_has_the_same_first_rows_and_no_others():
    informed, afresh = shown("context"), shown("context", knowledge="withheld")
    assert not afresh.problem.earlier and afresh.problem.context is None
    assert [row.remove("lot") for row in informed.shown[0].values()] == list(afresh.shown[0].values())


@pytest.mark.parametrize("batch", [[0, 7], [7, 7], [7], [7, 144], [7, -1], [7, 8, 9]])
def test_an_illegal_batch_ends_the_run(batch):
    method = InOrder()
    method.choose = lambda *asked: batch
    with pytest.raises(RunError, match=r"2 untried rows .* after \[0, 1, 2, 3, 4, 5\]"):
        replay(task(), method, Visibility(), 0, float)
