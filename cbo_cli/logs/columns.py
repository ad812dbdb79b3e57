"""Turning a column of cells into numbers or labels."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cbo_cli.logs.spelling import FAILED, PENDING, Spelled, is_gap, proven_marks, spell
from cbo_cli.logs.table import Table
from cbo_cli.logs.text import counted, fold, listed, quoted, tidy
from core.errors import InputError

# Beyond this, squares overflow.
MAX_MAGNITUDE = 1e150

_USUAL_GAPS = dict.fromkeys(("", PENDING, FAILED, "NA"), "nan")
# Narrower than for numbers: "none" is a fair additive, and "Na" a fair metal.
_LABEL_GAP = re.compile(rf"|NA|NaN|nan|{PENDING}|(?i:#?n/a)")
_RING = re.compile(r"[cC]([0-9]).*[A-Za-z)]\1")
_CODE = re.compile(r"[0-9]+[A-Za-z]")


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers, or indices into `labels`; NaN where the cell has neither."""

    values: NDArray[np.float64]
    labels: tuple[str, ...] = ()

    @property
    def known(self) -> NDArray[np.float64]:
        return self.values[~np.isnan(self.values)]

    @property
    def whole(self) -> bool:
        return not self.labels and not np.any(self.known % 1)


def read_column(table: Table, index: int, numeric: bool, notices: list[str]) -> Column:
    """Numbers if they must be (`numeric`) or mostly are; otherwise labels."""
    values = _plain_numbers(table, index, notices)
    if values is None:
        values = _spelled_numbers(table, index, numeric, notices)
    if values is None:
        return read_labels(table, index, (), notices)
    if (huge := np.flatnonzero(np.abs(values) > MAX_MAGNITUDE)).size:
        raise InputError(
            f"{table.place(huge[0], index)}: {quoted(table.cells(index)[huge[0]])} is infinite or beyond "
            f"{MAX_MAGNITUDE:g}. Correct the cell, or empty it."
        )
    return Column(values)


def read_labels(table: Table, index: int, choices: Sequence[str], notices: list[str]) -> Column:
    """The `choices` and then any other labels, in an order that does not depend on that of the rows."""
    cells = table.cells(index)
    counts = Counter(cells)
    spellings = _spellings(counts, choices, "smiles" in fold(table.names[index]))
    if merged := [cell for cell, label in spellings.items() if tidy(cell) != tidy(label)]:
        notices.append(
            f"In {quoted(table.names[index])}, read {listed(merged[:5])} as "
            f"{listed(spellings[cell] for cell in merged[:5])}. To keep labels apart, list both as choices."
        )
    _notice_gaps(table.names[index], {cell: counts[cell] for cell in counts.keys() - spellings}, notices)
    labels = (*choices, *sorted(set(spellings.values()) - set(choices)))
    codes = {label: float(code) for code, label in enumerate(labels)}
    meanings = {cell: codes[spellings[cell]] if cell in spellings else math.nan for cell in counts}
    return Column(_looked_up(cells, meanings), labels)


def _plain_numbers(table: Table, index: int, notices: list[str]) -> NDArray[np.float64] | None:
    """The fast way, for a column that `float` reads rightly."""
    text = table.packed[index]
    if "_" in text or ("," in table.marks and "." in text):
        return None
    commas = table.marks == {","} and "," in text
    cells = text.replace(",", ".").split("\0") if commas else table.cells(index)
    try:
        values = np.fromiter(map(float, map(_USUAL_GAPS.get, cells, cells)), float, len(cells))
    except ValueError:
        return None
    if commas:
        notices.append(_mark_notice(","))
    _notice_gaps(table.names[index], Counter(cells[row] for row in np.flatnonzero(np.isnan(values))), notices)
    return values


