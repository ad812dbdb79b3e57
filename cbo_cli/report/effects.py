"""The knobs ranked by their effects, as bars that a narrow screen can rearrange."""

import math
from collections.abc import Iterator, Mapping, Sequence

from cbo_cli.campaigns.explanations import interactions_listings, ranked
from cbo_cli.campaigns.wording import estimate_text
from cbo_cli.report.markup import Element, bullets, folded, note, section, tag
from cbo_cli.report.tables import table
from core.campaign.advice import Estimate
from core.explanation.records import Effect, Explanation
from core.problem import Problem

_MOST_SHOWN = 10


def what_matters(problem: Problem, explanation: Explanation, cautions: Sequence[str]) -> Element:
    others = [
        part
        for name, effects in sorted(explanation.outcomes.items())
        if not any(math.isnan(effect.size) for effect in effects.values())
        for part in (tag("h3", f"Effects on {name}"), *_bars(ranked(problem, effects)))
    ]
    return section(
        "What matters",
        note(
            f"Each knob's total effect: how far it moves the expected {problem.target} over its range,",
            "with a 90% interval. A grey bar cannot be told from no effect.",
        ),
        *_bars(ranked(problem, explanation.effects)),
        *(
            part
            for each in interactions_listings(problem, explanation)
            for part in (tag("h3", each.title), table(each))
        ),
        *others,
        bullets("cautions", cautions),
    )


def _bars(effects: Mapping[str, Effect]) -> Iterator[Element | None]:
    names, longest = list(effects), max(effect.interval[1] for effect in effects.values()) or 1
    rows = [_bar(name, effects[name], longest) for name in names]
    shown, rest = rows[:_MOST_SHOWN], rows[_MOST_SHOWN:]
    yield tag("div.effects", *shown)
    if rest:
        yield folded(f"The other knobs ({len(rest)})", tag("div.effects", *rest))
    clear = [effects[name].summary for name in names if effects[name].interval[0] > 0]
    yield bullets("summaries", clear[:_MOST_SHOWN])


def _bar(name: str, effect: Effect, longest: float) -> Element:
    low, size, high = (100 * x / longest for x in (effect.interval[0], effect.size, effect.interval[1]))
    track = tag(
        "span.track",
        tag("span.bar", style=f"width: {size:.1f}%"),
        tag("span.whisker", style=f"left: {low:.1f}%; width: {high - low:.1f}%"),
    )
    kind = "div.clear" if effect.interval[0] > 0 else "div.unclear"
    return tag(kind, tag("span.name", name), track, tag("span.size", _size(effect)))


def _size(effect: Effect) -> str:
    size = effect.size if effect.size > 1e-3 * effect.interval[1] else 0.0
    return estimate_text(Estimate(size, effect.interval)).replace("\n", " ")
