"""What the engine and the algorithms hand to each other."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import haiku as hk
import optax
from jax import Array

from core.learning.episodes import Arena
from core.policy.features import State

Metrics = dict[str, Array]


@dataclass(frozen=True)
class Plan:
    """The settings that shape compiled code. Runs with equal plans share one compilation."""

    arena: Arena
    network: str
    algorithm: str
    campaigns: bool  # whether a group is whole campaigns rather than single interventions
    group_size: int
    batch_size: int


class Hyper(NamedTuple):
    """The settings that are traced, so that changing them compiles nothing."""

    weights: Array  # [channels]
    units: Array  # [channels], see `core.rewards.scale`
    relative: Array
    reward_clip: Array  # 0 for none
    discount: Array
    passes: Array
    clip: Array
    entropy: Array
    kl_weight: Array
    kl_target: Array
    learning_rate: Array  # of this step
    max_grad_norm: Array


class Batch(NamedTuple):
    """Experience. Reshaping `[states, actions]` to `[-1, group_size]` gives the groups.

    With single interventions there are `batch_size` states of `group_size` actions. With campaigns there are
    `batch_size * trials * group_size` states, in that order, of one action.
    """

    states: State
    log_probs: Array  # [states, candidates] of the policy that acted
    actions: Array  # [states, actions] indices of candidates
    rewards: Array  # [states, actions, channels] raw and immediate
    aims: Array  # [states]


class Learner(NamedTuple):
    """`params` is the policy that a run is judged by and that users get."""

    params: hk.Params
    opt_state: optax.OptState
    extra: Any = ()  # whatever else the algorithm carries, as arrays


class Algorithm(NamedTuple):
    init: Callable[[Plan, Array], Learner]
    update: Callable[[Plan, Hyper, Learner, Batch], tuple[Learner, Metrics]]
