"""One simulated campaign: start it, propose candidates, reward them, and run one of them.

The pool of candidates evolves from trial to trial. It holds the best of the last pool (the elites), mutations
of those, and fresh random interventions.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import PartitionSpec

from core.belief.scm import compiled
from core.policy.features import Pool, Progress, State, Variables, state_of
from core.rewards import components
from core.rewards.registry import FINAL, REWARDS, Candidates, Rewards
from core.systems.tasks import Actions, Simulator, Task, take, true_gains

ELITES = 6
MUTANTS = 18
FRESH = 24
POOL = ELITES + MUTANTS + FRESH

STATES, VARIABLES = "states", "variables"  # the axes of the device grid in `core.learning.sharding`

_LOOKAHEAD_DRAWS = 8  # the simulated outcomes of each candidate that its rewards average over
_FOLLOW_UPS = 4  # the measurements that the final reward judges a candidate by


def _legal(task: Task, priority: Array, size: Array, position: Array) -> Actions:
    """Build valid actions that set the `size` knobs of highest `priority`.

    `position` places each value along its knob's range, from 0 to 1. It is rounded to a whole number or a
    listed choice where the knob needs one.
    """
    priority = jnp.where(task.knobs, priority, -jnp.inf)
    each = jnp.arange(len(task.knobs))
    ahead = (priority[:, None] > priority[..., None]) | (
        (priority[:, None] == priority[..., None]) & (each < each[:, None])
    )
    sets = task.knobs & (ahead.sum(-1) < jnp.clip(size, task.fewest, task.most)[:, None])
    values = task.low - task.integer / 2 + position * (task.high - task.low + task.integer)
    values = jnp.clip(jnp.where(task.integer, jnp.round(values), values), task.low, task.high)
    distances = jnp.abs(task.choices - values[..., None])
    nearest = jnp.where(distances == distances.min(-1, keepdims=True), task.choices, -jnp.inf).max(-1)
    return Actions(sets, jnp.where(jnp.isfinite(task.choices[:, 0]), nearest, values))


def propose(key: Array, task: Task, parents: Actions, fresh: int) -> Actions:
    """Return a mutation of each of `parents`, followed by `fresh` uniformly random actions."""
    count, size = parents.sets.shape
    priority, position, uniforms = jax.random.uniform(key, (3, count + fresh, size))
    sizes = task.fewest + jnp.floor(uniforms[:, 0] * (task.most - task.fewest + 1))
    # A mutation may add, drop or swap a knob, and moves the values by mostly small steps.
    kept_sizes = parents.sets.sum(1) + jnp.round(1.6 * uniforms[:count, 0] ** 0.7 - 0.8)
    kept_priority = priority[:count] + 0.7 * parents.sets
    was = (parents.values - task.low) / jnp.maximum(task.high - task.low, 1e-30)
    jump = position[:count] - 0.5
    kept_position = jnp.where(parents.sets, was + jump * uniforms[:count, 1:2], 0.5 + 1.4 * jump)
    return _legal(
        task,
        jnp.concatenate([kept_priority, priority[count:]]),
        jnp.concatenate([kept_sizes, sizes[count:]]),
        jnp.concatenate([kept_position, position[count:]]),
    )


def no_actions(task: Task) -> Actions:
    return Actions(jnp.zeros((0, len(task.knobs)), bool), jnp.zeros((0, len(task.knobs))))


def _join(first: Actions, second: Actions) -> Actions:
    return Actions(*(jnp.concatenate(pair) for pair in zip(first, second, strict=True)))


def next_pool(key: Array, task: Task, elites: Actions) -> Actions:
    return _join(elites, propose(key, task, take(elites, jnp.arange(MUTANTS) % ELITES), FRESH))


def choose_elites(pool: Actions, mean: Array, spread: Array) -> Actions:
    """Pick the best candidate by each of several upper confidence bounds, without repeats."""
    chosen, taken = [], jnp.zeros(len(mean), bool)
    # Candidates with no effect tie. Position breaks the tie, since rounding varies with the device count.
    mean = mean - 1e-5 * jnp.arange(len(mean))
    for ucb_coefficient in (0, 1, 2, 0, 1, 4):
        chosen.append(jnp.where(taken, -jnp.inf, mean + ucb_coefficient * spread).argmax())
        taken |= jnp.arange(len(mean)) == chosen[-1]
    return take(pool, jnp.stack(chosen))


def split(array: Array, axis: str) -> Array:
    """Shard the first dimension, even unevenly, along an axis of the device grid. One device ignores this."""
    if jax.sharding.get_abstract_mesh().shape.get(axis, 1) == 1:
        return array
    free = [PartitionSpec.UNCONSTRAINED] * (array.ndim - 1)
    return jax.lax.with_sharding_constraint(array, PartitionSpec(axis, *free))


@dataclass(frozen=True)
class Arena:
    """The simulator, the fixed dimensions of its campaigns, and the reward components that are computed.

    Each campaign has `trials` trials, and starts with a log-uniform number of observations from `fewest` to
    `most`.
    """

    simulator: Simulator
    trials: int
    fewest: int
    most: int
    rewards: Rewards = tuple(REWARDS.items())

    @property
    def channels(self) -> tuple[str, ...]:
        """The names along the last axis of an array of rewards."""
        return (*(name for name, _ in self.rewards), FINAL)


class Episode(NamedTuple):
    """A campaign in progress. Checkpoints store it, so a change here must raise `SIMULATOR_VERSION`."""

    task: Task
    statistics: compiled.Statistics
    elites: Actions
    tried: Array  # [variables] times set
    trial: Array  # trials done
    best_seen: Array  # the highest true gain of those trials, at least 0
    aim: Array
    best_measured: Array | float = 0.0  # the highest gain that they measured, with noise; at least 0


class View(NamedTuple):
    """The posterior and the candidates at one decision. The policy sees only `state`."""

    posterior: compiled.Posterior
    pool: Actions
    believed: Array  # [candidates, samples] draws of the gain
    state: State


def start(arena: Arena, key: Array, task: Task, aim: Array) -> Episode:
    """Begin a campaign by drawing its observations and its first candidates."""
    count_key, row_key, pool_key = jax.random.split(key, 3)
    count = jnp.round(arena.fewest * (arena.most / arena.fewest) ** jax.random.uniform(count_key))
    nothing = jnp.zeros((1, len(task.knobs)))
    rows = arena.simulator(task.model, row_key, nothing > 0, nothing, arena.most + 1)[0]
    statistics = compiled.observe(rows, jnp.arange(len(rows)) < count, task.present, arena.trials)
    elites = propose(pool_key, task, no_actions(task), ELITES)
    return Episode(
        task, statistics, elites, nothing[0], jnp.zeros((), int), jnp.zeros(()), aim, jnp.zeros(())
    )


def _posterior_gains(episode: Episode, posterior: compiled.Posterior, actions: Actions) -> Array:
    """Return posterior draws `[actions, samples]` of each action's gain."""
    z = compiled.standardise(episode.statistics, actions.values)
    return episode.task.sign * compiled.effects(episode.statistics, posterior, actions.sets, z)


