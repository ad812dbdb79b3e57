import itertools
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import core
from cbo_cli.benchmarks.regret.cache import Cache, Job
from cbo_cli.benchmarks.regret.methods import Entrant, entrant, policy_digest
from core.errors import InputError
from core.policy.trained import TrainedPolicy
from tests.support.paths import ROOT
from tests.support.regret import Scripted, bowl_task
from validation.regret.campaign import run_campaign

FIXTURE = ROOT / "tests" / "fixtures" / "regret-run-v1.json"


@pytest.fixture
def stored(tmp_path):
    job = Job(bowl_task(), Entrant("scripted", Scripted({"X": 100.1}), "first"), 0)
    run = run_campaign(job.task, job.entrant.method, 0, itertools.count().__next__)
    Cache(tmp_path).store(job, run)
    return Cache(tmp_path), job, run


def test_a_run_comes_back_exactly_and_only_for_its_own_job(stored):
    cache, job, run = stored
    assert cache.load(replace(job, task=bowl_task())) == run
    for change in (
        {"seed": 1},
        {"entrant": replace(job.entrant, name="other")},
        {"entrant": replace(job.entrant, version="second")},
        {"task": bowl_task(trials=4)},
        {"task": bowl_task(goal="maximize")},
        {"task": bowl_task(max_set_size=1)},
    ):
        assert cache.load(replace(job, **change)) is None


def test_the_stored_format_is_still_read(stored):
    cache, job, _ = stored
    shutil.copy(FIXTURE, next(cache.root.rglob("*.json")))
    run = cache.load(job)
    assert (run.trials[0].setting, run.trials[0].interval) == ({"X": 100.5}, None)
    assert (run.final.value, run.parents["X"], run.peak_bytes) == (0.01, 0.99, 250_000_000)


@pytest.mark.parametrize("content", ['{"trials": [', "[]", "{}"])
def test_a_damaged_result_is_named(stored, content):
    cache, job, _ = stored
    path = next(cache.root.rglob("*.json"))
    path.write_text(content)
    with pytest.raises(InputError, match=path.name):
        cache.load(job)


def test_an_edit_to_core_dates_our_results_but_not_a_peers(tmp_path, monkeypatch):
    pytest.importorskip("optuna")
    before = [entrant(name).version for name in ("greedy", "tpe")]
    copy = shutil.copytree(Path(core.__file__).parent, tmp_path / "core")
    monkeypatch.setattr(core, "__file__", str(copy / "__init__.py"))
    assert entrant("greedy").version == before[0] != entrant("greedy", aim="explore").version
    (copy / "belief" / "__init__.py").write_text("# edited")
    assert entrant("greedy").version != before[0] and entrant("tpe").version == before[1]


def test_a_policy_is_known_by_its_weights():
    first, same, other = (TrainedPolicy("basic", {"layer": {"w": np.full(3, w)}}) for w in (1.0, 1.0, 1.001))
    assert policy_digest(first) == policy_digest(same) != policy_digest(other)
