"""Finding columns that are exact functions of others, to within the digits that they were written with.

- `find_copies` finds one quantity recorded in two units.
- `monotone_columns` finds monotone transformations and gradings of the target.
- `derived_columns` finds sums, products and ratios of the target and a few other columns.
- `formula_of` finds the coefficients of such a formula.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.arrays import subsample

_DIGITS = np.arange(13)
_FEWEST_STEPS = 25  # A column with fewer steps across its range holds levels or counts, which are exact.
_SLACK = 1.5  # the factor on the rounding error that allows for the error of the fitted coefficients
_CLEAR = 10  # each term of an equation must be this many times its rounding error
_ODDS = 1e4  # the least odds against an equation holding by chance
_FEWEST_VALUES = 5  # distinct values, for a column to count as a copy
_FEWEST_VALUES_MONOTONE = 10  # distinct values, for a column to count as a smooth function
_ROUGHEST = 5e-4  # the interpolation error of a smooth function, as a share of its interquartile range
_SIGNIFICANT = 0.002  # the level of Bartlett's test of independence
_DECISIVE = 6.0  # twice the log of a likelihood ratio
_MOST_GROUPS = 12  # a column with up to this many values is treated as a factor
_MOST_COLUMNS = 4  # in an equation, besides the target
_FEWEST_ROWS = 12  # in a block without gaps
_MOST_BLOCKS = 6  # blocks without gaps that are searched
_UNEXPLAINED = 0.01  # Rounding leaves no more of the target's variance than this.
_BEAM_CELLS = 1_000_000  # the width of the beam times the number of columns
_KEPT = 8  # the best sets of each size that are tested
_SPARED = 0.05  # the share of the rows that may break an equation, as when corrected by hand
_COARSEST = 0.1  # The logarithm of a value that is rounded by more than this share says little.


class Copy(NamedTuple):
    """Two columns that record one quantity: follower = offset + slope * leader."""

    leader: int
    follower: int
    offset: float
    slope: float


class _Equation(NamedTuple):
    """The first column is `offset` plus the others times their `slopes`."""

    offset: float
    slopes: NDArray


class Formula(NamedTuple):
    """A column that is `offset` plus the columns `terms` times their `slopes`.

    For a `product` that holds between the logarithms, so the slopes are powers.
    """

    terms: tuple[int, ...]
    offset: float
    slopes: NDArray
    product: bool


def find_copies(values: NDArray, columns: Sequence[int], may_follow: Callable[[int], bool]) -> list[Copy]:
    """Find the columns that are linear functions of an earlier one of `columns`, which then leads them.

    A single row that disagrees shows that two columns are not copies.
    """
    sample = values[subsample(np.arange(len(values)), 2000)][:, columns]
    copies: dict[int, Copy] = {}
    for first, second in np.argwhere(np.triu(_nearly_collinear(sample), 1)).tolist():
        leader, follower = columns[first], columns[second]
        if leader in copies or follower in copies or not may_follow(follower):
            continue
        pair = values[:, [follower, leader]]
        pair = pair[~np.isnan(pair).any(1)]
        if min(len(np.unique(column)) for column in pair.T) < _FEWEST_VALUES:
            continue
        errors = np.column_stack([_rounding(column) for column in pair.T])
        if equation := _exact_equation(pair, errors, len(columns) ** 2 / 2):
            copies[follower] = Copy(leader, follower, equation.offset, float(equation.slopes[0]))
    return list(copies.values())


def _nearly_collinear(values: NDArray) -> NDArray:
    """Mark the pairs `[columns, columns]` whose squared correlation, over shared rows, exceeds 0.99."""
    seen = 1.0 * ~np.isnan(values)
    z = np.nan_to_num(values - np.nansum(values, 0) / np.maximum(seen.sum(0), 1))
    z /= np.abs(z).max(0, initial=1e-300)
    counts, sums = seen.T @ seen, z.T @ seen
    spreads = counts * ((z * z).T @ seen) - sums**2
    return (counts * (z.T @ z) - sums * sums.T) ** 2 > 0.99 * np.abs(spreads * spreads.T)


def monotone_columns(values: NDArray, target: int, columns: Sequence[int]) -> tuple[list[int], list[int]]:
    """Return the `columns` that are smooth monotone functions of the target, and those that grade it."""
    ordered = values[np.argsort(values[:, target], kind="stable")]
    steps = np.diff(ordered[:, columns], axis=0)[np.diff(ordered[:, target]) > 0]
    one_way = ~((steps > 0).any(0) & (steps < 0).any(0))
    smooth, graded = [], []
    for at in np.compress(one_way, columns).tolist():
        if (pair := _rising(ordered[:, target], ordered[:, at])) is None:
            continue
        if len(np.unique(pair[1])) >= _FEWEST_VALUES_MONOTONE:
            smooth += [at] * _smooth(*pair)
        else:
            graded += [at] * _graded(*pair)
    return smooth, graded


def _rising(target: NDArray, column: NDArray) -> tuple[NDArray, NDArray] | None:
    """Return the complete rows of both, with the column's sign chosen so that it never falls, if possible."""
    target, column = target[~np.isnan(column)], column[~np.isnan(column)]
    if len(np.unique(target)) < _FEWEST_VALUES_MONOTONE or column[0] == column[-1]:
        return None
    column = column if column[-1] > column[0] else -column
    column = column[np.lexsort((column, target))]
    return None if (np.diff(column) < 0).any() else (target, column)


