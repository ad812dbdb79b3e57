"""The sections that show forecasts over the knobs: pairs, single knobs, and where runs fail."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, islice

import numpy as np

from cbo_cli.campaigns.answers import has_forecast
from cbo_cli.campaigns.explanations import ranked
from cbo_cli.campaigns.wording import setting_text
from cbo_cli.contexts import context_text
from cbo_cli.report import charts, maps
from cbo_cli.report.markup import (
    Element,
    alert_box,
    by_knob,
    folded,
    folded_table,
    note,
    panel,
    panels,
    section,
    tag,
)
from cbo_cli.report.slices import MOST_LABELS, Slice, Slicer
from cbo_cli.terminal.listing import SETTINGS, Listing
from core.analysis.records import Explanation
from core.campaign.advice import Option

_MOST_MAPS, _PAIRED_KNOBS = 3, 5
_OPEN_CURVES = 6  # for the target, and half as many for each other output
_MOST_FAILURES = 200
_NOTABLE_RISK = 0.1


def marks_of(slicer: Slicer, best: Option, suggestions: Sequence[Option]) -> maps.Marks:
    """Collect the measured, failed, suggested and recommended settings, to be marked on the maps."""
    adopted = [best.setting] * has_forecast(best)
    settings = (slicer.study.history.failed, [option.setting for option in suggestions], adopted)
    return maps.Marks(slicer.measured, *map(slicer.space.encoding.encoded, settings))


def _strongest_pairs(slicer: Slicer, explanation: Explanation) -> list[Slice]:
    """Slice along the clear interactions and pairs of clear effects, or else along the likeliest pair."""
    effects = ranked(slicer.study.problem, explanation.effects)
    clear = {name for name, effect in effects.items() if effect.interval[0] > 0}
    names = sorted(effects, key=lambda name: name not in clear)[:_PAIRED_KNOBS]
    largest = sorted(combinations(names, 2), key=lambda pair: sum(map(names.index, pair)))
    strong = [each.knobs for each in explanation.interactions if each.clear]
    strong += [pair for pair in largest if clear.issuperset(pair)]
    return surfaces(slicer, strong, _MOST_MAPS) or surfaces(slicer, largest, 1)


def surfaces(slicer: Slicer, wanted: Iterable[tuple[str, str]], most: int) -> list[Slice]:
    """Slice along the first `most` of the `wanted` pairs whose knobs can be varied independently."""
    distinct = {frozenset(pair): pair for pair in wanted}.values()
    return list(islice(filter(None, (slicer.surface(*pair) for pair in distinct)), most))


def pairs(
    slicer: Slicer, explanation: Explanation, chosen: Sequence[Slice], marks: maps.Marks, alert: str
) -> Element | None:
    """Build the section with maps of the `chosen` pairs of knobs, or else of the strongest, if any."""
    problem = slicer.study.problem
    if not (cuts := chosen or _strongest_pairs(slicer, explanation)):
        return None
    clear = any(each.interval[0] > 0 for each in explanation.effects.values())
    if not (clear or any(each.interval[0] > 0 for each in explanation.interactions)):
        alert = alert or "No knob has a clear effect, so take this picture as a guess."
    levels = maps.shared_levels(cuts)
    figures = [
        panel(
            pair_text(cut),
            maps.surface(cut, problem.goals[0], levels, marks),
            f"Expected {problem.target} over {pair_text(cut)}",
            shortened(slicer, cut),
        )
        for cut in cuts
    ]
    explained = note(
        f"The expected {problem.target} when two knobs are set and {the_rest(slicer)}",
        "Brighter is better. The colours fade where no row is near or the forecast is very uncertain.",
    )
    return section(
        "Pairs of knobs" if chosen else "The strongest pairs", alert_box(alert), explained, panels(figures)
    )


def curves(slicer: Slicer, explanation: Explanation, alert: str) -> Element:
    """Build the section with the response of the target, and of every other output, to each knob."""
    problem = slicer.study.problem
    names = sorted(ranked(problem, explanation.effects), key=lambda name: name not in slicer.best)
    parts = [*_curves_of(slicer, problem.target, names, _OPEN_CURVES)]
    for output in problem.outputs[1:]:
        effects = explanation.outcomes[output]
        if not any(math.isnan(effect.size) for effect in effects.values()):
            names = list(ranked(problem, effects))
            parts += [
                tag("h3", f"Response of {output}"),
                *_curves_of(slicer, output, names, _OPEN_CURVES // 2),
            ]
    explained = note(
        f"The expected {problem.target} when one knob is set and {the_rest(slicer)}",
        "Dots are rows of the log, whatever else was set in them, so they need not lie in the band.",
        slicer.omitted,
    )
    return section("Response curves", alert_box(alert), explained, *parts)


def _curves_of(slicer: Slicer, output: str, names: Sequence[str], shown: int) -> Iterator[Element]:
    """Return the curves along the first `shown` knobs, and as many again folded away."""
    problem = slicer.study.modelled_problem
    figures = [
        panel(
            name,
            charts.response(
                problem, slicer.plotted, slicer.curve(name, output), slicer.best.get(name), slicer.limits
            ),
            f"Response of {output} to {name}",
        )
        for name in names[: 2 * shown]
    ]
    return knob_panels(figures, len(names), shown)


def knob_panels(figures: Sequence[Element], knobs: int, shown: int) -> Iterator[Element]:
    """Lay out a figure for each of the first of so many `knobs`, folding away all but `shown` of them."""
    if len(figures) < knobs:
        yield note(f"Drawn: the {len(figures)} knobs that matter most of {knobs}.")
    yield panels(figures[:shown])
    if rest := figures[shown:]:
        yield folded(f"More knobs ({len(rest)})", panels(rest))


def failure_region(slicer: Slicer, marks: maps.Marks) -> Element | None:
    """Build the section on where runs fail, if any has."""
    problem, failed = slicer.study.problem, slicer.study.history.failed
    if not failed:
        return None
    blame = _blame(slicer, marks)
    count = f"{len(failed):,} run{'s' * (len(failed) > 1)} failed."
    if not len(slicer.measured):
        words = f"{count} None has worked yet, so nothing shows which knob is to blame."
    elif culprits := [name for name, share in blame.items() if share >= _NOTABLE_RISK]:
        words = f"{count} The chance of failing depends most on {' and '.join(culprits[:2])}."
    else:
        words = f"{count} No knob is seen to explain it."
    contexts, shown = slicer.study.history.failed_contexts, range(len(failed))[-_MOST_FAILURES:]
    headers = (SETTINGS, *["Context"] * bool(contexts))
    cells = ((setting_text(problem, failed[at]), context_text(contexts.get(at, {}))) for at in shown)
    rows = [row[: len(headers)] for row in cells]
    title = "The failed runs" if len(rows) == len(failed) else f"The last {len(rows)} failed runs"
    return section(
        "Where runs fail",
        tag("p", words),
        note(f"In the plots {the_rest(slicer)}") if len(slicer.measured) else None,
        panels(_failure_plots(slicer, list(blame), marks)),
        folded_table(by_knob(Listing(title, headers, rows), problem.knob_names)),
    )


def _blame(slicer: Slicer, marks: maps.Marks) -> dict[str, float]:
    """Rank the knobs that failed runs set by how far each moves the chance of failing.

    That is the larger of the range along the knob, and the gain from moving it in the failed settings to its
    value in the best one.
    """
    study, best, blame = slicer.study, slicer.best, {}
    failed = [
        {name: best[name] for name in study.problem.always_set}
        | {name: value for name, value in setting.items() if name in study.problem.knob_names}
        for setting in study.history.failed[-20:]
    ]
    before = np.array([option.success for option in study.predict(failed)])
    for knob, values in zip(slicer.space.knobs, marks.failed.T, strict=True):
        if not np.isnan(values).all():
            name = knob.name
            mended = [
                {n: value for n, value in setting.items() if n != name}
                | ({name: best[name]} if name in best else {})
                for setting in failed
            ]
            relief = np.mean([option.success for option in study.predict(mended)] - before)
            blame[name] = float(np.nan_to_num(max(relief, np.ptp(slicer.curve(name).success))))
    return dict(sorted(blame.items(), key=lambda item: -item[1]))


def _failure_plots(slicer: Slicer, names: list[str], marks: maps.Marks) -> Iterator[Element]:
    cuts = surfaces(slicer, combinations(names[:3], 2), 1)
    for cut in cuts:
        description = f"The chance of failing over {pair_text(cut)}"
        yield panel(pair_text(cut), maps.failures(cut, marks), description, shortened(slicer, cut))
    for name in names[: 2 - len(cuts)]:
        figure = charts.failures(slicer.curve(name), marks.measured, marks.failed, marks.adopted)
        yield panel(name, figure, f"The chance of failing along {name}")


def the_rest(slicer: Slicer) -> str:
    """Finish a sentence on how the knobs that a plot does not vary are held."""
    problem = slicer.study.problem
    held = "at the values to adopt" if problem.designed else "left alone"
    held = held if slicer.window is None else f"at the {slicer.through}"
    return " ".join(
        [
            f"the other knobs are {held}.",
            *["The rest of a mixture makes up its total."] * bool(problem.mixtures),
            *["Each place shows the candidate there that is most like the setting to adopt."]
            * (problem.candidates is not None),
        ]
    )


def pair_text(cut: Slice) -> str:
    return " and ".join(ruler.knob.name for ruler in cut.rulers)


def shortened(slicer: Slicer, cut: Slice) -> str:
    """Return a note if a map shows only some of a knob's labels."""
    names = [r.knob.name for r in cut.rulers if 0 < len(r.labels) < len(slicer.curve(r.knob.name).options)]
    return f"Drawn: the {MOST_LABELS} most promising labels of {' and of '.join(names)}." if names else ""
