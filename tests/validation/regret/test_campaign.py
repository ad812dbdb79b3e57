import itertools
from dataclasses import replace

import numpy as np
import pytest
from pyrsistent import pmap

from core.errors import RunError
from tests.support.regret import Scripted, bowl_task
from validation.regret.campaign import Choice, run_campaign
from validation.regret.scores import METRICS, Result


def play(task, method, seed=0):
    return run_campaign(task, method, seed, itertools.count().__next__)


def test_methods_share_observations_and_noise_and_seeds_do_not():
    first, second, other = Scripted({"X": 100.0}), Scripted({"X": 103.0}), Scripted({"X": 100.0})
    for method, seed in ((first, 0), (second, 0), (other, 1)):
        play(bowl_task(), method, seed)
    assert first.countdown == (3, 2, 1)
    assert first.history.was_set.any(1).tolist() == [False] * 30 + [True] * 3
    np.testing.assert_array_equal(first.history.values[:30], second.history.values[:30])
    outcomes = [method.history.values[30:, -1] for method in (first, second, other)]
    np.testing.assert_allclose(outcomes[1] - outcomes[0], 2**2 - 1**2)
    assert len({*outcomes[0], *outcomes[2]}) == 6


@pytest.mark.parametrize("goal", ["minimize", "maximize"])
@pytest.mark.parametrize(
    ("setting", "regret"), [({"X": 101.0}, 0), ({"X": 100.0}, 0.5), ({}, 1), ({"X": 97}, 8)]
)
def test_regret_is_the_share_of_the_gain_missed(goal, setting, regret):
    task = bowl_task(goal=goal)
    run = play(task, Scripted(setting))
    result = Result(task, task.simulator.span(), (0,), pmap())
    assert [METRICS[name](result, run) for name in ("final", "during")] == pytest.approx(
        [regret] * 2, abs=0.01
    )


def test_parents_intervals_and_time_are_scored():
    task = bowl_task()
    run, result = play(task, Scripted({"X": 100.0})), Result(task, (2, 0), (0,), pmap())
    found = [
        METRICS[name](result, run) for name in ("parent_f1", "trial_coverage", "final_coverage", "seconds")
    ]
    assert found == pytest.approx([2 / 3, 1, 0, 1])


@pytest.mark.parametrize("setting", [{"X": 103.1}, {"Y": 0.0}, {"X": 100.0, "W": 0.0}])
def test_a_method_cannot_score_outside_the_rules(setting):
    with pytest.raises(RunError, match="does not allow"):
        play(bowl_task(max_set_size=1), Scripted(setting))


def test_with_a_confounded_knob_its_ends_are_scored_and_the_trials_are_refitted_alone():
    class Forecaster(Scripted):
        def conclude(self, history):
            self.history = history
            return Choice({"X": 101.0 if len(history) > 3 else 100.0}, forecast=lambda setting: (3.0, 5.0))

    task, method = replace(bowl_task(), confounded_knob="X"), Forecaster({"X": 100.0})
    run, result = play(task, method), Result(task, (2, 0), (0,), pmap())
    assert [(step.setting["X"], round(step.value)) for step in run.ends] == [(97, 16), (103, 4)]
    assert METRICS["end_coverage"](result, run) == 0.5
    assert method.history.was_set.any(1).tolist() == [True] * 3 and run.trials_only.trials == run.trials
    assert (run.final.setting["X"], run.trials_only.final.setting["X"]) == (101, 100)
