"""Fitting the priors, against the closed form of a normal hierarchy."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from core.priors import PRIORS
from validation.priors import FIELDS, Sample, folds_of, log_gain, maximise

START = replace(PRIORS.network, label_roughness=(1.0, 2.0))


def sample_given(reading, generator):
    """Draw a standard normal's posterior, given a reading of it with unit noise."""
    moments = np.zeros((4000, len(FIELDS), 3))
    values = generator.normal(reading / 2, 0.5**0.5, (len(moments), 1))
    moments[:, FIELDS.index("label_roughness")] = values ** np.arange(3)
    return Sample(moments)


def test_the_fitted_mean_maximises_the_marginal_likelihood_and_other_priors_stay():
    generator = np.random.default_rng(0)
    readings = generator.normal(0.5, 2**0.5, 200)
    fitted = maximise([sample_given(reading, generator) for reading in readings], START)
    assert fitted.label_roughness == pytest.approx((1 + 2 * readings.mean(), 2), abs=0.04)
    assert replace(fitted, label_roughness=START.label_roughness) == START


def test_the_gain_in_evidence_is_the_ratio_of_the_marginal_densities():
    found = log_gain(
        sample_given(1.5, np.random.default_rng(0)), START, replace(START, label_roughness=(2.0, 2.0))
    )
    assert found == pytest.approx(np.diff(stats.norm.logpdf(1.5, [0, 0.5], 2**0.5))[0], abs=0.02)


def test_folds_hold_whole_families_and_are_balanced():
    tables = [SimpleNamespace(family=family) for family in "aaaabbccde"]
    assert folds_of(tables, 2) == [("a", "d"), ("b", "c", "e")]
