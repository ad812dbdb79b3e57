"""Showing results as text: tables and lists that fit the terminal's width, and means with intervals."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.console import Console, ConsoleOptions, RenderableType

from cbo_cli.terminal.output import interval, literal, number, table

if TYPE_CHECKING:
    from validation.statistics import Mean


SETTINGS = "Set"  # the header of a column that has a line for each knob
_WIDEST = 110  # Longer lines are hard to follow, and off a terminal nothing else limits them.
_GAP = "  "


class Listing(NamedTuple):
    """A table of plain text, with sentences to print under it."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        yield table(self.title, self.headers, _fitted(self, min(options.max_width, _WIDEST)))
        yield from map(literal, self.notes)


class Series(NamedTuple):
    """A bold lead followed by a list of items. Lines break only between items."""

    lead: str
    items: Sequence[str]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        line = literal("").append(literal(self.lead, "bold"))
        for at, item in enumerate(self.items, 1):
            text = literal(item + "," * (at < len(self.items)))
            if line.cell_len + 1 + text.cell_len > options.max_width:
                yield line
                line = literal(" ")
            line = line.append(" ").append(text)
        yield line


def _fitted(listing: Listing, width: int) -> Sequence[Sequence[str]]:
    """Lay out the `SETTINGS` column with as many knobs to a line as fit in `width`."""
    if SETTINGS not in listing.headers or not listing.rows:
        return listing.rows

    def spare(rows: Sequence[Sequence[str]]) -> list[int]:
        widths = [_width(column) for column in zip(listing.headers, *rows, strict=True)]
        return [width - sum(widths) - 3 * len(widths) - 1 + own for own in widths]

    place = list(listing.headers).index(SETTINGS)
    settings = [row[place].split("\n") for row in listing.rows]
    most = max(map(len, settings))
    flat = [[cell.replace("\n", " ") for cell in row] for row in listing.rows]
    layouts = [(flat, most), *((listing.rows, -(-most // lines)) for lines in range(2, most + 1))]
    for rows, across in layouts:
        cells = _in_columns(settings, across)
        if _width(cells) <= spare(rows)[place]:
            return [[*row[:place], cell, *row[place + 1 :]] for row, cell in zip(rows, cells, strict=True)]
    return listing.rows


def _width(cells: Sequence[str]) -> int:
    text = "\n".join(cells)
    return max(map(len if text.isascii() else cell_len, text.split("\n")))


def _in_columns(cells: Sequence[Sequence[str]], across: int) -> list[str]:
    """Join each cell's items, `across` to a line, so that they align from one cell to the next."""
    grids = [[items[at : at + across] for at in range(0, len(items), across)] for items in cells]
    widths = [_width(column) for column in zip_longest(*(line for g in grids for line in g), fillvalue="")]
    return [
        "\n".join(_GAP.join(map(set_cell_size, line, widths)).rstrip() for line in grid) for grid in grids
    ]


def gain_text(gain: "Mean") -> str:
    """Format a paired difference as `estimate [low, high]`."""
    bounds = f" {interval(gain.interval, 3)}" if gain.interval else ""
    return f"{number(gain.estimate, 3)}{bounds}"


def margin(mean: "Mean") -> float:
    """Return half the width of a mean's symmetric interval, or 0 if it has none."""
    return mean.interval[1] - mean.estimate if mean.interval else 0.0
