"""A table of cells, and finding one among the rows of a file.

People put more than data in a file: titles, rows of units, remarks, the bounds of each column, unticked
checkboxes and totals. `cut_table` and `without_totals` leave these out, each with a notice.
"""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress, islice, pairwise

import numpy as np
from numpy.typing import NDArray

from cbo_cli.logs.spelling import FAILED, PENDING, is_gap, proven_marks, spell
from cbo_cli.logs.text import counted, fold, quoted, tidy
from core.errors import InputError
from core.messages import Message
from core.problem.parts import MOST_DESCRIPTORS

Cells = Sequence[str]
# A row's number as the user's editor shows it, and its cells.
Record = tuple[int, list[str]]

MAX_ROWS = 2_000_000
MAX_COLUMNS = 250
MAX_LOOKUP_COLUMNS = MOST_DESCRIPTORS + MAX_COLUMNS  # with room for labels, SMILES and notes
MAX_BYTES = 4 * 2**30
# How many rows, blank ones apart, are searched for the header.
HEAD_ROWS = 100
_CHUNK_ROWS = 500

# A row's label is sought in this many leading columns. The label of a bound may also be in the last.
_LABEL_COLUMNS = 2
_SUMMARY = re.compile(
    r"\0 *((?i:(?:grand |sub)?totals?)|Sum|SUM|Mean|MEAN|Average|AVERAGE|Avg|Median|StDev):? *(?=\0)"
)
_BOUND = re.compile(
    r"\0 *(units?|start|stop|end|from|to|step(?:[ _]?size)?|increment|resolution|default|[lu]b"
    r"|(?:min(?:imum)?|max(?:imum)?|low(?:er)?|high|upper)(?:[ _]?(?:bound|limit|value)s?)?)[.:]? *(?=\0)",
    re.IGNORECASE,
)
# These words can name a baseline or control run instead: `_CONTROLS` even in adjacent rows, and
# `_RUN_NAMES` in a row that stands alone.
_CONTROLS = {"low", "high", "default"}
_RUN_NAMES = _CONTROLS | {"start", "stop", "end"}

_SERIAL = re.compile(r"(.*?)(\d{1,9})")
_CHECKBOX = re.compile(r"|true|false", re.IGNORECASE)
# From this many on, rows of only unticked checkboxes are not taken for pending runs with every knob off.
_MANY_UNTICKED = 3

# Only a cell that has a mark, or has the other one twice, can prove it to be the decimal mark.
_MAY_PROVE = {".": re.compile(r"\.|,[^\0]*,"), ",": re.compile(r",|\.[^\0]*\.")}

