"""`cbo benchmark families`."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from cbo_cli.commands.benchmark_regret import chosen
from cbo_cli.commands.plugin_option import PluginFiles
from cbo_cli.runtime import enable_compilation_cache
from cbo_cli.terminal.checks import JUnit, conclude
from cbo_cli.terminal.listing import gain_text
from cbo_cli.terminal.output import AsJson, Seed, progress, table
from validation.verdicts import Report

if TYPE_CHECKING:
    from core.policy.policies import Policy
    from core.systems.system import System
    from validation.served import CampaignScores

Families = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="coupling, fermenter or dryer; repeatable. Default: all."),
]
Methods = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME", help="trained, related, pretrained, greedy or ucb:0.5; repeatable. Default: all."
    ),
]
Runs = Annotated[
    Path | None,
    typer.Option(file_okay=False, help="Keep the families' files and runs here, and reuse the runs."),
]


def families(
    family: Families = None,
    method: Methods = None,
    members: Annotated[int, typer.Option(min=2, help="Unseen members of each family.")] = 10,
    outside: Annotated[int, typer.Option(min=2, help="Systems far outside each family.")] = 6,
    runs: Runs = None,
    jobs: Annotated[int, typer.Option(min=1, help="Campaigns to run at once, on one core each.")] = 1,
    junit: JUnit = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    plugin: PluginFiles = None,
) -> None:
    """Check that training on a family of systems pays, and is safe outside it.

    Trains a policy on each family as `cbo train --system` does, and plays real campaigns beside the shipped
    policy, the rules, and the shipped policy with the simulator's rows as a related campaign.

    Example:
        cbo benchmark families --jobs 2
    """
    enable_compilation_cache()
    from cbo_cli.storage.stored_policies import load_policy
    from cbo_cli.training.served.collector import results
    from validation.families import CASES, METHODS, RELATED, SHIPPED, TRAINED, checks, mean_of, play

    names = chosen("--family", family, sorted(CASES)) or sorted(CASES)
    methods = chosen("--method", method, METHODS) or METHODS
    played: dict[tuple[str, bool], dict[str, list[CampaignScores]]] = {}
    systems = [(False, at) for at in range(members)] + [(True, at) for at in range(outside)]
    keys, tasks = [], []
    for name in names:
        for each in methods:
            if each == TRAINED:
                policy = _trained(name, CASES[name].family, runs, jobs, seed, plugin)
            else:
                policy = load_policy(SHIPPED if each == RELATED else each)
            for far, at in systems:
                keys.append((name, far, each))
                tasks.append(partial(play, CASES[name], far, policy, each == RELATED, seed, at))
    with results(tasks, jobs) as campaigns, progress("Campaigns", len(tasks)) as advance:
        for (name, far, each), scores in zip(keys, campaigns, strict=True):
            played.setdefault((name, far), {}).setdefault(each, []).append(scores)
            advance(status=f"{each} on {name}")
    found = [
        {"family": name, "outside": far, "method": each}
        | {score: mean_of(scores, score) for score in ("during", "final")}
        for (name, far), by_method in played.items()
        for each, scores in by_method.items()
    ]
    rows = [
        (
            f"{name}, outside" if far else name,
            each,
            *(gain_text(mean_of(scores, score)) for score in ("during", "final")),
        )
        for (name, far), by_method in played.items()
        for each, scores in by_method.items()
    ]
    view = table("Regret, with 95% intervals", ("Systems", "Method", "During", "Final"), rows)
    report = Report(tuple(check for (name, far), each in played.items() for check in checks(name, far, each)))
    conclude("Checks", report, view, as_json=as_json, junit=junit, extra={"results": found})


def _trained(
    name: str, family: "System", runs: Path | None, jobs: int, seed: int, plugin: list[Path] | None
) -> "Policy":
    """Train on a family with the default settings, or finish the run that is already in `runs`."""
    from cbo_cli.problems.problem_file import system_to_toml
    from cbo_cli.storage.files import write_atomically
    from cbo_cli.storage.stored_policies import load_policy
    from cbo_cli.training.cluster import find_cluster
    from cbo_cli.training.session import Request, trained

    with TemporaryDirectory() as spare:
        folder = runs or Path(spare)
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(file := folder / f"{name}.toml", system_to_toml(family).encode())
        out, flags = folder / name, {"system": [str(file)], "seed": seed, "plugin": plugin}
        with trained(Request(out, out.exists(), flags, find_cluster(None, None, None), None, jobs)):
            return load_policy(str(out))
