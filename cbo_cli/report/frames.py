"""What the report's plots have in common: their size, their axes, and what each mark means."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, LogLocator, MaxNLocator, NullFormatter
from numpy.typing import NDArray

from cbo_cli.report.sweeps import Ruler
from cbo_cli.storage.plot_style import HIGHLIGHT, label

Style = dict[str, Any]

ADOPT: Style = {"marker": "*", "ms": 13, "mfc": HIGHLIGHT, "mec": "white", "mew": 0.8, "label": "adopt"}
NEXT: Style = {"marker": "D", "ms": 5.5, "mfc": "#c2298a", "mec": "white", "mew": 0.8, "label": "try next"}
FAILED: Style = {"marker": "X", "ms": 6.5, "mfc": "black", "mec": "white", "mew": 0.5, "label": "failed"}
BARRED: Style = {"facecolor": "#b9bec6", "edgecolor": "#b9bec6"}
BREACH: Style = {"facecolor": "#fdeed9a8", "edgecolor": "#8c4a04", "hatch": "\\\\\\"}
RISKY: Style = {"facecolor": "#fbdcd8b8", "edgecolor": "#c0392b", "hatch": "xx"}

MOST_DOTS = 400

_WIDTH = 4.0  # inches: a phone shows a plot at nearly its full size


def frame(height: float = 3.2) -> tuple[Figure, Axes]:
    figure = Figure((_WIDTH, height), layout="constrained")
    axes = figure.subplots()
    axes.locator_params(nbins=5)
    axes.ticklabel_format(useOffset=False)
    return figure, axes


def legend(figure: Figure, keys: Sequence[Any] | None = None) -> None:
    """Below the plot. By default it explains everything that was drawn with a label."""
    keys = figure.axes[0].get_legend_handles_labels()[0] if keys is None else keys
    longest = max((len(str(key.get_label())) for key in keys), default=0)
    columns = max(columns for columns in (2, 3, 4) if columns == 2 or columns * (longest + 4) <= 60)
    if keys:
        figure.legend(
            handles=keys,
            loc="outside lower center",
            ncols=columns,
            columnspacing=1,
            handlelength=1.4,
            handletextpad=0.5,
        )


def rule(axes: Axes, side: Literal["x", "y"], ruler: Ruler, margin: float = 0) -> None:
    """Make one side of a plot show a knob's values. Labels are read from the top."""
    axis, ends = getattr(axes, f"{side}axis"), ruler.edges[[0, -1]].tolist()
    if not ruler.labels:
        spare = np.array([-margin, margin])
        ends = (ends * (ends[1] / ends[0]) ** spare if ruler.logged else ends + np.ptp(ends) * spare).tolist()
    width, name = 42 if side == "x" else 32, ruler.knob.name
    size = 9 if len(name) <= width else 7  # Smaller type is better than a broken name.
    axis.set_label_text(label(name, 9 * width // size, lines=3), fontsize=size)
    if ruler.labels:
        texts = [label(text, 18 if side == "y" else 14) for text in ruler.labels]
        crowded = side == "x" and len(texts) * (1 + max(map(len, texts))) > 30
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
        axis.set_ticks(range(len(texts)), texts, fontsize=8, **slant)
    elif ruler.logged:
        log_scale(axes, side, *ends)
    elif ruler.knob.integer:
        axis.set_major_locator(MaxNLocator(5, integer=True))
    axes.set(**{f"{side}lim": ends[::-1] if side == "y" and ruler.knob.categorical else ends})


def log_scale(axes: Axes, side: Literal["x", "y"], low: float, high: float) -> None:
    """With plain numbers, since matplotlib's own labels are mathtext."""
    axes.set(**{f"{side}scale": "log"})
    axis = getattr(axes, f"{side}axis")
    if high < 10 * low:
        axis.set_major_locator(FixedLocator([x for x in MaxNLocator(4).tick_values(low, high) if x > 0]))
    else:
        axis.set_major_locator(LogLocator(subs=(1, 3) if high < 300 * low else (1,), numticks=7))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def thinned(rows: NDArray) -> NDArray:
    """A random sample of many rows, which keeps the page small."""
    return np.random.default_rng(0).choice(rows, MOST_DOTS, replace=False) if len(rows) > MOST_DOTS else rows


def dots(axes: Axes, x: NDArray, y: NDArray, name: str, colour: str, chosen: NDArray | bool = True) -> None:
    """Rows of the log. A sample of many keeps the most extreme."""
    rows = np.flatnonzero(chosen & np.isfinite(x) & np.isfinite(y))
    if len(rows):
        shown = np.union1d(
            thinned(rows), rows[[x[rows].argmin(), x[rows].argmax(), y[rows].argmin(), y[rows].argmax()]]
        )
        name += " (sample)" * (len(shown) < len(rows))
        alpha = 0.7 if len(rows) < 100 else 0.45
        axes.plot(x[shown], y[shown], "o", color=colour, mew=0, ms=3.5, alpha=alpha, label=name, zorder=1.5)
