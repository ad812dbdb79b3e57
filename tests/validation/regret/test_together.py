"""The policy against the rules, on made-up regrets."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

from tests.support.measured_tables import task
from validation.regret import comparisons as together
from validation.regret.comparisons import judge_together, standings
from validation.statistics import mean_of_means

SIZES = {"random": 96, "processes": 48, "tables": 4}
FOLDER = [task()] * 4


@dataclass
class Played:
    runs: dict
    seeds: tuple = tuple(range(20))

    def metric(self, method, name):
        return np.full(len(self.seeds), self.runs[method])


@pytest.fixture(autouse=True)
def tuned(monkeypatch):
    monkeypatch.setattr(together, "TUNED_RULES", dict.fromkeys([*SIZES, "together"], "ucb:1"))


def suites(ours, greedy=(2, 2, 2), wobble=0.001, sizes=SIZES):
    """The tuned rule's regret is 1 everywhere. Ours goes up and down by `wobble` from system to system."""
    return {
        name: [
            Played({"pretrained": mine + wobble * (-1) ** at, "ucb:1": 1, "greedy": rule})
            for at in range(size)
        ]
        for (name, size), mine, rule in zip(sizes.items(), ours, greedy, strict=True)
    }


@pytest.mark.parametrize(
    ("played", "failures"),
    [
        (suites((0.84, 0.84, 0.84)), []),
        (suites((0.86, 0.86, 0.86)), ["together"]),
        (suites((1, 1, 0.54)), []),  # The few tables count as much as the many systems.
        (suites((0.6, 1, 1)), ["together"]),
        (suites((0.8, 0.8, 0.8), wobble=1), ["together"]),
        (suites((0.8, 0.8, 0.8), greedy=(0.9, 0.9, 0.9)), ["together"]),
        (suites((0.8, 0.8, 0.8), greedy=(2, 0.7, 2)), ["processes"]),
    ],
)
def test_each_figure_fails_when_it_is_missed(played, failures):
    report = judge_together(played, FOLDER)
    assert len(report.checks) == 4
    assert [check.name.partition(":")[0] for check in report.checks if not check.passed] == failures


@pytest.mark.parametrize(
    ("sizes", "reason"), [({"tables": 0}, "not run: tables"), ({"processes": 47}, "47 of 48 systems")]
)
def test_a_partial_run_is_not_judged(sizes, reason):
    report = judge_together(suites((0.5, 0.5, 0.5), sizes=SIZES | sizes), FOLDER)
    assert len(report.checks) == 2 and reason in report.unjudged[0]


def test_a_weak_rule_cannot_stand_in_for_the_tuned_one():
    played = suites((1.2, 1.2, 1.2))
    for result in played["tables"]:
        del result.runs["ucb:1"]
    assert (
        "together: 15% below the best rule, final plus during (needs ucb:1)"
        in judge_together(played, FOLDER).unjudged
    )


def test_the_standings_rank_the_methods_by_the_mean_of_the_suites():
    rows = standings(suites((0.3, 0.6, 2.4), greedy=(0.1, 0.2, 0.3)))
    assert [row.method for row in rows] == ["greedy", "ucb:1", "pretrained"]
    assert [row.total.estimate for row in rows] == pytest.approx([0.2, 1, 1.1])
    assert rows[0].behind.estimate == pytest.approx(-0.9) and rows[2].behind is None


def test_the_interval_of_two_suites_is_welchs():
    first, second = np.random.default_rng(0).normal(size=(2, 30))
    welch = stats.ttest_ind(first, -5 * second[:4], equal_var=False).confidence_interval()
    assert mean_of_means([first, 5 * second[:4]]).interval == pytest.approx(np.array(welch) / 2)
