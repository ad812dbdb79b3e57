"""The families of generated logs, with their sizes and numbers."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from pyrsistent import PMap, pmap

from core.problem import Goal, Knob, Problem, Setting
from core.systems.system import System, build_system, sample
from validation.regret.confounded import CONFOUNDINGS, confounded_system
from validation.regret.generators import Plant, response

# MERGED A generated log with its truth, and the parts that every kind of log shares.


TARGET = "y"
UNBOUNDED = (-math.inf, math.inf)
_REACH = 2.0  # An observed knob's range, in standard deviations either side of its mean.


@dataclass(frozen=True)
class Shape:
    rows: int
    knobs: int
    designed: bool
    confounding: str | None = None
    experiments: int = 0

    @property
    def label(self) -> str:
        size = f"{'designed' if self.designed else 'observed'} {self.rows} x {self.knobs}"
        return f"{size}, {self.confounding}, {self.experiments} experiments" if self.confounding else size


@dataclass(frozen=True)
class GeneratedLog:
    """The table that a user would have. Under any setting, the expected target is that of `system`.

    `possible` holds every expected target that there can be. The user states it if it is `declared`; that
    of a binary or count target is to be told from the data.
    """

    system: System
    columns: PMap[str, NDArray]
    possible: tuple[float, float] = UNBOUNDED
    declared: bool = False
    confounded_knob: str | None = None
    experiments: tuple[tuple[Setting, Setting], ...] = ()

    @property
    def rows(self) -> list[dict[str, float]]:
        names = sorted(self.columns)
        cells = zip(*(self.columns[name].tolist() for name in names), strict=True)
        return [dict(zip(names, row, strict=True)) for row in cells]

    @property
    def ends(self) -> tuple[Setting, ...]:
        """The settings that put the confounded knob, if there is one, at each end of its range."""
        if self.confounded_knob is None:
            return ()
        knob = self.system.problem.knob(self.confounded_knob)
        return {knob.name: knob.low}, {knob.name: knob.high}

    def with_target(self, values: NDArray) -> "GeneratedLog":
        return replace(self, columns=self.columns.set(TARGET, values))


def add_knobs(plant: Plant, shape: Shape) -> tuple[Knob, ...]:
    """Designed knobs are uniform over their ranges. Observed ones are Gaussian, and some cause others."""
    names = [f"x{number:02d}" for number in plant.rng.permutation(shape.knobs) + 1]
    if shape.designed:
        knobs = [plant.add_knob(name) for name in names]
    else:
        knobs = [_add_observed_knob(plant, name, names[:place]) for place, name in enumerate(names)]
    return tuple(sorted(knobs, key=lambda knob: knob.name))


def _add_observed_knob(plant: Plant, name: str, earlier: list[str]) -> Knob:
    if earlier and plant.rng.random() < 0.3:
        plant.add(name, plant.scores[plant.rng.choice(earlier)], (1.0, 2.0))
    else:
        plant.add(name, "normal(0, 1)", (0.0, 0.0))
    mean, reach = plant.pilot[name].mean(), _REACH * plant.pilot[name].std()
    return Knob(name, float(f"{mean - reach:.6g}"), float(f"{mean + reach:.6g}"))


def any_goal(rng: Generator) -> Goal:
    return "maximize" if rng.random() < 0.5 else "minimize"


def draw_log(plant: Plant, knobs: tuple[Knob, ...], shape: Shape, goal: Goal) -> GeneratedLog:
    """Independent rows of a finished plant."""
    system = build_system(Problem(TARGET, goal, knobs, designed=shape.designed), plant.equations)
    columns = sample(system, {}, int(plant.rng.integers(2**31)), shape.rows)
    return GeneratedLog(system, pmap({name: np.array(column) for name, column in columns.items()}))


# MERGED Logs in which nothing causes the target.


COPIES = 3


def pure_noise(rng: Generator, shape: Shape) -> GeneratedLog:
    """A Gaussian target. Up to two further columns are measured, each of which responds to a knob."""
    plant = Plant(rng)
    knobs = add_knobs(plant, shape)
    for name in ("m1", "m2")[: rng.integers(3)]:
        plant.add(name, response(rng, plant.scores[knobs[rng.integers(len(knobs))].name]), (0.2, 1.0))
    plant.add(TARGET, "normal(0, 1)", (0.0, 0.0))
    return draw_log(plant, knobs, shape, any_goal(rng))


def random_walks(rng: Generator, shape: Shape) -> GeneratedLog:
    """Every column is a walk of its own, which spans what the same column of pure noise does."""
    log = pure_noise(rng, shape)
    walks = {}
    for name, column in sorted(log.columns.items()):
        walk = rng.normal(size=shape.rows).cumsum()
        walks[name] = np.interp(walk, (walk.min(), walk.max()), (column.min(), column.max()))
    return replace(log, columns=pmap(walks))


def pasted_rows(rng: Generator, shape: Shape) -> GeneratedLog:
    """Pure noise with every row there three times: as whole blocks, side by side, or shuffled."""
    distinct = np.arange(shape.rows // COPIES)
    log = pure_noise(rng, replace(shape, rows=len(distinct)))
    blocks = np.tile(distinct, COPIES)
    order = (blocks, np.sort(blocks), rng.permutation(blocks))[rng.integers(3)]
    return replace(log, columns=pmap({name: column[order] for name, column in log.columns.items()}))


# MERGED Logs in which a few knobs have real effects, on targets of several kinds.


_NOISE = (0.2, 0.5)  # In standard deviations of the signal.
_DECAY = 0.7  # Each effect's size, as a share of the one before.
_PLACEHOLDER = -999.0


def _signal(rng: Generator, shape: Shape) -> tuple[Plant, tuple[Knob, ...], str]:
    """A standard score that responds to 2 or 3 knobs, or to 3 to 5 of 20 or more.

    In half of the logs the two strongest interact. In a third, the second acts through a measured column.
    """
    plant = Plant(rng)
    knobs = add_knobs(plant, shape)
    count = rng.integers(3, 6) if shape.knobs >= 20 else rng.integers(2, 4)
    causes = [plant.scores[knobs[place].name] for place in rng.permutation(shape.knobs)[:count]]
    if rng.random() < 1 / 3:
        plant.add("m1", response(rng, causes[1]), _NOISE)
        causes[1] = plant.scores["m1"]
    terms = [(_DECAY**rank, response(rng, cause)) for rank, cause in enumerate(causes)]
    if rng.random() < 0.5:
        terms.append((0.3, f"{causes[0]} * {causes[1]}"))
    total = " + ".join(f"{size * rng.choice((-1, 1)):.3f} * {plant.standard(term)}" for size, term in terms)
    return plant, knobs, plant.standard(total)


def plain(rng: Generator, shape: Shape) -> GeneratedLog:
    """Gaussian noise. A third of the logs also measure an effect of the target."""
    plant, knobs, signal = _signal(rng, shape)
    plant.add(TARGET, signal, _NOISE)
    if rng.random() < 1 / 3:
        plant.add("m2", plant.scores[TARGET], (0.3, 1.0))
    return draw_log(plant, knobs, shape, any_goal(rng))


def wild_values(rng: Generator, shape: Shape) -> GeneratedLog:
    """One to three targets are a slipped decimal point, a placeholder or a spike. The truth has none."""
    plant, knobs, signal = _signal(rng, shape)
    scale = rng.uniform(1, 10)
    noise = f"normal({rng.uniform(5, 10):.3f}, {rng.uniform(*_NOISE):.3f})"
    plant.define(TARGET, f"{scale:.3f} * ({signal} + {noise})")
    log = draw_log(plant, knobs, shape, any_goal(rng))
    values = log.columns[TARGET].copy()
    rows = rng.permutation(shape.rows)[: rng.integers(1, 2 + min(2, shape.rows // 30))]
    spikes = values[rows] + scale * rng.choice((-1, 1), len(rows)) * rng.uniform(8, 30, len(rows))
    values[rows] = (100 * values[rows], _PLACEHOLDER, spikes)[rng.integers(3)]
    return log.with_target(values)


def bounded(rng: Generator, shape: Shape) -> GeneratedLog:
    """A yield that nears 100, one that is often exactly 0 as well, or a positive amount to be lowered."""
    plant, knobs, signal = _signal(rng, shape)
    noisy = f"({signal} + normal({rng.uniform(-0.5, 1):.3f}, {rng.uniform(*_NOISE):.3f}))"
    kind = rng.integers(3)
    forms = (
        f"100 * sigmoid(1.3 * {noisy})",
        f"100 * max(0, tanh(0.5 * {noisy}))",
        f"20 * exp(0.9 * {noisy})",
    )
    plant.define(TARGET, forms[kind])
    is_yield = kind < 2
    log = draw_log(plant, knobs, shape, "maximize" if is_yield else "minimize")
    return replace(log, possible=(0.0, 100.0 if is_yield else math.inf), declared=True)


def binary(rng: Generator, shape: Shape) -> GeneratedLog:
    """Zeros and ones. The system's target is the chance of a one."""
    plant, knobs, signal = _signal(rng, shape)
    plant.define(TARGET, f"sigmoid({rng.uniform(1.5, 2.5):.3f} * {signal} + {rng.uniform(-2, 0.5):.3f})")
    log = draw_log(plant, knobs, shape, "maximize")
    return replace(log, possible=(0.0, 1.0)).with_target(rng.binomial(1, log.columns[TARGET]))


