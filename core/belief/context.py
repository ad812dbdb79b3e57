"""The context of the next run: variables, such as a lot, that are known beforehand but cannot be set."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from core.belief.data import Data
from core.errors import InputError
from core.history import History
from core.problem import Problem, Setting, Value


def current_context(problem: Problem, history: History, stated: Setting) -> dict[str, Value]:
    """Return the `stated` context, with each unstated variable at its latest value, if it has one."""
    if unknown := sorted(set(stated) - set(problem.context)):
        known = f"the context is {', '.join(problem.context)}" if problem.context else "there is none"
        raise InputError(f"{unknown[0]!r} is not listed under `context` in the problem; {known}.")
    context: dict[str, Value] = {}
    for name in (name for name in problem.context if name in history.names):
        column = history.values[np.argsort(history.run_times(), kind="stable"), history.names.index(name)]
        if len(seen := column[~np.isnan(column)]):
            context[name] = history.levels[name][int(seen[-1])] if name in history.levels else float(seen[-1])
    return context | dict(stated)


def with_labels(history: History, context: Setting) -> History:
    """Add to the history's levels any label of the context that no row has yet, such as a new lot."""
    for name, value in context.items():
        labels = history.levels.get(name, ())
        unrecorded = name in history.names and np.isnan(history.values[:, history.names.index(name)]).all()
        if isinstance(value, str) and value not in labels and (labels or unrecorded):
            history = replace(history, levels=history.levels.set(name, (*labels, value)))
    return history


def standardised(context: Setting, history: History, data: Data) -> NDArray:
    """Return the context as a standardised row `[variables]`, with NaN for every other variable."""
    z = np.full(len(data.names), np.nan)
    for name, value in context.items():
        at = data.names.index(name)
        z[at] = (history.encode(name, value) - data.centre[at]) / data.scale[at]
        if not abs(z[at]) < 1e12:
            raise InputError(f"The context {name} = {value} is out of all reach of the log's values.")
    return z


def failed_contexts(history: History, data: Data) -> NDArray:
    """Return the standardised contexts of the failed runs `[runs, variables]`, with NaN where unknown."""
    contexts = [history.failed_contexts.get(at, {}) for at in range(len(history.failed))]
    return np.array([standardised(context, history, data) for context in contexts])
