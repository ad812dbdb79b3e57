"""`cbo benchmark stopping`."""

from typing import Annotated

import typer

from cbo_cli.commands.benchmark_regret import TableFolder, chosen
from cbo_cli.commands.plugin_option import PluginFiles
from cbo_cli.commands.study_options import PolicyName
from cbo_cli.runtime import enable_compilation_cache
from cbo_cli.terminal.checks import JUnit, conclude
from cbo_cli.terminal.output import AsJson, Seed, progress, warn
from core.errors import InputError

Suites = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="random, processes, standard or tables; repeatable. Default: all whose data is at hand.",
    ),
]


def stopping(
    suite: Suites = None,
    systems: Annotated[int | None, typer.Option(min=1, help="The first so many of each suite.")] = None,
    seeds: Annotated[int | None, typer.Option(min=1, help="Campaigns a system. Default: by suite.")] = None,
    tables: TableFolder = None,
    policy: PolicyName = "pretrained",
    plugin: PluginFiles = None,
    jobs: Annotated[int, typer.Option(min=1, help="Campaigns to run at once, on one core each.")] = 1,
    junit: JUnit = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Check that `cbo explain` says stop when, and only when, little is left to gain.

    Plays campaigns of the regret suites, and asks at four stages of each, at the default tolerance and at
    three stated ones. Exits 1 when under 90% of stops are right, or when clearly fewer campaigns are
    stopped than was recorded. A check with too few campaigns is listed as not judged.
    --seed picks the systems and the noise.

    Example:
        cbo benchmark stopping --suite random --systems 10
        cbo benchmark stopping --tables tables --jobs 2
    """
    from cbo_cli.benchmarks.regret.table_files import read_tables
    from cbo_cli.benchmarks.regret.tables import select_tasks
    from cbo_cli.benchmarks.stopping import SUITES, plan, play, tally_table
    from cbo_cli.processes import in_order
    from cbo_cli.storage.plugin_files import load_plugins
    from cbo_cli.storage.stored_policies import load_policy
    from validation.regret.tables.protocol import TABLES
    from validation.stopping import judge, tallies

    suites = chosen("--suite", suite, SUITES)
    if tables is None and TABLES in suites:
        raise InputError("The tables suite needs its data. Give the folder with --tables.")
    if plugin:  # Only a plugin's network is compiled.
        enable_compilation_cache()
    loaded = load_policy(policy, warn, load_plugins(plugin))
    on_tables = select_tasks(read_tables(tables), ["target"], warn) if tables else ()
    planned = plan(suites or SUITES, on_tables, systems, seeds, seed, loaded)
    audits = []
    with progress("Campaigns", len(planned)) as advance:
        for audit in in_order(play, planned, jobs):
            advance(status=audit.suite)
            audits.append(audit)
    found = tallies(audits)
    report = judge(found)
    extra = {"complete": not report.unjudged, "results": found, "campaigns": audits}
    conclude("Checks", report, tally_table(found), as_json=as_json, junit=junit, extra=extra)
