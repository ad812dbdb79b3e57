"""Simulating posterior samples of a structural causal model under an intervention.

A posterior sample is a graph with its mechanisms. E[Y | do(x)] in it is the mean of Y over a few particles of
noise, with each variable in x fixed and cut off from its parents (the truncated factorisation; Pearl 2009).

A node is one variable in one sample, and a lookup is one term of its mechanism, tabulated over a parent's
grid. The nodes of all samples are sorted into layers by depth, and each layer is computed at once.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from core.belief.mechanism.basis import positions
from core.belief.mechanism.link import LinkFunction

_MOST_CELLS = 150_000
# How a variable comes by its value: from its mechanism, from an experiment, or by being observed to have it.
FREE, SET, SEEN = MODES = range(3)


class Layer(NamedTuple):
    """The nodes at one depth. Its lookups are the main effects, the products' curves, then their factors."""

    nodes: slice
    sources: NDArray  # [lookups] the node that each one reads
    starts: NDArray  # [lookups, 1, 1] where each one's tables begin
    tables: NDArray  # flattened [lookups, modes, points], for each of the source's `MODES`
    corrections: NDArray  # [products, 1] added while both factors are free
    owners: csr_array  # [nodes, curves + products]; sums the terms of each node
    links: NDArray | None  # [fields, nodes] of a `LinkFunction`; None if all are the identity


@dataclass(frozen=True, eq=False)
class Samples:
    """Posterior samples of whole causal models, compiled for simulation."""

    variables: NDArray  # [nodes] the variable of each
    base: NDArray  # [nodes, particles, 1] the constant plus noise
    warps: NDArray  # [4, nodes, 1, 1], see `Bases`
    points: int  # the length of a table
    layers: tuple[Layer, ...]
    outputs: NDArray  # [outputs, samples] the node of each output
    links: tuple[LinkFunction, ...]  # [outputs]
    own: NDArray  # [outputs, samples, particles] each output's own noise, where that is added
    unexplained: NDArray  # [outputs, samples] the variance of that noise, on the scale of the link
    added_noise: NDArray  # [outputs, samples, variables + 1] what setting each adds to it, and setting any


class Places(NamedTuple):
    """The grid positions of the nodes' values, `[nodes, particles, candidates]`."""

    below: NDArray  # the grid point below, in the table of the node's mode
    excess: NDArray  # the fraction of a step beyond that grid point

    def store(self, samples: Samples, nodes: slice, values: NDArray, modes: NDArray) -> None:
        position = positions(samples.warps[:, nodes], values)
        below = np.floor(position)
        np.subtract(position, below, self.excess[nodes])
        below += modes * np.float32(samples.points)
        self.below[nodes] = below


def places_for(samples: Samples, candidates: int) -> Places:
    shape = (*samples.base.shape[:2], candidates)
    return Places(np.empty(shape, np.intp), np.empty(shape, np.float32))


def look_up(layer: Layer, places: Places) -> NDArray:
    """Interpolate the layer's tables at its sources' values, giving `[lookups, particles, candidates]`."""
    index, values = places.below.take(layer.sources, 0), places.excess.take(layer.sources, 0)
    index += layer.starts
    # Stored as complex numbers, a value and its slope come in one gather.
    entry = layer.tables.take(index, mode="clip")
    values *= entry.imag
    values += entry.real
    return values


def add_up(samples: Samples, layer: Layer, found: NDArray, fixed: NDArray) -> NDArray:
    """Sum the terms into the values `[nodes, particles, candidates]` that the nodes take unless `fixed`."""
    if count := len(layer.corrections):
        products, sets = found[-2 * count : -count], fixed[layer.sources[-2 * count :]]
        products *= found[-count:]
        products += layer.corrections[:, None] * ~(sets[:count] | sets[count:])
    base, terms = samples.base[layer.nodes], len(found) - count
    if terms:
        values = (layer.owners @ found[:terms].reshape(terms, -1)).reshape(len(base), *found.shape[1:])
        values += base
    else:
        values = base.repeat(found.shape[2], 2)
    if layer.links is not None:
        _invert_links(values, layer.links[..., None, None])
    return values


def _invert_links(values: NDArray, links: NDArray) -> None:
    each = LinkFunction(*links[..., 0, 0])
    bounded = np.not_equal(each.knee, 0)
    if (logged := np.greater(each.spread, 0) & ~bounded).any():
        values[logged] = LinkFunction(*links[:, logged]).value(values[logged])
    if bounded.any():
        values[bounded] = LinkFunction(*links[:, bounded]).mean(values[bounded])


def simulate(samples: Samples, modes: NDArray, z: NDArray) -> NDArray:
    """Simulate the outputs `[outputs, samples, particles, candidates]` under each candidate intervention.

    The other arguments are `[candidates, variables]`: each variable's mode, and its value unless it is free.
    """
    step = max(16, _MOST_CELLS // samples.base.size)
    parts = [_simulate(samples, modes[at : at + step], z[at : at + step]) for at in range(0, len(z), step)]
    return np.concatenate([np.zeros((*samples.own.shape, 0), np.float32), *parts], 3)


def _simulate(samples: Samples, modes: NDArray, z: NDArray) -> NDArray:
    forced = np.where(modes == FREE, 0, z).T.astype(np.float32)[samples.variables, None]
    modes = modes.T.astype(np.float32)[samples.variables, None]
    fixed, free, places = modes != FREE, (modes == FREE).astype(np.float32), places_for(samples, len(z))
    values = np.empty_like(places.excess)
    for layer in samples.layers:
        nodes = layer.nodes
        value = np.multiply(add_up(samples, layer, look_up(layer, places), fixed), free[nodes], values[nodes])
        value += forced[nodes]
        if layer is not samples.layers[-1]:
            places.store(samples, nodes, value, modes[nodes])
    return values[samples.outputs]


def expected(particles: NDArray) -> NDArray:
    """Average the particles from `simulate` into expected values `[outputs, candidates, samples]`."""
    return np.divide(particles.sum(2).swapaxes(1, 2), particles.shape[2], dtype=float, order="C")


def run_variance(samples: Samples, particles: NDArray, modes: NDArray) -> NDArray:
    """Return the variance `[outputs, candidates]` of a single run, averaged over the samples."""
    return np.maximum(run_variances(samples, particles, modes).mean(1, dtype=float), 0)


def run_variances(samples: Samples, particles: NDArray, modes: NDArray) -> NDArray:
    """Return the variance of a single run in each sample, `[outputs, samples, candidates]`."""
    is_set = modes == SET
    added = samples.added_noise @ np.vstack([is_set.T, is_set.any(1)])
    variances = (particles - samples.own[..., None]).var(2)
    for at, link in enumerate(samples.links):
        # Under a log link the particles already carry the output's own noise.
        own = samples.unexplained[at, :, None] * bool(link.knee or not link.spread)
        variances[at] += (own + added[at]) * link.variance(particles[at]).mean(1)
    return variances
