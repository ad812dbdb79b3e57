"""Reading a table from any source of a log: a text file, a workbook, a DataFrame or a list of dicts."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

from cbo_cli.logs.tables.delimited import Dialect, read_records, sniff
from cbo_cli.logs.tables.objects import dicts_table, frame_table
from cbo_cli.logs.tables.table import MAX_BYTES, Record, Table, cut_table, with_marks, without_totals
from cbo_cli.storage.files import read_bytes
from core.errors import InputError
from core.messages import Message, parts_of, prefixed

_OLD_OFFICE = b"\xd0\xcf\x11\xe0"


class Frame(Protocol):
    """A pandas DataFrame, described so that reading a file need not wait for pandas to load."""

    def itertuples(self, *arguments: Any, **options: Any) -> Any: ...


Source = str | PathLike[str] | Frame | Iterable[Mapping[str, Any]]


def read_table(
    source: Source,
    wanted: Collection[str],
    notices: list[str],
    encoding: str | None = None,
    extents: Mapping[str, tuple[float, float]] | None = None,
    sheet: str | None = None,
    lookup: bool = False,
) -> Table:
    """Read the table in `source`. The `wanted` names help to find its header.

    `encoding` applies to text files, and `sheet` to workbooks. `extents`, the problem's ranges and limits,
    show whether a workbook's 25% is to be read as 25 or as 0.25. A `lookup` table has a row for each label:
    it may be wider than a log, and no row of it is taken for a total because of its numbers.
    """
    if not isinstance(source, str | PathLike):
        refuse_sheet(sheet, "The log")
    if hasattr(source, "itertuples"):
        return frame_table(source)
    if not isinstance(source, str | PathLike):
        return dicts_table(source)
    label = str(source)
    data = read_bytes(Path(source), MAX_BYTES)
    if is_workbook(data, label):
        # Imported here, so that reading a CSV file does not wait for openpyxl.
        from cbo_cli.logs.tables.workbook import read_sheet

        return read_sheet(data, label, wanted, notices, extents, sheet, lookup).table
    refuse_sheet(sheet, label)
    dialect = sniff(data, label, wanted, encoding)
    if encoding is None and dialect.encoding.codec == "cp1252":
        notices.append(
            Message(
                f"{label} is not UTF-8, so it was read as Windows-1252.",
                "If that garbles it, use --encoding.",
            )
        )
    return delimited_table(label, read_records(data, dialect, label), dialect, wanted, notices, lookup)


def delimited_table(
    label: str,
    records: Iterable[Record],
    dialect: Dialect,
    wanted: Collection[str],
    notices: list[str],
    lookup: bool = False,
) -> Table:
    """Build the table from the rows of a delimited file."""
    table = with_marks(
        cut_table(label, records, wanted, notices, lookup), semicolons=dialect.delimiter == ";"
    )
    return replace(table if lookup else without_totals(table, notices), row_word="line")


def about_file(label: str, notices: Iterable[str], encoded: bool = False) -> tuple[str, ...]:
    """Make each notice name its file. Unless that is `encoded` as the log is, `--encoding` is no remedy."""
    if not encoded:
        notices = (
            Message(finding, advice.replace("use --encoding", "save it as UTF-8"))
            for finding, advice in map(parts_of, notices)
        )
    return tuple(notice if label in notice else prefixed(f"{label}: ", notice) for notice in notices)


def refuse_sheet(sheet: str | None, label: str) -> None:
    """Refuse the name of a sheet for a log that is no workbook."""
    if sheet is not None:
        raise InputError(f"{label} is not an xlsx workbook, so it has no sheet {sheet!r}. Leave out --sheet.")


def is_workbook(data: bytes, label: str) -> bool:
    """Whether a file's content is an xlsx workbook. Exports often have the wrong extension."""
    if data.startswith(_OLD_OFFICE):
        raise InputError(f"{label} is an .xls or password-protected workbook. Save it as plain .xlsx or CSV.")
    return data.startswith(b"PK\x03\x04")
