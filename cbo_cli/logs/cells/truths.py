"""Reading a result that is yes or no as 1 or 0."""

import math
from collections import Counter

import numpy as np

from cbo_cli.logs.cells.column_notices import ColumnNotice
from cbo_cli.logs.cells.columns import Column, looked_up, notice_gaps
from cbo_cli.logs.spelling import is_gap, spell
from cbo_cli.logs.tables.table import Table
from cbo_cli.logs.text import fold, listed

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
