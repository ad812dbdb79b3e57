"""What the releases wrote still opens. The files in stored/ never change.

Commit e6165b6 wrote those at the top. Its runs were made from tests/fixtures/runs/small.toml and stopped
early, and `attention` is the policy that it shipped. The logs are the example's with two suggestions
appended, and one from `cbo optimize`. A finished run, and problem and system files with every key, are in
tests/fixtures.

Commit cc07aa6 wrote those in stored/cc07aa6/. `finished` is small.toml with `--steps 3`. `interrupted` is the
same with `--steps 6 --final-weight 0.5`, stopped after step 4, and unbroken-metrics.jsonl is what that
command gave when left alone. `served` is served.toml, stopped as its last campaign began; the tests of the
served loop resume it.
"""

import csv
import json
import sqlite3
import tomllib
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from cbo_cli import Study
from cbo_cli.benchmarks.regret.cache import Cache, Job
from cbo_cli.benchmarks.regret.methods import Entrant
from cbo_cli.benchmarks.regret.task_files import Selection
from cbo_cli.problems.problem_file import read_problem
from cbo_cli.storage.checkpoint_file import read_checkpoint
from cbo_cli.storage.stored_policies import load_policy
from cbo_cli.training.classifier.llm import AnswerCache
from cbo_cli.training.config_file import Recipe, config_to_toml, configure
from cbo_cli.training.directory import RunDirectory
from cbo_cli.training.trainer import restore, snapshot
from core.simulation import SIMULATOR_VERSION
from tests.released.interface import USES
from tests.support.cli import cbo_json
from tests.support.released import assert_released_keys
from tests.support.runs import metrics_of
from validation.verdicts import Check, Report

pytestmark = pytest.mark.usefixtures("stored")


def test_an_interrupted_run_finishes():
    before = metrics_of(Path("interrupted"))
    document = cbo_json(*USES["train"].split())
    after = metrics_of(Path("interrupted"))
    assert (document["resumed_from"], len(after), after[:3]) == (3, 6, before)
    assert after[-1].keys() >= before[-1].keys()
    assert_released_keys("train", document)
    assert any("campaigns start again" in warning for warning in document["warnings"])
    header = read_checkpoint(Path("interrupted")).header
    assert (header.step, header.input_format, header.simulator_version) == (6, 1, SIMULATOR_VERSION)


@pytest.mark.parametrize(("run", "steps"), [("finished", 3), ("interrupted", 6)])
def test_a_run_of_cc07aa6_resumes(run, steps):
    folder = Path("cc07aa6", run)
    before = metrics_of(folder)[:3]
    document = cbo_json("train", "--out", folder, "--resume", "--unseen", 32)
    assert (document["resumed_from"], document["steps"], metrics_of(folder)[:3]) == (3, steps, before)


@pytest.mark.skipif(SIMULATOR_VERSION != 2, reason="the stored campaigns are of another simulator")
def test_a_run_of_the_same_simulator_ends_as_it_would_have():
    folder = Path("cc07aa6", "interrupted")
    document = cbo_json("train", "--out", folder, "--resume", "--unseen", 32)
    unbroken = Path("cc07aa6", "unbroken-metrics.jsonl").read_text(encoding="utf-8").splitlines()
    assert metrics_of(folder)[3] == pytest.approx(json.loads(unbroken[3]), rel=1e-2, abs=1e-3)
    assert not any("campaigns start again" in warning for warning in document["warnings"])


@pytest.mark.parametrize("run", ["interrupted", "ppo", "population", "steered", "cc07aa6/interrupted"])
def test_all_but_the_half_played_campaigns_is_restored(run):
    checkpoint = read_checkpoint(Path(run))
    recipe = RunDirectory(Path(run)).recipe(checkpoint)
    restored = snapshot(recipe, restore(recipe, recipe.course(), checkpoint)).arrays
    for name, array in load_file(f"{run}/checkpoint.safetensors").items():
        if not name.startswith("carry/running/"):
            assert np.array_equal(restored[name], array, equal_nan=True), name


