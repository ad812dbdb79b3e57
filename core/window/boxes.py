"""Boxes of settings, and the region that they must stay in: what the rules allow and the data support.

A *probe* names a place in any box. For a numeric knob it is a share of the way from the low end to the high
one, so a corner stays a corner as the box changes. For a categorical knob it is a label's index.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.acquisition.measured import measured_rows, row_points
from core.advice.extrapolation import novelty_of
from core.arrays import subsample
from core.belief.posterior import Belief
from core.space.axes import Axis
from core.space.encoding import distinct
from core.space.layout import Space
from core.space.sampling import keep_best, random_points, random_values
from core.space.snapping import allowed_near, place

Score = Callable[[NDArray], NDArray]  # from points to a number for each

TOUCHING = 1e-9  # Positions this close are the same.
_RANDOM, _RULED, _ROWS = 256, 96, 96  # the points of each kind in a survey
_OFFERS = 32  # the random points at which a box is tried for settings that may be run
_FEW = 6  # A knob with no more values is stepped through, one at a time.


class Box(NamedTuple):
    """A range of positions for each numeric knob, and a set of labels for each other. NaN leaves one alone.

    One part of each mixture is its *balance*, which makes up the total. It follows from the other knobs, as a
    copy of a knob does, and its own range means nothing.
    """

    low: NDArray
    high: NDArray
    labels: NDArray  # [knobs, labels]
    balances: tuple[int, ...]

    def moved(self, at: int, side: int, position: float) -> "Box":
        ends = [self.low.copy(), self.high.copy()]
        ends[side][at] = position
        return self._replace(low=ends[0], high=ends[1])

    def toggled(self, at: int, label: int) -> "Box":
        labels = self.labels.copy()
        labels[at, label] ^= True
        return self._replace(labels=labels)


@dataclass(frozen=True, eq=False)
class Region:
    """The settings that a box may hold."""

    belief: Belief
    ends: NDArray  # [2, knobs] positions
    labels: NDArray  # [knobs, labels]
    supported: bool  # whether it keeps to the data

    @property
    def space(self) -> Space:
        return self.belief.space

    @cached_property
    def axes(self) -> dict[int, Axis]:
        return self.space.offered_axes

    @cached_property
    def stepped(self) -> NDArray:
        """True for the numeric knobs with finitely many values."""
        return self.space.ordered & np.isfinite([axis.size for axis in self.axes.values()])

    @cached_property
    def relaxed(self) -> NDArray:
        """True for the knobs whose ends are optimised as if they were continuous."""
        space, sizes = self.space, np.array([axis.size for axis in self.axes.values()])
        many = space.fine | space.ordered & (sizes > _FEW) & (space.every is None)
        return many & (self.ends[1] > self.ends[0])

    def free(self, box: Box) -> NDArray:
        """Mark the knobs that the box sets, and that follow from no others."""
        free = ~np.isnan(box.low) & ~self.space.driven
        free[list(box.balances)] = False
        return free

    def snapped(self, at: int, positions: NDArray, least: float = -np.inf, most: float = np.inf) -> NDArray:
        """Return the nearest positions that knob `at` can take, between `least` and `most` if possible."""
        encoding = self.space.encoding
        numbers = encoding.numbers(np.array([*positions, least, most], float), at)
        return encoding.positions(self.axes[at].nearest(numbers[:-2], *numbers[-2:]), at)

    def beyond(self, box: Box, at: int, side: int, distance: float) -> float:
        """Return the position `distance` outside an end of the box, and a step at least, within the region.

        A negative distance goes inside.
        """
        edge, way = box[side][at], (2 * side - 1) * math.copysign(1, distance)
        wanted = edge + way * abs(distance)
        if self.stepped[at]:
            bounds = (edge + 1e-7, np.inf) if way > 0 else (-np.inf, edge - 1e-7)
            wanted = self.snapped(at, np.array([wanted]), *bounds)[0]
        return float(np.clip(wanted, *self.ends[:, at]))

    def points(self, box: Box, probes: NDArray, on_steps: bool = True) -> NDArray:
        """Return the points of the box at `probes`."""
        points, free = box.low + probes * (box.high - box.low), self.free(box)
        for at in np.flatnonzero(free & ~self.space.ordered).tolist():
            kept, wanted = np.flatnonzero(box.labels[at]), probes[:, at].astype(int)
            points[:, at] = np.where(box.labels[at, wanted], wanted, kept[wanted % len(kept)])
        for at in np.flatnonzero(free & self.stepped & on_steps).tolist():
            points[:, at] = self.snapped(at, points[:, at])
        return self.completed(box, points)

    def completed(self, box: Box, points: NDArray) -> NDArray:
        """Work out the knobs that follow from the others, in place."""
        space, encoding = self.space, self.space.encoding
        for (members, total), at in zip(space.rules.blends, box.balances, strict=True):
            others = members[members != at]
            points[:, at] = encoding.positions(total - encoding.numbers(points[:, others], others).sum(1), at)
        for coupling in space.couplings:
            implied = space.axes[coupling.driven].nearest(coupling.implied(encoding.numbers(points)))
            points[:, coupling.driven] = encoding.positions(implied, coupling.driven)
        return points

    def holds(self, box: Box, points: NDArray) -> NDArray:
        """Mark the points that lie in the box."""
        inside = (points >= box.low - TOUCHING) & (points <= box.high + TOUCHING)
        for at in np.flatnonzero(~self.space.ordered).tolist():
            inside[:, at] = np.isin(points[:, at], np.flatnonzero(box.labels[at]))
        return inside[:, self.free(box)].all(1) & (np.isnan(points) == np.isnan(box.low)).all(1)

    def exclusion(self, box: Box) -> int | None:
        """Return the index of an excluded combination that the box holds, if there is one."""
        if not self.space.rules.exclusions:
            return None
        points = self.points(box, np.zeros((len(self.space.rules.exclusions), len(box.low))))
        for point, (members, values) in zip(points, self.space.rules.exclusions, strict=True):
            point[members] = self.space.encoding.positions(values, members)
        return next(iter(np.flatnonzero(self.holds(box, points)).tolist()), None)

    def permits(self, points: NDArray) -> NDArray:
        """Mark the points that are within the ends, and keep the rules. They need not be candidates."""
        space = self.space
        inside = (points >= self.ends[0] - TOUCHING) & (points <= self.ends[1] + TOUCHING)
        for at in np.flatnonzero(~space.ordered).tolist():
            inside[:, at] = np.isin(points[:, at], np.flatnonzero(self.labels[at]))
        permitted: NDArray = np.asarray((inside | np.isnan(points)).all(1))
        return permitted & space.keeps(self.numbers(points)) if space.rules or space.couplings else permitted

    def slack(self, points: NDArray) -> NDArray:
        """Return the room `[points, constraints]` to each constraint, in its standard deviations."""
        excess = self.space.rules.excess(self.space.encoding.numbers(points))
        return np.nan_to_num(-excess / self._spreads, nan=-1)

    @cached_property
    def _spreads(self) -> NDArray:
        numbers = self.space.encoding.numbers(random_values(self.space, _RULED, np.random.default_rng(0)))
        return np.nan_to_num(self.space.rules.excess(numbers)).std(0) + 1e-300

    def numbers(self, points: NDArray) -> NDArray:
        """Return the numbers that points stand for, without the encoding's rounding errors."""
        numbers = self.space.encoding.numbers(points)
        for at, axis in self.axes.items():
            own = numbers[:, at]
            for exact in (axis.nearest(own), axis.low, axis.high):
                own[:] = np.where(np.abs(exact - own) <= TOUCHING * (axis.high - axis.low), exact, own)
        return numbers

    def unprecedented(self, points: NDArray) -> NDArray:
        """Mark the combinations of values that a forecast would call an extrapolation."""
        if not (self.supported and len(points)):
            return np.zeros(len(points), bool)
        return np.asarray(novelty_of(self.belief, points).combined.any(1))

    def counts(self, box: Box) -> NDArray:
        """Return how many values each free knob has in the box, and 1 for any other."""
        counts, numbers = np.ones(len(box.low)), self.numbers(np.array(box[:2]))
        for at in np.flatnonzero(self.free(box)).tolist():
            axis, (low, high) = self.axes[at], numbers[:, at]
            if not self.space.ordered[at]:
                counts[at] = box.labels[at].sum()
            elif axis.choices is not None:
                counts[at] = ((axis.choices >= low) & (axis.choices <= high)).sum()
            else:
                counts[at] = round((high - low) / axis.gap) + 1 if axis.grid else np.inf if high > low else 1
        return counts.clip(1)  # While it is stretched, a range may lie between two choices.

    def volume(self, box: Box) -> float:
        """Return the product of the box's shares of the free knobs' values, and of any candidates."""
        sizes, lengths = np.array([axis.size for axis in self.axes.values()]), np.ptp(self.space.ends, axis=0)
        shares = np.maximum((box.high - box.low) / np.maximum(lengths, TOUCHING), TOUCHING)
        counted = np.isfinite(sizes) & ~(self.space.encoding.logged & self.space.fine)
        shares[counted] = self.counts(box)[counted] / sizes[counted]
        volume, table = float(shares[self.free(box) & ~self.space.tabled].prod()), self.space.table
        return volume if table is None else volume * len(self.candidates(box)) / len(table)

    def candidates(self, box: Box) -> NDArray:
        """Return the rows of the table of candidates that the box holds, with other knobs in its middle."""
        table, middle = self.space.table, self.points(box, 0.5 * self.space.ordered[None])
        if table is None or np.isnan(box.low[table.members]).all():
            return middle
        points = middle.repeat(len(table), 0)
        points[:, table.members] = table.positions
        return points[self.holds(box, points)]

    def offers(self, box: Box, generator: np.random.Generator) -> NDArray:
        """Return some points of the box that may be run."""
        inner = self.points(box, self.random_probes(box, _OFFERS, 0, generator))
        points = allowed_near(self.space, np.vstack([subsample(self.candidates(box), _RANDOM), inner]))
        return distinct(points[self.holds(box, points)])

    def hull(self, points: NDArray) -> Box:
        """Return the least box about points that set the same knobs.

        A mixture's balance is its part with the finest steps, and then with the widest range.
        """
        labels, low, high = np.zeros_like(self.labels), points.min(0), points.max(0)
        for at in np.flatnonzero(~self.space.ordered & ~np.isnan(low)).tolist():
            labels[at, points[:, at].astype(int)] = True
        gaps = np.array([axis.gap if np.isfinite(axis.size) else 0 for axis in self.axes.values()])
        widths = np.nan_to_num(high - low + 1e-3 * np.ptp(self.ends, axis=0)) * self.space.encoding.span
        blends = self.space.rules.blends
        balances = (int(parts[np.lexsort([-widths[parts], gaps[parts]])[0]]) for parts, _ in blends)
        return Box(low, high, labels, tuple(balances))

    def factorial(self, box: Box, levels: int | None = None) -> NDArray:
        """Return the probes of every label, with up to `levels` values of each numeric knob or else all."""
        columns, (lows, highs) = [], self.numbers(np.array(box[:2]))
        for at, count in enumerate(self.counts(box).tolist()):
            shares: NDArray = np.linspace(0, 1, int(min(count, levels or count)))
            if box.labels[at].any():
                shares = np.flatnonzero(box.labels[at])
            elif levels is None and count > 2:
                choices, low = self.axes[at].choices, lows[at]
                values = low + shares * (highs[at] - low) if choices is None else choices[choices >= low]
                positions = self.space.encoding.positions(values[: len(shares)], at)
                shares = (positions - box.low[at]) / (box.high - box.low)[at]
            columns.append(shares)
        return np.array(list(product(*columns)), float)

    def random_probes(self, box: Box, count: int, on_faces: float, generator: np.random.Generator) -> NDArray:
        """Draw probes, in which each numeric knob is at one of its ends with the probability `on_faces`."""
        probes = generator.random((count, len(box.low)))
        probes = np.where(generator.random(probes.shape) < on_faces, probes.round(), probes)
        for at in np.flatnonzero(~self.space.ordered).tolist():
            kept = np.flatnonzero(box.labels[at])
            probes[:, at] = generator.choice(kept, count) if len(kept) else 0
        return probes

    def survey(self, generator: np.random.Generator) -> NDArray:
        """Return points in and about the region, which each set as many knobs as may be set."""
        space, belief = self.space, self.belief
        points = random_values(space, _RANDOM, generator)
        alone = space.ordered & ~np.isin(np.arange(points.shape[1]), [*_parts(space)])
        shares = (points - space.ends[0]) / np.maximum(np.ptp(space.ends, axis=0), TOUCHING)
        points = np.where(alone, self.ends[0] + shares * np.ptp(self.ends, axis=0), points)
        for at in np.flatnonzero(self.labels.any(1)).tolist():
            points[:, at] = generator.choice(np.flatnonzero(self.labels[at]), len(points))
        others = [row_points(belief, subsample(measured_rows(belief), _ROWS), as_set=False)]
        if len(space.anchors):
            others.append(random_points(space, _RULED, generator))
        known = np.vstack(others)
        points = np.vstack([points, np.where(np.isnan(known), np.resize(points, known.shape), known)])
        relevance = belief.relevance @ space.members / space.members.sum(0)
        priority = generator.random((len(points), len(relevance))) * (relevance + 0.1)
        points = place(space, keep_best(space, points, priority, space.most))
        if space.every is not None:
            sizes = (~np.isnan(space.every)).sum(1)
            points = np.vstack([space.every[sizes == sizes.max()], points])
        return distinct(points)


