import time
from dataclasses import replace

import pytest

from cbo_cli.benchmarks.regret.methods import entrant
from cbo_cli.benchmarks.regret.task_files import read_screen
from tests.support.regret import bowl_task, screen_lines
from validation.regret.campaign import run_campaign
from validation.regret.suites import ARYLATION, screen_task


def play(task, name):
    pytest.importorskip("optuna" if name == "tpe" else "botorch", reason="needs the `peers` extra")
    peer = entrant(name)
    return run_campaign(task, peer.method, 0, time.process_time, informed=peer.informed)


@pytest.mark.parametrize(("goal", "max_set_size"), [("minimize", None), ("maximize", 1)])
def test_botorch_finds_the_bowl_from_the_observations(goal, max_set_size):
    run = play(bowl_task(trials=2, goal=goal, max_set_size=max_set_size), "botorch")
    assert run.final.setting["X"] == pytest.approx(101, abs=0.15)
    assert -0.3 < run.final.interval[0] < run.final.interval[1] < 0.3


def test_botorch_told_the_ancestors_leaves_an_idle_knob_alone():
    run = play(bowl_task(trials=1), "botorch-ancestors")
    assert dict(run.final.setting) == {"X": pytest.approx(101, abs=0.15)} and set(run.trials[0].setting) == {
        "X"
    }


def test_botorch_without_observations_is_unmoved_by_them_and_repeats_exactly():
    few, many = (play(bowl_task(observations=count, trials=3), "botorch-no-obs") for count in (1, 40))
    assert [step.setting for step in few.trials] == [step.setting for step in many.trials]
    assert few.final.value == pytest.approx(many.final.value, abs=1e-4)


@pytest.mark.parametrize("goal", ["minimize", "maximize"])
def test_tpe_starts_from_the_observations(goal):
    # Drawn uniformly, as TPE's first ten trials are without them, the mean of (X - 101)^2 is 4.
    run = play(bowl_task(observations=100, trials=8, goal=goal), "tpe")
    assert sum(abs(step.value) for step in run.trials) / 8 < 1
    assert abs(run.final.value) < 0.2


def test_tpe_keeps_to_the_set_size():
    run = play(bowl_task(trials=12, max_set_size=1), "tpe")
    assert {tuple(step.setting) for step in run.trials} == {("X",), ("W",)}


@pytest.mark.parametrize(("name", "least"), [("botorch", 91), ("tpe", 80)])
def test_peers_climb_a_screen_without_repeating_a_row(tmp_path, name, least):
    path = tmp_path / "screen.csv"
    path.write_text("\n".join(screen_lines()))
    run = play(replace(screen_task(read_screen(path)), suite=replace(ARYLATION, trials=14)), name)
    assert len({step.setting for step in run.trials}) == 14
    assert max(step.value for step in run.trials) >= least
