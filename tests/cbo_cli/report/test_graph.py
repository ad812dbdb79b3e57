"""The drawing of the graph."""

from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from cbo_cli.report import graph
from cbo_cli.report.graph import shortened
from core.problem import Knob, Problem


def boxes_of(figure):
    renderer = FigureCanvasAgg(figure).get_renderer()
    return {text.get_text(): text.get_window_extent(renderer) for text in figure.axes[0].texts}


@pytest.mark.parametrize(("count", "length", "density"), [(1, 0, 0), (5, 0, 0.6), (9, 1, 0.3), (40, 7, 0.06)])
@pytest.mark.parametrize("seed", range(2))
def test_causes_stand_above_their_effects_and_no_name_is_broken_or_hidden(count, length, density, seed):
    generator = np.random.default_rng(seed)
    names = [f"v{at}" + "_AWS::a b-" * generator.integers(length + 1) for at in range(count)]
    edges = {
        pair: generator.uniform(0.3, 1) for pair in combinations(names, 2) if generator.random() < density
    }
    problem = Problem(names[-1], "maximize", (Knob("x", 0, 1),))
    figure = graph.draw(problem, generator.permutation(names).tolist(), edges, {})
    boxes = boxes_of(figure)
    assert sorted(boxes) == sorted(names)
    assert all(boxes[cause].y0 > boxes[effect].y1 for cause, effect in edges)
    assert not any(first.overlaps(second) for first, second in combinations(boxes.values(), 2))
    assert all(figure.bbox.contains(*corner) for box in boxes.values() for corner in box.get_points())
    assert len(figure.axes[0].patches) == len(edges)


def test_the_likelier_edges_decide_the_order_of_a_cycle():
    edges = {("c", "a"): 0.3, ("b", "a"): 0.3, ("a", "b"): 0.6, ("b", "c"): 0.9}
    figure = graph.draw(Problem("c", "maximize", (Knob("a", 0, 1),)), ["c", "b", "a"], edges, {})
    boxes = boxes_of(figure)
    assert boxes["a"].y0 > boxes["b"].y0 > boxes["c"].y0
    heads = sorted(arrow.get_arrowstyle().arrow for arrow in figure.axes[0].patches)
    assert heads == ["-|>", "<|-", "<|-|>"]


@pytest.mark.parametrize("padding", ["", "x" * 90], ids=["layers", "ladder"])
def test_a_hidden_cause_is_an_arc_with_two_heads_that_crosses_no_name(padding):
    a, b, m, y = (name + padding for name in "abmy")
    edges, hidden = {(a, m): 0.9, (m, y): 0.9, (b, m): 0.9}, {(a, y): 0.9, (a, b): 0.6, (m, y): 0.7}
    figure = graph.draw(Problem(y, "maximize", (Knob(a, 0, 1),)), [y, m, a, b], edges, hidden)
    axes, boxes = figure.axes[0], boxes_of(figure)
    arcs = axes.patches[len(edges) :]
    assert [arc.get_arrowstyle().arrow for arc in arcs] == ["-", "<|-|>"] * len(hidden)
    for arc in arcs[::2]:
        assert arc.get_linestyle() not in ("-", "solid")
        line = arc.get_path().transformed(axes.transData)
        assert not any(line.intersects_bbox(box, filled=False) for box in boxes.values())
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["shared hidden cause"]


def test_interleaved_chains_are_pulled_apart():
    edges = [("a", "b"), ("b", "c"), ("p", "q"), ("q", "r")]
    assert "".join(shortened(list("apbqcr"), edges)) in ("abcpqr", "pqrabc")


def test_a_large_graph_is_cut_down_to_the_targets_causes():
    names = ("y", *(f"v{i:02}" for i in range(60)))
    edges = {
        ("y", "v00"): 0.9,
        ("v59", "y"): 0.8,
        ("v58", "v59"): 0.5,
        ("v59", "v58"): 0.4,
        ("v01", "y"): 0.01,
    }
    nodes = graph.nearest(Problem("y", "maximize", (Knob("v30", 0, 1),)), names, graph.likely_edges(edges))
    assert nodes[:5] == ["y", "v59", "v58", "v00", "v30"]
    assert len(nodes) == graph.MOST_NODES
