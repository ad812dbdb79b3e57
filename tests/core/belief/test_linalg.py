"""Gaussian linear algebra against its textbook formulas, on NumPy and on JAX."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from core.belief import linalg
from core.errors import RunError

on_both = pytest.mark.parametrize(
    ("prepared", "error"), [(lambda function: function, 1e-9), (jax.jit, 2e-4)], ids=["numpy", "jax"]
)


@on_both
@pytest.mark.parametrize("rows", [0, 2, 12])
def test_the_posterior_of_a_regression_is_the_conditional_gaussian(prepared, error, rows):
    table, sds = np.random.default_rng(0).normal(size=(rows, 6)), np.array([2, 1, 0, 0.3, 0.01])
    design, response, prior = table[:, :-1], table[:, -1], np.diag(sds**2)
    mean, root, misfit = prepared(linalg.gaussian_posterior)(table.T @ table, sds, np.eye(5))
    inverse = np.linalg.inv(design @ prior @ design.T + np.eye(rows))
    gain = prior @ design.T @ inverse
    assert_allclose(mean, gain @ response, atol=error)
    assert_allclose(root @ root.T, prior - gain @ design @ prior, atol=error)
    assert misfit == pytest.approx(response @ inverse @ response, abs=error)


@on_both
@pytest.mark.parametrize("rows", [1, 5])
def test_the_log_density_is_that_of_scipy(prepared, error, rows):
    generator = np.random.default_rng(0)
    roots, residuals = generator.normal(size=(2, 3, rows, 8)), generator.normal(size=(2, 3, rows))
    covariances = roots @ roots.mT
    found = prepared(linalg.log_density)(covariances, residuals) - rows / 2 * np.log(2 * np.pi)
    for at in np.ndindex(2, 3):
        expected = stats.multivariate_normal(cov=covariances[at]).logpdf(residuals[at])
        assert found[at] == pytest.approx(expected, abs=error)


@pytest.mark.parametrize(
    "matrix", [[[1.0, 2], [2, 1]], [[1.0, np.nan], [np.nan, 1]]], ids=["indefinite", "nan"]
)
def test_a_covariance_that_cannot_be_factored_raises(matrix):
    with pytest.raises(RunError, match="could not be built"):
        linalg.inverse_root(np.array(matrix))
