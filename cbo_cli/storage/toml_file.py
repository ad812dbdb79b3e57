"""Reading TOML files, and checking them against a schema with messages that name the faulty key.

A schema is a `Table` whose fields are annotated with `wanted`, in the words that an error should use. msgspec
decides whether a document fits, and this module says why it does not.
"""

import difflib
import re
import tomllib
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, TypeVar, Union, get_args, get_origin

import msgspec

from cbo_cli.storage.encodings import detect_encoding
from cbo_cli.storage.files import read_bytes
from core.errors import InputError

_MAX_BYTES = 2**20


def read_toml(path: Path | str) -> dict[str, Any]:
    """Parse a TOML file that is saved in Unicode or Windows-1252."""
    data = read_bytes(Path(path), _MAX_BYTES)
    text = detect_encoding(data, str(path)).decode(data)
    try:
        return parse_toml(unicodedata.normalize("NFC", text))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def parse_toml(text: str) -> dict[str, Any]:
    lines = re.split(r"\r\n|\r|\n", text)
    try:
        return tomllib.loads("\n".join(lines))
    except ValueError as error:
        place = re.search(r"\(at line (\d+), column \d+\)$", str(error))
        line = lines[int(place[1]) - 1] if place else ""
        shown = f": {line[:120]!r}" if place else ""
        raise InputError(f"Not valid TOML: {error}{shown}. {_remedy(line)}") from error
    except RecursionError as error:
        raise InputError("The lists or tables nest too deeply. Flatten them.") from error


def _remedy(line: str) -> str:
    """Suggest a fix for a line that is not TOML. Pasted text often brings invisible characters."""
    if line.lstrip().startswith("```"):
        return "Delete this line, and the one like it at the end: they only mark code in a page."
    if unseen := [sign for sign in line if sign != "\t" and not sign.isprintable()]:
        name = unicodedata.name(unseen[0], f"U+{ord(unseen[0]):04X}").lower()
        return f"The line holds an invisible character ({name}). Delete it, or type a plain space there."
    if "\\" in line:
        return "Put text with a backslash, such as a Windows path, in 'single quotes'."
    return "Put text, and names with spaces or signs, in straight quotes."


class Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A TOML table with fixed keys. In its messages, `{name}` is the user's name for it, such as a knob's."""

    place: ClassVar[str] = "at the top level"  # Ends "Unknown key 'x' ...".
    label: ClassVar[str] = "`{key}`"  # Begins "... must be a number".


AnyTable = TypeVar("AnyTable", bound=Table)


def wanted(description: str, label: str | None = None) -> msgspec.Meta:
    """Annotate a field with the words for the error "LABEL must be DESCRIPTION".

    The label may use `{name}`, `{key}`, and `{outer}` for the label of the enclosing value.
    """
    return msgspec.Meta(description=description, title=label)


Switch = Annotated[bool, wanted("true or false")]
Text = Annotated[str, wanted("text in quotes")]
Whole = Annotated[int, msgspec.Meta(ge=1 - 2**63, le=2**63 - 1), wanted("a whole number")]
Number = Annotated[Whole | float, wanted("a number")]
Name = Annotated[str, wanted("in quotes", "{outer}: each name")]
Names = Annotated[tuple[Name, ...], wanted("a list of names")]


def validate(document: object, schema: type[AnyTable]) -> AnyTable:
    """Convert `document` to `schema`, or raise an `InputError` that describes its first fault."""
    try:
        return msgspec.convert(document, schema)
    except msgspec.ValidationError as error:
        raise InputError(_fault(document, schema, _Place())) from error


def expect(value: Any, kinds: tuple[type, ...], where: str, wanted: str) -> Any:
    """Return `value` if its type is exactly one of `kinds`, so that true does not pass for a number."""
    if type(value) not in kinds or _too_large(value):
        raise InputError(mismatch(value, where, wanted))
    return value


def mismatch(value: Any, where: str, wanted: str) -> str:
    """Return the message for a `value` that is not what was `wanted`. None stands for a missing value."""
    if value is None:
        return f"{where} is missing; it must be {wanted}."
    if _too_large(value):
        return f"{where} is too large for a whole number; write it like 1e20."
    return f"{where} must be {wanted}, not {_shown(value)}."


def _check_keys(table: Mapping[str, Any], known: Collection[str], where: str) -> None:
    """Refuse the first key of `table` that is not `known`. `where` reads like "in [graph]"."""
    for key in table:
        if key not in known:
            close = difflib.get_close_matches(key.casefold(), known, n=1)
            remedy = f"Did you mean {close[0]!r}?" if close else f"The keys are {', '.join(known)}."
            raise InputError(f"Unknown key {key!r} {where}. {remedy}")


def _too_large(value: Any) -> bool:
    return type(value) is int and abs(value) >= 2**63


def _shown(value: Any) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "a table"
    return repr(value) if isinstance(value, str) else str(value).lower()


@dataclass(frozen=True)
class _Place:
    """The words with which an error describes one value in a document."""

    label: str = "The file"
    description: str = "a table"
    name: str = ""
    key: str = ""

    def labelled(self, template: str) -> "_Place":
        return replace(self, label=template.format(outer=self.label, name=self.name, key=self.key))


def _fault(value: Any, annotation: Any, place: _Place) -> str:
    """Describe the innermost part of `value` that msgspec refuses, whose own message omits a table's key."""
    kinds, notes = _unwrap(annotation)
    for note in notes:
        place = replace(place, description=note.description or place.description)
        place = place.labelled(note.title) if note.title else place
    for kind in kinds:
        for part, part_annotation, part_place in _parts(value, kind, place):
            try:
                msgspec.convert(part, part_annotation)
            except msgspec.ValidationError:
                return _fault(part, part_annotation, part_place)
    return mismatch(value, place.label, place.description)


def _unwrap(annotation: Any) -> tuple[list[Any], list[msgspec.Meta]]:
    """Return the plain types that an annotation allows, and its `Meta` notes from the inside out."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        kinds, notes = _unwrap(arguments[0])
        return kinds, [*notes, *arguments[1:]]
    if origin in (Union, UnionType):
        members = [_unwrap(member) for member in arguments if member is not NoneType]
        return members[0] if len(members) == 1 else ([kind for kinds, _ in members for kind in kinds], [])
    return [annotation], []


def _parts(value: Any, kind: Any, place: _Place) -> list[tuple[Any, Any, _Place]]:
    """Return the items of `value` as a `kind`, each with its annotation and place.

    A missing key gives None.
    """
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is tuple and isinstance(value, list):
        return [(item, arguments[0], place) for item in value]
    if origin is dict and isinstance(value, dict):
        return [(item, arguments[1], replace(place, name=name)) for name, item in value.items()]
    if origin is None and issubclass(kind, Table) and isinstance(value, dict):
        fields = {field.name: field for field in msgspec.structs.fields(kind)}
        _check_keys(value, fields, place.labelled(kind.place).label)
        missing = [key for key, field in fields.items() if field.required and key not in value]
        return [
            (value.get(key), fields[key].type, replace(place, key=key).labelled(kind.label))
            for key in (*value, *missing)
        ]
    return []
