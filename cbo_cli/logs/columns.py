"""Reading one column of a table as numbers, as labels, or as yes and no.

A gap is a cell that has no value: a blank, or a word such as NA.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from cbo_cli.logs.spelling import (
    FAILED,
    PENDING,
    SPREADSHEET_ERROR,
    Censored,
    Spelled,
    censored,
    is_gap,
    proven_marks,
    spell,
)
from cbo_cli.logs.tables.table import Table
from cbo_cli.logs.text import counted, fold, listed, quoted, tidy
from core.errors import InputError
from core.history import with_limits

# Fewer words mean a gap than among numbers: "none" can be an additive, and "Na" a metal.
_LABEL_GAP = re.compile(rf"|NA|NaN|nan|{PENDING}|(?i:#?n/a|{SPREADSHEET_ERROR})")
_SMILES_RING = re.compile(r"[cC]([0-9]).*[A-Za-z)]\1")

# Beyond this, squares overflow.
MAX_MAGNITUDE = 1e150

_USUAL_GAPS = dict.fromkeys(("", PENDING, FAILED, "NA"), "nan")
_PLUS_MINUS = re.compile(r"±|\+/-")
_COMPOUND_CODE = re.compile(r"[0-9]+[A-Za-z]")

# These include what Excel and LibreOffice write for TRUE and FALSE in other languages.
_YES = "true t yes y pass success on ja oui sí sim wahr vrai verdadero verdadeiro vero waar prawda истина"
_NO = "false f no n failure off nein nee non não falsch faux falso onwaar fałsz ложь"
_TRUTHS = dict.fromkeys(_YES.split(), 1.0) | dict.fromkeys(_NO.split(), 0.0)


@dataclass(frozen=True, eq=False)
class Column:
    """A column's values: numbers, or indices into `labels` if it has any. NaN marks a missing value.

    `sides` and `errors` are as in a `History`.
    """

    values: NDArray[np.float64]
    labels: tuple[str, ...] = ()
    sides: NDArray[np.int8] | None = None
    errors: NDArray[np.float64] | None = None

    @property
    def censored(self) -> bool:
        """Whether some values are only limits, beyond which an instrument does not measure."""
        return self.sides is not None

    @property
    def exact(self) -> NDArray[np.float64]:
        """The values, with NaN for the censored ones."""
        return self.values if self.sides is None else np.where(self.sides == 0, self.values, np.nan)

    def single_valued(self, rows: NDArray[np.bool_] | bool = True) -> bool:
        """Whether all values in `rows`, which must hold one, are the same. <5 is not the same as 5."""
        rows = rows & ~np.isnan(self.values)
        return np.ptp(self.values[rows]) == 0 and (
            self.sides is None or np.ptp(np.sign(self.sides[rows])) == 0
        )

    def relabelled(self, labels: tuple[str, ...]) -> "Column":
        """Return the column with its values as indices into other `labels`. Numbers stay as they are."""
        if not self.labels:
            return self
        codes = {label: code for code, label in enumerate(labels)}
        recoded = np.array([*(codes.get(label, math.nan) for label in self.labels), math.nan])
        return Column(recoded[np.nan_to_num(self.values, nan=-1).astype(int)], labels)

    @property
    def known(self) -> NDArray[np.float64]:
        """The values that are not missing."""
        return self.values[~np.isnan(self.values)]

    @property
    def whole(self) -> bool:
        """Whether the column is numeric and holds only whole numbers."""
        return not self.labels and not np.any(self.known % 1)


class _ColumnNotice(str):
    """A notice about one column, which keeps its parts so that `merge_notices` can combine it with others."""

    parts: tuple[str, str]
    column: str
    cells: int

    def __new__(cls, before: str, column: str, after: str, cells: int = 0) -> "_ColumnNotice":
        notice = super().__new__(cls, _sentence((before, after), [column], cells))
        notice.parts, notice.column, notice.cells = (before, after), column, cells
        return notice


def merge_notices(notices: Iterable[str]) -> list[str]:
    """Combine the notices that say the same of several columns, in the order of their first appearance."""
    groups: dict[str | tuple[str, str], list[_ColumnNotice]] = {}
    for notice in notices:
        if isinstance(notice, _ColumnNotice):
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


def read_column(
    table: Table, index: int, numeric: bool, notices: list[str], measured: bool = False
) -> Column:
    """Read a column as numbers if `numeric` demands it or most cells are numbers, and else as labels.

    Only a `measured` column may hold censored values, such as <0.05.
    """
    values, limits = _plain_numbers(table, index, measured, notices), {}
    if values is None:
        limits = {cell: limit for cell in set(table.texts(index)) if measured and (limit := censored(cell))}
        values = _spelled_numbers(table, index, numeric, limits, notices)
    if values is None:
        return read_labels(table, index, (), notices)
    _check_grouping(table, index)
    values = table.with_held(index, values)
    if (huge := np.flatnonzero(np.abs(values) > MAX_MAGNITUDE)).size:
        raise InputError(
            f"{table.place(huge[0], index)}: {quoted(table.cells(index)[huge[0]])} is infinite or beyond "
            f"{MAX_MAGNITUDE:g}. Correct the cell, or empty it."
        )
    return _censored_column(table, index, values, limits, notices) if limits else Column(values)


def _censored_column(
    table: Table, index: int, values: NDArray[np.float64], limits: Mapping[str, Censored], notices: list[str]
) -> Column:
    """Mark the censored cells, where `values` holds the stated limit or else NaN, and give each a limit."""
    cells = table.texts(index)
    sides = np.array([limits[cell].side if cell in limits else 0 for cell in cells], np.int8)
    values, rows = with_limits(values, sides), np.flatnonzero(sides).tolist()
    read = {tidy(cells[row]): row for row in rows}
    examples = ", ".join(
        f"{quoted(cell)} as at {'most' if sides[row] < 0 else 'least'} {values[row]:g}"
        for cell, row in list(read.items())[:5]
    )
    notices.append(
        f"In {quoted(table.names[index])}, took {counted(len(rows), 'cell')} for measurements beyond the "
        f"limits of detection, and read {examples}."
        + " Where that means not determined, write NA."
        * any(map(is_gap, read))
    )
    return Column(values, sides=sides)


def read_errors(table: Table, index: int, variable: int | None, notices: list[str]) -> NDArray[np.float64]:
    """Read a column that holds the standard errors of the column `variable`. A gap gives 0."""
    packed = (*table.packed[:index], _PLUS_MINUS.sub("", table.packed[index]), *table.packed[index + 1 :])
    errors = read_column(replace(table, packed=packed), index, True, notices).values
    if (negative := np.flatnonzero(errors < 0)).size:
        raise InputError(
            f"{table.place(negative[0], index)}: a standard error cannot be negative, but this is "
            f"{errors[negative[0]]:g}. Correct the cell, or empty it."
        )
    if variable is not None and (unit := _unit(replace(table, packed=packed), index)):
        own = _unit(table, variable)
        if unit != own and (own or unit not in re.split(r"[\s_,()\[\]]+|(%)", table.names[variable])):
            raise InputError(
                f"{table.place(int(np.argmax(errors >= 0)), index)}: the error is in {quoted(unit)}, but "
                f"{quoted(table.names[variable])} is not. Give it in the unit of that column."
            )
    return np.nan_to_num(errors)


def _unit(table: Table, index: int) -> str:
    return next((number.unit for cell in table.sample(index) if (number := spell(cell))), "")


def _check_grouping(table: Table, index: int) -> None:
    """Refuse a column such as 975, 1.100, 1.225, if nothing in the table shows its point to be decimal."""
    if table.marks or "." not in table.packed[index]:
        return
    cells = table.texts(index)
    numbers = {cell: number for cell in dict.fromkeys(cells) if (number := spell(cell))}
    pointed = [cell for cell, number in numbers.items() if number.ambiguous]
    if not pointed or proven_marks(numbers.values()):
        return
    whole = {abs(number.readings["."]): cell for cell, number in numbers.items() if not number.ambiguous}
    if 100 <= max(whole, default=0) < 1000:
        low, high = sorted(numbers[pointed[0]].readings.values(), key=abs)
        raise InputError(
            f"{table.place(cells.index(pointed[0]), index)}: beside {quoted(whole[max(whole)])}, "
            f"{quoted(pointed[0])} could be {high:g} or {low:g}. Remove the thousands separators from the "
            "column, or if the point is decimal, add a 0 after its last digit."
        )


def _plain_numbers(
    table: Table, index: int, measured: bool, notices: list[str]
) -> NDArray[np.float64] | None:
    """Parse a column quickly with `float`. Return None if that would fail on a cell, or misread one."""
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
        gaps = [cell for cell in worded if is_gap(cell) and not (measured and censored(cell))]
        values = _floats(cells, dict.fromkeys(gaps, "nan"))
    if values is None:
        return None
    if commas:
        notices.append(_mark_notice(","))
    _notice_gaps(table.names[index], Counter(cells[row] for row in np.flatnonzero(np.isnan(values))), notices)
    return values


def _sampled_marks(table: Table, index: int) -> frozenset[str]:
    return proven_marks(map(spell, table.sample(index)))


def _floats(cells: list[str], gaps: Mapping[str, str]) -> NDArray[np.float64] | None:
    try:
        return np.fromiter(map(float, map(gaps.get, cells, cells)), float, len(cells))
    except ValueError:
        return None


def _spelled_numbers(
    table: Table, index: int, numeric: bool, limits: Mapping[str, Censored], notices: list[str]
) -> NDArray[np.float64] | None:
    """Parse numbers that have units or separators. Return None if the column mostly holds labels.

    A cell among `limits` gives the limit that it states, or else NaN.
    """
    cells = table.texts(index)
    counts = Counter(cells)
    held = table.held(index).size
    gaps = {cell: count for cell, count in counts.items() if is_gap(cell) and cell not in limits}
    numbers = _in_one_unit(counts, numeric, held)
    unit = next((number.unit for number in numbers.values()), "")
    stated = {cell: limit for cell, (_, limit) in limits.items() if limit}
    if numbers or held or numeric:  # Otherwise they name classes, as in <5, 5-10 and >10.
        numbers |= {cell: limit for cell, limit in stated.items() if limit.unit in ("", unit) or not numbers}
    blanks = {*gaps, *(limits.keys() - stated.keys())}
    strays = [cell for cell in counts if cell not in blanks and cell not in numbers]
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
    _notice_gaps(name, gaps, notices)
    if unit:
        notices.append(_ColumnNotice("Read ", name, f" as numbers in the unit {quoted(unit)}"))
    return looked_up(
        cells, _resolved_values(table, index, numbers, notices) | dict.fromkeys(blanks, math.nan)
    )


def _in_one_unit(counts: Mapping[str, int], numeric: bool, held: int) -> dict[str, Spelled]:
    """Return the cells that are numbers in the column's commonest unit.

    If `held` cells came as Python numbers, only text without a unit counts. A column of nothing but the likes
    of 3a holds compound numbers, which are labels, unless it has to be `numeric`.
    """
    numbers = {cell: number for cell in counts if (number := spell(cell))}
    units: Counter[str] = Counter()
    for cell, number in numbers.items():
        units[number.unit] += counts[cell]
    unit = "" if held else max(units, key=units.__getitem__, default="")
    chosen = {cell: number for cell, number in numbers.items() if number.unit == unit}
    return chosen if numeric or not all(_COMPOUND_CODE.fullmatch(tidy(cell)) for cell in chosen) else {}


def _resolved_values(
    table: Table, index: int, numbers: Mapping[str, Spelled], notices: list[str]
) -> dict[str, float]:
    """Return each cell's value. The rest of the column, or else of the table, shows what 1,234 means."""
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
    """Return the decimal marks that could apply to an ambiguous number that contains `sign`.

    `column` and `table` are the marks proven there. `sign` is taken for a thousands separator only if the
    other mark is proven, and `sign` is nowhere proven to be a decimal mark.
    """
    if column == {sign}:
        return column
    return column | table or frozenset({".", sign})


