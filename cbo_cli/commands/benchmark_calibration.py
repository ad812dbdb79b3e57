"""`cbo benchmark calibration`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from cbo_cli.commands.benchmark_regret import chosen
from cbo_cli.terminal.checks import JUnit, conclude
from cbo_cli.terminal.output import AsJson, Seed, progress
from core.errors import InputError

Families = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="noise, walks, pasted, few, many, wild, bounded, binary, counts, confounded, validation, "
        "failures, windows, sachs or petshop; repeatable. Default: all whose data is at hand.",
    ),
]


def calibration(
    family: Families = None,
    logs: Annotated[
        int | None, typer.Option(min=1, help="Logs, or campaigns, of each family. Default: the family's.")
    ] = None,
    sachs: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="The folder of the Sachs data.")
    ] = None,
    petshop: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="The folder of the PetShop data.")
    ] = None,
    jobs: Annotated[int, typer.Option(min=1, help="Logs to run at once, on one core each.")] = 1,
    junit: JUnit = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    designed: Annotated[
        bool | None,
        typer.Option("--designed/--observed", help="Run only that kind of generated log, without judging."),
    ] = None,
    times: Annotated[int, typer.Option(min=1, help="Give each generated log this many times its rows.")] = 1,
) -> None:
    """Check that intervals and probabilities mean what they say.

    Generates designed and observational logs whose truth is known, and counts false gains, false causes,
    intervals that hold the truth, real effects found, and operating windows that hold. Exits 1 when a
    check fails; a family with fewer logs than usual is listed as not judged. --seed picks the logs.

    Example:
        cbo benchmark calibration --family noise --family few --logs 12
        cbo benchmark calibration --sachs sachs --petshop petshop --jobs 2
    """
    from cbo_cli.benchmarks.calibration import (
        FAMILIES,
        GENERATED,
        AnyResult,
        gather,
        plan,
        read_petshop,
        read_sachs,
        run_all,
        tables,
    )
    from validation.calibration.checks import judge
    from validation.calibration.results import PETSHOP, SACHS

    names = chosen("--family", family, FAMILIES)
    real = []
    for name, folder, read in ((SACHS, sachs, read_sachs), (PETSHOP, petshop, read_petshop)):
        if folder is not None:
            real.append(read(folder))
        elif name in names:
            raise InputError(f"The family {name} needs its data. Give the folder with --{name}.")
    planned = plan(names or GENERATED, logs, real, seed, designed, times)
    if not planned:
        raise InputError(
            "Every campaign of the families failures and windows is designed. Leave out --observed."
        )
    finished: list[AnyResult] = []
    with progress("Logs", len(planned)) as advance:
        for result in run_all(planned, jobs):
            advance(status=planned[len(finished)].label)
            finished.append(result)
    results = gather(finished)
    report = judge(results if designed is None else replace(results, logs=(), verdicts=()))
    extra = {"complete": not report.unjudged, "results": results}
    conclude("Checks", report, *tables(results), as_json=as_json, junit=junit, extra=extra)
