"""CSV and its relatives: detecting a file's dialect, reading its rows, and appending in the same dialect."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from cbo_cli.logs.tables.table import HEAD_ROWS, Record, Table, check_size, count_names
from cbo_cli.storage.encodings import Encoding, detect_encoding, named_encoding
from core.errors import InputError

# In order of preference, where two split the rows equally well.
_DELIMITERS = "\t;,|"
_EXCEL_HINT = re.compile(r'"?sep=([\t;,|])"?[\t;,| ]*[\r\n]', re.IGNORECASE)
_SNIFF_CHARACTERS = 2**18
_ENCODING_REMEDY = "Save it as UTF-8, or name its encoding with --encoding."


@dataclass(frozen=True)
class Dialect:
    """How a delimited file is written. `quote_all` says that every cell is in quotes."""

    encoding: Encoding
    delimiter: str
    line_end: str = "\n"
    quote_all: bool = False


def sniff(data: bytes, label: str, wanted: Collection[str], codec: str | None = None) -> Dialect:
    """Find the file's dialect. `codec` is the encoding that the user named, if any.

    The delimiter is the one under which the first rows show most of the `wanted` names, and agree in width.
    """
    encoding = (
        detect_encoding(data, label, _ENCODING_REMEDY)
        if codec is None
        else named_encoding(data, label, codec)
    )
    check_size(label, (data.count(b"\n") or data.count(b"\r")) - HEAD_ROWS, 0)
    head = _stream(data, encoding).read(_SNIFF_CHARACTERS)
    lines = list(islice(filter(str.strip, io.StringIO(head, newline="")), HEAD_ROWS))
    hint = _EXCEL_HINT.match(head)
    delimiter = hint[1] if hint else max(_DELIMITERS, key=lambda candidate: _fit(lines, candidate, wanted))
    line_end = re.search(r"\r\n|\n|\r", head)
    last = lines[-1].strip() if lines else ""
    quote_all = (
        last.startswith('"') and last.endswith('"') and last.count(f'"{delimiter}"') == last.count(delimiter)
    )
    return Dialect(encoding, delimiter, line_end[0] if line_end else "\n", quote_all)


def read_records(data: bytes, dialect: Dialect, label: str) -> Iterator[Record]:
    """Yield each row with its line number. An unclosed quote is an error, as it would swallow later rows."""
    lines = _lines(data, dialect, label)
    reader = csv.reader(lines, delimiter=dialect.delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{label}, row {line}: {error}. Close each quote, double any quote within a quoted cell, "
            f"and keep cells under {csv.field_size_limit():,} characters."
        ) from error


def extend(
    data: bytes, dialect: Dialect, table: Table, names: Sequence[str], rows: Iterable[list[str]]
) -> bytes:
    """Return `data` with new columns headed `names`, and with new `rows`. Every existing byte is kept."""
    data = data or dialect.encoding.mark
    if names:
        data = _widen(data, dialect, table, names)
    ends = tuple(end.encode(dialect.encoding.codec) for end in "\r\n")
    opening = "" if data == dialect.encoding.mark or data.endswith(ends) else dialect.line_end
    text = opening + "".join(_join(cells, dialect) + dialect.line_end for cells in rows)
    return data + _encode(text, dialect, table.label)


def _lines(data: bytes, dialect: Dialect, label: str) -> Iterator[str]:
    """Yield the file's lines, without the spaces after a closing quote, which a strict reader refuses."""
    padding = re.compile(f'" +(?=[{dialect.delimiter}\r\n]|$)')
    for number, line in enumerate(_stream(data, dialect.encoding), 1):
        if "\0" in line:  # A `Table` separates the cells of a column with this character.
            raise InputError(
                f"{label}, line {number}: a cell holds a NUL character. Remove it, or if the file is "
                "UTF-16 without a byte-order mark, give --encoding utf-16-le or utf-16-be."
            )
        yield padding.sub('"', line) if '" ' in line else line


def _stream(data: bytes, encoding: Encoding) -> io.TextIOWrapper:
    buffer = io.BytesIO(data)
    buffer.seek(len(encoding.mark))
    return io.TextIOWrapper(buffer, encoding.codec, newline="")


def _fit(lines: list[str], delimiter: str, wanted: Collection[str]) -> tuple[int, int]:
    """Score a delimiter by the most `wanted` names in one row, and then by the most rows of equal width."""
    longest = csv.field_size_limit()
    rows = [next(csv.reader([line[:longest]], delimiter=delimiter, skipinitialspace=True)) for line in lines]
    split = [cells for cells in rows if len(cells) > 1]
    names = max((count_names(cells, wanted) for cells in split[:20]), default=0)
    return names, max(Counter(map(len, split)).values(), default=0)


def _widen(data: bytes, dialect: Dialect, table: Table, names: Sequence[str]) -> bytes:
    """Add `names` to the header, and an empty cell for each of them to every row below it."""
    lines = list(_stream(data, dialect.encoding))
    records = [(line, len(cells)) for line, cells in read_records(data, dialect, table.label)]
    following = [line for line, _ in records[1:]] + [len(lines) + 1]
    for (line, width), after in zip(records, following, strict=True):
        missing = len(table.names) + len(names) - width
        if line >= table.header_line and width and missing > 0:
            cells = (
                [""] * (missing - len(names)) + list(names) if line == table.header_line else [""] * missing
            )
            body = lines[after - 2].rstrip("\r\n")
            added = "".join(dialect.delimiter + (cell and _join([cell], dialect)) for cell in cells)
            lines[after - 2] = body + added + lines[after - 2][len(body) :]
    return dialect.encoding.mark + _encode("".join(lines), dialect, table.label)


def _join(cells: list[str], dialect: Dialect) -> str:
    buffer = io.StringIO()
    writer = csv.writer(
        buffer, delimiter=dialect.delimiter, quoting=csv.QUOTE_ALL if dialect.quote_all else csv.QUOTE_MINIMAL
    )
    writer.writerow(cells)
    return buffer.getvalue().removesuffix("\r\n")


def _encode(text: str, dialect: Dialect, label: str) -> bytes:
    try:
        return text.encode(dialect.encoding.codec)
    except UnicodeEncodeError as error:
        raise InputError(
            f"{label} is in {dialect.encoding.codec}, which has no {text[error.start]!r}. Save it as UTF-8."
        ) from error
