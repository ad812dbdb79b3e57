"""A study's explanation, as JSON and as tables that both the terminal and the HTML report can show."""

import math
from collections.abc import Mapping
from typing import Any

from rich.console import RenderableType

from cbo_cli.campaigns.answers import hidden_cause_views, likeness_listings, option_document
from cbo_cli.campaigns.wording import NO_FORECAST, correlation_cells, setting_text, value_text
from cbo_cli.study import Study
from cbo_cli.terminal.listing import Listing
from cbo_cli.terminal.output import interval, number
from core.analysis.records import Comparison, Effect, Explanation, Outlook
from core.campaign.advice import Estimate
from core.problem import Problem

_MOST_UNCLEAR_SHOWN = 8
_DIGITS = 3


def ranked(problem: Problem, effects: Mapping[str, Effect]) -> dict[str, Effect]:
    """Order the effects with the largest first, and otherwise as the user listed the knobs."""
    sizes = {
        name: 0.0 if math.isnan(effects[name].size) else effects[name].size for name in problem.knob_names
    }
    return {name: effects[name] for name in sorted(sizes, key=lambda name: -sizes[name])}


def explanation_document(problem: Problem, explanation: Explanation) -> dict[str, Any]:
    outlook = explanation.outlook
    return {
        "target": problem.target,
        "effects": ranked(problem, explanation.effects),
        "outcomes": {name: ranked(problem, explanation.outcomes[name]) for name in problem.outputs[1:]},
        "interactions": list(explanation.interactions),
        "descriptors": {name: list(found) for name, found in sorted(explanation.descriptors.items())},
        "best": option_document(problem, outlook.best),
        "remaining_gain": outlook.remaining_gain,
        "noise": outlook.noise,
        "tolerance": outlook.tolerance,
        "chance_within_tolerance": outlook.chance,
        "stop": outlook.stop,
        "reason": outlook.reason,
    }


def explanation_views(study: Study, explanation: Explanation) -> list[RenderableType]:
    """Return what the terminal shows. Until the target has been measured, that is only the advice."""
    problem = study.problem
    if math.isnan(explanation.remaining_gain.mean):
        return [*likeness_listings(study), _advice_text(explanation.outlook)]
    outputs = {problem.target: explanation.effects} | {
        name: explanation.outcomes[name] for name in problem.outputs[1:]
    }
    return [
        *(
            _effects_listing(problem, name, effects)
            for name, effects in outputs.items()
            if not any(math.isnan(effect.size) for effect in effects.values())
        ),
        *comparison_listings(problem, explanation),
        *hidden_cause_views(study),
        *interactions_listings(problem, explanation),
        *descriptors_listings(problem, explanation),
        *likeness_listings(study),
        _outlook_listing(problem, explanation.outlook),
    ]


def _effects_listing(problem: Problem, output: str, effects: Mapping[str, Effect]) -> Listing:
    """Tabulate the effects on one output. One row sums up a long tail of knobs with no clear effect."""
    order = ranked(problem, effects)
    rest = [name for name, effect in order.items() if effect.shape == "unclear"][_MOST_UNCLEAR_SHOWN:]
    rest = rest if len(rest) > 1 else []
    rows = [
        [name, _size_text(effect.size, effect.interval), interval(effect.interval, _DIGITS), effect.summary]
        for name, effect in order.items()
        if name not in rest
    ]
    if rest:
        ends = (0, max(order[name].interval[1] for name in rest))
        size = f"at most {_size_text(order[rest[0]].size, ends)}"
        rows.append([f"({len(rest)} more)", size, interval(ends, _DIGITS), "None has a clear effect."])
    title = f"How far each knob moves {output} over its range"
    return Listing(title, ["Knob", "Effect", "90% interval", "What it does"], rows)


def comparison_listings(problem: Problem, explanation: Explanation) -> list[Listing]:
    """Return a table of the observations beside the experiments, or no table unless the log has both."""
    rows = [
        _comparison_row(problem, name, effect.comparison)
        for name, effect in ranked(problem, explanation.effects).items()
        if effect.comparison
    ]
    title = f"Observations beside experiments: the change in {problem.target}, with 90% intervals"
    headers = ["Knob", "As it goes from", "Observations", "Experiments"]
    notes = ["Each column rests on its own rows alone, so a few experiments give only a rough figure."]
    return [Listing(title, headers, rows, notes)] * bool(rows)


