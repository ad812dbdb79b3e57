"""A table of cells, and cutting one out of the rows of a file."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress, islice

import numpy as np
from numpy.typing import NDArray

from cbo_cli.logs.spelling import FAILED, PENDING, is_gap, proven_marks, spell
from cbo_cli.logs.text import counted, fold, quoted, tidy
from core.errors import InputError

# MERGED Labelled rows that describe the columns and are no measurement: summaries, bounds, steps and units.
# MERGED
# MERGED Each function takes a table's packed columns, and gives such rows by position, with their labels.


# A label stands in one of this many first columns. That of a bound may also stand in the last.
_LABEL_COLUMNS = 2
_SUMMARY = re.compile(
    r"\0 *((?i:(?:grand |sub)?totals?)|Sum|SUM|Mean|MEAN|Average|AVERAGE|Avg|Median|StDev):? *(?=\0)"
)
_BOUND = re.compile(
    r"\0 *(units?|start|stop|end|from|to|step(?:[ _]?size)?|increment|resolution|default|[lu]b"
    r"|(?:min(?:imum)?|max(?:imum)?|low(?:er)?|high|upper)(?:[ _]?(?:bound|limit|value)s?)?)[.:]? *(?=\0)",
    re.IGNORECASE,
)
# Words that also name a baseline or a control: these even side by side, and those when alone.
_CONTROLS = {"low", "high", "default"}
_RUN_NAMES = _CONTROLS | {"start", "stop", "end"}


def summary_rows(packed: Sequence[str]) -> dict[int, str]:
    """Rows headed Total or Mean, under at least two others."""
    labelled = (_labelled_once(_SUMMARY, text) for text in packed[:_LABEL_COLUMNS])
    return {row: label for rows in labelled for row, label in rows.items() if row > 1}


def bound_rows(packed: Sequence[str], names: Sequence[str], variables: Collection[str]) -> dict[int, str]:
    """Rows headed min, max, start, stop, step and the like, in a column that is none of the `variables`.

    A run can be called "max" too, so it takes two of three signs: such rows stand together, the rest of the
    column has no words, and they leave blank a column that the other rows fill.
    """
    kept = set(map(fold, variables))
    found: dict[int, str] = {}
    columns = list(zip(names, packed, strict=True))
    for name, text in columns[:_LABEL_COLUMNS] + columns[_LABEL_COLUMNS:][-1:]:
        if fold(name) in kept or not (labels := _labelled_once(_BOUND, text)):
            continue
        others = {cell for row, cell in enumerate(text.split("\0")) if row not in labels}
        wordless = all(map(_is_wordless, others)) and bool(others or not name)
        for block in _blocks(sorted(labels)):
            words = {labels[row].casefold() for row in block}
            if len(block) == 1 and words <= _RUN_NAMES:
                continue
            together = len(block) > 1 and not words <= _CONTROLS
            if together + wordless + _leave_a_column_blank(packed, block) >= 2:
                found |= {row: labels[row] for row in block}
    return found


def bounds_above_header(rows: Sequence[Sequence[str]]) -> set[int]:
    """Among a file's first rows, those of a label such as min and numbers that stand over a row of words."""
    found: set[int] = set()
    over_words = False
    for at, cells in reversed(list(enumerate(rows))):
        if not any(map(spell, cells)):
            over_words = True
        elif over_words and _BOUND.match(f"\0{cells[0]}\0"):
            found.add(at)
        else:
            over_words = False
    return found


def _labelled_once(pattern: re.Pattern[str], text: str) -> dict[int, str]:
    """A word that recurs in its column is a label of runs instead."""
    matches = list(pattern.finditer(f"\0{text}\0"))
    counts = Counter(match[1].casefold() for match in matches)
    return {
        text.count("\0", 0, match.start()): match[1] for match in matches if counts[match[1].casefold()] == 1
    }


def _is_wordless(cell: str) -> bool:
    """True for a blank, a number, a date or an id such as R12."""
    return any(map(str.isdigit, cell)) or not tidy(cell)


def _blocks(rows: list[int]) -> list[list[int]]:
    blocks: list[list[int]] = []
    for row in rows:
        if not blocks or blocks[-1][-1] != row - 1:
            blocks.append([])
        blocks[-1].append(row)
    return blocks


