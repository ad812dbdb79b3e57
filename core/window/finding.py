"""Find the operating window, its set point, and what binds at each of its edges.

A box that just has the predictive chance everywhere is too large. Each of its corners rests on a forecast
that may err either way, and its worst corner is the one that errs most. So the true chance at its worst point
must also reach a floor with a high posterior probability, as in a simultaneous tolerance interval.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from pyrsistent import PMap, pmap, pvector
from scipy.special import ndtr, ndtri

from core.advice import cautions
from core.advice.forecast import assess
from core.advice.reasons import joined
from core.belief.posterior import Belief
from core.priors import WindowPriors
from core.problem import Setting, Value
from core.space.encoding import distinct
from core.space.snapping import setting_of
from core.window.boxes import TOUCHING, Box, Region, Score, supported_region
from core.window.chance import Conformance, Demand, conformance_of, floor_of, lower_bound
from core.window.edges import edges_of
from core.window.records import Specification, Window
from core.window.search import BARRED, BoxSearch
from core.window.stretching import NUDGE
from core.window.surveys import climbed

_LOWEST = 12  # of the probes from a search for the worst, which hold its minima
_JOINT_POINTS, _JOINT_DRAWS = 64, 1024  # with which a box's worst point is judged
_ROUNDS, _CLOSE = 6, 0.25  # of adjusting the caution, and how near to the least that suffices it must come
# The set point takes this share more of misses to lie in the middle of a range, and not at its end. A chance
# of a miss below `_SURE` is as good as none.
_CENTRING, _SURE = 0.1, 0.001


def find_window(
    belief: Belief, specification: Specification, seed: int, contexts: Sequence[Setting] = ()
) -> Window:
    """Return the largest window that holds in each of `contexts`, or else in the belief's own."""
    conformance, priors = conformance_of(belief, specification, contexts), belief.data.priors.window
    generator = np.random.default_rng([seed % 2**64, 7])
    held = pvector(map(pmap, contexts or [belief.context]))
    none = Window(specification, None, math.nan, None, math.nan, 0.0, pvector(), held, pvector())
    if names := conformance.measured_less_than(1):
        warning = f"No row of this log has a measured {joined(names)} yet, so it supports no window."
        return replace(none, warnings=pvector([warning]))
    if names := conformance.measured_less_than(fewest := belief.space.most + priors.spare_rows):
        warning = f"A window needs {fewest} measurements of {joined(names)} in this log, to show the noise."
        return replace(none, warnings=pvector([warning]))
    region = supported_region(belief, conformance.needed, conformance.contexts)
    single = Demand(specification.chance, floor_of(specification.chance, priors), ndtri(priors.assurance))
    survey = region.survey(generator)
    margin = _barring(region, conformance.margin(single))
    scores = conformance.scores(survey)
    margins = np.where(region.permits(survey) & ~region.unprecedented(survey), single.margins(scores), BARRED)
    best, margins = climbed(region, margin, survey, margins, np.ptp(region.ends, axis=0), generator)
    if not len(best) or margins[0] == BARRED:
        warning = "The rows lie outside what the problem allows, so they support no window."
        return replace(none, chance=0.0, warnings=pvector([warning]))
    if margins[0] < 0:
        found = replace(none, chance=_on_offer(conformance, best[:1], priors))
        if conformance.chances(best[:1])[0] < _SURE:  # The best of no chances is just at the widest forecast.
            nearness = _barring(region, lambda points: -conformance.shortfalls(points))
            best, _ = climbed(region, nearness, best, nearness(best), np.ptp(region.ends, axis=0), generator)
        setting = setting_of(belief.space, best[0])
    else:
        survey, scores = np.vstack([survey, best[:4]]), np.hstack([scores, conformance.scores(best[:4])])
        box, search = _assured(conformance, region, single, survey, scores, generator)
        box, chance = _confirmed(conformance, region, search, box, best[:1], single.chance, generator)
        setting = _set_point(conformance, region, box, best, generator)
        ranges = _ranges(region, box, setting)
        found = replace(
            none,
            ranges=ranges,
            chance=chance,
            volume=region.volume(box),
            edges=pvector(edges_of(conformance, region, search, box, ranges)),
        )
    option = assess(belief, [setting])[0]
    set_chance = float(conformance.chances(belief.space.encoding.points([setting]))[0])
    warnings = [
        *cautions.about_the_log(belief),
        *cautions.about_option(belief, option, "The set point"),
        *cautions.untested_effects(belief, setting),
        *_about_candidates(belief, found),
    ]
    found = replace(found, chance=min(found.chance, set_chance), set_chance=set_chance)
    return replace(found, option=option, warnings=pvector(warnings))


