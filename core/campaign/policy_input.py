"""What a policy is shown in a real campaign."""

import numpy as np
from numpy.typing import NDArray

from core.belief.posterior import Belief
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
) -> State:
    data, knobs, each = belief.data, belief.knobs, np.arange(len(belief.names))
    sets, z = knobs.standardise(pool, len(each))
    progress = Progress(
        tried=data.was_set.sum(0) + knobs.standardise(planned, len(each))[0].sum(0),
        rows=len(data.z),
        trials_done=data.was_set.any(1).sum() + len(planned),
        trials_left=_horizon(belief, min(trials_left, 10**9)),
        aim=aim,
    )
    variables = Variables(each >= 0, np.isin(each, knobs.columns), belief.outputs[0])
    candidates = Pool(gains, sets, np.where(data.levels > 0, 1, z), fresh)
    return state_of(belief.surrogate, variables, candidates, progress)


def _horizon(belief: Belief, trials_left: int) -> float:
    """A policy learns how much to explore among observations, which leave little of the space uncertain.

    Where every knob is always set, nearly all of it is, and exploring as much would never end.
    """
    if belief.space.optional.any():
        return trials_left
    full, share = belief.data.priors.decision.designed_horizon
    return min(trials_left, full + share * (trials_left - full))
