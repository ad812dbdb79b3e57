"""Running the real update of any algorithm, in either loop, on a policy that is a table of logits.

Each state has its own row of the table, so the right gradient can be worked out by hand, and the update
compiles in a moment. Everything else is what training runs: the settings, the step and the optimiser.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, NamedTuple

import haiku as hk
import jax
import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from core.learning import engine, presets, steering, training
from core.learning.config import TrainConfig
from core.learning.training import TrainState
from core.learning.types import Batch, Hyper, Learner, Metrics, Plan
from core.policy.aims import AIMS
from core.policy.architectures import HaikuNetwork, template_state
from core.policy.features import State
from core.served import updates
from core.served.experience import Experience
from core.simulation.course import Course, family_course
from core.systems.families import Family
from core.systems.tasks import Task

CANDIDATES = 4
_ROWS = 24
_SHAPES: dict[str, dict[str, Any]] = {
    "interventions": {"batch_size": 3, "group_size": 2 * CANDIDATES},
    "campaigns": {"batch_size": 2, "trials": 3, "group_size": CANDIDATES},
    "served": {"batch_size": 32, "group_size": 512},
}
_STORED = 3  # states that the served loop draws its batches from
# A check switches on what it tests.
_BARE: dict[str, Any] = {
    "entropy": 0.0,
    "kl_weight": 0.0,
    "passes": 1,
    "learning_rate": 0.05,
    "max_grad_norm": 1e6,
}


def _table(state: State) -> jax.Array:
    """Look up the row whose number the state carries, and add a linear term in the context."""
    first = np.random.default_rng(0).normal(0, 0.5, (_ROWS, CANDIDATES))
    logits = hk.get_parameter("logits", first.shape, init=hk.initializers.Constant(first))
    slopes = hk.get_parameter("slopes", (len(state.context), CANDIDATES), init=hk.initializers.Constant(0))
    return (logits[state.edges[0, 0].astype(int)] + state.context @ slopes)[: len(state.mean)]


def states_of(count: int) -> State:
    """Return states that differ only in their number. Half the candidates share an approach."""
    one = template_state(np, 2, CANDIDATES)
    sets = np.array([[1.0, 0], [1, 0], [1, 0], [0, 1]])
    one = one._replace(context=0 * one.context, sets=sets, values=sets * [[0.5], [0.2], [-0.5], [0.5]])
    states = jax.tree.map(lambda leaf: np.stack([leaf] * count), one)
    states = states._replace(edges=states.edges * np.arange(count)[:, None, None])
    return jax.tree.map(lambda leaf: leaf if leaf.dtype == bool else leaf.astype(np.float32), states)


class Case(NamedTuple):
    """What an update is given. The served loop draws its own actions and aims, and is on-policy."""

    rewards: NDArray  # [states, candidates, channels]
    actions: NDArray  # [states, actions]
    old: NDArray  # [states, candidates] the log-probabilities that the actions were drawn with
    aims: NDArray  # [states]
    units: NDArray  # [channels]
    members: int  # how many of each group count


@dataclass(frozen=True)
class Probe:
    """One algorithm in one loop, with the settings that change its compiled update."""

    name: str
    config: TrainConfig
    source: str = field(compare=False)  # where its own code is

    @property
    def served(self) -> bool:
        return self.config.loop == "served"

    @property
    def built_in(self) -> bool:
        return self.config.algorithm not in self.config.plugins.algorithms

    @property
    def count(self) -> int:
        """The number of states."""
        config = self.config
        whole = config.trials * config.group_size if config.groups == "campaigns" else 1
        return _STORED if self.served else config.batch_size * whole

    def reads(self, option: str) -> bool:
        return option in self.config.plugins.algorithm(self.config.algorithm).options

    def start(self) -> Learner:
        plan = training.plan_of(self.config, _course())
        init = partial(self.config.plugins.algorithm(self.config.algorithm).init, plan)
        learner = jax.device_get(jax.jit(init)(jax.random.key(0)))
        return updates.begin(self.config, learner.params).carry.learner if self.served else learner

    def table(self, tree: Any) -> NDArray:
        """Return the rows in use of the logits in `tree`, or of anything laid out like them."""
        return np.asarray(tree["~"]["logits"], float)[..., : self.count, :]

    def log_probs(self, learner: Learner) -> NDArray:
        return log_softmax(self.table(learner.params), -1)

    def case(self, learner: Learner, paid: NDArray) -> Case:
        """Return an on-policy case whose `optimization` reward is `paid` `[states, candidates]`.

        Each group holds every candidate equally often, as does each policy's share of it in a population.
        """
        config, channels = self.config, len(self.config.weights.channels)
        each = np.arange(self.count)[:, None]
        turns = each // CANDIDATES if config.groups == "campaigns" else np.arange(config.group_size) // 2
        rewards = np.pad(paid[..., None], ((0, 0), (0, 0), (0, channels - 1)))
        aims = np.full(self.count, AIMS["balanced"])
        actions = (each + turns) % CANDIDATES
        return Case(rewards, actions, self.log_probs(learner), aims, np.ones(channels), config.group_size)

    def update(self, learner: Learner, case: Case, **settings: Any) -> tuple[Learner, dict[str, float]]:
        """Take one training step on `case`, or raise `DivergedError`."""
        config, states = replace(self.config, **settings), states_of(len(case.rewards))
        rewards, key = case.rewards.astype(np.float32), jax.random.key_data(jax.random.key(0))
        # An adaptive group's size is its full size times the variance over its peak.
        steered = steering.initial(config)
        if steered is not None:
            steered = steered._replace(variance=np.array(case.members), peak=np.array(config.group_size))
        # The served loop measures its own units at step 0.
        state = TrainState(1, case.units, 1.0, engine.Carry(key, learner, None, steered))

        def step(
            plan: Plan, hyper: Hyper, _: Task, carry: engine.Carry
        ) -> tuple[engine.Carry, Metrics, Batch]:
            paid = np.take_along_axis(rewards, case.actions[..., None], 1)
            old, aims = case.old.astype(np.float32), case.aims.astype(np.float32)
            batch = Batch(states, old, case.actions.astype(np.int32), paid, aims)
            after, metrics = engine.learn(plan, hyper, carry.learner, batch)
            return carry._replace(learner=after), metrics, batch

        if self.served:
            state, metrics = updates.advance(config, Experience(states, rewards, 0 * rewards[..., 0]), state)
        else:
            state, metrics, _ = training.advance(config, _course(), state, step)
        return jax.device_get(state.carry.learner), metrics


@cache
def _course() -> Course:
    """Return a course to stand in the plan. No campaign is played on it."""
    return family_course(Family(3, 3), 0, size=1)


def probes_of(config: TrainConfig) -> Iterator[Probe]:
    """Yield a probe of each algorithm that `config` can name, of GRPO's options, and of the served loop."""
    # A new function each time, so that JAX traces the update afresh and never judges a stale one.
    table = HaikuNetwork(partial(_table))
    plugins = replace(config.plugins, networks=config.plugins.networks.set("a table", table))
    base = TrainConfig(network="a table", weights=config.weights.only("optimization"), plugins=plugins)

    def probe(name: str, **changes: Any) -> Probe:
        own = presets.configure(base, changes)
        shape = _SHAPES["served" if own.loop == "served" else own.groups]
        own = replace(own, **_BARE, **shape, weights=base.weights, schedule="constant", final_weight=0.0)
        algorithm = plugins.algorithm(own.algorithm)
        if "population" in algorithm.options:
            own = replace(own, population=2)
        origin = plugins.origins.get(f"algorithm {own.algorithm}")
        source = "core/served/updates.py" if own.loop == "served" else "core/learning/algorithms"
        return Probe(name, own, origin.file if origin else source)

    for name, algorithm in plugins.every_algorithm().items():
        yield probe(name, algorithm=name)
        if name == "grpo" or name in plugins.algorithms:
            yield from (
                probe(f"{name} on {kind}", algorithm=name, groups=kind) for kind in algorithm.groups[1:]
            )
    for advantage in sorted({"grpo", "dr_grpo", "gdpo"} - {base.advantage}):
        yield probe(f"grpo with the advantage {advantage}", advantage=advantage)
    yield probe("grpo with adaptive groups", adaptive_groups=True, advantage="grpo")
    yield probe("the served loop", loop="served")
