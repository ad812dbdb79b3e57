"""A study's cross-validation, as JSON and as tables."""

import math
from collections.abc import Iterator
from typing import Any

from cbo_cli.study import Study
from cbo_cli.terminal.listing import Listing
from cbo_cli.terminal.output import interval, number
from core.analysis.forecast_scores import HeldOutRow, Scores
from validation.model_checks import ModelValidation

_DIGITS = 3


def validation_document(study: Study, verdict: ModelValidation) -> dict[str, Any]:
    """Return the JSON keys that `validate-model` adds to those of every checking command."""
    found = verdict.cross_validation
    return {
        "target": verdict.target,
        "verdict": verdict.verdict,
        **_scores_document(verdict.scores),
        "held_out": [_row_document(row) for row in verdict.scores.rows],
        "outcomes": {name: _scores_document(found.scores[name]) for name in study.problem.outputs[1:]},
        "folds": found.folds,
        "in_time_order": found.in_time_order,
        "confounders": found.confounders,
        "rows": study.rows,
        "cautions": study.cautions,
    }


def _scores_document(scores: Scores) -> dict[str, Any]:
    figures = {key: getattr(scores, key) for key in ("r2", "coverage", "rmse", "noise", "replicate_noise")}
    return figures | {"worst": [_row_document(row) for row in scores.worst()]}


def _row_document(row: HeldOutRow) -> dict[str, Any]:
    return vars(row) | {"covered": row.covered}


def validation_listings(study: Study, verdict: ModelValidation) -> Iterator[Listing]:
    """Yield a table of the scores and one of the worst forecasts, if any row was held out."""
    if not verdict.scores.rows:
        return
    scores = {name: verdict.cross_validation.scores[name] for name in study.problem.outputs}
    columns = {
        "Variable": list(scores),
        "Rows": [f"{sum(not row.discounted for row in each.rows):,}" for each in scores.values()],
        "R²": [_shown(each.r2, "{:z.2f}") for each in scores.values()],
        "Typical error": [_shown(each.rmse) for each in scores.values()],
        "Noise": [_shown(each.noise) for each in scores.values()],
        "Between replicates": [_shown(each.replicate_noise) for each in scores.values()],
        "Coverage": [_shown(each.coverage, "{:.0%}") for each in scores.values()],
    }
    if set(columns["Between replicates"]) == {"-"}:
        del columns["Between replicates"]
    rows = list(zip(*columns.values(), strict=True))
    yield Listing("Forecasts of rows that the model had not seen", list(columns), rows, [_method(verdict)])
    worst = [
        [
            str(row.row),
            number(row.measured),
            number(row.predicted),
            interval(row.interval),
            "discounted, so in no score" if row.discounted else "inside" if row.covered else "outside",
        ]
        for row in verdict.scores.worst()
    ]
    headers = [study.history.row_word.capitalize(), "Measured", "Forecast", "One run (90%)", "Measurement"]
    yield Listing(f"Worst forecasts of {verdict.target}", headers, worst)


def _shown(value: float, form: str = "") -> str:
    return "-" if math.isnan(value) else form.format(value) if form else number(value, _DIGITS)


def _method(verdict: ModelValidation) -> str:
    """Word how the rows were split and forecast."""
    found = verdict.cross_validation
    how = (
        f"Runs depend on earlier ones, so each of {found.folds} blocks was forecast from those before it."
        if found.in_time_order
        else f"Each of {found.folds} folds was forecast from the others."
    )
    if found.replicates_together and not math.isnan(verdict.scores.replicate_noise):
        how += " Replicates were kept together."
    if found.confounders:
        how += (
            f" Observations were forecast at their own {', '.join(found.confounders)}, a cause of the knobs."
        )
    return how