def _smooth(target: NDArray, column: NDArray) -> bool:
    """Say whether a cubic through each row's neighbours predicts the column to within rounding.

    A strong cause may have the same ranks as the target too, but its noise fails this test.
    """
    _, rows = np.unique(target, return_index=True)
    around = np.arange(2, len(rows) - 2) + np.array([[-2], [-1], [1], [2]])
    x, y, at = target[rows[around]], column[rows[around]], rows[2:-2]
    cubic = sum(
        y[i] * np.prod([(target[at] - x[j]) / (x[i] - x[j]) for j in range(4) if j != i], axis=0)
        for i in range(4)
    )
    allowed = _rounding(column)[at] + _rounding(target)[at] * ((y[3] - y[0]) / (x[3] - x[0]))
    allowed += _ROUGHEST * np.ptp(np.quantile(column, [0.25, 0.75]))
    moving = y[3] > y[0]
    return bool(2 * moving.sum() > len(at) and (np.abs(cubic - column[at]) <= allowed)[moving].mean() > 0.6)


def _graded(target: NDArray, column: NDArray) -> bool:
    """Say whether the column is a grade of the target, such as pass or fail.

    A grade's thresholds cut through dense stretches of the target's values, where a discrete cause would
    leave gaps.
    """
    ends = np.concatenate([[0], np.flatnonzero(np.diff(column)) + 1, [len(column)]])
    reach = np.minimum(np.diff(ends)[:-1], np.diff(ends)[1:]) // 3
    cuts, reach = ends[1:-1][reach > 0], reach[reach > 0]
    across = (target[cuts + reach - 1] - target[cuts - reach]).sum()
    around = (target[cuts + 3 * reach - 1] - target[cuts - 3 * reach]).sum()
    return bool(reach.sum() >= 5 and across < 0.35 * around)


