"""Reading and writing problem and system files. docs/problems.md describes the format."""

import math
from collections.abc import Callable, Mapping
from dataclasses import fields
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import tomli_w
from msgspec import structs

from cbo_cli.problems.candidates_file import knobs_in, read_candidates
from cbo_cli.problems.descriptors_file import read_descriptors
from cbo_cli.storage.problem_schema import (
    FORMULAS,
    PLAIN_KEYS,
    VERSION,
    DescriptorsTable,
    KnobTable,
    LimitTable,
    ObjectiveTable,
    ProblemFile,
)
from cbo_cli.storage.toml_file import Table, expect, mismatch, parse_toml, read_toml, validate
from core.errors import InputError
from core.problem import Bound, Descriptors, Knob, Limit, Mixture, Objective, Problem, Setting, Value
from core.systems.builtin import BUILTIN
from core.systems.system import System, build_system

Document = Mapping[str, Any]
Built = TypeVar("Built")

_MOST_COMBINATIONS = 1000
_MOST_WRITTEN = 20_000  # numbers in a table of descriptors, which must fit in a TOML file that can be read


def read_problem(path: Path | str) -> Problem:
    """Read the problem in a problem file or a system file. A system's equations are checked, then dropped."""
    return _read(path, _problem_of_either)


def read_system(name_or_path: str) -> System:
    """Return the built-in system of this name, or else read the system file at this path."""
    if name_or_path in BUILTIN:
        return BUILTIN[name_or_path]
    if not Path(name_or_path).exists():
        raise InputError(
            f"There is no system {name_or_path!r}. Give a system file or one of {', '.join(sorted(BUILTIN))}."
        )
    return _read(name_or_path, _system)


def system_from_toml(text: str) -> System:
    return _system(_validated(parse_toml(text)), Path())


def system_to_toml(system: System) -> str:
    """Return text that reads back as an equal system, wherever it is saved."""
    equations = {name: equation.text for name, equation in system.equations}
    parameters = {name: equations.pop(name) for name in sorted(system.parameters)}
    extras = {"hidden": sorted(system.hidden - system.parameters), "parameters": parameters}
    stated = {key: value for key, value in extras.items() if value}
    return tomli_w.dumps({**_document(system.problem), **stated, "equations": equations})


def _read(path: Path | str, build: Callable[[ProblemFile, Path], Built]) -> Built:
    document = read_toml(path)
    try:
        return build(_validated(document), Path(path).parent)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _validated(document: Document) -> ProblemFile:
    """Check a document against the schema.

    A wrong version, and a key under the wrong heading, are reported first, since the schema would report only
    their symptoms.
    """
    version = expect(document.get("version", VERSION), (int,), "`version`", "a whole number")
    if version != VERSION:
        raise InputError(
            f"The file has version {version}, but this cbo reads version {VERSION}. Upgrade cbo."
        )
    for name in ("knobs", "graph", "limits", "bounds", "objectives", "errors", "descriptors"):
        section = document.get(name)
        for key, value in section.items() if isinstance(section, dict) else ():
            names = isinstance(value, list) and value and all(isinstance(item, str | dict) for item in value)
            goal = name == "objectives" and value in ("minimize", "maximize")
            column = name == "errors" and isinstance(value, str) and key in (document.get("target"), "value")
            column |= name == "descriptors" and key in ("target", "value") and isinstance(value, str)
            if key in PLAIN_KEYS and (names or not isinstance(value, list | dict)) and not (goal or column):
                raise InputError(f"`{key}` stands inside [{name}]. Move it above the first [table].")
    return validate(document, ProblemFile)


def _problem_of_either(file: ProblemFile, folder: Path) -> Problem:
    is_system = any(part is not None for part in (file.equations, file.hidden, file.parameters))
    return _system(file, folder).problem if is_system else _problem(file, folder)


def _system(file: ProblemFile, folder: Path) -> System:
    problem = _problem(file, folder)
    if file.equations is None:
        raise InputError(mismatch(None, "[equations]", FORMULAS))
    parameters = {name: str(formula) for name, formula in (file.parameters or {}).items()}
    return build_system(problem, file.equations, file.hidden or (), parameters)


