"""Split-plot batches, in which a hard-to-change knob (`per_batch`) takes only a few values.

A *plate* is a whole plot: one value for each such knob. Its *wells* are the runs that share those values. The
best plates are chosen first, and the space is then restricted to them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.acquisition.batch import PoolDraws, Request, draw_pool
from core.acquisition.measured import Tried
from core.acquisition.utility import Utility
from core.errors import InputError
from core.policy.aims import AIMS
from core.space.encoding import distinct, keys
from core.space.layout import cells
from core.space.sampling import random_points, random_values
from core.space.search_space import Space, holding
from core.space.snapping import allowed_near, setting_of

_SPARE_PLATES = 7  # that are compared, beyond those that the batch needs
_MOST_TRIED = 48  # plates, beyond those needed, in looking for ones that can be filled
_MOST_COUNTED = 24  # wells that count towards a plate's gain


class Plate(NamedTuple):
    """One value for each hard-to-change knob."""

    point: NDArray  # the setting that the values were taken from
    values: dict[int, float]  # by the index of the knob
    space: Space  # restricted to those values


def quotas(space: Space, batch: int) -> dict[int, int]:
    """Map each knob whose `per_batch` restricts this batch, by index, to how many values it may take."""
    return {
        at: knob.per_batch for at, knob in enumerate(space.knobs) if knob.per_batch and knob.per_batch < batch
    }


def plates_at(
    space: Space, ranked: NDArray, tried: Tried, batch: int, spare: int, generator: np.random.Generator
) -> list[Plate]:
    """Make plates from the first `ranked` points that differ in the shared knobs.

    It looks for `spare` more than the batch needs, and prefers those with enough untried settings to fill
    them.
    """
    limits = quotas(space, batch)
    places, wanted, filler = list(limits), max(limits.values()), _filler(space, generator)
    groups = keys(cells(space, ranked)[:, places])
    firsts = sorted({group: at for at, group in reversed(list(enumerate(groups)))}.values())
    plates: list[tuple[float, Plate]] = []
    for point in ranked[firsts[: wanted + _MOST_TRIED]]:
        setting = {**setting_of(space, filler), **setting_of(space, point)}
        names = {at: space.knobs[at].name for at in places}
        values = {at: space.encoding.history.encode(name, setting[name]) for at, name in names.items()}
        if held := holding(space, {at: [value] for at, value in values.items()}, point[None]):
            listed = held.listed
            room = batch if listed is None else (~tried.barred(listed) & ~tried.repeats(listed)).sum()
            plates.append((min(room * wanted / batch, 1), Plate(point, values, held)))
        if sum(fill == 1 for fill, _ in plates) >= wanted + spare:
            break
    plates.sort(key=lambda entry: -entry[0])
    return [plate for at, (fill, plate) in enumerate(plates) if fill == 1 or at < wanted]


def _filler(space: Space, generator: np.random.Generator) -> NDArray:
    """Return allowed values for all the knobs, to stand in for those that a point leaves alone."""
    point = random_values(space, 1, generator)[0]
    for members in space.members.T > 0 if len(space.anchors) else ():
        anchor = space.anchors[np.isnan(space.anchors[:, members]).sum(1).argmin()]
        point = np.where(members & ~np.isnan(anchor), anchor, point)
    for at in np.flatnonzero(np.isnan(point)):
        point[at] = space.ends[0, at]
    return point


def held_to(space: Space, plates: list[Plate], batch: int) -> Space:
    """Restrict each shared knob to its values in the first plates, up to its quota."""
    limits = quotas(space, batch)
    values = {at: list(dict.fromkeys(plate.values[at] for plate in plates))[: limits[at]] for at in limits}
    if plates and (held := holding(space, values, np.array([plate.point for plate in plates]))):
        return held
    names = ", ".join(space.knobs[at].name for at in limits)
    raise InputError(f"No untried settings were found that can share values of {names}. Raise `per_batch`.")


def best_shared(
    space: Space,
    utility: Utility,
    pool: NDArray,
    pool_draws: PoolDraws,
    tried: Tried,
    request: Request,
    generator: np.random.Generator,
) -> Space:
    """Restrict the space to the best plates.

    Plates are compared whole, each filled with the pool's most promising settings of the other knobs.
    """
    mean, sd, batch = pool_draws.gains.mean(1), pool_draws.gains.std(1), request.batch
    ucb_coefficients = np.array(utility.belief.data.priors.decision.ucb_coefficients)[:, None]
    ranked = pool[np.argsort(-(mean + ucb_coefficients * sd), kind="stable").T.ravel()]
    others = random_points(space, 4 * _MOST_TRIED, generator)
    points, spacing = np.vstack([ranked, others]), utility.belief.data.priors.decision.batch_spacing
    stuck = _never_varied(space, tried, batch) & (request.aim != AIMS["exploit"])

    def unmoved(points: NDArray) -> NDArray:
        reach = (spacing * space.widths * space.ordered)[stuck] + 1e-9
        return (np.abs(points[:, None, stuck] - tried.run[:1, stuck]) <= reach).any((1, 2))

    plates = plates_at(
        space, points[unmoved(points).argsort(kind="stable")], tried, batch, _SPARE_PLATES, generator
    )
    moved = [plate for plate in plates if not unmoved(plate.point[None])[0]]
    plates = moved if len(moved) >= max(quotas(space, batch).values()) else plates
    # All the plates together cost about as much as a search.
    size, wells = max(10 * utility.belief.surrogate.effort.neighbours // max(len(plates), 1), 8), []
    for plate in plates:
        starts = np.vstack([plate.point, distinct(ranked[: 2 * size])[: size // 2]])
        points = np.vstack(
            [allowed_near(plate.space, starts), random_points(plate.space, size // 2, generator)]
        )
        points = distinct(np.vstack([plate.point, points[~tried.barred(points) & ~tried.repeats(points)]]))
        wells.append(points)
    if len(plates) > 1:
        gains = draw_pool(utility, np.vstack(wells), tried.planned, generator).gains
        count = min(-(-batch // max(quotas(space, batch).values())), _MOST_COUNTED)
        by_plate = np.split(gains, np.cumsum([len(part) for part in wells])[:-1])
        order = _by_added_gain(by_plate, count, min(request.aim, 1))
        plates = [plates[at] for at in order]
    return held_to(space, plates, batch)


def _never_varied(space: Space, tried: Tried, batch: int) -> NDArray:
    """Mark the shared knobs that have had one value in every run. A small step in one would waste a plate."""
    runs = np.vstack([tried.run, tried.planned, tried.failed])
    shared = np.isin(np.arange(len(space.knobs)), list(quotas(space, batch)))
    return shared & (runs == runs[:1]).all(0) & bool(len(tried.run))


def _by_added_gain(plates: list[NDArray], count: int, aim: float) -> list[int]:
    """Order plates, given as draws `[wells, draws]`, greedily by what `count` wells add to the plates before.

    With `aim` 1 that is the expected maximum of their gains, and with `aim` 0, to exploit, their average
    gain.
    """
    usual, highest = [], []
    for gains in plates:
        usual.append(np.sort(gains.mean(1))[-count:].mean())
        best = np.full(gains.shape[1], -np.inf)
        for _ in range(count):
            best = np.maximum(best, gains[np.maximum(gains, best).mean(1).argmax()])
        highest.append(best)
    order: list[int] = []
    left, record = list(range(len(plates))), np.full(len(highest[0]), -np.inf)
    while left:
        added = [
            aim * np.maximum(highest[at], record).mean() + (1 - aim) * usual[at] / (1 + len(order))
            for at in left
        ]
        order.append(left.pop(int(np.argmax(added))))
        record = np.maximum(record, highest[order[-1]])
    return order
