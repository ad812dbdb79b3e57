"""The sections that a person pipettes from: the list of runs, and the plate with a map for each knob.

The maps are tables, so that their text can be searched and printed at any size.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.colors import to_hex
from rich.cells import cell_len

from cbo_cli.campaigns.run_sheet import LEFT_ALONE, REFERENCE, RunSheet
from cbo_cli.campaigns.wording import value_text
from cbo_cli.report.markup import Element, folded, note, scroll_hint, section, table, tag
from core.campaign.advice import Option
from core.campaign.plate import PlateFormat
from core.messages import findings
from core.problem import Knob, Problem, Value
from core.space.encoding import on_scale

_OPEN_MAPS = 8
_CHARACTERS_ACROSS = 48  # Labels that would make a map wider are numbered instead.
_EMS_A_CHARACTER = 0.62
_SMALLEST_TYPE, _TABLE_TYPE = 9, 14  # pixels on a phone, as in the style sheet
_LABEL_COLOURS = (*matplotlib.colormaps["Set3"](range(12)), *matplotlib.colormaps["Pastel1"](range(8)))
_REFERENCE_COLOUR, _RUN_COLOUR = "#fdd9b5", "#dcebf7"


class Cell(NamedTuple):
    text: str
    colour: str


def run_list(sheet: RunSheet) -> Element:
    """Build the section with a line for each run. On a phone it scrolls sideways beside its first column."""
    listing = sheet.listing
    characters = sum(
        1 + max(map(cell_len, column)) for column in zip(listing.headers, *listing.rows, strict=True)
    )
    return section(
        sheet.title,
        _shared(sheet),
        scroll_hint(_TABLE_TYPE * _EMS_A_CHARACTER * characters),
        tag("div.runs", table(listing)),
        *(tag("p", text) for text in findings(sheet.notes)),
    )


def plate_maps(problem: Problem, plate: PlateFormat, options: Sequence[Option], sheet: RunSheet) -> Element:
    """Build the section that shows which run is in each well, and each knob's value there."""
    runs = {
        str(each.well): Cell(REFERENCE, _REFERENCE_COLOUR)
        if each.replicate
        else Cell(str(each.number), _RUN_COLOUR)
        for each in options
    }
    varied = [knob for knob in problem.knobs if len({each.setting.get(knob.name) for each in options}) > 1]
    maps = [_map("Runs, by number", plate, runs), *(_knob_map(problem, k, plate, options) for k in varied)]
    shown, rest = maps[:_OPEN_MAPS], maps[_OPEN_MAPS:]
    explained = note(
        f"{len(options)} of {plate.size} wells are used.",
        f"A well marked {REFERENCE} repeats the reference setting." * any(each.replicate for each in options),
        f"Leave a knob alone where it has {LEFT_ALONE}."
        * any(knob.name not in each.setting for knob in varied for each in options),
    )
    more = folded(f"More knobs ({len(rest)})", tag("div.plates", *rest)) if rest else None
    return section("Plate map", explained, _shared(sheet), tag("div.plates", *shown), more)


def _shared(sheet: RunSheet) -> Element | None:
    return tag("p", tag("strong", "In every run: "), f"{', '.join(sheet.shared)}.") if sheet.shared else None


def _knob_map(problem: Problem, knob: Knob, plate: PlateFormat, options: Sequence[Option]) -> Element:
    values = {str(each.well): each.setting.get(knob.name) for each in options}
    used = [value for value in dict.fromkeys(values.values()) if value is not None]
    legend = None
    if knob.categorical:
        labels = [choice for choice in knob.choices if choice in used]
        numbered = plate.columns * (1 + max(len(str(label)) for label in labels)) > _CHARACTERS_ACROSS
        cells = {
            label: Cell(str(at + 1 if numbered else label), to_hex(_LABEL_COLOURS[at % len(_LABEL_COLOURS)]))
            for at, label in enumerate(labels)
        }
        if numbered:
            keys = (tag("li", _filled("span", cell), str(label)) for label, cell in cells.items())
            legend = tag("ul.keys", *keys)
    else:
        cells = dict(zip(used, _shaded(problem, knob, used), strict=True))
    idle = Cell(LEFT_ALONE, "white")
    wells = {well: idle if value is None else cells[value] for well, value in values.items()}
    return _map(knob.name, plate, wells, legend)


def _shaded(problem: Problem, knob: Knob, values: Sequence[Value]) -> Iterator[Cell]:
    """Yield a cell for each number, darker for a higher one."""
    scaled = on_scale(knob, np.array(values, float))
    shades = matplotlib.colormaps["Blues"](0.08 + 0.45 * (scaled - scaled.min()) / (np.ptp(scaled) or 1))
    for value, shade in zip(values, shades, strict=True):
        yield Cell(value_text(problem, knob.name, value), to_hex(shade))


def _map(title: str, plate: PlateFormat, wells: Mapping[str, Cell], legend: Element | None = None) -> Element:
    rows = []
    for row in range(plate.rows):
        names = [plate.well(row * plate.columns + column) for column in range(plate.columns)]
        cells = (_filled("td", wells[name]) if name in wells else tag("td") for name in names)
        rows.append(tag("tr", tag("th", names[0][0], scope="row"), *cells))
    head = tag("tr", tag("th"), *(tag("th", str(at + 1), scope="col") for at in range(plate.columns)))
    ems = 1.5 + plate.columns * (0.4 + _EMS_A_CHARACTER * max(3, *(cell_len(x.text) for x in wells.values())))
    grid = tag("table.plate", tag("thead", head), tag("tbody", *rows), style=f"--ems: {ems:.1f}")
    return tag(
        "figure", tag("figcaption", title), scroll_hint(_SMALLEST_TYPE * ems), tag("div.scroll", grid), legend
    )


def _filled(kind: str, cell: Cell) -> Element:
    return tag(kind, cell.text, style=f"background: {cell.colour}")
