"""The largest box of the unit cube in which a known function is nowhere negative.

This is the benchmark's own search, which shares nothing with that of `core.window`. Every box of a grid is
tried, and the best is then refined.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

Margin = Callable[[NDArray], NDArray]  # of points [count, knobs]

_SEARCHED = {1: 257, 2: 65, 3: 25, 4: 13}  # the values of each knob in the grid, by the number of knobs
_REFINED = {1: 33, 2: 11, 3: 6, 4: 4}  # the same in a box, while it is refined


def lattice(knobs: int, levels: int) -> NDArray:
    """Return a full factorial of the unit cube, `[points, knobs]`."""
    return np.stack(np.meshgrid(*[np.linspace(0, 1, levels)] * knobs, indexing="ij"), -1).reshape(-1, knobs)


def search_grid(knobs: int) -> NDArray:
    return lattice(knobs, _SEARCHED[knobs])


def volume_of(box: NDArray | None) -> float:
    return 0.0 if box is None else float(np.prod(box[1] - box[0]))


def largest_box(margin: Margin, knobs: int, on_grid: NDArray | None = None) -> NDArray | None:
    """Return the box `[2, knobs]`, or None. `on_grid` holds the margins of `search_grid`, if known."""
    levels = _SEARCHED[knobs]
    good = (margin(search_grid(knobs)) if on_grid is None else on_grid) >= 0
    if not good.any():
        return None
    box, shares = _on_grid(good.reshape([levels] * knobs)) / (levels - 1), lattice(knobs, _REFINED[knobs])

    def margins(ends: NDArray) -> NDArray:
        return margin(ends[:knobs] + shares * (ends[knobs:] - ends[:knobs]))

    found = optimize.minimize(
        lambda ends: -np.log(np.maximum(ends[knobs:] - ends[:knobs], 1e-6)).sum(),
        (box + np.array([[-0.25], [0.25]]) / levels).clip(0, 1).ravel(),
        method="SLSQP",
        bounds=[(0, 1)] * (2 * knobs),
        constraints={"type": "ineq", "fun": margins},
        options={"maxiter": 30, "ftol": 1e-3},
    ).x
    refined = found.reshape(2, knobs)
    sound = margins(found).min() > -0.01 and (refined[1] >= refined[0]).all()
    return refined if sound and volume_of(refined) > volume_of(box) else box


def _on_grid(good: NDArray) -> NDArray:
    """Return the indices `[2, knobs]` of the box with the most points, all of which are `good`.

    Knob by knob, each partial box is extended by every range. It is dropped once all that stays good in the
    other knobs could not make it as large as the best box on a grid with twice the spacing.
    """
    least = 1
    if (coarse := good[(slice(None, None, 2),) * good.ndim]).any() and len(coarse) > 3:
        low, high = 2 * _on_grid(coarse)
        inside = good[tuple(map(slice, low, high + 1))]
        least = inside.size if inside.all() else 1
    rests, ends = good[None], np.zeros((1, 2, 0), int)
    for _ in range(good.ndim):
        parts, places, common, sizes = [], [], rests, (ends[:, 1] - ends[:, 0] + 1).prod(1)[:, None]
        for width in range(rests.shape[1]):
            common = common[:, :-1] & rests[:, width:] if width else common
            bounds = sizes * (width + 1) * common.reshape(*common.shape[:2], -1).sum(2, np.int32)
            boxes, lows = np.nonzero(bounds >= least)
            parts.append(common[boxes, lows])
            places.append(np.dstack([ends[boxes], np.column_stack([lows, lows + width])]))
        rests, ends = np.concatenate(parts), np.concatenate(places)
    return ends[(ends[:, 1] - ends[:, 0] + 1).prod(1).argmax()]
