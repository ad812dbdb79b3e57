"""Converting between Python values and the rows of a history, for `Study` and for simulators."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date, time
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pyrsistent import pmap, pvector

from cbo_cli.logs.columns import MAX_MAGNITUDE, truth_of
from cbo_cli.logs.roles.variables import INTERVENTION, context_value
from cbo_cli.logs.roles.wells import WELL, holds
from cbo_cli.logs.spelling import Beyond, Censored, censored, is_gap
from cbo_cli.logs.tables.objects import cell_text
from cbo_cli.logs.text import tidy
from core.errors import InputError
from core.history import History, tell
from core.problem import Problem, Setting, Value


@dataclass(frozen=True)
class Trial:
    """A finished experiment: the values that were set, and every value that its row records.

    Where `censored` says "below" or "above", the outcome is only a limit of detection.
    """

    setting: Setting
    outcome: Setting
    censored: Mapping[str, Literal["below", "above"]] = field(default_factory=dict)


def finished_trials(problem: Problem, history: History) -> list[Trial]:
    """Return the finished rows in which something was set, in the order of the log."""
    rows = history.was_set.any(axis=1) & ~unfinished(problem, history)
    return [row_trial(problem, history, row) for row in np.flatnonzero(rows).tolist()]


def row_trial(problem: Problem, history: History, row: int) -> Trial:
    """Return one row of the history, with labels as text and whole-number knobs as integers."""
    whole = {k.name for k in problem.knobs if k.integer or any(isinstance(c, int) for c in k.choices)}
    cells: dict[str, Value] = {
        name: history.levels[name][int(value)] if name in history.levels else value
        for name, value in zip(history.names, history.values[row].tolist(), strict=True)
        if not math.isnan(value)
    }
    cells |= {name: int(cells[name]) for name in whole & set(cells) if float(cells[name]).is_integer()}
    marks = zip(history.names, history.was_set[row], strict=True)
    setting = {name: cells[name] for name, mark in marks if mark}
    errors, sides = (
        {} if table is None else {n: x for n, x in zip(history.names, table[row].tolist(), strict=True) if x}
        for table in (history.errors, history.sides)
    )
    cells |= {column: errors[name] for name, column in problem.errors if name in errors}
    return Trial(setting, cells, {name: "below" if side < 0 else "above" for name, side in sides.items()})


def as_values(problem: Problem, cells: Mapping[str, Any]) -> dict[str, Value]:
    """Normalise names and values to what a log would read back, so that a resumed run sees the same data."""
    values: dict[str, Value] = {}
    labelled = {knob.name for knob in problem.knobs if knob.categorical}
    described = {table.name for table in problem.descriptors}
    results, exact = problem.outputs, (problem.target, *problem.knob_names)
    for key, cell in cells.items():
        if not isinstance(key, str) or key.strip().casefold() in ("", INTERVENTION):
            raise InputError(f"{key!r} cannot name a variable; choose another name.")
        name = key if key in exact else key.strip()
        given = name in (*problem.knob_names, *problem.context, problem.order)
        if name in problem.error_columns:
            values[name] = _as_error(name, cell)
        elif name in problem.ignore or name in labelled:
            values[name] = math.nan if cell is None or is_missing(cell) else str(cell)
        elif name == problem.order and isinstance(cell, date | time | np.datetime64):
            values[name] = cell_text(cell) or math.nan
        elif name in described and isinstance(cell, str):
            values[name] = cell.strip() or math.nan
        elif name in problem.context and isinstance(cell, str) and re.fullmatch(r"0\d+", cell.strip()):
            values[name] = cell.strip()  # Lot 007 is not lot 7.
        elif name in results and isinstance(cell, str) and (truth := truth_of(cell)) is not None:
            values[name] = truth
        elif not given and isinstance(cell, str) and (reading := censored(cell)):
            values[name] = _as_beyond(name, cell, reading)
        else:
            values[name] = _as_value(name, cell)
    return values


def _as_value(name: str, cell: Any) -> Value:
    """Convert a cell to a number or a label.

    None gives NaN, "3" gives 3, and a one-element array its element.
    """
    try:
        scalar = cell.item() if hasattr(cell, "item") else cell
        value = math.nan if scalar is None else float(scalar)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        if isinstance(cell, str):
            return cell.strip() or math.nan
        raise InputError(f"{name!r} must be one number or label, not {cell!r}.") from error
    if abs(value) > MAX_MAGNITUDE:
        raise InputError(f"{name!r} must be finite and within {MAX_MAGNITUDE:g} of 0, not {value}.")
    return int(scalar) if isinstance(scalar, int) else value


def _as_error(name: str, cell: Any) -> float:
    error = math.nan if isinstance(cell, str) and is_gap(cell) else _as_value(name, cell)
    if isinstance(error, str) or error < 0:
        raise InputError(f"{name!r} is a standard error, so it must be 0 or more, or None; not {cell!r}.")
    return error


def _as_beyond(name: str, cell: str, reading: Censored) -> Beyond:
    limit = reading.limit
    if limit and limit.ambiguous and "," in cell:
        raise InputError(f"{name!r}: {cell!r} is ambiguous. Use a decimal point, and no thousands separator.")
    beyond = Beyond(tidy(cell))
    beyond.side = reading.side
    beyond.limit = float(_as_value(name, limit.readings[max(limit.readings)])) if limit else None
    return beyond


def is_missing(value: Value) -> bool:
    return isinstance(value, float) and math.isnan(value)


def checked_setting(problem: Problem, history: History, setting: Mapping[str, Any]) -> dict[str, Value]:
    """Validate a setting and return it as plain values.

    Like a row of a log, it may lie outside the ranges.
    """
    values, knobs = as_values(problem, setting), problem.knob_names
    for name, value in values.items():
        if name not in knobs:
            raise InputError(f"{name!r} is not a knob; the knobs are {', '.join(knobs)}.")
        if is_missing(history.encode(name, value)):
            raise InputError(f"Knob {name!r} is set but has no value; give one or leave it out.")
    if problem.designed and (unset := [name for name in knobs if name not in values]):
        raise InputError(f"A designed experiment sets every knob; give a value for {unset[0]!r}.")
    return values


def checked_settings(problem: Problem, history: History, settings: Any) -> list[dict[str, Value]]:
    """Validate a list of dicts, or a DataFrame in which a blank cell means that the knob is not set."""
    if hasattr(settings, "itertuples"):
        rows = settings.astype(object).where(settings.notna(), None).to_dict("records")
        settings = [{name: cell for name, cell in row.items() if cell is not None} for row in rows]
    settings = list(settings)
    if not all(hasattr(setting, "items") for setting in settings):
        raise InputError('Give a list of settings or a DataFrame. For one setting, write [{"feed": 6}].')
    return [checked_setting(problem, history, setting) for setting in settings]


def checked_context(problem: Problem, history: History, context: Mapping[str, Any]) -> dict[str, Value]:
    """Validate a context, and return each value in the form of its column: a label or a number."""
    values = as_values(problem, context)
    for name, value in values.items():
        if name not in problem.context:
            known = f"it lists {', '.join(problem.context)}" if problem.context else "add it there"
            raise InputError(f"{name!r} is not listed under `context` in the problem; {known}.")
        if is_missing(value):
            raise InputError(f"The context {name!r} has no value; give one or leave it out.")
    return {name: context_value(problem, history, name, value) for name, value in values.items()}


def with_result(problem: Problem, history: History, setting: Setting, outcome: Setting) -> History:
    """Record that `setting` gave `outcome`.

    It stops being pending, and counts as failed if the target is NaN.
    """
    if problem.target not in outcome:
        raise InputError(
            f"The outcome lacks the target {problem.target!r}; give it, as NaN if the run failed."
        )
    history = _without_pending(history, setting)
    ignored = {*problem.ignore, *problem.error_columns, *setting, problem.order}
    ignored |= {
        name for name in outcome if name not in history.names and holds(WELL, name, [str(outcome[name])])
    }
    measured = {
        name: value for name, value in outcome.items() if name not in ignored and not is_missing(value)
    }
    if failed := bool(setting) and is_missing(outcome[problem.target]):
        history = _with_failure(problem, history, setting, outcome)
        if not (readings := failed_readings(problem, history, measured)):
            return history
        measured = readings | {name: measured[name] for name in problem.context if name in measured}
    numeric = {*problem.outputs, *(bound.name for bound in problem.bounds), *dict(problem.errors)}
    free = {*problem.context, *problem.results} - numeric
    measured |= {n: context_value(problem, history, n, measured[n]) for n in problem.context if n in measured}
    beyond = {n: cell for n, cell in measured.items() if isinstance(cell, Beyond) and n not in history.levels}
    measured |= {name: cell.limit or 0.0 for name, cell in beyond.items()}
    for name, value in measured.items():
        if isinstance(value, str) and name in numeric:
            raise InputError(f"{name!r} must be a number, not {value!r}.")
        history = _with_room_for(history, name, value, name not in free)
    errors = {name: outcome.get(column, math.nan) for name, column in problem.errors if name in measured}
    history = tell(
        history,
        setting,
        measured,
        {name: float(error) for name, error in errors.items() if not is_missing(error)},
        {name: cell.side for name, cell in beyond.items()},
    )
    if (row := _pending_row(problem, history)) is None:
        row = len(history) - 1
    else:
        history = _with_last_row_in(history, row)
    return replace(history, failed_rows=history.failed_rows | {row}) if failed else history


def failed_readings(problem: Problem, history: History, outcome: Setting) -> dict[str, Value]:
    """Return what a failed run measured. An error message is no measurement, and starts no new variable."""
    return {
        name: value
        for name, value in outcome.items()
        if name in (*history.names, *problem.error_columns)
        and name not in problem.context
        and not is_missing(value)
        and (isinstance(value, Beyond) or isinstance(value, str) == (name in history.levels))
    }


def unfinished(problem: Problem, history: History) -> NDArray:
    """Mark the rows that are pending or failed experiments, and in the history for their other values."""
    if problem.target not in history.names:
        return np.zeros(len(history), bool)
    sets_knob = history.was_set[:, np.isin(history.names, problem.knob_names)].any(1)
    return sets_knob & np.isnan(history.values[:, history.names.index(problem.target)])


def _pending_row(problem: Problem, history: History) -> int | None:
    """Return the first earlier row that has the last row's setting, and awaits its target."""
    values, was_set = history.values, history.was_set
    same = ((was_set == was_set[-1]) & ((values == values[-1]) | ~was_set)).all(1)
    rows = np.flatnonzero((same & unfinished(problem, history))[:-1]).tolist()
    return next((row for row in rows if row not in history.failed_rows), None)


