"""`cbo example`: files to try the other commands on."""

from pathlib import Path
from typing import Annotated

import typer

from cbo_cli import examples
from cbo_cli.host import command_line
from cbo_cli.terminal.output import AsJson, Seed, copyable, emit
from core.errors import InputError


def example(
    directory: Annotated[Path, typer.Argument(metavar="DIR", file_okay=False, help="The folder to fill.")],
    coupling: Annotated[
        bool,
        typer.Option("--coupling", help="A made-up reaction instead, with descriptors and a related log."),
    ] = False,
    as_json: AsJson = False,
    seed: Seed = 0,
) -> None:
    """Copy out a small simulated log, with its problem file, system and simulator.

    Example:
        cbo example demo
    """
    from cbo_cli.storage.files import write_atomically

    names = examples.COUPLING_FILES if coupling else examples.FILES
    contents = {directory / Path(name).name: examples.read(name) for name in names}
    for path, data in contents.items():
        if path.exists() and path.read_bytes() != data:
            raise InputError(f"{path} exists and differs from the example. Give another folder.")
    directory.mkdir(parents=True, exist_ok=True)
    for path, data in contents.items():
        write_atomically(path, data)
    logs = (
        (directory / "second.csv", "--related", directory / "first.csv")
        if coupling
        else (directory / "log.csv",)
    )
    command = command_line("cbo", "suggest", *logs, "--problem", directory / "problem.toml")
    emit(
        as_json,
        {"files": list(contents)},
        f"Wrote {', '.join(path.name for path in contents)} to {directory}. Now try:",
        copyable(f"  {command}"),
    )
