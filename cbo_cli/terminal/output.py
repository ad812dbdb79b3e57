"""What every command prints: tables or one JSON document on stdout, warnings and progress on stderr."""

import errno
import json
import math
import os
import re
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from dataclasses import dataclass, field, fields, is_dataclass
from itertools import zip_longest
from typing import Annotated, Any, TextIO

import typer
from rich import box
from rich.cells import cell_len, set_cell_size
from rich.console import Console, Group, RenderableType
from rich.control import Control
from rich.segment import ControlType, Segment, Segments
from rich.table import Column, Table
from rich.text import Text

from cbo_cli import host

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document instead of tables.")]
Seed = Annotated[
    int, typer.Option("--seed", min=0, max=2**31 - 1, help="The same seed gives the same result.")
]

# Off a terminal nothing should wrap, so that a script can find a whole name or number on one line.
_UNLIMITED_WIDTH = 100_000
_NOTICE_LINES = 3
# Rich takes milliseconds to fit a row to the terminal, so longer tables are not fitted.
_MOST_FITTED_ROWS = 200
_ABRIDGED = " ... (--json has the rest)"
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass
class _Session:
    """What one command has printed so far, and the real stdout, which `--json` keeps for the document."""

    stdout: TextIO
    warnings: list[str] = field(default_factory=list)
    held: list[str] = field(default_factory=list)  # cautions to print after the answer
    answered: bool = False
    started: float = field(default_factory=time.monotonic)


_SESSION: ContextVar[_Session] = ContextVar("session")


@contextmanager
def session(as_json: bool) -> Iterator[None]:
    """Wrap the run of one command.

    With `as_json`, stray prints go to stderr, so stdout has only the document.
    """
    token = _SESSION.set(_Session(sys.stdout))
    try:
        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            yield
    finally:
        _release_cautions()
        _SESSION.reset(token)


def seconds_elapsed() -> float:
    """Return how long the command has been running."""
    return time.monotonic() - _SESSION.get().started


def emit(as_json: bool, document: Mapping[str, Any], *views: RenderableType) -> None:
    """Print a command's result: `document` and the warnings so far as JSON, or else `views`."""
    current = _SESSION.get()
    current.answered = True
    if as_json:
        import msgspec.json  # It indents ten times as fast as `json`, which then leaves its C encoder.

        text = json.dumps(plain_data({**document, "warnings": current.warnings}), allow_nan=False)
        _Console(current.stdout).print(_verbatim(msgspec.json.format(text, indent=2)), crop=False)
    elif views:
        spaced = [part for view in views for part in ("", literal(view) if isinstance(view, str) else view)]
        _Console(current.stdout).print(Group(*spaced[1:]), crop=False)
    _release_cautions(apart=bool(views) and not as_json)


def warn(*messages: str) -> None:
    """Print each new warning on stderr now, and list it in the JSON document later."""
    for message in _recorded(messages):
        _say("Warning: ", "yellow", message)


def notice(*messages: str) -> None:
    """Like `warn`, for a remark on how the input was read. On a terminal, a very long one is shortened."""
    console = _Console(sys.stderr)
    for message in _recorded(messages):
        most = max(_NOTICE_LINES * console.width - len("Note: "), 2 * len(_ABRIDGED))
        long = console.is_terminal and len(message) > most
        _say(
            "Note: ", "dim", textwrap.shorten(message, most, placeholder=_ABRIDGED) if long else message, True
        )


def caution(*messages: str) -> None:
    """Like `warn`, for a reason to distrust the answer. It is printed below the answer, to be read last."""
    _SESSION.get().held += _recorded(messages)


def note(message: str) -> None:
    """Report progress on stderr. Anything that a script should see belongs in `warn`."""
    _say("", "", message)


def fail(as_json: bool, message: str) -> None:
    """Report the error that ends a command, also as its JSON document if it has printed none."""
    _release_cautions()
    _say("Error: ", "bold red", message)
    if as_json and not _SESSION.get().answered:
        emit(True, {"error": message})


def table(title: str, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> RenderableType:
    """Build a titled table.

    Floats go through `number`, and text is never markup: pass a `Text` for colour.
    """
    cells = [list(map(_cell, row)) for row in rows]
    if len(cells) > _MOST_FITTED_ROWS:
        return Group(literal(title, "bold"), _long_table(headers, cells))
    grid = Table(*(Column(literal(header), overflow="fold") for header in headers), box=box.ROUNDED)
    for row in cells:
        grid.add_row(*row)
    return Group(literal(title, "bold"), grid)


def _long_table(headers: Sequence[str], rows: Sequence[Sequence[Text]]) -> RenderableType:
    """Draw a table as Rich would on a wide terminal, but without colour and many times as fast."""
    head, *body = [
        list(zip_longest(*(cell.plain.split("\n") for cell in row), fillvalue=""))
        for row in (map(literal, headers), *rows)
    ]
    lines = [*head, *(line for row in body for line in row)]
    widths = [2 + max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    frame = box.ROUNDED if (sys.stdout.encoding or "utf").lower().startswith("utf") else box.ASCII
    drawn = [
        frame.mid_vertical.join(
            ("", *(set_cell_size(f" {c}", w) for c, w in zip(line, widths, strict=True)), "")
        )
        for line in lines
    ]
    drawn.insert(len(head), frame.get_row(widths, "head"))
    return _verbatim("\n".join((frame.get_top(widths), *drawn, frame.get_bottom(widths))))


def _verbatim(text: str) -> RenderableType:
    """Return lines for Rich to print without measuring or wrapping them."""
    return Segments([Segment(f"{text}\n")])


def literal(content: str, style: str = "") -> Text:
    """Return text to show as it is.

    Control characters are escaped, so that they cannot drive the terminal.
    """
    return Text(_CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], content), style)


