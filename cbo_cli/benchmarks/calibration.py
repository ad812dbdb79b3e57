"""Runs the calibration benchmark: reads its real data, gives each log to a `Study`, and shows the counts."""

import csv
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice
from operator import attrgetter
from pathlib import Path

from rich.console import RenderableType

from cbo_cli.benchmarks.windows import answer_window, window_tables
from cbo_cli.logs.roles.variables import INTERVENTION
from cbo_cli.processes import in_order
from cbo_cli.storage.files import read_bytes
from cbo_cli.study import Study
from cbo_cli.terminal.output import table
from core.errors import InputError, RunError
from core.problem import Bound
from validation.calibration.checks import Results
from validation.calibration.failing_processes import (
    CAMPAIGNS,
    FAILURES,
    LEARNING_TRIALS,
    TRIALS,
    FailureResult,
    failing_process,
)
from validation.calibration.logs import CONFOUNDED, EFFECTS, NULLS, TARGET, VALIDATED, VALIDATION, Family
from validation.calibration.results import (
    PETSHOP,
    SACHS,
    Edge,
    EdgeResult,
    LogResult,
    ValidationResult,
    score_edges,
    score_log,
    score_validation,
)
from validation.calibration.windows import PROCESSES, WINDOWS, WindowResult

_MAX_BYTES = 2**24
_CONDITION, _TIME = "condition", "unix_timestamp"

Row = dict[str, str]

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

GENERATED = (*(family.name for family in (*NULLS, *EFFECTS, CONFOUNDED)), VALIDATION, FAILURES, WINDOWS)
FAMILIES = (*GENERATED, SACHS, PETSHOP)

AnyResult = LogResult | FailureResult | EdgeResult | ValidationResult | WindowResult


@dataclass(frozen=True)
class RealData:
    """A real data set with its `reference` graph. `variables` are the columns whose edges are scored."""

    name: str
    rows: tuple[Row, ...]
    target: str
    variables: tuple[str, ...]
    context: tuple[str, ...]
    reference: frozenset[Edge]


def read_sachs(folder: Path) -> RealData:
    """Read the Sachs data. Its reagents fix no measured value, so they are context, not interventions."""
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


@dataclass(frozen=True)
class Job:
    """The work for one log, campaign or data set. An error in it is raised again as the class `refusal`."""

    label: str
    answer: Callable[[], AnyResult]
    refusal: type[InputError | RunError] = RunError


def plan(
    names: Sequence[str],
    logs: int | None,
    real: Sequence[RealData],
    seed: int,
    designed: bool | None = None,
    times: int = 1,
) -> list[Job]:
    """List the jobs of the families `names`, with the real data first so that bad files fail early.

    If `designed` is given, only designed logs and campaigns are kept, or only observed ones. The generated
    logs have `times` their usual rows.
    """
    jobs = [Job(data.name, partial(answer_edges, data, seed), InputError) for data in real]
    answers: dict[Family, Callable[[Family, int, int, int], AnyResult]] = {
        family: _answer_log for family in (*NULLS, *EFFECTS, CONFOUNDED) if family.name in names
    }
    answers |= dict.fromkeys(VALIDATED if VALIDATION in names else (), _answer_validation)
    for family, answer in answers.items():
        indices = count() if logs else range(family.logs)
        kept = (index for index in indices if designed in (None, family.shape(index).designed))
        jobs += [
            Job(f"{family.name} log {index}", partial(answer, family, seed, index, times))
            for index in islice(kept, logs)
        ]
    if FAILURES in names and designed is not False:
        jobs += [
            Job(f"{FAILURES} campaign {index}", partial(_answer_failures, seed, index))
            for index in range(logs or CAMPAIGNS)
        ]
    if WINDOWS in names and designed is not False:
        jobs += [
            Job(f"{WINDOWS} process {index}", partial(answer_window, seed, index))
            for index in range(logs or PROCESSES)
        ]
    return jobs