@pytest.mark.parametrize("run", ["ppo", "population"])
def test_an_algorithms_own_state_goes_on_learning(run):
    document = cbo_json("train", "--out", run, "--resume", "--unseen", 32)
    assert document["resumed_from"] < document["steps"] == len(metrics_of(Path(run)))


def test_an_attention_policy_suggests():
    weights = load_file("attention/checkpoint.safetensors")["carry/learner/params/head/w"]
    assert np.array_equal(load_policy("attention").params["head"]["w"], weights)
    assert Study("appended.csv", "drafted.toml", policy="attention").ask()[0].setting


@pytest.mark.parametrize("folder", ["attention", "tuning", "ppo", "population", "steered", "cc07aa6/served"])
def test_a_config_keeps_every_setting(folder):
    path = Path(folder, "config.toml")
    recipe = configure(Recipe(), {"config": path})
    written = tomllib.loads(path.read_text(encoding="utf-8"))
    read = tomllib.loads(config_to_toml(recipe.config, recipe.safeguards))
    assert len(written.pop("system", ())) == len(recipe.systems)
    assert {key: read[key] for key in written} == written


def test_a_drafted_problem():
    problem = read_problem("drafted.toml")
    assert (problem.target, problem.knob_names) == ("titre", ("temperature", "feed", "stirring"))


@pytest.mark.parametrize("log", ["appended.csv", "appended.xlsx"])
def test_a_log_that_was_appended_to(log):
    with Path("appended.csv").open(encoding="utf-8", newline="") as stream:
        *measured, first, second = csv.DictReader(stream)
    history = Study(log, "drafted.toml", policy="greedy").history
    assert history.values.tolist() == [[float(row[name]) for name in history.names] for row in measured]
    assert [dict(setting) for setting in history.pending] == [
        {name: float(row[name]) for name in row["intervention"].split("|")} for row in (first, second)
    ]
    flags = "--problem", "drafted.toml", "--policy", "greedy", "--append"
    cbo_json("suggest", log, *flags)
    assert Study(log, "drafted.toml", policy="greedy").rows.pending == 3


def test_a_campaign_carries_on_from_its_log():
    before = Path("optimized.csv").read_bytes()
    line = "optimize --system toy --observations 12 --trials 3 --log optimized.csv --policy greedy"
    assert len(cbo_json(*line.split())["trials"]) == 3
    assert Path("optimized.csv").read_bytes().removeprefix(before).count(b"\n") == 1


def test_a_tuning_study_resumes_under_its_own_command(monkeypatch):
    tuner = pytest.importorskip("cbo_cli.training.tuning.tuner", reason="the tune extra is not installed")
    confirmed = Report((Check("learns", True, 1.0, (0.5, 1.5), "Confirming would train."),))
    monkeypatch.setattr(tuner.Tuner, "confirm", lambda *arguments: confirmed)
    with closing(sqlite3.connect("tuning/study.db")) as database:
        gains = [gain for (gain,) in database.execute("SELECT value FROM trial_values ORDER BY trial_id")]
    document = cbo_json(*USES["tune"].split())
    assert (document["resumed_from"], [trial["gain"] for trial in document["trials"]]) == (2, gains)
    assert_released_keys("tune", document)


def test_a_peers_cached_campaign_is_found():
    (task,) = Selection(("standard",), 1, 0, None, (), None).tasks()
    (path,) = Path("regret").rglob("tpe-*.json")
    run = Cache(Path("regret")).load(Job(task, Entrant("tpe", None, "5.1.0"), 0))
    assert run.final.value == json.loads(path.read_bytes())["final"]["value"]


def test_a_cached_classification_is_found():
    cache = AnswerCache(Path("classifier"), ("url", "model"), pytest.fail)
    assert cache.load([["x0=+0.5", "x0=+0.6", "x1=-0.2"]]) == [[0, 0, 1]]