def _barring(region: Region, score: Score) -> Score:
    def barred(points: NDArray) -> NDArray:
        return np.where(region.permits(points) & ~region.unprecedented(points), score(points), BARRED)

    return barred


def _on_offer(conformance: Conformance, point: NDArray, priors: WindowPriors) -> float:
    """Return the highest chance that could be asked of one point."""
    floor = float(ndtr(lower_bound(conformance.scores(point), ndtri(priors.assurance))[0].min()))
    share = priors.shortfall
    return min(floor / (1 - share), (floor + share) / (1 + share), float(conformance.chances(point)[0]))


def binding_corners(region: Region) -> float:
    """Return about how many places bound a window, with errors of their own."""
    return 1.5 * min(region.space.most, 8)


def first_caution(region: Region) -> float:
    """Return the caution that Bonferroni's inequality asks of each of the `binding_corners`."""
    return float(ndtri(1 - (1 - region.belief.data.priors.window.assurance) / binding_corners(region)))


def _assured(
    conformance: Conformance,
    region: Region,
    single: Demand,
    survey: NDArray,
    scores: NDArray,
    generator: np.random.Generator,
) -> tuple[Box | None, BoxSearch]:
    """Return the largest box whose worst point reaches the floor with the assurance that a `single` one must.

    The search judges each point alone, by a lower bound. Its caution is adjusted, from a first guess, to what
    joint draws over the box show.
    """
    caution, permitted = first_caution(region), region.permits(survey)
    box, probes, passed = None, None, []
    for attempt in range(_ROUNDS):
        demand = single._replace(caution=caution)
        search = BoxSearch(region, conformance.margin(demand), generator, probes)
        if box is None or not (box := search.checked(search.fitted(box, NUDGE))):
            box = search.largest(survey, np.where(permitted, demand.margins(scores), BARRED))
        if box is None:
            caution = (caution + single.caution) / 2
            continue
        probes, spare = search.probes, _spare_caution(conformance, region, search, box, single, generator)
        passed += [(box, search)] * (spare >= 0)
        if 0 <= spare < _CLOSE or (passed and attempt >= _ROUNDS // 2 - 1):
            break
        caution = max(caution - float(np.clip(spare, -1, 1)) + _CLOSE / 3, single.caution)
    return max(passed, key=lambda each: region.volume(each[0])) if passed else (None, search)


def _spare_caution(
    conformance: Conformance,
    region: Region,
    search: BoxSearch,
    box: Box,
    single: Demand,
    generator: np.random.Generator,
) -> float:
    """Return by how much the caution could be lowered before the box's worst point misses the floor."""
    points = distinct(region.points(box, search.worst(box, search.margins)))
    points = points[search.margins(points).argsort()[:_JOINT_POINTS]]
    draws = [conformance.scores(points, generator)]
    draws += [conformance.scores(points, generator) for _ in range(_JOINT_DRAWS // draws[0].shape[2] - 1)]
    scores = np.concatenate(draws, 2).reshape(-1, len(draws) * draws[0].shape[2])
    bound, _ = lower_bound(scores.min(0), single.caution)
    bounds, sds = lower_bound(scores, single.caution)
    return float((bound - ndtri(single.floor)) / max(sds[bounds.argsort()[:4]].mean(), 1e-9))


def _confirmed(
    conformance: Conformance,
    region: Region,
    search: BoxSearch,
    box: Box | None,
    best: NDArray,
    wanted: float,
    generator: np.random.Generator,
) -> tuple[Box, float]:
    """Tidy the box and find its lowest chance. Should that show a flaw after all, mend it and look again.

    If no box is left that holds an allowed setting, the window is just the `best` point.
    """
    for _ in range(_ROUNDS):
        if box is None or not len(region.offers(box, generator)):
            break
        box = _tidied(region, box)
        probes = search.worst(box, conformance.chances, sample=0)[:_LOWEST]
        if (chances := conformance.chances(region.points(box, probes))).min() >= wanted:
            return box, float(chances.min())
        search.probes = np.vstack([search.probes, probes[chances < wanted]])
        box = search.checked(box)
    return region.hull(best), float(conformance.chances(best)[0])


def _tidied(region: Region, box: Box) -> Box:
    """Round the continuous ends inwards to short numbers, and leave out the values that no candidate has."""
    space = region.space
    if space.table is not None:
        tight = region.hull(region.candidates(box))
        low, high = (np.where(space.tabled, *ends) for ends in zip(tight[:2], box[:2], strict=True))
        box = Box(low, high, np.where(space.tabled[:, None], tight.labels, box.labels), box.balances)
    numbers = region.numbers(np.array(box[:2]))
    for at in np.flatnonzero(region.free(box) & space.continuous & (box.high > box.low)).tolist():
        for side, rounded in enumerate((math.ceil, math.floor)):
            if abs(box[side][at] - space.ends[side, at]) > TOUCHING:
                scale = 10.0 ** _digits(region, box, at, numbers[side, at])
                number = rounded(round(numbers[side, at] * scale, 6)) / scale
                box = box.moved(at, side, float(space.encoding.positions(np.array(number), at)))
    return box


def _digits(region: Region, box: Box, at: int, number: float) -> int:
    """Return the decimal places that resolve a hundredth of the box's width in knob `at`, near `number`."""
    encoding = region.space.encoding
    width = (box.high - box.low)[at] * encoding.span[at] * (number if encoding.logged[at] else 1)
    return 2 - math.floor(math.log10(width))


def _set_point(
    conformance: Conformance, region: Region, box: Box, known: NDArray, generator: np.random.Generator
) -> PMap[str, Value]:
    """Return the allowed setting in the box with the highest chance. Among equals it is the most central."""
    space, widths = region.space, np.nan_to_num(box.high - box.low)
    ranged = region.free(box) & space.ordered & (widths > 0)

    def score(points: NDArray) -> NDArray:
        offsets = (2 * points - box.low - box.high)[:, ranged] / widths[ranged]
        scores = -np.log(1 + _SURE - conformance.chances(points)) - _CENTRING * (offsets**2).sum(1)
        return np.where(region.holds(box, points), scores, BARRED)

    known = known[region.holds(box, known)]
    points = np.vstack([known if space.every is not None else known[:8], region.offers(box, generator)])
    inner = replace(region, ends=np.where(region.free(box), box[:2], region.ends))
    point = climbed(inner, score, points, score(points), widths, generator)[0][:1]
    numbers = region.numbers(point)
    for at in np.flatnonzero(ranged & space.continuous).tolist():
        numbers[0, at] = round(numbers[0, at], _digits(region, box, at, numbers[0, at]))
    short = region.completed(box, space.encoding.positions(numbers))
    return setting_of(space, (short if (region.holds(box, short) & space.allows(short))[0] else point)[0])


def _ranges(region: Region, box: Box, setting: Setting) -> PMap[str, tuple[Value, ...]]:
    """Write the box in the user's terms. A knob without a range has its value in the `setting`."""
    space, encoding = region.space, region.space.encoding
    # A balance is lowest where the other parts are highest, and a copy may run against its knob.
    numbers = np.sort(region.numbers(region.completed(box, np.array(box[:2]))), 0)
    ends = [encoding.written(np.array([float(f"{number:.12g}") for number in row])) for row in numbers]
    ranges: dict[str, tuple[Value, ...]] = {}
    for at, knob in enumerate(space.knobs):
        if knob.name not in setting:
            continue
        if knob.categorical:
            kept = np.array(encoding.history.levels[knob.name])[np.flatnonzero(box.labels[at])]
            ranges[knob.name] = tuple(label for label in knob.choices if label in kept)
        else:
            own = setting[knob.name]
            low, high = (own, own) if np.ptp(numbers[:, at]) == 0 else (end[knob.name] for end in ends)
            ranges[knob.name] = (min(low, own), max(high, own))
    return pmap(ranges)


def _about_candidates(belief: Belief, window: Window) -> Iterator[str]:
    if belief.problem.candidates is not None and window.ranges is not None:
        yield "The window spans candidates. It holds between them too, but only they are on offer."
