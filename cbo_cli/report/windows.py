"""The section that draws the chance of meeting a specification, with the operating window on it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from cbo_cli.report import charts, maps, responses
from cbo_cli.report.markup import Element, alert_box, note, panel, panels, section
from cbo_cli.report.slices import Slice, Slicer
from cbo_cli.report.sweeps import Ruler, grid_of
from core.window.records import Window

_MOST_MAPS, _OPEN_CURVES = 3, 6
_OUTLINE_POINTS = 80  # across the window, along each knob


def chance_plots(
    slicer: Slicer, window: Window, chosen: Sequence[Slice], marks: maps.Marks, alert: str
) -> Element:
    """Build the section. `slicer` cuts through the set point, and `chosen` are the user's pairs of knobs."""
    problem, needed = slicer.study.problem, window.specification.chance
    curves = {name: slicer.curve(name) for name in problem.knob_names if name in slicer.best}
    chances = {name: _chances(slicer, window, cut) for name, cut in curves.items()}
    names = sorted(curves, key=lambda name: -np.ptp(chances[name][curves[name].barred <= 0].tolist() or [0]))
    # A window's ranges show best as a box, so numeric knobs are paired first.
    paired = sorted(names[:_OPEN_CURVES], key=lambda name: problem.knob(name).categorical)
    pairs = sorted(combinations(paired, 2), key=lambda pair: max(map(paired.index, pair)))
    surfaces = [
        panel(
            responses.pair_text(cut),
            maps.chances(cut, _chances(slicer, window, cut), needed, outline(slicer, window, cut), marks),
            f"The chance of meeting the specification over {responses.pair_text(cut)}",
            responses.shortened(slicer, cut),
        )
        for cut in chosen or responses.surfaces(slicer, pairs, _MOST_MAPS)
    ]
    lines = [
        panel(
            name,
            charts.chances(cut, chances[name], needed, outline(slicer, window, cut), marks.adopted),
            f"The chance of meeting the specification along {name}",
        )
        for name in names[: 2 * _OPEN_CURVES]
        for cut in [curves[name]]
    ]
    explained = note(
        "The chance that one run works, and meets the specification and every limit,",
        f"when {responses.the_rest(slicer)}",
        "Each place shows the context with the lowest chance." * (len(window.contexts) > 1),
        "The window is smaller than where that is high enough, since it must hold with all the knobs at "
        "their worst together, allow for errors of the model, and keep to the data." * bool(window.ranges),
        "It also ends where another part of a mixture would leave its range."
        * bool(window.ranges and problem.mixtures),
    )
    return section(
        "Chance of meeting the specification",
        alert_box(alert),
        explained,
        panels(surfaces) if surfaces else None,
        *responses.knob_panels(lines, len(names), _OPEN_CURVES),
    )


def _chances(slicer: Slicer, window: Window, cut: Slice) -> NDArray:
    settings, asked = [option.setting for option in cut.options], window.specification
    chances = slicer.study.chances(
        settings, at_least=asked.at_least, at_most=asked.at_most, all_contexts=len(window.contexts) > 1
    )
    return np.reshape(chances, cut.mean.shape)


def outline(slicer: Slicer, window: Window, cut: Slice) -> charts.Cells | None:
    """Return the cells of a slice that lie in the window, on a grid that ends where its ranges do.

    That is a box, unless the rest of a mixture leaves its own ranges on the way.
    """
    ranges, space = window.ranges, slicer.space
    if ranges is None or not all(ruler.knob.name in ranges for ruler in cut.rulers):
        return None

    def across(ruler: Ruler) -> Ruler:
        if ruler.labels:
            return ruler
        low, high = map(float, ranges[ruler.knob.name])
        return ruler._replace(values=np.linspace(low, high, _OUTLINE_POINTS))

    rulers = [across(ruler)._replace(binned=False) for ruler in cut.rulers]
    numbers = grid_of(replace(space, table=None), slicer.best, rulers, True).numbers
    inside = np.ones(len(numbers), bool)
    for knob, column in zip(space.knobs, numbers.T, strict=True):
        if knob.name in ranges:
            values = [space.encoding.history.encode(knob.name, value) for value in ranges[knob.name]]
            slack = 1e-9 * (knob.high - knob.low)
            within = (column >= values[0] - slack) & (column <= values[-1] + slack)
            inside &= np.isin(column, values) if knob.categorical else within
    shape = [len(ruler.values) for ruler in rulers]
    return charts.Cells([ruler.edges for ruler in rulers], inside.reshape(shape)) if inside.any() else None
