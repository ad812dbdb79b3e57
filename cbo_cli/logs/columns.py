"""A column once it has been read, and what reading numbers and reading labels share."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cbo_cli.logs.spelling import FAILED, PENDING, SPREADSHEET_ERROR, Spelled, is_gap, proven_marks, spell
from cbo_cli.logs.tables.table import Table
from cbo_cli.logs.text import counted, fold, listed, quoted, tidy
from core.errors import InputError

# MERGED Notices that hold for several columns alike, said once.


class ColumnNotice(str):
    """A sentence about one column, which keeps its parts so that it can be merged with its like."""

    parts: tuple[str, str]
    column: str
    cells: int

    def __new__(cls, before: str, column: str, after: str, cells: int = 0) -> "ColumnNotice":
        notice = super().__new__(cls, _sentence((before, after), [column], cells))
        notice.parts, notice.column, notice.cells = (before, after), column, cells
        return notice


def merged(notices: Iterable[str]) -> list[str]:
    """In the order in which each was first said."""
    groups: dict[str | tuple[str, str], list[ColumnNotice]] = {}
    for notice in notices:
        if isinstance(notice, ColumnNotice):
            groups.setdefault(notice.parts, []).append(notice)
        else:
            groups.setdefault(notice, [])
    return [
        key
        if isinstance(key, str)
        else _sentence(key, [n.column for n in alike], sum(n.cells for n in alike))
        for key, alike in groups.items()
    ]


def _sentence(parts: tuple[str, str], columns: Iterable[str], cells: int) -> str:
    count = f" ({counted(cells, 'cell')})" if cells else ""
    return f"{parts[0]}{listed(columns)}{parts[1]}{count}."


# MERGED A column once it has been read, and what reading numbers and reading labels share.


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


def notice_gaps(name: str, gaps: Mapping[str, int], notices: list[str]) -> None:
    words = {
        cell: count for cell, count in gaps.items() if fold(cell) not in ("", "pending", "failed", "nan")
    }
    if words:
        said = f", read {listed(sorted(words)[:5])} as having no value"
        notices.append(ColumnNotice("In ", name, said, sum(words.values())))


def looked_up(cells: list[str], meanings: Mapping[str, float]) -> NDArray[np.float64]:
    return np.fromiter(map(meanings.__getitem__, cells), float, len(cells))


# MERGED Reading a column of labels, whose spellings may differ in case and spaces.


# Narrower than for numbers: "none" is a fair additive, and "Na" a fair metal.
_LABEL_GAP = re.compile(rf"|NA|NaN|nan|{PENDING}|(?i:#?n/a|{SPREADSHEET_ERROR})")
_RING = re.compile(r"[cC]([0-9]).*[A-Za-z)]\1")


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
    notice_gaps(table.names[index], {cell: counts[cell] for cell in counts.keys() - spellings}, notices)
    labels = (*choices, *sorted(set(spellings.values()) - set(choices)))
    codes = {label: float(code) for code, label in enumerate(labels)}
    meanings = {cell: codes[spellings[cell]] if cell in spellings else math.nan for cell in counts}
    return Column(looked_up(cells, meanings), labels)


def _spellings(counts: Counter[str], choices: Sequence[str], smiles: bool) -> dict[str, str]:
    """The label of each cell that has one: the choice that it resembles, or its commonest spelling."""

    def likeness(label: str) -> str:
        # Case tells benzene, c1ccccc1, from cyclohexane. Spreadsheets turn the label 1 into 1.0.
        return label if smiles or _RING.search(label) else re.sub(r"^(\d+)\.0$|\.$", r"\1", fold(label))

    exact = {tidy(choice): choice for choice in choices}
    usual = {likeness(label): choice for label, choice in reversed(exact.items())}
    spellings = {}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], cell.isupper(), cell)):
        label = tidy(cell)
        if label in exact:
            spellings[cell] = exact[label]
        elif not _LABEL_GAP.fullmatch(label):
            spellings[cell] = usual.setdefault(likeness(label), label)
    return spellings


# MERGED Reading a column as numbers, or finding that it holds labels.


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


# MERGED Reading a result that is yes or no as 1 or 0.


# Among them, what Excel and LibreOffice write for TRUE and FALSE in other languages.
_YES = "true t yes y pass success on ja oui sí sim wahr vrai verdadero verdadeiro vero waar prawda истина"
_NO = "false f no n failure off nein nee non não falsch faux falso onwaar fałsz ложь"
_TRUTHS = dict.fromkeys(_YES.split(), 1.0) | dict.fromkeys(_NO.split(), 0.0)


def truth_of(cell: str) -> float | None:
    """1 or 0 for a word that means yes or no."""
    return _TRUTHS.get(fold(cell))


def read_truths(table: Table, index: int, notices: list[str]) -> Column | None:
    """None unless the column has such words, and otherwise only 0, 1 and gaps.

    "fail" is 0 in a column that has "pass". Elsewhere it marks a failed run, as FAILED does everywhere.
    """
    cells = table.texts(index)
    counts = Counter(cells)
    words: dict[str, float] = {}
    others: dict[str, float] = {}
    for cell in counts:
        if (truth := truth_of(cell)) is not None:
            words[cell] = truth
        elif is_gap(cell):
            others[cell] = math.nan
        elif (bit := _bit(cell)) is not None:
            others[cell] = bit
        else:
            return None
    if not words or not np.isin(table.held(index), (0, 1)).all():
        return None
    if "pass" in map(fold, words):
        words |= {cell: 0.0 for cell in counts if fold(cell) == "fail"}
    meanings = others | words
    name = table.names[index]
    notice_gaps(name, {cell: counts[cell] for cell in counts if math.isnan(meanings[cell])}, notices)
    sides = {bit: sorted(cell for cell in words if words[cell] == bit) for bit in (1, 0)}
    said = " and ".join(f"{listed(side)} as {bit}" for bit, side in sides.items() if side)
    notices.append(ColumnNotice("In ", name, f", read {said}"))
    return Column(table.with_held(index, looked_up(cells, meanings)))


def _bit(cell: str) -> float | None:
    number = spell(cell)
    values = set(number.readings.values()) if number and not number.unit else set()
    return values.pop() if values in ({0}, {1}) else None
