"""The kernel of a mechanism in each posterior sample, evaluated for all samples by a few matrix products.

A mechanism is a sum of one main effect for each parent, plus a squared-exponential process on all of them
together. A main effect is a line plus a curve, each a weighted sum of features. The joint process works on
coordinates u:

    k(x, x') = sum_f variance_f feature_f(x) feature_f(x') + joint * exp(-sum_c rate_c (u_c - u'_c)^2 / 2)

Between two labels of a context, all of this is multiplied by their correlation.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from core.belief.network.hyperparameters import Shares

# A curve is a stationary process with this spectrum, on a value whose standard deviation is 1.
_FREQUENCIES = 0.9 * np.array([1, 2, 3, 4, 6])[:, None]
_AMPLITUDES = np.sqrt([0.4, 0.33, 0.17, 0.07, 0.03])[:, None]
_UNIFORM_SPAN = 12**0.5  # A NumPy scalar would widen every feature to float64, whose sines are far slower.
_ROWS_FOR_OWN_SCALE = 8
_TREND_REACH = 6.0  # standard deviations beyond the data, within which a trend levels off


@dataclass(frozen=True, eq=False)
class Regressor:
    """A variable that a mechanism may depend on, with the map from its values to coordinates and features."""

    kind: Literal["number", "label", "time"]
    size: int = 0  # how many labels, or terms of the Karhunen-Loève expansion of a random walk in time
    centre: float = 0.0
    scale: float = 1.0
    low: float = -np.inf  # the ends of the data, in units of `scale`
    high: float = np.inf
    context: bool = False  # whether it is a categorical context, whose labels are related tasks
    untried: tuple[int, ...] = ()  # the labels of a knob that no row has

    @property
    def coordinates(self) -> int:
        return {"number": 1, "label": self.size, "time": 0}[self.kind]

    @property
    def features(self) -> int:
        return {"number": 3 + 2 * len(_FREQUENCIES), "label": self.size, "time": 1 + self.size}[self.kind]

    def expand(self, values: NDArray) -> tuple[NDArray, NDArray]:
        """Return the coordinates and the features `[..., count, points]` of `values` `[..., points]`.

        The features are those of the line and then the curve, which both have a variance of about 1.
        A number's last two features rise from 0 to 1 beyond either end of the data, where its distances are
        compressed: most for the curve, which would otherwise repeat.
        """
        values, dtype = values[..., None, :], values.dtype
        if self.kind == "label":
            marks = (values == np.arange(self.size)[:, None]).astype(dtype)
            return marks, marks
        if self.kind == "time":
            frequencies = np.pi * np.arange(1, self.size + 1)[:, None]
            walk = np.cos(frequencies * values) / frequencies
            return values[..., :0, :], _UNIFORM_SPAN * np.concatenate([values - 0.5, walk], -2)
        u = (values - self.centre) / self.scale
        inside = np.minimum(np.maximum(u, self.low), self.high)
        beyond = np.tanh((u - inside) / 2)
        u = inside + _TREND_REACH * np.tanh((u - inside) / _TREND_REACH)
        angles, amplitudes = (inside + 2 * beyond) * _FREQUENCIES.astype(dtype), _AMPLITUDES.astype(dtype)
        waves = amplitudes * np.cos(angles), amplitudes * np.sin(angles)
        return u, np.concatenate([u, *waves, np.minimum(beyond, 0), np.maximum(beyond, 0)], -2)

    def grams(self, values: NDArray) -> NDArray:
        """Return `[3, rows, rows]`: the line's and the curve's covariances, and the squared distances."""
        if self.kind == "label":
            same = 1.0 * (values[:, None] == values)
            return np.array([same, same, 2 - 2 * same])
        coordinates, features = self.expand(values)
        line, curve, u = features[:1], features[1:], coordinates.sum(0)
        return np.array([line.T @ line, curve.T @ curve, (u[:, None] - u) ** 2])

    def variances(self, line: NDArray, curve: NDArray, beyond: float) -> NDArray:
        """Spread the variances of a main effect's parts over `[samples, features]`. A label gets one sum."""
        if self.kind == "label":
            return (line + curve)[:, None] + beyond * np.isin(np.arange(self.size), self.untried)
        variances = np.repeat(curve[:, None], self.features, 1)
        variances[:, 0] = line
        if self.kind == "number":
            variances[:, -2:] = beyond
        return variances

    def attenuation(self, noise: NDArray) -> NDArray:
        """Return the factors `[samples, features]` by which Gaussian input `noise` shrinks the features."""
        return np.exp(
            noise[:, None] * np.concatenate([[[0]], _FREQUENCIES, _FREQUENCIES, [[0], [0]]]).T ** 2 / -2
        )


