"""`cbo optimize`: a whole campaign on a simulated system or a user's function."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cbo_cli.commands.plugin_option import PluginFiles
from cbo_cli.commands.study_options import (
    AimName,
    ContextValues,
    ContourAxes,
    LogEncoding,
    MaxSetSize,
    PolicyName,
    ProblemFile,
    RelatedLogs,
    ReportFile,
    SheetName,
    parse_context,
)
from cbo_cli.commands.window_options import AtLeast, AtMost, Chance
from cbo_cli.host import command_line
from cbo_cli.report import check_report_path, contour_axes
from cbo_cli.terminal.output import AsJson, Seed, emit, note, number, warn
from core.errors import InputError, RunError

if TYPE_CHECKING:
    from cbo_cli.campaigns.simulators import Simulator
    from cbo_cli.study import Study
    from core.problem import Problem, Setting
    from core.systems.system import System
    from core.window.records import Window

_DEFAULT_OBSERVATIONS = 100


def optimize(
    system: Annotated[
        str | None, typer.Option(metavar="NAME_OR_FILE", help="toy, synthetic, psa or a system file.")
    ] = None,
    simulator: Annotated[
        str | None,
        typer.Option(
            metavar="FILE.py:FUNCTION",
            help="A function from the knobs to set (none, to observe) to a dict of every variable.",
        ),
    ] = None,
    problem: ProblemFile = None,
    observations: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=0, help="Calls that set nothing, made first. Default: 100; 0 if designed."
        ),
    ] = None,
    trials: Annotated[int, typer.Option(metavar="N", min=0, help="Experiments, one call each.")] = 20,
    log: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Read if it exists; appended to after every call."),
    ] = None,
    budget: Annotated[
        float | None, typer.Option(metavar="COST", min=0, help="The most that the trials may cost in all.")
    ] = None,
    max_set_size: MaxSetSize = None,
    max_failures: Annotated[
        int, typer.Option(metavar="N", min=0, help="Log up to N failed experiments as such, and go on.")
    ] = 0,
    aim: AimName = "balanced",
    at_least: AtLeast = None,
    at_most: AtMost = None,
    chance: Chance = None,
    policy: PolicyName = "pretrained",
    plugin: PluginFiles = None,
    report: ReportFile = None,
    contour: ContourAxes = None,
    as_json: AsJson = False,
    seed: Seed = 0,
    encoding: LogEncoding = None,
    sheet: SheetName = None,
    context: ContextValues = None,
    related: RelatedLogs = None,
) -> None:
    """Run a whole campaign on a system of equations or on your own simulator.

    With --log, the same command again finishes an interrupted run.

    Examples:
        cbo optimize --system psa
        cbo optimize --simulator simulator.py:ferment --problem problem.toml --log runs.csv
    """
    from cbo_cli.campaigns.answers import show_remarks
    from cbo_cli.campaigns.loop import Loop, Plan, check_room
    from cbo_cli.logs.append import appending
    from cbo_cli.logs.load import load_log
    from cbo_cli.storage.encodings import codec_named
    from cbo_cli.study import Study
    from core.window.records import aim_of

    check_report_path(report, log, problem, *(related or ()))
    if sheet is not None and log is None:
        raise InputError("--sheet is that of the log; give --log FILE, or leave it out.")
    if encoding is not None:
        if log is None:
            raise InputError("--encoding is that of the log; give --log FILE, or leave it out.")
        codec_named(encoding)  # A new log is first written after a call, which a wrong name would waste.
    spec, simulate, equations = _subject(system, simulator, problem, seed)
    stated = parse_context(context, spec.context)
    axes = contour_axes(contour, spec.knob_names, report)
    aim_of(spec, aim, at_least, at_most, chance)  # Bad flags are refused before any call is spent.
    wanted = {"at_least": at_least, "at_most": at_most, "chance": chance}
    plan = Plan(_observations(spec, observations), trials, budget, aim, max_failures, wanted=wanted)
    check_room(plan, log)
    with (
        _kept_log(log, worth_keeping=equations is None) as path,
        appending(path, spec, encoding, sheet) if path else nullcontext() as writer,
    ):
        earlier = path if path and path.exists() and path.stat().st_size else None
        study = Study(
            earlier or (),
            spec,
            variables=_measured_only(equations),
            max_set_size=max_set_size,
            policy=policy,
            plugins=plugin or (),
            seed=seed,
            encoding=encoding,
            sheet=sheet if earlier else None,
            context=stated,
            related=related or (),
        )
        plan = replace(plan, context={name: study.context[name] for name in stated})
        show_remarks(study)
        check_room(plan, log, study)
        study.cheapest()  # This finds conflicting constraints before any call is spent.
        resumed_from = study.rows.used
        if resumed_from:
            note(f"Carrying on from {resumed_from} measurements in {path}.")
        if study.rows.pending:
            warn(f"The pending rows of {path} count as under way elsewhere: this command does not run them.")
        Loop(study, simulate, writer, plan).run()
        if log is not None and study.rows.used > resumed_from:
            study.number_rows_as(load_log(log, spec, _measured_only(equations), encoding, sheet).history)
        window = study.window(**plan.wanted) if aim == "window" else None
        _conclude(study, equations, resumed_from, window, report, axes, as_json)


def _conclude(
    study: "Study",
    equations: "System | None",
    resumed_from: int,
    window: "Window | None",
    report: Path | None,
    axes: list[tuple[str, str]],
    as_json: bool,
) -> None:
    """Print the campaign's trials and its recommendation, and write the report if one was asked for."""
    from cbo_cli.campaigns import answers
    from cbo_cli.campaigns.windows import window_document, window_views
    from cbo_cli.campaigns.wording import in_knob_order
    from cbo_cli.logs.values import finished_trials

    problem, best = study.problem, study.best()
    answers.show_remarks(study)
    done = finished_trials(problem, study.history)
    record = answers.trials_listing(problem, done)
    document: dict[str, Any] = answers.findings_document(study, best) | {
        "trials": [
            {"set": in_knob_order(problem, t.setting), "outcome": t.outcome}
            | ({"censored": t.censored} if t.censored else {})
            for t in done
        ],
        "resumed_from": resumed_from,
    }
    closing: list[Any] = []
    if equations is not None and (truth := _truth(equations, best.setting)):
        document["truth"] = truth
        closing.append(
            f"By the equations, the true expected {problem.target} of that setting is {number(truth['best'])}"
            f" ({number(truth['nothing_set'])} with nothing set)."
        )
    if report is not None:
        from cbo_cli.report.page import write_report

        warn(*write_report(report, study, best, record, contours=axes, window=window))
        closing.append(f"Wrote the report to {report}.")
    views = answers.conclusion_views("Adopt", study, best)
    if window is not None:
        document["operating_window"] = window_document(study, window)
        closing += window_views(study, window)
    emit(as_json, document, answers.headline(study), record, *views, *closing)


