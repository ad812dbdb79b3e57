"""Listings as HTML tables that a phone can show too."""

import re
from collections.abc import Sequence

from cbo_cli.report.markup import Element, folded, note, section, tag
from cbo_cli.terminal.listing import SETTINGS, Listing

_MOST_PHONE_COLUMNS = 3
_MOST_KNOB_CHARACTERS = 90  # across the columns of all the knobs
_ESTIMATE = re.compile(r"([-+.\de]+\n)?\[\S+, \S+\]")


def table(listing: Listing, stack: bool = False) -> Element:
    """With `stack`, a table that is too wide for a phone is shown there as a card for each row."""
    headers = listing.headers
    rows = [tag("tr", *(_cell(*pair) for pair in zip(headers, row, strict=True))) for row in listing.rows]
    kind = "table.stacked" if stack and len(headers) > _MOST_PHONE_COLUMNS else "table"
    head = tag("thead", tag("tr", *(tag("th", name, scope="col") for name in headers)))
    return tag("div.scroll", tag(kind, head, tag("tbody", *rows)))


def listing_section(listing: Listing, stack: bool = True) -> Element:
    return section(listing.title, table(listing, stack), *(tag("p", text) for text in listing.notes))


def folded_table(listing: Listing) -> Element:
    return folded(listing.title, table(listing), *map(note, listing.notes))


def by_knob(listing: Listing, knobs: Sequence[str]) -> Listing:
    """With a column for each knob in place of the one that holds the settings, if there is room."""
    if SETTINGS not in listing.headers:
        return listing
    at = list(listing.headers).index(SETTINGS)
    settings = [_values(row[at], knobs) for row in listing.rows]
    used = [name for name in knobs if any(name in setting for setting in settings)]
    width = sum(3 + max(len(name), *(len(setting.get(name, "")) for setting in settings)) for name in used)
    whole = all(
        len(each) == row[at].count("\n") + 1 for each, row in zip(settings, listing.rows, strict=True)
    )
    if not (whole and 0 < width <= _MOST_KNOB_CHARACTERS):
        return listing
    rows = [
        [*row[:at], *(setting.get(name, "left alone") for name in used), *row[at + 1 :]]
        for row, setting in zip(listing.rows, settings, strict=True)
    ]
    return listing._replace(headers=[*listing.headers[:at], *used, *listing.headers[at + 1 :]], rows=rows)


def _values(setting: str, knobs: Sequence[str]) -> dict[str, str]:
    """Of the lines `NAME = VALUE` that can only be about one of the `knobs`."""
    values = {}
    for line in setting.split("\n"):
        if len(names := [name for name in knobs if line.startswith(f"{name} = ")]) == 1:
            values[names[0]] = line.removeprefix(f"{names[0]} = ")
    return values


def _cell(header: str, text: str) -> Element:
    if header == SETTINGS:
        content = tag("div.lines", *(tag("div", line) for line in text.split("\n")))
    elif _ESTIMATE.fullmatch(text):  # It takes one line if there is room, and never breaks in the interval.
        *mean, ends = text.split("\n")
        content = tag("div", *(f"{each} " for each in mean), tag("span.interval", ends))
    else:
        content = tag("div", text)
    return tag("td", content, data_label=header)
