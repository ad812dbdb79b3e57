"""Fronts and their volumes, against counting the cells of a grid."""

from itertools import product

import numpy as np
import pytest

from core.acquisition.objective import non_dominated, undominated_by


def cells_under(points, size):
    corners = np.array(list(product(range(1, size + 1), repeat=points.shape[1])))
    return (corners[:, None] <= points).all(2).any(1).sum()


@pytest.mark.parametrize("objectives", [1, 2, 3, 4])
def test_the_improvement_is_the_cells_that_a_point_adds(objectives):
    generator = np.random.default_rng(objectives)
    known, new = generator.integers(-1, 7, (12, objectives)), generator.integers(-1, 9, (30, objectives))
    region = undominated_by(1.0 * known, np.zeros(objectives))
    added = [cells_under(np.vstack([known, point]), 8) - cells_under(known, 8) for point in new]
    assert max(added) > 0
    assert region.improvement(1.0 * new.T).tolist() == added
    lifted = new.T + region.shortfall(1.0 * new.T)
    assert (region.improvement(lifted + 0.01) > 0).all()
    assert (region.improvement(lifted)[np.array(added) == 0] == 0).all()


def test_the_front_is_what_nothing_beats():
    points = np.random.default_rng(0).integers(0, 6, (80, 3))
    points[:, 0] -= points[:, 1]
    unbeaten = {
        tuple(p) for p in points if not any((other >= p).all() and (other > p).any() for other in points)
    }
    assert len(unbeaten) > 3
    assert sorted(map(tuple, points[non_dominated(points)])) == sorted(unbeaten)
