"""The families of generated logs: those with no effect, those with real effects, and confounded ones."""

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
from validation.regret.generators import SystemBuilder, response

TARGET = "y"
VALIDATION = "validation"  # The name that selects both of the `VALIDATED` families.
_UNBOUNDED = (-math.inf, math.inf)
_REACH = 2.0  # An observed knob's range, in standard deviations either side of its mean.

_COPIES = 3  # Of each row in a `pasted` log.

_NOISE = (0.2, 0.5)  # In standard deviations of the signal.
_DECAY = 0.7  # Each effect's size, as a share of the one before.
_PLACEHOLDER = -999.0


@dataclass(frozen=True)
class Shape:
    """A log's size and kind.

    `confounding` says how a hidden cause distorts one knob's effect, and `experiments` on that knob follow
    the `rows` of observations.
    """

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
    """The table that a user would have, with the `system` that gives its true expected target.

    `possible` bounds the expected target. If those bounds are `declared`, the problem states them; otherwise,
    as for a binary or count target, the model must infer them. `experiments` are pairs of a setting and its
    outcome, run after the rows.
    """

    system: System
    columns: PMap[str, NDArray]
    possible: tuple[float, float] = _UNBOUNDED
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


def _add_knobs(builder: SystemBuilder, shape: Shape) -> tuple[Knob, ...]:
    """Add the knobs. Designed ones are uniform; observed ones are Gaussian, and some cause others."""
    names = [f"x{number:02d}" for number in builder.rng.permutation(shape.knobs) + 1]
    if shape.designed:
        knobs = [builder.add_knob(name) for name in names]
    else:
        knobs = [_add_observed_knob(builder, name, names[:place]) for place, name in enumerate(names)]
    return tuple(sorted(knobs, key=lambda knob: knob.name))


def _add_observed_knob(builder: SystemBuilder, name: str, earlier: list[str]) -> Knob:
    if earlier and builder.rng.random() < 0.3:
        builder.add(name, builder.scores[builder.rng.choice(earlier)], (1.0, 2.0))
    else:
        builder.add(name, "normal(0, 1)", (0.0, 0.0))
    mean, reach = builder.pilot[name].mean(), _REACH * builder.pilot[name].std()
    return Knob(name, float(f"{mean - reach:.6g}"), float(f"{mean + reach:.6g}"))


def _any_goal(rng: Generator) -> Goal:
    return "maximize" if rng.random() < 0.5 else "minimize"


def _draw_log(builder: SystemBuilder, knobs: tuple[Knob, ...], shape: Shape, goal: Goal) -> GeneratedLog:
    """Draw independent rows from the finished system."""
    system = build_system(Problem(TARGET, goal, knobs, designed=shape.designed), builder.equations)
    columns = sample(system, {}, int(builder.rng.integers(2**31)), shape.rows)
    return GeneratedLog(system, pmap({name: np.array(column) for name, column in columns.items()}))


def pure_noise(rng: Generator, shape: Shape) -> GeneratedLog:
    """A target that is Gaussian noise. Up to two further columns each respond to a knob."""
    builder = SystemBuilder(rng)
    knobs = _add_knobs(builder, shape)
    for name in ("m1", "m2")[: rng.integers(3)]:
        builder.add(name, response(rng, builder.scores[knobs[rng.integers(len(knobs))].name]), (0.2, 1.0))
    builder.add(TARGET, "normal(0, 1)", (0.0, 0.0))
    return _draw_log(builder, knobs, shape, _any_goal(rng))


def random_walks(rng: Generator, shape: Shape) -> GeneratedLog:
    """Every column is an independent random walk, scaled to its range in a log of pure noise."""
    log = pure_noise(rng, shape)
    walks = {}
    for name, column in sorted(log.columns.items()):
        walk = rng.normal(size=shape.rows).cumsum()
        walks[name] = np.interp(walk, (walk.min(), walk.max()), (column.min(), column.max()))
    return replace(log, columns=pmap(walks))


