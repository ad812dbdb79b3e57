"""Designed campaigns in which runs fail in a third of the space, near or over the best setting."""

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
class FailureResult:
    """The outcome of one campaign. `failed` is the share of failures after `LEARNING_TRIALS` trials."""

    index: int
    failed: float
    regret: float


@dataclass(frozen=True, eq=False)
class FailingProcess:
    """A Gaussian peak in the unit cube. A run fails if it lies beyond `edge` in all `directions`."""

    seed: int
    index: int
    problem: Problem
    peak: NDArray
    widths: NDArray
    directions: NDArray
    edge: float

    def measure(self, setting: Setting, trial: int) -> float:
        """One noisy measurement of the target, or NaN if the run fails."""
        point = self._points([setting])
        noise = np.random.default_rng((self.seed, self.index, trial + 1)).normal(0, _NOISE)
        return math.nan if self._fails(point)[0] else float(self._values(point)[0] + noise)

    def score(self, trials: Sequence[Setting], best: Setting) -> FailureResult:
        """Score a campaign's trials and its recommendation, `best`.

        Regret is 0 at the best setting that works, and 1 at the average one. A recommendation that would fail
        also has regret 1.
        """
        grid, adopted = _grid(len(self.peak)), self._points([best])
        working = self._values(grid[~self._fails(grid)])
        missed = (working.max() - self._values(adopted)[0]) / (working.max() - working.mean())
        failed = self._fails(self._points(trials[LEARNING_TRIALS:])).mean()
        return FailureResult(self.index, float(failed), 1.0 if self._fails(adopted)[0] else float(missed))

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
    """Process number `index`, with 2 to 4 knobs. The failing region is a half-space or a corner, in turn."""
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
