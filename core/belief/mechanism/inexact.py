"""Values that are not exact: those with a stated standard error, and those that are censored.

A stated error adds its square to the variance of its row. A censored value is known only to lie on one side
of a limit (a Tobit model). Expectation propagation replaces it by the value and the error that say as much of
the mechanism, so that both kinds become rows of one weighted regression. A row that the others already put
far beyond its limit gets a very large error.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.belief.data import Data
from core.belief.linalg import inverse_mills_ratio
from core.belief.mechanism.link import LinkFunction, is_exact

_LEAST_INFORMATION = 1e-4  # of a censored row, as a share of an exact one's


class Cells(NamedTuple):
    """One variable's standardised values in some rows, with their `Data.errors` and `Data.sides`."""

    values: NDArray
    errors: NDArray
    sides: NDArray
    exact: bool  # whether the variable has neither, in any row of the log


def cells_of(data: Data, variable: int, rows: NDArray) -> Cells:
    values, errors, sides = data.z[:, variable], data.errors[:, variable], data.sides[:, variable]
    return Cells(values[rows], errors[rows], sides[rows], is_exact(data, variable))


def stated_variances(link: LinkFunction, cells: Cells, predictor: NDArray) -> NDArray:
    """Return the squared errors on the scale of the link, which has no knee."""
    return cells.errors**2 / (np.maximum(link.variance(link.value(predictor)), 1e-12) if link.spread else 1)


def equivalent_rows(
    link: LinkFunction, cells: Cells, mean: NDArray, variance: NDArray | float, noise: float
) -> tuple[NDArray, NDArray]:
    """Return each row's response on the scale of the link, and the variance that it adds to the `noise`.

    The predictor has this `mean` and `variance` given the other rows.
    """
    response, added, censored = link(cells.values), stated_variances(link, cells, mean), cells.sides != 0
    if not censored.any():
        return response, added
    total = variance + noise + added
    margin = cells.sides * (mean - response) / np.sqrt(total)
    ratio = inverse_mills_ratio(margin)
    information = np.clip(ratio * (ratio + margin), _LEAST_INFORMATION, 1)
    equivalent = mean + cells.sides * np.sqrt(total) * ratio / information
    return np.where(censored, equivalent, response), added + censored * total * (1 / information - 1)


def expected_values(link: LinkFunction, cells: Cells, predictor: NDArray, noise: float) -> NDArray:
    """Return what censored `cells` are expected to be on the link's scale, as standardised values."""
    ratio = inverse_mills_ratio(cells.sides * (predictor - link(cells.values)) / np.sqrt(noise))
    expected = predictor + cells.sides * np.sqrt(noise) * ratio
    return link.value(expected) if link.spread else expected
