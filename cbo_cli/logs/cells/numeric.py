"""Reading a column as numbers, or finding that it holds labels."""

import math
import re
from collections import Counter
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from cbo_cli.logs.cells.column_notices import ColumnNotice
from cbo_cli.logs.cells.columns import Column, looked_up, notice_gaps
from cbo_cli.logs.cells.labels import read_labels
from cbo_cli.logs.spelling import FAILED, PENDING, Spelled, is_gap, proven_marks, spell
from cbo_cli.logs.tables.table import Table
from cbo_cli.logs.text import quoted, tidy
from core.errors import InputError

# Beyond this, squares overflow.
MAX_MAGNITUDE = 1e150

_USUAL_GAPS = dict.fromkeys(("", PENDING, FAILED, "NA"), "nan")
_CODE = re.compile(r"[0-9]+[A-Za-z]")


def read_column(table: Table, index: int, numeric: bool, notices: list[str]) -> Column:
    """Numbers if they must be (`numeric`) or mostly are; otherwise labels."""
    values = _plain_numbers(table, index, notices)
    if values is None:
        values = _spelled_numbers(table, index, numeric, notices)
    if values is None:
        return read_labels(table, index, (), notices)
    values = table.with_held(index, values)
    if (huge := np.flatnonzero(np.abs(values) > MAX_MAGNITUDE)).size:
        raise InputError(
            f"{table.place(huge[0], index)}: {quoted(table.cells(index)[huge[0]])} is infinite or beyond "
            f"{MAX_MAGNITUDE:g}. Correct the cell, or empty it."
        )
    return Column(values)


def _plain_numbers(table: Table, index: int, notices: list[str]) -> NDArray[np.float64] | None:
    """The fast way, for a column that `float` reads rightly."""
    text = table.packed[index]
    if not text.strip("\0"):
        return np.full(len(table), np.nan)
    points_may_group = "," in table.marks and "." in text and "." not in _sampled_marks(table, index)
    if "_" in text or points_may_group:
        return None
    commas = table.marks == {","} and "," in text
    cells = text.replace(",", ".").split("\0") if commas else table.texts(index)
    values = _floats(cells, _USUAL_GAPS)
    if values is None:
        worded = {cell for cell in cells if not cell[-1:].isdigit()}
        values = _floats(cells, dict.fromkeys(filter(is_gap, worded), "nan"))
    if values is None:
        return None
    if commas:
        notices.append(_mark_notice(","))
    notice_gaps(table.names[index], Counter(cells[row] for row in np.flatnonzero(np.isnan(values))), notices)
    return values


def _sampled_marks(table: Table, index: int) -> frozenset[str]:
    return proven_marks(map(spell, table.sample(index)))


def _floats(cells: list[str], gaps: Mapping[str, str]) -> NDArray[np.float64] | None:
    try:
        return np.fromiter(map(float, map(gaps.get, cells, cells)), float, len(cells))
    except ValueError:
        return None


def _spelled_numbers(
    table: Table, index: int, numeric: bool, notices: list[str]
) -> NDArray[np.float64] | None:
    cells = table.texts(index)
    counts = Counter(cells)
    held = table.held(index).size
    gaps = {cell: count for cell, count in counts.items() if is_gap(cell)}
    numbers = _in_one_unit(counts, numeric, held)
    strays = [cell for cell in counts if cell not in gaps and cell not in numbers]
    if not numeric and sum(map(counts.__getitem__, strays)) > held + sum(map(counts.__getitem__, numbers)):
        return None
    if strays:
        like = f" like {quoted(next(iter(numbers)))}" if numbers else ""
        otherwise = "" if numeric else "; or, in a problem file, ignore the column or list its choices"
        raise InputError(
            f"{table.place(cells.index(strays[0]), index)}: {quoted(strays[0])} is not a number{like}. "
            f"Correct the cell or empty it{otherwise}."
        )
    name = table.names[index]
    notice_gaps(name, gaps, notices)
    if unit := next((number.unit for number in numbers.values()), ""):
        notices.append(ColumnNotice("Read ", name, f" as numbers in the unit {quoted(unit)}"))
    return looked_up(cells, _settled(table, index, numbers, notices) | dict.fromkeys(gaps, math.nan))


def _in_one_unit(counts: Mapping[str, int], numeric: bool, held: int) -> dict[str, Spelled]:
    """The cells that are numbers in the commonest unit, or in none if the column has `held` numbers.

    The likes of 3a number compounds instead.
    """
    numbers = {cell: number for cell in counts if (number := spell(cell))}
    units: Counter[str] = Counter()
    for cell, number in numbers.items():
        units[number.unit] += counts[cell]
    unit = "" if held else max(units, key=units.__getitem__, default="")
    chosen = {cell: number for cell, number in numbers.items() if number.unit == unit}
    return chosen if numeric or not all(_CODE.fullmatch(tidy(cell)) for cell in chosen) else {}


def _settled(
    table: Table, index: int, numbers: Mapping[str, Spelled], notices: list[str]
) -> dict[str, float]:
    """Each cell's value. The column, or else the table, shows what 1,234 and 1.234 mean."""
    own = proven_marks(numbers.values())
    values = {}
    said = set()
    for cell, number in numbers.items():
        possible = frozenset(number.readings)
        if number.ambiguous:
            possible = _possible_marks("," if "," in cell else ".", own, table.marks)
        if number.ambiguous and len(possible) > 1:
            low, high = sorted(number.readings.values(), key=abs)
            raise InputError(
                f"{table.place(table.texts(index).index(cell), index)}: {quoted(cell)} could be {low:g} or "
                f"{high:g}. Use one decimal mark throughout, and no thousands separator."
            )
        mark = max(possible)
        values[cell] = number.readings[mark]
        if "," in cell or (mark == "," and "." in cell):
            said.add(_mark_notice(mark))
    notices.extend(sorted(said))
    return values


def _possible_marks(sign: str, column: frozenset[str], table: frozenset[str]) -> frozenset[str]:
    """Taking `sign` for a thousands separator needs proof, and no sign of the opposite anywhere."""
    if column == {sign}:
        return column
    return column | table or frozenset({".", sign})


def _mark_notice(mark: str) -> str:
    if mark == ",":
        return "Read numbers with a decimal comma: 1,5 is one and a half, and 1.500 is fifteen hundred."
    return "Read commas within numbers as thousands separators: 1,500 is fifteen hundred."
