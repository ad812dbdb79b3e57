"""Telling rows that were entered more than once from those that agree by chance or as replicates."""

import numpy as np
from numpy.typing import NDArray

from core.history import History

_FEWEST_REPEATED = 3
_FEWEST_IN_BLOCK = 4
_ODDS = 1e3  # the least odds against a block of rows repeating by chance


def repeated_rows(history: History, target: int) -> NDArray:
    """Mark the rows that only duplicate an earlier one.

    Rows whose target is censored or missing agree whenever they are replicates, so they are no evidence. One
    of them is marked only if it stands beside rows that are.
    """
    exact = ~np.isnan(history.values[:, target]) & (history.cell_sides()[:, target] == 0)
    if exact.all():
        return _duplicates(history, target)
    repeated = np.zeros(len(history), bool)
    repeated[exact] = found = _duplicates(history.without_rows(~exact), target)
    if found.any():
        around, above = np.pad(found, 1), np.cumsum(exact)
        repeated |= (
            ~exact
            & (_earlier(_identities(history, _hashes(history))) > 0)
            & (around[above] | around[above + 1])
        )
    return repeated


def _duplicates(history: History, target: int) -> NDArray:
    """Mark the duplicates that neither chance nor replication explains.

    They are far commoner than chance allows, or the whole log appears several times, or a block of rows
    recurs in order.
    """
    repeated = np.zeros(len(history), bool)
    cells = _hashes(history)
    _, first, kind, counts = np.unique(
        _identities(history, cells), return_index=True, return_inverse=True, return_counts=True
    )
    if (counts > 1).sum() < _FEWEST_REPEATED:
        return repeated
    was_set, is_target = history.was_set, np.arange(cells.shape[1]) == target
    outcomes = (cells * ~was_set).sum(1)
    conditions = (cells * np.where(was_set.any(1, keepdims=True), was_set, ~is_target)).sum(1)
    # If different runs seldom give the same outcome, true replicates would seldom do so either.
    telling = 2 * len(np.unique(outcomes)) > len(first)
    earlier = _earlier(kind)

    if telling and _beyond_chance(history.values[first][:, ~is_target], conditions[first], counts):
        return earlier > 0
    if (times := np.gcd.reduce(counts)) > 1 and len(first) >= (5 if telling else 30):
        return earlier >= counts[kind] // times
    lags, votes = np.unique((np.arange(len(kind)) - first[kind])[earlier > 0], return_counts=True)
    replicate = _earlier(conditions) > 0
    for lag in lags[np.argsort(-votes, kind="stable")[:8]]:
        for block in _blocks(kind, lag):
            others = replicate & ~repeated
            others[block] = False
            agreement = ((earlier[others] > 0).sum() + (0.05 if telling else 0.8)) / (others.sum() + 1)
            repeated[block] |= -np.log(agreement) * len(block) > np.log(_ODDS * len(kind))
    return repeated


def _hashes(history: History) -> NDArray:
    """Hash each cell with SplitMix64's mixer, so that the sum over some cells of a row identifies them."""
    values = np.where(np.isnan(history.values), np.inf, history.values + 0.0)
    salts = 2 * np.arange(1, values.shape[1] + 1, dtype=np.uint64) + history.was_set
    mixed = values.view(np.uint64) + salts * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    return mixed


def _identities(history: History, cells: NDArray) -> NDArray:
    """Return a key for each row. Replicates in different wells differ, however exactly their cells agree."""
    keys = cells.sum(1)
    if history.run_labels is not None:
        keys[: len(history.run_labels)] += history.run_labels.astype(np.uint64)
    return keys


def _earlier(keys: NDArray) -> NDArray:
    """Count the earlier rows that have each row's key."""
    order = np.argsort(keys, kind="stable")
    counts = np.empty(len(keys), int)
    counts[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return counts


def _beyond_chance(others: NDArray, conditions: NDArray, counts: NDArray) -> bool:
    """Say whether far more of the distinct rows recur than replicates and coarse columns account for.

    Columns may depend on one another, so only the two finest are taken to tell rows apart.
    """
    collisions = np.prod(sorted(map(_collision, others.T))[:2])
    by_chance = counts.sum() * len(counts) / 2 * collisions
    differing_replicates = len(conditions) - len(np.unique(conditions))
    return bool((counts > 1).sum() >= _FEWEST_REPEATED + 3 * (by_chance + differing_replicates))


def _collision(column: NDArray) -> float:
    """Estimate the probability that two rows have the same value in the column."""
    values, counts = np.unique(column, return_counts=True)
    if len(values := values[~np.isnan(values)] / 2) < 2:
        return 1.0
    gap = np.diff(values).min()
    return max((counts * (counts - 1.0)).sum() / len(column) ** 2, gap / (gap + np.ptp(values)))


def _blocks(kind: NDArray, lag: int) -> list[NDArray]:
    """Return the longest stretches of varied rows that equal the rows `lag` before them."""
    same = np.concatenate([[0], kind[lag:] == kind[:-lag], [0]])
    starts, ends = lag + np.flatnonzero(np.diff(same)).reshape(-1, 2).T
    stretches = (np.arange(starts[at], ends[at]) for at in np.argsort(starts - ends, kind="stable")[:8])
    return [rows for rows in stretches if len(np.unique(kind[rows])) >= _FEWEST_IN_BLOCK]
