"""Working out a problem from the names and values in a log, for the draft that `cbo init` writes.

A log cannot show what is to be optimised, or in which direction. Without an intervention column, it cannot
show what was set either. The draft leaves these open, and the rest of it assumes the likeliest answers.
"""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from cbo_cli.logs.columns import Column, read_errors, read_truths
from cbo_cli.logs.dates import read_times
from cbo_cli.logs.load import Log, interpret
from cbo_cli.logs.roles.bookkeeping import DATES, FIXED, SINGLE_VALUE, reason_from_cells
from cbo_cli.logs.roles.described import Described, find_described
from cbo_cli.logs.roles.knobs import Flags, stated_extents
from cbo_cli.logs.roles.results import (
    derived_caution,
    derived_results,
    gated_cautions,
    gated_results,
    spread_columns,
    standard_errors,
)
from cbo_cli.logs.roles.rows import read_interventions
from cbo_cli.logs.roles.variables import INTERVENTION, Needs, adopt_names, names_a_group, read_variable
from cbo_cli.logs.spelling import spell
from cbo_cli.logs.tables.sources import Source, read_table
from cbo_cli.logs.tables.table import Table
from cbo_cli.logs.text import holds_smiles, listed, listed_few, quoted, tidy, words_of
from core.errors import InputError
from core.history import History
from core.problem import Bound, Goal, Knob, Problem

# Words in a column's name that mark ambient conditions, the date of a run, or a percentage.
_SURROUNDINGS = re.compile(
    r"\b(humidity|rh|ambient|weather|outdoor|outside|barometric|room temp(erature)?)\b"
)
_OF_A_RUN = re.compile(r"((run|experiment|start|test|sample) )?(date|date ?time|time ?stamp)( [a-z]{2,4})?")
_PERCENT = re.compile(r"\b(percent(age)?|pct)\b")
_SHARE = re.compile(r"\b(yield|yld|conversion|selectivity|purity|recovery|viability|accuracy|efficiency)\b")
# These quantities can be negative or above 100, even in percent.
_SIGNED_OR_OPEN = re.compile(
    r"\b(change|growth|gain|increase|relative|error|return|strain|elongation|ee|de)\b"
)

# A knob's step is guessed from at least this many values, and divides its range into at most this many.
_FEWEST_VALUES = 5
_MOST_STEPS = 200
_MOST_ROUNDED_STEPS = 40  # With more, a step of 0.1 or 0.01 is only how the values were rounded.
_CHANCE = 0.01  # A grid counts if arbitrary values would fall on it with a lower probability than this.

_SPREAD_REASON = "the error or spread of a measurement"
# Words that mark a likely target, and a likely yes-or-no target.
_RESULT = re.compile(r"\b(y|yield|yld|target|objective|result|outcome|response|score|loss|accuracy)\b")
_VERDICT = re.compile(r"\b(success(ful)?|succeeded|pass(ed)?|stable|works|worked)\b")


@dataclass(frozen=True)
class Draft:
    """A log under the likeliest problem, and those of the problem's keys that only the user can fill in.

    If the knobs are `unknown`, `constants` gives the value of each column that has kept to one so far, and
    that may be a knob all the same. The columns in `described` are to become tables of descriptors.
    """

    log: Log
    unknown: tuple[str, ...]
    constants: Mapping[str, str]
    described: tuple[Described, ...]


