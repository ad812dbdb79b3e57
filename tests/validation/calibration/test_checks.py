"""Each check on made-up answers: all pass on honest ones, and each can fail."""

from dataclasses import replace

import pytest
from pyrsistent import pmap

from core.campaign.advice import Estimate, Option
from tests.support.window_results import GOOD_WINDOW
from validation.calibration.checks import Results, judge
from validation.calibration.failing_processes import FailureResult
from validation.calibration.logs import BINARY, CONFOUNDED, EFFECTS, NO_SIGNAL, NOISE, NULLS, SIGNAL
from validation.calibration.results import EdgeResult, LogResult, ValidationResult, score_edges, score_log
from validation.calibration.windows import PROCESSES

SURE, UNSURE = Estimate(1, (0.5, 1.5)), Estimate(0, (-9, 9))


def honest(family, index):
    real = family in EFFECTS
    truth = 1 if index % 10 else 2
    gain = SURE if real else UNSURE
    return LogResult(
        family.name,
        index,
        family.shape(index),
        SURE,
        truth,
        gain,
        real,
        real,
        0.9,
        False,
        1.0,
        (index % 10 > 0,) * 2,
    )


def verdicts(on_noise, on_signal):
    """So many of each family's logs pass."""
    return tuple(
        ValidationResult(family.name, index, family.shape(index), index < passes, 0.5, 0.9)
        for family, passes in ((NO_SIGNAL, on_noise), (SIGNAL, on_signal))
        for index in range(100)
    )


HONEST = Results(
    tuple(honest(family, index) for family in (*NULLS, *EFFECTS, CONFOUNDED) for index in range(family.logs)),
    tuple(FailureResult(index, 0.2, 0.1) for index in range(12)),
    (EdgeResult("sachs", 110, 0.14, 0.15), EdgeResult("petshop", 1560, 0.02, 0.03)),
    verdicts(5, 95),
    (GOOD_WINDOW,) * PROCESSES,
)


def missed(results):
    return [check.name for check in judge(results).checks if not check.passed]


def changed(where, **changes):
    return replace(HONEST, logs=tuple(replace(m, **changes) if where(m) else m for m in HONEST.logs))


def first(count, family):
    return lambda m: m.family == family and m.index < count


def test_honest_answers_pass_every_check():
    report = judge(HONEST)
    assert report.passed and not report.unjudged and len(report.checks) == 49


@pytest.mark.parametrize(
    ("where", "changes", "names"),
    [
        (first(13, "noise"), {"gain": SURE}, []),
        (first(25, "noise"), {"gain": SURE}, ["noise: a false gain, designed 10 x 3"]),
        (first(3, "walks"), {"top_non_cause": 0.91}, []),
        (first(4, "walks"), {"top_non_cause": 0.91}, ["walks: a false cause above 0.9"]),
        (first(10, "many"), {"true_target": 0}, ["many: the 90% interval holds the truth"]),
        (first(60, "wild"), {"target": UNSURE}, ["wild: the 90% interval holds the truth"]),
        (first(20, "counts"), {"true_gain": -1}, ["counts: a real gain is found, designed"]),
        (first(40, "few"), {"top_cause": 0.9}, ["few: a true cause above 0.9"]),
        (first(1, "binary"), {"impossible": True}, ["binary: an impossible forecast"]),
        (first(10, "confounded"), {"least_cause": 0.09}, ["confounded: sure and wrong about a cause"]),
        (
            first(20, "confounded"),
            {"ends_held": (False, True)},
            ["confounded: the 90% interval holds at the knob's low end"],
        ),
        (lambda m: m.shape.rows < 30, {"gain": UNSURE, "top_cause": 0}, []),
    ],
)
def test_each_miss_fails_its_own_check(where, changes, names):
    assert missed(changed(where, **changes)) == names


def test_a_model_that_never_commits_itself_fails_every_family_with_effects():
    names = missed(changed(lambda m: True, gain=UNSURE))
    assert names == [
        f"{family.name}: a real gain is found, {kind}"
        for family in EFFECTS
        for kind in ("designed", "observed")
    ]


def test_misses_on_failures_and_edges():
    assert missed(replace(HONEST, failures=(FailureResult(0, 0.26, 0.1),) * 12)) == [
        "failures: trials that fail after the first 15"
    ]
    assert missed(replace(HONEST, failures=(FailureResult(0, 0, 0.31),) * 12)) == [
        "failures: regret of the recommendation"
    ]
    assert missed(replace(HONEST, edges=(EdgeResult("sachs", 110, 0.15, 0.15),))) == [
        "sachs: edge Brier score"
    ]


def test_validation_may_err_five_times_in_a_hundred_either_way():
    assert missed(replace(HONEST, verdicts=verdicts(6, 95))) == ["validation on noise: the model passes"]
    assert missed(replace(HONEST, verdicts=verdicts(5, 94))) == ["validation on a signal: the model passes"]


def test_a_short_run_passes_no_check():
    report = judge(Results(HONEST.logs[:239], HONEST.failures[:11]))
    assert not report.checks and len(report.unjudged) == 16
    assert "every check of noise (ran 239 of 240 logs)" in report.unjudged


def test_the_brier_score_counts_each_direction_and_absent_pairs():
    scored = score_edges(
        "toy", "abc", {("a", "b"), ("b", "c"), ("c", "z")}, {("a", "b"): 0.5, ("b", "a"): 1.0}
    )
    assert scored.brier == pytest.approx((0.5**2 + 1 + 1) / 6)
    assert scored.constant == pytest.approx((2 * (2 / 3) ** 2 + 4 * (1 / 3) ** 2) / 6)


def test_a_mark_tells_causes_from_other_columns_and_possible_forecasts_from_others():
    log = BINARY.log(0, 0)
    causes = log.system.parents("y")
    parents = {name: 0.95 if name in causes else 0.2 for name in log.columns if name != "y"} | {"y": 0.2}
    option = Option(pmap(), Estimate(0.5, (0.0, 1.0)), UNSURE, pmap(), 0, "")
    marked = score_log(BINARY, 0, log, option, parents)
    assert marked.finds_cause and marked.holds_truth and marked.true_gain == 0
    assert not (marked.invents_cause or marked.impossible or marked.claims_gain)
    assert score_log(BINARY, 0, log, replace(option, target=Estimate(0.9, (0.8, 1.01))), parents).impossible
    assert score_log(NOISE, 0, NOISE.log(0, 0), option, {"x01": 0.95}).invents_cause
