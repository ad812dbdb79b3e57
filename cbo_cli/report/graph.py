"""A drawing of the likely causal graph, with causes above their effects and every name on one line."""

import unicodedata
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path
from matplotlib.textpath import text_to_path

from cbo_cli.report.layering import Edge, Place, acyclic, causal_order, components, layers, shortened
from cbo_cli.storage.plot_style import HIGHLIGHT, printable
from core.problem import Problem

Edges = Mapping[tuple[str, str], float]

LIKELY = 0.25
MOST_NODES = 48

# Lengths are in points, from the top left.
_FONT, _HEIGHT, _PADDING, _MARGIN, _PORT = 9.0, 16.0, 7.0, 4.0, 9.0
_LAYER_STEP, _GAP, _WIDEST_LAYERS, _MOST_LAYERED_EDGES = 54.0, 12.0, 520.0, 24
_RUNG_STEP, _ARC = 21.0, 20.0
_KNOB, _OTHER, _ARROW = "#cfe2f4", "#eceef1", "#4a4f57"


class _Layout(NamedTuple):
    centres: dict[str, tuple[float, float]]
    widths: dict[str, float]
    paths: dict[Edge, Path]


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
    """In layers if they fit a page, and otherwise a variable to a line. An arrow's weight is its probability.

    The likelier edges decide the order. One that would close a cycle with them gets a head at the top.
    """
    shown = {edge: edges[edge] for edge in likely_edges(edges) if set(edge) <= set(nodes)}
    widths = {name: _width(name) + 2 * _PADDING for name in nodes}
    order = causal_order(nodes, acyclic(shown))
    downward = list(dict.fromkeys((a, b) if order.index(a) < order.index(b) else (b, a) for a, b in shown))
    centres, widths, paths = _layered(widths, downward) or _ladder(widths, order, downward)
    sizes = np.array([(widths[name], _HEIGHT) for name in centres]) / 2
    middles = np.array(list(centres.values()))
    corners = np.vstack([middles - sizes, middles + sizes, *(path.get_extents() for path in paths.values())])
    (left, top), (right, bottom) = corners.min(0) - _MARGIN, corners.max(0) + _MARGIN
    figure = Figure(((right - left) / 72, (bottom - top) / 72), dpi=72)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()
    for edge, path in paths.items():
        axes.add_patch(_arrow(path, edge, shown, problem.target))
    boxes = []
    for name in nodes:
        (x, y), width, is_target = centres[name], widths[name], name == problem.target
        fill = HIGHLIGHT if is_target else _KNOB if name in problem.knob_names else _OTHER
        corner = (x - width / 2, y - _HEIGHT / 2)
        boxes.append(FancyBboxPatch(corner, width, _HEIGHT, "round,pad=0,rounding_size=4", fc=fill, lw=0))
        ink = "white" if is_target else "black"
        axes.text(x, y + 0.35 * _FONT, printable(name), ha="center", fontsize=_FONT, color=ink)
    axes.add_collection(PatchCollection(boxes, match_original=True))
    return figure


def _width(name: str) -> float:
    """The browser draws the text, in its own fonts where the plots' font lacks a glyph."""
    narrow = "".join(c for c in printable(name) if unicodedata.east_asian_width(c) not in "WF")
    width = text_to_path.get_text_width_height_descent(narrow, FontProperties(size=_FONT), False)[0]
    return width + 1.1 * _FONT * (len(name) - len(narrow))


def _layered(widths: dict[str, float], edges: list[Edge]) -> _Layout | None:
    if len(edges) > _MOST_LAYERED_EDGES:
        return None
    crowds = {name: max(sum(edge[end] == name for edge in edges) for end in (0, 1)) for name in widths}
    widths = {name: max(width, _PORT * crowds[name]) for name, width in widths.items()}
    x, depth, routes = layers(widths, edges, _GAP)
    ends = [x[name] + side * width / 2 for name, width in widths.items() for side in (-1, 1)]
    if max(ends) - min(ends) > _WIDEST_LAYERS:
        return None

    def port(place: Place, other: Place) -> tuple[float, float]:
        """Where the step from `other` meets `place`. The arrows on one side of a box are spread along it."""
        side = depth[other] - depth[place]
        y = depth[place] * _LAYER_STEP + side * (_HEIGHT / 2 + 1)
        if not isinstance(place, str):
            return x[place], y
        end, next_to = (0, 1) if side > 0 else (-1, -2)
        others = sorted(
            (route[next_to] for route in routes.values() if route[end] == place), key=x.__getitem__
        )
        return x[place] + _PORT * (others.index(other) - (len(others) - 1) / 2), y

    paths = {}
    for edge, route in routes.items():
        vertices, codes = [], list[np.uint8]()
        for above, below in pairwise(route):
            (x0, y0), (x1, y1) = port(above, below), port(below, above)
            bend = (y0 + y1) / 2
            vertices += [(x0, y0), (x0, bend), (x1, bend - 5), (x1, y1 - 7), (x1, y1)]
            codes += [Path.LINETO if codes else Path.MOVETO, *[Path.CURVE4] * 3, Path.LINETO]
        paths[edge] = Path(vertices, codes)
    return _Layout({name: (x[name], depth[name] * _LAYER_STEP) for name in widths}, widths, paths)


def _ladder(widths: dict[str, float], order: list[str], edges: list[Edge]) -> _Layout:
    """Unconnected groups stand apart. Arrows leave a box just below where others arrive."""
    rungs: dict[str, float] = {}
    for gaps, group in enumerate(components(order, edges)):
        for name in shortened(group, [edge for edge in edges if edge[0] in group]):
            rungs[name] = len(rungs) + gaps / 2
    paths = {}
    for cause, effect in edges:
        first, last = rungs[cause], rungs[effect]
        y0, y1, reach = first * _RUNG_STEP + 4, last * _RUNG_STEP - 3, -_ARC * (last - first) ** 0.65
        vertices = [(-1, y0), (-7, y0), (reach - 2, y0), (reach - 2, y1), (-7, y1), (-1, y1)]
        paths[cause, effect] = Path(vertices, [Path.MOVETO, Path.LINETO, *[Path.CURVE4] * 3, Path.LINETO])
    return _Layout({name: (widths[name] / 2, at * _RUNG_STEP) for name, at in rungs.items()}, widths, paths)


def _arrow(path: Path, edge: Edge, edges: Edges, target: str) -> FancyArrowPatch:
    down, up = edges.get(edge, 0), edges.get(edge[::-1], 0)
    chance, into_target = max(down, up), (down and edge[1] == target) or (up and edge[0] == target)
    return FancyArrowPatch(
        path=path,
        arrowstyle=f"{'<|' * (up > 0)}-{'|>' * (down > 0)}",
        mutation_scale=10,
        linewidth=0.3 + chance,
        linestyle="-" if chance > 0.5 else (0, (4, 2.5)),
        color=HIGHLIGHT if into_target else _ARROW,
        alpha=0.45 + 0.55 * chance,
        zorder=2 + bool(into_target),
    )
