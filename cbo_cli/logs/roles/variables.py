"""Matching a table's columns with a problem's names, and reading those that are variables or context."""

import difflib
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from cbo_cli.logs.columns import (
    Column,
    merge_notices,
    read_column,
    read_errors,
    read_known_labels,
    read_labels,
    read_truths,
)
from cbo_cli.logs.roles.bookkeeping import MAX_LABELS, find_descriptors, reason_from_cells, reason_from_values
from cbo_cli.logs.spelling import is_gap, spell
from cbo_cli.logs.tables.table import Table
from cbo_cli.logs.text import fold, listed, quoted, tidy, words_of
from core.errors import InputError
from core.history import History
from core.problem import Descriptors, Problem, Value

_GROUP = re.compile(
    r"(.* )?(lot|batch|block|operator|technician|analyst|chemist|shift|site|lab|supplier|vendor|donor|plate"
    r"|machine|instrument|rig|host|season|weekday)( (id|no|nr|number|code|name))?"
)

INTERVENTION = "intervention"


@dataclass(frozen=True)
class Needs:
    """What a problem requires of a table.

    The `kept` columns are read whatever they look like. Those in `numeric` must hold numbers, and those in
    `choices` hold labels. `limited` lists the outputs besides the target, which may also hold yes and no.
    """

    target: str
    kept: tuple[str, ...]
    numeric: Collection[str]
    choices: Mapping[str, tuple[str, ...]]
    ignored: tuple[str, ...] = ()
    knobs: tuple[str, ...] = ()  # those that the user named
    limited: tuple[str, ...] = ()
    context: tuple[str, ...] = ()
    order: str | None = None  # among `kept`, but no variable
    errors: tuple[tuple[str, str], ...] = ()  # as in `Problem`; among `kept`, but the second is no variable
    descriptors: tuple[Descriptors, ...] = ()  # Their columns hold only the labels that they describe.


def read_variables(
    table: Table, needs: Needs, notices: list[str]
) -> tuple[dict[str, Column], dict[str, str]]:
    """Return the variables by name, and the reason why each other column is left out."""
    remarks: dict[str, list[str]] = {name: [] for name in (*needs.kept, *table.names)}
    others = (INTERVENTION, needs.order, *(column for _, column in needs.errors))
    columns = {
        name: read_variable(table, name, needs, remarks[name]) for name in needs.kept if name not in others
    }
    places = {name: index for index, name in enumerate(table.names)}
    for name, column in needs.errors:
        if column in places:
            errors = read_errors(table, places[column], places.get(name), remarks[name])
            columns[name] = replace(columns[name], errors=errors)
    finished = ~np.isnan(columns[needs.target].values)
    reasons: dict[str, str] = {}
    for index, name in enumerate(table.names):
        if name in columns or name in needs.ignored or name in others:
            continue
        if not name and index not in table.numbers and not table.packed[index].strip("\0 "):
            continue
        reason = reason_from_cells(table, index)
        if reason is None:
            columns[name] = read_variable(table, name, needs, remarks[name])
            reason = reason_from_values(name, columns[name], finished)
        if reason is not None:
            reasons[name or f"column {index + 1}"] = reason
            columns.pop(name, None)
    reasons |= find_descriptors(columns, needs.kept, fewest=2 if needs.knobs else 1)
    columns = {name: columns[name] for name in sorted(columns.keys() - reasons.keys())}
    notices += merge_notices(remark for name in columns for remark in remarks[name])
    for reason in dict.fromkeys(reasons.values()):
        notices.append(f"Left out {listed(name for name in reasons if reasons[name] == reason)}: {reason}.")
    if labelled := [name for name, column in columns.items() if column.labels and name not in needs.choices]:
        notices.append(f"Read {listed(labelled)} as labels with no order.")
    return columns, reasons


def read_variable(table: Table, name: str, needs: Needs, notices: list[str]) -> Column:
    """Read one column as the kind that `needs` asks for. A column that the table lacks is all missing."""
    choices = needs.choices.get(name, ())
    if name not in table.names:
        return Column(np.full(len(table), np.nan), choices)
    index = table.names.index(name)
    described = next((each for each in needs.descriptors if each.name == name), None)
    if described is not None:
        column = _described_labels(table, index, choices, described, notices)
    elif choices or (name in needs.context and name not in needs.numeric and _holds_codes(table, index)):
        column = read_labels(table, index, choices, notices)
    elif name in (needs.target, *needs.limited) and (truths := read_truths(table, index, notices)):
        column = truths
    else:
        measured = name not in needs.knobs
        column = read_column(table, index, name in needs.numeric, notices, measured)
    if name in needs.kept and not described and len(column.labels) > max(MAX_LABELS, 2 * len(choices)):
        otherwise = (
            "leave it out of `context`" if name in needs.context else "list them as choices in a problem file"
        )
        raise InputError(
            f"{table.label}: {quoted(name)} has {len(column.labels):,} different labels; the limit is "
            f"{MAX_LABELS}. Group them, or {otherwise}."
        )
    if choices and (extra := column.labels[len(choices) :]):
        row = int(np.argmax(column.values >= len(choices)))
        notices.append(
            f"{quoted(name)} holds {listed(extra[:5])}, which its choices lack "
            f"(first: row {table.lines[row]}). Those rows are used, but only the choices are suggested."
        )
    return column


