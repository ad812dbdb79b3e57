"""Conjugate Bayesian regressions of one variable on every subset of its candidate parents.

The model is y = features . w + noise, with w ~ N(0, s^2 I) and s^2 ~ InverseGamma((k + 3) / 2, 1 / 2) for k
parents. On linear features this is the BGe score (Geiger and Heckerman 2002), under which Markov equivalent
graphs score the same.

Four solvers give the same log determinants and misfits `[subsets, batch]` (see `Fits`), each from Gram
matrices that start with the intercept and end with the response. `fit_subsets` suits few features for each
candidate, and runs on JAX too. `fit_chains` suits many. `fit_blocks` and `fit_blocks_and_pairs` allow the
number to differ between candidates, as it does for categorical ones.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.arrays import Array, log_gamma, namespace, subset_bits

# The intercept's feature is this constant, which makes its prior wide.
INTERCEPT = 3.0
# The prior standard deviation of the coefficient of each curved term, in units of the noise.
_CURVE_SPREADS = (1.2, 0.9, 0.7, 0.5, 0.4)
MAX_TERMS = 1 + len(_CURVE_SPREADS)


def terms(z: Array, count: int) -> list[Array]:
    """Return the first `count` features of a standardised value: itself, then bounded Chebyshev curves."""
    squashed = z / namespace(z).sqrt(4 + z * z)
    features, previous, current = [z], 1.0, squashed
    for spread in _CURVE_SPREADS[: count - 1]:
        previous, current = current, 2 * squashed * current - previous
        features.append(spread * current)
    return features


class Fits(NamedTuple):
    """One regression for each subset, indexed by the subset's binary code."""

    log_det: Array  # [subsets, batch], of the weights' posterior precision
    misfit: Array  # [subsets, batch], the penalised sum of squared residuals
    residuals: Array  # [subsets, batch, unseen], of rows that the fit has not seen
    leverage: Array  # [subsets, batch, unseen], their predictive variance over s^2, less 1


def degrees(rows: Array, parents: Array) -> Array:
    """Return the degrees of freedom of the posterior of the noise variance."""
    return rows + parents + 3.0


def log_evidence(log_det: Array, misfit: Array, rows: Array, parents: Array) -> Array:
    """Return the log marginal likelihood `[subsets, batch]`, without the factor pi ** (-rows / 2).

    `rows` is `[batch]`, and `parents` is a NumPy array of the subsets' sizes.
    """
    xp = namespace(misfit)
    sizes = xp.asarray(np.arange(parents.max() + 1.0))[:, None]
    constant = log_gamma(degrees(rows, sizes) / 2) - log_gamma(degrees(0, sizes) / 2)
    return constant[parents] - log_det / 2 - degrees(rows, parents[:, None]) / 2 * xp.log1p(misfit)


def log_predictive(fits: Fits, rows: Array, parents: Array) -> Array:
    """Return each unseen row's log Student-t density `[subsets, batch, unseen]`, without 1 / sqrt(pi)."""
    xp = namespace(fits.misfit)
    freedom = degrees(rows, parents[:, None])[..., None]
    spread = (1 + fits.misfit[..., None]) * (1 + fits.leverage)
    constant = log_gamma((freedom + 1) / 2) - log_gamma(freedom / 2)
    return constant - xp.log(spread) / 2 - (freedom + 1) / 2 * xp.log(1 + fits.residuals**2 / spread)


def log_family_prior(variables: Array, parents: Array) -> Array:
    """Return the log prior weight of parent sets of the sizes `parents`, among `variables` variables.

    A first parent is unlikely in a large graph, and each one makes the next likelier, up to odds of 1 to 2.
    """
    xp = namespace(variables)
    odds = xp.minimum(np.arange(1.0, parents.max() + 1) / (3 + 0.2 * variables), 0.5)
    return xp.concatenate([xp.zeros(1), xp.cumsum(xp.log(odds))])[parents]


