"""Basis functions of one variable, tabulated on a grid that is fine near the data and coarse far out."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from core.arrays import subsample
from core.belief.data import Data
from core.belief.mechanism.link import LinkFunction, bounded_link, log_link, near_bound
from core.priors import MechanismPriors

_GRID = 96  # points
# The parts of a curve, each with its own prior variance.
LINE, TREND, SMOOTH, WAVY, WIGGLY, BEYOND = range(6)
_FIRST_SINE = 4
_FACTORS = 3  # functions of a numeric variable that can enter a product
_HIGHEST_FREQUENCY = 4.2  # of the sines, in radians per robust standard deviation
_KNEE = 3.0  # the grid turns logarithmic this many robust standard deviations from the median
# The sines vanish this share of their domain beyond each end of the grid.
_MARGIN = 0.1
_HARMONICS = np.pi * np.arange(1, 29)
_SINES = np.sin(_HARMONICS[:, None] * np.linspace(_MARGIN, 1 - _MARGIN, _GRID))
_STEPS = np.linspace(0, 1, _GRID)


@dataclass(frozen=True, eq=False)
class Basis:
    """One variable's basis functions as a parent, and its link function as a child."""

    values: NDArray  # [points] the standardised grid; empty for a categorical variable
    curves: NDArray  # [features, points] of a variable's own effect, with observational mean 0
    parts: NDArray  # [parts, features] how much of each part's variance goes to each feature
    factors: NDArray  # [features, points] to be multiplied with another variable's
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
    bounded: Collection[int] = (),
) -> Bases:
    """Build the bases of `variables`.

    `reach` holds standardised values that a grid must cover besides the data, such as a knob's bounds. The
    `bounded` variables get a link that keeps them within their support, if their values come near its ends.
    """
    observational = {}
    for variable in variables:
        values = np.sort(data.z[:, variable][subsample(data.observational[variable], 5000)])
        observational[variable] = values if len(values) else np.zeros(1)
    points = max(_GRID, *(data.levels[variable] for variable in observational))
    each = {
        at: _label(data.levels[at], values, points) for at, values in observational.items() if data.levels[at]
    }
    warps = np.zeros((4, len(data.names)))
    warps[1] = 1
    if numeric := [variable for variable in observational if variable not in each]:
        least, most = data.z.min(0, initial=np.inf), data.z.max(0, initial=-np.inf)
        ends = [
            (min(least[at], *reach.get(at, ()), -1), max(most[at], *reach.get(at, ()), 1)) for at in numeric
        ]
        links = [_link(data, at, observational[at], (least[at], most[at]), at in bounded) for at in numeric]
        warps[:, numeric], found = _numbers(
            [observational[at] for at in numeric], np.array(ends).T, links, points, data.priors.mechanism
        )
        each |= zip(numeric, found, strict=True)
    return Bases(each, warps, points)


def _link(
    data: Data, at: int, observational: NDArray, extremes: tuple[float, float], bounded: bool
) -> LinkFunction:
    """Choose the identity, a log link or a bounded link for a variable."""
    support, ends = data.supports[at], data.limits(at)
    link = log_link(observational, min(extremes[0], observational[0]), extremes[1])
    log_will_do = link.spread and not support.discrete and np.isinf(support.high)
    if bounded and not log_will_do and near_bound(observational, support, ends):
        return bounded_link(observational, ends)
    return link


def _label(levels: int, observational: NDArray, points: int) -> Basis:
    """Build the basis of a categorical variable: a centred indicator for each level."""
    marks = np.eye(levels, points)
    marks -= marks[:, observational.astype(int)].mean(1, keepdims=True)
    parts = np.zeros((BEYOND + 1, levels))
    parts[[LINE, TREND]] = 1
    return Basis(np.zeros(0), marks, parts, marks, observational, (0, levels - 1), LinkFunction())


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

    parts, sines = _variance_shares((last - first) / (1 - 2 * _MARGIN), priors)
    tables = _tables(z, warped, (low, high), sines.max(), points, priors)
    tables -= tables @ _grid_mass(warps, pooled, counts, points)[..., None]
    bases = []
    for at, count in enumerate((_FIRST_SINE + sines).tolist()):
        factors, curves = tables[at, :_FACTORS], tables[at, _FACTORS : _FACTORS + count]
        usual = low[at], high[at]
        bases.append(Basis(z[at], curves, parts[at, :, :count], factors, observational[at], usual, links[at]))
    return warps, bases


def _variance_shares(width: NDArray, priors: MechanismPriors) -> tuple[NDArray, NDArray]:
    """Return `Basis.parts` `[variables, parts, features]`, and the number of sines for each domain `width`.

    A squared-exponential kernel of length l is a sum of sines whose variances are its spectral density, S(w)
    = sqrt(2 pi) l exp(-(l w)^2 / 2), times 2 / width (Solin and Särkkä 2020).
    """
    sines = np.minimum(width * _HIGHEST_FREQUENCY / np.pi, len(_HARMONICS)).astype(int)
    frequencies = (_HARMONICS[: sines.max()] / width[:, None])[:, None]
    lengths = np.array(priors.length_scales)[:, None]
    density = math.sqrt(2 * math.pi) * lengths * np.exp((lengths * frequencies) ** 2 / -2)
    parts = np.zeros((len(width), BEYOND + 1, _FIRST_SINE + sines.max()))
    parts[:, LINE, 0] = parts[:, TREND, 1] = parts[:, BEYOND, 2:_FIRST_SINE] = 1
    parts[:, SMOOTH:BEYOND, _FIRST_SINE:] = density * 2 / width[:, None, None]
    return parts, sines


def _tables(
    z: NDArray,
    warped: NDArray,
    usual: tuple[NDArray, NDArray],
    sines: int,
    points: int,
    priors: MechanismPriors,
) -> NDArray:
    """Tabulate `[variables, features, points]`: first the factors of products, then the curves.

    The line extrapolates linearly, while the trend levels off beyond the data. Two hinge functions let the
    slope change there, so that the variance grows with the distance from the data.
    """
    before, after = np.maximum(usual[0][:, None] - z, 0), np.maximum(z - usual[1][:, None], 0)
    trend, hump = z + (1 - priors.trend_persistence) * (before - after), np.exp(warped**2 / -3)
    factors, lines = ((z + trend) / 2, 3 * hump, 2 * warped * hump), (z, trend, before, after)
    tables = np.zeros((len(z), _FACTORS + _FIRST_SINE + sines, points))
    tables[:, : _FACTORS + _FIRST_SINE, :_GRID] = np.array([*factors, *lines]).swapaxes(0, 1)
    tables[:, _FACTORS + _FIRST_SINE :, :_GRID] = _SINES[:sines]
    return tables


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
