"""Converting between Python values and the rows of a history, for `Study` and for simulators."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, time
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyrsistent import pmap, pvector

from cbo_cli.logs.columns import MAX_MAGNITUDE, truth_of
from cbo_cli.logs.roles.variables import INTERVENTION, context_value
from cbo_cli.logs.tables.objects import cell_text
from core.errors import InputError
from core.history import History, tell
from core.problem import Problem, Setting, Value


@dataclass(frozen=True)
class Trial:
    """A finished experiment: the values that were set, and every value that its row records."""

    setting: Setting
    outcome: Setting


def finished_trials(problem: Problem, history: History) -> list[Trial]:
    """Return the rows in which something was set, in the order of the log."""
    return [row_trial(problem, history, row) for row in np.flatnonzero(history.was_set.any(axis=1)).tolist()]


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
    return Trial({name: cells[name] for name, mark in marks if mark}, cells)


def as_values(problem: Problem, cells: Mapping[str, Any]) -> dict[str, Value]:
    """Normalise names and values to what a log would read back, so that a resumed run sees the same data."""
    values: dict[str, Value] = {}
    labelled = {knob.name for knob in problem.knobs if knob.categorical}
    results, exact = problem.outputs, (problem.target, *problem.knob_names)
    for key, cell in cells.items():
        if not isinstance(key, str) or key.strip().casefold() in ("", INTERVENTION):
            raise InputError(f"{key!r} cannot name a variable; choose another name.")
        name = key if key in exact else key.strip()
        if name in problem.ignore or name in labelled:
            values[name] = math.nan if cell is None or is_missing(cell) else str(cell)
        elif name == problem.order and isinstance(cell, date | time | np.datetime64):
            values[name] = cell_text(cell) or math.nan
        elif name in problem.context and isinstance(cell, str) and re.fullmatch(r"0\d+", cell.strip()):
            values[name] = cell.strip()  # Lot 007 is not lot 7.
        elif name in results and isinstance(cell, str) and (truth := truth_of(cell)) is not None:
            values[name] = truth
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
    return {name: context_value(history, name, value) for name, value in values.items()}


def with_result(problem: Problem, history: History, setting: Setting, outcome: Setting) -> History:
    """Record that `setting` gave `outcome`.

    It stops being pending, and counts as failed if the target is NaN.
    """
    if problem.target not in outcome:
        raise InputError(
            f"The outcome lacks the target {problem.target!r}; give it, as NaN if the run failed."
        )
    history = _without_pending(history, setting)
    if setting and is_missing(outcome[problem.target]):
        return _with_failure(problem, history, setting, outcome)
    ignored = {*problem.ignore, *setting, problem.order}
    measured = {
        name: value for name, value in outcome.items() if name not in ignored and not is_missing(value)
    }
    free = {*problem.context, *problem.results} - {*problem.outputs, *(b.name for b in problem.bounds)}
    measured |= {n: context_value(history, n, measured[n]) for n in problem.context if n in measured}
    for name, value in measured.items():
        history = _with_room_for(history, name, value, name not in free)
    return _with_last_row_merged(problem, tell(history, setting, measured))


def awaiting_target(problem: Problem, history: History) -> NDArray:
    """Mark the rows that are pending experiments, and in the history only for their other outputs."""
    if problem.target not in history.names:
        return np.zeros(len(history), bool)
    sets_knob = history.was_set[:, np.isin(history.names, problem.knob_names)].any(1)
    return sets_knob & np.isnan(history.values[:, history.names.index(problem.target)])


def _with_last_row_merged(problem: Problem, history: History) -> History:
    """Move the last row's values into an earlier row with its setting that awaits its target, if any does."""
    values, was_set = history.values, history.was_set
    same = ((was_set == was_set[-1]) & ((values == values[-1]) | ~was_set)).all(1)
    rows = np.flatnonzero((same & awaiting_target(problem, history))[:-1])
    if not len(rows):
        return history

    def merged(cells: NDArray) -> NDArray:
        earlier = cells[:-1].copy()
        earlier[rows[0]] = np.where(np.isnan(values[-1]), earlier[rows[0]], cells[-1])
        return earlier

    errors, sides = (None if cells is None else merged(cells) for cells in (history.errors, history.sides))
    return replace(history, values=merged(values), was_set=was_set[:-1], errors=errors, sides=sides)


def _with_failure(problem: Problem, history: History, setting: Setting, outcome: Setting) -> History:
    known = [name for name in problem.context if not is_missing(outcome.get(name, math.nan))]
    context = {name: context_value(history, name, outcome[name]) for name in known}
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