def _problem(file: ProblemFile, folder: Path) -> Problem:
    entries = {name: e if isinstance(e, KnobTable) else KnobTable(range=e) for name, e in file.knobs.items()}
    described = _descriptors(file, entries, folder)
    knobs = tuple(_knob(name, entry, described.get(name)) for name, entry in entries.items())
    candidates = None
    if file.candidates is not None:
        roles = (file.target, *file.objectives, *file.limits, *file.bounds, *file.context, *file.results)
        roles += (*file.errors, *file.errors.values())
        candidates = read_candidates(
            folder / file.candidates, knobs, (*roles, *file.ignore, file.order or "")
        )
        knobs = knobs or knobs_in(candidates)
    return _build(
        Problem,
        file,
        knobs=knobs,
        candidates=candidates,
        descriptors=tuple(described.values()),
        objectives=tuple(_objective(name, entry) for name, entry in file.objectives.items()),
        exclude=tuple(combination for entry in file.exclude for combination in _combinations(entry)),
        required=_edges(file.graph.required, "required"),
        forbidden=_edges(file.graph.forbidden, "forbidden"),
        confounded=_pairs(file.graph.confounded),
        limits=tuple(_limit(name, table) for name, table in file.limits.items()),
        bounds=tuple(_bound(name, ends) for name, ends in file.bounds.items()),
        errors=tuple(file.errors.items()),
        mixtures=tuple(Mixture(mixture.knobs, float(mixture.total)) for mixture in file.mixtures),
    )


def _descriptors(file: ProblemFile, knobs: Mapping[str, KnobTable], folder: Path) -> dict[str, Descriptors]:
    """Read the tables that the knobs name, and those under [descriptors]."""
    paths = {name: knob.descriptors for name, knob in knobs.items() if knob.descriptors is not None}
    for name in file.descriptors:
        if name in paths:
            raise InputError(f"Knob {name!r} has `descriptors`, and is under [descriptors] too; keep one.")
        if knobs and name not in (*knobs, *file.context):
            raise InputError(f"[descriptors]: {name!r} is neither a knob nor listed under `context`.")
    tables = {}
    for name, source in {**paths, **file.descriptors}.items():
        knob = knobs.get(name, KnobTable())
        labels = [choice for choice in knob.choices or () if isinstance(choice, str)]
        if knob.range is not None or len(labels) < len(knob.choices or ()):
            raise InputError(
                f"Knob {name!r}: descriptors are for labels. Give no range, and put any choices in quotes."
            )
        tables[name] = (
            read_descriptors(folder / source, name, dict.fromkeys(labels))
            if isinstance(source, str)
            else _written_descriptors(name, source)
        )
    return tables


def _written_descriptors(name: str, table: DescriptorsTable) -> Descriptors:
    for label, row in table.values.items():
        if len(row) != len(table.columns) or not label.strip():
            raise InputError(
                f"Descriptors of {name!r}: the row {label!r} needs a label, and a number or nan for each of "
                "`columns`."
            )
    return Descriptors(name, tuple(table.values), table.columns, np.array(list(table.values.values()), float))


def _knob(name: str, table: KnobTable, described: Descriptors | None) -> Knob:
    where = f"Knob {name!r}"
    if described is not None and table.choices is None:
        table = structs.replace(table, choices=described.labels)
    if (table.range is None) == (table.choices is None):
        raise InputError(f"{where}: give either `range` or `choices`.")
    if table.range is None:
        if table.integer is not None:
            raise InputError(f"{where}: `integer` goes with a range, not with choices; remove it.")
        if not table.choices or any(not str(choice).strip() for choice in table.choices):
            raise InputError(f"{where}: list at least one choice, and no blank one.")
        return _build(Knob, table, name=name, cost=float(table.cost))
    if len(table.range) != 2 or any(isinstance(end, str) for end in table.range):
        raise InputError(
            f"{where}: a range is two numbers, [low, high]. For a list, write {{ choices = [...] }}."
        )
    low, high = (
        float(expect(end, (int, float), f"{where}: each end of the range", "a number")) for end in table.range
    )
    return _build(Knob, table, name=name, low=low, high=high, cost=float(table.cost))


def _objective(name: str, entry: str | ObjectiveTable) -> Objective:
    try:
        return _build(
            Objective, entry if isinstance(entry, ObjectiveTable) else ObjectiveTable(entry), name=name
        )
    except InputError as error:
        raise InputError(f"Objective {name!r}: {error}") from error


