"""A study's answer as JSON, as tables for the terminal and the HTML report, and as lines for the terminal."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import Group, RenderableType

from cbo_cli.campaigns.run_sheet import MOST_REASONS, RunSheet, reasons_text, run_sheet
from cbo_cli.campaigns.wording import (
    NO_FORECAST,
    baseline_text,
    correlation_cells,
    estimate_text,
    goals_text,
    in_knob_order,
    inline_estimate,
    interval_text,
    setting_text,
)
from cbo_cli.contexts import context_text
from cbo_cli.logs.values import Trial
from cbo_cli.study import Study
from cbo_cli.terminal.listing import SETTINGS, Listing, Series
from cbo_cli.terminal.output import caution, literal, notice, number
from core.campaign.advice import Option
from core.messages import Message
from core.problem import Problem

_MOST_CAUSES_SHOWN = 12  # rows in the table of causes, unless more are notable
_MOST_OBSERVED = 6  # knobs whose values are shown for a best row that was an observation
_ONE_RUN = "One run"
_NOTABLE_PROBABILITY = 0.1  # A cause with this probability is always named.

_FEWEST_CAUSES = 3  # that the terminal names
# A hidden cause is shown from this probability. Any untested association has about half as much.
LIKELY_HIDDEN = 0.5


def option_document(problem: Problem, option: Option) -> dict[str, Any]:
    return {
        "set": in_knob_order(problem, option.setting),
        "mean": option.target.mean,
        "interval": option.target.interval,
        "single_run": option.single_run,
        "success": option.success,
        "gain": option.gain,
        "outcomes": dict(sorted(option.outcomes.items())),
        "cost": option.cost,
        "reason": option.reason,
    }


def suggestion_document(study: Study, option: Option) -> dict[str, Any]:
    """Return an option's JSON with its chance of improvement, its well, and the row that offers it."""
    row = None if option.replicate else study.row_offering(option.setting)
    document = option_document(study.problem, option) | {"improvement": option.improvement}
    if option.number or option.replicate:
        document |= {"well": option.well, "number": option.number, "replicate": option.replicate}
    return document | ({} if row is None else {"row": row})


def findings_document(study: Study, best: Option) -> dict[str, Any]:
    """Return the JSON keys that `suggest` and `optimize` have in common."""
    problem = study.problem
    front = (
        {"pareto": [option_document(problem, option) for option in study.pareto()]}
        if problem.objectives
        else {}
    )
    return front | {
        "target": study.problem.target,
        "goal": study.problem.goal,
        "objectives": {each.name: {"goal": each.goal, "value": each.value} for each in problem.goals},
        "best": option_document(study.problem, best),
        "best_measured": _best_measured_document(study),
        "context": study.context,
        "limits": {
            limit.name: {"min": limit.low, "max": limit.high, "confidence": limit.confidence}
            for limit in study.problem.limits
        },
        "parents": study.parents(),
        "confounded": study.confounded(),
        "likeness": study.likeness(),
        "edges": [{"from": a, "to": b, "probability": chance} for (a, b), chance in study.edges().items()],
        "rows": study.rows,
        "cautions": study.cautions,
    }


def _best_measured_document(study: Study) -> dict[str, Any] | None:
    """Describe the row with the best target, of those in which no measurement breaks a limit."""
    if (record := study.best_measured()) is None:
        return None
    row, trial = record
    setting = in_knob_order(study.problem, trial.setting)
    side = trial.censored.get(target := study.problem.target)
    return {"row": row, "set": setting, "value": trial.outcome[target]} | ({"censored": side} if side else {})


def has_forecast(option: Option) -> bool:
    return not math.isnan(option.target.mean)


def headline(study: Study) -> str:
    """Word the goal, the counts of rows and the context."""
    context = f" Context: {context_text(study.context)}." if study.context else ""
    return f"Goal: {goals_text(study.problem)}. {rows_text(study)}{context}"


def rows_text(study: Study) -> str:
    counts = (f"{count:,} {kind}" for kind, count in vars(study.rows).items() if count or kind == "used")
    return f"Rows: {', '.join(counts)}."


def record_text(study: Study) -> tuple[str, list[str]]:
    """Word the best row so far, as the start of a sentence and a list of its knobs' values.

    Both are empty if there is no such row.
    """
    if (record := study.best_measured()) is None:
        return "", []
    problem, (row, trial) = study.problem, record
    lead = (
        f"Best measured{' within the limits' * bool(problem.limits)}: "
        f"{_measured_text(trial, problem.target)} in {study.history.row_word} {row},"
    )
    if trial.setting:
        return f"{lead} with", setting_text(problem, trial.setting).split("\n")
    seen = {name: trial.outcome[name] for name in problem.knob_names if name in trial.outcome}
    if 0 < len(seen) <= _MOST_OBSERVED:
        return f"{lead} observed at", setting_text(problem, seen).split("\n")
    return lead, ["an observation"]


def _measured_text(trial: Trial, name: str) -> str:
    side = f"{trial.censored[name]} " if name in trial.censored else ""
    return side + number(float(trial.outcome[name]), 6) if name in trial.outcome else ""


def margins_text(problem: Problem) -> list[str]:
    """Return a sentence on the limits' safety margins, or none if there are no limits."""
    margins = ", ".join(f"{100 * limit.confidence:g}% for {limit.name}" for limit in problem.limits)
    sentence = Message(
        f"Safety margin: a setting must keep its limit with a probability of {margins}.",
        "Set it with `confidence` in [limits], from 0.5 (no margin) to below 1.",
    )
    return [sentence] * bool(margins)


