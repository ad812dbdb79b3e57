"""Each built-in algorithm's loss, written out in NumPy from its definition in docs/algorithms.md.

It shares no arithmetic with `core.learning`, and takes its gradient by finite differences, so the two agree
only if both are right.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from core.learning.config import TrainConfig
from core.policy.aims import AIMS
from core.rewards.components import aim_table
from validation.gates.probes import Case, states_of

CRITIC = 1.0  # the mean reward of the remaining trials, as PPO's critic is set to predict it
_STEP = 1e-6


def _standardised(values: NDArray, axis: int | tuple[int, ...] | None = -1) -> NDArray:
    return (values - values.mean(axis, keepdims=True)) / (values.std(axis, keepdims=True) + 1e-8)


def _weights(config: TrainConfig, case: Case) -> NDArray:
    """Return the weights `[states, channels]` under each state's aim."""
    factors = aim_table(config.rewards)[np.searchsorted(sorted(AIMS.values()), case.aims)]
    return factors * [*config.weights.values(), config.final_weight]


def _paid(config: TrainConfig, case: Case) -> NDArray:
    """Return the scaled, clipped and weighted rewards `[states, actions, channels]`."""
    bound = config.reward_clip or np.inf
    scaled = np.take_along_axis(case.rewards, case.actions[..., None], 1) / case.units
    return scaled.clip(-bound, bound) * _weights(config, case)[:, None]


def _to_go(config: TrainConfig, values: NDArray, decay: float) -> NDArray:
    """Sum one value for each state over the later trials, as `[systems, trials, campaigns]`."""
    lags = np.arange(config.trials) - np.arange(config.trials)[:, None]
    return np.triu(decay ** np.abs(lags)) @ values.reshape(config.batch_size, config.trials, -1)


def critic_errors(config: TrainConfig, case: Case) -> tuple[NDArray, NDArray]:
    """Return PPO's generalised advantages, and the discounted number of trials that remain.

    A constant critic's value is `CRITIC` plus the discounted next value, so each one-step error is the
    reward less `CRITIC`.
    """
    rewards = _paid(config, case).sum(-1)
    gaps = _to_go(config, rewards - CRITIC, config.discount * config.gae_lambda)
    return gaps, _to_go(config, np.ones_like(rewards), config.discount)


def _advantages(config: TrainConfig, case: Case) -> NDArray:
    """Return the advantages `[states, actions]` of the members that count."""
    if config.algorithm == "ppo":
        return _standardised(critic_errors(config, case)[0], None).reshape(-1, 1)
    paid = _paid(config, case)[:, : case.members]
    returns = paid.sum(-1)
    if config.groups == "campaigns":
        returns = _to_go(config, returns, config.discount)
    if config.algorithm == "reinforce":
        scores = _standardised(returns, (0, 2))
    elif config.advantage == "gdpo":
        scores = _standardised((_standardised(paid, 1) * _weights(config, case)[:, None]).sum(-1), None)
    elif config.advantage == "dr_grpo":
        scores = returns - returns.mean(-1, keepdims=True)
    else:
        scores = _standardised(returns)
    if config.algorithm.startswith("grpo_weighted"):
        sides = np.sign(states_of(1).values[0])[case.actions]
        rarity = (sides[:, None] == sides[:, :, None]).all(-1).sum(-1) ** -config.diversity_power
        scores = scores + rarity if config.algorithm.endswith("add") else scores * rarity
    return scores.reshape(len(paid), -1)


def loss_of(
    config: TrainConfig, case: Case, reference: NDArray, share: slice = slice(None)
) -> Callable[[NDArray], NDArray]:
    """Return the loss as a function of the logits `[..., states, candidates]`.

    `reference` holds the untrained policy's log-probabilities, and `share` picks the members of each group
    that one policy of a population drew.
    """
    chosen = np.arange(len(case.actions))[:, None], case.actions[:, : case.members][:, share]
    scores, rewards = _advantages(config, case)[:, share], _paid(config, case).sum(-1)

    def objective(new: NDArray) -> NDArray:
        if config.algorithm == "dpo":
            shifts, order = (new - reference)[..., *chosen], np.sign(rewards - np.roll(rewards, 1, -1))
            margins = (order * (shifts - np.roll(shifts, 1, -1)))[..., order != 0]
            return -np.log1p(np.exp(-config.dpo_beta * margins)).mean(-1)
        if config.algorithm == "reinforce":
            return (new[..., *chosen] * scores).mean((-2, -1))
        ratios = np.exp(new - case.old)[..., *chosen]
        return np.minimum(ratios * scores, ratios.clip(1 - config.clip, 1 + config.clip) * scores).mean(
            (-2, -1)
        )

    def loss(logits: NDArray) -> NDArray:
        new = log_softmax(logits, -1)
        entropy = -(np.exp(new) * new).sum(-1).mean(-1)
        excess = (np.exp(case.old) * (case.old - new)).sum(-1).mean(-1) - config.kl_target
        return -objective(new) - config.entropy * entropy + config.kl_weight * np.maximum(excess, 0)

    return loss


def gradient(loss: Callable[[NDArray], NDArray], logits: NDArray) -> NDArray:
    """Differentiate by central differences."""
    nudges = _STEP * np.eye(logits.size).reshape(-1, *logits.shape)
    return ((loss(logits + nudges) - loss(logits - nudges)) / (2 * _STEP)).reshape(logits.shape)
