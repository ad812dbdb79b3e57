"""A drawing of the likely causal graph around the target."""

from collections.abc import Mapping
from statistics import fmean

from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch

from cbo_cli.report.style import ACCENT, HIGHLIGHT, label
from core.problem import Problem

Edges = Mapping[tuple[str, str], float]

LIKELY = 0.25
MOST_NODES = 18


def likely_edges(edges: Edges) -> Edges:
    """The edges worth showing, likeliest first."""
    return dict(sorted((item for item in edges.items() if item[1] >= LIKELY), key=lambda item: -item[1]))


def nearest(problem: Problem, names: tuple[str, ...], edges: Edges) -> list[str]:
    """The variables to draw: the target, its causes and theirs, then other neighbours, knobs and the rest."""
    found = [problem.target]
    for name in found:
        found += [cause for cause, effect in edges if effect == name and cause not in found]
    for name in found:
        found += [other for edge in edges if name in edge for other in edge if other not in found]
    return list(dict.fromkeys((*found, *problem.knob_names, *names)))[:MOST_NODES]


def draw(problem: Problem, nodes: list[str], edges: Edges) -> Figure:
    """Causes to the left of their effects. An arrow's weight is its probability."""
    shown = {edge: chance for edge, chance in edges.items() if set(edge) <= set(nodes)}
    columns = _columns(nodes, shown)
    tallest = max(map(len, columns))
    width = min(26, 100 // len(columns) - 2)
    # At SVG's own resolution, so that the boxes measured below are the boxes saved.
    figure = Figure((min(10.4, 2.8 * len(columns)), 0.7 + 0.75 * tallest), dpi=72)
    axes = figure.add_axes(
        (0, 0, 1, 1), xlim=(-0.5, len(columns) - 0.5), ylim=(tallest / 2 + 0.4, -tallest / 2 - 0.4)
    )
    axes.set_axis_off()
    boxes = {}
    for x, column in enumerate(columns):
        for row, name in enumerate(column):
            colour = HIGHLIGHT if name == problem.target else ACCENT if name in problem.knob_names else None
            boxes[name] = axes.text(
                x,
                row - (len(column) - 1) / 2,
                label(name, max(width, 4), lines=3),
                ha="center",
                va="center",
                color="white" if colour else "black",
                bbox={"boxstyle": "round,pad=0.45", "facecolor": colour or "#eceef1", "linewidth": 0},
            )
    for (cause, effect), chance in shown.items():
        start, end = boxes[cause].get_position(), boxes[effect].get_position()
        # An arrow that skips a column, or has a twin in the other direction, bends out of the way.
        bend = 0 if end[0] - start[0] == 1 else 0.45 / max(abs(end[0] - start[0]), 1.5)
        arrow = FancyArrowPatch(
            start,
            end,
            patchA=boxes[cause].get_bbox_patch(),
            patchB=boxes[effect].get_bbox_patch(),
            arrowstyle="-|>",
            connectionstyle=f"arc3,rad={bend}",
            mutation_scale=13,
            linewidth=0.4 + 1.4 * chance,
            linestyle="-" if chance > 0.5 else "--",
            color="#30343a",
            alpha=0.25 + 0.65 * chance,
        )
        axes.add_patch(arrow)
    figure.draw_without_rendering()  # Gives the boxes their sizes, at which the arrows stop.
    return figure


def _columns(nodes: list[str], edges: Edges) -> list[list[str]]:
    """Layers by the longest path from a root, each ordered by where its causes stand."""
    causes = _acyclic_causes(nodes, edges)
    depth = dict.fromkeys(nodes, 0)
    for _ in nodes:
        depth = {name: max((depth[cause] + 1 for cause in causes[name]), default=0) for name in nodes}
    for name in nodes:  # A root stands just before its first effect, which keeps its arrows short.
        if not causes[name]:
            depth[name] = min((depth[other] - 1 for other in nodes if name in causes[other]), default=0)
    columns: list[list[str]] = []
    height: dict[str, float] = {}
    for level in range(max(depth.values()) + 1):
        column = [name for name in nodes if depth[name] == level]
        column.sort(key=lambda name: fmean([height[cause] for cause in causes[name]] or [len(nodes)]))
        height |= {name: row - (len(column) - 1) / 2 for row, name in enumerate(column)}
        columns.append(column)
    return columns


def _acyclic_causes(nodes: list[str], edges: Edges) -> dict[str, list[str]]:
    """Each node's causes, taking the likeliest edges first and passing over any that would close a cycle."""
    causes: dict[str, list[str]] = {name: [] for name in nodes}
    ancestors = {name: {name} for name in nodes}
    for cause, effect in edges:
        if effect not in ancestors[cause]:
            causes[effect].append(cause)
            for known in ancestors.values():
                if effect in known:
                    known |= ancestors[cause]
    return causes
