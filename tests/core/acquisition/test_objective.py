"""Fronts and their volumes, against counting the cells of a grid."""

import numpy as np
import pytest

from core.acquisition import objective
from core.acquisition.objective import non_dominated, undominated_by


def cells_under(points, size):
    covered = np.zeros((size,) * points.shape[1], bool)
    for point in points.clip(0).astype(int).tolist():
        covered[tuple(map(slice, point))] = True
    return covered.sum()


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


def on_sphere(seed, count, objectives):
    points = np.abs(np.random.default_rng(seed).normal(size=(count, objectives)))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def test_a_long_front_of_four_objectives_is_exact():
    known = np.rint(20 * on_sphere(0, 70, 4))
    new = np.vstack([known[:3], known[:3] + 1, np.rint(21 * on_sphere(1, 3, 4)).clip(max=21)])
    assert len(non_dominated(known)) >= 60
    before = cells_under(known, 21)
    added = [cells_under(np.vstack([known, point]), 21) - before for point in new]
    assert undominated_by(known, np.zeros(4)).improvement(new.T).tolist() == added


@pytest.mark.parametrize("objectives", [3, 4, 5])
def test_beyond_the_boxes_the_estimate_converges_and_the_front_gains_nothing(objectives, monkeypatch):
    known, new = on_sphere(0, 20, objectives), 1.2 * on_sphere(1, 20, objectives)
    monkeypatch.setattr(objective, "_MOST_BOXES", 2**16)
    exact = undominated_by(known, np.full(objectives, -0.3)).improvement(new.T)
    monkeypatch.setattr(objective, "_MOST_BOXES", 10)
    monkeypatch.setattr(objective, "_RAYS", 2**16)
    region = undominated_by(known, np.full(objectives, -0.3))
    assert region.improvement(new.T) == pytest.approx(exact, rel=0.1)
    assert not region.improvement(known.T).any()
