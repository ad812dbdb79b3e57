import numpy as np
import pytest

from core.served.rewards import precision_shares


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
