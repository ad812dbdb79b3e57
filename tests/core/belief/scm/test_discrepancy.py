"""The Gaussian process of the model discrepancy against its textbook formulas."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from core.belief.scm import discrepancy
from core.belief.scm.discrepancy import condition, covariance, fit_discrepancy
from core.problem import Knob, Problem
from tests.support.beliefs import belief_of


def points_of(count, seed, unset=0.0):
    generator = np.random.default_rng(seed)
    points = np.column_stack([generator.random((count, 2)), generator.integers(3, size=count)])
    return np.where(generator.random(points.shape) < unset, np.nan, points)


def truth(points):
    return np.sin(4 * points[:, 0]) + 0.5 * (points[:, 2] == 1)


def textbook(kernel, points, responses, noise, queries):
    """Rasmussen and Williams 2006, equations 2.23 and 2.24."""
    count, matrix = len(points), covariance(kernel, np.vstack([points, queries]))
    gain = np.linalg.solve(matrix[:count, :count] + np.diag(noise), matrix[:count, count:]).T
    return gain @ responses, matrix[count:, count:] - gain @ matrix[:count, count:]


@pytest.fixture(scope="module")
def kernel():
    """The kernel that a belief builds for two numeric knobs and a label."""
    points, labels = points_of(30, 0), ("a", "b", "c")
    problem = Problem("Y", "maximize", (Knob("A", 0, 1), Knob("B", 0, 2), Knob("L", choices=labels)))
    columns = dict(zip("ABLY", [*points.T, truth(points)], strict=True))
    return replace(
        belief_of(problem, columns, levels={"L": labels}).surrogate.discrepancies[0].kernel, size=1.0
    )


def test_the_kernel_is_a_covariance(kernel):
    points = points_of(60, 0, unset=0.4)
    matrix, variances = kernel.against(points)(points.copy())
    assert_allclose(matrix, matrix.T, atol=1e-12)
    assert_allclose(matrix.diagonal(), variances, atol=1e-12)
    assert np.linalg.eigvalsh(matrix).min() > -1e-9


@pytest.mark.parametrize("rows", [0, 1, 30])
def test_conditioning_matches_the_textbook(kernel, rows):
    generator = np.random.default_rng(0)
    data = points_of(rows, 1, unset=0.4), generator.normal(size=(rows, 2)), generator.uniform(0.01, 0.2, rows)
    queries, fitted = points_of(7, 2, unset=0.4), condition(kernel, *data)
    mean, joint = textbook(kernel, *data, queries)
    assert_allclose(fitted.marginal(queries)[0], mean, atol=1e-8)
    assert_allclose(fitted.marginal(queries)[1], joint.diagonal(), atol=1e-8)
    assert_allclose(fitted.joint(queries)[1], joint, atol=1e-8)


def test_the_sparse_process_is_close_to_the_exact_one(kernel, monkeypatch):
    monkeypatch.setattr(discrepancy, "_EXACT_ROWS", 100)
    monkeypatch.setattr(discrepancy, "_ANCHORS", 120)
    generator, points, queries = np.random.default_rng(0), points_of(500, 1), points_of(20, 2)
    noise = generator.uniform(0.02, 0.1, 500)
    responses = (truth(points) + generator.normal(size=500) * np.sqrt(noise))[:, None]
    fitted = condition(kernel, points, responses, noise)
    mean, joint = textbook(kernel, points, responses, noise, queries)
    assert len(fitted.weights) <= 150
    assert_allclose(fitted.marginal(queries)[0], mean, atol=0.02)
    assert_allclose(fitted.marginal(queries)[1], joint.diagonal(), rtol=0.15)


def test_the_discrepancy_stays_small_until_experiments_disagree_and_is_zero_when_nothing_is_set(kernel):
    points, noise = points_of(20, 0), np.full(20, 0.01)
    queries = np.vstack([points[:1], np.full(3, np.nan)])
    agreeing, surprised = (
        fit_discrepancy(kernel.summary, points, np.full((20, 1), gap), noise, 100) for gap in (0.0, 1.0)
    )
    assert surprised.kernel.size > 2 * agreeing.kernel.size
    mean, variance = surprised.marginal(queries)
    assert mean[0, 0] == pytest.approx(1, abs=0.25)
    assert mean[1, 0] == variance[1] == 0
