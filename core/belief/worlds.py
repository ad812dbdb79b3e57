"""Whole causal models drawn from the posterior, and what they predict under an intervention.

A node is one variable in one world. The nodes of all worlds are sorted into layers by depth and computed
together, on a few particles of noise. Every term is shifted so that the particles give its exact mean at
rest, which leaves little Monte Carlo error in the effects.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from core.belief.axes import GRID, Axis, Link
from core.belief.mechanisms import Mechanism

PARTICLES = 6
_MOST_CELLS = 400_000


class Node(NamedTuple):
    """With no mechanism, no knob can move the variable, and it is drawn from its values at rest."""

    variable: int
    mechanism: Mechanism | None
    worlds: NDArray  # those that share the mechanism, in the order of its draws


class _Lookups(NamedTuple):
    sources: NDArray  # [terms] nodes
    variables: NDArray  # [terms]
    tables: NDArray  # [terms, 2, points, 2] value and slope, for a source left alone and for one that is set


class _Layer(NamedTuple):
    nodes: NDArray
    base: NDArray  # [nodes, PARTICLES] the constant plus noise
    curves: _Lookups | None
    left: _Lookups | None
    right: _Lookups | None
    corrections: NDArray  # [products] added while neither factor is set
    links: NDArray  # [4, nodes], see `Link`
    owners: csr_array  # [nodes, curves + products]; sums the terms of each node


@dataclass(frozen=True, eq=False)
class Worlds:
    variables: NDArray  # [nodes]
    warps: NDArray  # [5, nodes]: middle, bend, offset, gain and the last position
    layers: tuple[_Layer, ...]
    outputs: NDArray  # [outputs, worlds] nodes
    floors: NDArray  # [outputs] see `Link`; minus infinity where there is none
    unexplained: NDArray  # [outputs, worlds] variance of each output's own noise


def _particles(values: NDArray, count: int, generator: np.random.Generator) -> NDArray:
    """`[count, PARTICLES]`, one from each stratum of the sorted `values`."""
    strata = generator.random((count, PARTICLES)).argsort(1)
    return values[
        ((strata + generator.uniform(0.15, 0.85, strata.shape)) * len(values) / PARTICLES).astype(int)
    ]


def _lookups(parts: list[tuple[NDArray, int, NDArray]], points: int) -> _Lookups | None:
    if not parts:
        return None
    sources = np.concatenate([nodes for nodes, _, _ in parts])
    tables, start = np.zeros((len(sources), 2, points, 2), np.float32), 0
    for nodes, _, table in parts:
        tables[start : (start := start + len(nodes)), :, : table.shape[2], 0] = table
    tables[:, :, :-1, 1] = np.diff(tables[..., 0])
    return _Lookups(
        sources, np.concatenate([np.full(len(nodes), variable) for nodes, variable, _ in parts]), tables
    )


def _look(lookups: _Lookups, positions: NDArray, sets: NDArray) -> NDArray:
    """`[terms, PARTICLES, candidates]`."""
    terms, _, points, _ = lookups.tables.shape
    position = positions[lookups.sources]
    below = np.floor(position)
    position -= below
    index = below.astype(np.intp)
    index += ((2 * np.arange(terms)[:, None] + sets[lookups.variables]) * points)[:, None]
    # Read as complex numbers, a value and its slope come in one gather.
    entry = lookups.tables.view(np.complex64).ravel().take(index, mode="clip")
    position *= entry.imag
    position += entry.real
    return position


def _values(layer: _Layer, positions: NDArray, sets: NDArray) -> NDArray:
    """`[nodes, PARTICLES, candidates]`: what the layer's variables would be if left alone."""
    if layer.curves is None:
        return np.repeat(layer.base[..., None], sets.shape[1], 2)
    terms = _look(layer.curves, positions, sets)
    if layer.left is not None and layer.right is not None:
        products = _look(layer.left, positions, sets) * _look(layer.right, positions, sets)
        products += (
            layer.corrections[:, None] * ~(sets[layer.left.variables] | sets[layer.right.variables])
        )[:, None]
        terms = np.concatenate([terms, products])
    values = (layer.owners @ terms.reshape(len(terms), -1)).reshape(len(layer.base), *terms.shape[1:])
    values += layer.base[..., None]
    if (logged := layer.links[2] > 0).any():
        floor, centre, spread, ceiling = layer.links[:, logged, None, None]
        values[logged] = floor + np.exp(np.minimum(centre + spread * values[logged], ceiling))
    return values


