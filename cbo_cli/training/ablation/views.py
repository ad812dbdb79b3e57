"""The tables of a comparison of settings, and the plot of `cbo ablate`."""

import io
from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from rich.console import RenderableType

from cbo_cli.storage.plots import ACCENT, HIGHLIGHT, MATPLOTLIB, MUTED, label
from cbo_cli.terminal.listing import gain_text, margin
from cbo_cli.terminal.output import table
from validation.ablation.runs import Run
from validation.ablation.settings import Setting, by_seed, leads, untrained
from validation.scores import Score
from validation.statistics import mean_interval


def setting_tables(noun: str, settings: Sequence[Setting], scores: Sequence[Score]) -> list[RenderableType]:
    """Show the scores, the components' shares and the paired gains. `noun` heads the column of names."""
    means = [(score.label, *(each.scores[score.key].estimate for each in settings)) for score in scores]
    trained = [each for each in settings if each.signal_shares]
    shares = [(each.name, *(f"{share:.0%}" for share in each.signal_shares.values())) for each in trained]
    gains = [
        (each.name, rival, score.label, gain_text(gain[score.key]))
        for each in settings
        for rival, gain in each.gains_over.items()
        for score in scores
    ]
    return [
        table("On unseen systems", ("Score", *(each.name for each in settings)), means),
        table("Share of the learning signal", (noun, *trained[0].signal_shares), shares),
        table("Paired differences", (noun, "Against", "Score", "Gain (above 0 is better)"), gains),
    ]


def ablation_png(setting: str, arms: Mapping[str, Sequence[Run]], scores: Sequence[Score]) -> bytes:
    """Plot each score seed by seed, above its paired gain over the first value."""
    values, first = [label(name.partition("=")[2], 14) for name in arms], next(iter(arms.values()))
    places, image = np.arange(len(arms)), io.BytesIO()
    with matplotlib.rc_context(MATPLOTLIB):
        figure = Figure((max(2.4, 0.6 * len(arms)) * len(scores), 6), layout="constrained")
        grid = figure.subplots(2, len(scores), sharex=True)
        for (above, below), score in zip(grid.T, scores, strict=True):
            ends = np.array([by_seed(runs, score.key) for runs in arms.values()])
            starts = [by_seed(untrained(runs), score.key).mean() for runs in arms.values()]
            above.plot(places, ends, ".-", color=MUTED, linewidth=0.6, alpha=0.7)[0].set_label("one seed")
            above.plot(places, ends.mean(1), "o-", color=ACCENT, label="mean")
            above.plot(places, starts, "x:", color=HIGHLIGHT, label="untrained")
            above.set_title(
                f"{label(score.label, 24)}\n({'higher' if score.sign > 0 else 'lower'} is better)"
            )
            gains = np.array([leads(runs, first, score) for runs in arms.values()])[1:]
            means = list(map(mean_interval, gains))
            below.axhline(0, color=MUTED, linewidth=0.8)
            below.plot(places[1:] - 0.08, gains, ".", color=MUTED)
            below.errorbar(
                places[1:], gains.mean(1), list(map(margin, means)), fmt="o", color=ACCENT, capsize=3
            )
            slant = 30 if max(map(len, values)) > 7 else 0
            below.set_xticks(places, values, rotation=slant, ha="right" if slant else "center")
            below.set_xlim(-0.4, len(arms) - 0.6)
        grid[0, 0].set_ylabel("On unseen systems")
        grid[1, 0].set_ylabel("Gain over the first value, with 95% interval\n(above 0 is better)")
        figure.supxlabel(setting)
        figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
        figure.savefig(image, format="png", dpi=110)
    return image.getvalue()