def _mark_notice(mark: str) -> str:
    if mark == ",":
        return "Read numbers with a decimal comma: 1,5 is one and a half, and 1.500 is fifteen hundred."
    return "Read commas within numbers as thousands separators: 1,500 is fifteen hundred."


def read_labels(table: Table, index: int, choices: Sequence[str], notices: list[str]) -> Column:
    """Read a column as labels: the `choices` first, and then any others in sorted order."""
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
    return Column(looked_up(cells, meanings), labels)


def read_known_labels(
    table: Table, index: int, choices: Sequence[str], known: Sequence[str], notices: list[str]
) -> Column:
    """Read labels as `read_labels` does, but spell those among `known` as they are spelled there."""
    column = read_labels(table, index, tuple(dict.fromkeys((*choices, *known))), notices)
    found = {column.labels[int(code)] for code in np.unique(column.known)}
    return column.relabelled((*choices, *sorted(found - set(choices))))


def mostly_words(table: Table, index: int) -> bool:
    """Whether most of a column's values are neither numbers nor limits of detection."""
    counts = {cell: count for cell, count in Counter(table.texts(index)).items() if not is_gap(cell)}
    words = sum(count for cell, count in counts.items() if not (spell(cell) or censored(cell)))
    return 2 * words > sum(counts.values()) + table.held(index).size


