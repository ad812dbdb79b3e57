"""The settings that a problem allows, as points (see `encoding`)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from core.errors import InputError
from core.problem import Candidates, Knob
from core.space.axes import Axis, Link
from core.space.encoding import Encoding
from core.space.rules import Rules

# MERGED The candidates that the knobs' ranges and the rules allow, and the nearest of them to any point.


_UNSET = -2.0  # further from every position than they are from each other
_EXACT_COLUMNS = 8  # with more, an exact nearest neighbour costs as much as reading every row


@dataclass(frozen=True, eq=False)
class Table:
    members: NDArray  # the places of its knobs in a point
    numbers: NDArray  # [rows, members]
    positions: NDArray

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree  # Here, so that a problem without a table does not wait for it.

        return KDTree(np.nan_to_num(self.positions, nan=_UNSET), 32, compact_nodes=False, balanced_tree=False)

    def nearest(self, points: NDArray) -> tuple[NDArray, NDArray]:
        """For each point, whether it is a row, and the nearest row."""
        slack = 0 if len(self.members) <= _EXACT_COLUMNS else 3
        distances, rows = self._tree.query(np.nan_to_num(points[:, self.members], nan=_UNSET), eps=slack)
        return distances < 1e-9, rows

    def only(self, rows: NDArray) -> "Table":
        return replace(self, numbers=self.numbers[rows], positions=self.positions[rows])


def table_of(candidates: Candidates, encoding: Encoding, axes: Sequence[Axis], rules: Rules) -> Table:
    members = encoding.places(candidates.names)
    numbers = np.full((len(candidates), len(axes)), np.nan, order="F")
    kept = ~np.isnan(candidates.values).all(1)
    for at in members:
        name, axis = encoding.knobs[at].name, axes[at]
        column = candidates.values[:, candidates.names.index(name)]
        if labels := candidates.levels.get(name):
            index = {label: place for place, label in enumerate(encoding.history.levels[name])}
            column = (
                np.array([index.get(x, -1) for x in labels])[np.nan_to_num(column).astype(int)] + 0 * column
            )
        numbers[:, at] = axis.nearest(column)
        kept &= ~(np.abs(numbers[:, at] - column) > 1e-12 * max(abs(axis.low), abs(axis.high)))
    numbers = numbers[kept & rules.kept(numbers)][:, members]
    return Table(members, numbers, encoding.positions(numbers, members))


# MERGED The settings that a problem allows, as points (see `encoding`).


_FINE = 25


@dataclass(frozen=True, eq=False)
class Space:
    """A block is knobs that are set together or not at all, such as a mixture, or else one knob."""

    encoding: Encoding
    optional: NDArray  # [knobs] true for those that an experiment may leave alone
    most: int  # knobs in one experiment
    axes: tuple[Axis, ...]
    rules: Rules
    links: tuple[Link, ...]
    table: Table | None
    together: tuple[NDArray, ...]  # the places of the knobs of each mixture, constraint and tie
    blocks: NDArray  # [knobs] the block of each
    sizes: NDArray  # [knobs] what each counts towards `most`, which for a copy is nothing
    costs: NDArray  # [knobs]
    widths: NDArray  # [knobs] about how much of each range the rules leave
    anchors: NDArray  # allowed points, where there are rules that a random point may break
    every: NDArray | None = None  # all the allowed points, whatever they cost, if they are few
    budget: float = math.inf  # for one experiment

    @property
    def knobs(self) -> tuple[Knob, ...]:
        return self.encoding.knobs

    @cached_property
    def tabled(self) -> NDArray:
        return np.isin(np.arange(len(self.knobs)), [] if self.table is None else self.table.members)

    @cached_property
    def driven(self) -> NDArray:
        return np.isin(np.arange(len(self.knobs)), [link.driven for link in self.links])

    @cached_property
    def continuous(self) -> NDArray:
        """The knobs that can be moved by any amount."""
        return np.isinf([axis.size for axis in self.axes]) & ~self.tabled & ~self.driven

    @cached_property
    def fine(self) -> NDArray:
        """The knobs with so many values that neighbouring ones are nearly the same experiment."""
        return np.array([axis.choices is None and axis.size > _FINE + 1 for axis in self.axes])

    @cached_property
    def ordered(self) -> NDArray:
        return ~self.encoding.labelled

    @cached_property
    def ends(self) -> NDArray:
        """`[2, knobs]`: the lowest positions and the highest."""
        return self.encoding.positions(np.array([axis[:2] for axis in self.axes], float).T)

    @cached_property
    def members(self) -> NDArray:
        """`[knobs, blocks]`, as 0 and 1."""
        return 1.0 * (self.blocks[:, None] == np.arange(self.blocks.max() + 1))

    def per_block(self, amounts: NDArray) -> NDArray:
        """The least that `amounts` `[knobs]` sum to when each block is set."""
        totals = amounts @ self.members
        if self.table is not None and self.optional.all():
            saved = np.isnan(self.table.numbers) @ amounts[self.table.members]
            totals[self.blocks[self.table.members[0]]] -= saved.max(initial=0)
        return totals

    @cached_property
    def block_sizes(self) -> NDArray:
        return self.per_block(self.sizes)

    @cached_property
    def block_costs(self) -> NDArray:
        return self.per_block(self.costs)

    @cached_property
    def listed(self) -> NDArray | None:
        """All the allowed points, if they are few enough to list."""
        return None if self.every is None else self.every[self.fits(self.every)]

    @cached_property
    def cheapest(self) -> float:
        if self.every is not None:
            return float(self.cost(self.every).min())
        return float(self.block_costs.min() if self.optional.all() else self.costs[~self.optional].sum())

    def cost(self, points: NDArray) -> NDArray:
        return ~np.isnan(points) @ self.costs

    def values(self, points: NDArray) -> NDArray:
        """The numbers that snapped points stand for, free of the encoding's rounding errors."""
        numbers = self.encoding.numbers(points)
        for at, axis in enumerate(self.axes):
            low, high = np.abs(points[:, at] - self.ends[:, at, None]) < 1e-12
            numbers[:, at] = axis.nearest(np.where(low, axis.low, np.where(high, axis.high, numbers[:, at])))
        if self.table is not None:
            on, rows = self.table.nearest(points)
            numbers[np.ix_(on, self.table.members)] = self.table.numbers[rows[on]]
        return numbers

    def fits(self, points: NDArray) -> NDArray:
        """Whether each point sets an allowed number of knobs and is affordable."""
        is_set = ~np.isnan(points)
        enough = is_set.any(1) & (is_set | self.optional).all(1)
        return enough & (is_set @ self.sizes <= self.most) & (self.cost(points) <= self.budget * (1 + 1e-9))

    def keeps(self, numbers: NDArray) -> NDArray:
        """Whether `values` keep the rules that join knobs."""
        kept = self.rules.kept(numbers)
        for link in self.links:
            kept &= link.holds(numbers)
        for members in self.together:
            unset = np.isnan(numbers[:, members])
            kept &= unset.all(1) | ~unset.any(1)
        return kept

    def allows(self, points: NDArray) -> NDArray:
        """Whether each snapped point is an experiment that may be run."""
        allowed = self.fits(points)
        return allowed & self.keeps(self.values(points)) if self.rules or self.links else allowed

    def within(self, budget: float) -> "Space":
        """The experiments that cost at most `budget`."""
        if not budget * (1 + 1e-9) >= self.cheapest:
            raise InputError(
                f"The budget is {budget:g}, but the cheapest experiment costs {self.cheapest:g}. Raise it."
            )
        return self if budget == self.budget else replace(self, budget=budget)


# MERGED How alike settings are. Distances are shares of as much of each range as the rules leave.


ALIKE = 1e-4  # Settings closer than this might print the same.
_CELL = 0.04


def near(space: Space, points: NDArray, others: NDArray, radius: float, matter: NDArray) -> NDArray:
    """Whether a point is nearly the same as one of `others` in all the knobs that `matter`."""
    loose = space.fine & (space.continuous | space.driven | (radius > ALIKE))
    found, tolerance = np.zeros(len(points), bool), np.where(loose, radius * space.widths, 1e-9)
    for other in others:
        found |= ((np.abs(points - other) <= tolerance) | np.isnan(points) & np.isnan(other) | ~matter).all(1)
    return found


def cells(space: Space, points: NDArray) -> NDArray:
    """Equal for points that are as good as one experiment."""
    return np.where(space.fine, np.rint(points / (_CELL * space.widths)), points)


def squared_distances(space: Space, points: NDArray, others: NDArray) -> NDArray:
    """`[points, others]`. Another label is a whole range away, and so is leaving a knob alone."""
    gaps = np.minimum(np.abs(points[:, None] - others) / space.widths, 1)
    return np.where(np.isnan(gaps), np.isnan(points[:, None]) != np.isnan(others), gaps**2).sum(2)
