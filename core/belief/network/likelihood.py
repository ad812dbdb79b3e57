"""Likelihoods other than even Gaussian noise: one-sided observations, and noise that varies with a knob.

A binary outcome, a value at a bound and one beyond detection say only on which side of a threshold the latent
value plus its noise lies. Expectation propagation replaces each such row by a Gaussian *site*, on which a
Gaussian process can be conditioned as on any other row.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from core.belief.linalg import inverse_mills_ratio
from core.belief.network.kernel import Regressor
from core.priors import NetworkPriors

_SWEEPS, _DAMPING = 8, 0.7  # of expectation propagation
_SLOPES = np.linspace(-2.5, 2.5, 21)  # of the log variance, for each standard deviation of a knob
_LEVELS = np.linspace(-4, 1, 11)  # of the log variance, relative to the even noise
_FREEDOM = 6  # Residuals are judged as Student's t, so that one stray row cannot make a trend.


class Sites(NamedTuple):
    """Gaussian observations of a latent function, `[samples, rows]`."""

    responses: NDArray
    variances: NDArray


class Censoring(NamedTuple):
    """Which of a variable's values `[rows]` are known only to lie beyond a threshold."""

    sides: NDArray  # -1 where the value lies at or below its threshold, 1 at or above, and 0 if it is exact
    thresholds: NDArray


def one_sided_sites(rows: Sites, sides: NDArray, cavities: Callable[[Sites], Sites]) -> Sites:
    """Replace the one-sided observations among `rows` by Gaussian ones, by expectation propagation.

    `sides` `[rows]` is 1 where the noisy value lies above the row's response, -1 where it lies below, and 0
    where it equals it. `cavities` gives each row's latent mean and variance given all the other sites. The
    updates are those of Rasmussen and Williams (2006), made for all the rows at once.
    """
    thresholds, noise = rows
    precision = np.full(thresholds.shape, 0.3)
    shifted = precision * (thresholds + 1.5 * sides)

    def sites() -> Sites:
        return Sites(np.where(sides, shifted / precision, thresholds), np.where(sides, 1 / precision, noise))

    for _ in range(_SWEEPS):
        cavity, variance = cavities(sites())
        total = noise + variance
        margin = sides * (cavity - thresholds) / np.sqrt(total)
        hazard = inverse_mills_ratio(margin)
        slope, curvature = sides * hazard / np.sqrt(total), (hazard * (margin + hazard)).clip(0, 1) / total
        matched = np.maximum(curvature / (1 - variance * curvature), 1e-4)
        precision += _DAMPING * (matched - precision)
        shifted += _DAMPING * (matched * cavity + slope * (1 + variance * matched) - shifted)
    return sites()


class NoiseTrend(NamedTuple):
    """A noise variance whose logarithm is linear in one knob, and level beyond the data."""

    at: int  # the knob's index among the regressors
    regressor: Regressor
    slope: float
    offset: float = 0.0

    def ratios(self, values: NDArray) -> NDArray:
        """Return the variance at the knob's standardised `values`, as a multiple of the rows' mean."""
        knob = self.regressor
        u = np.clip((values - knob.centre) / knob.scale, knob.low, knob.high)
        return np.exp(self.slope * u - self.offset)


def noise_trend(
    residuals: Sites, knobs: dict[int, tuple[Regressor, NDArray]], priors: NetworkPriors
) -> NoiseTrend | None:
    """Return the likeliest trend of the noise, or None if even noise is more probable.

    `residuals` `[rows]` are the errors of held-out forecasts and those forecasts' own variances, in units of
    the noise. `knobs` holds the regressor and the rows' values of each candidate.
    """
    log_prior = -((_SLOPES / priors.noise_slope_sd) ** 2) / 2
    log_prior -= logsumexp(log_prior)
    found = []
    for at, (regressor, values) in knobs.items():
        u = np.log(NoiseTrend(at, regressor, 1.0).ratios(values))
        total = residuals.variances + np.exp(_SLOPES[:, None, None] * u + _LEVELS[:, None])
        misfit = (_FREEDOM + 1) * np.log1p(residuals.responses**2 / total / _FREEDOM)
        evidence = np.logaddexp.reduce(-(np.log(total) + misfit).sum(2) / 2, 1)
        weights = evidence - evidence[len(_SLOPES) // 2] + log_prior
        log_factor = np.logaddexp.reduce(weights)
        slope = float(np.exp(weights - log_factor) @ _SLOPES)
        found.append((log_factor, NoiseTrend(at, regressor, slope, float(np.log(np.exp(slope * u).mean())))))
    log_factor, trend = max(found, key=lambda each: each[0])
    chance = priors.uneven_noise_probability
    return trend if log_factor + np.log(chance / len(knobs) / (1 - chance)) > 0 else None
