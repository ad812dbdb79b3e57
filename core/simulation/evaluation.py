"""Whole simulated campaigns, played to train on or to judge a policy.

The same seed gives the same observations and noise whatever the policy, so that comparisons are paired.
"""

from functools import partial
from typing import NamedTuple

import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np

from core.arrays import IMPOSSIBLE, Array, pick
from core.errors import RunError
from core.policy import networks
from core.policy.aims import AIMS
from core.policy.architectures import HaikuNetwork, Network
from core.policy.features import State
from core.policy.policies import RULES, Policy
from core.simulation import episodes
from core.simulation.episodes import Arena
from core.systems.tasks import Actions, Task, take, true_gains

CHUNK = 32
_PLAYERS = ("network", *sorted(RULES))


class Trace(NamedTuple):
    """What happened in each trial. `parents` and `recommended` have one more entry, for the end."""

    states: State
    log_probs: Array  # [trials, candidates]
    choices: Array  # [trials]
    sets: Array  # [trials, variables]
    gains: Array  # [trials, 2] true gains of the choice, and of a random candidate for comparison
    rewards: Array  # [trials, 2, components] raw rewards of the same two
    parents: Array  # [trials + 1, variables] the target's parent probabilities
    recommended: Array  # [trials + 1] the true gain of the setting that the model would recommend


def _adopted(view: episodes.View, gain: Array) -> Array:
    """The model recommends its best candidate, whose true gain is `gain`, unless it expects nothing of it."""
    return jnp.where(view.state.mean.max() > 0, gain, 0)


def recommended_gain(arena: Arena, episode: episodes.Episode, view: episodes.View) -> Array:
    best = take(view.pool, view.state.mean.argmax()[None])
    return _adopted(view, true_gains(arena.simulator, episode.task, best)[0])


def assess(
    arena: Arena, key: Array, episode: episodes.Episode, view: episodes.View, choice: Array, relative: Array
) -> tuple[Array, Array, Array]:
    """Return the true gains `[2]` and raw rewards `[2, components]` of `choice` and of a random candidate.

    The third result is `recommended_gain`, which costs less when it is simulated with them.
    """
    at = jnp.stack([choice, -1, view.state.mean.argmax()])
    compared: Actions = take(view.pool, at)
    gains = true_gains(arena.simulator, episode.task, compared)
    rows = episodes.simulate_outcomes(arena, key, episode, take(compared, slice(2)))
    rewards = episodes.component_rewards(arena, episode, view, at[:2], gains[:2], rows, relative)
    return gains[:2], rewards, _adopted(view, gains[2])


def rollout(
    arena: Arena, policy: Policy, task: Task, aim: Array, relative: Array, key: Array, uniforms: Array
) -> Trace:
    """Play one campaign. `key` decides the observations and the noise, and `uniforms` the policy's samples.

    Campaigns with the same key therefore differ only through their choices. `uniforms` is `[trials + 1]`.
    """
    keys = jax.random.split(key, (arena.trials + 2, 3))

    def trial(episode: episodes.Episode, randomness: tuple[Array, Array]) -> tuple[episodes.Episode, Trace]:
        (look_key, reward_key, noise_key), uniform = randomness
        view = episodes.look(arena, look_key, episode)
        log_probs = jax.nn.log_softmax(policy(view.state))
        choice = pick(log_probs, uniform)
        gains, rewards, adopted = assess(arena, reward_key, episode, view, choice, relative)
        parents = view.posterior.edges[:, task.target]
        record = Trace(
            view.state, log_probs, choice, view.pool.sets[choice], gains, rewards, parents, adopted
        )
        return episodes.advance(arena, noise_key, episode, view, choice, gains[0]), record

    _, trace = jax.lax.scan(trial, episodes.start(arena, keys[0, 0], task, aim), (keys[1:], uniforms))
    return take(trace, slice(-1))._replace(parents=trace.parents, recommended=trace.recommended)


