"""The regret benchmark's tables and curves."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator
from rich.console import RenderableType

from cbo_cli.benchmarks.regret.panels import colour_of, draw_curves, panels_png
from cbo_cli.terminal.means import margin
from cbo_cli.terminal.output import table
from validation.regret.scores import Result, Summary, groups, played_by, scores
from validation.regret.suites import ARYLATION, NETWORKS, OURS, STANDARD, SUITES, TOGETHER
from validation.regret.tables.protocol import TABLES
from validation.regret.together import Standing
from validation.statistics import Mean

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
        whole = [row for row in rows if row.group == "all"] or rows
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
    return panels_png(title, panels, _draw, 3, (4.6, 3.5))


def _draw(axes: Axes, results: Sequence[Result]) -> None:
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