def derived_columns(
    values: NDArray, target: int, columns: Sequence[int], labels: Sequence[int], suspects: Collection[int]
) -> tuple[dict[int, tuple[int, ...]], set[int]]:
    """Find the `suspects` that were computed from the target, by a linear or a multiplicative formula.

    The first result maps each to the other `columns` in its formula. The second holds the columns from which
    the target was itself computed.
    """
    errors_of = cache(lambda column: _rounding(values[:, column]))
    found: dict[int, tuple[int, ...]] = {}
    terms: set[int] = set()
    never_negative = np.asarray(~(values < 0).any(0))
    for logarithmic in (False, True)[: 1 + int(never_negative[target])]:
        scaled = _logarithms(values) if logarithmic else values
        pool = [target, *(at for at in columns if never_negative[at] or not logarithmic)]
        explained: list[set[int]] = []
        searching = True
        while searching:
            pool, searching = [at for at in pool if at not in found], False
            for subset in _promising_subsets(_finest(scaled[:, pool]) if logarithmic else scaled[:, pool]):
                members = [target, *sorted(pool[at] for at in subset)]
                if not set(members) & set(suspects) or any(known <= set(members) for known in explained):
                    continue
                errors = np.column_stack([errors_of(at) for at in members])
                if not _equation_of(values[:, members], errors, logarithmic, len(pool)):
                    continue
                rows = ~np.isnan(scaled[:, members]).any(1)
                table = scaled[rows][:, members]
                explained.append(set(members))
                eligible = [
                    at in suspects and not _on_levels(values[rows, at], errors_of(at)[rows]) for at in members
                ]
                outside = values[rows][:, [at for at in (*columns, *labels) if at not in (*members, *found)]]
                if (at := _result_of(table, eligible, outside if logarithmic else None)) is not None:
                    found[members[at]] = tuple(other for other in members[1:] if other != members[at])
                    searching = True
                    break
                terms |= set(members[1:])
    return found, terms


def formula_of(values: NDArray, column: int, target: int, others: Sequence[int]) -> Formula | None:
    """Return the shortest exact formula for `column` in the target and some of the `others`, if any."""
    errors_of = cache(lambda at: _rounding(values[:, at]))
    never_negative, found = np.asarray(~(values < 0).any(0)), []
    for product in (False, True)[: 1 + int(never_negative[[column, target]].all())]:
        pool = [target, column, *(at for at in others if never_negative[at] or not product)]
        scaled = _finest(_logarithms(values[:, pool])) if product else values[:, pool]
        for subset in (subset for subset in _promising_subsets(scaled) if 1 in subset):
            members = [column, target, *(pool[at] for at in subset if at != 1)]
            errors = np.column_stack([errors_of(at) for at in members])
            if equation := _equation_of(values[:, members], errors, product, len(pool)):
                found.append(Formula(tuple(members[1:]), *equation, product))
                break
    return min(found, key=lambda formula: len(formula.terms), default=None)


def _equation_of(values: NDArray, errors: NDArray, logarithmic: bool, pool: int) -> _Equation | None:
    """Return the equation that these columns, out of a `pool` of that many, or their logarithms obey."""
    table = _logarithms(values) if logarithmic else values
    rows = ~np.isnan(table).any(1)
    table, errors = table[rows], errors[rows] / (values[rows] if logarithmic else 1)
    fine = (errors < _COARSEST).all(1) | (not logarithmic)
    return _exact_equation(table[fine], errors[fine], math.comb(pool, table.shape[1] - 1), _SPARED)


def _logarithms(values: NDArray) -> NDArray:
    return np.log(np.where(values > 0, values, np.nan))


