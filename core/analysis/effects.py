"""Total effects of the knobs, and interactions between pairs of them.

A knob's total effect is the range of an expected output as that knob moves through its levels, averaged over
*backgrounds*: settings of the other knobs. An interaction is the largest f(a, b) - f(a', b) - f(a, b') +
f(a', b'), where f is averaged over backgrounds.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from core.analysis.records import Effect, Interaction, Shape
from core.belief.posterior import Belief
from core.priors import ExplanationPriors
from core.problem import Value
from core.space.rules import project
from core.space.sampling import random_points, random_values
from core.space.search_space import Space

_NEGLIGIBLE = 1e-3  # An effect below this many standard deviations of the output counts as 0.

_PAIRED_KNOBS = 7  # the most knobs whose pairs are examined
_PAIR_LEVELS = 5  # of a number, in an interaction
_PAIR_LABELS = 8  # of a categorical knob, in an interaction
_PAIR_BACKGROUNDS = 6
_MOST_INTERACTIONS = 5

_POINTS = 2000  # at which the effects of all the knobs together are evaluated
_POINTS_A_KNOB = 216  # The time for joint draws grows with the cube of this.
_EFFECT_LEVELS = (9, 33)  # the fewest and the most levels of a number
_EFFECT_BACKGROUNDS = (3, 24)  # the fewest and the most
_EFFECT_LABELS = 48


def total_effects(belief: Belief, generator: np.random.Generator) -> list[list[Effect]]:
    """Return the effect of each knob on each output, as `[outputs][knobs]`, without paths or summaries."""
    space = belief.space
    budget = min(_POINTS // len(space.knobs), _POINTS_A_KNOB)
    held = backgrounds(space, int(np.clip(budget // _EFFECT_LEVELS[0], *_EFFECT_BACKGROUNDS)), generator)
    by_knob = []
    for knob in range(len(space.knobs)):
        points = held_at(space, held, (knob,))
        most = int(np.clip(budget // len(points), *_EFFECT_LEVELS))
        levels = _informative_levels(belief, points, knob, most, _EFFECT_LABELS)
        points = points[: max(2 * _POINTS_A_KNOB // len(levels), _EFFECT_BACKGROUNDS[0])]
        draws = _outputs_at(belief, moved(space, points, knob, levels), generator)
        curves = draws.reshape(len(draws), len(points), len(levels), -1)
        by_knob.append(
            [
                _effect(belief, knob, points, levels, *pair)
                for pair in zip(curves, belief.outputs, strict=True)
            ]
        )
    return [list(row) for row in zip(*by_knob, strict=True)]


def _effect(
    belief: Belief, knob: int, points: NDArray, levels: NDArray, curves: NDArray, output: int
) -> Effect:
    """Summarise one knob's `curves` `[backgrounds, levels, draws]` by their size, shape and extremes."""
    means, each = curves.mean(2), np.arange(len(curves))
    priors, scale, smooth = belief.data.priors.explanation, belief.data.scale[output], belief.space.fine[knob]
    rises = curves[each, means.argmax(1)] - curves[each, means.argmin(1)]
    error = _sampling_error(belief.space, points, rises.mean(1))
    # A peak between two levels adds to the range. A parabola estimates how much, with an error of that order.
    between = sum(_vertex(levels, row)[1] for row in (*means, *-means)) / len(means) if smooth else 0.0
    largest = np.ptp(curves, axis=1).mean(0)
    size, interval = _size_and_interval(
        rises.mean(0) + between, largest + between, np.hypot(error, between / 2), scale
    )
    if size <= _NEGLIGIBLE * scale or not (interval[0] or _likely(rises.mean(0), priors)):
        return Effect(size, interval)
    curve = curves.mean(0)
    shape = _shape(curve, size, belief.space.ordered[knob], priors)
    if not _above(
        curve, int(curve.mean(1).argmax()), int(curve.mean(1).argmin()), priors.least_turn * size, priors
    ):
        return Effect(size, interval, shape)
    places = [
        _vertex(levels, side * curve.mean(1))[0] if smooth else levels[(side * curve.mean(1)).argmax()]
        for side in (1, -1)
    ]
    highest, lowest = (value_at(belief, knob, place) for place in places)
    return Effect(size, interval, shape, highest, lowest)


