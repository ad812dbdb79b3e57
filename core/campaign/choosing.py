"""Fill a batch from a shortlist, one experiment at a time, by the policy's scores."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.belief.posterior import Belief
from core.campaign.lopsided import lopsided
from core.campaign.policy_input import state_for
from core.campaign.prospects import Prospects
from core.campaign.shortlist import Shortlist
from core.campaign.spacing import kept_apart, knobs_that_matter, spacings
from core.campaign.tried import Tried
from core.errors import RunError
from core.policy.aims import AIMS
from core.policy.features import State
from core.policy.policies import RULES, Policy
from core.space.distances import ALIKE, near
from core.space.search_space import Space


class Request(NamedTuple):
    policy: Policy
    batch: int
    aim: float
    trials_left: int | None


class Decision(NamedTuple):
    """How one experiment was chosen."""

    pool: NDArray  # [candidates, knobs]
    prospects: Prospects  # once the experiments before it in the batch have come out as expected
    state: State
    free: NDArray  # [candidates] those that could be taken
    choice: int

    @property
    def point(self) -> NDArray:
        return self.pool[self.choice]


def choose(
    belief: Belief,
    space: Space,
    shortlist: Shortlist,
    prospects: Prospects,
    tried: Tried,
    request: Request,
    generator: np.random.Generator,
) -> list[Decision]:
    """They are fewer than the batch if the budget runs out."""
    (pool, fresh, repeats), priors = shortlist, belief.data.priors.decision
    costs, every = space.cost(pool), np.ones(len(space.knobs), bool)
    matter, radius = knobs_that_matter(belief), priors.same_experiment
    crowded = near(space, pool, tried.planned, radius, matter) | near(
        space, pool, tried.failed, radius, every
    )
    twins = near(space, pool, tried.planned, ALIKE, every)
    reruns = repeats
    if space.continuous.any() and (request.batch > 1 or len(tried.failed)):
        # Where runs fail, a setting that has worked looks safer than its neighbours, but teaches nothing.
        reruns = near(space, pool, tried.run, priors.same_run, every)
    spaced = spacings(belief) if space.table is None and request.policy is not RULES["random"] else []
    if request.aim == AIMS["exploit"]:  # Every trial counts, so the batch strays less from the peak.
        spaced = [spacing for spacing in spaced if spacing[0] < priors.batch_spacing]
    close, doubts = np.zeros((len(spaced), len(pool)), bool), prospects.gains.std(1)
    hopeful = ~lopsided(prospects.gains, priors) | (request.policy is RULES["random"])
    left, taken, decisions = space.budget * (1 + 1e-9), np.zeros(len(pool), bool), []
    picks: list[int] = []
    while len(picks) < request.batch and (free := ~taken & (costs <= left)).any():
        # In order, where possible: save enough for the rest of the batch, avoid repeats, keep the limits,
        # keep a distance, and stay out of a long tail of bad outcomes.
        spare = max(left - space.cheapest * (request.batch - len(picks) - 1), space.cheapest)
        for wish in (costs <= spare, ~repeats, ~twins, prospects.margins.kept, ~crowded, ~reruns, hopeful):
            free = free & wish if (free & wish).any() else free
        if close.any():
            free = kept_apart(free, close, prospects.gains, doubts, belief)
        remaining = (request.trials_left or priors.usual_trials_left + len(picks)) - len(picks)
        planned = np.vstack([tried.planned, pool[picks]])
        state = state_for(
            belief,
            pool,
            fresh,
            prospects.gains,
            planned,
            remaining,
            request.aim,
            still_to_plan=request.batch - len(picks) - 1,
            budget=space.budget,
        )
        scores = np.asarray(request.policy(state), float)
        if not np.isfinite(scores).all():
            raise RunError("The policy gave a score that is not finite; its weights may be damaged.")
        choice = int(generator.choice(np.flatnonzero(free & (scores == scores[free].max()))))
        picks.append(choice)
        decisions.append(Decision(pool, prospects, state, free, choice))
        taken[choice], left = True, left - costs[choice]
        crowded |= near(space, pool, pool[[choice]], radius, matter)
        twins |= near(space, pool, pool[[choice]], ALIKE, every)
        for row, (spacing, knobs) in zip(close, spaced, strict=True):
            row |= near(space, pool, pool[[choice]], spacing, knobs)
        prospects = prospects.after(choice)
    return decisions
