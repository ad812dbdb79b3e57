"""Where the variables of a graph go, so that causes stand above their effects."""

from collections.abc import Iterable, Mapping, Sequence
from graphlib import TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.sparse.csgraph import connected_components

Edge = tuple[str, str]
Place = str | tuple[Edge, int]  # a variable, or where an edge passes through a layer

_SWEEPS = 8


class Layers(NamedTuple):
    x: dict[Place, float]
    depth: dict[Place, int]
    routes: dict[Edge, list[Place]]  # from the cause to the effect


def acyclic(edges: Iterable[Edge]) -> list[Edge]:
    """The edges without those that close a cycle with earlier ones."""
    kept: list[Edge] = []
    for cause, effect in edges:
        if effect not in causal_order([cause], kept):
            kept.append((cause, effect))
    return kept


def causal_order(nodes: Iterable[str], edges: Sequence[Edge]) -> list[str]:
    """Each of `nodes`, straight after those of its ancestors that are not yet listed."""
    order: dict[str, None] = {}

    def visit(name: str) -> None:
        if name not in order:
            for cause in reversed([cause for cause, effect in edges if effect == name]):
                visit(cause)
            order[name] = None

    for name in nodes:
        visit(name)
    return list(order)


def components(order: Sequence[str], edges: Sequence[Edge]) -> list[list[str]]:
    """The groups of variables that edges join, each in the given `order`."""
    linked = np.zeros((len(order), len(order)))
    for cause, effect in edges:
        linked[order.index(cause), order.index(effect)] = 1
    groups: dict[int, list[str]] = {}
    for name, group in zip(order, connected_components(linked, directed=False)[1], strict=True):
        groups.setdefault(group, []).append(name)
    return list(groups.values())


def shortened(order: Sequence[str], edges: Sequence[Edge]) -> list[str]:
    """Another causal order, in which each variable in turn has moved to where the edges are shortest."""
    places = np.arange(len(order), dtype=float)
    causes, effects = np.array([[order.index(name) for name in edge] for edge in edges], int).reshape(-1, 2).T
    for at in np.tile(np.arange(len(order)), _SWEEPS):
        trials = np.tile(places, (len(order) + 2, 1))  # It stays, or goes into one of the gaps.
        trials[1:, at] = np.arange(len(order) + 1) - 0.5
        trials = trials.argsort(1).argsort(1)
        spans = trials[:, effects] - trials[:, causes]
        places = 1.0 * trials[np.where((spans > 0).all(1), spans.sum(1), np.inf).argmin()]
    return [order[at] for at in places.argsort()]


def layers(widths: Mapping[str, float], edges: Sequence[Edge], gap: float) -> Layers:
    """Sugiyama's method: longest-path layers, ordered and placed by the barycentres of their neighbours."""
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
    """Each variable lies just above its highest effect, or else just below its lowest cause."""
    causes = {name: [cause for cause, effect in edges if effect == name] for name in nodes}
    order, depth = list(TopologicalSorter(causes).static_order()), dict.fromkeys(nodes, 0)
    for name in order:
        depth[name] = max((depth[cause] + 1 for cause in causes[name]), default=0)
    for name in reversed(order):
        if causes[name]:
            continue
        depth[name] = min((depth[effect] - 1 for cause, effect in edges if cause == name), default=0)
    return depth
