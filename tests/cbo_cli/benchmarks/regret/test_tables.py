import json
import pickle
import sys
from functools import partial

import pytest
from matplotlib.image import imread

from cbo_cli.benchmarks.regret import tables as methods
from cbo_cli.benchmarks.regret.cache import Cache
from core.priors import PRIORS
from tests.support.cli import cbo, cbo_json
from tests.support.measured_tables import InOrder, task, write_folder
from validation.regret.tables.replay import RandomRows, Visibility, replay


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "tables")


@pytest.fixture
def command(folder, tmp_path):
    return "benchmark", "regret", "--cache", tmp_path / "cache", "--suite", "tables", "--tables", folder


def test_runs_are_cached_until_their_table_changes(command, folder):
    write_folder(folder, ("one", "two"))
    run = partial(cbo_json, *command, "--method", "random-rows", "--task", "target", "--seeds", 2)
    first = run("--table", "two")
    assert first["campaigns"] == {"run": 2, "cached": 0} and imread(first["plot"]).std() > 0
    assert not first["complete"]
    both = run()
    assert both["campaigns"] == {"run": 2, "cached": 2} and both["results"][-1] == first["results"][0]
    assert [row["group"] for row in both["results"]] == ["all tables", "one", "two"]
    (folder / "one.csv").write_bytes((folder / "one.csv").read_bytes() + b"lot 0,KOH,1,9,9,9")
    assert run()["campaigns"] == {"run": 2, "cached": 2}


def test_a_method_that_seeks_the_worst_rows_fails(command, monkeypatch):
    class Perverse:
        def __init__(self, problem, seed):
            self.order = sorted(range(144), key=lambda number: problem.candidates[number]["heat"])

        def choose(self, tried, count, trials_left):
            return [number for number in self.order if number not in tried][:count]

    real = methods.table_entrant
    stand_in = methods.TableEntrant("pretrained", Perverse, Visibility(), "perverse")
    monkeypatch.setattr(
        methods, "table_entrant", lambda name, **_: stand_in if name == "pretrained" else real(name)
    )
    result = cbo(*command, "--task", "target", "--method", "pretrained", "--method", "random-rows")
    assert result.code == 1 and "not clearly behind random on toy" in result.stdout
    assert "best rule, final plus during (needs ucb:0.25)" in result.stderr


@pytest.mark.parametrize(("kind", "all_columns"), [("target", True), ("pareto", False), ("context", False)])
def test_our_method_heads_for_the_best_untried_rows(kind, all_columns):
    ours, script = methods.table_entrant("pretrained", all_columns=all_columns), InOrder()
    replay(task(kind), script, ours.visibility, 0, float)
    tried = script.shown[0 if kind == "context" else 7]
    batch = ours.method(script.problem, 0).choose(tried, 2, 2)
    assert len(set(batch) - set(tried)) == 2 and ("colour" in tried[0]) == all_columns
    rows = [script.problem.candidates[number] for number in batch]
    assert any(
        row["base"] == "KOH" and row["heat"] in range(0 if kind == "pareto" else 6, 11) for row in rows
    )


def test_a_peer_is_compared_on_the_seeds_that_it_has_in_the_cache(command, folder, monkeypatch):
    write_folder(folder, ("one", "two"))
    # Both pick the same rows on the same seed, so any difference means that the seeds were mixed up.
    monkeypatch.setattr(
        methods, "table_entrant", lambda name, **_: methods.TableEntrant(name, RandomRows, Visibility(), "")
    )
    run = partial(cbo_json, *command, "--task", "transfer", "--method", "baybe")
    run("--table", "one", "--seeds", 2)
    found = run("--table", "two", "--seeds", 3) and run(
        "--method", "pretrained", "--seeds", 5, "--cached-peers"
    )
    (compared,) = found["comparisons"]
    assert found["campaigns"] == {"run": 10, "cached": 5}
    assert (compared["tables"], compared["pairs"], compared["difference"]["estimate"]) == (2, 5, 0)


def test_starting_without_descriptors_reuses_the_campaigns_of_the_target_task(tmp_path):
    def job(name, kind):
        knowledge = "withheld" if name.endswith("afresh") else "given"
        return methods.TableJob(
            task(kind), methods.TableEntrant(name, RandomRows, Visibility(knowledge), ""), 0
        )

    played = job("baybe", "target").play(Cache(tmp_path))
    assert job("baybe-afresh", "descriptors").load(Cache(tmp_path)) == played
    assert job("baybe", "descriptors").load(Cache(tmp_path)) is None


