"""The posterior over how one variable follows from one set of parents.

A mechanism is a curve for each parent plus products of pairs. What observation shows of a parent may not
hold when it is set: its curve may shift and tilt, or, if a hidden cause lay behind it, vanish altogether.
Experiments decide, and so overrule the observations.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from core.belief import ridge
from core.belief.axes import Axis, interpolate
from core.belief.data import Data, chunks, spread_out
from core.belief.families import CURVED, FAINT, GENTLE, INTERACTING, STRAIGHT

# The prior probability that a parent's apparent effect is wholly due to a hidden cause.
CONFOUNDED = 0.12
# Prior variances, for a child of variance 1, of a curve's parts (see `axes`) and of a pair's products.
_CURVE_PRIOR = {
    FAINT: (0.03, 0.01, 0.002, 0.002, 0.0003, 0.003),
    STRAIGHT: (0.25, 0.03, 0.003, 0.002, 0.0005, 0.01),
    GENTLE: (0.01, 0.08, 0.1, 0.1, 0.008, 0.01),
    CURVED: (0.02, 0.2, 0.3, 0.25, 0.02, 0.02),
    INTERACTING: (0.02, 0.2, 0.2, 0.1, 0.01, 0.02),
}
_PAIR_PRIOR = {GENTLE: (0.008, 0.001), CURVED: (0.02, 0.002), INTERACTING: (0.2, 0.015)}
_SHIFT_PRIOR = 0.006
_SHIFTED = 0.005  # the prior probability that a real effect changes much when the parent is set
_TUNING_ROWS = 1000
_MOST_PRODUCTS = 400


class Mechanism(NamedTuple):
    """Draws of a mechanism. Tables are `[draws, 2, grid]`, for a parent left alone and for one set."""

    level: NDArray  # [draws] the constant
    curves: dict[int, NDArray]  # by parent
    products: list[tuple[int, int, NDArray, NDArray, NDArray]]  # two parents, their tables, the mean at rest
    residuals: NDArray  # sorted, with mean 0
    doubts: dict[int, float]  # by parent: the log Bayes factor for a hidden cause over a real effect


class _Pair(NamedTuple):
    first: int
    second: int
    left: NDArray  # [grid, features]
    right: NDArray  # [grid, features]
    columns: slice


@dataclass(frozen=True, eq=False)
class _Layout:
    """Which columns of the design matrix belong to which parent. Column 0 is the constant."""

    curves: dict[int, tuple[NDArray, slice]]
    shifts: dict[int, tuple[NDArray, slice]]
    pairs: list[_Pair]
    parts: NDArray
    prior: NDArray

    def touched(self, parent: int) -> NDArray:
        """The columns that vanish when a confounded parent is set."""
        blocks = [self.curves[parent][1], *(pair.columns for pair in self.pairs if parent in pair[:2])]
        return np.r_[*blocks]


def _layout(axes: Mapping[int, Axis], parents: tuple[int, ...], settable: NDArray, form: int) -> _Layout:
    blocks: list[tuple[NDArray, tuple[float, ...]]] = [(np.ones((1, 1)), (4.0,))]

    def place(parts: NDArray, prior: tuple[float, ...]) -> slice:
        start = sum(block.shape[1] for block, _ in blocks)
        blocks.append((parts, prior))
        return slice(start, start + parts.shape[1])

    curves, shifts, pairs = {}, {}, []
    for parent in parents:
        axis = axes[parent]
        kept = slice(10 if form <= STRAIGHT and axis.gain else None)
        curves[parent] = (axis.curves[:, kept], place(axis.parts[:, kept], _CURVE_PRIOR[form]))
        if settable[parent] and axis.gain:
            table = np.stack([np.full(len(axis.factors), 0.7), axis.factors[:, 0]], 1)
            shifts[parent] = (table, place(np.ones((1, 2)), (_SHIFT_PRIOR,)))
    rich = form == INTERACTING and len(parents) <= 4
    factors = {p: axes[p].factors[:, : None if rich or not axes[p].gain else 1] for p in parents}
    room = _MOST_PRODUCTS
    for first, second in combinations(parents if form > STRAIGHT else (), 2):
        count = factors[first].shape[1] * factors[second].shape[1]
        if count <= room:
            room -= count
            plain = (np.arange(count) == 0) | (not axes[first].gain or not axes[second].gain)
            columns = place(1.0 * np.stack([plain, ~plain]), _PAIR_PRIOR[form])
            pairs.append(_Pair(first, second, factors[first], factors[second], columns))
    parts = np.zeros((sum(len(block) for block, _ in blocks), sum(block.shape[1] for block, _ in blocks)))
    row = column = 0
    for block, _ in blocks:
        parts[row : (row := row + len(block)), column : (column := column + block.shape[1])] = block
    return _Layout(curves, shifts, pairs, parts, np.concatenate([prior for _, prior in blocks]))


def _design(data: Data, axes: Mapping[int, Axis], layout: _Layout, rows: NDArray) -> NDArray:
    design = np.ones((len(rows), layout.parts.shape[1]))
    positions = {parent: axes[parent].position(data.z[rows, parent]) for parent in layout.curves}
    for parent, (table, columns) in layout.curves.items():
        design[:, columns] = interpolate(table, positions[parent])
    for parent, (table, columns) in layout.shifts.items():
        design[:, columns] = interpolate(table, positions[parent]) * data.was_set[rows, parent, None]
    for pair in layout.pairs:
        left, right = (
            interpolate(pair.left, positions[pair.first]),
            interpolate(pair.right, positions[pair.second]),
        )
        design[:, pair.columns] = (left[:, :, None] * right[:, None]).reshape(design[:, pair.columns].shape)
    return design


def fit_mechanism(
    data: Data,
    axes: Mapping[int, Axis],
    child: int,
    parents: tuple[int, ...],
    form: int,
    settable: NDArray,
    pairs_of_draws: int,
    generator: np.random.Generator,
) -> Mechanism:
    """Draws come in mirrored pairs, so that their mean is the posterior mean."""
    layout, usable = _layout(axes, parents, settable, form), data.usable(child)
    rows, weight = data.thin(usable, _TUNING_ROWS)
    design, response = _design(data, axes, layout, rows), axes[child].link(data.z[rows, child])
    tuning, pilot = ridge.tune(design, response, weight, layout.parts, layout.prior)

    def precision(design: NDArray, response: NDArray, weight: NDArray) -> NDArray:
        return (
            weight * ridge.trust(response - design @ pilot.mean, tuning.noise, tuning.freedom) / tuning.noise
        )

    # Rows that set a parent are kept apart, because a hidden cause would change their features.
    tested = [parent for parent in layout.shifts if data.was_set[rows, parent].any()]
    apart = data.was_set[np.ix_(rows, tested)].any(1)
    gram, moment = 0.0, 0.0
    if len(rows) == len(usable):
        gram, moment = ridge.moments(design, response, precision(design, response, weight) * ~apart)
    else:
        for chunk in chunks(usable[~data.was_set[np.ix_(usable, tested)].any(1)]):
            part = (_design(data, axes, layout, chunk), axes[child].link(data.z[chunk, child]))
            more = ridge.moments(*part, precision(*part, data.weight[chunk]))
            gram, moment = gram + more[0], moment + more[1]
    # A surprising experiment may be the truth, so it is never discounted by more than half.
    trusted = np.maximum(precision(design, response, weight), weight / tuning.noise / 2)[apart]
    fits: dict[tuple[int, ...], ridge.Fit] = {}

    def solve_without(confounded: tuple[int, ...], variances: NDArray) -> ridge.Fit:
        changed = design[apart]
        for parent in confounded:
            changed[np.ix_(data.was_set[rows[apart], parent], layout.touched(parent))] = 0
        more = ridge.moments(changed, response[apart], trusted)
        return ridge.solve(gram + more[0], moment + more[1], variances)

    def fit_without(confounded: tuple[int, ...]) -> ridge.Fit:
        if confounded not in fits:
            fits[confounded] = solve_without(confounded, tuning.variances)
        return fits[confounded]

    doubts = {parent: fit_without((parent,)).log_evidence - fit_without(()).log_evidence for parent in tested}
    chances = {parent: expit(logit(CONFOUNDED) + doubts.get(parent, 0)) for parent in layout.shifts}
    confounded = {
        parent: _stratified_flags(chance, pairs_of_draws, generator) for parent, chance in chances.items()
    }
    for parent in tested:
        # A shift tuned to be large can cancel the whole effect, so it must pay as a hidden cause would.
        columns, plain = layout.shifts[parent][1], tuning.variances.copy()
        if plain[columns].max() > 3 * _SHIFT_PRIOR:
            plain[columns] = _SHIFT_PRIOR
            real, spurious = (solve_without(which, plain).log_evidence for which in ((), (parent,)))
            doubts[parent] = spurious - np.logaddexp(real, np.log(_SHIFTED) + fit_without(()).log_evidence)
    weights = np.empty((pairs_of_draws, 2, design.shape[1]))
    for draw in range(pairs_of_draws):
        fit = fit_without(tuple(parent for parent in tested if confounded[parent][draw]))
        weights[draw] = fit.mean + np.outer([1, -1], generator.normal(size=len(fit.mean)) @ fit.root)
    weights = weights.reshape(2 * pairs_of_draws, -1)

    residuals = response - design @ pilot.mean
    # Discounting outliers finds the noise's centre, but the expected value needs its mean.
    skew = residuals @ weight / max(weight.sum(), 1)
    spread = np.sqrt(tuning.noise) * np.array([-1.0, 1.0])
    residuals = np.sort(residuals - residuals.mean()) if len(residuals) >= 20 else spread
    at_rest = (
        _design(data, axes, layout, spread_out(data.resting[child], _TUNING_ROWS)) if layout.pairs else design
    )
    real = {parent: np.repeat(~flags, 2) for parent, flags in confounded.items()}
    curves, products = _tabulate(layout, weights, real, at_rest.sum(0) / max(len(at_rest), 1))
    return Mechanism(weights[:, 0] + skew, curves, products, residuals, doubts)


def _stratified_flags(chance: float, count: int, generator: np.random.Generator) -> NDArray:
    return (generator.permutation(count) + generator.random()) / count < chance


def _tabulate(
    layout: _Layout, weights: NDArray, real: Mapping[int, NDArray], at_rest: NDArray
) -> tuple[dict, list]:
    def both(parent: int, table: NDArray) -> NDArray:
        table = np.broadcast_to(table, (len(weights), table.shape[-1]))
        return np.stack([table, table * real[parent][:, None] if parent in real else table], 1)

    curves = {parent: both(parent, weights[:, at] @ table.T) for parent, (table, at) in layout.curves.items()}
    for parent, (table, at) in layout.shifts.items():
        curves[parent][:, 1] += weights[:, at] @ table.T
    products = []
    for first, second, left, right, at in layout.pairs:
        matrix = weights[:, at].reshape(len(weights), left.shape[1], -1)
        means = (weights[:, at] * at_rest[at]).reshape(matrix.shape).sum(2)
        for row in range(left.shape[1]):
            tables = both(first, left[:, row]), both(second, matrix[:, row] @ right.T)
            products.append((first, second, *tables, means[:, row]))
    return curves, products
