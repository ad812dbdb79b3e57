"""The true rewards of the candidates of a real decision, as shares of the possible gain.

A candidate is rewarded for its own result, for its knowledge gradient, and for what it reveals of the
target's parents.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.acquisition.batch import Decision
from core.arrays import normal_quantiles, softmax
from core.belief.posterior import Belief
from core.policy.features import covariance
from core.served.system import SimulatedSystem

# Quantiles of the standard normal stand in for the measurement noise.
_OUTCOMES = normal_quantiles(4)
_FOLLOW_UPS = 4  # the measurements that a repeatable candidate is judged by
_SOFTNESS = 0.03  # the softmax's temperature, in standard deviations of the target


class CandidateRewards(NamedTuple):
    """Two rewards for each candidate."""

    trial: NDArray  # the gain from running it
    knowledge_gradient: NDArray  # the rise in the next choice's gain from measuring it


def candidate_rewards(
    system: SimulatedSystem, decision: Decision, indices: NDArray, best_share: float | None
) -> CandidateRewards:
    """Return the rewards of the candidates at `indices` in the decision's pool.

    `best_share` is the best result so far, and is given where no setting is run twice. Only a result above it
    then counts as a gain.
    """
    utility = decision.pool_draws.utility
    belief, pool = utility.belief, decision.pool
    merits, kept = system.expected(system.values_at(belief.space, pool))
    centre, scale = belief.data.centre[system.target], belief.data.scale[system.target]
    costs = ~np.isnan(pool) @ utility.penalties
    payoffs = system.share(merits - scale * costs, kept)
    baseline = system.problem.goals[0].merit(centre + scale * belief.surrogate.baseline).mean()
    truth, trusted = (merits - baseline) / scale - costs, decision.pool_draws.margins.kept
    if best_share is not None:
        payoffs = np.maximum(payoffs - best_share, 0)
    ucb_coefficient = belief.data.priors.decision.recommendation_coefficient if best_share is None else 0.0
    knowledge_gradients = true_knowledge_gradients(
        decision.pool_draws.gains,
        belief.surrogate.noise,
        truth,
        payoffs,
        indices,
        ucb_coefficient,
        repeatable=best_share is None,
    )
    # For a candidate that breaks a limit, the draws hold a penalty and not the target, so measuring the
    # target would not update them.
    return CandidateRewards(payoffs[indices], knowledge_gradients * trusted[indices])


def true_knowledge_gradients(
    draws: NDArray,
    noise: float,
    truth: NDArray,
    payoffs: NDArray,
    indices: NDArray,
    ucb_coefficient: float,
    *,
    repeatable: bool,
) -> NDArray:
    """Return how much the payoff of the next choice truly rises once each candidate is measured.

    The next choice is the candidate with the highest upper confidence bound. The posterior `draws`
    `[pool, draws]` are treated as a Gaussian, and conditioned on noisy measurements of the `truth`.

    One measurement rarely changes a choice, though it may start a line of inquiry that does. So a
    `repeatable` candidate is judged as if it were measured several times. Any other is measured once, and
    cannot be chosen again.
    """
    mean, shared = draws.mean(1), covariance(draws)
    variance, sd = shared.diagonal(), noise / np.sqrt(_FOLLOW_UPS if repeatable else 1)
    gain = shared[indices] / (variance[indices] + sd**2 + 1e-12)[:, None]
    surprise = (truth - mean)[indices, None] + sd * _OUTCOMES
    spread = np.sqrt(np.maximum(variance - gain * shared[indices], 0))
    scores = (mean + ucb_coefficient * spread)[:, None] + surprise[..., None] * gain[:, None]
    before = np.tile(mean + ucb_coefficient * np.sqrt(variance), (len(indices), 1))
    if not repeatable:
        own = np.arange(len(indices))
        scores[own, :, indices] = before[own, indices] = -1e9
        # The next choice must beat this one's result too.
        payoffs = np.maximum(payoffs - payoffs[indices, None], 0)
    payoffs = np.broadcast_to(payoffs, before.shape)
    after = np.vecdot(softmax(scores / _SOFTNESS), payoffs[:, None]).mean(1)
    return after - np.vecdot(softmax(before / _SOFTNESS), payoffs)


def structure_reward(belief: Belief, truth: NDArray, rows: NDArray, sets: NDArray) -> NDArray:
    """Reward each candidate for the error in the parent probabilities that its row would bear on.

    Each variable's error is weighted by the share of its coefficient's precision that the row would add. This
    stands in for refitting the model to every candidate and outcome, which would take minutes a state. `rows`
    `[candidates, draws, variables]` are simulated outcomes, and `sets` marks what each candidate sets.
    """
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
    """Return the share `[candidates, variables]` of each coefficient's precision that a new row adds.

    Each variable enters a regression with an intercept and the other `controls`, under a standard normal
    prior. The share is averaged over the draws of the row.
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
