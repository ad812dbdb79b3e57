"""The report's line and scatter plots, and the frames, axes and marks that all its plots share.

They show a knob's response, the chance of failing, progress through the log, held-out forecasts against
measurements, and the Pareto front.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, LogLocator, MaxNLocator, NullFormatter, PercentFormatter
from numpy.typing import NDArray

from cbo_cli.report.slices import Slice
from cbo_cli.report.sweeps import Ruler
from cbo_cli.storage.plots import ACCENT, HIGHLIGHT, MUTED, label
from core.analysis.forecast_scores import HeldOutRow, coverage
from core.campaign.advice import Option
from core.history import History
from core.problem import Objective, Problem, Value

Style = dict[str, Any]
Limits = Mapping[str, tuple[float, float]]

ADOPT: Style = {"marker": "*", "ms": 13, "mfc": HIGHLIGHT, "mec": "white", "mew": 0.8, "label": "adopt"}
NEXT: Style = {"marker": "D", "ms": 5.5, "mfc": "#c2298a", "mec": "white", "mew": 0.8, "label": "try next"}
FAILED: Style = {"marker": "X", "ms": 6.5, "mfc": "black", "mec": "white", "mew": 0.5, "label": "failed"}
BARRED: Style = {"facecolor": "#b9bec6", "edgecolor": "#b9bec6"}
BREACH: Style = {"facecolor": "#fdeed9a8", "edgecolor": "#8c4a04", "hatch": "\\\\\\"}
RISKY: Style = {"facecolor": "#fbdcd8b8", "edgecolor": "#c0392b", "hatch": "xx"}

_MOST_DOTS = 400  # of one kind in a plot

_WIDTH = 4.0  # inches: a phone shows a plot at nearly its full size

_DIRECTIONS = {"maximize": "higher is better", "minimize": "lower is better"}
_LABEL_ROOM = 0.06  # between numbered points of a front, as a share of the axes


class Cells(NamedTuple):
    """Some cells of a grid over one or two knobs."""

    edges: Sequence[NDArray]  # of the cells along each knob, as they are drawn
    chosen: NDArray


def frame(height: float = 3.2) -> tuple[Figure, Axes]:
    """Start a figure of the report's width, `height` inches high."""
    figure = Figure((_WIDTH, height), layout="constrained")
    axes = figure.subplots()
    axes.locator_params(nbins=5)
    axes.ticklabel_format(useOffset=False)
    return figure, axes


def legend(figure: Figure, keys: Sequence[Any] | None = None) -> None:
    """Add a legend below the plot. By default it explains everything that was drawn with a label."""
    keys = figure.axes[0].get_legend_handles_labels()[0] if keys is None else keys
    keys = list({key.get_label(): key for key in keys}.values())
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


def label_axis(axes: Axes, side: Literal["x", "y"], ruler: Ruler, margin: float = 0) -> None:
    """Label and scale one side of a plot for a knob's values. Labels are read from the top."""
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
        _log_scale(axes, side, *ends)
    elif ruler.knob.integer:
        axis.set_major_locator(MaxNLocator(5, integer=True))
    axes.set(**{f"{side}lim": ends[::-1] if side == "y" and ruler.knob.categorical else ends})


def _log_scale(axes: Axes, side: Literal["x", "y"], low: float, high: float) -> None:
    """Give one side a log scale with plain numbers, since matplotlib's own labels are mathtext."""
    axes.set(**{f"{side}scale": "log"})
    axis = getattr(axes, f"{side}axis")
    if high < 10 * low:
        axis.set_major_locator(FixedLocator([x for x in MaxNLocator(4).tick_values(low, high) if x > 0]))
    else:
        axis.set_major_locator(LogLocator(subs=(1, 3) if high < 300 * low else (1,), numticks=7))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def thinned(rows: NDArray) -> NDArray:
    """Return the rows, or a random sample if they are many, to keep the page small."""
    return (
        np.random.default_rng(0).choice(rows, _MOST_DOTS, replace=False) if len(rows) > _MOST_DOTS else rows
    )


