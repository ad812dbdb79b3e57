"""Loading a log together with the logs of other campaigns, which may overlap with it only in part."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from pyrsistent import pmap, pvector

from cbo_cli.logs.columns import Column, merge_notices, mostly_words, read_errors, read_known_labels
from cbo_cli.logs.load import Log, expected_names, interpret, load_log
from cbo_cli.logs.roles.knobs import Flags, complete_problem, parse_knobs, stated_extents
from cbo_cli.logs.roles.rows import build_history, read_interventions
from cbo_cli.logs.roles.variables import INTERVENTION, Needs, adopt_names, read_variable
from cbo_cli.logs.spelling import spell
from cbo_cli.logs.tables.objects import dicts_table
from cbo_cli.logs.tables.sources import Source, about_file, read_table
from cbo_cli.logs.tables.table import Table
from cbo_cli.logs.text import counted, fold, listed, listed_few, nearest, quoted
from core.errors import InputError
from core.history import History, Related
from core.messages import Message
from core.problem import Knob, Problem

Sources = Source | Iterable[Source] | Mapping[str, Source]
# The labels that each column is known to have, or none if it holds numbers. Of the rest, nothing is known.
Kinds = dict[str, tuple[str, ...]]

_FEWEST_COPIED = 3  # distinct targets among a log's rows, before their presence in another log is remarkable


def load_logs(
    source: Source,
    related: Sources,
    spec: Problem | Flags,
    variables: Iterable[str] = (),
    encoding: str | None = None,
    sheet: str | None = None,
) -> tuple[Log, tuple[Related, ...]]:
    """Load a log as `load_log` does, and the `related` logs. If there are some, the log may be absent."""
    sources, extra = _named(related), tuple(variables)
    if not sources:
        return load_log(source, spec, extra, encoding, sheet), ()
    notices: list[str] = []
    wanted, extents = (*expected_names(spec), *extra), stated_extents(spec)
    absent = isinstance(source, str | PathLike) and not Path(source).exists()
    own = dicts_table(()) if absent else read_table(source, wanted, notices, encoding, extents, sheet)
    said: dict[str, list[str]] = {name: [] for name in sources}
    tables = {name: _table(name, sources[name], wanted, said[name], encoding, extents) for name in sources}
    _refuse_repeats(source, own, sources, tables)
    if isinstance(spec, Flags) and not len(own):
        spec = _borrowed(spec, own, list(tables.values()), notices)
    log = interpret(own, spec, extra, notices)
    cautions = [f"There is no log {source} yet, so it counts as empty."] * absent
    kinds, others, told = _kinds(log), [], list(log.notices)
    for name, table in tables.items():
        history = _history(table, log, kinds, said[name])
        others.append(Related(name, history))
        told += about_file(table.label, merge_notices(said[name]), encoded=True)
        cautions += _copy_cautions(log, history, table.label)
    log = replace(log, history=_with_labels_of(others, log.history))
    return replace(log, notices=(*told, *cautions), cautions=(*log.cautions, *cautions)), tuple(others)


def _with_labels_of(others: Iterable[Related], own: History) -> History:
    """Give the related logs' labels to each column that has none yet, such as the context of an empty log."""
    levels: Kinds = {}
    for other in others:
        for name, labels in other.history.levels.items():
            levels[name] = tuple(dict.fromkeys((*levels.get(name, ()), *labels)))
    return replace(own, levels=pmap(levels).update(own.levels))


def _named(related: Any) -> dict[str, Source]:
    """Name each related log: by its key, by its path, or else by its place in the list."""
    if isinstance(related, Mapping):
        return {str(name): source for name, source in related.items()}
    alone = isinstance(related, str | PathLike) or hasattr(related, "itertuples")
    sources = [related] if alone or not isinstance(related, Iterable) else list(related)
    if sources and all(isinstance(row, Mapping) for row in sources):
        sources = [sources]
    named: dict[str, Source] = {}
    for number, source in enumerate(sources, 1):
        name = str(source) if isinstance(source, str | PathLike) else f"related log {number}"
        if name in named:
            raise InputError(f"The related log {name} is given twice; give it once.")
        named[name] = source
    return named


def file_and_sheet(source: str | PathLike[str]) -> tuple[Path, str | None]:
    """Split `book.xlsx#March` into the workbook and its sheet, unless a file has that very name."""
    text = str(source)
    for at in (at for at, sign in enumerate(text) if sign == "#" and not Path(text).exists()):
        if Path(text[:at]).is_file():
            return Path(text[:at]), text[at + 1 :]
    return Path(text), None


def _table(
    name: str,
    source: Source,
    wanted: Collection[str],
    notices: list[str],
    encoding: str | None,
    extents: Mapping[str, tuple[float, float]],
) -> Table:
    if isinstance(source, str | PathLike):
        path, sheet = file_and_sheet(source)
        try:
            return replace(read_table(path, wanted, notices, encoding, extents, sheet), label=str(source))
        except InputError as error:
            raise InputError(str(error).replace("--sheet", "the # in --related")) from error
    label = f"The {name}" if name.startswith("related log") else f"The related log {quoted(name)}"
    try:
        return replace(read_table(source, wanted, notices), label=label)
    except InputError as error:
        raise InputError(f"{label}: {error}") from error


