"""The tables and the plot of `cbo compare-algorithms`."""

import io
from collections.abc import Iterator, Sequence

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from rich.console import RenderableType

from cbo_cli.terminal.listing import margin
from cbo_cli.terminal.output import table
from validation.algorithms.comparison import Summary
from validation.algorithms.diversity_cost import OPTIMA, Optima
from validation.statistics import Mean

_SCORES = (
    ("gain", "Gain"),
    ("regret_during", "Regret during"),
    ("final_regret", "Final regret"),
    ("parent_brier", "Parent Brier"),
)


def _spread(mean: Mean | None, places: int = 3) -> str:
    return "" if mean is None else f"{mean.estimate:z,.{places}f} ± {margin(mean):,.{places}f}"


def _skewed(mean: Mean) -> str:
    low, high = mean.interval or (mean.estimate, mean.estimate)
    return f"{mean.estimate:.3f} [{low:.3f}, {high:.3f}]"


def tables(summaries: Sequence[Summary]) -> Iterator[RenderableType]:
    headers = ("Algorithm", *(label for _, label in _SCORES))
    yield table(
        "Final quality on unseen systems (95% intervals over seeds; gain is reward above untrained)",
        headers,
        [(row.name, *(_spread(row.scores[key]) for key, _ in _SCORES)) for row in summaries],
    )
    if paired := [row for row in summaries if row.less_grpo]:
        rows = [(row.name, *(_spread(row.less_grpo[key]) for key, _ in _SCORES)) for row in paired]
        yield table("Less plain GRPO, paired by seed", headers, rows)
    yield table(
        "Speed, stability and cost (seconds leave out compiling and judging)",
        (
            "Algorithm",
            "Interventions",
            "To 90% of gain",
            "Mean gain",
            "SD over seeds",
            "Setback",
            "Wall s",
            "CPU s",
        ),
        map(_pace, summaries),
    )


def _pace(row: Summary) -> tuple[str, ...]:
    return (
        row.name,
        f"{row.interventions:,.0f}",
        _spread(row.converged_at, 0) or "never",
        _spread(row.mean_gain),
        _skewed(row.seed_spread),
        _spread(row.setback),
        _spread(row.wall_seconds, 1),
        _spread(row.cpu_seconds, 1),
    )


def optima_table(rows: Sequence[Optima]) -> RenderableType:
    return table(
        f"A system with {OPTIMA} equally good optima",
        ("Algorithm", "Optima that a campaign tries", "Less plain GRPO", "Share of trials at one"),
        [
            (row.name, _spread(row.kept, 2), _spread(row.less_grpo, 2), _spread(row.on_optimum, 2))
            for row in rows
        ],
    )


def comparison_png(summaries: Sequence[Summary]) -> bytes:
    """Plot the learning curves beside the final gains, whose labels serve as the curves' legend."""
    figure = Figure(figsize=(11, 4.4), layout="constrained")
    curves, finals = figure.subplots(1, 2, width_ratios=(3, 2))
    palette = (*colormaps["tab10"](range(10)), *colormaps["tab20b"](range(0, 20, 2)))
    for at, row in enumerate(summaries):
        _draw(curves, finals, row, at, tuple(palette[at % len(palette)]))
    curves.set(title="Learning curves", xlabel="Simulated interventions", ylabel="Gain on unseen systems")
    curves.xaxis.set_major_formatter("{x:,.0f}")
    finals.set(title="Final gain, with 95% intervals over seeds", ylim=(len(summaries) - 0.5, -0.5))
    finals.set_yticks(range(len(summaries)), [row.name for row in summaries])
    for axes in (curves, finals):
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    return image.getvalue()


def _draw(curves: Axes, finals: Axes, row: Summary, place: int, colour: tuple) -> None:
    means, margins = [mean.estimate for mean in row.curve], list(map(margin, row.curve))
    curves.plot(row.spent, means, color=colour, marker=".", linewidth=1.4)
    low, high = ([mean + side * half for mean, half in zip(means, margins, strict=True)] for side in (-1, 1))
    curves.fill_between(row.spent, low, high, color=colour, alpha=0.05, linewidth=0)
    finals.errorbar(means[-1], place, xerr=margins[-1], color=colour, marker="o", capsize=3)
