"""The values that each knob can take, and the couplings between knobs that are copies of one another.

Values are as a history holds them: numbers, or the indices of labels.
"""

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.history import History
from core.problem.parts import Grid, Knob, Tie

# A log's copies are rounded, as 80 °C is to 353 K, so they agree only to about this share of the range.
_AGREEMENT = 0.005


class Axis(NamedTuple):
    """One knob's values: any number from `low` to `high`, unless there are sorted `choices` or a `grid`."""

    low: float
    high: float
    choices: NDArray | None = None
    grid: Grid | None = None

    @property
    def size(self) -> float:
        """The number of values, which is infinite for a continuous knob."""
        if self.choices is not None:
            return len(self.choices)
        return self.grid.last + 1 if self.grid else np.inf

    @property
    def gap(self) -> float:
        """The mean distance between neighbouring values."""
        return (self.high - self.low) / max(self.size - 1, 1)

    def at(self, index: NDArray) -> NDArray:
        """Return the values of a finite axis at these indices, free of floating-point error in the steps."""
        if self.choices is not None:
            return self.choices[index.astype(int)]
        start, step, _ = self.grid or Grid(0, 1, 0)
        decimals = max(-int(Decimal(repr(number)).as_tuple().exponent) for number in (start, step))
        values = start + index * step
        exact = decimals < 23 and max(abs(self.low), abs(self.high)) < 10.0 ** (15 - decimals)
        return (values.round(decimals) if exact else values).clip(self.low, self.high) + 0.0

    def nearest(
        self, numbers: NDArray, least: NDArray | float = -np.inf, most: NDArray | float = np.inf
    ) -> NDArray:
        """Return the nearest values of the axis, between `least` and `most` if possible. NaN stays NaN."""
        if self.choices is not None:
            slack = 1e-9 * (self.high - self.low)
            index = np.searchsorted((self.choices[1:] + self.choices[:-1]) / 2, numbers)
            first = np.searchsorted(self.choices, least - slack)
            last = np.searchsorted(self.choices, most + slack, "right") - 1
        elif self.grid:
            start, step, _ = self.grid
            index = np.rint((numbers - start) / step)
            first, last = np.ceil((least - start) / step - 1e-9), np.floor((most - start) / step + 1e-9)
        else:
            return np.clip(np.clip(numbers, least, most), self.low, self.high)
        return self.at(np.clip(np.clip(index, first, last), 0, self.size - 1)) + 0 * numbers


def axis_of(knob: Knob, history: History) -> Axis:
    if knob.categorical:
        return listing([history.encode(knob.name, choice) for choice in knob.choices])
    if knob.choices:
        return listing(list(map(float, knob.choices)))
    if grid := knob.grid:
        return Axis(grid.start, min(grid.value(grid.last), knob.high), grid=grid)
    return Axis(knob.low, knob.high)


def listing(values: list[float]) -> Axis:
    """Return the axis that has just these values."""
    return Axis(min(values), max(values), np.unique(values))


class Coupling(NamedTuple):
    """A `Tie` between two knobs, by their indices in a point: `driven = offset + slope * driver`."""

    driver: int
    driven: int
    offset: float
    slope: float
    slack: float  # how far the driven knob may miss that, to stay in its range and on its steps

    def implied(self, numbers: NDArray) -> NDArray:
        """Return the values of the driven knob that the driver's values imply."""
        return self.offset + self.slope * numbers[..., self.driver]

    def holds(self, numbers: NDArray) -> NDArray:
        """Mark the rows that keep the coupling. A row that leaves either knob alone keeps it."""
        return ~(np.abs(numbers[:, self.driven] - self.implied(numbers)) > self.slack * (1 + 1e-9))


def couplings_of(
    ties: Sequence[Tie], knobs: Sequence[Knob], axes: Sequence[Axis], bound: NDArray
) -> list[Coupling]:
    """Turn ties into couplings, so that among copies the one with the fewest values drives the others.

    `bound` marks the knobs that a table or a mixture decides. They are never driven.
    """
    couplings, names = [], [knob.name for knob in knobs]
    for leader in dict.fromkeys(tie.leader for tie in ties):
        lines = {names.index(leader): (0.0, 1.0)}
        lines |= {names.index(tie.follower): (tie.offset, tie.slope) for tie in ties if tie.leader == leader}
        driver = min(lines, key=lambda at: (not bound[at], axes[at].size))
        start, rate = lines.pop(driver)
        couplings += [
            Coupling(driver, at, offset - slope * start / rate, slope / rate, _slack(knobs[at]))
            for at, (offset, slope) in lines.items()
            if not bound[at]
        ]
    return couplings


def _slack(knob: Knob) -> float:
    return max(_AGREEMENT * (knob.high - knob.low or abs(knob.low)), 0.5 * knob.integer)


def narrowed(axes: Sequence[Axis], couplings: Sequence[Coupling]) -> tuple[Axis, ...]:
    """Return the axes, with each continuous driver restricted to where its copies are within their ranges."""
    axes = list(axes)
    for driver, driven, offset, slope, _ in couplings:
        ends = sorted(float(f"{(end - offset) / slope:.12g}") for end in axes[driven][:2])
        low, high = max(axes[driver].low, ends[0]), min(axes[driver].high, ends[1])
        if np.isinf(axes[driver].size) and low <= high:
            axes[driver] = Axis(low, high)
    return tuple(axes)
