"""Whether settings keep the limits on measured variables, and with how much to spare."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from core.belief.posterior import Belief

_ROUNDING = 1e-3  # standard deviations kept in hand, since a setting is rounded before it is reported


class Margins(NamedTuple):
    """`[points, ends]`, with a column for each finite end of a limit, in that variable's deviations."""

    slack: NDArray  # 0 or more where the end is kept surely enough
    doubt: NDArray  # the standard deviation of the variable's expected value

    @property
    def kept(self) -> NDArray:
        return self.breach == 0

    @property
    def breach(self) -> NDArray:
        return np.maximum(-self.slack, 0).sum(1)


class Limits(NamedTuple):
    """Each finite end of a limit, as `side * output <= end`, to be kept by `sureness` deviations."""

    outputs: NDArray
    sides: NDArray
    ends: NDArray
    sureness: NDArray

    def excess(self, draws: NDArray) -> NDArray:
        """`[ends, points, draws]`"""
        return self.sides[:, None, None] * draws[self.outputs] - self.ends[:, None, None]

    def margins(self, draws: NDArray) -> Margins:
        if not len(self.ends):
            return Margins(*np.zeros((2, draws.shape[1], 0)))
        excess = self.excess(draws)
        mean, doubt = excess.mean(2).T, excess.std(2).T
        return Margins(-mean - self.sureness * doubt, doubt)


def limits_of(belief: Belief) -> Limits:
    data, problem, rows = belief.data, belief.problem, []
    for limit in problem.limits:
        output = problem.outputs.index(limit.name)
        if belief.unmeasured(belief.outputs[output]):
            continue
        centre, scale = (float(values[belief.outputs[output]]) for values in (data.centre, data.scale))
        spare = min(_ROUNDING * belief.space.continuous.any(), (limit.high - limit.low) / scale / 4)
        for side, end in ((-1, limit.low), (1, limit.high)):
            # An end that is out of reach on its harmless side is no limit.
            if (bound := side * (end - centre) / scale - spare) < 1e12:
                rows.append((output, side, bound, ndtri(limit.confidence)))
    outputs, sides, ends, sureness = np.array(rows).reshape(-1, 4).T
    return Limits(outputs.astype(int), sides, ends, sureness)
