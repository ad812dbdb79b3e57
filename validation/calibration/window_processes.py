"""Designed processes with one to three specifications, whose true chance is known at every setting."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtri_exp

from core.arrays import stratified
from core.problem import Goal, Knob, Limit, Problem, Setting
from core.window.records import Specification, Window
from validation.calibration.largest_box import largest_box, lattice, volume_of
from validation.calibration.logs import TARGET

CHANCE = 0.9
RUNS_A_KNOB = 15
KINDS = ("quadratic", "additive", "peaked")

_NAMES = (TARGET, "u", "v")
_NOISE = (0.05, 0.25)  # in standard deviations of the signal
_GOOD = (0.25, 0.6)  # about the share of the settings whose expected values meet every specification
_TWO_SIDED = 0.25  # the probability that the target's specification has two ends
_LEAST_BOX = 0.03  # A process whose largest true box has less volume is drawn again.
_DECAY = 0.7  # each knob's effect, as a share of the one before
_JUDGED = {2: 65, 3: 21, 4: 11}  # the values of each knob at which a window's true chance is worked out

Surface = Callable[[NDArray], NDArray]  # of points [count, knobs] in the unit cube


@dataclass(frozen=True)
class Verdict:
    """A window against the truth: its share of the largest true box, and the true chance at its worst point.

    Without a window the share is 0 and the chance None.
    """

    share: float
    worst: float | None


@dataclass(frozen=True, eq=False)
class Process:
    """Outputs with a standard deviation of 1 over the unit cube, each with Gaussian noise and a range."""

    seed: int
    index: int
    kind: str
    knobs: tuple[Knob, ...]
    surfaces: tuple[Surface, ...]
    noises: NDArray  # [outputs]
    ends: NDArray  # [2, outputs]

    @property
    def problem(self) -> Problem:
        """Its goal points into the specification, as a user's would."""
        (low, high), *limits = self.ends.T.tolist()
        goal: Goal = "maximize" if np.isinf(high) else "minimize" if np.isinf(low) else "match"
        others = tuple(Limit(name, *ends) for name, ends in zip(_NAMES[1:], limits, strict=False))
        value = (low + high) / 2 if goal == "match" else None
        return Problem(TARGET, goal, self.knobs, designed=True, limits=others, value=value)

    @property
    def specification(self) -> Specification:
        low, high = (end if np.isfinite(end) else None for end in self.ends[:, 0].tolist())
        return Specification(low, high, CHANCE)

    def scores(self, points: NDArray) -> NDArray:
        """Return the probit of the true chance."""
        means = np.array([surface(points) for surface in self.surfaces])
        return joint_score((means - self.ends[..., None]) * [[[1]], [[-1]]] / self.noises[:, None])

    @cached_property
    def best_volume(self) -> float:
        needed = ndtri_exp(np.log(CHANCE))
        return volume_of(largest_box(lambda points: self.scores(points) - needed, len(self.knobs)))

    def design(self) -> NDArray:
        """Return the first runs, a Latin hypercube."""
        return stratified(self._generator(1), RUNS_A_KNOB * len(self.knobs), len(self.knobs))

    def random_points(self, count: int) -> NDArray:
        return self._generator(2).random((count, len(self.knobs)))

    def measure(self, points: NDArray) -> NDArray:
        """Return the outputs `[points, outputs]` of a campaign that ran these points in turn."""
        noise = self._generator(3).standard_normal((len(points), len(self.noises)))
        return np.column_stack([surface(points) for surface in self.surfaces]) + self.noises * noise

    def rows(self, points: NDArray) -> list[dict[str, float]]:
        """Return the log of a campaign that ran these points in turn."""
        low, high = self._ranges
        names = [*(knob.name for knob in self.knobs), *_NAMES[: len(self.noises)]]
        cells = np.hstack([low + points * (high - low), self.measure(points)])
        return [dict(zip(names, row, strict=True)) for row in cells.tolist()]

    def points(self, settings: Sequence[Setting]) -> NDArray:
        values = np.array([[setting[knob.name] for knob in self.knobs] for setting in settings], float)
        return (values - self._ranges[0]) / np.ptp(self._ranges, axis=0)

    def box_of(self, window: Window) -> NDArray | None:
        if (ranges := window.ranges) is None:
            return None
        return self.points([{name: ends[side] for name, ends in ranges.items()} for side in (0, 1)])

    def judge(self, box: NDArray | None) -> Verdict:
        if box is None:
            return Verdict(0.0, None)
        points = box[0] + lattice(len(self.knobs), _JUDGED[len(self.knobs)]) * (box[1] - box[0])
        return Verdict(volume_of(box) / self.best_volume, float(np.exp(log_ndtr(self.scores(points).min()))))

    @property
    def _ranges(self) -> NDArray:
        return np.array([(knob.low, knob.high) for knob in self.knobs]).T

    def _generator(self, use: int) -> Generator:
        return np.random.default_rng((self.seed, self.index, use))


