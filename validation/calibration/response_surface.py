"""The baseline for windows: a least-squares quadratic of each output, with its prediction intervals."""

import numpy as np
from numpy.typing import NDArray

from validation.calibration.largest_box import largest_box, search_grid
from validation.calibration.window_processes import joint_score

# The probits of the chances that the baseline is asked for, from 0.9 up. A higher one is more honest.
DEMANDS = (1.2816, 1.6, 2.0, 2.4, 2.8, 3.2, 3.6, 4.0, 4.5, 5.0)


def quadratic_windows(points: NDArray, outputs: NDArray, ends: NDArray) -> list[NDArray | None]:
    """Return the largest box for each of the `DEMANDS`, given runs and the `ends` `[2, outputs]`."""
    design, knobs = _terms(points), points.shape[1]
    inverse, freedom = np.linalg.inv(design.T @ design), len(design) - design.shape[1]
    weights = inverse @ design.T @ outputs
    noises = np.sqrt(np.square(outputs - design @ weights).sum(0) / freedom)

    def scores(places: NDArray) -> NDArray:
        terms = _terms(places)
        sds = noises[:, None] * np.sqrt(1 + np.vecdot(terms @ inverse, terms))
        return joint_score(
            normal_scores(((terms @ weights).T - ends[..., None]) * [[[1]], [[-1]]] / sds, freedom)
        )

    def window(demand: float) -> NDArray | None:
        return largest_box(lambda places: scores(places) - demand, knobs, on_grid - demand)

    on_grid = scores(search_grid(knobs))
    return [window(demand) for demand in DEMANDS]


def normal_scores(t: NDArray, freedom: int) -> NDArray:
    """Return the probits of Student's distribution function, by the approximation of Wallace (1959)."""
    return np.sign(t) * (8 * freedom + 1) / (8 * freedom + 3) * np.sqrt(freedom * np.log1p(t**2 / freedom))


def _terms(points: NDArray) -> NDArray:
    padded = np.column_stack([np.ones(len(points)), 2 * points - 1])
    first, second = np.triu_indices(padded.shape[1])
    return padded[:, first] * padded[:, second]
