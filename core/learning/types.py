"""What the engine and the algorithms hand to each other."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import haiku as hk
import optax
from pyrsistent import pmap

from core.arrays import Array
from core.policy.features import State
from core.simulation.episodes import Arena

Metrics = dict[str, Array]


@dataclass(frozen=True)
class Plan:
    """The settings that shape compiled code. Runs with equal plans share one compilation."""

    arena: Arena
    network: str  # a key of `core.policy.architectures.ARCHITECTURES`
    algorithm: str
    campaigns: bool  # whether a group is whole campaigns rather than single interventions
    group_size: int
    batch_size: int
    population: int = 1  # policies that share each group
    advantage: str = "grpo"
    adaptive: bool = False  # whether only `Hyper.members` of each group count
    classifier: str = "local"

    def for_collection(self) -> "Plan":
        """Without what only the update reads, so that algorithms can share the collection's compilation."""
        return replace(self, algorithm="", advantage="grpo", adaptive=False, classifier="local")


class Hyper(NamedTuple):
    """The settings that are traced, so that changing them compiles nothing."""

    weights: Array  # [channels]
    units: Array  # [channels], see `core.rewards.components`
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
    members: Array  # the group size of this step
    diversity_power: Array  # of this step
    gae_lambda: Array
    dpo_beta: Array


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
    approaches: Array | None = None  # [groups, group_size] from a `Classifier`, if there is one
    # The truth behind the rewards, with which the gates audit them. No algorithm may learn from it.
    gains: Array | None = None  # [states, actions] each action's true gain
    best_seen: Array | None = None  # [states] the highest true gain of the campaign so far, at least 0


class Learner(NamedTuple):
    """`params` is the policy that a run is judged by and that users get."""

    params: hk.Params
    opt_state: optax.OptState
    extra: Any = ()  # whatever else the algorithm carries, as arrays


class Algorithm(NamedTuple):
    """A pure pair of functions, and what the engine needs to know in order to feed them."""

    init: Callable[[Plan, Array], Learner]
    update: Callable[[Plan, Hyper, Learner, Batch], tuple[Learner, Metrics]]
    groups: tuple[str, ...] = ("interventions", "campaigns")  # what it can learn from, the usual one first
    defaults: Mapping[str, Any] = pmap()  # settings that suit it, unless the user says otherwise
    options: tuple[str, ...] = ()  # the settings that it reads and some other algorithms do not
    patience: int = 1  # how many times their usual steps the gates give it
    # The parameters that act. With the option "population" they have a leading axis over its policies.
    actors: Callable[[Learner], hk.Params] = lambda learner: learner.params
