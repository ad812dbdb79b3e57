"""Reading the table of allowed settings that a problem's `candidates` names, in any format of a log."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from pyrsistent import pmap

from cbo_cli.logs.columns import Column, read_column, read_labels
from cbo_cli.logs.roles.bookkeeping import reason_from_cells
from cbo_cli.logs.roles.variables import INTERVENTION, adopt_names
from cbo_cli.logs.tables.sources import about_file, read_table
from cbo_cli.logs.tables.table import Table
from cbo_cli.logs.text import listed, nearest
from core.errors import InputError
from core.problem import Candidates, Knob


def read_candidates(path: Path, knobs: Sequence[Knob], others: Collection[str]) -> Candidates:
    """Read the columns of `knobs`. If there are no knobs, read every usable column not among the `others`."""
    notices: list[str] = []
    stated = {knob.name: knob for knob in knobs}
    extents = {knob.name: (knob.low, knob.high) for knob in knobs if not knob.categorical}
    table = read_table(path, stated, notices, extents=extents)
    table = adopt_names(table, stated, filter(None, others), notices)
    spare = [name for name in table.names if name and name not in (*stated, *others, INTERVENTION)]
    if knobs:
        names = [name for name in stated if name in table.names]
    else:
        names = [name for name in spare if reason_from_cells(table, table.names.index(name)) is None]
    if not len(table) or not names:
        hint = f" {nearest(knobs[0].name, table.names)}" if knobs and len(table) else ""
        raise InputError(f"{path} holds no candidates. It needs a header that names knobs, and rows.{hint}")
    if unused := [name for name in spare if name not in names]:
        notices.append(f"Left out {listed(unused)}: no knob has that name.")
    if free := [name for name in stated if name not in names]:
        notices.append(f"There is no column for {listed(free)}, so any value of that goes with any row.")
    columns = {name: _column(table, name, stated.get(name), notices) for name in names}
    return Candidates(
        tuple(columns),
        np.column_stack([column.values for column in columns.values()]),
        pmap({name: column.labels for name, column in columns.items() if column.labels}),
        str(path),
        about_file(str(path), notices),
    )


def _column(table: Table, name: str, knob: Knob | None, notices: list[str]) -> Column:
    if knob and knob.categorical:
        return read_labels(table, table.names.index(name), tuple(map(str, knob.choices)), notices)
    return read_column(table, table.names.index(name), knob is not None, notices)


def knobs_in(candidates: Candidates) -> tuple[Knob, ...]:
    """Return a knob for each column of the candidates, with the column's labels or its range."""
    knobs = []
    for name, values in zip(candidates.names, candidates.values.T, strict=True):
        column = Column(values, candidates.levels.get(name, ()))
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
        if column.labels or low == high:
            knobs.append(Knob(name, choices=column.labels or (int(low) if column.whole else low,)))
        else:
            knobs.append(Knob(name, low, high, integer=column.whole))
    return tuple(knobs)
