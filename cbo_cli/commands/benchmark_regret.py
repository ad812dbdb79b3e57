"""`cbo benchmark regret`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from cbo_cli.commands.plugin_option import PluginFiles
from cbo_cli.runtime import cache_directory
from cbo_cli.storage.files import write_atomically
from cbo_cli.storage.plots import plot_path
from cbo_cli.terminal.checks import JUnit, conclude
from cbo_cli.terminal.output import AsJson, Seed, note, progress, warn
from core.errors import InputError
from core.policy.aims import Aim

Suites = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="random, standard, processes, hidden, networks, arylation or tables; repeatable. "
        "Default: all whose data is at hand.",
    ),
]
MethodNames = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="pretrained, pretrained:AIM, greedy, ucb, ucb:K, random, botorch, botorch-stock, "
        "botorch-ancestors, botorch-no-obs, tpe or regression; on tables also baybe, random-rows, "
        "pretrained-afresh, pretrained-shuffled, baybe-afresh and baybe-pooled; repeatable. "
        "Default: each suite's usual ones.",
    ),
]
Targets = Annotated[
    list[str] | None,
    typer.Option(metavar="NETWORK=NAME", help="Run these targets instead of the usual ones; repeatable."),
]
TableFolder = Annotated[
    Path | None,
    typer.Option(exists=True, file_okay=False, help="A folder of measured tables, with an index.json."),
]
TableFolders = Annotated[
    list[Path] | None,
    typer.Option(
        exists=True, file_okay=False, help="A folder of measured tables, with an index.json; repeatable."
    ),
]
CachedPeers = Annotated[
    bool,
    typer.Option(
        "--cached-peers", help="On the tables, compare with the peers' cached campaigns and run none."
    ),
]
FittedPriors = Annotated[
    Path | None,
    typer.Option(
        exists=True,
        dir_okay=False,
        help="From `cbo benchmark priors --out`. On each table, cbo uses those fitted without its family.",
    ),
]
TableNames = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Replay only this table; repeatable.")
]
TaskKinds = Annotated[
    list[str] | None,
    typer.Option(
        metavar="KIND",
        help="On the tables, only target, pareto, context, transfer, descriptors, guess or bad-guess; "
        "repeatable.",
    ),
]
AllColumns = Annotated[
    bool, typer.Option("--all-columns", help="Let cbo see a table's other measured columns too.")
]

Variations = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=VALUE", help="Also run `pretrained` with this prior changed, as `varied`; repeatable."
    ),
]


def regret(
    suite: Suites = None,
    method: MethodNames = None,
    systems: Annotated[
        int | None, typer.Option(min=1, help="The first so many of each suite, for the peers too.")
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(min=1, help="Campaigns a system. Default: the suite's.")
    ] = None,
    generator_seed: Annotated[
        int | None,
        typer.Option(
            min=0, help="Picks the systems of `random`, `processes` and `hidden`. Default: the reported ones."
        ),
    ] = None,
    networks: Annotated[
        Path | None, typer.Option(exists=True, help="A network's JSON, or a folder of them.")
    ] = None,
    target: Targets = None,
    arylation: Annotated[Path | None, typer.Option(exists=True, help="The arylation screen's CSV.")] = None,
    policy: Annotated[
        str, typer.Option(metavar="RUN_DIR", help="The policy to run as `pretrained`.")
    ] = "pretrained",
    plugin: PluginFiles = None,
    aim: Annotated[Aim, typer.Option(help="The aim of cbo's methods, as for `cbo suggest`.")] = "balanced",
    cache: Annotated[
        Path | None, typer.Option(file_okay=False, help="Where finished campaigns are kept.")
    ] = None,
    jobs: Annotated[int, typer.Option(min=1, help="Campaigns to run at once, on one core each.")] = 1,
    plot: Annotated[
        Path | None, typer.Option(dir_okay=False, help="PNG of the curves. Default: in the cache.")
    ] = None,
    junit: JUnit = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    tables: TableFolders = None,
    table: TableNames = None,
    task: TaskKinds = None,
    all_columns: AllColumns = False,
    vary: Variations = None,
    cached_peers: CachedPeers = False,
    priors: FittedPriors = None,
) -> None:
    """Compare the experiments wasted by cbo, BoTorch, Optuna and BayBE.

    Every method meets the same systems, observations and noise. Exits 1 when cbo is worse than its recorded
    scores by more than noise. The whole benchmark takes hours and needs the `peers` extra; with `--method
    pretrained` it takes minutes and does not. Run the same command again to resume it.

    Example:
        cbo benchmark regret --suite random --systems 4 --seeds 1 --method pretrained --method botorch-stock
        cbo benchmark regret --networks networks --arylation arylation.csv --jobs 2 --plot regret.png
        cbo benchmark regret --suite tables --tables tables --plot tables.png
    """
    from cbo_cli.benchmarks.regret.cache import Cache
    from cbo_cli.benchmarks.regret.methods import entrant, lineup, varied_priors
    from cbo_cli.benchmarks.regret.priors_file import read_priors
    from cbo_cli.benchmarks.regret.runner import gather, is_cached, plan, play_all
    from cbo_cli.benchmarks.regret.table_files import read_tables
    from cbo_cli.benchmarks.regret.tables import (
        TableJob,
        gather_tables,
        plan_tables,
        select_tasks,
        table_entrant,
        with_cached_peers,
        with_priors,
    )
    from cbo_cli.benchmarks.regret.task_files import Selection
    from cbo_cli.benchmarks.regret.views import findings
    from cbo_cli.storage.plugin_files import load_plugins
    from core.priors import PRIORS
    from validation.regret.suites import REPORTED_SEED, SUITES
    from validation.regret.tables.protocol import KINDS, TABLES

    suites = chosen("--suite", suite, (*SUITES, TABLES))
    methods = lineup(method or (), aim, varies=bool(vary), peers_everywhere=systems is not None)
    ours: dict[str, Any] = {"policy": policy, "aim": aim, "warn": warn, "priors": varied_priors(vary or ())}
    ours["plugins"] = load_plugins(plugin)
    if not tables and (TABLES in suites or table or task or all_columns or cached_peers or priors):
        raise InputError("The tables suite needs its data. Give the folder with --tables.")
    generator_seed = REPORTED_SEED if generator_seed is None else generator_seed
    tasks = Selection(suites, systems, generator_seed, networks, tuple(target or ()), arylation).tasks()
    in_folder = read_tables(*tables) if tables and (TABLES in suites or not suites) else ()
    store = Cache(cache or cache_directory() / "regret")
    plot = plot_path(plot or store.root / "regret.png")
    campaigns = plan(tasks, methods, partial(entrant, **ours), seed, seeds)
    replays: list[TableJob] = []
    if in_folder:
        names = chosen("--table", table, [each.name for each in in_folder])
        picked = [each for each in in_folder if each.name in names or not names][:systems]
        on_tables = select_tasks(picked, chosen("--task", task, KINDS), note)
        enter_tables = partial(table_entrant, all_columns=all_columns, **ours)
        replays = plan_tables(on_tables, methods, enter_tables, seed, seeds)
        replays = with_priors(replays, read_priors(priors, PRIORS), vary or ()) if priors else replays
        replays = with_cached_peers(replays, store) if cached_peers else replays
    if not (total := len(campaigns) + len(replays)):
        raise InputError("None of the chosen methods runs on the chosen suites. Change --method or --suite.")
    todo = [job for planned in (campaigns, replays) for job in planned if not is_cached(job, store)]
    counts = {"run": len(todo), "cached": total - len(todo)}
    note(f"Campaigns: {counts['run']} to run, {counts['cached']} already in {store.root}")
    with progress("Campaigns", total, completed=counts["cached"]) as advance:
        for job in play_all(todo, store, jobs):
            where = job.task.name if isinstance(job, TableJob) else job.task.suite.name
            advance(status=f"{job.entrant.name} on {where}")
    found = findings(gather(campaigns, store), gather_tables(replays, store), plot)
    for path, image in found.plots.items():
        write_atomically(path, image)
    extra = {
        "complete": not found.report.unjudged,
        "results": found.summaries,
        "together": found.standings,
        "comparisons": found.comparisons,
        "campaigns": counts,
        "plot": plot,
    }
    curves = f"Curves: {', '.join(map(str, found.plots))}"
    conclude("Checks", found.report, *found.views, curves, as_json=as_json, junit=junit, extra=extra)


def chosen(flag: str, given: Sequence[str] | None, known: Sequence[str]) -> tuple[str, ...]:
    """Check the names given to `flag`, and return them once each in the order of `known`."""
    known = tuple(dict.fromkeys(known))
    for name in given or ():
        if name not in known:
            raise InputError(f"{flag} {name} is unknown. Use one of {', '.join(known)}.")
    return tuple(name for name in known if name in (given or ()))
