"""Numbers as people write them: decimal commas, grouped thousands, units, limits and words for "no value"."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from cbo_cli.logs.text import tidy
from core.history import UNSTATED

PENDING = "PENDING"
FAILED = "FAILED"

# In every language most errors end in ! or ?, as #SPILL! and #¿NOMBRE? do. Those for "not available" often do
# not. LibreOffice numbers some of its own.
SPREADSHEET_ERROR = (
    r"#[¡¿]?[^\W\d][\w/.]*[!?]|#(n/[abd]|nv|i/t|н/д|δ/υ|yok|hiányzik|není_k_dispozici|getting_data)"
    r"|(err|fehler|errore|fout) ?: ?[57]\d\d"
)
_GAP = re.compile(
    r"|pending|fail(ed)?|[-+]?nan|n/?a|<na>|n\.a\.?|n\.?d\.?|null|none|missing|[-–—?.]+"
    rf"|{SPREADSHEET_ERROR}",
    re.IGNORECASE,
)
_LIMIT_NAME = r"[lu]?lo[dq]|[mi]?[dr]l|(detection|quantification|reporting) limit|limit( of \w+)?"
_NOT_DETECTED = re.compile(rf"n\.? ?d\.?|bdl|blq|bql|blo[dq]|not detected|undetected|below ({_LIMIT_NAME})")
_BEYOND = re.compile(r"([<≤>≥])=? ?(.+)")
_PLAIN_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | dict.fromkeys(
    map(ord, "−–"), ord("-")
)
_NUMBER = re.compile(
    r"'?(?P<sign>[-+]?)(?P<before>[$€£¥]?) ?(?P<digits>[.,]?[0-9](?:[0-9.,]|[ '’](?=[0-9]{3}))*)"
    r"(?P<exponent>[eE][-+]?[0-9]+)?(?P<minus>-?)"
    r"(?P<after> ?(?:[%‰$€£¥℃]|°[CF]?|[^\W\d_][^\W\d]{0,5}(?:/\w+)?))?"
)
_DIGITS = {
    mark: re.compile(rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:[{other} '’][0-9]{{3}})+)(?:[{mark}][0-9]*)?")
    for mark, other in (".,", ",.")
}


class Spelled(NamedTuple):
    """A number as a cell writes it.

    `readings` maps each decimal mark that fits the digits to the value under it. `before` and `after` are the
    unit on either side, such as $ or mg.
    """

    readings: dict[str, float]
    before: str
    after: str

    @property
    def unit(self) -> str:
        return self.before + self.after.strip()

    @property
    def ambiguous(self) -> bool:
        """Whether the value depends on the decimal mark, as that of 1,234 does."""
        return len(set(self.readings.values())) > 1


class Censored(NamedTuple):
    """A measurement known only to lie `below` a limit, or else above it. An unstated `limit` is None."""

    below: bool
    limit: Spelled | None

    @property
    def side(self) -> int:
        """Its entry in `History.sides`."""
        return (-1 if self.below else 1) * (1 if self.limit else UNSTATED)


class Beyond(str):
    """Text such as <0.05 that a program gave as a measurement, with its `side` and any `limit`."""

    side: int
    limit: float | None


class Style(NamedTuple):
    """How a column writes its numbers: the decimal mark, and any unit before or after the digits."""

    mark: str = "."
    before: str = ""
    after: str = ""

    def write(self, value: float, table_marks: frozenset[str]) -> str:
        """Return text that reads back as exactly `value`.

        1,234 is written 1,2340, which is unambiguous. So is 1.234, unless the table's decimal mark is proven.
        """
        digits = repr(value).lstrip("-")
        if (self.mark == "," or not table_marks) and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", digits):
            digits += "0"
        return "-" * (value < 0) + self.before + digits.replace(".", self.mark) + self.after


def is_gap(cell: str) -> bool:
    """Whether a cell has no value: it is blank, or holds a word such as NA, or a spreadsheet's error."""
    return _GAP.fullmatch(tidy(cell)) is not None


def spell(cell: str) -> Spelled | None:
    """Parse the number in a cell, or return None if it holds none. Both (5) and 5- mean minus five."""
    text = tidy(cell).translate(_PLAIN_FORMS)
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}"
    match = _NUMBER.fullmatch(text)
    if match is None or (match["sign"] and match["minus"]):
        return None
    readings = {}
    for mark, pattern in _DIGITS.items():
        if pattern.fullmatch(match["digits"]):
            digits = ".".join(re.sub("[^0-9]", "", part) for part in match["digits"].split(mark))
            readings[mark] = float(match["sign"] + match["minus"] + digits + (match["exponent"] or ""))
    return Spelled(readings, match["before"], match["after"] or "") if readings else None


def censored(cell: str) -> Censored | None:
    """Parse a cell such as n.d., <LOD, <0.05 or >300, or return None if it is nothing of the kind."""
    text = tidy(cell).translate(_PLAIN_FORMS)
    if _NOT_DETECTED.fullmatch(text.casefold()):
        return Censored(True, None)
    match = _BEYOND.fullmatch(text)
    if match and ((limit := spell(match[2])) or re.fullmatch(_LIMIT_NAME, match[2].casefold())):
        return Censored(match[1] in "<≤", limit)
    return None


def proven_marks(numbers: Iterable[Spelled | None]) -> frozenset[str]:
    """Return the decimal marks of those `numbers` that only one mark fits."""
    return frozenset(
        next(iter(number.readings)) for number in numbers if number and len(number.readings) == 1
    )


def column_style(cells: Iterable[str], table_marks: frozenset[str]) -> Style:
    """Return the style of a column's cells. If they prove no decimal mark, the table's is used."""
    numbers = [number for cell in cells if (number := spell(cell))]
    mark = max(proven_marks(numbers) or table_marks, default=".")
    return Style(mark, numbers[0].before, numbers[0].after) if numbers else Style(mark)
