import numpy as np
import pytest
from scipy.optimize import differential_evolution

from core.systems.system import sample
from validation.regret.generators import KINDS
from validation.regret.suites import process_tasks
from validation.regret.truth import Truth, causes_of_target


@pytest.fixture(scope="module")
def tasks():
    return process_tasks()


def test_knobs_reach_the_target_through_intermediates_alone(tasks):
    assert [sum(task.group == kind for task in tasks) for kind in KINDS] == [16] * 3
    idle = set()
    for task in tasks:
        system, problem = task.simulator.system, task.simulator.problem
        equations, knobs = dict(system.equations), set(problem.knob_names)
        intermediates = equations[problem.target].inputs
        assert problem.designed and 6 <= len(knobs) <= 8
        assert len(intermediates) in (3, 4) and not intermediates & knobs
        assert all(len(equations[name].inputs & knobs) in (2, 3) for name in intermediates)
        assert len(system.hidden) == {"measured": 0, "one-hidden": 1, "decoy": len(intermediates)}[task.group]
        decoys = set(system.variables) - knobs - causes_of_target(system)
        assert len(decoys) == (task.group == "decoy")
        idle.add(len(knobs - causes_of_target(system)))
    assert idle == {0, 1, 2}


def test_a_columns_place_does_not_tell_its_role(tasks):
    places = [task.simulator.system.variables.index(task.simulator.problem.target) for task in tasks]
    assert len(set(places)) >= 8


def test_the_generated_processes_do_not_change(tasks):
    assert [task.fingerprint for task in tasks[::21]] == [
        "0314fdea3f25cd8f",
        "475b0f6cb07941cf",
        "67ba8749779c24f1",
    ]
    assert process_tasks(1, seed=1)[0].fingerprint != tasks[0].fingerprint


@pytest.mark.parametrize("index", range(3))
def test_the_span_runs_from_the_average_setting_to_the_best(tasks, index):
    simulator = tasks[index].simulator
    problem, rough = simulator.problem, Truth(simulator.system, 16)
    found = differential_evolution(
        lambda points: -problem.sign * rough.values(dict(zip(problem.knob_names, points, strict=True))),
        [(knob.low, knob.high) for knob in problem.knobs],
        vectorized=True,
        updating="deferred",
        maxiter=100,
        tol=0,
        polish=False,
        seed=0,
    )
    average, best = simulator.span()
    value = simulator.value(dict(zip(problem.knob_names, found.x, strict=True)))
    assert 0.9 < (value - average) / (best - average) < 1.005
    drawn = sample(simulator.system, {}, 0, 20_000)[problem.target]
    assert average == pytest.approx(np.mean(drawn), abs=0.03 * np.std(drawn))