def _leave_a_column_blank(packed: Sequence[str], block: list[int]) -> bool:
    for text in packed:
        cells = text.split("\0")
        if not any(cells[row].strip() for row in block):
            filled = sum(map(bool, map(str.strip, cells)))
            if 2 * filled > len(cells) - len(block):
                return True
    return False


# MERGED Finding the column names among titles, group names and rows of units.


# How many rows, blank ones apart, are searched for the header.
HEAD_ROWS = 100

Cells = Sequence[str]


def count_names(cells: Cells, wanted: Collection[str]) -> int:
    return len(set(map(fold, cells)) & set(map(fold, wanted)))


def find_header(rows: Sequence[Cells], wanted: Collection[str]) -> int:
    """The fullest of the rows that hold most of the `wanted` names, else of those above the numbers."""
    bounds = bounds_above_header(rows)
    widths = [1 if at in bounds else _width(cells) for at, cells in enumerate(rows)]
    widest = max(widths)
    above = next(
        (at for at, cells in enumerate(rows) if 2 * widths[at] > widest and any(map(spell, cells))), len(rows)
    )
    # The first row with numbers may itself be the header, as variables can be named by numbers.
    matches = [count_names(cells, wanted) for cells in rows]
    if any(matches):
        return max(range(len(rows)), key=lambda at: (matches[at], at <= above, widths[at]))
    best = max(range(above), key=widths.__getitem__, default=0)
    return best if 2 * widths[best] > widest else above


def count_subheaders(rows: Sequence[Cells]) -> int:
    """How many of the rows under the header, at most two, hold words where the rest hold numbers."""
    for at, cells in enumerate(rows[:2]):
        if not _is_subheader(cells, rows[at + 1 : at + 21]):
            return at
    return len(rows[:2])


def _is_subheader(cells: Cells, below: Sequence[Cells]) -> bool:
    if any(map(spell, cells)) or {"pending", "failed"} & set(map(fold, cells)):
        return False
    for index, cell in enumerate(cells):
        column = [row[index] for row in below if index < len(row) and not is_gap(row[index])]
        unit = tidy(cell) == "-" or not is_gap(cell)
        if unit and 2 * sum(spell(other) is not None for other in column) > len(column):
            return True
    return False


def _width(cells: Cells) -> int:
    """Filled cells. The first always counts, since an index column has no name."""
    return 1 + sum(bool(tidy(cell)) for cell in cells[1:])


# MERGED A table of cells, and cutting one out of the rows of a file.


MAX_ROWS = 2_000_000
MAX_COLUMNS = 250
MAX_BYTES = 4 * 2**30

# A row's number as the user's editor shows it, and its cells.
Record = tuple[int, list[str]]

_CHUNK_ROWS = 500


