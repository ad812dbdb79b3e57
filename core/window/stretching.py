"""Move the ends of a box's numeric ranges so that it is as large as a smooth margin and the rules allow."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from core.window.boxes import TOUCHING, Box, Region, Score

_ITERATIONS, _ACTIVE = 10, 10  # of the optimiser, and the fewest probes whose gradients it gets
REACH, NUDGE = 0.3, 0.1  # its first step, as a share of the box: from a rough start, and from a close one
_PENALTY = 10.0  # the log volume that it gives up for each unit of a broken condition
_SLIVER = 0.02  # the share of a range that it starts from, if the box has no width there
_OUTWARD = np.array([[-1], [1]])
_DIFFERENCE = 0.01  # the step of a finite difference, as a share of the box
_SPARE = 0.02  # margin that the optimiser keeps in hand, since a worst place moves a little with the box
_CONVERGED = 0.01  # the gain in log volume below which it stops


@dataclass(frozen=True, eq=False)
class Stretcher:
    """The optimiser. It keeps a margin at a box's probes, and the known flaws out of the box."""

    region: Region
    margin: Score
    probes_of: Callable[[Box], NDArray]
    flaws_in: Callable[[Box], NDArray]

    def __call__(self, box: Box, knobs: NDArray, reach: float) -> Box:
        """Maximise the volume over the ends of `knobs`, by sequential convex programming.

        Each step makes the conditions at the probes linear. An end that turns back gets a shorter reach.
        """
        region, places = self.region, np.flatnonzero(knobs)
        if not len(places):
            return box
        limits, gaps = region.ends[:, places], 1 / np.array([region.axes[at].size for at in places.tolist()])
        ends, sliver = np.array(box[:2])[:, places], _SLIVER * np.ptp(limits, axis=0)
        ends = np.where(np.ptp(ends, axis=0) > 0, ends, ends + _OUTWARD * sliver / 2).clip(*limits)
        reaches, before, visited = np.full(ends.shape, reach), np.zeros(ends.shape), []
        for _ in range(_ITERATIONS):
            box, limits = self._cleared(_with_ends(box, places, ends), places, limits)
            ends = np.array(box[:2])[:, places]
            widths = np.maximum(ends[1] - ends[0] + gaps, sliver / 10)
            values, slopes = self._linearised(box, places, widths)
            visited.append((np.log(widths).sum() + _PENALTY * min(values.min() + _SPARE, 0), box))
            room = np.minimum(reaches, _OUTWARD * (limits - ends) / widths)
            moves = _best_moves(values, slopes, np.maximum(-reaches, -REACH), room, 1 - gaps / widths)
            arriving = (moves > room - 1e-6) & (room > 1e-4)  # An end that can reach its limit should.
            if moves.sum() < _CONVERGED and values.min() > -_SPARE and not arriving.any():
                break
            reaches *= np.select([moves * before < 0, np.abs(moves) > 0.99 * reaches], [0.4, 1.5], 1)
            reaches, before = reaches.clip(max=REACH * (1 + (widths < 5 * sliver))), moves
            ends = np.sort(ends + _OUTWARD * moves * widths, 0).clip(*limits)
        return max(visited, key=lambda each: each[0])[1]

    def _cleared(self, box: Box, places: NDArray, limits: NDArray) -> tuple[Box, NDArray]:
        """Cut each known flaw off the box at the end that loses least, and hold that end's limit there."""
        limits = limits.copy()
        while len(flaws := self.flaws_in(box)[:, places]):
            ends = np.array(box[:2])[:, places]
            widths = ends[1] - ends[0]
            losses = np.abs(flaws[:, None] - ends) / np.maximum(widths, TOUCHING) + (widths < 1e-4)
            deepest = losses.min((1, 2)).argmax()
            side, at = np.unravel_index(losses[deepest].argmin(), ends.shape)
            if losses[deepest, side, at] >= 1:
                break
            limits[side, at] = ends[side, at] = flaws[deepest, at] - _OUTWARD[side, 0] * widths[at] / 1000
            box = _with_ends(box, places, ends)
        return box, limits

    def _linearised(self, box: Box, places: NDArray, widths: NDArray) -> tuple[NDArray, NDArray]:
        """Return the conditions at the probes, and their slopes `[conditions, 2, places]`.

        A slope is for moving an end outwards by the box's `widths`. Only the lowest margins get theirs.
        """
        region, probes, count = self.region, self.probes_of(box), len(places)
        points = region.points(box, probes, on_steps=False)
        here = self._conditions(box, points, np.ones(len(points), bool))
        steps = np.where(probes[:, places] > 0.5, -_DIFFERENCE, _DIFFERENCE)
        moved = points[:, None].repeat(count, 1)
        moved[:, np.arange(count), places] += steps * widths
        active = here[:, 0].argsort().argsort() < max(_ACTIVE, count)
        there = self._conditions(
            box, region.completed(box, moved.reshape(-1, len(box.low))), active.repeat(count)
        )
        slopes = np.nan_to_num((there.reshape(len(points), count, -1) - here[:, None]) / steps[..., None]).mT
        shares = probes[:, None, places]
        return here.ravel(), np.stack([slopes * (shares - 1), slopes * shares], 2).reshape(-1, 2, count)

    def _conditions(self, box: Box, points: NDArray, wanted: NDArray) -> NDArray:
        """Return smooth functions `[points, conditions]` that must not be negative.

        The first is the margin, at the `wanted` points. The rest are for the balances and constraints.
        """
        region, balances = self.region, list(box.balances)
        margins = np.full(len(points), np.nan)
        margins[wanted] = self.margin(points[wanted]) - _SPARE
        least, most = region.ends[:, balances]
        rooms = [points[:, balances] - least, most - points[:, balances], region.slack(points)]
        return np.column_stack([margins, 10 * (np.nan_to_num(np.hstack(rooms), nan=1) - 1e-4)])