# A row counts as a total only if it sums at least this many.
_FEWEST_TERMS = 4
# Only sheets that are kept by hand have totals, so a longer log is not searched for them.
_MOST_TOTALLED_ROWS = 5000
# Totals may have been rounded for display.
_TOTAL_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns of text, before any of it is parsed.

    `packed` holds each column as one string, with NUL between its cells, so that a large log takes no more
    memory than its file. `label` names the source in messages, and `lines` gives each row's number there.
    `marks` holds the decimal marks that the table is known to use. `numbers` holds, by column, the cells that
    came as Python numbers, with NaN for the rest; the text of those cells is empty.
    """

    label: str
    names: tuple[str, ...]
    packed: tuple[str, ...]
    lines: NDArray[np.int64]
    header_line: int = 0
    marks: frozenset[str] = frozenset()
    numbers: Mapping[int, NDArray] = field(default_factory=dict)
    row_word: str = "row"  # what `lines` counts
    unticked_lines: tuple[int, ...] = ()  # the rows that were left out for holding only unticked checkboxes

    def __len__(self) -> int:
        return len(self.lines)

    def texts(self, index: int) -> list[str]:
        """Return the text of a column's cells, which is empty where a cell came as a Python number."""
        return self.packed[index].split("\0") if len(self) else []

    def cells(self, index: int) -> list[str]:
        """Return a column's cells as a person reads them, numbers included, for labels and messages."""
        if index not in self.numbers:
            return self.texts(index)
        pairs = zip(self.texts(index), self.numbers[index].tolist(), strict=True)
        return [text if math.isnan(number) else str(number) for text, number in pairs]

    def held(self, index: int) -> NDArray[np.float64]:
        """Return those of a column's cells that came as Python numbers."""
        values = np.asarray(self.numbers.get(index, ()), float)
        return values[~np.isnan(values)]

    def with_held(self, index: int, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Complete `values`, parsed from a column's text, with the cells that came as Python numbers."""
        if index not in self.numbers:
            return values
        return np.where(np.isnan(values), self.numbers[index].astype(float), values)

    def sample(self, index: int) -> list[str]:
        """Return distinct cells from the start and the end of a column's text, without missing values."""
        text = self.packed[index]
        cells = text.split("\0") if len(text) < 2000 else _ends(text)
        return [cell for cell in dict.fromkeys(cells) if not is_gap(cell)]

    def place(self, row: int, index: int) -> str:
        """Describe where a cell is, for an error message."""
        return f"{self.label}, row {self.lines[row]}, column {quoted(self.names[index])}"


def _ends(text: str) -> list[str]:
    return text[:1000].split("\0")[:-1] + text[-1000:].split("\0")[1:]


def check_size(label: str, rows: int, columns: int, widest: int = MAX_COLUMNS) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{label} has more than the limit of {MAX_ROWS:,} rows. Use a sample of them.")
    if columns > widest:
        raise InputError(
            f"{label} has {columns:,} columns; the limit is {widest:,}. Remove those not needed."
        )


def cut_table(
    label: str, records: Iterable[Record], wanted: Collection[str], notices: list[str], lookup: bool = False
) -> Table:
    """Find the header and the data among a file's rows. The header is expected to hold the `wanted` names."""
    widest = MAX_LOOKUP_COLUMNS if lookup else MAX_COLUMNS
    filled = (record for record in records if "".join(record[1]).strip())
    head = list(islice(filled, HEAD_ROWS))
    if not head:
        return Table(label, (), (), np.empty(0, np.int64))
    check_size(label, 0, max(_extent(cells) for _, cells in head), widest)
    rows = [cells[:MAX_COLUMNS] for _, cells in head]
    at = _find_header(rows, wanted)
    start = at + 1 + _count_subheaders(rows[at + 1 :])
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
    table = _pack(label, header, _data_rows(label, header, chain(head[start:], filled), notices))
    table = _without_unticked(_without_labelled_rows(table, wanted, notices), notices)
    return replace(table, header_line=header_line)


def _pack(label: str, header: list[str], records: Iterable[Record]) -> Table:
    """Build a table from rows that each have one cell for each name in `header`."""
    lines: list[int] = []
    parts: list[list[str]] = [[] for _ in header]
    stream = iter(records)
    while chunk := list(islice(stream, _CHUNK_ROWS)):
        lines.extend(line for line, _ in chunk)
        check_size(label, len(lines), 0)
        for column, cells in zip(parts, zip(*(cells for _, cells in chunk), strict=True), strict=True):
            column.append("\0".join(cells))
    packed = tuple("\0".join(parts.pop(0)) for _ in header)
    return Table(label, tuple(map(tidy, header)), packed, np.array(lines, np.int64))


def with_marks(table: Table, semicolons: bool = False) -> Table:
    """Record the decimal marks that the numeric columns prove.

    Without proof, `semicolons` imply the comma.
    """
    marks: frozenset[str] = frozenset()
    commas = False
    for index, text in enumerate(table.packed):
        ends = text if len(text) < 2000 else f"{text[:1000]}\0{text[-1000:]}"
        if ends.isascii() and not any(_MAY_PROVE[mark].search(ends) for mark in _MAY_PROVE.keys() - marks):
            continue
        cells = table.sample(index)
        numbers = list(map(spell, cells))
        if 2 * numbers.count(None) < len(numbers):
            marks |= proven_marks(numbers)
            commas |= any("," in cell for cell in cells)
    return replace(table, marks=marks or frozenset("," if semicolons and commas else ""))


def _extent(cells: list[str]) -> int:
    """Return the number of cells up to the last that is not blank."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)


def _data_rows(
    label: str, header: list[str], records: Iterable[Record], notices: list[str]
) -> Iterator[Record]:
    """Yield the rows at the header's width, leaving out remarks and repeats of the header."""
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


def _without_labelled_rows(table: Table, wanted: Collection[str], notices: list[str]) -> Table:
    """Leave out the rows that are labelled as summaries or as bounds."""
    summaries = _summary_rows(table.packed)
    for row, label in summaries.items():
        notices.append(f"Passed over row {table.lines[row]}, {label!r}, as a summary of other rows.")
    table = _without(table, summaries)
    if bounds := _bound_rows(table.packed, table.names, wanted):
        places = ", ".join(f"row {table.lines[row]} ({label!r})" for row, label in bounds.items())
        notices.append(
            Message(
                f"Passed over {places} as describing the columns.",
                "To use such bounds as ranges, give them with --knob NAME=LOW:HIGH or in a problem file.",
            )
        )
    return _without(table, bounds)


def _without_unticked(table: Table, notices: list[str]) -> Table:
    """Leave out the rows that hold only unticked checkboxes, and perhaps a run number typed in advance.

    A spreadsheet stores FALSE in every checkbox, however far below the data they go.
    """
    if not any("FALSE" in text or "False" in text for text in table.packed):
        return table
    unticked, filled, others = np.zeros(len(table), bool), np.zeros(len(table), bool), 0
    for index, name in enumerate(table.names):
        cells = table.texts(index)
        if all(map(_CHECKBOX.fullmatch, set(cells))):
            unticked |= np.array([cell.casefold() == "false" for cell in cells])
            filled |= np.array([cell.casefold() == "true" for cell in cells])
        elif name and not counts_up(cells):
            filled |= np.array([bool(cell.strip()) for cell in cells])
            others += 1
    rows = np.flatnonzero(unticked & ~filled).tolist()
    if not rows or not others or (others == 1 and len(rows) < _MANY_UNTICKED):
        return table
    lines = tuple(table.lines[rows].tolist())
    notices.append(f"Passed over {counted(len(rows), 'row')} of only unticked boxes, from row {lines[0]}.")
    return replace(_without(table, rows), unticked_lines=lines)


def counts_up(cells: Iterable[str]) -> bool:
    """Whether the filled cells count upwards by one, as R1, R2, R3 do."""
    matches = [_SERIAL.fullmatch(cell) for cell in cells if cell]
    serials = [(match[1], int(match[2])) for match in matches if match]
    return len(serials) == len(matches) > 2 and all(b == (a[0], a[1] + 1) for a, b in pairwise(serials))


def _without(table: Table, rows: Collection[int]) -> Table:
    if not rows:
        return table
    keep = ~np.isin(np.arange(len(table)), list(rows))
    packed = tuple("\0".join(compress(text.split("\0"), keep)) for text in table.packed)
    return replace(table, packed=packed, lines=table.lines[keep])


def _find_header(rows: Sequence[Cells], wanted: Collection[str]) -> int:
    """Return the position of the header among the first `rows`.

    It is the row with most of the `wanted` names. If none has any, it is the fullest row above the numbers.
    """
    bounds = _bounds_above_header(rows)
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


def count_names(cells: Cells, wanted: Collection[str]) -> int:
    """Count the `wanted` names among `cells`, regardless of case and spacing."""
    return len(set(map(fold, cells)) & set(map(fold, wanted)))


def _count_subheaders(rows: Sequence[Cells]) -> int:
    """Count the rows under the header, at most two, that have words where later rows have numbers."""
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
    """Count the filled cells. The first always counts, since an index column has no name."""
    return 1 + sum(bool(tidy(cell)) for cell in cells[1:])


def _bounds_above_header(rows: Sequence[Sequence[str]]) -> set[int]:
    """Return the positions of rows such as "min, 0, 10" that stand directly above a row of words."""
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


def _summary_rows(packed: Sequence[str]) -> dict[int, str]:
    """Map the position of each row labelled Total, Mean or the like to its label.

    Two rows must precede it.
    """
    labelled = (_labelled_once(_SUMMARY, text) for text in packed[:_LABEL_COLUMNS])
    return {row: label for rows in labelled for row, label in rows.items() if row > 1}


def _bound_rows(packed: Sequence[str], names: Sequence[str], variables: Collection[str]) -> dict[int, str]:
    """Map the position of each row labelled min, max, step or the like to its label.

    The label must be in a column that is none of the `variables`. A run can be called "max" too, so two of
    three signs are needed: such rows are adjacent, the rest of that column has no words, and they leave blank
    a column that the other rows fill.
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


def _labelled_once(pattern: re.Pattern[str], text: str) -> dict[int, str]:
    """Find the cells of a packed column that match `pattern`, by row.

    A word that recurs names runs instead.
    """
    matches = list(pattern.finditer(f"\0{text}\0"))
    counts = Counter(match[1].casefold() for match in matches)
    return {
        text.count("\0", 0, match.start()): match[1] for match in matches if counts[match[1].casefold()] == 1
    }


def _is_wordless(cell: str) -> bool:
    """Whether a cell is a blank, a number, a date or an id such as R12."""
    return any(map(str.isdigit, cell)) or not tidy(cell)


def _blocks(rows: list[int]) -> list[list[int]]:
    """Split sorted row positions into runs of consecutive ones."""
    blocks: list[list[int]] = []
    for row in rows:
        if not blocks or blocks[-1][-1] != row - 1:
            blocks.append([])
        blocks[-1].append(row)
    return blocks


def _leave_a_column_blank(packed: Sequence[str], block: list[int]) -> bool:
    """Whether the rows of `block` are all blank in some column that most other rows fill."""
    for text in packed:
        cells = text.split("\0")
        if not any(cells[row].strip() for row in block):
            filled = sum(map(bool, map(str.strip, cells)))
            if 2 * filled > len(cells) - len(block):
                return True
    return False


def without_totals(table: Table, notices: list[str]) -> Table:
    """Leave out a row of totals that has no formula or known label, and is recognised by its numbers alone.

    Each of its numbers must be the sum or the mean of those above it, and some sum must be over twice as
    large as any of its terms.
    """
    if not _FEWEST_TERMS < len(table) <= _MOST_TOTALLED_ROWS:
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
            return _without(table, [row])
    return table


def _sums_up(above: np.ndarray, row: np.ndarray) -> bool:
    """Whether `row` holds the totals of `above`, whose shape is [columns, earlier rows]."""
    filled = ~np.isnan(row)
    above, row = above[filled], row[filled]
    totals, counts = np.nansum(above, 1), (~np.isnan(above)).sum(1)
    sums = np.isclose(row, totals, rtol=_TOTAL_TOLERANCE, atol=0)
    means = np.isclose(row * counts, totals, rtol=_TOTAL_TOLERANCE, atol=0)
    telling = (
        sums & (counts >= _FEWEST_TERMS) & (np.abs(row) / 2 > np.nan_to_num(np.abs(above)).max(1, initial=0))
    )
    return bool(telling.any() and (sums | means).all())


def _value(cell: str, mark: str) -> float:
    """Parse a cell under the decimal `mark`. Return NaN if it is no number, or too large to be summed."""
    try:
        value = float(cell) if mark == "." else None
    except ValueError:
        value = None
    if value is None:
        number = spell(cell) if any(map(str.isdigit, cell)) else None
        value = number.readings.get(mark, max(number.readings.values())) if number else math.nan
    return value if abs(value) < 1e300 / _MOST_TOTALLED_ROWS else math.nan
