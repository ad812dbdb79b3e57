"""Tables from Python objects: data frames and lists of dicts. Their numbers stay numbers."""

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cbo_cli.logs.tables.table import Table, check_size, with_marks
from cbo_cli.logs.text import tidy
from core.errors import InputError


def cell_text(value: object) -> str:
    """Return a value as a CSV file would hold it.

    Floats keep every digit, and 1.234 is written 1.2340 so that its point cannot be a thousands separator.
    """
    if isinstance(value, float | np.floating):
        text = repr(float(value))
        return f"{text}0" if text[-4:-3] == "." else text
    text = "" if value is None else str(value).replace("\0", " ")
    return "" if text in ("<NA>", "NaT") else text


def frame_table(frame: Any) -> Table:
    """Return the columns of a pandas DataFrame as a table. Its index is left out."""
    label = "The data frame"
    check_size(label, *frame.shape)
    columns = (
        column.to_numpy()
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiu"
        else list(column)
        for _, column in frame.items()
    )
    return _table(label, frame.columns, columns, len(frame))


def dicts_table(source: Iterable[Mapping[Any, object]]) -> Table:
    """Return a table with a row for each dict, and a column for each key that any of them has."""
    label = "The list of rows"
    if isinstance(source, Mapping) or not isinstance(source, Iterable):
        raise InputError(f"A log is a path, a DataFrame or a list of dicts, not a {type(source).__name__}.")
    rows = list(source)
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise InputError(f"{label}, row {number}: expected a dict of values, not a {type(row).__name__}.")
    keys = list(dict.fromkeys(key for row in rows for key in row))
    check_size(label, len(rows), len(keys))
    return _table(label, keys, ([row.get(key) for row in rows] for key in keys), len(rows))


def _table(
    label: str, names: Iterable[object], columns: Iterable[NDArray | Sequence[object]], rows: int
) -> Table:
    packed, numbers = [], {}
    for index, column in enumerate(columns):
        texts, values = _split(column)
        packed.append("\0".join(texts))
        if not np.isnan(values.astype(float)).all():
            numbers[index] = values
    header = tuple(tidy(str(name)) for name in names)
    table = Table(label, header, tuple(packed), np.arange(1, rows + 1), numbers=numbers)
    # Among Python's floats, a number given as text may be written with Python's decimal point.
    floats = any(isinstance(n, float) and not math.isnan(n) for values in numbers.values() for n in values)
    return replace(table, marks=with_marks(table).marks | frozenset("." * floats))


def _split(column: NDArray | Sequence[object]) -> tuple[list[str], NDArray]:
    """Split a column into text, which is empty at each number, and numbers, which are NaN elsewhere."""
    if isinstance(column, np.ndarray):
        values = column.astype(float) if column.dtype.kind == "f" else column
        return ["nan" if gap else "" for gap in np.isnan(values).tolist()], values
    numbers = list(map(_number, column))
    texts = [cell_text(cell) if math.isnan(n) else "" for cell, n in zip(column, numbers, strict=True)]
    return texts, np.array(numbers, object)


def _number(cell: Any) -> float:
    """Return the number in a cell, which may be a NumPy or JAX scalar, or NaN if it holds none."""
    if getattr(cell, "shape", None) == () and getattr(cell.dtype, "kind", "O") in "fiu":
        cell = float(cell) if cell.dtype.kind == "f" else int(cell)
    if isinstance(cell, bool) or not isinstance(cell, int | float):
        return math.nan
    return cell if abs(cell) <= sys.float_info.max or isinstance(cell, float) else math.inf
