"""A study's answer as tables, which both the terminal and the HTML report show."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import Group, RenderableType

from cbo_cli.campaigns.wording import (
    NO_FORECAST,
    baseline_text,
    estimate_text,
    goals_text,
    in_knob_order,
    interval_text,
    setting_text,
)
from cbo_cli.contexts import context_text
from cbo_cli.logs.values import Trial
from cbo_cli.study import Study
from cbo_cli.terminal.listing import SETTINGS, Listing, Series
from cbo_cli.terminal.output import caution, literal, notice, number
from core.advice.reasons import percent
from core.campaign.advice import Estimate, Option
from core.problem import Problem, Setting

# MERGED A study's answer as JSON.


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
    row = study.row_offering(option.setting)
    document = option_document(study.problem, option) | {"improvement": option.improvement}
    return document | ({} if row is None else {"row": row})


def findings_document(study: Study, best: Option) -> dict[str, Any]:
    """The keys that `suggest` and `optimize` have in common."""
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
        "best_measured": best_measured(study),
        "context": study.context,
        "limits": {
            limit.name: {"min": limit.low, "max": limit.high, "confidence": limit.confidence}
            for limit in study.problem.limits
        },
        "parents": study.parents(),
        "edges": [{"from": a, "to": b, "probability": chance} for (a, b), chance in study.edges().items()],
        "rows": study.rows,
        "cautions": study.cautions,
    }


def best_measured(study: Study) -> dict[str, Any] | None:
    """The row with the best target, of those in which no measurement breaks a limit."""
    if (record := study.best_measured()) is None:
        return None
    row, trial = record
    setting = in_knob_order(study.problem, trial.setting)
    return {"row": row, "set": setting, "value": trial.outcome[study.problem.target]}


# MERGED A study's answer as tables, which both the terminal and the HTML report show.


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


# MERGED What to adopt and what causes the target, in a few lines of the terminal.


_FEWEST_CAUSES = 3


def conclusion_views(title: str, study: Study, best: Option) -> list[RenderableType]:
    """Nothing, until the target has been measured."""
    if not has_forecast(best):
        return []
    front = [front_listing(study)] if study.problem.objectives else []
    return [*front, Group(*_lines(title, study, best))]


def _lines(title: str, study: Study, best: Option) -> Iterator[RenderableType]:
    problem = study.problem
    yield Series(f"{title}:", setting_text(problem, best.setting).split("\n"))
    figures = [
        f"{problem.target} {_inline(best.target)}",
        f"one run {interval_text(best.single_run)}",
        f"gain over {baseline_text(problem)} {_inline(best.gain)}",
        *(f"{name} {_inline(best.outcomes[name])}" for name in problem.outputs[1:]),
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


def _inline(estimate: Estimate) -> str:
    return estimate_text(estimate).replace("\n", " ")


def _causes(study: Study) -> Series:
    """Every notable one, with its kind unless it is a knob. A tail of unlikely ones is summed up."""
    ranked = sorted(study.parents().items(), key=lambda item: -item[1])
    count = max(_FEWEST_CAUSES, sum(chance >= NOTABLE_PROBABILITY for _, chance in ranked))
    if len(ranked) <= count + 2:
        count = len(ranked)
    items = [
        f"{name} {chance:.2f}" + ("" if (kind := kind_of(study, name)) == "knob" else f" ({kind})")
        for name, chance in ranked[:count]
    ]
    if rest := ranked[count:]:
        items.append(f"{len(rest)} more {ceiling_text(rest[0][1])}")
    return Series(f"Direct causes of {study.problem.target}, by probability:", items)


# MERGED A study's warnings on the terminal: notices above the answer, and cautions below it.


def show_remarks(study: Study) -> None:
    """Call it once the log is read, and again before `emit`. Nothing is said twice."""
    cautions = study.cautions
    notice(*(message for message in study.warnings if message not in cautions))
    caution(*cautions)
