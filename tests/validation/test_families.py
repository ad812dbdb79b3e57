"""The checks of the benchmark of families."""

import numpy as np
import pytest

from core.served.system import from_equations
from core.space.sampling import random_points
from core.systems.system import member
from validation.families import CASES, checks
from validation.served import CampaignScores


def verdicts(outside, **regrets):
    played = {
        name: [CampaignScores(x + gap, x + gap, 0, 0, None) for gap in (-0.01, 0, 0.01)]
        for name, x in regrets.items()
    }
    return [check.passed for check in checks("name", outside, played)]


def test_training_must_pay_in_the_family_and_not_harm_outside_it():
    assert verdicts(False, trained=0.2, pretrained=0.4, greedy=0.3, **{"ucb:0.5": 0.5}) == [True, False]
    assert verdicts(True, trained=0.2, pretrained=0.1, greedy=0.3) == [False, True]
    assert verdicts(False, pretrained=0.4, greedy=0.3) == []


@pytest.mark.parametrize("name", sorted(CASES))
def test_the_typical_members_best_setting_is_poor_outside_the_family(name):
    typical, outside = (from_equations(member(system, None)) for system in CASES[name])
    values = typical.values_at(typical.space, random_points(typical.space, 2000, np.random.default_rng(0)))
    best = values[[typical.expected(values)[0].argmax()]]
    assert outside.share(*outside.expected(best))[0] < 0.3
