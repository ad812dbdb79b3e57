"""Reading the settings that `cbo predict` is asked about, from a table or from `--set`."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cbo_cli.logs.columns import MAX_MAGNITUDE, Column, read_column, read_labels
from cbo_cli.logs.roles.knobs import stated_extents
from cbo_cli.logs.roles.rows import read_interventions
from cbo_cli.logs.roles.variables import INTERVENTION, adopt_names
from cbo_cli.logs.spelling import spell
from cbo_cli.logs.tables.objects import dicts_table
from cbo_cli.logs.tables.sources import about_file, read_table
from cbo_cli.logs.tables.table import Table
from cbo_cli.logs.text import fold, listed, nearest, quoted
from core.errors import InputError
from core.history import History
from core.problem import Knob, Problem, Value

_MOST_SETTINGS = 100_000
_FURTHEST = 1e9  # how far from a knob's range a value may lie, in widths of that range


class Question(NamedTuple):
    """A setting to forecast. If it comes from a table, it has that row's context and number."""

    setting: dict[str, Value]
    context: dict[str, Value]
    row: int | None = None


def read_settings(
    path: Path, problem: Problem, history: History, notices: list[str], encoding: str | None = None
) -> list[Question]:
    """Read a table of settings, in any format of a log. `problem` has the scales that the model uses.

    A blank cell means that the knob is not set, or that the context takes its default.
    """
    said: list[str] = []
    wanted = (*problem.knob_names, *problem.context)
    table = read_table(path, wanted, said, encoding, stated_extents(problem))
    table = adopt_names(table, wanted, problem.ignore, said)
    _check_table(table, problem, said)
    marks = read_interventions(table) if INTERVENTION in table.names and not problem.designed else None
    if marks is not None:
        said.append(f"Each row sets only the knobs that its `{INTERVENTION}` lists.")
    questions = [Question({}, {}, row) for row in table.lines.tolist()]
    for name in (name for name in wanted if name in table.names):
        index, is_knob = table.names.index(name), name in problem.knob_names
        column = _column(table, index, problem, history, said)
        needed = np.full(len(table), is_knob and problem.designed)
        if is_knob and marks is not None:
            needed = marks.get(name, needed)
            column = Column(np.where(needed, column.values, np.nan), column.labels)
        for row, number in enumerate(column.values.tolist()):
            if math.isnan(number):
                if needed[row]:
                    why = "a designed experiment sets every knob" if problem.designed else "the row sets it"
                    raise InputError(f"{table.place(row, index)} has no value, but {why}. Fill it in.")
                continue
            value = column.labels[int(number)] if column.labels else number
            if not is_knob:
                questions[row].context[name] = value
            elif fault := _fault(problem.knob(name), history, value):
                raise InputError(f"{table.place(row, index)}: {fault}")
            else:
                questions[row].setting[name] = _in_kind(problem.knob(name), value)
    notices += about_file(str(path), said, encoded=True)
    return questions


def typed_setting(typed: Mapping[str, str], problem: Problem, history: History) -> Question:
    """Build a question from the values of `--set`. Names and labels are matched regardless of case."""
    setting: dict[str, Value] = {}
    for given, text in typed.items():
        knob = _knob_named(given, problem)
        if knob.name in setting:
            raise InputError(f"--set {quoted(knob.name)} is given twice; give it once.")
        value = _typed_value(knob, history, text)
        if fault := _fault(knob, history, value):
            raise InputError(f"--set {given}: {fault}")
        setting[knob.name] = _in_kind(knob, value)
    if unset := [name for name in problem.always_set if name not in setting]:
        raise InputError(f"A designed experiment sets every knob. Add --set NAME=VALUE for {listed(unset)}.")
    return Question(setting, {})


def _check_table(table: Table, problem: Problem, notices: list[str]) -> None:
    absent = [name for name in problem.knob_names if name not in table.names]
    if not table.names:
        raise InputError(f"{table.label} is empty. It needs a header that names knobs, and a row a setting.")
    if absent and (problem.designed or len(absent) == len(problem.knobs)):
        need = "A designed experiment sets every knob." if problem.designed else "It must name some knob."
        missing = f"{table.label} has no column {quoted(absent[0])}. {need} {nearest(absent[0], table.names)}"
        raise InputError(" ".join((missing, *notices)))
    if not 0 < len(table) <= _MOST_SETTINGS:
        raise InputError(f"{table.label} has {len(table):,} settings; give from 1 to {_MOST_SETTINGS:,}.")
    used = ("", *problem.knob_names, *problem.context, *problem.ignore, INTERVENTION)
    if spare := [name for name in table.names if name not in used]:
        notices.append(f"Left out {listed(spare)}: no knob or context has that name.")
    if absent:
        notices.append(f"There is no column for {listed(absent)}, so no row sets that.")


def _column(table: Table, index: int, problem: Problem, history: History, notices: list[str]) -> Column:
    name = table.names[index]
    for described in problem.descriptors:
        if described.name == name:
            return read_labels(table, index, described.labels, notices)
    if name in history.levels:
        return read_labels(table, index, history.levels[name], notices)
    recorded = not np.isnan(history.values[:, history.names.index(name)]).all()
    return read_column(table, index, name in problem.knob_names or recorded, notices)


def _knob_named(given: str, problem: Problem) -> Knob:
    alike = [knob for knob in problem.knobs if knob.name == given]
    if len(alike := alike or [knob for knob in problem.knobs if fold(knob.name) == fold(given)]) == 1:
        return alike[0]
    if fold(given) in map(fold, problem.context):
        raise InputError(f"--set {quoted(given)}: that is context, which cannot be set. Use --context.")
    raise InputError(f"--set {quoted(given)}: that is no knob. The knobs are {listed(problem.knob_names)}.")


def _typed_value(knob: Knob, history: History, text: str) -> Value:
    if knob.categorical:
        column = read_labels(dicts_table([{knob.name: text}]), 0, history.levels[knob.name], [])
        return text if math.isnan(index := column.values[0]) else column.labels[int(index)]
    number = spell(text)
    if number is None or number.unit or (number.ambiguous and "," in text):
        raise InputError(f"--set {knob.name}: {quoted(text)} is not a plain number. Write it like 1234.5.")
    return number.readings[max(number.readings)]


def _fault(knob: Knob, history: History, value: Value) -> str | None:
    """Return why no forecast is possible for this value, or None.

    Merely breaking a rule is no such reason.
    """
    if isinstance(value, str):
        known = history.levels[knob.name]
        hint = nearest(value, known).replace("The columns", "The choices")
        return None if value in known else f"{quoted(value)} is no choice of {quoted(knob.name)}. {hint}"
    if knob.scale == "log" and value <= 0:
        return f"{quoted(knob.name)} is modelled on a log scale, so it must be above 0, not {value:g}."
    if abs(value - knob.low) > min(_FURTHEST * (knob.high - knob.low or abs(knob.low) or 1), MAX_MAGNITUDE):
        return f"{value:g} is out of all reach of the range [{knob.low:g}, {knob.high:g}]. Check its units."
    return None


def _in_kind(knob: Knob, value: Value) -> Value:
    """Return a whole number as an integer if the knob takes integers."""
    whole = knob.integer or any(isinstance(choice, int) for choice in knob.choices)
    return int(value) if whole and isinstance(value, float) and value.is_integer() else value
