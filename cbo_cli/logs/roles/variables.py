"""Choosing and reading the columns of a table that are variables."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from cbo_cli.logs.cells.column_notices import merged
from cbo_cli.logs.cells.columns import Column
from cbo_cli.logs.cells.labels import read_labels
from cbo_cli.logs.cells.numeric import read_column
from cbo_cli.logs.cells.truths import read_truths
from cbo_cli.logs.roles.bookkeeping import MAX_LABELS, find_descriptors, reason_from_cells, reason_from_values
from cbo_cli.logs.roles.context_columns import holds_codes
from cbo_cli.logs.roles.names import INTERVENTION
from cbo_cli.logs.tables.table import Table
from cbo_cli.logs.text import listed, quoted
from core.errors import InputError


@dataclass(frozen=True)
class Needs:
    """What a problem asks of a table: the columns to keep whatever they look like, and their kinds."""

    target: str
    kept: tuple[str, ...]
    numeric: Collection[str]
    choices: Mapping[str, tuple[str, ...]]
    ignored: tuple[str, ...] = ()
    knobs_named: bool = True
    limited: tuple[str, ...] = ()
    context: tuple[str, ...] = ()
    order: str | None = None  # among `kept`, but no variable


def read_variables(
    table: Table, needs: Needs, notices: list[str]
) -> tuple[dict[str, Column], dict[str, str]]:
    """The variables by name, and the reason for which each other column is left out."""
    remarks: dict[str, list[str]] = {name: [] for name in (*needs.kept, *table.names)}
    columns = {name: _read(table, name, needs, remarks[name]) for name in needs.kept if name != needs.order}
    finished = ~np.isnan(columns[needs.target].values)
    reasons: dict[str, str] = {}
    for index, name in enumerate(table.names):
        if name in columns or name in needs.ignored or name in (INTERVENTION, needs.order):
            continue
        if not name and index not in table.numbers and not table.packed[index].strip("\0 "):
            continue
        reason = reason_from_cells(table, index)
        if reason is None:
            columns[name] = _read(table, name, needs, remarks[name])
            reason = reason_from_values(name, columns[name], finished)
        if reason is not None:
            reasons[name or f"column {index + 1}"] = reason
            columns.pop(name, None)
    reasons |= find_descriptors(columns, needs.kept, fewest=2 if needs.knobs_named else 1)
    columns = {name: columns[name] for name in sorted(columns.keys() - reasons.keys())}
    notices += merged(remark for name in columns for remark in remarks[name])
    for reason in dict.fromkeys(reasons.values()):
        notices.append(f"Left out {listed(name for name in reasons if reasons[name] == reason)}: {reason}.")
    if labelled := [name for name, column in columns.items() if column.labels and name not in needs.choices]:
        notices.append(f"Read {listed(labelled)} as labels with no order.")
    return columns, reasons


def _read(table: Table, name: str, needs: Needs, notices: list[str]) -> Column:
    choices = needs.choices.get(name, ())
    if name not in table.names:
        return Column(np.full(len(table), np.nan), choices)
    index = table.names.index(name)
    if choices or (name in needs.context and name not in needs.numeric and holds_codes(table, index)):
        column = read_labels(table, index, choices, notices)
    elif name in (needs.target, *needs.limited) and (truths := read_truths(table, index, notices)):
        column = truths
    else:
        column = read_column(table, index, name in needs.numeric, notices)
    if name in needs.kept and len(column.labels) > max(MAX_LABELS, 2 * len(choices)):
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
