"""Tables and lists that fit the terminal."""

import io

import pytest
from rich.console import Console

from cbo_cli.terminal.listing import Listing, Series

SETTINGS = [[f"knob{at} = {10**row + at}" for at in range(6 - row)] for row in range(3)]


def shown(view, width):
    Console(file=(stream := io.StringIO()), width=width).print(view)
    return stream.getvalue().splitlines()


@pytest.mark.parametrize(("width", "lines"), [(110, 3), (70, 6), (44, 8), (36, 15)])
def test_settings_share_lines_as_far_as_the_width_allows(width, lines):
    listing = Listing("T", ["Set", "y"], [("\n".join(items), "1.5\n[1, 2]") for items in SETTINGS])
    text = shown(listing, width)
    assert len(text) - 5 == lines and max(map(len, text)) <= width
    assert all(f" {item} " in "\n".join(text) for items in SETTINGS for item in items)


def test_a_series_breaks_only_between_items_and_is_no_markup():
    assert shown(Series("Adopt:", ["a = 1", "[bold]b = 22", "c = 3"]), 24) == [
        "Adopt: a = 1,",
        "  [bold]b = 22, c = 3",
    ]
