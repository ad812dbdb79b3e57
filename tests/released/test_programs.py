"""The programs in the docs of release 0.1.0 run as they were printed. The files in programs/ never change."""

from pathlib import Path

import numpy as np
import pytest

from cbo_cli.storage.plugin_files import load_plugins
from core.learning import presets
from tests.support.cli import cbo_json
from tests.support.learning import begun, first_batch, hyper_for, learn, same_leaves, small

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(name, then=""):
    """The program's variables."""
    variables = {}
    exec((PROGRAMS / f"{name}.txt").read_text(encoding="utf-8") + then, variables)
    return variables


def test_the_examples_of_study():
    cbo_json("example", "demo")
    assert run("study")["causes"] == {"temperature", "biomass"}


def test_loading_a_log():
    values = np.random.default_rng(0).normal(size=(50, 20))
    np.savetxt("big.csv", values, "%.17g", ",", header=",".join("abcdefghijklmnopqrsY"), comments="")
    log = run("load_log", "log = load_log('big.csv', Flags('Y', 'maximize'))")["log"]
    assert np.array_equal(log.history.values, values)


def test_the_simulator():
    Path("model.py").write_bytes((PROGRAMS / "simulator.txt").read_bytes())
    Path("problem.toml").write_text('target = "response"\ngoal = "maximize"\n[knobs]\ndose = [0, 1]')
    line = "optimize --simulator model.py:run --problem problem.toml --observations 9 --trials 1 --policy ucb"
    (trial,) = cbo_json(*line.split())["trials"]
    assert trial["outcome"]["uptake"] == pytest.approx(2 * trial["set"]["dose"], abs=0.8)


def test_the_new_algorithm():
    listed = b'\nALGORITHMS = {"rloo": ALGORITHM}'
    Path("rloo.py").write_bytes((PROGRAMS / "algorithm.txt").read_bytes() + listed)
    config = presets.configure(small().with_plugins(load_plugins(["rloo.py"])), {"algorithm": "rloo"})
    learner, metrics = learn(config, first_batch(), hyper_for(config, rate=0.01))
    assert np.isfinite([metrics[key] for key in ("loss", "grad_norm", "entropy", "kl")]).all()
    assert not same_leaves(learner.params, begun(config).carry.learner.params)
