"""`cbo validate-model`: whether the model of a log forecasts rows that it has not seen."""

from dataclasses import replace

from cbo_cli.commands.study_options import (
    ContextValues,
    Designed,
    KnobNames,
    LogEncoding,
    LogFile,
    MatchValue,
    Maximize,
    Minimize,
    ProblemFile,
    RelatedLogs,
    SheetName,
    TargetName,
    parse_context,
    related_files,
    specification,
)
from cbo_cli.terminal.checks import JUnit, check_junit_path, conclude
from cbo_cli.terminal.output import AsJson, Seed


def validate_model(
    log: LogFile,
    problem: ProblemFile = None,
    target: TargetName = None,
    maximize: Maximize = False,
    minimize: Minimize = False,
    match: MatchValue = None,
    knob: KnobNames = None,
    designed: Designed = False,
    context: ContextValues = None,
    related: RelatedLogs = None,
    encoding: LogEncoding = None,
    sheet: SheetName = None,
    junit: JUnit = None,
    as_json: AsJson = False,
    seed: Seed = 0,
) -> None:
    """Check the model of your log on rows that it has not seen.

    Exits 1 when its forecasts are no better than the mean, or its intervals are clearly too narrow. Each row
    is forecast in its own context, whatever --context says.

    Examples:
        cbo validate-model log.csv --problem problem.toml --junit model.xml
        cbo validate-model log.csv --target titre --maximize --designed
    """
    spec = specification(problem, target, maximize, minimize, tuple(knob or ()), designed, match)
    stated = parse_context(context, spec.context)
    check_junit_path(junit, log, problem, *related_files(related))

    from cbo_cli.campaigns.answers import headline, show_remarks
    from cbo_cli.campaigns.held_out import validation_document, validation_listings
    from cbo_cli.study import Study

    study = Study(
        log,
        spec,
        policy="greedy",  # Nothing is suggested.
        seed=seed,
        encoding=encoding,
        sheet=sheet,
        context=stated,
        related=related or (),
    )
    show_remarks(study)
    verdict = study.validate_model()
    show_remarks(study)
    conclude(
        "validate-model",
        replace(verdict, warnings=()),  # They are among the study's cautions.
        headline(study),
        *validation_listings(study, verdict),
        verdict.verdict,
        as_json=as_json,
        junit=junit,
        extra=validation_document(study, verdict),
    )
