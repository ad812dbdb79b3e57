"""Telling variables from the bookkeeping around them. A reason of None means a variable."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from cbo_cli.logs.columns import Column
from cbo_cli.logs.spelling import spell
from cbo_cli.logs.tables.table import Table
from cbo_cli.logs.text import fold, quoted

# MERGED Telling a measurement's error or spread from a measurement, by the columns' names.


_SPREAD = re.compile(
    r"\b(sd|std|stde?v|stddev|stderr|sem|rsd|iqr|uncertainty|(standard|st) (dev(iation)?|err(or)?)"
    r"|error bars?|conf(idence)? int(erval)?)\b|±"
)
# These also name results, such as a test error or a conductivity.
_SPREAD_OF_ANOTHER = re.compile(r"\b(err(ors?)?|se|ci|cv|var(iance)?|sigma|σ|dev(iation)?|spread|unc)\b")
_MEAN = re.compile(r"\b(mean|avg|average|median)\b")


def words_of(name: str) -> str:
    """The words of a name such as yieldSD, Yield_sd or yield (s.d.), in lower case with spaces between."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=[0-9])", " ", name).replace("+/-", "±")
    undotted = re.sub(r"\b(\w)\.(?=\w\b)", r"\1", fold(spaced))
    return " ".join(re.findall(r"[^\W_]+|±", undotted))


def spread_columns(names: Sequence[str]) -> list[str]:
    """Those named like a standard deviation, or like the error of another of the `names`."""
    words = {name: words_of(name) for name in names}
    plain = [
        text for text in words.values() if not _SPREAD.search(text) and not _SPREAD_OF_ANOTHER.search(text)
    ]
    return [
        name
        for name, text in words.items()
        if _SPREAD.search(text) or (_SPREAD_OF_ANOTHER.search(text) and _belongs_to_one(text, plain))
    ]


def _belongs_to_one(text: str, measurements: Sequence[str]) -> bool:
    """Whether its other words are all in a measurement's name. With none, it goes with a mean."""
    stem = {word for word in _SPREAD_OF_ANOTHER.sub("", text).split() if not word.isdigit()}
    return any(stem <= set(other.split()) if stem else _MEAN.search(other) for other in measurements)


# MERGED Telling variables from the bookkeeping around them. A reason of None means a variable.


MAX_LABELS = 100
DATES, SINGLE_VALUE = "dates or times", "a single value"

_NOTE_NAME = re.compile(r"(.* )?(notes?|comments?|remarks?|description)")
_DATE_NAME = re.compile(r"(.* )?(date|datetime|timestamp|time stamp)( .*)?")
_ID_NAME = re.compile(
    r"(run|sample|exp|experiment|trial|row|entry|serial|replicate|rep) ?(id|no\.?|nr\.?|number|#|index|name)?"
    r"|id|uuid|index|idx|#|no\.|nr\.?"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(\d{{1,4}}([-/.])\d\d?\2\d{{1,4}}|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}"
    rf"|{_MONTH} \d\d?,? \d{{4}}|\d\d?:\d\d:\d\d)"
    r"([ t,].*)?"
)


def reason_from_cells(table: Table, index: int) -> str | None:
    """What shows before the column is read, so that odd cells in it are no error."""
    name = fold(table.names[index]).replace("_", " ")
    cells = table.sample(index)
    held = table.held(index)
    if not name or re.fullmatch(r"unnamed: \d+", name):
        return "no name"
    if _NOTE_NAME.fullmatch(name):
        return "notes"
    dates = sum(bool(_DATE.fullmatch(fold(cell))) for cell in cells)
    if _DATE_NAME.fullmatch(name) or 2 * dates > len(cells) + held.size:
        return DATES
    spelled = (max(number.readings.values(), key=abs) for cell in cells if (number := spell(cell)))
    if _ID_NAME.fullmatch(name) and not any(value % 1 > 0 for value in (*spelled, *held.tolist())):
        return "row numbers or identifiers"
    return None


def reason_from_values(name: str, column: Column, finished: NDArray[np.bool_]) -> str | None:
    """`finished` marks the rows with a result. Too few of them prove nothing about a column."""
    known = column.known
    if not known.size:
        return "no values" if finished.any() else None
    if known.min() == known.max():
        return SINGLE_VALUE if finished.sum() > 1 else None
    measured = column.values[finished & ~np.isnan(column.values)]
    if measured.size >= 10 and measured.min() == measured.max():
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
    """Columns that only describe the label in another, such as a ligand's properties, with the reason.

    They cannot be set apart from that label, and no data can tell their effect from its effect.
    Fewer than `fewest` of them for one label are let be.
    """
    reasons: dict[str, str] = {}
    labelled = [name for name, column in columns.items() if column.labels]
    for name in sorted(labelled, key=lambda name: (name not in kept, -len(columns[name].labels), name)):
        if name not in reasons:
            others = (
                other for other in columns if other != name and other not in kept and other not in reasons
            )
            fixed = [other for other in others if _fixes(columns[name].values, columns[other].values)]
            if len(fixed) >= fewest:
                reasons |= dict.fromkeys(fixed, f"fixed by {quoted(name)}")
    return reasons


def _fixes(codes: NDArray[np.float64], values: NDArray[np.float64]) -> bool:
    """Whether each label has one value, over enough repeats to rule out chance."""
    if len(codes) > 1000 and not _repeats_agree(codes[:1000], values[:1000])[1]:
        return False
    repeats, agree = _repeats_agree(codes, values)
    return agree and repeats >= 12


def _repeats_agree(codes: NDArray[np.float64], values: NDArray[np.float64]) -> tuple[int, bool]:
    both = ~np.isnan(codes + values)
    _, first, label = np.unique(codes[both], return_index=True, return_inverse=True)
    agree = np.array_equal(values[both][first][label], values[both])
    return len(label) - len(first) if len(first) > 1 else 0, agree
