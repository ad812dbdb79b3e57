"""The stopping benchmark's counts, by suite and tolerance."""

from collections.abc import Sequence

from rich.console import RenderableType

from cbo_cli.terminal.output import table
from validation.stopping.figures import ALL, Share, Tally

_HEADERS = ("Suite", "Tolerance", "Stops right", "First stops right", "Converged and stopped", "Truth held")


def tally_table(tallies: Sequence[Tally]) -> RenderableType:
    rows = [
        (
            each.suite,
            each.tolerance,
            *map(_share_text, (each.right, each.first_right, each.stopped)),
            _share_text(each.covered) if each.tolerance == ALL else "",
        )
        for each in tallies
    ]
    return table(
        "Advice to stop (with 95% intervals; tolerances are shares of the possible gain)", _HEADERS, rows
    )


def _share_text(share: Share) -> str:
    if share.interval is None:
        return "none"
    low, high = share.interval
    return f"{share.hits}/{share.count} = {share.hits / share.count:.0%} [{low:.0%}, {high:.0%}]"
