"""The states of real campaigns, in fixed shapes, with what each candidate would truly have paid."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray
from pyrsistent import pmap

from core.acquisition.batch import Decision
from core.policy.features import State
from core.policy.policies import Policy
from core.rewards import components
from core.served.random_systems import MOST_VARIABLES
from core.served.rewards import prices, settled_error
from core.served.scenarios import Scenario, play
from core.served.system import World
from core.systems.system import System

CANDIDATES = 48
_OPTIMISMS = np.array([0, 0.5, 1, 2, 6])[:, None]
_BY_CANDIDATE = ("candidates", "sets", "values", "mean", "spread", "fresh")
_BY_VARIABLE = pmap({"variables": (0,), "edges": (0, 1), "present": (0,), "sets": (1,), "values": (1,)})
_DRAWS = 8
_RECORD = 4  # Where only the best so far counts, a new best is worth this many trials.


class Experience(NamedTuple):
    """Every array starts with an axis over states."""

    states: State
    rewards: NDArray  # [candidates, channels] raw
    lessons: NDArray  # [candidates] what the later trials gain once the candidate has been measured


def width_for(systems: Sequence[System]) -> int:
    return max((len(system.variables) for system in systems), default=MOST_VARIABLES)


def collect(scenario: Scenario, policy: Policy, width: int) -> Experience | None:
    """Play a campaign and price each of its decisions. None if it ended within its first design."""
    generator, records = np.random.default_rng((scenario.seed, 0, 1)), []
    for turn in play(scenario, policy):
        later = turn.trials_left - len(turn.decisions)
        for count in range(1, len(turn.decisions) + 1):
            priced = _priced(scenario, turn.decisions[:count], later, generator)
            records.append(priced._replace(states=_padded(priced.states, width)))
    return jax.tree.map(lambda *leaves: np.stack(leaves), *records) if records else None


def joined(parts: Sequence[Experience]) -> Experience:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)


def kept_places(decision: Decision, generator: np.random.Generator) -> NDArray:
    """`[CANDIDATES]` of those that could be taken: the choice, each rule's favourites, and some at random.

    Too few are repeated in turn.
    """
    state, free = decision.state, np.flatnonzero(decision.free)
    orders = free[np.argsort(-(state.mean + _OPTIMISMS * state.spread)[:, free], kind="stable")]
    random = generator.permutation(free), generator.permutation(free)
    ranked = dict.fromkeys([decision.choice, *np.vstack([orders, *random]).T.ravel().tolist()])
    return np.resize(list(ranked), CANDIDATES)


def _priced(
    scenario: Scenario, batch: Sequence[Decision], later: int, generator: np.random.Generator
) -> Experience:
    """The last decision of the `batch` so far, which `later` of the campaign's trials will follow."""
    world, decision = scenario.world, batch[-1]
    belief, places = decision.prospects.utility.belief, kept_places(decision, generator)
    if belief.space.continuous.any():
        trial, lesson = prices(world, decision, places, None)
        # The recommendation counts once and the trials are averaged, so it is worth as much as them all.
        final, lesson = scenario.trials * lesson, later * lesson
    else:
        trial, lesson = (
            _RECORD * part for part in prices(world, decision, places, _best_share(world, batch))
        )
        lesson = lesson * (later > 0)
        final = trial + lesson
    values = world.values_at(belief.space, decision.pool[places])
    sets = ~np.isnan(values)
    rewards = (
        trial,
        settled_error(belief, world.parents, world.simulate(values, generator, _DRAWS), sets),
        components.parent(sets, jnp.asarray(world.parents)),
        components.exploration(sets, belief.history.was_set.sum(0)),
        final,
    )
    state = decision.state._replace(**{name: getattr(decision.state, name)[places] for name in _BY_CANDIDATE})
    return Experience(state, np.stack(rewards, -1, dtype=np.float32), lesson.astype(np.float32))


def _padded(state: State, width: int) -> State:
    """With variables that are not present added, up to `width`."""

    def grown(array: NDArray, *axes: int) -> NDArray:
        gaps = [(0, (width - size) * (axis in axes)) for axis, size in enumerate(array.shape)]
        return np.pad(array, gaps).astype(bool if array.dtype == bool else np.float32)

    return State(*(grown(array, *_BY_VARIABLE.get(name, ())) for name, array in state._asdict().items()))


def _best_share(world: World, batch: Sequence[Decision]) -> float:
    """Of the experiments that were run, and those planned before the last of the `batch`."""
    belief = batch[0].prospects.utility.belief
    history, chosen = belief.history, np.array([decision.point for decision in batch])
    run = np.where(history.was_set, history.values, np.nan)[history.was_set.any(1)]
    shares = world.share(*world.expected(np.vstack([run, world.values_at(belief.space, chosen)])))
    return float(shares[:-1].max(initial=0))
