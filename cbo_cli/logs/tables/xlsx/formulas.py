"""Finding the cells that a formula depends on. Formulas are never evaluated."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from openpyxl.formula.tokenizer import Token, Tokenizer, TokenizerError
from openpyxl.formula.translate import Translator

from cbo_cli.logs.tables.xlsx.package import Area, DeclaredTable, address
from cbo_cli.logs.text import fold

# Functions that leave blank cells out, where arithmetic takes them for 0.
_SKIPS_BLANKS = re.compile(r"SUM|SUMSQ|AVERAGE|MEDIAN|GEOMEAN|MIN|MAX|PRODUCT|COUNT.*|STDEV.*|VAR.*|CONCAT.*")
_CHOOSES = re.compile(r"IFS?|CHOOSE|SWITCH")
_TESTS_BLANKS = re.compile(r"IS(BLANK|NUMBER)")
# Functions of single values. Given a whole column, they take its cell in the formula's own row.
_SCALAR = re.compile(r"|SINGLE|IFS?|IFERROR|IFNA|IS(BLANK|NUMBER)|ROUND.*|INT|ABS|SQRT|POWER|EXP|LN|LOG.*")
# Functions that fetch a cell which the formula does not name.
_FETCHES = re.compile(r"[VHX]?LOOKUP|INDEX|(SUM|AVERAGE)IFS?|(MIN|MAX)IFS|SUMPRODUCT|INDIRECT|OFFSET")
_PINNED = re.compile(r"\$\d")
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


class Span(NamedTuple):
    """A range of cells. `sheet` is empty for the formula's own sheet."""

    sheet: str
    area: Area


# What a lookup seeks: texts and the contents of cells, joined. A `Span` is one cell, pinned by `$`.
Key = tuple[str | Input | Span, ...]


class Lookup(NamedTuple):
    """The cells of `results` at the places where each searched span holds its key.

    If it is not `exact`, a key that is absent finds its nearest neighbour.
    """

    results: Span
    criteria: tuple[tuple[Span, Key], ...]
    exact: bool


@dataclass(frozen=True, eq=False)
class Formula:
    """What a formula depends on. One object stands for all the cells of a column that were filled with it.

    `needed` are the `inputs` that it would take for 0 if they were blank. `blocks` are the ranges of several
    rows that it reads on its own sheet. It `branches` if it chooses between results, as IF does, and
    `allows_blanks` if it chooses by testing for a blank. It is `foreign` if it reads another sheet.
    It `needs_lookups` if it would take for 0 any one of its `lookups` that finds a blank, and is `opaque` if
    it fetches cells in a way that is not followed.
    """

    inputs: frozenset[Input] = frozenset()
    needed: frozenset[Input] = frozenset()
    blocks: tuple[Area, ...] = ()
    branches: bool = False
    allows_blanks: bool = False
    foreign: bool = False
    lookups: tuple[Lookup, ...] = ()
    needs_lookups: bool = False
    opaque: bool = False

    def waits(self, is_blank: Callable[[Input], bool], zero: bool = False) -> bool:
        """Whether the result is an artefact of inputs that are still blank.

        `zero` says that the result is 0.
        """
        blank = set(filter(is_blank, self.inputs))
        if blank and blank == self.inputs and (zero or not self.allows_blanks):
            return True
        return bool(blank & self.needed) and (zero or not self.branches)


class Site(NamedTuple):
    """Where a formula stands, and the tables and defined names that it may refer to.

    An array formula's `area` has several cells. The keys of `names` are in lower case.
    """

    area: Area
    sheet: str
    tables: Sequence[DeclaredTable]
    names: Mapping[str, str]


class _Call(NamedTuple):
    """A function's name, and the tokens of each of its arguments."""

    name: str
    arguments: list[list[Token]]


