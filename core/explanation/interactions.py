"""Interactions: the largest f(a, b) - f(a', b) - f(a, b') + f(a', b'), with f averaged over backgrounds."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from core.belief.posterior import Belief
from core.explanation.grids import backgrounds, companions, held_at, moved, outputs_at, telling_levels
from core.explanation.ranges import sized
from core.explanation.records import Effect, Interaction

_KNOBS = 7
_LEVELS = 5
_LABELS = 8
_BACKGROUNDS = 6
_MOST = 5


def strongest_interactions(
    belief: Belief, effects: Sequence[Effect], generator: np.random.Generator
) -> list[Interaction]:
    """On the target, among the knobs that may matter most, from the strongest down."""
    space, scale = belief.space, belief.data.scale[belief.outputs[0]]
    # Where the others are left alone, a knob that acts only with a partner has no effect by itself.
    promise = np.array([effect.size for effect in effects]) + scale * belief.relevance / 4
    knobs = sorted(np.argsort(-promise)[:_KNOBS].tolist())
    held = backgrounds(space, _BACKGROUNDS, generator)
    levels = {at: telling_levels(belief, held_at(space, held, (at,)), at, _LEVELS, _LABELS) for at in knobs}

    def surface(pair: tuple[int, int], count: int, joint: np.random.Generator | None) -> NDArray:
        points = held_at(space, held[:count], pair)
        for knob in pair:
            points = moved(space, points, knob, levels[knob])
        draws = outputs_at(belief, points, joint)[0]
        return draws.reshape(-1, len(levels[pair[0]]), len(levels[pair[1]]), draws.shape[1]).mean(0)

    pairs = [(a, b) for a, b in combinations(knobs, 2) if not companions(space, a)[b]]
    if len(pairs) > _MOST:
        pairs.sort(key=lambda pair: -_largest(surface(pair, 2, None).mean(2)))
    found = [_interaction(belief, pair, surface(pair, _BACKGROUNDS, generator)) for pair in pairs[:_MOST]]
    least = belief.data.priors.explanation.least_interaction * scale
    return sorted((each for each in found if each.size >= least), key=lambda each: -each.size)


def _largest(surface: NDArray) -> NDArray:
    """Of `[levels, levels, ...]`."""
    return np.ptp(surface[:, None] - surface, axis=2).max((0, 1))


def _interaction(belief: Belief, pair: tuple[int, int], surface: NDArray) -> Interaction:
    changes = (surface[:, None] - surface).reshape(-1, *surface.shape[1:])
    change = changes[np.ptp(changes.mean(2), axis=1).argmax()]
    chosen = change[change.mean(1).argmax()] - change[change.mean(1).argmin()]
    first, second = sorted((belief.space.knobs[at].name for at in pair), key=belief.problem.knob_names.index)
    return Interaction(
        (first, second), *sized(chosen, _largest(surface), 0.0, belief.data.scale[belief.outputs[0]])
    )
