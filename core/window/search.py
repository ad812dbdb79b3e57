"""The largest box in which a margin is nowhere negative.

That is a semi-infinite programme, and it is solved by an exchange method (Hettich and Kortanek 1993). The
ends of the numeric knobs are optimised under the constraints of a few probes. The box is then searched for
its worst places, which join those probes. The problem is not convex, so it starts from several boxes that are
peeled out of a survey of the region, and labels and coarse steps are added and dropped one at a time.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from core.space.encoding import distinct, keys
from core.window.boxes import TOUCHING, Box, Region, Score
from core.window.stretching import NUDGE, REACH, Stretcher
from core.window.surveys import peeled

BARRED = -1e6  # the margin of a point that the region does not hold

_FACTORIAL, _CORNERS = 81, 32  # the most probes of a factorial, and the corners that stand in for one
_LISTED = 512  # A box with no more points is checked at every one.
_SAMPLE, _DESCENTS, _SWEEPS = 48, 7, 3  # of the search for a box's worst places
_SEEDS, _STARTS = 32, 3  # boxes that are peeled, and then optimised
_CLEARLY = 1.1  # A box loses a little in being checked, so a rival must be this much larger to be tried.
_TRADES = 8  # the most labels and coarse steps that are tried in and out
_REFITS = 3  # After so many, a box that still has a flaw is only shrunk.
_MISLED, _DEEP = 0.9, 1.0  # the scale that a box had to shrink to, and the flaw, that call for a fresh start
_SCALES = (1.0, 0.99, 0.97, 0.93, 0.85, 0.7, 0.5, 0.25, 0.0)
_RESOLUTION = 0.01  # the least growth of a continuous range, as a share of it


class BoxSearch:
    """A search under one `margin`. It remembers the margins that it has seen, and the worst `probes`."""

    def __init__(
        self, region: Region, margin: Score, generator: np.random.Generator, probes: NDArray | None = None
    ) -> None:
        self._region, self._margin, self._generator = region, margin, generator
        self._stretched = Stretcher(region, margin, self.probes_of, self.flaws_in)
        self.probes = np.zeros((0, len(region.axes))) if probes is None else probes
        self._seed = generator.integers(2**31)  # A box that is searched again is probed at the same places.
        self._known: dict[bytes, float] = {}
        self._flaws = self.probes[:0]  # points with a negative margin
        self._gappy = False  # whether the data have shown a gap, so that every point must be checked for one

    def margins(self, points: NDArray) -> NDArray:
        named = keys(points)
        if new := {key: at for at, key in enumerate(named) if key not in self._known}:
            fresh = points[list(new.values())]
            margins, permitted = np.full(len(fresh), BARRED), self._region.permits(fresh)
            if permitted.any():
                margins[permitted] = self._margin(fresh[permitted])
            self._note(fresh, margins)
            if self._gappy:
                self._bar_gaps(fresh[margins >= 0])
        return np.array([self._known[key] for key in named])

    def _note(self, points: NDArray, margins: NDArray) -> None:
        self._known.update(zip(keys(points), margins.tolist(), strict=True))
        self._flaws = np.vstack([self._flaws, points[margins < 0]])

    def _bar_gaps(self, points: NDArray) -> None:
        if len(gaps := points[self._region.unprecedented(points)]):
            self._gappy = True
            self._note(gaps, np.full(len(gaps), BARRED))

    def largest(self, survey: NDArray, margins: NDArray, check: bool = True) -> Box | None:
        """Return a large box, or None if no point of the `survey` has a margin.

        Without `check` it is sound only at the probes.
        """
        self._note(survey, margins)
        self._bar_gaps(survey[margins >= 0])
        volume, rivals, given = self._region.volume, [], self.probes
        for start in self._starts(survey):
            self.probes = given
            if self._levels(start) < 3:
                self.probes = distinct(np.vstack([given, self.worst(start, self.margins)[:_DESCENTS]]))
            if box := self.fitted(start):
                rivals.append((box, self.probes))
        best: list[tuple[Box, NDArray]] = []
        for box, self.probes in sorted(rivals, key=lambda rival: -volume(rival[0])):
            if best and volume(box) <= _CLEARLY * volume(best[0][0]):
                break
            found = self.checked(self._traded(box)) if check else self._traded(box)
            if found and not (best and volume(found) <= volume(best[0][0])):
                best = [(found, self.probes)]
        box, self.probes = best[0] if best else (None, given)
        return box

    def _traded(self, best: Box) -> Box:
        """Add or drop labels and coarse steps for as long as that leaves a larger box, once it is fitted."""
        volume, left = self._region.volume, _TRADES
        while left and self._region.relaxed.any():
            for at, trade in self._trades(best):
                box, left = self.fitted(trade, traded=at), left - 1
                if better := box and volume(box) > (1 + _RESOLUTION) * volume(best):
                    best = self._grown(box, finely=False)
                if better or not left:
                    break
            else:
                break
        return best

    def checked(self, box: Box | None) -> Box | None:
        """Search the box for flaws, and fit it again until none is found."""
        refits = _REFITS
        while box is not None:
            probes = self.worst(box, self.margins)
            self._bar_gaps(points := self._region.points(box, probes))
            if (margins := self.margins(points)).min() >= 0:
                break
            flawed = probes[np.flatnonzero(margins < 0)[:_DESCENTS]]
            self.probes, refits = distinct(np.vstack([self.probes, flawed])), refits - 1
            if refits < 0:
                box = self._shrunk(box)[0]
            elif BARRED < margins.min() < -_DEEP:  # The box spans a valley, which no slope leads out of.
                box = self.fitted(next(self._starts(points), box))
            else:
                box = self.fitted(box, NUDGE)
        return box

    def fitted(self, box: Box, reach: float = REACH, traded: int | None = None) -> Box | None:
        """Return a large box near this one that is sound at the probes, or None if they are all flawed.

        An end moves out by at most `reach` times the box's width in one step. If a knob has been `traded`,
        only the finest of the others make up for it.
        """
        region = self._region
        movable = region.free(box) & region.relaxed & (np.arange(len(box.low)) != traded)
        fine = movable & region.space.fine if region.space.fine.any() else movable
        found, scale = self._shrunk(self._stretched(box, movable if traded is None else fine, reach))
        # The optimiser may have been misled, as by a gap in the data, of which it knows nothing.
        misled = scale < _MISLED
        if not (rivals := [each for each in (found, misled and self._shrunk(box)[0]) if each]):
            return None
        if traded is not None:
            return max(rivals, key=region.volume)
        found = max((self._grown(each, finely=misled and self._gappy) for each in rivals), key=region.volume)
        continuous = movable & ~region.stepped
        if continuous.any() and (misled or (movable & region.stepped).any()):  # They take up what is left.
            wider = self._shrunk(self._stretched(found, continuous, NUDGE))[0]
            return max(found, wider or found, key=region.volume)
        return found

    def worst(self, box: Box, score: Score, sample: int = _SAMPLE) -> NDArray:
        """Return probes all over the box, of which the first are local minima of `score`."""
        region, counts = self._region, self._region.counts(box)
        listed = counts.prod() <= _LISTED
        groups = [region.factorial(box) if listed else self.probes_of(box)]
        if sample and not listed:
            groups.append(region.random_probes(box, sample, 0.5, np.random.default_rng(self._seed)))
        probes = distinct(np.vstack(groups))
        probes = probes[score(region.points(box, probes)).argsort()]
        lowest = _apart(probes[:, counts > 1], probes)
        for sweep in range(0 if listed else _SWEEPS):
            lowest = distinct(self._descended(box, lowest, score, 0.25 / 2**sweep))
        return np.vstack([lowest, probes])

    def _descended(self, box: Box, probes: NDArray, score: Score, step: float) -> NDArray:
        """Move each probe in the knob that lowers its score most, or in all that lower it at once."""
        region, moves = self._region, []
        for at in np.flatnonzero(region.counts(box) > 1).tolist():
            own = probes[:, at]
            values = (0, 1, np.maximum(own - step, 0), np.minimum(own + step, 1))
            for value in values if region.space.ordered[at] else np.flatnonzero(box.labels[at]):
                moves.append(np.where(np.arange(probes.shape[1]) == at, np.reshape(value, (-1, 1)), probes))
        tried = np.array([probes, *moves])
        scores = score(region.points(box, tried.reshape(-1, probes.shape[1]))).reshape(tried.shape[:2])
        changed = (tried != probes) | (np.arange(len(tried)) == 0)[:, None, None]
        joint = np.take_along_axis(tried, np.where(changed, scores[..., None], np.inf).argmin(0)[None], 0)[0]
        single = tried[scores.argmin(0), np.arange(len(probes))]
        return np.where((score(region.points(box, joint)) < scores.min(0))[:, None], joint, single)

    def probes_of(self, box: Box) -> NDArray:
        """Return a factorial with three levels or two, or else some corners, and the worst probes."""
        if levels := self._levels(box):
            return np.vstack([self._region.factorial(box, levels), self.probes])
        return np.vstack(
            [self._region.random_probes(box, _CORNERS, 1, np.random.default_rng(0)), self.probes]
        )

    def _levels(self, box: Box) -> int:
        counts, ordered = self._region.counts(box), self._region.space.ordered
        sizes = {levels: np.where(ordered, counts.clip(max=levels), counts).prod() for levels in (3, 2)}
        return next((levels for levels, size in sizes.items() if size <= _FACTORIAL), 0)

    def _least(self, box: Box) -> float:
        """Return the lowest margin that the probes show in the box."""
        if self._region.exclusion(box) is not None:
            return BARRED
        return float(self.margins(self._region.points(box, self.probes_of(box))).min())

    def flaws_in(self, box: Box) -> NDArray:
        """Return the points of the box at which the margin has been found to be negative."""
        return self._flaws[self._region.holds(box, self._flaws)]

    def _sound(self, box: Box) -> bool:
        return not len(self.flaws_in(box)) and self._least(box) >= 0

    def _starts(self, survey: NDArray) -> Iterator[Box]:
        """Yield boxes about the good points of the survey: the fullest, and those that rival it elsewhere."""
        region, margins = self._region, self.margins(survey)
        good = np.flatnonzero(margins >= 0)
        if not len(good):
            return
        seeds = dict.fromkeys([int(margins.argmax()), *self._generator.permutation(good)[:_SEEDS].tolist()])
        boxes = sorted((peeled(region, survey, margins >= 0, seed) for seed in seeds), key=lambda x: -x.sum())
        # Where there is no optimiser to move a box, each start costs little.
        most, alike = (_STARTS, 0.5) if region.relaxed.any() else (_SEEDS, 0.99)
        taken: list[NDArray] = []
        for inside in boxes:
            new = all((inside & other).sum() < alike * (inside | other).sum() for other in taken)
            if new and len(taken) < most and 2 * inside.sum() >= boxes[0].sum():
                taken.append(inside)
                yield self._about(survey[inside], margins[inside])

    def _about(self, points: NDArray, margins: NDArray) -> Box:
        """Return the box about some good points, shrunk towards the best if its corners are flawed."""
        box, best = self._region.hull(points), points[margins.argmax()]
        corners = self._region.random_probes(box, _CORNERS, 1, self._generator)
        for scale in (1, 0.7, 0.4) if self._region.relaxed.any() else (1,):
            smaller = self._scaled(box, best, scale)
            if self.margins(self._region.points(smaller, corners)).min() > -_DEEP:
                break
        return smaller

    def _scaled(self, box: Box, centre: NDArray, scale: float) -> Box:
        low, high = (centre + scale * (end - centre) for end in box[:2])
        return self._on_steps(box._replace(low=low, high=high), centre)

    def _trades(self, box: Box) -> Iterator[tuple[int, Box]]:
        """Yield each coarse knob with the most promising box that has a value of it more, or fewer."""
        region, counts = self._region, self._region.counts(box)
        centre = np.vstack([np.full(len(box.low), 0.5) * region.space.ordered, self.probes_of(box)])
        for at in np.flatnonzero(region.free(box) & ~region.space.fine).tolist():
            if region.space.ordered[at]:
                more = [box.moved(at, side, region.beyond(box, at, side, TOUCHING)) for side in (0, 1)]
                fewer = [box.moved(at, side, region.beyond(box, at, side, -TOUCHING)) for side in (0, 1)]
            else:
                more = [
                    box.toggled(at, x) for x in np.flatnonzero(region.labels[at] & ~box.labels[at]).tolist()
                ]
                fewer = [box.toggled(at, x) for x in np.flatnonzero(box.labels[at]).tolist()]
            for trades in (more, fewer if counts[at] > 1 else []):
                ranked = []
                for trade in (each for each in trades if region.counts(each)[at] != counts[at]):
                    points = region.points(trade, np.vstack([centre, self.probes_of(trade)]))
                    news = points if trades is fewer else points[~region.holds(box, points)]
                    margins = self.margins(news)
                    if region.exclusion(trade) is None and margins.max(initial=-1) >= 0:
                        ranked.append((np.median(margins) if trades is more else margins.min(), trade))
                if ranked:
                    yield at, max(ranked, key=lambda each: each[0])[1]

    def _shrunk(self, box: Box) -> tuple[Box | None, float]:
        """Shrink the box towards its best probe until it is sound, and return it with the scale."""
        region = self._region
        probes = self.probes_of(box)
        probes = np.vstack([probes, np.where(region.space.ordered, 0.5, probes)])
        points = region.points(self._on_steps(box, (box.low + box.high) / 2), probes)
        if (margins := self.margins(points)).max() < 0:
            return None, 0.0
        best = points[margins.argmax()]
        for scale in _SCALES:
            if self._sound(smaller := self._scaled(box, best, scale)):
                return smaller, scale
        return region.hull(best[None])._replace(balances=box.balances), 0.0

    def _on_steps(self, box: Box, fallback: NDArray) -> Box:
        """Move the ends inwards onto steps. A range without one becomes the step nearest `fallback`."""
        region, low, high = self._region, box.low.copy(), box.high.copy()
        for at in np.flatnonzero(region.free(box) & region.stepped).tolist():
            ends = region.snapped(at, np.array([low[at], high[at]]), low[at] - 1e-6, high[at] + 1e-6)
            inside = low[at] - 2e-6 <= ends[0] <= ends[1] <= high[at] + 2e-6
            low[at], high[at] = ends if inside else region.snapped(at, fallback[[at, at]])
        return box._replace(low=low, high=high)

    def _grown(self, box: Box, finely: bool) -> Box:
        """Add labels and steps in turn while the box stays sound, and widen continuous ranges if `finely`."""
        region, free = self._region, self._region.free(box)
        movable = np.flatnonzero(free & region.space.ordered & (region.stepped | finely)).tolist()
        strides = {(at, side): 1.0 for at in movable for side in (0, 1)}
        labels = [(at, label) for at, label in np.argwhere(region.labels & ~box.labels).tolist() if free[at]]
        for at, label in sorted(labels, key=lambda pair: -self._least(box.toggled(*pair))):
            box = wider if self._sound(wider := box.toggled(at, label)) else box
        while strides:
            for (at, side), stride in list(strides.items()):
                least = _RESOLUTION * max((box.high - box.low)[at], _RESOLUTION)
                position = region.beyond(box, at, side, stride * least)
                moves = abs(position - box[side][at]) > TOUCHING
                if moves and self._sound(wider := box.moved(at, side, position)):
                    box, strides[at, side] = wider, 2 * stride
                elif moves and stride > 1:
                    strides[at, side] = max(stride / 4, 1)
                else:
                    del strides[at, side]
        return box


def _apart(places: NDArray, probes: NDArray) -> NDArray:
    """Choose the first of the `probes` that lie well apart in their `places`, to lead to other dips.

    The lowest probes are mostly corners, which have been fitted already, so few of those are taken.
    """
    inner = (places % 1 > 0).any(1)
    chosen: list[int] = []
    for left, count in ((np.flatnonzero(~inner), _DESCENTS // 3), (np.flatnonzero(inner), _DESCENTS)):
        while len(left) and len(chosen) < count:
            chosen.append(left[0])
            left = left[np.abs(places[left] - places[left[0]]).max(1, initial=0) > 0.5]
    return probes[chosen]