def copyable(content: str) -> Text:
    """Return text that holds a command.

    It is not wrapped, since an inserted line break would be copied too.
    """
    return Text(literal(content).plain, no_wrap=True, overflow="ignore")


def number(value: float, digits: int = 4) -> str:
    """Format `value` to `digits` significant digits, but keep all whole digits of a number below 1e15."""
    return f"{value:.0f}" if 10**digits <= abs(value) + 0.5 < 1e15 else f"{value:.{digits}g}"


def interval(bounds: Sequence[float], digits: int = 4) -> str:
    """Format an interval as `[low, high]`."""
    return f"[{number(bounds[0], digits)}, {number(bounds[1], digits)}]"


@contextmanager
def progress(description: str, total: int, completed: int = 0) -> Iterator[Callable[..., None]]:
    """Show a bar with the time left on stderr, and yield the function `advance(steps=1, status="")`.

    Off a terminal it prints a plain line at each tenth of the work, which suits a job's log file.
    """
    from rich import progress as bars

    console = _Console(sys.stderr)
    remaining = bars.TimeRemainingColumn()
    bar = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        remaining,
        bars.TextColumn("left  {task.fields[status]}", markup=False),
        console=console,
        disable=not console.is_terminal,
        redirect_stdout=False,
        redirect_stderr=False,
        speed_estimate_period=600,
    )
    bar.add_task(literal(description).plain, total=total, completed=completed, status="")
    task = bar.tasks[0]

    def advance(steps: float = 1, status: str = "") -> None:
        tenth = 10 * task.completed // max(total, 1)
        bar.update(task.id, advance=steps, status=literal(status).plain)
        if not console.is_terminal and 10 * task.completed // max(total, 1) > tenth:
            left = "" if task.finished or task.time_remaining is None else f", {remaining.render(task)} left"
            note(f"{description}: {task.completed:.0f}/{total}{left}  {status}".rstrip())

    if console.is_terminal:
        with bar:
            yield advance
    else:
        yield advance


def plain_data(value: Any) -> Any:
    """Convert `value` to JSON's own types. NaN and infinity, which strict JSON lacks, become null."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, str | int):
        return value
    if type(value) in (tuple, list):  # The commonest kinds come first, for the sake of long documents.
        return list(map(plain_data, value))
    if isinstance(value, dict):
        return {key: plain_data(item) for key, item in value.items()}
    if hasattr(value, "dtype"):
        return plain_data(value.tolist())
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if is_dataclass(value):
        return {item.name: plain_data(getattr(value, item.name)) for item in fields(value)}
    if hasattr(value, "_asdict"):
        return plain_data(value._asdict())
    if isinstance(value, Mapping):
        return plain_data(dict(value))
    if isinstance(value, Sequence):
        return plain_data(list(value))
    return value


class _Console(Console):
    """A console that never reads text as markup, never wraps off a terminal, and survives a closed pipe."""

    def __init__(self, stream: TextIO) -> None:
        terminal = stream.isatty()
        super().__init__(
            file=stream,
            force_terminal=terminal,
            width=None if terminal else _UNLIMITED_WIDTH,
            legacy_windows=None if terminal else False,
            markup=False,
            emoji=False,
            highlight=False,
        )

    def print(self, *objects: Any, **options: Any) -> None:
        try:
            super().print(*objects, **options)
        except OSError as error:
            if not (host.WINDOWS and error.errno == errno.EINVAL):  # How Windows reports a closed pipe.
                raise
            self.on_broken_pipe()

    def on_broken_pipe(self) -> None:
        """Discard further output, so that a reader like `head` changes neither the work nor the exit code."""
        self.quiet = True
        sink = os.open(os.devnull, os.O_WRONLY)
        os.dup2(sink, self.file.fileno())
        os.close(sink)


def _recorded(messages: Iterable[str]) -> list[str]:
    """Add the new `messages` to the warnings that the JSON document lists, and return them."""
    seen = _SESSION.get().warnings
    new = [message for message in dict.fromkeys(messages) if message not in seen]
    seen += new
    return new


def _release_cautions(apart: bool = False) -> None:
    held = _SESSION.get().held
    if held and apart and sys.stderr.isatty():
        note("")
    while held:
        _say("Caution: ", "yellow", held.pop(0), True)


def _cell(value: object) -> Text:
    if isinstance(value, Text):
        return value
    return literal(number(value) if isinstance(value, float) else str(value))


def _say(label: str, style: str, message: str, prose: bool = False) -> None:
    """Print a message on stderr. Only `prose` is wrapped, since other messages may hold a command to copy."""
    console = _Console(sys.stderr)
    if console.is_terminal:
        # Take over the line of a progress bar, which redraws below.
        console.control(Control(ControlType.CARRIAGE_RETURN, (ControlType.ERASE_IN_LINE, 2)))
    console.print(
        Text.assemble((label, style), literal(message)), soft_wrap=not (prose and console.is_terminal)
    )
