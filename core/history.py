"""Everything that a campaign has measured, is waiting for, or failed to measure."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from pyrsistent import PMap, PVector, pmap, pvector

from core.errors import InputError
from core.problem import Problem, Setting, Value


@dataclass(frozen=True, eq=False)
class History:
    """Rows of measurements, in the user's units.

    `values[row, column]` is NaN where nothing was measured. For a column in `levels` it is the index of
    the label. `was_set` marks the cells that an experimenter fixed, which are never NaN.

    `times` and `row_numbers` come from a log, and cover its rows; any rows told since follow on from them.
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

    def __post_init__(self) -> None:
        if self.values.shape != self.was_set.shape or self.values.shape[1:] != (len(self.names),):
            raise InputError("A history needs one column of values and of set-marks for each name.")
        if np.isinf(self.values).any() or np.isnan(self.values[self.was_set]).any():
            raise InputError("A history cannot hold an infinite value, or a set variable without a value.")
        for name in ("values", "was_set"):
            frozen = getattr(self, name).view()
            frozen.flags.writeable = False
            object.__setattr__(self, name, frozen)

    def __len__(self) -> int:
        return len(self.values)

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


def empty_history(problem: Problem, names: Iterable[str]) -> History:
    """Return a history of the variables `names` with no rows yet."""
    columns = tuple(names)
    levels = {knob.name: tuple(map(str, knob.choices)) for knob in problem.knobs if knob.categorical}
    return History(columns, np.empty((0, len(columns))), np.empty((0, len(columns)), bool), pmap(levels))


def tell(history: History, setting: Setting, outcome: Mapping[str, Value]) -> History:
    """Return the history with one more row. Variables absent from both mappings count as not measured."""
    cells = {**outcome, **setting}
    if unknown := sorted(set(cells) - set(history.names)):
        raise InputError(f"Unknown variable {unknown[0]!r}; the variables are {', '.join(history.names)}.")
    row = [history.encode(name, cells[name]) if name in cells else math.nan for name in history.names]
    return replace(
        history,
        values=np.vstack([history.values, row]),
        was_set=np.vstack([history.was_set, [name in setting for name in history.names]]),
    )