def look(arena: Arena, key: Array, episode: Episode) -> View:
    """Fit the posterior, propose the next pool of candidates, and compute the policy's input."""
    task, statistics = episode.task, episode.statistics
    belief_key, pool_key = jax.random.split(key)
    posterior = compiled.infer(
        belief_key, statistics, task.present, task.knobs, task.target, partial(split, axis=VARIABLES)
    )
    candidates = next_pool(pool_key, task, episode.elites)
    gains = _posterior_gains(episode, posterior, candidates)
    fresh = jnp.arange(POOL) >= POOL - FRESH
    state = state_of(
        posterior,
        Variables(task.present, task.knobs, task.target),
        Pool(gains, candidates.sets, compiled.standardise(statistics, candidates.values), fresh),
        Progress(
            episode.tried,
            statistics.observations + episode.trial,
            episode.trial,
            arena.trials - episode.trial,
            episode.aim,
            episode.best_measured,
            compiled.usual_values(statistics),
        ),
    )
    return View(posterior, candidates, gains, state)


def simulate_outcomes(arena: Arena, key: Array, episode: Episode, actions: Actions) -> Array:
    """Simulate rows `[actions, draws, variables]` of the true system, with the same noise for each action."""
    return arena.simulator(episode.task.model, key, *actions, _LOOKAHEAD_DRAWS)


def component_rewards(
    arena: Arena, episode: Episode, view: View, at: Array | slice, gains: Array, rows: Array, relative: Array
) -> Array:
    """Return the raw rewards `[actions, components]` of the candidates `at` in the pool.

    `gains` holds their true gains, and `rows` their simulated outcomes.
    """
    task, state, actions = episode.task, view.state, take(view.pool, at)
    sets = actions.sets.repeat(rows.shape[1], 0)
    after = compiled.parents_after(
        episode.statistics, view.posterior, task.target, rows.reshape(sets.shape), sets
    )
    before = view.posterior.edges[:, task.target]
    candidates = Candidates(
        sets=actions.sets,
        values=state.values[at],
        mean=state.mean[at],
        spread=state.spread[at],
        gains=components.optimization(gains, episode.best_seen, relative),
        information=components.structure(before, after.reshape(rows.shape), task.parents),
        parents=task.parents,
        parent_probabilities=before,
        tried=episode.tried,
        trials_left=1.0 * (arena.trials - episode.trial),
    )
    return components.of_candidates(arena.rewards, candidates)


def score_pool(
    arena: Arena, key: Array, episode: Episode, view: View, relative: Array
) -> tuple[Array, Array]:
    """Return the raw rewards `[candidates, channels]` and true gains `[candidates]` of the whole pool."""
    task = episode.task
    gains = true_gains(arena.simulator, task, view.pool)
    rows = simulate_outcomes(arena, key, episode, view.pool)
    outcomes = task.sign * compiled.standardise(episode.statistics, rows)[:, :, task.target]
    # One measurement rarely changes a recommendation, though it may start a line of inquiry that does.
    # So the candidate is judged as if it were measured several times.
    outcomes = outcomes.reshape(len(outcomes), -1, _FOLLOW_UPS).mean(-1)
    noise = view.posterior.noise / _FOLLOW_UPS**0.5
    # The recommendation weighs as much as all the trials together.
    final = arena.trials * components.final(view.believed, noise, outcomes, gains)
    rewards = component_rewards(arena, episode, view, slice(None), gains, rows, relative)
    return jnp.concatenate([rewards, final[:, None]], 1), gains


def advance(arena: Arena, key: Array, episode: Episode, view: View, choice: Array, gain: Array) -> Episode:
    """Run the candidate `choice`, whose true gain is `gain`, and add the measured row to the statistics."""
    task = episode.task
    sets, values = view.pool.sets[choice], view.pool.values[choice]
    row = arena.simulator(task.model, key, sets[None], values[None], 1)[0, 0]
    measured = task.sign * compiled.standardise(episode.statistics, row)[task.target]
    return episode._replace(
        statistics=compiled.add_row(episode.statistics, row, sets, task.present),
        elites=choose_elites(view.pool, view.state.mean, view.state.spread),
        tried=episode.tried + sets,
        trial=episode.trial + 1,
        best_seen=jnp.maximum(episode.best_seen, gain),
        best_measured=jnp.maximum(episode.best_measured, measured),
    )
