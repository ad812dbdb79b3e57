"""The closing comparison, on outcomes whose answers are plain."""

import numpy as np
from pytest import approx

from core.simulation.evaluation import Outcomes
from validation.improvement import Improvement, compare
from validation.scores import FINAL_REGRET


def with_regrets(regrets):
    nothing = np.zeros((len(regrets), 1))
    return Outcomes(np.array(regrets, float), *[nothing] * 7)


def test_a_rival_that_played_only_the_easy_systems_is_not_flattered():
    trained, untrained, random = map(with_regrets, ([0, 1, 8, 11], [1, 2, 10, 13], [2, 4]))
    row = compare(FINAL_REGRET, trained, untrained, random)
    assert (row.trained, row.untrained, row.random) == approx((5, 6.5, 7.5))
    assert (row.over_untrained.estimate, row.over_untrained.count) == (1.5, 4)
    assert (row.over_random.estimate, row.over_random.count) == (2.5, 2)


def test_harm_must_be_clear_and_more_than_negligible():
    def alarms(*losses):
        row = compare(FINAL_REGRET, with_regrets(losses), *[with_regrets([0, 0, 0])] * 2)
        return Improvement(row, (row,)).alarms(600, "its start")

    (alarm,) = alarms(0.5, 0.6, 0.7)
    assert alarm.message.startswith("Final regret is clearly worse at step 600: 0.6, against 0 for its start")
    assert not alarms(0.1, 0.6, 1.1)
    assert not alarms(0.005, 0.006, 0.007)
