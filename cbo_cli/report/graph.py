"""Draw the likely causal graph, with causes above their effects and every name on one line.

A graph that fits the page is laid out in layers. Any other is a *ladder*: one variable to a line, with the
edges as arcs at the side. In either, a hidden cause is a dashed arc with two heads (Pearl 2009).
"""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from graphlib import TopologicalSorter
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.bezier import BezierSegment
from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path
from matplotlib.textpath import text_to_path
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression
from scipy.sparse.csgraph import connected_components

from cbo_cli.storage.plots import HIGHLIGHT, printable
from core.problem import Problem

Edge = tuple[str, str]
Place = str | tuple[Edge, int]  # a variable, or where an edge passes through a layer

_SWEEPS = 8  # of each iterative layout

Edges = Mapping[tuple[str, str], float]

LIKELY = 0.25  # the probability from which an edge is drawn
MOST_NODES = 48

# Lengths are in points, from the top left.
_FONT, _HEIGHT, _PADDING, _MARGIN, _PORT = 9.0, 16.0, 7.0, 4.0, 9.0
_LAYER_STEP, _GAP, _WIDEST_LAYERS, _MOST_LAYERED_EDGES = 54.0, 12.0, 520.0, 24
_RUNG_STEP, _ARC = 21.0, 20.0
_BULGES = (24.0, 40.0, 60.0, 90.0, 130.0)  # that are tried for the arc of a hidden cause
_LEGEND_WIDTH, _LEGEND_HEIGHT = 140.0, 22.0
_KNOB, _OTHER, _ARROW, _HIDDEN = "#cfe2f4", "#eceef1", "#4a4f57", "#7b3fa0"
_DASHED, _DOTTED = (0, (4, 2.5)), (0, (1.5, 2))


class Layers(NamedTuple):
    """A layered layout: the horizontal position and the layer of each place, and each edge's places."""

    x: dict[Place, float]
    depth: dict[Place, int]
    routes: dict[Edge, list[Place]]  # from the cause to the effect


class _Layout(NamedTuple):
    centres: dict[str, tuple[float, float]]
    widths: dict[str, float]
    paths: dict[Edge, Path]


def likely_edges(edges: Edges, least: float = LIKELY) -> Edges:
    """Return the edges worth showing, the likeliest first."""
    return dict(sorted((item for item in edges.items() if item[1] >= least), key=lambda item: -item[1]))


def nearest(problem: Problem, names: tuple[str, ...], edges: Edges) -> list[str]:
    """Choose the variables to draw: the target, its ancestors, their neighbours, the knobs, then the rest."""
    found = [problem.target]
    for name in found:
        found += [cause for cause, effect in edges if effect == name and cause not in found]
    for name in found:
        found += [other for edge in edges if name in edge for other in edge if other not in found]
    return list(dict.fromkeys((*found, *problem.knob_names, *names)))[:MOST_NODES]


def draw(problem: Problem, nodes: list[str], edges: Edges, hidden: Edges) -> Figure:
    """Draw the graph, with each arrow weighted by its probability, and an arc for each `hidden` cause.

    The likelier edges decide the order. One that would close a cycle with them gets a head at the top.
    """
    shown = {edge: edges[edge] for edge in likely_edges(edges) if set(edge) <= set(nodes)}
    widths = {name: _width(name) + 2 * _PADDING for name in nodes}
    order = _causal_order(nodes, _acyclic(shown))
    downward = list(dict.fromkeys((a, b) if order.index(a) < order.index(b) else (b, a) for a, b in shown))
    centres, widths, paths = layout = _layered(widths, downward) or _ladder(widths, order, downward)
    arcs: dict[Edge, Path] = {}
    for pair in hidden:
        if set(pair) <= set(nodes):
            arcs[pair] = _arc(layout, pair, [*paths.values(), *arcs.values()])
    sizes = np.array([(widths[name], _HEIGHT) for name in centres]) / 2
    middles = np.array(list(centres.values()))
    extents = [path.get_extents() for path in (*paths.values(), *arcs.values())]
    corners = np.vstack([middles - sizes, middles + sizes, *extents])
    (left, top), (right, bottom) = corners.min(0) - _MARGIN, corners.max(0) + _MARGIN
    if arcs:
        right, bottom = max(right, left + _LEGEND_WIDTH), bottom + _LEGEND_HEIGHT
    figure = Figure(((right - left) / 72, (bottom - top) / 72), dpi=72)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()
    for edge, path in paths.items():
        axes.add_patch(_arrow(path, edge, shown, problem.target))
    for pair, path in arcs.items():
        _add_arc(axes, path, hidden[pair])
    if arcs:
        key = Line2D([], [], color=_HIDDEN, linestyle=_DASHED, linewidth=1.2, label="shared hidden cause")
        axes.legend(handles=[key], loc="lower left", frameon=False, fontsize=_FONT, borderaxespad=0)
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


