"""The flags shared by the commands that read a log."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from core.errors import InputError
from core.policy.aims import StudyAim

if TYPE_CHECKING:
    from cbo_cli.logs.load import Flags
    from core.problem import Problem

LogFile = Annotated[
    Path, typer.Argument(metavar="LOG", help="A CSV, TSV or xlsx table, a row a measurement.")
]
TargetName = Annotated[str | None, typer.Option("--target", metavar="NAME", help="The column to optimise.")]
Maximize = Annotated[bool, typer.Option("--maximize", help="Higher is better.")]
Minimize = Annotated[bool, typer.Option("--minimize", help="Lower is better.")]
KnobNames = Annotated[
    list[str] | None,
    typer.Option(
        "--knob",
        metavar="NAME[=LOW:HIGH]",
        help="A column that can be set; repeatable. A bare NAME takes its range or choices from the log. "
        "Default: every usable column.",
    ),
]
Designed = Annotated[bool, typer.Option("--designed", help="Every row sets every knob.")]
PendingAsCandidates = Annotated[
    bool,
    typer.Option(
        "--pending-as-candidates", help="The pending rows list what may be tried; choose among them."
    ),
]
ProblemFile = Annotated[
    Path | None, typer.Option("--problem", metavar="FILE", help="The problem file; `cbo init` drafts one.")
]
LogEncoding = Annotated[
    str | None,
    typer.Option(
        "--encoding",
        metavar="NAME",
        help="A text log's encoding, such as windows-1251 or cp932. Default: Unicode, or else Windows-1252.",
    ),
]
SheetName = Annotated[
    str | None,
    typer.Option(
        "--sheet",
        metavar="NAME",
        help="The log's sheet in a workbook. Default: the first that has the problem's columns.",
    ),
]
RelatedLogs = Annotated[
    list[Path] | None,
    typer.Option(
        "--related",
        metavar="FILE",
        help="Another campaign's log, learned from as far as the two prove alike; repeatable. "
        "For one sheet of a workbook, FILE.xlsx#SHEET.",
    ),
]
PolicyName = Annotated[
    str,
    typer.Option(
        "--policy",
        metavar="P",
        help="pretrained, a run directory, random, greedy, ucb or ucb:K (mean + K standard deviations).",
    ),
]
AimName = Annotated[
    StudyAim,
    typer.Option(
        "--aim",
        help="explore: only the end result counts. exploit: every trial counts. "
        "causes: learn what the target depends on. "
        "window: widen the operating window for --at-least and --at-most.",
    ),
]
MaxSetSize = Annotated[
    int | None, typer.Option("--max-set-size", metavar="N", min=1, help="Set at most N knobs at a time.")
]
ContextValues = Annotated[
    list[str] | None,
    typer.Option(
        "--context",
        metavar="NAME=VALUE",
        help="What is known of the next run but cannot be set; repeatable. Default: as in the latest row.",
    ),
]
MatchValue = Annotated[
    float | None, typer.Option("--match", metavar="VALUE", help="The closer to this value, the better.")
]
ReportFile = Annotated[
    Path | None,
    typer.Option("--report", metavar="FILE.html", dir_okay=False, help="Also write a page with plots."),
]
ContourAxes = Annotated[
    list[str] | None,
    typer.Option(
        "--contour",
        metavar="KNOB,KNOB",
        help="The axes of a map in the report, across and then up; repeatable. Default: the strongest pairs.",
    ),
]


def parse_context(entries: Sequence[str] | None, names: Collection[str] = ()) -> dict[str, str]:
    return parse_pairs("--context", entries or (), names, "lot=B or humidity=40")


def parse_pairs(flag: str, entries: Sequence[str], names: Collection[str], example: str) -> dict[str, str]:
    """Parse the NAME=VALUE entries of `flag`.

    The first = ends the name, unless it is part of one of `names`.
    """
    pairs: dict[str, str] = {}
    for entry in entries:
        starts = [name for name in names if entry.strip().casefold().startswith(f"{name.casefold()}=")]
        exact = [name for name in starts if entry.strip().startswith(name)]
        name = max(exact or starts, key=len, default=entry.partition("=")[0].strip())
        value = entry.strip()[len(name) :].partition("=")[2].strip()
        if not name or not value:
            raise InputError(f"{flag} {entry!r}: write NAME=VALUE, like {example}.")
        if name in pairs:
            raise InputError(f"{flag} {name!r} is given twice; give it once.")
        pairs[name] = value
    return pairs


def related_files(related: Sequence[Path] | None) -> list[Path]:
    """Return the files that `--related` names, without the names of their sheets."""
    from cbo_cli.logs.related import file_and_sheet

    return [file_and_sheet(each)[0] for each in related or ()]


def specification(
    file: Path | None,
    target: str | None,
    maximize: bool,
    minimize: bool,
    knobs: tuple[str, ...],
    designed: bool,
    match: float | None,
) -> "Problem | Flags":
    """Return the problem in `file`, or else the one that the flags describe."""
    from cbo_cli.logs.load import Flags

    flags = {
        "--target": target is not None,
        "--maximize": maximize,
        "--minimize": minimize,
        "--match": match is not None,
        "--knob": bool(knobs),
        "--designed": designed,
    }
    if file is not None:
        from cbo_cli.problems.problem_file import read_problem

        if given := [flag for flag, used in flags.items() if used]:
            raise InputError(f"--problem cannot be combined with {given[0]}; say that in {file} instead.")
        return read_problem(file)
    if target is None:
        raise InputError(
            "Say what to optimise: --problem FILE, or --target NAME with --maximize or --minimize."
        )
    if maximize + minimize + (match is not None) != 1:
        raise InputError(f"Give exactly one of --maximize and --minimize, or --match VALUE, for {target!r}.")
    if match is not None:
        return Flags(target, "match", knobs, designed, value=match)
    return Flags(target, "maximize" if maximize else "minimize", knobs, designed)
