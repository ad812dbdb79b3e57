"""The design matrix of one variable's mechanism, shared by all the drawn graphs, and its prior variances.

    child = c + sum_i h_i(x_i) + sum_i [x_i is set] d_i(x_i) + sum_{i<j} f_ij(x_i) g_ij(x_j) + noise

A term is a curve of one parent, perhaps times a fixed function of a second. The curve is a weighted sum of
tabulated basis functions, each of which gives a column of the design matrix. A graph uses only the columns of
its own parents. The shifts d are those of `confounding`.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.belief.data import Data
from core.belief.mechanism.basis import Bases, Basis, interpolate, positions
from core.belief.mechanism.confounding import BIASED, KINDS, shift_variances
from core.priors import Priors

_STRAIGHT_FEATURES = 9  # basis functions kept for a parent that is linear in every drawn graph


@dataclass(frozen=True, eq=False)
class Layout:
    """The columns of a design matrix. Column 0 is the constant, and a parent is an index into `parents`."""

    parents: NDArray  # the variables that are a regressor in some graph, or that may act when set
    tables: NDArray  # [columns, points] the basis functions
    terms: NDArray  # [columns] the term that each belongs to; -1 for the constant
    shifts: NDArray  # [columns] true for those that act only while their parent is set
    sources: NDArray  # [terms] the parent that each is a curve of. The main effects come first, in order
    partners: NDArray  # [products] the second parent of each remaining term
    factors: NDArray  # [products, points] the fixed function of that second parent
    used: NDArray  # [draws, columns] whether a graph uses the column
    parts: NDArray  # [groups, columns], see `ridge.tune`
    prior: NDArray  # [groups] the prior variance of each group of columns
    shift_sds: NDArray  # [kinds, columns] the prior standard deviations of the shifts, and 0 elsewhere

    @property
    def curves(self) -> NDArray:
        """`[parents, columns]`: marks each parent's curve and products, which vanish if it is spurious."""
        each = np.arange(len(self.parents))[:, None]
        terms = np.append(self.sources, -1) == each
        terms[:, len(self.parents) : -1] |= self.partners == each
        return terms[:, self.terms] & ~self.shifts


class _Block(NamedTuple):
    """Columns that share their prior variances."""

    tables: NDArray  # [columns, points]
    terms: NDArray | int
    used: NDArray  # [draws], or [columns, draws]
    parts: NDArray  # [groups, columns]
    prior: NDArray  # [groups]
    shift_variances: NDArray | None = None  # [kinds, columns] if the columns are a shift


class _Product(NamedTuple):
    """One term: a curve of the parent `source`, times the fixed `factor` of the parent `partner`."""

    source: int
    partner: int
    factor: NDArray


def layout_of(
    bases: Bases, chosen: NDArray, forms: NDArray, shifted: NDArray, thorough: bool, priors: Priors
) -> Layout:
    """Lay out the columns for the regressors `chosen` `[draws, variables]` and their `forms`.

    The variables that are marked as `shifted` get a shift. Interacting families get products of pairs. If
    `thorough`, so do all the curved ones.
    """
    parents = np.flatnonzero(chosen.any(0) | shifted)
    has, own = chosen.T[parents], [bases[parent] for parent in parents.tolist()]
    ones, variance = np.ones((1, bases.points)), np.array([priors.mechanism.intercept_variance])
    constant = _Block(ones, -1, forms >= 0, np.ones((1, 1)), variance)
    curves = _curve_blocks(own, has, forms, shifted[parents], priors)
    pairs, products = _product_blocks(own, has, forms, thorough, priors)
    return _stack(parents, [constant, *curves, *pairs], products)


