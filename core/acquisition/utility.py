"""How good a setting is: the objective under the belief, less its risk of failing and its knobs' price."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from core.acquisition.measured import measured_rows, past_points
from core.acquisition.objective import FrontGain, Gain, merits_of, standardised_goals, undominated_by
from core.belief.posterior import Belief
from core.space.search_space import Space
from core.space.snapping import allowed_near

# MERGED Whether settings keep the limits on measured variables, and with how much to spare.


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


# MERGED How good a setting is: the objective under the belief, less its risk of failing and its
# MERGED knobs' price.


OUTRANKED = -1e6  # below any gain, which is in standard deviations
_FRONT_ROWS = 96


@dataclass(frozen=True, eq=False)
class Utility:
    belief: Belief
    objective: Gain | FrontGain
    limits: Limits
    prices: NDArray  # [knobs]

    def __call__(self, points: NDArray, generator: np.random.Generator | None = None) -> NDArray:
        """Draws `[points, draws]`, in which a setting that keeps the limits outranks any that does not.

        It takes a generator as `Surrogate.draws` does.
        """
        gains, margins = self.appraise(points, generator)
        return np.where(margins.kept[:, None], gains, OUTRANKED - margins.breach[:, None])

    def appraise(
        self, points: NDArray, generator: np.random.Generator | None = None
    ) -> tuple[NDArray, Margins]:
        """Draws that take no account of the limits, and how well those are kept."""
        draws = self.belief.surrogate.draws(points, generator)
        return self.net(self.objective(draws), points, self.objective.failure), self.limits.margins(draws)

    def net(self, gains: NDArray, points: NDArray, failure: float) -> NDArray:
        """`[points, draws]` less the price of the knobs, and the risk of getting only `failure`."""
        if self.belief.history.failed:
            gains = gains - (1 - self.belief.success(points))[:, None] * np.maximum(gains - failure, 0)
        return gains - (~np.isnan(points) @ self.prices)[:, None]


def utility_of(belief: Belief, space: Space) -> Utility:
    priors, limits = belief.data.priors.decision, limits_of(belief)
    price = priors.knob_price if math.isinf(space.budget) else priors.knob_price_under_budget
    objective = _front_gain(belief, limits) if belief.problem.objectives else _gain(belief)
    return Utility(
        belief, objective, limits, price * space.optional * space.costs / (space.costs.mean() or 1)
    )


def measured_range(belief: Belief) -> tuple[NDArray, NDArray]:
    """The worst and the best merit that each objective has shown."""
    z = belief.data.z[measured_rows(belief)][:, belief.outputs].T
    merits = merits_of(belief, z if z.size else np.zeros((len(z), 1)))
    return merits.min(1), merits.max(1)


def reference_point(belief: Belief) -> NDArray:
    """Where hypervolume is measured from."""
    worst, best = measured_range(belief)
    return worst - belief.data.priors.decision.reference_margin * np.maximum(best - worst, 1)


def _gain(belief: Belief) -> Gain:
    goal = standardised_goals(belief)[0]
    worst = min(measured_range(belief)[0][0] - goal.merit(0.0), 0)
    return Gain(goal, belief.surrogate.baseline, worst - belief.data.priors.decision.failure_penalty)


def _front_gain(belief: Belief, limits: Limits) -> FrontGain:
    """The front is what is expected of the allowed settings that were run, and of setting nothing."""
    space, reference = belief.space, reference_point(belief)
    points = allowed_near(space, past_points(belief, _FRONT_ROWS))
    if space.optional.all():
        points = np.vstack([points, np.full(len(space.knobs), np.nan)])
    front = np.zeros((0, len(reference)))
    if len(points):
        draws = belief.surrogate.draws(points)
        front = merits_of(belief, draws).mean(2).T[limits.margins(draws).kept]
    extent = np.maximum(measured_range(belief)[1] - reference, 1)
    return FrontGain(belief, undominated_by(front, reference), float(extent[1:].prod()))
