"""Split-plot batches, in which a hard-to-change knob (`per_batch`) takes only a few values.

A *plate* is a whole plot: one value for each such knob. Its *wells* are the runs that share those values. The
best plates are chosen first, and the space is then restricted to them.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.acquisition.batch import PoolDraws, Request, draw_pool
from core.acquisition.measured import Tried
from core.acquisition.optimize import search
from core.acquisition.utility import Utility
from core.errors import InputError
from core.policy.aims import AIMS
from core.space.encoding import distinct, keys
from core.space.layout import cells
from core.space.sampling import random_points, random_values
from core.space.search_space import Space, holding
from core.space.snapping import setting_of

_SPARE_PLATES = 7  # that are compared, beyond those that the batch needs
_MOST_TRIED = 48  # plates, beyond those needed, in looking for ones that can be filled
_MOST_COUNTED = 24  # wells that count towards a plate's gain
_MOST_BRANCHES = 20_000  # of the search for shared values that leave room for a batch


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
            room = batch if listed is None else tried.untried(listed).sum()
            plates.append((min(room * math.prod(limits.values()) / batch, 1), Plate(point, values, held)))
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


def held_to(space: Space, plates: list[Plate], tried: Tried, batch: int) -> Space:
    """Restrict each shared knob to its values in the first plates, up to its quota.

    If those leave too few untried settings for the batch, other values are sought that leave enough, or else
    enough with repeats.
    """
    limits = quotas(space, batch)
    if plates:
        preferred = np.array([[plate.values[at] for at in limits] for plate in plates])
        known = np.array([plate.point for plate in plates])
        held = _holding_first(space, limits, preferred, known)
        if held and (held.listed is None or tried.untried(held.listed).sum() >= batch):
            return held
        points = _known_settings(space, plates, held)
        for usable in (points[tried.untried(points)], points[~tried.barred(points)]):
            shared = space.values(usable)[:, list(limits)]
            taken = roomiest(shared, list(limits.values()), batch, preferred)
            if taken.sum() >= batch:
                break
        if held := _holding_first(space, limits, np.vstack([shared[taken], preferred]), known) or held:
            return held
    names = ", ".join(space.knobs[at].name for at in limits)
    raise InputError(f"No untried settings were found that can share values of {names}. Raise `per_batch`.")


def _holding_first(space: Space, limits: dict[int, int], rows: NDArray, known: NDArray) -> Space | None:
    """Restrict each shared knob to its first distinct values in `rows` `[count, shared knobs]`."""
    values = {
        at: list(dict.fromkeys(column[~np.isnan(column)].tolist()))[:quota]
        for (at, quota), column in zip(limits.items(), rows.T, strict=True)
    }
    return holding(space, values, known)


def _known_settings(space: Space, plates: list[Plate], held: Space | None) -> NDArray:
    """List every allowed point if that is possible, and otherwise those of the plates that can be listed."""
    if space.listed is not None:
        return space.listed
    if space.table is not None and space.tabled.all():
        return distinct(space.table.positions[space.fits(space.table.positions)])
    parts = [part.listed for part in (held, *(plate.space for plate in plates)) if part]
    return distinct(np.vstack([plates[0].point, *(part for part in parts if part is not None)]))


def roomiest(shared: NDArray, limits: list[int], wanted: int, preferred: NDArray) -> NDArray:
    """Mark `wanted` or more rows of `shared` in which each column has at most its limit of distinct values.

    If there are not so many, it marks as many as it can. NaN, a knob that is left alone, is no value. This is
    a branch and bound that admits or rejects one value at a time, those of the `preferred` rows first. It is
    exact unless it needs over `_MOST_BRANCHES` branches.
    """
    if not len(shared):
        return np.zeros(0, bool)
    # Number each column's values from 1 in the order in which they are tried, with 0 for NaN.
    codes = np.zeros(shared.shape, int)
    for at, column in enumerate(shared.T):
        values = dict.fromkeys([*preferred[:, at].tolist(), *column[~np.isnan(column)].tolist()])
        numbers = {value: number for number, value in enumerate(values, 1)}
        codes[:, at] = [numbers.get(value, 0) for value in column.tolist()]
    kinds, kind_of, sizes = np.unique(codes, axis=0, return_inverse=True, return_counts=True)

    # A branch holds the kinds of row that are left, and each column's last admitted value and unused places.
    branches = [(np.arange(len(kinds)), np.zeros(len(limits), int), np.array(limits))]
    best, most = np.zeros(0, int), 0
    for _ in range(_MOST_BRANCHES):
        if not branches or most >= wanted:
            break
        left, last, places = branches.pop()
        left = left[((kinds[left] <= last) | (places > 0)).all(1)]
        undecided = kinds[left] > last
        if sizes[admitted := left[~undecided.any(1)]].sum() > most:
            best, most = admitted, sizes[admitted].sum()
        bound = sizes[left].sum()
        for column, new, spare in zip(kinds[left].T, undecided.T, places, strict=True):
            counts = np.sort(np.bincount(column[new], sizes[left[new]]))[::-1]
            bound = min(bound, sizes[left[~new]].sum() + counts[:spare].sum())
        if bound > most:
            at = int(undecided.any(0).argmax())
            value, this = kinds[left[undecided[:, at]], at].min(), np.arange(len(limits)) == at
            branches.append((left[kinds[left, at] != value], last, places))
            branches.append((left, np.where(this, value, last), places - this))
    return np.isin(kind_of.ravel(), best)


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

    Plates are compared whole, each filled by a search of its own. A value of a shared knob that is better
    only together with other settings would lose if it had to borrow those of the best plate so far.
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
    if len(plates) > 1:
        count = min(-(-batch // max(quotas(space, batch).values())), _MOST_COUNTED)
        starts = distinct(ranked)[:_MOST_COUNTED]
        wells = [_best_wells(plate, utility, starts, tried, count, generator) for plate in plates]
        gains = draw_pool(utility, np.vstack(wells), tried.planned, generator).gains
        by_plate = np.split(gains, np.cumsum([len(part) for part in wells])[:-1])
        order = _by_added_gain(by_plate, count, min(request.aim, 1))
        plates = [plates[at] for at in order]
    return held_to(space, plates, tried, batch)


def _best_wells(
    plate: Plate, utility: Utility, starts: NDArray, tried: Tried, count: int, generator: np.random.Generator
) -> NDArray:
    """Search a plate, and return its `count` best settings for each UCB coefficient, untried if any are."""
    belief, space, starts = utility.belief, plate.space, np.vstack([plate.point, starts])
    coefficients = belief.data.priors.decision.ucb_coefficients
    found = search(space, utility, belief.relevance, starts, coefficients, belief.surrogate.effort, generator)
    if (untried := tried.untried(found.points)).any():
        found = found.part(untried)
    places, wells = keys(cells(space, found.points)), []
    for order in np.argsort(-found.score(np.array(coefficients)[:, None]), kind="stable").tolist():
        best_in_cell: dict[bytes, int] = {}
        for at in order:
            best_in_cell.setdefault(places[at], at)
        wells += list(best_in_cell.values())[:count]
    return distinct(found.points[wells])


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
