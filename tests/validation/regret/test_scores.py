"""Means, pairing and curves, on made-up campaigns."""

from dataclasses import replace

import pytest
from pyrsistent import pmap

from tests.support.regret import bowl_task, result, run
from validation.regret.scores import curve, summarise
from validation.regret.suites import ARYLATION, RANDOM


def test_a_peer_is_paired_with_ours_on_the_systems_that_it_played():
    task = bowl_task()
    results = [result(task, 1, pretrained=run(0.04, 0), tpe=run(0.5, 0))] * 32
    results += [result(task, 1, pretrained=run(0.7, 0))] * 64
    rows = {(row.group, row.method): row for row in summarise(results, ["pretrained", "tpe"])}
    assert rows["all", "tpe"].behind["final"].estimate == pytest.approx(0.5 - 0.04)
    assert rows["beside the peers", "pretrained"].scores["final"].estimate == pytest.approx(0.04)
    assert (rows["all", "pretrained"].systems, rows["all", "tpe"].systems) == (96, 32)


@pytest.mark.parametrize(("x", "w", "wrong"), [(0.11, 0.89, 0), (0.09, 0.5, 1), (0.5, 0.91, 1), (1, 0, 0)])
def test_being_sure_of_a_false_cause_or_of_a_true_ones_absence_is_counted(x, w, wrong):
    played = result(bowl_task(), 1, ours=run(0, 0, parents=pmap({"X": x, "W": w})))
    assert played.metric("ours", "sure_and_wrong") == wrong


def test_intervals_are_paired_and_count_systems_rather_than_seeds():
    task = bowl_task()
    results = [result(task, 50, pretrained=run(x, 0), tpe=run(x + 0.1, 0)) for x in (0.0, 1.0)]
    ours, peer, *_ = summarise(results, ["pretrained", "tpe"])
    # Two values 1 apart have a standard error of 1/2; t with one degree of freedom is Cauchy: tan(0.475 pi).
    assert ours.scores["final"].interval == pytest.approx((0.5 - 12.706 / 2, 0.5 + 12.706 / 2), abs=1e-3)
    assert peer.behind["final"].interval == pytest.approx((0.1, 0.1))


def test_the_screen_is_drawn_as_the_best_so_far():
    campaign = replace(run(0, 0), trials=tuple(run(0, value).trials[0] for value in (0.5, 0.8, 0.2)))
    for suite, expected in ((RANDOM, [0.5, 0.8, 0.2]), (ARYLATION, [0.5, 0.5, 0.2])):
        means = curve([result(replace(bowl_task(), suite=suite), 2, tpe=campaign)], "tpe")
        assert [mean.estimate for mean in means] == pytest.approx(expected)