def guess_problem(
    source: Source,
    target: str | None,
    goal: Goal | None,
    knobs: tuple[str, ...],
    designed: bool | None,
    encoding: str | None = None,
    context: tuple[str, ...] = (),
    value: float | None = None,
    sheet: str | None = None,
) -> Draft:
    """Draft a problem for the log. Arguments that are None or empty were not given."""
    notices: list[str] = []
    wanted = [target, *context] if target else list(context)
    extents = stated_extents(Flags(target or "", "maximize", knobs))
    table = adopt_names(read_table(source, wanted, notices, encoding, extents, sheet), wanted, (), notices)
    if not len(table):
        raise InputError(f"{table.label} has no rows to draft from. Add some, or write the problem file.")
    unknown = ["target"] * (target is None) + ["goal"] * (goal is None)
    target = _guess_target(table) if target is None else target
    if not knobs and (knobs := tuple(name for name in read_interventions(table) if name != target)):
        notices.append(f"Took as knobs what the `{INTERVENTION}` column names: {listed(knobs)}.")
    unknown += ["designed"] * (designed is None and INTERVENTION not in table.names) + ["knobs"] * (not knobs)
    flags = Flags(target, goal or "maximize", knobs, bool(designed), context, value)
    log = interpret(table, flags, (), [])
    guessed = _likely_context(
        log.history, log.left_out, (target, *context, *(log.problem.knob_names if knobs else ()))
    )
    if guessed and not set(log.problem.knob_names) <= set(guessed):
        notices.append(
            f"Guessed that {listed(guessed)} cannot be set, but is known before a run. Check `context`."
        )
        flags = replace(flags, context=(*context, *guessed))
        log = interpret(table, flags, (), [])
    named = log.problem.knob_names if knobs else ()
    errors = _likely_errors(table, log, named, notices)
    spreads = [name for name in _spreads(log, table) if name not in errors.values()]
    if spreads:
        notices.append(f"Left out {listed(spreads)}: {_SPREAD_REASON}. Check `ignore`.")
    if spreads or errors:
        knobs = tuple(name for name in log.problem.knob_names if name not in (*spreads, *errors))
        left_out = {**log.left_out, **dict.fromkeys((*spreads, *errors.values()), _SPREAD_REASON)}
        log = replace(interpret(table, replace(flags, knobs=knobs), (), []), left_out=left_out)
    described = _likely_descriptors(table, log, (*named, *errors))
    log = _without_descriptors(log, described, notices)
    designed = _looks_designed(log) if "designed" in unknown else bool(designed)
    constants = _constants(table, log) if "knobs" in unknown else {}
    log = replace(log, left_out={name: why for name, why in log.left_out.items() if name not in constants})
    problem = replace(_with_roles(log, table, notices), designed=designed, errors=tuple(errors.items()))
    problem = replace(problem, ignore=tuple(name for name in problem.ignore if name not in errors.values()))
    if steps := _likely_steps(problem, log.history):
        notices.append(f"Guessed that {listed(steps)} can be set only in steps. Check `step`.")
        problem = replace(problem, knobs=tuple(replace(k, step=steps.get(k.name)) for k in problem.knobs))
    log = replace(interpret(table, problem, (), notices), left_out=log.left_out)
    return Draft(log, tuple(unknown), constants, described)


def _likely_descriptors(table: Table, log: Log, settled: Collection[str]) -> tuple[Described, ...]:
    """Find the columns that describe the labels of a knob or context. The `settled` ones never do."""
    problem, levels = log.problem, log.history.levels
    owners = [name for name in (*problem.knob_names, *problem.context) if name in levels]
    taken = (*settled, *problem.context, *problem.results, *read_interventions(table))
    free = [name for name in log.history.names if name not in log.left_out]
    free += [name for name, why in log.left_out.items() if why.startswith(FIXED) or holds_smiles(name)]
    spare = set(free).difference(taken, spread_columns(table.names))
    needs = Needs(problem.target, (), (), {name: levels[name] for name in owners})
    columns = {
        name: read_variable(table, name, needs, [])
        for name in table.names
        if name in (*owners, problem.target) or (name in spare and not _RESULT.search(words_of(name)))
    }
    # A column of SMILES beside a column of names describes those, and is no knob of its own.
    plain = [name for name in owners if name in taken or not holds_smiles(name)]
    claimed = {name for each in find_described(columns, plain, problem.target) for name in each.columns}
    return tuple(find_described(columns, [name for name in owners if name not in claimed], problem.target))


def _without_descriptors(log: Log, described: Collection[Described], notices: list[str]) -> Log:
    """Leave the columns that are descriptors out of the knobs and the variables."""
    reasons = {name: f"describes {quoted(each.name)}" for each in described for name in each.columns}
    notices += (
        f"Took {listed_few(list(each.columns))} to describe the labels of {quoted(each.name)}: each label "
        "always has the same value. Check `descriptors`."
        for each in described
    )
    knobs = tuple(knob for knob in log.problem.knobs if knob.name not in reasons)
    mixtures = tuple(each for each in log.problem.mixtures if reasons.keys().isdisjoint(each.knobs))
    problem = replace(log.problem, knobs=knobs, mixtures=mixtures)
    return replace(log, problem=problem, left_out={**log.left_out, **reasons})


def _constants(table: Table, log: Log) -> dict[str, str]:
    """Map each column that was left out for having a single value to that value."""
    return {
        name: next(filter(None, map(tidy, table.cells(table.names.index(name)))))
        for name, why in log.left_out.items()
        if why.startswith(SINGLE_VALUE)
    }


