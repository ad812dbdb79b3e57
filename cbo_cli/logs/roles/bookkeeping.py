"""Recognising the columns that are not variables: ids, dates, notes, constants and descriptors."""

import re
from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import NDArray

from cbo_cli.logs.columns import Column
from cbo_cli.logs.roles.wells import WELL, WELLS, holds
from cbo_cli.logs.spelling import spell
from cbo_cli.logs.tables.table import Table
from cbo_cli.logs.text import fold, holds_smiles, quoted

MAX_LABELS = 100
DATES, SINGLE_VALUE, FIXED = "dates or times", "a single value", "fixed by"

_NOTE_NAME = re.compile(r"(.* )?(notes?|comments?|remarks?|description)")
_DATE_NAME = re.compile(r"(.* )?(date|datetime|timestamp|time stamp)( .*)?")
_DAY_NAME = re.compile(r"(.* )?day|when")
_FIRST_DAY, _LAST_DAY = 36_526, 73_050  # 2000 and 2099, as a date shows once it has lost its format
_ID_NAME = re.compile(
    r"(run|sample|exp|experiment|trial|row|entry|serial|replicate|rep) ?(id|no\.?|nr\.?|number|#|index|name)?"
    r"|id|uuid|index|idx|#|no\.|nr\.?"
)
_SHORT_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_MONTH = rf"{_SHORT_MONTH}[a-z]*\.?"
_DATE = re.compile(
    rf"(\d{{1,4}}([-/.]) ?\d\d?\2 ?\d{{1,4}}|\d\d?-{_SHORT_MONTH}|{_SHORT_MONTH}-\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}"
    rf"|{_MONTH} \d\d?,? \d{{4}}|\d\d?:\d\d:\d\d)"
    r"([ t,].*)?"
)


def reason_from_cells(table: Table, index: int) -> str | None:
    """Return why a column's name or text shows that it is no variable, or None if it may be one.

    This runs before the column is parsed, so that odd cells in a column of notes cause no error.
    """
    name = fold(table.names[index]).replace("_", " ")
    cells = table.sample(index)
    held = table.held(index)
    if not name or re.fullmatch(r"unnamed: \d+", name):
        return "no name"
    if _NOTE_NAME.fullmatch(name):
        return "notes"
    if holds(WELL, table.names[index], (*cells, *map(str, held[:100]))):
        return WELLS
    dates = sum(bool(_DATE.fullmatch(fold(cell))) for cell in cells)
    if _DATE_NAME.fullmatch(name) or 2 * dates > len(cells) + held.size:
        return DATES
    numbers = [max(number.readings.values(), key=abs) for cell in cells if (number := spell(cell))]
    numbers += held.tolist()
    if _DAY_NAME.fullmatch(name) and numbers and _FIRST_DAY <= min(numbers) <= max(numbers) <= _LAST_DAY:
        return DATES
    if _ID_NAME.fullmatch(name) and not any(value % 1 > 0 for value in numbers):
        return "row numbers or identifiers"
    return None


def reason_from_values(name: str, column: Column, finished: NDArray[np.bool_]) -> str | None:
    """Return why a parsed column is no variable, or None if it is one.

    `finished` marks the rows that have a target value. With few of them, a constant column proves nothing.
    """
    known = column.known
    if not known.size:
        return "no values" if finished.any() else None
    if column.single_valued():
        return SINGLE_VALUE if finished.sum() > 1 else None
    if (finished & ~np.isnan(column.values)).sum() >= 10 and column.single_valued(finished):
        return "a single value in all finished rows"
    if len(column.labels) > MAX_LABELS or (known.size >= 8 and len(column.labels) > 0.8 * known.size):
        return "text that hardly repeats"
    if column.labels and 4 * known.size < finished.sum():
        return "text in few rows"
    counts_up = known.size >= 8 and known[0] in (0, 1) and bool(np.all(np.diff(known) == 1))
    named_so = re.fullmatch(r"name|.*[ _]id", fold(name)) and 2 * np.unique(known).size > known.size
    if (counts_up and not column.labels) or (named_so and column.whole):
        return "row numbers or identifiers"
    return None


def find_descriptors(columns: Mapping[str, Column], kept: Collection[str], fewest: int) -> dict[str, str]:
    """Find the columns that are a function of another column's label, such as a ligand's properties.

    They cannot be set independently of the label, and no data can separate their effect from its effect. They
    are returned, each with its reason, only if one label column determines at least `fewest` of them.
    """
    reasons: dict[str, str] = {}
    labelled = [name for name, column in columns.items() if column.labels]
    labelled.sort(key=lambda name: (name not in kept, -len(columns[name].labels), holds_smiles(name), name))
    for name in labelled:
        if name not in reasons:
            others = (
                other for other in columns if other != name and other not in kept and other not in reasons
            )
            fixed = [other for other in others if _determines(columns[name].values, columns[other].values)]
            if len(fixed) >= fewest:
                reasons |= dict.fromkeys(fixed, f"{FIXED} {quoted(name)}")
    return reasons


def _determines(codes: NDArray[np.float64], values: NDArray[np.float64]) -> bool:
    """Whether each label in `codes` always has the same value, over enough repeats to rule out chance."""
    if len(codes) > 1000 and not _repeats_agree(codes[:1000], values[:1000])[1]:
        return False
    repeats, agree = _repeats_agree(codes, values)
    return agree and repeats >= 12


def _repeats_agree(codes: NDArray[np.float64], values: NDArray[np.float64]) -> tuple[int, bool]:
    """Return how many rows repeat an earlier label, and whether all of them repeat its value too."""
    both = ~np.isnan(codes + values)
    _, first, label = np.unique(codes[both], return_index=True, return_inverse=True)
    agree = np.array_equal(values[both][first][label], values[both])
    return len(label) - len(first) if len(first) > 1 else 0, agree
