"""The random systems that training uses, and the curriculum that orders them from easy to hard.

All belong to one parametric family of structural causal models, which fits in a few arrays.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from core.arrays import Array, namespace
from core.systems.tasks import Task

MOST_PARENTS = 3

Shape = Literal["chain", "fork", "collider", "erdos_renyi", "scale_free"]
Form = Literal["linear", "nonlinear", "interacting"]
Confounding = Literal["reversed", "masked", "faked"]  # what a hidden cause does to a knob's apparent effect

SHAPES: tuple[Shape, ...] = ("chain", "fork", "collider", "erdos_renyi", "scale_free")
FORMS: tuple[Form, ...] = ("linear", "nonlinear", "interacting")
CONFOUNDINGS: tuple[Confounding, ...] = ("reversed", "masked", "faked")
_CALIBRATION_ROWS = 256
_LOADINGS = (0.75, 0.95)  # the range of the correlation between a hidden cause and its knob's noise


class Mechanisms(NamedTuple):
    """The structural equations of one system, in causal order. Unused parent slots have zero weights."""

    parents: Array  # [variables, MOST_PARENTS] indices
    slope: Array  # [variables, MOST_PARENTS]
    step: Array  # [variables, MOST_PARENTS] height of a smooth step
    bump: Array  # [variables, MOST_PARENTS] height of a bump
    centre: Array  # [variables, MOST_PARENTS] where the step and the bump lie
    sharpness: Array  # [variables, MOST_PARENTS]
    product: Array  # [variables] weight of the interaction between the first two parents
    offset: Array  # [variables]
    noise: Array  # [variables]
    hidden: Array  # [variables] weight of a hidden cause that all variables share


def signal(mechanism: Mechanisms, inputs: Array) -> Array:
    """Return one variable's mean, less its offset, given its parents' values `[MOST_PARENTS, rows]`."""
    xp = namespace(inputs)
    near = (inputs - mechanism.centre[:, None]) * mechanism.sharpness[:, None]
    curves = mechanism.step[:, None] * xp.tanh(near) + mechanism.bump[:, None] / (1 + near**2)
    joint = mechanism.product * inputs[0] * xp.tanh(inputs[1])
    return (mechanism.slope[:, None] * inputs + curves).sum(0) + joint


@dataclass(frozen=True)
class ParametricSimulator:
    """A `Simulator` of systems that are given as `Mechanisms`."""

    draws: int = 16

    def __call__(self, model: Mechanisms, key: Array, sets: Array, values: Array, count: int) -> Array:
        actions, size = sets.shape
        shocks = jax.random.normal(key, (size + 1, count))
        # Antithetic noise of exactly unit variance makes a mean of few draws far more accurate.
        if count == self.draws:
            half = shocks[:, : count // 2]
            shocks = jnp.concatenate([half, -half], 1) / jnp.sqrt((half**2).mean(1, keepdims=True))
        disturbance = model.offset[:, None] + model.noise[:, None] * shocks[:-1]
        disturbance += model.hidden[:, None] * shocks[-1]

        def fill(rows: Array, parts: tuple) -> tuple[Array, None]:
            index, mechanism, own, is_set, value = parts
            natural = signal(mechanism, rows[mechanism.parents]).reshape(actions, count) + own
            column = jnp.where(is_set[:, None], value[:, None], natural).ravel()
            return jnp.where(jnp.arange(size)[:, None] == index, column, rows), None

        parts = (jnp.arange(size), model, disturbance, sets.T, values.T)
        rows, _ = jax.lax.scan(fill, jnp.zeros((size, actions * count)), parts)
        return rows.T.reshape(actions, count, size)


@dataclass(frozen=True)
class Family:
    """A distribution over systems, uniform in the number of variables, graph shape, form and set size."""

    fewest: int
    most: int
    shapes: tuple[Shape, ...] = SHAPES
    forms: tuple[Form, ...] = FORMS
    set_sizes: tuple[int, ...] = (2,)
    confounded: float = 0.0  # the share of systems in which a knob and the target share a hidden cause
    settable: float = 0.8  # the chance that a variable is a knob
    reach: tuple[float, float] = (1.5, 3.2)  # how far a knob's bounds may lie, in standard deviations
    confoundings: tuple[Confounding, ...] = CONFOUNDINGS


def random_graph(generator: np.random.Generator, shape: Shape, size: int) -> list[list[int]]:
    """Draw a directed acyclic graph, as the list of each variable's parents, which all precede it."""
    parents: list[list[int]] = [[] for _ in range(size)]
    links = np.ones(size)
    meeting = min(size - 1, MOST_PARENTS)
    for child in range(1, size):
        if shape == "chain":
            chosen = [child - 1]
        elif shape == "fork":
            chosen = [(child - 1) // 2]
        elif shape == "collider":
            chosen = list(range(child - meeting, child)) if child % meeting == 0 else []
        elif shape == "erdos_renyi":
            count = min(generator.binomial(child, min(0.6, 3.2 / size)), MOST_PARENTS)
            chosen = generator.permutation(child)[:count].tolist()
        else:
            chances = links[:child] / links[:child].sum()
            chosen = generator.choice(child, min(child, 2), replace=False, p=chances).tolist()
        parents[child] = chosen
        links[[child, *chosen]] += 1
    if not any(parents):
        parents[-1] = [0]
    return parents


def _random_mechanisms(
    generator: np.random.Generator, parents: list[list[int]], form: Form, padded: int
) -> Mechanisms:
    """Draw equations that give each variable mean 0 and variance 1, so its scale reveals no order."""
    grid = (padded, MOST_PARENTS)
    counts = np.array([len(causes) for causes in parents] + [0] * (padded - len(parents)))
    used = np.arange(MOST_PARENTS) < counts[:, None]
    indices = np.zeros(grid, np.int32)
    indices[used] = [cause for causes in parents for cause in causes]
    strength = used * generator.choice([-1, 1], grid) * generator.uniform(0.4, 1.2, grid)
    kind = generator.choice(3, grid, p=[1, 0, 0] if form == "linear" else [0.25, 0.25, 0.5])
    tilt = np.where(kind == 0, 1, generator.normal(0, 0.2, grid))
    product = (form == "interacting") * (counts > 1) * generator.choice([-1, 1], padded)
    noise = np.where(counts > 0, generator.uniform(0.3, 0.8, padded), 1)
    model = Mechanisms(
        indices,
        strength * tilt,
        1.4 * strength * (kind == 1),
        3.0 * strength * (kind == 2),
        generator.uniform(-1.8, 1.8, grid) * np.where(kind == 1, 0.5, 1),
        generator.uniform(0.6, 1.6, grid),
        product * generator.uniform(0.6, 1.4, padded),
        np.zeros(padded),
        noise,
        np.zeros(padded),
    )
    rows = noise[:, None] * _shocks(generator, padded)[:-1]
    for child in np.flatnonzero(counts):
        raw = signal(Mechanisms(*(field[child] for field in model)), rows[indices[child]])
        gain = np.sqrt((1 - noise[child] ** 2) / raw.var())
        for weights in (model.slope, model.step, model.bump, model.product):
            weights[child] *= gain
        model.offset[child] = -gain * raw.mean()
        rows[child] += gain * (raw - raw.mean())
    return model


def _shocks(generator: np.random.Generator, variables: int) -> NDArray:
    """Draw standard normal noise `[variables + 1, rows]`. The last is the hidden cause."""
    return generator.normal(size=(variables + 1, _CALIBRATION_ROWS))


def _equation(model: Mechanisms, child: int, rows: NDArray, shocks: NDArray) -> NDArray:
    """Return one variable's values, given the `rows` `[variables, rows]` of those before it."""
    own = Mechanisms(*(field[child] for field in model))
    return signal(own, rows[own.parents]) + own.offset + own.noise * shocks[child] + own.hidden * shocks[-1]


def _mean_slope(model: Mechanisms, knob: int, target: int, shocks: NDArray) -> float:
    """Return the average derivative of the target with respect to a knob, along all paths."""
    step, rows = 0.01, np.zeros((target + 1, 2 * shocks.shape[1]))
    shocks = np.tile(shocks, 2)
    shocks[knob, _CALIBRATION_ROWS:] += step / model.noise[knob]
    for child in range(target + 1):
        rows[child] = _equation(model, child, rows, shocks)
    return float(np.diff(rows[target].reshape(2, -1).mean(1))[0] / step)


def _confound(
    generator: np.random.Generator,
    model: Mechanisms,
    parents: list[list[int]],
    target: int,
    knobs: NDArray,
    kinds: tuple[Confounding, ...],
) -> None:
    """Give the target and one knob a hidden cause, in place, and restore every variable's mean and variance.

    The hidden cause takes over most of the knob's noise. It masks or reverses the slope of the steepest
    parent, or fakes one for a knob that is neither an ancestor nor a descendant of the target. A system that
    allows none of the `kinds` is left as it is.
    """
    lineage: list[set[int]] = []
    for child, causes in enumerate(parents):
        lineage.append({child}.union(*(lineage[cause] for cause in causes)))
    idle = [at for at in np.flatnonzero(knobs) if at not in lineage[target] and target not in lineage[at]]
    possible = [kind for kind in kinds if idle or kind != "faked"]
    if not possible:
        return
    kind, shocks = possible[generator.integers(len(possible))], _shocks(generator, len(knobs))
    if kind == "faked":
        knob, bias = generator.choice(idle), generator.choice([-1, 1]) * generator.uniform(0.5, 1.2)
    else:
        slopes = {at: _mean_slope(model, at, target, shocks) for at in parents[target] if knobs[at]}
        knob = max(slopes, key=lambda at: abs(slopes[at]))
        bias = -slopes[knob] * (1 if kind == "masked" else 2)
    # Adjusted for the knob's parents, the observed slope is then the true one plus `bias`.
    loading = generator.uniform(*_LOADINGS)
    model.hidden[[knob, target]] = model.noise[knob] * np.array([loading, bias / loading])
    model.noise[knob] *= np.sqrt(1 - loading**2)

    rows = np.zeros_like(shocks)
    for child in range(len(parents)):
        rows[child] = _equation(model, child, rows, shocks)
        if target in lineage[child]:
            mean, spread = rows[child].mean(), rows[child].std()
            model.offset[child] -= mean
            for weights in (
                model.slope,
                model.step,
                model.bump,
                model.product,
                model.offset,
                model.noise,
                model.hidden,
            ):
                weights[child] /= spread
            rows[child] = (rows[child] - mean) / spread


def parametric_task(
    model: Mechanisms, size: int, target: int, knobs: NDArray, reach: NDArray, sign: float, most: int
) -> Task:
    """Make a task of a model whose target has variance 1. `reach` `[2, variables]` holds the bounds."""
    each = np.arange(len(knobs))
    acting = (model.slope[target] != 0) | (model.step[target] != 0) | (model.bump[target] != 0)
    parents = np.isin(each, model.parents[target][acting])
    continuous, unlisted = np.zeros(len(each), bool), np.full((len(each), 1), np.inf)
    most, (low, high) = min(most, int(knobs.sum())), reach
    return Task(
        model, parents, each < size, knobs, low, high, continuous, unlisted, target, sign, 1, most, 1.0
    )


def random_task(generator: np.random.Generator, family: Family, padded: int) -> Task:
    """Draw a system whose target is any variable with a parent. At least one of its parents is a knob."""
    size = int(generator.integers(family.fewest, family.most + 1))
    parents = random_graph(generator, family.shapes[generator.integers(len(family.shapes))], size)
    form = family.forms[generator.integers(len(family.forms))]
    confounded = generator.random() < family.confounded
    model = _random_mechanisms(generator, parents, form, padded)
    chances = np.array([len(causes) ** 2 for causes in parents])
    target = int(generator.choice(size, p=chances / chances.sum()))
    knobs = (generator.random(padded) < family.settable) & (np.arange(padded) < size)
    knobs[generator.choice(parents[target])], knobs[target] = True, False
    reach = generator.uniform(*family.reach, (2, padded)) * [[-1], [1]]
    sign, most = generator.choice([-1.0, 1.0]), int(generator.choice(family.set_sizes))
    if confounded:
        _confound(generator, model, parents, target, knobs, family.confoundings)
    return parametric_task(model, size, target, knobs, reach, sign, most)


def stack_tasks(tasks: list[Task]) -> Task:
    return jax.tree.map(lambda *leaves: jax.device_put(np.stack(leaves)), *tasks)


def random_bank(seed: tuple[int, ...], family: Family, count: int, padded: int) -> Task:
    generator = np.random.default_rng(seed)
    return stack_tasks([random_task(generator, family, padded) for _ in range(count)])


@dataclass(frozen=True)
class Stage:
    """One stage of the curriculum."""

    name: str
    family: Family
    padded: int  # the number of variables with padding; stages that agree share their compiled code
    until: float  # the share of the run after which the next stage starts


CURRICULUM = (
    Stage("simple", Family(3, 4, ("chain", "fork", "collider"), ("linear",), (1,)), 6, 0.1),
    Stage("nonlinear", Family(4, 6, forms=("linear", "nonlinear")), 6, 0.3),
    Stage("interacting", Family(4, 6, set_sizes=(1, 2, 3, 5), confounded=0.35), 6, 0.6),
    Stage("large", Family(6, 14, set_sizes=(2, 3, 14), confounded=0.35), 14, 1.0),
)
