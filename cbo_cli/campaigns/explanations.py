"""A study's explanation, as JSON and as tables that both the terminal and the HTML report can show."""

import math
from collections.abc import Mapping
from typing import Any

from cbo_cli.campaigns.answers import option_document
from cbo_cli.campaigns.wording import setting_text
from cbo_cli.terminal.listing import Listing
from cbo_cli.terminal.output import interval, number
from core.analysis.records import Effect, Explanation, Outlook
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
        "best": option_document(problem, outlook.best),
        "remaining_gain": outlook.remaining_gain,
        "noise": outlook.noise,
        "tolerance": outlook.tolerance,
        "chance_within_tolerance": outlook.chance,
        "stop": outlook.stop,
        "reason": outlook.reason,
    }


def explanation_listings(problem: Problem, explanation: Explanation) -> list[Listing]:
    """Tabulate the effects, interactions and remaining gain, once the target has been measured."""
    if math.isnan(explanation.remaining_gain.mean):
        return []
    outputs = {problem.target: explanation.effects} | {
        name: explanation.outcomes[name] for name in problem.outputs[1:]
    }
    return [
        *(
            _effects_listing(problem, name, effects)
            for name, effects in outputs.items()
            if not any(math.isnan(effect.size) for effect in effects.values())
        ),
        *interactions_listings(problem, explanation),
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


def interactions_listings(problem: Problem, explanation: Explanation) -> list[Listing]:
    """Return a table of the clear interactions, or no table if there are none."""
    rows = [
        [" and ".join(each.knobs), number(each.size, _DIGITS), interval(each.interval, _DIGITS)]
        for each in explanation.interactions
        if each.clear
    ]
    title = f"Interactions: how far one knob's effect on {problem.target} changes with the other"
    return [Listing(title, ["Knobs", "Size", "90% interval"], rows)] if rows else []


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
    notes = [start, advice_text(outlook)]
    return Listing("What more experiments could bring", list(columns), [list(columns.values())], notes)


def advice_text(outlook: Outlook) -> str:
    return f"Advice: {'stop' if outlook.stop else 'go on'}. {outlook.reason}"


def _size_text(size: float, ends: tuple[float, float]) -> str:
    """Format a size, as 0 if it is far below the top of its interval, where its digits would be noise."""
    return number(size if size > 1e-3 * ends[1] else 0.0, _DIGITS)
