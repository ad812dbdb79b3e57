"""What the plots of every suite share: a grid of panels, and each method's curve in its own style."""

import io
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from cbo_cli.benchmarks.regret.names import in_order, optimism_of
from validation.regret.scores import Scored, curve
from validation.regret.suites import OURS

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
_BLUE, _SKY, _RED, _ORANGE, _PINK, _GREY = "#0072B2", "#56B4E9", "#D55E00", "#E69F00", "#CC79A7", "#999999"
_STYLES = {
    OURS: (_BLUE, "-"),
    f"{OURS}-afresh": (_BLUE, "--"),
    f"{OURS}:explore": (_SKY, "-"),
    f"{OURS}:exploit": (_SKY, "--"),
    f"{OURS}:causes": (_SKY, ":"),
    "random": (_GREY, "--"),
    "random-rows": (_GREY, "-"),
    "botorch": (_RED, "--"),
    "botorch-stock": (_RED, "-"),
    "botorch-ancestors": (_ORANGE, "-"),
    "botorch-no-obs": (_RED, ":"),
    "tpe": (_PINK, "-"),
    "baybe": (_PINK, "-"),
    "baybe-pooled": (_PINK, ":"),
    "baybe-afresh": (_PINK, "--"),
}

T = TypeVar("T")


def colour_of(method: str) -> str:
    """The rules are green, and darker the more optimistic."""
    if (optimism := optimism_of(method)) is not None:
        return to_hex(colormaps["Greens"](1 - 0.6 / (1 + 2 * optimism)))
    return _STYLES.get(method, ("black", "-"))[0]


def draw_curves(axes: Axes, places: Sequence[int], results: Sequence[Scored]) -> None:
    """Each method's mean regret at the `places`, with its 95% band."""
    for name in in_order(results[0].runs):
        means, colour, ours = curve(results, name), colour_of(name), name == OURS
        line, dashes = [mean.estimate for mean in means], _STYLES[name][1] if name in _STYLES else "-"
        axes.plot(places, line, dashes, color=colour, label=name, linewidth=1.2 + ours, zorder=2 + ours)
        if bands := [mean.interval for mean in means if mean.interval]:
            low, high = zip(*bands, strict=True)
            axes.fill_between(places, low, high, color=colour, alpha=0.08, linewidth=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.25)


def panels_png(
    title: str,
    panels: Mapping[str, T],
    draw: Callable[[Axes, T], None],
    across: int,
    size: tuple[float, float],
) -> bytes:
    """At most `across` panels in a row, each of `size` inches, over one legend."""
    columns, rows = min(len(panels), across), math.ceil(len(panels) / across)
    width = max(size[0] * columns, 6.5)
    figure = Figure(figsize=(width, size[1] * rows + 1), layout="constrained")
    for place, (name, results) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(rows, columns, place)
        axes.set_title(name, size=10, parse_math=False)
        draw(axes, results)
    lines = {
        str(line.get_label()): line for axes in figure.axes for line in axes.get_legend_handles_labels()[0]
    }
    shown = [lines[name] for name in in_order(lines)]
    figure.legend(handles=shown, loc="outside lower center", ncols=int(width / 1.8), frameon=False)
    figure.suptitle(title, size=10)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=100)
    return image.getvalue()
