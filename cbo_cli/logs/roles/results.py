"""Recognising the columns that are results: measured with the target, or calculated from it.

Such a column must not become a knob when the user names none, and most cannot be a cause of the target
either. In each function, `kept` lists the columns whose role is settled already, which are never returned.
"""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from pyrsistent import pmap

from cbo_cli.logs.columns import Column
from cbo_cli.logs.roles.rows import gap_words
from cbo_cli.logs.tables.table import Table
from cbo_cli.logs.text import listed, quoted, words_of
from core.belief.redundancy.settle import worked_out
from core.history import History
from core.messages import Message

_SPREAD = re.compile(
    r"\b(sd|std|stde?v|stddev|stderr|sem|rsd|iqr|uncertainty|(standard|st) (dev(iation)?|err(or)?)"
    r"|error bars?|conf(idence)? int(erval)?)\b|±"
)
# These words can also name a quantity in its own right, such as a test error or a conductivity σ.
_SPREAD_OF_ANOTHER = re.compile(r"\b(err(ors?)?|se|ci|cv|var(iance)?|sigma|σ|dev(iation)?|spread|unc)\b")
_MEAN = re.compile(r"\b(mean|avg|average|median)\b")
_OF_THE_MEAN = re.compile(r"\bof (the )?mean\b")
_STANDARD_ERROR = re.compile(r"\b(sem?|stderr|(standard|std?) err(or)?)\b|±(?! ?(sd|std|ci|[0-9]))")

# A pattern of blanks counts if this many rows lie on either side of it, and this share of each follows it.
_FEWEST_ROWS = 5
_AGREEMENT = 0.9


def spread_columns(names: Sequence[str]) -> list[str]:
    """Return the columns that are named like a standard deviation, or like the error of another column."""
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
    """Whether a name such as "yield error" refers to one of the `measurements`.

    Its words other than "error" must all be in that measurement's name. A bare "error" refers to a mean.
    """
    stem = {word for word in _SPREAD_OF_ANOTHER.sub("", text).split() if not word.isdigit()}
    return any(stem <= set(other.split()) if stem else _MEAN.search(other) for other in measurements)


def standard_errors(names: Sequence[str], measured: Sequence[str]) -> dict[str, str]:
    """Map each of the `measured` columns to any one that is plainly named as its standard error."""
    found: dict[str, list[str]] = {}
    for column in spread_columns(names):
        owners = [name for name in measured if name != column and _stem(name) == _stem(column)]
        if _STANDARD_ERROR.search(words_of(column)) and len(owners) == 1:
            found.setdefault(owners[0], []).append(column)
    return {name: columns[0] for name, columns in found.items() if len(columns) == 1}


def likely_owner(spread: str, measured: Sequence[str]) -> str | None:
    """Return the first of the `measured` columns whose name has every word of the `spread`'s stem."""
    return next((name for name in measured if set(_stem(spread)) <= set(_stem(name))), None)


def _stem(name: str) -> list[str]:
    """Return the words that name the quantity: without a unit in brackets, and without "mean" or "error"."""
    text = words_of(re.sub(r"\(.*\)|\[.*\]", " ", name))
    for pattern in (_OF_THE_MEAN, _SPREAD, _SPREAD_OF_ANOTHER, _MEAN):
        text = pattern.sub("", text)
    return text.split()


def waiting_columns(
    table: Table, target: str, columns: Mapping[str, Column], notices: list[str]
) -> list[str]:
    """Return the columns besides the target that read PENDING somewhere, and so must be measured."""
    waiting = [n for n in columns if n != target and "pending" in gap_words(table, n, columns[n])]
    if waiting:
        notices.append(f"Took {listed(waiting)} as measured, not set: some cells there read PENDING.")
    return waiting


def blank_with_target(target: str, columns: Mapping[str, Column], kept: Collection[str]) -> list[str]:
    """Return the columns that are missing in nearly the same rows as the target."""
    lacking = np.isnan(columns[target].values)
    return [n for n in columns if n not in (target, *kept) and _blank_just_where(columns[n].values, lacking)]


def gated_results(target: str, columns: Mapping[str, Column], kept: Collection[str]) -> dict[str, float]:
    """Find the columns that were measured only when a binary target had one value, and map each to that
    value.

    Whether such a column is missing reveals the target, so it would otherwise look like a certain cause.
    """
    known = ~np.isnan(outcome := columns[target].values)
    if not np.isin(outcome[known], (0, 1)).all():
        return {}
    return {
        name: value
        for name in columns
        for value in (0, 1)
        if name not in (target, *kept)
        and _blank_just_where(columns[name].values[known], outcome[known] != value)
    }


def gated_cautions(target: str, gated: Mapping[str, float]) -> list[str]:
    return [
        f"Took {listed(name for name in gated if gated[name] == value)} for results, never knobs or causes: "
        f"such a column has values almost only where {quoted(target)} is {value}. If one can be set, name it "
        "as a knob."
        for value in sorted(set(gated.values()))
    ]


def _blank_just_where(values: NDArray, rows: NDArray) -> bool:
    """Whether `values` is missing in nearly all of `rows`, and present in nearly all of the others."""
    blank = np.isnan(values)
    if min(rows.sum(), (~rows).sum()) < _FEWEST_ROWS:
        return False
    return bool(min(blank[rows].mean(), (~blank[~rows]).mean()) >= _AGREEMENT)


def derived_results(
    table: Table, target: str, columns: Mapping[str, Column], kept: Collection[str]
) -> dict[str, tuple[str, ...]]:
    """Find the columns that were calculated from the target, and map each to its source columns."""
    names = tuple(name for name in table.names if name in columns)
    if target not in names:
        return {}
    values = np.column_stack([columns[name].exact for name in names])
    levels = pmap({name: columns[name].labels for name in names if columns[name].labels})
    history = History(names, values, np.zeros(values.shape, bool), levels)
    return {name: (target, *others) for name, others in worked_out(history, target, tuple(kept)).items()}


def derived_caution(name: str, sources: tuple[str, ...]) -> str:
    return Message(
        f"{quoted(name)} follows exactly from {listed(sources)}, so it is taken for a result: never a knob, "
        f"nor a cause of {quoted(sources[0])}.",
        "If it can be set, name it with --knob.",
    )
