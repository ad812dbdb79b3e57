"""Each figure on made-up campaigns: all pass on good ones, and each can fail."""

from dataclasses import replace

import pytest
from pyrsistent import pmap

from cbo_cli.benchmarks.regret.task_files import read_network
from tests.support.regret import bowl_task, write_network
from validation.regret.campaign import Run, Step
from validation.regret.figures import FIGURES, KNOBS_ONLY_REGRET, judge
from validation.regret.gaussian_networks import network_task
from validation.regret.generators import KINDS, family_of, kind_of
from validation.regret.scores import Result, curve, summarise
from validation.regret.suites import ARYLATION, PROCESSES, RANDOM, STANDARD, TUNED_RULES, standard_tasks


def run(final, during, *, held=(True, True), parents=None, seconds=1.0, peak_bytes=10**9):
    """On a span from 1 to 0, a value is its own regret."""

    def step(value, holds):
        return Step(pmap(), value, (-99, 99) if holds else (98, 99), seconds)

    return Run((step(during, held[1]),), step(final, held[0]), parents, peak_bytes)


def result(task, seeds, **runs):
    return Result(
        task, (1.0, 0.0), tuple(range(seeds)), pmap({name: (r,) * seeds for name, r in runs.items()})
    )


def believing(x):
    """The bowl's one parent is X, so this has a parent Brier score of (1 - x)^2 + 0.01."""
    return pmap({"X": x, "W": 0.1})


def random_suite(ours=lambda index: (0.04, 0.14), held=lambda index: (index % 10 > 0,) * 2, **changes):
    task = replace(bowl_task(), suite=RANDOM)
    peers = {
        "botorch-ancestors": run(0.1, 0.5),
        "botorch-stock": run(0.2, 0.5),
        "botorch-no-obs": run(0.4, 0.6),
        "tpe": run(0.5, 0.3),
    }
    others = {
        **dict.fromkeys(("ucb", TUNED_RULES["random"]), run(0.05, 0.2, parents=believing(0.5))),
        "greedy": run(0.1, 0.15, parents=believing(0.5)),
        "random": run(0.3, 0.9, parents=believing(0.7)),
        "pretrained:explore": run(-0.005, 0.3),
        "pretrained:exploit": run(0.3, 0.03),
        "pretrained:causes": run(0.3, 0.9, parents=believing(0.74)),
    } | changes
    return [
        result(
            replace(task, group=family_of(index)),
            1,
            pretrained=run(*ours(index), held=held(index)),
            **others,
            **(peers if index < RANDOM.peer_systems else {}),
        )
        for index in range(RANDOM.systems)
    ]


def standard_suite(values=(0.19, 0.19, 0.19), seeds=STANDARD.seeds):
    peers = {"botorch": run(0.3, 0), "botorch-no-obs": run(0.2, 0), "tpe": run(0.4, 0)}
    pairs = zip(standard_tasks(), values, strict=True)
    return [result(task, seeds, pretrained=run(value, 0), **peers) for task, value in pairs]


def process_suite(ours=(0.02, 0.053, 0.089), botorch=0.09, generator_seed=0):
    task = replace(bowl_task(), suite=PROCESSES, generator_seed=generator_seed)
    finals, peer = dict(zip(KINDS, ours, strict=True)), {"botorch-stock": run(botorch, 1)}
    return [
        result(
            replace(task, group=kind),
            1,
            pretrained=run(finals[kind], 1),
            **(peer if index < PROCESSES.peer_systems else {}),
        )
        for index, kind in enumerate(map(kind_of, range(48)))
    ]


def screen_suite(ours):
    task = replace(bowl_task(), suite=ARYLATION)
    runs = result(task, 20, pretrained=run(0, ours), botorch=run(0, 90), tpe=run(0, 95))
    return [replace(runs, span=(20, 100))]


@pytest.fixture
def network_suite(tmp_path):
    task = network_task("net", read_network(write_network(tmp_path / "net.json")), "y")

    def build(final=0.14, parents="2bc", **cost):
        ours = run(final, 0.5, parents=pmap(dict.fromkeys(parents, 0.9)), **cost)
        return [result(task, 3, pretrained=ours, regression=run(0.3, 0.3))] * 12

    return build


def failures(results):
    return [check.name.partition(": ")[2] for check in judge(results).checks if not check.passed]


def test_good_campaigns_pass_every_figure(network_suite):
    report = judge(
        [*random_suite(), *standard_suite(), *process_suite(), *network_suite(), *screen_suite(95)]
    )
    assert report.passed and len(report.unjudged) == 1 and not report.warnings
    assert len(report.checks) == len(FIGURES) - 10 == 30


