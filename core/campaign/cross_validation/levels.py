"""Following a drifting level through a block of held-out runs, by simple exponential smoothing.

A model under drift forecasts the next run, and a campaign refits it after each. That is too dear here, so
within a block the level alone is brought up to date, from the errors of the runs before.
"""

import numpy as np
from numpy.typing import NDArray

_GAINS = np.linspace(0, 1, 21)


def followed_level(past: NDArray, errors: NDArray, groups: NDArray) -> NDArray:
    """What to add to each forecast of a block, given its `errors` in time order and NaN where not measured.

    The gain is that which best forecast the residuals of the `past` runs. A run's level depends only on the
    runs before it, and not on the replicates that directly precede it.
    """
    gain, level, shifts = _best_gain(past[~np.isnan(past)]), 0.0, np.zeros(len(errors))
    for step in np.split(np.arange(len(errors)), np.flatnonzero(np.diff(groups)) + 1):
        shifts[step] = level
        for error in errors[step][~np.isnan(errors[step])]:
            level += gain * (error - level)
    return shifts


def _best_gain(series: NDArray) -> float:
    levels, losses = np.full(len(_GAINS), series[:3].mean() if len(series) else 0.0), np.zeros(len(_GAINS))
    for value in series:
        losses += (value - levels) ** 2
        levels += _GAINS * (value - levels)
    return float(_GAINS[losses.argmin()])
