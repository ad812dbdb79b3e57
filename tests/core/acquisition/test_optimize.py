"""The search, on functions whose maximum a grid or a formula gives."""

from itertools import product

import numpy as np
import pytest

from core.acquisition.optimize import search
from core.acquisition.utility import utility_of
from core.history import empty_history
from core.priors import Effort
from core.problem import Knob, Mixture, Problem
from core.space.search_space import build_space
from core.space.snapping import setting_of
from tests.support.beliefs import belief_of, maximise_y, normals


def space_of(problem):
    return build_space(problem, empty_history(problem, sorted(("Y", *problem.knob_names))))


def best_found(space, utility, seed, coefficient=0.0):
    size = len(space.knobs)
    found = search(
        space,
        utility,
        np.ones(size),
        np.zeros((0, size)),
        [coefficient],
        Effort(10, 8, 30, draws=6 if space.optional.all() else 512),
        np.random.default_rng(seed),
    )
    assert space.allows(found.points).all()
    return found.points[found.score(coefficient).argmax()]


def certain(function):
    return lambda points: function(points)[:, None] * np.ones(2)


def grid(space, steps):
    points = np.array(list(product([np.nan, *np.linspace(0, 1, steps)], repeat=len(space.knobs))))
    return points[space.allows(points)]


def hills(points):
    """Each knob has two peaks, of which the narrower is higher; the first two knobs also interact."""
    peaks = np.exp(-(((points - 0.2) / 0.2) ** 2)) + 1.5 * np.exp(-(((points - 0.83) / 0.1) ** 2))
    return np.nan_to_num(peaks) @ [1, 0.7, 0.9] + 0.5 * np.nan_to_num(points[:, 0] * points[:, 1])


@pytest.mark.parametrize(
    "options", [{}, {"max_set_size": 1}, {"max_set_size": 2}, {"designed": True}], ids=str
)
def test_it_does_as_well_as_a_fine_grid(options):
    space = space_of(maximise_y("A", "B", "C", **options))
    found = np.array([best_found(space, certain(hills), seed) for seed in range(5)])
    assert hills(found).min() > 0.97 * hills(grid(space, 41)).max()


@pytest.mark.parametrize("designed", [False, True])
@pytest.mark.parametrize("coefficient", [0, 2])
def test_it_does_as_well_as_a_grid_on_a_real_belief(designed, coefficient):
    a, b, y = normals(0, 3, 80)
    columns = {"A": a, "B": b, "Y": np.sin(1.5 * a) - (b - 0.5) ** 2 / 2 + 0.2 * y}
    belief = belief_of(
        maximise_y("A", "B", designed=designed), columns, was_set={"A": designed, "B": designed}
    )
    space = belief.space
    utility = utility_of(belief, space)
    draws = utility(np.vstack([best_found(space, utility, 0, coefficient), grid(space, 31)]))
    scores = draws.mean(1) + coefficient * draws.std(1)
    assert scores[0] > scores.max() - 0.05


def test_it_picks_the_three_best_of_twenty_knobs():
    space = space_of(maximise_y(*(f"K{at:02}" for at in range(20)), max_set_size=3))
    slopes = normals(1, 1, 20)[0]
    best = best_found(space, certain(lambda points: np.nan_to_num(2 * points - 1) @ slopes), 0)
    assert np.nan_to_num(2 * best - 1) @ slopes == pytest.approx(np.sort(np.abs(slopes))[-3:].sum(), rel=0.01)


def test_it_finds_the_best_blend():
    knobs = tuple(Knob(name, 0, 1) for name in "ABC")
    space = space_of(Problem("Y", "maximize", knobs, mixtures=(Mixture(("A", "B", "C"), 1),)))
    # The nearest blend to (0.9, 0.5, 0) takes 0.2 from each of the first two parts.
    best = best_found(space, certain(lambda points: -((points - [0.9, 0.5, 0]) ** 2).sum(1)), 0)
    assert best == pytest.approx([0.7, 0.3, 0], abs=0.02)


@pytest.mark.parametrize(("most", "budget"), [(None, np.inf), (1, np.inf), (None, 4), (None, 2)])
def test_a_small_space_is_listed_whole(most, budget):
    knobs = (
        Knob("A", 0, 3, integer=True),
        Knob("B", 0.5, 4, integer=True),
        Knob("L", choices=("x", "y"), cost=3),
        Knob("N", choices=(10, 0.5)),
    )
    mixtures = () if most else (Mixture(("A", "B"), 4),)
    problem = Problem("Y", "maximize", knobs, most, mixtures=mixtures)
    expected = set()
    for values in product([None, 0, 1, 2, 3], [None, 1, 2, 3, 4], [None, "x", "y"], [None, 10, 0.5]):
        setting = {name: value for name, value in zip("ABLN", values, strict=True) if value is not None}
        blended = values[:2] == (None, None) or (None not in values[:2] and sum(values[:2]) == 4)
        if (
            0 < len(setting) <= problem.set_size
            and problem.cost(setting) <= budget
            and (blended or not mixtures)
        ):
            expected.add(frozenset(setting.items()))
    space = space_of(problem).within(budget)
    listed = [frozenset(setting_of(space, point).items()) for point in space.listed]
    assert set(listed) == expected
    assert len(listed) == len(expected)


@pytest.mark.parametrize("seed", range(4))
def test_the_best_of_many_labels_is_found_for_every_knob(seed):
    labels = tuple(f"label {number}" for number in range(60))
    space = space_of(Problem("Y", "maximize", tuple(Knob(name, choices=labels) for name in "ABC")))
    effects = np.random.default_rng(seed).random((3, len(labels)))

    def total(points):
        chosen = effects[np.arange(3), np.nan_to_num(points).astype(int)]
        return (chosen * ~np.isnan(points)).sum(1)

    assert best_found(space, certain(total), seed).tolist() == effects.argmax(1).tolist()
