"""Puts the report together as one HTML file that loads nothing and runs nothing."""

import base64
import io
import warnings
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from cbo_cli.campaigns.answers import causes_listing, headline
from cbo_cli.campaigns.wording import goals_text
from cbo_cli.report import charts, graph
from cbo_cli.report.sweeps import sweep
from cbo_cli.storage.files import write_atomically
from cbo_cli.storage.plot_style import MATPLOTLIB
from cbo_cli.study import Study
from cbo_cli.terminal.listing import Listing
from core.campaign.advice import Option

_MOST_CURVES = 12

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1f23; background: white; max-width: 66rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.6rem } h2 { font-size: 1.15rem; margin: 2rem 0 .4rem }
table { border-collapse: collapse; display: block; overflow-x: auto }
th, td { text-align: left; vertical-align: top; padding: .35rem 1.2rem .35rem 0; max-width: 24rem;
         border-bottom: 1px solid #dde0e4; white-space: pre-line }
img { max-width: 100% } figure { margin: 0 } figcaption { font-weight: 600 }
.curves { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr));
          gap: 1.5rem }
.warnings { background: #fff6e5; border-left: 4px solid #d95f02; padding: .6rem 1rem .6rem 2rem;
            margin-top: 2rem }
</style>"""


def write_report(
    path: Path, study: Study, best: Option, advice: Sequence[Listing], *appendix: Listing
) -> None:
    """Write `advice`, the warnings, the likely causes and graph, the response curves and the progress."""
    title = escape((goals := goals_text(study.problem))[0].upper() + goals[1:])
    with matplotlib.rc_context(MATPLOTLIB), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # The browser's fonts draw the text.
        parts = [
            _HEAD,
            f"<title>{title}</title>\n<h1>{title}</h1>\n<p>{escape(headline(study))}</p>",
            *map(_section, advice),
            _warnings(study.warnings),
            _section(causes_listing(study)),
            *_graph(study),
            *_curves(study, best),
            *_progress(study),
            *map(_section, appendix),
            "</html>\n",
        ]
    write_atomically(path, "\n".join(parts).encode())


def _warnings(messages: Sequence[str]) -> str:
    items = "".join(f"<li>{escape(message)}</li>" for message in messages)
    return f'<ul class="warnings">{items}</ul>' if items else ""


def _section(listing: Listing) -> str:
    notes = "".join(f"<p>{escape(note)}</p>" for note in listing.notes)
    return f"<h2>{escape(listing.title)}</h2>\n{_table(listing)}\n{notes}"


def _table(listing: Listing) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return "\n".join(
        ["<table>", row("th", listing.headers), *(row("td", r) for r in listing.rows), "</table>"]
    )


def _graph(study: Study) -> Iterator[str]:
    names = study.history.names
    edges = graph.likely_edges(study.edges())
    nodes = graph.nearest(study.problem, names, edges)
    part = (
        f" Drawn: the {len(nodes)} of {len(names)} variables nearest the target."
        if len(nodes) < len(names)
        else ""
    )
    yield "<h2>Likely graph</h2>"
    yield (
        "<p>Knobs are blue; the target and the arrows into it are orange. "
        "A solid arrow is more likely than not; "
        f"a dashed one has a probability of at least {graph.LIKELY}.{part}</p>"
    )
    yield _image(graph.draw(study.problem, nodes, edges), "The likely causal graph")
    rows = [(cause, effect, f"{chance:.2f}") for (cause, effect), chance in edges.items()]
    listing = Listing(f"Likely edges ({len(rows)})", ("Cause", "Effect", "Probability"), rows)
    yield f"<details><summary>{listing.title}</summary>{_table(listing)}</details>"


def _curves(study: Study, best: Option) -> Iterator[str]:
    problem, parents = study.modelled_problem, study.parents()
    knobs = sorted(problem.knobs, key=lambda k: (k.name not in best.setting, -round(parents[k.name], 2)))
    others = "at the values to adopt" if problem.designed else "left alone"
    mixtures = " The rest of a mixture makes up its total." if problem.mixtures else ""
    part = f" Drawn: the {_MOST_CURVES} likeliest to matter of {len(knobs)}." if knobs[_MOST_CURVES:] else ""
    yield "<h2>Response curves</h2>"
    if np.isnan(best.target.mean):
        yield f"<p>There are none until {escape(problem.target)} has been measured.</p>"
        return
    yield (
        f"<p>The expected {escape(problem.target)} when one knob is set and the others are {others}."
        f"{mixtures} Dots are rows of the log, whatever else was set in them, so they need not lie in the "
        f"band.{part}</p>"
    )
    yield '<div class="curves">'
    for knob in knobs[:_MOST_CURVES]:
        curve = study.predict(sweep(problem, best.setting, knob))
        figure = charts.response(problem, study.history, knob, curve, best.setting.get(knob.name))
        image = _image(figure, f"Response of {problem.target} to {knob.name}")
        yield f"<figure><figcaption>{escape(knob.name)}</figcaption>{image}</figure>"
    yield "</div>"


def _progress(study: Study) -> Iterator[str]:
    history, target = study.history, study.problem.target
    yield "<h2>Progress</h2>"
    if np.isnan(history.values[:, history.names.index(target)]).all():
        yield f"<p>{escape(target)} has not been measured yet.</p>"
    else:
        yield _image(charts.progress(study.problem, history), f"{target} by row of the log")


def _image(figure: Figure, description: str) -> str:
    """Each plot is an image of its own, so that ids and styles of two SVG files cannot clash."""
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    data = base64.b64encode(svg.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{data}">'