def numeric(values: NDArray, reach: tuple[float, float] | None = None) -> Regressor:
    """Build a numeric regressor, scaled by its own values so that a knob's stated range has no influence.

    While the values are too few, or constant, it is scaled by `reach`.
    """
    count = len(values)
    least, most = (float(values.min()), float(values.max())) if count else (0.0, 0.0)
    if reach and (count < _ROWS_FOR_OWN_SCALE or most - least <= 1e-12 * (reach[1] - reach[0])):
        least, most = min(float(reach[0]), least), max(float(reach[1]), most)
    elif count > 1:  # As far as more rows of the same kind would go.
        least, most = least - (most - least) / count, most + (most - least) / count
    centre, scale = (least + most) / 2, (most - least) / _UNIFORM_SPAN or 1.0
    return Regressor("number", 0, centre, scale, (least - centre) / scale, (most - centre) / scale)


class Design:
    """The features and coordinates of some points, `[samples, ..., points]`, filled regressor by regressor.

    `features` start with the constant. `powers` start with 1, then hold each coordinate and its square.
    """

    def __init__(self, regressors: Sequence[Regressor], samples: int, points: int, dtype: DTypeLike) -> None:
        self._regressors = regressors
        self._features, self._coordinates = _layout(regressors)
        self.features = np.zeros((samples, self._features[-1], points), dtype)
        self.powers = np.zeros((samples, 1 + 2 * self._coordinates[-1], points), dtype)
        self.features[:, 0] = self.powers[:, 0] = 1

    def put(self, at: int, values: NDArray) -> None:
        """Fill in regressor number `at`, from `values` that are `[points]` or `[samples, points]`."""
        coordinates, features = self._regressors[at].expand(values.astype(self.features.dtype))
        self.features[:, self._features[at] : self._features[at + 1]] = features
        first, end = 1 + 2 * self._coordinates[at], 1 + 2 * self._coordinates[at + 1]
        self.powers[:, first:end:2], self.powers[:, first + 1 : end : 2] = coordinates, coordinates**2

    def take(self, samples: slice) -> "Design":
        part = copy(self)
        part.features, part.powers = self.features[samples], self.powers[samples]
        return part


def _layout(regressors: Sequence[Regressor]) -> tuple[list[int], list[int]]:
    """Return the offsets of each regressor's features and of its coordinates, with the totals last."""
    features, coordinates = [1], [0]
    for regressor in regressors:
        features.append(features[-1] + regressor.features)
        coordinates.append(coordinates[-1] + regressor.coordinates)
    return features, coordinates


def design_of(regressors: Sequence[Regressor], values: Sequence[NDArray], rows: NDArray) -> Design:
    """Build the design of some rows of the data, which all samples share."""
    design = Design(regressors, 1, len(rows), np.float64)
    for at, column in enumerate(values[: len(regressors)]):
        design.put(at, column[rows])
    return design


class Cross(NamedTuple):
    """The covariance with fixed anchor points, as weights `[samples, anchors, ...]` on a design's rows."""

    features: NDArray
    powers: NDArray  # which give the logarithm of the joint process's part
    tasks: NDArray  # which give the correlation between contexts; empty if there are none
    places: tuple[NDArray, ...]  # the rows of the design that each of the three uses

    def __call__(self, points: Design) -> NDArray:
        """Return the covariances `[samples, anchors, points]`."""
        total = self.powers @ points.powers.take(self.places[1], 1)
        np.exp(np.maximum(total, -40, out=total), total)
        total += self.features @ points.features.take(self.places[0], 1)
        if len(self.places[2]):
            total *= self.tasks @ points.features.take(self.places[2], 1)
        return total

    def take(self, samples: slice) -> "Cross":
        return Cross(self.features[samples], self.powers[samples], self.tasks[samples], self.places)

    def astype(self, dtype: DTypeLike) -> "Cross":
        features, powers, tasks = (
            part.astype(dtype, "C") for part in (self.features, self.powers, self.tasks)
        )
        return Cross(features, powers, tasks, self.places)


