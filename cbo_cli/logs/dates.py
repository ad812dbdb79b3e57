"""Reading the column that orders the runs: numbers, or dates and times.

Whatever a single date leaves open, such as whether its day or its month comes first, is decided once for the
whole column.
"""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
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
_SPACED = re.compile(r"(?<![\d:])(\d{1,4}) ?([-/.]) ?(\d\d?) ?\2 ?(\d+)\.?(?![\d:])")
_MONTH_AND_NUMBER = re.compile(r"([A-Za-z]{3,9})\.?[-/ ]'?(\d\d)")
# dateutil follows POSIX, for which GMT+1 lies an hour behind GMT. Browsers add the zone's name in brackets.
_BESIDE_OFFSET = re.compile(r"(GMT|UTC) ?(?=[-+]\d)|(?<=\d) \([A-Za-z ]+\)$")
_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:[\d.]+)?(Z|[+-]\d\d:\d\d)?)?")
_COMPACT = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d")
_UNSTATED = datetime(1604, 1, 1)  # A leap year, for dates without one and times without a date.
_EARLIEST = datetime(1605, 1, 1, tzinfo=UTC).timestamp()
_DAY = 86400
_REMEDY = "Write dates as 2026-03-14, with any time as 2026-03-14 15:30"


@dataclass(frozen=True)
class Calendar:
    """How a log writes its order column: as dates or as numbers, and with the day or the month first.

    A field is None until the log has shown which. With `month_years`, Nov-25 is November 2025.
    """

    dated: bool | None = None
    day_first: bool | None = None
    month_years: bool = False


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

    written = [cell for cell in cells if not is_gap(cell)]
    distinct = dict.fromkeys(written)
    calendar = Calendar(True, _day_first(distinct, place, None))
    calendar = replace(calendar, month_years=_month_years(written, calendar, place))
    moments = {cell: _moment(cell, calendar, place) for cell in distinct}
    seconds = {cell: _seconds(moment) for cell, moment in moments.items()}
    _check_years(written, seconds, place)
    if doubtful := _doubtful_zones(moments):
        notices.append(
            f"{place(doubtful)}: the offset from UTC of {quoted(doubtful)} is unknown, and other rows are in "
            "another zone. Times without a known offset are read as UTC; write one as 15:30+01:00."
        )
    return looked_up(cells, dict.fromkeys(cells, math.nan) | seconds), calendar


def time_of(name: str, value: float | str, calendar: Calendar) -> tuple[float, Calendar]:
    """Read one new value of the order column `name`, by the conventions of its earlier values."""
    dated = isinstance(value, str) or bool(calendar.dated and _COMPACT.fullmatch(str(value)))
    if calendar.dated not in (None, dated):
        kind = "a date or time" if calendar.dated else "a number"
        raise InputError(f"{quoted(name)} must be {kind}, as in the earlier rows, not {value!r}.")
    if not dated:
        return float(value), Calendar(False)
    day_first = _day_first([str(value)], lambda _: quoted(name), calendar.day_first)
    calendar = replace(calendar, dated=True, day_first=day_first)
    return _seconds(_moment(str(value), calendar, lambda _: quoted(name))), calendar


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
    found = {cell: match for cell in cells if (match := _DAY_AND_MONTH.search(_plain(cell)))}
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


def _month_years(cells: Sequence[str], calendar: Calendar, place: Callable[[str], str]) -> bool:
    """Decide whether Nov-25 is a month of 2025, or else the 25th of November.

    A number that can be no day settles it. So does the order of the rows, if only one reading follows it.
    """
    found = {
        cell: match for cell in dict.fromkeys(cells) if (match := _MONTH_AND_NUMBER.fullmatch(tidy(cell)))
    }
    if not found or any(not 1 <= int(match[2]) <= 31 or "'" in cell for cell, match in found.items()):
        return bool(found)
    if any(re.fullmatch(r"[A-Za-z.]+[-/ ]\d", tidy(cell)) for cell in set(cells)):
        return False
    months = {cell: _seconds(_moment(cell, replace(calendar, month_years=True), place)) for cell in found}
    as_years = np.array([months[cell] for cell in cells if cell in found])
    words = parser.parserinfo()
    as_days = np.array([100 * (words.month(m[1]) or 0) + int(m[2]) for c in cells if (m := found.get(c))])
    if np.array_equal(as_days.argsort(kind="stable"), as_years.argsort(kind="stable")):
        return len({match[2] for match in found.values()}) == 1
    if _ascends(as_days) or _ascends(as_years):
        return _ascends(as_years)
    cell, match = next(iter(found.items()))
    raise InputError(
        f"{place(cell)}: in {quoted(cell)}, {match[2]} could be the day or the year, which would order the "
        f"runs differently. {_REMEDY}."
    )


