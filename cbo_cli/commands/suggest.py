"""`cbo suggest`: from a log to the next experiments."""

from collections.abc import Sequence
from contextlib import nullcontext
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cbo_cli.commands.plugin_option import PluginFiles
from cbo_cli.commands.study_options import (
    AimName,
    ContextValues,
    ContourAxes,
    Designed,
    KnobNames,
    LogEncoding,
    LogFile,
    MatchValue,
    Maximize,
    MaxSetSize,
    Minimize,
    PendingAsCandidates,
    PolicyName,
    ProblemFile,
    RelatedLogs,
    ReportFile,
    SheetName,
    TargetName,
    parse_context,
    specification,
)
from cbo_cli.commands.window_options import AtLeast, AtMost, Chance
from cbo_cli.report import check_report_path, contour_axes
from cbo_cli.terminal.output import AsJson, Seed, emit, warn
from core.errors import InputError

if TYPE_CHECKING:
    from cbo_cli.logs.append import LogWriter
    from cbo_cli.logs.load import Flags
    from cbo_cli.study import Study
    from core.campaign.advice import Option
    from core.problem import Problem, Value


def suggest(
    log: LogFile,
    problem: ProblemFile = None,
    target: TargetName = None,
    maximize: Maximize = False,
    minimize: Minimize = False,
    knob: KnobNames = None,
    designed: Designed = False,
    max_set_size: MaxSetSize = None,
    batch: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="How many experiments to suggest. Default: 1, or a full plate."
        ),
    ] = None,
    plate: Annotated[
        str | None,
        typer.Option(
            metavar="WELLS", help="Give each a well, at random, on a plate of 24, 48, 96 or ROWSxCOLUMNS."
        ),
    ] = None,
    replicates: Annotated[
        int, typer.Option(metavar="N", min=0, help="Add N repeats of a reference setting.")
    ] = 0,
    budget: Annotated[
        float | None, typer.Option(metavar="COST", min=0, help="The most that the batch may cost in all.")
    ] = None,
    aim: AimName = "balanced",
    at_least: AtLeast = None,
    at_most: AtMost = None,
    chance: Chance = None,
    trials_left: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Experiments still to come, this batch included.")
    ] = None,
    policy: PolicyName = "pretrained",
    plugin: PluginFiles = None,
    append: Annotated[
        bool, typer.Option("--append", help="Add the suggestions to LOG as pending; create it if need be.")
    ] = False,
    report: ReportFile = None,
    contour: ContourAxes = None,
    as_json: AsJson = False,
    seed: Seed = 0,
    encoding: LogEncoding = None,
    sheet: SheetName = None,
    context: ContextValues = None,
    related: RelatedLogs = None,
    match: MatchValue = None,
    pending_as_candidates: PendingAsCandidates = False,
) -> None:
    """Say what to try next, what to adopt now, and what causes the target.

    Describe the problem with --problem, or with --target, a direction and --knob.

    Examples:
        cbo suggest log.csv --problem problem.toml --batch 3 --append
        cbo suggest log.csv --problem problem.toml --plate 24 --replicates 3 --append
        cbo suggest log.csv --problem problem.toml --aim window --at-least 85 --batch 6
        cbo suggest new.csv --problem problem.toml --related old.csv --batch 4
        cbo suggest log.csv --target titre --maximize --knob feed=1:9 --knob temperature
    """
    spec = specification(problem, target, maximize, minimize, tuple(knob or ()), designed, match)
    stated = parse_context(context, spec.context)
    check_report_path(report, log, problem, *(related or ()))
    _check_log(log, spec, append, bool(related))
    if plate is not None and append and pending_as_candidates:
        raise InputError(
            "With --pending-as-candidates the log lists the suggestions already, and --append cannot write "
            "wells into those rows. Leave out --append, and copy the wells by hand."
        )

    from cbo_cli.campaigns import answers
    from cbo_cli.logs.append import appending
    from cbo_cli.study import Study

    with appending(log, spec, encoding, sheet) if append else nullcontext() as writer:
        new = append and not (log.exists() and log.stat().st_size)
        study = Study(
            () if new else log,
            spec,
            max_set_size=max_set_size,
            policy=policy,
            plugins=plugin or (),
            seed=seed,
            encoding=encoding,
            sheet=None if new else sheet,
            context=stated,
            related=related or (),
            pending_as_candidates=pending_as_candidates,
        )
        answers.show_remarks(study)
        axes = contour_axes(contour, study.problem.knob_names, report)
        wanted: dict[str, Any] = {"at_least": at_least, "at_most": at_most, "chance": chance}
        options = study.ask(
            batch,
            budget=budget,
            aim=aim,
            trials_left=trials_left,
            plate=plate,
            replicates=replicates,
            **wanted,
        )
        best = study.best()
        window = study.window(**wanted) if aim == "window" and report is not None else None
        answers.show_remarks(study)
        advice = answers.suggestions_listing(study, options)
        written = []
        if report is not None:
            from cbo_cli.report.page import write_report
            from core.campaign.plate import plate_format

            wells = None if plate is None else plate_format(plate)
            warn(
                *write_report(
                    report, study, best, suggestions=options, plate=wells, contours=axes, window=window
                )
            )
            written.append(f"Wrote the report to {report}.")
        if writer is not None:  # Last, so that a command that fails leaves the log as it was.
            added = _append(writer, study, options)
            written.append(_appended(log, new, added, len(options) - added))
    suggestions = [answers.suggestion_document(study, option) for option in options]
    emit(
        as_json,
        {"suggestions": suggestions, **answers.findings_document(study, best)},
        answers.headline(study),
        advice,
        *answers.conclusion_views("Adopt if you stop now", study, best),
        *written,
    )


