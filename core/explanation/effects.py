"""Each knob's total effect: the range of an expected output along the knob, averaged over backgrounds."""

import numpy as np
from numpy.typing import NDArray

from core.belief.posterior import Belief
from core.explanation.grids import backgrounds, held_at, moved, outputs_at, sampling_error, telling_levels
from core.explanation.ranges import ROUNDING, sized
from core.explanation.records import Effect, Shape
from core.priors import ExplanationPriors
from core.problem import Value

_POINTS = 2000  # for all the knobs together
_POINTS_A_KNOB = 216  # Correlated draws cost the cube of this.
_LEVELS = (9, 33)  # the fewest and most along a number
_BACKGROUNDS = (3, 24)
_MOST_LABELS = 48


def total_effects(belief: Belief, generator: np.random.Generator) -> list[list[Effect]]:
    """`[outputs][knobs]`, without paths or summaries."""
    space = belief.space
    budget = min(_POINTS // len(space.knobs), _POINTS_A_KNOB)
    held = backgrounds(space, int(np.clip(budget // _LEVELS[0], *_BACKGROUNDS)), generator)
    by_knob = []
    for knob in range(len(space.knobs)):
        points = held_at(space, held, (knob,))
        most = int(np.clip(budget // len(points), *_LEVELS))
        levels = telling_levels(belief, points, knob, most, _MOST_LABELS)
        points = points[: max(2 * _POINTS_A_KNOB // len(levels), _BACKGROUNDS[0])]
        draws = outputs_at(belief, moved(space, points, knob, levels), generator)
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
    """`curves` is `[points, levels, draws]`."""
    means, each = curves.mean(2), np.arange(len(curves))
    priors, scale, smooth = belief.data.priors.explanation, belief.data.scale[output], belief.space.fine[knob]
    rises = curves[each, means.argmax(1)] - curves[each, means.argmin(1)]
    error = sampling_error(belief.space, points, rises.mean(1))
    # A peak between two levels adds to the range. A parabola says how much, and may be out by as much.
    between = sum(_vertex(levels, row)[1] for row in (*means, *-means)) / len(means) if smooth else 0.0
    largest = np.ptp(curves, axis=1).mean(0)
    size, interval = sized(rises.mean(0) + between, largest + between, np.hypot(error, between / 2), scale)
    if size <= ROUNDING * scale or not (interval[0] or _likely(rises.mean(0), priors)):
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
    highest, lowest = (_value(belief, knob, place) for place in places)
    return Effect(size, interval, shape, highest, lowest)


def _vertex(levels: NDArray, values: NDArray) -> tuple[float, float]:
    """Where a parabola through the highest value and its neighbours peaks, and how far above that value."""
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


def _likely(differences: NDArray, priors: ExplanationPriors) -> bool:
    """Whether most draws have half the mean or more.

    For a normal posterior that is about a 95% chance of the sign. It also admits a sharp estimate beside a
    small chance of no effect at all, which is what observation without experiment gives.
    """
    return differences.mean() > 0 and (differences > differences.mean() / 2).mean() >= priors.likely_effect


def _above(curve: NDArray, high: int, low: int, least: float, priors: ExplanationPriors) -> bool:
    differences = curve[high] - curve[low]
    return differences.mean() >= least and _likely(differences, priors)


def _shape(curve: NDArray, size: float, ordered: bool, priors: ExplanationPriors) -> Shape:
    """Of the average curve `[levels, draws]`. It must hold most of the effect, or backgrounds disagree."""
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


def _value(belief: Belief, knob: int, position: float) -> Value:
    """To a precision that the grid can bear."""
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