def read_formula(text: str, site: Site) -> Formula:
    """Parse a formula. One that cannot be parsed has no known inputs, so its saved result is trusted."""
    try:
        tokens = [token for token in Tokenizer(f"={text}").items if token.type != Token.WSPACE]
    except (TokenizerError, IndexError):
        return Formula()
    only_adds = all(t.type in (Token.OPERAND, Token.PAREN) or t.value == "+" for t in tokens)
    inputs, needed, tested, blocks = set[Input](), set[Input](), set[Input](), []
    choices, foreign = 0, False
    for token, argument_of, nearby, scalar in _in_context(tokens):
        choices += token.subtype == Token.OPEN and bool(_CHOOSES.fullmatch(_function(token)))
        # IF(A2="","",...) chooses nothing: it only hides the result of an unfilled row.
        choices -= token.value == '""' and bool(_CHOOSES.fullmatch(argument_of))
        if token.subtype != Token.RANGE:
            continue
        sheet, area, pinned = _resolved(token.value, site)
        foreign |= bool(sheet) and not pinned
        if area is None or pinned:
            continue
        if scalar and len(area.columns) == len(site.area.rows) == 1 and site.area.top in area.rows:
            area = area._replace(top=site.area.top, bottom=site.area.top)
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
    fetched = [_lookup(call, site) for call in _calls(tokens) if _FETCHES.fullmatch(call.name)]
    return Formula(
        frozenset(inputs),
        frozenset(needed),
        tuple(blocks),
        branches,
        allows_blanks,
        foreign,
        tuple(filter(None, fetched)),
        any(fetched) and not branches and not _only_gathers(tokens),
        None in fetched,
    )


def _function(token: Token) -> str:
    return str(token.value).upper().removeprefix("_XLFN.").removesuffix("(")


def _in_context(tokens: Sequence[Token]) -> Iterator[tuple[Token, str, list[str], bool]]:
    """Yield each token with its context.

    That is the function of which it is a whole argument, what it is compared with, and whether all the
    functions around it take single values.
    """
    calls = [""]
    for at, token in enumerate(tokens):
        before, after = tokens[max(at - 1, 0)], tokens[at + 1 : at + 3]
        whole = all(other.type in (Token.FUNC, Token.SEP) for other in (before, *after[:1]))
        compared = [other.value for other in after[1:] if after[0].value in ("=", "<>")]
        yield token, calls[-1] if whole else "", compared, all(map(_SCALAR.fullmatch, calls))
        if token.subtype == Token.OPEN:
            calls.append(_function(token))
        elif token.subtype == Token.CLOSE:
            calls.pop()


def _only_gathers(tokens: Sequence[Token]) -> bool:
    """Whether a formula is a sum of several terms, or a function that leaves blanks out, as AVERAGE does."""
    operators = {token.value for token in tokens if token.type == Token.OP_IN} - {"&"}
    return operators == {"+"} or (not operators and bool(_SKIPS_BLANKS.fullmatch(_function(tokens[0]))))


def _calls(tokens: Sequence[Token]) -> Iterator[_Call]:
    """Yield each function call in the tokens, inner ones first."""
    unclosed: list[_Call] = []
    for token in tokens:
        if token.subtype == Token.CLOSE:
            yield unclosed.pop()
        for call in unclosed:
            if token.type == Token.SEP and call is unclosed[-1]:
                call.arguments.append([])
            else:
                call.arguments[-1].append(token)
        if token.subtype == Token.OPEN:
            unclosed.append(_Call(_function(token), [[]]))


def _lookup(call: _Call, site: Site) -> Lookup | None:
    """Describe a call that finds cells by a key, or return None if it is of a form that is not followed."""
    exact = True
    match call:
        case ("VLOOKUP" | "HLOOKUP", [key, table, [place], *mode]) if place.value.isdigit():
            span, across = _span(table, site), call.name == "HLOOKUP"
            results, searches = _line(span, int(place.value), across), [(_line(span, 1, across), key)]
            exact = _is_zero(mode)
        case ("XLOOKUP", [key, searched, returned, *options]):
            results, searches = _span(returned, site), [(_span(searched, site), key)]
            exact = len(options) < 2 or _is_zero(options[1:])
        case ("INDEX", [table, found, *column]) if found and _function(found[0]) == "MATCH":
            *_, (name, inner) = _calls(found)
            number = "".join(token.value for tokens in column for token in tokens)
            if name != "MATCH" or len(inner) < 2 or found[-1].subtype != Token.CLOSE:
                return None
            results, searches = _span(table, site), [(_span(inner[1], site), inner[0])]
            if column:
                results = _line(results, int(number), False) if number.isdigit() else None
            exact = _is_zero(inner[2:])
        case ("SUMIF" | "AVERAGEIF", [searched, key, returned]):
            results, searches = _span(returned, site), [(_span(searched, site), key)]
        case ("SUMIFS" | "AVERAGEIFS" | "MINIFS" | "MAXIFS", [returned, *pairs]):
            results = _span(returned, site)
            searches = [(_span(s, site), key) for s, key in zip(pairs[::2], pairs[1::2], strict=False)]
        case _:
            return None
    criteria = tuple((span, parts) for span, key in searches if span and (parts := _key(key, site)))
    return Lookup(results, criteria, exact) if results and 0 < len(criteria) == len(searches) else None


