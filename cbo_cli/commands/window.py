"""`cbo window`: the ranges of the knobs within which one run meets its specification."""

from typing import Annotated

import typer

from cbo_cli.commands.study_options import (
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
    ProblemFile,
    RelatedLogs,
    ReportFile,
    SheetName,
    TargetName,
    parse_context,
    related_files,
    specification,
)
from cbo_cli.commands.window_options import AtLeast, AtMost, Chance
from cbo_cli.report import check_report_path, contour_axes
from cbo_cli.terminal.checks import JUnit, check_junit_path, conclude
from cbo_cli.terminal.output import AsJson, Seed, warn


def window(
    log: LogFile,
    problem: ProblemFile = None,
    at_least: AtLeast = None,
    at_most: AtMost = None,
    chance: Chance = None,
    target: TargetName = None,
    maximize: Maximize = False,
    minimize: Minimize = False,
    match: MatchValue = None,
    knob: KnobNames = None,
    designed: Designed = False,
    max_set_size: MaxSetSize = None,
    context: ContextValues = None,
    all_contexts: Annotated[
        bool, typer.Option("--all-contexts", help="Hold in every context of the log, but for any --context.")
    ] = False,
    related: RelatedLogs = None,
    encoding: LogEncoding = None,
    sheet: SheetName = None,
    junit: JUnit = None,
    report: ReportFile = None,
    contour: ContourAxes = None,
    as_json: AsJson = False,
    seed: Seed = 0,
) -> None:
    """Find the widest ranges of the knobs within which one run meets its specification.

    The specification is --at-least, --at-most or both for the target, and every limit of the problem. Exits 1
    when the log supports no such window.

    Examples:
        cbo window log.csv --problem problem.toml --at-least 85
        cbo window log.csv --problem problem.toml --at-least 68 --at-most 72 --chance 0.95 --all-contexts
    """
    spec = specification(problem, target, maximize, minimize, tuple(knob or ()), designed, match)
    stated = parse_context(context, spec.context)
    check_junit_path(junit, log, problem, *related_files(related))
    check_report_path(report, log, problem, *(related or ()))

    from cbo_cli.campaigns.answers import show_remarks
    from cbo_cli.campaigns.windows import window_document, window_verdict, window_views
    from cbo_cli.study import Study

    study = Study(
        log,
        spec,
        max_set_size=max_set_size,
        policy="greedy",  # Nothing is suggested.
        seed=seed,
        encoding=encoding,
        sheet=sheet,
        context=stated,
        related=related or (),
    )
    show_remarks(study)
    axes = contour_axes(contour, study.problem.knob_names, report)
    found = study.window(at_least=at_least, at_most=at_most, chance=chance, all_contexts=all_contexts)
    show_remarks(study)
    views = window_views(study, found)
    if report is not None:
        from cbo_cli.report.page import write_report

        warn(*write_report(report, study, found.option or study.best(), contours=axes, window=found))
        views.append(f"Wrote the report to {report}.")
    conclude(
        "window",
        window_verdict(study.problem, found),
        *views,
        as_json=as_json,
        junit=junit,
        extra=window_document(study, found),
        listed=False,
    )
