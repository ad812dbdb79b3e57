import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from core.rewards import components, registry

SETS = np.array([[1, 0, 0], [1, 1, 0], [0, 1, 1]], bool)
TRUTH = np.array([True, False, False])
BLANK = registry.Candidates(*[None] * len(registry.Candidates._fields))


def test_the_optimization_reward_is_the_same_whatever_has_been_tried():
    gains = np.array([-1, 0.5, 2])
    for best_seen in (0.0, 1.0, 2.0):
        assert_array_equal(components.optimization(gains, best_seen, False), gains)


def test_the_relative_reward_stops_paying_once_the_optimum_is_found():
    gains = np.array([-1, 0.5, 2])
    assert_array_equal(components.optimization(gains, 0.0, True), [0, 0.5, 2])
    assert_array_equal(components.optimization(gains, 1.0, True), [0, 0, 1])
    assert_array_equal(components.optimization(gains, 2.0, True), [0, 0, 0])


def test_structure_is_the_mean_fall_in_the_brier_score():
    before, right, wrong = np.array([0.5, 0.5, 0]), 1.0 * TRUTH, np.array([0.0, 1, 0])
    after = np.array([[right, right], [before, before], [right, wrong]])
    assert_allclose(components.structure(before, after, TRUTH), [0.5, 0, (0.5 - 1.5) / 2])


def test_the_typical_spread_ignores_a_few_wide_groups_within_a_bound():
    feature = np.tile([-1.0, 1.0], (10, 1))[..., None]
    rewards = feature * np.vstack([np.ones((9, 5)), [1, 11, 91, 1, 1]])[:, None]
    ratio = components.calibrate(rewards, feature, typical=True) / components.calibrate(rewards, feature)
    assert_allclose(ratio, [1, 1 / 2, 1 / 4, 1, 1], rtol=1e-5)


def test_parent_is_the_share_of_set_knobs_that_are_parents():
    assert_allclose(registry.parent(BLANK._replace(sets=SETS, parents=TRUTH)), [1, 1 / 2, 0])


def test_exploration_falls_as_knobs_are_tried():
    rewards = registry.exploration(BLANK._replace(sets=SETS, tried=np.array([0, 1, 3])))
    assert_allclose(rewards, [1, (1 + 1 / 2) / 2, (1 / 2 + 1 / 4) / 2])


def test_the_final_reward_goes_to_the_measurement_that_changes_the_recommendation():
    # Candidate 0 is known to give 1. Candidate 1 is believed to give 0 +- 2, but gives 3. Candidate 2 is
    # believed to move with it, so measuring it can reveal as much, or mislead.
    believed, gains = np.array([[1.0, 1], [-2, 2], [-6, -2]]), np.array([1.0, 3, -1])
    outcomes = np.array([[1.0, 1], [3, 3], [-1, -7]])
    rewards = jax.jit(components.final)(believed, 0.5, outcomes, gains)
    assert_allclose(rewards, [0, 3 - 1, (3 - 1) / 2], atol=1e-4)
    drowned = jax.jit(components.final)(believed, 100.0, outcomes, gains)
    assert_allclose(drowned, 0, atol=1e-4)


def test_units_are_the_spread_that_the_features_foretell():
    feature, noise = np.random.default_rng(0).normal(size=(2, 200, 400))
    state = np.arange(200.0)[:, None]  # Differences between groups must not count.
    rewards = np.stack(
        [2 * feature + state, 0.3 * feature + 0.4 * noise, 0 * noise, np.nan * noise, noise], -1
    )
    assert_allclose(components.calibrate(rewards, feature[..., None]), [2, 0.3, 1, 1, 2], rtol=0.02)


def test_pure_luck_is_not_magnified_without_bound():
    feature, *noise = np.random.default_rng(0).normal(size=(6, 200, 400))
    assert_allclose(components.calibrate(np.stack(noise, -1), feature[..., None]), 0.15, rtol=0.02)


def test_only_a_weight_of_zero_silences_a_nan():
    weighed = jax.jit(components.weigh)(np.array([2, np.nan, np.nan]), np.array([0.5, 0, 1]))
    assert_array_equal(weighed, [1, 0, np.nan])


@pytest.mark.parametrize(("aim", "trials", "final"), [(0.0, 2, 0), (0.5, 1, 1), (1.0, 0, 2)])
def test_the_aim_trades_the_trials_against_the_recommendation(aim, trials, final):
    table = components.aim_table(tuple(registry.REWARDS.items()))
    assert_array_equal(jax.jit(components.aim_factors)(table, aim), [trials, 1, 1, 1, final])


def test_signal_shares_count_only_differences_within_groups():
    varied, flat = [[0.0, 0, 100], [3, 1, 100]], [[5.0, 5, 5], [5, 5, 5]]
    shares = jax.jit(components.signal_shares)
    assert_allclose(shares(np.array([varied, flat])), [0.75, 0.25, 0])
    assert_array_equal(shares(np.array([flat, flat])), 0)


def test_a_few_lucky_groups_are_not_taken_for_signal():
    generator = np.random.default_rng(0)
    features, noise = generator.normal(size=(200, 8, 30)), generator.normal(size=(200, 8, 2))
    noise[::50] *= 100  # Fitted to the same groups, 30 features would explain much of these.
    assert_allclose(components.calibrate(noise, features)[0], 0.15 * noise.std(1).mean(0)[0], rtol=1e-4)
