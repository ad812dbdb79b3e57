"""The `Space` of settings that a problem allows, its table of candidates, and distances between its points.

Distances are shares of as much of each knob's range as the rules leave.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from core.errors import InputError
from core.problem import Candidates, Knob
from core.space.axes import Axis, Coupling
from core.space.encoding import Encoding
from core.space.rules import Rules

_UNSET = -2.0  # stands for NaN in a k-d tree; further from any position than those are from each other
_EXACT_COLUMNS = 8  # With more, an exact nearest neighbour costs as much as reading every row.

_FINE = 25  # A knob with more steps than this is treated much like a continuous one.

ALIKE = 1e-4  # Settings closer than this might print the same.
_CELL = 0.04  # the width of a grid cell, as a share of a knob's range


@dataclass(frozen=True, eq=False)
class Table:
    """The user's candidates, encoded."""

    members: NDArray  # the indices of its knobs in a point
    numbers: NDArray  # [rows, members]
    positions: NDArray  # the same rows as positions

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def axes(self) -> dict[int, Axis]:
        """The values that the table has for each of its knobs, by the knob's index in a point."""
        columns = (np.unique(column[~np.isnan(column)]) for column in self.numbers.T)
        pairs = zip(self.members.tolist(), columns, strict=True)
        return {at: Axis(values[0], values[-1], values) for at, values in pairs if len(values)}

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree  # Here, so that a problem without a table does not wait for it.

        return KDTree(np.nan_to_num(self.positions, nan=_UNSET), 32, compact_nodes=False, balanced_tree=False)

    def nearest(self, points: NDArray) -> tuple[NDArray, NDArray]:
        """Return whether each point is a row of the table, and the index of its nearest row."""
        slack = 0 if len(self.members) <= _EXACT_COLUMNS else 3
        distances, rows = self._tree.query(np.nan_to_num(points[:, self.members], nan=_UNSET), eps=slack)
        return distances < 1e-9, rows

    def only(self, rows: NDArray) -> "Table":
        return replace(self, numbers=self.numbers[rows], positions=self.positions[rows])


def table_of(candidates: Candidates, encoding: Encoding, axes: Sequence[Axis], rules: Rules) -> Table:
    """Encode the candidates, without the rows that the knobs' ranges or the rules do not allow."""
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