@dataclass(frozen=True, eq=False)
class Kernel:
    """The kernel of the module's formula, in each posterior sample."""

    variances: NDArray  # [samples, features]
    rates: NDArray  # [samples, coordinates]
    joint: NDArray  # [samples]
    # [samples, features] The correlation of two points is this weighted sum of their features' products. Only
    # the constant and the labels of contexts have weights.
    tasks: NDArray

    @cached_property
    def _used(self) -> tuple[NDArray, NDArray]:
        """The features and coordinates that some sample uses. Most regressors are parents in none."""
        return np.flatnonzero(self.variances.any(0)), np.flatnonzero(self.rates.any(0))

    def against(self, anchors: Design) -> Cross:
        """Precompute the covariance with `anchors` as a function of other points."""
        used, coordinates = self._used
        used = used[anchors.features[:, used].any((0, 2))]
        rates, u = self.rates[:, None, coordinates], anchors.powers[:, 1 + 2 * coordinates].swapaxes(1, 2)
        powers = np.empty((len(rates), u.shape[1], 1 + 2 * len(coordinates)))
        powers[..., 0] = np.log(self.joint + 1e-30)[:, None] - np.vecdot(rates, u * u) / 2
        powers[..., 1::2], powers[..., 2::2] = rates * u, rates / -2
        features = anchors.features.take(used, 1).swapaxes(1, 2) * self.variances.take(used, 1)[:, None]
        labels = np.flatnonzero(self.tasks.any(0) & self.tasks[:, 1:].any())
        tasks = anchors.features.take(labels, 1).swapaxes(1, 2) * self.tasks.take(labels, 1)[:, None]
        return Cross(features, powers, tasks, (used, np.append(0, 2 * coordinates[:, None] + (1, 2)), labels))

    def diagonal(self, points: Design) -> NDArray:
        """Return the prior variances `[samples, points]`."""
        features = points.features.take(self._used[0], 1)
        variances = self.variances[:, None, self._used[0]].astype(features.dtype)
        return (variances @ (features * features))[:, 0] + self.joint.astype(features.dtype)[:, None]

    def take(self, samples: slice | NDArray) -> "Kernel":
        return Kernel(self.variances[samples], self.rates[samples], self.joint[samples], self.tasks[samples])

    def scaled(self, factors: NDArray) -> "Kernel":
        return Kernel(self.variances * factors[:, None], self.rates, self.joint * factors, self.tasks)

    def averaged(self, regressors: Sequence[Regressor], noises: Mapping[int, NDArray]) -> "Kernel":
        """Average the kernel over Gaussian noise in x - x', of variance `noises[regressor]` `[samples]`.

        A sinusoid of frequency w shrinks by exp(-v w^2 / 2), and a squared-exponential of rate r becomes one
        of rate r / (1 + r v), times (1 + r v)^-1/2 (Girard et al. 2003).
        """
        variances, widening = self.variances.copy(), np.ones_like(self.rates)
        features, coordinates = _layout(regressors)
        for at, noise in noises.items():
            if coordinates[at] < self.rates.shape[1]:
                variance = noise / regressors[at].scale ** 2
                widening[:, coordinates[at]] += self.rates[:, coordinates[at]] * variance
                variances[:, features[at] : features[at + 1]] *= regressors[at].attenuation(variance)
        return Kernel(variances, self.rates / widening, self.joint / np.sqrt(widening.prod(1)), self.tasks)


def kernel_of(shares: Shares, regressors: Sequence[Regressor], level: NDArray, beyond: NDArray) -> Kernel:
    """Build the kernel on `regressors`, which are the first of those in `shares`.

    `level` `[samples]` is the variance of the constant, and `beyond` `[regressors]` that of a change of
    course beyond the data, or of an untried label's own effect. No row has those features, so they keep their
    prior, in non-parents too.
    """
    variances = [
        r.variances(shares.lines[:, at], shares.curves[:, at], beyond[at]) for at, r in enumerate(regressors)
    ]
    owners = np.arange(len(regressors)).repeat([regressor.coordinates for regressor in regressors])
    lost = shares.tasks[:, : len(regressors)].repeat([regressor.features for regressor in regressors], 1)
    tasks = np.column_stack([1 - shares.tasks.sum(1), lost])
    return Kernel(np.column_stack([level, *variances]), shares.rates[:, owners], shares.joint, tasks)