def _vertex(levels: NDArray, values: NDArray) -> tuple[float, float]:
    """Fit a parabola about the highest value, and return where it peaks and how far above that value."""
    top = int(values.argmax())
    if not 0 < top < len(values) - 1:
        return levels[top], 0.0
    (left, right), (down, up) = (
        levels[[top - 1, top + 1]] - levels[top],
        values[[top - 1, top + 1]] - values[top],
    )
    bend = (up / right - down / left) / (right - left)
    slope = up / right - bend * right
    return levels[top] - slope / (2 * bend), -(slope**2) / (4 * bend)


def _shape(curve: NDArray, size: float, ordered: bool, priors: ExplanationPriors) -> Shape:
    """Classify the average curve `[levels, draws]`.

    If its range is well below the effect's `size`, the backgrounds disagree, and the shape is "depends".
    """
    means, turn = curve.mean(1), priors.least_turn
    top, bottom = int(means.argmax()), int(means.argmin())

    def above(high: int, low: int, share: float) -> bool:
        return _above(curve, high, low, share * size, priors)

    if np.ptp(means) < (1 - 2 * turn) * size:
        return "depends"
    if not above(top, bottom, 0):
        return "varies"
    if not ordered:
        return "labels"
    climb, fall = (float(np.diff(side * means).clip(0).sum()) for side in (1, -1))
    if min(climb, fall) < turn * size:
        return "rises" if above(-1, 0, 0) else "falls" if above(0, -1, 0) else "uneven"
    if above(top, 0, turn) and above(top, -1, turn) and climb - (means[top] - means[0]) < turn * size:
        return "peaks"
    if above(0, bottom, turn) and above(-1, bottom, turn) and fall - (means[0] - means[bottom]) < turn * size:
        return "dips"
    return "uneven"


def _above(curve: NDArray, high: int, low: int, least: float, priors: ExplanationPriors) -> bool:
    """Say whether the curve is likely higher at level `high` than at `low`, by `least` or more on average."""
    differences = curve[high] - curve[low]
    return differences.mean() >= least and _likely(differences, priors)


def _likely(differences: NDArray, priors: ExplanationPriors) -> bool:
    """Say whether the mean difference is positive, and most draws are at least half as large.

    For a normal posterior that is about a 95% chance of the sign. It also admits a sharp estimate beside a
    small chance of no effect at all, which is what observation without experiment gives.
    """
    return differences.mean() > 0 and (differences > differences.mean() / 2).mean() >= priors.likely_effect


def value_at(belief: Belief, knob: int, position: float) -> Value:
    """Convert a position to the knob's value, rounded to a precision that the grid of levels supports."""
    space = belief.space
    numbers = np.full(len(space.knobs), np.nan)
    numbers[knob] = space.axes[knob].nearest(space.encoding.numbers(np.array([position]), knob))[0]
    axis = space.axes[knob]
    if np.isinf(axis.size) and not space.tabled[knob]:
        width = numbers[knob] if space.encoding.logged[knob] else axis.high - axis.low
        numbers[knob] = np.clip(
            round(numbers[knob], 2 - int(np.ceil(np.log10(width / 2)))), axis.low, axis.high
        )
    return space.encoding.written(numbers)[space.knobs[knob].name]


