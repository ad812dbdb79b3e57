"""The support of a measured variable: as stated under `bounds`, or as inferred from its values."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.problem import Bound, Problem

_FEWEST_ROWS = 8  # from which a support is inferred
_LARGEST_COUNT = 30  # the highest median of a count
_CROWDED = 0.15, 0.4  # the highest first decile and median that show a floor, as shares of the ninth decile


class Support(NamedTuple):
    """The kind and range of a variable's values, in the user's units.

    A `positive` variable has no stated bounds. It has merely never been negative, so its floor of 0 is
    assumed, and `without_doubtful_floor` may take that away.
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


def without_doubtful_floor(support: Support, values: NDArray, name: str, problem: Problem) -> Support:
    """Remove a floor of 0 that nobody stated, if the problem contradicts it or the values do not show it.

    A goal or a limit below 0 contradicts it. The values are only where the rows have been so far, and a
    trend may go on through 0. So the floor stays only if they rest on it, or crowd towards it and thin out
    above.
    """
    if support.kind not in ("positive", "count") or any(bound.name == name for bound in problem.bounds):
        return support
    wanted = [goal.value for goal in problem.goals if goal.name == name and goal.value is not None]
    wanted += [limit.high for limit in problem.limits if limit.name == name]
    if min(wanted, default=0) < 0:
        return Support()
    if support.kind == "count":
        return support
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9])
    shown = (values == 0).sum() > 1 or (low <= _CROWDED[0] * high and middle <= _CROWDED[1] * high)
    return support if shown else Support("positive")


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
