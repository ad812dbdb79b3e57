"""The regret benchmark's tables and curves."""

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

from cbo_cli.benchmarks.regret.methods import in_order, optimism_of
from cbo_cli.terminal.listing import margin
from cbo_cli.terminal.output import table
from validation.regret.comparisons import Standing, judge_together, report_of, standings, three_suites
from validation.regret.figures import judge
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
from validation.regret.suites import ARYLATION, HIDDEN, NETWORKS, OURS, STANDARD, SUITES, TOGETHER
from validation.regret.tables.figures import judge_tables
from validation.regret.tables.protocol import TABLES, TableTask
from validation.regret.tables.scores import ROWS_TRIED, TableResult, summarise_tables
from validation.regret.tables.scores import groups as table_groups
from validation.statistics import Mean
from validation.verdicts import Report

# MERGED What the plots of every suite share: a grid of panels, and each method's curve in its own style.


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


# MERGED The `tables` suite's curves.


def table_curves_png(results: Sequence[TableResult]) -> bytes:
    """A panel for the tables together, and one for each task."""
    return panels_png(
        "Share missed by the best rows so far (95% bands)", table_groups(results), _draw, 4, (3.1, 2.5)
    )


def _draw(axes: Axes, results: Sequence[TableResult]) -> None:
    draw_curves(axes, ROWS_TRIED, results)
    measure = "Hypervolume missed" if results[0].task.kind == "pareto" else "Regret"
    axes.set(xlabel="Rows tried", ylabel=measure, xticks=ROWS_TRIED[::3], ylim=(0, None))


# MERGED The regret benchmark's tables and curves.


_LINEAR_BELOW = 0.01
_TICKS = (0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10)


def tables(summaries: Sequence[Summary]) -> Iterator[RenderableType]:
    """For each suite a table of regrets, and one of the other scores."""
    for name in dict.fromkeys(summary.suite for summary in summaries):
        rows = [summary for summary in summaries if summary.suite == name]
        size = (
            f"{SUITES[name].observations} observations, {SUITES[name].trials} trials, "
            if name in SUITES
            else ""
        )
        title = f"{name}: {size}seeds: {rows[0].seeds}. Share of the gain missed, with 95% intervals"
        yield filled_table(title, list(map(_regrets, rows)))
        whole = [row for row in rows if row.group == "all" or name == HIDDEN.name] or rows
        yield filled_table(f"{name}: other scores", list(map(_others, whole)))


def standings_table(standings: Sequence[Standing]) -> RenderableType:
    rows = [
        {
            "Method": row.method,
            **{suite: spread(row.suites.get(suite)) for suite in (*sorted(SUITES), TABLES)},
            "Mean": spread(row.total),
            f"Mean less {OURS}": spread(row.behind),
        }
        for row in standings
    ]
    return filled_table(f"{TOGETHER}: final plus during regret, with the suites weighed equally", rows)


def filled_table(title: str, rows: Sequence[Mapping[str, str]]) -> RenderableType:
    """A table without the columns that are empty in every row."""
    headers = [header for header in rows[0] if any(row[header] for row in rows)]
    return table(title, headers, [[row[header] for header in headers] for row in rows])


def _label(summary: Summary) -> dict[str, str]:
    count = f" ({summary.systems})" if summary.systems > 1 else ""
    return {"Systems": summary.group + count, "Method": summary.method}


def _regrets(summary: Summary) -> dict[str, str]:
    return {
        **_label(summary),
        "Final": spread(summary.scores["final"]),
        "During": spread(summary.scores["during"]),
        f"Final less {OURS}": spread(summary.behind.get("final")),
        f"During less {OURS}": spread(summary.behind.get("during")),
    }


def _others(summary: Summary) -> dict[str, str]:
    found, suite, peak = summary.scores, SUITES.get(summary.suite), summary.peak_bytes
    return {
        **_label(summary),
        "Value": spread(found["value"]) if suite == STANDARD else "",
        "Best found": spread(found["best_found"], 2) if suite == ARYLATION else "",
        "Parent F1": spread(found.get("parent_f1"), 2),
        "Parent Brier": spread(found.get("parent_brier"), 2),
        "Sure and wrong": _share(found.get("sure_and_wrong")),
        "Ends held": _share(found.get("end_coverage")),
        "Final held": _share(found.get("final_coverage")),
        "Trials held": _share(found.get("trial_coverage")),
        "Seconds": f"{found['seconds'].estimate:.3f}",
        "Peak GB": f"{peak / 1e9:.2f}" if suite == NETWORKS and peak is not None else "",
    }


def spread(mean: Mean | None, places: int = 3) -> str:
    if mean is None:
        return ""
    doubt = f" ± {margin(mean):.{places}f}" if mean.interval else ""
    return f"{mean.estimate:z.{places}f}{doubt}"


def _share(mean: Mean | None) -> str:
    return f"{mean.estimate:.0%}" if mean else ""


def curves_png(suites: Sequence[Sequence[Result]]) -> bytes:
    """A panel for each suite, on the systems that all methods played, or for each that is not averaged."""
    panels: dict[str, Sequence[Result]] = {}
    for results in suites:
        parts, shared = groups(results), played_by(results, results[0].runs)
        panels |= {f"{results[0].task.suite.name} ({len(shared)})": shared} if "all" in parts else parts
    title = "Share of the gain missed by each trial (95% bands) and by the recommendation (◆)"
    return panels_png(title, panels, _draw_views, 3, (4.6, 3.5))


def _draw_views(axes: Axes, results: Sequence[Result]) -> None:
    suite = results[0].task.suite
    draw_curves(axes, range(1, suite.trials + 1), results)
    for name in sorted(results[0].runs):
        final, ours = scores(results, name, "final").mean(), name == OURS
        axes.plot(
            1.07 * suite.trials,
            final,
            "D",
            color=colour_of(name),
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


# MERGED What the regret benchmark found on every suite that ran: verdicts, scores, tables and plots.


@dataclass(frozen=True)
class Findings:
    report: Report
    summaries: tuple[Summary, ...]
    standings: tuple[Standing, ...]
    views: tuple[RenderableType, ...]
    plots: Mapping[Path, bytes]


def findings(
    results: Sequence[Result], replays: Sequence[TableResult], in_folder: Sequence[TableTask], plot: Path
) -> Findings:
    """The tables' curves go to `plot`, or beside it where other suites ran too."""
    summaries = [
        summary for members in by_suite(results) for summary in summarise(members, in_order(members[0].runs))
    ]
    summaries += summarise_tables(replays, in_order(name for each in replays for name in each.runs))
    plots = {plot: curves_png(by_suite(results))} if results else {}
    if replays:
        plots[plot.with_stem(f"{plot.stem}-{TABLES}") if results else plot] = table_curves_png(replays)
    suites = three_suites(results, replays)
    parts = judge(results), judge_tables(in_folder, replays), judge_together(suites, in_folder)
    checks = [check for part in parts for check in part.checks]
    report = report_of([*checks, *(name for part in parts for name in part.unjudged)], parts[0].warnings)
    ranked = standings(suites)
    views = (*tables(summaries), *([standings_table(ranked)] if len(ranked) > 1 else []))
    return Findings(report, tuple(summaries), ranked, views, plots)
