"""`cbo compare-algorithms`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cbo_cli.commands.training_options import training_flags
from cbo_cli.runtime import cache_directory, enable_compilation_cache
from cbo_cli.storage.files import write_atomically
from cbo_cli.storage.plots import plot_path
from cbo_cli.terminal.checks import JUnit, conclude
from cbo_cli.terminal.output import AsJson, Seed, note
from core.errors import InputError
from validation.algorithms.settings import INTERVENTIONS, OPTIONS, SETUP, VARIABLES
from validation.verdicts import Report

Algorithms = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="An algorithm to run; repeatable. Default: all.")
]
Options = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME", help=f"Run GRPO with and without one of {', '.join(sorted(OPTIONS))}; repeatable."
    ),
]
Everything = Annotated[
    bool, typer.Option("--all", help="Every algorithm, every option, and the measurements of --diversity.")
]
Diversity = Annotated[
    bool,
    typer.Option("--diversity", help="Also measure the weighted GRPOs' overhead and the optima they keep."),
]
Variables = Annotated[
    int | None, typer.Option(min=3, max=30, help=f"Size of the random systems. Default: {VARIABLES}.")
]


@training_flags("config", "system", "network", "weights", "learning_rate", base=SETUP)
def compare_algorithms(
    algorithm: Algorithms = None,
    option: Options = None,
    diversity: Diversity = False,
    everything: Everything = False,
    interventions: Annotated[
        int, typer.Option(min=1, help="Simulated interventions for each run.")
    ] = INTERVENTIONS,
    seeds: Annotated[int, typer.Option(min=2, max=1000, help="Runs of each algorithm.")] = 5,
    unseen: Annotated[int, typer.Option(min=2, max=100_000, help="Systems that judge each run.")] = 64,
    variables: Variables = None,
    plot: Annotated[Path | None, typer.Option(dir_okay=False, help="PNG. Default: in the cache.")] = None,
    junit: JUnit = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    **flags: Any,
) -> None:
    """Compare the learning algorithms on equal numbers of simulated interventions.

    Shows final quality on unseen systems, speed of convergence, stability and time, with intervals over
    seeds. Exits 1 if an algorithm fails to learn.

    Example:
        cbo compare-algorithms --algorithm grpo --algorithm ppo --plot algorithms.png
        cbo compare-algorithms --option dr_grpo --option gdpo --system psa
    """
    enable_compilation_cache()
    from cbo_cli.training.config_file import Recipe, configure_compiled
    from cbo_cli.training.tuning import racing, views
    from validation.ablation.settings import learning_check
    from validation.algorithms.comparison import MARKS, arms_of, check_budget, summarise
    from validation.algorithms.diversity_cost import overhead_checks

    if everything and (algorithm or option):
        raise InputError("--all runs every algorithm and option. Drop it, or drop --algorithm and --option.")
    recipe = configure_compiled(Recipe(SETUP), flags)
    arms = arms_of(recipe.config, algorithm or (), option or (), everything)
    check_budget(arms, interventions)
    courses = racing.courses_of(recipe, variables or (None if recipe.systems else VARIABLES))
    plot = plot_path(plot or cache_directory() / "algorithms.png")
    terms: dict[str, Any] = {"seeds": range(seed, seed + seeds), "budget": interventions, "unseen": unseen}

    runs = racing.race("Comparing", recipe.config, arms, courses, marks=MARKS, **terms)
    summaries, checks = summarise(runs), [learning_check(name, own) for name, own in runs.items()]
    write_atomically(plot, views.comparison_png(summaries))
    shown, extra = list(views.tables(summaries)), {"algorithms": summaries, "plot": plot}
    if diversity or everything:
        extra["optima"] = optima = racing.race_for_optima(**terms)
        shown.append(views.optima_table(optima))
        note("Timing the diversity weights.")
        checks += overhead_checks(racing.clock)
    conclude(
        "Checks", Report(tuple(checks)), *shown, f"Plot: {plot}", as_json=as_json, junit=junit, extra=extra
    )