def _dots(axes: Axes, x: NDArray, y: NDArray, name: str, colour: str, chosen: NDArray | bool = True) -> None:
    """Plot the `chosen` rows of the log. A sample of many keeps the most extreme."""
    rows = np.flatnonzero(chosen & np.isfinite(x) & np.isfinite(y))
    if len(rows):
        shown = np.union1d(
            thinned(rows), rows[[x[rows].argmin(), x[rows].argmax(), y[rows].argmin(), y[rows].argmax()]]
        )
        name += " (sample)" * (len(shown) < len(rows))
        alpha = 0.7 if len(rows) < 100 else 0.45
        axes.plot(x[shown], y[shown], "o", color=colour, mew=0, ms=3.5, alpha=alpha, label=name, zorder=1.5)


def response(problem: Problem, history: History, cut: Slice, best: Value | None, limits: Limits) -> Figure:
    """Plot an expected output along one knob, with its interval and its limit, over the rows of the log.

    `best` is the knob's value to adopt, if it has one.
    """
    (ruler,), curve = cut.rulers, cut.options
    knob, allowed, firm = ruler.knob, cut.barred <= 0, cut.unsupported <= 0
    values = np.array([history.encode(knob.name, option.setting[knob.name]) for option in curve])
    means, lows, highs = np.where(allowed, [cut.mean, cut.low, cut.high], np.nan)
    figure, axes = _framed(ruler, cut.output)
    column = history.names.index(knob.name)
    x, y = _spread(ruler, history.values[:, column]), _column(history, cut.output)
    for was_set, name, colour in ((False, "observed", MUTED), (True, "set", ACCENT)):
        _dots(axes, *_turned(ruler, x, y), name, colour, history.was_set[:, column] == was_set)
    if ruler.smooth:
        axes.fill_between(values, lows, highs, color=ACCENT, alpha=0.2, linewidth=0, label="90% interval")
        if (allowed & ~firm).any():
            axes.plot(values, means, ":", color="black", linewidth=1.2, label="too little data")
        if (allowed & firm).any():
            axes.plot(values, np.where(firm, means, np.nan), color="black", label="expected")
    else:
        places = np.where(ruler.binned, values, ruler.places)
        bars = axes.hlines if knob.categorical else axes.vlines
        bars(places, lows, highs, color="black", linewidth=1.2, label="90% interval")
        for chosen, fill, name in ((firm, "black", "expected"), (~firm, "white", "too little data")):
            if (shown := chosen & allowed).any():
                points = _turned(ruler, places[shown], means[shown])
                axes.plot(*points, "o", color="black", mfc=fill, ms=5, label=name)
    _shade(axes, ruler, allowed & (cut.breach > 0), "breaks a limit", BREACH | {"edgecolor": "#dcb98f"})
    _shade(axes, ruler, allowed & (cut.success < 0.5), "likely to fail", RISKY | {"edgecolor": "#eaaaa3"})
    _shade(axes, ruler, ~allowed, "not allowed", BARRED | {"alpha": 0.5})
    _mark_aims(problem, limits, cut.output, axes.axvline if knob.categorical else axes.axhline)
    return _finished(figure, axes, cut, None if best is None else history.encode(knob.name, best))


def _mark_aims(problem: Problem, limits: Limits, name: str, mark: Callable[..., object]) -> None:
    """Draw a line at the value that an output should match, and at each end of its limit."""
    for goal in problem.goals:
        if goal.name == name and goal.value is not None:
            mark(goal.value, color=MUTED, linewidth=1, zorder=1, label="to match")
    for end in filter(np.isfinite, limits.get(name, ())):
        mark(end, color="#8c2d04", linestyle="-.", linewidth=1.2, zorder=2, label="limit")


def failures(cut: Slice, worked: NDArray, failed: NDArray, best: NDArray) -> Figure:
    """Plot the chance of failing along one knob. `worked`, `failed` and `best` are each `[count, knobs]`."""
    (ruler,) = cut.rulers
    figure, axes = _framed(ruler, "chance of failing", 3.9)
    x = _spread(ruler, worked[:, ruler.column])
    _dots(axes, *_turned(ruler, x, 0 * x), "worked", ACCENT)
    x = thinned(_spread(ruler, failed[:, ruler.column]))
    axes.plot(*_turned(ruler, x, 1 + 0 * x), linestyle="", **FAILED)
    _chance_curve(axes, cut, 1 - cut.success)
    return _finished(figure, axes, cut, best[0, ruler.column] if len(best) else None)


