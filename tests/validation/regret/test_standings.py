"""The ranking of the policy and the rules, on made-up regrets."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

from validation.regret.standings import standings
from validation.statistics import mean_of_means

SIZES = {"random": 96, "processes": 48, "tables": 4}


@dataclass
class Played:
    runs: dict
    seeds: tuple = tuple(range(20))

    def metric(self, method, name):
        return np.full(len(self.seeds), self.runs[method])


def suites(ours, greedy=(2, 2, 2), wobble=0.001):
    """The tuned rule's regret is 1 everywhere. Ours goes up and down by `wobble` from system to system."""
    return {
        name: [
            Played({"pretrained": mine + wobble * (-1) ** at, "ucb:1": 1, "greedy": rule})
            for at in range(size)
        ]
        for (name, size), mine, rule in zip(SIZES.items(), ours, greedy, strict=True)
    }


def test_the_standings_rank_the_methods_by_the_mean_of_the_suites():
    rows = standings(suites((0.3, 0.6, 2.4), greedy=(0.1, 0.2, 0.3)))
    assert [row.method for row in rows] == ["greedy", "ucb:1", "pretrained"]
    assert [row.total.estimate for row in rows] == pytest.approx([0.2, 1, 1.1])
    assert rows[0].behind.estimate == pytest.approx(-0.9) and rows[2].behind is None


def test_the_interval_of_two_suites_is_welchs():
    first, second = np.random.default_rng(0).normal(size=(2, 30))
    welch = stats.ttest_ind(first, -5 * second[:4], equal_var=False).confidence_interval()
    assert mean_of_means([first, 5 * second[:4]]).interval == pytest.approx(np.array(welch) / 2)