def _with_roles(log: Log, table: Table, notices: list[str]) -> Problem:
    """Add the guessed order, results and bounds to the problem, and ignore the columns that are left over."""
    problem, history = log.problem, log.history
    if order := _likely_order(table, log.left_out, notices):
        notices.append(f"Guessed that {quoted(order)} orders the runs in time. Check `order`.")
    ignore = tuple(name for name in log.left_out if name in table.names and name != order)
    columns = {
        name: Column(values, history.levels.get(name, ()))
        for name, values in zip(history.names, history.values.T, strict=True)
        if name not in ignore
    }
    kept = (*problem.knob_names, *problem.context, *read_interventions(table))
    results = derived_results(table, problem.target, columns, kept)
    notices += [derived_caution(*item) for item in results.items()]
    gated = gated_results(problem.target, columns, (*kept, *results))
    notices += gated_cautions(problem.target, gated)
    if bounds := _likely_bounds(table, history, (*problem.knob_names, *problem.context, *ignore)):
        notices.append(
            f"Guessed that {listed(b.name for b in bounds)} must lie from 0 to 100. Check [bounds]."
        )
    return replace(problem, ignore=ignore, order=order, results=(*results, *gated), bounds=bounds)


def _spreads(log: Log, table: Table) -> list[str]:
    """Return the columns that hold a measurement's error or spread, except any that have another role."""
    problem = log.problem
    taken = (problem.target, *problem.knob_names, *problem.context, *read_interventions(table))
    return [name for name in spread_columns(table.names) if name in log.history.names and name not in taken]


def _likely_errors(table: Table, log: Log, knobs: Collection[str], notices: list[str]) -> dict[str, str]:
    """Map each measured variable to the column that is named as its standard error, and can be read so.

    `knobs` are those that were named. Any other is no knob if it has an error, unless no knob would be left.
    """
    problem = log.problem
    errors: dict[str, str] = {}
    unmeasured = (*knobs, *problem.context, *log.history.levels, *spread_columns(table.names))
    taken = (problem.target, *problem.knob_names, *problem.context, *read_interventions(table))
    measured = [name for name in log.history.names if name not in unmeasured]
    for name, column in standard_errors(table.names, measured).items():
        if column in taken or set(problem.knob_names) <= {name, *errors}:
            continue
        try:
            read_errors(table, table.names.index(column), table.names.index(name), [])
        except InputError as error:
            notices.append(f"Did not take {quoted(column)} for the standard error of {quoted(name)}. {error}")
            continue
        errors[name] = column
    if errors:
        notices.append(f"Guessed that standard errors stand in {listed(errors.values())}. Check [errors].")
    return errors


def _guess_target(table: Table) -> str:
    """Return the last column that is named like a result, or else the last usable one.

    In either group, a numeric column is preferred to one of yes and no.
    """
    spreads = spread_columns(table.names)
    usable = {
        name: index
        for index, name in reversed(list(enumerate(table.names)))
        if name not in spreads and reason_from_cells(table, index) is None
    }
    numeric = [name for name, index in usable.items() if _varies_in_number(table, index)]
    binary = [name for name, index in usable.items() if _varies_in_truth(table, index)]
    results = [name for name in numeric if _RESULT.search(words_of(name))]
    verdicts = [name for name in binary if _RESULT.search(words_of(name)) or _VERDICT.search(words_of(name))]
    if not numeric and not binary:
        besides = f" besides the error or spread in {listed(spreads)}" if spreads else ""
        raise InputError(
            f"{table.label} has no column of varying numbers{besides}. Name the target with --target."
        )
    return (results or verdicts or numeric or binary)[0]


def _varies_in_truth(table: Table, index: int) -> bool:
    column = read_truths(table, index, [])
    return column is not None and np.unique(column.known).size > 1


def _varies_in_number(table: Table, index: int) -> bool:
    cells, held = table.sample(index), np.unique(table.held(index)).size
    return sum(map(bool, map(spell, cells))) + held > max(1, (len(cells) + held) / 2)


def _looks_designed(log: Log) -> bool:
    """Whether the knobs look set rather than observed.

    Every row must give every knob a value. The knobs must also form a mixture, or most of them must repeat
    exact values, which observed quantities rarely do.
    """
    history, problem = log.history, log.problem
    columns = [history.values[:, history.names.index(name)] for name in problem.knob_names]
    if not len(history) or np.isnan(columns).any():
        return False
    repeated = [
        np.unique(column, return_counts=True)[1].max() >= max(2, len(column) / 12) for column in columns
    ]
    return bool(problem.mixtures) or 2 * sum(repeated) > len(repeated)


