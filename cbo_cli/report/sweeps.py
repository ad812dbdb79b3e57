"""The settings over which a response is drawn: one or two knobs run through their values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.problem import Knob, Setting
from core.space.layout import Table
from core.space.rules import project
from core.space.search_space import Space

CURVE_POINTS, MAP_POINTS = 41, 25

_MOST_CELLS = 12  # A numeric knob with no more values than this is drawn as cells.


class Ruler(NamedTuple):
    """A knob as the axis of a plot. `values` are as a history holds them."""

    knob: Knob
    column: int  # its index in a point
    values: NDArray
    labels: tuple[str, ...] = ()  # If it has any, the values are drawn evenly spaced, at 0, 1, 2 and so on.
    binned: bool = False  # Each value stands for the candidates that are nearest to it.

    @property
    def smooth(self) -> bool:
        return not (self.labels or self.binned)

    @property
    def logged(self) -> bool:
        return self.knob.scale == "log" and not self.labels

    @property
    def places(self) -> NDArray:
        return self.place(self.values)

    def place(self, numbers: NDArray) -> NDArray:
        """Return where these values are drawn, or NaN for those that are not on the axis."""
        if not self.labels:
            return numbers
        if self.knob.categorical:
            same = numbers[:, None] == self.values
            return np.where(same.any(1), same.argmax(1), np.nan)
        return np.interp(numbers, self.values, np.arange(len(self.values)), np.nan, np.nan)

    @property
    def edges(self) -> NDArray:
        """The boundaries of the cells around the values."""
        if self.labels:
            return np.arange(len(self.values) + 1) - 0.5
        scaled = np.log(self.values) if self.logged else self.values
        edges = np.r_[scaled[0], (scaled[1:] + scaled[:-1]) / 2, scaled[-1]]
        return np.exp(edges) if self.logged else edges


class Grid(NamedTuple):
    """Every combination of the rulers' values, with the first ruler's changing slowest."""

    rulers: tuple[Ruler, ...]
    numbers: NDArray  # [settings, knobs] NaN for a knob that is left alone
    barred: NDArray  # [settings] above 0 where the setting is not allowed, and 0 on a constraint's boundary


def ruler_of(space: Space, name: str, count: int) -> Ruler:
    """Make an axis of all a knob's values if they are few or labels, or else `count` along its scale."""
    (at,) = space.encoding.places([name]).tolist()
    knob, axis, few = space.knobs[at], space.axes[at], None
    if space.table is not None and space.tabled[at]:
        column = space.table.numbers[:, space.table.members == at]
        few = np.unique(column[~np.isnan(column)])
    elif knob.categorical or axis.size <= _MOST_CELLS:
        few = axis.at(np.arange(axis.size))
    if few is not None and (knob.categorical or len(few) <= _MOST_CELLS):
        levels = space.encoding.history.levels.get(name)
        return Ruler(knob, at, few, tuple(levels[int(x)] if levels else f"{x:.6g}" for x in few))
    spaced = np.geomspace if knob.scale == "log" else np.linspace
    if few is not None:
        return Ruler(knob, at, spaced(few[0], few[-1], min(count // 2, len(few))), binned=True)
    low, high = axis.low, axis.high
    for members, total in space.rules.blends:
        if at in members:
            others = [space.axes[other] for other in members if other != at]
            low = max(low, total - sum(other.high for other in others))
            high = min(high, total - sum(other.low for other in others))
    for coupling in space.couplings:
        if coupling.driven == at:
            ends = sorted(coupling.offset + coupling.slope * end for end in space.axes[coupling.driver][:2])
            low, high = max(low, ends[0]), min(high, ends[1])
    values = np.unique(axis.nearest(spaced(low, high, count), low, high))
    return Ruler(knob, at, values, () if len(values) > 1 else (f"{values[0]:.6g}",))


def grid_of(space: Space, best: Setting, rulers: Sequence[Ruler], holds_all: bool = False) -> Grid:
    """Make the settings in which the rulers' knobs take every combination of their values.

    Other knobs that must be set stay at `best`, and the rest are left alone, as in most rows of the log. The
    rest of a mixture makes up its total, copies keep in step, and a table of candidates gives the one that is
    nearest to `best`. With `holds_all`, every knob that `best` sets stays there.
    """
    varied = [ruler.column for ruler in rulers]
    mesh = np.meshgrid(*(ruler.values for ruler in rulers), indexing="ij")
    numbers = np.tile(_held(space, best, varied, holds_all), (mesh[0].size, 1))
    numbers[:, varied] = np.reshape(mesh, (len(rulers), -1)).T
    absent = np.zeros(len(numbers), bool)
    if space.table is not None and space.tabled[varied].any():
        rows = _candidates(space, space.table, rulers, numbers[0])
        absent = rows < 0
        numbers[np.ix_(~absent, space.table.members)] = space.table.numbers[rows[~absent]]
    margins = [np.full(len(numbers), -np.inf), *_blend(space, numbers, varied)]
    _follow(space, numbers, varied)
    margins += [_relative(excess) for excess in space.rules.excess(numbers).T]
    barred = np.max(margins, axis=0).clip(-1, 1)
    allowed = ~absent & space.keeps(numbers) & (~np.isnan(numbers) @ space.sizes <= space.most)
    for at, axis in enumerate(space.axes):
        allowed &= ~((numbers[:, at] < axis.low) | (numbers[:, at] > axis.high))
    barred = np.where(allowed, np.minimum(barred, 0), np.where(barred > 0, barred, 1))
    return Grid(tuple(rulers), numbers, barred)


def _held(space: Space, best: Setting, varied: list[int], holds_all: bool) -> NDArray:
    """Return values for the knobs that every experiment sets, or that a rule joins to those `varied`."""
    encode = space.encoding.history.encode
    held = np.array([encode(k.name, best[k.name]) if k.name in best else np.nan for k in space.knobs])
    needed = ~space.optional | np.isin(space.blocks, space.blocks[varied]) | holds_all & ~np.isnan(held)
    if np.isnan(held[needed]).any():
        middle = space.ends.mean(0)
        points = np.vstack([space.anchors, middle])
        distances = np.nan_to_num(np.abs(points - middle), nan=1e3)[:, needed].sum(1)
        distances[-1] = 1e2  # The middle serves only where no allowed point is known to set them all.
        nearest = space.values(space.encoding.positions(space.values(points[[distances.argmin()]])))[0]
        held = np.where(np.isnan(held), nearest, held)
    return np.where(needed, held, np.nan)


def _candidates(space: Space, table: Table, rulers: Sequence[Ruler], held: NDArray) -> NDArray:
    """Return, for each setting of the grid, its row of the table that is nearest to `held`, or -1."""
    members = table.members.tolist()
    others = ~np.isin(members, [ruler.column for ruler in rulers])
    gaps = np.abs(table.positions - space.encoding.positions(held[members], table.members))[:, others]
    distances = (np.nan_to_num(gaps, nan=1).clip(max=1) ** 2).sum(1)
    shape = [len(ruler.values) if ruler.column in members else 1 for ruler in rulers]
    cells = np.zeros(len(table))
    for ruler, size in zip(rulers, shape, strict=True):
        if ruler.column in members:
            column = table.numbers[:, members.index(ruler.column)]
            index = np.searchsorted(ruler.edges[1:-1], column) if ruler.binned else ruler.place(column)
            cells = cells * size + index + 0 * column
    order = np.flatnonzero(~np.isnan(cells))
    order = order[np.argsort(distances[order], kind="stable")]
    found, first = np.unique(cells[order].astype(int), return_index=True)
    rows = np.full(shape, -1)
    rows.flat[found] = order[first]
    return np.broadcast_to(rows, [len(ruler.values) for ruler in rulers]).ravel()


def _blend(space: Space, numbers: NDArray, varied: list[int]) -> list[NDArray]:
    """Scale the free parts of each mixture in place to meet its total, and return by how much they cannot."""
    margins = []
    for members, total in space.rules.blends:
        fixed, parts = np.isin(members, varied) | space.tabled[members], numbers[:, members]
        if fixed.any() and not fixed.all() and not np.isnan(parts).any():
            axes = [space.axes[at] for at in members]
            least, most = np.array([axis[:2] for axis in axes])[~fixed].sum(0)
            rest = total - parts[:, fixed].sum(1)
            margins.append(_relative(np.maximum(least - rest, rest - most)))
            low = np.array([axis.low for axis in axes])
            shares = ((parts - low).clip(0) + 1e-9 * (most - least or 1)) * ~fixed
            scaled = low + (rest - least)[:, None] * shares / shares.sum(1, keepdims=True)
            moved = project(axes, total, np.where(fixed, parts, scaled), fixed)
            numbers[:, members] = np.where(fixed, parts, moved)
    return margins


def _follow(space: Space, numbers: NDArray, varied: list[int]) -> None:
    """Keep the copies of the varied knobs in step with them."""
    for coupling in space.couplings:
        if coupling.driven in varied:
            implied = (numbers[:, coupling.driven] - coupling.offset) / coupling.slope
            numbers[:, coupling.driver] = space.axes[coupling.driver].nearest(implied)
    for coupling in space.couplings:
        if coupling.driven not in varied:
            numbers[:, coupling.driven] = space.axes[coupling.driven].nearest(coupling.implied(numbers))


def _relative(excess: NDArray) -> NDArray:
    """Scale an excess by its largest size, with 1 where it is undefined and -1 if it never changes."""
    known = excess[np.isfinite(excess)]
    if not len(known) or not np.ptp(known):
        return np.full(len(excess), -1.0)
    return np.nan_to_num(excess / np.abs(known).max(), nan=1)