def _described_labels(
    table: Table, index: int, choices: tuple[str, ...], described: Descriptors, notices: list[str]
) -> Column:
    """Read labels as their descriptors spell them, and refuse any that those lack."""
    column = read_known_labels(table, index, choices, described.labels, notices)
    if unknown := set(column.labels) - set(described.labels):
        row = int(np.argmax(np.isin(column.values, list(map(column.labels.index, unknown)))))
        raise InputError(
            f"{table.place(row, index)}: {undescribed(described, column.labels[int(column.values[row])])}"
        )
    return column


def undescribed(described: Descriptors, label: str) -> str:
    """Return the message for a label that has no descriptors."""
    close = difflib.get_close_matches(label, described.labels, n=1)
    return (
        f"{described.title} have no row for {quoted(label)}. Add one, with blanks for what is unknown, or "
        "correct the label." + "".join(f" Did you mean {quoted(other)}?" for other in close)
    )


def names_used(problem: Problem) -> tuple[str, ...]:
    """Return the name of every column that the problem uses, with the target last."""
    before = (*([] if problem.order is None else [problem.order]), *problem.context, *problem.knob_names)
    after = (*problem.outputs[1:], *problem.graph_names, *problem.results)
    after += tuple(bound.name for bound in problem.bounds)
    after += tuple(name for pair in problem.errors for name in pair)
    return tuple(dict.fromkeys((*before, *after, problem.target)))


def adopt_names(table: Table, wanted: Iterable[str], ignored: Iterable[str], notices: list[str]) -> Table:
    """Respell the table's columns as in `wanted` and `ignored`, where they differ only in case or spacing."""
    spellings = dict.fromkeys((*wanted, *ignored, INTERVENTION))
    names = list(table.names)
    for name in spellings:
        if name in names:
            continue
        free = [at for at, other in enumerate(names) if other and other not in spellings]
        exact = [at for at in free if names[at] == tidy(name)]
        matches = exact or [at for at in free if fold(names[at]) == fold(name)]
        if len({names[at] for at in matches}) > 1:
            found = listed(names[at] for at in matches)
            raise InputError(
                f"{table.label}: {quoted(name)} could be any of {found}. Spell it as one of them."
            )
        for at in matches:
            notices.append(f"Took the column {quoted(names[at])} for {quoted(name)}.")
            names[at] = name
    for name, count in Counter(names).items():
        if name and count > 1 and name not in ignored:
            places = " and ".join(str(at + 1) for at, other in enumerate(names) if other == name)
            raise InputError(
                f"{table.label}: columns {places} are each named {quoted(name)}. Rename all but one."
            )
    return replace(table, names=tuple(names))


def names_a_group(name: str) -> bool:
    """Whether a column is named like `lot` or `operator id`, so that numbers in it are only labels."""
    return bool(_GROUP.fullmatch(words_of(name)))


def _holds_codes(table: Table, index: int) -> bool:
    """Whether a context column holds labels, although some or all of them are numerals."""
    cells = [tidy(cell) for cell in set(table.cells(index)) if not is_gap(cell)]
    numbers = [cell for cell in cells if spell(cell) and not re.fullmatch(r"\d+[A-Za-z]", cell)]
    whole = all(re.fullmatch(r"\d+(\.0)?", cell) for cell in numbers)
    return whole and (names_a_group(table.names[index]) or 4 * len(numbers) < 3 * len(cells))


def latest_context(
    problem: Problem, columns: Mapping[str, Column], times: NDArray | None
) -> dict[str, Value]:
    """Return each context variable's value in the latest row that has one: finished, pending or failed."""
    context: dict[str, Value] = {}
    for name in problem.context:
        values, labels = columns[name].values, columns[name].labels
        values = values if times is None else values[np.argsort(times, kind="stable")]
        if len(known := values[~np.isnan(values)]):
            context[name] = labels[int(known[-1])] if labels else float(known[-1])
    return context


def context_value(problem: Problem, history: History, name: str, value: Value) -> Value:
    """Convert `value` to the form of the context column `name`: a known label, a new one or a number."""
    described = next((each for each in problem.descriptors if each.name == name), None)
    labels = described.labels if described else history.levels.get(name, ())
    recorded = name in history.names and not np.isnan(history.values[:, history.names.index(name)]).all()
    if isinstance(value, float) and math.isnan(value):
        return value
    numeral = not isinstance(value, str) and float(value).is_integer()
    if labels or (not recorded and numeral and names_a_group(name)):
        text = str(int(value)) if numeral else tidy(str(value))
        alike = (label for label in labels if fold(label).removesuffix(".0") == fold(text))
        label = text if text in labels else next(alike, text)
        if described and label not in labels:
            raise InputError(undescribed(described, label))
        return label
    if recorded and isinstance(value, str):
        number = spell(value)
        if number is None or number.ambiguous:
            raise InputError(
                f"The context {quoted(name)} must be a number, as in the log, not {quoted(value)}."
            )
        return number.readings[max(number.readings)]
    return value
