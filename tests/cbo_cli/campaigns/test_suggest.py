"""`cbo suggest` on logs whose true answer is known."""

import itertools
import subprocess
import sys

import numpy as np
import pytest

from cbo_cli.problems.problem_file import read_system
from cbo_cli.storage.files import exclusive
from core.systems.system import expected_target
from tests.support.cli import cbo, cbo_json
from tests.support.studies import problem_text, read_log, refusal, settings, suggest, suggest_command


def rows_of(**columns):
    return [
        dict(zip(columns, row, strict=True))
        for row in zip(*(c.tolist() for c in columns.values()), strict=True)
    ]


def two_causes(count=80):
    """y = a + 2 b, observed."""
    a, b, noise = np.random.default_rng(1).uniform(size=(3, count))
    return rows_of(a=a, b=b, y=a + 2 * b + 0.2 * (noise - 0.5))


def test_the_example_gets_an_answer_that_its_system_confirms(demo):
    answer = cbo_json("suggest", demo / "log.csv", "--problem", demo / "problem.toml")
    system, best = read_system(str(demo / "system.toml")), answer["best"]
    truth, nothing = expected_target(system, best["set"]), expected_target(system, {})
    assert truth > expected_target(system, {"temperature": 31.5, "feed": 4.4}) - 0.3
    assert best["mean"] == pytest.approx(truth, abs=0.6)
    assert best["gain"]["mean"] == pytest.approx(truth - nothing, abs=0.6)
    assert 0 < best["gain"]["interval"][0] < best["gain"]["mean"] < best["gain"]["interval"][1]
    assert {name for name, chance in answer["parents"].items() if chance > 0.5} == system.parents("titre")
    edges = {(edge["from"], edge["to"]): edge["probability"] for edge in answer["edges"]}
    assert set(edges) == set(itertools.permutations(system.variables, 2))
    assert {name: edges[name, "titre"] for name in answer["parents"]} == answer["parents"]
    assert answer["rows"] == {"used": 56, "pending": 0, "failed": 0, "skipped": 0}


def test_the_tables_say_what_the_json_says(demo):
    command = ("suggest", demo / "log.csv", "--problem", demo / "problem.toml", "--batch", 2)
    answer, shown = cbo_json(*command), cbo(*command)
    for option in (*answer["suggestions"], answer["best"]):
        assert option["reason"] in shown.stdout
        assert f"{option['mean']:.3g}" in shown.stdout
    assert all(warning in shown.stderr for warning in answer["warnings"])


def test_flags_and_a_problem_file_are_the_same_problem(demo):
    knobs = ("--knob", "temperature=26:40", "--knob", "feed=1:9", "--knob", "stirring=200:800")
    by_flags = cbo_json("suggest", demo / "log.csv", "--target", "titre", "--maximize", *knobs)
    assert by_flags == cbo_json("suggest", demo / "log.csv", "--problem", demo / "problem.toml")


def test_minimising_keeps_the_users_sign(tmp_path):
    answer = suggest(tmp_path, two_causes(), problem_text("a = [0, 1]\nb = [0, 1]").replace("maxim", "minim"))
    assert answer["best"]["set"] == pytest.approx({"a": 0, "b": 0}, abs=0.1)
    assert answer["best"]["mean"] == pytest.approx(0, abs=0.3)
    assert answer["best"]["gain"]["mean"] == pytest.approx(1.5, abs=0.35)


def test_weak_evidence_is_pointed_out(tmp_path):
    observed = " ".join(
        suggest(tmp_path, two_causes(), problem_text("a = [0, 1]\nb = [2, 3]", ""))["warnings"]
    )
    assert "every row" in observed.lower()
    tiny = " ".join(suggest(tmp_path, two_causes(3), problem_text("a = [0, 1]\nb = [0, 1]"))["warnings"])
    assert "too few" in tiny.lower()
    outside = suggest(tmp_path, two_causes(), problem_text("a = [0, 1]\nb = [2, 3]"))["warnings"]
    assert any("outside" in warning and "b" in warning for warning in outside)


def test_max_set_size_keeps_the_stronger_knob(tmp_path):
    flags = ("--max-set-size", 1, "--batch", 3)
    answer = suggest(tmp_path, two_causes(), problem_text("a = [0, 1]\nb = [0, 1]", ""), *flags)
    assert list(answer["best"]["set"]) == ["b"]
    assert [len(setting) for setting in settings(answer)] == [1, 1, 1]


def test_a_batch_stays_within_its_budget(tmp_path):
    problem = problem_text("a = { range = [0, 1], cost = 2 }\nb = { range = [0, 1], cost = 10 }", "")
    answer = suggest(tmp_path, two_causes(), problem, "--batch", 4, "--budget", 5)
    assert [(list(s["set"]), s["cost"]) for s in answer["suggestions"]] == [(["a"], 2), (["a"], 2)]
    assert any("budget" in warning for warning in answer["warnings"])
    assert "budget" in refusal(*suggest_command(tmp_path, two_causes(), problem), "--budget", 1)


