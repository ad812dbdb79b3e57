"""Gaussian processes and ridge regression against their textbook formulas."""

from dataclasses import replace

import numpy as np
import pytest
from core.belief.gp.surface import SurfaceKernel, _matern, fit_surface
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from core.belief import linalg
from core.belief.mechanism import periodic, ridge
from core.belief.scm import discrepancy as process
from core.belief.scm.discrepancy import fit_discrepancy
from core.errors import RunError
from core.priors import PRIORS
from core.problem import Knob, Problem
from tests.support.beliefs import belief_of

LABELLED = np.array([False, False, True])
SURFACE = SurfaceKernel(LABELLED, np.array([2.0, 0.5, 0.3]), 0.8, np.array([0.1, 0.2, 0.3]))


def points_of(count, seed, unset=0.0):
    generator = np.random.default_rng(seed)
    points = np.column_stack([generator.random((count, 2)), generator.integers(3, size=count)])
    return np.where(generator.random(points.shape) < unset, np.nan, points)


def truth(points):
    return np.sin(4 * points[:, 0]) + 0.5 * (points[:, 2] == 1)


def textbook(kernel, points, responses, noise, queries):
    """Rasmussen and Williams 2006, equations 2.23 and 2.24."""
    count, matrix = len(points), process.covariance(kernel, np.vstack([points, queries]))
    gain = np.linalg.solve(matrix[:count, :count] + np.diag(noise), matrix[:count, count:]).T
    return gain @ responses, matrix[count:, count:] - gain @ matrix[:count, count:]


@pytest.fixture(scope="module")
def discrepancy():
    """The kernel that a belief builds for two numeric knobs and a label."""
    points, labels = points_of(30, 0), ("a", "b", "c")
    problem = Problem("Y", "maximize", (Knob("A", 0, 1), Knob("B", 0, 2), Knob("L", choices=labels)))
    columns = dict(zip("ABLY", [*points.T, truth(points)], strict=True))
    return replace(
        belief_of(problem, columns, levels={"L": labels}).surrogate.discrepancies[0].kernel, size=1.0
    )


@pytest.mark.parametrize("unset", [0, 0.4], ids=["surface", "discrepancy"])
class TestKernels:
    @pytest.fixture
    def kernel(self, unset, discrepancy):
        return discrepancy if unset else SURFACE

    def test_it_is_a_covariance(self, kernel, unset):
        points = points_of(60, 0, unset)
        matrix, variances = kernel.against(points)(points.copy())
        assert_allclose(matrix, matrix.T, atol=1e-12)
        assert_allclose(matrix.diagonal(), variances, atol=1e-12)
        assert np.linalg.eigvalsh(matrix).min() > -1e-9

    @pytest.mark.parametrize("rows", [0, 1, 30])
    def test_conditioning_matches_the_textbook(self, kernel, unset, rows):
        generator = np.random.default_rng(0)
        data = points_of(rows, 1, unset), generator.normal(size=(rows, 2)), generator.uniform(0.01, 0.2, rows)
        queries, fitted = points_of(7, 2, unset), process.condition(kernel, *data)
        mean, covariance = textbook(kernel, *data, queries)
        assert_allclose(fitted.marginal(queries)[0], mean, atol=1e-8)
        assert_allclose(fitted.marginal(queries)[1], covariance.diagonal(), atol=1e-8)
        assert_allclose(fitted.joint(queries)[1], covariance, atol=1e-8)


def test_the_sparse_process_is_close_to_the_exact_one(monkeypatch):
    monkeypatch.setattr(process, "_EXACT_ROWS", 100)
    monkeypatch.setattr(process, "_ANCHORS", 120)
    generator, points, queries = np.random.default_rng(0), points_of(500, 1), points_of(20, 2)
    noise = generator.uniform(0.02, 0.1, 500)
    responses = (truth(points) + generator.normal(size=500) * np.sqrt(noise))[:, None]
    fitted = process.condition(SURFACE, points, responses, noise)
    mean, covariance = textbook(SURFACE, points, responses, noise, queries)
    assert len(fitted.weights) <= 150
    assert_allclose(fitted.marginal(queries)[0], mean, atol=0.02)
    assert_allclose(fitted.marginal(queries)[1], covariance.diagonal(), rtol=0.15)


