"""Reads folders of measured tables, with their families and their descriptors."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from pyrsistent import pmap

from cbo_cli.problems.descriptors_file import read_descriptors
from cbo_cli.storage.files import read_bytes
from core.errors import InputError
from core.problem import Descriptors, Value
from validation.regret.tables.protocol import MeasuredTable, build_table

INDEX = "index.json"
_MAX_BYTES = 2**26
# The substrates of published screens whose index names no context.
_USUAL_CONTEXTS = pmap(
    {
        "amidation": "nucleophile",
        "amide_coupling_hte": "amine",
        "chan_lam_bases": "sulfonamide",
        "suzuki_cernak": "halide",
        "suzuki_perera": "electrophile",
        "vbur_suzuki": "substrate_pair",
    }
)
_REPOSITORY = re.compile(r"([\w-]+)/([\w.-]+)(?:[ :]|$)")
_LAYOUT = '[{"name": FILE_STEM, "knobs": [COLUMN], "target": COLUMN, "goal": "maximize"}]'

_Goal = Literal["minimize", "maximize"]


class Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One table's entry in the index."""

    name: str
    knobs: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    target: str
    goal: _Goal
    other_objectives: dict[str, _Goal] = {}
    context: str | None = None
    source: str = ""
    family: str | None = None


def read_tables(*folders: Path) -> tuple[MeasuredTable, ...]:
    """Read every table in the folders' indexes. A table's descriptors may lie in any of the folders."""
    folders = tuple({folder.resolve(): folder for folder in folders}.values())
    entries = [(folder, entry) for folder in folders for entry in _read_index(folder / INDEX)]
    tables: dict[str, MeasuredTable] = {}
    for (folder, entry), family in zip(entries, _families([entry for _, entry in entries]), strict=True):
        path = folder / f"{entry.name}.csv"
        if entry.name in tables:
            raise InputError(f"{path}: another folder has a table {entry.name!r} too. Rename one of them.")
        content = read_bytes(path, _MAX_BYTES)
        try:
            table = _table(entry, content.decode("utf-8-sig"))
        except (UnicodeDecodeError, csv.Error) as error:
            raise InputError(f"{path} cannot be read ({error}). Save it as CSV in UTF-8.") from error
        except InputError as error:
            raise InputError(f"{path}: {error}.") from error
        tables[entry.name] = replace(table, family=family, descriptors=tuple(_descriptors(table, folders)))
    return tuple(tables.values())


def _families(entries: Sequence[Entry]) -> list[str]:
    """Name each table's family after its first member.

    A stated `family` decides. The other tables are joined if their sources share an owner, or a repository's
    name, as forks do. That errs towards large families, which is the safe side for holding them out.
    """
    families: list[tuple[set[str], set[int]]] = []  # The marks of each family, and its members.
    for at, entry in enumerate(entries):
        marks, members = _marks(entry), {at}
        for joined in [family for family in families if family[0] & marks]:
            families.remove(joined)
            marks, members = marks | joined[0], members | joined[1]
        families.append((marks, members))
    first = {at: entries[min(members)] for _, members in families for at in members}
    return [first[at].family or first[at].name for at in range(len(entries))]


def _marks(entry: Entry) -> set[str]:
    if entry.family:
        return {f"family {entry.family}"}
    if found := _REPOSITORY.match(entry.source.casefold()):
        return {f"owner {found[1]}", f"repository {found[2]}"}
    return {f"source {entry.source}"} if entry.source else set()


def _descriptors(table: MeasuredTable, folders: Sequence[Path]) -> Iterator[Descriptors]:
    """Read the descriptors of each knob that has a file, for the labels that the table uses."""
    for knob in table.knobs:
        paths = (folder / "descriptors" / f"{table.name}__{knob.name}.csv" for folder in folders)
        if (path := next(filter(Path.exists, paths), None)) is None:
            continue
        if not knob.categorical:
            raise InputError(f"{path}: {knob.name!r} holds numbers, and only labels can have descriptors.")
        labels = tuple(map(str, knob.choices))
        read = read_descriptors(path, knob.name, labels)
        yield replace(read, labels=labels, values=read.values[list(map(read.labels.index, labels))])


def _read_index(path: Path) -> Sequence[Entry]:
    content = read_bytes(path, _MAX_BYTES)
    try:
        entries = msgspec.json.decode(content.decode("utf-8-sig"), type=list[Entry])
    except (UnicodeDecodeError, msgspec.DecodeError) as error:
        raise InputError(f"{path} is not an index of tables ({error}). Lay it out as {_LAYOUT}.") from error
    if not entries or len({entry.name for entry in entries}) < len(entries):
        raise InputError(f"{path} must list at least one table, and each of them once.")
    return entries


def _table(entry: Entry, text: str) -> MeasuredTable:
    goals = ((entry.target, entry.goal), *entry.other_objectives.items())
    named = (*entry.knobs, entry.target, *entry.other_objectives)
    reader = csv.DictReader(io.StringIO(text, newline=""), restval="")
    rows, header = list(reader), list(reader.fieldnames or ())
    for name in named:
        if named.count(name) > 1:
            raise InputError(f"{INDEX} names {name!r} twice; give it one role")
        if header.count(name) != 1:
            raise InputError(f"{INDEX} needs exactly one column {name!r}; correct one of the two files")
    for line, row in enumerate(rows, start=2):
        if None in row:
            raise InputError(f"row {line} has more cells than the header; quote any that holds a comma")
        for name in named:
            if not row[name].strip() or (name not in entry.knobs and math.isnan(_number(row[name]))):
                wanted = "its setting" if name in entry.knobs else "a number"
                raise InputError(f"row {line}, column {name!r} holds {row[name]!r}; write {wanted} there")
    columns: dict[str, Sequence[Value]] = {}
    for name in header:
        numbers = [_number(row[name]) for row in rows]
        if not any(map(math.isnan, numbers)):
            columns[name] = numbers
        elif name in entry.knobs:
            columns[name] = [row[name] for row in rows]
    usual = _USUAL_CONTEXTS.get(entry.name)
    context = entry.context or (usual if usual in entry.knobs else None)
    return build_table(entry.name, entry.knobs, goals, columns, context)


def _number(cell: str) -> float:
    """The cell's number, or NaN if it is not a finite number."""
    try:
        value = float(cell)
    except ValueError:
        return math.nan
    return value if math.isfinite(value) else math.nan
