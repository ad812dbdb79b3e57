"""Turns the regret benchmark's results into checks, tables for the terminal and plots of the curves."""

import io
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator
from rich.console import RenderableType

from cbo_cli.benchmarks.regret.methods import in_order, ucb_coefficient
from cbo_cli.terminal.listing import margin
from cbo_cli.terminal.output import table
from validation.regret.checks import judge
from validation.regret.scores import (
    Result,
    Scored,
    Summary,
    by_suite,
    curve,
    groups,
    played_by,
    scores,
    summarise,
)
from validation.regret.standings import Standing, standings, three_suites
from validation.regret.suites import ARYLATION, HIDDEN, NETWORKS, OURS, STANDARD, SUITES, TOGETHER
from validation.regret.tables.comparisons import Comparison, comparisons
from validation.regret.tables.protocol import TABLES
from validation.regret.tables.scores import TableResult, summarise_tables
from validation.regret.tables.scores import groups as table_groups
from validation.statistics import Mean
from validation.verdicts import Report

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
_BLUE, _SKY, _RED, _ORANGE, _PINK, _GREY = "#0072B2", "#56B4E9", "#D55E00", "#E69F00", "#CC79A7", "#999999"
_STYLES = {
    OURS: (_BLUE, "-"),
    f"{OURS}-afresh": (_BLUE, "--"),
    f"{OURS}-shuffled": (_BLUE, ":"),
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

_MOST_PANELS = 24
_LINEAR_BELOW = 0.01
_TICKS = (0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10)


@dataclass(frozen=True)
class Findings:
    """Everything that the command prints or writes. `plots` maps each path to its PNG."""

    report: Report
    summaries: tuple[Summary, ...]
    standings: tuple[Standing, ...]
    comparisons: tuple[Comparison, ...]
    views: tuple[RenderableType, ...]
    plots: Mapping[Path, bytes]


def findings(results: Sequence[Result], replays: Sequence[TableResult], plot: Path) -> Findings:
    """Judge, summarise and plot the results.

    The curves of the `tables` suite go to `plot`, or to a file beside it where other suites ran too.
    """
    summaries = [
        summary for members in by_suite(results) for summary in summarise(members, in_order(members[0].runs))
    ]
    summaries += summarise_tables(replays, in_order(name for each in replays for name in each.runs))
    plots = {plot: _curves_png(by_suite(results))} if results else {}
    if replays:
        plots[plot.with_stem(f"{plot.stem}-{TABLES}") if results else plot] = _table_curves_png(replays)
    suites = three_suites(results, replays)
    ranked = standings(suites)
    compared = comparisons(replays)
    views = [*_suite_tables(summaries), *([_comparisons_table(compared)] if compared else [])]
    views += [_standings_table(ranked)] if len(ranked) > 1 else []
    return Findings(judge(results, replays), tuple(summaries), ranked, compared, tuple(views), plots)


def _suite_tables(summaries: Sequence[Summary]) -> Iterator[RenderableType]:
    """For each suite, a table of regrets and a table of the other scores."""
    for name in dict.fromkeys(summary.suite for summary in summaries):
        rows = [summary for summary in summaries if summary.suite == name]
        size = (
            f"{SUITES[name].observations} observations, {SUITES[name].trials} trials, "
            if name in SUITES
            else ""
        )
        title = f"{name}: {size}seeds: {rows[0].seeds}. Share of the gain missed, with 95% intervals"
        yield _filled_table(title, list(map(_regrets, rows)))
        whole = [row for row in rows if row.group == "all" or name == HIDDEN.name] or rows
        yield _filled_table(f"{name}: other scores", list(map(_others, whole)))


def _comparisons_table(compared: Sequence[Comparison]) -> RenderableType:
    rows = [
        {
            "Task": f"{row.kind} ({row.tables})" + f", {row.metric}" * (row.metric != "during"),
            "Method": f"{row.method} {row.regret:.3f}",
            "Rival": f"{row.rival} {row.rival_regret:.3f}",
            "Pairs": str(row.pairs),
            "Difference": _with_margin(row.difference),
            "Ratio": _with_margin(row.ratio, 2),
        }
        for row in compared
    ]
    return _filled_table(f"{TABLES}: regret on the seeds that both played, with 95% intervals", rows)


def _standings_table(standings: Sequence[Standing]) -> RenderableType:
    rows = [
        {
            "Method": row.method,
            **{suite: _with_margin(row.suites.get(suite)) for suite in (*sorted(SUITES), TABLES)},
            "Mean": _with_margin(row.total),
            f"Mean less {OURS}": _with_margin(row.behind),
        }
        for row in standings
    ]
    return _filled_table(f"{TOGETHER}: final plus during regret, with the suites weighed equally", rows)


def _filled_table(title: str, rows: Sequence[Mapping[str, str]]) -> RenderableType:
    """A table without the columns that are empty in every row."""
    headers = [header for header in rows[0] if any(row[header] for row in rows)]
    return table(title, headers, [[row[header] for header in headers] for row in rows])


def _label(summary: Summary) -> dict[str, str]:
    count = f" ({summary.systems})" if summary.systems > 1 else ""
    return {"Systems": summary.group + count, "Method": summary.method}


def _regrets(summary: Summary) -> dict[str, str]:
    return {
        **_label(summary),
        "Final": _with_margin(summary.scores["final"]),
        "During": _with_margin(summary.scores["during"]),
        f"Final less {OURS}": _with_margin(summary.behind.get("final")),
        f"During less {OURS}": _with_margin(summary.behind.get("during")),
    }


def _others(summary: Summary) -> dict[str, str]:
    found, suite, peak = summary.scores, SUITES.get(summary.suite), summary.peak_bytes
    return {
        **_label(summary),
        "Value": _with_margin(found["value"]) if suite == STANDARD else "",
        "Best found": _with_margin(found["best_found"], 2) if suite == ARYLATION else "",
        "Parent F1": _with_margin(found.get("parent_f1"), 2),
        "Parent Brier": _with_margin(found.get("parent_brier"), 2),
        "Sure and wrong": _share(found.get("sure_and_wrong")),
        "Ends held": _share(found.get("end_coverage")),
        "Final held": _share(found.get("final_coverage")),
        "Trials held": _share(found.get("trial_coverage")),
        "Seconds": f"{found['seconds'].estimate:.3f}",
        "Peak GB": f"{peak / 1e9:.2f}" if suite == NETWORKS and peak is not None else "",
    }


def _with_margin(mean: Mean | None, places: int = 3) -> str:
    if mean is None:
        return ""
    error = f" ± {margin(mean):.{places}f}" if mean.interval else ""
    return f"{mean.estimate:z.{places}f}{error}"


def _share(mean: Mean | None) -> str:
    return f"{mean.estimate:.0%}" if mean else ""


def _curves_png(suites: Sequence[Sequence[Result]]) -> bytes:
    """Plot a panel for each suite, on the systems that all methods played, or for each lone system."""
    panels: dict[str, Sequence[Result]] = {}
    for results in suites:
        parts, shared = groups(results), played_by(results, results[0].runs)
        panels |= {f"{results[0].task.suite.name} ({len(shared)})": shared} if "all" in parts else parts
    title = "Share of the gain missed by each trial (95% bands) and by the recommendation (◆)"
    return _panels_png(title, panels, _draw_suite, 3, (4.6, 3.5))


def _draw_suite(axes: Axes, results: Sequence[Result]) -> None:
    suite = results[0].task.suite
    _draw_curves(axes, range(1, suite.trials + 1), results)
    for name in sorted(results[0].runs):
        final, ours = scores(results, name, "final").mean(), name == OURS
        axes.plot(
            1.07 * suite.trials,
            final,
            "D",
            color=_colour_of(name),
            markersize=5,
            zorder=2 + ours,
            clip_on=False,
        )
    least = min(1.0, *(np.min(line.get_ydata()) for line in axes.lines))
    axes.set_yscale("symlog", linthresh=_LINEAR_BELOW, linscale=0.4)
    axes.set_ylim(
        bottom=max(least / 2, 0) if least > _LINEAR_BELOW else min(least, 0), top=max(axes.dataLim.y1, 1.2)
    )
    axes.yaxis.set_major_locator(FixedLocator(_TICKS))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.locator_params("x", integer=True)
    axes.set(xlabel="Trial", ylabel="Regret of the best so far" if suite == ARYLATION else "Regret")


def _table_curves_png(results: Sequence[TableResult]) -> bytes:
    """Plot a panel for each kind of task, and one for each of its tables unless there are too many."""
    panels = table_groups(results)
    if len(panels) > _MOST_PANELS:
        kinds = [result.task.kind for result in results]
        panels = {name: each for name, each in panels.items() if len(each) == kinds.count(each[0].task.kind)}
    return _panels_png("Share missed by the best rows so far (95% bands)", panels, _draw_table, 4, (3.1, 2.5))


def _draw_table(axes: Axes, results: Sequence[TableResult]) -> None:
    task, counts = results[0].task, results[0].task.schedule.rows_tried
    _draw_curves(axes, counts, results)
    measure = "Hypervolume missed" if task.kind == "pareto" else "Regret"
    axes.set(
        xlabel="Rows tried", ylabel=measure, xticks=counts[:: math.ceil(len(counts) / 6)], ylim=(0, None)
    )


def _panels_png(
    title: str,
    panels: Mapping[str, T],
    draw: Callable[[Axes, T], None],
    across: int,
    size: tuple[float, float],
) -> bytes:
    """Draw a grid of panels over one legend, at most `across` in a row and each of `size` inches."""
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


def _draw_curves(axes: Axes, places: Sequence[int], results: Sequence[Scored]) -> None:
    """Draw each method's mean regret against `places`, with its 95% band."""
    for name in in_order(set.intersection(*(set(result.runs) for result in results))):
        means, colour, ours = curve(results, name), _colour_of(name), name == OURS
        line, dashes = [mean.estimate for mean in means], _STYLES[name][1] if name in _STYLES else "-"
        axes.plot(places, line, dashes, color=colour, label=name, linewidth=1.2 + ours, zorder=2 + ours)
        if bands := [mean.interval for mean in means if mean.interval]:
            low, high = zip(*bands, strict=True)
            axes.fill_between(places, low, high, color=colour, alpha=0.08, linewidth=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.25)


def _colour_of(method: str) -> str:
    """A method's colour. The rules are green, and darker for a larger UCB coefficient."""
    if (coefficient := ucb_coefficient(method)) is not None:
        return to_hex(colormaps["Greens"](1 - 0.6 / (1 + 2 * coefficient)))
    return _STYLES.get(method, ("black", "-"))[0]
