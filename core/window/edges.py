"""What binds at each edge of a window: the first thing to go wrong if the box went further."""

from collections.abc import Iterator, Mapping
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from core.problem import Value
from core.space.search_space import breaches
from core.window.boxes import TOUCHING, Box, Region, whole_region
from core.window.chance import Conformance, lower_bound
from core.window.records import Cause, Edge
from core.window.search import BARRED, BoxSearch

_SIDES: tuple[Literal["low", "high"], ...] = ("low", "high")
_FURTHER = (0.03, 0.1, 0.3)  # as shares of the window's range


def edges_of(
    conformance: Conformance,
    region: Region,
    search: BoxSearch,
    box: Box,
    ranges: Mapping[str, tuple[Value, ...]],
) -> Iterator[Edge]:
    """Yield both ends of each numeric knob's range, and each label that is left out."""
    space, whole = region.space, whole_region(region.belief)
    for at, knob in enumerate(space.knobs):
        if knob.name not in ranges:
            continue
        for label in np.flatnonzero(whole.labels[at] & ~box.labels[at]).tolist():
            cause = _cause(conformance, region, search, [box.toggled(at, label)])
            yield Edge(knob.name, "label", space.encoding.history.levels[knob.name][label], *cause)
        for side, word in () if knob.categorical else enumerate(_SIDES):
            width = max((box.high - box.low)[at], _FURTHER[0])
            wider = [box.moved(at, side, whole.beyond(box, at, side, share * width)) for share in _FURTHER]
            if at in box.balances:
                cause = "rule", "it is the mixture's balance"
            elif space.driven[at]:
                driver = next(each.driver for each in space.couplings if each.driven == at)
                cause = "rule", f"it moves in step with {space.knobs[driver].name}"
            elif abs(wider[0][side][at] - box[side][at]) <= TOUCHING:
                cause = "range", ""
            else:
                cause = _cause(conformance, region, search, wider)
            yield Edge(knob.name, word, ranges[knob.name][side], *cause)


def _cause(
    conformance: Conformance, region: Region, search: BoxSearch, wider: list[Box]
) -> tuple[Cause, str]:
    """Say what rules out the first of some ever `wider` boxes that has a flaw, or comes nearest to it."""
    space, whole = region.space, whole_region(region.belief)
    for box in wider:
        points = np.vstack([region.points(box, search.probes_of(box)), search.flaws_in(box)])
        if (excluded := region.exclusion(box)) is not None:
            members, values = space.rules.exclusions[excluded]
            points[0, members] = space.encoding.positions(values, members)
        if len(broken := points[~whole.permits(points)]):
            return "rule", _rule(region, box, broken[0])
        if (margins := search.margins(points)).min() == BARRED:
            return "data", ""
        if margins.min() < 0:
            break
        if region.unprecedented(points).any():
            return "data", ""
    worst = points[[margins.argmin()]]
    lows, highs = conformance.runs(worst).scores
    rooms = lower_bound(np.minimum(-lows, highs), ndtri(region.belief.data.priors.window.assurance))[0].min(1)
    if ndtri(conformance.success(worst).min()) < rooms.min(initial=np.inf):
        return "failures", ""
    return ("specification", conformance.names[rooms.argmin()]) if len(rooms) else ("data", "")


def _rule(region: Region, box: Box, point: NDArray) -> str:
    """Word the rule that a point breaks. Being no candidate, or between a balance's steps, is no breach."""
    space, numbers = region.space, region.numbers(point[None])
    for excess, (_, constraint) in zip(space.rules.excess(numbers)[0], space.rules.constraints, strict=True):
        if not excess <= 0:
            return constraint.text
    for at in box.balances:
        if not space.ends[0, at] - TOUCHING <= point[at] <= space.ends[1, at] + TOUCHING:
            return f"the range of {space.knobs[at].name}, which makes up the total"
    return next(rule for _, rule in breaches(space, [space.encoding.written(numbers[0])]))
