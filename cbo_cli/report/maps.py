"""Plots over two knobs: contours where both vary smoothly, and otherwise a heat map."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from cbo_cli.report.charts import (
    ADOPT,
    BARRED,
    BREACH,
    FAILED,
    NEXT,
    RISKY,
    Cells,
    frame,
    label_axis,
    legend,
    thinned,
)
from cbo_cli.report.slices import Slice
from cbo_cli.storage.plots import label
from core.problem import Objective

_UNSUPPORTED: dict[str, Any] = {"facecolor": "#ffffffbb", "edgecolor": "#9aa0a9", "hatch": "///"}
_LEVELS = 10
_CHARACTERS_ACROSS = 26


class Marks(NamedTuple):
    """Settings to mark, each `[count, knobs]`."""

    measured: NDArray
    failed: NDArray
    suggested: NDArray
    adopted: NDArray


def shared_levels(slices: Sequence[Slice]) -> NDArray:
    """Choose one colour scale for all the maps.

    It spans at least a typical 90% interval, so that noise does not look like a hill.
    """
    means = np.concatenate([each.mean[each.barred <= 0] for each in slices])
    ends = np.vstack([np.column_stack([each.low.ravel(), each.high.ravel()]) for each in slices])
    span = max(np.median(np.ptp(ends, axis=1)), np.ptp(means))
    # It stays within the intervals, and so off values that the target cannot take.
    low = max(min((means.min() + means.max() - span) / 2, ends.max() - span), ends.min())
    return np.asarray(MaxNLocator(_LEVELS + 2, steps=[1, 2, 2.5, 5, 10]).tick_values(low, low + span))


def surface(cut: Slice, goal: Objective, levels: NDArray, marks: Marks) -> Figure:
    """Map the expected target, brighter where it is better."""
    merit = goal.merit((levels[1:] + levels[:-1]) / 2)
    colours = matplotlib.colormaps["viridis"](0.1 + 0.9 * (merit - merit.min()) / (np.ptp(merit) or 1))
    figure, axes = _coloured(cut, cut.mean, levels, colours, f"expected {goal.name}", "{x:.6g}")
    keys: list[Any] = []
    if goal.value is not None:
        keys += _line(axes, cut, cut.mean - goal.value, f"matches {goal.value:.6g}")
    keys += _region(axes, cut, cut.unsupported, "too little data", _UNSUPPORTED)
    keys += _region(axes, cut, cut.breach, "breaks a limit", BREACH)
    keys += _region(axes, cut, 0.5 - cut.success, "likely to fail", RISKY)
    if all(ruler.labels for ruler in cut.rulers):
        _write_cells(axes, cut, levels, colours)
    return _finished(figure, axes, cut, marks, keys)


def failures(cut: Slice, marks: Marks) -> Figure:
    """Map the chance that a run fails."""
    colours = matplotlib.colormaps["Reds"](np.linspace(0.02, 0.62, _LEVELS))
    levels, risk = np.linspace(0, 1, _LEVELS + 1), 1 - cut.success
    figure, axes = _coloured(cut, risk, levels, colours, "chance of failing", PercentFormatter(1))
    keys = _line(axes, cut, risk - 0.5, "even odds")
    keys += _region(axes, cut, cut.untried, "no run nearby", _UNSUPPORTED)
    return _finished(figure, axes, cut, marks, keys)


def chances(cut: Slice, chance: NDArray, needed: float, window: Cells | None, marks: Marks) -> Figure:
    """Map the `chance` of meeting a specification: blue where it is as high as `needed`, and else orange."""
    short = [float(f"{share * needed:.2g}") for share in (0, 1 / 3, 2 / 3, 8 / 9)]
    levels = np.r_[short, 1 - (1 - needed) * np.array([1, 0.5, 0.1, 0])]
    colours = np.vstack(
        [
            matplotlib.colormaps["Oranges"]([0.46, 0.34, 0.22, 0.09]),
            matplotlib.colormaps["Blues"]([0.2, 0.36, 0.52]),
        ]
    )
    figure, axes = _coloured(
        cut, chance, levels, colours, "chance, in %", lambda x, _: f"{100 * x:.6g}", True
    )
    keys: list[Any] = _region(axes, cut, cut.untried, "no run nearby", _UNSUPPORTED)
    if window is not None:
        keys += axes.plot(
            *border(window),
            color="black",
            linewidth=2,
            zorder=4,
            clip_on=False,
            label="window",
            solid_capstyle="projecting",
        )
    return _finished(figure, axes, cut, marks, keys)


def border(cells: Cells) -> NDArray:
    """Return the x and y of the lines around the chosen cells, with NaN between one line and the next."""
    lines = []
    for turn in (1, -1):
        (own, other), chosen = cells.edges[::turn], cells.chosen.T if turn < 0 else cells.chosen
        for place, sides in zip(own, np.diff(chosen, axis=0, prepend=False, append=False), strict=True):
            ends = other[np.flatnonzero(np.diff(sides, prepend=False, append=False))].reshape(-1, 2)
            lines += [
                np.array([(place, start), (place, stop), (np.nan, np.nan)])[:, ::turn] for start, stop in ends
            ]
    return np.vstack(lines).T


def _coloured(
    cut: Slice,
    field: NDArray,
    levels: NDArray,
    colours: NDArray,
    title: str,
    form: Any,
    every_tick: bool = False,
) -> tuple[Figure, Axes]:
    """Start a map that colours `field` by its `levels`, with a colour bar."""
    across, down = cut.rulers
    slanted = across.knob.categorical * 0.5
    figure, axes = frame(max(3.9, 2.0 + 0.21 * len(down.labels)) + slanted)
    shades = ScalarMappable(BoundaryNorm(levels, len(colours)), ListedColormap(colours))
    field = field.clip(levels[0] + 1e-6 * np.ptp(levels), levels[-1] - 1e-6 * np.ptp(levels))
    if np.isfinite(field).all():
        if across.smooth and down.smooth:
            axes.contourf(across.places, down.places, field.T, levels, colors=colours).set_edgecolor("face")
        else:
            bands = np.digitize(field, levels) - 1
            for band in np.unique(bands):
                axes.add_artist(PathPatch(_cells(cut, bands == band), color=colours[band], linewidth=0.3))
        bar = figure.colorbar(shades, ax=axes, location="top", aspect=30, pad=0.02, format=form)
        skipped = len(levels) * (2 + max(len(f"{x:.6g}") for x in levels)) // 36
        bar.set_ticks(levels[:: 1 if every_tick else 1 + skipped].tolist())
        bar.set_label(label(title, 44))
        bar.outline.set_visible(False)
        bar.minorticks_off()
    return figure, axes


def _finished(figure: Figure, axes: Axes, cut: Slice, marks: Marks, keys: list[Any]) -> Figure:
    """Cover what is not allowed, and add the marks, the axes and the legend."""
    keys += _region(axes, cut, cut.barred, "not allowed", BARRED | {"zorder": 3}, anywhere=True)
    across, down = cut.rulers
    in_cells = bool(across.labels and down.labels)
    measured: dict[str, Any] = {"marker": "o", "ms": 3, "mfc": "white", "mec": "#30343a", "mew": 0.5}
    styles = (measured | {"label": "measured"}, FAILED, NEXT, ADOPT | {"label": cut.through})
    for index, (numbers, style) in enumerate(zip(marks, styles, strict=True)):
        places = np.column_stack([ruler.place(numbers[:, ruler.column]) for ruler in cut.rulers])
        inside = [
            (places[:, k] >= r.edges[0]) & (places[:, k] <= r.edges[-1]) for k, r in enumerate(cut.rulers)
        ]
        places = np.unique(places[inside[0] & inside[1]], axis=0)
        if in_cells:  # Each kind has a corner, which leaves the middle to the number.
            places = places + [(-0.36, -0.27), (-0.36, 0.25), (0.36, 0.25), (0.36, -0.2)][index]
        if len(places):
            shown = places[thinned(np.arange(len(places)))]
            keys += axes.plot(*shown.T, linestyle="", clip_on=False, zorder=5 + index, **style)
    label_axis(axes, "x", across)
    label_axis(axes, "y", down)
    axes.spines[:].set_visible(False)
    legend(figure, keys)
    return figure


def _region(
    axes: Axes, cut: Slice, field: NDArray, name: str, style: dict[str, Any], anywhere: bool = False
) -> list[Patch]:
    """Cover the settings where `field` is above 0. Returns the legend's key, if any of them can be seen."""
    if not ((field > 0) & (anywhere | (cut.barred <= 0))).any():
        return []
    across, down = cut.rulers
    if smooth := across.smooth and down.smooth:
        filled = axes.contourf(across.places, down.places, field.T, [1e-12, 2])
        (outline,) = filled.get_paths()
        filled.remove()
    else:
        outline = _cells(cut, field > 0)
    axes.add_artist(PathPatch(outline, linewidth=0.6 * smooth, **({"zorder": 2} | style)))
    return [Patch(label=name, linewidth=0.6, **style)]


