"""The gates as a CI job uses them. `.ci/run` also runs all three at their full size."""

from xml.etree import ElementTree

import pytest

from tests.support.cli import cbo
from tests.support.released import assert_released_keys
from validation.gates import arms, rewards, weightings


@pytest.fixture(autouse=True)
def fewer_replicates(monkeypatch):
    for gate in (rewards, weightings):
        monkeypatch.setattr(gate, "bench_of", lambda config, course, *_: arms.bench_of(config, course, 4))


def failed(result):
    return {check["name"] for check in result.json["checks"] if not check["passed"]}


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--disable", "speed"], "speed"),
        (["--only", "speed"], "speed"),
        (["--only", "parent", "--disable", "structure"], "--only"),
        ([f"--disable={name}" for name in ("optimization", "structure", "parent", "exploration")], "Every"),
        (["--weights", "parent=-1"], "parent"),
        (["--system", "nowhere.toml"], "nowhere.toml"),
    ],
)
def test_bad_settings_are_exit_2(flags, named):
    result = cbo("validate-rewards", *flags)
    assert result.code == 2
    assert named in result.stderr


def test_without_learning_the_sanity_check_fails_and_says_why(tmp_path):
    result = cbo("sanity-check", "--learning-rate", 0, "--steps", 2, "--json", "--junit", tmp_path / "s.xml")
    assert result.code == 1
    assert failed(result) == {"learns_variable", "learns_value", "learns_state"}
    for check in result.json["checks"]:
        assert check["interval"][0] <= check["estimate"] <= check["interval"][1]
        assert check["passed"] or all(word in check["detail"] for word in ("expected", "saw", "Look at"))
    assert len(ElementTree.parse(tmp_path / "s.xml").findall(".//failure")) == 3
    assert_released_keys("sanity-check", result.json)


def test_the_relative_reward_stops_paying_for_the_optimum():
    result = cbo("validate-rewards", "--only", "optimization", "--optimization-reward", "relative", "--json")
    assert result.code == 1
    assert "optimum_stays_best_paid" in failed(result)


def test_a_mix_that_drowns_optimization_stops_paying_for_the_optimum():
    mix = "--weights", "optimization=0.001,structure=0,parent=0,exploration=1"
    result = cbo("validate-rewards", *mix, "--disable", "final", "--steps", 10, "--json")
    assert "mix_pays_for_the_optimum" in failed(result)
    assert "optimum_stays_best_paid" not in failed(result)


def test_the_optimum_checks_go_with_their_component_and_costs_are_reported():
    result = cbo("validate-rewards", "--only", "exploration", "--json")
    assert result.code == 0
    assert not [check for check in result.json["checks"] if "optimum" in check["name"]]
    regret = next(cost for cost in result.json["costs"] if cost["score"] == "regret_during")
    assert regret["disabled"] == ["optimization", "structure", "parent"]
    assert regret["reading"] == "worse"
    assert_released_keys("validate-rewards", result.json)


def test_without_learning_no_weighting_improves(tmp_path, monkeypatch):
    for name in ("_SYSTEMS", "_SYSTEMS_FOR_STRUCTURE"):
        monkeypatch.setattr(weightings, name, 32)
    result = cbo(
        "compare-weights", "--learning-rate", 0, "--steps", 2, "--plot", tmp_path / "p.png", "--json"
    )
    assert result.code == 1
    assert len(failed(result)) == len(result.json["checks"]) == 6
    assert failed(result) >= {f"balanced_improves_structure{on}" for on in ("", "_nonlinear", "_interacting")}
    assert_released_keys("compare-weights", result.json)
    untrained, default, balanced = result.json["settings"]
    assert untrained["scores"] == default["scores"] == balanced["scores"]  # The arms are exactly paired.
    assert sum(default["signal_shares"].values()) == pytest.approx(1, abs=1e-4)
    assert balanced["signal_shares"]["structure"] > default["signal_shares"]["structure"]
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_evaluate_tells_a_trained_run_from_one_that_did_not_learn(tmp_path):
    flags = ["--system", "toy", "--network", "basic", "--steps", 40, "--batch-size", 8, "--trials", 6]
    good, bad = tmp_path / "good", tmp_path / "bad"
    assert cbo("train", "--out", good, *flags, "--learning-rate", 0.003).code == 0
    assert cbo("train", "--out", bad, *flags, "--learning-rate", 0).code == 0
    for rival in (good, bad):
        assert cbo("evaluate", good, "--against", rival, "--campaigns", 64, "--real-campaigns", 0).code == 0
    brief = "--real-campaigns", 2, "--real-trials", 1, "--rule", "ucb:.25"
    result = cbo("evaluate", bad, "--against", good, "--campaigns", 64, *brief, "--json")
    assert result.code == 1
    assert failed(result) >= {"improves_its_objective", "beats_untrained", "no_regression_in_regret_during"}
    assert_released_keys("evaluate", result.json)
    assert [player["name"] for player in result.json["real_loop"]] == [
        "run",
        "other run",
        "ucb:0.25",
        "random",
    ]
    for check in result.json["checks"]:
        assert check["detail"].startswith(
            "Real loop" if check["name"].startswith("real_") else "Training model"
        )
    assert cbo("evaluate", tmp_path / "absent").code == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--campaigns 7", "8 or more"),
        ("--real-campaigns 1", "2 or more"),
        ("--campaigns 0 --real-campaigns 0", "2 or more"),
        ("--rule ucb:1 --real-campaigns 0", "2 or more"),
        ("--rule pretrained", "no rule 'pretrained'"),
    ],
)
def test_evaluate_refuses_what_could_not_be_judged(flags, message):
    result = cbo("evaluate", "pretrained", *flags.split())
    assert result.code == 2 and message in result.stderr
