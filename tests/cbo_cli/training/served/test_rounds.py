"""`cbo train --loop served`."""

import json
import shutil
from unittest import mock

import numpy as np
import pytest

from cbo_cli.storage.checkpoint_file import read_checkpoint
from cbo_cli.training.served import collector
from core.errors import InputError
from tests.support.cli import cbo, cbo_json
from tests.support.paths import ROOT
from tests.support.runs import FIXTURES, contents, free_port, launched, metrics_of

RECIPE = FIXTURES / "served.toml"
STORED = ROOT / "tests" / "released" / "stored" / "cc07aa6" / "served"


def arguments(out, *flags):
    return [str(part) for part in ("train", "--config", RECIPE, "--unseen", 2, "--out", out, *flags)]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """An unbroken run in this process: its folder and its JSON."""
    folder = tmp_path_factory.mktemp("served") / "run"
    return folder, cbo_json(*arguments(folder, "--jobs", 1))


def stopped(folder, number):
    """A run that Ctrl-C ended as the campaign `number` began."""
    states_of = collector.states_of

    def interrupted(recipe, policy, at):
        if at == number:
            raise KeyboardInterrupt
        return states_of(recipe, policy, at)

    with mock.patch.object(collector, "states_of", interrupted):
        assert cbo(*arguments(folder, "--jobs", 1)).code == 130
    return folder


def test_it_learns_from_real_campaigns_and_says_how_far_the_models_agree(whole):
    folder, document = whole
    rows = metrics_of(folder)
    assert [(row["stage"], row["states"]) for row in rows[::15]] == [(1, 6), (2, 12)]
    rewards = [row["reward_optimization"] for row in rows]
    assert np.mean(rewards[-5:]) > np.mean(rewards[:2]) + 0.3
    assert document["agreement"]["mean"]["estimate"] > 0.7, "both models know a linear system"
    assert not (folder / collector.STATES_FOLDER).exists()
    assert cbo_json("optimize", "--system", "toy", "--trials", 1, "--policy", folder)


def test_a_resumed_run_is_the_unbroken_one_and_plays_nothing_twice(whole, tmp_path):
    folder = stopped(tmp_path / "run", 3)
    with mock.patch.object(collector, "states_of", wraps=collector.states_of) as played:
        cbo_json(*arguments(folder, "--resume", "--jobs", 1))
    assert [call.args[2] for call in played.call_args_list] == [3]
    assert contents(folder) == contents(whole[0])


def test_two_processes_and_their_workers_give_the_run_that_one_does(whole, tmp_path):
    place = ("--coordinator", f"127.0.0.1:{free_port()}", "--num-processes", 2)
    jobs = [
        (arguments(tmp_path / name, *place, "--process-id", index, "--jobs", 2 - index), {})
        for index, name in enumerate(("run", "unused"))
    ]
    with launched(*jobs) as processes:
        outputs = [process.communicate(timeout=600) for process in processes]
    assert [process.returncode for process in processes] == [0, 0], outputs
    assert json.loads(outputs[1][0])["process_id"] == 1
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    for name in ("metrics.jsonl", "checkpoint.safetensors", "summary.json"):
        assert (tmp_path / "run" / name).read_bytes() == (whole[0] / name).read_bytes(), name


def test_a_run_goes_on_from_another(whole, tmp_path):
    with mock.patch.object(collector, "states_of", side_effect=KeyboardInterrupt):
        cbo(*arguments(tmp_path / "run", "--start", whole[0], "--jobs", 1))
    before, after = (read_checkpoint(folder).arrays for folder in (whole[0], tmp_path / "run"))
    names = [name for name in before if name.startswith("carry/learner/params/")]
    assert names
    assert all(np.array_equal(before[name], after[name]) for name in names)


def test_a_stored_run_is_finished_from_its_states(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "run")
    assert cbo_json("train", "--out", folder, "--resume", "--unseen", 2, "--jobs", 1)["resumed_from"] == 15
    assert metrics_of(folder)[-1]["states"] == 12


def test_damaged_or_missing_states_are_named(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "run")
    path = collector.path_of(folder, 0)
    with pytest.raises(InputError, match="truncated or damaged"):
        collector.decode(path.read_bytes()[:-40], path)
    path.unlink()
    result = cbo("train", "--out", folder, "--resume")
    assert (result.code, "000000.states is missing" in "".join(result.stderr.splitlines())) == (2, True)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (("train", "--rounds", 3), "compiled loop takes no other"),
        (("train", "--jobs", 2), "--jobs does nothing"),
        (("train", "--loop", "served", "--algorithm", "ppo"), "served loop takes no other"),
        (("train", "--loop", "served", "--start", FIXTURES / "v1"), "earlier edition"),
        (("train", "--loop", "served", "--start", STORED), "--network basic"),
        (("sanity-check", "--config", RECIPE), "Only `cbo train`"),
    ],
)
def test_settings_that_the_loop_would_ignore_are_refused(command, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cbo(*command)
    assert (result.code, words in " ".join(result.stderr.split())) == (2, True), result.stderr
    assert not list(tmp_path.rglob("*.toml"))
