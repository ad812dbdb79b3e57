"""The page's elements. They are built as a tree, so that no text of the user's can turn into markup."""

import base64
import io
import re
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from lxml.html import HtmlElement, builder
from matplotlib.figure import Figure

Element: TypeAlias = HtmlElement
Content: TypeAlias = Element | str | None

_NOT_IN_HTML = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_PIXELS_PER_INCH = 96
_PHONE_WIDTH = 360
_LEAST_SCALE, _MOST_SCALE, _COMFORTABLE_WIDTH = 0.8, 1.25, 640


def tag(kind: str, /, *children: Content, **attributes: str) -> Element:
    """An element of a `kind` such as "p" or "p.note". Children that are None or empty text are left out."""
    name, *classes = kind.split(".")
    attributes |= {"class": " ".join(classes)} if classes else {}
    return builder.E(
        name,
        {key.replace("_", "-"): _clean(value) for key, value in attributes.items()},
        *(_clean(child) if isinstance(child, str) else child for child in children if child is not None),
    )


def section(title: str, *children: Content) -> Element:
    return tag("section", tag("h2", title), *children)


def note(*sentences: str) -> Element:
    return tag("p.note", " ".join(filter(None, sentences)))


def bullets(kind: str, items: Sequence[str]) -> Element | None:
    return tag(f"ul.{kind}", *(tag("li", item) for item in items)) if items else None


def folded(summary: str, *children: Content) -> Element:
    return tag("details", tag("summary", summary), *children)


def panel(title: str, figure: Figure, description: str, *remarks: str) -> Element:
    caption = tag("figcaption", title)
    return tag("figure", caption, image(figure, description), note(*remarks) if any(remarks) else None)


def panels(figures: Iterable[Element]) -> Element:
    return tag("div.panels", *figures)


def image(figure: Figure, description: str) -> Element:
    """Each plot is an image of its own, so that ids and styles of two SVG files cannot clash."""
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    data = base64.b64encode(svg.getvalue()).decode()
    return tag("img", alt=description, src=f"data:image/svg+xml;base64,{data}")


def wide_image(figure: Figure, description: str) -> Element:
    """An image that scrolls sideways sooner than shrink until it cannot be read."""
    picture = image(figure, description)
    width = _PIXELS_PER_INCH * figure.get_figwidth()
    enlarged = min(_MOST_SCALE * width, max(width, _COMFORTABLE_WIDTH))
    picture.set("style", f"width: {enlarged:.0f}px; min-width: {_LEAST_SCALE * width:.0f}px")
    hint = (
        tag("p.note.phone", "Scroll sideways for the rest.") if _LEAST_SCALE * width > _PHONE_WIDTH else None
    )
    return tag("div", hint, tag("div.scroll", picture))


def _clean(text: str) -> str:
    return _NOT_IN_HTML.sub(" ", text)
