"""Each knob's total effect: the range of an expected output along the knob, averaged over backgrounds."""

import numpy as np
from numpy.typing import NDArray

from core.belief.posterior import Belief
from core.explanation.grids import backgrounds, held_at, moved, outputs_at, telling_levels
from core.explanation.ranges import sized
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
            [_effect(belief, knob, levels, *pair) for pair in zip(curves, belief.outputs, strict=True)]
        )
    return [list(row) for row in zip(*by_knob, strict=True)]


def _effect(belief: Belief, knob: int, levels: NDArray, curves: NDArray, output: int) -> Effect:
    """`curves` is `[backgrounds, levels, draws]`."""
    means, each = curves.mean(2), np.arange(len(curves))
    rises = curves[each, means.argmax(1)] - curves[each, means.argmin(1)]
    error = rises.mean(1).std() / np.sqrt(max(len(curves) - 1, 1))
    size, interval = sized(rises.mean(0), np.ptp(curves, axis=1).mean(0), error, belief.data.scale[output])
    if not interval[0]:
        return Effect(size, interval)
    curve = curves.mean(0)
    top, bottom = int(curve.mean(1).argmax()), int(curve.mean(1).argmin())
    shape = _shape(curve, top, bottom, size, belief.space.ordered[knob], belief.data.priors.explanation)
    return Effect(
        size, interval, shape, _value(belief, knob, levels[top]), _value(belief, knob, levels[bottom])
    )


def _shape(
    curve: NDArray, top: int, bottom: int, size: float, ordered: bool, priors: ExplanationPriors
) -> Shape:
    """Of the average curve `[levels, draws]`. It must hold most of the effect, or backgrounds disagree."""
    means = curve.mean(1)

    def above(high: int, low: int, share: float) -> bool:
        return (
            means[high] - means[low] >= share * size
            and (curve[high] > curve[low]).mean() >= priors.sure_shape
        )

    turn = priors.least_turn
    if not above(top, bottom, 1 - 2 * turn):
        return "varies"
    if not ordered:
        return "labels"
    climb, fall = (float(np.diff(side * means).clip(0).sum()) for side in (1, -1))
    if min(climb, fall) < turn * size:
        return "rises" if above(-1, 0, 0) else "falls" if above(0, -1, 0) else "varies"
    ends = means[[0, -1]]
    if above(top, 0, turn) and above(top, -1, turn) and climb - (means[top] - ends[0]) < turn * size:
        return "peaks"
    if above(0, bottom, turn) and above(-1, bottom, turn) and fall - (ends[0] - means[bottom]) < turn * size:
        return "dips"
    return "varies"


def _value(belief: Belief, knob: int, position: float) -> Value:
    """To a precision that the grid can bear."""
    space = belief.space
    numbers = np.full(len(space.knobs), np.nan)
    numbers[knob] = space.axes[knob].nearest(space.encoding.numbers(np.array([position]), knob))[0]
    if space.continuous[knob]:
        axis = space.axes[knob]
        width = numbers[knob] if space.encoding.logged[knob] else axis.high - axis.low
        numbers[knob] = np.clip(
            round(numbers[knob], 2 - int(np.ceil(np.log10(width / 2)))), axis.low, axis.high
        )
    return space.encoding.written(numbers)[space.knobs[knob].name]
