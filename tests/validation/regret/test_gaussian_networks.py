import itertools
import time

import pytest
from scipy import stats

from cbo_cli.benchmarks.regret.task_files import Selection, read_network
from core.systems.system import sample
from tests.support.regret import write_network
from validation.regret.campaign import run_campaign
from validation.regret.gaussian_networks import RegressionBaseline, _regress, network_task, parents_by_testing


@pytest.fixture
def network(tmp_path):
    return read_network(write_network(tmp_path / "net.json"))


def test_knobs_reach_two_and_a_half_deviations(network):
    simulator = network_task("net", network, "y").simulator
    columns = sample(simulator.system, {}, 0, 40_000)
    assert len(simulator.problem.knobs) == 6 and simulator.problem.set_size == 3
    for knob in simulator.problem.knobs:
        scores = [
            (edge - columns[knob.name].mean()) / columns[knob.name].std() for edge in (knob.low, knob.high)
        ]
        assert scores == pytest.approx([-2.5, 2.5], abs=0.05)


@pytest.mark.parametrize("target", ["y", "c", "child"])
def test_the_optimum_is_the_best_of_all_corners(network, target):
    simulator = network_task("net", network, target).simulator
    corners = (
        dict(corner)
        for size in (1, 2, 3)
        for knobs in itertools.combinations(simulator.problem.knobs, size)
        for corner in itertools.product(*([(knob.name, knob.low), (knob.name, knob.high)] for knob in knobs))
    )
    assert simulator.span()[1] == pytest.approx(max(map(simulator.value, corners)), abs=1e-3)


def test_regression_matches_scipy(network):
    history = network_task("net", network, "y").simulator.observe(50, (0,))
    line = stats.linregress(*(history.values[:, history.names.index(name)] for name in ("b", "y")))
    (slope,), (score,) = _regress(history, "y", ("b",))
    assert (slope, score) == pytest.approx((line.slope, line.slope / line.stderr))


def test_regression_ignores_its_trials_and_takes_an_effect_for_a_cause(network):
    run = run_campaign(network_task("net", network, "y"), RegressionBaseline, 0, time.process_time)
    assert {step.setting for step in run.trials} == {run.final.setting}
    assert len(run.final.setting) == 3 and "child" in run.final.setting and run.parents["child"] == 1


def test_testing_the_true_parents_misses_only_the_faint_one(network):
    assert parents_by_testing(network_task("net", network, "y"), 0) == {"2": 1, "b": 1, "c": 1, "faint": 0}


def test_the_published_files_give_the_whole_protocol(shared_data):
    paths = {
        "networks": shared_data / "networks",
        "arylation": shared_data / "lab_logs/edbo_direct_arylation.csv",
    }
    *networks, screen = Selection(("networks", "arylation"), **paths).tasks()
    assert len(networks) == 12
    assert {len(task.simulator.system.variables) for task in networks} == {44, 46, 64, 107}
    assert max(len(task.simulator.parents) for task in networks) == 11
    assert len(screen.simulator.results) == 1728 and screen.simulator.span()[1] == 100
