"""The checks on made-up campaigns: the recorded scores pass, and each regression fails its own check."""

from dataclasses import replace

import numpy as np
import pytest
from pyrsistent import pmap
from scipy import stats

from cbo_cli.benchmarks.regret.task_files import read_network
from tests.support import measured_tables
from tests.support.regret import bowl_task, result, run, write_network
from validation.regret import checks
from validation.regret.checks import RECORDED_SCORES, RECORDED_TABLE_REGRETS, TABLE_MARGIN, Record, judge
from validation.regret.confounded import confounding_of
from validation.regret.gaussian_networks import network_task
from validation.regret.suites import HIDDEN, NETWORKS, RANDOM, TUNED_RULES
from validation.regret.tables.replay import Replay
from validation.regret.tables.scores import TableResult

MEASURED = [record for record in RECORDED_SCORES if record.margin]


@pytest.fixture
def network(tmp_path):
    task = network_task("net", read_network(write_network(tmp_path / "net.json")), "y")
    return replace(task, name="ecoli70/mopB")


def failures(results=(), replays=()):
    return [check.name.partition(": ")[2] for check in judge(results, replays).checks if not check.passed]


def only(monkeypatch, *records):
    monkeypatch.setattr(checks, "RECORDED_SCORES", records)


def random_suite(finals, **others):
    task = replace(bowl_task(), suite=RANDOM)
    return [result(task, 1, pretrained=run(final, 0.1), **others) for final in finals]


@pytest.mark.parametrize("record", MEASURED, ids=lambda record: f"{record.suite.name} {record.metric}")
def test_a_score_may_be_worse_than_its_record_by_noise_and_no_more(record, network, monkeypatch):
    only(monkeypatch, record)
    suite, higher_is_better = record.suite, np.isfinite(record.least)
    task = network if suite == NETWORKS else replace(bowl_task(), suite=suite, group=record.group)

    def passes(margins):
        shift = margins * record.margin
        value = record.least - shift if higher_is_better else record.most + shift
        ours = run(value, value, parents=pmap(dict.fromkeys("2bc", 0.9)))
        results = [result(task, suite.seeds, **{"pretrained": ours, record.method: ours})] * suite.systems
        return judge(results).checks[0].passed

    # A margin is 2 to 2.3 standard errors, so three of those are 1.3 to 1.5 margins.
    assert [passes(margins) for margins in (-5, 0, 1.3, 1.55)] == [True, True, True, False]


@pytest.mark.parametrize("systems", [8, 24, 96])
def test_noise_alone_seldom_fails_a_run_of_any_size_and_a_regression_does(systems, monkeypatch):
    # Regrets are skewed: most campaigns find the optimum, and a few miss it by far.
    regret, rng = stats.gamma(0.33, scale=0.24), np.random.default_rng(0)
    only(monkeypatch, Record(RANDOM, "final", most=regret.mean(), margin=2 * regret.std() / np.sqrt(96)))
    samples = regret.rvs((100, systems), random_state=rng)
    assert sum(bool(failures(random_suite(sample))) for sample in samples) <= 1
    assert all(failures(random_suite(sample + 3 / np.sqrt(systems))) for sample in samples[:10])


def test_a_smaller_run_gets_more_room_and_a_tiny_one_is_not_judged(monkeypatch):
    only(monkeypatch, Record(RANDOM, "final", most=0.08, margin=0.03))
    assert [failures(random_suite([0.16] * systems)) for systems in (96, 12)] == [["final"], []]
    report = judge(random_suite([5.0] * 3))
    assert not report.checks and "random: final (ran 3 systems, and needs 4)" in report.unjudged
    assert "every check of the networks suite (not run)" in report.unjudged


@pytest.mark.parametrize(
    ("held", "systems", "passes"),
    [(86, 96, True), (76, 96, False), (94, 96, False), (8, 8, True), (6, 8, True), (1, 8, False)],
)
def test_intervals_must_be_neither_too_narrow_nor_too_wide(held, systems, passes):
    task = replace(bowl_task(), suite=RANDOM)
    results = [result(task, 1, pretrained=run(0, 0, held=(at < held,) * 2)) for at in range(systems)]
    assert failures(results) == (
        [] if passes else ["final_coverage"] * (held < 0.8 * systems) + ["trial_coverage"]
    )


def hidden_suite(wrong=0, ends_missed=10, masked_alone=(0.2, 0.5)):
    """The bowl's one parent is X. `masked_alone` is the regret and P(X) of `trials-only` where masked."""
    results = []
    for index in range(HIDDEN.systems):
        task = replace(bowl_task(), suite=HIDDEN, group=confounding_of(index))
        ours = run(0, 0, parents=pmap({"X": 0.09 if index < wrong else 0.8, "W": 0.9}))
        ours = replace(ours, ends=run(0, 0, held=(True, index >= ends_missed)).trials * 2)
        final, chance = masked_alone if task.group == "masked" else (0.2, 0.5)
        alone = run(final, 0, parents=pmap({"X": chance, "W": 0.9}))
        results.append(result(task, 1, **{"pretrained": ours, "trials-only": alone}))
    return results


