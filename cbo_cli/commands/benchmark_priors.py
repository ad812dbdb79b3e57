"""`cbo benchmark priors`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cbo_cli.commands.benchmark_regret import TableFolders
from cbo_cli.storage.files import check_writable, write_atomically
from cbo_cli.terminal.output import AsJson, Seed, emit, note, table
from core.errors import InputError


def priors(
    tables: TableFolders = None,
    folds: Annotated[int, typer.Option(min=2, help="Groups of whole families to hold out in turn.")] = 4,
    rounds: Annotated[int, typer.Option(min=1, help="Of sampling, in each fit.")] = 3,
    out: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Save the fits, for `benchmark regret --priors`.")
    ] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Fit the priors of the designed model to measured tables.

    Prints the fitted numbers beside the shipped ones. It fits again without each fold of families, and says
    how much evidence the tables that were held out lose by that.

    Example:
        cbo benchmark priors --tables tables --tables corpus --out priors.json
    """
    from statistics import fmean

    import numpy as np
    from threadpoolctl import threadpool_limits

    from cbo_cli.benchmarks.regret.priors_file import priors_bytes
    from cbo_cli.benchmarks.regret.table_files import read_tables
    from core.priors import PRIORS
    from validation.priors import Fitted, fit, fitted_fields, folds_of, log_gain, logs_of, sample_of

    if not tables:
        raise InputError("The priors are fitted to measured tables. Give their folder with --tables.")
    measured = read_tables(*tables)
    if len(groups := folds_of(measured, folds)) < 2:
        raise InputError("The tables are all of one family, so none can be held out. Add another.")
    if out:
        check_writable(out)
    without: dict[str, Fitted] = {}
    losses: list[dict[str, Any]] = []
    generator = np.random.default_rng(seed)
    with threadpool_limits(1):
        logs = [log for each in measured for log in logs_of(each, seed)]
        note(f"Fitting to {len(logs)} logs from {len(measured)} tables")
        whole = fit(logs, PRIORS.network, rounds, generator)
        for families in groups:
            note(f"Fitting without {', '.join(families)}")
            rest = fit([log for log in logs if log.family not in families], whole, rounds, generator)
            without |= dict.fromkeys(families, fitted_fields(rest))
            held = [
                log_gain(sample_of(log, rest, generator), rest, whole)
                for log in logs
                if log.family in families
            ]
            losses.append({"families": families, "logs": len(held), "loss": fmean(held or [0.0])})
    if out:
        write_atomically(out, priors_bytes(fitted_fields(whole), without))
    fitted, shipped = fitted_fields(whole), fitted_fields(PRIORS.network)
    emit(
        as_json,
        {"fitted": fitted, "shipped": shipped, "held_out": losses},
        table(
            "Priors",
            ("Name", "Fitted", "Shipped"),
            [(name, _text(fitted[name]), _text(shipped[name])) for name in sorted(fitted)],
        ),
        table(
            "Held out",
            ("Families", "Logs", "Nats lost a log"),
            [(", ".join(one["families"]), one["logs"], one["loss"]) for one in losses],
        ),
    )


def _text(value: float | tuple[float, ...]) -> str:
    return ", ".join(f"{number:.2f}" for number in (value if isinstance(value, tuple) else (value,)))
