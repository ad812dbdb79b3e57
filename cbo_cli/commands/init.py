"""`cbo init`: draft a problem file from a log."""

import os
import re
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from cbo_cli.commands.study_options import LogEncoding, MatchValue, RelatedLogs, SheetName
from cbo_cli.host import command_line
from cbo_cli.storage.files import exclusive, write_atomically
from cbo_cli.terminal import output
from core.errors import InputError


def init(
    log: Annotated[Path, typer.Argument(metavar="LOG", help="A CSV, TSV or xlsx table of measurements.")],
    out: Annotated[Path, typer.Option(help="Where to write the draft. It must not exist.")] = Path(
        "problem.toml"
    ),
    target: Annotated[str | None, typer.Option(help="The column to optimise.")] = None,
    maximize: Annotated[bool, typer.Option("--maximize", help="Seek a high target.")] = False,
    minimize: Annotated[bool, typer.Option("--minimize", help="Seek a low target.")] = False,
    knob: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME[=LOW:HIGH]", help="A column that can be set. Repeatable."),
    ] = None,
    designed: Annotated[bool | None, typer.Option(help="Whether every row sets every knob.")] = None,
    as_json: output.AsJson = False,
    seed: output.Seed = 0,
    encoding: LogEncoding = None,
    sheet: SheetName = None,
    context: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[=VALUE]",
            help="A column that is known before a run but cannot be set. Repeatable. Default: a guess.",
        ),
    ] = None,
    match: MatchValue = None,
    related: RelatedLogs = None,
) -> None:
    """Draft a commented problem file from a log.

    What neither the log nor the flags show is marked TODO, for you to fill in. Nothing in it is random.
    Columns that describe a knob's labels are drafted as a table of descriptors beside it. Any
    --related log is checked against the draft.

    Example:
        cbo init log.csv --target yield --maximize
    """
    from cbo_cli.logs.draft import descriptors_text, draft_text
    from cbo_cli.logs.guesses import guess_problem
    from cbo_cli.logs.offers import notice_many_pending
    from cbo_cli.logs.related import load_logs
    from core.problem import Goal

    if maximize + minimize + (match is not None) > 1:
        raise InputError("Give only one of --maximize and --minimize, or --match.")
    goal: Goal | None = "maximize" if maximize else "minimize" if minimize else None
    goal = goal if match is None else "match"
    known = tuple(dict.fromkeys(entry.partition("=")[0].strip() for entry in context or ()))
    draft = guess_problem(log, target, goal, tuple(knob or ()), designed, encoding, known, match, sheet)
    drafted = draft.log
    overlap = load_logs(log, related, drafted.problem, (), encoding, sheet)[0].notices if related else ()
    with exclusive(out):
        if os.path.lexists(out):
            raise InputError(f"{out} exists already. Choose another file with --out, or remove it.")
        tables = {}
        for described in draft.described:
            tables[described.name] = _unused_path(out, described.name)
            # Without the byte-order mark, Excel garbles any label that is not ASCII.
            cells = descriptors_text(described)
            write_atomically(
                tables[described.name], cells.encode("utf-8" if cells.isascii() else "utf-8-sig")
            )
        files = {name: path.name for name, path in tables.items()}
        text = draft_text(drafted, draft.unknown, draft.constants, files)
        write_atomically(out, text.encode())
    output.warn(*drafted.notices, *notice_many_pending(drafted), *overlap)
    named = [] if encoding is None else ["--encoding", encoding]
    named += [] if sheet is None else ["--sheet", sheet]
    named += [word for entry in context or () if "=" in entry for word in ("--context", entry)]
    named += [word for path in related or () for word in ("--related", str(path))]
    command = command_line("cbo", "suggest", log, "--problem", out, *named)
    task = (
        f"Fill in {', '.join(f'`{key}`' for key in draft.unknown)} where it says TODO"
        if draft.unknown
        else "Check it"
    )
    closing = f"Wrote {' and '.join(map(str, (out, *tables.values())))}. {task}, then run:\n    {command}"
    document = {"path": out, "text": text, "rows": drafted.rows, "to_fill_in": draft.unknown}
    output.emit(as_json, document | {"descriptors": tables}, text.rstrip(), output.copyable(closing))


def _unused_path(out: Path, column: str) -> Path:
    """Return a path beside the problem file for the descriptors of `column`, at which nothing exists."""
    stem = f"{out.stem}-{re.sub(r'[^A-Za-z0-9]+', '-', column).strip('-')[:40] or 'labels'}"
    paths = (out.with_name(f"{stem}{f'-{number}' * (number > 1)}.csv") for number in count(1))
    return next(path for path in paths if not os.path.lexists(path))
