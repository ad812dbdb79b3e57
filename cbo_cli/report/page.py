"""Puts the report together as one HTML file that loads nothing and runs nothing."""

import copy
import warnings
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path

import matplotlib.style
from lxml.html import tostring

from cbo_cli.campaigns.answers import has_forecast, headline
from cbo_cli.campaigns.wording import goals_text
from cbo_cli.report import effects, evidence, opening, responses
from cbo_cli.report.markup import Element, bullets, folded, note, section, tag
from cbo_cli.report.slices import Slicer
from cbo_cli.report.tables import by_knob, listing_section
from cbo_cli.storage.files import write_atomically
from cbo_cli.storage.plot_style import MATPLOTLIB
from cbo_cli.study import Study
from cbo_cli.terminal.listing import Listing
from core.campaign.advice import Option

_NOTHING_LOADED = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_MOST_OPEN_CHARACTERS = 1000
_UNCHECKED = "The model has not passed its check on this log, so take these pictures as guesses."


def write_report(
    path: Path,
    study: Study,
    best: Option,
    advice: Sequence[Listing],
    *appendix: Listing,
    suggestions: Sequence[Option] = (),
) -> None:
    """Write the answer `best`, how far to trust it, any further `advice`, and the evidence.

    The plots mark the `suggestions`. The study's warnings stay as they were.
    """
    title = (goals := goals_text(study.problem))[0].upper() + goals[1:]
    notices = [warning for warning in study.warnings if warning not in study.cautions]
    advice = [by_knob(listing, study.problem.knob_names) for listing in advice]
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
            tag("header", tag("h1", title), note(headline(study))),
            *_findings(copy.copy(study), best, advice, suggestions),
            *(listing_section(listing, stack=False) for listing in records),
            _notices(notices),
        )
    page = tostring(tag("html", head, body, lang="en"), doctype="<!doctype html>", encoding="utf-8")
    write_atomically(path, page + b"\n")


def _notices(notices: Sequence[str]) -> Element | None:
    if (listed := bullets("notices", notices)) is None:
        return None
    long = sum(map(len, notices)) > _MOST_OPEN_CHARACTERS
    return section("How the log was read", folded(f"Notices ({len(notices)})", listed) if long else listed)


def _findings(
    study: Study, best: Option, advice: Sequence[Listing], suggestions: Sequence[Option]
) -> Iterator[Element | None]:
    cautions, slicer = study.cautions, Slicer(study, best.setting)
    marks = responses.marks_of(slicer, suggestions)
    if not has_forecast(best):
        yield tag("div.opening", opening.answer(study, best))
        yield opening.caution_box(cautions)
        yield from map(listing_section, advice)
        yield responses.failure_region(slicer, marks)
        return

    def further(messages: Sequence[str]) -> list[str]:
        return [message for message in messages if message not in cautions]

    validation, explanation = study.validate_model(), study.explain()
    alert = "" if validation.passed else _UNCHECKED
    cautions += further(validation.warnings)
    yield tag(
        "div.opening", opening.answer(study, best), opening.trust(validation, explanation.outlook, cautions)
    )
    yield opening.caution_box(cautions)
    yield from map(listing_section, advice)
    yield evidence.pareto_front(slicer, best, suggestions)
    yield effects.what_matters(study.problem, explanation, further(explanation.warnings))
    yield responses.pairs(slicer, explanation, marks, alert)
    yield responses.curves(slicer, explanation, alert)
    yield responses.failure_region(slicer, marks)
    yield evidence.model_check(slicer, validation)
    yield evidence.causes(study)
