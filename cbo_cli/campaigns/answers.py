"""A study's answer as tables, which both the terminal and the HTML report show."""

import math
from collections.abc import Sequence

from cbo_cli.campaigns.wording import (
    NO_FORECAST,
    baseline_text,
    estimate_text,
    goals_text,
    interval_text,
    setting_text,
)
from cbo_cli.contexts import context_text
from cbo_cli.logs.values import Trial
from cbo_cli.study import Study
from cbo_cli.terminal.listing import SETTINGS, Listing
from cbo_cli.terminal.output import number
from core.campaign.advice import Option
from core.campaign.phrases import percent
from core.problem import Problem, Setting

_MOST_CAUSES_SHOWN = 12
_MOST_REASONS = 8
_MOST_OBSERVED = 6
_ONE_RUN = "One run"
NOTABLE_PROBABILITY = 0.1


def has_forecast(option: Option) -> bool:
    return not math.isnan(option.target.mean)


def headline(study: Study) -> str:
    counts = ", ".join(
        f"{count:,} {kind}" for kind, count in vars(study.rows).items() if count or kind == "used"
    )
    context = f" Context: {context_text(study.context)}." if study.context else ""
    return f"Goal: {goals_text(study.problem)}. Rows: {counts}.{context}"


def suggestions_listing(study: Study, options: Sequence[Option]) -> Listing:
    listing = options_listing("Try next", study.problem, options, bool(study.rows.failed), gains=False)
    places = [study.row_offering(option.setting) for option in options]
    if not any(places):
        return listing
    rows = [[*row, str(place or "")] for row, place in zip(listing.rows, places, strict=True)]
    return listing._replace(headers=[*listing.headers, study.history.row_word.capitalize()], rows=rows)


def front_listing(study: Study) -> Listing:
    front = options_listing("Pareto front", study.problem, study.pareto(), bool(study.rows.failed), False)
    shown = [at for at, header in enumerate(front.headers) if header != _ONE_RUN]
    headers, *rows = ([row[at] for at in shown] for row in (front.headers, *front.rows))
    return Listing(
        front.title, headers, rows, ["None of these is expected to beat another in every objective."]
    )


def record_text(study: Study) -> tuple[str, list[str]]:
    """The best row so far: the start of a sentence, and the knobs that it set. Both are empty if none is."""
    if (record := study.best_measured()) is None:
        return "", []
    problem, (row, trial) = study.problem, record
    lead = (
        f"Best measured{' within the limits' * bool(problem.limits)}: "
        f"{_measured_text(trial.outcome, problem.target)} in {study.history.row_word} {row},"
    )
    if trial.setting:
        return f"{lead} with", setting_text(problem, trial.setting).split("\n")
    seen = {name: trial.outcome[name] for name in problem.knob_names if name in trial.outcome}
    if 0 < len(seen) <= _MOST_OBSERVED:
        return f"{lead} observed at", setting_text(problem, seen).split("\n")
    return lead, ["an observation"]


def margins_text(problem: Problem) -> list[str]:
    margins = ", ".join(f"{100 * limit.confidence:g}% for {limit.name}" for limit in problem.limits)
    sentence = (
        f"Safety margin: a setting must keep its limit with a probability of {margins}. Set it with "
        "`confidence` in [limits], from 0.5 (no margin) to below 1."
    )
    return [sentence] * bool(margins)


def options_listing(
    title: str, problem: Problem, options: Sequence[Option], failures: bool = False, gains: bool = True
) -> Listing:
    """One row an option, with the reasons below. A column that would tell nothing is left out."""
    columns = {"#": [str(index) for index in range(1, len(options) + 1)]} if len(options) > 1 else {}
    columns[SETTINGS] = [setting_text(problem, option.setting) for option in options]
    if forecast := any(map(has_forecast, options)):
        for name in problem.outputs[1:]:
            columns[f"Expected {name}"] = [estimate_text(option.outcomes[name]) for option in options]
        columns[f"Expected {problem.target}"] = [estimate_text(option.target) for option in options]
        columns[_ONE_RUN] = [interval_text(option.single_run) for option in options]
    if forecast and gains:
        columns[f"Gain over {baseline_text(problem)}"] = [estimate_text(option.gain) for option in options]
    if failures and forecast:
        columns["Success"] = [
            f"{o.success:.0%}" if math.isfinite(o.success) else NO_FORECAST for o in options
        ]
    if any(knob.cost != 1 for knob in problem.knobs):
        columns["Cost"] = [number(option.cost) for option in options]
    if len(options) > _MOST_REASONS and not any(math.isnan(option.improvement) for option in options):
        columns["Improves"] = [percent(option.improvement) for option in options]
    rows = list(zip(*columns.values(), strict=True))
    return Listing(title + " (with 90% intervals)" * forecast, list(columns), rows, _reasons(options))


def _reasons(options: Sequence[Option]) -> list[str]:
    """Those of a large batch would bury its table, so only the first are given."""
    if len({option.reason for option in options}) == 1:
        return [f"Why: {options[0].reason}"]
    reasons = [f"Why {index}: {option.reason}" for index, option in enumerate(options, 1)]
    if len(reasons) > _MOST_REASONS:
        reasons[_MOST_REASONS // 2 :] = ["--json gives the reasons for the rest."]
    return reasons


def trials_listing(problem: Problem, trials: Sequence[Trial]) -> Listing:
    rows = [
        [
            str(index),
            setting_text(problem, trial.setting),
            *(_measured_text(trial.outcome, each.name) for each in problem.goals),
        ]
        for index, trial in enumerate(trials, 1)
    ]
    return Listing("Trials", ["#", SETTINGS, *(f"Measured {each.name}" for each in problem.goals)], rows)


def _measured_text(outcome: Setting, name: str) -> str:
    return number(float(outcome[name]), 6) if name in outcome else ""


def causes_listing(study: Study) -> Listing:
    """The likeliest direct causes of the target; a long tail of unlikely ones is summed up in one row."""
    ranked = sorted(study.parents().items(), key=lambda item: -item[1])
    count = max(_MOST_CAUSES_SHOWN, sum(chance >= NOTABLE_PROBABILITY for _, chance in ranked))
    rows = [[name, f"{chance:.2f}", kind_of(study, name)] for name, chance in ranked[:count]]
    if rest := ranked[count:]:
        rows.append([f"({len(rest)} more)", ceiling_text(rest[0][1]), ""])
    return Listing(f"Direct causes of {study.problem.target}", ["Variable", "Probability", "Kind"], rows)


def kind_of(study: Study, name: str) -> str:
    problem = study.problem
    roles = {"result": study.modelled_problem.results, "context": problem.context, "knob": problem.knob_names}
    return next((kind for kind, names in roles.items() if name in names), "measured")


def ceiling_text(chance: float) -> str:
    return f"under {math.floor(100 * chance + 1) / 100:.2f}"
