"""The settings over which a response is drawn."""

import numpy as np
import pytest

from cbo_cli.report.sweeps import CURVE_POINTS, grid_of, ruler_of
from core.history import empty_history
from core.problem import Candidates, Knob, Mixture, Problem, Tie
from core.space.search_space import build_space

UNIT = tuple(Knob(name, 0, 1) for name in "abc")


def grid(problem, best, *names):
    space = build_space(problem, empty_history(problem, problem.knob_names))
    return grid_of(space, best, [ruler_of(space, name, 11) for name in names])


def sweep(problem, best, knob):
    """The allowed settings along one knob."""
    space = build_space(problem, empty_history(problem, problem.knob_names))
    _, numbers, barred = grid_of(space, best, [ruler_of(space, knob.name, CURVE_POINTS)])
    return [space.encoding.written(row) for row in numbers[barred <= 0]]


def test_a_sweep_follows_the_scale_and_keeps_a_tie():
    knobs = (Knob("x", 0.01, 100, scale="log"), Knob("z", 1, 201))
    problem = Problem("y", "maximize", knobs, designed=True, ties=(Tie("x", "z", 1, 2),))
    along = sweep(problem, {"x": 1, "z": 3}, knobs[0])
    assert [setting["x"] for setting in along[::10]] == pytest.approx([0.01, 0.1, 1, 10, 100])
    for setting in (*along, *sweep(problem, {"x": 1, "z": 3}, knobs[1])):
        assert setting["z"] == pytest.approx(1 + 2 * setting["x"])


def test_a_sweep_through_a_mixture_keeps_its_total_and_ranges():
    knobs = (Knob("a", 0, 1), Knob("b", 0.1, 0.3), Knob("c", 0, 0.5))
    problem = Problem("y", "maximize", knobs, designed=True, mixtures=(Mixture(("a", "b", "c"), 1),))
    path = np.array(
        [[s[name] for name in "abc"] for s in sweep(problem, {"a": 0.5, "b": 0.3, "c": 0.2}, knobs[0])]
    )
    assert path.sum(axis=1) == pytest.approx(1)
    assert path[[0, -1]] == pytest.approx(np.array([[0.2, 0.3, 0.5], [0.9, 0.1, 0]]))


def test_two_parts_of_a_mixture_span_a_triangle_and_the_rest_keep_their_proportions():
    problem = Problem("y", "maximize", (*UNIT, Knob("d", 0, 1)), mixtures=(Mixture(tuple("abcd"), 1),))
    _, numbers, barred = grid(problem, {"a": 0.1, "b": 0.1, "c": 0.6, "d": 0.2}, "a", "b")
    assert ((barred <= 0) == (numbers[:, :2].sum(1) < 1.001)).all()
    allowed = numbers[barred <= 0]
    assert allowed.sum(1) == pytest.approx(1)
    assert allowed[:, 2] == pytest.approx(3 * allowed[:, 3], abs=1e-6)


def test_a_constraint_is_crossed_where_it_binds_for_the_knobs_that_are_held():
    problem = Problem("y", "maximize", UNIT, designed=True, constraints=("a + 2 * b + c <= 1.55",))
    _, numbers, barred = grid(problem, {"a": 0, "b": 0, "c": 0.5}, "a", "b")
    excess = numbers @ [1, 2, 0] - 1.05
    assert barred == pytest.approx(excess / excess.max())


def test_exclusions_and_steps_are_kept():
    knobs = (Knob("s", choices=("p", "q")), Knob("t", 1, 2, step=0.5))
    problem = Problem("y", "maximize", knobs, designed=True, exclude=({"s": "q", "t": 1.5},))
    rulers, _, barred = grid(problem, {"s": "p", "t": 1}, "s", "t")
    assert [ruler.labels for ruler in rulers] == [("p", "q"), ("1", "1.5", "2")]
    assert (barred > 0).tolist() == [False, False, False, False, True, False]


def test_knobs_are_left_alone_unless_a_rule_needs_them():
    problem = Problem("y", "maximize", UNIT, constraints=("a <= b",))
    assert {tuple(sorted(setting)) for setting in sweep(problem, {"a": 0.2, "b": 0.4}, UNIT[2])} == {("c",)}
    assert sweep(problem, {"a": 0.2, "b": 0.4}, UNIT[0])[-1] == pytest.approx({"a": 0.4, "b": 0.4})
    assert all(setting["a"] <= setting["b"] for setting in sweep(problem, {}, UNIT[0]) or [{}])
    assert (grid(Problem("y", "maximize", UNIT, max_set_size=1), {}, "a", "b").barred > 0).all()


def test_each_cell_has_its_nearest_candidate_or_none():
    generator = np.random.default_rng(0)
    rows = np.column_stack([generator.integers(0, 4, 30) / 4, generator.random((30, 2))])
    problem = Problem("y", "maximize", UNIT, designed=True, candidates=Candidates(("a", "b", "c"), rows))
    (first, second), numbers, barred = grid(problem, dict(zip("abc", rows[0], strict=True)), "a", "b")
    bins = np.abs(rows[:, 1, None] - second.values).argmin(1)
    cells = [rows[(rows[:, 0] == a) & (bins == at)] for a in first.values for at in range(len(second.values))]
    assert (barred > 0).tolist() == [not len(cell) for cell in cells]
    nearest = [min(cell.tolist(), key=lambda row: abs(row[2] - rows[0, 2])) for cell in cells if len(cell)]
    assert numbers[barred <= 0].tolist() == nearest
    assert (barred > 0).any()