def test_each_table_is_played_with_the_priors_fitted_without_its_family(
    command, folder, tmp_path, monkeypatch
):
    write_folder(folder, ("one", "two"), lots=2, context=None)
    monkeypatch.setattr("validation.priors.LOGS", 2)
    path, used = tmp_path / "priors.json", []
    assert (
        len(cbo_json("benchmark", "priors", "--rounds", 1, "--tables", folder, "--out", path)["held_out"])
        == 2
    )
    fits = json.loads(path.read_text())
    assert fits["without"]["one"] != fits["fitted"] != fits["without"]["two"]
    fits["without"]["one"]["task_scale_sd"], fits["without"]["two"]["task_scale_sd"] = 1.0, 2.0
    path.write_text(json.dumps(fits))

    def ours(problem, seed, priors=PRIORS):
        used.append(priors.network.task_scale_sd)
        return RandomRows(problem, seed)

    monkeypatch.setattr(methods, "our_method", lambda *_: (ours, ""))
    run = partial(cbo_json, *command, "--task", "guess", "--method", "pretrained-afresh", "--seeds", 1)
    run()
    run("--priors", path)
    assert run("--priors", path, "--vary", "network.task_scale_sd=7")["campaigns"] == {"run": 2, "cached": 2}
    assert used == [PRIORS.network.task_scale_sd] * 2 + [1, 2, 7, 7]


def test_a_job_with_fitted_priors_can_be_sent_to_a_worker():
    job = methods.TableJob(task("descriptors"), methods.table_entrant("pretrained"), 0)
    (sent,) = pickle.loads(pickle.dumps(methods.with_priors([job], lambda family: PRIORS, ())))
    assert sent.entrant.method.keywords["priors"] == PRIORS and sent.task.fingerprint == job.task.fingerprint


def test_our_method_starts_from_no_rows_and_recommends_among_them_all():
    script, ours = InOrder(), methods.table_entrant("pretrained")
    replay(task("bad-guess"), script, ours.visibility, 0, float)
    chooser, rows = ours.method(script.problem, 0), script.problem.candidates
    assert len(set(chooser.choose({}, 2, 40))) == 2
    best = rows[chooser.recommend(script.shown[-1])]
    assert best["base"] == "KOH" and abs(best["heat"] - 8) <= 2


def test_without_baybe_the_extra_is_named(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "baybe", None)
    monkeypatch.delitem(sys.modules, "cbo_cli.benchmarks.peers.baybe_peer", raising=False)
    result = cbo(*command, "--method", "baybe")
    assert result.code == 2 and "`peers` extra" in result.stderr


@pytest.mark.parametrize(
    ("index", "flags", "message"),
    [
        ({}, ("--table", "hplc"), "--table hplc is unknown. Use one of toy."),
        ({}, ("--task", "all"), "--task all is unknown"),
        ({}, ("--method", "tpe"), "None of the chosen methods"),
        ({"other_objectives": {}}, ("--task", "pareto"), "has a pareto task"),
        ({"goal": "up"}, (), "index.json is not an index"),
        ({"names": ()}, (), "at least one table"),
        ({"name": "absent"}, (), "absent.csv"),
        ({"target": "yield"}, (), "toy.csv: index.json needs exactly one column 'yield'"),
        ({"target": "heat"}, (), "names 'heat' twice"),
        ({"context": "heat"}, (), "must be a knob that holds labels"),
        ({"context": "base"}, ("--task", "context"), "needs 100 earlier rows"),
        ({"knobs": ["lot", "heat"]}, ("--task", "context"), "there are only 12 for a label of 'lot'"),
        ({"lots": 1}, (), "'lot' never varies"),
    ],
)
def test_bad_requests(command, folder, index, flags, message):
    write_folder(folder, **index)
    result = cbo(*command, *flags)
    assert result.code == 2 and message in result.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"lot 0,KOH,1,n/a,1,1", "row 146, column 'loss' holds 'n/a'"),
        (b"lot 0,KOH,,1,1,1", "row 146, column 'heat' holds ''"),
        (b"lot 0,2,6-lutidine,1,1,1,1", "row 146 has more cells"),
        (b"lot 0,\xb5,1,1,1,1", "UTF-8"),
    ],
)
def test_bad_rows(command, folder, line, message):
    (folder / "toy.csv").write_bytes((folder / "toy.csv").read_bytes() + line)
    result = cbo(*command)
    assert result.code == 2 and "toy.csv" in result.stderr and message in result.stderr


@pytest.mark.parametrize("flags", [("--suite", "tables"), ("--table", "toy"), ("--all-columns",)])
def test_the_folder_is_asked_for(flags):
    result = cbo("benchmark", "regret", *flags)
    assert result.code == 2 and "--tables" in result.stderr