class Outcomes(NamedTuple):
    """The results of one campaign on each system, along the first axis of every array.

    Gains are in standard deviations of the target. See `Trace` for the fields that it shares.
    """

    optimum: Array  # the best possible gain, by search on the true system
    gains: Array  # [trials, 2] of each trial, and of a random alternative to it
    rewards: Array  # [trials, 2, components] the unscaled rewards of the same two
    sets: Array  # [trials, variables]
    parents: Array  # [trials + 1, variables]
    recommended: Array  # [trials + 1]
    truth: Array  # [variables] the target's true parents
    knobs: Array  # [variables]


def _optimum(arena: Arena, key: Array, task: Task) -> Array:
    """Estimate the best possible gain by an evolutionary search on the true system."""

    def generation(elites: Actions, key: Array) -> tuple[Actions, Array]:
        candidates = episodes.next_pool(key, task, elites)
        gains = true_gains(arena.simulator, task, candidates)
        return episodes.choose_elites(candidates, gains, 0 * gains), gains.max()

    keys = jax.random.split(key, 25)
    _, best = jax.lax.scan(
        generation, episodes.propose(keys[0], task, episodes.no_actions(task), episodes.ELITES), keys[1:]
    )
    return jnp.maximum(best[-1], 0)


@partial(jax.jit, static_argnums=(0, 1))
def _play(
    arena: Arena,
    network: Network,
    params: hk.Params,
    player: Array,
    aim: Array,
    relative: Array,
    search: Array,
    bank: Task,
    seed: Array,
) -> tuple[Outcomes, Array]:
    """Play a chunk of campaigns. Return their outcomes, and whether the policy was finite in each."""

    def policy(state: State) -> Array:
        # A rule takes its best candidate; a network is sampled, as in training.
        rules = [RULES[name](state) for name in _PLAYERS[1:]]
        decisive = [jnp.where(scores == scores.max(), 0.0, IMPOSSIBLE) for scores in rules]
        return jnp.stack([networks.logits(network, params, state), *decisive])[player]

    def one(key: Array, task: Task) -> tuple[Outcomes, Array]:
        search_key, campaign_key, action_key = jax.random.split(key, 3)
        uniforms = jax.random.uniform(action_key, (arena.trials + 1,))
        trace = rollout(arena, policy, task, aim, relative, campaign_key, uniforms)
        seen = (trace.gains, trace.rewards, trace.sets, trace.parents, trace.recommended)
        optimum = jax.lax.cond(search, lambda: _optimum(arena, search_key, task), lambda: jnp.zeros(()))
        return Outcomes(optimum, *seen, task.parents, task.knobs), jnp.isfinite(trace.log_probs).all()

    return jax.vmap(one)(jax.random.split(jax.random.wrap_key_data(seed), CHUNK), bank)


def evaluate(
    arena: Arena,
    network: Network,
    params: hk.Params,
    bank: Task,
    seed: int,
    *,
    rule: str | None = None,
    aim: float = AIMS["balanced"],
    relative: bool = False,
    optimum: Array | None = None,
) -> Outcomes:
    """Play one campaign on each system of `bank`, with the network or else with the named `rule`.

    Systems run in chunks of a fixed size, so that one compilation serves every policy and any number of
    systems. Pass the `optimum` of an earlier evaluation on `bank` to skip the search for it.
    """
    count, bank = len(bank.sign), jax.device_get(bank)
    settings = (np.int32(_PLAYERS.index(rule or "network")), np.float32(aim), np.bool_(relative))
    chunks = []
    for start in range(0, count, CHUNK):
        key = np.random.SeedSequence([seed, start]).generate_state(2)
        chunk = take(bank, np.arange(start, start + CHUNK) % count)
        chunks.append(_play(arena, network, params, *settings, np.bool_(optimum is None), chunk, key))
    outcomes, finite = jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *chunks)
    if isinstance(network, HaikuNetwork) and not finite.all():
        raise network.not_finite()
    if optimum is not None:
        outcomes = outcomes._replace(optimum=optimum)
    for name in ("optimum", "gains", "parents", "recommended"):
        if not np.isfinite(getattr(outcomes, name)).all():
            raise RunError(
                f"Evaluation gave a NaN or infinite value in its {name}. Check the systems' equations."
            )
    return outcomes
