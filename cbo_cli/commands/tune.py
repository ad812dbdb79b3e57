"""`cbo tune`."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cbo_cli.commands.training_options import training_flags
from cbo_cli.host import command_line
from cbo_cli.runtime import enable_compilation_cache
from cbo_cli.terminal.checks import JUnit, conclude
from cbo_cli.terminal.output import AsJson, copyable, table
from core.errors import InputError
from core.learning.config import TrainConfig

if TYPE_CHECKING:
    from rich.console import RenderableType

    from cbo_cli.training.tuning.tuner import Trial

# The settings that a search starts from. A stored study resumes only under the same ones, so they do not
# follow the defaults.
START = TrainConfig(steps=100, passes=4, entropy=0.01, learning_rate=3e-4)
_SHOWN = 5

GroupSizes = Annotated[
    list[int] | None,
    typer.Option(metavar="N", help="A group size to try; repeatable. Default: half, the same and double."),
]
Variables = Annotated[
    int | None, typer.Option(min=3, max=30, help="Tune on random systems of this size, not the curriculum.")
]


@training_flags("config", "system", "algorithm", "network", "weights", "steps", "seed", base=START)
def tune(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the study and the config go.")] = Path(
        "tuning"
    ),
    count: Annotated[int, typer.Option("--trials", min=1, help="Trials that the study should reach.")] = 20,
    group_size: GroupSizes = None,
    variables: Variables = None,
    unseen: Annotated[int, typer.Option(min=2, max=100_000, help="Systems that judge each run.")] = 128,
    seeds: Annotated[int, typer.Option(min=2, max=1000, help="Fresh runs that confirm the winner.")] = 3,
    junit: JUnit = None,
    as_json: AsJson = False,
    **flags: Any,
) -> None:
    """Search for the best learning rate, clip, passes, group size and entropy bonus.

    Every trial gets the same number of simulated interventions. The winner is confirmed on fresh seeds and
    systems, and the command exits 1 if it does not learn there or is worse than the starting settings. Run
    the same command again to resume the study, or with more --trials to extend it. Needs the `tune` extra.

    Example:
        cbo tune --out tuning --network basic --variables 5 --trials 10
        cbo train --config tuning/config.toml
    """
    if find_spec("optuna") is None:
        raise InputError('`cbo tune` needs the `tune` extra, as in `pip install ".[tune]"` in cbo\'s folder.')
    enable_compilation_cache()
    from cbo_cli.training.config_file import Recipe, configure_compiled
    from cbo_cli.training.tuning import racing
    from cbo_cli.training.tuning.tuner import Tuner, opened, space_of
    from validation.algorithms import tuning

    recipe = configure_compiled(Recipe(START), flags)
    start, tuner = recipe.config, Tuner(recipe, racing.courses_of(recipe, variables), unseen)
    sizes = tuning.group_sizes(start, group_size or ())
    space = space_of(tuning.ranges(start), sizes)
    with opened(out, space, start.seed, tuner.terms(variables, sizes)) as search:
        resumed_from = len(search.trials())
        best = tuner.search(search, count)
        winner, trials = tuning.candidate(start, best.settings), search.trials()
        path = tuner.write(winner, out)
    conclude(
        f"Confirmation on {seeds} fresh seeds",
        tuner.confirm(winner, seeds),
        _trials_table(trials),
        copyable(f"Train with the winner: cbo train --config {command_line(path, *start.plugin_flags)}"),
        as_json=as_json,
        junit=junit,
        extra={"config": path, "best": best, "trials": trials, "resumed_from": resumed_from},
    )


def _trials_table(trials: Sequence["Trial"]) -> "RenderableType":
    ranked = sorted(((trial.gain, trial.number) for trial in trials if trial.gain is not None), reverse=True)
    names = sorted(trials[0].settings)
    rows = [(at, gain, *(trials[at].settings[name] for name in names)) for gain, at in ranked[:_SHOWN]]
    return table(f"The best {len(rows)} of {len(trials)} trials", ("Trial", "Gain", *names), rows)
