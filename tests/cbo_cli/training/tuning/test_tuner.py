"""`cbo tune`."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from cbo_cli.training.config_file import Recipe, config_to_toml, configure
from core.learning.config import TrainConfig
from core.systems.builtin import BUILTIN
from tests.support.cli import cbo
from tests.support.learning import SMALL, small
from tests.support.paths import ROOT
from validation.ablation import runs
from validation.algorithms import tuning

study = pytest.importorskip("cbo_cli.training.tuning.tuner", reason="the tune extra is not installed")
tuner = pytest.importorskip("cbo_cli.training.tuning.tuner", reason="the tune extra is not installed")

# So slow a start that the search has something to find.
START = replace(SMALL, steps=12, learning_rate=1e-5)


@pytest.fixture
def tune(tmp_path):
    (tmp_path / "start.toml").write_text(config_to_toml(START))
    usual = ("--config", tmp_path / "start.toml", "--variables", 5, "--group-size", 16, "--unseen", 32)
    return lambda out, *flags: cbo("tune", "--out", tmp_path / out, *usual, *flags)


def test_an_interrupted_study_resumes_and_its_winner_is_confirmed(tune, tmp_path, monkeypatch):
    real, seeds = runs.train, []

    def interrupted(config, track, *rest, **options):
        seeds.append(track.config.seed)
        if len(seeds) == 3:
            raise KeyboardInterrupt
        return real(config, track, *rest, **options)

    monkeypatch.setattr(runs, "train", interrupted)
    assert tune("a study?", "--trials", 4).code == 130
    result = tune("a study?", "--trials", 4, "--seeds", 6, "--json")
    document = result.json
    assert (result.code, document["resumed_from"], len(seeds)) == (0, 2, 5 + 2 * 6), document
    assert document["best"] == max(document["trials"], key=lambda trial: trial["gain"])
    assert document["checks"][1]["interval"][0] > 0
    written = configure(Recipe(), {"config": Path(document["config"])}).config
    assert written == replace(START, **document["best"]["settings"])
    assert set(document["best"]["settings"]) == {"learning_rate", "clip", "passes", "group_size", "entropy"}
    assert (tmp_path / "a study?" / "study.db").is_file()

    changed = tune("a study?", "--steps", 13)
    assert (changed.code, "another steps" in changed.stderr) == (2, True)


def searched(folder, count):
    """A search for the top of a known hill, opened afresh."""
    space = study.space_of(tuning.ranges(SMALL), [8, 16])
    with study.opened(folder, space, 0, {}) as search:
        while len(search.trials()) < count:
            settings = search.propose()
            height = -abs(np.log10(settings["learning_rate"]) + 3)
            search.record(settings, None if len(search.trials()) == 1 else height)
        return search.trials()


def test_a_resumed_search_equals_an_unbroken_one(tmp_path):
    searched(tmp_path / "broken", 8)
    trials = searched(tmp_path / "broken", 16)
    assert trials == searched(tmp_path / "whole", 16)
    assert trials[1].gain is None
    assert max(trial.gain for trial in trials[2:]) > -0.2


@pytest.mark.parametrize("name", ["my study", "100%", "a%20b", "why?", "run #2", "étude"])
def test_any_name_of_a_folder_holds_its_study(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    first = searched(Path(name), 1)
    assert searched(tmp_path / name, 1) == first
    assert [path.relative_to(tmp_path) for path in tmp_path.rglob("*") if path.is_file()] == [
        Path(name, "study.db")
    ]
    with closing(sqlite3.connect(tmp_path / name / "study.db")) as database:
        assert database.execute("select count(*) from trials").fetchone() == (1,)


def test_a_study_of_version_1_resumes(tmp_path):
    with closing(sqlite3.connect(tmp_path / "study.db")) as database:
        database.executescript((ROOT / "tests" / "fixtures" / "study-v1.sql").read_text())
    trials = searched(tmp_path, 3)
    assert [trial.gain is None for trial in trials] == [False, True, False]


@pytest.mark.parametrize(("name", "message"), [("config.toml", "holds other files"), ("study.db", "damaged")])
def test_a_folder_that_is_no_study_is_left_alone(tune, tmp_path, name, message):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / name).write_text("precious " * 100)
    result = tune("mine")
    assert (result.code, message in result.stderr) == (2, True)
    assert [path.read_text() for path in (tmp_path / "mine").iterdir()] == ["precious " * 100]


def test_an_impossible_group_size_is_refused(tune, tmp_path):
    assert tune("out", "--group-size", 1).code == 2
    assert not (tmp_path / "out").exists()


def test_every_group_size_gets_the_same_interventions():
    usual = TrainConfig()
    sizes = tuning.group_sizes(usual, ())
    assert sizes == [32, 64, 128]
    assert {runs.step_size(tuning.candidate(usual, {"group_size": size})) for size in sizes} == {2048}
    assert tuning.group_sizes(small(algorithm="grpo_population", group_size=4), ()) == [4, 8]


def test_a_setting_that_the_algorithm_ignores_is_not_searched():
    assert "clip" not in tuning.ranges(small(algorithm="dpo"))


@pytest.mark.parametrize(
    ("gains", "verdicts", "cautions"),
    [
        ([2, 2.1, 1.9], [True, True], 0),
        ([0.9, 1, 1.1], [True, True], 1),
        ([0.5, 0.51, 0.49], [True, False], 1),
        ([-1, 0, 1], [False, True], 1),
    ],
)
def test_the_confirmation(gains, verdicts, cautions):
    winner, start = (
        [SimpleNamespace(gains=[0, gain], fault=None) for gain in own] for own in (gains, [1, 1, 1])
    )
    report = tuning.confirm(winner, start)
    assert ([check.passed for check in report.checks], len(report.warnings)) == (verdicts, cautions)


def test_the_written_config_carries_its_systems(tmp_path):
    recipe = Recipe(SMALL, (BUILTIN["psa"],))
    assert configure(Recipe(), {"config": tuner.Tuner(recipe, None, 2).write(SMALL, tmp_path)}) == recipe
