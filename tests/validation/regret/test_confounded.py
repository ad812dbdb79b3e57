"""The systems with a hidden cause mislead in the way that their family says."""

from dataclasses import replace

import numpy as np
import pytest

from core.systems.system import sample
from validation.regret.confounded import CONFOUNDINGS
from validation.regret.suites import hidden_tasks
from validation.regret.truth import causes_of_target, search_optimum


@pytest.fixture(scope="module")
def tasks():
    return hidden_tasks()


def slopes(task):
    """The confounded knob's slope in the observations and under intervention, in standard deviations."""
    simulator, name = task.simulator, task.confounded_knob
    columns = sample(simulator.system, {}, 0, 20_000)
    knob, target = columns[name], columns[simulator.problem.target]
    low, high = (simulator.value({name: knob.mean() + side * knob.std()}) for side in (-1, 1))
    return np.corrcoef(knob, target)[0, 1], (high - low) / 2 / target.std()


def test_observations_reverse_mask_or_fake_the_effect(tasks):
    assert [sum(task.group == family for task in tasks) for family in CONFOUNDINGS] == [32] * 3
    for task in tasks:
        seen, true = slopes(task)
        if task.group == "faked":
            assert abs(true) < 1e-9 and abs(seen) > 0.15
        elif task.group == "masked":
            assert abs(seen) < 0.25 * abs(true)
        else:
            assert seen / true < -0.5


def test_trusting_the_observations_costs_a_good_share_of_the_gain(tasks):
    for task in (task for task in tasks[:18] if task.group != "faked"):
        simulator, best = task.simulator, search_optimum(task.simulator.system)
        others = {name: value for name, value in best.items() if name != task.confounded_knob}
        assert (simulator.value(best) - simulator.value(others)) / (
            simulator.value(best) - simulator.value({})
        ) > 0.2


def test_the_systems_vary(tasks):
    systems = [task.simulator.system for task in tasks]
    assert {len(system.problem.knobs) for system in systems} == {2, 3, 4}
    idle = [set(system.problem.knob_names) - causes_of_target(system) for system in systems]
    assert {len(names) for names in idle} == {0, 1, 2, 3}
    for has in (
        lambda system: system.parents(system.problem.target) - set(system.problem.knob_names),
        lambda system: any(system.parents(name) == {system.problem.target} for name in system.variables),
        lambda system: any(system.parents(name) > {system.problem.target} for name in system.variables),
        lambda system: sum("hidden" in equation.inputs for _, equation in system.equations) == 3,
    ):
        assert 0.2 < np.mean([bool(has(system)) for system in systems]) < 0.8


def test_a_system_depends_on_its_seed_and_index_alone(tasks):
    again, other = hidden_tasks(2)[1], hidden_tasks(2, seed=1)[1]
    assert again.fingerprint == tasks[1].fingerprint != replace(other, name=again.name).fingerprint
