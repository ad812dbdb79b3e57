"""Each algorithm's update on a real batch, against its definition written out in NumPy."""

from collections import Counter

import jax
import numpy as np
import pytest
from pytest import approx
from scipy.special import log_softmax

from core.learning import losses, training
from core.learning.algorithms import ALGORITHMS, weighted
from core.learning.training import DivergedError
from core.systems.tasks import take
from tests.support.learning import (
    SMALL,
    begun,
    first_batch,
    hyper_for,
    learn,
    same_leaves,
    small,
    small_course,
    small_units,
    trained,
)

WEIGHTS = np.array([1, 0.5, 0.3, 0.1, 0])
log_policy = jax.jit(losses.log_policy, static_argnums=0)


def paid(batch):
    return batch.rewards.astype(float) / small_units() * WEIGHTS


def z_scores(values, axis=-1):
    return (values - values.mean(axis, keepdims=True)) / (values.std(axis, keepdims=True) + 1e-8)


def of_actions(table, batch):
    return np.take_along_axis(np.asarray(table), batch.actions, -1)


def stale(groups="interventions"):
    """The first batch, as if another policy had drawn it, and its ratios. At ratio 1 any loss is near 0."""
    batch = first_batch(groups)
    old = log_softmax(batch.log_probs + np.random.default_rng(0).normal(0, 0.4, batch.log_probs.shape), -1)
    return batch._replace(log_probs=np.float32(old)), np.exp(of_actions(batch.log_probs - old, batch))


def clipped_loss(ratios, scores):
    scores = scores.reshape(ratios.shape)
    return -np.minimum(ratios * scores, ratios.clip(0.8, 1.2) * scores).mean()


def bare_loss(config, batch, learner=None, **changes):
    return learn(config, batch, hyper_for(config, entropy=0, kl_weight=0, **changes), learner)[1]["loss"]


def by_campaign(values):
    """`[systems, trials, campaigns]`."""
    return values.reshape(-1, SMALL.trials, small(groups="campaigns").group_size)


def returns_of(batch, discount=0.99):
    rewards, trials = by_campaign(paid(batch).sum(-1)), range(SMALL.trials)
    return np.stack([sum(discount ** (k - t) * rewards[:, k] for k in trials[t:]) for t in trials], 1)


@pytest.mark.parametrize(
    ("advantage", "definition"),
    [
        ("grpo", lambda rewards: z_scores(rewards.sum(-1))),
        ("dr_grpo", lambda rewards: rewards.sum(-1) - rewards.sum(-1).mean(-1, keepdims=True)),
        ("gdpo", lambda rewards: z_scores(z_scores(rewards - rewards[:, :1], 1) @ WEIGHTS, None)),
    ],
)
def test_grpo(advantage, definition):
    batch, ratios = stale()
    expected = clipped_loss(ratios, definition(paid(batch)))
    assert bare_loss(small(advantage=advantage), batch) == approx(expected, abs=1e-4)


def test_rewards_are_clipped_on_the_common_scale():
    batch, ratios = stale()
    rewards = (batch.rewards / small_units()).clip(-0.5, 0.5) @ WEIGHTS
    assert bare_loss(SMALL, batch, reward_clip=0.5) == approx(
        clipped_loss(ratios, z_scores(rewards)), abs=1e-4
    )


def test_an_adaptive_group_learns_from_its_first_members_alone():
    batch, ratios = stale()
    expected = clipped_loss(ratios[:, :5], z_scores(paid(batch).sum(-1)[:, :5]))
    assert bare_loss(small(adaptive_groups=True), batch, members=5) == approx(expected, abs=1e-4)


def test_grpo_on_campaigns_compares_returns_within_a_system():
    batch, ratios = stale("campaigns")
    expected = clipped_loss(ratios, z_scores(returns_of(batch)))
    assert bare_loss(small(groups="campaigns"), batch) == approx(expected, abs=1e-4)


def test_an_approach_is_which_knobs_and_which_way():
    sets = np.array([[1.0, 0], [1, 0], [1, 0], [0, 1], [1, 1], [1, 0]])
    labels = weighted.approaches(sets, sets * np.array([[0.9], [0.1], [-0.1], [0.9], [0.9], [0.4]]))
    frequency = weighted.frequencies(labels)
    assert frequency.tolist() == [3, 3, 1, 1, 1, 3]
    assert weighted.frequencies(labels, np.arange(6) < 4).tolist() == [2, 2, 1, 1, 1, 2]
    assert weighted.rarity_weights(frequency, 0.7)[:3].tolist() == approx([1 / 3**0.7, 1 / 3**0.7, 1])


@pytest.mark.parametrize(
    ("name", "combine"), [("grpo_weighted_add", np.add), ("grpo_weighted_mul", np.multiply)]
)
def test_weighted_grpo(name, combine):
    (batch, ratios), config = stale(), small(algorithm=name)
    groups = [
        [tuple(np.sign(values[action])) for action in actions]
        for values, actions in zip(batch.states.values, batch.actions, strict=True)
    ]
    counts = np.array([[Counter(group)[approach] for approach in group] for group in groups])
    scores = combine(z_scores(paid(batch).sum(-1)), 1 / counts**0.7)
    assert bare_loss(config, batch) == approx(clipped_loss(ratios, scores), abs=1e-4)
    assert learn(config, batch)[1]["approaches"] == approx(np.mean([len(set(group)) for group in groups]))


def test_with_the_classifier_off_it_is_exactly_plain_grpo():
    plain, plain_rows, _ = trained(SMALL)
    off, off_rows, _ = trained(small(algorithm="grpo_weighted_mul", classifier="off"))
    assert same_leaves(plain, off)
    assert plain_rows == off_rows


