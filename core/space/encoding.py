"""Convert between settings in the user's units and points, the arrays that the search and model use.

Points are `[count, knobs]` positions. A position runs from 0 to 1 along a numeric knob's range on its scale,
is the index of a label in the history's levels, and is NaN for a knob that is not set.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from pyrsistent import PMap, pmap

from core.errors import InputError
from core.history import History
from core.problem import Knob, Problem, Setting, Value


def on_scale(knob: Knob, numbers: NDArray) -> NDArray:
    """Return the logarithms of a log-scale knob's values, and any other knob's values as they are."""
    if knob.scale != "log":
        return numbers
    if (numbers <= 0).any():
        raise InputError(
            f"Knob {knob.name!r} has a log scale, so it cannot be {np.nanmin(numbers):g}. Correct that "
            'value, or give the knob `scale = "linear"`.'
        )
    return np.log(numbers)


@dataclass(frozen=True, eq=False)
class Encoding:
    """The mapping between settings and points for one problem and one history's columns and labels."""

    problem: Problem
    history: History

    @cached_property
    def knobs(self) -> tuple[Knob, ...]:
        """The knobs in the order of the history's columns, so that a problem file's order changes nothing."""
        return tuple(
            self.problem.knob(name) for name in self.history.names if name in self.problem.knob_names
        )

    @cached_property
    def labelled(self) -> NDArray:
        """True for the categorical knobs."""
        return np.array([knob.categorical for knob in self.knobs])

    @cached_property
    def logged(self) -> NDArray:
        """True for the knobs on a log scale."""
        return np.array([knob.scale == "log" for knob in self.knobs])

    @cached_property
    def origin(self) -> NDArray:
        """The value at position 0, on each knob's scale."""
        return np.array([0.0 if k.categorical else on_scale(k, np.array(k.low)) for k in self.knobs], float)

    @cached_property
    def span(self) -> NDArray:
        """The distance from position 0 to position 1, on each knob's scale."""
        ends = np.array([1.0 if k.categorical else on_scale(k, np.array(k.high)) for k in self.knobs], float)
        return np.where(ends > self.origin, ends - self.origin, 1.0)

    def positions(self, numbers: NDArray, knobs: int | slice | NDArray = slice(None)) -> NDArray:
        """Convert values as a history holds them to positions. The last axis runs over `knobs`."""
        scaled = np.log(numbers, out=np.array(numbers, float), where=self.logged[knobs])
        return (scaled - self.origin[knobs]) / self.span[knobs]

    def numbers(self, positions: NDArray, knobs: int | slice | NDArray = slice(None)) -> NDArray:
        """Convert positions back to values as a history holds them."""
        scaled = self.origin[knobs] + positions * self.span[knobs]
        return np.exp(scaled, out=scaled, where=self.logged[knobs])

    def places(self, names: Iterable[str]) -> NDArray:
        """Return the indices of these knobs in a point, in rising order."""
        return np.flatnonzero(np.isin([knob.name for knob in self.knobs], list(names)))

    def encoded(self, settings: Iterable[Setting]) -> NDArray:
        """Convert settings to values `[settings, knobs]` as a history holds them, NaN where not set."""
        names, encode = [knob.name for knob in self.knobs], self.history.encode
        rows = [[encode(n, setting[n]) if n in setting else np.nan for n in names] for setting in settings]
        return np.array(rows, float).reshape(-1, len(names))

    def points(self, settings: Iterable[Setting]) -> NDArray:
        """Convert settings to points. Variables that are not knobs are left out."""
        numbers = self.encoded(settings)
        scaled = np.column_stack([on_scale(knob, numbers[:, at]) for at, knob in enumerate(self.knobs)])
        return (scaled - self.origin) / self.span

    def written(self, numbers: NDArray) -> PMap[str, Value]:
        """Convert one row of values to a setting, with each value of the type that its knob takes."""
        cells = zip(self.knobs, numbers.tolist(), strict=True)
        return pmap(
            {knob.name: self._value(knob, number) for knob, number in cells if not math.isnan(number)}
        )

    def _value(self, knob: Knob, number: float) -> Value:
        if knob.categorical:
            return self.history.levels[knob.name][round(number)]
        if knob.choices:
            return min(knob.choices, key=lambda choice: abs(float(choice) - number))
        return round(number) if knob.integer else number + 0.0


def keys(points: NDArray) -> list[bytes]:
    """Return a hashable key for each point. Points that are the same setting, up to rounding, share a key."""
    cells = np.ascontiguousarray(np.where(np.isnan(points), -1e18, np.rint(1e9 * points) + 0.0))
    return cells.view(f"V{cells.itemsize * cells.shape[1]}")[:, 0].tolist()


def distinct(points: NDArray) -> NDArray:
    """Return the points without duplicates, in the order of their first appearance."""
    return points[list(dict(zip(keys(points), range(len(points)), strict=True)).values())]