def _positions(warps: NDArray, z: NDArray) -> NDArray:
    middle, bend, offset, gain, last = warps[..., None, None]
    return np.clip(np.where(gain > 0, offset + gain * np.arcsinh((z - middle) / bend), z), 0, last)


def assemble(
    nodes: Sequence[Node],
    depths: NDArray,
    axes: Mapping[int, Axis],
    counts: NDArray,
    outputs: Sequence[int],
    generator: np.random.Generator,
) -> Worlds:
    """`depths` is `[worlds, variables]`; `counts` is how many rows show each variable at rest."""
    variables = np.concatenate([np.full(len(node.worlds), node.variable) for node in nodes])
    worlds = np.concatenate([node.worlds for node in nodes])
    index, noise = np.zeros(depths.shape, int), np.zeros(depths.shape)
    index[worlds, variables] = np.arange(len(variables))
    points = max(GRID, *(len(axis.curves) for axis in axes.values()))
    warps = np.array(
        [(a.middle, a.bend, a.offset, a.gain, len(a.curves) - 1) for a in (axes[v] for v in variables)],
        np.float32,
    ).T
    by_depth: dict[int, list[tuple[Node, NDArray]]] = defaultdict(list)
    for node in nodes:
        depth = depths[node.worlds, node.variable]
        axis = axes[node.variable]
        residuals = node.mechanism.residuals if node.mechanism and not axis.link.spread else axis.resting
        noise[node.worlds, node.variable] = residuals.var()
        for level in np.unique(depth):
            by_depth[level].append((node, np.flatnonzero(depth == level)))

    layers, nothing = [], np.zeros((depths.shape[1], 1), bool)
    at_rest = np.zeros((len(variables), PARTICLES, 1), np.float32)
    for level in sorted(by_depth):
        layer = _layer(by_depth[level], index, axes, counts, points, generator)
        layer = _centred(layer, at_rest, nothing, counts, generator)
        at_rest[layer.nodes] = _positions(warps[:, layer.nodes], _values(layer, at_rest, nothing))
        layers.append(layer)
    floors = np.array([axes[at].link.floor if axes[at].link.spread else -np.inf for at in outputs])
    return Worlds(variables, warps, tuple(layers), index[:, outputs].T, floors, noise[:, outputs].T)


