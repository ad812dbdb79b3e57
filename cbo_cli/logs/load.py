"""Loading a log: from a table and a description of the problem to a `Problem` and a `History`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike

from cbo_cli.logs.columns import Column
from cbo_cli.logs.dates import Calendar, read_order
from cbo_cli.logs.roles.knobs import (
    Flags,
    complete_problem,
    find_mixtures,
    parse_knobs,
    possible_names,
    stated_extents,
)
from cbo_cli.logs.roles.results import (
    blank_with_target,
    derived_caution,
    derived_results,
    gated_cautions,
    gated_results,
    spread_columns,
    standard_errors,
    waiting_columns,
)
from cbo_cli.logs.roles.rows import Mask, RowCounts, build_history, notice_blanks, read_interventions
from cbo_cli.logs.roles.variables import (
    INTERVENTION,
    Needs,
    adopt_names,
    latest_context,
    names_used,
    read_variables,
)
from cbo_cli.logs.tables.sources import Source, read_table
from cbo_cli.logs.tables.table import Table
from cbo_cli.logs.text import listed, nearest, quoted
from core.errors import InputError
from core.history import History
from core.messages import Message
from core.problem import Problem, Setting

__all__ = ["Flags", "Log", "RowCounts", "Source", "interpret", "load_log"]


@dataclass(frozen=True)
class Log:
    """A loaded log, with the problem that it was read under.

    `left_out` maps each column that is ignored, or was found not to be a variable, to the reason.
    """

    problem: Problem
    history: History
    rows: RowCounts
    notices: tuple[str, ...]
    left_out: Mapping[str, str]
    cautions: tuple[str, ...] = ()  # the notices that bear on an answer
    context: Setting = field(default_factory=dict)  # each context variable's latest value
    calendar: Calendar = field(default_factory=Calendar)
    pending_rows: tuple[int, ...] = ()  # the row number in the file of each of `history.pending`


def load_log(
    source: Source,
    spec: Problem | Flags,
    variables: Iterable[str] = (),
    encoding: str | None = None,
    sheet: str | None = None,
) -> Log:
    """Load a log from a path, a DataFrame or a list of dicts.

    The columns named in `variables` are kept even if they are absent, empty or constant. `encoding` is that
    of a text file, and `sheet` names the sheet of a workbook.
    """
    notices: list[str] = []
    extra = tuple(variables)
    wanted = (*expected_names(spec), *extra)
    table = read_table(source, wanted, notices, encoding, stated_extents(spec), sheet)
    if not table.names and isinstance(source, str | PathLike) and not extra:
        raise InputError(f"{table.label} is empty. A log needs at least a row of column names.")
    return interpret(table, spec, extra, notices)


def interpret(table: Table, spec: Problem | Flags, variables: tuple[str, ...], notices: list[str]) -> Log:
    """Load a log from a table that has been read already. `notices` holds those from reading it."""
    needs = _needs(spec, table)
    table = adopt_names(table, (*needs.kept, *variables), needs.ignored, notices)
    _check_columns(table, needs, variables, notices)
    marks = read_interventions(table)
    also = [name for name in (*variables, *marks) if name not in (*needs.ignored, INTERVENTION)]
    needs = replace(needs, kept=tuple(dict.fromkeys((*needs.kept, *also))))
    columns, reasons = read_variables(table, needs, notices)
    if isinstance(spec, Flags):
        problem, cautions = _completed(table, spec, columns, marks, notices)
    else:
        problem, cautions = spec, []
        _notice_mixtures(problem, columns, notices)
        notices += () if problem.candidates is None else problem.candidates.notices
        notices += (notice for described in problem.descriptors for notice in described.notices)
    causes = (cause for cause, _ in problem.required)
    settled = (*problem.knob_names, *problem.context, *problem.results, *causes, *marks)
    if gated := gated_results(problem.target, columns, settled):
        problem = replace(problem, results=(*problem.results, *gated))
        cautions += gated_cautions(
            problem.target, {name: gated[name] for name in gated if name not in problem.outputs}
        )
    _notice_design(table, problem, marks, notices)
    _notice_errors(problem, columns, notices)
    times, calendar = read_order(table, problem.order, notices)
    history, counts, pending = build_history(table, problem, columns, marks, notices, times)
    notice_blanks(history, notices)
    left_out = reasons | dict.fromkeys(needs.ignored, "ignored")
    said, context = tuple(dict.fromkeys((*notices, *cautions))), latest_context(problem, columns, times)
    return Log(problem, history, counts, said, left_out, tuple(cautions), context, calendar, pending)


def expected_names(spec: Problem | Flags) -> tuple[str, ...]:
    """Return the names by which the header of a log is found."""
    return (
        (spec.target, *possible_names(spec), *spec.context) if isinstance(spec, Flags) else names_used(spec)
    )


def _needs(spec: Problem | Flags, table: Table) -> Needs:
    """Return the columns that `spec` requires of the table, and what kind each must be."""
    if isinstance(spec, Flags):
        knobs = parse_knobs(spec, table.names)
        numeric = {spec.target, *(name for name, knob in knobs.items() if knob)}
        kept = (spec.target, *knobs, *spec.context)
        return Needs(spec.target, kept, numeric, {}, knobs=tuple(knobs), context=spec.context)
    choices = {knob.name: tuple(map(str, knob.choices)) for knob in spec.knobs if knob.categorical}
    limited = spec.outputs[1:]
    numeric = {
        spec.target,
        *spec.knob_names,
        *limited,
        *(bound.name for bound in spec.bounds),
        *(name for name, _ in spec.errors),
    } - choices.keys()
    return Needs(
        spec.target,
        names_used(spec),
        numeric,
        choices,
        tuple(name for name in spec.ignore if name not in spec.error_columns),
        knobs=spec.knob_names,
        limited=limited,
        context=spec.context,
        order=spec.order,
        errors=spec.errors,
        descriptors=spec.descriptors,
    )


def _check_columns(table: Table, needs: Needs, optional: tuple[str, ...], notices: list[str]) -> None:
    for name in needs.kept:
        if name == INTERVENTION or not name.strip():
            raise InputError(f"A variable cannot be named {quoted(name)}. Give it another name.")
        if name in needs.ignored:
            raise InputError(f"{quoted(name)} is both used and ignored; remove it from `ignore`.")
        if table.names and name not in table.names and name not in optional:
            # What was assumed in reading it, such as the encoding or the header's row, is often the cause.
            missing = f"{table.label} has no column {quoted(name)}. {nearest(name, table.names)}"
            raise InputError(" ".join((missing, *notices)))
    if len(table) and (absent := [name for name in needs.ignored if name not in table.names]):
        notices.append(Message("", f"`ignore` lists {listed(absent)}, but the log has no such column."))


def _completed(
    table: Table, flags: Flags, columns: Mapping[str, Column], marks: Mapping[str, Mask], notices: list[str]
) -> tuple[Problem, list[str]]:
    """Build the problem that `flags` describe, with cautions about the columns that it takes for results."""
    if flags.knobs:
        return complete_problem(flags, columns, [flags.target], notices), []
    outcomes = [flags.target, *waiting_columns(table, flags.target, columns, notices)]
    outcomes += [name for name, column in columns.items() if column.censored and name not in outcomes]
    derived = derived_results(table, flags.target, columns, (*marks, *flags.context))
    if columns.keys() <= {*outcomes, *derived, *flags.context}:  # The target is an exact function of a knob.
        derived = {}
    kept = (*outcomes, *derived, *marks, *flags.context)
    gated = list(gated_results(flags.target, columns, kept))
    spreads = [
        name for name in spread_columns(table.names) if name in columns and name not in (*kept, *gated)
    ]
    # A pending row leaves blank the knobs that it does not set, so there a blank tells nothing.
    late = blank_with_target(flags.target, columns, (*kept, *spreads)) if flags.designed or not marks else []
    if columns.keys() <= {*kept, *gated, *spreads, *late} and not marks:
        gated, spreads, late = [], [], []  # Otherwise no column would be left to be a knob.
    if spreads:
        notices.append(f"Took {listed(spreads)} for the error or spread of a measurement: no knob or cause.")
    if late:
        notices.append(f"Took {listed(late)} as measured, not set: blank just where the target is.")
    problem = complete_problem(flags, columns, [*outcomes, *derived, *gated, *spreads, *late], notices)
    return replace(problem, results=(*derived, *spreads)), [derived_caution(*x) for x in derived.items()]


def _notice_design(table: Table, problem: Problem, marks: Mapping[str, Mask], notices: list[str]) -> None:
    """Say how rows are counted if the intervention column is missing, or disagrees with `designed`."""
    stated = INTERVENTION in table.names
    if len(table) and not stated and not problem.designed:
        notices.append(
            Message(
                f"There is no `{INTERVENTION}` column, so every row counts as an observation.",
                "If the knobs were set in every row, use --designed, or `designed = true` in the problem "
                "file.",
            )
        )
    complete = all(name in marks and marks[name].all() for name in problem.knob_names)
    if len(table) and stated and problem.designed and not complete:
        notices.append(f"In a designed log every knob counts as set, even where `{INTERVENTION}` omits it.")


def _notice_errors(problem: Problem, columns: Mapping[str, Column], notices: list[str]) -> None:
    """Point out variables that are named like the standard error of an output."""
    unstated = [name for name in problem.outputs if name not in dict(problem.errors)]
    for name, column in standard_errors(list(columns), unstated).items():
        if column not in (*problem.outputs, *problem.knob_names):
            notices.append(
                Message(
                    "",
                    f"If {quoted(column)} holds the standard error of {quoted(name)}, say so under [errors] "
                    "in a problem file, as `cbo init` does. Then an imprecise row counts for less.",
                )
            )


def _notice_mixtures(problem: Problem, columns: Mapping[str, Column], notices: list[str]) -> None:
    """Point out knobs that sum to a constant in the log, but are not declared as a mixture."""
    declared = {name for mixture in problem.mixtures for name in mixture.knobs}
    declared |= set(() if problem.candidates is None else problem.candidates.names)
    for mixture in find_mixtures(
        {name: columns[name] for name in problem.knob_names if name not in declared}
    ):
        notices.append(
            Message(
                f"{listed(mixture.knobs)} sum to {mixture.total:g} throughout the log.",
                "If suggestions must too, list them under [[mixtures]] in the problem file.",
            )
        )
