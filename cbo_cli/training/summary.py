"""The report on a finished run: its closing table, its warnings and its learning curve."""

import io
import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from rich.console import RenderableType

from cbo_cli.storage.plots import MATPLOTLIB, MUTED
from cbo_cli.terminal.listing import gain_text
from cbo_cli.terminal.output import number, table
from cbo_cli.training.trainer import HELD_OUT
from core.rewards.registry import REWARDS
from core.rewards.weights import Weights
from validation.improvement import Comparison, Improvement

_MOST_POINTS = 150
_HELD_OUT_PANELS = {
    "Held-out regret during": "regret_during",
    "Held-out final regret": "final_regret",
    "Held-out parent Brier": "parent_brier",
}


def _panels(components: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """Return the metrics that each panel of the learning curve draws, by its title."""
    return {
        "Weighted reward": ("reward",),
        "Reward components, on their common scale": tuple(f"reward_{name}" for name in components),
        "Share of the learning signal": tuple(f"share_{name}" for name in components),
        "Entropy": ("entropy",),
        "KL(old || new)": ("kl",),
        "Gradient norm": ("grad_norm",),
    }


def summary_document(result: Improvement) -> dict[str, Any]:
    return {
        "improved": result.improved,
        "evaluation": {row.score.key: _entry(row) for row in (*result.scores, result.objective)},
    }


def summary_warnings(result: Improvement, weights: Weights, rival: str) -> list[str]:
    """Warn if the run did not improve, or if it did but one of its two objectives did not."""
    if not result.improved:
        label = result.objective.score.label.lower()
        return [
            f"The trained policy is no better than {rival}: its gain in {label} is "
            f"{gain_text(result.objective.over_untrained)}. Try more --steps or another --learning-rate."
        ]
    return [
        f"{row.score.label} did not clearly improve: the gain over {rival} is "
        f"{gain_text(row.over_untrained)}. Raise its --weights, or judge on more systems with --unseen."
        for row in result.unimproved(weights)
    ]


def summary_table(result: Improvement, own_systems: bool, rival: str = "untrained") -> RenderableType:
    count = result.objective.over_untrained.count
    where = f"{count} fresh campaigns on the given systems" if own_systems else f"{count} unseen systems"
    headers = (
        "Score",
        "Better",
        "Trained",
        rival.title(),
        "Random",
        f"Gain over {rival}",
        "Gain over random",
    )
    rows = [
        (
            row.score.label,
            _direction(row),
            *(number(mean, 3) for mean in (row.trained, row.untrained, row.random)),
            gain_text(row.over_untrained),
            gain_text(row.over_random),
        )
        for row in (*result.scores, result.objective)
    ]
    return table(f"Optimisation and structure on {where} (paired gains, 95% intervals)", headers, rows)


def _direction(row: Comparison) -> str:
    return "higher" if row.score.sign > 0 else "lower"


def _entry(row: Comparison) -> dict[str, Any]:
    return {
        "better": _direction(row),
        "trained": row.trained,
        "untrained": row.untrained,
        "random": row.random,
        "gain_over_untrained": row.over_untrained,
        "gain_over_random": row.over_random,
    }


def binned(
    rows: Iterable[Mapping[str, float | None]], steps: int, components: Iterable[str] = REWARDS
) -> dict[str, NDArray]:
    """Average the metrics over neighbouring steps of one stage, so that any run plots about 150 points."""
    keys = ("step", "stage", *(key for panel in _panels(components).values() for key in panel))
    width = math.ceil(steps / _MOST_POINTS)
    values = (np.array([row[key] for key in keys], float) for row in rows)
    bins = groupby(values, lambda row: ((row[0] - 1) // width, row[1]))
    return dict(zip(keys, np.transpose([np.mean(list(members), 0) for _, members in bins]), strict=True))


def curve_png(
    rows: Iterable[Mapping[str, float | None]],
    steps: int,
    stages: Sequence[str],
    components: Iterable[str] = REWARDS,
) -> bytes:
    rows, image = list(rows), io.BytesIO()
    series, panels = binned(rows, steps, components), _panels(components)
    judged = [row for row in rows if f"{HELD_OUT}regret_during" in row]
    with matplotlib.rc_context(MATPLOTLIB):
        figure = Figure((12, 9.5 if judged else 6.5), layout="constrained")
        grid = figure.subplots(3 if judged else 2, 3).ravel()
        for axes, (title, key) in zip(grid[len(panels) :], _HELD_OUT_PANELS.items(), strict=False):
            axes.plot(*np.transpose([(row["step"], row[f"{HELD_OUT}{key}"]) for row in judged]), "o-")
            axes.set(title=f"{title} (lower is better)", xlabel="step")
        for axes, (title, keys) in zip(grid, panels.items(), strict=False):
            for key in keys:
                axes.plot(series["step"], series[key], ".-", markersize=2, label=key.partition("_")[2])
            axes.set(title=title, xlabel="step")
            if len(stages) > 1:
                _mark_stages(axes, series, stages)
        for axes in grid:
            axes.locator_params(axis="x", integer=True)
        figure.legend(*figure.axes[1].get_legend_handles_labels(), loc="outside upper center", ncols=4)
        figure.savefig(image, format="png", dpi=100)
    return image.getvalue()


def _mark_stages(axes: Axes, series: Mapping[str, NDArray], names: Sequence[str]) -> None:
    """Mark where each stage begins. Rewards jump there, which would otherwise look like forgetting."""
    for stage, first in zip(*np.unique(series["stage"], return_index=True), strict=True):
        step = series["step"][first]
        axes.axvline(step, color=MUTED, linewidth=0.6, linestyle=":")
        place = axes.get_xaxis_transform()
        axes.text(step, 0.99, names[int(stage) - 1], transform=place, color=MUTED, rotation=90, va="top")
