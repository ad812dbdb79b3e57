"""Find promising settings: survey each knob, recombine the best, then climb the gradient."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.acquisition.measured import past_points
from core.acquisition.utility import OUTRANKED, Margins, Utility
from core.belief.posterior import Belief
from core.errors import InputError
from core.priors import Effort
from core.space.encoding import keys
from core.space.sampling import keep_best, random_points, random_values
from core.space.search_space import Space, snap
from core.space.snapping import allowed_near, least_move

# MERGED Points with what is expected of them.


Function = Utility | Callable[[NDArray], NDArray]


class Found(NamedTuple):
    """See `Margins` for the last two fields."""

    points: NDArray
    mean: NDArray
    spread: NDArray
    slack: NDArray
    doubt: NDArray

    def promise(self, optimism: float | NDArray) -> NDArray:
        """Whatever the limits say."""
        return self.mean + optimism * self.spread

    def score(self, optimism: float | NDArray) -> NDArray:
        """Points that break a limit rank below all others, by how near they may be to keeping it."""
        if not self.slack.size:
            return self.promise(optimism)
        margins, hope = Margins(self.slack, self.doubt), (self.doubt * (self.slack < 0)).sum(1)
        nearness = np.maximum(optimism, 0) * hope - margins.breach + 1e-3 * self.mean
        return np.where(margins.kept, self.promise(optimism), OUTRANKED + nearness)

    def part(self, rows: slice | NDArray) -> "Found":
        return Found(*(field[rows] for field in self))

    def plus(self, more: "Found") -> "Found":
        return Found(*map(np.concatenate, zip(self, more, strict=True)))


def judge(utility: Function, points: NDArray) -> Found:
    """`utility` may be any function from points to draws `[points, draws]`."""
    none = np.zeros((len(points), 0))
    draws, margins = (
        utility.appraise(points) if isinstance(utility, Utility) else (utility(points), (none, none))
    )
    mean = draws.sum(1) / draws.shape[1]
    draws = draws - mean[:, None]
    return Found(points, mean, np.sqrt(np.vecdot(draws, draws) / draws.shape[1]), *margins)


# MERGED Steps up the gradient, which slide along a limit when they meet one.


_STRIDES = 0.3 * 0.35 ** np.arange(4)
_PROBE = 0.004
_CLEARANCES = np.array([0.002, 0.1])  # from a limit, which may be curved, as shares of the stride


class Probes(NamedTuple):
    points: NDArray
    owner: NDArray  # the start that each differs from
    knob: NDArray
    nudge: NDArray


def probes_of(space: Space, starts: NDArray) -> Probes:
    """For a gradient by differences. They need not be allowed settings."""
    owner, knob = np.nonzero(~np.isnan(starts) & space.ordered & ~space.driven)
    points, nudge = starts[owner], np.where(starts[owner, knob] > 0.5, -_PROBE, _PROBE) * space.widths[knob]
    points[np.arange(len(owner)), knob] += nudge
    for link in space.links:
        implied = link.implied(space.encoding.numbers(points)).clip(*space.axes[link.driven][:2])
        points[:, link.driven] = space.encoding.positions(implied, link.driven)
    return Probes(points, owner, knob, nudge)


def climb(space: Space, bold: NDArray, probed: Found, best: Found, probes: Probes, judged: Found) -> NDArray:
    """Steps of several lengths from the `best` points, up the gradient of each knob still where `probed`.

    Those two have a point for each optimism in `bold`, and `judged` has one for each probe.
    """
    rises = judged.promise(bold[probes.owner, 0]) - probed.promise(bold[:, 0])[probes.owner]
    changes = np.column_stack([rises, probed.slack[probes.owner] - judged.slack])
    slopes = np.zeros((len(bold), changes.shape[1], len(space.knobs)))  # of the gain, then of each breach
    slopes[probes.owner, :, probes.knob] = changes / probes.nudge[:, None]
    slopes[:, 0] *= best.points == probed.points
    for members, _ in space.rules.blends:  # A mixture can move only along its total.
        slopes[..., members] -= slopes[..., members].mean(2, keepdims=True)
    gradient, start = slopes[:, 0] * space.widths, best.points
    gradient[(start <= space.ends[0]) & (gradient < 0) | (start >= space.ends[1]) & (gradient > 0)] = 0
    direction = space.widths * gradient / (np.abs(gradient).max(1, keepdims=True) + 1e-12)
    steps = (start + _STRIDES[:, None, None] * direction).reshape(-1, start.shape[1])
    return _within_limits(space, steps, best, slopes[:, 1:]) if best.slack.size else steps


def _within_limits(space: Space, steps: NDArray, best: Found, slopes: NDArray) -> NDArray:
    """The steps moved back to where the limits should hold, if they are straight."""
    owner = np.tile(np.arange(len(best.points)), len(_STRIDES) * len(_CLEARANCES))
    clearance = np.outer(_CLEARANCES, _STRIDES).repeat(len(best.points))[:, None] * space.widths.min()
    steps, start = np.tile(steps, (len(_CLEARANCES), 1)), best.points[owner]
    slopes = slopes[owner] * ~np.isnan(start)[:, None]
    wanted = clearance * np.linalg.norm(slopes, axis=2) - best.slack[owner]
    for movable in (space.ordered, space.continuous):  # The second makes up for the rounding to steps.
        steps = snap(space, steps)
        for _ in range(3):
            excess = wanted + np.vecdot(slopes, np.nan_to_num(steps - start)[:, None])
            steps = least_move(slopes * movable, excess, steps, space.ends)
    return steps


# MERGED Where a search looks next, without a gradient. The points still have to be snapped.


_SURVEYED = 24
_ADD_BEST, _ADD, _DROP, _REDRAW, _NUDGE = range(5)


def survey(space: Space, relevance: NDArray, generator: np.random.Generator) -> NDArray:
    """Each of the likeliest blocks alone, across its range."""
    lines = [np.zeros((0, len(space.knobs)))]
    if not space.optional.all():  # No block can be set alone.
        return lines[0]
    chance = relevance @ space.members / space.members.sum(0)
    likeliest = np.argsort(-chance - 0.01 * generator.random(len(chance)))[:_SURVEYED]
    for block in likeliest.tolist():
        members = space.blocks == block
        count = max(6, 36 // len(likeliest)) if chance[block] > 0.1 else 2
        if members.sum() > 1:
            values = random_values(space, max(count, 3) * members.sum(), generator)
        elif (choices := space.axes[at := members.argmax()].choices) is not None:
            values = space.encoding.positions(choices, at)[:, None]
        else:
            values = np.arange(count)[:, None] / (count - 1)
        lines.append(np.where(members, values, np.nan))
    return np.concatenate(lines)


def neighbours(
    space: Space, found: Found, bold: NDArray, count: int, generator: np.random.Generator
) -> NDArray:
    """Variations on each best point: blocks dropped, added at their best values, nudged or redrawn."""
    score, knobs, blocks = found.score(bold), *space.members.shape
    in_use = ~np.isnan(found.points) @ space.members > 0
    alone = np.where(in_use.T & (in_use.sum(1) == 1), score[:, None], -np.inf)
    merit, ideal = alone.max(2), found.points[alone.argmax(2)[:, space.blocks], np.arange(knobs)]
    rank, leader = (-merit).argsort().argsort(), score.argmax(1)
    owner, move = np.divmod(np.arange(len(bold) * count)[:, None], count)
    owner, move = owner[:, 0], move % 5
    best, used = found.points[leader[owner]], in_use[leader[owner]]
    redrawn = random_values(space, len(owner), generator)
    ideal = np.where(np.isinf(merit)[:, space.blocks], redrawn[: len(bold)], ideal)

    # Each neighbour draws a block that it lacks, likelier the better it is alone, and two that it has.
    chances = np.array([~used / (1 + rank[owner]), used, used]) + 1e-9
    new, old, second = (chances / generator.exponential(size=chances.shape)).argmax(2)[
        ..., None
    ] == space.blocks
    edges = np.where(space.continuous & (generator.random(redrawn.shape) < 0.5), redrawn.round(), redrawn)
    added = new & (move <= _ADD) & np.isnan(best)
    points = np.where(added, np.where(move == _ADD_BEST, ideal[owner], edges), best)
    # A block that cannot be added or dropped is redrawn instead.
    forced = ~space.optional & (old & (move < _NUDGE) | second & (move == _ADD_BEST))
    points = np.where(old & (move == _DROP), np.nan, points)
    points = np.where(old & (move == _REDRAW) | forced, edges, points)
    nudges = generator.standard_normal(redrawn.shape) * generator.uniform(0, 0.2, move.shape)
    points += nudges * space.widths * ((move == _NUDGE) & space.ordered)
    priority = added @ space.members + generator.random((len(owner), blocks))
    # The best few blocks together, each at the value that is best for it alone.
    most = min(blocks, space.most)
    sizes = np.array(sorted({round(most ** (step / 4)) for step in range(5)}))[:, None, None]
    unions = np.where(rank[:, space.blocks] < sizes, ideal, np.nan).reshape(-1, knobs)
    priority = np.concatenate([priority, *[-rank] * len(sizes)])
    return keep_best(space, np.concatenate([points, unions]), priority, space.most)


# MERGED Find promising settings: survey each knob, recombine the best, then climb the gradient.


def search(
    space: Space,
    utility: Function,
    relevance: NDArray,
    starts: NDArray,
    optimisms: Sequence[float],
    effort: Effort,
    generator: np.random.Generator,
) -> Found:
    """Maximise mean + optimism * spread for each optimism, and return every point tried on the way.

    `relevance` `[knobs]` says where to look first, and `starts` are settings worth trying as they are.
    A call of `utility` costs as much as dozens of points, so each round makes just one.
    """
    if space.listed is not None:
        return judge(utility, space.listed)
    known: set[bytes] = set()

    def untried(*parts: NDArray) -> NDArray:
        points = allowed_near(space, np.concatenate(parts))
        new = {key: at for at, key in enumerate(keys(points)) if key not in known}
        known.update(new)
        return points[list(new.values())]

    first = untried(
        random_points(space, effort.draws, generator), starts, survey(space, relevance, generator)
    )
    if not len(first):
        raise InputError(f"No allowed experiment fits the budget of {space.budget:g}. Raise it.")
    found, bold = judge(utility, first), np.array(optimisms)[:, None]
    steps = none = first[:0]
    for left in reversed(range(effort.rounds)):
        best = found.part(found.score(bold).argmax(1))
        fresh = untried(steps, neighbours(space, found, bold, effort.neighbours, generator))
        probes = probes_of(space, best.points) if 0 < left <= effort.climbs else None
        if not len(points := np.concatenate([fresh, none if probes is None else probes.points])):
            continue
        judged = judge(utility, points)
        found = found.plus(judged.part(slice(len(fresh))))
        if probes is not None:
            leaders = found.part(found.score(bold).argmax(1))
            steps = climb(space, bold, best, leaders, probes, judged.part(slice(len(fresh), None)))
    return found


# MERGED What recommending one setting and recommending a front have in common.


def careful_search(belief: Belief, utility: Function, generator: np.random.Generator) -> Found:
    priors = belief.data.priors.decision
    effort = priors.adoption_effort._replace(draws=belief.surrogate.effort.draws)
    starts, optimisms = past_points(belief, 32), [priors.adoption_optimism]
    return search(belief.space, utility, belief.relevance, starts, optimisms, effort, generator)


def only_failed(belief: Belief, points: NDArray) -> NDArray:
    """Whether each point has failed, and has never been measured."""
    if not belief.history.failed:
        return np.zeros(len(points), bool)
    failed = set(keys(belief.space.encoding.points(belief.history.failed)))
    failed -= set(keys(past_points(belief, len(belief.history))))
    return np.array([key in failed for key in keys(points)], bool)
