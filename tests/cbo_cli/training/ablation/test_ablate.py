"""`cbo ablate`, on the small run that the tests of `cbo train` compile anyway."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx

from cbo_cli.training.ablation import folder as ablation
from cbo_cli.training.ablation.variants import variants_of
from cbo_cli.training.config_file import Recipe
from core.learning import training
from core.learning.config import TrainConfig
from core.policy.trained import TrainedPolicy
from core.systems.builtin import BUILTIN
from tests.support.cli import cbo, cbo_json
from tests.support.runs import SMALL, metrics_of, train_arguments
from validation.ablation.runs import Run
from validation.ablation.settings import every_run_check

LENGTH = ("--steps", 12, "--checkpoint-every", 5, "--held-out", 0)
RATES = "learning-rate=0,0.01"


def ablate(out, *flags, vary=RATES):
    usual = ("--config", SMALL, *LENGTH, "--unseen", 32, "--seeds", 3, "--seed", 7)
    return cbo("ablate", "--vary", vary, *usual, "--out", out, "--json", *flags)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ablation") / "whole"
    return folder, ablate(folder, "--better", "regret_during")


def without_paths(document, folder):
    settings = json.dumps(document["settings"])
    return settings.replace(json.dumps(str(folder))[1:-1], ""), document["checks"]


def test_a_value_that_does_not_learn_fails_and_the_pairs_are_exact(whole):
    folder, result = whole
    assert result.code == 1
    assert [(check["name"], check["passed"]) for check in result.json["checks"]] == [
        ("learning_rate=0 learns", False),
        ("learning_rate=0.01 learns", True),
        ("learning_rate=0.01 is better in regret_during", True),
    ]
    still, moving = result.json["settings"]
    assert (still["value"], moving["value"]) == (0, 0.01)
    assert {tuple(gain["interval"]) for gain in still["gains_over"]["untrained"].values()} == {(0, 0)}
    assert moving["gains_over"]["untrained"] == moving["gains_over"]["learning_rate=0"]
    assert (folder / "ablation.png").read_bytes().startswith(b"\x89PNG")


def test_an_interval_is_students_over_the_training_seeds(whole):
    still, moving = whole[1].json["settings"]
    assert [run["seed"] for run in moving["runs"]] == [7, 8, 9]
    falls = [
        a["regret_during"] - b["regret_during"] for a, b in zip(still["runs"], moving["runs"], strict=True)
    ]
    # With two degrees of freedom, the quantile p of t is (2p - 1) / sqrt(2p (1 - p)).
    half = 0.95 / np.sqrt(2 * 0.975 * 0.025) * np.std(falls, ddof=1) / np.sqrt(3)
    interval = moving["gains_over"]["learning_rate=0"]["regret_during"]["interval"]
    assert interval == approx([np.mean(falls) - half, np.mean(falls) + half])


def test_a_run_is_the_one_that_train_makes(whole, tmp_path):
    alone = cbo_json(*train_arguments(tmp_path / "run", *LENGTH, "--seed", 8, "--learning-rate", 0.01))
    assert metrics_of(whole[0] / "learning_rate=0.01" / "seed-8") == metrics_of(tmp_path / "run")
    run = whole[1].json["settings"][1]["runs"][1]
    assert run["regret_during"] == approx(alone["evaluation"]["regret_during"]["trained"])
    assert run["gain"] == approx(alone["evaluation"]["weighted_reward"]["gain_over_untrained"]["estimate"])


def test_a_resumed_ablation_is_the_unbroken_one_and_repeats_no_checkpointed_step(
    whole, tmp_path, monkeypatch
):
    folder, advance, steps = shutil.copytree(whole[0], tmp_path / "broken"), training.advance, []
    for rate in ("0", "0.01"):
        shutil.rmtree(folder / f"learning_rate={rate}" / "seed-9")

    def counted(config, course, state, step):
        steps.append(state.step)
        if len(steps) == 8:
            raise KeyboardInterrupt
        return advance(config, course, state, step)

    monkeypatch.setattr(training, "advance", counted)
    assert ablate(folder, "--resume").code == 130
    resumed = ablate(folder, "--resume", "--better", "regret_during")
    assert steps == [*range(8), *range(5, 12), *range(12)]
    assert without_paths(resumed.json, folder) == without_paths(whole[1].json, whole[0])


def test_other_unseen_systems_are_judged_afresh(whole, tmp_path):
    folder = shutil.copytree(whole[0], tmp_path / "copy")
    again = ablate(folder, "--resume", "--unseen", 8, "--seeds", 2, "--require-improvement").json
    now, before = (document["settings"][1]["runs"][0] for document in (again, whole[1].json))
    assert now["regret_during"] != before["regret_during"]
    # The first value gains nothing. The second does, but its first update replaces the policy.
    assert [check["passed"] for check in again["checks"] if "every seed" in check["name"]] == [False, False]
    assert any(text.startswith("learning_rate=0.01, seed 7: The KL") for text in again["warnings"])


def test_one_seed_without_a_gain_or_with_an_alarm_fails_the_demand_on_every_seed():
    good = Run(np.arange(2), np.array([0, 1.0]), {}, {}, {})
    others = good, good._replace(gains=np.zeros(2)), good._replace(alarms=["The entropy collapsed."])
    assert [every_run_check("a", [good, other]).passed for other in others] == [True, False, False]


def test_a_folder_with_something_else_is_refused(whole):
    for flags, message in (((), "already exists"), (("--resume", "--entropy", 0.5), "another entropy")):
        result = ablate(whole[0], *flags)
        assert (result.code, message in result.stderr) == (2, True)


@pytest.mark.slow
def test_a_run_that_diverges_fails_its_value_and_the_rest_go_on(tmp_path):
    result = ablate(tmp_path / "out", "--seeds", 2, "--steps", 2, vary="learning_rate=1e30,0")
    assert result.code == 1
    assert "Seed 7: At step" in result.json["checks"][0]["detail"]
    assert len(result.json["settings"]) == 2


@pytest.mark.parametrize(
    ("vary", "read", "expected"),
    [
        ("weights.parent=0,2", lambda config: list(config.weights.values())[1:3], [[3, 0], [3, 2]]),
        ("parent=0, 2", lambda config: config.weights["parent"], [0, 2]),
        ("weights=parent=0,exploration=2", lambda config: config.weights["exploration"] == 2, [False, True]),
        ("learn-weights=off,on", lambda config: config.learn_weights, [False, True]),
        ("algorithm=grpo,ppo", lambda config: config.groups, ["interventions", "campaigns"]),
    ],
)
def test_any_kind_of_setting_varies(vary, read, expected):
    variants = variants_of(vary, {"weights": "structure=3"})[1]
    assert [read(variant.recipe.config) for variant in variants] == expected


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--vary entropy", "two or more values"),
        ("--vary entropy=0.1,", "two or more values"),
        ("--vary entropi=0,1", "Did you mean entropy?"),
        ("--vary entropy=0.1,high", "entropy=high: The value must be a number"),
        ("--vary entropy=0.1,nan", "must be finite"),
        ("--vary entropy=0.1,0.10", "are the same"),
        ("--vary entropy=0,1 --entropy 2", "Drop one"),
        ("--vary entropy=0,1 --vary clip=0.1,0.2", "one setting"),
        ("--vary seed=0,1", "--seeds"),
        ("--vary rollback=on,off", "only protects"),
        ("--vary dpo_beta=0.1,0.2", "does nothing in grpo"),
        ("--vary system=toy,absent.toml", "absent.toml"),
        ("--vary entropy=0,1 --better speed", "regret_during"),
        ("--vary entropy=0,1 --plot plot.txt", ".png"),
        ("--vary entropy=0,1 --resume", "no ablation"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(flags, message, tmp_path):
    result = cbo("ablate", *flags.split(), "--out", tmp_path / "out")
    assert (result.code, message in result.stderr) == (2, True), result.stderr
    assert not (tmp_path / "out").exists()


def test_a_run_on_a_family_is_compared_with_its_start_without_the_family(tmp_path, monkeypatch):
    def play(recipe, policies, count, jobs):
        regrets = [0.25 if policy.family else 1.0 for policy in policies]
        return [[SimpleNamespace(during=each, final=each, brier=0, f1=1)] * count for each in regrets]

    recipe = Recipe(TrainConfig(loop="served"))
    policy = TrainedPolicy("basic", {}, family=BUILTIN["toy"])
    (tmp_path / "metrics.jsonl").touch()
    monkeypatch.setattr(ablation, "load_run", lambda *_: None)
    monkeypatch.setattr(ablation, "load_policy", lambda *_, **__: policy)
    monkeypatch.setattr(ablation, "_first_params", lambda _: {})
    monkeypatch.setattr(ablation, "play_unseen", play)
    run = ablation.Judge(recipe, 2, 1)(recipe, tmp_path, None)
    assert run.scores["regret_during"] == 0.25 and run.gains[-1] == 1.5
