"""The basis functions of one standardised variable, from which every curve of the causal model is built.

A value z is squashed into s = z / sqrt(bend^2 + z^2), and the curves are the Chebyshev polynomials T_j(s).
They equal cos(j t) for the angle t = arccos(s), so independent weights with the variances of `curve_shares`
give a squared-exponential Gaussian process in t (Solin and Särkkä 2020). That process is flexible near the
data and ever smoother far from them, and a smaller model simply keeps fewer polynomials.

Everything here runs on NumPy and on JAX.
"""

import math

import numpy as np
from numpy.typing import NDArray

from core.arrays import Array, namespace
from core.priors import MechanismPriors

# The parts of a curve, each with a prior variance of its own.
LINE, TREND, SMOOTH, WAVY, WIGGLY, BEYOND = range(6)
SHORT_BEND = 2.0  # suits a few polynomials; more of them can resolve a wider stretch
# The prior standard deviations of the weights of T_2, T_3 and so on in `terms`, relative to the line's.
_TERM_SDS = (1.2, 0.9, 0.7, 0.5, 0.4)
MOST_TERMS = 1 + len(_TERM_SDS)
# The shares of its variance that a confounded effect gives to each of `shift_features`.
CONFOUNDED_SHARES = np.array([1, 0.15, 0.08, 0.04, 0.02, 0.1, 0.1, 0.1, 0.1])
# The same for an effect that changes only beyond the observations.
BEYOND_SHARES = np.array([0, 0, 0, 0, 0, 0.5, 0.5, 1, 1])


def chebyshev(z: Array, bend: Array, count: int) -> list[Array]:
    """Return T_1 to T_count of the squashed values."""
    squashed = z / namespace(z).sqrt(bend * bend + z * z)
    polynomials = [1.0, squashed]
    for _ in range(count - 1):
        polynomials.append(2 * squashed * polynomials[-1] - polynomials[-2])
    return polynomials[1:]


def terms(z: Array, count: int) -> list[Array]:
    """Return the `count` features on which parent sets are scored: z itself, then scaled T_2, T_3, ..."""
    curves = chebyshev(z, SHORT_BEND, count)[1:]
    return [z, *(sd * curve for sd, curve in zip(_TERM_SDS, curves, strict=False))]


def bounded(z: Array, bound: float = 4.0) -> Array:
    """Squash values smoothly into (-bound, bound), so that extremes do not dominate a product of two."""
    return z / namespace(z).sqrt(1 + z * z / bound**2)


def curve_features(z: Array, outside: tuple[Array, Array], bend: Array, count: int) -> list[Array]:
    """Return the features of a parent's own effect: a line, two hinges, and `count` polynomials.

    `outside` is how far each value lies below and above the observations. The hinges let the slope change
    there, so that the variance grows with the distance from the data.
    """
    return [z, *outside, *chebyshev(z, bend, count)]


def curve_shares(bend: float, count: int, priors: MechanismPriors) -> NDArray:
    """Return `[parts, features]`: the variance that each part of a curve gives to each of `curve_features`.

    The trend is T_1 with a slope of 1 at the centre: a line that levels off.
    """
    lengths = np.array(priors.length_scales)[:, None] / bend
    shares = np.zeros((BEYOND + 1, 3 + count))
    shares[LINE, 0] = shares[BEYOND, 1:3] = 1
    shares[TREND, 3] = bend**2
    spectrum = math.sqrt(2 * math.pi) * lengths * np.exp((lengths * np.arange(1, count + 1)) ** 2 / -2)
    shares[SMOOTH:BEYOND, 3:] = 2 / math.pi * spectrum
    return shares


def term_variances(count: int, part_variances: NDArray, priors: MechanismPriors) -> NDArray:
    """Return the prior variances `[..., count]` of a curve that is cut down to `terms`.

    The line stands in for the trend and for T_1, which it resembles.
    """
    variances = part_variances @ curve_shares(SHORT_BEND, count, priors)
    line = variances[..., :1] + variances[..., 3:4] / SHORT_BEND**2
    return np.concatenate([line, variances[..., 4:] / np.square(_TERM_SDS[: count - 1])], -1)


def product_factors(z: Array) -> list[Array]:
    """Return the functions of a parent that may multiply those of another."""
    _, even, odd = chebyshev(z, SHORT_BEND, 3)
    return [bounded(z), 1.5 * even, 1.2 * odd]


def shift_features(z: Array, outside: tuple[Array, Array]) -> list[Array]:
    """Return the features of the change in a parent's effect when it is set and not merely observed.

    They are a slope, three curves, a level, and on either side a quick and a slow rise beyond the data.
    """
    xp = namespace(z)
    rises = [-xp.expm1(-distance / length) for length in (1.5, 5.0) for distance in outside]
    return [bounded(z, 8.0), *chebyshev(z, SHORT_BEND, 4)[1:], xp.ones_like(z), *rises]
