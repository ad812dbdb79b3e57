"""`cbo compare-weights`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cbo_cli.commands.training_options import training_flags
from cbo_cli.storage.files import write_atomically
from cbo_cli.storage.plots import plot_path
from cbo_cli.terminal.checks import JUnit, conclude
from cbo_cli.terminal.listing import gain_text
from cbo_cli.terminal.output import AsJson, table
from cbo_cli.training.gate_options import GATE_FLAGS, gate_recipe, ticking
from core.rewards.weights import parse_weights
from validation.gates.settings import COMPARISON

if TYPE_CHECKING:
    from rich.console import RenderableType

    from validation.gates.weightings import Weighting


@training_flags(*GATE_FLAGS, "seed", base=COMPARISON)
def compare_weights(
    weights: Annotated[
        list[str] | None,
        typer.Option(
            help="A weighting, such as structure=1; repeatable. Default: the default and the balanced."
        ),
    ] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE.png", help="Draw the trade-off.")] = None,
    junit: JUnit = None,
    as_json: AsJson = False,
    **flags: Any,
) -> None:
    """Compare weightings of the reward on optimisation and on structure.

    It fails if a weighting does not improve its own objective, or if the balanced one (structure=1) does
    not improve both optimisation and structure over the untrained policy.

    Example:
      cbo compare-weights --weights structure=0 --weights structure=1 --plot trade-off.png
    """
    image = plot_path(plot) if plot else None
    recipe = gate_recipe(COMPARISON, flags)
    usual = COMPARISON.with_plugins(recipe.config.plugins).weights
    given = [parse_weights(text, usual) for text in weights or ()]
    from validation.gates import weightings as gate

    with ticking("Comparing weights") as tick:
        settings = given or [recipe.config.weights, gate.balanced(usual)]
        report, arms = gate.compare_weights(recipe.config, settings, recipe.systems, tick)
    if image:
        from cbo_cli.training.trade_off import trade_off_png

        write_atomically(image, trade_off_png(arms))
    conclude(
        "compare-weights", report, *_tables(arms), as_json=as_json, junit=junit, extra={"settings": arms}
    )


def _tables(arms: Sequence["Weighting"]) -> list["RenderableType"]:
    from validation.gates.weightings import SCORES

    components = list(arms[1].weights or ())
    scores = [(score.label, *(arm.scores[score.key].estimate for arm in arms)) for score in SCORES]
    shares = [(arm.name, *(f"{arm.signal_shares[name]:.0%}" for name in components)) for arm in arms[1:]]
    gains = [
        (arm.name, rival.name, score.label, gain_text(arm.gains_over[rival.name][score.key]))
        for at, arm in enumerate(arms)
        for rival in arms[:at]
        for score in SCORES
    ]
    return [
        table("On unseen systems", ("Score", *(arm.name for arm in arms)), scores),
        table("Share of the learning signal", ("Weights", *components), shares),
        table("Paired differences", ("Weights", "Against", "Score", "Gain (above 0 is better)"), gains),
    ]