def fit_subsets(table: Array, width: int, unseen: Array | None = None) -> Fits:
    """Regress on all subsets at once, by sharing the elimination steps that they have in common.

    `table` `[size, size, batch]` is the Gram matrix of the intercept, `width` features for each candidate,
    and the response. `unseen` `[size, rows]` holds rows to predict, in the same layout.
    """
    xp = namespace(table)
    size, _, batch = table.shape
    unseen = xp.zeros((size, 0), table.dtype) if unseen is None else unseen

    def absorb(state: list[Array], count: int) -> list[Array]:
        table, log_det, unseen, leverage = state
        for _ in range(count):
            pivot = table[0, 0] + 1
            factor = table[1:, 0] / pivot
            log_det, leverage = log_det + xp.log(pivot), leverage + unseen[0] ** 2 / pivot[..., None]
            table, unseen = (
                table[1:, 1:] - factor[:, None] * table[0, 1:],
                unseen[1:] - factor[..., None] * unseen[0],
            )
        return [table, log_det, unseen, leverage]

    state = absorb([table[:, :, None], xp.zeros((1, batch), table.dtype), unseen[:, None, None], 0], 1)
    for _ in range((size - 2) // width):
        without = [state[0][width:, width:], state[1], state[2][width:], state[3]]
        pairs = zip(without, absorb(state, width), (2, 0, 1, 0), strict=True)
        state = [xp.concatenate([left, right], axis) for left, right, axis in pairs]
    return Fits(state[1], xp.maximum(state[0][0, 0], 0), state[2][0], state[3])


def fit_chains(grams: NDArray, count: int, width: int, products: int | None) -> tuple[NDArray, NDArray]:
    """Regress on all subsets of `count` blocks of `width` features, with few Cholesky factorisations.

    One factorisation solves the regression on every prefix of its columns, so each chain of nested subsets
    needs only one. `grams` is `[batch, size, size]`. If `products` is given, it is the column from which
    there is a feature for each pair of blocks.
    """
    batch, size, _ = grams.shape
    flat = (grams + np.eye(size)).reshape(batch, -1)
    half_log_det, explained = np.empty((2, batch, 2**count))
    for cells, codes, counted in _plan(count, width, products, size):
        factor = np.linalg.cholesky(flat.take(cells, 1))
        half_log_det[:, codes] = np.log(factor.diagonal(0, 2, 3)[..., :-1]) @ counted
        explained[:, codes] = factor[..., -1, :-1] ** 2 @ counted
    return 2 * half_log_det.T, np.maximum(grams[:, -1, -1] - explained.T, 0)


class _Chains(NamedTuple):
    """Chains of nested subsets that have the same length, and so can be factorised as one batch."""

    cells: NDArray  # [chains, columns, columns] into the flattened Gram matrix
    codes: NDArray  # [chains, subsets] the binary code of each subset
    counted: NDArray  # [columns - 1, subsets] 1 where the subset's regression uses the column


@cache
def _plan(count: int, width: int, products: int | None, size: int) -> tuple[_Chains, ...]:
    """Work out which cells of the Gram matrix each chain needs, and where each of its subsets ends."""
    pairs = {pair: at for at, pair in enumerate(combinations(range(count), 2))}
    by_length: dict[int, list[tuple[list[int], list[int], list[int]]]] = {}
    for chain in _symmetric_chains(count):
        members: list[int] = []
        columns, ends = [0], []
        for subset in chain:
            for new in sorted(set(subset) - set(members)):
                columns += range(1 + new * width, 1 + (new + 1) * width)
                if products is not None:
                    columns += (products + pairs[min(old, new), max(old, new)] for old in members)
                members.append(new)
            ends.append(len(columns))
        codes = [sum(1 << member for member in subset) for subset in chain]
        by_length.setdefault(len(chain), []).append(([*columns, size - 1], codes, ends))
    plan = []
    for alike in by_length.values():
        used, subsets, stops = map(np.array, zip(*alike, strict=True))
        counted = np.arange(used.shape[1] - 1)[:, None] < stops[0]
        plan.append(_Chains(used[:, :, None] * size + used[:, None], subsets, 1.0 * counted))
    return tuple(plan)


def _symmetric_chains(count: int) -> list[list[tuple[int, ...]]]:
    """Partition the subsets of `count` items into the fewest nested chains (de Bruijn et al. 1951)."""
    chains: list[list[tuple[int, ...]]] = [[()]]
    for new in range(count):
        longer = [[*chain, (*chain[-1], new)] for chain in chains]
        shorter = [[(*subset, new) for subset in chain[:-1]] for chain in chains if len(chain) > 1]
        chains = longer + shorter
    return chains


def fit_blocks(grams: NDArray, blocks: Sequence[NDArray]) -> tuple[NDArray, NDArray]:
    """Regress on all subsets of `blocks`, each of which lists its columns in `grams` `[batch, size, size]`.

    Each block doubles the number of regressions, so the widest are eliminated first, while those are few.
    """
    order = sorted(range(len(blocks)), key=lambda at: -len(blocks[at]))
    columns = np.concatenate([[0], *(blocks[at] for at in order), [-1]])
    tables, log_det = _eliminate(grams[None, :, columns[:, None], columns], 1)
    codes = np.zeros(1, int)
    for at in order:
        width = len(blocks[at])
        with_it, more = _eliminate(tables, width)
        tables = np.concatenate([tables[..., width:, width:], with_it])
        log_det, codes = np.concatenate([log_det, log_det + more]), np.concatenate([codes, codes | 1 << at])
    by_code = codes.argsort()
    return log_det[by_code], np.maximum(tables[by_code, :, 0, 0], 0)


def _eliminate(tables: NDArray, width: int) -> tuple[NDArray, NDArray]:
    """Integrate out the first `width` weights, and return the Schur complement and the log determinant."""
    pivot, overlap = tables[..., :width, :width] + np.eye(width), tables[..., :width, width:]
    if width == 1:
        solved, log_det = overlap / pivot, np.log(pivot[..., 0, 0])
    else:
        solved, log_det = np.linalg.solve(pivot, overlap), np.linalg.slogdet(pivot)[1]
    return tables[..., width:, width:] - overlap.swapaxes(-1, -2) @ solved, log_det


def fit_blocks_and_pairs(
    grams: NDArray, blocks: Sequence[NDArray], pairs: Mapping[tuple[int, int], NDArray]
) -> tuple[NDArray, NDArray]:
    """Do as `fit_blocks`, and add the columns of each of `pairs` to the subsets that hold both its blocks."""
    log_det, misfit = np.empty((2, 2 ** len(blocks), len(grams)))
    with_prior = grams + np.eye(grams.shape[1])
    for code, inside in enumerate(subset_bits(len(blocks)).tolist()):
        alone = (block for block, is_inside in zip(blocks, inside, strict=True) if is_inside)
        joint = (block for (first, second), block in pairs.items() if inside[first] and inside[second])
        columns = np.concatenate([[0], *alone, *joint, [-1]])
        pivots = np.linalg.cholesky(with_prior[:, columns[:, None], columns]).diagonal(0, 1, 2)
        log_det[code], misfit[code] = 2 * np.log(pivots[:, :-1]).sum(1), pivots[:, -1] ** 2 - 1
    return log_det, np.maximum(misfit, 0)
