import json
import sys
from collections import Counter
from dataclasses import replace
from functools import partial
from xml.etree import ElementTree

import pytest
from matplotlib.image import imread

from cbo_cli.benchmarks.regret import methods
from cbo_cli.benchmarks.regret.methods import lineup
from cbo_cli.benchmarks.regret.runner import plan
from tests.support.cli import cbo, cbo_json
from tests.support.regret import NETWORK, Scripted, bowl_task, screen_lines, write_network
from validation.regret import suites


@pytest.fixture
def command(tmp_path):
    return "benchmark", "regret", "--cache", tmp_path / "cache"


@pytest.fixture
def on_network(command, tmp_path):
    path = write_network(tmp_path / "net.json")
    return *command, "--suite", "networks", "--networks", path, "--target", "net=y", "--method", "regression"


def test_a_longer_run_resumes_and_processes_change_nothing(on_network, tmp_path):
    assert cbo_json(*on_network, "--seeds", 1)["campaigns"] == {"run": 1, "cached": 0}
    resumed = cbo_json(*on_network, "--jobs", 2)
    assert resumed["campaigns"] == {"run": 2, "cached": 1}
    assert not resumed["complete"] and not resumed["checks"] and len(resumed["warnings"]) == 7
    assert imread(resumed["plot"]).std() > 0
    fresh = cbo_json(*on_network, "--cache", tmp_path / "other")
    assert fresh["results"][0]["scores"]["final"] == resumed["results"][0]["scores"]["final"]


@pytest.mark.parametrize(("setting", "code"), [({"Z": -3.2}, 0), ({"Z": 0.0}, 1)])
def test_the_exit_code_follows_the_check(command, tmp_path, monkeypatch, setting, code):
    # Toy is best at Z = -3.2, and near its worst at Z = 0.
    def stand_in(name, **options):
        return methods.Entrant(name, Scripted(setting if name == "pretrained" else {"Z": -2.6}), "scripted")

    monkeypatch.setattr(methods, "entrant", stand_in)
    named = (f"--method={name}" for name in ("pretrained", *suites.PEERS))
    flags = "--suite", "standard", "--systems", 1, *named, "--junit", tmp_path / "out.xml"
    result = cbo(*command, *flags)
    assert result.code == code and ("FAIL" if code else "PASS") in result.stdout
    assert "Not judged: standard: value on psa (not run)" in result.stderr
    suite = ElementTree.parse(tmp_path / "out.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), suite.get("skipped")) == ("9", str(code), "8")


def test_the_shipped_policy_passes_and_one_that_picks_at_random_fails(command):
    flags = *command, "--suite", "random", "--systems", 6, "--method", "pretrained"
    assert cbo_json(*flags)["checks"]
    planted = cbo(*flags, "--policy", "random", "--json")
    failed = [check["name"] for check in json.loads(planted.stdout)["checks"] if not check["passed"]]
    assert planted.code == 1 and "random: during" in failed


def test_the_hidden_suite_also_scores_the_trials_alone_and_caches_both(command, monkeypatch):
    monkeypatch.setattr(suites, "HIDDEN", replace(suites.HIDDEN, trials=4))
    flags = *command, "--suite", "hidden", "--systems", 1
    first, again = cbo_json(*flags), cbo_json(*flags, "--method", "trials-only")
    assert again["campaigns"] == {"run": 0, "cached": 1} and again["results"] == first["results"]
    ours, alone = first["results"][:2]
    assert (ours["method"], alone["method"]) == ("pretrained", "trials-only")
    assert {"sure_and_wrong", "parent_brier", "end_coverage"} <= set(alone["scores"])
    assert alone["behind"]["during"]["estimate"] == 0
    assert alone["scores"]["parent_brier"] != ours["scores"]["parent_brier"]


def test_the_shipped_policy_runs_a_campaign(command, monkeypatch):
    monkeypatch.setattr(suites, "RANDOM", replace(suites.RANDOM, trials=2))
    flags = "--suite", "random", "--systems", 1, "--seeds", 1, "--method", "pretrained", "--method", "random"
    ours, chance, *_ = cbo_json(*command, *flags, "--generator-seed", 0)["results"]
    assert ours["scores"]["during"]["estimate"] < chance["scores"]["during"]["estimate"]
    assert {"parent_f1", "final_coverage", "trial_coverage"} <= set(ours["scores"])


def test_a_varied_prior_is_paired_with_the_usual_one(command, monkeypatch):
    monkeypatch.setattr(suites, "RANDOM", replace(suites.RANDOM, trials=1))
    flags = "--suite", "random", "--systems", 1, "--generator-seed", 0, "--policy", "ucb:1"
    run = partial(cbo_json, *command, *flags, "--method", "pretrained", "--method", "ucb:1.0", "--vary")
    same, other = run("decision.knob_penalty=0.008"), run("decision.knob_penalty=100")
    assert other["campaigns"] == {"run": 1, "cached": 2}
    assert [row["method"] for row in same["results"][:3]] == ["pretrained", "varied", "ucb:1"]
    assert [row["behind"]["total"]["estimate"] for row in same["results"][1:3]] == [0, 0]
    assert other["results"][1]["behind"]["total"]["estimate"] > 0.1
    assert other["together"][-1]["method"] == "varied"


def test_the_peers_play_the_first_systems_unless_told_otherwise():
    tasks = [replace(bowl_task(), suite=suites.RANDOM)] * 40
    for everywhere, count in ((False, suites.RANDOM.peer_systems), (True, 40)):
        names = lineup(["tpe", "greedy"], "balanced", varies=False, peers_everywhere=everywhere)
        assert Counter(job.entrant for job in plan(tasks, names, str, 0, 1)) == {"greedy": 40, "tpe": count}


@pytest.mark.parametrize(("peer", "library"), [("botorch", "torch"), ("tpe", "optuna")])
def test_a_missing_peer_names_the_extra(command, monkeypatch, peer, library):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"cbo_cli.benchmarks.peers.{peer}_peer", raising=False)
    result = cbo(*command, "--suite", "standard", "--method", peer)
    assert result.code == 2 and "`peers` extra" in result.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--suite", "toy"), "--suite toy is unknown"),
        (("--method", "smac"), "--method smac is unknown"),
        (("--method", "ucb:x"), "as in ucb:0.5"),
        (("--method", "pretrained:explore", "--aim", "exploit"), "Leave out --aim"),
        (("--method", "varied"), "--vary"),
        (("--vary", "mechanism.tuning_row=3"), "Did you mean mechanism.tuning_rows?"),
        (("--vary", "mechanism.length_scales=3"), "mechanism.length_scales=2.0,1.0,0.5"),
        (("--vary", "mechanism.intercept_variance=NaN"), "mechanism.intercept_variance=4.0"),
        (("--suite", "networks"), "--networks"),
        (("--suite", "arylation"), "--arylation"),
        (("--target", "net=y"), "--networks"),
        (("--suite", "standard", "--method", "regression"), "None of the chosen methods"),
        (("--suite", "standard", "--plot", "log.csv"), ".png"),
        (("--seeds", "0"), "--seeds"),
    ],
)
def test_bad_flags(command, flags, message):
    result = cbo(*command, *flags)
    assert result.code == 2 and message in result.stderr


