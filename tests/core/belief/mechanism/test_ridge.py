"""Bayesian ridge regression against its textbook formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from core.belief.mechanism import ridge


def test_ridge_regression_matches_the_gaussian_formulas():
    generator = np.random.default_rng(0)
    design, response = generator.normal(size=(12, 4)), generator.normal(size=12)
    noise, variances = generator.uniform(0.1, 1, 12), np.array([4, 1, 0.1, 1e-4])
    table = ridge.weighted(design.T, response, 1 / noise)
    fit = ridge.solve(table @ table.T, np.sqrt(variances))
    marginal = design * variances @ design.T + np.diag(noise)
    gain = np.linalg.solve(marginal, design * variances).T
    mean, root = np.hsplit(fit.weights(np.eye(4)), [1])
    assert_allclose(mean[:, 0], gain @ response)
    assert_allclose(root @ root.T, np.diag(variances) - gain @ design * variances, atol=1e-10)
    without = stats.norm(0, np.sqrt(noise)).logpdf(0).sum()
    assert fit.log_evidence == pytest.approx(
        stats.multivariate_normal(cov=marginal).logpdf(response) - without
    )


def test_tuning_finds_the_noise_and_shrinks_the_group_of_idle_features():
    generator = np.random.default_rng(0)
    design = generator.normal(size=(400, 20))
    response = design[:, :10] @ generator.normal(size=10) + 0.5 * generator.normal(size=400)
    tuning = ridge.tune(design.T, response, np.ones(400), np.eye(2).repeat(10, 1), np.array([0.1, 0.1]), 4)
    assert tuning.noise == pytest.approx(0.25, rel=0.25)
    assert tuning.scales[-1] < 0.1 < tuning.scales[0]
