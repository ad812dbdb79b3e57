"""Finding the cells that a formula depends on. Formulas are never evaluated."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from openpyxl.formula.tokenizer import Token, Tokenizer, TokenizerError
from openpyxl.formula.translate import Translator

from cbo_cli.logs.tables.xlsx.package import Area, DeclaredTable

# Functions that leave blank cells out, where arithmetic takes them for 0.
_SKIPS_BLANKS = re.compile(r"SUM|SUMSQ|AVERAGE|MEDIAN|GEOMEAN|MIN|MAX|PRODUCT|COUNT.*|STDEV.*|VAR.*|CONCAT.*")
_CHOOSES = re.compile(r"IFS?|CHOOSE|SWITCH")
_TESTS_BLANKS = re.compile(r"IS(BLANK|NUMBER)")
_CELLS = re.compile(r"\$?[A-Za-z]{1,3}(\$?)\d+(:\$?[A-Za-z]{1,3}\$?\d+)?")
_BRACKETED = re.compile(r"\[@?((?:'.|[^\[\]'])*)\]")


class Input(NamedTuple):
    """A cell that a formula refers to, by a reference that moves when the formula is filled down.

    `sheet` is empty for the formula's own sheet, and `down` is the cell's row minus the formula's.
    """

    sheet: str
    down: int
    column: int

    @property
    def beside(self) -> bool:
        """Whether the cell is in the formula's own row."""
        return not (self.sheet or self.down)


@dataclass(frozen=True, eq=False)
class Formula:
    """What a formula depends on. One object stands for all the cells of a column that were filled with it.

    `needed` are the `inputs` that it would take for 0 if they were blank. `blocks` are the ranges of several
    rows that it reads on its own sheet. It `branches` if it chooses between results, as IF does, and
    `allows_blanks` if it chooses by testing for a blank. It is `foreign` if it reads another sheet.
    """

    inputs: frozenset[Input] = frozenset()
    needed: frozenset[Input] = frozenset()
    blocks: tuple[Area, ...] = ()
    branches: bool = False
    allows_blanks: bool = False
    foreign: bool = False

    def waits(self, is_blank: Callable[[Input], bool], zero: bool = False) -> bool:
        """Whether the result is an artefact of inputs that are still blank.

        `zero` says that the result is 0.
        """
        blank = set(filter(is_blank, self.inputs))
        if blank and blank == self.inputs and (zero or not self.allows_blanks):
            return True
        return bool(blank & self.needed) and (zero or not self.branches)


class Site(NamedTuple):
    """Where a formula stands, and the tables that it may refer to.

    An array formula's `area` has several cells.
    """

    area: Area
    sheet: str
    tables: Sequence[DeclaredTable]


def read_formula(text: str, site: Site) -> Formula:
    """Parse a formula. One that cannot be parsed has no known inputs, so its saved result is trusted."""
    try:
        tokens = [token for token in Tokenizer(f"={text}").items if token.type != Token.WSPACE]
    except (TokenizerError, IndexError):
        return Formula()
    only_adds = all(t.type in (Token.OPERAND, Token.PAREN) or t.value == "+" for t in tokens)
    inputs, needed, tested, blocks = set[Input](), set[Input](), set[Input](), []
    choices, foreign = 0, False
    for token, argument_of, nearby in _in_context(tokens):
        choices += token.subtype == Token.OPEN and bool(_CHOOSES.fullmatch(_function(token)))
        # IF(A2="","",...) chooses nothing: it only hides the result of an unfilled row.
        choices -= token.value == '""' and bool(_CHOOSES.fullmatch(argument_of))
        if token.subtype != Token.RANGE:
            continue
        sheet, area, pinned = _resolved(token.value, site)
        foreign |= bool(sheet) and not pinned
        if area is None or pinned:
            continue
        if len(area.rows) > 1 and area.rows != site.area.rows:
            blocks += [area] * (not sheet)
            continue
        cells = {Input(sheet, area.top - site.area.top, column) for column in area.columns}
        inputs |= cells
        if '""' in nearby or _TESTS_BLANKS.fullmatch(argument_of):
            tested |= cells
        if len(cells) == 1 and not only_adds and not _SKIPS_BLANKS.fullmatch(argument_of):
            needed |= cells
    branches = choices > 0
    needed -= tested if branches else set()
    allows_blanks = branches and bool(tested)
    return Formula(frozenset(inputs), frozenset(needed), tuple(blocks), branches, allows_blanks, foreign)


def _function(token: Token) -> str:
    return str(token.value).upper().removeprefix("_XLFN.").removesuffix("(")


def _in_context(tokens: Sequence[Token]) -> Iterator[tuple[Token, str, list[str]]]:
    """Yield each token, the function of which it is a whole argument, and what it is compared with."""
    calls = [""]
    for at, token in enumerate(tokens):
        before, after = tokens[max(at - 1, 0)], tokens[at + 1 : at + 3]
        whole = all(other.type in (Token.FUNC, Token.SEP) for other in (before, *after[:1]))
        compared = [other.value for other in after[1:] if after[0].value in ("=", "<>")]
        yield token, calls[-1] if whole else "", compared
        if token.subtype == Token.OPEN:
            calls.append(_function(token))
        elif token.subtype == Token.CLOSE:
            calls.pop()


def _resolved(reference: str, site: Site) -> tuple[str, Area | None, bool]:
    """Return a reference's other sheet, if any; its cells, if known; and whether `$` pins them to one row."""
    if reference.endswith("]"):
        return "", _in_table(reference, site), False
    prefix, cells = Translator.strip_ws_name(reference)
    sheet = prefix.removesuffix("!").removeprefix("'").removesuffix("'").replace("''", "'")
    sheet = "" if sheet == site.sheet else sheet
    match = _CELLS.fullmatch(cells)
    try:
        area = Area.of(cells) if match else None
    except ValueError:  # A name that only looks like a cell, such as ZZZ1.
        area = None
    return sheet, area, bool(match and match[1] and area and len(area.rows) == 1)


def _in_table(reference: str, site: Site) -> Area | None:
    """Return the cells of a structured reference, such as Runs[yield] or Runs[[#This Row],[yield]]."""
    name, *_ = reference.casefold().partition("[")
    words = [re.sub("'(.)", r"\1", word) for word in _BRACKETED.findall(reference.casefold())]
    for table in site.tables:
        columns = [table.columns[word] for word in words if word in table.columns]
        if columns and (name == table.name or (not name and site.area.left in table.body.columns)):
            rows = site.area if "#this row" in words or "[@" in reference else table.body
            return Area(min(columns), rows.top, max(columns), rows.bottom)
    return None
