"""The variables that a mechanism may depend on, as coordinates and features.

A mechanism is a sum of one effect for each parent, plus a squared-exponential process on all of them
together. An effect is a line plus a curve, each a weighted sum of features; the joint process works on
coordinates.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

# A curve is a stationary process with this spectrum, on a value whose standard deviation is 1.
_FREQUENCIES = 0.9 * np.array([1, 2, 3, 4, 6])[:, None]
_AMPLITUDES = np.sqrt([0.4, 0.33, 0.17, 0.07, 0.03])[:, None]
_UNIFORM_SPAN = 12**0.5  # A NumPy scalar would widen every feature to float64, whose sines are far slower.
_ROWS_FOR_OWN_SCALE = 8


@dataclass(frozen=True, eq=False)
class Regressor:
    kind: Literal["number", "label", "time"]
    size: int = 0  # how many labels, or terms of the Karhunen-Loève expansion of a random walk in time
    centre: float = 0.0
    scale: float = 1.0
    low: float = -np.inf  # the ends of the data, in units of `scale`
    high: float = np.inf

    def beyond(self, values: NDArray) -> NDArray:
        """How far each value lies outside the data, in units of `scale`."""
        u = (values - self.centre) / self.scale
        return u - np.minimum(np.maximum(u, self.low), self.high)

    @property
    def coordinates(self) -> int:
        return {"number": 1, "label": self.size, "time": 0}[self.kind]

    @property
    def features(self) -> int:
        return {"number": 1 + 2 * len(_FREQUENCIES), "label": self.size, "time": 1 + self.size}[self.kind]

    def expand(self, values: NDArray) -> tuple[NDArray, NDArray]:
        """Coordinates and features `[..., count, points]` of `values` `[..., points]`.

        The features are the line and then the curve, which both have a variance of about 1. Distances beyond
        the data are compressed.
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
        u = inside + 2 * np.tanh((u - inside) / 2)
        angles, amplitudes = u * _FREQUENCIES.astype(dtype), _AMPLITUDES.astype(dtype)
        return u, np.concatenate([u, amplitudes * np.cos(angles), amplitudes * np.sin(angles)], -2)

    def grams(self, values: NDArray) -> NDArray:
        """`[3, rows, rows]`: the covariances of the line and of the curve, and the squared distances."""
        if self.kind == "label":
            same = 1.0 * (values[:, None] == values)
            return np.array([same, same, 2 - 2 * same])
        coordinates, features = self.expand(values)
        line, curve, u = features[:1], features[1:], coordinates.sum(0)
        return np.array([line.T @ line, curve.T @ curve, (u[:, None] - u) ** 2])

    def variances(self, line: NDArray, curve: NDArray) -> NDArray:
        """`[samples, features]`, from the line's and the curve's `[samples]`. A label gets their sum."""
        variances = np.repeat((line + curve if self.kind == "label" else curve)[:, None], self.features, 1)
        variances[:, 0] = variances[:, 0] if self.kind == "label" else line
        return variances

    def attenuation(self, noise: NDArray) -> NDArray:
        """`[samples, features]`: what is left of a number's features when averaged over Gaussian `noise`."""
        return np.exp(noise[:, None] * np.concatenate([[[0]], _FREQUENCIES, _FREQUENCIES]).T ** 2 / -2)


def numeric(values: NDArray, reach: tuple[float, float] | None = None) -> Regressor:
    """Scaled by its own values, so that a knob's range has no say; by its `reach` while those are too few."""
    count = len(values)
    least, most = (float(values.min()), float(values.max())) if count else (0.0, 0.0)
    if reach and (count < _ROWS_FOR_OWN_SCALE or most - least <= 1e-12 * (reach[1] - reach[0])):
        least, most = min(float(reach[0]), least), max(float(reach[1]), most)
    elif count > 1:  # As far as more rows of the same kind would go.
        least, most = least - (most - least) / count, most + (most - least) / count
    centre, scale = (least + most) / 2, (most - least) / _UNIFORM_SPAN or 1.0
    return Regressor("number", 0, centre, scale, (least - centre) / scale, (most - centre) / scale)
