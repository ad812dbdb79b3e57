"""What each candidate of a real decision is truly worth, as a share of the possible gain."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.acquisition.batch import Decision
from core.arrays import normal_quantiles, softmax
from core.belief.posterior import Belief
from core.policy.features import covariance
from core.served.system import World

# MERGED The structure reward of the served loop: how much of the error in the target's parents a
# MERGED trial bears on.
# MERGED
# MERGED Refitting the users' model for every candidate and outcome would take minutes a state,
# MERGED and one row's effect on
# MERGED it is mostly luck. A row's leverage in a regression says at once how much it can tell of
# MERGED each coefficient.


def settled_error(belief: Belief, truth: NDArray, rows: NDArray, sets: NDArray) -> NDArray:
    """`[candidates]`, from their simulated `rows` `[candidates, draws, variables]` and what they set."""
    data, edges, target = belief.data, belief.surrogate.edges, belief.outputs[0]
    parents, children, labelled = edges[:, target], edges[target], data.levels > 0
    logged = np.isin(np.arange(len(truth)), belief.knobs.columns[belief.space.encoding.logged])
    numbers = np.log(rows, out=rows.astype(float), where=logged & (rows > 0))
    shares = precision_shares(data.z, (numbers - data.centre) / data.scale, (parents > 0.5) & ~labelled)
    for at in np.flatnonzero(labelled):
        shares[:, at] = (1 / (2 + (data.z[:, at] == rows[..., at, None]).sum(-1))).mean(1)
    # Only setting a variable tells a cause of the target from an effect.
    return (shares * np.where(sets, 1, 1 - children)) @ np.abs(parents - truth)


def precision_shares(seen: NDArray, new: NDArray, controls: NDArray) -> NDArray:
    """`[candidates, variables]`: a new row's mean share of all that would then be known of each coefficient.

    Each variable is regressed beside an intercept and the other `controls`, under a unit prior.
    """
    seen, new = (np.concatenate([part, np.ones((*part.shape[:-1], 1))], -1) for part in (seen, new))
    gram, shares = seen.T @ seen + np.eye(seen.shape[1]), []
    for at in range(len(controls)):
        others = np.append(controls, True) & (np.arange(len(gram)) != at)
        inverse, beside = np.linalg.inv(gram[np.ix_(others, others)]), new[..., others]
        slopes = inverse @ gram[others, at]
        added = (new[..., at] - beside @ slopes) ** 2 / (1 + np.vecdot(beside @ inverse, beside))
        shares.append((added / (added + gram[at, at] - gram[at, others] @ slopes)).mean(1))
    return np.stack(shares, -1)


# MERGED What each candidate of a real decision is truly worth, as a share of the possible gain.


_OUTCOMES = normal_quantiles(4)
_FORESEEN_OUTCOMES = normal_quantiles(12)
_FOLLOW_UPS = 4
# One world's lesson is mostly luck. The belief's own expectation has none, but inherits its errors.
_TRUE_SHARE = 0.25
_SOFTNESS = 0.03  # in standard deviations of the target; it keeps near-ties from adding noise


class Prices(NamedTuple):
    """Each is `[candidates]`."""

    trial: NDArray  # what running it gains
    lesson: NDArray  # how much better the next choice becomes once it has been measured


def prices(world: World, decision: Decision, places: NDArray, best_share: float | None) -> Prices:
    """Of the candidates at `places` in the pool.

    Where no setting is run twice, only a result above `best_share`, the best so far, is a gain.
    """
    utility = decision.prospects.utility
    belief, pool = utility.belief, decision.pool
    merits, kept = world.expected(world.values_at(belief.space, pool))
    centre, scale = belief.data.centre[world.target], belief.data.scale[world.target]
    fees = ~np.isnan(pool) @ utility.prices
    worth = world.share(merits - scale * fees, kept)
    baseline = world.problem.goals[0].merit(centre + scale * belief.surrogate.baseline).mean()
    truth, trusted = (merits - baseline) / scale - fees, decision.prospects.margins.kept
    if best_share is not None:
        worth = np.maximum(worth - best_share, 0)
    optimism = belief.data.priors.decision.adoption_optimism if best_share is None else 0.0
    lessons = lesson_values(
        decision.prospects.gains,
        belief.surrogate.noise,
        truth,
        worth,
        places,
        optimism,
        repeatable=best_share is None,
    )
    if best_share is None:
        foreseen = foreseen_lessons(decision.prospects.gains, belief.surrogate.noise, places, optimism)
        lessons = _TRUE_SHARE * lessons + (1 - _TRUE_SHARE) * foreseen * scale / world.span
    # Beyond a limit the draws hold a penalty, of which a measurement of the target says nothing.
    return Prices(worth[places], lessons * trusted[places])


def foreseen_lessons(draws: NDArray, noise: float, places: NDArray, optimism: float) -> NDArray:
    """`lesson_values` of a repeatable candidate, averaged over the truths that the belief expects."""
    mean, shared = draws.mean(1), covariance(draws)
    variance = shared.diagonal()
    response = shared[places] / np.sqrt(variance[places] + noise**2 / _FOLLOW_UPS + 1e-12)[:, None]
    means = mean + _FORESEEN_OUTCOMES[:, None] * response[:, None]
    scores = means + optimism * np.sqrt(np.maximum(variance - response**2, 0))[:, None]
    after = np.vecdot(softmax(scores / _SOFTNESS), means).mean(1)
    return after - softmax((mean + optimism * np.sqrt(variance)) / _SOFTNESS) @ mean


def lesson_values(
    draws: NDArray,
    noise: float,
    truth: NDArray,
    worth: NDArray,
    places: NDArray,
    optimism: float,
    *,
    repeatable: bool,
) -> NDArray:
    """The true knowledge gradient: the rise in the `worth` of the candidate with the highest mean + k sd.

    The `draws` `[pool, draws]` are updated as a Gaussian by measurements of the `truth`. One measurement
    rarely changes a choice, though it may start a line of inquiry that does. So a `repeatable` candidate is
    judged as if it were measured several times. Any other is measured once, and is then used up.
    """
    mean, shared = draws.mean(1), covariance(draws)
    variance, sd = shared.diagonal(), noise / np.sqrt(_FOLLOW_UPS if repeatable else 1)
    gain = shared[places] / (variance[places] + sd**2 + 1e-12)[:, None]
    surprise = (truth - mean)[places, None] + sd * _OUTCOMES
    spread = np.sqrt(np.maximum(variance - gain * shared[places], 0))
    scores = (mean + optimism * spread)[:, None] + surprise[..., None] * gain[:, None]
    before = np.tile(mean + optimism * np.sqrt(variance), (len(places), 1))
    if not repeatable:
        own = np.arange(len(places))
        scores[own, :, places] = before[own, places] = -1e9
        # The next choice must beat this one's result too.
        worth = np.maximum(worth - worth[places, None], 0)
    worth = np.broadcast_to(worth, before.shape)
    after = np.vecdot(softmax(scores / _SOFTNESS), worth[:, None]).mean(1)
    return after - np.vecdot(softmax(before / _SOFTNESS), worth)