def test_the_matern_correlation_matches_its_bessel_form():
    squared = np.array([0.01, 0.5, 4.0])
    scaled = np.sqrt(5 * squared)
    assert_allclose(_matern(squared)[0], 2**-1.5 / special.gamma(2.5) * scaled**2.5 * special.kv(2.5, scaled))


@pytest.mark.parametrize("relevant", [(1, 1, 1), (1, 0, 1)])
def test_the_gradient_that_tunes_the_surface_matches_differences(monkeypatch, relevant):
    minimize, calls = optimize.minimize, []
    monkeypatch.setattr(
        optimize, "minimize", lambda *args, **more: calls.append(args) or minimize(*args, **more)
    )
    points = points_of(25, 0)
    fit_surface(points, truth(points), LABELLED, np.array(relevant, bool))
    cost, start = calls[0]
    logs = start + np.random.default_rng(0).normal(size=len(start))
    differences = [(cost(logs + step)[0] - cost(logs - step)[0]) / 2e-5 for step in 1e-5 * np.eye(len(logs))]
    assert_allclose(cost(logs)[1], differences, rtol=1e-5, atol=1e-6)


def test_the_surface_learns_the_function_the_noise_and_which_knob_is_idle():
    points, queries = points_of(120, 0), points_of(50, 1)
    response = truth(points) + 0.1 * np.random.default_rng(2).normal(size=120)
    fitted, noise = fit_surface(points, response, LABELLED, np.ones(3, bool))
    assert_allclose(fitted.marginal(queries)[0][:, 0], truth(queries), atol=0.15)
    assert np.sqrt(noise) == pytest.approx(0.1, rel=0.25)
    flipped = np.where([False, True, False], 1 - queries, queries)
    assert_allclose(fitted.marginal(flipped)[0], fitted.marginal(queries)[0], atol=0.15)


def test_the_discrepancy_stays_small_until_experiments_disagree_and_is_zero_when_nothing_is_set(discrepancy):
    points, noise = points_of(20, 0), np.full(20, 0.01)
    queries = np.vstack([points[:1], np.full(3, np.nan)])
    agreeing, surprised = (
        fit_discrepancy(discrepancy.summary, points, np.full((20, 1), gap), noise, 100) for gap in (0.0, 1.0)
    )
    assert surprised.kernel.size > 2 * agreeing.kernel.size
    mean, variance = surprised.marginal(queries)
    assert mean[0, 0] == pytest.approx(1, abs=0.25)
    assert mean[1, 0] == variance[1] == 0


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


def test_the_evidence_for_a_wave_is_that_of_a_regression_with_it_over_one_without():
    generator = np.random.default_rng(0)
    table, sinusoids = generator.normal(size=(4, 30)), generator.normal(size=(6, 30))
    spreads = np.array([2, 0, 0.5])
    plain = ridge.solve(table @ table.T, spreads)
    for at, factor in enumerate(periodic.log_bayes_factors(table, plain, sinusoids)):
        wider = np.vstack([sinusoids[[at, at + 3]], table])
        fit = ridge.solve(wider @ wider.T, np.r_[[PRIORS.mechanism.periodic_amplitude] * 2, spreads])
        assert factor == pytest.approx(fit.log_evidence - plain.log_evidence)


def test_tuning_finds_the_noise_and_shrinks_the_group_of_idle_features():
    generator = np.random.default_rng(0)
    design = generator.normal(size=(400, 20))
    response = design[:, :10] @ generator.normal(size=10) + 0.5 * generator.normal(size=400)
    tuning = ridge.tune(design.T, response, np.ones(400), np.eye(2).repeat(10, 1), np.array([0.1, 0.1]), 4)
    assert tuning.noise == pytest.approx(0.25, rel=0.25)
    assert tuning.scales[-1] < 0.1 < tuning.scales[0]


@pytest.mark.parametrize(
    "matrix", [[[1.0, 2], [2, 1]], [[1.0, np.nan], [np.nan, 1]]], ids=["indefinite", "nan"]
)
def test_a_covariance_that_cannot_be_factored_raises(matrix):
    with pytest.raises(RunError, match="could not be built"):
        linalg.inverse_root(np.array(matrix))
