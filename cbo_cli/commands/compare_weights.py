"""`cbo compare-weights`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cbo_cli.commands.training_options import training_flags
from cbo_cli.storage.files import write_atomically
from cbo_cli.storage.plots import plot_path
from cbo_cli.terminal.checks import JUnit, conclude
from cbo_cli.terminal.output import AsJson
from cbo_cli.training.gate_options import GATE_FLAGS, gate_recipe, ticking
from core.rewards.weights import parse_weights
from validation.gates.settings import COMPARISON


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
    from cbo_cli.training.ablation.views import setting_tables
    from validation.ablation.runs import scores_of
    from validation.gates import weightings as gate

    with ticking("Comparing weights") as tick:
        settings = given or [recipe.config.weights, gate.balanced(usual)]
        report, arms = gate.compare_weights(recipe.config, settings, recipe.systems, tick)
    if image:
        from cbo_cli.training.trade_off import trade_off_png

        write_atomically(image, trade_off_png(arms))
    tables = setting_tables("Weights", arms, scores_of(recipe.config))
    conclude("compare-weights", report, *tables, as_json=as_json, junit=junit, extra={"settings": arms})
