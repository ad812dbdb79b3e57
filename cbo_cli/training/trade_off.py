"""The plot of `cbo compare-weights`: each weighting's regret against its parent Brier score."""

import io
from collections.abc import Sequence

import matplotlib
from matplotlib.figure import Figure

from cbo_cli.storage.plots import MATPLOTLIB
from cbo_cli.terminal.listing import margin
from validation.gates.weightings import Weighting
from validation.scores import BRIER_DURING, REGRET


def trade_off_png(arms: Sequence[Weighting]) -> bytes:
    image = io.BytesIO()
    with matplotlib.rc_context(MATPLOTLIB):
        figure = Figure((7, 5), layout="constrained")
        axes = figure.subplots()
        for arm in arms:
            x, y = arm.scores[REGRET.key], arm.scores[BRIER_DURING.key]
            axes.errorbar(x.estimate, y.estimate, margin(y), margin(x), "o", capsize=3, label=arm.name)
        axes.set(
            title="Lower left is better; bars are 95% intervals",
            xlabel="Regret during the trials (standard deviations of the target)",
            ylabel="Parent Brier score during the trials",
        )
        figure.legend(loc="outside lower center")
        figure.savefig(image, format="png", dpi=110)
    return image.getvalue()
