"""The columns that tell the runs of one setting apart: their wells, or else their numbers as replicates."""

import re
from collections.abc import Collection, Iterable

import numpy as np
from numpy.typing import NDArray

from cbo_cli.logs.spelling import is_gap
from cbo_cli.logs.tables.table import Table
from cbo_cli.logs.text import fold, words_of
from core.errors import InputError

WELL, REPLICATE = "well", "replicate"
WELLS = "wells of a plate"

# For each kind of column, the pattern of its name and that of its cells.
_KINDS = {
    WELL: (
        re.compile(r"(plate )?wells?( (id|no|nr|name|position|location))?"),
        re.compile(r"(.*[ :/_-])?[a-z] ?\d\d?\b.*"),
    ),
    REPLICATE: (re.compile(r"(replicate|rep)( (id|no|nr|number))?"), re.compile(r"\d+(\.0)?")),
}


def holds(kind: str, name: str, cells: Iterable[str]) -> bool:
    """Whether a column is named for this `kind`, and most of its cells agree, if it has any."""
    names, form = _KINDS[kind]
    if not names.fullmatch(words_of(name)):
        return False
    filled = [fold(cell) for cell in set(cells) if not is_gap(cell)]
    return 2 * sum(bool(form.fullmatch(cell)) for cell in filled) >= len(filled)


def column_of(kind: str, table: Table, variables: Collection[str]) -> str | None:
    """Name the table's column of this `kind`, if it has one that is not among the `variables`."""
    taken = set(map(fold, variables))
    named = (name for name in table.names if fold(name) not in taken and holds(kind, name, ()))
    return next((name for name in named if holds(kind, name, table.cells(table.names.index(name)))), None)


def column_for(kind: str, table: Table, variables: Collection[str]) -> str:
    """Name the column in which to write this `kind`: the table's own, or else a new one."""
    taken = set(map(fold, (*table.names, *variables)))
    free = (name for name in (kind, f"{kind} id", f"{kind} no") if name not in taken)
    if (name := column_of(kind, table, variables) or next(free, None)) is None:
        raise InputError(f"{table.label} uses the column {kind!r} for something else. Rename it.")
    return name


def run_labels(table: Table, variables: Collection[str]) -> NDArray[np.int64] | None:
    """Number the rows by their well and replicate, with 0 for a row that has neither."""
    names = filter(None, (column_of(kind, table, variables) for kind in _KINDS))
    columns = [table.cells(table.names.index(name)) for name in names]
    codes = {("",) * len(columns): 0}
    rows = zip(*(map(str.strip, cells) for cells in columns), strict=True)
    return np.array([codes.setdefault(row, len(codes)) for row in rows], np.int64) if columns else None