def _subject(
    system: str | None, simulator: str | None, problem: Path | None, seed: int
) -> "tuple[Problem, Simulator, System | None]":
    """Return the problem, the function that runs one experiment, and the system if there is one."""
    from cbo_cli.campaigns.simulators import load_simulator, system_simulator
    from cbo_cli.problems.problem_file import read_problem, read_system
    from core.systems.system import member

    if system is not None and simulator is None:
        if problem is not None:
            raise InputError("A system holds its own problem; leave out --problem.")
        equations = member(read_system(system), seed)
        return equations.problem, system_simulator(equations, seed), equations
    if simulator is None or system is not None:
        raise InputError("Give exactly one of --system NAME_OR_FILE and --simulator FILE.py:FUNCTION.")
    if problem is None:
        raise InputError("--simulator needs --problem FILE, which names the target and the knobs.")
    return read_problem(problem), load_simulator(simulator), None


def _measured_only(system: "System | None") -> list[str]:
    """Return the columns that a log may lack.

    A log without the target or a knob belongs to another problem.
    """
    if system is None:
        return []
    return [
        name for name in system.variables if name not in (system.problem.target, *system.problem.knob_names)
    ]


def _observations(problem: "Problem", requested: int | None) -> int:
    if not problem.designed:
        return _DEFAULT_OBSERVATIONS if requested is None else requested
    if requested:
        warn(f"--observations {requested} is not used: in a designed problem every call sets every knob.")
    return 0


@contextmanager
def _kept_log(log: Path | None, worth_keeping: bool) -> Iterator[Path | None]:
    """Yield the log to write.

    Without `--log`, a simulator gets a temporary one that is kept if the run fails.
    """
    temporary = log is None and worth_keeping
    if temporary:
        log = Path(tempfile.mkdtemp(prefix="cbo-")) / "log.csv"
        note(f"No --log given: measurements are kept in {log} until the run ends well.")
    finished = False
    try:
        yield log
        finished = True
    except RunError as error:
        if log is None or not log.exists():
            raise
        command = f"the same command with --log {command_line(log)}" if temporary else "the same command"
        raise RunError(f"{error}\nEvery finished measurement is in {log}; {command} carries on.") from error
    finally:
        if temporary and log is not None and (finished or not log.exists()):
            shutil.rmtree(log.parent)


def _truth(system: "System", setting: "Setting") -> dict[str, float] | None:
    """Return the true expected target under `setting` and with nothing set, by simulation.

    These many draws can leave a function's domain where the campaign's few did not. That gives a warning and
    None, and the campaign's answer stands.
    """
    from core.systems.system import expected_target

    try:
        return {"best": expected_target(system, setting), "nothing_set": expected_target(system, {})}
    except RunError as error:
        warn(f"The true expected value cannot be given. {error}")
        return None