def counts(rng: Generator, shape: Shape) -> GeneratedLog:
    """Poisson counts, overdispersed in half of the logs. The system's target is the rate."""
    plant, knobs, signal = _signal(rng, shape)
    level, spread = rng.uniform(np.log(2), np.log(20)), rng.choice((0.0, 0.25))
    plant.define(TARGET, f"exp(2.5 * tanh({signal} / 3) + normal({level:.3f}, {spread}))")
    log = draw_log(plant, knobs, shape, any_goal(rng))
    return replace(log, possible=(0.0, math.inf)).with_target(rng.poisson(log.columns[TARGET]))


def confounded(rng: Generator, shape: Shape) -> GeneratedLog:
    """Observations of a system with a hidden cause, then any experiments, spread over the confounded knob."""
    drawn = confounded_system(rng, str(shape.confounding), shape.knobs)
    system, seed, knob = drawn.system, int(rng.integers(2**31)), drawn.system.problem.knob(drawn.knob)
    experiments = []
    for trial, value in enumerate(rng.permutation(np.linspace(knob.low, knob.high, shape.experiments))):
        setting = {knob.name: float(value)}
        outcome = sample(system, setting, (seed, trial + 1), 1)
        experiments.append((setting, {name: float(column[0]) for name, column in outcome.items()}))
    columns = pmap(sample(system, {}, seed, shape.rows))
    return GeneratedLog(system, columns, confounded_knob=knob.name, experiments=tuple(experiments))


