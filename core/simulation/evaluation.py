"""How well a policy does in whole campaigns. Equal seeds give equal observations and noise."""

from functools import partial
from typing import NamedTuple

import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np

from core.arrays import IMPOSSIBLE, Array
from core.errors import RunError
from core.policy import networks
from core.policy.aims import AIMS
from core.policy.features import State
from core.policy.policies import RULES
from core.simulation import pool
from core.simulation.episodes import Arena
from core.simulation.rollout import rollout
from core.systems.tasks import Actions, Task, take, true_gains

CHUNK = 32
_PLAYERS = ("network", *sorted(RULES))


class Outcomes(NamedTuple):
    """Every array starts with an axis over systems. Gains are in standard deviations of the target."""

    optimum: Array  # the best possible gain, by search on the true system
    gains: Array  # [trials, 2] of each trial, and of a random alternative to it
    rewards: Array  # [trials, 2, components] what the same two were paid, unscaled
    sets: Array  # [trials, variables]
    parents: Array  # [trials + 1, variables]
    recommended: Array  # [trials + 1]
    truth: Array  # [variables] the target's true parents
    knobs: Array  # [variables]


def _optimum(arena: Arena, key: Array, task: Task) -> Array:
    def generation(elites: Actions, key: Array) -> tuple[Actions, Array]:
        candidates = pool.next_pool(key, task, elites)
        gains = true_gains(arena.simulator, task, candidates)
        return pool.choose_elites(candidates, gains, 0 * gains), gains.max()

    keys = jax.random.split(key, 25)
    _, best = jax.lax.scan(
        generation, pool.propose(keys[0], task, pool.no_actions(task), pool.ELITES), keys[1:]
    )
    return jnp.maximum(best[-1], 0)


@partial(jax.jit, static_argnums=(0, 1))
def _play(
    arena: Arena,
    network: str,
    params: hk.Params,
    player: Array,
    aim: Array,
    relative: Array,
    search: Array,
    bank: Task,
    seed: Array,
) -> Outcomes:
    def policy(state: State) -> Array:
        # A rule takes its best candidate; a network is sampled, as in training.
        rules = [RULES[name](state) for name in _PLAYERS[1:]]
        decisive = [jnp.where(scores == scores.max(), 0.0, IMPOSSIBLE) for scores in rules]
        return jnp.stack([networks.logits(network, params, state), *decisive])[player]

    def one(key: Array, task: Task) -> Outcomes:
        search_key, campaign_key, action_key = jax.random.split(key, 3)
        uniforms = jax.random.uniform(action_key, (arena.trials + 1,))
        trace = rollout(arena, policy, task, aim, relative, campaign_key, uniforms)
        seen = (trace.gains, trace.rewards, trace.sets, trace.parents, trace.recommended)
        optimum = jax.lax.cond(search, lambda: _optimum(arena, search_key, task), lambda: jnp.zeros(()))
        return Outcomes(optimum, *seen, task.parents, task.knobs)

    return jax.vmap(one)(jax.random.split(jax.random.wrap_key_data(seed), CHUNK), bank)


def evaluate(
    arena: Arena,
    network: str,
    params: hk.Params,
    bank: Task,
    seed: int,
    *,
    rule: str | None = None,
    aim: float = AIMS["balanced"],
    relative: bool = False,
    optimum: Array | None = None,
) -> Outcomes:
    """One campaign on each system of `bank`, played by the network or, if it is named, by a rule.

    Systems run in chunks of a fixed size, so any number of them, and every player, share one compilation.
    The `optimum` of an earlier evaluation on `bank` spares the search for it.
    """
    count, bank = len(bank.sign), jax.device_get(bank)
    settings = (np.int32(_PLAYERS.index(rule or "network")), np.float32(aim), np.bool_(relative))
    chunks = []
    for start in range(0, count, CHUNK):
        key = np.random.SeedSequence([seed, start]).generate_state(2)
        chunk = take(bank, np.arange(start, start + CHUNK) % count)
        chunks.append(_play(arena, network, params, *settings, np.bool_(optimum is None), chunk, key))
    outcomes = Outcomes(*(np.concatenate(parts)[:count] for parts in zip(*chunks, strict=True)))
    if optimum is not None:
        outcomes = outcomes._replace(optimum=optimum)
    for name in ("optimum", "gains", "parents", "recommended"):
        if not np.isfinite(getattr(outcomes, name)).all():
            raise RunError(
                f"Evaluation gave a NaN or infinite value in its {name}. Check the systems' equations."
            )
    return outcomes