def _layer(
    members: list[tuple[Node, NDArray]],
    index: NDArray,
    axes: Mapping[int, Axis],
    counts: NDArray,
    points: int,
    generator: np.random.Generator,
) -> _Layer:
    nodes, bases, curves, left, right, means = [], [], [], [], [], [np.zeros(0)]
    links: list[Link] = []
    curve_owners, product_owners, start = [np.zeros(0, int)], [], 0
    for (variable, mechanism, sharing), draws in members:
        worlds, axis = sharing[draws], axes[variable]
        own = np.arange(start, start := start + len(draws))
        nodes.append(index[worlds, variable])
        base = _particles(mechanism.residuals if mechanism else axis.resting, len(draws), generator)
        if mechanism is None:
            spread = axis.resting.std() if counts[variable] > 2 else 1
            level = axis.resting.mean() + _mirrored(len(draws), generator) * spread / np.sqrt(
                max(counts[variable], 1)
            )
        else:
            level = mechanism.level[draws]
            for parent, table in mechanism.curves.items():
                curves.append((index[worlds, parent], parent, table[draws]))
                curve_owners.append(own)
            for first, second, first_table, second_table, mean in mechanism.products:
                left.append((index[worlds, first], first, first_table[draws]))
                right.append((index[worlds, second], second, second_table[draws]))
                means.append(mean[draws])
                product_owners.append(own)
        link, offset = axis.link if mechanism else Link(), level - base.mean(1)
        if mechanism and link.spread:  # Here it is the mean of the exponential that the particles must match.
            smearing = np.exp(link.spread * mechanism.residuals).mean() / np.exp(link.spread * base).mean(1)
            offset = level + np.log(smearing) / link.spread
        bases.append(base + offset[:, None] if axis.gain else base)
        links += [link] * len(draws)
    owner = np.concatenate(curve_owners + product_owners)
    owners = csr_array((np.ones(len(owner), np.float32), (owner, np.arange(len(owner)))), (start, len(owner)))
    lookups = (_lookups(curves, points), _lookups(left, points), _lookups(right, points))
    base, resting = np.concatenate(bases, dtype=np.float32), np.concatenate(means, dtype=np.float32)
    return _Layer(np.concatenate(nodes), base, *lookups, resting, np.array(links, np.float32).T, owners)


def _mirrored(count: int, generator: np.random.Generator) -> NDArray:
    return np.outer(generator.normal(size=count // 2), [1, -1]).ravel()


def _centred(
    layer: _Layer, at_rest: NDArray, nothing: NDArray, counts: NDArray, generator: np.random.Generator
) -> _Layer:
    """Give each term its mean at rest, up to the doubt that the finite observations leave about that mean."""
    for lookups in (layer.curves, layer.left, layer.right):
        if lookups is not None:
            terms = _look(lookups, at_rest, nothing)[..., 0]
            doubt = (
                _mirrored(len(terms), generator)
                * terms.std(1)
                / np.sqrt(np.maximum(counts[lookups.variables], 1))
            )
            lookups.tables[:, 0, :, 0] += (doubt - terms.mean(1))[:, None]
    if layer.left is None or layer.right is None:
        return layer
    products = _look(layer.left, at_rest, nothing) * _look(layer.right, at_rest, nothing)
    return layer._replace(corrections=layer.corrections - products.mean((1, 2)))


def propagate(worlds: Worlds, sets: NDArray, z: NDArray) -> tuple[NDArray, NDArray]:
    """Each output's mean `[outputs, candidates, worlds]` and its variance from one row to the next.

    `sets` and `z` are `[candidates, variables]`. The variance is averaged over the worlds.
    """
    step = max(16, _MOST_CELLS // (PARTICLES * len(worlds.variables)))
    starts = range(0, max(len(sets), 1), step)
    parts = [
        _propagate(worlds, sets[at : at + step].T, z[at : at + step].T.astype(np.float32)) for at in starts
    ]
    return np.concatenate([part[0] for part in parts], 1), np.concatenate([part[1] for part in parts], 1)


def _propagate(worlds: Worlds, sets: NDArray, z: NDArray) -> tuple[NDArray, NDArray]:
    values = np.empty((len(worlds.variables), PARTICLES, sets.shape[1]), np.float32)
    positions = np.empty_like(values)
    own = np.zeros(values.shape[:2], np.float32)
    for layer in worlds.layers:
        variables = worlds.variables[layer.nodes]
        value = np.where(sets[variables, None], z[variables, None], _values(layer, positions, sets))
        values[layer.nodes], own[layer.nodes] = value, layer.base * (layer.links[2, :, None] == 0)
        if layer is not worlds.layers[-1]:
            positions[layer.nodes] = _positions(worlds.warps[:, layer.nodes], value)
    outputs = values[worlds.outputs]
    inherited = (outputs - own[worlds.outputs][..., None]).var(2, ddof=1)
    return outputs.mean(2).swapaxes(1, 2).astype(float), (inherited + worlds.unexplained[..., None]).mean(1)