def _finest(logarithms: NDArray) -> NDArray:
    """Drop the third of the rows with the smallest targets, whose logarithms rounding distorts most."""
    ordered = np.sort(logarithms[~np.isnan(logarithms[:, 0]), 0])
    return logarithms[logarithms[:, 0] >= ordered[len(ordered) // 3]] if len(ordered) > 18 else logarithms


def _on_levels(column: NDArray, errors: NDArray) -> bool:
    """Say whether the column keeps to a few round values, as a chosen one does and a computed one cannot."""
    possible = np.ptp(column) / (2 * np.median(errors))
    return bool(len(np.unique(column)) < min(len(column) / 3, possible / 3, 12))


def _promising_subsets(values: NDArray) -> Iterator[tuple[int, ...]]:
    """Yield the sets of columns on which column 0 is nearly linear, the smallest first."""
    for rows, columns in _complete_blocks(~np.isnan(values)):
        block = values[rows][:, columns]
        varied = np.ptp(block, axis=0) > 0
        if varied[0] and varied.sum() > 1:
            z = block[:, varied] - block[:, varied].mean(0)
            z /= np.linalg.norm(z, axis=0)
            for subset in _search(z.T @ z):
                yield tuple(columns[varied][subset].tolist())


def _complete_blocks(seen: NDArray) -> Iterator[tuple[NDArray, NDArray]]:
    """Yield blocks of rows and columns without a gap, each with column 0, that together cover the columns."""
    seen = seen & seen[:, :1]
    counts = seen.sum(0)
    order = [at for at in np.argsort(-counts, kind="stable").tolist() if counts[at] >= 5]
    left = order[1:]
    for _ in range(_MOST_BLOCKS):
        if not left:
            return
        rows = seen[:, left[0]]
        fewest = min(counts[left[0]], max(_FEWEST_ROWS, counts[left[0]] // 8))
        for at in left:
            if counts[at] < len(seen) and (rows & seen[:, at]).sum() >= fewest:
                rows = rows & seen[:, at]
        columns = np.flatnonzero(seen[rows].all(0))
        left = [at for at in left if at not in columns]
        yield rows, columns


def _search(correlations: NDArray) -> Iterator[NDArray]:
    """Find the sets that nearly determine column 0 by a beam search, exhaustive while the sets are few.

    Each set carries its rows of a Cholesky factor of the correlations.
    """
    size = len(correlations)
    if 1 / np.linalg.solve(correlations + 1e-9 * np.eye(size), np.eye(size)[0])[0] > _UNEXPLAINED:
        return
    sets, factors = np.zeros((1, 0), int), np.zeros((1, 0, size))
    for depth in range(_MOST_COLUMNS):
        variances = 1 - (factors**2).sum(1)
        shared = correlations[0] - (factors[:, :, :1] * factors).sum(1)
        new = (variances > 1e-9) & (np.arange(size) > sets.max(1, initial=0)[:, None])
        parents, added = np.nonzero(new & (variances[:, :1] > 1e-12))
        left = variances[parents, 0] - shared[parents, added] ** 2 / variances[parents, added]
        width = _KEPT if depth == _MOST_COLUMNS - 1 else _BEAM_CELLS // size
        best = np.argsort(left)[:width]
        parents, added, left = parents[best], added[best], left[best]
        sets = np.column_stack([sets[parents], added])
        for subset in sets[:_KEPT][left[:_KEPT] < _UNEXPLAINED]:
            if _each_matters(correlations[np.ix_([0, *subset], [0, *subset])]):
                yield subset
        row = correlations[added] - np.einsum("sd,sdc->sc", factors[parents, :, added], factors[parents])
        row /= np.sqrt(variances[parents, added])[:, None]
        factors = np.concatenate([factors[parents], row[:, None]], axis=1)


def _each_matters(correlations: NDArray) -> bool:
    """Say whether the others explain over 90% of each column, as they do when none is there by accident."""
    return bool(np.linalg.inv(correlations + 1e-12 * np.eye(len(correlations))).diagonal().min() > 10)


def _result_of(table: NDArray, eligible: Sequence[bool], outside: NDArray | None) -> int | None:
    """Decide which column of an exact equation was computed from the others; None if it may be column 0.

    The equation reads the same in every direction, so the result is taken to be the eligible column that
    leaves the others most nearly independent, by Bartlett's test. Near ties go to the last column, since a
    formula stands to the right of its inputs. For a product, `outside` holds the log's other columns: a
    factor that alone responds to those is taken to be column 0 per unit of the other factors.
    """
    from scipy.special import chdtrc  # Here, so that reading a log seldom waits for SciPy.

    rows, size = table.shape
    if not (candidates := np.flatnonzero(eligible).tolist()) or size == 2:
        return max(candidates, default=None)
    correlations = np.corrcoef(table.T)
    rests = (np.delete(np.delete(correlations, at, 0), at, 1) for at in range(size))
    dependence = [-(rows - 1 - (2 * size + 3) / 6) * np.linalg.slogdet(rest)[1] for rest in rests]
    least = min(dependence[at] for at in candidates)
    if chdtrc(math.comb(size - 1, 2), dependence[0]) < _SIGNIFICANT or dependence[0] - least > _DECISIVE:
        return max(at for at in candidates if dependence[at] <= least + _DECISIVE + rows / 4)
    if outside is None:
        return None
    responses = sorted((_response(table[:, at], outside), at) for at in candidates)
    (share, at), others = responses[-1], responses[:-1]
    return at if share > 0 and all(other < share / 2 for other, _ in others) else None


def _response(column: NDArray, outside: NDArray) -> float:
    """Return the largest share of the column's variance that one `outside` column significantly explains."""
    from scipy.special import fdtrc

    shares = [0.0]
    for other in outside.T:
        x, y = other[~np.isnan(other)], column[~np.isnan(other)]
        levels, group = np.unique(x, return_inverse=True)
        if len(x) < 6 or len(levels) < 2 or not np.ptp(y):
            continue
        if len(levels) <= min(len(x) / 3, _MOST_GROUPS):
            terms = len(levels) - 1
            share = (np.bincount(group, y) / np.bincount(group))[group].var() / y.var()
        else:
            terms, share = 1, np.corrcoef(group, y)[0, 1] ** 2
        spare = len(x) - terms - 1
        if fdtrc(terms, spare, share * spare / terms / max(1 - share, 1e-12)) < 0.01 / outside.shape[1]:
            shares.append(float(share))
    return max(shares)


def _exact_equation(values: NDArray, errors: NDArray, tried: float, spared: float = 0.0) -> _Equation | None:
    """Return the linear equation that the rows obey within their rounding `errors`, if there is one.

    The share `spared` of the rows may break it. Every column must matter to it, and chance must not explain
    it, given that it is one of `tried` equations.
    """
    rows, columns = values.shape
    if rows < columns + 3 or not np.ptp(values, axis=0).all():
        return None
    centre, scale = values.mean(0), values.std(0)
    z, errors = (values - centre) / scale, errors / scale
    design, weights = np.column_stack([np.ones(rows), z[:, 1:]]), np.ones(rows)
    miss = np.inf
    for _ in range(8):  # Iteratively reweighted least squares, by precision and by the size of the miss.
        fitted = np.linalg.lstsq(design * weights[:, None], z[:, 0] * weights)[0]
        terms = np.abs([1, *fitted[1:]])
        allowed, misses = errors @ terms, np.abs(z[:, 0] - design @ fitted)
        typical = max(float(np.median(allowed)), 1e-15)
        weights = 1 / np.maximum(np.maximum(allowed, typical / 30), misses if spared else 0)
        miss, before = np.median(misses), miss
        if miss > 0.8 * before:
            break
    if (misses > _SLACK * np.maximum(allowed, typical)).mean() > spared:
        return None
    typical = min(typical, max(3 * misses.max(), 1e-9))  # Whole numbers may not have been rounded at all.
    distinct = len(np.unique(values[:, 0]))
    if terms.min() < _CLEAR * typical or (distinct - columns) * -np.log(typical) < np.log(_ODDS * tried):
        return None
    slopes = fitted[1:] * scale[0] / scale[1:]
    return _Equation(float(centre[0] + scale[0] * fitted[0] - slopes @ centre[1:]), slopes)


def _rounding(column: NDArray) -> NDArray:
    """Bound each value's rounding error, from the column's decimal places or significant digits."""
    shown = ~np.isnan(column) & (column != 0)
    if not shown.any():
        return np.zeros(len(column))
    sizes = np.abs(column)
    decades = 10.0 ** np.floor(np.log10(np.where(shown, sizes, sizes[shown].min()).clip(1e-290)))
    rows = subsample(np.flatnonzero(shown), 500)
    steps = np.maximum(_step(sizes[rows]), decades * _step(sizes[rows] / decades[rows]))
    span = np.nanmax(column) - np.nanmin(column)
    if np.median(steps[rows]) * _FEWEST_STEPS > span:
        steps = np.zeros(len(column))
    # Arithmetic in single precision leaves errors that the digits do not show.
    return steps / 2 + np.minimum(2e-7 * sizes, 1e-6 * span) + 1e-12 * span


def _step(sizes: NDArray) -> float:
    """Return the largest power of ten, up to 1, of which all the `sizes` are multiples, or 0 if none is."""
    scaled = sizes[sizes < 1e15] * 10.0 ** _DIGITS[:, None]
    whole = (np.abs(scaled - np.rint(scaled)) <= 1e-14 * scaled).all(1)
    return float(10.0 ** -_DIGITS[whole][0]) if whole.any() else 0.0
