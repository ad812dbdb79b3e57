"""The `tables` suite's curves."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from cbo_cli.benchmarks.regret.panels import draw_curves, panels_png
from validation.regret.tables.scores import ROWS_TRIED, TableResult, groups


def table_curves_png(results: Sequence[TableResult]) -> bytes:
    """A panel for the tables together, and one for each task."""
    return panels_png(
        "Share missed by the best rows so far (95% bands)", groups(results), _draw, 4, (3.1, 2.5)
    )


def _draw(axes: Axes, results: Sequence[TableResult]) -> None:
    draw_curves(axes, ROWS_TRIED, results)
    measure = "Hypervolume missed" if results[0].task.kind == "pareto" else "Regret"
    axes.set(xlabel="Rows tried", ylabel=measure, xticks=ROWS_TRIED[::3], ylim=(0, None))