def _acyclic(edges: Iterable[Edge]) -> list[Edge]:
    """Drop the edges that close a cycle with earlier ones."""
    kept: list[Edge] = []
    for cause, effect in edges:
        if effect not in _causal_order([cause], kept):
            kept.append((cause, effect))
    return kept


def _causal_order(nodes: Iterable[str], edges: Sequence[Edge]) -> list[str]:
    """Sort topologically, with each of `nodes` straight after its ancestors that are not yet listed."""
    order: dict[str, None] = {}

    def visit(name: str) -> None:
        if name not in order:
            for cause in reversed([cause for cause, effect in edges if effect == name]):
                visit(cause)
            order[name] = None

    for name in nodes:
        visit(name)
    return list(order)


def _width(name: str) -> float:
    """Estimate a name's width in points. The browser's own fonts draw wide glyphs that ours lacks."""
    narrow = "".join(c for c in printable(name) if unicodedata.east_asian_width(c) not in "WF")
    width = text_to_path.get_text_width_height_descent(narrow, FontProperties(size=_FONT), False)[0]
    return width + 1.1 * _FONT * (len(name) - len(narrow))


def _arrow(path: Path, edge: Edge, edges: Edges, target: str) -> FancyArrowPatch:
    down, up = edges.get(edge, 0), edges.get(edge[::-1], 0)
    chance, into_target = max(down, up), (down and edge[1] == target) or (up and edge[0] == target)
    return FancyArrowPatch(
        path=path,
        arrowstyle=f"{'<|' * (up > 0)}-{'|>' * (down > 0)}",
        mutation_scale=10,
        linewidth=0.3 + chance,
        linestyle="-" if chance > 0.5 else _DOTTED,
        color=HIGHLIGHT if into_target else _ARROW,
        alpha=0.45 + 0.55 * chance,
        zorder=2 + bool(into_target),
    )


def _arc(layout: _Layout, pair: Edge, drawn: Sequence[Path]) -> Path:
    """Route an arc between two variables. Of a few on each side, it is the one that is least in the way."""
    centres = np.array(list(layout.centres.values()))
    halves = np.array([(layout.widths[name], _HEIGHT) for name in layout.centres]) / 2 + 1
    ends = [list(layout.centres).index(name) for name in pair]
    steps = np.linspace(0, 1, 40)
    # Matplotlib's annotation omits the code that comes with each segment.
    segments: list[Any] = [segment for path in drawn for segment in path.iter_bezier()]
    lines = np.vstack([centres, *(curve(steps) for curve, _ in segments)])

    def controls(side: tuple[int, int], bulge: float) -> NDArray:
        ports = centres[ends] + halves[ends] * side
        handles = ports + np.outer((ports @ side).max() - ports @ side + bulge, side)
        return np.vstack([ports[0], *handles, ports[1]])

    def clutter(vertices: NDArray) -> float:
        points = BezierSegment(vertices)(steps)[:, None]
        in_boxes = (np.abs(points[1:-1] - centres) < halves - 0.5).all(2).sum()
        on_lines = (np.abs(points - lines).max(2) < 4).any(1).sum()
        return float(10 * in_boxes + on_lines + np.linalg.norm(np.diff(points, axis=0), axis=2).sum() / 30)

    level = centres[ends[0], 1] == centres[ends[1], 1]
    sides = [(0, -1), (0, 1)] if level else [(1, 0), (-1, 0)]
    best = min((controls(*route) for route in product(sides, _BULGES)), key=clutter)
    return Path(best, [Path.MOVETO, *[Path.CURVE4] * 3])


def _add_arc(axes: Axes, path: Path, chance: float) -> None:
    """Draw a dashed arc, and then its heads by themselves, since dashes would break their outlines."""
    for style, width in (("-", 0.3 + chance), ("<|-|>", 0)):
        arc = FancyArrowPatch(path=path, arrowstyle=style, mutation_scale=12, color=_HIDDEN, linewidth=width)
        arc.set_linestyle(_DASHED if width else "-")
        axes.add_patch(arc)


def _layered(widths: dict[str, float], edges: list[Edge]) -> _Layout | None:
    """Lay the graph out in layers, or return None if that would be too wide or too crowded."""
    if len(edges) > _MOST_LAYERED_EDGES:
        return None
    crowds = {name: max(sum(edge[end] == name for edge in edges) for end in (0, 1)) for name in widths}
    widths = {name: max(width, _PORT * crowds[name]) for name, width in widths.items()}
    x, depth, routes = _layers(widths, edges, _GAP)
    ends = [x[name] + side * width / 2 for name, width in widths.items() for side in (-1, 1)]
    if max(ends) - min(ends) > _WIDEST_LAYERS:
        return None

    def port(place: Place, other: Place) -> tuple[float, float]:
        """Return where the step from `other` meets `place`. Arrows are spread along a box's side."""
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


