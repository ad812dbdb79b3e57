"""Move any point to a nearby one that the space allows, and round it to a setting that a person can read."""

import math

import numpy as np
from numpy.typing import NDArray
from pyrsistent import PMap

from core.priors import DecisionPriors
from core.problem import Value
from core.space.layout import Space
from core.space.rules import project

_PROBE = 1e-7  # the length of a finite difference, in positions
_INSIDE = 1e-11  # how far past a boundary a move aims, so that rounding errors do not undo it

_DIGITS = 4  # kept after the leading digit of the range, or on a log scale of ten times the value
_TRIES = 48  # random ways of rounding the numbers up or down


def allowed_near(space: Space, points: NDArray) -> NDArray:
    """Snap the points, and drop those that are still not allowed."""
    points = snap(space, points)
    return points[space.allows(points)]


def snap(space: Space, points: NDArray, rounds: int = 12) -> NDArray:
    """`place` the points, and move those that break a constraint onto its boundary.

    That can fail, and exclusions are ignored, so ask `Space.allows` afterwards.
    """
    points = place(space, points)
    if not space.rules.constraints:
        return points
    free = space.ordered & ~space.tabled & ~space.driven & (space.ends[0] < space.ends[1])
    stepped, none = free & ~space.continuous, np.zeros(len(free))
    attempts = [(free, none)]
    if stepped.any():
        # Rounding may undo a move: the other knobs make up for it, or else the move allows for it.
        halves = stepped * 0.5 / np.array([max(axis.size - 1, 1) for axis in space.axes])
        attempts += [(space.continuous, none), (free, halves), (space.continuous, none)]
    rows = np.arange(len(points))
    for movable, room in attempts:
        rows = rows[(space.rules.excess(space.values(points[rows])) > 0).any(1)]
        if len(rows) and movable.any():
            points[rows] = place(space, _pull_inside(space, points[rows], movable, room, rounds))
    return points


def place(space: Space, points: NDArray) -> NDArray:
    """Move each knob to its nearest possible value, keeping to the table, the mixtures and the ties."""
    encoding, table = space.encoding, space.table
    points = points.clip(*space.ends)
    if space.continuous.all() and not space.rules.blends:
        return points
    before = encoding.numbers(points)
    numbers = before.copy()
    for at in np.flatnonzero(~space.continuous & ~space.tabled & ~space.driven):
        numbers[:, at] = space.axes[at].nearest(numbers[:, at])
    if table is not None:
        rows = np.flatnonzero(~np.isnan(points[:, table.members]).all(1))
        numbers[np.ix_(rows, table.members)] = table.numbers[table.nearest(points[rows])[1]]
    for members, total in space.rules.blends:
        cells, fixed = np.ix_(~np.isnan(numbers[:, members]).any(1), members), space.tabled[members]
        parts = np.where(fixed, numbers[cells], before[cells])
        numbers[cells] = project([space.axes[at] for at in members], total, parts, fixed)
    for coupling in space.couplings:
        numbers[:, coupling.driven] = space.axes[coupling.driven].nearest(coupling.implied(numbers))
    return np.where(space.continuous & (numbers == before), points, encoding.positions(numbers))


def logging_error(low: NDArray, high: NDArray, priors: DecisionPriors) -> NDArray:
    """Return how far a value that was weighed or read back may lie from the planned one, in each range.

    That is a share of the range or, since instruments err in proportion, of the values themselves. It never
    exceeds the distance at which two settings are different experiments.
    """
    span, size = high - low, np.maximum(np.abs(low), np.abs(high))
    return np.clip(priors.same_run * size, priors.same_run * span, priors.same_experiment * span)


def as_planned(space: Space, points: NDArray, priors: DecisionPriors) -> NDArray:
    """Move logged values onto the steps, choices or candidates that they miss by a `logging_error` at most.

    So 80.2 counts as 80. Any other value, and that of a continuous knob, stays as it is.
    """
    encoding, table = space.encoding, space.table
    finite = space.ordered & ~space.continuous
    if not (finite.any() and len(points)):
        return points
    numbers, (low, high) = encoding.numbers(points), np.array([(k.low, k.high) for k in space.knobs], float).T
    axes = space.offered_axes
    for at in np.flatnonzero(finite).tolist():
        numbers[:, at] = axes[at].nearest(numbers[:, at])
    low, high = np.where(encoding.logged, [[0], [1]], [low, high])[:, finite]
    reach = np.zeros(len(finite))
    reach[finite] = logging_error(low, high, priors) / np.where(high > low, high - low, 1)
    nearest = encoding.positions(numbers)
    moved = (np.abs(nearest - points) > 1e-9) & (np.abs(nearest - points) <= reach)
    if table is not None and len(rows := np.flatnonzero(moved.any(1))):
        listed, _ = table.nearest(np.where(moved, nearest, points)[rows])
        moved[np.ix_(rows[~listed], table.members)] = False
    return np.where(moved, nearest, points)


