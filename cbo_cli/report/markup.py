"""The page's HTML elements and tables. They are built as a tree, so that no user's text can become markup."""

import base64
import io
import re
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from lxml.html import HtmlElement, builder
from matplotlib.figure import Figure

from cbo_cli.terminal.listing import SETTINGS, Listing
from core.messages import findings

Element: TypeAlias = HtmlElement
Content: TypeAlias = Element | str | None

_NOT_IN_HTML = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_PIXELS_PER_INCH = 96
_PHONE_WIDTH = 345  # within the page's margins
_LEAST_SCALE, _MOST_SCALE, _COMFORTABLE_WIDTH = 0.8, 1.25, 640

_MOST_PHONE_COLUMNS = 3
_MOST_KNOB_CHARACTERS = 90  # across the columns of all the knobs
_ESTIMATE = re.compile(r"([-+.\de]+\n)?\[\S+, \S+\]")


def tag(kind: str, /, *children: Content, **attributes: str) -> Element:
    """Make an element of a `kind` such as "p" or "p.note". Children that are None are left out."""
    name, *classes = kind.split(".")
    attributes |= {"class": " ".join(classes)} if classes else {}
    return builder.E(
        name,
        {key.replace("_", "-"): _clean(value) for key, value in attributes.items()},
        *(_clean(child) if isinstance(child, str) else child for child in children if child is not None),
    )


def _clean(text: str) -> str:
    return _NOT_IN_HTML.sub(" ", text)


def section(title: str, *children: Content) -> Element:
    return tag("section", tag("h2", title), *children)


def note(*sentences: str) -> Element:
    return tag("p.note", " ".join(filter(None, sentences)))


def alert_box(words: str) -> Element | None:
    return tag("p.alert", words) if words else None


def bullets(kind: str, items: Sequence[str]) -> Element | None:
    return tag(f"ul.{kind}", *(tag("li", item) for item in items)) if items else None


def folded(summary: str, *children: Content) -> Element:
    return tag("details", tag("summary", summary), *children)


def panel(title: str, figure: Figure, description: str, *remarks: str) -> Element:
    caption = tag("figcaption", title)
    return tag("figure", caption, _image(figure, description), note(*remarks) if any(remarks) else None)


def panels(figures: Iterable[Element]) -> Element:
    return tag("div.panels", *figures)


def _image(figure: Figure, description: str) -> Element:
    """Embed a plot as an image of its own, so that the ids and styles of two SVG files cannot clash."""
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    data = base64.b64encode(svg.getvalue()).decode()
    return tag("img", alt=description, src=f"data:image/svg+xml;base64,{data}")


def wide_image(figure: Figure, description: str) -> Element:
    """Embed a plot that scrolls sideways rather than shrink until it cannot be read."""
    picture = _image(figure, description)
    width = _PIXELS_PER_INCH * figure.get_figwidth()
    enlarged = min(_MOST_SCALE * width, max(width, _COMFORTABLE_WIDTH))
    picture.set("style", f"width: {enlarged:.0f}px; min-width: {_LEAST_SCALE * width:.0f}px")
    return tag("div", scroll_hint(_LEAST_SCALE * width), tag("div.scroll", picture))


def scroll_hint(pixels: float) -> Element | None:
    """Tell the reader on a phone, which shows no scroll bar, that something this wide goes on."""
    return tag("p.note.phone", "Scroll sideways for the rest.") if pixels > _PHONE_WIDTH else None


def table(listing: Listing, stack: bool = False) -> Element:
    """Make a table. With `stack`, one that is too wide for a phone is shown there as a card for each row."""
    headers = listing.headers
    rows = [tag("tr", *(_cell(*pair) for pair in zip(headers, row, strict=True))) for row in listing.rows]
    kind = "table.stacked" if stack and len(headers) > _MOST_PHONE_COLUMNS else "table"
    head = tag("thead", tag("tr", *(tag("th", name, scope="col") for name in headers)))
    return tag("div.scroll", tag(kind, head, tag("tbody", *rows)))


def _cell(header: str, text: str) -> Element:
    if header == SETTINGS:
        content = tag("div.lines", *(tag("div", line) for line in text.split("\n")))
    elif _ESTIMATE.fullmatch(text):  # It takes one line if there is room, and never breaks in the interval.
        *mean, ends = text.split("\n")
        content = tag("div", *(f"{each} " for each in mean), tag("span.interval", ends))
    else:
        content = tag("div", text)
    return tag("td", content, data_label=header)


def listing_section(listing: Listing, stack: bool = True) -> Element:
    return section(
        listing.title, table(listing, stack), *(tag("p", text) for text in findings(listing.notes))
    )


def titled_table(listing: Listing) -> list[Element]:
    """Return a table under a heading of its own, within a section."""
    return [tag("h3", listing.title), table(listing, stack=True), *map(note, findings(listing.notes))]


def folded_table(listing: Listing) -> Element:
    return folded(listing.title, table(listing), *map(note, findings(listing.notes)))


def by_knob(listing: Listing, knobs: Sequence[str]) -> Listing:
    """Replace a listing's column of settings with a column for each knob, if there is room."""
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
    """Parse the lines `NAME = VALUE` of a setting, skipping any that could be about several `knobs`."""
    values = {}
    for line in setting.split("\n"):
        if len(names := [name for name in knobs if line.startswith(f"{name} = ")]) == 1:
            values[names[0]] = line.removeprefix(f"{names[0]} = ")
    return values
