"""Reading cells that are formatted as percent, which store 0.239 and show 23.9%."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation

from cbo_cli.logs.tables.objects import cell_text
from cbo_cli.logs.tables.table import Table
from cbo_cli.logs.tables.xlsx.outline import Outline
from cbo_cli.logs.tables.xlsx.package import Grid, set_text, text_at
from cbo_cli.logs.text import listed, quoted
from core.errors import InputError

# For each column, the ends of the range or of the limit that the problem gives it. One may be infinite.
Extents = Mapping[str, tuple[float, float]]


@dataclass(frozen=True)
class PercentColumn:
    """A column of percentages, and the `style` that shows them.

    `fractions` is true if the problem counts in the stored numbers (0.239), and false if in percent (23.9).
    """

    style: str
    fractions: bool


def shifted(number: float, places: int) -> float:
    """Move the decimal point right by `places`, exactly: 0.07 gives 7, and not 7.000000000000001."""
    return float(Decimal(repr(number)).scaleb(places))


def read_percents(
    grid: Grid, table: Table, outline: Outline, extents: Extents, notices: list[str]
) -> dict[int, PercentColumn]:
    """Rewrite the table's percent columns in `grid` in the problem's unit, and return them by column."""
    stored = {}
    for column, styles in outline.percents.items():
        if column <= len(table.names) and (cells := _fractions(grid, table, column, styles, notices)):
            stored[column] = cells
    names = {column: table.names[column - 1] for column in stored}
    verdicts = {
        column: in_fractions(list(stored[column].values()), extents.get(name))
        for column, name in names.items()
    }
    # A column of which the problem says nothing, such as the target, follows the others.
    usual = True in verdicts.values() and False not in verdicts.values()
    found = {}
    for column, cells in stored.items():
        fractions = usual if verdicts[column] is None else bool(verdicts[column])
        found[column] = PercentColumn(
            outline.percents[column][max(cells.keys() & outline.percents[column])], fractions
        )
        for row, number in cells.items():
            set_text(grid, row, column, cell_text(number) if fractions else _shown(number))
    if kept := [names[column] for column in found if found[column].fractions and names[column]]:
        notices.append(
            f"Read the percentages of {listed(kept)} as fractions (25% is 0.25), since the problem gives its "
            "ranges or limits so. To work in percent, give those in percent."
        )
    return found


def in_fractions(stored: Sequence[float], extent: tuple[float, float] | None) -> bool | None:
    """Whether the problem's `extent` fits the stored fractions better than the percentages shown.

    Return None if the problem gives no finite, non-zero end for the column.
    """
    ends = [abs(end) for end in extent or () if 0 < abs(end) < float("inf")]
    if extent is None or not ends:
        return None
    low, high = extent
    largest = max(map(abs, stored), default=0.0)
    if max(ends) > max(1.5, 3 * largest):
        return False
    if high - low < float("inf") and largest:
        as_stored, as_shown = (
            2 * sum(low <= shifted(number, places) <= high for number in stored) > len(stored)
            for places in (0, 2)
        )
        if as_stored != as_shown:
            return as_stored
    # The two readings are a factor of 100 apart, so a factor of 10 lies midway on a log scale.
    return not largest or max(ends) < 10 * largest


def _fractions(
    grid: Grid, table: Table, column: int, styles: Mapping[int, str], notices: list[str]
) -> dict[int, float]:
    """Return each number of a percent column as a fraction, by row; or nothing, if the format is a stray one.

    A number that lacks the format is taken for a fraction or for a percentage according to its size.
    """
    numbers = {
        row: number
        for row in table.lines.tolist()
        if (number := _number(text_at(grid, row, column))) is not None
    }
    formatted = {row: number for row, number in numbers.items() if row in styles}
    plain = {row: number for row, number in numbers.items() if row not in styles}
    if not formatted or not any(plain.values()):
        return numbers if formatted else {}
    largest = max(map(abs, formatted.values()))
    ceiling = max(2 * largest, min(1.0, 10 * largest)) or 1.0
    small = [row for row, number in plain.items() if 0 < abs(number) <= ceiling]
    large = [row for row, number in plain.items() if abs(number) > ceiling]
    name, first = quoted(table.names[column - 1]), min(small or large)
    if min(numbers) in plain and (not large or (largest > 1.5 and len(plain) > len(formatted))):
        notices.append(f"In {name}, passed over a stray percent format (first: row {min(formatted)}).")
        return {}
    if small and large:
        raise InputError(
            f"{table.label}, row {first}, column {name}: {plain[first]:g} could be {plain[first]:g}% or "
            f"{100 * plain[first]:g}%. Give the whole column one format, and check its numbers."
        )
    plain = plain if small else {row: shifted(number, -2) for row, number in plain.items()}
    notices.append(
        f"In {name}, read numbers that lack its percent format as percentages too: {numbers[first]:g} in row "
        f"{first} is {100 * plain[first]:g}%."
    )
    return formatted | plain


def _shown(fraction: float) -> str:
    return cell_text(shifted(fraction, 2)).removesuffix(".0") + "%"


def _number(text: str) -> float | None:
    try:
        number = Decimal(text)
    except InvalidOperation:
        return None
    return float(number) if number.is_finite() else None
