"""The verdicts on the advice to stop, from made-up audits."""

from dataclasses import replace

import pytest
from pyrsistent import pmap
from scipy import stats

from core.campaign.advice import Estimate
from validation import stopping
from validation.stopping import TOLERANCES, Advice, Audit, Stage, judge, share_of, tallies, tally


def campaign(*stages):
    """Each stage is its true gain and whether it says stop, at a tolerance of 0.1."""
    made = [
        Stage(10, gain, Estimate(0.1, (0, 0.2)), pmap(dict.fromkeys(TOLERANCES, Advice(0.1, stop))))
        for gain, stop in stages
    ]
    return Audit("random", "task", 0, tuple(made))


RIGHT, HASTY = campaign((0.5, False), (0.05, True)), campaign((0.5, True), (0.05, True))
TIMID, UNFINISHED = campaign((0.05, False), (0.05, False)), campaign((0.5, False), (0.3, False))


def failures(audits):
    return {check.name.split(": ")[1] for check in judge(tallies(audits)).checks if not check.passed}


def test_each_count_takes_its_own_events():
    found = tally([RIGHT, HASTY, TIMID, UNFINISHED], "random", "default")
    shares = (found.right, found.first_right, found.stopped, found.covered)
    assert [(share.hits, share.count) for share in shares] == [(2, 3), (1, 2), (2, 3), (4, 8)]


def test_advice_that_is_hasty_or_timid_fails_its_own_check():
    assert failures([RIGHT] * 10 + [HASTY] + [UNFINISHED] * 20) == set()
    assert failures([RIGHT] * 10 + [HASTY] * 2) == {"a stop is right"}
    assert failures([RIGHT] * 10 + [TIMID] * 90) == {"a converged campaign is stopped"}
    assert failures([TIMID] * 20) == {"a converged campaign is stopped"}


def test_a_smaller_run_gets_more_room_and_a_tiny_one_is_not_judged(monkeypatch):
    monkeypatch.setattr(stopping, "RECORDED_STOP_RATES", dict.fromkeys(stopping.RECORDED_STOP_RATES, 0.4))
    quarter = [RIGHT, TIMID, TIMID, TIMID]
    assert (failures(quarter * 6), failures(quarter * 50)) == (set(), {"a converged campaign is stopped"})
    assert not judge(tallies([TIMID] * 5)).checks


def test_the_recorded_rate_follows_the_suites_that_ran(monkeypatch):
    rates = dict.fromkeys(stopping.RECORDED_STOP_RATES, 0.4) | {"tables": 0.1}
    monkeypatch.setattr(stopping, "RECORDED_STOP_RATES", rates)
    tenth = [RIGHT] * 10 + [TIMID] * 90
    assert failures(tenth) and not failures([replace(audit, suite="tables") for audit in tenth])


@pytest.mark.parametrize("repeats", [1, 4])
def test_the_interval_is_wilsons_and_repeats_within_a_campaign_do_not_narrow_it(repeats):
    found = share_of([[True] * repeats] * 17 + [[False] * repeats] * 3 + [[]])
    assert found.interval == pytest.approx(tuple(stats.binomtest(17, 20).proportion_ci(method="wilson")))
