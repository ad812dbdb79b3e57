"""The kernel of a mechanism in each posterior sample, evaluated for all samples by a few matrix products.

A mechanism is a level, plus one main effect for each parent, plus a squared-exponential process on all of
them together. A number's main effect is a line plus a curve, each a weighted sum of features, and the joint
process works on its coordinate u. A categorical parent has correlations G between its labels instead:

    k(x, x') = sum_f variance_f feature_f(x) feature_f(x') + sum_g variance_g G(l, l')
               + joint * exp(-sum_c rate_c (u_c - u'_c)^2 / 2 - sum_g rate_g (1 - G(l, l')))

Between two labels of a context, all of this is multiplied by their covariance in `Tasks`.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from core.belief.network.hyperparameters import Shares
from core.belief.network.tasks import Tasks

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
    similarity: NDArray | None = None  # [labels, labels] the correlations that their descriptors give

    @property
    def coordinates(self) -> int:
        return int(self.kind == "number")

    @property
    def features(self) -> int:
        return {"number": 3 + 2 * len(_FREQUENCIES), "label": 0, "time": 1 + self.size}[self.kind]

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
        """Return `[3, rows, rows]`: the line's and the curve's covariances, and the squared distances.

        A label's line is what its descriptors account for, and its curve is the rest.
        """
        if self.kind == "label":
            labels, same = label_indices(values), 1.0 * (values[:, None] == values)
            line = same if self.similarity is None else self.similarity[labels[:, None], labels]
            return np.array([line, same, 2 - 2 * line])
        coordinates, features = self.expand(values)
        line, curve, u = features[:1], features[1:], coordinates.sum(0)
        return np.array([line.T @ line, curve.T @ curve, (u[:, None] - u) ** 2])

    def variances(self, line: NDArray, curve: NDArray, beyond: float) -> NDArray:
        """Spread the variances of a main effect's parts over `[samples, features]`."""
        variances = np.repeat(curve[:, None], self.features, 1)
        variances[:, :1] = line[:, None]
        if self.kind == "number":
            variances[:, -2:] = beyond
        return variances

    def attenuation(self, noise: NDArray) -> NDArray:
        """Return the factors `[samples, features]` by which Gaussian input `noise` shrinks the features."""
        return np.exp(
            noise[:, None] * np.concatenate([[[0]], _FREQUENCIES, _FREQUENCIES, [[0], [0]]]).T ** 2 / -2
        )


def label_indices(labels: NDArray) -> NDArray:
    return np.rint(labels).astype(np.intp)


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

    `powers` start with 1, then hold each coordinate and its square. `labels` holds those of each categorical
    regressor, as `[1, points]` if all the samples share them.
    """

    def __init__(self, regressors: Sequence[Regressor], samples: int, points: int, dtype: DTypeLike) -> None:
        self._regressors = regressors
        self._features, self._coordinates = _layout(regressors)
        self.features = np.zeros((samples, self._features[-1], points), dtype)
        self.powers = np.zeros((samples, 1 + 2 * self._coordinates[-1], points), dtype)
        self.powers[:, 0] = 1
        self.labels: dict[int, NDArray] = {}

    def put(self, at: int, values: NDArray) -> None:
        """Fill in regressor number `at`, from `values` that are `[points]` or `[samples, points]`."""
        if self._regressors[at].kind == "label":
            self.labels[at] = label_indices(values) + np.zeros((1, self.powers.shape[2]), np.intp)
            return
        coordinates, features = self._regressors[at].expand(values.astype(self.features.dtype))
        self.features[:, self._features[at] : self._features[at + 1]] = features
        first, end = 1 + 2 * self._coordinates[at], 1 + 2 * self._coordinates[at + 1]
        self.powers[:, first:end:2], self.powers[:, first + 1 : end : 2] = coordinates, coordinates**2

    def take(self, samples: slice) -> "Design":
        part = copy(self)
        part.features, part.powers = self.features[samples], self.powers[samples]
        part.labels = {at: own[samples] for at, own in self.labels.items()}
        return part


def _layout(regressors: Sequence[Regressor]) -> tuple[list[int], list[int]]:
    """Return the offsets of each regressor's features and of its coordinates, with the totals last."""
    features, coordinates = [0], [0]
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


