"""The order in which a batch is run, and its wells on a plate.

Wells are filled in reading order, so that a person can pipette down the list, and the settings are assigned
to them at random. Chance alone often lines a knob up with the rows or with time, so the most balanced of many
random orders is taken (rerandomisation; Morgan and Rubin 2012).
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyrsistent import pvector

from core.campaign.advice import Answer, Option
from core.campaign.ask import MOST_BATCH
from core.campaign.replicates import Ask, with_replicates
from core.campaign.state import Campaign
from core.errors import InputError
from core.space.search_space import Space

_STANDARD = {"6": "2x3", "12": "3x4", "24": "4x6", "48": "6x8", "96": "8x12", "384": "16x24"}
_MOST_COLUMNS = 48
_ORDERS = 1000  # random orders that are compared


class PlateFormat(NamedTuple):
    """A plate's size. Its rows are lettered and its columns numbered."""

    rows: int
    columns: int

    @property
    def size(self) -> int:
        return self.rows * self.columns

    def well(self, place: int) -> str:
        """Name the well at `place`, counted from 0 in reading order."""
        return f"{ascii_uppercase[place // self.columns]}{place % self.columns + 1}"


def plate_format(plate: int | str | tuple[int, int]) -> PlateFormat:
    """Read a standard number of wells, "ROWSxCOLUMNS", or a pair of those two numbers."""
    text = "x".join(map(str, plate)) if isinstance(plate, tuple | list) else str(plate).strip()
    if not (match := re.fullmatch(r"(\d{1,4}) ?[xX×] ?(\d{1,4})", _STANDARD.get(text, text))):
        raise InputError(
            f"The plate (--plate) must be one of {', '.join(_STANDARD)}, or ROWSxCOLUMNS like 4x6; "
            f"not {text!r}."
        )
    found = PlateFormat(int(match[1]), int(match[2]))
    if not (1 <= found.rows <= len(ascii_uppercase) and 1 <= found.columns <= _MOST_COLUMNS):
        raise InputError(
            f"A plate (--plate) has 1 to {len(ascii_uppercase)} rows and 1 to {_MOST_COLUMNS} columns, "
            f"not {text}."
        )
    return found


def planned(
    campaign: Campaign,
    ask: Ask,
    batch: int | None,
    budget: float | None,
    plate: PlateFormat | None,
    replicates: int,
) -> Answer:
    """Return the batch that `ask` gives. With a plate or replicates it is numbered, and put in run order."""
    size = _batch_for(plate, batch, replicates)
    answer = (
        with_replicates(campaign.belief, ask, size, replicates, budget) if replicates else ask(size, budget)
    )
    if plate is None and not replicates:
        return answer
    options = [
        replace(each, number=None if each.replicate else at) for at, each in enumerate(answer.options, 1)
    ]
    # Each plate of a campaign has a layout of its own, even while the one before is pending.
    generator = np.random.default_rng((campaign.seed, len(campaign.history), len(campaign.history.pending)))
    return replace(answer, options=pvector(in_run_order(campaign.space, options, plate, generator)))


def _batch_for(plate: PlateFormat | None, batch: int | None, replicates: int) -> int:
    """Return how many experiments to choose beside the replicates. By default they fill the plate."""
    if not 0 <= replicates <= MOST_BATCH:
        raise InputError(f"The replicates (--replicates) must be from 0 to {MOST_BATCH}, not {replicates}.")
    if plate is None:
        return 1 if batch is None else batch
    room = plate.size - replicates
    if room < 1:
        raise InputError(
            f"The replicates (--replicates {replicates}) leave none of the plate's {plate.size} wells for a "
            "new experiment. Ask for fewer, or take a larger plate."
        )
    if batch is not None and batch > room:
        raise InputError(
            f"A batch of {batch}{f' and its {replicates} replicates' * bool(replicates)} will not fit a "
            f"plate of {plate.size} wells. Take a larger --plate, or leave out --batch to fill this one with "
            f"{room}. For a further plate, ask again once this one is pending."
        )
    if batch is None and room > MOST_BATCH:
        raise InputError(
            f"A batch has at most {MOST_BATCH} experiments, too few to fill this plate. Give --batch."
        )
    return room if batch is None else batch


