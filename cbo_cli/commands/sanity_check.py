"""`cbo sanity-check`."""

from typing import Any

from cbo_cli.commands.training_options import training_flags
from cbo_cli.terminal.checks import JUnit, conclude
from cbo_cli.terminal.output import AsJson
from cbo_cli.training.gate_options import GATE_FLAGS, gate_recipe, ticking
from validation.gates.settings import SANITY


@training_flags(*GATE_FLAGS, "seed", base=SANITY)
def sanity_check(junit: JUnit = None, as_json: AsJson = False, **flags: Any) -> None:
    """Check the parts of training against known answers, and that it solves small known tasks.

    The loss of every algorithm, in both loops, must match its definition, and so must the rewards and masks.
    A broken part is named, and nothing is trained. With --system it must learn on your systems as well.

    Example:
      cbo sanity-check --network attention --junit sanity.xml
    """
    recipe = gate_recipe(SANITY, flags)
    from validation.gates import sanity

    with ticking("Sanity check") as tick:
        report = sanity.sanity_check(recipe.config, recipe.systems, tick)
    conclude("sanity-check", report, as_json=as_json, junit=junit)
