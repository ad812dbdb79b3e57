"""The size of a largest difference, from draws, without the bias of taking it in each draw.

Noise alone gives every draw a range, so their average overstates a small effect. The size is therefore the
largest difference between the posterior means. The draws of that one difference bound the true range from
below, and the draws' own ranges bound it from above.
"""

import numpy as np
from numpy.typing import NDArray

ROUNDING = 1e-3  # standard deviations of the output


def sized(chosen: NDArray, largest: NDArray, error: float, scale: float) -> tuple[float, tuple[float, float]]:
    """The size and its interval, from `[draws]` of the `chosen` difference and of the `largest` in each.

    `error` is a further standard error of both, and `scale` the output's standard deviation.
    """
    size = max(float(chosen.mean()), 0.0)
    below = size - min(float(np.quantile(chosen, 0.05, method="weibull")), size)
    above = max(float(np.quantile(largest, 0.95, method="weibull")), size) - size
    low, high = size - np.hypot(below, 1.645 * error), size + np.hypot(above, 1.645 * error)
    return size, (float(low) if low > ROUNDING * scale else 0.0, float(high))