@dataclass(frozen=True, eq=False)
class Table:
    """Each column is packed into one string, so that a large log takes no more memory than its file.

    `marks` holds the decimal marks that the table as a whole is known to use. `numbers` holds, by column,
    the cells that came as Python numbers, with NaN for the rest. Their text is empty.
    """

    label: str
    names: tuple[str, ...]
    packed: tuple[str, ...]
    lines: NDArray[np.int64]
    header_line: int = 0
    marks: frozenset[str] = frozenset()
    numbers: Mapping[int, NDArray] = field(default_factory=dict)
    row_word: str = "row"  # what `lines` counts

    def __len__(self) -> int:
        return len(self.lines)

    def texts(self, index: int) -> list[str]:
        return self.packed[index].split("\0") if len(self) else []

    def cells(self, index: int) -> list[str]:
        """The column as a person reads it, for labels and messages."""
        if index not in self.numbers:
            return self.texts(index)
        pairs = zip(self.texts(index), self.numbers[index].tolist(), strict=True)
        return [text if math.isnan(number) else str(number) for text, number in pairs]

    def held(self, index: int) -> NDArray[np.float64]:
        """Those of a column's cells that came as numbers."""
        values = np.asarray(self.numbers.get(index, ()), float)
        return values[~np.isnan(values)]

    def with_held(self, index: int, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """A whole column, given the `values` of its text."""
        if index not in self.numbers:
            return values
        return np.where(np.isnan(values), self.numbers[index].astype(float), values)

    def sample(self, index: int) -> list[str]:
        """Some of a column's filled cells of text, from its start and its end."""
        text = self.packed[index]
        cells = text.split("\0") if len(text) < 2000 else _ends(text)
        return [cell for cell in dict.fromkeys(cells) if not is_gap(cell)]

    def place(self, row: int, index: int) -> str:
        return f"{self.label}, row {self.lines[row]}, column {quoted(self.names[index])}"


def _ends(text: str) -> list[str]:
    return text[:1000].split("\0")[:-1] + text[-1000:].split("\0")[1:]


def check_size(label: str, rows: int, columns: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{label} has more than the limit of {MAX_ROWS:,} rows. Use a sample of them.")
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{label} has {columns:,} columns; the limit is {MAX_COLUMNS}. Remove those not needed."
        )


def cut_table(label: str, records: Iterable[Record], wanted: Collection[str], notices: list[str]) -> Table:
    """The table within a file's rows. `wanted` are names that its header is expected to hold."""
    filled = (record for record in records if "".join(record[1]).strip())
    head = list(islice(filled, HEAD_ROWS))
    if not head:
        return Table(label, (), (), np.empty(0, np.int64))
    check_size(label, 0, max(_extent(cells) for _, cells in head))
    rows = [cells for _, cells in head]
    at = find_header(rows, wanted)
    start = at + 1 + count_subheaders(rows[at + 1 :])
    header_line, header = head[at]
    if at:
        notices.append(
            f"Took row {header_line} as the header, and passed over {counted(at, 'row')} above it."
        )
    for line, cells in head[at + 1 : start]:
        notices.append(
            f"Passed over row {line} as a second header: {quoted(', '.join(filter(None, cells)))}."
        )
    header = header[: max(MAX_COLUMNS, _extent(header))]
    table = pack(label, header, _data_rows(label, header, chain(head[start:], filled), notices))
    return replace(_without_asides(table, wanted, notices), header_line=header_line)


def pack(label: str, header: list[str], records: Iterable[Record]) -> Table:
    """A table of rows that all have one cell for each name in `header`."""
    lines: list[int] = []
    parts: list[list[str]] = [[] for _ in header]
    stream = iter(records)
    while chunk := list(islice(stream, _CHUNK_ROWS)):
        lines.extend(line for line, _ in chunk)
        check_size(label, len(lines), len(header))
        for column, cells in zip(parts, zip(*(cells for _, cells in chunk), strict=True), strict=True):
            column.append("\0".join(cells))
    packed = tuple("\0".join(parts.pop(0)) for _ in header)
    return Table(label, tuple(map(tidy, header)), packed, np.array(lines, np.int64))


def with_marks(table: Table, semicolons: bool = False) -> Table:
    """The table with the decimal marks that its columns prove. Failing proof, semicolons imply the comma."""
    marks: frozenset[str] = frozenset()
    commas = False
    for index in range(len(table.names)):
        cells = table.sample(index)
        numbers = list(map(spell, cells))
        if 2 * numbers.count(None) < len(numbers):
            marks |= proven_marks(numbers)
            commas |= any("," in cell for cell in cells)
    return replace(table, marks=marks or frozenset("," if semicolons and commas else ""))


def _extent(cells: list[str]) -> int:
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)


def _data_rows(
    label: str, header: list[str], records: Iterable[Record], notices: list[str]
) -> Iterator[Record]:
    """Rows of the header's width, without remarks and repeats of the header."""
    width, named = len(header), _extent(header)
    remarks, short = [], []
    for line, cells in records:
        if cells == header or (not any(cells[1:2]) and _is_remark(cells, named)):
            remarks.append(line)
            continue
        if len(cells) != width:
            if _extent(cells) > width:
                raise InputError(
                    f"{label}, row {line}: {_extent(cells)} cells under {width} column names. Name every "
                    "column, and put quotes around cells that hold the separator, such as decimal commas."
                )
            if len(cells) < named:
                short.append(line)
            cells = (cells + [""] * width)[:width]
        yield line, cells
    if remarks:
        notices.append(
            f"Passed over {counted(len(remarks), 'remark or repeated header')}, from row {remarks[0]}."
        )
    if short:
        notices.append(
            f"Read the missing last cells of {counted(len(short), 'row')} as blank, from row {short[0]}."
        )