def _check_log(log: Path, spec: "Problem | Flags", append: bool, related: bool) -> None:
    """Refuse a missing log, unless `--append` is to create it and the problem states every knob's range.

    Related logs can stand in for it.
    """
    from cbo_cli.logs.load import Flags

    if log.exists() or (related and (log.parent.is_dir() or not append)):
        return
    stated = not isinstance(spec, Flags) or (spec.knobs and all("=" in str(knob) for knob in spec.knobs))
    ranged = stated or related
    if not (append and ranged and log.parent.is_dir()):  # Taking the lock would make its folders.
        needs = ["--append"] * (not append) + ["--problem FILE"] * (not ranged)
        start = f"give {' and '.join(needs)}" if needs else f"create the folder {log.parent}"
        raise InputError(
            f"There is no log {log}{' to append to' * append}. Check the path, or to start one, {start}."
        )


def _append(writer: "LogWriter", study: "Study", options: Sequence["Option"]) -> int:
    """Add the options that the log does not list yet, with their wells or else numbers for the replicates."""
    from cbo_cli.campaigns.wording import in_knob_order
    from cbo_cli.logs.roles.wells import REPLICATE, WELL

    new = [option for option in options if option.replicate or study.row_offering(option.setting) is None]
    labels: dict[str, list[Value]] = {}
    if any(option.well for option in new):
        labels[WELL] = [option.well or "" for option in new]
    elif any(option.replicate for option in new):
        numbers = count(1)
        labels[REPLICATE] = [next(numbers) if option.replicate else "" for option in new]
    settings = [in_knob_order(study.problem, option.setting) for option in new]
    warn(*writer.add_pending(settings, study.context, labels))
    return len(new)


def _appended(log: Path, new: bool, added: int, listed: int) -> str:
    if not added:
        return f"Added nothing: {log} lists the suggestions already. Replace PENDING with each result."
    done = f"Created {log} with {added} pending" if new else f"Added {added} pending to {log}"
    known = f", which lists {listed} of the suggestions already" if listed else ""
    return f"{done}{known}. Replace PENDING with each result."
