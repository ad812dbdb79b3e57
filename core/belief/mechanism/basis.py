"""The basis functions of `curves`, tabulated on a grid that is fine near the data and coarse far out."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from core.arrays import subsample
from core.belief import curves
from core.belief.data import Data, Described
from core.belief.mechanism.link import LinkFunction
from core.priors import MechanismPriors

_GRID = 96  # points
_POLYNOMIALS = 14
_COMPONENTS = 16  # of the similarity between described labels
_BEND = 4.0  # of the polynomials, in robust standard deviations
_KNEE = 3.0  # the grid turns logarithmic this many robust standard deviations from the median
_STEPS = np.linspace(0, 1, _GRID)


@dataclass(frozen=True, eq=False)
class Basis:
    """One variable's basis functions as a parent, and its link function as a child."""

    values: NDArray  # [points] the standardised grid; empty for a categorical variable
    curves: NDArray  # [features, points] of a variable's own effect, with observational mean 0
    parts: NDArray  # [parts, features] how much of each part's variance goes to each feature
    factors: NDArray  # [features, points] to be multiplied with another variable's
    shifts: NDArray  # [features, points] of the change in its effect when it is set
    shift_shares: NDArray  # [2, features] of the variance of a confounded effect, and of one beyond the data
    observational: NDArray  # the variable's sorted values in the rows where nothing is set
    usual: tuple[float, float]  # the 2% and 98% quantiles of those values
    link: LinkFunction

    @property
    def labelled(self) -> bool:
        return not len(self.values)


@dataclass(frozen=True, eq=False)
class Bases:
    """The bases of several variables, with the maps from their values to their grids.

    A numeric value z lies at offset + gain * asinh((z - middle) / bend) on its grid, and a label at its
    index.
    """

    each: Mapping[int, Basis]
    warps: NDArray  # [4, variables]: middle, bend, offset and gain, which is 0 for a label
    points: int  # the length of every table

    def __getitem__(self, variable: int) -> Basis:
        return self.each[variable]


def positions(warps: NDArray, z: NDArray) -> NDArray:
    """Return the fractional grid positions of the values `z`, against which `warps` `[4, ...]` broadcasts."""
    middle, bend, offset, gain = warps
    scaled = z - middle
    scaled /= bend
    # This is asinh, which NumPy itself computes ten times more slowly.
    position = scaled * scaled
    position += 1
    np.sqrt(position, position)
    position += np.abs(scaled)
    np.copysign(np.log(position, position), scaled, position)
    position *= gain
    position += offset
    position.clip(0, _GRID - 1, position)
    return position if gain.all() else np.where(gain > 0, position, z)


def interpolate(tables: NDArray, position: NDArray, source: NDArray) -> NDArray:
    """Interpolate each of `tables` `[features, points]` linearly, and return `[features, rows]`.

    Table f is read at the positions `position[source[f]]`.
    """
    below = np.minimum(position.astype(int), tables.shape[1] - 2)
    index = below[source]
    index += np.arange(0, tables.size, tables.shape[1])[:, None]
    flat = tables.ravel()
    low, values = flat.take(index), flat[1:].take(index)
    values -= low
    values *= (position - below)[source]
    values += low
    return values


def bases_of(
    data: Data,
    variables: Iterable[int],
    reach: Mapping[int, tuple[float, ...]],
    links: Mapping[int, LinkFunction],
) -> Bases:
    """Build the bases of `variables`.

    `reach` holds standardised values that a grid must cover besides the data, such as a knob's bounds.
    `links` holds the link functions that are not the identity.
    """
    observational = {}
    for variable in variables:
        values = np.sort(data.z[:, variable][subsample(data.observational[variable], 5000)])
        observational[variable] = values if len(values) else np.zeros(1)
    points = max(_GRID, *(data.levels[variable] for variable in observational))
    each = {
        at: _label(data.levels[at], values, points, data.described.get(at))
        for at, values in observational.items()
        if data.levels[at]
    }
    warps = np.zeros((4, len(data.names)))
    warps[1] = 1
    if numeric := [variable for variable in observational if variable not in each]:
        least, most = data.z.min(0, initial=np.inf), data.z.max(0, initial=-np.inf)
        ends = [
            (min(least[at], *reach.get(at, ()), -1), max(most[at], *reach.get(at, ()), 1)) for at in numeric
        ]
        own = [links.get(at, LinkFunction()) for at in numeric]
        warps[:, numeric], found = _numbers(
            [observational[at] for at in numeric], np.array(ends).T, own, points, data.priors.mechanism
        )
        each |= zip(numeric, found, strict=True)
    return Bases(each, warps, points)


