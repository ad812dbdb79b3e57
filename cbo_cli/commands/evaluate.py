"""`cbo evaluate`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from cbo_cli.commands.plugin_option import PluginFiles
from cbo_cli.runtime import enable_compilation_cache
from cbo_cli.terminal.checks import JUnit, conclude
from cbo_cli.terminal.listing import gain_text
from cbo_cli.terminal.output import AsJson, Seed, table, warn
from cbo_cli.training.gate_options import ticking
from core.errors import InputError
from validation.verdicts import Report

if TYPE_CHECKING:
    from rich.console import RenderableType

    from validation.gates.existing import Player
    from validation.gates.real_loop import RealPlayer


def evaluate(
    run: Annotated[
        str, typer.Argument(metavar="RUN_DIR", help="A folder that `cbo train` wrote, or pretrained.")
    ],
    against: Annotated[
        str | None, typer.Option(metavar="OTHER_RUN", help="Also fail if this run is clearly better.")
    ] = None,
    system: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME_OR_FILE", help="Judge on this system, not the run's own; repeatable."),
    ] = None,
    campaigns: Annotated[
        int,
        typer.Option(min=0, max=100_000, help="Campaigns for each policy on the training model; 0 for none."),
    ] = 256,
    junit: JUnit = None,
    as_json: AsJson = False,
    seed: Seed = 0,
    real_campaigns: Annotated[
        int,
        typer.Option(min=0, max=10_000, help="Campaigns for each policy in the real loop; 0 for none."),
    ] = 16,
    real_trials: Annotated[
        int, typer.Option(min=1, max=1000, help="Trials in each of those; a designed one gets 10 more.")
    ] = 20,
    rule: Annotated[
        str | None,
        typer.Option(metavar="ucb:K", help="Also fail if this rule is clearly better in the real loop."),
    ] = None,
    plugin: PluginFiles = None,
) -> None:
    """Judge a trained run on unseen systems: on the training model, and in the real loop beside a rule.

    Example:
      cbo evaluate runs/new --against runs/released
      cbo evaluate pretrained --rule ucb:0.5
    """
    from core.policy.policies import rule_named, usual_spelling
    from validation.regret.suites import TOGETHER, TUNED_RULES

    if 0 < campaigns < 8:
        raise InputError("An interval needs more campaigns. Give --campaigns 8 or more, or 0 for none.")
    if real_campaigns == 1 or (not real_campaigns and (rule or not campaigns)):
        raise InputError("The real loop needs an interval to be judged. Give --real-campaigns 2 or more.")
    rule = rule and usual_spelling(rule)
    rules = {name: rule_named(name) for name in (rule or TUNED_RULES[TOGETHER], "random")}
    enable_compilation_cache()
    from threadpoolctl import threadpool_limits

    from cbo_cli.problems.problem_file import read_system
    from cbo_cli.storage.plugin_files import load_plugins
    from cbo_cli.storage.stored_policies import load_policy, run_folder
    from cbo_cli.training.config_file import Recipe
    from cbo_cli.training.directory import load_run
    from validation.gates import real_loop
    from validation.gates.claims import judge
    from validation.gates.existing import Trained, evaluate_run

    names = [run] if against is None else [run, against]
    plugins = load_plugins(plugin)
    runs = [load_run(run_folder(name), plugins) for name in names]
    for name, loaded in zip(names, runs, strict=True):
        if loaded.step < loaded.recipe.config.steps:
            warn(f"The run {name} has done only {loaded.step} of its {loaded.recipe.config.steps} steps.")
    ours, *others = (Trained(loaded.recipe.config, loaded.params, loaded.units) for loaded in runs)
    systems = tuple(map(read_system, system)) if system else runs[0].recipe.systems
    if any(loaded.recipe.family for loaded in runs):
        if not real_campaigns:
            raise InputError("A run on a family is judged in the real loop. Give --real-campaigns 2 or more.")
        campaigns = 0
    checked = campaigns or (systems and ours.config.loop == "compiled")  # A course checks its systems.
    course = Recipe(ours.config, systems).course() if checked else None
    report, views = Report(()), []
    players: Sequence[Player] = ()
    if campaigns and course:
        with ticking("Training model") as tick:
            report, players = evaluate_run(ours, next(iter(others), None), course, campaigns, seed, tick)
        views.append(_view(f"Training model: {campaigns} campaigns on the compiled model", players))
    real: Sequence[RealPlayer] = ()
    if real_campaigns:
        trained = (load_policy(name, plugins=plugins) for name in names)
        policies = dict(zip((real_loop.RUN, real_loop.OTHER_RUN), trained, strict=False)) | rules
        with ticking("Real loop") as tick, threadpool_limits(1):
            simulations = real_loop.real_systems(systems, real_campaigns, seed)
            results = real_loop.play(policies, simulations, real_trials, seed, tick)
        claims = real_loop.real_claims(
            results, optimises=bool(ours.config.weights["optimization"]), rule=rule or None
        )
        report = replace(report, checks=(*report.checks, *judge(list(claims))))
        if not report.checks:
            report = Report((), unjudged=("the real loop (the run was not paid to optimise; give --rule)",))
        real = real_loop.real_players(results, list(policies))
        behind = (
            "Final plus during, less the run's",
            *(gain_text(p.behind) if p.behind else "" for p in real),
        )
        views.append(
            _view(f"Real loop: {real_campaigns} campaigns on the model that users get", real, behind)
        )
    extra = {"policies": players, "real_loop": real}
    conclude("evaluate", report, *views, as_json=as_json, junit=junit, extra=extra)


def _view(title: str, players: "Sequence[Player | RealPlayer]", *further: Sequence[str]) -> "RenderableType":
    from validation.scores import HEADLINE

    rows = [(score.label, *(player.scores[score.key] for player in players)) for score in HEADLINE]
    return table(title, ("Score", *(player.name for player in players)), [*rows, *further])