def run_all(jobs: Sequence[Job], processes: int) -> Iterator[AnyResult]:
    """Yield each job's result, in the order of `jobs`."""
    return in_order(_run, jobs, processes)


def _run(job: Job) -> AnyResult:
    try:
        return job.answer()
    except (InputError, RunError) as error:
        raise job.refusal(f"No answer on {job.label}: {error}") from error


def _answer_log(family: Family, seed: int, index: int, times: int) -> LogResult:
    log = family.log(seed, index, times)
    bounds = (Bound(TARGET, *log.possible),) if log.declared else ()
    study = Study(log.rows, replace(log.system.problem, bounds=bounds), seed=seed)
    for setting, outcome in log.experiments:
        study.tell(setting, outcome)
    return score_log(
        family, index, log, study.best(), study.parents(), study.predict(log.ends) if log.ends else ()
    )


def _answer_validation(family: Family, seed: int, index: int, times: int) -> ValidationResult:
    log = family.log(seed, index, times)
    study = Study(log.rows, log.system.problem, policy="greedy", seed=seed)
    return score_validation(family, index, study.validate_model())


def _answer_failures(seed: int, index: int) -> FailureResult:
    process = failing_process(seed, index)
    study = Study((), process.problem, seed=seed + index)
    trials = []
    for trial in range(TRIALS):
        (option,) = study.ask(trials_left=TRIALS - trial, quick=True)
        study.tell(option.setting, {TARGET: process.measure(option.setting, trial)})
        trials.append(option.setting)
    return process.score(trials, study.best().setting)


def answer_edges(data: RealData, seed: int) -> EdgeResult:
    """Score the edge probabilities, with every variable but the target as a knob over its logged range."""
    knobs = [name for name in data.variables if name != data.target]
    problem = Study(data.rows, target=data.target, goal="minimize", knobs=knobs).problem
    study = Study(data.rows, replace(problem, context=data.context), seed=seed)
    return score_edges(data.name, data.variables, data.reference, study.edges())


def gather(results: Sequence[AnyResult]) -> Results:
    return Results(
        tuple(result for result in results if isinstance(result, LogResult)),
        tuple(result for result in results if isinstance(result, FailureResult)),
        tuple(result for result in results if isinstance(result, EdgeResult)),
        tuple(result for result in results if isinstance(result, ValidationResult)),
        tuple(result for result in results if isinstance(result, WindowResult)),
    )


def tables(results: Results) -> Iterator[RenderableType]:
    """Tables of the counts, by family and size."""
    for title, families, events in (
        ("Logs in which nothing causes the target", NULLS, _OF_NULLS),
        ("Logs with real effects", EFFECTS, _OF_EFFECTS),
        ("Logs with a hidden cause", (CONFOUNDED,), _OF_CONFOUNDED),
    ):
        if rows := [row for family in families for row in _counts(family, results.logs, events)]:
            yield table(title, ("Family", "Rows x knobs", "Logs", *events), rows)
    if rows := [
        row for family in VALIDATED for row in _counts(family, results.verdicts, {"Passed": "passed"})
    ]:
        yield table("Verdicts of validate-model", ("Family", "Rows x knobs", "Logs", "Passed"), rows)
    if results.failures:
        headers = ("Campaign", f"Failed after trial {LEARNING_TRIALS}", "Regret")
        cells = [
            (result.index, f"{result.failed:.0%}", f"{result.regret:z.3f}") for result in results.failures
        ]
        yield table("Campaigns in which a third of the space fails", headers, cells)
    yield from window_tables(results.windows)


def _counts(
    family: Family, results: Sequence[LogResult | ValidationResult], events: Mapping[str, str]
) -> Iterator[Sequence[object]]:
    for shape in dict.fromkeys(family.shapes):
        if alike := [result for result in results if (result.family, result.shape) == (family.name, shape)]:
            counts = (sum(map(attrgetter(event), alike)) for event in events.values())
            yield family.name, shape.label, len(alike), *counts
