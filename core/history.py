"""Everything that a campaign has measured, is waiting for, or failed to measure."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyrsistent import PMap, PVector, pmap, pvector

from core.errors import InputError
from core.problem import Problem, Setting, Value

UNSTATED = 2  # in `History.sides`, the size of the mark on a censored cell that gave no limit

_BLANK_CELL = {"values": math.nan, "was_set": False, "errors": 0.0, "sides": 0}


@dataclass(frozen=True, eq=False)
class History:
    """Rows of measurements, in the user's units.

    `values[row, column]` is NaN where nothing was measured. For a column in `levels` it is the index of
    the label. `was_set` marks the cells that an experimenter fixed, which are never NaN.

    `errors` holds the standard error that was stated for a cell, or 0. `sides` marks the censored cells: it
    is -1 where the true value is at or below the cell's, +1 where it is at or above, and otherwise 0. It is
    `UNSTATED` times that where the cell gave no limit; see `with_limits`. Either may be None, for all zeros.

    `times`, `row_numbers` and `run_labels` come from a log, and cover its rows; rows told since follow on.
    """

    names: tuple[str, ...]
    values: NDArray[np.float64]
    was_set: NDArray[np.bool_]
    levels: PMap[str, tuple[str, ...]] = field(default_factory=pmap)
    pending: PVector[Setting] = field(default_factory=pvector)  # experiments that are under way
    failed: PVector[Setting] = field(default_factory=pvector)  # experiments that gave no target
    # When each run was made, in any unit and never NaN. Without it, runs are in the rows' order.
    times: NDArray[np.float64] | None = None
    row_numbers: NDArray[np.int64] | None = None  # where each row stands in its file
    row_word: str = "row"  # what that file calls them, such as "line"
    failed_contexts: PMap[int, Setting] = field(default_factory=pmap)  # where known, by index in `failed`
    errors: NDArray[np.float64] | None = None
    sides: NDArray[np.int8] | None = None
    failed_rows: frozenset[int] = frozenset()  # the rows that hold what else some of `failed` measured
    # A code for each row's well or number as a replicate, or 0. Rows whose codes differ are different runs.
    run_labels: NDArray[np.int64] | None = None

    def __post_init__(self) -> None:
        shapes = {cells.shape for cells in self._tables().values()}
        if len(shapes) > 1 or self.values.shape[1:] != (len(self.names),):
            raise InputError("A history needs one column of values and of set-marks for each name.")
        if np.isinf(self.values).any() or np.isnan(self.values[self.was_set]).any():
            raise InputError("A history cannot hold an infinite value, or a set variable without a value.")
        if self.errors is not None and not (np.isfinite(self.errors) & (self.errors >= 0)).all():
            raise InputError("A standard error must be finite, and not negative.")
        for name, cells in self._tables().items():
            frozen = cells.view()
            frozen.flags.writeable = False
            object.__setattr__(self, name, frozen)

    def __len__(self) -> int:
        return len(self.values)

    def _tables(self) -> dict[str, NDArray]:
        """Return the fields that have an entry for each cell."""
        return {name: cells for name in _BLANK_CELL if (cells := getattr(self, name)) is not None}

    def _rebuilt(self, change: Callable[[NDArray, float], NDArray], **others: Any) -> "History":
        """Apply `change` to each table of cells, with the entry that stands there for a blank cell."""
        tables: dict[str, Any] = {
            name: change(cells, _BLANK_CELL[name]) for name, cells in self._tables().items()
        }
        return replace(self, **tables, **others)

    def cell_errors(self) -> NDArray[np.float64]:
        """Return each cell's stated standard error, or 0 where it has none or no value."""
        if self.errors is None:
            return np.zeros(self.values.shape)
        return np.where(np.isnan(self.values), 0.0, self.errors)

    def cell_sides(self) -> NDArray[np.int8]:
        """Return the side on which each cell is censored, or 0 where it is exact or has no value."""
        if self.sides is None:
            return np.zeros(self.values.shape, np.int8)
        return np.where(np.isnan(self.values), 0, np.sign(self.sides)).astype(np.int8)

    def ranking_values(self) -> NDArray[np.float64]:
        """Return the values with each censored one just beyond its limit, so that <5 compares as below 5."""
        sides = self.cell_sides()
        return np.where(sides == 0, self.values, np.nextafter(self.values, np.copysign(np.inf, sides)))

    def without_cells(self, cells: NDArray) -> "History":
        """Return the history with the marked cells blank."""
        return self._rebuilt(lambda table, blank: np.where(cells, blank, table).astype(table.dtype))

    def without_rows(self, rows: NDArray) -> "History":
        """Return the history without the marked rows. The others keep their times and their row numbers."""
        kept = np.flatnonzero(~rows)
        return self._rebuilt(
            lambda cells, _: cells[kept],
            times=None if self.times is None else self.run_times()[kept],
            row_numbers=np.array([self.row_number(row) for row in kept.tolist()], np.int64),
            failed_rows=frozenset(np.flatnonzero(np.isin(kept, list(self.failed_rows))).tolist()),
            run_labels=None
            if self.run_labels is None
            else self.run_labels[kept[kept < len(self.run_labels)]],
        )

    def with_columns(self, names: Iterable[str]) -> "History":
        """Return the history with just these columns, in this order. A new one is blank."""
        names = tuple(names)
        places = [self.names.index(name) if name in self.names else -1 for name in names]
        return self._rebuilt(
            lambda cells, blank: np.insert(cells, len(self.names), blank, axis=1)[:, places], names=names
        )

    def run_times(self) -> NDArray[np.float64]:
        """Return when each row was run. Rows that were told since the log follow at its mean pace."""
        if self.times is None or not len(self.times):
            return np.arange(len(self), dtype=float)
        known = self.times[: len(self)]
        step = np.ptp(self.times) / len(self.times) or 1.0
        return np.concatenate([known, self.times.max() + step * np.arange(1, len(self) - len(known) + 1)])

    def row_number(self, row: int) -> int:
        """Return the number by which a person finds a row in the log."""
        numbers = np.zeros(0, int) if self.row_numbers is None else self.row_numbers
        last = int(numbers[-1]) if len(numbers) else 0
        return int(numbers[row]) if row < len(numbers) else last + row - len(numbers) + 1

    def encode(self, name: str, value: Value) -> float:
        """Return the number that stands for `value` in column `name`."""
        labels = self.levels.get(name)
        if labels is None and not isinstance(value, str):
            return float(value)
        if labels is None or value not in labels:
            expected = "a number" if labels is None else f"one of {', '.join(labels)}"
            raise InputError(f"{name!r} must be {expected}, not {value!r}.")
        return float(labels.index(str(value)))


