"""`cbo explain`: what each knob does, and whether to stop."""

from typing import Annotated

import typer

from cbo_cli.commands.study_options import (
    ContextValues,
    Designed,
    KnobNames,
    LogEncoding,
    LogFile,
    MatchValue,
    Maximize,
    MaxSetSize,
    Minimize,
    PendingAsCandidates,
    ProblemFile,
    RelatedLogs,
    SheetName,
    TargetName,
    parse_context,
    specification,
)
from cbo_cli.terminal.output import AsJson, Seed, emit

Tolerance = Annotated[
    float | None,
    typer.Option(
        metavar="GAIN",
        help="The least gain that is worth more experiments, in the target's units. Default: about the noise "
        "of one run.",
    ),
]


def explain(
    log: LogFile,
    problem: ProblemFile = None,
    target: TargetName = None,
    maximize: Maximize = False,
    minimize: Minimize = False,
    match: MatchValue = None,
    knob: KnobNames = None,
    designed: Designed = False,
    max_set_size: MaxSetSize = None,
    tolerance: Tolerance = None,
    context: ContextValues = None,
    related: RelatedLogs = None,
    pending_as_candidates: PendingAsCandidates = False,
    encoding: LogEncoding = None,
    sheet: SheetName = None,
    as_json: AsJson = False,
    seed: Seed = 0,
) -> None:
    """Say how far each knob moves the target and by what path, and whether to stop.

    Describe the problem with --problem, or with --target, a direction and --knob.

    Examples:
        cbo explain log.csv --problem problem.toml
        cbo explain log.csv --target titre --maximize --designed --tolerance 0.5
    """
    spec = specification(problem, target, maximize, minimize, tuple(knob or ()), designed, match)
    stated = parse_context(context, spec.context)

    from cbo_cli.campaigns.answers import headline, show_remarks
    from cbo_cli.campaigns.explanations import explanation_document, explanation_views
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
        pending_as_candidates=pending_as_candidates,
    )
    show_remarks(study)
    explanation = study.explain(tolerance=tolerance)
    show_remarks(study)
    document = explanation_document(study.problem, explanation)
    document |= {"confounded": study.confounded(), "likeness": study.likeness(), "context": study.context}
    document |= {"rows": study.rows, "cautions": study.cautions}
    emit(as_json, document, headline(study), *explanation_views(study, explanation))
