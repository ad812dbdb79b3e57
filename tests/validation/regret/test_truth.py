import pytest
from scipy.optimize import differential_evolution

from core.systems.builtin import BUILTIN
from core.systems.system import expected_target, sample
from validation.regret.generators import FAMILIES, random_system
from validation.regret.suites import random_tasks
from validation.regret.truth import Truth, causes_of_target, search_optimum


@pytest.fixture(scope="module")
def tasks():
    return random_tasks()


@pytest.mark.parametrize(
    ("name", "nothing", "best", "setting"),
    [
        ("toy", -0.720, -2.172, {"Z": -3.2}),
        ("synthetic", 2.305, -3.483, {"B": -5, "D": 3.343}),
        ("psa", 5.806, 5.155, {"aspirin": 0, "statin": 1}),
    ],
)
def test_search_finds_the_known_optima(name, nothing, best, setting):
    # The expected values come from 2^20 draws of the authors' equations.
    truth, found = Truth(BUILTIN[name]), search_optimum(BUILTIN[name])
    assert found == pytest.approx(setting, abs=0.01)
    assert (truth.value({}), truth.value(found)) == pytest.approx((nothing, best), abs=0.005)


@pytest.mark.parametrize("index", range(4))
def test_values_agree_with_plain_simulation(tasks, index):
    system = tasks[index].simulator.system
    setting = {knob.name: knob.high for knob in system.problem.knobs[::2]}
    spread = sample(system, setting, 1, 1000)[system.problem.target].std()
    assert Truth(system).value(setting) == pytest.approx(expected_target(system, setting), abs=0.02 * spread)


@pytest.mark.parametrize("index", range(4))
def test_evolution_over_every_knob_does_not_beat_the_search(tasks, index):
    simulator = tasks[index].simulator
    problem, rough = simulator.problem, Truth(simulator.system, 64)
    found = differential_evolution(
        lambda points: -problem.sign * rough.values(dict(zip(problem.knob_names, points, strict=True))),
        [(knob.low, knob.high) for knob in problem.knobs],
        vectorized=True,
        updating="deferred",
        maxiter=60,
        tol=0,
        polish=False,
        seed=0,
    )
    nothing, best = simulator.span()
    value = simulator.value(dict(zip(problem.knob_names, found.x, strict=True)))
    assert (value - nothing) / (best - nothing) < 1.001


def test_the_suite_has_the_promised_shape(tasks):
    assert [sum(task.group == family for task in tasks) for family in FAMILIES] == [24] * 4
    assert {len(task.simulator.system.variables) for task in tasks} == set(range(7, 13))
    for task in tasks:
        system, problem = task.simulator.system, task.simulator.problem
        assert len(problem.knobs) < len(system.variables) - 1
        assert any(problem.target in system.parents(knob) for knob in problem.knob_names)
        assert len(causes_of_target(system) & set(problem.knob_names)) >= 2
        assert bool(system.hidden) == (task.group == "confounded")


def test_hidden_causes_reach_the_target_and_another_variable(tasks):
    for system in (task.simulator.system for task in tasks if task.group == "confounded"):
        for cause in system.hidden:
            effects = {name for name, equation in system.equations if cause in equation.inputs}
            assert effects > {system.problem.target}


def test_ranges_span_a_few_deviations_in_varied_units(tasks):
    spreads = []
    for task in tasks[:12]:
        columns = sample(task.simulator.system, {}, 5, 4000)
        for knob in task.simulator.problem.knobs:
            mean, spread = columns[knob.name].mean(), columns[knob.name].std()
            assert 1.6 < (mean - knob.low) / spread < 3.5 and 1.6 < (knob.high - mean) / spread < 3.5
            spreads.append(spread)
    assert max(spreads) / min(spreads) > 1e4


def test_names_do_not_follow_the_causal_order(tasks):
    systems = [task.simulator.system for task in tasks]
    forward = [cause < name for s in systems for name in s.variables for cause in s.parents(name)]
    assert 0.4 < sum(forward) / len(forward) < 0.6


def test_a_system_depends_on_its_seed_and_index_alone(tasks):
    assert random_system(0, 5) == tasks[5].simulator.system != random_system(1, 5)
