"""Compiling drawn mechanisms into `Samples`, the layered lookup tables that `samples.simulate` runs.

1. Number the nodes, one for each variable in each sample, by their depth in the graph.
2. Represent each node's noise by a few particles: the means of equal strata of its residuals.
3. Sum each term's weighted features into one table over its parent's grid, called a lookup.
4. Group the lookups into layers by depth, and centre each on the particles that reach it when nothing is
   set. That is a control variate: the particles then give each term's observational mean exactly, which
   leaves little Monte Carlo error in the effects.
5. Move each variable that drifts to where it will be at the next run.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import ndtri

from core.belief.mechanism.basis import Bases
from core.belief.mechanism.confounding import SPURIOUS
from core.belief.mechanism.fitting import Mechanism
from core.belief.mechanism.link import LinkFunction
from core.belief.scm.samples import MODES, Layer, Samples, add_up, look_up, places_for

_CURVE, _PRODUCT, _FACTOR = _KINDS = range(3)


class Drawn(NamedTuple):
    """A variable's mechanism in some of the samples."""

    child: int
    samples: NDArray  # indices, one for each of the mechanism's draws
    mechanism: Mechanism


class _NodeNoise(NamedTuple):
    base: NDArray  # [nodes, particles] the constant plus the noise
    links: NDArray  # [fields, nodes] the fields of each node's `LinkFunction`
    variance: NDArray  # [nodes] of the noise


class _Lookups(NamedTuple):
    owners: NDArray  # the node that each lookup adds to
    sources: NDArray  # the node whose value it reads
    kinds: NDArray  # one of `_KINDS`
    means: NDArray  # the observational mean of a product, for that kind
    tables: NDArray  # [lookups, modes, points], for each of the source's `MODES`


def assemble(
    mechanisms: Sequence[Drawn],
    depths: NDArray,
    bases: Bases,
    counts: NDArray,
    outputs: Sequence[int],
    particles: int,
    generator: np.random.Generator,
) -> Samples:
    """Compile the mechanisms into samples that can be simulated together.

    In the samples where a variable has none of the `mechanisms`, no knob can move it. It then follows its
    observational distribution, which was estimated from `counts` rows. `depths` is `[samples, variables]`,
    and -1 for a variable that cannot affect an output.
    """
    node_of, variables, node_depths = _number_nodes(depths)
    noise = _node_noise(mechanisms, node_of, variables, bases, counts, particles, generator)
    parts = [
        part
        for at, where, drawn in mechanisms
        for part in _lookups(drawn, node_of[where], at, bases[at].link)
    ]
    lookups = _Lookups(*map(np.concatenate, zip(*parts, strict=True)))
    output_nodes = node_of[:, outputs].T
    added = np.zeros((*output_nodes.shape, len(counts) + 1))
    for at, where, drawn in mechanisms:
        if at in outputs:
            added[outputs.index(at), where[:, None], [*drawn.layout.parents, -1]] = drawn.added_noise
    is_additive = noise.links[2, output_nodes, None] == 0
    without_layers = Samples(
        variables=variables,
        base=noise.base[..., None],
        warps=bases.warps.astype(np.float32)[:, variables, None, None],
        points=bases.points,
        layers=(),
        outputs=output_nodes,
        links=tuple(bases[at].link for at in outputs),
        own=noise.base[output_nodes] * is_additive,
        unexplained=noise.variance[output_nodes],
        added_noise=added,
    )
    layers = _layers(without_layers, lookups, node_depths, noise.links, counts, generator)
    for at, where, drawn in mechanisms:
        if drawn.drift is not None:
            noise.base[node_of[where, at]] += drawn.drift[:, None]
    return replace(without_layers, layers=layers, base=noise.base[..., None])


