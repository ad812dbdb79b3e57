"""The reward components and their common scale."""

import jax.numpy as jnp
import numpy as np
import pytest
from pytest import approx

from core.errors import InputError
from core.policy.aims import AIMS
from core.rewards import components, scale
from core.rewards.weights import Weights, parse_weights

SETS = jnp.array([[True, False, False], [True, True, False], [False, False, True]])
TRUTH = jnp.array([True, False, False])


def test_the_optimum_is_paid_best_after_it_was_found_unless_the_reward_is_relative():
    gains = jnp.array([0.5, 2.0, -1.0])
    assert components.optimization(gains, 2.0, False).tolist() == [0.5, 2, -1]
    assert components.optimization(gains, 0.25, True).tolist() == [0.25, 1.75, 0]
    assert components.optimization(gains, 2.0, True).tolist() == [0, 0, 0]


def test_structure_is_the_expected_fall_in_brier_score():
    before = jnp.array([0.5, 0.5, 0])
    # One candidate settles the doubt in one draw of two; the other misleads in both.
    after = jnp.array([[[1.0, 0, 0], [0.5, 0.5, 0]], [[0, 1, 0], [0, 1, 0]]])
    assert components.structure(before, after, TRUTH).tolist() == [0.5 - 0.25, 0.5 - 2]


def test_parent_is_the_share_of_true_parents():
    assert components.parent(SETS, TRUTH).tolist() == [1, 0.5, 0]


def test_exploration_falls_as_a_knob_is_tried():
    assert components.exploration(SETS, jnp.array([3.0, 1, 0])).tolist() == [1 / 4, (1 / 4 + 1 / 2) / 2, 1]


def test_the_final_reward_pays_for_correcting_the_recommendation():
    # The first is known to give 1. The second is believed to give 0 +- 2, and truly gives 3.
    believed, gains = jnp.array([[1.0, 1], [-2, 2]]), jnp.array([1.0, 3])
    rewards = components.final(believed, jnp.array(0.1), gains[:, None], gains)
    assert np.asarray(rewards) == approx([0, 3 - 1], abs=1e-3)


def test_a_nan_is_never_read_as_zero_unless_its_weight_is():
    rewards = jnp.array([[1.0, 0], [np.nan, 1], [3, 2]])
    assert np.isnan(scale.weigh(rewards, jnp.array([1.0, 1]))[1, 0])
    assert scale.weigh(rewards, jnp.array([0.0, 2])).sum(-1).tolist() == [0, 2, 4]


def test_a_flat_or_faulty_component_keeps_the_unit_one():
    assert scale.calibrate(jnp.array([2.0, 0.25, 0, np.nan, 9])).tolist() == [2, 0.25, 1, 1, 2]


def test_shares_of_the_signal_ignore_offsets():
    group = jnp.array([[100.0, 0], [102, 6]])
    assert scale.signal_shares(group[None]).tolist() == [0.25, 0.75]


def test_the_aim_trades_the_trials_against_the_recommendation():
    factors = {name: scale.aim_factors(aim).tolist() for name, aim in AIMS.items()}
    assert factors == {"exploit": [2, 1, 1, 1, 0], "balanced": [1] * 5, "explore": [0, 1, 1, 1, 2]}


def test_weights_that_are_not_named_keep_their_defaults():
    assert parse_weights("structure=1, parent=0", Weights()) == Weights(1, 1, 0, 0.1)


@pytest.mark.parametrize(
    "text",
    [
        "novelty=1",
        "parent",
        "parent=-1",
        "parent=nan",
        "parent=1,parent=2",
        "optimization=0,structure=0,parent=0,exploration=0",
    ],
)
def test_bad_weights_are_refused(text):
    with pytest.raises(InputError):
        parse_weights(text, Weights())
