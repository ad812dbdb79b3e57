"""Finding the columns of a log that describe the labels of another, such as a ligand's cone angle."""

import math
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cbo_cli.logs.columns import Column
from cbo_cli.logs.text import holds_smiles, words_of

_CHANCE = 1e-3  # A column counts if shuffled values would keep to the labels less often than this.
_CODE = re.compile(r"(.* )?(id|no|nr|code|index|cas|lot|vial|position)|(cas|cat(alog(ue)?)?|lot) number")
_SUMMARIES = (np.mean, np.median, np.max, np.min, np.sum)


class Described(NamedTuple):
    """The `labels` of the column `name`, and the columns that describe them, with one value for each."""

    name: str
    labels: tuple[str, ...]
    columns: dict[str, Column]


def find_described(columns: Mapping[str, Column], owners: Collection[str], target: str) -> list[Described]:
    """Find the numbers and SMILES among `columns` that are constant within each label of one of `owners`.

    A column that fits several owners goes to the one that it is named after, or else has the fewest labels.
    """
    found = {owner: Described(owner, columns[owner].labels, {}) for owner in owners}
    for name, column in columns.items():
        smiles = holds_smiles(name)
        if name in (*owners, target) or bool(column.labels) != smiles or column.censored:
            continue
        if _CODE.fullmatch(words_of(name)) or _named_after(name, target):
            continue
        for owner in sorted(
            owners, key=lambda each: (not _named_after(name, each), len(columns[each].labels))
        ):
            codes, values = columns[owner].values, _by_label(columns[owner], column.values)
            if values is None or (smiles and any(map(holds_smiles, found[owner].columns))):
                continue
            plain = (smiles and _named_after(name, owner)) or _chance(codes, column.values) < _CHANCE
            if plain and (smiles or not _sums_up(values, codes, columns[target].values)):
                found[owner].columns[name] = Column(values, column.labels)
                break
    return [described for described in found.values() if described.columns]


def _named_after(name: str, other: str) -> bool:
    return set() < set(words_of(other).split()) <= set(words_of(name).split())


def _by_label(owner: Column, values: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """Return each label's value, or None if some label has two."""
    both = ~np.isnan(owner.values + values)
    codes, by_label = owner.values[both].astype(int), np.full(len(owner.labels), np.nan)
    by_label[codes] = values[both]
    return by_label if both.any() and np.array_equal(by_label[codes], values[both]) else None


def _chance(codes: NDArray[np.float64], values: NDArray[np.float64]) -> float:
    """Return the probability that shuffled values would be constant within each label, roughly.

    A label that occurs once is constant whatever the column means, so only the others count.
    """
    both = ~np.isnan(codes + values)
    _, label, counts = np.unique(codes[both], return_inverse=True, return_counts=True)
    shares = np.unique(values[both][counts[label] > 1], return_counts=True)[1] / counts[counts > 1].sum()
    return math.prod(float((shares**count).sum()) for count in counts[counts > 1].tolist())


def _sums_up(values: NDArray[np.float64], codes: NDArray[np.float64], target: NDArray[np.float64]) -> bool:
    """Whether each label's value is a summary of its own results, up to rounding, as from a pivot table."""
    groups = {code: target[(codes == code) & ~np.isnan(target)] for code in np.flatnonzero(~np.isnan(values))}
    groups = {code: results for code, results in groups.items() if results.size}
    stated = values[list(groups)]
    return len(groups) > 1 and any(
        np.abs(stated - [summary(results) for results in groups.values()]).max() <= 0.02 * np.ptp(stated)
        for summary in _SUMMARIES
    )