def _number_nodes(depths: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Return the node of each `[sample, variable]`, and each node's variable and depth.

    The sort is stable, so the two samples of an antithetic pair stay side by side.
    """
    variables, samples = np.nonzero(depths.T >= 0)
    order = depths[samples, variables].argsort(kind="stable")
    variables, samples = variables[order], samples[order]
    node_of = np.zeros(depths.shape, int)
    node_of[samples, variables] = np.arange(len(order))
    return node_of, variables, depths[samples, variables]


def _node_noise(
    mechanisms: Sequence[Drawn],
    node_of: NDArray,
    variables: NDArray,
    bases: Bases,
    counts: NDArray,
    particles: int,
    generator: np.random.Generator,
) -> _NodeNoise:
    """Build each node's particles: from its mechanism's residuals, or else from its marginal distribution.

    The particles are shuffled within each node, which makes them a Latin hypercube across the nodes.
    """
    marginals, errors = _marginals(bases, counts, particles)
    base = marginals[variables] + (errors[variables] * _antithetic(len(variables), generator))[:, None]
    links, variance = np.zeros((len(LinkFunction._fields), len(base)), np.float32), np.zeros(len(base))
    for child, samples, mechanism in mechanisms:
        nodes, basis, residuals = node_of[samples, child], bases[child], mechanism.residuals
        scale = mechanism.noise_scale[:, None]
        noise = scale * _strata(residuals, particles)
        variance[nodes] = residuals @ residuals / len(residuals) * mechanism.noise_scale**2
        links[:, nodes] = np.array(basis.link)[:, None]
        if basis.link.knee:  # Its node holds the expected value.
            noise[:] = 0
        elif spread := basis.link.spread:
            # On a log scale it is the mean of the exponential that the particles must match.
            wanted, found = (np.exp(spread * x).mean(1, keepdims=True) for x in (scale * residuals, noise))
            noise += np.log(wanted / found) / spread
        base[nodes] = mechanism.weights[:, :1] + noise
    return _NodeNoise(generator.permuted(base.astype(np.float32), axis=1), links, variance)


def _marginals(bases: Bases, counts: NDArray, particles: int) -> tuple[NDArray, NDArray]:
    """Return each variable's observational particles `[variables, particles]`, and its mean's error."""
    marginals, errors = np.zeros((len(counts), particles)), np.zeros(len(counts))
    for variable, basis in bases.each.items():
        values = basis.observational
        if basis.labelled:
            marginals[variable] = values[(2 * np.arange(particles) + 1) * len(values) // (2 * particles)]
            continue
        strata = _strata(values, particles)
        marginals[variable] = strata + values.sum() / len(values)
        variance = strata @ strata / particles if counts[variable] > 2 else 1
        errors[variable] = (variance / max(counts[variable], 1)) ** 0.5
    return marginals, errors


def _strata(values: NDArray, particles: int) -> NDArray:
    """Summarise the sorted `values` by the centred means of `particles` equal strata."""
    means = values.repeat(particles).reshape(particles, -1).sum(1) / len(values)
    return _variance_correction(particles) * (means - means.sum() / particles)


@cache
def _variance_correction(particles: int) -> float:
    """Return the factor that restores a Gaussian's variance to the means of its equal strata."""
    density = np.exp(-(ndtri(np.linspace(0, 1, particles + 1)) ** 2) / 2) / np.sqrt(2 * np.pi)
    return 1 / (particles * np.diff(density)).std()


def _antithetic(count: int, generator: np.random.Generator) -> NDArray:
    """Return `count` standard normal draws, in which each is followed by its negative."""
    return (generator.standard_normal((count // 2, 1)) * (1, -1)).ravel()


def _lookups(mechanism: Mechanism, nodes: NDArray, child: int, link: LinkFunction) -> list[_Lookups]:
    """Build a lookup for each term that a draw uses, and then one for each product's fixed factor.

    `nodes` is `[draws, variables]`.
    """
    layout, weights = mechanism.layout, mechanism.weights.astype(np.float32)
    in_term = layout.terms == np.arange(len(layout.sources))[:, None]
    terms, draws = np.nonzero(in_term @ np.abs(weights.T))
    own_weights, sources = weights[draws] * in_term[terms], layout.sources[terms]

    # A shift acts only when its parent is set, and the rest then only if the link is not spurious.
    real, grid = mechanism.kinds != SPURIOUS, layout.tables.astype(np.float32)
    observed, shifts = (own_weights * ~layout.shifts) @ grid, (own_weights * layout.shifts) @ grid
    kinds, acts = np.where(terms >= len(layout.parents), _PRODUCT, _CURVE), real[draws, sources]
    if not link.knee:  # The hidden cause goes on varying, and under a log link that adds to the mean.
        shifts += (link.spread / 2 * mechanism.added_noise[draws, sources] * (~acts & (kinds == _CURVE)))[
            :, None
        ]
    tables = np.stack([observed, observed * acts[:, None] + shifts, observed], 1)
    means = own_weights @ mechanism.observational_means
    found = [_Lookups(nodes[draws, child], nodes[draws, layout.parents[sources]], kinds, means, tables)]

    if len(layout.partners):
        products, draws = terms[kinds == _PRODUCT] - len(layout.parents), draws[kinds == _PRODUCT]
        partners, factors = layout.partners[products], layout.factors.astype(np.float32)[products]
        tables = np.stack([factors, factors * real[draws, partners][:, None], factors], 1)
        ends = nodes[draws, child], nodes[draws, layout.parents[partners]]
        found.append(_Lookups(*ends, np.full(len(draws), _FACTOR), np.zeros(len(draws)), tables))
    return found


def _layers(
    samples: Samples,
    lookups: _Lookups,
    depths: NDArray,
    links: NDArray,
    counts: NDArray,
    generator: np.random.Generator,
) -> tuple[Layer, ...]:
    """Build the layers in turn, simulating each with nothing set so that the next can be centred."""
    slots = len(_KINDS) * depths[lookups.owners] + lookups.kinds
    order = slots.argsort(kind="stable")
    owners, sources, _, means, values = (array.take(order, 0) for array in lookups)
    tables, size = _with_slopes(values), len(MODES) * samples.points
    starts = size * np.arange(len(order))[:, None, None]
    # Finitely many observations leave each mean a standard error of sd / sqrt(rows).
    errors = _antithetic(len(order), generator) / np.sqrt(np.maximum(counts[samples.variables[sources]], 1))

    levels = np.arange(depths[-1] + 2)
    slot_starts = slots[order].searchsorted(np.arange(len(_KINDS) * len(levels))).tolist()
    node_starts = depths.searchsorted(levels).tolist()
    layers, unset, nothing = [], places_for(samples, 1), np.zeros((len(depths), 1, 1), bool)
    for level in levels[:-1].tolist():
        nodes = slice(*node_starts[level : level + 2])
        first, products, factors, end = slot_starts[len(_KINDS) * level :][:4]
        layer = Layer(
            nodes=nodes,
            sources=sources[first:end],
            starts=starts[: end - first],
            tables=tables[first * size : end * size],
            corrections=means[products:factors, None].astype(np.float32),
            owners=_summing(owners[first:factors] - nodes.start, nodes.stop - nodes.start),
            links=links[:, nodes] if links[2, nodes].any() else None,
        )
        found = look_up(layer, unset)
        _centre(layer, found[..., 0], errors[first:end], samples.points)
        layers.append(layer)
        if nodes.stop < len(depths):
            unset.store(samples, nodes, add_up(samples, layer, found, nothing), nothing[nodes])
    return tuple(layers)


def _with_slopes(values: NDArray) -> NDArray:
    """Flatten the tables into complex numbers that hold each value and the step to the next."""
    flat, tables = values.ravel(), np.empty(values.size, np.complex64)
    tables.real, tables.imag[-1:] = flat, 0
    np.subtract(flat[1:], flat[:-1], tables.imag[:-1])
    return tables


def _centre(layer: Layer, found: NDArray, errors: NDArray, points: int) -> None:
    """Shift the layer's tables, and with them `found` `[lookups, particles]`, to the observational means.

    That mean is 0 for a curve or a factor, up to `errors` standard deviations. A product gets a correction.
    """
    particles = found.shape[1]
    mean = found.sum(1) / particles
    found -= mean[:, None]
    error = errors * np.sqrt(np.vecdot(found, found) / particles)
    found += error[:, None]
    free = layer.tables.real.reshape(-1, len(MODES) * points)[:, :points]
    free += (error - mean).astype(np.float32)[:, None]
    if count := len(layer.corrections):
        layer.corrections[:, 0] -= np.vecdot(found[-2 * count : -count], found[-count:]) / particles


def _summing(owners: NDArray, nodes: int) -> csr_array:
    """Return the sparse matrix `[nodes, terms]` that adds up each node's terms."""
    order = owners.argsort(kind="stable").astype(np.int32)
    bounds = owners[order].searchsorted(np.arange(nodes + 1)).astype(np.int32)
    return csr_array((np.ones(len(order), np.float32), order, bounds), (nodes, len(order)))
