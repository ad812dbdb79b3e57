"""What a policy is shown in a real campaign."""

import math

import numpy as np
from numpy.typing import NDArray

from core.belief.posterior import Belief
from core.campaign.limits import limits_of
from core.campaign.objective import standardised_goals
from core.campaign.past import measured_rows
from core.policy.features import State
from core.policy.inputs import Pool, Progress, Variables, state_of


def state_for(
    belief: Belief,
    pool: NDArray,
    fresh: NDArray,
    gains: NDArray,
    planned: NDArray,
    trials_left: int,
    aim: float,
    *,
    still_to_plan: int = 0,
    budget: float = math.inf,
) -> State:
    data, knobs, space, each = belief.data, belief.knobs, belief.space, np.arange(len(belief.names))
    sets, z = knobs.standardise(pool, len(each))
    planned_sets, planned_z = knobs.standardise(planned, len(each))
    tried = data.was_set.sum(0) + planned_sets.sum(0)
    totals = data.z.sum(0, where=data.was_set) + planned_z.sum(0)
    progress = Progress(
        tried=tried,
        rows=len(data.z),
        trials_done=data.was_set.any(1).sum() + len(planned),
        trials_left=min(trials_left, 10**9),
        aim=aim,
        best_measured=best_measured(belief),
        usual_values=np.where(data.levels > 0, 0, totals / np.maximum(tried, 1)),
        always_set=np.mean(~space.optional),
        no_repeats=not space.continuous.any(),
        budgeted=math.isfinite(budget),
        planned=len(planned),
        still_to_plan=still_to_plan,
    )
    variables = Variables(each >= 0, np.isin(each, knobs.columns), belief.outputs[0])
    candidates = Pool(gains, sets, np.where(data.levels > 0, 1, z), fresh, space.cost(pool))
    return state_of(belief.surrogate, variables, candidates, progress)


def best_measured(belief: Belief) -> float:
    """The highest gain that an experiment has shown while it kept the limits, and at least 0.

    With several objectives, a gain is already an improvement on what has been run.
    """
    if belief.problem.objectives:
        return 0.0
    data, rows, goal = belief.data, measured_rows(belief), standardised_goals(belief)[0]
    outputs = data.z[rows[data.was_set[rows].any(1)]][:, belief.outputs].T
    kept = (limits_of(belief).excess(outputs[..., None]) <= 0).all((0, 2))
    gains = goal.merit(outputs[0, kept]) - np.mean(goal.merit(belief.surrogate.baseline))
    return float(gains.max(initial=0))
