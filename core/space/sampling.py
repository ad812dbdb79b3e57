"""Points of a search space: random ones, all of a small space, and the strata of a balanced design."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from core.space.encoding import distinct
from core.space.layout import Space
from core.space.rules import random_blends
from core.space.snapping import allowed_near, place

_MOST_LISTED = 4096  # A space with at most this many points is listed whole.
_MOST_SIFTED = 100_000  # the most that are enumerated where rules may leave few of them

_OVERDRAWN = 4  # random points that are drawn for each one wanted, where rules may reject some


def random_points(space: Space, count: int, generator: np.random.Generator) -> NDArray:
    """Draw `count` allowed points, or fewer if allowed ones are hard to find."""
    if not len(space.anchors):
        return random_subsets(space, count, generator)
    drawn = random_subsets(space, _OVERDRAWN * count, generator)
    allowed = space.allows(drawn)
    if (missing := count - allowed.sum()) <= 0:
        return drawn[allowed][:count]
    # Snapping a broken point ends on the boundary, so start instead from a blend of allowed points.
    broken = drawn[~allowed][: 2 * missing]
    first, second, third = space.anchors[generator.integers(0, len(space.anchors), (3, len(broken)))]
    shares = generator.dirichlet(np.ones(3), len(broken)).T[..., None]
    between = shares[0] * first + shares[1] * second + shares[2] * third
    between = np.where(space.ordered & ~np.isnan(between), between, first)
    starts = np.where(np.isnan(between) | np.isnan(broken), broken, between)
    spare = generator.permutation(space.anchors[space.fits(space.anchors)])
    return np.concatenate([drawn[allowed], allowed_near(space, starts), spare])[:count]


def corner_points(space: Space, count: int, generator: np.random.Generator) -> NDArray:
    """Draw up to `count` runs of a two-level design, as nearly as the rules allow.

    Each sets about two knobs in three to an end of their ranges, and leaves the others alone if it may.
    """
    points = random_values(space, count, generator)
    ends = np.where(generator.random(points.shape) < 0.5, *space.ends)
    priority = generator.random((count, space.blocks.max() + 1))
    sizes = generator.binomial(len(space.knobs), 2 / 3, count).clip(1, space.most)
    return allowed_near(space, keep_best(space, np.where(space.ordered, ends, points), priority, sizes))


def random_subsets(space: Space, count: int, generator: np.random.Generator) -> NDArray:
    """Draw points that set a uniformly random number of random knobs, at `random_values`."""
    priority = generator.random((count, space.blocks.max() + 1))
    sizes = generator.integers(1, space.most + 1, count)
    return keep_best(space, random_values(space, count, generator), priority, sizes)


def random_values(space: Space, count: int, generator: np.random.Generator) -> NDArray:
    """Draw uniformly random positions for all the knobs. They may break constraints and exclusions."""
    encoding, uniforms = space.encoding, generator.random((count, len(space.knobs)))
    points = space.ends[0] + uniforms * (space.ends[1] - space.ends[0])
    for at, axis in enumerate(space.axes):
        if axis.choices is not None or (axis.grid and not encoding.logged[at]):
            points[:, at] = encoding.positions(axis.at(np.floor(uniforms[:, at] * axis.size)), at)
    for members, total in sorted(space.rules.blends, key=lambda blend: space.blocks[blend.members[0]]):
        parts = [space.axes[at] for at in members]
        points[:, members] = encoding.positions(random_blends(parts, total, count, generator), members)
    if space.table is not None:
        points[:, space.table.members] = space.table.positions[generator.integers(0, len(space.table), count)]
    return place(space, points)


def keep_best(space: Space, points: NDArray, priority: NDArray, most: NDArray | int) -> NDArray:
    """Unset optional blocks until each point sets at most `most` knobs and is within the budget.

    The blocks with the lowest `priority` `[count, blocks]` go first.
    """
    sizes, costs, budget = space.block_sizes, space.block_costs, space.budget * (1 + 1e-9)
    offered = (~np.isnan(points) @ space.members > 0) & (costs <= budget)
    order = np.where(offered, -priority, np.inf).argsort(1, kind="stable")
    fits = (sizes[order].cumsum(1) <= np.reshape(most, (-1, 1))) & (costs[order].cumsum(1) <= budget)
    fits[:, 0] = True
    offered[np.arange(len(order))[:, None], order] &= fits
    return np.where(offered[:, space.blocks] | ~space.optional, points, np.nan)


def every_point(space: Space) -> NDArray | None:
    """List all the allowed points of a finite space, or return None if they are too many."""
    if space.continuous.any():
        return None
    most = _MOST_SIFTED if space.rules else _MOST_LISTED
    factors = [np.array([at]) for at in np.flatnonzero(~space.tabled & ~space.driven)]
    factors += [] if space.table is None else [space.table.members]
    numbers, designed = np.full((1, len(space.knobs)), np.nan), not space.optional.any()
    counts = [len(space.table or ()) if space.tabled[m[0]] else space.axes[m[0]].size for m in factors]
    if designed and math.prod(counts) > most:
        return None
    for members, count in zip(factors, counts, strict=True):
        roomy = numbers if designed else numbers[~np.isnan(numbers) @ space.sizes < space.most]
        if len(roomy) * count + (0 if designed else len(numbers) - 1) > most:
            return None
        if space.table is not None and space.tabled[members[0]]:
            values = space.table.numbers
        else:
            values = space.axes[members[0]].at(np.arange(count))[:, None]
        more = roomy.repeat(len(values), 0)
        more[:, members] = np.tile(values, (len(roomy), 1))
        for coupling in space.couplings:
            more[:, coupling.driven] = space.axes[coupling.driven].nearest(coupling.implied(more))
        numbers = more if designed else np.concatenate([numbers, more])
    points = space.encoding.positions(numbers[space.keeps(numbers)])
    points = points[space.fits(points)]
    return distinct(points) if len(points) <= _MOST_LISTED else None


@dataclass(frozen=True, eq=False)
class Strata:
    """Groups of each knob's values, which a balanced design uses equally often.

    A knob with labels or few values has a stratum for each. Any other has `count` strata, cut at the
    quantiles of a `sample` of allowed points. Leaving a knob alone is its last stratum.
    """

    space: Space
    sample: NDArray
    count: int

    @cached_property
    def edges(self) -> list[NDArray]:
        """The cuts between the strata of each knob."""
        edges = []
        for column, labelled in zip(self.sample.T, self.space.encoding.labelled, strict=True):
            values = np.unique(column := column[~np.isnan(column)])
            if labelled or len(values) <= self.count:
                edges.append((values[1:] + values[:-1]) / 2)
            else:
                edges.append(np.quantile(column, np.arange(1, self.count) / self.count))
        return edges

    @cached_property
    def of_sample(self) -> NDArray:
        return self.of(self.sample)

    @cached_property
    def _most(self) -> int:
        return max(map(len, self.edges)) + 1

    def of(self, points: NDArray) -> NDArray:
        """Return the stratum of each value, as `[points, knobs]`."""
        strata = np.column_stack([edges.searchsorted(points[:, at]) for at, edges in enumerate(self.edges)])
        return np.where(np.isnan(points), self._most, strata)

    def off_centre(self, points: NDArray, at: int) -> NDArray:
        """Return how far knob `at` lies from the middle of its stratum in each point, from 0 to 0.5."""
        if len(self.edges[at]) + 1 != self.count or self.space.encoding.labelled[at]:
            return np.zeros(len(points))
        values = np.sort(self.sample[~np.isnan(self.sample[:, at]), at])
        ranks = values.searchsorted(points[:, at]) + values.searchsorted(points[:, at], "right")
        return np.abs(ranks / 2 / max(len(values), 1) * self.count % 1 - 0.5)

    def uses(self, points: NDArray) -> NDArray:
        """Count the points in each stratum, as `[strata, knobs]`."""
        return np.column_stack(
            [np.bincount(column, minlength=self._most + 1) for column in self.of(points).T]
        )

    def neglected(self, uses: NDArray, count: int, generator: np.random.Generator) -> NDArray:
        """Return `count` points of the sample, with each set knob moved to one of its least used strata."""
        points = self.sample[generator.integers(0, len(self.sample), count)]
        crowding = np.where(np.isnan(self.sample), np.inf, np.take_along_axis(uses, self.of_sample, 0))
        for at, column in enumerate(crowding.T):
            rare = generator.choice(self.sample[column == column.min(), at], count)
            points[:, at] = np.where(np.isnan(points[:, at]), np.nan, rare)
        return points
