"""The utility of a setting: its gain, less its risk of failing and a penalty for the knobs that it sets.

Limits on measured variables are chance constraints. A setting that keeps them outranks any that does not.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from core.acquisition.guess import misses, pull_of
from core.acquisition.measured import measured_rows, past_points
from core.acquisition.objective import FrontGain, Gain, merits_of, standardised_goals, undominated_by
from core.belief.posterior import Belief
from core.space.search_space import Space
from core.space.snapping import allowed_near

_ROUNDING = 1e-3  # standard deviations kept in hand, since a setting is rounded before it is reported

OUTRANKED = -1e6  # below any gain, since gains are in standard deviations
_FRONT_ROWS = 96  # the most experiments from which the current Pareto front is estimated


class Margins(NamedTuple):
    """How well points keep the limits, as `[points, ends]` with a column for each finite end of a limit.

    The units are standard deviations of the limited variable.
    """

    slack: NDArray  # the room to spare; 0 or more where the end is kept with the required confidence
    sd: NDArray  # the posterior standard deviation of the variable's expected value

    @property
    def kept(self) -> NDArray:
        """True for the points that keep every limit."""
        return self.breach == 0

    @property
    def breach(self) -> NDArray:
        """For each point, the sum of the amounts by which it falls short of the limits."""
        return np.maximum(-self.slack, 0).sum(1)


class Limits(NamedTuple):
    """The finite ends of the limits, each as `side * output <= end`.

    An end is kept if the posterior mean lies within it by `z_scores` standard deviations.
    """

    outputs: NDArray
    sides: NDArray
    ends: NDArray
    z_scores: NDArray

    def excess(self, draws: NDArray) -> NDArray:
        """Return how far each draw lies beyond each end, as `[ends, points, draws]`."""
        return self.sides[:, None, None] * draws[self.outputs] - self.ends[:, None, None]

    def margins(self, draws: NDArray) -> Margins:
        if not len(self.ends):
            return Margins(*np.zeros((2, draws.shape[1], 0)))
        excess = self.excess(draws)
        mean, sd = excess.mean(2).T, excess.std(2).T
        return Margins(-mean - self.z_scores * sd, sd)


def limits_of(belief: Belief) -> Limits:
    """Standardise the problem's limits. A limit on a variable that was never measured is not applied."""
    data, problem, rows = belief.data, belief.problem, []
    for limit in problem.limits:
        output = problem.outputs.index(limit.name)
        if belief.unmeasured(belief.outputs[output]):
            continue
        centre, scale = (float(values[belief.outputs[output]]) for values in (data.centre, data.scale))
        spare = min(_ROUNDING * belief.space.continuous.any(), (limit.high - limit.low) / scale / 4)
        for side, end in ((-1, limit.low), (1, limit.high)):
            # An end that is infinite, or practically so, constrains nothing.
            if (bound := side * (end - centre) / scale - spare) < 1e12:
                rows.append((output, side, bound, ndtri(limit.confidence)))
    outputs, sides, ends, z_scores = np.array(rows).reshape(-1, 4).T
    return Limits(outputs.astype(int), sides, ends, z_scores)


@dataclass(frozen=True, eq=False)
class Utility:
    """A function from points to posterior draws of their utility."""

    belief: Belief
    objective: Gain | FrontGain
    limits: Limits
    penalties: NDArray  # [knobs] the penalty for setting each
    pull: float = 0.0  # the penalty for missing a knob's guess; see `guess`

    def __call__(self, points: NDArray, generator: np.random.Generator | None = None) -> NDArray:
        """Return draws `[points, draws]`, in which a setting that breaks a limit ranks below the rest.

        The `generator` is passed to `Surrogate.draws`.
        """
        gains, margins = self.appraise(points, generator)
        return np.where(margins.kept[:, None], gains, OUTRANKED - margins.breach[:, None])

    def appraise(
        self, points: NDArray, generator: np.random.Generator | None = None
    ) -> tuple[NDArray, Margins]:
        """Return draws of the utility that ignore the limits, and the margins from those limits."""
        draws = self.belief.surrogate.draws(points, generator)
        return self.net(self.objective(draws), points, self.objective.failure), self.limits.margins(draws)

    def net(self, gains: NDArray, points: NDArray, failure: float) -> NDArray:
        """Deduct from `gains` `[points, draws]` the knobs' penalties, and the expected loss from failing.

        `failure` is the gain of a run that fails.
        """
        if self.belief.history.failed:
            gains = gains - (1 - self.belief.success(points))[:, None] * np.maximum(gains - failure, 0)
        if self.pull and any(knob.guesses for knob in self.belief.space.knobs):
            missed = misses(self.belief.space, points, self.belief.data.priors.decision)
            gains = gains - self.pull * missed.sum(1, keepdims=True)
        return gains - (~np.isnan(points) @ self.penalties)[:, None]


def utility_of(belief: Belief, space: Space, *, guided: bool = False) -> Utility:
    """Build the utility for the problem's objectives and limits, under the budget of `space`.

    One that is `guided`, as for choosing experiments, also leans towards the user's guesses.
    """
    priors, limits = belief.data.priors.decision, limits_of(belief)
    penalty = priors.knob_penalty if math.isinf(space.budget) else priors.knob_penalty_under_budget
    objective = _front_gain(belief, limits) if belief.problem.objectives else _gain(belief)
    penalties = penalty * space.optional * space.costs / (space.costs.mean() or 1)
    return Utility(belief, objective, limits, penalties, pull_of(belief) if guided else 0.0)


def measured_range(belief: Belief) -> tuple[NDArray, NDArray]:
    """Return the worst and the best merit that each objective has shown."""
    z = belief.data.z[measured_rows(belief)][:, belief.outputs].T
    merits = merits_of(belief, z if z.size else np.zeros((len(z), 1)))
    return merits.min(1), merits.max(1)


def reference_point(belief: Belief) -> NDArray:
    """Return the point from which hypervolume is measured, a little below the worst of each objective."""
    worst, best = measured_range(belief)
    return worst - belief.data.priors.decision.reference_margin * np.maximum(best - worst, 1)


def _gain(belief: Belief) -> Gain:
    goal = standardised_goals(belief)[0]
    worst = min(measured_range(belief)[0][0] - goal.merit(0.0), 0)
    return Gain(goal, belief.surrogate.baseline, worst - belief.data.priors.decision.failure_penalty)


def _front_gain(belief: Belief, limits: Limits) -> FrontGain:
    """Take as the front the expected outputs of the allowed settings that were run, and of none."""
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
