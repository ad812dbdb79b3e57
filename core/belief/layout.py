"""The features of one mechanism, their prior variances, and the tables that their weights become."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.belief.axes import Axis, interpolate
from core.belief.data import Data
from core.belief.families import CURVED, FAINT, GENTLE, INTERACTING, STRAIGHT

# Prior variances, for a child of variance 1, of a curve's parts (see `axes`) and of a pair's products.
_CURVE_PRIOR = {
    FAINT: (0.03, 0.01, 0.002, 0.002, 0.0003, 0.003),
    STRAIGHT: (0.25, 0.03, 0.003, 0.002, 0.0005, 0.01),
    GENTLE: (0.01, 0.08, 0.1, 0.1, 0.008, 0.01),
    CURVED: (0.02, 0.2, 0.3, 0.25, 0.02, 0.02),
    INTERACTING: (0.02, 0.2, 0.2, 0.1, 0.01, 0.02),
}
_PAIR_PRIOR = {GENTLE: (0.008, 0.001), CURVED: (0.02, 0.002), INTERACTING: (0.2, 0.015)}
SHIFT_PRIOR = 0.006
_MOST_PRODUCTS = 400


class _Pair(NamedTuple):
    first: int
    second: int
    left: NDArray  # [grid, features]
    right: NDArray  # [grid, features]
    columns: slice


@dataclass(frozen=True, eq=False)
class Layout:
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


def layout_of(axes: Mapping[int, Axis], parents: tuple[int, ...], settable: NDArray, form: int) -> Layout:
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
            shifts[parent] = (table, place(np.ones((1, 2)), (SHIFT_PRIOR,)))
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
    return Layout(curves, shifts, pairs, parts, np.concatenate([prior for _, prior in blocks]))


def design_matrix(data: Data, axes: Mapping[int, Axis], layout: Layout, rows: NDArray) -> NDArray:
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


def tabulate(
    layout: Layout, weights: NDArray, real: Mapping[int, NDArray], at_rest: NDArray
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
