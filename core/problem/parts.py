"""The parts of a problem: knobs, objectives, limits, bounds, mixtures, ties, descriptors and candidates."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from hashlib import sha256
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyrsistent import PMap, pmap

from core.arrays import Array
from core.errors import InputError

Value = float | int | str
Setting = Mapping[str, Value]
Scale = Literal["linear", "log"]

MOST_CANDIDATES = 1_000_000
MOST_DESCRIPTORS = 2000  # labels of one table, and columns

Goal = Literal["minimize", "maximize", "match"]


class Grid(NamedTuple):
    """The numbers `start + n * step`, for `n` from 0 to `last`."""

    start: float
    step: float
    last: int

    def value(self, n: int) -> float:
        """Return the `n`th number in decimal arithmetic, so that three steps of 0.1 make 0.3."""
        return float(Decimal(repr(self.start)) + n * Decimal(repr(self.step)))


@dataclass(frozen=True)
class Knob:
    """A variable that can be set: over `low`..`high`, or to one of `choices`.

    Text choices are unordered labels. Numeric choices are points on a scale, and fix `low` and `high`.
    Without a `scale`, one is chosen from the range and the data. A `step` is counted from the low end, and
    `per_batch` is the most distinct values that one batch may give the knob. `guess` is where the user
    expects the best value: a number, a label, or several labels.
    """

    name: str
    low: float = 0.0
    high: float = 0.0
    integer: bool = False
    choices: tuple[Value, ...] = ()
    cost: float = 1.0
    scale: Scale | None = None
    step: float | None = None
    per_batch: int | None = None
    guess: Value | tuple[Value, ...] | None = None

    def __post_init__(self) -> None:
        if not (math.isfinite(self.cost) and self.cost >= 0):
            raise InputError(f"Knob {self.name!r}: the cost must be 0 or more, not {self.cost}.")
        if self.choices:
            self._adopt_choices()
        elif not (math.isfinite(self.high - self.low) and self.low < self.high):
            raise InputError(
                f"Knob {self.name!r}: the range must be finite with low below high, "
                f"not [{self.low}, {self.high}]."
            )
        elif self.integer and math.ceil(self.low) > math.floor(self.high):
            raise InputError(
                f"Knob {self.name!r}: [{self.low}, {self.high}] holds no whole number; widen it."
            )
        if self.scale not in (None, "linear", "log"):
            raise InputError(f'Knob {self.name!r}: the scale must be "linear" or "log", not {self.scale!r}.')
        if self.scale == "log" and (self.categorical or self.low <= 0):
            raise InputError(f"Knob {self.name!r}: a log scale needs numbers above 0. Raise the low end.")
        if self.per_batch is not None and self.per_batch < 1:
            raise InputError(f"Knob {self.name!r}: `per_batch` must be 1 or more, not {self.per_batch}.")
        if self.step is not None:
            self._check_step(self.step)
        if self.guess is not None:
            self._check_guess()

    def _check_guess(self) -> None:
        if not self.guesses or (len(self.guesses) > 1 and not self.choices):
            kind = "one of its choices, or a list of them" if self.choices else "one number"
            raise InputError(f"Knob {self.name!r}: the guess must be {kind}.")
        for value in self.guesses:
            if self.categorical and value not in self.choices:
                raise InputError(f"Knob {self.name!r}: the guess {value!r} is not among its choices.")
            if not self.categorical and (isinstance(value, str) or not self.low <= value <= self.high):
                raise InputError(
                    f"Knob {self.name!r}: the guess must be a number from {self.low:g} to {self.high:g}, "
                    f"not {value!r}."
                )

    def _check_step(self, step: float) -> None:
        if self.choices:
            raise InputError(f"Knob {self.name!r}: `step` goes with a range, not with choices; remove it.")
        if not max(abs(self.low), abs(self.high)) * 1e-12 < step <= (self.high - self.low) * (1 + 1e-9):
            raise InputError(
                f"Knob {self.name!r}: the step must be above 0 and fit in the range "
                f"[{self.low}, {self.high}], not {step}."
            )
        if self.integer and step % 1:
            raise InputError(f"Knob {self.name!r} takes whole numbers, so its step cannot be {step}.")

    def _adopt_choices(self) -> None:
        if len(set(self.choices)) < len(self.choices):
            raise InputError(f"Knob {self.name!r}: list each choice once.")
        numbers = [choice for choice in self.choices if not isinstance(choice, str)]
        if numbers and (len(numbers) < len(self.choices) or not all(map(math.isfinite, numbers))):
            raise InputError(f"Knob {self.name!r}: the choices must be all text or all finite numbers.")
        object.__setattr__(self, "low", float(min(numbers, default=0)))
        object.__setattr__(self, "high", float(max(numbers, default=len(self.choices) - 1)))

    @property
    def guesses(self) -> tuple[Value, ...]:
        """The values that the user expects to be best, if any."""
        if isinstance(self.guess, str | float | int):
            return (self.guess,)
        return tuple(self.guess or ())

    @property
    def categorical(self) -> bool:
        """Whether its choices are unordered labels."""
        return bool(self.choices) and isinstance(self.choices[0], str)

    @property
    def grid(self) -> Grid | None:
        """The values of a knob that has a step or takes whole numbers, and None for any other."""
        if self.choices or not (self.step or self.integer):
            return None
        start, step = float(math.ceil(self.low) if self.integer else self.low), float(self.step or 1)
        return Grid(start, step, math.floor((self.high - start) / step * (1 + 1e-13) + 1e-9))


@dataclass(frozen=True)
class Objective:
    """A measured variable to make low, high, or close to `value`."""

    name: str
    goal: Goal
    value: float | None = None

    def __post_init__(self) -> None:
        if self.goal not in ("minimize", "maximize", "match"):
            raise InputError(
                f'The goal must be "minimize" or "maximize", or "match" with a `value`, not {self.goal!r}.'
            )
        if self.goal == "match" and (self.value is None or not math.isfinite(self.value)):
            raise InputError(f'The goal "match" needs a finite `value` for {self.name!r}, like value = 70.')
        if self.goal != "match" and self.value is not None:
            raise InputError(f'`value` goes with the goal "match", not "{self.goal}"; remove one of them.')

    def merit(self, values: Array) -> Array:
        """Turn values of the variable into something to maximise."""
        if self.value is not None:
            return -abs(values - self.value)
        return values if self.goal == "maximize" else -values


@dataclass(frozen=True)
class Limit:
    """A measured variable whose expected value must stay within `low`..`high`.

    A setting keeps the limit if the posterior probability of that is at least `confidence`.
    """

    name: str
    low: float = -math.inf
    high: float = math.inf
    confidence: float = 0.8

    def __post_init__(self) -> None:
        if not self.low <= self.high or (math.isinf(self.low) and math.isinf(self.high)):
            raise InputError(f"Limit on {self.name!r}: give a finite min, max or both, with min at most max.")
        if not 0.5 <= self.confidence < 1:
            raise InputError(
                f"Limit on {self.name!r}: the confidence must be from 0.5 to below 1, not {self.confidence}."
            )


@dataclass(frozen=True)
class Bound:
    """What a measured variable can physically be."""

    name: str
    low: float = -math.inf
    high: float = math.inf

    def __post_init__(self) -> None:
        if not self.low < self.high:
            raise InputError(
                f"Bounds of {self.name!r}: low must be below high, not [{self.low}, {self.high}]."
            )


@dataclass(frozen=True)
class Mixture:
    """Knobs that are set together and sum to `total`."""

    knobs: tuple[str, ...]
    total: float


@dataclass(frozen=True)
class Tie:
    """Two knobs that are one quantity: `follower = offset + slope * leader`. Both are set, or neither."""

    leader: str
    follower: str
    offset: float
    slope: float


@dataclass(frozen=True, eq=False)
class Descriptors:
    """Numbers that describe the labels of the knob or context `name`, so that alike labels share evidence.

    `values[label, column]` is NaN where a number is unknown. Tables with the same cells are equal, whatever
    their `source`.
    """

    name: str
    labels: tuple[str, ...]
    columns: tuple[str, ...]
    values: NDArray[np.float64] = field(repr=False)
    source: str = ""  # the file, for messages
    notices: tuple[str, ...] = ()  # from reading it

    def __post_init__(self) -> None:
        values = np.array(self.values, float)
        values.flags.writeable = False
        object.__setattr__(self, "values", values)
        if values.shape != (len(self.labels), len(self.columns)) or not values.size or np.isinf(values).any():
            raise InputError(f"{self.title} need a row for each label, with a column or more of numbers.")
        if max(values.shape) > MOST_DESCRIPTORS:
            raise InputError(
                f"{self.title} have {len(self.labels):,} labels and {len(self.columns):,} columns; keep at "
                f"most {MOST_DESCRIPTORS:,} of each."
            )
        if repeated := [label for label, count in Counter(self.labels).items() if count > 1]:
            raise InputError(f"{self.title} list {repeated[0]!r} more than once; keep one row for it.")

    @property
    def title(self) -> str:
        """What messages call the table."""
        return f"The descriptors of {self.name!r}" + f" in {self.source}" * bool(self.source)

    @cached_property
    def digest(self) -> str:
        """A hash of the names, labels and values."""
        heading = repr((self.name, self.labels, self.columns))
        return sha256(heading.encode() + self.values.tobytes()).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Descriptors) and (self is other or self.digest == other.digest)

    def __hash__(self) -> int:
        return hash(self.digest)


@dataclass(frozen=True, eq=False)
class Candidates:
    """A table of the settings on offer: the knobs `names` take the values of one row together.

    `values[row, column]` is a number, the index of a label for a column in `levels`, or NaN where the row
    leaves that knob alone. Other knobs are free. Tables with the same cells are equal, whatever their
    `source`.
    """

    names: tuple[str, ...]
    values: NDArray[np.float64] = field(repr=False)
    levels: PMap[str, tuple[str, ...]] = field(default_factory=pmap)
    source: str = ""  # the file, for messages
    notices: tuple[str, ...] = ()  # from reading it

    def __post_init__(self) -> None:
        values = np.array(self.values, float)
        values.flags.writeable = False
        object.__setattr__(self, "values", values)
        if values.shape[1:] != (len(set(self.names)),) or not values.size or np.isinf(values).any():
            raise InputError(f"{self.title} need a row or more, and one column of finite values for a knob.")
        if len(values) > MOST_CANDIDATES:
            raise InputError(f"{self.title} have {len(values):,} rows; keep at most {MOST_CANDIDATES:,}.")

    @classmethod
    def of(cls, settings: Sequence[Setting], source: str = "") -> "Candidates":
        """Make a table with a row for each setting."""
        names = dict.fromkeys(name for setting in settings for name in setting)
        return cls.of_columns({name: [row.get(name) for row in settings] for name in names}, source)

    @classmethod
    def of_columns(cls, columns: Mapping[str, Sequence[Value | None]], source: str = "") -> "Candidates":
        """Make a table from each knob's values: all text or all numbers, and None where it is left alone."""
        levels, numbers = {}, []
        for name, cells in columns.items():
            kinds = {isinstance(cell, str) for cell in set(cells) - {None}}
            if len(kinds) > 1:
                raise InputError(f"The candidates give {name!r} both text and numbers; use one kind.")
            if True in kinds:
                levels[name] = tuple(sorted(map(str, set(cells) - {None})))
                index: dict[Value | None, int] = {label: at for at, label in enumerate(levels[name])}
                cells = [index.get(cell) for cell in cells]
            numbers.append(np.array(cells, float))
        return cls(tuple(columns), np.array(numbers).T, pmap(levels), source)

    @property
    def title(self) -> str:
        """What messages call the table."""
        return f"The candidates in {self.source}" if self.source else "The candidates"

    @cached_property
    def digest(self) -> str:
        """A hash of the names, labels and values."""
        heading = repr((self.names, sorted(self.levels.items())))
        return sha256(heading.encode() + self.values.tobytes()).hexdigest()

    def __len__(self) -> int:
        return len(self.values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Candidates) and (self is other or self.digest == other.digest)

    def __hash__(self) -> int:
        return hash(self.digest)
