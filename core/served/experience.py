"""The states of real campaigns, padded to fixed shapes, with every candidate's true rewards."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray
from pyrsistent import pmap

from core.acquisition.batch import Decision
from core.policy.features import State
from core.policy.policies import Policy
from core.rewards import components
from core.rewards.registry import Candidates, Rewards
from core.served.random_systems import MOST_VARIABLES
from core.served.rewards import candidate_rewards, structure_reward
from core.served.scenarios import Scenario, play
from core.served.system import SimulatedSystem
from core.systems.system import System

CANDIDATES = 48
_UCB_COEFFICIENTS = np.array([0, 0.5, 1, 2, 6])[:, None]
_BY_CANDIDATE = ("candidates", "sets", "values", "mean", "spread", "fresh")
_BY_VARIABLE = pmap({"variables": (0,), "edges": (0, 1), "present": (0,), "sets": (1,), "values": (1,)})
_DRAWS = 8
_NEW_BEST_WEIGHT = 4  # Where only the best result so far counts, a new best weighs this many trials.
_component_rewards = jax.jit(components.of_candidates, static_argnums=0)


class Experience(NamedTuple):
    """Decisions to learn from. Every array has a leading axis over the states."""

    states: State
    rewards: NDArray  # [candidates, channels] unscaled
    knowledge_gradients: NDArray  # [candidates] what the later trials gain from measuring it


def width_for(systems: Sequence[System]) -> int:
    """Return the number of variables to which the states of a run on `systems` are padded."""
    return max((len(system.variables) for system in systems), default=MOST_VARIABLES)


def collect(scenario: Scenario, policy: Policy, width: int, rewards: Rewards) -> Experience | None:
    """Play a campaign, and record each decision. Return None if it ended within its initial design."""
    generator, records = np.random.default_rng((scenario.seed, 0, 1)), []
    for turn in play(scenario, policy):
        later = turn.trials_left - len(turn.decisions)
        for count in range(1, len(turn.decisions) + 1):
            scored = _scored_decision(scenario, turn.decisions[:count], later, generator, rewards)
            records.append(scored._replace(states=_padded(scored.states, width)))
    return jax.tree.map(lambda *leaves: np.stack(leaves), *records) if records else None


def joined(parts: Sequence[Experience]) -> Experience:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)


def kept_indices(decision: Decision, generator: np.random.Generator) -> NDArray:
    """Choose which `CANDIDATES` of a decision's eligible candidates to store, as indices into its pool.

    They are the one that was chosen, the best by several upper confidence bounds, and some at random. If
    there are too few, they are repeated.
    """
    state, free = decision.state, np.flatnonzero(decision.free)
    orders = free[np.argsort(-(state.mean + _UCB_COEFFICIENTS * state.spread)[:, free], kind="stable")]
    random = generator.permutation(free), generator.permutation(free)
    ranked = dict.fromkeys([decision.choice, *np.vstack([orders, *random]).T.ravel().tolist()])
    return np.resize(list(ranked), CANDIDATES)


def _scored_decision(
    scenario: Scenario,
    batch: Sequence[Decision],
    later: int,
    generator: np.random.Generator,
    rewards: Rewards,
) -> Experience:
    """Compute the rewards for the last decision in `batch`. `later` trials will follow that batch."""
    system, decision = scenario.system, batch[-1]
    belief, indices = decision.pool_draws.utility.belief, kept_indices(decision, generator)
    if belief.space.continuous.any():
        trial, knowledge_gradient = candidate_rewards(system, decision, indices, None)
        # Regret is that of the recommendation plus the mean of the trials, so the recommendation weighs as
        # much as all the trials together.
        final, knowledge_gradient = scenario.trials * knowledge_gradient, later * knowledge_gradient
    else:
        trial, knowledge_gradient = (
            _NEW_BEST_WEIGHT * part
            for part in candidate_rewards(system, decision, indices, _best_share(system, batch))
        )
        knowledge_gradient = knowledge_gradient * (later > 0)
        final = trial + knowledge_gradient
    values = system.values_at(belief.space, decision.pool[indices])
    sets = ~np.isnan(values)
    state = decision.state._replace(
        **{name: getattr(decision.state, name)[indices] for name in _BY_CANDIDATE}
    )
    candidates = Candidates(
        sets=sets,
        values=state.values,
        mean=state.mean,
        spread=state.spread,
        gains=trial,
        information=structure_reward(
            belief, system.parents, system.simulate(values, generator, _DRAWS), sets
        ),
        parents=system.parents,
        parent_probabilities=belief.surrogate.edges[:, belief.outputs[0]],
        tried=1.0 * belief.history.was_set.sum(0),
        trials_left=np.float32(later + 1),
    )
    paid = np.column_stack([_component_rewards(rewards, candidates), final]).astype(np.float32)
    return Experience(state, paid, knowledge_gradient.astype(np.float32))


def _padded(state: State, width: int) -> State:
    """Pad the state to `width` variables, with the new ones marked as absent."""

    def grown(array: NDArray, *axes: int) -> NDArray:
        gaps = [(0, (width - size) * (axis in axes)) for axis, size in enumerate(array.shape)]
        return np.pad(array, gaps).astype(bool if array.dtype == bool else np.float32)

    return State(*(grown(array, *_BY_VARIABLE.get(name, ())) for name, array in state._asdict().items()))


def _best_share(system: SimulatedSystem, batch: Sequence[Decision]) -> float:
    """Return the highest share of the possible gain among the experiments that are run or already planned.

    The last decision of `batch` is the one being scored, and does not count.
    """
    belief = batch[0].pool_draws.utility.belief
    history, chosen = belief.history, np.array([decision.point for decision in batch])
    run = np.where(history.was_set, history.values, np.nan)[history.was_set.any(1)]
    shares = system.share(*system.expected(np.vstack([run, system.values_at(belief.space, chosen)])))
    return float(shares[:-1].max(initial=0))