def _chance_curve(axes: Axes, cut: Slice, chance: NDArray) -> None:
    (ruler,), allowed = cut.rulers, cut.barred <= 0
    for chosen, line, fill, name in (
        (allowed & (cut.untried > 0), ":", "white", "no run nearby"),
        (allowed & (cut.untried <= 0), "-", "black", "expected"),
    ):
        if (chosen & ~np.isnan(chance)).any():
            shown = np.where(allowed if ruler.smooth and line == ":" else chosen, chance, np.nan)
            form = line if ruler.smooth else "o"
            axes.plot(*_turned(ruler, ruler.places, shown), form, color="black", mfc=fill, label=name)
    _shade(axes, ruler, ~allowed, "not allowed", BARRED | {"alpha": 0.5})
    (axes.xaxis if ruler.knob.categorical else axes.yaxis).set_major_formatter(PercentFormatter(1))
    axes.set(**{"xlim" if ruler.knob.categorical else "ylim": (-0.05, 1.05)})


def chances(cut: Slice, chance: NDArray, needed: float, window: Cells | None, best: NDArray) -> Figure:
    """Plot the `chance` of meeting a specification along one knob, with the one `needed` and the `window`."""
    (ruler,) = cut.rulers
    figure, axes = _framed(ruler, "chance")
    _chance_curve(axes, cut, chance)
    mark = axes.axvline if ruler.knob.categorical else axes.axhline
    mark(needed, color=MUTED, linewidth=1, zorder=1, label=f"{100 * needed:g}% needed")
    if window is not None:
        style = {"facecolor": "#d5ecd9", "edgecolor": "#1d7544", "linewidth": 0.8}
        _shade(axes, ruler, window.chosen, "window", style, window.edges[0])
    return _finished(figure, axes, cut, best[0, ruler.column])


def _framed(ruler: Ruler, outcome: str, height: float = 3.2) -> tuple[Figure, Axes]:
    """Start a plot along one knob. Labels run down the side, which leaves room for long ones."""
    sideways = ruler.knob.categorical
    lines = 1 + (max(map(len, ruler.labels), default=0) > 18)
    figure, axes = frame(max(height, 1.3 + (0.04 + 0.13 * lines) * len(ruler.labels) * sideways))
    axes.set(**{"xlabel" if sideways else "ylabel": label(outcome, 30, lines=3)})
    return figure, axes


def _turned(ruler: Ruler, along: NDArray, outcome: NDArray) -> tuple[NDArray, NDArray]:
    """Order the coordinates as (x, y), which are swapped for a categorical knob."""
    return (outcome, along) if ruler.knob.categorical else (along, outcome)


def _spread(ruler: Ruler, numbers: NDArray) -> NDArray:
    """Return where rows are drawn along the knob. Those that share a label are jittered apart."""
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(numbers))
    return ruler.place(numbers) + jitter * bool(ruler.labels)


def _shade(
    axes: Axes, ruler: Ruler, chosen: NDArray, name: str, style: dict, edges: NDArray | None = None
) -> None:
    """Shade the stretches of the knob's values that are `chosen`, or else of the cells between `edges`."""
    edges = ruler.edges if edges is None else edges
    span = axes.axhspan if ruler.knob.categorical else axes.axvspan
    ends = edges[np.flatnonzero(np.diff(chosen, prepend=False, append=False))].reshape(-1, 2)
    for index, (start, stop) in enumerate(ends.tolist()):
        span(start, stop, zorder=0, label=None if index else name, **({"linewidth": 0} | style))


def _finished(figure: Figure, axes: Axes, cut: Slice, best: float | None) -> Figure:
    """Mark the value to adopt, and add the knob's axis and the legend."""
    (ruler,) = cut.rulers
    sideways = ruler.knob.categorical
    if best is not None and np.isfinite(place := ruler.place(np.array([best]))[0]):
        mark = axes.axhline if sideways else axes.axvline
        mark(place, color=HIGHLIGHT, linestyle="--", linewidth=1.2, zorder=1, label=cut.through)
    label_axis(axes, "y" if sideways else "x", ruler, margin=0.03)
    legend(figure)
    return figure