@dataclass(frozen=True)
class Related:
    """Another campaign's rows. Its columns, labels and units may differ from those of the campaign itself."""

    name: str
    history: History


def empty_history(problem: Problem, names: Iterable[str]) -> History:
    """Return a history of the variables `names` with no rows yet."""
    columns = tuple(names)
    levels = {knob.name: tuple(map(str, knob.choices)) for knob in problem.knobs if knob.categorical}
    return History(columns, np.empty((0, len(columns))), np.empty((0, len(columns)), bool), pmap(levels))


def tell(
    history: History,
    setting: Setting,
    outcome: Mapping[str, Value],
    errors: Mapping[str, float] = pmap(),
    sides: Mapping[str, int] = pmap(),
) -> History:
    """Return the history with one more row. Variables absent from `setting` and `outcome` were not measured.

    `errors` and `sides` give those of the outcome's values that have a standard error, or are censored.
    """
    cells, names = {**outcome, **setting}, history.names
    if unknown := sorted({*cells, *errors, *sides} - set(names)):
        raise InputError(f"Unknown variable {unknown[0]!r}; the variables are {', '.join(names)}.")
    row = [history.encode(name, cells[name]) if name in cells else math.nan for name in names]

    def extended(earlier: NDArray | None, new: Mapping[str, float], kind: type) -> NDArray | None:
        if earlier is None and not new:
            return None
        earlier = np.zeros(history.values.shape, kind) if earlier is None else earlier
        return np.vstack([earlier, np.array([new.get(name, 0) for name in names], kind)])

    values, all_sides = np.vstack([history.values, row]), extended(history.sides, sides, np.int8)
    return replace(
        history,
        values=values if all_sides is None else with_limits(values, all_sides),
        was_set=np.vstack([history.was_set, [name in setting for name in names]]),
        errors=extended(history.errors, errors, np.float64),
        sides=all_sides,
    )


def with_limits(values: NDArray, sides: NDArray) -> NDArray:
    """Give each censored cell that states no limit the lowest number of its column, or else the highest.

    In a column that has no number, that is 0.
    """
    unstated = np.abs(sides) == UNSTATED
    stated = np.where(unstated, np.nan, values)
    ends = (np.nan_to_num(extreme.reduce(stated, axis=0)) for extreme in (np.fmin, np.fmax))
    return np.where(unstated, np.where(sides < 0, *ends), values)
