"""A candidate's rewards, against answers worked out another way."""

import numpy as np
import pytest

from core.served.rewards import precision_shares, true_knowledge_gradients


def correlated_draws(mean, covariance):
    """Draws whose mean and covariance are exactly those given."""
    normals = np.random.default_rng(0).standard_normal((len(mean), 200))
    normals -= normals.mean(1, keepdims=True)
    white = np.linalg.solve(np.linalg.cholesky(np.cov(normals, bias=True)), normals)
    return np.array(mean)[:, None] + np.linalg.cholesky(covariance) @ white


def gradients(mean, covariance, truth, *, repeatable=True, payoffs=None):
    truth = np.array(truth, float)
    payoffs = truth if payoffs is None else np.array(payoffs, float)
    draws, indices = correlated_draws(mean, covariance), np.arange(len(mean))
    return true_knowledge_gradients(draws, 0.01, truth, payoffs, indices, 0.0, repeatable=repeatable)


def test_finding_the_better_candidate_is_worth_the_difference():
    found = gradients([1, 0, 0], np.diag([1e-6, 4, 4]), truth=[1, 3, -2])
    assert found == pytest.approx([0, 2, 0], abs=1e-3)


def test_exposing_a_false_leader_is_worth_what_it_would_have_cost():
    assert gradients([2, 1], np.diag([4, 1e-6]), truth=[-1, 1]) == pytest.approx([2, 0], abs=1e-3)


def test_a_misleading_neighbour_costs_what_the_belief_then_loses():
    covariance = np.array([[1e-6, 0, 0], [0, 1, 1.9], [0, 1.9, 4]])
    assert gradients([1, 0, 0], covariance, truth=[1, 2, -3])[1] == pytest.approx(-4, abs=1e-3)


def test_a_setting_that_is_used_up_teaches_only_about_the_others():
    covariance = np.array([[1e-6, 0, 0, 0], [0, 1, 0.9, 0], [0, 0.9, 1, 0], [0, 0, 0, 1]])
    found = gradients([1, 0, 0, 0], covariance, [1, 2, 5, 9], repeatable=False, payoffs=[0, 1, 4, 8])
    # The second leads to the third, which beats it by 3. The last is the best, but leads nowhere.
    assert found[[1, 3]] == pytest.approx([3, 0], abs=1e-3)


def test_a_share_is_the_fall_in_a_coefficients_variance():
    generator = np.random.default_rng(0)
    seen, new = generator.normal(size=(20, 3)) @ np.triu(np.ones((3, 3))), generator.normal(0, 2, (4, 1, 3))
    shares = precision_shares(seen, new, np.array([True, True, False]))

    def variance(rows, at):
        design = np.column_stack([rows[:, sorted({0, 1, at})], np.ones(len(rows))])
        return np.linalg.inv(design.T @ design + np.eye(design.shape[1]))[at, at]

    falls = [
        [1 - variance(np.vstack([seen, row]), at) / variance(seen, at) for at in range(3)] for row in new
    ]
    assert shares == pytest.approx(np.array(falls))