@dataclass(frozen=True)
class Family:
    """Its `shapes` take turns, and its figures are judged on no fewer than `logs`."""

    name: str
    generate: Callable[[Generator, Shape], GeneratedLog]
    shapes: tuple[Shape, ...]
    logs: int

    def shape(self, index: int) -> Shape:
        return self.shapes[index % len(self.shapes)]

    def log(self, seed: int, index: int) -> GeneratedLog:
        """Log number `index` of the set `seed`. It does not depend on which others are drawn."""
        rng = np.random.default_rng((seed, index, zlib.crc32(self.name.encode())))
        return self.generate(rng, self.shape(index))


def shapes_of(*sizes: tuple[int, int]) -> tuple[Shape, ...]:
    """Each size of rows by knobs twice designed, as most real logs are, and once observed."""
    return tuple(Shape(*size, designed) for designed in (True, False, True) for size in sizes)


NOISE = Family("noise", pure_noise, shapes_of((10, 3), (30, 8), (60, 20), (200, 50)), 240)
WALKS = Family("walks", random_walks, shapes_of((30, 3), (60, 6), (100, 10), (200, 6)), 60)
PASTED = Family("pasted", pasted_rows, shapes_of((30, 3), (60, 6), (90, 10), (180, 6)), 60)
FEW = Family("few", plain, shapes_of((10, 3), (20, 3), (30, 6), (40, 4), (60, 8), (100, 6)), 90)
MANY = Family("many", plain, shapes_of((100, 50), (60, 30), (100, 50), (200, 50)), 60)
WILD = Family("wild", wild_values, shapes_of((30, 3), (60, 6), (100, 8)), 72)
BOUNDED = Family("bounded", bounded, shapes_of((30, 3), (60, 6), (100, 8)), 72)
BINARY = Family("binary", binary, shapes_of((60, 3), (100, 4), (150, 6)), 72)
COUNTS = Family("counts", counts, shapes_of((30, 3), (60, 6), (100, 8)), 72)
CONFOUNDED = Family(
    "confounded",
    confounded,
    tuple(
        Shape(rows, knobs, False, confounding, experiments)
        for rows, knobs in ((200, 2), (1000, 3), (2000, 4))
        for experiments in (0, 12)
        for confounding in CONFOUNDINGS
    ),
    90,
)

NULLS = (NOISE, WALKS, PASTED)
EFFECTS = (FEW, MANY, WILD, BOUNDED, BINARY, COUNTS)