def _layers(widths: Mapping[str, float], edges: Sequence[Edge], gap: float) -> Layers:
    """Apply Sugiyama's method: longest-path layers, ordered and placed by their neighbours' barycentres."""
    depth: dict[Place, int] = dict(_depths(list(widths), edges).items())
    routes: dict[Edge, list[Place]] = {}
    for edge in edges:
        passing = {(edge, level): level for level in range(depth[edge[0]] + 1, depth[edge[1]])}
        routes[edge] = [edge[0], *passing, edge[1]]
        depth.update(passing.items())
    steps = [step for route in routes.values() for step in pairwise(route)]
    rows = [[place for place in depth if depth[place] == level] for level in range(max(depth.values()) + 1)]
    x = dict.fromkeys(depth, 0.0)
    for sweep in range(2 * _SWEEPS):
        # Each layer looks back at the last one until the order has settled, and then both ways.
        sides = [steps, [step[::-1] for step in steps]]
        links = sides[sweep % 2] if sweep < _SWEEPS else sides[0] + sides[1]
        for row in rows[:: -1 if sweep % 2 else 1]:
            wanted = {place: np.mean([x[a] for a, b in links if b == place] or x[place]) for place in row}
            row.sort(key=wanted.__getitem__)
            room = np.array([(widths[place] if isinstance(place, str) else 0) + gap for place in row])
            packed = room.cumsum() - room / 2
            x.update(zip(row, packed + isotonic_regression([*map(wanted.get, row)] - packed).x, strict=True))
    return Layers(x, depth, routes)


def _depths(nodes: list[str], edges: Sequence[Edge]) -> dict[str, int]:
    """Put each variable just below its lowest cause or, if it has none, just above its highest effect."""
    causes = {name: [cause for cause, effect in edges if effect == name] for name in nodes}
    order, depth = list(TopologicalSorter(causes).static_order()), dict.fromkeys(nodes, 0)
    for name in order:
        depth[name] = max((depth[cause] + 1 for cause in causes[name]), default=0)
    for name in reversed(order):
        if causes[name]:
            continue
        depth[name] = min((depth[effect] - 1 for cause, effect in edges if cause == name), default=0)
    return depth


def _ladder(widths: dict[str, float], order: list[str], edges: list[Edge]) -> _Layout:
    """Lay out one variable to a line, with gaps between unconnected groups."""
    rungs: dict[str, float] = {}
    for gaps, group in enumerate(_components(order, edges)):
        for name in shortened(group, [edge for edge in edges if edge[0] in group]):
            rungs[name] = len(rungs) + gaps / 2
    paths = {}
    for cause, effect in edges:
        first, last = rungs[cause], rungs[effect]
        y0, y1, reach = first * _RUNG_STEP + 4, last * _RUNG_STEP - 3, -_ARC * (last - first) ** 0.65
        vertices = [(-1, y0), (-7, y0), (reach - 2, y0), (reach - 2, y1), (-7, y1), (-1, y1)]
        paths[cause, effect] = Path(vertices, [Path.MOVETO, Path.LINETO, *[Path.CURVE4] * 3, Path.LINETO])
    return _Layout({name: (widths[name] / 2, at * _RUNG_STEP) for name, at in rungs.items()}, widths, paths)


def _components(order: Sequence[str], edges: Sequence[Edge]) -> list[list[str]]:
    """Return the connected components, each in the given `order`."""
    linked = np.zeros((len(order), len(order)))
    for cause, effect in edges:
        linked[order.index(cause), order.index(effect)] = 1
    groups: dict[int, list[str]] = {}
    for name, group in zip(order, connected_components(linked, directed=False)[1], strict=True):
        groups.setdefault(group, []).append(name)
    return list(groups.values())


def shortened(order: Sequence[str], edges: Sequence[Edge]) -> list[str]:
    """Improve a causal order, by moving each variable in turn to where the edges are shortest."""
    places = np.arange(len(order), dtype=float)
    causes, effects = np.array([[order.index(name) for name in edge] for edge in edges], int).reshape(-1, 2).T
    for at in np.tile(np.arange(len(order)), _SWEEPS):
        trials = np.tile(places, (len(order) + 2, 1))  # It stays, or goes into one of the gaps.
        trials[1:, at] = np.arange(len(order) + 1) - 0.5
        trials = trials.argsort(1).argsort(1)
        spans = trials[:, effects] - trials[:, causes]
        places = 1.0 * trials[np.where((spans > 0).all(1), spans.sum(1), np.inf).argmin()]
    return [order[at] for at in places.argsort()]