@dataclass(frozen=True, eq=False)
class Space:
    """The settings that a problem allows, as points.

    A *block* is a group of knobs that are set together or not at all, such as a mixture. Any other knob is a
    block by itself.
    """

    encoding: Encoding
    optional: NDArray  # [knobs] true for those that an experiment may leave alone
    most: int  # the most knobs that one experiment may set
    axes: tuple[Axis, ...]
    rules: Rules
    couplings: tuple[Coupling, ...]
    table: Table | None
    together: tuple[NDArray, ...]  # the indices of the knobs of each mixture, constraint and tie
    blocks: NDArray  # [knobs] the block of each
    sizes: NDArray  # [knobs] what each counts towards `most`: 1, or 0 for a copy of another
    costs: NDArray  # [knobs]
    widths: NDArray  # [knobs] the approximate share of each range that the rules leave
    anchors: NDArray  # some allowed points, if there are rules that a random point may break
    every: NDArray | None = None  # all the allowed points, whatever they cost, if they are few
    budget: float = math.inf  # the most that one experiment may cost

    @property
    def knobs(self) -> tuple[Knob, ...]:
        return self.encoding.knobs

    @cached_property
    def tabled(self) -> NDArray:
        """True for the knobs that take their values from the table of candidates."""
        return np.isin(np.arange(len(self.knobs)), [] if self.table is None else self.table.members)

    @property
    def offered_axes(self) -> dict[int, Axis]:
        """Each knob's values, by its index. A knob of the table of candidates has only those of the table."""
        return dict(enumerate(self.axes)) | ({} if self.table is None else self.table.axes)

    @cached_property
    def driven(self) -> NDArray:
        """True for the knobs whose values follow from another knob's."""
        return np.isin(np.arange(len(self.knobs)), [coupling.driven for coupling in self.couplings])

    @cached_property
    def continuous(self) -> NDArray:
        """True for the knobs that can be moved by any amount."""
        return np.isinf([axis.size for axis in self.axes]) & ~self.tabled & ~self.driven

    @cached_property
    def fine(self) -> NDArray:
        """True for the knobs with so many values that neighbouring ones are nearly the same experiment."""
        return np.array([axis.choices is None and axis.size > _FINE + 1 for axis in self.axes])

    @cached_property
    def ordered(self) -> NDArray:
        """True for the numeric knobs."""
        return ~self.encoding.labelled

    @cached_property
    def ends(self) -> NDArray:
        """The lowest and the highest positions, as `[2, knobs]`."""
        return self.encoding.positions(np.array([axis[:2] for axis in self.axes], float).T)

    @cached_property
    def members(self) -> NDArray:
        """The indicator matrix `[knobs, blocks]` of which knob is in which block."""
        return 1.0 * (self.blocks[:, None] == np.arange(self.blocks.max() + 1))

    def per_block(self, amounts: NDArray) -> NDArray:
        """Return, for each block, the least that `amounts` `[knobs]` can sum to when it is set."""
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
        """All the allowed points within the budget, or None if they are too many to list."""
        return None if self.every is None else self.every[self.fits(self.every)]

    @cached_property
    def cheapest(self) -> float:
        """The cost of the cheapest allowed experiment."""
        if self.every is not None:
            return float(self.cost(self.every).min())
        return float(self.block_costs.min() if self.optional.all() else self.costs[~self.optional].sum())

    def spendable(self, left: float, later: int) -> float:
        """Return what one experiment may cost, at least `cheapest`, if `left` must last for `later` more."""
        return max(left - self.cheapest * later, self.cheapest)

    def cost(self, points: NDArray) -> NDArray:
        return ~np.isnan(points) @ self.costs

    def values(self, points: NDArray) -> NDArray:
        """Return the numbers that snapped points stand for, free of the encoding's rounding errors."""
        numbers = self.encoding.numbers(points)
        for at, axis in enumerate(self.axes):
            low, high = np.abs(points[:, at] - self.ends[:, at, None]) < 1e-12
            numbers[:, at] = axis.nearest(np.where(low, axis.low, np.where(high, axis.high, numbers[:, at])))
        if self.table is not None:
            on, rows = self.table.nearest(points)
            numbers[np.ix_(on, self.table.members)] = self.table.numbers[rows[on]]
        return numbers

    def fits(self, points: NDArray) -> NDArray:
        """Mark the points that set an allowed number of knobs and are within the budget."""
        is_set = ~np.isnan(points)
        enough = is_set.any(1) & (is_set | self.optional).all(1)
        return enough & (is_set @ self.sizes <= self.most) & (self.cost(points) <= self.budget * (1 + 1e-9))

    def keeps(self, numbers: NDArray) -> NDArray:
        """Mark the rows of `numbers` that keep every rule that involves several knobs."""
        kept = self.rules.kept(numbers)
        for coupling in self.couplings:
            kept &= coupling.holds(numbers)
        for members in self.together:
            unset = np.isnan(numbers[:, members])
            kept &= unset.all(1) | ~unset.any(1)
        return kept

    def allows(self, points: NDArray) -> NDArray:
        """Mark the snapped points that are experiments which may be run."""
        allowed = self.fits(points)
        return allowed & self.keeps(self.values(points)) if self.rules or self.couplings else allowed

    def within(self, budget: float) -> "Space":
        """Return the space of the experiments that cost at most `budget`."""
        if not budget * (1 + 1e-9) >= self.cheapest:
            raise InputError(
                f"The budget is {budget:g}, but the cheapest experiment costs {self.cheapest:g}. Raise it."
            )
        return self if budget == self.budget else replace(self, budget=budget)


def near(space: Space, points: NDArray, others: NDArray, radius: float, matter: NDArray) -> NDArray:
    """Mark the points that are within `radius` of one of `others` in all the knobs that `matter`.

    Labels and coarse steps must be equal.
    """
    loose = space.fine & (space.continuous | space.driven | (radius > ALIKE))
    found, tolerance = np.zeros(len(points), bool), np.where(loose, radius * space.widths, 1e-9)
    for other in others:
        found |= ((np.abs(points - other) <= tolerance) | np.isnan(points) & np.isnan(other) | ~matter).all(1)
    return found


def cells(space: Space, points: NDArray) -> NDArray:
    """Round points to a coarse grid, so that those which are practically one experiment become equal."""
    return np.where(space.fine, np.rint(points / (_CELL * space.widths)), points)


def knob_distances(space: Space, points: NDArray, others: NDArray) -> NDArray:
    """Return the distance in each knob between two arrays of points, which broadcast.

    Another label is a whole range away, and so is leaving a knob alone.
    """
    gaps = np.minimum(np.abs(points - others) / space.widths, 1)
    return np.where(np.isnan(gaps), np.isnan(points) != np.isnan(others), gaps)


def squared_distances(space: Space, points: NDArray, others: NDArray) -> NDArray:
    """Return the sums `[points, others]` of the squared `knob_distances`."""
    return (knob_distances(space, points[:, None], others) ** 2).sum(2)