def _with_last_row_in(history: History, row: int) -> History:
    """Move the last row's values into an earlier row."""

    def merged(cells: NDArray) -> NDArray:
        earlier = cells[:-1].copy()
        earlier[row] = np.where(np.isnan(history.values[-1]), earlier[row], cells[-1])
        return earlier

    errors, sides = (None if cells is None else merged(cells) for cells in (history.errors, history.sides))
    return replace(
        history, values=merged(history.values), was_set=history.was_set[:-1], errors=errors, sides=sides
    )


def _with_failure(problem: Problem, history: History, setting: Setting, outcome: Setting) -> History:
    known = [name for name in problem.context if not is_missing(outcome.get(name, math.nan))]
    context = {name: context_value(problem, history, name, outcome[name]) for name in known}
    for name, value in context.items():
        history = _with_room_for(history, name, value, any(b.name == name for b in problem.bounds))
    contexts = history.failed_contexts.set(len(history.failed), pmap(context))
    return replace(history, failed=history.failed.append(setting), failed_contexts=contexts)


def _without_pending(history: History, setting: Setting) -> History:
    for index, waiting in enumerate(history.pending):
        if dict(waiting) == dict(setting):
            return replace(history, pending=pvector(history.pending).delete(index))
    return history


def _with_room_for(history: History, name: str, value: Value, must_be_number: bool) -> History:
    """Add a column for `name` if the history has none, and add `value` to its labels if it is a new one."""
    is_new = name not in history.names
    if is_new:
        place = sum(other.casefold() < name.casefold() for other in history.names)
        history = history.with_columns((*history.names[:place], name, *history.names[place:]))
    labels = history.levels.get(name, ())
    unrecorded = np.isnan(history.values[:, history.names.index(name)]).all() and not must_be_number
    if (is_new or unrecorded or name in history.levels) and isinstance(value, str) and value not in labels:
        history = replace(history, levels=history.levels.set(name, (*labels, value)))
    return history