def _with_ends(box: Box, places: NDArray, ends: NDArray) -> Box:
    low, high = box.low.copy(), box.high.copy()
    low[places], high[places] = ends
    return box._replace(low=low, high=high)


def _best_moves(values: NDArray, slopes: NDArray, least: NDArray, most: NDArray, widths: NDArray) -> NDArray:
    """Return the outward moves `[2, knobs]` of the ends that most enlarge a box under linear conditions.

    They are in units of its sides, none of which loses more than its `widths`. Broken conditions are
    penalised, so that there is always a solution.
    """
    from scipy.optimize import minimize  # Here, so that other commands do not wait for it.

    count = len(widths)
    sides = np.hstack([np.eye(count), np.eye(count), np.zeros((count, 1))])
    binding = values < np.abs(slopes).reshape(len(values), -1) @ np.maximum(-least, most).ravel()
    rows = np.vstack(
        [np.column_stack([slopes.reshape(len(values), -1), np.ones(len(values))])[binding], sides]
    )
    offsets, price = (
        np.append(values[binding], widths.clip(0, 0.9)),
        np.eye(2 * count + 1)[-1] * 10 * _PENALTY,
    )
    found = minimize(
        lambda x: price @ x - np.log1p(np.maximum(sides @ x, -0.99)).sum(),
        np.append(np.zeros(2 * count), max(-values.min(), 0)),
        jac=lambda x: price - sides.T @ (1 / np.maximum(1 + sides @ x, 0.01)),
        method="SLSQP",
        bounds=[*zip(least.ravel(), np.maximum(most, 0).ravel(), strict=True), (0, None)],
        constraints={"type": "ineq", "fun": lambda x: offsets + rows @ x, "jac": lambda x: rows},
        options={"ftol": 1e-5},
    )
    return np.nan_to_num(found.x[:-1]).reshape(2, count)
