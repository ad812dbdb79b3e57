"""Notices that hold for several columns alike, said once."""

from collections.abc import Iterable

from cbo_cli.logs.text import counted, listed


class ColumnNotice(str):
    """A sentence about one column, which keeps its parts so that it can be merged with its like."""

    parts: tuple[str, str]
    column: str
    cells: int

    def __new__(cls, before: str, column: str, after: str, cells: int = 0) -> "ColumnNotice":
        notice = super().__new__(cls, _sentence((before, after), [column], cells))
        notice.parts, notice.column, notice.cells = (before, after), column, cells
        return notice


def merged(notices: Iterable[str]) -> list[str]:
    """In the order in which each was first said."""
    groups: dict[str | tuple[str, str], list[ColumnNotice]] = {}
    for notice in notices:
        if isinstance(notice, ColumnNotice):
            groups.setdefault(notice.parts, []).append(notice)
        else:
            groups.setdefault(notice, [])
    return [
        key
        if isinstance(key, str)
        else _sentence(key, [n.column for n in alike], sum(n.cells for n in alike))
        for key, alike in groups.items()
    ]


def _sentence(parts: tuple[str, str], columns: Iterable[str], cells: int) -> str:
    count = f" ({counted(cells, 'cell')})" if cells else ""
    return f"{parts[0]}{listed(columns)}{parts[1]}{count}."
