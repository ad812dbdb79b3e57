"""Plots of one outcome against another: predicted against measured, and the Pareto front."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from cbo_cli.report.frames import ADOPT, NEXT, Style, dots, frame, legend, thinned
from cbo_cli.storage.plot_style import ACCENT, HIGHLIGHT, MUTED, label
from core.campaign.advice import Option
from core.campaign.cross_validation.records import HeldOutRow
from core.campaign.cross_validation.scoring import coverage
from core.history import History
from core.problem import Objective, Problem

_DIRECTIONS = {"maximize": "higher is better", "minimize": "lower is better"}
_LABEL_ROOM = 0.06  # of the axes


def predicted(name: str, rows: Sequence[HeldOutRow]) -> Figure:
    """Each measurement against its forecast by a model that had not seen it. Slips are left out."""
    figure, axes = frame(3.9)
    kept = [row for row in rows if not row.discounted]
    shown = [kept[at] for at in thinned(np.arange(len(kept)))]
    sample = " (sample)" * (len(shown) < len(kept))
    for covered, colour, words in ((True, ACCENT, "inside its interval"), (False, HIGHLIGHT, "outside")):
        numbers = [(row.measured, row.predicted, *row.interval) for row in shown if row.covered == covered]
        if numbers:
            x, y, low, high = np.transpose(numbers)
            axes.vlines(x, low, high, color=colour, alpha=0.25 if len(shown) < 150 else 0.1, linewidth=0.8)
            dots(axes, x, y, words + sample, colour)
    values = [value for row in shown for value in (row.measured, row.predicted)]
    spare = 0.08 * (np.ptp(values) or abs(values[0]) or 1)
    ends = (min(values) - spare, max(values) + spare)
    axes.plot(ends, ends, color="black", linewidth=0.8, zorder=1)
    axes.set(xlim=ends, ylim=ends, xlabel=label(f"measured {name}", 42))
    axes.set_ylabel(label(f"predicted {name}", 36))
    legend(figure)
    return figure


def rates(name: str, rows: Sequence[HeldOutRow]) -> Figure:
    """For an outcome of 0 or 1: how often it was 1, among rows with about the same forecast."""
    figure, axes = frame(3.9)
    chances, outcomes = np.transpose(sorted((row.predicted, row.measured) for row in rows))
    groups = np.array_split(np.arange(len(rows)), np.clip(len(rows) // 15, 2, 10))
    x, y = (np.array([values[group].mean() for group in groups]) for values in (chances, outcomes))
    low, high = np.transpose([coverage(outcomes[group] > 0, group)[1] for group in groups])
    axes.hlines(x, low, high, color=ACCENT, linewidth=1, label="95% interval")
    axes.plot(y, x, "o", color=ACCENT, ms=5, label=f"about {len(groups[0])} rows")
    axes.plot((0, 1), (0, 1), color="black", linewidth=0.8, zorder=1)
    axes.set(xlabel=label(f"measured share of {name} = 1", 42), ylabel="predicted chance")
    legend(figure)
    return figure


def front(
    problem: Problem,
    history: History,
    goals: tuple[Objective, Objective],
    options: Sequence[Option],
    best: Option,
    suggestions: Sequence[Option],
) -> Figure:
    """Two objectives of the Pareto `options`, which are numbered from 1, over the rows of the log."""
    figure, axes = frame(3.9)
    x, y = (history.values[:, history.names.index(goal.name)] for goal in goals)
    dots(axes, x, y, "measured", MUTED)
    x, y = _estimates(goals, options)
    axes.hlines(y[0], x[1], x[2], color=ACCENT, alpha=0.4, linewidth=1, label="90% interval")
    axes.vlines(x[0], y[1], y[2], color=ACCENT, alpha=0.4, linewidth=1)
    axes.plot(x[0], y[0], "o", color=ACCENT, ms=6, mec="white", mew=0.6, label="front", zorder=3)
    for chosen, style in ((suggestions, NEXT), ([best], ADOPT)):
        if chosen:
            axes.plot(*_estimates(goals, chosen)[:, 0], linestyle="", zorder=4, **style)
    lines: tuple[Any, Any] = ((axes.set_xlabel, axes.axvline), (axes.set_ylabel, axes.axhline))
    for goal, (name_axis, mark) in zip(goals, lines, strict=True):
        aim = _DIRECTIONS.get(goal.goal) or f"to match {goal.value:.6g}"
        name_axis(f"{label(goal.name, 36)}\n({aim})")
        if goal.value is not None:
            mark(goal.value, color=MUTED, linewidth=1, zorder=1)
        for limit in problem.limits:
            for end in (limit.low, limit.high) if limit.name == goal.name else ():
                if np.isfinite(end):
                    mark(end, color="#8c2d04", linestyle="--", linewidth=1, zorder=1, label="limit")
    if len(options) > 1:
        _number(axes, x[0], y[0], [-1 if goal.goal == "minimize" else 1 for goal in goals])
    legend(figure)
    return figure


def _estimates(goals: Sequence[Objective], options: Sequence[Option]) -> NDArray:
    """`[goals, 3, options]`: the means, and the ends of their intervals."""
    outcomes = [[option.outcomes[goal.name] for option in options] for goal in goals]
    return np.array([[(each.mean, *each.interval) for each in row] for row in outcomes]).transpose(0, 2, 1)


def _number(axes: Axes, x: NDArray, y: NDArray, better: Sequence[int]) -> None:
    """The ends first, then those between for which there is room. The `better` side has the fewest marks."""
    axes.margins(0.1)
    style: Style = {
        "textcoords": "offset points",
        "ha": "center",
        "va": "center",
        "weight": "bold",
        "zorder": 5,
    }
    places = np.column_stack([x / np.ptp(axes.get_xlim()), y / np.ptp(axes.get_ylim())])
    named: list[int] = []
    for at in (0, len(x) - 1, *range(1, len(x) - 1)):
        if all(np.abs(places[other] - places[at]).max() > _LABEL_ROOM for other in named):
            named.append(at)
            axes.annotate(str(at + 1), (x[at], y[at]), (8 * better[0], 8 * better[1]), **style)
