"""Settings that differ in one knob, or in two, with the others held at each of several backgrounds."""

import numpy as np
from numpy.typing import NDArray

from core.belief.posterior import Belief
from core.space import mixtures
from core.space.sampling import random_points, random_values
from core.space.search_space import Space


def levels_of(space: Space, knob: int, most: int) -> NDArray:
    """The positions of a knob's allowed labels, or of up to `most` of its numbers from end to end."""
    axis, encoding = space.axes[knob], space.encoding
    if space.table is not None and space.tabled[knob]:
        listed = np.unique(space.table.positions[:, space.table.members == knob])
        values = listed[~np.isnan(listed)]
    else:
        values = np.zeros(0)
    if not len(values) and (axis.choices is not None or axis.size <= most):
        alone = np.full((int(axis.size), len(space.knobs)), np.nan)
        alone[:, knob] = axis.at(np.arange(axis.size))
        values = encoding.positions(alone[space.rules.kept(alone), knob], knob)
    if len(values):
        spread = np.linspace(0, len(values) - 1, most).round().astype(int)
        return values[np.unique(spread)] if space.ordered[knob] else values
    ends = np.array([axis.low, axis.high], float)
    for members, total in space.rules.blends:
        if knob in members:  # The other parts leave it only so much room.
            others = np.array([space.axes[at][:2] for at in members if at != knob]).sum(0)
            ends = ends.clip(total - others[1], total - others[0])
    low, high = encoding.positions(ends, knob).tolist()
    even = np.linspace(low, high, most)
    return np.unique(encoding.positions(axis.nearest(encoding.numbers(even, knob)), knob))


def backgrounds(space: Space, count: int, generator: np.random.Generator) -> NDArray:
    """`count` settings of all the knobs. The `stratified` ones form a centred Latin hypercube."""
    drawn = (random_values if space.optional.all() else random_points)(space, count, generator)
    points = drawn[np.arange(count) % len(drawn)]
    for at in np.flatnonzero(stratified(space)).tolist():
        axis, shares = space.axes[at], (generator.permutation(count) + 0.5) / count
        if space.fine[at]:
            low, high = space.ends[:, at]
            values = axis.nearest(space.encoding.numbers(low + shares * (high - low), at))
        else:
            values = axis.at(np.floor(shares * axis.size))
        points[:, at] = space.encoding.positions(values, at)
    return points


def stratified(space: Space) -> NDArray:
    """`[knobs]`: true for those that no mixture, constraint, exclusion, tie or table governs."""
    free = ~space.tabled
    for members in (*space.together, *(members for members, _ in space.rules.exclusions)):
        free[members] = False
    return free


def sampling_error(space: Space, points: NDArray, values: NDArray) -> float:
    """The standard error of the mean of `values` over the backgrounds `points`.

    A Latin hypercube averages a straight trend exactly, so only the residuals count.
    """
    trends = points[:, stratified(space) & space.ordered & ~np.isnan(points).any(0)]
    errors = []
    for design in (np.ones((len(points), 1)), np.column_stack([np.ones(len(points)), trends])):
        if (freedom := len(points) - design.shape[1]) >= design.shape[1]:
            residuals = values - design @ np.linalg.lstsq(design, values)[0]
            errors.append(float(residuals @ residuals / freedom / len(points)) ** 0.5)
    return min(errors, default=0.0)


def companions(space: Space, knob: int) -> NDArray:
    """`[knobs]`: true for the knob and those that move with it, as copies or parts of a mixture."""
    moving = np.arange(len(space.knobs)) == knob
    ties = [space.encoding.places([tie.leader, tie.follower]) for tie in space.encoding.problem.ties]
    for members in (*ties, *ties, *(blend.members for blend in space.rules.blends)):
        moving[members] |= moving[members].any()
    return moving


def held_at(space: Space, points: NDArray, knobs: tuple[int, ...]) -> NDArray:
    """The distinct backgrounds for these knobs. Others are left alone if they may be, to block no path."""
    moving = np.any([companions(space, knob) for knob in knobs], 0)
    kept = moving | ~space.optional
    alone = not kept[np.setdiff1d(np.arange(len(kept)), knobs)].any()
    return np.where(kept, points[:1] if alone else points, np.nan)


def moved(space: Space, points: NDArray, knob: int, levels: NDArray) -> NDArray:
    """`[points * levels, knobs]`. Copies follow, and a mixture's other parts keep their proportions."""
    encoding, grid = space.encoding, points.repeat(len(levels), 0)
    grid[:, knob] = np.tile(levels, len(points))
    if companions(space, knob).sum() == 1:
        return grid
    numbers, ties = encoding.numbers(grid), encoding.problem.ties
    place = {each.name: at for at, each in enumerate(space.knobs)}
    for tie in ties:
        if place[tie.follower] == knob:
            numbers[:, place[tie.leader]] = (numbers[:, knob] - tie.offset) / tie.slope
    for members, total in space.rules.blends:
        if knob in members:
            numbers[:, members] = _rebalanced(space, members, total, numbers[:, members], members == knob)
    for tie in ties:
        numbers[:, place[tie.follower]] = tie.offset + tie.slope * numbers[:, place[tie.leader]]
    return encoding.positions(numbers.clip(*encoding.numbers(space.ends)))


def _rebalanced(space: Space, members: NDArray, total: float, values: NDArray, fixed: NDArray) -> NDArray:
    """Cox's direction, measured from the parts' lower bounds and kept below their upper ones."""
    parts = [space.axes[at] for at in members]
    low = np.array([part.low for part in parts])
    shares = (np.nan_to_num(values - low).clip(0) + 1e-9 * abs(total or 1)) * ~fixed
    rest = total - values[:, fixed] - low[~fixed].sum()
    scaled = np.where(fixed, values, low + rest * shares / shares.sum(1, keepdims=True))
    return mixtures.project(parts, total, scaled, fixed)


def outputs_at(belief: Belief, points: NDArray, generator: np.random.Generator | None = None) -> NDArray:
    """`[outputs, points, draws]` within each output's support, in its units but from an arbitrary origin."""
    draws, data = belief.surrogate.draws(points, generator), belief.data
    pairs = zip(draws, belief.outputs, strict=True)
    return np.array([data.scale[at] * row.astype(float).clip(*data.limits(at)) for row, at in pairs])


def telling_levels(belief: Belief, points: NDArray, knob: int, most: int, most_labels: int) -> NDArray:
    """`levels_of` a knob. Of too many labels, those with the highest and lowest forecasts at `points[0]`."""
    levels = levels_of(belief.space, knob, most)
    if belief.space.ordered[knob] or len(levels) <= most_labels:
        return levels
    ranked = outputs_at(belief, moved(belief.space, points[:1], knob, levels)).mean(2).argsort(1)
    half = most_labels // 2
    return levels[np.union1d(ranked[0, np.r_[:half, -half:0]], ranked[:, [0, -1]])]
