"""The columns that cannot be knobs although none were named: those that come with or from the target."""

from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import NDArray
from pyrsistent import pmap

from cbo_cli.logs.cells.columns import Column
from cbo_cli.logs.roles.rows import gap_words
from cbo_cli.logs.tables.table import Table
from cbo_cli.logs.text import listed, quoted
from core.belief.redundancy.settle import worked_out
from core.history import History

_FEWEST_ROWS = 5
_AGREEMENT = 0.9


def waiting_columns(
    table: Table, target: str, columns: Mapping[str, Column], notices: list[str]
) -> list[str]:
    """Those that wait for a result as the target does."""
    waiting = [n for n in columns if n != target and "pending" in gap_words(table, n, columns[n])]
    if waiting:
        notices.append(f"Took {listed(waiting)} as measured, not set: some cells there read PENDING.")
    return waiting


def blank_with_target(target: str, columns: Mapping[str, Column], kept: Collection[str]) -> list[str]:
    """Those, other than `kept`, that lack a value in just the rows where the target does."""
    lacking = np.isnan(columns[target].values)
    return [n for n in columns if n not in (target, *kept) and _blank_just_where(columns[n].values, lacking)]


def gated_results(target: str, columns: Mapping[str, Column], kept: Collection[str]) -> dict[str, float]:
    """Those that were measured only once a yes-or-no target had come out one way, with that value of it.

    Whether such a column has a value gives the target away, so it would pass for a sure cause.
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
    blank = np.isnan(values)
    if min(rows.sum(), (~rows).sum()) < _FEWEST_ROWS:
        return False
    return bool(min(blank[rows].mean(), (~blank[~rows]).mean()) >= _AGREEMENT)


def derived_results(
    table: Table, target: str, columns: Mapping[str, Column], kept: Collection[str]
) -> dict[str, tuple[str, ...]]:
    """Those, other than `kept`, that were worked out from the target, with all that each comes from."""
    names = tuple(name for name in table.names if name in columns)
    if target not in names:
        return {}
    values = np.column_stack([columns[name].values for name in names])
    levels = pmap({name: columns[name].labels for name in names if columns[name].labels})
    history = History(names, values, np.zeros(values.shape, bool), levels)
    return {name: (target, *others) for name, others in worked_out(history, target, tuple(kept)).items()}


def derived_caution(name: str, sources: tuple[str, ...]) -> str:
    return (
        f"{quoted(name)} follows exactly from {listed(sources)}, so it is taken for a result: never a knob, "
        f"nor a cause of {quoted(sources[0])}. If it can be set, name it with --knob."
    )