def _label(levels: int, observational: NDArray, points: int, described: Described | None) -> Basis:
    """Build the basis of a categorical variable: a centred indicator for each level.

    If it has descriptors, their principal components take the place of its line.
    """
    features = np.eye(levels, points)
    if described:
        variances, axes = (part[..., -_COMPONENTS:] for part in np.linalg.eigh(described.similarity))
        features = np.vstack([features, (axes * np.sqrt(variances.clip(0))).T @ features])
    features -= features[:, observational.astype(int)].mean(1, keepdims=True)
    marks, parts = features[:levels], np.zeros((curves.BEYOND + 1, len(features)))
    parts[curves.TREND, :levels] = parts[curves.LINE, levels if described else 0 :] = 1
    shares = np.outer([1, 0], np.ones(levels))
    return Basis(
        np.zeros(0), features, parts, marks, marks, shares, observational, (0, levels - 1), LinkFunction()
    )


def _numbers(
    observational: list[NDArray],
    ends: NDArray,
    links: list[LinkFunction],
    points: int,
    priors: MechanismPriors,
) -> tuple[NDArray, list[Basis]]:
    """Build the warps and bases of numeric variables, whose grids must cover `ends` `[2, variables]`."""
    counts, pooled = np.array([len(values) for values in observational]), np.concatenate(observational)
    shares = np.array([[0.02], [0.25], [0.5], [0.75], [0.98]])
    low, lower, middle, upper, high = pooled[counts.cumsum() - counts + (shares * counts).astype(int)]

    # The grid is even in warped = knee * asinh((z - middle) / bend).
    bend = _KNEE * np.where(upper > lower, (upper - lower) / 1.35, 1).clip(0.05, 1)
    first, last = _KNEE * np.arcsinh((ends - middle) / bend) + [[-1.5], [1.5]]
    gain = (_GRID - 1) * _KNEE / (last - first)
    warps = np.array([middle, bend, -first * gain / _KNEE, gain])
    warped = first[:, None] + (last - first)[:, None] * _STEPS
    z = middle[:, None] + bend[:, None] * np.sinh(warped / _KNEE)

    robust = (z - middle[:, None]) * (_KNEE / bend[:, None])
    outside = np.maximum(low[:, None] - z, 0), np.maximum(z - high[:, None], 0)
    _, *bends = curves.curve_features(robust, outside, _BEND, _POLYNOMIALS)
    groups = [z, *bends], curves.product_factors(z), curves.shift_features(z, outside)
    tables = np.zeros((len(z), sum(map(len, groups)), points))
    tables[..., :_GRID] = np.array([feature for group in groups for feature in group]).swapaxes(0, 1)
    varies = np.ptp(tables[..., :_GRID], axis=2, keepdims=True) > 0
    tables -= varies * (tables @ _grid_mass(warps, pooled, counts, points)[..., None])
    own, factors, shifts = np.split(tables, np.cumsum([len(group) for group in groups[:2]]), 1)
    parts = curves.curve_shares(_BEND, _POLYNOMIALS, priors)
    shares = np.array([curves.CONFOUNDED_SHARES, curves.BEYOND_SHARES])
    return warps, [
        Basis(z[at], own[at], parts, factors[at], shifts[at], shares, values, (low[at], high[at]), links[at])
        for at, values in enumerate(observational)
    ]


def _grid_mass(warps: NDArray, pooled: NDArray, counts: NDArray, points: int) -> NDArray:
    """Bin each variable's observational distribution linearly on its grid, as `[variables, points]`."""
    owner = np.arange(len(counts)).repeat(counts)
    position = positions(warps[:, owner], pooled)
    below = position.astype(int)
    cells, above = owner * points + below, position - below
    mass = np.bincount(
        np.concatenate([cells, cells + 1]), np.concatenate([1 - above, above]), len(counts) * points
    )
    return mass.reshape(-1, points) / counts[:, None]