def pasted_rows(rng: Generator, shape: Shape) -> GeneratedLog:
    """Pure noise in which every row occurs three times: in whole blocks, side by side, or shuffled."""
    distinct = np.arange(shape.rows // _COPIES)
    log = pure_noise(rng, replace(shape, rows=len(distinct)))
    blocks = np.tile(distinct, _COPIES)
    order = (blocks, np.sort(blocks), rng.permutation(blocks))[rng.integers(3)]
    return replace(log, columns=pmap({name: column[order] for name, column in log.columns.items()}))


def _signal(rng: Generator, shape: Shape) -> tuple[SystemBuilder, tuple[Knob, ...], str]:
    """Add the knobs, and return an expression for a standardised signal that depends on a few of them.

    It depends on 2 or 3 knobs, or on 3 to 5 where there are 20 or more. In half of the logs the two strongest
    interact, and in a third the second acts through a measured column.
    """
    builder = SystemBuilder(rng)
    knobs = _add_knobs(builder, shape)
    count = rng.integers(3, 6) if shape.knobs >= 20 else rng.integers(2, 4)
    causes = [builder.scores[knobs[place].name] for place in rng.permutation(shape.knobs)[:count]]
    if rng.random() < 1 / 3:
        builder.add("m1", response(rng, causes[1]), _NOISE)
        causes[1] = builder.scores["m1"]
    terms = [(_DECAY**rank, response(rng, cause)) for rank, cause in enumerate(causes)]
    if rng.random() < 0.5:
        terms.append((0.3, f"{causes[0]} * {causes[1]}"))
    total = " + ".join(f"{size * rng.choice((-1, 1)):.3f} * {builder.standard(term)}" for size, term in terms)
    return builder, knobs, builder.standard(total)


def plain(rng: Generator, shape: Shape) -> GeneratedLog:
    """The signal plus Gaussian noise. A third of the logs also measure an effect of the target."""
    builder, knobs, signal = _signal(rng, shape)
    builder.add(TARGET, signal, _NOISE)
    if rng.random() < 1 / 3:
        builder.add("m2", builder.scores[TARGET], (0.3, 1.0))
    return _draw_log(builder, knobs, shape, _any_goal(rng))


def with_outliers(rng: Generator, shape: Shape) -> GeneratedLog:
    """One to three targets are replaced by a slipped decimal point, a placeholder or a spike."""
    builder, knobs, signal = _signal(rng, shape)
    scale = rng.uniform(1, 10)
    noise = f"normal({rng.uniform(5, 10):.3f}, {rng.uniform(*_NOISE):.3f})"
    builder.define(TARGET, f"{scale:.3f} * ({signal} + {noise})")
    log = _draw_log(builder, knobs, shape, _any_goal(rng))
    values = log.columns[TARGET].copy()
    rows = rng.permutation(shape.rows)[: rng.integers(1, 2 + min(2, shape.rows // 30))]
    spikes = values[rows] + scale * rng.choice((-1, 1), len(rows)) * rng.uniform(8, 30, len(rows))
    values[rows] = (100 * values[rows], _PLACEHOLDER, spikes)[rng.integers(3)]
    return log.with_target(values)


def bounded(rng: Generator, shape: Shape) -> GeneratedLog:
    """A bounded target: a yield that nears 100, one that is also often 0, or a positive amount."""
    builder, knobs, signal = _signal(rng, shape)
    noisy = f"({signal} + normal({rng.uniform(-0.5, 1):.3f}, {rng.uniform(*_NOISE):.3f}))"
    kind = rng.integers(3)
    forms = (
        f"100 * sigmoid(1.3 * {noisy})",
        f"100 * max(0, tanh(0.5 * {noisy}))",
        f"20 * exp(0.9 * {noisy})",
    )
    builder.define(TARGET, forms[kind])
    is_yield = kind < 2
    log = _draw_log(builder, knobs, shape, "maximize" if is_yield else "minimize")
    return replace(log, possible=(0.0, 100.0 if is_yield else math.inf), declared=True)


def binary(rng: Generator, shape: Shape) -> GeneratedLog:
    """A target of zeros and ones. The system's own target is the probability of a one."""
    builder, knobs, signal = _signal(rng, shape)
    builder.define(TARGET, f"sigmoid({rng.uniform(1.5, 2.5):.3f} * {signal} + {rng.uniform(-2, 0.5):.3f})")
    log = _draw_log(builder, knobs, shape, "maximize")
    return replace(log, possible=(0.0, 1.0)).with_target(rng.binomial(1, log.columns[TARGET]))


def counts(rng: Generator, shape: Shape) -> GeneratedLog:
    """Poisson counts, overdispersed in half of the logs. The system's target is the rate."""
    builder, knobs, signal = _signal(rng, shape)
    level, spread = rng.uniform(np.log(2), np.log(20)), rng.choice((0.0, 0.25))
    builder.define(TARGET, f"exp(2.5 * tanh({signal} / 3) + normal({level:.3f}, {spread}))")
    log = _draw_log(builder, knobs, shape, _any_goal(rng))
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
    """A kind of log. Its `shapes` take turns, and a default run has `logs` of them."""

    name: str
    generate: Callable[[Generator, Shape], GeneratedLog]
    shapes: tuple[Shape, ...]
    logs: int

    def shape(self, index: int) -> Shape:
        return self.shapes[index % len(self.shapes)]

    def log(self, seed: int, index: int, times: int = 1) -> GeneratedLog:
        """Log number `index` of the seed, with `times` its usual rows. It does not depend on the others."""
        rng = np.random.default_rng((seed, index, zlib.crc32(self.name.encode())))
        shape = self.shape(index)
        return self.generate(rng, replace(shape, rows=times * shape.rows))


def _shapes(*sizes: tuple[int, int]) -> tuple[Shape, ...]:
    """Each size, in rows by knobs, twice as a designed log and once as an observed one."""
    return tuple(Shape(*size, designed) for designed in (True, False, True) for size in sizes)


NOISE = Family("noise", pure_noise, _shapes((10, 3), (30, 8), (60, 20), (200, 50)), 240)
WALKS = Family("walks", random_walks, _shapes((30, 3), (60, 6), (100, 10), (200, 6)), 60)
PASTED = Family("pasted", pasted_rows, _shapes((30, 3), (60, 6), (90, 10), (180, 6)), 60)
FEW = Family("few", plain, _shapes((10, 3), (20, 3), (30, 6), (40, 4), (60, 8), (100, 6)), 90)
MANY = Family("many", plain, _shapes((100, 50), (60, 30), (100, 50), (200, 50)), 60)
OUTLIERS = Family("wild", with_outliers, _shapes((30, 3), (60, 6), (100, 8)), 72)
BOUNDED = Family("bounded", bounded, _shapes((30, 3), (60, 6), (100, 8)), 72)
BINARY = Family("binary", binary, _shapes((60, 3), (100, 4), (150, 6)), 72)
COUNTS = Family("counts", counts, _shapes((30, 3), (60, 6), (100, 8)), 72)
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

# Logs on which `validate-model` should seldom pass, and should nearly always pass.
NO_SIGNAL = Family("validation on noise", pure_noise, _shapes((10, 3), (20, 3), (30, 8), (60, 6)), 100)
SIGNAL = Family("validation on a signal", plain, _shapes((30, 3), (40, 4), (60, 8), (100, 6)), 100)

VALIDATED = (NO_SIGNAL, SIGNAL)
NULLS = (NOISE, WALKS, PASTED)
EFFECTS = (FEW, MANY, OUTLIERS, BOUNDED, BINARY, COUNTS)
