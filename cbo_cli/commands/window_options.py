"""The flags that state a specification."""

from typing import Annotated

import typer

AtLeast = Annotated[
    float | None, typer.Option("--at-least", metavar="V", help="One run's target must be V or more.")
]
AtMost = Annotated[
    float | None, typer.Option("--at-most", metavar="V", help="One run's target must be V or less.")
]
Chance = Annotated[
    float | None,
    typer.Option(
        "--chance", metavar="P", help="The chance that a run must have of that and every limit. Default: 0.9."
    ),
]