class LabelCovariance(NamedTuple):
    """The correlations G between the labels of regressor number `at`."""

    at: int
    table: NDArray | None  # [labels, labels]; None if each label is unlike all the others

    def between(self, anchors: Design, points: Design) -> NDArray:
        first, second = _pairs(self.at, anchors, points)
        return first == second if self.table is None else self.table[first, second]


def _pairs(at: int, anchors: Design, points: Design) -> tuple[NDArray, NDArray]:
    """Return a regressor's labels, shaped to broadcast to `[samples, anchors, points]`."""
    return anchors.labels[at][..., None], points.labels[at][:, None]


def _mixed(weights: NDArray, parts: Sequence[NDArray], dtype: DTypeLike) -> NDArray:
    """Sum the `parts`, each `[1 or samples, ...]`, with the weights `[..., samples, parts]`."""
    stacked, weights = np.stack(np.broadcast_arrays(*parts), 1, dtype=dtype), weights.astype(dtype)
    flat = stacked.reshape(len(stacked), len(parts), stacked[0, 0].size)
    sums = weights @ flat[0] if len(flat) == 1 else weights[..., None, :] @ flat
    return sums.reshape(*weights.shape[:-1], *stacked.shape[2:])


class Cross(NamedTuple):
    """The covariance with fixed anchor points, as weights `[samples, anchors, ...]` on a design's rows."""

    kernel: "Kernel"
    anchors: Design
    features: NDArray
    powers: NDArray  # which give the logarithm of the joint process's part
    places: tuple[NDArray, NDArray, NDArray]  # the features, the powers and the label covariances in use

    def __call__(self, points: Design) -> NDArray:
        """Return the covariances `[samples, anchors, points]`."""
        kernel, effects = self.kernel, 0.0
        total = self.powers @ points.powers.take(self.places[1], 1)
        if len(used := self.places[2]):
            terms, weights = [kernel.labels[at] for at in used.tolist()], kernel.label_weights[..., used]
            effects, overlaps = _mixed(
                weights, [term.between(self.anchors, points) for term in terms], total.dtype
            )
            total += overlaps
        np.exp(np.maximum(total, -40, out=total), total)
        total += effects
        if len(self.places[0]):
            total += self.features @ points.features.take(self.places[0], 1)
        return kernel.with_levels(total, [_pairs(tasks.at, self.anchors, points) for tasks in kernel.tasks])

    def take(self, samples: slice) -> "Cross":
        kernel = self.kernel.take(samples)
        return self._replace(kernel=kernel, features=self.features[samples], powers=self.powers[samples])

    def astype(self, dtype: DTypeLike) -> "Cross":
        return self._replace(features=self.features.astype(dtype, "C"), powers=self.powers.astype(dtype, "C"))