def in_run_order(
    space: Space, options: Sequence[Option], plate: PlateFormat | None, generator: np.random.Generator
) -> list[Option]:
    """Shuffle the options, and give each a well if there is a plate.

    Runs that share their hard-to-change values form a whole plot, and stay together. The knob with the fewest
    values is changed least often.
    """
    count, points = len(options), space.encoding.points(option.setting for option in options)
    hard = np.array([(knob.per_batch or count) < count for knob in space.knobs])
    states = sorted(np.nan_to_num(points[:, hard], nan=-1).T, key=lambda column: len(set(column)))
    keys, plots = [generator.random((_ORDERS, count))], np.zeros(count, int)
    for column in states:
        plots = np.unique(np.column_stack([plots, column]), axis=0, return_inverse=True)[1].ravel()
        keys.insert(1, generator.random((_ORDERS, plots.max() + 1))[:, plots])
    orders = np.lexsort(keys)
    places = _places(plots[orders], plate)
    factors = (
        np.column_stack([[option.replicate for option in options], *_factors(space, points, ~hard)]) * 1.0
    )
    for plot in np.unique(plots):  # No order can mend a difference between whole plots.
        factors[plots == plot] -= factors[plots == plot].mean(0)
    trends = np.take_along_axis(_trends(places, plate), orders.argsort()[:, None], 2)
    correlations = _unit(trends) @ _unit(factors.T).T
    best = np.abs(correlations).max((1, 2)).round(9).argmin()
    return [
        replace(options[at], well=None if plate is None else plate.well(place))
        for at, place in zip(orders[best].tolist(), places[best].tolist(), strict=True)
    ]


def _places(plots: NDArray, plate: PlateFormat | None) -> NDArray:
    """Return the places `[orders, runs]` of runs that belong to these `plots`.

    Each whole plot starts a row of its own, if the plate has rows enough.
    """
    places = np.broadcast_to(np.arange(plots.shape[1]), plots.shape)
    if plate is None:
        return places
    sizes = np.bincount(plots[0])
    spare = -sizes % plate.columns
    if (sizes + spare).sum() > plate.size:
        return places
    skipped = np.where(plots[:, 1:] != plots[:, :-1], spare[plots[:, :-1]], 0)
    return places + np.pad(skipped.cumsum(1), ((0, 0), (1, 0)))


def _factors(space: Space, points: NDArray, chosen: NDArray) -> list[NDArray]:
    """Describe the `chosen` knobs by columns: whether each is set, and its value or each of its labels."""
    columns = []
    for values, ordered in zip(points.T[chosen], space.ordered[chosen], strict=True):
        if len(known := values[~np.isnan(values)]):
            levels = (
                [np.nan_to_num(values, nan=known.mean())] if ordered else values == np.unique(known)[:, None]
            )
            columns += [np.isnan(values), *levels]
    return columns


def _trends(places: NDArray, plate: PlateFormat | None) -> NDArray:
    """Return `[orders, trends, runs]` what no knob should follow: time, its square, row, column and rim."""
    time = np.broadcast_to(np.linspace(-1, 1, places.shape[1]), places.shape)
    if plate is None:
        return np.stack([time, time**2], 1)
    row, column = np.divmod(places, plate.columns)
    rim = np.isin(row, (0, plate.rows - 1)) | np.isin(column, (0, plate.columns - 1))
    return np.stack([time, time**2, row, column, rim], 1)


def _unit(values: NDArray) -> NDArray:
    """Centre the last axis and scale it to length 1, so that products are correlations. Constants give 0."""
    centred = values - values.mean(-1, keepdims=True)
    return centred / np.maximum(np.linalg.norm(centred, axis=-1, keepdims=True), 1e-6)
