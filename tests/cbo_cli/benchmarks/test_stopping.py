"""`cbo benchmark stopping`."""

import json
from dataclasses import replace

from cbo_cli.benchmarks import stopping as benchmark
from cbo_cli.storage.stored_policies import load_policy
from tests.support.cli import cbo, cbo_json
from tests.support.studies import refusal
from validation import stopping


def test_a_short_run_lists_its_stages_and_judges_nothing():
    answer = cbo_json("benchmark", "stopping", "--suite", "random", "--systems", 1, "--policy", "greedy")
    (campaign,) = answer["campaigns"]
    assert [stage["rows"] for stage in campaign["stages"]] == [105, 110, 115, 120]
    assert round(campaign["stages"][0]["advice"]["10%"]["tolerance"], 9) == 0.1
    assert (answer["complete"], answer["checks"]) == (False, [])


def test_the_tables_need_their_folder():
    assert "--tables" in refusal("benchmark", "stopping", "--suite", "tables")


def test_advice_that_never_says_stop_fails(monkeypatch):
    def never(*arguments, real=stopping.outlook_of):
        return replace(real(*arguments), stop=False)

    monkeypatch.setattr(stopping, "outlook_of", never)
    # One campaign stands for all of a default run, since it takes dozens to tell the record from none.
    played = benchmark.play(benchmark.plan(["random"], (), 1, 1, 0, load_policy("pretrained"))[0])
    monkeypatch.setattr(benchmark, "play", lambda _: played)
    result = cbo("benchmark", "stopping", "--suite", "random", "--json")
    failed = [check["name"] for check in json.loads(result.stdout)["checks"] if not check["passed"]]
    assert result.code == 1 and failed
    assert all(name.endswith("a converged campaign is stopped") for name in failed)
