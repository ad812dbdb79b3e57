"""A column once it has been read, and what reading numbers and reading labels share."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cbo_cli.logs.cells.column_notices import ColumnNotice
from cbo_cli.logs.text import fold, listed


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers, or indices into `labels`; NaN where the cell has neither."""

    values: NDArray[np.float64]
    labels: tuple[str, ...] = ()

    @property
    def known(self) -> NDArray[np.float64]:
        return self.values[~np.isnan(self.values)]

    @property
    def whole(self) -> bool:
        return not self.labels and not np.any(self.known % 1)


def notice_gaps(name: str, gaps: Mapping[str, int], notices: list[str]) -> None:
    words = {
        cell: count for cell, count in gaps.items() if fold(cell) not in ("", "pending", "failed", "nan")
    }
    if words:
        said = f", read {listed(sorted(words)[:5])} as having no value"
        notices.append(ColumnNotice("In ", name, said, sum(words.values())))


def looked_up(cells: list[str], meanings: Mapping[str, float]) -> NDArray[np.float64]:
    return np.fromiter(map(meanings.__getitem__, cells), float, len(cells))