def strongest_interactions(
    belief: Belief, effects: Sequence[Effect], generator: np.random.Generator
) -> list[Interaction]:
    """Return the interactions on the target among the knobs that may matter most, from the strongest down."""
    space, scale = belief.space, belief.data.scale[belief.outputs[0]]
    # Where the others are left alone, a knob that acts only with a partner has no effect by itself.
    priority = np.array([effect.size for effect in effects]) + scale * belief.relevance / 4
    knobs = sorted(np.argsort(-priority)[:_PAIRED_KNOBS].tolist())
    held = backgrounds(space, _PAIR_BACKGROUNDS, generator)
    levels = {
        at: _informative_levels(belief, held_at(space, held, (at,)), at, _PAIR_LEVELS, _PAIR_LABELS)
        for at in knobs
    }

    def surface(pair: tuple[int, int], count: int, joint: np.random.Generator | None) -> NDArray:
        points = held_at(space, held[:count], pair)
        for knob in pair:
            points = moved(space, points, knob, levels[knob])
        draws = _outputs_at(belief, points, joint)[0]
        return draws.reshape(-1, len(levels[pair[0]]), len(levels[pair[1]]), draws.shape[1]).mean(0)

    pairs = [(a, b) for a, b in combinations(knobs, 2) if not _companions(space, a)[b]]
    if len(pairs) > _MOST_INTERACTIONS:
        pairs.sort(key=lambda pair: -_largest(surface(pair, 2, None).mean(2)))
    found = [
        _interaction(belief, pair, surface(pair, _PAIR_BACKGROUNDS, generator))
        for pair in pairs[:_MOST_INTERACTIONS]
    ]
    least = belief.data.priors.explanation.least_interaction * scale
    return sorted((each for each in found if each.size >= least), key=lambda each: -each.size)


def _interaction(belief: Belief, pair: tuple[int, int], surface: NDArray) -> Interaction:
    """Measure the interaction in a `surface` `[levels, levels, draws]`."""
    changes = (surface[:, None] - surface).reshape(-1, *surface.shape[1:])
    change = changes[np.ptp(changes.mean(2), axis=1).argmax()]
    chosen = change[change.mean(1).argmax()] - change[change.mean(1).argmin()]
    first, second = sorted((belief.space.knobs[at].name for at in pair), key=belief.problem.knob_names.index)
    return Interaction(
        (first, second),
        *_size_and_interval(chosen, _largest(surface), 0.0, belief.data.scale[belief.outputs[0]]),
    )


def _largest(surface: NDArray) -> NDArray:
    """Return the largest difference of differences over the first two axes of `[levels, levels, ...]`."""
    return np.ptp(surface[:, None] - surface, axis=2).max((0, 1))


def _size_and_interval(
    chosen: NDArray, largest: NDArray, error: float, scale: float
) -> tuple[float, tuple[float, float]]:
    """Estimate a largest difference and its 90% interval, without the bias of maximising within each draw.

    Noise alone gives every draw a range, so the average range overstates a small effect. The size is
    therefore the largest difference between posterior means. The draws of that `chosen` difference bound the
    truth from below, and the `largest` difference in each draw bounds it from above.

    `error` is a further standard error of both, and `scale` is the output's standard deviation.
    """
    size = max(float(chosen.mean()), 0.0)
    below = size - min(float(np.quantile(chosen, 0.05, method="weibull")), size)
    above = max(float(np.quantile(largest, 0.95, method="weibull")), size) - size
    low, high = size - np.hypot(below, 1.645 * error), size + np.hypot(above, 1.645 * error)
    return size, (float(low) if low > _NEGLIGIBLE * scale else 0.0, float(high))


def _sampling_error(space: Space, points: NDArray, values: NDArray) -> float:
    """Return the standard error of the mean of `values` over the backgrounds `points`.

    A Latin hypercube averages a linear trend exactly, so only the residuals from one count.
    """
    trends = points[:, _stratified(space) & space.ordered & ~np.isnan(points).any(0)]
    errors = []
    for design in (np.ones((len(points), 1)), np.column_stack([np.ones(len(points)), trends])):
        if (freedom := len(points) - design.shape[1]) >= design.shape[1]:
            residuals = values - design @ np.linalg.lstsq(design, values)[0]
            errors.append(float(residuals @ residuals / freedom / len(points)) ** 0.5)
    return min(errors, default=0.0)


