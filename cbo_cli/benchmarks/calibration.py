"""Planning the pieces of the calibration benchmark, and running them in this process or in several."""

import csv
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice
from operator import attrgetter
from pathlib import Path

from rich.console import RenderableType

from cbo_cli.logs.roles.variables import INTERVENTION
from cbo_cli.processes import in_order
from cbo_cli.storage.files import read_bytes
from cbo_cli.study import Study
from cbo_cli.terminal.output import table
from core.errors import InputError, RunError
from core.problem import Bound
from validation.calibration.failing_processes import (
    CAMPAIGNS,
    FAILURES,
    LEARNING_TRIALS,
    TRIALS,
    FailureMark,
    failing_process,
)
from validation.calibration.figures import Marks
from validation.calibration.logs import CONFOUNDED, EFFECTS, NULLS, TARGET, Family
from validation.calibration.marks import (
    PETSHOP,
    SACHS,
    VALIDATED,
    VALIDATION,
    Edge,
    EdgeMark,
    Mark,
    VerdictMark,
    mark,
    mark_edges,
    mark_verdict,
)

# MERGED The Sachs and PetShop data, with their reference graphs, read from their folders.


_MAX_BYTES = 2**24
_CONDITION, _TIME = "condition", "unix_timestamp"

Row = dict[str, str]


@dataclass(frozen=True)
class RealData:
    """`variables` are the columns whose edges are scored."""

    name: str
    rows: tuple[Row, ...]
    target: str
    variables: tuple[str, ...]
    context: tuple[str, ...]
    reference: frozenset[Edge]


def read_sachs(folder: Path) -> RealData:
    """The reagents do not fix a measured value, so each row has its condition in place of an intervention."""
    cells, conditions = _read(folder / "sachs.csv", "erk"), _read(folder / "conditions.csv", _CONDITION)
    if len(cells) != len(conditions):
        raise InputError(
            f"{folder / 'conditions.csv'} has {len(conditions)} rows and sachs.csv has {len(cells)}. "
            "Give one condition for each row."
        )
    variables = _varying(cells, INTERVENTION)
    rows = tuple(
        {name: row[name] for name in variables} | {_CONDITION: condition[_CONDITION]}
        for row, condition in zip(cells, conditions, strict=True)
    )
    return RealData(SACHS, rows, "erk", variables, (_CONDITION,), _reference(folder, variables))


def read_petshop(folder: Path) -> RealData:
    rows = _read(folder / "latency.csv", "PetSite")
    variables = _varying(rows, _TIME)
    return RealData(PETSHOP, tuple(rows), "PetSite", variables, (), _reference(folder, variables))


def _varying(rows: Sequence[Row], but: str) -> tuple[str, ...]:
    return tuple(name for name in rows[0] if name != but and len({row[name] for row in rows} - {""}) > 1)


def _reference(folder: Path, variables: Sequence[str]) -> frozenset[Edge]:
    path = folder / "edges.csv"
    edges = frozenset((row["from"], row["to"]) for row in _read(path, "from", "to"))
    if not any(cause in variables and effect in variables for cause, effect in edges):
        raise InputError(f"No edge in {path} joins two columns of the data. Use the columns' names there.")
    return edges


def _read(path: Path, *needed: str) -> list[Row]:
    content = read_bytes(path, _MAX_BYTES)
    try:
        rows = list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline=""), restval=""))
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} cannot be read ({error}). Save it as CSV in UTF-8.") from error
    for name in needed:
        if not rows or name not in rows[0]:
            raise InputError(f"{path} has no values in a column {name!r}. Give the data set's own file.")
    if long := [line for line, row in enumerate(rows, start=2) if None in row]:
        raise InputError(f"{path}, line {long[0]}: there are more cells than column names. Remove the rest.")
    return rows


# MERGED Each piece of the benchmark, put to a `Study` as a user would put it.


def answer_log(family: Family, seed: int, index: int) -> Mark:
    log = family.log(seed, index)
    bounds = (Bound(TARGET, *log.possible),) if log.declared else ()
    study = Study(log.rows, replace(log.system.problem, bounds=bounds), seed=seed)
    for setting, outcome in log.experiments:
        study.tell(setting, outcome)
    return mark(
        family, index, log, study.best(), study.parents(), study.predict(log.ends) if log.ends else ()
    )


def answer_validation(family: Family, seed: int, index: int) -> VerdictMark:
    log = family.log(seed, index)
    study = Study(log.rows, log.system.problem, policy="greedy", seed=seed)
    return mark_verdict(family, index, study.validate_model())


def answer_failures(seed: int, index: int) -> FailureMark:
    process = failing_process(seed, index)
    study = Study((), process.problem, seed=seed + index)
    trials = []
    for trial in range(TRIALS):
        (option,) = study.ask(trials_left=TRIALS - trial)
        study.tell(option.setting, {TARGET: process.measure(option.setting, trial)})
        trials.append(option.setting)
    return process.mark(trials, study.best().setting)


