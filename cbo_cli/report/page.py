"""Put the report together as one HTML file that loads nothing and runs nothing.

The page opens with the answer and how far to trust it. The evidence follows.
"""

import copy
import math
import warnings
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path

import matplotlib.style
from lxml.html import tostring

from cbo_cli.campaigns.answers import (
    has_forecast,
    headline,
    margins_text,
    record_text,
    rows_text,
    suggestions_listing,
)
from cbo_cli.campaigns.windows import chance_text, specification_text, window_listing
from cbo_cli.campaigns.wording import (
    baseline_text,
    estimate_text,
    goals_text,
    in_knob_order,
    interval_text,
    setting_text,
    value_text,
    zeros_of,
)
from cbo_cli.contexts import context_text
from cbo_cli.report import evidence, responses, runs, windows
from cbo_cli.report.markup import (
    Element,
    bullets,
    by_knob,
    folded,
    listing_section,
    note,
    section,
    table,
    tag,
)
from cbo_cli.report.slices import Slice, Slicer
from cbo_cli.storage.files import write_atomically
from cbo_cli.storage.plots import MATPLOTLIB
from cbo_cli.study import Study
from cbo_cli.terminal.listing import Listing
from cbo_cli.terminal.output import number
from core.advice.reasons import percent
from core.analysis.records import Outlook
from core.campaign.advice import Estimate, Option
from core.campaign.plate import PlateFormat
from core.messages import findings
from core.problem import Limit
from core.window.records import Window
from validation.model_checks import ModelValidation

_NOTHING_LOADED = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_MOST_OPEN_CHARACTERS = 1000  # of the notices, before they are folded away
_MOST_CONTEXTS = 8  # that are named
_UNCHECKED = "The model has not passed its check on this log, so take these pictures as guesses."


