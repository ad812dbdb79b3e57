"""The support of a measured variable: as stated under `bounds`, or as inferred from its values."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.problem import Bound

_FEWEST_ROWS = 8  # from which a support is inferred
_LARGEST_COUNT = 30  # the highest median of a count


class Support(NamedTuple):
    """The kind and range of a variable's values, in the user's units.

    A `positive` variable has no stated bounds. It has merely never been negative, so its floor of 0 is
    assumed.
    """

    kind: Literal["real", "bounded", "positive", "count", "binary"] = "real"
    low: float = -np.inf
    high: float = np.inf

    @property
    def discrete(self) -> bool:
        """Whether it is a count or a binary variable, whose rare values are not treated as outliers."""
        return self.kind in ("count", "binary")


def support_of(values: NDArray, stated: Bound | None) -> Support:
    """Infer a variable's support from its measured `values` and any bounds that the user `stated`."""
    low, high = (stated.low, stated.high) if stated else (0.0, np.inf)
    enough = len(values) >= _FEWEST_ROWS
    if enough and low == 0 and np.isin(values, (0, 1)).all() and (not stated or high == 1):
        return Support("binary", 0.0, 1.0)
    never_negative = enough and values.min() >= 0
    if never_negative and low == 0 and np.median(values) <= _LARGEST_COUNT and (values % 1 == 0).all():
        # Percentages and scores are whole numbers too, but only counts stay this close together.
        close = values.max() <= 10 * (1 + np.quantile(values, 0.9)) and values.min() <= 3
        if close:
            return Support("count", low, high)
    if stated:
        return Support("bounded" if np.isfinite([low, high]).any() else "real", low, high)
    return Support("positive", 0.0) if never_negative else Support()


def confine(draws: NDArray, low: float, high: float) -> NDArray:
    """Map the posterior draws of one expected value into [`low`, `high`], keeping their order.

    Nothing moves unless some draw passes a bound. Let d be a quarter of the draws' standard deviation, taken
    on that bound's side of the median so that a long tail on the other side does not widen it. A draw at a
    distance x < d inside the bound then moves to d^2 / (2 d - x), which joins smoothly and never reaches the
    bound.
    """
    for bound, side in ((low, 1), (high, -1)):
        if (inside := side * (draws - bound)).min() >= 0:
            continue
        deviation = np.sqrt(2 * np.mean(np.minimum(inside - np.median(inside), 0) ** 2))
        if (knee := min(deviation / 4, draws.std() / 4, (high - low) / 2)) > 0:
            bent = knee**2 / (2 * knee - np.minimum(inside, knee))
            draws = bound + side * np.where(inside < knee, bent, inside)
    return draws.clip(low, high)