def _spelled_numbers(
    table: Table, index: int, numeric: bool, notices: list[str]
) -> NDArray[np.float64] | None:
    cells = table.cells(index)
    counts = Counter(cells)
    gaps = {cell: count for cell, count in counts.items() if is_gap(cell)}
    numbers = _in_one_unit(counts, numeric)
    strays = [cell for cell in counts if cell not in gaps and cell not in numbers]
    if (
        strays
        and not numeric
        and sum(map(counts.__getitem__, strays)) > sum(map(counts.__getitem__, numbers))
    ):
        return None
    if strays:
        like = f" like {quoted(next(iter(numbers)))}" if numbers else ""
        otherwise = "" if numeric else "; or, in a problem file, ignore the column or list its choices"
        raise InputError(
            f"{table.place(cells.index(strays[0]), index)}: {quoted(strays[0])} is not a number{like}. "
            f"Correct the cell or empty it{otherwise}."
        )
    name = table.names[index]
    _notice_gaps(name, gaps, notices)
    if unit := next((number.unit for number in numbers.values()), ""):
        notices.append(f"Read {quoted(name)} as numbers in the unit {quoted(unit)}.")
    return _looked_up(cells, _settled(table, index, numbers, notices) | dict.fromkeys(gaps, math.nan))


def _in_one_unit(counts: Mapping[str, int], numeric: bool) -> dict[str, Spelled]:
    """The cells that are numbers in the commonest unit. The likes of 3a number compounds instead."""
    numbers = {cell: number for cell in counts if (number := spell(cell))}
    units: Counter[str] = Counter()
    for cell, number in numbers.items():
        units[number.unit] += counts[cell]
    unit = max(units, key=units.__getitem__, default="")
    chosen = {cell: number for cell, number in numbers.items() if number.unit == unit}
    return chosen if numeric or not all(_CODE.fullmatch(tidy(cell)) for cell in chosen) else {}


def _settled(
    table: Table, index: int, numbers: Mapping[str, Spelled], notices: list[str]
) -> dict[str, float]:
    """Each cell's value. The column, or else the table, shows what 1,234 and 1.234 mean."""
    marks = proven_marks(numbers.values()) or table.marks
    values = {}
    said = set()
    for cell, number in numbers.items():
        possible = set(number.readings)
        if number.ambiguous:
            possible = set(marks or ("." if "." in cell else possible))
        if number.ambiguous and len(possible) > 1:
            low, high = sorted(number.readings.values(), key=abs)
            raise InputError(
                f"{table.place(table.cells(index).index(cell), index)}: {quoted(cell)} could be {low:g} or "
                f"{high:g}. Use one decimal mark throughout, and no thousands separator."
            )
        mark = max(possible)
        values[cell] = number.readings[mark]
        if "," in cell or (mark == "," and "." in cell):
            said.add(_mark_notice(mark))
    notices.extend(sorted(said))
    return values


def _mark_notice(mark: str) -> str:
    if mark == ",":
        return "Read numbers with a decimal comma: 1,5 is one and a half, and 1.500 is fifteen hundred."
    return "Read commas within numbers as thousands separators: 1,500 is fifteen hundred."


def _spellings(counts: Counter[str], choices: Sequence[str], smiles: bool) -> dict[str, str]:
    """The label of each cell that has one: the choice that it resembles, or its commonest spelling."""

    def likeness(label: str) -> str:
        # Case tells benzene, c1ccccc1, from cyclohexane. Spreadsheets turn the label 1 into 1.0.
        return label if smiles or _RING.search(label) else re.sub(r"^(\d+)\.0$|\.$", r"\1", fold(label))

    exact = {tidy(choice): choice for choice in choices}
    usual = {likeness(label): choice for label, choice in reversed(exact.items())}
    spellings = {}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], cell)):
        label = tidy(cell)
        if label in exact:
            spellings[cell] = exact[label]
        elif not _LABEL_GAP.fullmatch(label):
            spellings[cell] = usual.setdefault(likeness(label), label)
    return spellings


def _notice_gaps(name: str, gaps: Mapping[str, int], notices: list[str]) -> None:
    words = {
        cell: count for cell, count in gaps.items() if fold(cell) not in ("", "pending", "failed", "nan")
    }
    if words:
        cells = counted(sum(words.values()), "cell")
        notices.append(f"In {quoted(name)}, read {listed(sorted(words)[:5])} as having no value ({cells}).")


def _looked_up(cells: list[str], meanings: Mapping[str, float]) -> NDArray[np.float64]:
    return np.fromiter(map(meanings.__getitem__, cells), float, len(cells))
