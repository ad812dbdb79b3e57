"""`cbo predict`: what given settings are expected to give."""

from contextlib import nullcontext
from pathlib import Path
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
    ProblemFile,
    RelatedLogs,
    SheetName,
    TargetName,
    parse_context,
    parse_pairs,
    specification,
)
from cbo_cli.terminal.output import AsJson, Seed, emit, notice, progress
from core.errors import InputError

_SLOW_SETTINGS, _SLOW_CONTEXTS = 5000, 10

Values = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A knob's value; repeatable.")
]
MoreValues = Annotated[list[str] | None, typer.Argument(metavar="[NAME=VALUE]...", hidden=True)]
SettingsTable = Annotated[
    Path | None,
    typer.Option(
        "--settings",
        metavar="TABLE",
        help="A CSV, TSV or xlsx table with a column for each knob, and a row for each setting.",
    ),
]


def predict(
    log: LogFile,
    more: MoreValues = None,
    problem: ProblemFile = None,
    values: Values = None,
    settings: SettingsTable = None,
    context: ContextValues = None,
    related: RelatedLogs = None,
    target: TargetName = None,
    maximize: Maximize = False,
    minimize: Minimize = False,
    match: MatchValue = None,
    knob: KnobNames = None,
    designed: Designed = False,
    max_set_size: MaxSetSize = None,
    encoding: LogEncoding = None,
    sheet: SheetName = None,
    as_json: AsJson = False,
    seed: Seed = 0,
) -> None:
    """Forecast the target for one setting, or for a table of them.

    Describe the problem with --problem, or with --target, a direction and --knob.

    Examples:
        cbo predict log.csv --problem problem.toml --set temperature=33 --set feed=6
        cbo predict log.csv --problem problem.toml --settings plan.xlsx --json
    """
    if more and not values:
        raise InputError(f"{more[0]!r} needs a flag: --set NAME=VALUE, or --settings TABLE.")
    if bool(values) == (settings is not None):
        raise InputError("Give either --set NAME=VALUE for one setting, or --settings TABLE for several.")
    spec = specification(problem, target, maximize, minimize, tuple(knob or ()), designed, match)
    stated = parse_context(context, spec.context)

    from cbo_cli.campaigns.answers import headline, show_remarks
    from cbo_cli.campaigns.predictions import answer, prediction_document, predictions_listing
    from cbo_cli.problems.settings_file import read_settings, typed_setting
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
    if settings is None:
        typed = parse_pairs("--set", [*(values or ()), *(more or ())], study.problem.knob_names, "feed=6")
        questions = [typed_setting(typed, study.modelled_problem, study.history)]
    else:
        notices: list[str] = []
        questions = read_settings(settings, study.modelled_problem, study.history, notices, encoding)
        notice(*notices)
    contexts = len({tuple(question.context.items()) for question in questions})
    slow = len(questions) > _SLOW_SETTINGS or contexts > _SLOW_CONTEXTS
    with progress("Settings", len(questions)) if slow else nullcontext(lambda _: None) as advance:
        predictions, cautions = answer(study, questions, advance)
    document = {
        "predictions": [prediction_document(study, prediction) for prediction in predictions],
        "target": study.problem.target,
        "context": study.context,
        "rows": study.rows,
        "cautions": cautions,
    }
    listings = [] if as_json else [predictions_listing(study, predictions)]
    emit(as_json, document, headline(study), *listings)
