"""The flag `--plugin`, which every command that trains or takes a policy has."""

from pathlib import Path
from typing import Annotated

import typer

PluginFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--plugin",
        metavar="FILE.py",
        help="Run this file for its REWARDS, NETWORKS and ALGORITHMS; repeatable.",
    ),
]
