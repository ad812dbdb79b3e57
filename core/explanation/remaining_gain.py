"""The remaining gain: in each posterior draw, how far the best allowed setting beats the one to adopt."""

import numpy as np
from numpy.typing import NDArray

from core.belief.posterior import Belief
from core.campaign.adoption import only_failed
from core.campaign.hypervolume import non_dominated
from core.campaign.limits import limits_of
from core.campaign.objective import merits_of
from core.campaign.past import past_points
from core.campaign.search import search
from core.campaign.utility import measured_range, utility_of
from core.explanation.roughness import quirks
from core.space.encoding import distinct, keys
from core.space.sampling import random_points

_RIVALS = 256
_RANDOM = 256
_DRAWS = 512


def rivals_of(belief: Belief, adopted: NDArray, generator: np.random.Generator) -> NDArray:
    """The `adopted` points, and then the allowed settings that are likeliest to beat them."""
    space, priors, utility = belief.space, belief.data.priors, utility_of(belief, belief.space)
    starts = np.vstack([adopted, past_points(belief, 16), random_points(space, _RANDOM, generator)])
    optimisms = np.array(priors.decision.optimisms)
    found = search(
        space,
        utility,
        belief.relevance,
        starts,
        priors.decision.optimisms,
        belief.surrogate.effort,
        generator,
    )
    found = found.part(~only_failed(belief, found.points))
    # A setting that may break a limit is a rival too, since further runs could show that it does not.
    hopeful = found._replace(slack=found.slack + (1 + optimisms.max()) * found.doubt)
    ranks = np.vstack([each.score(optimisms[:, None]) for each in (found, hopeful)])
    ranks = np.argsort(-ranks, 1).argsort(1).min(0)
    # The best few hundred huddle round the search's leaders, so most are drawn from further down.
    places = np.where(ranks < _RIVALS // 8, -1.0, np.sqrt(ranks) * generator.random(len(ranks)))
    order = np.argsort(places if space.listed is None else ranks)[:_RIVALS]
    rivals, taken = distinct(found.points[order]), set(keys(adopted))
    return np.vstack([adopted, rivals[np.array([key not in taken for key in keys(rivals)], bool)]])


def remaining_gains(belief: Belief, adopted: NDArray, generator: np.random.Generator) -> NDArray:
    """`[draws]` in the target's units. `adopted` is the recommended point, or those of the Pareto front."""
    points = rivals_of(belief, adopted, generator)
    repeats = max(_DRAWS // len(belief.surrogate.baseline), 1)
    draws = np.concatenate([belief.surrogate.draws(points, generator) for _ in range(repeats)], 2)
    if not belief.problem.designed:
        means = draws.mean(2, keepdims=True)
        draws = means + belief.data.priors.explanation.observational_spread * (draws - means)
    draws[0] += quirks(belief, points, draws.shape[2], generator)
    merits, limits, success = merits_of(belief, draws), limits_of(belief), belief.success(points)
    known = np.arange(len(adopted))
    if len(merits) > 1:  # The listed options are only a sample of the front that is already expected.
        kept = np.flatnonzero(limits.margins(draws).kept & (success >= success[known].min()))
        known = np.union1d(known, kept[non_dominated(merits[:, kept].mean(2).T)])
    allowed = np.asarray((limits.excess(draws) <= 0).all(0))
    # A rival may be as safe as what is adopted: in as many draws as its chance of success makes likely.
    safe = success[:, None] >= success[known].min() * generator.random(draws.shape[2])
    gains = excess_over(merits, known, allowed & safe)
    if belief.history.failed:  # Or it may be no better, but safer.
        failure = measured_range(belief)[0][:, None, None] - belief.data.priors.decision.failure_penalty
        merits -= (1 - success)[:, None] * np.maximum(merits - failure, 0)
        gains = np.maximum(gains, excess_over(merits, known, allowed))
    return belief.data.scale[belief.outputs[0]] * gains


def excess_over(merits: NDArray, known: NDArray, allowed: NDArray) -> NDArray:
    """`[draws]`: what the `known` points must gain in every objective to match each `allowed` point.

    That is the additive epsilon indicator, and with one objective the simple regret. `merits` is
    `[objectives, points, draws]`, and `allowed` `[points, draws]`.
    """
    ahead = np.full(allowed.shape, np.inf)
    for point in known.tolist():
        ahead = np.minimum(ahead, (merits - merits[:, point, None]).max(0))
    return np.where(allowed, ahead, 0).max(0, initial=0)
