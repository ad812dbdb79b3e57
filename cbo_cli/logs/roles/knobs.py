"""A problem given by flags or keyword arguments, and completing it with ranges and mixtures from the log."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from cbo_cli.host import command_line
from cbo_cli.logs.columns import Column
from cbo_cli.logs.text import fold, listed, nearest, quoted
from core.errors import InputError
from core.messages import Message
from core.problem import Bound, Goal, Knob, Limit, Mixture, Problem

# Shares rounded to two digits miss their total by up to this fraction.
_MIXTURE_TOLERANCE = 0.021
_FEWEST_MIXTURE_ROWS = 5
_MOST_MIXTURE_ROWS = 5000

# A screening design tries a few levels many times each. Such a knob is limited to those levels.
_MOST_LEVELS = 8
_ROWS_PER_LEVEL = 6


@dataclass(frozen=True)
class Flags:
    """A problem as command-line flags or keyword arguments give it, to be completed from the log.

    Each of `knobs` is a `Knob`, `NAME=LOW:HIGH` or a bare `NAME`. If there are none, every usable column
    becomes a knob.
    """

    target: str
    goal: Goal
    knobs: tuple[str | Knob, ...] = ()
    designed: bool = False
    context: tuple[str, ...] = ()
    value: float | None = None  # for the goal "match"


def named_knobs(knobs: Iterable[str] | Mapping[str, tuple[float, float]]) -> tuple[str | Knob, ...]:
    """Build `Flags.knobs` from one name, several names, or a mapping of names to `(low, high)`."""
    if isinstance(knobs, Mapping):
        return tuple(_ranged_knob(str(name).strip(), ends) for name, ends in knobs.items())
    return (knobs,) if isinstance(knobs, str) else tuple(knobs)


def _ranged_knob(name: str, ends: tuple[float, float]) -> Knob:
    remedy = f"Knob {name!r}: give (low, high), or list choices in a problem file."
    if isinstance(ends, str | bytes | set | frozenset | Mapping):
        raise InputError(remedy)
    try:
        low, high = map(float, ends)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(remedy) from error
    return Knob(name, low, high)


def possible_names(flags: Flags) -> Iterator[str]:
    """Yield each column name that the knobs may mean. Only the log shows whether an = is part of a name."""
    for given in flags.knobs:
        yield from (
            (given.name,) if isinstance(given, Knob) else filter(None, (given, given.rpartition("=")[0]))
        )


def parse_knobs(flags: Flags, columns: Collection[str] = ()) -> dict[str, Knob | None]:
    """Map each named knob to its `Knob`, or to None if the log is to give its range or choices.

    `columns` are the log's column names, which may themselves contain an equals sign.
    """
    knobs: dict[str, Knob | None] = {}
    for given in flags.knobs:
        name, knob = (given.name, given) if isinstance(given, Knob) else _parse_knob(given, columns)
        if name in knobs:
            raise InputError(f"--knob {quoted(name)} is given twice; give it once.")
        knobs[name] = knob
    return knobs


def _parse_knob(text: str, columns: Collection[str]) -> tuple[str, Knob | None]:
    name, equals, ends = text.rpartition("=")
    known = set(map(fold, columns))
    is_column = fold(text) in known
    if not equals or (is_column and not (name and fold(name) in known and ":" in ends)):
        return text.strip(), None
    try:
        low, high = map(float, ends.split(":"))
    except ValueError as error:
        hint = f" {nearest(text, list(columns))}" if columns and fold(name) not in known else ""
        raise InputError(
            f"--knob {quoted(text)}: write NAME=LOW:HIGH, like temperature=20:80.5, or a bare NAME to take "
            f"the range or choices from the log.{hint}"
        ) from error
    try:
        return name.strip(), Knob(name.strip(), low, high)
    except InputError as error:
        raise InputError(f"--knob {quoted(text)}: {error}") from error


def stated_extents(spec: Problem | Flags) -> dict[str, tuple[float, float]]:
    """Return the low and high end of each limit, bound and numeric knob that the user stated.

    They show whether the problem counts a workbook's percentages in percent or in fractions.
    """
    stated: Iterable[Bound | Limit | Knob] = (
        _ranged(spec)
        if isinstance(spec, Flags)
        else (*spec.limits, *spec.bounds, *(knob for knob in spec.knobs if not knob.categorical))
    )
    return {each.name: (each.low, each.high) for each in stated}


def _ranged(flags: Flags) -> Iterator[Knob]:
    for given in flags.knobs:
        try:
            yield from filter(None, parse_knobs(replace(flags, knobs=(given,))).values())
        except InputError:
            continue  # No range. Whether it is a name or a mistake is settled once the columns are known.


def complete_problem(
    flags: Flags, columns: Mapping[str, Column], outcomes: Collection[str], notices: list[str]
) -> Problem:
    """Build the problem from `flags` and the log. If no knob is named, each varying column is one.

    The `outcomes` and the context never become knobs in that way.
    """
    given = parse_knobs(flags, columns) or {
        name: None
        for name, column in columns.items()
        if name not in (*outcomes, *flags.context) and column.known.size and np.ptp(column.known)
    }
    if not given and not any(column.values.size for column in columns.values()):
        raise InputError("The log has no rows to take knobs from. Name each with --knob NAME=LOW:HIGH.")
    if not given:
        raise InputError(
            "No column besides the target can be a knob. Name one with --knob NAME=LOW:HIGH. "
            + " ".join(notices)
        )
    mixtures = find_mixtures({name: columns[name] for name in given})
    shares = {name for mixture in mixtures for name in mixture.knobs}
    knobs = tuple(knob or _knob_from_log(name, columns[name], name in shares) for name, knob in given.items())
    taken = [knob for knob in knobs if given[knob.name] is None]
    if not flags.knobs:
        notices.append(
            Message(
                "No knobs were named, so every other usable column is one.",
                "If some cannot be set, name the rest with --knob, or draft a problem file with `cbo init`.",
            )
        )
    if taken:
        notices.append(f"Took from the log: {'; '.join(map(_described, taken))}.")
    if whole := [knob.name for knob in taken if not knob.choices and columns[knob.name].whole]:
        notices.append(
            Message(
                f"The log has only whole numbers for {listed(whole)}.",
                "If fractions cannot be set, say `integer = true` in a problem file.",
            )
        )
    problem = Problem(
        flags.target, flags.goal, knobs, designed=flags.designed, context=flags.context, value=flags.value
    )
    for mixture in mixtures:
        problem = _with_mixture(problem, mixture, notices)
    return problem


def _knob_from_log(name: str, column: Column, share: bool) -> Knob:
    """Give a knob the labels, levels or range of its column. A `share` of a mixture always gets a range."""
    if column.labels:
        return Knob(name, choices=column.labels)
    levels = np.unique(column.known)
    if levels.size < 2:
        raise InputError(
            f"--knob {quoted(name)}: the log has fewer than two values of it. "
            f"Give --knob {command_line(name + '=LOW:HIGH')}."
        )
    if not share and levels.size <= _MOST_LEVELS and column.known.size >= _ROWS_PER_LEVEL * levels.size:
        return Knob(name, choices=tuple(int(level) if column.whole else float(level) for level in levels))
    return Knob(name, float(levels[0]), float(levels[-1]))


def _described(knob: Knob) -> str:
    if knob.categorical:
        return f"{quoted(knob.name)} among {len(knob.choices)} labels"
    if knob.choices:
        return f"{quoted(knob.name)} at its levels {', '.join(f'{level:g}' for level in knob.choices)} only"
    return f"{quoted(knob.name)} from {knob.low:g} to {knob.high:g}"


def _with_mixture(problem: Problem, mixture: Mixture, notices: list[str]) -> Problem:
    """Add `mixture` to the problem, unless the knobs' ranges cannot reach its total."""
    found = f"{listed(mixture.knobs)} sum to {mixture.total:g} throughout the log"
    try:
        problem = replace(problem, mixtures=(*problem.mixtures, mixture))
    except InputError:
        notices.append(f"{found}, but their ranges rule that total out, so suggestions do not keep it.")
    else:
        notices.append(
            Message(f"{found}, so suggestions keep that total.", "A problem file can say otherwise.")
        )
    return problem


