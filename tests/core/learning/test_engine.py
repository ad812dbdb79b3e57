"""The step and its collection."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from pytest import approx

from core.learning import engine, training
from core.rewards.weights import Weights
from core.simulation.evaluation import rollout
from tests.support.learning import (
    SMALL,
    begun,
    first_batch,
    hyper_for,
    same_leaves,
    small,
    small_course,
    trained,
)

CAMPAIGNS = small(groups="campaigns")


def test_the_step_compiles_once_whatever_its_rates_and_weights():
    state = trained(SMALL, 1, step=engine.step)[0]
    other = small(
        weights=Weights(optimization=0, structure=1, parent=1, exploration=0),
        learning_rate=0.1,
        passes=3,
        clip=0.1,
        reward_clip=1.0,
    )
    with jax.no_tracing():
        for config in (SMALL, other, small(optimization_reward="relative", final_weight=1.0)):
            state = trained(config, 1, state, engine.step)[0]
    assert state.step == 4


def test_the_halves_make_the_same_step_as_the_whole():
    start = trained(SMALL, 1)[0]  # One for both, since a step's rounding can tip a draw of the next.
    whole, whole_rows, whole_batch = trained(SMALL, 1, start, engine.step)
    halves, rows, batch = trained(SMALL, 1, start)
    assert np.array_equal(whole_batch.actions, batch.actions)
    assert rows[-1] == approx(whole_rows[-1], abs=1e-4)
    assert same_leaves(whole.carry.key, halves.carry.key)


def test_the_metrics_follow_the_schedule():
    rows = trained(replace(SMALL, steps=40), 3)[1]
    assert [row["learning_rate"] for row in rows] == approx([0.5e-3, 1e-3, 1e-3], rel=0.01)


def test_a_batch_mixes_systems_and_ages():
    running = trained(SMALL, SMALL.trials + 1)[0].carry.running.episodes
    assert set(np.asarray(running.trial)) == set(range(1, SMALL.trials + 1))
    assert len(np.unique(running.task.model.offset, axis=0)) > SMALL.batch_size / 2


def campaigns(array):
    return array.reshape(CAMPAIGNS.batch_size, CAMPAIGNS.trials, CAMPAIGNS.group_size, -1)


def test_the_campaigns_of_a_group_share_their_random_numbers():
    """A decisive policy mostly makes the same choices in them, and while it does nothing may differ."""
    state = trained(CAMPAIGNS, 1)[0]
    params = jax.tree.map(np.array, state.carry.learner.params)
    params["head"]["w"] *= 1e9
    learner = state.carry.learner._replace(params=params)
    batch = trained(CAMPAIGNS, 1, state._replace(carry=state.carry._replace(learner=learner)))[2]
    actions, beliefs, rewards = (
        campaigns(np.asarray(part)) for part in (batch.actions, batch.states.mean, batch.rewards)
    )
    agreed = np.cumprod(actions == actions[:, :, :1], 1)[:, :, 1:, 0] > 0  # Equal candidates can tie.
    assert agreed[:, 1:].sum() >= 10
    assert (rewards[:, :, 1:] - rewards[:, :, :1])[agreed] == approx(0, abs=1e-3)
    assert (beliefs[:, 1:, 1:] - beliefs[:, 1:, :1])[agreed[:, :-1]] == approx(0, abs=1e-3)
    assert len(np.unique(beliefs[:, -1, 0], axis=0)) > CAMPAIGNS.batch_size / 2


def test_the_campaigns_of_a_group_start_alike_and_then_part():
    beliefs = campaigns(first_batch("campaigns").states.mean)
    assert np.ptp(beliefs[:, 0], 1) == approx(0, abs=1e-5)
    assert (np.ptp(beliefs[:, -1], 1).max(-1) > 0.01).mean() > 0.5


@pytest.mark.parametrize("groups", ["interventions", "campaigns"])
def test_a_batch_tells_the_truth_behind_its_rewards(groups):
    """The relative reward is an action's true gain beyond the best of its campaign so far."""
    batch = trained(small(groups=groups, optimization_reward="relative"), 3)[2]
    assert (batch.best_seen > 0).any()
    beyond = np.maximum(batch.gains - batch.best_seen[:, None], 0)
    assert np.asarray(batch.rewards[..., 0]) == approx(beyond, abs=1e-5)


def test_the_final_reward_is_paid_in_instalments_that_add_up(monkeypatch):
    """With a stand-in campaign whose recommendation after t trials is worth 1 + t * t * its first draw."""

    def scripted(arena, policy, task, aim, relative, key, uniforms):
        shapes = jax.eval_shape(partial(rollout, arena, policy), task, aim, relative, key, uniforms)
        trace = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
        draw = trace.log_probs + uniforms[0]
        return trace._replace(log_probs=draw, recommended=1 + np.arange(arena.trials + 1) ** 2 * uniforms[0])

    monkeypatch.setattr(engine, "rollout", scripted)
    plan, params = training.plan_of(CAMPAIGNS, small_course()), begun(CAMPAIGNS).carry.learner.params
    collect = jax.jit(partial(engine.collect, plan))
    _, batch = collect(hyper_for(CAMPAIGNS), params, small_course().lessons[0].bank, jax.random.key(0), None)
    instalments, draws = (
        campaigns(np.asarray(batch.rewards))[..., -1],
        campaigns(np.asarray(batch.log_probs))[:, 0, :, 0],
    )
    trials = CAMPAIGNS.trials
    # The recommendation is worth as much as all the trials together.
    assert instalments.sum(1) == approx(trials * trials**2 * draws, rel=1e-4)
    assert instalments[:, 0] == approx(trials * draws, abs=1e-5)


@pytest.mark.parametrize("groups", ["interventions", "campaigns"])
def test_the_interventions_are_counted(groups):
    _, rows, batch = trained(small(groups=groups), 1)
    assert rows[0]["interventions"] == batch.actions.size
