from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from pyrsistent import pmap

from validation.regret import checks
from validation.regret.suites import OURS
from validation.regret.tables.comparisons import compare
from validation.regret.tables.protocol import BAYBE


@dataclass(eq=False)
class Scores:
    """Stands in for a `TableResult`, with each method's regret on each seed given outright."""

    table: str
    runs: dict
    kind: str = "transfer"
    seeds: range = range(100)

    @property
    def task(self):
        table, recommends = SimpleNamespace(name=self.table), self.kind == "bad-guess"
        return SimpleNamespace(name=self.table, table=table, kind=self.kind, recommends=recommends)

    def metric(self, method, name):
        wanted = "final" if self.kind == "bad-guess" else "during"
        return np.array(self.runs[method], float) * (name == wanted)

    def first(self, count):
        return self


def test_tables_weigh_equally_and_only_shared_seeds_count():
    results = [
        Scores("a", {OURS: [0.1, 0.3, 9.0], BAYBE: [0.2, 0.6]}),
        Scores("b", {OURS: [0.5, 0.4, 0.3], BAYBE: [0.6, 0.6, 0.6]}),
        Scores("c", {OURS: [9.0]}),
    ]
    found = compare(results, OURS, BAYBE)
    assert (found.tables, found.pairs) == (2, 5)
    assert (found.regret, found.rival_regret, found.ratio.estimate) == pytest.approx((0.3, 0.5, 0.6))
    assert found.across_tables.interval == pytest.approx((-0.2, -0.2))
    assert found.difference.interval[0] < -0.2 < found.difference.interval[1]
    assert compare(results[2:], OURS, BAYBE) is None


def test_with_one_pair_on_a_table_the_interval_is_over_the_tables():
    results = [Scores("a", {OURS: [0.1, 0.3], BAYBE: [0.4, 0.4]}), Scores("b", {OURS: [0.5], BAYBE: [0.5]})]
    # The differences are -0.2 and 0, and Student's t for one degree of freedom is 12.706.
    assert compare(results, OURS, BAYBE).difference.interval == pytest.approx((-1.3706, 1.1706), abs=1e-4)


def test_two_runs_are_paired_by_seed():
    later = [Scores("a", {OURS: [0.2, 0.3, 9.0]}, seeds=range(1, 4))]
    found = compare(later, OURS, OURS, rivals=[Scores("a", {OURS: [9.0, 0.4, 0.6]})])
    assert found.pairs == 2 and found.ratio.interval == pytest.approx((0.5, 0.5))


def test_the_interval_of_a_ratio_holds_the_truth_as_often_as_it_should():
    generator, held = np.random.default_rng(0), []
    for _ in range(300):
        luck = generator.exponential([[0.1], [0.2], [0.4]], (3, 20))
        ours, theirs = luck * generator.uniform(0, [[[1.4]], [[2]]], (2, 3, 20))
        results = [Scores(str(at), {OURS: ours[at], BAYBE: theirs[at]}) for at in range(3)]
        low, high = compare(results, OURS, BAYBE).ratio.interval
        held.append(low <= 0.7 <= high)
    assert 0.9 < np.mean(held) < 0.99


def failures(kind, ratios, names="abcd"):
    """The checks of ratios that fail, where each method has `ratios` times the regret of starting afresh."""
    generator = np.random.default_rng(0)
    results = [
        Scores(
            name, {method: ratio * generator.uniform(0.3, 0.5, 50) for method, ratio in ratios.items()}, kind
        )
        for name in names
    ]
    return [check.name for check in checks.judge([], results).checks if not check.passed]


@pytest.mark.parametrize("key", sorted(key for key in checks.RECORDED_TABLE_RATIOS if key[0] != "target"))
def test_a_ratio_that_slips_from_its_record_fails_its_own_check(key, monkeypatch):
    kind, method, rival = key
    monkeypatch.setattr(checks, "RECORDED_TABLE_RATIOS", pmap({key: (0.7, 0.02)}))
    monkeypatch.setattr(checks, "RECORDED_TABLE_SETS", pmap({kind: checks.checksum(list("dcba"))}))
    level, failed = (
        dict.fromkeys((OURS, method, rival), 1),
        [f"tables: {method} over {rival} on {kind}"],
    )
    assert failures(kind, level | {method: 0.7}) == []
    assert failures(kind, level | {method: 0.8}) == failed
    # The record says nothing of other tables, where only being clearly behind fails.
    assert failures(kind, level, "wxyz") == []
    assert failures(kind, level | {method: 1.1}, "wxyz") == failed
