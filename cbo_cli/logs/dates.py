"""Reading the column that orders the runs: numbers, or dates and times."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np
from dateutil import parser
from numpy.typing import NDArray

from cbo_cli.logs.columns import looked_up, read_column
from cbo_cli.logs.spelling import is_gap, spell
from cbo_cli.logs.tables.table import Table
from cbo_cli.logs.text import counted, quoted, tidy
from core.errors import InputError
from core.history import History

_DAY_AND_MONTH = re.compile(r"(?<![\d:/.-])(\d\d?)(?:([-/.])(\d\d?)\2(\d{4}|\d\d)|/(\d\d?))(?![\d:/])")
_COMPACT = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d")
_UNSTATED = datetime(1604, 1, 1)  # A leap year, for dates without one and times without a date.
_EARLIEST = datetime(1605, 1, 1, tzinfo=UTC).timestamp()
_REMEDY = "Write dates as 2026-03-14, with any time as 2026-03-14 15:30"


@dataclass(frozen=True)
class Calendar:
    """How a log writes its order column: as dates or as numbers, and with the day or the month first.

    A field is None until the log has shown which.
    """

    dated: bool | None = None
    day_first: bool | None = None


def read_order(table: Table, name: str | None, notices: list[str]) -> tuple[NDArray | None, Calendar]:
    """Return the time of each row, or None if the runs are to be taken in the order of the rows.

    A blank cell takes the time above it.
    """
    if name is None or name not in table.names or not len(table):
        return None, Calendar()
    times, calendar = read_times(table, table.names.index(name), notices)
    blank = np.isnan(times)
    if blank.all():
        notices.append(f"{quoted(name)} has no values, so the runs are taken in the order of the rows.")
        return None, calendar
    if blank.any():
        notices.append(
            f"{quoted(name)} is blank in {counted(int(blank.sum()), 'row')} (first: row "
            f"{table.lines[blank.argmax()]}). Each takes the value above it, or else the first there is."
        )
    return times[np.maximum.accumulate(np.where(blank, blank.argmin(), np.arange(len(times))))], calendar


def with_time(history: History, time: float | None) -> History:
    """Give `time` to the newest rows of `history`, which have none yet.

    If `time` is None they take the time above them, as a blank does in `read_order`.
    """
    known = np.empty(0) if history.times is None else history.times
    if time is None and not len(known):
        return history
    return replace(
        history, times=np.append(known, [known[-1] if time is None else time] * (len(history) - len(known)))
    )


def read_times(table: Table, index: int, notices: list[str]) -> tuple[NDArray[np.float64], Calendar]:
    """Read a column as numbers, or as dates in seconds since 1970. A blank gives NaN."""
    sample = table.sample(index)
    if 2 * sum(map(_is_number, sample)) >= len(sample):
        values = read_column(table, index, True, notices).values
        return values, Calendar(None if np.isnan(values).all() else False)
    cells = table.cells(index)

    def place(cell: str) -> str:
        return table.place(cells.index(cell), index)

    distinct = dict.fromkeys(cells)
    day_first = _day_first(distinct, place, None)
    seconds = {cell: math.nan if is_gap(cell) else _seconds(cell, day_first, place) for cell in distinct}
    partial = [cell for cell, value in seconds.items() if value < _EARLIEST]
    if partial and any(value >= _EARLIEST for value in seconds.values()):
        raise InputError(
            f"{place(partial[0])}: {quoted(partial[0])} lacks the year that others have. {_REMEDY}."
        )
    return looked_up(cells, seconds), Calendar(True, day_first)


def time_of(name: str, value: float | str, calendar: Calendar) -> tuple[float, Calendar]:
    """Read one new value of the order column `name`, by the conventions of its earlier values."""
    dated = isinstance(value, str) or bool(calendar.dated and _COMPACT.fullmatch(str(value)))
    if calendar.dated not in (None, dated):
        kind = "a date or time" if calendar.dated else "a number"
        raise InputError(f"{quoted(name)} must be {kind}, as in the earlier rows, not {value!r}.")
    if not dated:
        return float(value), Calendar(False)
    day_first = _day_first([str(value)], lambda _: quoted(name), calendar.day_first)
    return _seconds(str(value), day_first, lambda _: quoted(name)), Calendar(True, day_first)


def _is_number(cell: str) -> bool:
    """Whether a cell is a number, as opposed to a date or time such as 20260314, 3 Mar or 9 am."""
    number = spell(cell)
    if not number or _COMPACT.fullmatch(tidy(cell)):
        return False
    words = parser.parserinfo()
    return words.month(number.unit) is None and words.ampm(number.unit) is None


def _day_first(cells: Collection[str], place: Callable[[str], str], known: bool | None) -> bool | None:
    """Decide whether 03/04/2026 is in April, or return `known` if the cells do not show it.

    A day past the 12th settles it, and dates with dots always start with the day. `place` locates a cell for
    an error message.
    """
    found = {cell: match for cell in cells if (match := _DAY_AND_MONTH.search(cell))}
    fields = {cell: (int(match[1]), int(match[3] or match[5])) for cell, match in found.items()}
    day_first = next((cell for cell in found if fields[cell][0] > 12 or found[cell][2] == "."), None)
    month_first = next((cell for cell in found if fields[cell][1] > 12), None)
    if day_first and month_first:
        raise InputError(
            f"{place(month_first)}: {quoted(month_first)} has the month first, but {quoted(day_first)} has "
            f"the day first. {_REMEDY}."
        )
    short_years = {match[4] for match in found.values() if len(match[4] or "") == 2}
    if day_first and len(short_years) > max(2, len({first for first, _ in fields.values()})):
        raise InputError(f"{place(day_first)}: {quoted(day_first)} may start with the year. {_REMEDY}.")
    if day_first or month_first:
        return bool(day_first)
    if known is None and (unclear := next((cell for cell, (a, b) in fields.items() if a != b), None)):
        raise InputError(
            f"{place(unclear)}: {quoted(unclear)} could have the day or the month first, and no other date "
            f"shows which. {_REMEDY}; or remove `order` from the problem, to go by the order of the rows."
        )
    return known


def _seconds(cell: str, day_first: bool | None, place: Callable[[str], str]) -> float:
    """Parse a date or time into seconds since 1970. Without an offset, it is taken for UTC."""
    text = tidy(cell)
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:[\d.]+)?(Z|[+-]\d\d:\d\d)?)?", text):
            moment = datetime.fromisoformat(text)  # A hundred times as fast.
        else:
            swapped = bool(day_first and _DAY_AND_MONTH.search(text))
            moment = parser.parse(text, default=_UNSTATED, dayfirst=swapped, tzinfos=lambda _, offset: offset)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{place(cell)}: {quoted(cell)} is not a date or time. {_REMEDY}; or number the runs."
        ) from error
