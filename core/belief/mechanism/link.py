"""Link functions, as in a generalised additive model: the scale on which a variable's causes add up."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from core.arrays import skewness, subsample
from core.belief.curves import bounded as squashed
from core.belief.curves import terms
from core.belief.data import Data
from core.belief.support import Support

_LOG_ROWS = 50  # the fewest rows on which a log link is chosen
_INEXACT_LOG_ROWS = 15  # the same where no bounded link can stand in for it
_LOG_EVIDENCE = 5.0  # the log likelihood ratio that it needs
_SAMPLE_ROWS = 2000  # the most on which a link is chosen
_STEEPEST = 3.0  # log odds for each unit of the predictor
LEAST_VARIANCE = 0.02  # a floor on the variance function, which is 0 at a bound
_PILED_ROWS = 3  # this many values exactly at a bound show that it cuts them off
_KNEE_PER_NOISE = 0.58  # makes the softplus match the mean of Gaussian noise that is cut off: 0.4 / log 2


class LinkFunction(NamedTuple):
    """A map between the additive predictor v and standardised values, through u = centre + spread * v.

    - Without a `spread` it is the identity.
    - Without a `knee` a value is floor + exp(u), and the noise adds to v. That suits a variable that piles up
      against a floor with a long tail above, as concentrations and latencies do.
    - With one, the expected value is floor + knee * (softplus(u) - softplus(u - width)), and the noise
      shrinks towards the bounds. That is close to logistic for a width of 1, and straight far from a single
      bound. A negative knee makes `floor` an upper bound.
    - If it is also `cut_off`, the bounds merely clip a value with even noise, as in a Tobit model. The knee
      is then about as wide as that noise, which shrinks only within it.
    """

    floor: float = 0.0
    centre: float = 0.0
    spread: float = 0.0
    ceiling: float = 0.0  # the u of the largest value, past which the exponential gives way to a logarithm
    knee: float = 0.0
    width: float = np.inf
    cut_off: bool = False

    def __call__(self, z: NDArray) -> NDArray:
        """Map standardised values to the predictor's scale. This is only for a link without a knee."""
        return (np.log(z - self.floor) - self.centre) / self.spread if self.spread else z

    @property
    def ends(self) -> tuple[float, float]:
        """The lowest and the highest value that the link can give."""
        if not self.knee:
            return self.floor if self.spread else -np.inf, np.inf
        other = self.floor + self.knee * self.width
        return min(self.floor, other), max(self.floor, other)

    def value(self, predictor: NDArray) -> NDArray:
        """Invert the log link. Growth slows past the largest value seen, so that effects do not explode."""
        u = self.centre + self.spread * predictor
        return self.floor + np.exp(np.minimum(u, self.ceiling)) * (
            1 + np.log1p(np.maximum(u - self.ceiling, 0))
        )

    def mean(self, predictor: NDArray) -> NDArray:
        """Return the expected value, for a link with a knee."""
        u = self.centre + self.spread * predictor
        return self.floor + self.knee * (np.logaddexp(0, u) - np.logaddexp(0, u - self.width))

    def slope(self, predictor: NDArray) -> NDArray:
        """Return the derivative of `mean` with respect to the predictor."""
        u = self.centre + self.spread * predictor
        return self.knee * self.spread * np.maximum(expit(u) - expit(u - self.width), 1e-9)

    def variance(self, mean: NDArray) -> NDArray:
        """Return the factor from the variance of the noise in the fit to that of a value near `mean`.

        With a knee it is binomial between two bounds and Poisson beside one, and 1 at a predictor of 0.
        """
        if not self.knee:
            return (self.spread * (mean - self.floor)) ** 2 if self.spread else np.ones_like(mean)

        def shape(value: NDArray) -> NDArray:
            place = (value - self.floor) / self.knee
            if self.cut_off:  # This is the slope of the link.
                return np.expm1(-place) * np.expm1(place - self.width)
            return place * (1 - place / self.width)

        return np.maximum(shape(mean) / shape(self.mean(np.zeros(()))), LEAST_VARIANCE)

    def scores(self, cuts: NDArray, mean: NDArray, variance: NDArray) -> NDArray:
        """Return the normal scores of `cuts` in the distribution of a value with this mean and variance.

        That is Gaussian for the identity, log-normal under a log link, and a clipped Gaussian if it is
        `cut_off`. Beside one bound it is a gamma distribution, by the cube root of Wilson and Hilferty, and
        between two a beta distribution, by the arcsine root.
        """
        if not self.spread:
            return (cuts - mean) / np.sqrt(variance)
        unit = self.knee or 1.0
        cut, place = (cuts - self.floor) / unit, ((mean - self.floor) / unit).clip(1e-9, self.width - 1e-9)
        spread = variance / unit**2
        if not self.knee:
            spread = np.log1p(spread / place**2)
            return (np.log(np.maximum(cut, 1e-300) / place) + spread / 2) / np.sqrt(spread)
        if self.cut_off:
            latent = place + np.log(np.expm1(-place) / np.expm1(place - self.width))
            scores = (cut - latent) / np.sqrt(spread / self.variance(mean) / abs(self.slope(np.zeros(()))))
        elif np.isinf(self.width):
            spread = spread / (3 * place) ** 2
            scores = (np.cbrt(cut / place) - 1 + spread) / np.sqrt(spread)
        else:
            angles = [np.arcsin(np.sqrt(np.clip(each / self.width, 0, 1))) for each in (cut, place)]
            scores = 2 * (angles[0] - angles[1]) / np.sqrt(spread / place / (self.width - place))
        return np.sign(unit) * scores