def _spellings(counts: Counter[str], choices: Sequence[str], smiles: bool) -> dict[str, str]:
    """Map each cell that is no gap to its label.

    Cells that differ only in case, spacing or a final period share a label: the matching choice if there is
    one, or else their commonest spelling.
    """

    def likeness(label: str) -> str:
        # In SMILES, only case tells benzene from cyclohexane. Spreadsheets turn the label 1 into 1.0.
        return (
            label if smiles or _SMILES_RING.search(label) else re.sub(r"^(\d+)\.0$|\.$", r"\1", fold(label))
        )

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


def truth_of(cell: str) -> float | None:
    """Return 1 for a word that means yes, 0 for one that means no, and None for any other."""
    return _TRUTHS.get(fold(cell))


def read_truths(table: Table, index: int, notices: list[str]) -> Column | None:
    """Read a yes-or-no column as 1 and 0.

    Return None unless it has such words, and otherwise only 0, 1 and gaps. "fail" is 0 in a column that has
    "pass". Elsewhere it marks a failed run, as FAILED does everywhere.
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
    _notice_gaps(name, {cell: counts[cell] for cell in counts if math.isnan(meanings[cell])}, notices)
    sides = {bit: sorted(cell for cell in words if words[cell] == bit) for bit in (1, 0)}
    said = " and ".join(f"{listed(side)} as {bit}" for bit, side in sides.items() if side)
    notices.append(_ColumnNotice("In ", name, f", read {said}"))
    return Column(table.with_held(index, looked_up(cells, meanings)))


def _bit(cell: str) -> float | None:
    number = spell(cell)
    values = set(number.readings.values()) if number and not number.unit else set()
    return values.pop() if values in ({0}, {1}) else None


def _notice_gaps(name: str, gaps: Mapping[str, int], notices: list[str]) -> None:
    """Tell the user which words, beyond the standard ones, were read as missing values."""
    words = {
        cell: count for cell, count in gaps.items() if fold(cell) not in ("", "pending", "failed", "nan")
    }
    if words:
        said = f", read {listed(sorted(words)[:5])} as having no value"
        notices.append(_ColumnNotice("In ", name, said, sum(words.values())))


def looked_up(cells: list[str], meanings: Mapping[str, float]) -> NDArray[np.float64]:
    """Return the value that `meanings` gives to each cell."""
    return np.fromiter(map(meanings.__getitem__, cells), float, len(cells))