def _combinations(entry: Mapping[str, Value | tuple[Value, ...]]) -> list[Setting]:
    """Expand an entry of `exclude`, in which a list stands for each of its values, into single settings."""
    options = [values if isinstance(values, tuple) else (values,) for values in entry.values()]
    if not 0 < math.prod(map(len, options)) <= _MOST_COMBINATIONS:
        raise InputError(
            f"`exclude`: the lists for {', '.join(entry)} must make from 1 to {_MOST_COMBINATIONS:,} "
            "combinations. For more, list what is allowed as `candidates`."
        )
    return [dict(zip(entry, values, strict=True)) for values in product(*options)]


def _limit(name: str, table: LimitTable) -> Limit:
    return _build(Limit, table, name=name, low=float(table.min), high=float(table.max))


def _bound(name: str, ends: tuple[float, ...]) -> Bound:
    if len(ends) != 2:
        raise InputError(f"Bounds of {name!r}: give two numbers, like [0, 100] or [0, inf].")
    return Bound(name, float(ends[0]), float(ends[1]))


def _edges(edges: tuple[tuple[str, ...], ...], key: str) -> tuple[tuple[str, ...], ...]:
    if any(len(edge) != 2 for edge in edges):
        raise InputError(f'Each edge in `{key}` must be two names, like ["cause", "effect"].')
    return edges


def _pairs(pairs: tuple[tuple[str, ...], ...]) -> tuple[tuple[str, ...], ...]:
    if any(len(pair) != 2 for pair in pairs):
        raise InputError('Each pair in `confounded` must be two names, like ["a", "b"].')
    return pairs


def _build(record: type[Built], table: Table, **converted: Any) -> Built:
    """Build the dataclass `record` from the table's keys that are its fields, overridden by `converted`."""
    given = {key: getattr(table, key) for key in _defaults(record, type(table))}
    return record(**{key: value for key, value in given.items() if value is not None} | converted)


def _defaults(record: Any, schema: type[Table]) -> dict[str, Any]:
    """Return the fields of a dataclass that are also keys of `schema`, with their defaults."""
    return {field.name: field.default for field in fields(record) if field.name in schema.__struct_fields__}


def _changed(record: Problem | Knob | Limit | Objective, schema: type[Table]) -> dict[str, Any]:
    """Return the keys of `schema` whose value in `record` is not the default, with those values."""
    defaults = _defaults(record, schema)
    return {key: getattr(record, key) for key in defaults if getattr(record, key) != defaults[key]}


def _document(problem: Problem) -> dict[str, Any]:
    if problem.candidates is not None and not problem.candidates.source:
        raise InputError("Candidates that were not read from a file cannot be written. Save them as a table.")
    graph = {"required": problem.required, "forbidden": problem.forbidden, "confounded": problem.confounded}
    tables = {
        "knobs": {knob.name: _knob_entry(knob) for knob in problem.knobs},
        "graph": {key: edges for key, edges in graph.items() if edges},
        "limits": {
            limit.name: {"min": limit.low, "max": limit.high} | _changed(limit, LimitTable)
            for limit in problem.limits
        },
        "bounds": {bound.name: (bound.low, bound.high) for bound in problem.bounds},
        "objectives": {each.name: _changed(each, ObjectiveTable) for each in problem.objectives},
        "errors": dict(problem.errors),
        "descriptors": {table.name: _descriptors_entry(table) for table in problem.descriptors},
        "exclude": [dict(sorted(combination.items())) for combination in problem.exclude],
        "candidates": problem.candidates and str(Path(problem.candidates.source).absolute()),
        "mixtures": [{"knobs": mixture.knobs, "total": mixture.total} for mixture in problem.mixtures],
    }
    plain = {key: value for key, value in _changed(problem, ProblemFile).items() if key not in tables}
    return {"version": VERSION, **plain, **{key: table for key, table in tables.items() if table}}


def _descriptors_entry(table: Descriptors) -> dict[str, Any]:
    """Write out the numbers, so that a run's folder names nothing outside itself."""
    if table.values.size > _MOST_WRITTEN:
        raise InputError(f"{table.title} have over {_MOST_WRITTEN:,} numbers, too many to store. Keep fewer.")
    return {"columns": table.columns, "values": dict(zip(table.labels, table.values.tolist(), strict=True))}


def _knob_entry(knob: Knob) -> dict[str, Any]:
    span = {} if knob.choices else {"range": (float(knob.low), float(knob.high)), "integer": knob.integer}
    return span | _changed(knob, KnobTable) | {"cost": float(knob.cost)}