def _is_zero(arguments: Sequence[Sequence[Token]]) -> bool:
    """Whether the first of `arguments` is given, as 0, FALSE or nothing, which ask for an exact match."""
    return bool(arguments) and "".join(t.value for t in arguments[0]).upper() in ("", "0", "FALSE", "FALSE()")


def _span(argument: Sequence[Token], site: Site) -> Span | None:
    """Return the cells of an argument that is a single reference."""
    if [token.subtype for token in argument] != [Token.RANGE]:
        return None
    sheet, area, _ = _resolved(argument[0].value, site)
    return area and Span(sheet, area)


def _line(span: Span | None, number: int, across: bool) -> Span | None:
    """Return a span's column with this number, or its row if `across`."""
    if span is None:
        return None
    row, column = span.area.top + number - 1, span.area.left + number - 1
    ends = {"top": row, "bottom": row} if across else {"left": column, "right": column}
    return Span(span.sheet, span.area._replace(**ends))


def _key(argument: Sequence[Token], site: Site) -> Key:
    """Return the parts of a key, or none if it is more than cells and constants joined by &."""
    parts: list[str | Input | Span] = []
    for token in argument:
        if token.subtype == Token.RANGE:
            sheet, area, pinned = _resolved(token.value, site)
            if area is None or (len(area.rows) > 1 and site.area.top not in area.rows):
                return ()
            down = area.top - site.area.top if len(area.rows) == 1 else 0
            parts.append(Span(sheet, area) if pinned else Input(sheet, down, area.left))
        elif token.type == Token.OPERAND and not re.search(r'^"[<>=]|[*?]', token.value):
            parts.append(token.value.removeprefix('"').removesuffix('"').replace('""', '"'))
        elif token.value != "&":
            return ()
    return tuple(parts)


def _resolved(reference: str, site: Site) -> tuple[str, Area | None, bool]:
    """Return a reference's other sheet, if any; its cells, if known; and whether `$` pins them to one row."""
    if definition := site.names.get(reference.casefold()):
        # A name's relative references are stored as seen from A1.
        reference = moved(definition, "A1", site.area.top, site.area.left)
    if reference.endswith("]") or any(reference.casefold() == table.name for table in site.tables):
        sheet, area = _in_table(reference, site)
        cells = ""
    else:
        prefix, cells = Translator.strip_ws_name(reference)
        sheet = prefix.removesuffix("!").removeprefix("'").removesuffix("'").replace("''", "'")
        try:
            area = Area.of(cells) if re.search(r"[A-Za-z]\$?\d|:", cells) else None
        except ValueError:  # Such as #REF!, or a name that stands for a constant or a formula.
            area = None
    pinned = bool(area and len(area.rows) == 1 and _PINNED.search(cells))
    return "" if sheet == site.sheet else sheet, area, pinned


def _in_table(reference: str, site: Site) -> tuple[str, Area | None]:
    """Return the sheet and cells of a reference such as Runs, Runs[yield] or Runs[[#This Row],[yield]]."""
    name, *_ = reference.casefold().partition("[")
    words = [fold(re.sub("'(.)", r"\1", word)) for word in _BRACKETED.findall(reference)]
    for table in site.tables:
        around = table.sheet == site.sheet and site.area.left in table.body.columns
        named = [word for word in words if word and (word in table.columns or not word.startswith("#"))]
        columns = [table.columns[word] for word in named or table.columns if word in table.columns]
        if columns and (name == table.name or (not name and around)):
            rows = site.area if "#this row" in words or "[@" in reference else table.body
            return table.sheet, Area(min(columns), rows.top, max(columns), rows.bottom)
    return "", None


def moved(text: str, origin: str, row: int, column: int) -> str:
    """Return the formula `text` of the cell `origin` as it reads when it is copied to `row` and `column`."""
    return str(Translator(f"={text}", origin).translate_formula(address(row, column)))[1:]
