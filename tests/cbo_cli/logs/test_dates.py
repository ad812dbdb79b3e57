"""The order column gets one reading as a whole, or a message."""

import numpy as np
import pytest

from cbo_cli.logs.load import Flags, load_log
from core.errors import InputError
from core.problem import Knob, Problem
from tests.support.logs import noticed

PROBLEM = Problem("y", "maximize", (Knob("x", 0, 9),), designed=True, order="when")


def logged(stamps, spec=PROBLEM):
    return load_log([{"when": stamp, "x": at, "y": at % 3} for at, stamp in enumerate(stamps)], spec)


@pytest.mark.parametrize(
    ("stamps", "days"),
    [
        (["2. 3. 2026", "14. 3. 2026", "1. 4. 2026"], [12, 18]),
        (["2. 3. 2026 6:00", "3. 3. 2026. 12:00"], [1.25]),
        (["2026. 3. 2.", "2026. 4. 1."], [30]),
        (["2 / 3 / 2026", "14 / 3 / 2026"], [12]),
        (["29-Nov", "2-Dec", "30-Nov"], [3, -2]),
        (["2-Jan", "29-Dec"], [362]),
        (["Nov-25", "Dec-25", "Jan-26"], [30, 31]),
        (["Nov-25", "Nov-26", "Dec-01"], [1, 5]),
        (["Dec-99", "Jan-00", "Nov-01"], [31, 670]),
        (["Dec 25", "Dec 5", "Nov 30"], [-20, -5]),
        (["2026-01-05 12:00 GMT+1", "2026-01-05 23:00 GMT", "5 Jan 2026 23:30 UTC-5:30"], [0.5, 0.25]),
        (["Mon Jan 05 2026 12:00:00 GMT+0600 (Bangladesh Standard Time)", "2026-01-05T12:00Z"], [0.25]),
    ],
)
def test_the_days_between_runs(stamps, days):
    assert (np.diff(logged(stamps).history.times) / 86400).tolist() == days


@pytest.mark.parametrize(
    ("stamps", "message"),
    [
        (["28-Dec", "29-Dec", "2-Jan"], "row 3.*'2-Jan' has no year.*New Year"),
        (["22:00", "23:30", "1:00"], "row 3.*'1:00' has no date.*midnight"),
        (["Dec-25", "Jan-26", "Nov-25"], "row 1.*25 could be the day or the year"),
        (["14 03 2026", "02 04 2026"], "row 2.*the day or the month first"),
        (["2026-01-05 12:00 GMT+25"], "row 1.*not a date"),
    ],
)
def test_an_open_order_is_refused_with_its_cause(stamps, message):
    with pytest.raises(InputError, match=message):
        logged(stamps)


def test_zones_without_an_offset_get_a_notice_only_where_they_differ():
    assert noticed(logged(["2026-01-05 12:00 PST", "2026-01-05 13:00 EST"]), "offset from UTC")
    assert noticed(logged(["2026-01-05 12:00+01:00", "2026-01-05 13:00"]), "row 2", "offset from UTC")
    assert not logged(["2026-01-05 12:00 CET", "2026-01-05 13:00 CET"]).notices


@pytest.mark.parametrize(
    "stamps", [["2. 3. 2026", "3. 3. 2026"], ["29-Dec", "2-Jan"], ["Nov-25", "Dec-25"], ["46083", 46090.5]]
)
def test_such_dates_are_no_knob(stamps):
    assert logged(stamps * 3, Flags("y", "maximize")).problem.knob_names == ("x",)
