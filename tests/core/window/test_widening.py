"""Which experiments are chosen to widen a window."""

from dataclasses import replace

import numpy as np
import pytest

from core.campaign.ask import ask
from core.policy.policies import RULES
from core.problem import Knob, Problem
from core.window.records import Specification
from tests.support.beliefs import belief_of
from tests.support.known_runs import known_runs

PROBLEM = Problem("y", "maximize", (Knob("a", 0, 1), Knob("b", 0, 1)), designed=True)


def asked(belief, batch, **specification):
    return ask(belief, RULES["greedy"], 0, batch=batch, aim=Specification(**specification)).options


def fitted(surface, rows, problem=PROBLEM):
    a, b, noise = np.random.default_rng(0).random((3, rows))
    return belief_of(
        problem, {"a": a, "b": b, "y": surface(a, b) + 0.3 * noise}, was_set={"a": True, "b": True}
    )


def test_runs_go_to_the_edge_of_the_window_and_not_to_the_optimum():
    options = asked(fitted(lambda a, b: 4 * a, 12), 4, at_least=2)
    assert np.median([option.setting["a"] for option in options]) == pytest.approx(0.5, abs=0.15)


def test_without_a_window_they_go_where_one_is_likeliest():
    (option,) = asked(fitted(lambda a, b: 2 * (a + b), 12), 1, at_least=4.5)
    assert min(option.setting.values()) > 0.8


@pytest.mark.parametrize(("doubt", "repeats"), [(0.5, 3), (0.0, 0)])
def test_runs_are_repeated_where_the_noise_is_least_known(doubt, repeats):
    belief = known_runs(PROBLEM, lambda k: 4 * k.a, sd=0.02, doubt=doubt)
    run = belief.history.values[:, :2].tolist()
    options = asked(belief, 3, at_least=2)
    assert sum([option.setting["a"], option.setting["b"]] in run for option in options) == repeats
    assert sum("pin down the noise of y" in option.reason for option in options) == repeats


def test_a_batch_keeps_the_rules():
    knobs = Knob("a", 0, 1, step=0.1), Knob("b", 0, 1, per_batch=2)
    problem = replace(PROBLEM, knobs=knobs, constraints=("a + b <= 1.5",))
    settings = [each.setting for each in asked(known_runs(problem, lambda k: 4 * k.a, sd=0.1), 6, at_least=2)]
    assert len(set(settings)) == 6 and len({setting["b"] for setting in settings}) <= 2
    assert all(each["a"] == round(each["a"], 1) and each["a"] + each["b"] <= 1.5 for each in settings)