def _pull_inside(space: Space, points: NDArray, movable: NDArray, room: NDArray, rounds: int) -> NDArray:
    """Move the `movable` knobs until the constraints hold even if each knob then shifts by its `room`.

    It takes Gauss-Newton steps on the constraints that are broken. The result ignores the knobs' steps, and
    may still break a constraint.
    """
    points, rows, moved = points.copy(), np.arange(len(points)), np.flatnonzero(movable)
    each, constraints = np.arange(len(moved)), len(space.rules.constraints)
    for _ in range(rounds if len(moved) else 0):
        here = points[rows]
        nudges = np.where(here[:, moved] > 0.5, -_PROBE, _PROBE)
        probes = np.repeat(here[:, None], len(moved) + 1, 1)
        probes[:, each + 1, moved] += nudges
        excess = _excess(space, probes.reshape(-1, points.shape[1])).reshape(*probes.shape[:2], -1)
        slopes = np.zeros((len(rows), excess.shape[2], points.shape[1]))
        with np.errstate(over="ignore"):
            rates = (excess[:, 1:] - excess[:, :1]) / nudges[..., None]
        slopes[:, :, moved] = np.nan_to_num(rates).clip(-1e150, 1e150).mT
        excess = excess[:, 0]
        excess[:, :constraints] += np.abs(slopes[:, :constraints]) @ room
        outside = (excess > 0).any(1) & np.isfinite(excess).all(1)
        there = least_move(slopes[outside], excess[outside], here[outside], space.ends)
        points[rows[outside]] = there
        if not len(rows := rows[outside][(np.abs(there - here[outside]) > 0).any(1)]):
            break
    return points


def _excess(space: Space, points: NDArray) -> NDArray:
    """Return how far each point breaks each constraint, and then each mixture's total from both sides."""
    numbers = space.encoding.numbers(points)
    for coupling in space.couplings:
        numbers[:, coupling.driven] = coupling.implied(numbers)
    columns = [space.rules.excess(numbers)]
    for members, total in space.rules.blends:
        over = np.nan_to_num(numbers[:, members].sum(1, keepdims=True) - total)
        columns += [over - 1e-13 * abs(total), -over - 1e-13 * abs(total)]
    return np.hstack(columns)


def least_move(slopes: NDArray, excess: NDArray, points: NDArray, ends: NDArray) -> NDArray:
    """Move `points` `[count, knobs]` the shortest way onto the planes that they are on or beyond.

    Each plane is given by its `slopes` `[count, planes, knobs]` and the point's `excess` `[count, planes]`.
    The points stay within `ends`.
    """
    norms = np.linalg.norm(slopes, axis=2) + 1e-300
    with np.errstate(over="ignore"):
        distance = (excess / norms).clip(-1, 1e6)
    active = distance > -1e-9
    normals, wanted = slopes / norms[..., None] * active[..., None], (distance + _INSIDE) * active
    for _ in range(3):  # A knob that is pressed against the end of its range leaves the work to the others.
        gram = normals @ normals.mT + 1e-12 * np.eye(excess.shape[1])
        move = -(normals.mT @ np.linalg.solve(gram, wanted[..., None]))[..., 0]
        pressed = (points <= ends[0]) & (move < 0) | (points >= ends[1]) & (move > 0)
        if not pressed.any():
            break
        normals = normals * ~pressed[:, None]
    return np.where(move == 0, points, (points + move).clip(*ends))


def setting_of(space: Space, point: NDArray) -> PMap[str, Value]:
    """Convert a point to a setting with short numbers that keep every rule exactly as they are written.

    Numbers are rounded to the nearest if the rules allow it, else up or down, and else to more digits.
    """
    numbers = space.values(point[None])[0]
    for extra in range(0, 10, 2):
        for leans in _leanings(len(numbers), bool(space.rules.constraints or space.rules.exclusions)):
            rounded = _rounded(space, numbers, leans, extra)
            if space.keeps(rounded[None])[0]:
                return space.encoding.written(rounded)
    return space.encoding.written(numbers)


def _leanings(knobs: int, any_way: bool) -> NDArray:
    """Return, for each try, the share of the last digit to add to each number before it is rounded."""
    if not any_way:
        return np.zeros((1, knobs))
    signs = np.unique(np.random.default_rng(0).choice([-0.499, 0.499], (_TRIES, knobs)), axis=0)
    return np.vstack([np.zeros(knobs), signs])


def _rounded(space: Space, numbers: NDArray, leans: NDArray, extra: int) -> NDArray:
    """Round the continuous knobs with `extra` more digits, keeping the mixtures' totals and the ties."""

    def short(at: int, number: float) -> float:
        axis, knob = space.axes[at], space.knobs[at]
        if math.isnan(number) or number in (axis.low, axis.high) or math.isfinite(axis.size):
            return number
        span = (knob.high - knob.low) * space.widths[at]
        span = min(span, 10 * number * space.widths[at]) if knob.scale == "log" else span
        digits = _DIGITS + extra - math.floor(math.log10(span))
        return min(max(round(float(number + leans[at] * 10.0**-digits), digits), axis.low), axis.high)

    numbers = np.array([short(at, x) if space.continuous[at] else x for at, x in enumerate(numbers.tolist())])
    for members, total in space.rules.blends:
        if len(free := members[space.continuous[members]]) and not np.isnan(numbers[free]).any():
            # The part with most room absorbs the rounding of the others.
            at = max(
                free, key=lambda at: min(numbers[at] - space.axes[at].low, space.axes[at].high - numbers[at])
            )
            rest = math.fsum([total, *-numbers[members[members != at]]])
            last = 12 - math.floor(math.log10(np.abs(numbers[members]).max() or 1))
            numbers[at] = space.axes[at].nearest(np.array(round(rest, last)))
    for coupling in space.couplings:
        numbers[coupling.driven] = short(
            coupling.driven, float(space.axes[coupling.driven].nearest(coupling.implied(numbers)))
        )
    return numbers