def _outputs_at(belief: Belief, points: NDArray, generator: np.random.Generator | None = None) -> NDArray:
    """Draw `[outputs, points, draws]` within each output's support, in its units but uncentred."""
    draws, data = belief.surrogate.draws(points, generator), belief.data
    pairs = zip(draws, belief.outputs, strict=True)
    return np.array([data.scale[at] * row.astype(float).clip(*data.limits(at)) for row, at in pairs])


def levels_of(space: Space, knob: int, most: int) -> NDArray:
    """Return the positions of a knob's allowed labels, or of up to `most` of its numbers from end to end."""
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


def _informative_levels(belief: Belief, points: NDArray, knob: int, most: int, most_labels: int) -> NDArray:
    """Return `levels_of` a knob.

    Of too many labels, keep those with the most extreme forecasts at `points[0]`.
    """
    levels = levels_of(belief.space, knob, most)
    if belief.space.ordered[knob] or len(levels) <= most_labels:
        return levels
    ranked = _outputs_at(belief, moved(belief.space, points[:1], knob, levels)).mean(2).argsort(1)
    half = most_labels // 2
    return levels[np.union1d(ranked[0, np.r_[:half, -half:0]], ranked[:, [0, -1]])]


def backgrounds(space: Space, count: int, generator: np.random.Generator) -> NDArray:
    """Return `count` settings of all the knobs. The unconstrained knobs form a centred Latin hypercube."""
    drawn = (random_values if space.optional.all() else random_points)(space, count, generator)
    points = drawn[np.arange(count) % len(drawn)]
    for at in np.flatnonzero(_stratified(space)).tolist():
        axis, shares = space.axes[at], (generator.permutation(count) + 0.5) / count
        if space.fine[at]:
            low, high = space.ends[:, at]
            values = axis.nearest(space.encoding.numbers(low + shares * (high - low), at))
        else:
            values = axis.at(np.floor(shares * axis.size))
        points[:, at] = space.encoding.positions(values, at)
    return points


def _stratified(space: Space) -> NDArray:
    """Mark the knobs that no mixture, constraint, exclusion, tie or table of candidates governs."""
    free = ~space.tabled
    for members in (*space.together, *(members for members, _ in space.rules.exclusions)):
        free[members] = False
    return free


def _companions(space: Space, knob: int) -> NDArray:
    """Mark the knob and those that must move with it, as its copies or as parts of its mixture."""
    moving = np.arange(len(space.knobs)) == knob
    ties = [space.encoding.places([tie.leader, tie.follower]) for tie in space.encoding.problem.ties]
    for members in (*ties, *ties, *(blend.members for blend in space.rules.blends)):
        moving[members] |= moving[members].any()
    return moving


def held_at(space: Space, points: NDArray, knobs: tuple[int, ...]) -> NDArray:
    """Return the backgrounds for these knobs.

    Optional other knobs are left alone, so as to block no causal path.
    """
    moving = np.any([_companions(space, knob) for knob in knobs], 0)
    kept = moving | ~space.optional
    alone = not kept[np.setdiff1d(np.arange(len(kept)), knobs)].any()
    return np.where(kept, points[:1] if alone else points, np.nan)


def moved(space: Space, points: NDArray, knob: int, levels: NDArray) -> NDArray:
    """Set the knob to each level in each point, giving `[points * levels, knobs]`.

    Its copies follow it, and the other parts of its mixture keep their proportions.
    """
    encoding, grid = space.encoding, points.repeat(len(levels), 0)
    grid[:, knob] = np.tile(levels, len(points))
    if _companions(space, knob).sum() == 1:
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
    """Rescale a mixture's parts that are not `fixed`, so that it keeps its total.

    This is Cox's direction, measured from the parts' lower bounds and kept below their upper ones.
    """
    parts = [space.axes[at] for at in members]
    low = np.array([part.low for part in parts])
    shares = (np.nan_to_num(values - low).clip(0) + 1e-9 * abs(total or 1)) * ~fixed
    rest = total - values[:, fixed] - low[~fixed].sum()
    scaled = np.where(fixed, values, low + rest * shares / shares.sum(1, keepdims=True))
    return project(parts, total, scaled, fixed)
