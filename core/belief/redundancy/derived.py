"""Columns that were worked out from the target and a few others, by sums or by products and ratios."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.arrays import subsample

# MERGED Whether columns obey an equation to within the digits that they were written with.


_DIGITS = np.arange(13)
_FEWEST_STEPS = 25  # A column with fewer steps across its range holds levels or counts, which are exact.
_SLACK = 1.5  # for the error of the fitted coefficients
_CLEAR = 10  # how many times the residual each term must be
_ODDS = 1e4  # against a fit by chance


class Equation(NamedTuple):
    """The first column is `offset` plus the others times their `slopes`."""

    offset: float
    slopes: NDArray


def rounding(column: NDArray) -> NDArray:
    """How far each value may lie from the one that was rounded, to decimal places or significant digits."""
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
    """The largest power of ten, up to 1, of which all are multiples."""
    scaled = sizes[sizes < 1e15] * 10.0 ** _DIGITS[:, None]
    whole = (np.abs(scaled - np.rint(scaled)) <= 1e-14 * scaled).all(1)
    return float(10.0 ** -_DIGITS[whole][0]) if whole.any() else 0.0


def exact_equation(values: NDArray, errors: NDArray, tried: float, spared: float = 0.0) -> Equation | None:
    """The linear equation that complete rows obey within their `errors`, in all but the share `spared`.

    Every column must matter to it, and chance must not explain it, given that it is one of `tried`.
    """
    rows, columns = values.shape
    if rows < columns + 3 or not np.ptp(values, axis=0).all():
        return None
    centre, scale = values.mean(0), values.std(0)
    z, errors = (values - centre) / scale, errors / scale
    design, weights = np.column_stack([np.ones(rows), z[:, 1:]]), np.ones(rows)
    miss = np.inf
    for _ in range(8):  # Rows count by their precision, and those that miss count less each time.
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
    return Equation(float(centre[0] + scale[0] * fitted[0] - slopes @ centre[1:]), slopes)


# MERGED Columns that are one quantity in different units.


_FEWEST_VALUES = 5


class Copy(NamedTuple):
    """follower = offset + slope * leader."""

    leader: int
    follower: int
    offset: float
    slope: float


def find_copies(values: NDArray, columns: Sequence[int], may_follow: Callable[[int], bool]) -> list[Copy]:
    """The first of `columns` in each group leads it. One row that disagrees shows that two are not copies."""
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
        errors = np.column_stack([rounding(column) for column in pair.T])
        if equation := exact_equation(pair, errors, len(columns) ** 2 / 2):
            copies[follower] = Copy(leader, follower, equation.offset, float(equation.slopes[0]))
    return list(copies.values())


def _nearly_collinear(values: NDArray) -> NDArray:
    """`[columns, columns]`, judging each pair by the rows that have both."""
    seen = 1.0 * ~np.isnan(values)
    z = np.nan_to_num(values - np.nansum(values, 0) / np.maximum(seen.sum(0), 1))
    z /= np.abs(z).max(0, initial=1e-300)
    counts, sums = seen.T @ seen, z.T @ seen
    spreads = counts * ((z * z).T @ seen) - sums**2
    return (counts * (z.T @ z) - sums * sums.T) ** 2 > 0.99 * np.abs(spreads * spreads.T)


# MERGED Columns that rise or fall with the target and with nothing else.


_FEWEST_VALUES_MONOTONE = 10
_ROUGHEST = 5e-4  # of the interquartile range


def monotone_columns(values: NDArray, target: int, columns: Sequence[int]) -> tuple[list[int], list[int]]:
    """Those of `columns` that are smooth monotone functions of the target, and those that grade it."""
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
    """The rows that have both, with the column turned so as never to fall, if it can be."""
    target, column = target[~np.isnan(column)], column[~np.isnan(column)]
    if len(np.unique(target)) < _FEWEST_VALUES_MONOTONE or column[0] == column[-1]:
        return None
    column = column if column[-1] > column[0] else -column
    column = column[np.lexsort((column, target))]
    return None if (np.diff(column) < 0).any() else (target, column)


def _smooth(target: NDArray, column: NDArray) -> bool:
    """A strong cause may keep the target's order too, but a cubic through its neighbours misses each row."""
    _, rows = np.unique(target, return_index=True)
    around = np.arange(2, len(rows) - 2) + np.array([[-2], [-1], [1], [2]])
    x, y, at = target[rows[around]], column[rows[around]], rows[2:-2]
    cubic = sum(
        y[i] * np.prod([(target[at] - x[j]) / (x[i] - x[j]) for j in range(4) if j != i], axis=0)
        for i in range(4)
    )
    allowed = rounding(column)[at] + rounding(target)[at] * ((y[3] - y[0]) / (x[3] - x[0]))
    allowed += _ROUGHEST * np.ptp(np.quantile(column, [0.25, 0.75]))
    moving = y[3] > y[0]
    return bool(2 * moving.sum() > len(at) and (np.abs(cubic - column[at]) <= allowed)[moving].mean() > 0.6)