def _parts(space: Space) -> list[int]:
    return [at for members, _ in space.rules.blends for at in members.tolist()]


def whole_region(belief: Belief) -> Region:
    """Return all that the problem allows."""
    space, axes = belief.space, belief.space.offered_axes
    ends = space.encoding.positions(np.array([axis[:2] for axis in axes.values()], float).T)
    labels = np.zeros((len(axes), max(belief.data.levels[belief.knobs.columns].max(), 1)), bool)
    for at in np.flatnonzero(~space.ordered).tolist():
        labels[at, np.asarray(axes[at].choices, int)] = True
    return Region(belief, ends, labels, supported=False)


def supported_region(belief: Belief, columns: Sequence[int], contexts: NDArray) -> Region:
    """Return the part in which each knob keeps to the values with which all the `columns` were measured.

    It also leaves out what the runs of any of the standardised `contexts` have clearly kept away from. An end
    of a knob's range counts as run if a row is as good as the same experiment.
    """
    whole, data = whole_region(belief), belief.data
    ends, labels, near = whole.ends.copy(), whole.labels.copy(), data.priors.decision.same_experiment
    groups = np.unique(np.where(data.levels > 0, np.nan_to_num(contexts, nan=-1), -1), axis=0)
    for column in columns:
        rows = np.intersect1d(data.usable(column), measured_rows(belief))
        rows = rows if len(rows) else data.usable(column)
        points = row_points(belief, rows, as_set=False)
        for group in groups:
            own = ((data.z[rows] == group) | (group < 0)).all(1)
            shared = np.where(_avoided(belief, points, own), np.nan, points)
            seen = np.array([np.fmin.reduce(shared, initial=np.inf), np.fmax.reduce(shared, initial=-np.inf)])
            seen = np.where(np.abs(seen - whole.ends) <= near * belief.space.widths, whole.ends, seen)
            ends = np.array([np.maximum(ends[0], seen[0]), np.minimum(ends[1], seen[1])])
            labels &= [np.isin(np.arange(labels.shape[1]), values) for values in shared.T]
    ends = ends.clip(-1, whole.ends[1] + 1)
    for at in np.flatnonzero(whole.stepped).tolist():
        inner = whole.snapped(at, ends[:, at], *ends[:, at])
        if ((ends[0, at] - TOUCHING <= inner) & (inner <= ends[1, at] + TOUCHING)).all():
            ends[:, at] = inner
    return Region(belief, ends, labels, supported=True)


def _avoided(belief: Belief, points: NDArray, own: NDArray) -> NDArray:
    """Mark the other contexts' values that lie where the `own` rows would have come, were they spread alike.

    So a block of a few runs, or a context with none, borrows the reach of the rest.
    """
    avoided, count = np.zeros(points.shape, bool), own.sum()
    if count in (0, len(own)):
        return avoided
    for at, values in enumerate(points.T):
        if belief.space.ordered[at]:
            gaps = [values < np.fmin.reduce(values[own]), values > np.fmax.reduce(values[own])]
        else:
            gaps = [values == label for label in np.setdiff1d(values[~own], values[own])]
        for gap in gaps:
            # The chance that rows drawn at random from them all would miss the gap.
            chance = np.prod((1 - gap.sum() / (len(own) - np.arange(count))).clip(0))
            if chance < belief.data.priors.window.clear_gap:
                avoided[:, at] |= gap
    return avoided
