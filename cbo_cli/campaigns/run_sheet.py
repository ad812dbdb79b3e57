"""A large batch or a plate as a sheet to work from: a line for each run, and what they share said once."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType

from cbo_cli.campaigns.wording import estimate_text, setting_text, value_text
from cbo_cli.study import Study
from cbo_cli.terminal.listing import Listing, Series
from cbo_cli.terminal.output import copyable, literal, number
from core.advice.reasons import joined, percent
from core.campaign.advice import Option
from core.messages import Message
from core.problem import Problem

MOST_REASONS = 8  # A larger batch shows only its first reasons.
REFERENCE = "ref"  # stands for the number of a replicate
LEFT_ALONE = "-"

_GAP = 2
_SHORTEST_HEADER = 8  # A longer header breaks between words, if its cells are narrower.


class Column(NamedTuple):
    header: str
    cells: Sequence[str]
    numeric: bool = False

    def lines(self) -> tuple[list[str], list[str]]:
        """Return the lines of the header, and the cells, all of one width. Numbers align at their points."""
        cells = [literal(cell.replace("\n", " ")).plain for cell in self.cells]
        if self.numeric:
            after = [len(cell) - len(cell.partition(".")[0]) for cell in cells]
            cells = [cell + " " * (max(after) - own) for cell, own in zip(cells, after, strict=True)]
        header, width = literal(self.header).plain, max(map(cell_len, cells))
        head = textwrap.wrap(
            header, max(width, _SHORTEST_HEADER), break_long_words=False, break_on_hyphens=False
        )
        width = max([width, *map(cell_len, head)])

        def padded(text: str) -> str:
            spare = " " * (width - cell_len(text))
            return spare + text if self.numeric else text + spare

        return list(map(padded, head)), list(map(padded, cells))

    @property
    def width(self) -> int:
        return _GAP + cell_len(self.lines()[1][0])


@dataclass(frozen=True)
class RunSheet:
    """The runs of a batch, in the order in which to do them.

    A narrow terminal leaves out the last of the `forecasts`. Knobs that do not fit follow in another table,
    with the `keys` again.
    """

    title: str
    shared: Sequence[str]
    keys: Sequence[Column]
    knobs: Sequence[Column]
    forecasts: Sequence[Column]
    notes: Sequence[str]

    @property
    def listing(self) -> Listing:
        """The whole table, without the `shared` values."""
        columns = [*self.keys, *self.knobs, *self.forecasts]
        rows = list(zip(*(column.cells for column in columns), strict=True))
        return Listing(self.title, [column.header for column in columns], rows, self.notes)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        yield literal(self.title, "bold")
        if self.shared:
            yield Series("In every run:", self.shared)
        tables, room = [list(self.keys)], options.max_width + _GAP
        for column in self.knobs:
            if len(tables[-1]) > len(self.keys) and _width([*tables[-1], column]) > room:
                tables.append(list(self.keys))
            tables[-1].append(column)
        omitted = list(self.forecasts)
        while omitted and _width([*tables[-1], omitted[0]]) <= room:
            tables[-1].append(omitted.pop(0))
        for columns in tables:
            yield from ("", *_drawn(columns))
        yield ""
        if omitted:
            yield literal(f"A wider terminal, or --json, also gives: {', '.join(c.header for c in omitted)}.")
        yield from map(literal, self.notes)


def _width(columns: Sequence[Column]) -> int:
    return sum(column.width for column in columns)


def _drawn(columns: Sequence[Column]) -> Iterator[RenderableType]:
    heads, bodies = zip(*(column.lines() for column in columns), strict=True)
    blanks = [" " * cell_len(body[0]) for body in bodies]
    for cells in reversed(list(zip_longest(*map(reversed, heads)))):
        line = copyable((" " * _GAP).join(cell or blank for cell, blank in zip(cells, blanks, strict=True)))
        line.rstrip()
        line.stylize("bold")
        yield line
    yield copyable("\n".join((" " * _GAP).join(cells).rstrip() for cells in zip(*bodies, strict=True)))


def run_sheet(study: Study, options: Sequence[Option]) -> RunSheet:
    """Tabulate suggestions, which may have wells and replicates among them."""
    problem, first = study.problem, options[0].setting
    shared = {
        name: value
        for name, value in first.items()
        if len(options) > 1 and all(option.setting.get(name) == value for option in options)
    }
    numbers = [REFERENCE if each.replicate else str(each.number or at) for at, each in enumerate(options, 1)]
    keys = [Column("#", numbers, True)]
    if shuffled := any(option.number for option in options):
        wells = [option.well or str(at) for at, option in enumerate(options, 1)]
        keys.insert(0, Column("Well" if options[0].well else "Run", wells))
    if any(rows := [None if each.replicate else study.row_offering(each.setting) for each in options]):
        keys.append(Column(study.history.row_word.capitalize(), [str(row or "") for row in rows], True))
    knobs = _knobs(problem, options, [name for name in problem.knob_names if name not in shared])
    gaps = not problem.designed and any(LEFT_ALONE in column.cells for column in knobs)
    idle = [f"Leave a knob alone where it has {LEFT_ALONE}."] * gaps
    return RunSheet(
        "Try next" + ", in this order" * shuffled,
        setting_text(problem, shared).split("\n") if shared else [],
        keys,
        knobs,
        list(_forecasts(study, options)),
        [*idle, *_whole_plots(problem, options, shuffled), *reasons_text(options)],
    )


def _knobs(problem: Problem, options: Sequence[Option], names: Sequence[str]) -> list[Column]:
    """Return a column for each knob that some run sets, or else one for all if each run sets only a few."""
    values = [{name: option.setting[name] for name in names if name in option.setting} for option in options]
    columns = [
        Column(
            name,
            [value_text(problem, name, each[name]) if name in each else LEFT_ALONE for each in values],
            not problem.knob(name).categorical,
        )
        for name in names
        if any(name in each for each in values)
    ]
    together = [Column("Set", [setting_text(problem, each, ", ") if each else "" for each in values])]
    sparse = 2 * sum(map(len, values)) < len(values) * len(columns)
    return together if sparse and _width(together) < _width(columns) else columns


def _forecasts(study: Study, options: Sequence[Option]) -> Iterator[Column]:
    """Yield the columns that tell something, the most useful first."""
    problem = study.problem
    if not all(math.isnan(option.target.mean) for option in options):
        means, _, ends = zip(*(estimate_text(each.target).partition("\n") for each in options), strict=True)
        yield Column(f"Expected {problem.target}", means, True)
        yield Column("90% interval", ends)
        for name in problem.outputs[1:]:
            means = tuple(estimate_text(each.outcomes[name]).partition("\n")[0] for each in options)
            yield Column(f"Expected {name}", means, True)
        if study.rows.failed:
            yield Column("Success", [f"{option.success:.0%}" for option in options], True)
    if not all(math.isnan(option.improvement) for option in options):
        chances = ["" if math.isnan(each.improvement) else percent(each.improvement) for each in options]
        yield Column("Improves", chances, True)
    if any(knob.cost != 1 for knob in problem.knobs):
        yield Column("Cost", [number(option.cost) for option in options], True)


def _whole_plots(problem: Problem, options: Sequence[Option], shuffled: bool) -> list[str]:
    names = [
        knob.name
        for knob in problem.knobs
        if (knob.per_batch or len(options)) < len(options)
        and len({option.setting.get(knob.name) for option in options}) > 1
    ]
    together = f", except that runs with the same {joined(names)} stay together" * bool(names)
    return [f"The order is random{together}."] * (shuffled and len(options) > 1)


def reasons_text(options: Sequence[Option]) -> list[str]:
    """List the reasons by number. Those of a large batch would bury its table, so only a few are given."""
    chosen = sorted(
        (each.number or at, each.reason) for at, each in enumerate(options, 1) if not each.replicate
    )
    reasons = [f"Why {at}: {reason}" for at, reason in chosen]
    if len({reason for _, reason in chosen}) == 1:
        reasons = [f"Why: {chosen[0][1]}"]
    elif len(reasons) > MOST_REASONS:
        reasons[MOST_REASONS // 2 :] = [Message("", "--json gives the reasons for the rest.")]
    return [*dict.fromkeys(f"Why {REFERENCE}: {each.reason}" for each in options if each.replicate), *reasons]