def joint_score(rooms: NDArray) -> NDArray:
    """Return the probit of the chance that independent outputs lie within their ends.

    `rooms` `[2, outputs, points]` holds the normal scores of the distances to the low and the high ends.
    """
    nearer, farther = rooms.min(0), rooms.max(0)
    logs = log_ndtr(nearer)
    logs += np.log1p(-np.exp(np.minimum(log_ndtr(-farther) - logs, -1e-12)))
    return np.minimum(ndtri_exp(logs.sum(0)), nearer.min(0))


def process(seed: int, index: int) -> Process:
    """Process number `index`. In turn they have 2 to 4 knobs, 1 to 3 outputs and each of the `KINDS`."""
    rng, size, count, kind = (
        np.random.default_rng((seed, index, 0)),
        2 + index % 3,
        1 + index // 3 % 3,
        index // 9 % 3,
    )
    knobs = tuple(Knob(f"x{n + 1}", 10.0 * n, 10.0 * n + int(rng.integers(5, 100))) for n in range(size))
    sample = rng.random((2048, size))
    while True:
        shapes = [(_quadratic, _additive, _peaked)[kind](rng, size) for _ in range(count)]
        surfaces = tuple(_standardised(shape, sample) for shape in shapes)
        drawn = Process(seed, index, KINDS[kind], knobs, surfaces, rng.uniform(*_NOISE, count), np.zeros(0))
        kept = rng.uniform(*_GOOD) ** (1 / count)
        ends = [_ends(rng, surface(sample), kept, at == 0) for at, surface in enumerate(surfaces)]
        if (drawn := replace(drawn, ends=np.array(ends).T)).best_volume >= _LEAST_BOX:
            return drawn


def _ends(rng: Generator, values: NDArray, kept: float, is_target: bool) -> tuple[float, float]:
    """Return a range that holds the share `kept` of the `values`."""
    if is_target and rng.random() < _TWO_SIDED:
        below = rng.uniform(0.25, 0.75) * (1 - kept)
        return float(np.quantile(values, below)), float(np.quantile(values, below + kept))
    if rng.random() < 0.5:
        return float(np.quantile(values, 1 - kept)), np.inf
    return -np.inf, float(np.quantile(values, kept))


def _standardised(surface: Surface, sample: NDArray) -> Surface:
    mean, sd = surface(sample).mean(), surface(sample).std()
    return lambda points: (surface(points) - mean) / sd


def _sizes(rng: Generator, knobs: int) -> NDArray:
    return _DECAY ** rng.permutation(knobs)


def _quadratic(rng: Generator, knobs: int) -> Surface:
    """A full quadratic, for which a response surface is exactly the right model."""
    sizes = _sizes(rng, knobs)
    slopes, curvature = (
        sizes * rng.normal(size=knobs),
        0.6 * np.outer(sizes, sizes) * rng.normal(size=(knobs, knobs)),
    )
    return lambda points: (2 * points - 1) @ slopes + np.vecdot((2 * points - 1) @ curvature, 2 * points - 1)


def _additive(rng: Generator, knobs: int) -> Surface:
    """A curve for each knob. In half of these surfaces the two strongest interact."""
    sizes, line = _sizes(rng, knobs), np.linspace(0, 1, 65)[:, None]
    curves = [_standardised(_curve(rng), line) for _ in range(knobs)]
    signs, (first, second) = rng.choice((-1, 1), knobs), np.argsort(-sizes)[:2]
    interaction = 3.6 * rng.choice((-1, 0, 0, 1))  # Such a term has a standard deviation of 0.3.

    def surface(points: NDArray) -> NDArray:
        effects = np.column_stack([curve(points[:, at]) for at, curve in enumerate(curves)])
        return effects @ (sizes * signs) + interaction * (points[:, first] - 0.5) * (points[:, second] - 0.5)

    return surface


def _curve(rng: Generator) -> Surface:
    """A straight, saturating, accelerating, S-shaped, peaked or wavy response."""
    rate, place = rng.uniform(2, 5), rng.uniform(0.25, 0.75)
    curves: list[Surface] = [
        lambda x: x,
        lambda x: -np.exp(-rate * x),
        lambda x: np.exp(rate * x),
        lambda x: np.tanh(1.5 * rate * (x - place)),
        lambda x: np.exp(-((rate * (x - place)) ** 2)),
        lambda x: np.sin(1.5 * rate * (x - place)),
    ]
    return curves[rng.integers(len(curves))]


def _peaked(rng: Generator, knobs: int) -> Surface:
    """A Gaussian peak whose axes lie askew to the knobs', so that they all interact."""
    peak, shear = rng.uniform(0.15, 0.85, knobs), np.eye(knobs) + 0.3 * rng.normal(size=(knobs, knobs))
    axes = rng.uniform(2, 4) * _sizes(rng, knobs)[:, None] * shear
    return lambda points: np.exp(-0.5 * np.square((points - peak) @ axes).sum(1))