@pytest.mark.parametrize(
    ("nodes", "flags", "message"),
    [
        (NETWORK, (), "--target net=NAME"),
        (NETWORK, ("--target", "other=y"), "one of net"),
        (NETWORK, ("--target", "net=faint"), "'faint' is not a variable with parents"),
        (dict(reversed(NETWORK.items())), ("--target", "net=y"), "list 'y' before its child 'child'"),
        ({"y": {"intercept": 0, "parents": {}}}, ("--target", "net=y"), "net.json is not a network"),
        ({"y": {"intercept": 0, "parents": {}, "noise": -1}}, ("--target", "net=y"), "noise above 0"),
    ],
)
def test_bad_networks(command, tmp_path, nodes, flags, message):
    write_network(tmp_path / "net.json", nodes)
    result = cbo(*command, "--suite", "networks", "--networks", tmp_path, *flags)
    assert result.code == 2 and message in result.stderr


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda lines: lines[:-1], "no row has"),
        (lambda lines: [*lines, lines[1]], "occurs twice"),
        (lambda lines: [*lines[:2], "1,b0,l0,s0,0.1,120,n/a"], "row 3, column 'yield'"),
        (lambda lines: ["a,b", "1,2"], "'Base_SMILES'"),
    ],
)
def test_bad_screens(command, tmp_path, edit, message):
    path = tmp_path / "screen.csv"
    path.write_text("\n".join(edit(screen_lines())))
    result = cbo(*command, "--suite", "arylation", "--arylation", path)
    assert result.code == 2 and "screen.csv" in result.stderr and message in result.stderr
