"""A whole simulated campaign, for groups of campaigns and for evaluation."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from core.arrays import pick
from core.policy.features import State
from core.policy.policies import Policy
from core.simulation import episodes
from core.simulation.episodes import Arena
from core.systems.tasks import Actions, Task, take, true_gains


class Trace(NamedTuple):
    """What happened in each trial. `parents` and `recommended` have one more entry, for the end."""

    states: State
    log_probs: Array  # [trials, candidates]
    choices: Array  # [trials]
    sets: Array  # [trials, variables]
    gains: Array  # [trials, 2] true gains of the choice, and of a random candidate for comparison
    rewards: Array  # [trials, 2, components] raw rewards of the same two
    parents: Array  # [trials + 1, variables] the target's parent probabilities
    recommended: Array  # [trials + 1] the true gain of what the belief would adopt


def rollout(
    arena: Arena, policy: Policy, task: Task, aim: Array, relative: Array, key: Array, uniforms: Array
) -> Trace:
    """`key` decides the observations and all noise; `uniforms` `[trials + 1]` decide the policy's choices.

    Campaigns with the same key therefore differ only through what was chosen.
    """
    keys = jax.random.split(key, (arena.trials + 2, 3))

    def trial(episode: episodes.Episode, luck: tuple[Array, Array]) -> tuple[episodes.Episode, Trace]:
        (look_key, reward_key, noise_key), uniform = luck
        view = episodes.look(arena, look_key, episode)
        log_probs = jax.nn.log_softmax(policy(view.state))
        choice = pick(log_probs, uniform)
        compared: Actions = take(view.pool, jnp.stack([choice, -1, view.state.mean.argmax()]))
        gains = true_gains(arena.simulator, task, compared)
        pair: Actions = take(compared, slice(2))
        rows = episodes.imagine(arena, reward_key, episode, pair)
        rewards = episodes.component_rewards(episode, view, pair, gains[:2], rows, relative, arena.edition)
        adopted = jnp.where(view.state.mean.max() > 0, gains[2], 0)
        parents = view.posterior.edges[:, task.target]
        record = Trace(view.state, log_probs, choice, pair.sets[0], gains[:2], rewards, parents, adopted)
        return episodes.advance(arena, noise_key, episode, view, choice, gains[0]), record

    _, trace = jax.lax.scan(trial, episodes.start(arena, keys[0, 0], task, aim), (keys[1:], uniforms))
    return take(trace, slice(-1))._replace(parents=trace.parents, recommended=trace.recommended)
