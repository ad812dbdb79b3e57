"""The generated logs are what they are said to be, by plain statistics on their rows."""

import math

import numpy as np
import pytest
from scipy import stats

from validation.calibration.failing_processes import failing_process
from validation.calibration.logs import (
    BINARY,
    BOUNDED,
    CONFOUNDED,
    COUNTS,
    EFFECTS,
    FEW,
    NOISE,
    OUTLIERS,
    PASTED,
    WALKS,
    Shape,
)
from validation.regret.truth import Truth

XS = ("x01", "x02", "x03")


def test_a_log_depends_on_its_seed_and_number_alone():
    assert FEW.log(0, 3).rows == FEW.log(0, 3).rows != FEW.log(1, 3).rows


@pytest.mark.parametrize("family", [NOISE, WALKS, PASTED, *EFFECTS], ids=lambda family: family.name)
def test_logs_have_their_shape(family):
    for index in range(len(family.shapes) * 2 // 3):
        log, shape = family.log(0, index), family.shape(index)
        problem = log.system.problem
        assert (len(log.rows), len(problem.knobs), problem.designed) == (
            shape.rows,
            shape.knobs,
            shape.designed,
        )
        assert bool(log.system.parents("y")) == (family in EFFECTS)
        assert log.possible[0] <= log.columns["y"].min() < log.columns["y"].max() <= log.possible[1]
        if shape.designed:
            assert all(k.low <= row[k.name] <= k.high for k in problem.knobs for row in log.rows)


def test_a_test_of_correlation_is_right_on_noise_and_misled_by_walks_and_pasted_rows():
    def rejections(family):
        logs = (family.generate(np.random.default_rng(n), Shape(60, 3, n % 2 == 0)) for n in range(60))
        return np.mean(
            [stats.pearsonr(log.columns[x], log.columns["y"]).pvalue < 0.05 for log in logs for x in XS]
        )

    assert rejections(NOISE) < 0.1
    # Three copies inflate z by sqrt(3), so the test rejects 2 * Phi(-1.96 / sqrt(3)) = 26% of the time.
    assert rejections(PASTED) == pytest.approx(0.26, abs=0.09)
    assert rejections(WALKS) > 0.5


@pytest.mark.parametrize("family", [FEW, BOUNDED, BINARY, COUNTS], ids=lambda family: family.name)
def test_the_truth_is_the_mean_of_the_rows_near_a_setting(family):
    log = family.generate(np.random.default_rng(1), Shape(40_000, 3, designed=True))
    target, truth = log.columns["y"], Truth(log.system)
    for knob in log.system.problem.knobs:
        width = knob.high - knob.low
        near = target[log.columns[knob.name] > knob.high - 0.04 * width]
        expected = truth.value({knob.name: knob.high - 0.02 * width})
        assert near.mean() == pytest.approx(expected, abs=4 * stats.sem(near))


def test_a_few_values_are_outliers():
    for index in range(18):
        target = OUTLIERS.log(0, index).columns["y"]
        distances = np.abs(target - np.median(target)) / stats.median_abs_deviation(target, scale="normal")
        assert 1 <= np.sum(distances > 5.5) <= 3


@pytest.mark.parametrize("index", range(6))
def test_a_third_of_the_space_fails_and_regret_counts_what_works(index):
    process, rng = failing_process(0, index), np.random.default_rng(0)
    settings = [{k.name: rng.uniform(k.low, k.high) for k in process.problem.knobs} for _ in range(1500)]
    values = np.array([process.measure(setting, trial=0) for setting in settings])
    assert np.isnan(values).mean() == pytest.approx(1 / 3, abs=0.04)
    best, failing = settings[np.nanargmax(values)], settings[np.isnan(values).argmax()]
    good = process.score([failing] * 18 + [best] * 12, best)
    assert good.failed == pytest.approx(3 / 15) and good.regret == pytest.approx(0, abs=0.2)
    assert process.score([best] * 30, failing).regret == 1
    average = settings[np.nanargmin(np.abs(values - np.nanmean(values)))]
    assert math.isclose(process.score([best] * 30, average).regret, 1, abs_tol=0.06)


def test_a_confounded_logs_experiments_span_its_knob():
    log = CONFOUNDED.log(0, 3)
    tried = sorted(setting[log.confounded_knob] for setting, _ in log.experiments)
    assert [{log.confounded_knob: value} for value in (tried[0], tried[-1])] == list(log.ends)
    assert len({outcome[log.system.problem.target] for _, outcome in log.experiments}) == 12
    assert len(log.rows) == 200 and not CONFOUNDED.log(0, 0).experiments
