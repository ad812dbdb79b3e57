"""How the shipped policy trades a likely gain against an uncertain one."""

import numpy as np
import pytest

from cbo_cli.storage.stored_policies import load_policy
from core.policy.features import describe


@pytest.fixture
def sd_chosen(outlook_of):
    """A function that gives the mean standard deviation of the policy's choices in 100 made-up pools."""
    policy = load_policy("pretrained")

    def measure(**change):
        states = [describe(outlook_of(6, 40, seed)._replace(**change)) for seed in range(100)]
        return np.mean([state.spread[policy(state).argmax()] for state in states])

    return measure


def test_it_accepts_more_uncertainty_the_more_the_end_result_counts(sd_chosen):
    exploit, balanced, explore = (sd_chosen(aim=aim) for aim in (0.0, 0.5, 1.0))
    assert exploit + 0.02 < balanced < explore - 0.02


def test_it_accepts_more_uncertainty_with_many_trials_left(sd_chosen):
    assert sd_chosen(trials_left=30) > sd_chosen(trials_left=3) + 0.02