def test_reinforce():
    batch = first_batch("campaigns")
    scores = z_scores(returns_of(batch), (0, 2))
    expected = -(by_campaign(of_actions(batch.log_probs, batch)) * scores).mean()
    assert bare_loss(small(algorithm="reinforce"), batch) == approx(expected, abs=1e-5)


def test_ppo_with_a_critic_that_expects_one_a_trial():
    (batch, ratios), config, trials = stale("campaigns"), small(algorithm="ppo"), range(SMALL.trials)
    learner = begun(config).carry.learner
    constant = jax.tree.map(np.zeros_like, learner.extra.params)
    constant[max(constant)]["b"] += 1
    learner = learner._replace(extra=learner.extra._replace(params=constant))
    # A value is then 1 + 0.99 times the next, so each one-step error is the reward less 1.
    errors = by_campaign(paid(batch).sum(-1)) - 1
    gaps = np.stack([sum((0.99 * 0.95) ** (k - t) * errors[:, k] for k in trials[t:]) for t in trials], 1)
    horizons = np.array([[sum(0.99**k for k in range(SMALL.trials - t))] for t in trials])
    assert bare_loss(config, batch, learner) == approx(clipped_loss(ratios, z_scores(gaps.ravel())), abs=1e-4)
    assert learn(config, batch, learner=learner)[1]["value_loss"] == approx(
        ((gaps / horizons) ** 2).mean() / 2, rel=1e-4
    )


def test_the_critic_learns_the_returns():
    config, batch = small(algorithm="ppo"), first_batch("campaigns")
    learner, before = learn(config, batch, hyper_for(config, gae_lambda=1))
    learner, _ = learn(config, batch, hyper_for(config, 5e-3, passes=120, gae_lambda=1), learner)
    after = learn(config, batch, hyper_for(config, gae_lambda=1), learner)[1]
    assert after["value_loss"] < before["value_loss"] / 2


def test_dpo_keeps_its_reference_frozen():
    config, batch = small(algorithm="dpo"), first_batch()
    learner = trained(config)[0].carry.learner
    assert same_leaves(learner.extra, begun(config).carry.learner.params)
    shifts = of_actions(log_policy("basic", learner.params, batch.states) - batch.log_probs, batch)
    rewards = paid(batch).sum(-1)
    order = np.sign(rewards - np.roll(rewards, 1, 1))
    margins = (order * (shifts - np.roll(shifts, 1, 1)))[order != 0]
    assert bare_loss(config, batch, learner) == approx(np.log1p(np.exp(-0.1 * margins)).mean(), abs=1e-5)
    assert margins.mean() > 0


def test_a_population_learns_from_the_shared_mean_and_keeps_its_best():
    config, batch = small(algorithm="grpo_population"), first_batch()
    # Only the third policy is paid. Against its own mean no policy would have anything to learn.
    rewards = np.zeros_like(batch.rewards)
    rewards[:, 2::4, 0] = small_units()[0]
    learner, metrics = learn(config, batch._replace(rewards=rewards), hyper_for(config, 1e-3, entropy=0))
    assert learner.extra.leads == approx(0.1 * np.array([-0.25, -0.25, 0.75, -0.25]))
    assert metrics["best_policy"] == 3
    assert same_leaves(learner.params, take(learner.extra.params, 2))
    before = begun(config).carry.learner.extra.params
    for member, sign in enumerate([-1, -1, 1, -1]):
        old, new = (
            log_policy("basic", take(params, member), batch.states)
            for params in (before, learner.extra.params)
        )
        assert np.sign(of_actions(new - old, batch)[:, member::4].mean()) == sign


def test_each_policy_of_a_population_draws_its_own_share():
    config = small(algorithm="grpo_population")
    state = begun(config)
    learner = state.carry.learner
    decisive = jax.tree.map(np.array, learner.extra.params)
    decisive["head"]["w"] *= 1e7
    carry = state.carry._replace(learner=learner._replace(extra=learner.extra._replace(params=decisive)))
    batch = trained(config, 1, state._replace(carry=carry))[2]
    for member in range(4):
        own = of_actions(log_policy("basic", take(decisive, member), batch.states), batch)
        assert own[:, member::4].min() > -10 > own.min()


def test_the_clip_is_alive_from_the_second_pass():
    single = learn(SMALL, first_batch(), hyper_for(SMALL, 0.05))[1]
    assert (single["clip_fraction"], single["kl"]) == approx((0, 0), abs=1e-6)
    assert single["grad_norm"] > 0.01
    several = learn(SMALL, first_batch(), hyper_for(SMALL, 0.05, passes=4))[1]
    assert 0.1 < several["clip_fraction"] <= 3 / 4


@pytest.mark.parametrize("name", ALGORITHMS)
def test_a_disabled_component_changes_nothing_even_as_nan(name):
    config = small(algorithm=name)
    batch, hyper = first_batch(config.groups), hyper_for(config, 1e-3, weights=[1, 0, 0.3, 0.1, 0])
    spoiled = batch._replace(rewards=np.where(np.arange(5) == 1, np.float32("nan"), batch.rewards))
    assert same_leaves(learn(config, batch, hyper)[0], learn(config, spoiled, hyper)[0])


@pytest.mark.parametrize("name", ALGORITHMS)
def test_a_nan_reward_stops_training_and_is_named(name):
    config = small(algorithm=name)
    batch = first_batch(config.groups)
    rewards = batch.rewards.copy()
    rewards[1, 0, 1] = np.nan

    def spoiled_step(plan, hyper, bank, carry):
        learner, metrics = learn(config, batch._replace(rewards=rewards), hyper, carry.learner)
        return carry._replace(learner=learner), metrics, batch

    with pytest.raises(DivergedError, match="step 1, the structure reward was nan"):
        training.advance(config, small_course(), begun(config), spoiled_step)
