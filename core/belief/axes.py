"""Functions of one variable, as tables on a grid that is fine where the data are and coarse far out."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.belief.data import Data, spread_out

GRID = 96
# The parts of a curve, each with its own prior variance.
LINE, TREND, SMOOTH, WAVY, WIGGLY, BEYOND = range(6)
_LENGTHS = {SMOOTH: 2.0, WAVY: 1.0, WIGGLY: 0.5}
# The share of its slope that a curved trend keeps once it has left the data.
_PERSISTENCE = 0.15
_HIGHEST_FREQUENCY = 4.2
_KNEE = 3.0


class Link(NamedTuple):
    """The scale on which a variable's causes add up.

    For one that piles up against a floor with a long tail above, as concentrations and latencies do, it is
    (log(z - floor) - centre) / spread, so that no prediction falls through the floor. Otherwise it is z.
    """

    floor: float = 0.0
    centre: float = 0.0
    spread: float = 0.0  # 0 for no logarithm
    ceiling: float = 0.0  # of log(z - floor), which keeps extrapolation finite

    def __call__(self, z: NDArray) -> NDArray:
        return (np.log(z - self.floor) - self.centre) / self.spread if self.spread else z


def _skewness(values: NDArray) -> float:
    return float(np.mean((values - values.mean()) ** 3) / values.std() ** 3)


def _link(resting: NDArray, column: NDArray) -> Link:
    """A logarithm, if it turns a strongly skewed variable into a fairly symmetric one."""
    least, middle = column.min(initial=resting[0]), resting[len(resting) // 2]
    if len(resting) < 50 or middle == resting[0] or _skewness(resting) < 2:
        return Link()
    floor = least - 0.03 * (middle - least)
    logs = np.log(resting - floor)
    if abs(_skewness(logs)) > 1 or resting[len(resting) // 10] - least > 0.6 * (middle - least):
        return Link()
    return Link(floor, logs.mean(), logs.std(), np.log(column.max() - floor) + 1)


@dataclass(frozen=True, eq=False)
class Axis:
    """For a number, position = offset + gain * asinh((z - middle) / bend). For a label it is the index."""

    middle: float
    bend: float
    offset: float
    gain: float  # 0 for a label
    curves: NDArray  # [grid, features] of a variable's own effect, with mean 0 at rest
    parts: NDArray  # [parts, features] how much of each part's variance goes to each feature
    factors: NDArray  # [grid, features] to be multiplied with another variable's
    resting: NDArray  # sorted values when nothing is set
    link: Link

    def position(self, z: NDArray) -> NDArray:
        if not self.gain:
            return z
        return np.clip(self.offset + self.gain * np.arcsinh((z - self.middle) / self.bend), 0, GRID - 1)


def interpolate(table: NDArray, position: NDArray) -> NDArray:
    below = np.minimum(position.astype(int), len(table) - 2)
    return table[below] + (position - below)[:, None] * (table[below + 1] - table[below])


def axis_of(data: Data, variable: int, reach: tuple[float, ...]) -> Axis:
    """`reach` holds standardised values that must lie on the grid besides the data: a knob's bounds."""
    resting = np.sort(data.z[spread_out(data.resting[variable], 5000), variable])
    resting = resting if len(resting) else np.zeros(1)
    if levels := data.levels[variable]:
        marks = np.eye(max(levels, 2), levels)
        marks -= marks[resting.astype(int)].mean(0)
        parts = np.zeros((BEYOND + 1, levels))
        parts[[LINE, TREND]] = 1
        return Axis(0, 1, 0, 0, marks, parts, marks, resting, Link())

    low, lower, middle, upper, high = resting[
        (np.array([0.02, 0.25, 0.5, 0.75, 0.98]) * len(resting)).astype(int)
    ]
    bend = _KNEE * np.clip((upper - lower) / 1.35 or 1, 0.05, 1)
    column = data.z[:, variable]
    ends = np.array([min(column.min(initial=-1), *reach, -1), max(column.max(initial=1), *reach, 1)])
    first, last = _KNEE * np.arcsinh((ends - middle) / bend) + [-1.5, 1.5]
    warped = np.linspace(first, last, GRID)
    z = middle + bend * np.sinh(warped / _KNEE)

    # Sines weighted by the spectrum of a squared-exponential kernel (Solin and Särkkä 2020).
    width = last - first + 2
    frequencies = np.arange(1, min(int(width * _HIGHEST_FREQUENCY / np.pi), 28) + 1) * np.pi / width
    sines = np.sin((warped[:, None] - first + 1) * frequencies) * np.sqrt(2 / width)
    # A line goes on for ever, but a trend levels off past the data. There the slope may change, so doubt
    # grows with the distance from them.
    before, after = np.maximum(low - z, 0), np.maximum(z - high, 0)
    trend = z + (1 - _PERSISTENCE) * (before - after)
    others = np.stack([z, trend, before, after], 1)
    parts = np.zeros((BEYOND + 1, 4 + len(frequencies)))
    parts[LINE, 0] = parts[TREND, 1] = parts[BEYOND, 2:4] = 1
    for part, length in _LENGTHS.items():
        parts[part, 4:] = np.sqrt(2 * np.pi) * length * np.exp(-((length * frequencies) ** 2) / 2)
    hump = np.exp(-(warped**2) / 3)
    factors = np.stack([(z + trend) / 2, 3 * hump, 2 * warped * hump], 1)

    gain = (GRID - 1) * _KNEE / (last - first)
    at_rest = np.interp(_KNEE * np.arcsinh((resting - middle) / bend), warped, np.arange(GRID))
    curves, factors = (t - interpolate(t, at_rest).mean(0) for t in (np.hstack([others, sines]), factors))
    return Axis(
        middle, bend, -first * gain / _KNEE, gain, curves, parts, factors, resting, _link(resting, column)
    )