def is_exact(data: Data, variable: int) -> bool:
    """Say whether none of a variable's values is censored or has a stated error."""
    return not (data.errors[:, variable].any() or data.sides[:, variable].any())


def choose_link(data: Data, child: int, drawn: NDArray, bounded: bool) -> LinkFunction:
    """Choose the identity, a log link or, if it may be `bounded`, a link that keeps within the support.

    `drawn` `[graphs, variables]` marks its regressors. A bounded link fixes how the noise varies, so it is
    not for a variable with stated errors or censored values.
    """
    observational = np.sort(data.z[subsample(data.observational[child], _SAMPLE_ROWS), child])
    if not len(observational):
        return LinkFunction()
    support, ends, column = data.supports[child], data.limits(child), data.z[:, child]
    # Values that pile up at a limit of detection show no floor there.
    censored = data.sides[:, child].any()
    link = LinkFunction() if censored else _skewed_link(observational, column.min(), column.max())
    regressors = np.flatnonzero(drawn.mean(0) >= 0.5)
    # A curved effect skews the values too, and then the noise is even on their own scale.
    if link.spread and _log_fit(data, child, regressors, link.floor)[1] < -_LOG_EVIDENCE:
        link = LinkFunction()
    # Effects that multiply are evidence of a floor at 0, however far the values keep from it.
    floor = -data.centre[child] / data.scale[child] if support.kind == "positive" else ends[0]
    if not link.spread and not support.discrete and column.min() > floor > -np.inf:
        logged, evidence = _log_fit(data, child, regressors, floor)
        link = logged if evidence >= _LOG_EVIDENCE else link
    log_will_do = link.spread and not support.discrete and np.isinf(support.high)
    if bounded and not log_will_do and is_exact(data, child) and _near_bound(observational, support, ends):
        noise = _noise_within(data, child, regressors) if support.kind == "bounded" else None
        return _bounded_link(observational, ends) if noise is None else _cut_link(observational, ends, noise)
    return link


def _log_fit(data: Data, child: int, regressors: NDArray, floor: float) -> tuple[LinkFunction, float]:
    """Return a log link, and the log likelihood ratio of a regression under it (Box and Cox 1964)."""
    rows = _plain_rows(data, child)
    values = data.z[rows, child]
    if len(rows) < (_LOG_ROWS if is_exact(data, child) else _INEXACT_LOG_ROWS) or np.ptp(values) == 0:
        return LinkFunction(), 0.0
    logs = np.log(values - floor)
    # Dividing by the geometric mean slope of the logarithm takes the place of a Jacobian.
    responses = np.array([values, (logs - logs.mean()) * np.exp(logs.mean())])
    (plain, logged), _ = _misfits(data, rows, regressors, responses)
    link = LinkFunction(floor, logs.mean(), logs.std(), np.log(data.z[:, child].max() - floor))
    return link, len(rows) / 2 * np.log(plain / logged)


def _plain_rows(data: Data, child: int) -> NDArray:
    """Return a sample of the observations in which `child` was measured, and not censored."""
    rows = np.intersect1d(data.observational[child], data.usable(child), assume_unique=True)
    rows = subsample(rows, _SAMPLE_ROWS)
    return rows[data.sides[rows, child] == 0]


