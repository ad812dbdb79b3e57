"""Logs in which the order of the runs follows the knobs, so that a drift would look like their effects."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from core.belief.surrogate import Inputs


def sorted_by_knobs(inputs: Inputs) -> bool:
    """Say whether the settings alone fix the order of the runs, as in a sweep or a sorted factorial.

    Any function of time is then a function of the knobs, so no result could show a drift.
    """
    steps = np.diff(_settings_in_order(inputs)[1], axis=0)
    while len(steps):
        # A knob that never turns back is a key of the sort. The next key must order the runs that it ties.
        keys = steps.any(0) & _one_way(steps)
        if not keys.any():
            return False
        steps = steps[~steps[:, keys].any(1)]
    return True


def order_cautions(inputs: Inputs, acting: NDArray, overruled: bool) -> Iterator[str]:
    """Warn of knobs whose effects a drift could have made, and name the run that would tell.

    `acting` marks the columns that probably affect the target. `overruled` says that a drift fitted the rows
    too, but added nothing to the knobs.
    """
    if inputs.data.time is None or not (acting := acting[inputs.knobs.columns]).any():
        return
    rows, settings = _settings_in_order(inputs)
    steps = np.diff(settings, axis=0)
    aliased = acting & steps.any(0) & _one_way(steps)
    if overruled and not aliased.any():
        times, centred = inputs.data.time[rows], settings - settings.mean(0)
        aliased[(acting * np.abs(times @ centred) / (centred.std(0) + 1e-12)).argmax()] = True
    if names := [inputs.data.names[at] for at in inputs.knobs.columns[aliased]]:
        yield (
            f"The order of the runs follows {', '.join(names)}, so a drift of {inputs.problem.target} with "
            f"time cannot be told from {'its effect' if len(names) == 1 else 'their effects'}. The forecasts "
            "assume no drift. To check that, repeat the earliest run: a drift would change its result."
        )


def _settings_in_order(inputs: Inputs) -> tuple[NDArray, NDArray]:
    """Return the target's rows in time order, and their settings with labels numbered by first use."""
    data, rows = inputs.data, inputs.data.usable(inputs.outputs[0])
    if data.time is not None:
        rows = rows[data.time[rows].argsort(kind="stable")]
    settings = data.z[np.ix_(rows, inputs.knobs.columns)]
    for knob in np.flatnonzero(inputs.knobs.labelled):
        _, first, labels = np.unique(settings[:, knob], return_index=True, return_inverse=True)
        settings[:, knob] = first.argsort().argsort()[labels]
    return rows, settings


def _one_way(steps: NDArray) -> NDArray:
    """Mark the columns of `steps` that never change sign."""
    return (steps >= 0).all(0) | (steps <= 0).all(0)