def _curve_blocks(
    bases: list[Basis], has: NDArray, forms: NDArray, shifted: NDArray, priors: Priors
) -> list[_Block]:
    """Build each parent's main effect and its shift. `has` `[parents, draws]` says which graphs use each."""
    by_form = np.array([form.curve_variances for form in priors.graph.forms])
    variances = has @ by_form[forms] / np.maximum(has.sum(1), 1)[:, None]
    curved, blocks = has @ np.array([form.curve > 0 for form in priors.graph.forms])[forms], []
    for at, basis in enumerate(bases):
        if has[at].any():
            kept = slice(None if curved[at] or basis.labelled else _STRAIGHT_FEATURES)
            blocks.append(_Block(basis.curves[kept], at, has[at], basis.parts[:, kept], variances[at]))
        if shifted[at]:
            by_kind = shift_variances(basis.shift_shares[0], basis.shift_shares[1], priors.confounding)
            blocks.append(_Block(basis.shifts, at, has[at], by_kind[None, BIASED], np.ones(1), by_kind))
    return blocks


def _product_blocks(
    bases: list[Basis], has: NDArray, forms: NDArray, thorough: bool, priors: Priors
) -> tuple[list[_Block], list[_Product]]:
    """Build a linear product for each pair of parents in a family whose form allows it.

    An interacting family of up to four parents also gets curved products, up to `most_products` columns in
    all.
    """
    blocks, room = [], priors.mechanism.most_products
    products: list[_Product] = []
    variances = np.array([form.pair_variances for form in priors.graph.forms])[forms]
    interacting = np.array([form.product > 0 for form in priors.graph.forms])[forms]
    plain, curved = has & (variances[:, 0] > 0 if thorough else interacting), interacting & (has.sum(0) <= 4)
    for first, second in combinations(plain.any(1).nonzero()[0].tolist(), 2):
        if not (both := plain[first] & plain[second]).any():
            continue
        is_curved = (both & curved).any()
        left, right = (
            bases[at].factors[: None if is_curved or bases[at].labelled else 1] for at in (first, second)
        )
        if (count := len(left) * len(right)) > room:
            continue
        room -= count
        simple = (np.arange(count) == 0) | (bases[first].labelled or bases[second].labelled)
        terms = len(bases) + len(products) + np.arange(count) // len(right)
        used = both & (simple[:, None] | curved)
        prior = both @ variances / both.sum()
        tables = np.concatenate([right] * len(left))
        blocks.append(_Block(tables, terms, used, np.array([simple, ~simple]), prior))
        products += [_Product(second, first, factor) for factor in left]
    return blocks, products


def _stack(parents: NDArray, blocks: list[_Block], products: list[_Product]) -> Layout:
    """Join the blocks into one layout. The first block is the constant."""
    tables = np.concatenate([block.tables for block in blocks])
    prior = np.concatenate([block.prior for block in blocks])
    terms, variances = np.empty(len(tables), int), np.zeros((len(KINDS), len(tables)))
    used, parts = np.empty((len(tables), len(blocks[0].used)), bool), np.zeros((len(prior), len(tables)))
    group = column = 0
    for block in blocks:
        columns, groups = slice(column, column + len(block.tables)), slice(group, group + len(block.prior))
        terms[columns], used[columns] = block.terms, block.used
        if block.shift_variances is not None:
            variances[:, columns] = block.shift_variances
        parts[groups, columns] = block.parts
        group, column = groups.stop, columns.stop
    sources = np.array([*range(len(parents)), *(product.source for product in products)], int)
    partners = np.array([product.partner for product in products], int)
    factors = np.array([product.factor for product in products]).reshape(-1, tables.shape[1])
    shifts, sds = variances.sum(0) > 0, np.sqrt(variances)
    return Layout(parents, tables, terms, shifts, sources, partners, factors, used.T, parts, prior, sds)


def design_matrix(data: Data, bases: Bases, layout: Layout, rows: NDArray) -> NDArray:
    """Evaluate the layout's columns on `rows`, and return `[columns, rows]`."""
    if not len(layout.parents):
        return np.ones((1, len(rows)))
    cells = layout.parents[:, None], rows
    position, sources = positions(bases.warps[:, cells[0]], data.z.T[cells]), layout.sources[layout.terms]
    design = interpolate(layout.tables, position, sources)
    design[layout.shifts] *= data.was_set.T[cells][sources[layout.shifts]]
    if len(layout.partners):
        product = layout.terms - len(layout.parents)
        design[product >= 0] *= interpolate(layout.factors, position, layout.partners)[product[product >= 0]]
    return design
