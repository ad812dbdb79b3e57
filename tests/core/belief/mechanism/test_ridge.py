"""Bayesian ridge regression against its textbook formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from core.belief.mechanism import ridge
from core.priors import PRIORS


def test_a_round_of_tuning_matches_the_gaussian_formulas():
    generator = np.random.default_rng(0)
    design, response = generator.normal(size=(12, 4)), generator.normal(size=12)
    noise, variances = generator.uniform(0.1, 1, 12), np.array([4, 1, 0.1, 1e-4])
    mean, _, determined = ridge.update(
        design.T, response, 1 / noise, np.eye(4), variances, variances, PRIORS.mechanism
    )
    gain = np.linalg.solve(design * variances @ design.T + np.diag(noise), design * variances).T
    assert_allclose(mean, gain @ response)
    assert determined == pytest.approx(np.trace(design @ gain))


def test_tuning_finds_the_noise_and_shrinks_the_group_of_idle_features():
    generator = np.random.default_rng(0)
    design = generator.normal(size=(400, 20))
    response = design[:, :10] @ generator.normal(size=10) + 0.5 * generator.normal(size=400)
    tuning = ridge.tune(design.T, response, np.ones(400), np.eye(2).repeat(10, 1), np.array([0.1, 0.1]), 4)
    assert tuning.noise == pytest.approx(0.25, rel=0.25)
    assert tuning.scales[-1] < 0.1 < tuning.scales[0]
