"""Experiments that try the part of a knob's range which no observation covers.

A policy is paid for the next run, and so settles on the best setting that the observations suggest. A better
one may lie beyond them, and only a run there can show it.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from core.acquisition.measured import measured_rows
from core.acquisition.objective import standardised_goals
from core.belief.posterior import Belief
from core.policy.aims import AIMS
from core.policy.policies import Policy, is_fixed_rule


def makes_checks(belief: Belief, policy: Policy, aim: float) -> bool:
    """Say whether a campaign spends runs on checks. A hand-written rule does just what it says."""
    optimises_later = AIMS["exploit"] < aim < AIMS["causes"]
    return optimises_later and not (
        belief.problem.designed or belief.problem.objectives or is_fixed_rule(policy)
    )


def worth_a_look(belief: Belief, pool: NDArray, gains: NDArray, trials_left: int) -> NDArray:
    """Mark the candidates that lie where no observation does, and that may well be the best.

    `gains` are their draws `[candidates, draws]`. "May well" is the rule of Bayes-UCB (Kaufmann et al. 2012):
    the more trials are left in which to use a discovery, the smaller the chance that is worth a look. It must
    hold for the candidate's forecast, and for the mean result of the runs beyond that end of the
    observations.
    """
    data, knobs, priors, rows = belief.data, belief.knobs, belief.data.priors.decision, measured_rows(belief)
    experimental = data.was_set[rows].any(1)
    observed, runs = knobs.locate(data.z[rows[~experimental]]), rows[experimental]
    if not len(observed):
        return np.zeros(len(pool), bool)
    low, high, margin = observed.min(0), observed.max(0), priors.uncovered_distance * observed.std(0)
    is_open = np.r_[low > margin, high < 1 - margin] & np.tile(~knobs.labelled, 2)

    def beyond(points: NDArray) -> NDArray:
        return np.hstack([points < low, points > high]) & is_open

    mean, sd, noise = gains.mean(1), gains.std(1), belief.surrogate.noise
    coefficient, goal = -ndtri(1 / (2 * max(trials_left, 1))), standardised_goals(belief)[0]
    results = goal.merit(data.z[runs, belief.outputs[0]]) - np.mean(goal.merit(belief.surrogate.baseline))
    looks = beyond(knobs.as_set(data, runs))
    refuted = (results - mean.max()) @ looks + coefficient * noise * np.sqrt(looks.sum(0)) < 0
    hopeful = (mean + coefficient * sd > mean.max()) & (sd > priors.telling_sd * noise)
    return hopeful & (beyond(pool) & ~refuted).any(1)
