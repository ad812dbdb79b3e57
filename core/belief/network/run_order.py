"""Logs in which the order of the runs follows the knobs, so that a drift would look like their effects."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from core.belief.data import ENOUGH_ROWS
from core.belief.surrogate import Inputs

_JITTER = 0.03  # A setting that steps back by less than this share of its span was only read back roughly.


def sorted_by_knobs(inputs: Inputs) -> bool:
    """Say whether the settings alone fix the order of the runs, as in a sweep or a sorted factorial.

    Any function of time is then a function of the knobs, so no result could show a drift.
    """
    steps = np.diff(_settings_in_order(inputs), axis=0)
    while len(steps):
        # A knob that never turns back is a key of the sort. The next key must order the runs that it ties.
        keys = steps.any(0) & ((steps >= 0).all(0) | (steps <= 0).all(0))
        if not keys.any():
            return False
        steps = steps[~steps[:, keys].any(1)]
    return True


def swept_knobs(inputs: Inputs, least_share: float = 0.5) -> NDArray:
    """Mark the knobs that cross most of their span, from the first run on, without turning back.

    That stretch must hold `least_share` of the runs. Such an order was planned, whereas a knob that wanders
    can follow a drift by chance.
    """
    settings = _settings_in_order(inputs)
    if inputs.data.time is None or len(settings) < 2:
        return np.zeros(settings.shape[1], bool)
    spans, swept = np.ptp(settings, axis=0), []
    for values in (settings, -settings):
        highest = np.maximum.accumulate(values)
        stretch = np.logical_and.accumulate(highest - values <= _JITTER * spans)
        crossed = np.where(stretch, highest - values[0], 0).max(0)
        swept.append((stretch.mean(0) >= least_share) & (crossed > spans / 2))
    return swept[0] | swept[1]


def order_cautions(inputs: Inputs, acting: NDArray, overruled: bool) -> Iterator[str]:
    """Warn of knobs whose effects a drift could have made, and name the run that would tell.

    `acting` marks the columns that probably affect the target. `overruled` says that a drift fitted the rows
    too, but added nothing to the knobs.
    """
    if len(inputs.own(np.arange(len(inputs.data.z)))) < ENOUGH_ROWS:  # A few runs follow some knob by chance.
        return
    aliased = acting[inputs.knobs.columns] & (swept_knobs(inputs) if overruled else swept_knobs(inputs, 1))
    if names := [inputs.data.names[at] for at in inputs.knobs.columns[aliased]]:
        yield (
            f"The order of the runs follows {', '.join(names)}, so a drift of {inputs.problem.target} with "
            f"time cannot be told from {'its effect' if len(names) == 1 else 'their effects'}. The forecasts "
            "assume no drift. To check that, repeat the earliest run: a drift would change its result."
        )


def _settings_in_order(inputs: Inputs) -> NDArray:
    """Return the settings of the target's rows in time order, with labels numbered by their first use."""
    data, rows = inputs.data, inputs.own(inputs.data.usable(inputs.outputs[0]))
    if data.time is not None:
        rows = rows[data.time[rows].argsort(kind="stable")]
    settings = data.z[np.ix_(rows, inputs.knobs.columns)]
    for knob in np.flatnonzero(inputs.knobs.labelled):
        _, first, labels = np.unique(settings[:, knob], return_index=True, return_inverse=True)
        settings[:, knob] = first.argsort().argsort()[labels]
    return settings
