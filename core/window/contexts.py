"""The contexts of a log, across which a window can be asked to hold."""

import numpy as np
from numpy.typing import NDArray

from core.errors import InputError
from core.history import History
from core.problem import Problem, Setting, Value

_READINGS = 5  # the fewest rows that stand for the numeric contexts of one combination of labels


def logged_contexts(problem: Problem, history: History, stated: Setting) -> list[dict[str, Value]]:
    """List the contexts in which runs were measured or failed, with the `stated` variables at their values.

    Every combination of labels is there. Of many numeric readings it takes the extremes, and some between.
    """
    names = [name for name in problem.context if name in history.names and name not in stated]
    if not names:
        fault = "--context fixes all of it" if problem.context else "the problem lists no `context`"
        raise InputError(f"--all-contexts needs a context that varies, but {fault}.")
    measured = ~np.isnan(history.values[:, history.names.index(problem.target)])
    rows = history.values[measured][:, [history.names.index(name) for name in names]]
    failed = [
        [history.encode(name, context[name]) if name in context else np.nan for name in names]
        for _, context in sorted(history.failed_contexts.items())
    ]
    if not len(rows := np.vstack([rows, *failed])):
        return [dict(stated)]
    labelled = np.array([name in history.levels for name in names])
    groups = np.unique(np.nan_to_num(rows[:, labelled], nan=-1), axis=0, return_inverse=True)[1].ravel()
    kept = np.vstack([_spanning(rows[groups == group], ~labelled) for group in range(groups.max() + 1)])
    return [
        {
            name: history.levels[name][int(value)] if name in history.levels else value
            for name, value in zip(names, row, strict=True)
            if not np.isnan(value)
        }
        | dict(stated)
        for row in kept[~np.isnan(kept).all(1) | np.isnan(kept).all()].tolist()
    ]


def _spanning(rows: NDArray, numeric: NDArray) -> NDArray:
    """Choose the rows with each numeric column's extremes, and then those farthest from the chosen ones."""
    readings = rows[:, numeric]
    low, high = np.fmin.reduce(readings), np.fmax.reduce(readings)
    places = np.nan_to_num((readings - low) / np.where(high > low, high - low, 1), nan=0.5)
    chosen = list(dict.fromkeys([*places.argmin(0).tolist(), *places.argmax(0).tolist()])) or [0]
    while len(chosen) < max(_READINGS, 3 * numeric.sum()):
        distances = np.min([((places - places[at]) ** 2).sum(1) for at in chosen], 0)
        if not distances.any():
            break
        chosen.append(int(distances.argmax()))
    return rows[sorted(chosen)]
