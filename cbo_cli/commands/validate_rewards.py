"""`cbo validate-rewards`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import typer

from cbo_cli.commands.training_options import training_flags
from cbo_cli.terminal.checks import JUnit, conclude
from cbo_cli.terminal.listing import gain_text
from cbo_cli.terminal.output import AsJson, table
from cbo_cli.training.gate_options import GATE_FLAGS, gate_recipe, ticking
from core.errors import InputError
from core.rewards.weights import PLUGIN_HINT
from validation.gates.settings import GATE


@training_flags(*GATE_FLAGS, "weights", "optimization_reward", "seed", base=GATE)
def validate_rewards(
    disable: Annotated[
        list[str] | None, typer.Option(metavar="COMPONENT", help="Switch a component off; repeatable.")
    ] = None,
    only: Annotated[str | None, typer.Option(metavar="COMPONENT", help="Switch all the others off.")] = None,
    junit: JUnit = None,
    as_json: AsJson = False,
    **flags: Any,
) -> None:
    """Check that each reward component does its job, and that a disabled one does nothing.

    The components are optimization, structure, parent, exploration and those of any --plugin. With neither
    --disable nor --only, each is disabled in turn. Both flags also take final, the reward for the final
    recommendation.

    Example:
      cbo validate-rewards --disable structure
    """
    recipe = gate_recipe(GATE, flags)
    weights = recipe.config.weights
    disabled = [_checked(name, weights.channels) for name in disable or ()]
    if only is not None:
        if disabled:
            raise InputError("--only and --disable both choose the components; give one of them.")
        disabled = [name for name in weights.channels if name != _checked(only, weights.channels)]
        if weights.get(only) == 0:  # A plugin's reward is off until it is asked for.
            recipe = replace(recipe, config=replace(recipe.config, weights=weights.changed({only: 1})))
    from validation.gates import rewards

    costs: tuple[rewards.Cost, ...] = ()
    with ticking("Validating rewards") as tick:
        if only == "final":
            report = rewards.validate_final(recipe.config, recipe.systems, tick)
        else:
            report, costs = rewards.validate_rewards(recipe.config, disabled, recipe.systems, tick)
    rows = [(", ".join(c.disabled), c.score.label, gain_text(c.cost), c.reading) for c in costs]
    headers = ("Without", "Score", "Cost (above 0 is worse)", "Reading")
    views = [table("What disabling cost, against the full reward", headers, rows)] if rows else []
    listed = [
        {"disabled": c.disabled, "score": c.score.key, "reading": c.reading, **vars(c.cost)} for c in costs
    ]
    conclude("validate-rewards", report, *views, as_json=as_json, junit=junit, extra={"costs": listed})


def _checked(name: str, channels: Sequence[str]) -> str:
    if name not in channels:
        raise InputError(
            f"Unknown reward component {name!r}; use one of {', '.join(channels)}. {PLUGIN_HINT}"
        )
    return name