def _line(axes: Axes, cut: Slice, field: NDArray, name: str) -> list[Any]:
    """Draw the contour on which `field` is 0. Returns the legend's key, if there is such a contour."""
    across, down = cut.rulers
    if not (across.smooth and down.smooth and field.min() < 0 < field.max()):
        return []
    axes.contour(across.places, down.places, field.T, [0], colors="black", linewidths=1.2, zorder=1.5)
    return axes.plot([], [], color="black", linewidth=1.2, label=name)


def _cells(cut: Slice, chosen: NDArray) -> Path:
    """Return one outline for the chosen cells, with neighbours in a row joined."""
    xs, ys = (ruler.edges for ruler in cut.rulers)
    changes = np.diff(chosen.T.astype(int), prepend=0, append=0)
    corners = [
        [(xs[start], ys[row]), (xs[stop], ys[row]), (xs[stop], ys[row + 1]), (xs[start], ys[row + 1])]
        for (row, start), (_, stop) in zip(np.argwhere(changes > 0), np.argwhere(changes < 0), strict=True)
    ]
    return Path.make_compound_path_from_polys(np.array(corners))


def _write_cells(axes: Axes, cut: Slice, levels: NDArray, colours: NDArray) -> None:
    """Write the forecasts in the cells, if they fit. Those that rest on too little data are in brackets."""
    digits = max(0, 1 - int(np.floor(np.log10(np.ptp(levels)))))
    texts = {
        (x, y): ("({})" if cut.unsupported[x, y] > 0 else "{}").format(f"{cut.mean[x, y]:z.{digits}f}")
        for x, y in np.argwhere(cut.barred <= 0).tolist()
    }
    if max(map(len, texts.values())) * len(cut.mean) <= _CHARACTERS_ACROSS:
        # Green counts most towards brightness, and rises along viridis.
        brightness = colours[np.digitize(cut.mean, levels[1:-1]), 1]
        veiled = (cut.unsupported > 0) | (cut.breach > 0) | (cut.success < 0.5)
        for (x, y), words in texts.items():
            ink = "black" if veiled[x, y] or brightness[x, y] > 0.6 else "white"
            axes.text(x, y, words, ha="center", va="center", fontsize=8, color=ink, zorder=4)