def _kind_of(study: Study, name: str) -> str:
    """Name a variable's role: "result", "context", "knob" or "measured"."""
    problem = study.problem
    roles = {"result": study.modelled_problem.results, "context": problem.context, "knob": problem.knob_names}
    return next((kind for kind, names in roles.items() if name in names), "measured")


def _ceiling_text(chance: float) -> str:
    """Word an upper bound on a probability, as in "under 0.03"."""
    return f"under {math.floor(100 * chance + 1) / 100:.2f}"


def suggestions_listing(study: Study, options: Sequence[Option]) -> Listing | RunSheet:
    """Tabulate the suggestions, with a line for each if they are many or have an order to be run in."""
    if len(options) > MOST_REASONS or any(option.number for option in options):
        return run_sheet(study, options)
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


def options_listing(
    title: str, problem: Problem, options: Sequence[Option], failures: bool = False, gains: bool = True
) -> Listing:
    """Tabulate the options, with their reasons below. A column that would tell nothing is left out."""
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
    rows = list(zip(*columns.values(), strict=True))
    return Listing(title + " (with 90% intervals)" * forecast, list(columns), rows, reasons_text(options))


def trials_listing(problem: Problem, trials: Sequence[Trial]) -> Listing:
    rows = [
        [
            str(index),
            setting_text(problem, trial.setting),
            *(_measured_text(trial, each.name) for each in problem.goals),
        ]
        for index, trial in enumerate(trials, 1)
    ]
    return Listing("Trials", ["#", SETTINGS, *(f"Measured {each.name}" for each in problem.goals)], rows)


def causes_listing(study: Study) -> Listing:
    """Tabulate the likeliest direct causes of the target. One row sums up a tail of unlikely ones."""
    ranked = sorted(study.parents().items(), key=lambda item: -item[1])
    count = max(_MOST_CAUSES_SHOWN, sum(chance >= _NOTABLE_PROBABILITY for _, chance in ranked))
    rows = [[name, f"{chance:.2f}", _kind_of(study, name)] for name, chance in ranked[:count]]
    if rest := ranked[count:]:
        rows.append([f"({len(rest)} more)", _ceiling_text(rest[0][1]), ""])
    return Listing(f"Direct causes of {study.problem.target}", ["Variable", "Probability", "Kind"], rows)


def likeness_listings(study: Study) -> list[Listing]:
    """Return a table of how alike the other campaigns have proved, the most alike first, if there are any."""
    ranked = sorted(study.likeness(), key=lambda each: -each.correlation.mean)
    rows = [
        [
            each.name,
            f"{each.rows:,}",
            *correlation_cells(each.correlation),
            each.summary.replace(each.name, "It", 1),
        ]
        for each in ranked
    ]
    headers = ["Campaign", "Rows", "Correlation", "90% interval", "So far"]
    return [Listing("How alike the knobs' effects are in other campaigns", headers, rows)] * bool(rows)


def conclusion_views(title: str, study: Study, best: Option) -> list[RenderableType]:
    """Return what the terminal shows of the Pareto front, the setting to adopt and the causes.

    Until there is a forecast, that is at most a table of the related campaigns.
    """
    if not has_forecast(best):
        return [*likeness_listings(study)]
    front = [front_listing(study)] if study.problem.objectives else []
    return [*likeness_listings(study), *front, Group(*_lines(title, study, best))]


def _lines(title: str, study: Study, best: Option) -> Iterator[RenderableType]:
    problem = study.problem
    yield Series(f"{title}:", setting_text(problem, best.setting).split("\n"))
    figures = [
        f"{problem.target} {inline_estimate(best.target)}",
        f"one run {interval_text(best.single_run)}",
        f"gain over {baseline_text(problem)} {inline_estimate(best.gain)}",
        *(f"{name} {inline_estimate(best.outcomes[name])}" for name in problem.outputs[1:]),
        *[f"success {best.success:.0%}"] * bool(study.rows.failed),
        *[f"cost {number(best.cost)}"] * any(knob.cost != 1 for knob in problem.knobs),
    ]
    yield Series("  Expected", figures)
    yield literal(f"  {best.reason} Intervals are 90%.")
    yield from map(literal, margins_text(problem))
    lead, setting = record_text(study)
    if lead:
        yield Series(lead, setting)
    yield _causes(study)
    yield from hidden_cause_views(study)


def _causes(study: Study) -> Series:
    """List every notable cause, with its kind unless it is a knob. A tail of unlikely ones is summed up."""
    ranked = sorted(study.parents().items(), key=lambda item: -item[1])
    count = max(_FEWEST_CAUSES, sum(chance >= _NOTABLE_PROBABILITY for _, chance in ranked))
    if len(ranked) <= count + 2:
        count = len(ranked)
    items = [
        f"{name} {chance:.2f}" + ("" if (kind := _kind_of(study, name)) == "knob" else f" ({kind})")
        for name, chance in ranked[:count]
    ]
    if rest := ranked[count:]:
        items.append(f"{len(rest)} more {_ceiling_text(rest[0][1])}")
    return Series(f"Direct causes of {study.problem.target}, by probability:", items)


def hidden_cause_views(study: Study) -> list[Series]:
    """Return a line on the knobs that likely share a hidden cause with the target, if there are any."""
    ranked = sorted(study.confounded().items(), key=lambda item: -item[1])
    items = [f"{name} {chance:.2f}" for name, chance in ranked if chance >= LIKELY_HIDDEN]
    return [Series(f"Sharing a hidden cause with {study.problem.target}, by probability:", items)] * bool(
        items
    )


def show_remarks(study: Study) -> None:
    """Print the study's notices above the answer, and hold its cautions to go below it.

    Call it once the log is read, and again before `emit`. Nothing is said twice.
    """
    cautions = study.cautions
    notice(*(message for message in study.warnings if message not in cautions))
    caution(*cautions)