@dataclass(frozen=True, eq=False)
class Kernel:
    """The kernel of the module's formula, in each posterior sample."""

    level: NDArray  # [samples] the variance of the constant
    variances: NDArray  # [samples, features]
    rates: NDArray  # [samples, coordinates]
    joint: NDArray  # [samples]
    labels: tuple[LabelCovariance, ...]
    label_weights: NDArray  # [2, samples, labels] each one's variance, and its rate
    tasks: tuple[Tasks, ...]
    separate: NDArray  # [samples, tasks] whether each context is a parent
    scale: NDArray  # [samples] the factor that the variances above include, and those of `tasks` do not

    @cached_property
    def _used(self) -> tuple[NDArray, NDArray, NDArray]:
        """The features, coordinates and label covariances in use. Most regressors are never parents."""
        marks = self.variances.any(0), self.rates.any(0), self.label_weights.any((0, 1))
        return np.flatnonzero(marks[0]), np.flatnonzero(marks[1]), np.flatnonzero(marks[2])

    def against(self, anchors: Design) -> Cross:
        """Precompute the covariance with `anchors` as a function of other points."""
        used, coordinates, labels = self._used
        used = used[anchors.features[:, used].any((0, 2))]
        rates, u = self.rates[:, None, coordinates], anchors.powers[:, 1 + 2 * coordinates].swapaxes(1, 2)
        powers = np.empty((len(rates), u.shape[1], 1 + 2 * len(coordinates)))
        powers[..., 0] = np.log(self.joint + 1e-30)[:, None] - np.vecdot(rates, u * u) / 2
        powers[..., 1::2], powers[..., 2::2] = rates * u, rates / -2
        powers[..., 0] -= self.label_weights[1].sum(1, keepdims=True)
        features = anchors.features.take(used, 1).swapaxes(1, 2) * self.variances.take(used, 1)[:, None]
        return Cross(
            self, anchors, features, powers, (used, np.append(0, 2 * coordinates[:, None] + (1, 2)), labels)
        )

    def diagonal(self, points: Design) -> NDArray:
        """Return the prior variances `[samples, points]`."""
        features, dtype = points.features.take(self._used[0], 1), points.features.dtype
        total = self.variances[:, None, self._used[0]].astype(dtype) @ (features * features)
        total += (self.joint + self.label_weights[0].sum(1)).astype(dtype)[:, None, None]
        pairs = [(points.labels[tasks.at][:, None],) * 2 for tasks in self.tasks]
        return self.with_levels(total, pairs)[:, 0]

    def with_levels(self, effects: NDArray, pairs: Sequence[tuple[NDArray, ...]]) -> NDArray:
        """Turn the covariances of the `effects` into the kernel's, in place, given each context's labels."""
        dtype, on = effects.dtype, self.separate.T[..., None, None]
        for tasks, pair, parent in zip(self.tasks, pairs, on, strict=True):
            np.multiply(effects, tasks.covariance(*pair).astype(dtype), effects, where=parent.all() or parent)
        for tasks, pair, parent in zip(self.tasks, pairs, on, strict=True):
            effects += (parent * self.scale[:, None, None]).astype(dtype) * tasks.levels(*pair).astype(dtype)
        effects += self.level.astype(dtype)[:, None, None]
        return effects

    def take(self, samples: slice | NDArray) -> "Kernel":
        names = ("level", "variances", "rates", "joint", "separate", "scale")
        parts = {name: getattr(self, name)[samples] for name in names}
        tasks = tuple(one.take(samples) for one in self.tasks)
        return replace(self, label_weights=self.label_weights[:, samples], tasks=tasks, **parts)

    def scaled(self, factors: NDArray) -> "Kernel":
        return replace(
            self,
            level=self.level * factors,
            variances=self.variances * factors[:, None],
            joint=self.joint * factors,
            label_weights=np.array([self.label_weights[0] * factors[:, None], self.label_weights[1]]),
            scale=self.scale * factors,
        )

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
        joint = self.joint / np.sqrt(widening.prod(1))
        return replace(self, variances=variances, rates=self.rates / widening, joint=joint)


def kernel_of(
    shares: Shares,
    regressors: Sequence[Regressor],
    level: NDArray,
    beyond: NDArray,
    tasks: Sequence[Tasks] = (),
) -> Kernel:
    """Build the kernel on `regressors`, which are the first of those in `shares`.

    `level` `[samples]` is the variance of the constant, and `beyond` `[regressors]` that of a change of
    course beyond the data. No row has those features, so they keep their prior, in non-parents too.
    """
    variances, labels, weights = [np.zeros((len(level), 0))], [], []
    for at, regressor in enumerate(regressors):
        line, curve, rate, own = (
            part[:, at] for part in (shares.lines, shares.curves, shares.rates, shares.own)
        )
        variances.append(regressor.variances(line, curve, beyond[at]))
        if regressor.kind != "label":
            continue
        if regressor.similarity is None:
            curve, own = line + curve, np.ones(len(level))
        else:
            labels.append(LabelCovariance(at, regressor.similarity))
            weights.append((line, rate * (1 - own)))
        labels.append(LabelCovariance(at, None))
        weights.append((curve, rate * own))
    return Kernel(
        level=level,
        variances=np.hstack(variances),
        rates=shares.rates[:, [at for at, regressor in enumerate(regressors) if regressor.coordinates]],
        joint=shares.joint,
        labels=tuple(labels),
        label_weights=np.reshape(weights, (len(labels), 2, len(level))).transpose(1, 2, 0),
        tasks=tuple(tasks),
        separate=shares.parents[:, [one.at for one in tasks]],
        scale=np.ones(len(level)),
    )
