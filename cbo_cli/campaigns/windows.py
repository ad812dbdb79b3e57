"""An operating window as JSON, as a check, and as a table and lines for the terminal."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from rich.console import Group, RenderableType

from cbo_cli.campaigns.answers import option_document, rows_text
from cbo_cli.campaigns.wording import in_knob_order, inline_estimate, interval_text, setting_text
from cbo_cli.contexts import context_text
from cbo_cli.study import Study
from cbo_cli.terminal.listing import Listing, Series
from cbo_cli.terminal.output import literal
from core.advice.reasons import joined
from core.problem import Problem, Value
from core.window.records import Edge, Window
from validation.verdicts import Check, Report

_CAUSES = {"failures": "failed runs", "data": "no data beyond", "range": "the knob's range"}


def window_document(study: Study, window: Window) -> dict[str, Any]:
    problem, option, ranges = study.problem, window.option, window.ranges
    limits = window.specification.ranges(problem)
    return {
        "window": ranges and {name: ranges[name] for name in problem.knob_names if name in ranges},
        "set": option and in_knob_order(problem, option.setting),
        "chance": window.chance,
        "required_chance": window.specification.chance,
        "specification": {name: {"min": low, "max": high} for name, (low, high) in limits.items()},
        "set_chance": window.set_chance,
        "forecast": option and option_document(problem, option),
        "volume": window.volume,
        "edges": sorted(window.edges, key=lambda edge: problem.knob_names.index(edge.knob)),
        "contexts": [dict(sorted(context.items())) for context in window.contexts],
        "rows": study.rows,
        "cautions": study.cautions,
    }


def window_verdict(problem: Problem, window: Window) -> Report:
    """Return the one check of `cbo window`: that there is a window."""
    ranges = window.ranges
    found = ranges and "; ".join(
        f"{name} {_range_text(ranges[name])}" for name in problem.knob_names if name in ranges
    )
    detail = f"{specification_text(problem, window)}: {found or _on_offer(window)}"
    return Report((Check("a window exists", ranges is not None, window.chance, None, detail),))


def specification_text(problem: Problem, window: Window) -> str:
    """Word what is asked, as in "yield at least 85 and water at most 2, with a chance of 90%"."""
    parts = []
    for name, (low, high) in window.specification.ranges(problem).items():
        one_end = f"at most {high:.12g}" if math.isinf(low) else f"at least {low:.12g}"
        parts.append(f"{name} {f'from {low:.12g} to {high:.12g}' if math.isfinite(high - low) else one_end}")
    return f"{joined(parts, len(parts))}, with a chance of {100 * window.specification.chance:.12g}%"


def window_listing(problem: Problem, window: Window) -> Listing:
    """Tabulate a window's ranges, its set point and what binds at each edge."""
    ranges, setting, rows = dict(window.ranges or {}), window.option.setting if window.option else {}, []
    for name in (name for name in problem.knob_names if name in ranges):
        edges = [edge for edge in window.edges if edge.knob == name]
        rows.append([name, _range_text(ranges[name]), _text(setting[name]), _edges_text(edges)])
    contexts = f", in each of {len(window.contexts)} contexts" * (len(window.contexts) > 1)
    notes = [f"Anywhere in it{contexts}, one run's chance is {chance_text(window.chance)} or more."]
    if alone := [name for name in problem.knob_names if name not in ranges]:
        notes.append(f"It leaves {joined(alone)} alone.")
    return Listing("Operating window", ["Knob", "Window", "Set point", "What binds"], rows, notes)


def window_views(study: Study, window: Window) -> list[RenderableType]:
    problem, (first, *others) = study.problem, window.contexts
    shared = {name: value for name, value in first.items() if all(each.get(name) == value for each in others)}
    context = f" Context: {context_text(dict(sorted(shared.items())))}." * bool(shared)
    views: list[RenderableType] = [
        f"One run must have {specification_text(problem, window)}. {rows_text(study)}{context}"
    ]
    if window.ranges is not None:
        return [*views, window_listing(problem, window), Group(*_set_point(study, window))]
    advice = literal("`cbo suggest --aim window`, with the same flags, chooses runs that could open one.")
    return [*views, Group(literal(_on_offer(window), "bold red"), *_set_point(study, window), advice)]


def chance_text(chance: float) -> str:
    """Word a chance, rounded down so that it is never overstated."""
    digits = int(chance > 0.99)
    return f"{min(math.floor(chance * 10 ** (2 + digits) + 1e-9) / 10**digits, 99.9):g}%"


def _on_offer(window: Window) -> str:
    if math.isnan(window.chance):
        return "There is no window."
    return f"There is no window. The best chance on offer is {chance_text(window.chance)}."


def _set_point(study: Study, window: Window) -> Iterator[RenderableType]:
    problem, option = study.problem, window.option
    if option is None:
        return
    lead = f"Set point (chance {chance_text(window.set_chance)}):"
    if window.ranges is None:
        lead = f"Nearest (forecast chance {chance_text(window.set_chance)}):"
    yield Series(lead, setting_text(problem, option.setting).split("\n"))
    estimates = {problem.target: option.target} | {
        name: option.outcomes[name] for name in problem.outputs[1:]
    }
    figures = [f"{name} {inline_estimate(estimate)}" for name, estimate in estimates.items()]
    figures.insert(1, f"one run {interval_text(option.single_run)}")
    where = f" for {context_text(study.context)}" * (len(window.contexts) > 1)
    yield Series(f"  Expected{where}", figures + [f"success {option.success:.0%}"] * bool(study.rows.failed))


def _edges_text(edges: list[Edge]) -> str:
    """Word what binds at a knob's edges, a line for each cause."""
    places = defaultdict(list)
    for edge in edges:
        cause = (
            "no data" if (edge.side, edge.cause) == ("label", "data") else _CAUSES.get(edge.cause, edge.name)
        )
        places[cause].append(edge.value if edge.side == "label" else edge.side)
    labelled = any(edge.side == "label" for edge in edges)
    lines = [
        f"{f'without {joined(own)}' if labelled else 'both ends' if own[1:] else own[0]}: {cause}"
        for cause, own in places.items()
    ]
    return "\n".join(lines) or "nothing"


def _range_text(values: tuple[Value, ...]) -> str:
    return (", " if isinstance(values[0], str) else " to ").join(dict.fromkeys(map(_text, values)))


def _text(value: Value) -> str:
    return value if isinstance(value, str) else f"{value:.12g}"
