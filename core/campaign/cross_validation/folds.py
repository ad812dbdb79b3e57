"""Which rows are held out together, and what the model may learn from meanwhile."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.belief.long_logs import subsample
from core.history import History
from core.priors import ValidationPriors
from core.problem import Problem


class Fold(NamedTuple):
    training: NDArray  # [rows] true where the model may see the row
    held_out: NDArray  # the rows to forecast; in the order of their runs, if that matters


def replicate_groups(problem: Problem, history: History, rows: NDArray, fewest: int) -> tuple[NDArray, bool]:
    """`[rows of the history]` equal for replicates, and whether those are all the runs of one setting.

    An experiment's setting is what it set, and an observation's the values that its knobs had. Where `rows`
    have too few settings to learn one from the others, or a lone knob has only labels, each row stands alone.
    """
    was_set, knobs = history.was_set, np.isin(history.names, problem.knob_names)
    cells = np.where(was_set.any(1, keepdims=True), was_set, knobs) & ~np.isnan(history.values)
    settings = np.where(cells, history.values + 0.0, np.inf)[:, cells.any(0)]
    keys = np.column_stack([settings, was_set.any(1), np.where(cells.any(1), -1, np.arange(len(history)))])
    groups = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    settings_count = len(np.unique(groups[rows]))
    lone_label = len(problem.knobs) == 1 and problem.knobs[0].categorical
    if (settings_count < fewest or lone_label) and settings_count < len(rows):
        return np.arange(len(history)), False
    return groups, True


def fold_count(rows: int, priors: ValidationPriors) -> int:
    """A short log can spare few rows at a time, and a long one can afford few fits."""
    return priors.folds[int(np.searchsorted(priors.fold_rows, rows))]


def shuffled_folds(groups: NDArray, rows: NDArray, count: int, generator: np.random.Generator) -> list[Fold]:
    """Whole groups are dealt out at random, the largest first, so that the folds are about equally large."""
    names, sizes = np.unique(groups[rows], return_counts=True)
    dealt = names[np.lexsort((generator.random(len(names)), -sizes))]
    held = [np.isin(groups, dealt[fold::count]) for fold in range(min(count, len(names)))]
    return [Fold(~marks, rows[marks[rows]]) for marks in held]


def forward_folds(
    groups: NDArray, rows: NDArray, times: NDArray, count: int, priors: ValidationPriors
) -> list[Fold]:
    """Successive blocks of runs, each forecast from the runs before it, less their replicates among those."""
    order = np.argsort(times, kind="stable")
    place = order.argsort()
    rows = rows[place[rows].argsort()]
    starts = np.flatnonzero(np.diff(groups[rows], prepend=-1))  # A stretch of replicates is never cut.
    cuts = np.linspace(priors.first_share, 1, count + 1)[:-1] * len(starts)
    first = np.unique(np.ceil(cuts).clip(1, max(len(starts) - 1, 1)).astype(int))
    folds = []
    for block in np.split(rows, starts[first[first < len(starts)]])[1:]:
        earlier, repeated = place < place[block[0]], np.isin(groups, groups[block])
        # A design that is run over and over has no other settings to learn from.
        enough = 2 * (earlier & ~repeated)[rows].sum() >= earlier[rows].sum()
        folds.append(Fold(earlier & ~(repeated & enough), block))
    return folds


def thinned(fold: Fold, most: int, in_time_order: bool, experimental: NDArray) -> Fold:
    """With at most `most` rows to forecast. In time order those must follow the training rows directly.

    Otherwise up to half are the `experimental` rows, which would be lost among many observations.
    """
    rows = fold.held_out
    if in_time_order:
        return fold._replace(held_out=rows[:most])
    first = subsample(rows[experimental[rows]], most // 2)
    return fold._replace(held_out=np.union1d(first, subsample(np.setdiff1d(rows, first), most - len(first))))
