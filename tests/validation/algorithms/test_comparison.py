"""`cbo compare-algorithms` and its statistics."""

import math
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from pytest import approx

from cbo_cli.training.config_file import config_to_toml
from core.learning import engine
from core.learning.algorithms import ALGORITHMS
from core.simulation.evaluation import Outcomes
from tests.support.cli import cbo
from tests.support.learning import SMALL, small, small_course, small_units
from tests.support.released import assert_released_keys
from validation.ablation import runs, settings
from validation.algorithms import comparison, diversity_cost
from validation.algorithms.comparison import arms_of


@pytest.fixture(scope="module")
def track():
    return runs.Track(
        SMALL, small_course(), small_units(), small_course().unseen(0, 32), engine.step_in_halves
    )


def test_convergence_and_setback():
    spent, gains = np.array([0, 100, 200, 400]), np.array([0, 1.0, 0.4, 2])
    assert comparison.converged_at(spent, gains) == approx(200 + 200 * (1.8 - 0.4) / (2 - 0.4))
    assert comparison.setback(gains) == approx(0.6)


def test_the_spreads_interval():
    # With two degrees of freedom chi-squared is exponential: its quantile is -2 log(1 - p).
    spread = comparison.spread_interval(np.array([1, 2, 3]))
    assert (spread.estimate, *spread.interval) == approx(
        (1, (-math.log(0.025)) ** -0.5, (-math.log(0.975)) ** -0.5)
    )


def test_every_arm_has_the_same_step():
    arms = arms_of(SMALL, (), everything=True)
    assert len(arms) == len(ALGORITHMS) + 5
    assert set(map(runs.step_size, arms.values())) == {256}


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes", [{"algorithm": name} for name in ALGORITHMS] + [{"groups": "campaigns"}], ids=str
)
def test_each_algorithm_learns(track, changes):
    run = runs.train(small(learning_rate=0.003, **changes), track, 12 * 256)
    assert run.spent.tolist() == [0, 12 * 256]
    assert run.gains[-1] > 0.4


def test_smaller_steps_get_the_same_budget_and_the_whole_schedule(track):
    rates, real = [], engine.step_in_halves
    track = replace(
        track, step=lambda plan, hyper, *rest: rates.append(hyper.learning_rate) or real(plan, hyper, *rest)
    )
    run = runs.train(small(adaptive_groups=True, learning_rate=0.01), track, 20 * 256)
    assert 0 <= run.spent[-1] - 20 * 256 < 256
    assert len(rates) > 25
    assert rates[-1] == approx(0.001, rel=0.1)


def test_a_run_that_diverges_fails_its_check(track):
    run = runs.train(small(learning_rate=1e30), track, 4 * 256, marks=comparison.MARKS)
    assert len(run.gains) == len(run.spent) == 1 + len(comparison.MARKS)
    check = settings.learning_check("grpo", [run._replace(gains=np.array([0, gain])) for gain in (1, 1.01)])
    assert not check.passed
    assert "nan" in check.detail


@pytest.fixture
def compare(tmp_path):
    (tmp_path / "small.toml").write_text(config_to_toml(SMALL))
    usual = ("--config", tmp_path / "small.toml", "--unseen", 32, "--plot", tmp_path / "new" / "plot.png")
    return partial(cbo, "compare-algorithms", *usual)


def test_the_command_compares_and_plots(compare, tmp_path):
    result = compare(
        "--option", "dr_grpo", "--seeds", 5, "--interventions", 2048, "--learning-rate", 0.01, "--json"
    )
    assert result.code == 0, result.stdout
    plain, option = result.json["algorithms"]
    assert (plain["name"], option["name"]) == ("grpo", "grpo+dr_grpo")
    assert plain["interventions"] == option["interventions"] == 2048
    lead = option["scores"]["gain"]["estimate"] - plain["scores"]["gain"]["estimate"]
    assert option["less_grpo"]["gain"]["estimate"] == approx(lead) != 0
    assert 0 < plain["converged_at"]["estimate"] < 2048
    assert_released_keys("compare-algorithms", result.json)
    assert (tmp_path / "new" / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_the_command_fails_an_algorithm_that_does_not_learn(compare):
    result = compare("--algorithm", "dpo", "--seeds", 2, "--interventions", 256, "--learning-rate", 0)
    assert result.code == 1
    assert re.search(r"dpo learns\W+FAIL", result.stdout)
    assert "never" in result.stdout


@pytest.mark.parametrize(
    "flags",
    [
        "--algorithm sarsa",
        "--option magic",
        "--seeds 1",
        "--interventions 255",
        "--plot notes.txt",
        "--variables 4 --system toy",
        "--all --option gdpo",
    ],
)
def test_bad_input_names_its_flag(flags):
    result = cbo("compare-algorithms", *flags.split())
    assert result.code == 2
    assert flags.split()[0] in result.stderr


def test_only_trials_near_the_optimum_keep_one():
    knobs, gains = np.array([[0, 1, 1, 2], [0, 0, 3, 0]]), np.array([[1, 0.9, 1, 0.5], [1, 1, 0, 1]])
    outcomes = Outcomes(np.ones(2), gains[..., None], None, np.eye(5, dtype=bool)[knobs], *[None] * 4)
    assert diversity_cost.optima_kept(outcomes) == (2 + 1) / 2


def test_the_optima_are_equally_good():
    course = diversity_cost.optima_course()
    outcomes = runs.Track(SMALL, course, small_units(), course.unseen(0, 32)).start(SMALL)
    best = [outcomes.gains[:, :, 0][outcomes.sets[:, :, knob]].max() for knob in range(4)]
    assert best == approx([2 * 0.55] * 3 + [0], abs=0.01)


def test_the_overhead_is_the_weighted_updates_share_of_a_step(monkeypatch):
    now, real = [0.0], engine.learn
    costs = {"grpo": 100, "grpo_weighted_add": 102, "grpo_weighted_mul": 110}

    def learn(plan, *rest):
        now[0] += costs[plan.algorithm]
        return real(plan, *rest)

    monkeypatch.setattr(engine, "learn", learn)
    monkeypatch.setattr(diversity_cost, "TIMED", replace(SMALL, passes=1))
    monkeypatch.setattr(diversity_cost, "TIMED_VARIABLES", 5)
    checks = diversity_cost.overhead_checks(lambda: (0, now[0]))
    assert [(check.estimate, check.passed) for check in checks] == [
        (approx(0.02), True),
        (approx(0.1), False),
    ]
