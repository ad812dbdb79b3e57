"""What all plots share: the check of their path, their colours and style, and the wrapping of labels."""

import textwrap
from pathlib import Path
from typing import Any

from cbo_cli.storage.files import check_writable
from core.errors import InputError

ACCENT, HIGHLIGHT, MUTED = "#1f6fb2", "#d95f02", "#8a8f98"

MATPLOTLIB: dict[Any, Any] = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.sans-serif": ["DejaVu Sans"],  # An SVG file repeats this list for each piece of text.
    "font.size": 9,
    "hatch.linewidth": 0.6,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "lines.markersize": 4,
    "svg.fonttype": "none",  # The browser draws the text, so that every script has its glyphs.
    "svg.hashsalt": "cbo",  # The same study gives the same bytes.
    "text.parse_math": False,
    "text.usetex": False,
}


def plot_path(path: Path) -> Path:
    """Check the path for `--plot` before the work.

    It must end in .png, so a slip cannot overwrite an input.
    """
    if path.suffix.lower() != ".png":
        raise InputError(f"--plot {path}: the plot is a PNG image. End the name in .png.")
    path.parent.mkdir(parents=True, exist_ok=True)
    check_writable(path)
    return path


def printable(text: str) -> str:
    """Return `text` on one line, without the characters that XML cannot hold."""
    return "".join(character if character.isprintable() else " " for character in text)


def label(text: str, width: int, lines: int = 2) -> str:
    """Wrap `text` to fit a plot. A long one loses its middle, since names often differ at the end."""
    text = printable(text)
    wrapped = textwrap.wrap(text, width)
    if len(wrapped) <= lines:
        return "\n".join(wrapped)
    half = (width * lines - 1) // 2
    short = text if len(text) <= width * lines else f"{text[:half]}…{text[-half:]}"
    return "\n".join(short[start : start + width] for start in range(0, len(short), width))