@pytest.mark.parametrize(
    ("change", "missed"),
    [
        ({"ours": lambda index: (0.051, 0.14)}, "half the best peer's regret, final"),
        ({"ours": lambda index: (0.04, 0.151)}, "half the best peer's regret, during"),
        ({"ours": lambda index: (0.125 * (index % 4 == 2), 0.1)}, "not behind on noisy systems, final"),
        ({"ours": lambda index: (0, 0.325 * (index % 4 == 3))}, "not behind on confounded systems, during"),
        ({"held": lambda index: (True, index % 10 > 0)}, "90% intervals of recommendations"),
        ({"held": lambda index: (index % 10 > 0, index % 4 > 0)}, "90% intervals of trials"),
        ({"pretrained:explore": run(0.041, 0)}, "the aim explore beats balanced, final"),
        ({"pretrained:exploit": run(0, 0.141)}, "the aim exploit beats balanced, during"),
        (
            {"pretrained:causes": run(0, 0, parents=believing(0.73))},
            "the aim causes has 0.8 of random's parent Brier",
        ),
        ({"ucb:7": run(0, 0, parents=believing(0.75))}, "the aim causes beats every rule's parent Brier"),
    ],
)
def test_each_miss_on_the_random_suite_fails_its_own_figure(change, missed):
    assert failures(random_suite(**change)) == [missed]


def test_a_lead_over_a_rule_within_the_noise_is_no_win():
    results = random_suite(
        ours=lambda index: (0.04, 0.14 + 0.1 * (-1) ** index), ucb=run(0.04, 0.15, parents=believing(0))
    )
    assert failures(results) == ["beats ucb, final plus during"]


def test_misses_on_the_other_suites(network_suite):
    assert failures(standard_suite((0.21, 0.2, 0.25))) == [
        "no worse than the best peer on toy, final",
        "no worse than the best peer on psa, final",
    ]
    assert failures(screen_suite(94.9)) == ["best yield found"]
    assert failures(network_suite(final=0.16)) == ["half the regression's final regret"]
    assert failures(network_suite(parents="2b")) == ["parent F1"]
    assert failures(network_suite(seconds=2.1)) == ["seconds a decision"]
    assert failures(network_suite(peak_bytes=41 * 10**8)) == ["peak memory"]


def test_each_miss_on_the_processes_fails_its_own_figure():
    assert failures(process_suite((0.031, 0, 0))) == ["a third of BoTorch's final regret, measured"]
    assert failures(process_suite((0, 0.055, 0))) == ["0.6 of BoTorch's final regret, one-hidden"]
    assert failures(process_suite((0, 0, 0.091))) == ["at most BoTorch's final regret, decoy"]
    assert failures(process_suite((0.34 * KNOBS_ONLY_REGRET, 0, 0), botorch=1)) == [
        "a third of the knobs-only model's final regret, measured"
    ]


def test_the_recorded_regret_judges_no_other_processes():
    report = judge(process_suite(generator_seed=1))
    assert len(report.checks) == 3 and "knobs-only" not in str(report)


def test_a_short_run_passes_no_figure():
    for results, lack, figures in (
        (random_suite()[:31], "ran 31 of", 18),
        (standard_suite(seeds=3), "3 of", 3),
    ):
        report = judge(results)
        assert not report.checks
        assert sum(lack in reason for reason in report.unjudged) == figures
        assert "every figure of the networks suite (not run)" in report.unjudged


def test_the_peers_systems_suffice_only_for_the_figures_against_the_peers():
    report = judge(random_suite()[: RANDOM.peer_systems])
    assert len(report.checks) == 10 and sum("of 96 systems" in reason for reason in report.unjudged) == 8


def test_a_peer_is_paired_with_ours_on_the_systems_that_it_played():
    results = random_suite(ours=lambda index: (0.04 if index < RANDOM.peer_systems else 0.7, 0.14))
    rows = {(row.group, row.method): row for row in summarise(results, ["pretrained", "tpe"])}
    assert rows["all", "tpe"].behind["final"].estimate == pytest.approx(0.5 - 0.04)
    assert rows["beside the peers", "pretrained"].scores["final"].estimate == pytest.approx(0.04)
    assert (rows["all", "pretrained"].systems, rows["all", "tpe"].systems) == (96, RANDOM.peer_systems)
    assert not [name for name in failures(results) if "peer" in name or "behind" in name]


def test_figures_against_the_best_peer_need_every_peer():
    report = judge([replace(result, runs=result.runs.discard("tpe")) for result in random_suite()])
    assert len(report.checks) == 8
    assert sum("(needs tpe)" in reason for reason in report.unjudged) == 10


def test_beating_the_searched_optimum_is_reported():
    (warning,) = judge(random_suite(ours=lambda index: (-0.05 * (index == 7), 0.1))).warnings
    assert "5.0%" in warning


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