def _refuse_repeats(
    source: Source, own: Table, sources: Mapping[str, Source], tables: Mapping[str, Table]
) -> None:
    """Refuse the log itself among the related ones, and a table that is there twice under two names."""
    earlier: list[Table] = []
    for name, table in tables.items():
        if not len(table):
            raise InputError(f"{table.label} has no rows. A related log needs some results.")
        if _same_cells(own, table) and _same_origin(source, sources[name]):
            raise InputError(
                f"{table.label} is the log itself, whose rows are used already. Give another campaign's log "
                "with --related; another sheet of a workbook is FILE.xlsx#SHEET."
            )
        if twin := next((other.label for other in earlier if _same_cells(other, table)), None):
            raise InputError(f"{twin} and {table.label} hold the same rows. Give only one of them.")
        earlier.append(table)


def _same_origin(log: Source, other: Source) -> bool:
    if isinstance(log, str | PathLike) and isinstance(other, str | PathLike):
        return file_and_sheet(other)[0].samefile(log)
    return log is other


def _same_cells(first: Table, second: Table) -> bool:
    return (first.names, first.packed) == (second.names, second.packed) and all(
        first.cells(index) == second.cells(index) for index in {*first.numbers, *second.numbers}
    )


def _borrowed(flags: Flags, own: Table, tables: Sequence[Table], notices: list[str]) -> Problem | Flags:
    """Complete the flags from the related logs, for a log that has no rows to give ranges and choices."""
    given = parse_knobs(flags, [name for table in (own, *tables) for name in table.names])
    if given and all(given.values()):
        return flags
    tables = [adopt_names(table, (flags.target, *given, *flags.context), (), []) for table in tables]
    if not given:
        found = (
            interpret(table, replace(flags, context=_among(flags.context, table)), (), []).problem.knob_names
            for table in tables
        )
        names = {fold(name): name for knobs in found for name in knobs}
        if own.names:
            names = {fold(name): name for name in own.names if fold(name) in names}
        if not names:
            raise InputError(f"{own.label} and the related logs share no column that could be a knob.")
        given = dict.fromkeys(names.values())
    kinds: Kinds = {name: () for name, knob in given.items() if knob}
    needs = Needs(flags.target, (), (), {}, knobs=tuple(given))
    parts = [_columns(adopt_names(table, given, (), []), given, needs, kinds, []) for table in tables]
    columns = {}
    for name in given:
        if name not in kinds:
            raise InputError(
                f"--knob {quoted(name)}: neither the log nor a related log has values of it. "
                + nearest(name, tables[0].names)
            )
        pieces = (
            part[name].relabelled(kinds[name]).values if name in part else np.full(len(table), np.nan)
            for table, part in zip(tables, parts, strict=True)
        )
        columns[name] = Column(np.concatenate(list(pieces)), kinds[name])
    notices.append(
        Message(
            f"The log has no rows, so the related logs stand in for it to describe {listed(given)}.",
            "Its own rows will take over. To keep these ranges and choices, draft a problem file from a "
            "related log with `cbo init`.",
        )
    )
    knobs = tuple(knob or name for name, knob in given.items())
    return complete_problem(replace(flags, knobs=knobs), columns, [flags.target], notices)


def _among(names: Iterable[str], table: Table) -> tuple[str, ...]:
    return tuple(name for name in names if name in table.names)


def _kinds(log: Log) -> Kinds:
    problem, history = log.problem, log.history
    columns = zip(history.names, history.values.T, strict=True)
    numeric = [name for name, values in columns if not np.isnan(values).all()]
    kinds: Kinds = dict.fromkeys((*numeric, *problem.knob_names, *problem.outputs), ()) | dict(history.levels)
    for described in problem.descriptors:
        kinds[described.name] = tuple(dict.fromkeys((*kinds.get(described.name, ()), *described.labels)))
    return kinds


def _columns(
    table: Table, names: Iterable[str], needs: Needs, kinds: Kinds, notices: list[str]
) -> dict[str, Column]:
    """Read those of `names` that the table has values of, in their known kind. Add what is new to `kinds`."""
    columns = {}
    for name in _among(names, table):
        index, known = table.names.index(name), kinds.get(name)
        if known:
            column = read_known_labels(table, index, (), known, notices)
            if column.labels and not any(map(spell, known)) and all(map(spell, column.labels)):
                notices.append(f"Left out {quoted(name)}: numbers here, but labels in the campaign.")
                continue
        elif known is None:
            column = read_variable(table, name, needs, notices)
        elif name in (needs.target, *needs.limited) or not mostly_words(table, index):
            column = read_variable(table, name, replace(needs, numeric=(name,)), notices)
        else:
            notices.append(f"Left out {quoted(name)}: labels here, but numbers in the campaign.")
            continue
        if column.known.size:
            columns[name], kinds[name] = column, tuple(dict.fromkeys((*(known or ()), *column.labels)))
    return columns


