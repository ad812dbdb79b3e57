"""Plots along one axis: a knob's response, the chance of failing, and progress through the log."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from cbo_cli.report.frames import BARRED, BREACH, FAILED, RISKY, dots, frame, legend, rule, thinned
from cbo_cli.report.slices import Slice
from cbo_cli.report.sweeps import Ruler
from cbo_cli.storage.plot_style import ACCENT, HIGHLIGHT, MUTED, label
from core.campaign.advice import Option
from core.history import History
from core.problem import Knob, Problem, Value


def response(
    problem: Problem,
    history: History,
    knob: Knob,
    curve: Sequence[Option],
    best: Value | None,
    cut: Slice | None = None,
) -> Figure:
    """The expected target along `curve`, with its band, over the rows of the log.

    `cut` is the slice that `curve` comes from, and says where it is not allowed or not supported.
    """
    values = np.array([history.encode(knob.name, option.setting[knob.name]) for option in curve])
    labels = tuple(str(option.setting[knob.name]) for option in curve) if knob.categorical else ()
    ruler = cut.rulers[0] if cut else Ruler(knob, 0, values, labels)
    allowed = cut.barred <= 0 if cut else np.ones(len(curve), bool)
    firm = cut.unsupported <= 0 if cut else allowed
    means, lows, highs = np.where(
        allowed, np.array([(o.target.mean, *o.target.interval) for o in curve]).T, np.nan
    )
    figure, axes = _framed(ruler, problem.target)
    column = history.names.index(knob.name)
    x, y = _spread(ruler, history.values[:, column]), _targets(problem, history)
    for was_set, name, colour in ((False, "observed", MUTED), (True, "set", ACCENT)):
        dots(axes, *_turned(ruler, x, y), name, colour, history.was_set[:, column] == was_set)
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
    if cut:
        _shade(axes, ruler, allowed & (cut.breach > 0), "breaks a limit", BREACH | {"edgecolor": "#dcb98f"})
        _shade(axes, ruler, allowed & (cut.success < 0.5), "likely to fail", RISKY | {"edgecolor": "#eaaaa3"})
        _shade(axes, ruler, ~allowed, "not allowed", BARRED | {"alpha": 0.5})
    if problem.value is not None:
        mark = axes.axvline if knob.categorical else axes.axhline
        mark(problem.value, color=MUTED, linewidth=1, zorder=1, label="to match")
    return _finished(figure, axes, ruler, None if best is None else history.encode(knob.name, best))


def failures(cut: Slice, worked: NDArray, failed: NDArray, best: NDArray) -> Figure:
    """The chance of failing along one knob, over the runs. Each of those is `[count, knobs]`."""
    (ruler,), allowed = cut.rulers, cut.barred <= 0
    figure, axes = _framed(ruler, "chance of failing", 3.9)
    x = _spread(ruler, worked[:, ruler.column])
    dots(axes, *_turned(ruler, x, 0 * x), "worked", ACCENT)
    x = thinned(_spread(ruler, failed[:, ruler.column]))
    axes.plot(*_turned(ruler, x, 1 + 0 * x), linestyle="", **FAILED)
    for chosen, line, fill, name in (
        (allowed & (cut.untried > 0), ":", "white", "no run nearby"),
        (allowed & (cut.untried <= 0), "-", "black", "expected"),
    ):
        if (chosen & ~np.isnan(cut.success)).any():
            risk = np.where(allowed if ruler.smooth and line == ":" else chosen, 1 - cut.success, np.nan)
            form = line if ruler.smooth else "o"
            axes.plot(*_turned(ruler, ruler.places, risk), form, color="black", mfc=fill, label=name)
    _shade(axes, ruler, ~allowed, "not allowed", BARRED | {"alpha": 0.5})
    (axes.xaxis if ruler.knob.categorical else axes.yaxis).set_major_formatter(PercentFormatter(1))
    axes.set(**{"xlim" if ruler.knob.categorical else "ylim": (-0.05, 1.05)})
    return _finished(figure, axes, ruler, best[0, ruler.column] if len(best) else None)


def progress(problem: Problem, history: History) -> Figure:
    """The target run by run, and the best value measured so far within the limits."""
    figure, axes = frame(3.9)
    order = np.argsort(history.run_times(), kind="stable")
    y, experiments = _targets(problem, history)[order], history.was_set[order].sum(1) > 0
    rows = np.arange(1, len(y) + 1)
    dots(axes, rows, y, "observation", MUTED, ~experiments)
    dots(axes, rows, y, "experiment", ACCENT, experiments)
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


def _targets(problem: Problem, history: History) -> NDArray:
    return history.values[:, history.names.index(problem.target)]


def _framed(ruler: Ruler, outcome: str, height: float = 3.2) -> tuple[Figure, Axes]:
    """Labels run down the side, which leaves room for long ones."""
    sideways = ruler.knob.categorical
    lines = 1 + (max(map(len, ruler.labels), default=0) > 18)
    figure, axes = frame(max(height, 1.3 + (0.04 + 0.13 * lines) * len(ruler.labels) * sideways))
    axes.set(**{"xlabel" if sideways else "ylabel": label(outcome, 30, lines=3)})
    return figure, axes


def _turned(ruler: Ruler, along: NDArray, outcome: NDArray) -> tuple[NDArray, NDArray]:
    return (outcome, along) if ruler.knob.categorical else (along, outcome)


def _spread(ruler: Ruler, numbers: NDArray) -> NDArray:
    """Where rows are drawn. Those that share a label are jittered apart."""
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(numbers))
    return ruler.place(numbers) + jitter * bool(ruler.labels)


def _shade(axes: Axes, ruler: Ruler, chosen: NDArray, name: str, style: dict) -> None:
    span = axes.axhspan if ruler.knob.categorical else axes.axvspan
    ends = ruler.edges[np.flatnonzero(np.diff(chosen, prepend=False, append=False))].reshape(-1, 2)
    for index, (start, stop) in enumerate(ends.tolist()):
        span(start, stop, linewidth=0, zorder=0, label=None if index else name, **style)


def _finished(figure: Figure, axes: Axes, ruler: Ruler, best: float | None) -> Figure:
    sideways = ruler.knob.categorical
    if best is not None and np.isfinite(place := ruler.place(np.array([best]))[0]):
        mark = axes.axhline if sideways else axes.axvline
        mark(place, color=HIGHLIGHT, linestyle="--", linewidth=1.2, zorder=1, label="adopt")
    rule(axes, "y" if sideways else "x", ruler, margin=0.03)
    legend(figure)
    return figure