def _graded(target: NDArray, column: NDArray) -> bool:
    """A grade, such as pass or fail, cuts through the target's values, where a cause would part them."""
    ends = np.concatenate([[0], np.flatnonzero(np.diff(column)) + 1, [len(column)]])
    reach = np.minimum(np.diff(ends)[:-1], np.diff(ends)[1:]) // 3
    cuts, reach = ends[1:-1][reach > 0], reach[reach > 0]
    across = (target[cuts + reach - 1] - target[cuts - reach]).sum()
    around = (target[cuts + 3 * reach - 1] - target[cuts - 3 * reach]).sum()
    return bool(reach.sum() >= 5 and across < 0.35 * around)


# MERGED Which column of an exact equation is its result. The equation itself reads the same in
# MERGED every direction.


_SIGNIFICANT = 0.002
_DECISIVE = 6.0  # twice the log of a likelihood ratio
_MOST_GROUPS = 12


def result_of(table: NDArray, eligible: Sequence[bool], outside: NDArray | None) -> int | None:
    """The eligible column that leaves the others most nearly independent; None if that may be column 0.

    Of columns that do nearly as well it is the last, since a formula stands to the right of its inputs.
    Independence is by Bartlett's test. Products come with the `outside` columns of the log: a factor that
    alone responds to those is column 0 per unit of the other factors, even if it is independent of them.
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
    """The largest share of its variance that one other column significantly explains, or 0."""
    from scipy.special import fdtrc

    shares = [0.0]
    for other in outside.T:
        x, y = other[~np.isnan(other)], column[~np.isnan(other)]
        levels, group = np.unique(x, return_inverse=True)
        if len(x) < 6 or len(levels) < 2 or not np.ptp(y):
            continue
        if len(levels) <= min(len(x) / 3, _MOST_GROUPS):
            terms, share = (
                len(levels) - 1,
                (np.bincount(group, y) / np.bincount(group))[group].var() / y.var(),
            )
        else:
            terms, share = 1, np.corrcoef(group, y)[0, 1] ** 2
        spare = len(x) - terms - 1
        if fdtrc(terms, spare, share * spare / terms / max(1 - share, 1e-12)) < 0.01 / outside.shape[1]:
            shares.append(float(share))
    return max(shares)


# MERGED The few columns that between them come closest to giving the target.


MOST_COLUMNS = 4
_FEWEST_ROWS = 12
_MOST_BLOCKS = 6
_UNEXPLAINED = 0.01  # Rounding leaves no more of the target's variance than this.
_BEAM_CELLS = 1_000_000
_KEPT = 8


def promising_subsets(values: NDArray) -> Iterator[tuple[int, ...]]:
    """Sets of columns that nearly give column 0 by a linear equation, the smallest first."""
    for rows, columns in _complete_blocks(~np.isnan(values)):
        block = values[rows][:, columns]
        varied = np.ptp(block, axis=0) > 0
        if varied[0] and varied.sum() > 1:
            z = block[:, varied] - block[:, varied].mean(0)
            z /= np.linalg.norm(z, axis=0)
            for subset in _search(z.T @ z):
                yield tuple(columns[varied][subset].tolist())


def _complete_blocks(seen: NDArray) -> Iterator[tuple[NDArray, NDArray]]:
    """Rows and columns without a gap, each with column 0, that between them cover the other columns."""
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
    """A beam search, exhaustive while the sets are few. Each set carries its rows of a Cholesky factor."""
    size = len(correlations)
    if 1 / np.linalg.solve(correlations + 1e-9 * np.eye(size), np.eye(size)[0])[0] > _UNEXPLAINED:
        return
    sets, factors = np.zeros((1, 0), int), np.zeros((1, 0, size))
    for depth in range(MOST_COLUMNS):
        variances = 1 - (factors**2).sum(1)
        shared = correlations[0] - (factors[:, :, :1] * factors).sum(1)
        new = (variances > 1e-9) & (np.arange(size) > sets.max(1, initial=0)[:, None])
        parents, added = np.nonzero(new & (variances[:, :1] > 1e-12))
        left = variances[parents, 0] - shared[parents, added] ** 2 / variances[parents, added]
        width = _KEPT if depth == MOST_COLUMNS - 1 else _BEAM_CELLS // size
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
    """Whether the others nearly give each column, as they do when none is there by accident."""
    return bool(np.linalg.inv(correlations + 1e-12 * np.eye(len(correlations))).diagonal().min() > 10)


# MERGED Columns that were worked out from the target and a few others, by sums or by products and ratios.


_SPARED = 0.05  # of the rows, which may have been corrected by hand
_COARSEST = 0.1  # The logarithm of a value that is rounded by more than this share says little.


def derived_columns(
    values: NDArray, target: int, columns: Sequence[int], labels: Sequence[int], suspects: Collection[int]
) -> tuple[dict[int, tuple[int, ...]], set[int]]:
    """Each of `suspects` that the target gives, with the other `columns` that it takes to do so.

    Then the columns from which the target is itself computed.
    """
    errors_of = cache(lambda column: rounding(values[:, column]))
    found: dict[int, tuple[int, ...]] = {}
    terms: set[int] = set()
    never_negative = np.asarray(~(values < 0).any(0))
    for logarithmic in (False, True)[: 1 + int(never_negative[target])]:
        scaled = np.log(np.where(values > 0, values, np.nan)) if logarithmic else values
        pool = [target, *(at for at in columns if never_negative[at] or not logarithmic)]
        explained: list[set[int]] = []
        searching = True
        while searching:
            pool, searching = [at for at in pool if at not in found], False
            for subset in promising_subsets(_finest(scaled[:, pool]) if logarithmic else scaled[:, pool]):
                members = [target, *sorted(pool[at] for at in subset)]
                if not set(members) & set(suspects) or any(known <= set(members) for known in explained):
                    continue
                rows = ~np.isnan(scaled[:, members]).any(1)
                errors = np.column_stack([errors_of(at)[rows] for at in members])
                table = scaled[rows][:, members]
                if logarithmic:
                    errors = errors / values[rows][:, members]
                fine = (errors < _COARSEST).all(1) | (not logarithmic)
                if not exact_equation(table[fine], errors[fine], math.comb(len(pool), len(subset)), _SPARED):
                    continue
                explained.append(set(members))
                eligible = [
                    at in suspects and not _on_levels(values[rows, at], errors_of(at)[rows]) for at in members
                ]
                outside = values[rows][:, [at for at in (*columns, *labels) if at not in (*members, *found)]]
                if (at := result_of(table, eligible, outside if logarithmic else None)) is not None:
                    found[members[at]] = tuple(other for other in members[1:] if other != members[at])
                    searching = True
                    break
                terms |= set(members[1:])
    return found, terms


def _finest(logarithms: NDArray) -> NDArray:
    """The rows less those with the smallest targets, on which rounding weighs most."""
    ordered = np.sort(logarithms[~np.isnan(logarithms[:, 0]), 0])
    return logarithms[logarithms[:, 0] >= ordered[len(ordered) // 3]] if len(ordered) > 18 else logarithms


def _on_levels(column: NDArray, errors: NDArray) -> bool:
    """A column that keeps to a few round values was chosen, where a computed one would fill its range."""
    possible = np.ptp(column) / (2 * np.median(errors))
    return bool(len(np.unique(column)) < min(len(column) / 3, possible / 3, 12))
