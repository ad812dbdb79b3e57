"""Telling the true readings of failed runs from placeholders, and from what a run that broke off had reached.

Forecasts are for a run that succeeds. A failed run's reading bears on them unless the failure changed it.
"""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from core.arrays import subsample
from core.history import History
from core.problem import Problem

_FEWEST_ROWS, _MOST_ROWS = 4, 150  # of other runs, with which the failed ones are compared
_SIGNIFICANCE = 0.01
_LENGTHS = 0.2, 0.4, 0.8  # as shares of the diagonal of the space
_NOISES = 1e-3, 1e-2, 0.1, 1, 10  # as shares of the variance of the signal


def spoilt_readings(problem: Problem, history: History) -> NDArray:
    """Mark the cells of failed runs that are no measurement of a run that succeeds.

    These are a 0 or a value below detection where no other run has one, and all of a column's readings if
    they fall short of what the other runs predict. High readings are kept: they may be why it failed.
    """
    failed = np.isin(np.arange(len(history)), list(history.failed_rows))
    given = np.isin(history.names, (*problem.knob_names, *problem.context))
    readings = ~np.isnan(history.values) & ~history.was_set
    readings &= ~np.isin(history.names, (*history.levels, *problem.context))
    nothing = readings & ((history.values == 0) | (history.cell_sides() < 0))
    spoilt = nothing & failed[:, None] & ~nothing[~failed].any(0)
    for at in np.flatnonzero((readings & ~spoilt)[failed].any(0) & ~given):
        others, doubted = (
            subsample(np.flatnonzero(readings[:, at] & ~spoilt[:, at] & side), _MOST_ROWS)
            for side in (~failed, failed)
        )
        rows = np.concatenate([others, doubted])
        values = history.values[rows, at]
        comparable = len(others) >= _FEWEST_ROWS and np.ptp(values[: len(others)]) > 0
        if (
            comparable
            and _shortfall_chance(_places(history, given, rows), values, len(others)) < _SIGNIFICANCE
        ):
            spoilt[:, at] |= failed & readings[:, at]
    return spoilt


def _places(history: History, columns: NDArray, rows: NDArray) -> NDArray:
    """Return the rows' coordinates: centred, and scaled so that the space has a diagonal of 1."""
    parts = []
    for at in np.flatnonzero(columns):
        column = history.values[rows, at, None]
        if labels := history.levels.get(history.names[at]):
            parts.append((column == np.arange(len(labels))) / np.sqrt(2))
        elif len(known := column[~np.isnan(column)]):
            parts.append(np.nan_to_num((column - known.mean()) / (np.ptp(known) or 1)))
    return np.hstack(parts) / np.sqrt(len(parts))


def _shortfall_chance(places: NDArray, values: NDArray, known: int) -> float:
    """Return the chance that the values after the first `known` lie so far below those, singly or together.

    The forecast is a Gaussian process with a linear trend, whose length and noise maximise the marginal
    likelihood. With its variance integrated out, the residuals are Student's t.
    """
    from scipy.special import stdtr  # Here, so that reading a log seldom waits for SciPy.

    values = values / np.abs(values).max()
    values, gram = values - values[:known].mean(), places @ places.T
    distances = np.diag(gram)[:, None] + np.diag(gram) - 2 * gram

    def misfit(kernel: NDArray) -> float:
        own = kernel[:known, :known]
        return (
            known * np.log(values[:known] @ np.linalg.solve(own, values[:known])) + np.linalg.slogdet(own)[1]
        )

    kernels = (
        1 + 4 * gram + np.exp(-distances / (2 * length**2)) + noise * np.eye(len(values))
        for length, noise in product(_LENGTHS, _NOISES)
    )
    kernel = min(kernels, key=misfit)
    solved = np.linalg.solve(kernel[:known, :known], np.c_[values[:known], kernel[:known, known:]])
    residuals = values[known:] - kernel[known:, :known] @ solved[:, 0]
    covariance = kernel[known:, known:] - kernel[known:, :known] @ solved[:, 1:]
    covariance *= values[:known] @ solved[:, 0] / (known - 1)
    singly = len(residuals) * stdtr(known - 1, (residuals / np.sqrt(np.diag(covariance))).min())
    return float(min(singly, stdtr(known - 1, residuals.sum() / np.sqrt(covariance.sum()))))
