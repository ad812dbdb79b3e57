from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

from cbo_cli.terminal.checks import junit_xml
from core.errors import RunError
from validation.statistics import mean_interval
from validation.verdicts import Check, Report


@pytest.mark.parametrize("level", [0.8, 0.99])
def test_the_interval_matches_a_t_test(level):
    values = np.random.default_rng(0).normal(1, 2, 7)
    expected = stats.ttest_1samp(values, 0).confidence_interval(level)
    assert mean_interval(values, level).interval == pytest.approx(tuple(expected))


def test_one_value_or_a_tie_proves_nothing():
    assert mean_interval([5.0]).interval is None
    for mean in (mean_interval([5.0]), mean_interval([0.0, 0.0])):
        assert not mean.above_zero and not mean.below_zero


@pytest.mark.parametrize("values", [[], [1.0, float("nan")]])
def test_missing_values_are_not_averaged(values):
    with pytest.raises(RunError):
        mean_interval(values)


def test_junit_keeps_any_text_as_text():
    checks = (Check("<a> & \x1b", False, 0.5, (0.25, 0.75), 'say "no"'), Check("fine", True, 1.0, None, ""))
    failed, passed, skipped = ElementTree.fromstring(junit_xml("t", Report(checks, unjudged=("later",))))[0]
    assert failed.get("name") == "<a> & \ufffd"
    assert failed.find("failure").get("message") == '0.5 [0.25, 0.75]: say "no"'
    assert passed.find("failure") is None and skipped.find("skipped") is not None
