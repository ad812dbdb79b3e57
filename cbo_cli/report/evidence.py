"""The report's sections on the knobs' effects, the Pareto front, the check of the model, and the graph."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, islice

from cbo_cli.campaigns.answers import LIKELY_HIDDEN, causes_listing, front_listing, likeness_listings
from cbo_cli.campaigns.explanations import (
    comparison_listings,
    descriptors_listings,
    interactions_listings,
    ranked,
)
from cbo_cli.campaigns.held_out import validation_listings
from cbo_cli.campaigns.wording import inline_estimate
from cbo_cli.report import charts, graph
from cbo_cli.report.markup import (
    Element,
    bullets,
    by_knob,
    folded,
    folded_table,
    note,
    panel,
    panels,
    section,
    table,
    tag,
    titled_table,
    wide_image,
)
from cbo_cli.report.slices import Slicer
from cbo_cli.study import Study
from cbo_cli.terminal.listing import Listing
from core.analysis.forecast_scores import Scores
from core.analysis.records import Effect, Explanation
from core.campaign.advice import Estimate, Option
from core.problem import Problem
from validation.model_checks import ModelValidation

_MOST_SHOWN = 10  # effects, before the rest are folded away

_MOST_FRONTS = 6  # pairs of objectives that are plotted
_MOST_WITH_UNLINKED = 10  # variables in a graph that also draws those without an edge


def what_matters(problem: Problem, explanation: Explanation, cautions: Sequence[str]) -> Element:
    """Build the section that ranks the knobs by their effects, in HTML bars that fit a narrow screen."""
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
            for listings in (comparison_listings, interactions_listings, descriptors_listings)
            for each in listings(problem, explanation)
            for part in titled_table(each)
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
    return inline_estimate(Estimate(size, effect.interval))


def likeness(study: Study) -> Element | None:
    """Build the section on how alike the other campaigns have proved, if there are any."""
    if not (listings := likeness_listings(study)):
        return None
    explained = note(
        "Each correlation is between the knobs' effects there and here. The forecasts borrow from a campaign",
        "as far as it has proved alike. The plots show only this log's rows.",
    )
    return section("Other campaigns", explained, *(table(each, stack=True) for each in listings))


def pareto_front(slicer: Slicer, best: Option, suggestions: Sequence[Option]) -> Element | None:
    """Build the section on the Pareto front, if there are several objectives."""
    study, problem = slicer.study, slicer.study.problem
    if not problem.objectives:
        return None
    options, listing = study.pareto(), by_knob(front_listing(study), problem.knob_names)
    known = [goal for goal in problem.goals if not math.isnan(best.outcomes[goal.name].mean)]
    figures = [
        panel(
            f"{goals[0].name} and {goals[1].name}",
            charts.front(problem, slicer.plotted, goals, options, best, suggestions),
            f"The Pareto front of {goals[0].name} and {goals[1].name}",
        )
        for goals in islice(combinations(known, 2), _MOST_FRONTS)
    ]
    explained = note(
        *(listing.notes if len(options) > 1 else ["One setting is expected to be best in every objective."]),
        "Intervals are 90%. The front is of expected values, so a lucky run can lie beyond it.",
        slicer.omitted,
    )
    plots = figures[0] if len(figures) == 1 else panels(figures)
    return section("Pareto front", explained, tag("div.beside", plots, table(listing, stack=True)))


def model_check(slicer: Slicer, validation: ModelValidation) -> Element:
    """Build the section with each output's held-out forecasts, and the log's progress."""
    problem, scores = slicer.study.problem, validation.cross_validation.scores
    figures = [_predicted(name, scores[name]) for name in problem.outputs if scores[name].rows]
    if len(slicer.measured):
        progress = charts.progress(problem, slicer.plotted)
        figures.append(panel("Progress", progress, f"{problem.target} by row of the log", slicer.omitted))
    listings = list(validation_listings(slicer.study, validation))
    explained = note(
        "Each row is forecast, with its 90% interval, by a model that has not seen it. A perfect forecast "
        "lies on the diagonal."
        if listings
        else "There are too few rows to hold any out and forecast them."
    )
    checks = [("passed" if check.passed else "FAILED", check.detail) for check in validation.checks]
    return section(
        "Predicted against measured, and progress",
        explained,
        panels(figures),
        *map(folded_table, (Listing("The checks", ("Result", "Detail"), checks), *listings)),
    )


def _predicted(name: str, scores: Scores) -> Element:
    binary = {row.measured for row in scores.rows} == {0, 1}
    figure = (charts.rates if binary else charts.predicted)(name, scores.rows)
    outliers = sum(row.discounted for row in scores.rows)
    counted = len(scores.rows) - outliers
    return panel(
        name,
        figure,
        f"Predicted against measured {name}",
        f"R² is {scores.r2:z.2f}, and {scores.coverage:.0%} of {counted:,} rows lie inside."
        * math.isfinite(scores.r2),
        f"Left out as outliers: {outliers}." * bool(outliers),
    )


def causes(study: Study) -> Element:
    """Build the section with the likely causal graph and the direct causes of the target."""
    problem, names = study.problem, study.history.names
    edges = graph.likely_edges(study.edges())
    hidden = graph.likely_edges(study.hidden_causes(), LIKELY_HIDDEN)
    linked = {problem.target, *(name for edge in (*edges, *hidden) for name in edge)}
    drawn = [name for name in names if name in linked or len(names) <= _MOST_WITH_UNLINKED]
    nodes = [name for name in graph.nearest(problem, tuple(drawn), edges) if name in drawn]
    explained = note(
        "Causes stand above their effects. Knobs are blue; the target and the arrows into it are orange.",
        f"A solid arrow is more likely than not, and a dotted one has a chance of {graph.LIKELY} or more.",
        "An arrow with two heads may run either way." * any(edge[::-1] in edges for edge in edges),
        "A dashed purple arc joins two variables that likely share a hidden cause." * bool(hidden),
        f"Drawn: the {len(nodes)} of {len(drawn)} linked variables nearest the target."
        * (len(nodes) < len(drawn)),
    )
    rows = [(cause, effect, f"{chance:.2f}") for (cause, effect), chance in edges.items()]
    shared = [(*pair, f"{chance:.2f}") for pair, chance in hidden.items()]
    direct, unlinked = causes_listing(study), [name for name in names if name not in drawn]
    if len({row[-1] for row in direct.rows} - {""}) == 1:  # All are of one kind, and a phone needs the room.
        direct = direct._replace(headers=direct.headers[:-1], rows=[row[:-1] for row in direct.rows])
    picture = wide_image(graph.draw(problem, nodes, edges, hidden), "The likely causal graph")
    return section(
        "Likely graph",
        explained,
        tag("div.beside", picture, tag("div", tag("h3", direct.title), table(direct))),
        folded_table(Listing(f"Likely edges ({len(rows)})", ("Cause", "Effect", "Probability"), rows)),
        folded_table(
            Listing(f"Likely hidden causes ({len(shared)})", ("Of", "And of", "Probability"), shared)
        )
        if shared
        else None,
        folded(f"Variables with no likely edge ({len(unlinked)})", bullets("notices", unlinked))
        if unlinked
        else None,
    )