def _misfits(data: Data, rows: NDArray, regressors: NDArray, responses: NDArray) -> tuple[NDArray, int]:
    """Regress `responses` on curves of the numeric regressors. Return their misfits, and the features used.

    Products enter too where there are rows enough, since a mechanism can have them under any link.
    """
    z = data.z[np.ix_(rows, regressors[data.levels[regressors] == 0])].T
    design = np.vstack([np.ones(len(rows)), *terms(z, 4)])
    if len(rows) > 2 * len(design) + len(z) * (len(z) - 1):
        design = np.vstack([design, *(first * second for first, second in combinations(squashed(z), 2))])
    weights = np.linalg.solve(design @ design.T + 1e-3 * np.eye(len(design)), design @ responses.T)
    return ((responses - weights.T @ design) ** 2).sum(1) + 1e-4 * len(rows), len(design)


def _noise_within(data: Data, child: int, regressors: NDArray) -> float | None:
    """Estimate the noise of the values between the bounds, if others pile up at one and they are enough."""
    column, rows = data.z[:, child], _plain_rows(data, child)
    low, high = data.limits(child)
    if np.isin(column[data.usable(child)], (low, high)).sum() < _PILED_ROWS:
        return None
    rows = rows[(low < column[rows]) & (column[rows] < high)]
    (misfit,), features = _misfits(data, rows, regressors, column[None, rows])
    return float(np.sqrt(misfit / (len(rows) - features))) if len(rows) > 2 * features else None


def _cut_link(observational: NDArray, ends: tuple[float, float], noise: float) -> LinkFunction:
    """Return a `cut_off` link with a slope of 1 within `ends`, whose predictor is 0 at the mean."""
    (low, high), knee = ends, _KNEE_PER_NOISE * noise
    floor, side = (low, 1) if np.isfinite(low) else (high, -1)
    place, width = side * (observational.clip(*ends).mean() - floor) / knee, (high - low) / knee
    centre = place + np.log(np.expm1(-place) / np.expm1(place - width))
    return LinkFunction(floor, centre, 1 / knee, knee=side * knee, width=width, cut_off=True)


def _skewed_link(observational: NDArray, least: float, most: float) -> LinkFunction:
    """Return a log link if it makes strongly skewed, sorted values fairly symmetric, else the identity."""
    middle = observational[len(observational) // 2]
    piled = (
        observational[len(observational) // 10] - least
        <= 0.6 * (middle - least)
        <= 0.3 * (observational[-1] - middle)
    )
    if (
        len(observational) < _LOG_ROWS
        or middle == observational[0]
        or not piled
        or skewness(observational) < 2
    ):
        return LinkFunction()
    floor = least - 0.03 * (middle - least)
    logs = np.log(observational - floor)
    if abs(skewness(logs)) > 1:
        return LinkFunction()
    return LinkFunction(floor, logs.mean(), logs.std(), np.log(most - floor))


def _near_bound(observational: NDArray, support: Support, ends: tuple[float, float]) -> bool:
    """Say whether the sorted values lie close enough to a bound to need a bounded link."""
    if len(observational) < 8:
        return False
    low, high = observational[np.array([1, 9]) * len(observational) // 10]
    return bool(support.discrete or min(low - ends[0], ends[1] - high) <= (high - low) / 3)


def _bounded_link(observational: NDArray, ends: tuple[float, float]) -> LinkFunction:
    """Return a link within `ends` under which a predictor of 0 gives the mean, with a slope of about 1."""
    (low, high), rows = ends, len(observational)
    if np.isfinite(high - low):
        share = np.clip((observational.mean() - low) / (high - low), 0.5 / rows, 1 - 0.5 / rows)
        centre = np.log(np.expm1(share) / -np.expm1(share - 1))
        link = LinkFunction(low, centre, 1.0, knee=high - low, width=1.0)
        return link._replace(spread=min(1 / float(link.slope(np.zeros(()))), _STEEPEST))
    floor, side = (low, 1) if np.isfinite(low) else (high, -1)
    knee = max(side * (observational.mean() - floor), 0.5 / rows)
    return LinkFunction(floor, np.log(np.e - 1), 1 / (knee * (1 - 1 / np.e)), knee=side * knee)