def _history(table: Table, log: Log, kinds: Kinds, notices: list[str]) -> History:
    """Return a related log's finished rows, in the columns that are variables of the campaign."""
    problem, variables = log.problem, log.history.names
    table = adopt_names(table, (*variables, *problem.error_columns), problem.ignore, notices)
    needs = Needs(
        problem.target,
        (),
        (),
        {},
        knobs=problem.knob_names,
        limited=problem.outputs[1:],
        context=problem.context,
    )
    columns = _columns(table, variables, needs, kinds, notices)
    knobs = tuple(knob for knob in problem.knobs if knob.name in columns)
    if problem.target not in columns or not knobs:
        lacking = f"the target {quoted(problem.target)}"
        if problem.target in columns:
            lacking = f"any of the knobs {listed(problem.knob_names)}"
        raise InputError(
            f"{table.label} has no values of {lacking}, and a related log needs the target and a knob. Its "
            f"columns are {listed(filter(None, table.names))}. Name them as in the campaign. "
            + " ".join(notices)
        )
    for name, column in problem.errors:
        if name in columns and column in table.names:
            errors = read_errors(table, table.names.index(column), table.names.index(name), notices)
            columns[name] = replace(columns[name], errors=errors)
    shared = Problem(problem.target, problem.goal, knobs, designed=problem.designed, value=problem.value)
    history, _, _ = build_history(table, shared, columns, read_interventions(table), [], None)
    needed = history.with_columns((problem.target, *shared.always_set))
    history = history.without_rows(np.isnan(needed.values.sum(1)))
    notices += _coverage(table, problem, history, variables)
    notices += (remark for knob in knobs for remark in _beyond(knob, columns[knob.name], problem))
    return replace(history, pending=pvector(), failed=pvector(), failed_contexts=pmap())


def _coverage(table: Table, problem: Problem, history: History, variables: Collection[str]) -> Iterator[str]:
    """Say what was used of a related log, what it lacks, and what was left out."""
    used = [name for name in table.names if name in history.names]
    finding = f"Used {counted(len(history), 'related row')} of {listed(used)}."
    if unfinished := len(table) - len(history):
        lack = "a target" + " or a knob's value" * problem.designed
        finding += f" Left out {counted(unfinished, 'row')} without {lack}."
    if missing := [name for name in (*problem.knob_names, *problem.context) if name not in used]:
        finding += f" It says nothing of {listed(missing)}."
    taken = ("", INTERVENTION, problem.order, *variables, *problem.error_columns, *problem.ignore)
    if spare := [name for name in table.names if name not in taken]:
        finding += f" Left out {listed_few(spare)}: the campaign has no such variable."
    yield Message(finding, "If two columns are one quantity, give them one name." * bool(missing and spare))
    if not problem.designed and INTERVENTION not in table.names:
        yield f"There is no `{INTERVENTION}` column, so every row counts as an observation."


def _beyond(knob: Knob, column: Column, problem: Problem) -> Iterator[str]:
    """Point out the labels that a knob cannot take, and numbers that are all outside its range."""
    if knob.categorical:
        known = {label for each in problem.descriptors if each.name == knob.name for label in each.labels}
        if others := sorted(set(column.labels).difference(known, knob.choices)):
            lack = "choices and descriptors" if known else "choices"
            yield (
                f"{quoted(knob.name)} holds {listed_few(others)}, which its {lack} lack. Those rows are "
                "used, but only the choices are suggested."
            )
    elif column.known.min() > knob.high or column.known.max() < knob.low:
        yield (
            f"{quoted(knob.name)} runs from {column.known.min():g} to {column.known.max():g}, all outside "
            f"the campaign's {knob.low:g} to {knob.high:g}. Check that both have the same unit."
        )


def _copy_cautions(log: Log, related: History, label: str) -> Iterator[str]:
    """Caution if one of the two logs holds every finished row of the other, as an earlier copy does."""
    problem = log.problem
    names = [name for name in (problem.target, *problem.knob_names) if name in related.names]
    fewer, more = sorted((_rows(history, names) for history in (log.history, related)), key=len)
    if len({row[0] for row in fewer}) >= _FEWEST_COPIED and fewer <= more:
        yield (
            f"{label} and the log share {len(fewer):,} rows, with the same settings and results. If these "
            "are the same measurements, they count twice, and the campaigns seem more alike than they are."
        )


def _rows(history: History, names: Sequence[str]) -> set[tuple[Any, ...]]:
    """Return the distinct rows that have a value of the first of `names`, with labels as text."""
    values = history.with_columns(names).values
    columns = (
        [None if np.isnan(x) else labels[int(x)] if labels else x for x in column.tolist()]
        for labels, column in zip(map(history.levels.get, names), values.T, strict=True)
    )
    return {row for row in zip(*columns, strict=True) if row[0] is not None}
