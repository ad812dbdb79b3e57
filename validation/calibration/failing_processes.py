"""Designed campaigns in which a third of the space fails, near or over the best setting."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from core.problem import Knob, Problem, Setting
from validation.calibration.logs import TARGET

FAILURES = "failures"
CAMPAIGNS = 12
TRIALS = 30
LEARNING_TRIALS = 15
FAILING_SHARE = 1 / 3
_NOISE = 3.0  # The target peaks at 100.
_GRID_POINTS = 2**14


@dataclass(frozen=True)
class FailureMark:
    """`failed` is the share of trials after the learning ones. A recommendation that fails has regret 1."""

    index: int
    failed: float
    regret: float


@dataclass(frozen=True, eq=False)
class FailingProcess:
    """One peak in the unit cube. A run fails where it lies beyond `edge` in every one of `directions`."""

    seed: int
    index: int
    problem: Problem
    peak: NDArray
    widths: NDArray
    directions: NDArray
    edge: float

    def measure(self, setting: Setting, trial: int) -> float:
        """One noisy target, or NaN for a run that failed."""
        point = self._points([setting])
        noise = np.random.default_rng((self.seed, self.index, trial + 1)).normal(0, _NOISE)
        return math.nan if self._fails(point)[0] else float(self._values(point)[0] + noise)

    def mark(self, trials: Sequence[Setting], best: Setting) -> FailureMark:
        """Regret runs from the best setting that works, at 0, to the average one that does, at 1."""
        grid, adopted = _grid(len(self.peak)), self._points([best])
        working = self._values(grid[~self._fails(grid)])
        missed = (working.max() - self._values(adopted)[0]) / (working.max() - working.mean())
        failed = self._fails(self._points(trials[LEARNING_TRIALS:])).mean()
        return FailureMark(self.index, float(failed), 1.0 if self._fails(adopted)[0] else float(missed))

    def _points(self, settings: Sequence[Setting]) -> NDArray:
        knobs = self.problem.knobs
        values = np.array([[setting[knob.name] for knob in knobs] for setting in settings], float)
        low, high = np.array([(knob.low, knob.high) for knob in knobs]).T
        return (values - low) / (high - low)

    def _values(self, points: NDArray) -> NDArray:
        return 100 * np.exp(-0.5 * np.square((points - self.peak) / self.widths).sum(1))

    def _fails(self, points: NDArray) -> NDArray:
        return _depth(points, self.directions) > self.edge


def _grid(knobs: int) -> NDArray:
    return stats.qmc.Sobol(knobs, seed=0).random(_GRID_POINTS)


def _depth(points: NDArray, directions: NDArray) -> NDArray:
    return ((points - 0.5) @ directions.T).min(1)


def failing_process(seed: int, index: int) -> FailingProcess:
    """A process of 2 to 4 knobs. In turn a half-space and a corner fail, on the side of the peak."""
    rng, size = np.random.default_rng((seed, index, 0)), 2 + index % 3
    knobs = tuple(Knob(f"x{n + 1}", 10.0 * n, 10.0 * n + int(rng.integers(5, 100))) for n in range(size))
    outward = rng.choice((-1, 1), size) * rng.uniform(0, 0.35, size)
    if index % 2:
        directions = np.diag(np.sign(outward))[rng.permutation(size)[:2]]
    else:
        directions = outward[None] + rng.normal(0, 0.1, size)
    edge = float(np.quantile(_depth(_grid(size), directions), 1 - FAILING_SHARE))
    problem = Problem(TARGET, "maximize", knobs, designed=True)
    return FailingProcess(seed, index, problem, 0.5 + outward, rng.uniform(0.25, 0.5, size), directions, edge)
