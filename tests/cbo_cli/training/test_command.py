"""`cbo train` as a user meets it."""

import io
import json
import tomllib
from importlib.metadata import version

import pytest
from matplotlib.image import imread

from cbo_cli.training.directory import load_run
from cbo_cli.training.summary import binned, curve_png, summary_warnings
from core.rewards.weights import Weights
from tests.support.cli import cbo, cbo_json
from tests.support.runs import STEPS, contents, metrics_of, small_recipe, train_arguments
from validation.improvement import Comparison, Improvement
from validation.scores import BRIER, FINAL_REGRET, REGRET
from validation.statistics import Mean


def test_a_run_holds_its_settings_metrics_and_curve(unbroken):
    folder, document = unbroken
    rows = metrics_of(folder)
    assert [row["step"] for row in rows] == list(range(1, STEPS + 1))
    wanted = {"reward", "loss", "entropy", "kl", "grad_norm", "stage", *(f"reward_{c}" for c in Weights())}
    assert all(row[key] is not None for row in rows for key in wanted)
    assert tomllib.loads((folder / "config.toml").read_text())["clip"] == 0.2
    environment = json.loads((folder / "environment.json").read_text())
    assert (environment["seed"], environment["versions"]["jax"]) == (0, version("jax"))
    assert imread(folder / "learning_curve.png").std() > 0
    assert json.loads((folder / "summary.json").read_text())["evaluation"] == document["evaluation"]
    assert document["resumed_from"] is None
    assert [path.name for path in folder.parent.iterdir()] == ["run"]


def test_training_halves_the_regret_of_random(unbroken):
    regret = unbroken[1]["evaluation"]["regret_during"]
    # Y = 2 A + noise has sd sqrt(5), A = -2 gains 4, and a random setting gains nothing on average.
    assert regret["random"] == pytest.approx(4 / 5**0.5, abs=0.3)
    assert regret["trained"] < regret["random"] / 2
    assert regret["gain_over_random"]["estimate"] == pytest.approx(regret["random"] - regret["trained"])
    assert regret["gain_over_untrained"]["interval"][0] > 0
    assert unbroken[1]["warnings"] == []


def test_a_run_stands_alone(unbroken):
    run = load_run(unbroken[0])
    assert (run.recipe, run.step) == (small_recipe(), STEPS)
    assert tomllib.loads((unbroken[0] / "config.toml").read_text())["system"] == ["system-1.toml"]


def test_a_rate_of_zero_warns_and_fails_only_when_improvement_is_required(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = train_arguments("", "--steps", 2, "--learning-rate", 0)
    del arguments[5:7]  # No --out.
    document = cbo_json(*arguments)
    assert not document["improved"]
    assert "no better than the untrained" in document["warnings"][0]
    (folder,) = (tmp_path / "runs").iterdir()
    result = cbo("train", "--out", folder, "--resume", "--unseen", 32, "--require-improvement")
    assert result.code == 1
    assert all(text in result.stdout for text in ("Regret during", "Parent Brier", "Untrained", "Random"))


@pytest.mark.parametrize(
    ("regret", "brier", "untrained", "weights", "named"),
    [
        (0.2, 0.2, 0.5, Weights(), []),
        (0.2, 0.05, 0.5, Weights(), ["Parent Brier"]),
        (-0.05, 0.2, 0.5, Weights(), ["Regret during"]),
        (0.2, 0.05, 0.5, Weights(structure=0), []),
        (0, 0, 0.001, Weights(), []),
    ],
)
def test_an_objective_that_was_paid_for_and_not_learned_is_named(regret, brier, untrained, weights, named):
    def row(score, gain):
        mean = Mean(gain, (gain - 0.1, gain + 0.1), 32)
        return Comparison(score, untrained - gain, untrained, untrained, mean, mean)

    result = Improvement(row(REGRET, 1), (row(REGRET, regret), row(FINAL_REGRET, 0), row(BRIER, brier)))
    warnings = summary_warnings(result, weights, "the untrained one")
    assert [warning.partition(" did not")[0] for warning in warnings] == named
    assert result.improved


def test_a_run_is_never_overwritten(unbroken):
    before = contents(unbroken[0])
    result = cbo(*train_arguments(unbroken[0]))
    assert result.code == 2
    assert "--resume" in result.stderr
    assert contents(unbroken[0]) == before


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--group-size 1", "--group-size"),
        ("--steps 0", "--steps"),
        ("--steps many", "--steps"),
        ("--seed -1", "--seed"),
        ("--learning-rate nan", "--learning-rate"),
        ("--learning-rate -1", "--learning-rate"),
        ("--checkpoint-every 0", "--checkpoint-every"),
        ("--network lstm", "--network"),
        ("--algorithm sgd", "--algorithm"),
        ("--weights speed=1", "--weights"),
        ("--weights optimization=0,structure=0,parent=0,exploration=0", "disabled"),
        ("--system nowhere", "nowhere"),
        ("--system cycle.toml", "cycle"),
        ("--system flat.toml", "barely varies"),
        ("--config nowhere.toml", "nowhere.toml"),
        ("--resume", "no run to resume"),
        ("--variable-shards 7", "--variable-shards"),
        ("--num-processes 2", "--coordinator"),
        ("--coordinator 127.0.0.1 --num-processes 2 --process-id 0", "HOST:PORT"),
        ("--coordinator 127.0.0.1:7700 --num-processes 2 --process-id 2", "--process-id"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(flags, named, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    head = 'target = "Y"\ngoal = "minimize"\n[knobs]\nX = [0, 1]\n[equations]\n'
    (tmp_path / "cycle.toml").write_text(f'{head}X = "Y"\nY = "X"')
    (tmp_path / "flat.toml").write_text(f'{head}X = "1"\nY = "X"')
    result = cbo(*train_arguments("runs/new", *flags.split()))
    assert result.code == 2
    assert named in result.stderr
    assert not (tmp_path / "runs").exists()


def test_the_curve_averages_neighbours_but_never_across_stages(unbroken):
    first = metrics_of(unbroken[0])[0]
    rows = [first | {"step": n, "stage": 1 + (n > 15), "reward": n, "kl": None} for n in range(1, 1501)]
    series = binned(rows, 1500)
    assert series["reward"][:4].tolist() == [5.5, 13, 18, 25.5]
    assert len(series["step"]) == 151
    assert imread(io.BytesIO(curve_png(rows, 1500, ["easy", "hard"]))).std() > 0