@pytest.mark.parametrize(
    ("changes", "failed"),
    [
        ({}, []),
        ({"wrong": 40}, ["sure_and_wrong"]),
        ({"ends_missed": 40}, ["end_coverage"]),
        ({"masked_alone": (-0.005, 0.5)}, ["not clearly behind trials-only on masked, final"]),
        ({"masked_alone": (0.2, 0.9)}, ["not clearly behind trials-only on masked, parent_brier"]),
    ],
)
def test_each_fault_with_hidden_causes_fails_its_own_check(changes, failed):
    assert failures(hidden_suite(**changes)) == failed


@pytest.mark.parametrize(
    ("changes", "failed"),
    [
        ({}, []),
        ({"parents": pmap({"2": 0.9, "b": 0.9})}, ["parent F1"]),
        ({"seconds": 2.1}, ["seconds a decision"]),
        ({"peak_bytes": 41 * 10**8}, ["peak memory"]),
    ],
)
def test_each_fault_on_the_networks_fails_its_own_check(network, changes, failed):
    ours = run(0, 0, **{"parents": pmap(dict.fromkeys("2bc", 0.9))} | changes)
    assert failures([result(network, 3, pretrained=ours)] * 12) == failed


def test_the_records_say_nothing_of_other_networks(network):
    ours = run(0.9, 0.9, parents=pmap(dict.fromkeys("2bc", 0.9)))
    assert failures([result(network, 3, pretrained=ours)] * 12) == ["final", "during"]
    assert not failures([result(replace(network, name="net/y"), 3, pretrained=ours)] * 12)


def test_the_policy_must_keep_up_with_the_best_rule_and_the_tuned_one_must_run(monkeypatch):
    only(monkeypatch)
    name, finals = "not clearly behind its best rule, final plus during", np.resize([0.0, 0.4], 96)
    tuned = {TUNED_RULES["random"]: run(0.3, 0.1)}
    assert failures(random_suite(finals, greedy=run(0.19, 0.1), **tuned)) == []
    assert failures(random_suite(finals, greedy=run(0.1, 0.1), **tuned)) == [name]
    unjudged = judge(random_suite(finals, greedy=run(0.1, 0.1))).unjudged
    assert f"random: {name} (needs {TUNED_RULES['random']})" in unjudged


def replayed(name, seeds=20, **regrets):
    runs = pmap(dict.fromkeys(regrets, (Replay((), (1.0,)),) * seeds))
    played = TableResult(measured_tables.task(name=name), tuple(range(seeds)), runs)
    vars(played)["regrets"] = {method: np.zeros((seeds, 13)) + level for method, level in regrets.items()}
    return played


def test_one_table_may_slip_by_its_noise_but_not_all_of_them_together():
    def tables(*slips, seeds=20):
        records = [pair for pair in sorted(RECORDED_TABLE_REGRETS.items()) if "(" not in pair[0]]
        pairs = zip(records, np.resize(slips, len(records)), strict=True)
        return [
            replayed(name, seeds, pretrained=value + slip * TABLE_MARGIN) for (name, value), slip in pairs
        ]

    assert failures(replays=tables(0)) == failures(replays=tables(1, -1)) == []
    assert failures(replays=tables(1.5, *[0] * 7)) == ["during on amidation"]
    assert failures(replays=tables(1)) == ["during on all tables"]
    assert failures(replays=tables(1, seeds=4)) == []


def test_a_table_without_a_record_is_compared_with_random_choice():
    noise = np.resize([0.1, -0.1], (20, 1))
    for scale, failed in ((1, []), (0.05, ["not clearly behind random on mine"])):
        assert (
            failures(replays=[replayed("mine", pretrained=0.1, **{"random-rows": 0.09 + scale * noise})])
            == failed
        )


def test_falling_clearly_behind_baybe_on_lone_tables_fails():
    noise = np.resize([0.01, -0.01], (20, 1))
    assert failures(replays=[replayed("mine", pretrained=0.2, baybe=0.2 + noise)]) == []
    behind = [replayed("mine", pretrained=0.22, baybe=0.2 + noise)]
    assert failures(replays=behind) == ["pretrained over baybe on target"]


def test_beating_the_searched_optimum_is_reported():
    (warning,) = judge(random_suite([0, -0.05, 0])).warnings
    assert "5.0%" in warning