def _comparison_row(problem: Problem, knob: str, comparison: Comparison) -> list[str]:
    ends = [value_text(problem, knob, end) for end in comparison.between or ()]
    changes = (comparison.observations, comparison.experiments)
    cells = [_change_text(change) if change else NO_FORECAST for change in changes]
    if comparison.note:  # It takes the place of a missing figure.
        cells[comparison.experiments is None] = comparison.note
    return [knob, " to ".join(ends) or NO_FORECAST, *cells]


def _change_text(change: Estimate) -> str:
    """Word a change, as in "falls: -150 [-210, -90]". It has a direction only if its interval excludes 0."""
    low, high = change.interval
    least = 1e-3 * (high - low)  # Below this, the digits would be noise.
    mean, low, high = (value if abs(value) > least else 0.0 for value in (change.mean, low, high))
    direction = "rises: " if low > 0 else "falls: " if high < 0 else ""
    return f"{direction}{'+' * (mean > 0)}{number(mean, _DIGITS)} {interval((low, high), _DIGITS)}"


def interactions_listings(problem: Problem, explanation: Explanation) -> list[Listing]:
    """Return a table of the clear interactions, or no table if there are none."""
    rows = [
        [" and ".join(each.knobs), number(each.size, _DIGITS), interval(each.interval, _DIGITS)]
        for each in explanation.interactions
        if each.clear
    ]
    title = f"Interactions: how far one knob's effect on {problem.target} changes with the other"
    return [Listing(title, ["Knobs", "Size", "90% interval"], rows)] if rows else []


def descriptors_listings(problem: Problem, explanation: Explanation) -> list[Listing]:
    """Return a table of the descriptors that matter, or no table if no knob has descriptors."""
    described = {table.name for table in problem.descriptors}
    rows = []
    for name in (name for name in problem.knob_names if name in described):
        found = explanation.descriptors.get(name, ())
        rows += [[name, each.name, *correlation_cells(each.correlation)] for each in found]
        rows += [[name, "none clearly, so far", NO_FORECAST, NO_FORECAST]] * (not found)
    title = f"Descriptors that go with a label's effect on {problem.target}"
    notes = [
        "Descriptors that vary together cannot be told apart, so any of them may be the cause. One that is "
        "best in its middle has a correlation near 0."
    ]
    headers = ["Knob", "Descriptor", "Correlation", "90% interval"]
    return [Listing(title, headers, rows, notes * any(explanation.descriptors.values()))] * bool(rows)


def _outlook_listing(problem: Problem, outlook: Outlook) -> Listing:
    """Tabulate the remaining gain, with the advice on stopping below."""
    gain = outlook.remaining_gain
    columns = {
        "Remaining gain": number(gain.mean, _DIGITS),
        "90% interval": interval(gain.interval, _DIGITS),
        "Tolerance": number(outlook.tolerance, _DIGITS),
        "Noise of one run": number(outlook.noise, _DIGITS),
    }
    setting, expected = setting_text(problem, outlook.best.setting, ", "), number(outlook.best.target.mean)
    choice = f"the best setting so far ({setting})" if outlook.best.setting else "doing nothing"
    start = f"The gain is over {choice}, which is expected to give {expected}."
    if problem.objectives:
        start = f"The gain is over the Pareto front, with each objective scaled to {problem.target}'s spread."
    notes = [start, _advice_text(outlook)]
    return Listing("What more experiments could bring", list(columns), [list(columns.values())], notes)


def _advice_text(outlook: Outlook) -> str:
    return f"Advice: {'stop' if outlook.stop else 'go on'}. {outlook.reason}"


def _size_text(size: float, ends: tuple[float, float]) -> str:
    """Format a size, as 0 if it is far below the top of its interval, where its digits would be noise."""
    return number(size if size > 1e-3 * ends[1] else 0.0, _DIGITS)
