"""`cbo train --system` with a family, and the use of its policy."""

import pytest

from cbo_cli.training.config_file import Recipe, configure
from tests.support.cli import cbo, cbo_json
from tests.support.runs import FIXTURES

FAMILY = FIXTURES / "family.toml"
STORED = FIXTURES / "family"  # the checkpoint of a short run on that file


def first_trial(policy):
    (trial,) = cbo_json("optimize", "--system", FAMILY, "--trials", 1, "--policy", policy)["trials"]
    return trial["set"]


def test_a_family_chooses_the_loop_and_its_defaults_unless_told_otherwise():
    def recipe(system=FAMILY, **flags):
        return configure(Recipe(), {"system": [str(system)], **flags}, choose_loop=True)

    usual = recipe(weights="structure=2")
    assert (usual.config.loop, usual.config.start, usual.family) == ("served", "pretrained", usual.systems[0])
    assert (usual.config.weights["structure"], usual.config.weights["parent"]) == (2, 0)
    assert not recipe(network="basic").config.start
    assert (recipe(loop="compiled").family, recipe("toy").config.loop) == (None, "compiled")


def test_a_run_on_a_family_beats_its_start_and_is_judged_in_the_real_loop(tmp_path):
    short = "--campaigns 2 --steps 2 --trials 2 --batch-size 8 --group-size 16 --unseen 3 --jobs 1"
    document = cbo_json("train", "--system", FAMILY, "--out", tmp_path / "run", *short.split())
    during = document["evaluation"]["regret_during"]
    assert during["trained"] < 0.5 * during["untrained"]
    assert first_trial(tmp_path / "run") == {"temp": pytest.approx(80, abs=4), "solvent": "THF"}
    assert cbo("evaluate", tmp_path / "run", "--real-campaigns", 0).code == 2


def test_a_stored_policy_keeps_its_family_and_refuses_other_knobs(tmp_path):
    assert first_trial(STORED) == {"temp": pytest.approx(80, abs=4), "solvent": "THF"}
    result = cbo("optimize", "--system", "toy", "--policy", STORED, "--log", tmp_path / "log.csv")
    assert (result.code, "trained on a family" in " ".join(result.stderr.split())) == (2, True)
    assert not (tmp_path / "log.csv").exists()