def find_mixtures(columns: Mapping[str, Column]) -> tuple[Mixture, ...]:
    """Find disjoint groups of non-negative columns whose sum is constant, although each of them varies."""
    names = sorted(name for name, column in columns.items() if _could_be_share(column))
    if len(names) < 2:
        return ()
    values = np.column_stack([columns[name].values[:_MOST_MIXTURE_ROWS] for name in names])
    mixtures: list[Mixture] = []
    for group in _likely_groups(values):
        knobs = tuple(names[at] for at in group)
        total = _constant_total(values[:, group])
        if total is not None and not any(set(knobs) & set(mixture.knobs) for mixture in mixtures):
            mixtures.append(Mixture(knobs, total))
    return tuple(mixtures)


def _could_be_share(column: Column) -> bool:
    known = column.known
    return not column.labels and known.size >= _FEWEST_MIXTURE_ROWS and 0 <= known.min() < known.max()


def _likely_groups(values: NDArray[np.float64]) -> list[list[int]]:
    """Propose groups of columns that may sum to a constant, ending with the group of all columns.

    Regressed on all other columns, a mixture's component has slope -1 on the other components and 0 on the
    rest. The slopes of all these regressions are read from the precision matrix.
    """
    everything = list(range(values.shape[1]))
    complete = values[~np.isnan(values).any(1)]
    if len(complete) < _FEWEST_MIXTURE_ROWS:
        return [everything]
    scale = np.ptp(complete, axis=0)
    scale[scale < 1e-150] = 1
    covariance = np.cov(complete / scale, rowvar=False)
    precision = np.linalg.inv(covariance + 1e-9 * np.eye(len(everything)))
    slopes = -precision / np.diag(precision)[:, None] * (scale[:, None] / scale)
    groups = {tuple(np.flatnonzero(np.abs(row + 1) < 0.25).tolist()) for row in slopes}
    return [*(list(group) for group in sorted(groups) if len(group) > 1), everything]


def _constant_total(shares: NDArray[np.float64]) -> float | None:
    """Return the total that 95% of the complete rows nearly sum to, or None if there is none."""
    shares = shares[~np.isnan(shares).any(1)]
    if len(shares) < _FEWEST_MIXTURE_ROWS:
        return None
    sums = shares.sum(1)
    middle = float(np.median(sums))
    miss = float(np.quantile(np.abs(sums - middle), 0.95))
    if miss >= _MIXTURE_TOLERANCE * middle or miss >= 0.1 * np.ptp(shares, axis=0).min():
        return None
    # The roundest number that the sums allow: 100 rather than 100.01.
    roundings = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return next(total for total in roundings if abs(total - middle) <= miss + 1e-12 * middle)
