"""The scores of labels with many levels, and of knobs with wide ranges."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from core.campaign.recommend import recommend
from core.problem import Knob, Problem
from tests.support.beliefs import belief_of, maximise_y, normals


def with_labels(seed, levels, effect, others):
    generator, names = np.random.default_rng(seed), tuple(f"l{at}" for at in range(levels))
    labels, means = generator.permutation(4 * levels) % levels, effect * generator.normal(size=levels)
    means[levels - 3] = 4 * effect
    x, y, *rest = normals(seed, 2 + others, len(labels))
    columns = {"L": labels, "X": x, "Y": means[labels] + 0.5 * x + 0.5 * y}
    columns |= {f"N{at:02}": column for at, column in enumerate(rest)}
    problem = Problem("Y", "maximize", (Knob("L", choices=names), Knob("X", -2, 2)))
    return belief_of(problem, columns, levels={"L": names})


@pytest.mark.parametrize(("levels", "others"), [(30, 0), (100, 0), (100, 35)])
def test_a_knob_with_many_labels_is_found_with_its_best_label(levels, others):
    belief = with_labels(0, levels, 1.0, others)
    assert belief.parents()["L"] > 0.85  # Observations cannot rule out a hidden cause.
    assert recommend(belief, 0).options[0].setting["L"] == f"l{levels - 3}"


@pytest.mark.parametrize("levels", [5, 100])
def test_idle_labels_are_no_cause(levels):
    chances = [with_labels(seed, levels, 0.0, 0).parents()["L"] for seed in range(8)]
    assert max(chances) < 0.9 and np.mean(chances) < 0.2


@pytest.mark.parametrize("gaps", [False, True])
def test_the_range_of_a_knob_does_not_change_the_edges(gaps):
    x, m, y = normals(2, 3, 60)
    columns = {"X": np.where(gaps & (np.arange(60) % 6 == 0), np.nan, x), "M": x + m, "Y": x + 0.5 * y}
    narrow, wide = (belief_of(maximise_y("X", reach=reach), columns).edges for reach in (3, 3000))
    assert_allclose(wide, narrow, atol=0.02)


def test_runs_far_beyond_the_observations_show_an_effect_too_small_for_those():
    """X follows exactly from a cause C, so only experiments can tell. They put its slope 3 errors from 0."""
    chances, rows = [], np.arange(216)
    for seed in range(6):
        c, y = normals(seed, 2, len(rows))
        y[200:] -= np.tile(y[200:].reshape(-1, 2).mean(0), 8)  # The noise cancels at either end.
        x = np.where(rows < 200, c, np.resize([-6, 6], len(rows)))
        columns = {"C": c, "X": x, "Y": 0.5 * c + 3 / (6 * 16**0.5) * x + y}
        belief = belief_of(maximise_y("X", reach=6), columns, was_set={"X": rows >= 200})
        chances.append(belief.parents()["X"])
    assert np.mean(chances) > 0.75