def progress(problem: Problem, history: History) -> Figure:
    """Plot the target run by run, and the best value measured so far within the limits."""
    figure, axes = frame(3.9)
    order = np.argsort(history.run_times(), kind="stable")
    y, experiments = _column(history, problem.target)[order], history.was_set[order].sum(1) > 0
    rows = np.arange(1, len(y) + 1)
    _dots(axes, rows, y, "observation", MUTED, ~experiments)
    _dots(axes, rows, y, "experiment", ACCENT, experiments)
    for limit in problem.limits:
        limited = history.values[order, history.names.index(limit.name)]
        y = np.where((limited < limit.low) | (limited > limit.high), np.nan, y)
    merit = problem.goals[0].merit(y)
    record = y[np.maximum.accumulate(np.where(merit == np.fmax.accumulate(merit), rows - 1, 0))]
    corners = np.isfinite(record) & ((np.diff(record, prepend=np.nan) != 0) | (rows == len(y)))
    name = "best within the limits" if problem.limits else "best measured so far"
    axes.step(rows[corners], record[corners], where="post", color=HIGHLIGHT, label=name)
    axes.set(xlabel="measurement", ylabel=label(problem.target, 30, lines=3))
    axes.locator_params(axis="x", integer=True)
    legend(figure)
    return figure


def _column(history: History, name: str) -> NDArray:
    return history.values[:, history.names.index(name)]


def predicted(name: str, rows: Sequence[HeldOutRow]) -> Figure:
    """Plot each measurement against its held-out forecast. Outliers are left out."""
    figure, axes = frame(3.9)
    kept = [row for row in rows if not row.discounted]
    shown = [kept[at] for at in thinned(np.arange(len(kept)))]
    sample = " (sample)" * (len(shown) < len(kept))
    for covered, colour, words in ((True, ACCENT, "inside its interval"), (False, HIGHLIGHT, "outside")):
        numbers = [(row.measured, row.predicted, *row.interval) for row in shown if row.covered == covered]
        if numbers:
            x, y, low, high = np.transpose(numbers)
            axes.vlines(x, low, high, color=colour, alpha=0.25 if len(shown) < 150 else 0.1, linewidth=0.8)
            _dots(axes, x, y, words + sample, colour)
    values = [value for row in shown for value in (row.measured, row.predicted)]
    spare = 0.08 * (np.ptp(values) or abs(values[0]) or 1)
    ends = (min(values) - spare, max(values) + spare)
    axes.plot(ends, ends, color="black", linewidth=0.8, zorder=1)
    axes.set(xlim=ends, ylim=ends, xlabel=label(f"measured {name}", 42))
    axes.set_ylabel(label(f"predicted {name}", 36))
    legend(figure)
    return figure


def rates(name: str, rows: Sequence[HeldOutRow]) -> Figure:
    """Plot the calibration of a 0/1 outcome: how often it was 1, among rows with similar forecasts."""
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
    """Plot two objectives of the Pareto `options`, which are numbered from 1, over the rows of the log."""
    figure, axes = frame(3.9)
    x, y = (history.values[:, history.names.index(goal.name)] for goal in goals)
    _dots(axes, x, y, "measured", MUTED)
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
        _mark_aims(problem, {each.name: (each.low, each.high) for each in problem.limits}, goal.name, mark)
    if len(options) > 1:
        _number(axes, x[0], y[0], [-1 if goal.goal == "minimize" else 1 for goal in goals])
    legend(figure)
    return figure


def _estimates(goals: Sequence[Objective], options: Sequence[Option]) -> NDArray:
    """Return the options' means and the ends of their intervals, as `[goals, 3, options]`."""
    outcomes = [[option.outcomes[goal.name] for option in options] for goal in goals]
    return np.array([[(each.mean, *each.interval) for each in row] for row in outcomes]).transpose(0, 2, 1)


def _number(axes: Axes, x: NDArray, y: NDArray, better: Sequence[int]) -> None:
    """Number the ends of the front, and then the points between for which there is room.

    The numbers go on the `better` side, which has the fewest marks.
    """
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