def _ascends(times: NDArray) -> bool:
    return bool((np.diff(times) >= 0).all())


def _check_years(cells: Sequence[str], seconds: Mapping[str, float], place: Callable[[str], str]) -> None:
    """Refuse dates without a year, or times without a date, if that leaves their order open."""
    partial = [cell for cell, value in seconds.items() if value < _EARLIEST]
    if not partial:
        return
    if len(partial) < len(seconds):
        raise InputError(
            f"{place(partial[0])}: {quoted(partial[0])} lacks the year that others have. {_REMEDY}."
        )
    times = np.array([seconds[cell] for cell in cells])
    only_times = times.max() < _seconds(_UNSTATED) + _DAY
    period, lacking, turn = (_DAY, "date", "midnight") if only_times else (366 * _DAY, "year", "New Year")
    if np.ptp(times) > period / 2 and not _ascends(times):
        row = int(np.diff(times).argmin())
        raise InputError(
            f"{place(cells[row + 1])}: {quoted(cells[row + 1])} has no {lacking}, so it could come before "
            f"{quoted(cells[row])}, or after it and past {turn}. {_REMEDY}."
        )


def _doubtful_zones(moments: Mapping[str, datetime]) -> str | None:
    """Return a time whose offset from UTC is unknown, unless all times are in that same zone."""
    timed = {cell: moment for cell, moment in moments.items() if ":" in cell}
    unknown = [cell for cell, moment in timed.items() if moment.tzinfo is None]
    zones = {"".join(re.findall(r"(?<= )[A-Z]{1,4}T$", tidy(cell))) for cell in unknown}
    return unknown[0] if unknown and (len(zones) > 1 or len(unknown) < len(timed)) else None


def _plain(cell: str) -> str:
    """Respell a date so that dateutil reads it as people mean it: 2. 3. 2026 as 2.3.2026, GMT+1 as +1."""
    return _BESIDE_OFFSET.sub("", _SPACED.sub(r"\1\2\3\2\4", tidy(cell)))


def _moment(cell: str, calendar: Calendar, place: Callable[[str], str]) -> datetime:
    """Parse a date or time by the conventions of its column."""

    def parsed(text: str, day_first: bool) -> datetime:
        moment = parser.parse(text, default=_UNSTATED, dayfirst=day_first, tzinfos=lambda _, offset: offset)
        moment.utcoffset()  # This refuses an offset of a day or more.
        return moment

    try:
        if _ISO.fullmatch(text := tidy(cell)):
            return datetime.fromisoformat(text)  # A hundred times as fast.
        if calendar.month_years and (match := _MONTH_AND_NUMBER.fullmatch(text)):
            text = f"1 {match[1]} {parser.parserinfo().convertyear(int(match[2]))}"
        if _DAY_AND_MONTH.search(text := _plain(text)):
            return parsed(text, bool(calendar.day_first))
        moment = parsed(text, False)
        if re.search(r"\d{4}[-/.]\d\d?[-/.]|^\d{4}", text) or moment == parsed(text, True):
            return moment
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{place(cell)}: {quoted(cell)} is not a date or time. {_REMEDY}; or number the runs."
        ) from error
    raise InputError(f"{place(cell)}: {quoted(cell)} could have the day or the month first. {_REMEDY}.")


def _seconds(moment: datetime) -> float:
    """Return the seconds since 1970. Without an offset, a time is taken for UTC."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
