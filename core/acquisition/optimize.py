"""Maximise an upper confidence bound, mean + coefficient * sd, over the allowed settings.

The search scores random settings and each knob alone. It then varies and recombines its best points for some
rounds. In the last rounds it also steps along a finite-difference gradient, and tries every other label.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.acquisition.measured import past_points, unanswered_failures
from core.acquisition.utility import OUTRANKED, Margins, Utility
from core.belief.posterior import Belief
from core.errors import InputError
from core.priors import Effort
from core.space.encoding import distinct, keys
from core.space.sampling import keep_best, random_points, random_values
from core.space.search_space import Space
from core.space.snapping import allowed_near, least_move, snap

DrawsFunction = Utility | Callable[[NDArray], NDArray]  # from points to draws [points, draws] of their gain

_STEP_LENGTHS = 0.3 * 0.35 ** np.arange(4)  # along the gradient, as shares of a knob's range
_PROBE_LENGTH = 0.004  # of a finite difference, as a share of a knob's range
_CLEARANCES = np.array([0.002, 0.1])  # kept from a limit, which may be curved, as shares of a step

_SURVEYED = 24  # the most blocks of knobs that are tried alone
_ADD_BEST, _ADD, _DROP, _REDRAW, _NUDGE = range(5)  # the kinds of move to a neighbour


class Scored(NamedTuple):
    """Points with the posterior mean and standard deviation of their gain.

    `slack` and `slack_sd` are their `Margins` from the limits.
    """

    points: NDArray
    mean: NDArray
    sd: NDArray
    slack: NDArray
    slack_sd: NDArray

    def ucb(self, coefficient: float | NDArray) -> NDArray:
        """Return the upper confidence bound, with no regard to the limits."""
        return self.mean + coefficient * self.sd

    def score(self, coefficient: float | NDArray) -> NDArray:
        """Return the upper confidence bound of the points that keep the limits.

        The other points rank below all of those, in the order of how nearly they may keep them.
        """
        if not self.slack.size:
            return self.ucb(coefficient)
        margins, broken_sd = Margins(self.slack, self.slack_sd), (self.slack_sd * (self.slack < 0)).sum(1)
        nearness = np.maximum(coefficient, 0) * broken_sd - margins.breach + 1e-3 * self.mean
        return np.where(margins.kept, self.ucb(coefficient), OUTRANKED + nearness)

    def part(self, rows: slice | NDArray) -> "Scored":
        return Scored(*(field[rows] for field in self))

    def plus(self, more: "Scored") -> "Scored":
        return Scored(*map(np.concatenate, zip(self, more, strict=True)))


def evaluate(utility: DrawsFunction, points: NDArray) -> Scored:
    """Score `points` by a `Utility`, or by any function from points to draws `[points, draws]`."""
    none = np.zeros((len(points), 0))
    draws, margins = (
        utility.appraise(points) if isinstance(utility, Utility) else (utility(points), (none, none))
    )
    mean = draws.sum(1) / draws.shape[1]
    draws = draws - mean[:, None]
    return Scored(points, mean, np.sqrt(np.vecdot(draws, draws) / draws.shape[1]), *margins)


def search(
    space: Space,
    utility: DrawsFunction,
    relevance: NDArray,
    starts: NDArray,
    ucb_coefficients: Sequence[float],
    effort: Effort,
    generator: np.random.Generator,
) -> Scored:
    """Maximise the upper confidence bound for each coefficient, and return every point tried on the way.

    `relevance` `[knobs]` says where to look first, and `starts` are settings worth trying as they are. A
    space that is small enough to list is scored whole. A call of `utility` costs as much as dozens of points,
    so each round makes just one.
    """
    if space.listed is not None:
        return evaluate(utility, space.listed)
    known: set[bytes] = set()

    def untried(*parts: NDArray) -> NDArray:
        points = allowed_near(space, np.concatenate(parts))
        new = {key: at for at, key in enumerate(keys(points)) if key not in known}
        known.update(new)
        return points[list(new.values())]

    first = untried(
        random_points(space, effort.draws, generator), starts, _survey(space, relevance, generator)
    )
    if not len(first):
        raise InputError(f"No allowed experiment fits the budget of {space.budget:g}. Raise it.")
    found, coefficients = evaluate(utility, first), np.array(ucb_coefficients)[:, None]
    steps = none = first[:0]
    for left in reversed(range(effort.rounds)):
        best = found.part(found.score(coefficients).argmax(1))
        relabelled = _relabelled(space, best.points) if left <= effort.gradient_rounds else none
        neighbours = _neighbours(space, found, coefficients, effort.neighbours, generator)
        fresh = untried(steps, neighbours, relabelled)
        probes = _gradient_probes(space, best.points) if 0 < left <= effort.gradient_rounds else None
        if not len(points := np.concatenate([fresh, none if probes is None else probes.points])):
            continue
        scored = evaluate(utility, points)
        found = found.plus(scored.part(slice(len(fresh))))
        if probes is not None:
            leaders = found.part(found.score(coefficients).argmax(1))
            steps = _gradient_steps(
                space, coefficients, best, leaders, probes, scored.part(slice(len(fresh), None))
            )
    return found


def recommendation_search(belief: Belief, utility: DrawsFunction, generator: np.random.Generator) -> Scored:
    """Search for a setting to recommend: from the best experiments, with more effort, by a lower bound."""
    priors = belief.data.priors.decision
    effort = priors.recommendation_effort._replace(draws=belief.surrogate.effort.draws)
    starts, ucb_coefficients = past_points(belief, 32), [priors.recommendation_coefficient]
    return search(belief.space, utility, belief.relevance, starts, ucb_coefficients, effort, generator)


def only_failed(belief: Belief, points: NDArray) -> NDArray:
    """Mark the points that have failed in the current context, and have not also worked in it."""
    failed = set(keys(unanswered_failures(belief)))
    return np.array([key in failed for key in keys(points)], bool)


def _survey(space: Space, relevance: NDArray, generator: np.random.Generator) -> NDArray:
    """Return points that set one block of knobs alone, across its range, for the most relevant blocks.

    The points are not yet snapped to allowed settings.
    """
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


def _neighbours(
    space: Space, found: Scored, coefficients: NDArray, count: int, generator: np.random.Generator
) -> NDArray:
    """Return `count` variations on the best point for each coefficient, not yet snapped to allowed settings.

    A variation drops a block of knobs, adds one, redraws one, or nudges all the numbers.
    """
    score, knobs, blocks = found.score(coefficients), *space.members.shape
    in_use = ~np.isnan(found.points) @ space.members > 0
    alone = np.where(in_use.T & (in_use.sum(1) == 1), score[:, None], -np.inf)
    merit, ideal = alone.max(2), found.points[alone.argmax(2)[:, space.blocks], np.arange(knobs)]
    rank, leader = (-merit).argsort().argsort(), score.argmax(1)
    owner, move = np.divmod(np.arange(len(coefficients) * count)[:, None], count)
    owner, move = owner[:, 0], move % 5
    best, used = found.points[leader[owner]], in_use[leader[owner]]
    redrawn = random_values(space, len(owner), generator)
    ideal = np.where(np.isinf(merit)[:, space.blocks], redrawn[: len(coefficients)], ideal)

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


def _relabelled(space: Space, points: NDArray) -> NDArray:
    """Return every variation on the `points` that gives one knob another label. Labels have no gradient."""
    points, variations = distinct(points), [points[:0]]
    for at in np.flatnonzero(~space.ordered).tolist():
        if (labels := space.axes[at].choices) is not None:
            varied = points[~np.isnan(points[:, at])].repeat(len(labels), 0)
            varied[:, at] = np.resize(labels, len(varied))
            variations.append(varied)
    return np.concatenate(variations)


class Probes(NamedTuple):
    """Points that each differ slightly from a start in one knob, for a finite-difference gradient."""

    points: NDArray
    owner: NDArray  # the index of the start that each differs from
    knob: NDArray  # the knob in which it differs
    nudge: NDArray  # and by how much


def _gradient_probes(space: Space, starts: NDArray) -> Probes:
    """Nudge each ordered knob that is set in each of `starts`. The probes need not be allowed settings."""
    owner, knob = np.nonzero(~np.isnan(starts) & space.ordered & ~space.driven)
    points, nudge = (
        starts[owner],
        np.where(starts[owner, knob] > 0.5, -_PROBE_LENGTH, _PROBE_LENGTH) * space.widths[knob],
    )
    points[np.arange(len(owner)), knob] += nudge
    for coupling in space.couplings:
        implied = coupling.implied(space.encoding.numbers(points)).clip(*space.axes[coupling.driven][:2])
        points[:, coupling.driven] = space.encoding.positions(implied, coupling.driven)
    return Probes(points, owner, knob, nudge)


def _gradient_steps(
    space: Space, coefficients: NDArray, probed: Scored, best: Scored, probes: Probes, scored: Scored
) -> NDArray:
    """Take steps of several lengths up the gradient from the `best` points, sliding along any limit.

    `probed` and `best` hold a point for each coefficient, and `scored` one for each probe. The gradient was
    measured at `probed`, so it is used only for the knobs in which `best` has the same value.
    """
    rises = scored.ucb(coefficients[probes.owner, 0]) - probed.ucb(coefficients[:, 0])[probes.owner]
    changes = np.column_stack([rises, probed.slack[probes.owner] - scored.slack])
    # The slopes of the gain, and then of each breach.
    slopes = np.zeros((len(coefficients), changes.shape[1], len(space.knobs)))
    slopes[probes.owner, :, probes.knob] = changes / probes.nudge[:, None]
    slopes[:, 0] *= best.points == probed.points
    for members, _ in space.rules.blends:  # A mixture can move only along its total.
        slopes[..., members] -= slopes[..., members].mean(2, keepdims=True)
    gradient, start = slopes[:, 0] * space.widths, best.points
    gradient[(start <= space.ends[0]) & (gradient < 0) | (start >= space.ends[1]) & (gradient > 0)] = 0
    direction = space.widths * gradient / (np.abs(gradient).max(1, keepdims=True) + 1e-12)
    steps = (start + _STEP_LENGTHS[:, None, None] * direction).reshape(-1, start.shape[1])
    return _within_limits(space, steps, best, slopes[:, 1:]) if best.slack.size else steps


def _within_limits(space: Space, steps: NDArray, best: Scored, slopes: NDArray) -> NDArray:
    """Project the steps back to where the limits should hold, taking those to be linear."""
    owner = np.tile(np.arange(len(best.points)), len(_STEP_LENGTHS) * len(_CLEARANCES))
    clearance = np.outer(_CLEARANCES, _STEP_LENGTHS).repeat(len(best.points))[:, None] * space.widths.min()
    steps, start = np.tile(steps, (len(_CLEARANCES), 1)), best.points[owner]
    slopes = slopes[owner] * ~np.isnan(start)[:, None]
    wanted = clearance * np.linalg.norm(slopes, axis=2) - best.slack[owner]
    for movable in (space.ordered, space.continuous):  # The second makes up for the rounding to steps.
        steps = snap(space, steps)
        for _ in range(3):
            excess = wanted + np.vecdot(slopes, np.nan_to_num(steps - start)[:, None])
            steps = least_move(slopes * movable, excess, steps, space.ends)
    return steps