def _likely_order(table: Table, left_out: Mapping[str, str], notices: list[str]) -> str | None:
    """Return the first column of dates or times that is sorted, or that is named as a run's date."""
    for name in (name for name in table.names if left_out.get(name) == DATES):
        try:
            times, _ = read_times(table, table.names.index(name), [])
        except InputError as error:
            notices.append(f"Did not take {quoted(name)} for the `order`. {error}")
            continue
        steps = np.diff(times[~np.isnan(times)])
        in_turn = (steps >= 0).all() or (steps <= 0).all()
        if steps.any() and (in_turn or _OF_A_RUN.fullmatch(words_of(name))):
            return name
    return None


def _likely_context(history: History, left_out: Mapping[str, str], taken: Collection[str]) -> list[str]:
    """Return the columns that look like context.

    These are groups that several runs share, such as lots, and ambient conditions, such as humidity, unless
    those keep to a few levels and so were probably chosen.
    """
    context = []
    for name, column in zip(history.names, history.values.T, strict=True):
        known = column[~np.isnan(column)]
        levels = len(np.unique(known))
        grouping = names_a_group(name) and not (known % 1).any() and 2 * levels <= len(known)
        drifting = _SURROUNDINGS.search(words_of(name)) and (name in history.levels or levels > 5)
        if name not in taken and (grouping or drifting):
            context.append(name)
    return context + [name for name, why in left_out.items() if why == SINGLE_VALUE and names_a_group(name)]


def _likely_bounds(table: Table, history: History, taken: Collection[str]) -> tuple[Bound, ...]:
    """Return bounds of 0 to 100 for the measured columns that look like percentages.

    A yield that stays below 50 may be in grams, so it counts only if it is marked as percent.
    """
    bounds = []
    for name, column in zip(history.names, history.values.T, strict=True):
        known, words = column[~np.isnan(column)], words_of(name)
        if name in taken or name in history.levels or not len(known) or _SIGNED_OR_OPEN.search(words):
            continue
        cells = table.sample(table.names.index(name))
        signed = "%" in name or _PERCENT.search(words) or any("%" in cell for cell in cells)
        in_other_unit = re.search(r"\b(m?g|kg|m?l|m?mol|t)\b", words)
        share = _SHARE.search(words) and known.max() >= 50 and not in_other_unit
        if (signed or share) and known.min() >= 0 and 1 < known.max() <= 100:
            bounds.append(Bound(name, 0.0, 100.0))
    return tuple(bounds)


def _likely_steps(problem: Problem, history: History) -> dict[str, float]:
    """Return a step for each knob whose settings all lie on a coarse grid.

    Only values that were set count: observed ones show the resolution of the instrument instead.
    """
    steps, columns = {}, dict(zip(history.names, history.values.T, strict=True))
    for knob in problem.knobs:
        column = columns[knob.name]
        chosen = history.was_set[:, history.names.index(knob.name)] | problem.designed
        if not knob.choices and (step := _step(knob, np.unique(column[chosen & ~np.isnan(column)]))):
            steps[knob.name] = step
    for mixture in problem.mixtures:  # Rounded parts on a grid might never make the total.
        if not np.isclose(sum(columns[name] for name in mixture.knobs), mixture.total, 1e-9, 0).any():
            steps = {name: step for name, step in steps.items() if name not in mixture.knobs}
    return steps


def _step(knob: Knob, values: NDArray) -> float | None:
    """Return the greatest common step of `values`, unless rounding or chance could explain it."""
    if not _FEWEST_VALUES <= len(values) <= _MOST_STEPS + 1:
        return None
    offsets = [(Decimal(repr(value)) - Decimal(repr(knob.low))).normalize() for value in values.tolist()]
    last_digit = Decimal(1).scaleb(min(0, *(int(offset.as_tuple().exponent) for offset in offsets)))
    multiple = math.gcd(*(int(offset / last_digit) for offset in offsets))
    step = float(multiple * last_digit)
    if multiple == 1:  # Whole numbers get their own hint.
        coarse = step < 1 and knob.high - knob.low <= _MOST_ROUNDED_STEPS * step
    else:
        coarse = (1 / multiple) ** (len(values) - 1) < _CHANCE and knob.high - knob.low <= _MOST_STEPS * step
    return step if coarse and step < knob.high - knob.low else None
