"""The terms of the losses and the optimiser, against cases worked by hand."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pytest import approx

from core.arrays import pick
from core.learning import losses, training
from core.learning.algorithms.dpo import paired_loss
from core.learning.config import TrainConfig

EVEN, LEANING = jnp.log(jnp.array([0.5, 0.5])), jnp.log(jnp.array([0.8, 0.2]))
KL = 0.5 * math.log(0.5 / 0.8) + 0.5 * math.log(0.5 / 0.2)
ENTROPY = -0.8 * math.log(0.8) - 0.2 * math.log(0.2)


def hyper(rate=0.0, **changes):
    return training.hyper_of(TrainConfig(**changes), np.ones(5), rate)


def surrogate(settings, old, logits, advantages):
    """One state in which each of the two candidates was drawn once."""
    new = jax.nn.log_softmax(logits)
    return losses.surrogate_loss(settings, old[None], new[None], jnp.array([[0, 1]]), jnp.array([advantages]))


def test_only_a_ratio_that_overshoots_is_clipped():
    ratios, advantages = jnp.array([1.5, 0.5, 0.5, 1.5]), jnp.array([1.0, -1, 1, -1])
    objective, clipped = losses.clipped_objective(ratios, advantages, 0.2)
    slopes = jax.grad(lambda r: losses.clipped_objective(r, advantages, 0.2)[0].sum())(ratios)
    assert np.asarray(objective) == approx([1.2, -0.8, 0.5, -1.5])
    assert clipped.tolist() == [True, True, False, False]
    assert slopes.tolist() == [0, 0, 1, -1]


def test_the_whole_loss():
    # The ratios are 1.6, which is clipped to 1.2, and 0.4, which is not, since its advantage is positive.
    loss, metrics = surrogate(hyper(entropy=0.01), EVEN, LEANING, [1.0, 2.0])
    assert loss == approx(-(1.2 + 0.4 * 2) / 2 - 0.01 * ENTROPY + 0.1 * (KL - 0.01), rel=1e-5)
    assert jax.device_get(metrics) == approx({"entropy": ENTROPY, "kl": KL, "clip_fraction": 0.5}, rel=1e-5)


def test_kl_runs_from_old_to_new():
    value, slope = jax.value_and_grad(lambda z: losses.kl_divergence(EVEN, jax.nn.log_softmax(z)))(LEANING)
    assert value == approx(0.223, abs=1e-3)
    assert np.asarray(slope) == approx([0.3, -0.3], abs=1e-5)


def test_kl_is_the_expected_difference_of_log_probabilities():
    generator = np.random.default_rng(0)
    old, new = np.log(generator.dirichlet(np.ones(6), 2))
    drawn = pick(old, generator.random(200_000))
    gaps = (old - new)[drawn]
    assert losses.kl_divergence(old, new) == approx(gaps.mean(), abs=4 * gaps.std() / math.sqrt(len(gaps)))


def test_the_kl_penalty_alone_pulls_the_policy_back():
    settings = hyper(entropy=0.0, kl_target=0.0)
    evaluate = jax.jit(jax.grad(lambda z: surrogate(settings, EVEN, z, [0.0, 0.0]), has_aux=True))
    slope, before = evaluate(LEANING)
    assert np.asarray(slope) == approx([0.1 * 0.3, -0.1 * 0.3], abs=1e-6)
    assert evaluate(LEANING - slope)[1]["kl"] < before["kl"]
    slope, settled = evaluate(EVEN)
    assert [settled["kl"], *slope] == approx([0, 0, 0], abs=1e-7)


def test_kl_below_its_target_is_free():
    loss, _ = surrogate(hyper(entropy=0.0, kl_target=0.3), EVEN, LEANING, [0.0, 0.0])
    assert loss == 0


def test_reinforce_follows_the_policy_gradient():
    def objective(logits):
        return losses.reinforce_objective(jax.nn.log_softmax(logits), jnp.array([2.0, -1]))

    value, slope = jax.value_and_grad(objective)(LEANING)
    assert value == approx((2 * math.log(0.8) - math.log(0.2)) / 2)
    # The gradient of log p(a) is one-hot(a) - p.
    assert np.asarray(slope) == approx((2 * np.array([0.2, -0.2]) - np.array([-0.8, 0.8])) / 2, abs=1e-6)


def test_the_value_loss_does_not_move_its_targets():
    value, slopes = jax.value_and_grad(losses.value_loss, (0, 1))(jnp.array([1.0, 2]), jnp.array([0.0, 5]))
    assert value == approx((1 + 9) / 4)
    assert [slope.tolist() for slope in slopes] == [[0.5, -1.5], [0, 0]]


def test_dpo():
    # Against an even reference, [0.8, 0.2] has shifted the odds by 4, and sigmoid(b log 4) = 1 / (1 + 4^-b).
    preferred, rejected = LEANING - EVEN
    assert losses.preference_loss(preferred, rejected, 0.1) == approx(math.log(1 + 4**-0.1), rel=1e-5)


def test_dpo_orders_each_pair_by_reward_and_drops_ties():
    # The pairs are (0, 2), which the policy has wrong by 3, (1, 0), a tie, and (2, 1), right by 1.
    loss, metrics = paired_loss(jnp.array([[3.0, -1, 0]]), jnp.array([[5.0, 5, 7]]), 0.1)
    assert loss == approx((math.log(1 + math.exp(0.3)) + math.log(1 + math.exp(-0.1))) / 2, rel=1e-5)
    assert metrics["preference_accuracy"] == 0.5
    assert paired_loss(jnp.array([[3.0, -1, 0]]), jnp.ones((1, 3)), 0.1)[0] == 0


def test_the_gradient_is_clipped_before_adam_and_reported_unclipped():
    learner = losses.fresh_learner({"w": jnp.zeros(2)})
    after, metrics = losses.descend(
        hyper(0.01, passes=1), learner, lambda p: (p["w"] @ jnp.array([30.0, 40]), {})
    )
    assert metrics["grad_norm"] == approx(50)
    assert np.asarray(after.opt_state[1].mu["w"]) == approx(0.1 * np.array([0.3, 0.4]))
    assert np.asarray(after.params["w"]) == approx([-0.01, -0.01], rel=1e-4)


def test_the_cosine_schedule_warms_up_and_falls_to_a_tenth():
    shares = [training.scheduled_rate("cosine", step, 1000) for step in range(1000)]
    assert shares[0] == approx(1 / 50)
    assert np.argmax(shares) == 49
    assert shares[500] == approx((1 + 0.1) / 2)
    assert shares[-1] == approx(0.1, abs=1e-4)
    assert training.scheduled_rate("constant", 999, 1000) == 1


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [("constant", [0.8] * 4), ("linear", [0.8, 0.6, 0.4, 0.2]), ("cosine", [0.8, 0.65, 0.35, 0.2])],
)
def test_the_diversity_power_follows_its_schedule(schedule, expected):
    assert [training.scheduled_power(schedule, 0.8, 0.2, step, 4) for step in range(4)] == approx(expected)