def _is_remark(cells: list[str], width: int) -> bool:
    first = tidy(cells[0])
    if _extent(cells) > 1 or (first and is_gap(first)) or spell(first):
        return False
    # A short label alone in its row is an experiment still to be run.
    prose = len(cells) == 1 or first.count(" ") > 2
    return not first or first.startswith(("#", "```")) or (prose and width > 2)


def _without_asides(table: Table, wanted: Collection[str], notices: list[str]) -> Table:
    summaries = summary_rows(table.packed)
    for row, label in summaries.items():
        notices.append(f"Passed over row {table.lines[row]}, {label!r}, as a summary of other rows.")
    table = _without(table, summaries)
    if bounds := bound_rows(table.packed, table.names, wanted):
        places = ", ".join(f"row {table.lines[row]} ({label!r})" for row, label in bounds.items())
        notices.append(
            f"Passed over {places} as describing the columns. To use such bounds as ranges, give them with "
            "--knob NAME=LOW:HIGH or in a problem file."
        )
    return _without(table, bounds)


def _without(table: Table, rows: Collection[int]) -> Table:
    if not rows:
        return table
    keep = ~np.isin(np.arange(len(table)), list(rows))
    packed = tuple("\0".join(compress(text.split("\0"), keep)) for text in table.packed)
    return replace(table, packed=packed, lines=table.lines[keep])


# MERGED A row of totals that only its numbers give away, since it has no formulas and no label
# MERGED that cbo knows.


_FEWEST_TERMS = 4
# Totals belong to sheets that are kept by hand. A longer log is spared the search.
_MOST_ROWS = 5000
# Totals may have been rounded for display.
_TOLERANCE = 1e-3


def without_totals(table: Table, notices: list[str]) -> Table:
    """Leave out a row whose every number is the sum or mean of those above it, and whose sums stand out."""
    if not _FEWEST_TERMS < len(table) <= _MOST_ROWS:
        return table
    mark = max(table.marks, default=".")
    texts = [table.texts(index) for index in range(len(table.names))]
    values = np.array([[_value(cell, mark) for cell in cells] for cells in texts])
    sizes = np.nan_to_num(np.abs(values))
    second, first = np.sort(sizes)[:, -2:].T
    for row in sorted(set(sizes.argmax(1)[first / 2 > second].tolist())):
        is_run = any(fold(cells[row]) in (fold(PENDING), fold(FAILED)) for cells in texts)
        if not is_run and _sums_up(values[:, :row], values[:, row]):
            notices.append(
                f"Passed over row {table.lines[row]}, whose numbers are the totals of those above."
            )
            keep = np.arange(len(table)) != row
            packed = tuple("\0".join(compress(cells, keep)) for cells in texts)
            return replace(table, packed=packed, lines=table.lines[keep])
    return table


def _sums_up(above: np.ndarray, row: np.ndarray) -> bool:
    """`above` has a line for each column."""
    filled = ~np.isnan(row)
    above, row = above[filled], row[filled]
    totals, counts = np.nansum(above, 1), (~np.isnan(above)).sum(1)
    sums = np.isclose(row, totals, rtol=_TOLERANCE, atol=0)
    means = np.isclose(row * counts, totals, rtol=_TOLERANCE, atol=0)
    telling = (
        sums & (counts >= _FEWEST_TERMS) & (np.abs(row) / 2 > np.nan_to_num(np.abs(above)).max(1, initial=0))
    )
    return bool(telling.any() and (sums | means).all())


def _value(cell: str, mark: str) -> float:
    try:
        value = float(cell) if mark == "." else None
    except ValueError:
        value = None
    if value is None:
        number = spell(cell) if any(map(str.isdigit, cell)) else None
        value = number.readings.get(mark, max(number.readings.values())) if number else math.nan
    return value if abs(value) < 1e300 / _MOST_ROWS else math.nan