def answer_edges(data: RealData, seed: int) -> EdgeMark:
    """Every variable but the target is a knob, with the range that the log gives it."""
    knobs = [name for name in data.variables if name != data.target]
    problem = Study(data.rows, target=data.target, goal="minimize", knobs=knobs).problem
    study = Study(data.rows, replace(problem, context=data.context), seed=seed)
    return mark_edges(data.name, data.variables, data.reference, study.edges())


# MERGED The calibration benchmark's counts, by family and size.


_OF_NULLS = {"False gain": "claims_gain", "False cause": "invents_cause"}
_OF_EFFECTS = {
    "Truth held": "holds_truth",
    "Gain found": "finds_gain",
    "Cause found": "finds_cause",
    "False cause": "invents_cause",
    "Impossible": "impossible",
}
_OF_CONFOUNDED = {
    "Truth held": "holds_truth",
    "Low end held": "holds_low_end",
    "High end held": "holds_high_end",
    "Sure and wrong": "sure_and_wrong",
}


def tables(marks: Marks) -> Iterator[RenderableType]:
    for title, families, events in (
        ("Logs in which nothing causes the target", NULLS, _OF_NULLS),
        ("Logs with real effects", EFFECTS, _OF_EFFECTS),
        ("Logs with a hidden cause", (CONFOUNDED,), _OF_CONFOUNDED),
    ):
        if rows := [row for family in families for row in _counts(family, marks.logs, events)]:
            yield table(title, ("Family", "Rows x knobs", "Logs", *events), rows)
    if rows := [row for family in VALIDATED for row in _counts(family, marks.verdicts, {"Passed": "passed"})]:
        yield table("Verdicts of validate-model", ("Family", "Rows x knobs", "Logs", "Passed"), rows)
    if marks.failures:
        headers = ("Campaign", f"Failed after trial {LEARNING_TRIALS}", "Regret")
        cells = [(mark.index, f"{mark.failed:.0%}", f"{mark.regret:z.3f}") for mark in marks.failures]
        yield table("Campaigns in which a third of the space fails", headers, cells)


def _counts(
    family: Family, marks: Sequence[Mark | VerdictMark], events: Mapping[str, str]
) -> Iterator[Sequence[object]]:
    for shape in dict.fromkeys(family.shapes):
        if alike := [mark for mark in marks if (mark.family, mark.shape) == (family.name, shape)]:
            counts = (sum(map(attrgetter(event), alike)) for event in events.values())
            yield family.name, shape.label, len(alike), *counts


# MERGED Planning the pieces of the calibration benchmark, and running them in this process or in several.


GENERATED = (*(family.name for family in (*NULLS, *EFFECTS, CONFOUNDED)), VALIDATION, FAILURES)
FAMILIES = (*GENERATED, SACHS, PETSHOP)

AnyMark = Mark | FailureMark | EdgeMark | VerdictMark


@dataclass(frozen=True)
class Piece:
    """One log, campaign or data set. `refusal` is what an error in it is reported as."""

    label: str
    answer: Callable[[], AnyMark]
    refusal: type[InputError | RunError] = RunError


def plan(
    names: Sequence[str], logs: int | None, real: Sequence[RealData], seed: int, designed: bool | None = None
) -> list[Piece]:
    """The real data comes first, so that a fault in its files is met at once.

    `designed` keeps only the generated logs and campaigns that are, or that are not.
    """
    pieces = [Piece(data.name, partial(answer_edges, data, seed), InputError) for data in real]
    answers: dict[Family, Callable[[Family, int, int], AnyMark]] = {
        family: answer_log for family in (*NULLS, *EFFECTS, CONFOUNDED) if family.name in names
    }
    answers |= dict.fromkeys(VALIDATED if VALIDATION in names else (), answer_validation)
    for family, answer in answers.items():
        indices = count() if logs else range(family.logs)
        kept = (index for index in indices if designed in (None, family.shape(index).designed))
        pieces += [
            Piece(f"{family.name} log {index}", partial(answer, family, seed, index))
            for index in islice(kept, logs)
        ]
    if FAILURES in names and designed is not False:
        pieces += [
            Piece(f"{FAILURES} campaign {index}", partial(answer_failures, seed, index))
            for index in range(logs or CAMPAIGNS)
        ]
    return pieces


def run_all(pieces: Sequence[Piece], processes: int) -> Iterator[AnyMark]:
    """Each piece's mark, in the order of `pieces`."""
    return in_order(_run, pieces, processes)


def gather(marks: Sequence[AnyMark]) -> Marks:
    return Marks(
        tuple(mark for mark in marks if isinstance(mark, Mark)),
        tuple(mark for mark in marks if isinstance(mark, FailureMark)),
        tuple(mark for mark in marks if isinstance(mark, EdgeMark)),
        tuple(mark for mark in marks if isinstance(mark, VerdictMark)),
    )


def _run(piece: Piece) -> AnyMark:
    try:
        return piece.answer()
    except (InputError, RunError) as error:
        raise piece.refusal(f"No answer on {piece.label}: {error}") from error