def write_report(
    path: Path,
    study: Study,
    best: Option,
    *appendix: Listing,
    suggestions: Sequence[Option] = (),
    plate: PlateFormat | None = None,
    contours: Sequence[tuple[str, str]] = (),
    window: Window | None = None,
) -> list[str]:
    """Write the answer `best`, how far to trust it, any `suggestions` and their `plate`, and the evidence.

    With a `window`, that is the answer, and the plots go through its set point instead.
    Returns a warning for each pair of `contours` that cannot be mapped. The study's own stay as they were.
    """
    best = window.option if window and window.option else best
    slicer = Slicer(copy.copy(study), best.setting, window)
    cuts = {pair: slicer.surface(*pair, ordered=True) for pair in contours if has_forecast(best)}
    unmapped = [
        f"There is no map of {first} and {second}, since they cannot be varied independently."
        for (first, second), cut in cuts.items()
        if cut is None
    ]
    title = (goals := goals_text(study.problem))[0].upper() + goals[1:]
    title = title if window is None else f"Operating window for {study.problem.target}"
    notices = findings(warning for warning in study.warnings if warning not in study.cautions)
    advice = list(_advice(study, suggestions, plate))
    records = [by_knob(listing, study.problem.knob_names) for listing in appendix if listing.rows]
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_NOTHING_LOADED),
        tag("title", title),
        tag("style", files("cbo_cli.report").joinpath("style.css").read_text("utf-8")),
    )
    with matplotlib.style.context(["default", MATPLOTLIB]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # The browser's fonts draw the text.
        body = tag(
            "body",
            tag("header", tag("h1", title), note(_subtitle(study, window))),
            *_sections(slicer, best, advice, suggestions, list(filter(None, cuts.values()))),
            *(listing_section(listing, stack=False) for listing in records),
            _notices(notices),
        )
    page = tostring(tag("html", head, body, lang="en"), doctype="<!doctype html>", encoding="utf-8")
    write_atomically(path, page + b"\n")
    return unmapped


def _subtitle(study: Study, window: Window | None) -> str:
    if window is None or len(window.contexts) < 2:
        return headline(study)
    contexts = [context_text(dict(sorted(each.items()))) for each in window.contexts]
    named = "; ".join(contexts) if len(contexts) <= _MOST_CONTEXTS else f"{len(contexts)} contexts"
    own = context_text(study.context)
    return f"{rows_text(study)} Chances hold for each of: {named}. Expected values are for {own}."


def _advice(study: Study, suggestions: Sequence[Option], plate: PlateFormat | None) -> Iterator[Element]:
    if not suggestions:
        return
    if isinstance(listing := suggestions_listing(study, suggestions), Listing):
        yield listing_section(by_knob(listing, study.problem.knob_names))
        return
    if plate is not None:
        yield runs.plate_maps(study.problem, plate, suggestions, listing)
    yield runs.run_list(listing)


def _sections(
    slicer: Slicer,
    best: Option,
    advice: Sequence[Element],
    suggestions: Sequence[Option],
    chosen: Sequence[Slice],
) -> Iterator[Element | None]:
    """Yield the sections of the page in order, with None for any that does not apply."""
    study, window, cautions = slicer.study, slicer.window, findings(slicer.study.cautions)
    marks = responses.marks_of(slicer, best, suggestions)
    answer = _answer(study, best) if window is None else _window(study, window)
    if not has_forecast(best):
        yield tag("div.opening", answer)
        yield _caution_box(cautions)
        yield from advice
        yield evidence.likeness(study)
        yield responses.failure_region(slicer, marks)
        return

    def further(messages: Sequence[str]) -> list[str]:
        return [message for message in findings(messages) if message not in cautions]

    validation, explanation = study.validate_model(), study.explain()
    alert = "" if validation.passed else _UNCHECKED
    cautions += further(validation.warnings)
    yield tag("div.opening", answer, _trust(validation, None if window else explanation.outlook, cautions))
    yield _caution_box(cautions)
    if window and window.option:
        yield windows.chance_plots(slicer, window, chosen, marks, alert)
    yield from advice
    yield evidence.pareto_front(slicer, best, suggestions)
    yield evidence.what_matters(study.problem, explanation, further(explanation.warnings))
    yield evidence.likeness(study)
    yield responses.pairs(slicer, explanation, chosen, marks, alert)
    yield responses.curves(slicer, explanation, alert)
    yield responses.failure_region(slicer, marks)
    yield evidence.model_check(slicer, validation)
    yield evidence.causes(study)


def _answer(study: Study, best: Option) -> Element:
    """Build the card with the setting to adopt and its forecasts."""
    problem = study.problem
    if not has_forecast(best):
        words = f"{problem.target} has not been measured yet, so there is nothing to adopt and no forecast."
        return tag("section.card", tag("h2", "No answer yet"), tag("p", words))
    zeros = zeros_of(problem, best.setting)
    pairs = [
        (name, value_text(problem, name, value))
        for name, value in in_knob_order(problem, best.setting).items()
        if name not in zeros
    ] + [(f"the other {len(zeros)} knobs", "0")] * bool(zeros)
    values = [tag("div", tag("dt", name), tag("dd", value)) for name, value in pairs]
    idle = "Leave the other knobs alone." if 0 < len(best.setting) < len(problem.knobs) else ""
    lead, record = record_text(study)
    return tag(
        "section.card",
        tag("h2", "Adopt if you stop now"),
        tag("dl.setting", *values) if values else tag("p.verdict", "Set nothing: leave every knob alone."),
        tag("dl.tiles", *_forecasts(study, best)),
        note(
            best.reason, idle, "Intervals are 90%.", f"One run should give {interval_text(best.single_run)}."
        ),
        *(note(_limit(limit)) for limit in problem.limits),
        *map(note, findings(margins_text(problem))),
        note(f"{lead} {', '.join(record)}.") if lead else None,
    )


def _window(study: Study, window: Window) -> Element:
    """Build the card with the operating window, or with how near the log comes to one."""
    problem, option = study.problem, window.option
    asked = tag("p", f"One run must have {specification_text(problem, window)}.")
    if option is None:
        return tag("section.card.bad", tag("h2", "No operating window"), asked)
    tiles = [
        _tile(
            "Chance at the set point" if window.ranges else "Chance there",
            chance_text(window.set_chance),
            "for one run",
        ),
        *(
            _estimate(f"Expected {name}", option.outcomes.get(name, option.target))
            for name in problem.outputs
        ),
    ]
    forecasts = (
        tag("dl.tiles", *tiles),
        note("Intervals are 90%.", f"One run should give {interval_text(option.single_run)}."),
    )
    if window.ranges is None:
        offer = f"The best chance on offer is {chance_text(window.chance)}."
        nearest = tag("p", f"The nearest setting is {setting_text(problem, option.setting, ', ')}.")
        return tag(
            "section.card.bad",
            tag("h2", "No operating window"),
            asked,
            tag("p.verdict", offer),
            nearest,
            *forecasts,
        )
    listing = window_listing(problem, window)
    holds = tag("p.verdict", " ".join(listing.notes))
    return tag(
        "section.card.window", tag("h2", listing.title), asked, table(listing, stack=True), holds, *forecasts
    )


def _forecasts(study: Study, best: Option) -> Iterator[Element]:
    problem = study.problem
    yield _estimate(f"Expected {problem.target}", best.target)
    for name in problem.outputs[1:]:
        yield _estimate(f"Expected {name}", best.outcomes[name])
    if best.setting:
        yield _estimate(f"Gain over {baseline_text(problem)}", best.gain)
    if study.rows.failed:
        yield _tile("Chance that a run works", percent(best.success), f"{study.rows.failed:,} failed so far")


def _limit(limit: Limit) -> str:
    ends = (("at least", limit.low), ("at most", limit.high))
    wanted = " and ".join(f"{words} {end:.12g}" for words, end in ends if math.isfinite(end))
    return f"Limit: {limit.name} must be {wanted}."


def _estimate(name: str, estimate: Estimate) -> Element:
    mean, _, ends = estimate_text(estimate).partition("\n")
    return _tile(name, mean, ends or "never measured")


def _tile(name: str, value: str, remark: str) -> Element:
    return tag("div", tag("dt", name), tag("dd", value), tag("dd", remark))


def _trust(validation: ModelValidation, outlook: Outlook | None, cautions: Sequence[str]) -> Element:
    """Build the card on how far to trust the answer. It is green if the model passed with no caution."""
    if not validation.passed:
        tone, grade = "bad", "The model has not passed its check"
    elif cautions:
        tone, grade = (
            "doubtful",
            f"The model passed its check, but see the caution{'s' * (len(cautions) > 1)}",
        )
    else:
        tone, grade = "good", "The model passed its check"
    scores = validation.scores
    tiles = [
        _tile(name, form(value), remark)
        for name, value, form, remark in (
            ("R² on unseen rows", scores.r2, "{:z.2f}".format, "1 is perfect"),
            ("Intervals hold", scores.coverage, "{:.0%}".format, "90% is right"),
            ("Noise of one run", scores.noise, lambda x: number(x, 2), "standard deviation"),
        )
        if math.isfinite(value)
    ]
    return tag(
        f"section.card.{tone}",
        tag("h2", "How far to trust it"),
        tag("p.verdict", grade),
        tag("p", validation.verdict),
        tag("dl.tiles", *tiles) if tiles else None,
        *([tag("h3", "Is it time to stop?"), tag("p", _stop(validation, outlook))] if outlook else []),
    )


def _stop(validation: ModelValidation, outlook: Outlook) -> str:
    if outlook.stop and not validation.passed:
        return f"Only if you believe a model that has not passed its check. It says: {outlook.reason}"
    return f"{'Yes' if outlook.stop else 'Not yet'}. {outlook.reason}"


def _caution_box(cautions: Sequence[str]) -> Element | None:
    return tag("section.warning", tag("h2", "Cautions"), bullets("plain", cautions)) if cautions else None


def _notices(notices: Sequence[str]) -> Element | None:
    if (listed := bullets("notices", notices)) is None:
        return None
    long = sum(map(len, notices)) > _MOST_OPEN_CHARACTERS
    return section("How the log was read", folded(f"Notices ({len(notices)})", listed) if long else listed)
