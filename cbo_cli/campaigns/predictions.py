"""The forecasts of `cbo predict`, as JSON and as a table."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from cbo_cli.campaigns.answers import option_document, options_listing, show_remarks
from cbo_cli.contexts import context_text
from cbo_cli.problems.settings_file import Question
from cbo_cli.study import Study
from cbo_cli.terminal.listing import Listing
from cbo_cli.terminal.output import caution
from core.campaign.advice import Option
from core.problem import Value

_AT_ONCE = 500  # settings in one call, between updates of the progress bar


class Prediction(NamedTuple):
    """The forecast for one setting, and the context that it is for."""

    option: Option
    context: dict[str, Value]
    row: int | None  # in the table of settings


def answer(
    study: Study, questions: Sequence[Question], advance: Callable[[int], None]
) -> tuple[list[Prediction], list[str]]:
    """Return the forecasts in the order of the questions, and the cautions. Each context is fitted once."""
    alike = defaultdict(list)
    for at, question in enumerate(questions):
        alike[tuple(question.context.items())].append(at)
    found, cautions = {}, list(study.cautions)
    for items, places in alike.items():
        context, options = dict(items), []
        for start in range(0, len(places), _AT_ONCE):
            settings = [questions[at].setting for at in places[start : start + _AT_ONCE]]
            options += study.predict(settings, context=context)
            advance(len(settings))
        numbers = [at + 1 for at in places] if len(questions) > 1 else None
        cautions += study.cautions_about(options, context=context, numbers=numbers)
        show_remarks(study)
        whole = study.context | context
        for at, option in zip(places, options, strict=True):
            found[at] = Prediction(option, whole, questions[at].row)
    caution(*(cautions := list(dict.fromkeys(cautions))))
    return [found[at] for at in range(len(questions))], cautions


def prediction_document(study: Study, prediction: Prediction) -> dict[str, Any]:
    place = {} if prediction.row is None else {"row": prediction.row}
    return option_document(study.problem, prediction.option) | {"context": prediction.context} | place


def predictions_listing(study: Study, predictions: Sequence[Prediction]) -> Listing:
    problem, options = study.problem, [prediction.option for prediction in predictions]
    listing = options_listing("Forecasts", problem, options, failures=bool(study.rows.failed))
    note = (
        "Expected is the average of many runs at that setting. One run also has the noise of a measurement."
    )
    listing = listing._replace(notes=[note] * bool(study.rows.used))
    usual = study.context
    if all(prediction.context == usual for prediction in predictions):
        return listing
    rows = [[*row, context_text(each.context)] for row, each in zip(listing.rows, predictions, strict=True)]
    return listing._replace(headers=[*listing.headers, "Context"], rows=rows)
