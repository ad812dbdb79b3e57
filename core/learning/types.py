"""The records that the training engine and the algorithms exchange."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import haiku as hk
import optax
from pyrsistent import pmap

from core.arrays import Array
from core.learning.plugins import NO_PLUGINS, Plugins
from core.policy.architectures import Network
from core.policy.features import State
from core.rewards.components import aim_table
from core.rewards.registry import REWARDS
from core.simulation.episodes import Arena

Metrics = dict[str, Array]


@dataclass(frozen=True)
class Plan:
    """The settings that are fixed when the step is compiled. Runs with equal plans share one compilation."""

    arena: Arena
    network: Network
    algorithm: str
    campaigns: bool  # whether a group is whole campaigns rather than single interventions
    group_size: int
    batch_size: int
    population: int = 1  # policies that share each group
    advantage: str = "grpo"
    adaptive: bool = False  # whether only `Hyper.members` of each group count
    classifier: str = "local"
    plugins: Plugins = NO_PLUGINS  # where `algorithm` is found, unless it is built in

    def for_collection(self) -> "Plan":
        """Reset the settings that only the update reads, so that algorithms share the collection's code."""
        return replace(
            self, algorithm="", advantage="grpo", adaptive=False, classifier="local", plugins=NO_PLUGINS
        )


class Hyper(NamedTuple):
    """The settings that are passed to the compiled step as arrays, so that changing them compiles nothing."""

    weights: Array  # [channels]
    units: Array  # [channels] what each reward is divided by; see `core.rewards.components.calibrate`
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
    aim_factors: Array = aim_table(tuple(REWARDS.items()))  # [aims, channels]


class Batch(NamedTuple):
    """The experience of one step. Reshaping `[states, actions]` to `[-1, group_size]` gives the groups.

    With single interventions there are `batch_size` states, each with `group_size` actions. With whole
    campaigns there are `batch_size * trials * group_size` states, in that order, each with one action.
    """

    states: State
    log_probs: Array  # [states, candidates] of the policy that acted
    actions: Array  # [states, actions] indices of candidates
    rewards: Array  # [states, actions, channels] unscaled, and without those of later trials
    aims: Array  # [states]
    approaches: Array | None = None  # [groups, group_size] from a `Classifier`, if there is one
    # The gates use these true values to audit the rewards. No algorithm may learn from them.
    gains: Array | None = None  # [states, actions] each action's true gain
    best_seen: Array | None = None  # [states] the highest true gain of the campaign so far, at least 0


class Learner(NamedTuple):
    """What an algorithm carries from step to step.

    `params` is the policy that is judged and that users get.
    """

    params: hk.Params
    opt_state: optax.OptState
    extra: Any = ()  # whatever else the algorithm carries, as arrays


class Algorithm(NamedTuple):
    """A learning algorithm: two pure functions, and what the engine must know in order to call them."""

    init: Callable[[Plan, Array], Learner]
    update: Callable[[Plan, Hyper, Learner, Batch], tuple[Learner, Metrics]]
    # The kinds of group that it can learn from, the default first.
    groups: tuple[str, ...] = ("interventions", "campaigns")
    defaults: Mapping[str, Any] = pmap()  # settings that suit it, unless the user says otherwise
    options: tuple[str, ...] = ()  # the settings that it reads and some other algorithms do not
    patience: int = 1  # the gates multiply their usual number of steps by this
    # Picks the parameters that sample the actions. With the option "population" they have a leading axis over
    # the policies.
    actors: Callable[[Learner], hk.Params] = lambda learner: learner.params
