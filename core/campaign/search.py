"""Find promising settings: survey each knob, recombine the best, then climb the gradient."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.campaign.space import (
    Space,
    distinct,
    every_point,
    keep_best,
    keys,
    random_points,
    random_values,
    snap,
)
from core.campaign.utility import Utility

_SURVEYED = 24
_NEIGHBOURS = 20
_STRIDES = 0.3 * 0.35 ** np.arange(5)
_PROBE = 0.004


class Found(NamedTuple):
    points: NDArray
    mean: NDArray
    spread: NDArray

    def score(self, optimism: float) -> NDArray:
        return self.mean + optimism * self.spread

    def best(self, optimism: float) -> NDArray:
        return self.points[self.score(optimism).argmax()]


def _judge(utility: Utility, points: NDArray) -> Found:
    draws = utility(points)
    return Found(points, draws.mean(1), draws.std(1))


def _extend(space: Space, utility: Utility, found: Found, points: NDArray) -> Found:
    points = distinct(snap(space, points))
    known = set(keys(found.points))
    more = _judge(
        utility, points[space.allows(points) & np.array([key not in known for key in keys(points)], bool)]
    )
    return Found(*(np.concatenate(pair) for pair in zip(found, more, strict=True)))


def search(
    space: Space,
    utility: Utility,
    relevance: NDArray,
    starts: NDArray,
    optimisms: Sequence[float],
    effort: int,
    generator: np.random.Generator,
) -> Found:
    """Maximise mean + optimism * spread for each optimism, and return every point tried on the way.

    `relevance` `[knobs]` says where to look first, and `starts` are settings worth trying as they are.
    """
    if (listed := every_point(space)) is not None:
        return _judge(utility, listed)
    found = _judge(utility, random_points(space, 512 if space.problem.designed else 16, generator))
    found = _extend(space, utility, found, np.vstack([starts, _survey(space, relevance, generator)]))
    for _ in range(effort + 2 * space.problem.designed):
        nearby = [_neighbours(space, found, optimism, generator) for optimism in optimisms]
        found = _extend(space, utility, found, np.vstack(nearby))
    for _ in range(effort - 1 + 4 * space.problem.designed):
        found = _extend(space, utility, found, _climb(space, utility, found, optimisms))
    return found


def _survey(space: Space, relevance: NDArray, generator: np.random.Generator) -> NDArray:
    """Each of the likeliest blocks alone, across its range."""
    chance = np.bincount(space.blocks, relevance) / np.bincount(space.blocks)
    likeliest = np.argsort(-chance - 0.01 * generator.random(len(chance)))[:_SURVEYED]
    fine = max(7, 48 // len(likeliest))
    everything = random_values(space, 64, generator)
    lines = [np.zeros((0, len(space.knobs)))]
    for block in () if space.problem.designed else likeliest:
        members = space.blocks == block
        count = fine if chance[block] > 0.1 else 3
        line = np.where(members, everything[: count * members.sum()], np.nan)
        if members.sum() == 1:
            steps = space.steps[members.argmax()]
            values = np.linspace(0, 1, count) if steps is None else steps
            line = np.where(members, values[:, None], np.nan)
        lines.append(line)
    return np.vstack(lines)


def _neighbours(space: Space, found: Found, optimism: float, generator: np.random.Generator) -> NDArray:
    """Variations on the best point: blocks dropped, added at their best values, moved a little or redrawn."""
    score, blocks = found.score(optimism), space.blocks.max() + 1
    count = _NEIGHBOURS * (4 if space.problem.designed else 1)
    best = found.best(optimism)
    is_set = ~np.isnan(found.points)
    member = space.blocks[:, None] == np.arange(blocks)
    in_use = 1.0 * is_set @ member > 0
    alone = np.where(in_use & (in_use.sum(1, keepdims=True) == 1), score[:, None], -np.inf)
    merit, ideal = alone.max(0), found.points[alone.argmax(0)[space.blocks], np.arange(len(best))]
    redrawn = random_values(space, count, generator)
    ideal = np.where(np.isnan(ideal) | np.isinf(merit)[space.blocks], redrawn, ideal)
    rank = (-merit).argsort().argsort()

    def some(chances: NDArray) -> NDArray:
        """One block for each neighbour, drawn in proportion to `chances`."""
        return (np.log(chances + 1e-9) + generator.gumbel(size=(count, blocks))).argmax(1)[
            :, None
        ] == space.blocks

    used = 1.0 * ~np.isnan(best) @ member > 0
    move = (np.arange(count) % 5)[:, None]
    edges = np.where(space.continuous & (generator.random(redrawn.shape) < 0.5), redrawn.round(), redrawn)
    nudged = best + generator.normal(size=redrawn.shape) * generator.uniform(0, 0.2, (count, 1))
    added = some(~used / (1 + rank)) & (move <= 1) & ~used[space.blocks]
    points = np.where(added, np.where(move == 0, ideal, edges), best)
    if space.problem.designed:
        points = np.where(some(used) & (move <= 2) | some(used) & (move == 0), edges, points)
    else:
        points = np.where(some(used) & (move == 2), np.nan, points)
    points = np.where(some(used) & (move == 3), edges, points)
    points = np.where((move == 4) & [not knob.categorical for knob in space.knobs], nudged, points)
    priority = 1.0 * added @ member + generator.random((count, blocks))
    # The best few blocks together, each at the value that is best for it alone.
    sizes = np.unique(np.geomspace(1, min(blocks, space.problem.set_size), 6).round())
    unions = np.where(rank[space.blocks] < sizes[:, None], ideal[0], np.nan)
    priority = np.vstack([priority, np.tile(-rank, (len(sizes), 1))])
    return keep_best(space, np.vstack([points, unions]), priority, space.problem.set_size)


def _climb(space: Space, utility: Utility, found: Found, optimisms: Sequence[float]) -> NDArray:
    """Steps of several lengths up the gradient, taken by differences, from each best point."""
    ordered = [not knob.categorical for knob in space.knobs]
    starts = np.stack([found.best(optimism) for optimism in optimisms])
    owner, knob = np.nonzero(~np.isnan(starts) & ordered)
    nudge = np.where(starts[owner, knob] > 0.5, -_PROBE, _PROBE)
    probes = _judge(utility, starts[owner] + nudge[:, None] * np.eye(starts.shape[1])[knob])
    heights = np.array([found.score(optimism).max() for optimism in optimisms])
    gradient = np.zeros_like(starts)
    gradient[owner, knob] = (
        probes.mean + np.asarray(optimisms)[owner] * probes.spread - heights[owner]
    ) / nudge
    for block in np.flatnonzero(np.bincount(space.blocks) > 1):  # A mixture can move only along its total.
        members = space.blocks == block
        gradient[:, members] -= gradient[:, members].mean(1, keepdims=True)
    gradient[(starts <= 0) & (gradient < 0) | (starts >= 1) & (gradient > 0)] = 0
    direction = gradient / (np.abs(gradient).max(1, keepdims=True) + 1e-12)
    return (starts + _STRIDES[:, None, None] * direction).reshape(-1, starts.shape[1])