def test_a_mixture_sums_to_its_total(tmp_path):
    generator = np.random.default_rng(2)
    a, b, c = 100 * generator.dirichlet([1, 1, 1], 60).T
    rows = rows_of(a=a, b=b, c=c, y=-((a - 50) ** 2) - (b - 30) ** 2 + generator.normal(0, 30, 60))
    mixture = '[[mixtures]]\nknobs = ["a", "b", "c"]\ntotal = 100'
    problem = problem_text("a = [0, 100]\nb = [0, 100]\nc = [0, 100]", tables=mixture)
    answer = suggest(tmp_path, rows, problem, "--batch", 3)
    for setting in (*settings(answer), answer["best"]["set"]):
        assert sum(setting.values()) == pytest.approx(100, abs=1e-9)
        assert min(setting.values()) >= 0
    assert answer["best"]["set"] == pytest.approx({"a": 50, "b": 30, "c": 20}, abs=8)


def test_a_limit_holds_the_best_setting_back(tmp_path):
    x, first, second = np.random.default_rng(3).uniform(size=(3, 60))
    rows = rows_of(x=x, y=x + 0.05 * first, ee=100 - 20 * x + (second - 0.5))  # ee >= 90 until x = 0.5
    answer = suggest(tmp_path, rows, problem_text("x = [0, 1]", tables="[limits]\nee = { min = 90 }"))
    assert 0.4 < answer["best"]["set"]["x"] < 0.52
    assert answer["best"]["outcomes"]["ee"]["mean"] >= 90


def test_required_and_forbidden_edges_overrule_the_data(tmp_path):
    rows = [row | {"c": (index * 0.37) % 1} for index, row in enumerate(two_causes())]
    graph = '[graph]\nrequired = [["c", "y"]]\nforbidden = [["a", "y"]]'
    parents = suggest(tmp_path, rows, problem_text("a = [0, 1]\nb = [0, 1]", "", graph))["parents"]
    assert (parents["a"], parents["c"]) == pytest.approx((0, 1), abs=1e-6)


def test_append_adds_pending_rows_and_keeps_the_rest(tmp_path):
    command = suggest_command(tmp_path, two_causes(), problem_text("a = [0, 1]\nb = [0, 1]", ""))
    before = read_log(command[1])
    answer = cbo_json(*command, "--batch", 3, "--append")
    after = read_log(command[1])
    assert after[:80] == [row | {"intervention": ""} for row in before]
    assert [
        {name: float(row[name]) for name in row["intervention"].split("|")} for row in after[80:]
    ] == settings(answer)
    assert any("intervention" in warning and "dded" in warning for warning in answer["warnings"])


def test_append_refuses_a_log_that_another_command_holds(demo):
    before = (demo / "log.csv").read_bytes()
    with exclusive(demo / "log.csv"):
        assert "in use" in refusal("suggest", demo / "log.csv", "--target", "titre", "--maximize", "--append")
    assert (demo / "log.csv").read_bytes() == before


def test_append_to_a_mistyped_path_makes_no_folder(tmp_path):
    log = tmp_path / "typo" / "log.csv"
    assert str(log) in refusal("suggest", log, "--target", "y", "--maximize", "--append")
    assert not log.parent.exists()


def test_a_cache_that_cannot_be_written_does_not_stop_a_suggestion(demo, monkeypatch):
    monkeypatch.setenv("CBO_CACHE_DIR", str(demo / "log.csv" / "cache"))
    answer = cbo_json("suggest", demo / "log.csv", "--problem", demo / "problem.toml")
    assert answer["suggestions"]


def test_a_suggestion_by_the_trained_policy_does_not_wait_for_jax(demo):
    words = ["suggest", str(demo / "log.csv"), "--problem", str(demo / "problem.toml")]
    script = f"import sys; from cbo_cli.main import run; run({words!r}); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, encoding="utf-8", errors="replace", check=True
    )
    assert {"core.policy.trained", "jax"} & set(done.stdout.split()) == {"core.policy.trained"}


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("", "--target"),
        ("--target titre", "--maximize"),
        ("--target titre --maximize --minimize", "exactly one"),
        ("--target tirte --maximize", "tirte"),
        ("--problem problem.toml --knob feed", "--knob"),
        ("--problem missing.toml", "missing.toml"),
        ("--problem problem.toml --batch 0", "--batch"),
        ("--problem problem.toml --budget nan", "budget"),
        ("--problem problem.toml --aim wander", "--aim"),
        ("--problem problem.toml --trials-left 0", "--trials-left"),
        ("--problem problem.toml --policy clever", "clever"),
        ("--problem problem.toml --report log.csv", "--report"),
        ("--problem problem.toml --append --report nowhere/page.html", "nowhere"),
    ],
)
def test_bad_flags_are_named_and_change_nothing(demo, monkeypatch, flags, named):
    monkeypatch.chdir(demo)
    before = {path: path.read_bytes() for path in demo.iterdir()}
    assert named in refusal("suggest", "log.csv", *flags.split())
    assert {path: path.read_bytes() for path in demo.iterdir()} == before
