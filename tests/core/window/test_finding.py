"""Windows of processes that are known exactly, against closed forms and brute force."""

from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
from scipy.special import ndtr, ndtri

from core.problem import Bound, Candidates, Knob, Limit, Mixture, Problem
from core.window.finding import find_window
from core.window.records import Specification
from tests.support.known_runs import known_runs

SPARE = 0.1 * ndtri(0.9)  # by which an expected value must clear its specification, given the noise
A, B, C = (Knob(name, 0, 1) for name in "abc")


def problem_of(*knobs, **options):
    return Problem("y", "maximize", knobs, **{"designed": True} | options)


def window_of(problem, outputs, at_least=None, at_most=None, **options):
    return find_window(known_runs(problem, outputs, **options), Specification(at_least, at_most), 0)


def causes(window):
    return {
        (edge.knob, edge.value if edge.side == "label" else edge.side): edge.name or edge.cause
        for edge in window.edges
    }


def test_under_a_plane_each_knob_takes_an_equal_share_of_the_room():
    window = window_of(problem_of(A, B, C), lambda k: 4 * k.a + 12 * k.b, at_most=4 + SPARE)
    assert window.ranges["a"] == pytest.approx((0, 2 / 4), abs=0.03)
    assert window.ranges["c"] == (0, 1)
    assert 0.98 / 12 < window.volume <= 1 / 12
    worst = 4 * window.ranges["a"][1] + 12 * window.ranges["b"][1]
    assert 0.9 <= window.chance == pytest.approx(ndtr((4 + SPARE - worst) / 0.1))
    assert dict(window.option.setting) == pytest.approx({"a": 0.25, "b": 1 / 12, "c": 0.5}, abs=0.03)
    assert [name for name, cause in causes(window).items() if cause != "range"] == [
        ("a", "high"),
        ("b", "high"),
    ]


def test_of_two_discs_the_larger_holds_its_inscribed_square():
    def peaks(k):
        return np.maximum(3 - 10 * np.hypot(k.a - 0.65, k.b - 0.6), 6 - 40 * np.hypot(k.a - 0.15, k.b - 0.2))

    window, half = window_of(problem_of(A, B), peaks, at_least=-SPARE), 0.3 / 2**0.5
    assert window.ranges["a"] == pytest.approx((0.65 - half, 0.65 + half), abs=0.02)
    assert 0.97 < window.volume / (2 * half) ** 2 <= 1
    assert dict(window.option.setting) == pytest.approx({"a": 0.65, "b": 0.6}, abs=0.01)


def test_a_dip_between_sound_corners_is_found():
    window = window_of(problem_of(A, B), lambda k: 20 * (np.hypot(k.a - 0.3, k.b - 0.5) - 0.04), -SPARE)
    assert 0.34 <= window.ranges["a"][0] < 0.35
    assert (window.ranges["a"][1], window.ranges["b"]) == (1, (0, 1))


def test_two_outputs_share_the_chance_and_each_binds_its_own_edge():
    problem = problem_of(A, B, limits=(Limit("z", high=2),))
    window = window_of(problem, lambda k: [4 * k.a, 4 * k.b], at_least=2)
    spare = 0.1 * ndtri(0.9**0.5) / 4
    assert (window.ranges["a"][0], window.ranges["b"][1]) == pytest.approx(
        (0.5 + spare, 0.5 - spare), abs=0.004
    )
    assert (causes(window)["a", "low"], causes(window)["b", "high"]) == ("y", "z")


def test_the_worst_of_several_uncertain_corners_has_the_assurance():
    """Each end of each label errs independently, so the box needs more room than any one point."""
    problem = problem_of(A, Knob("s", choices=tuple("pqrstu")))
    window = window_of(problem, lambda k: 10 * k.a, at_least=5, sd=0.2, noise=0.05)
    room = (10 * window.ranges["a"][0] - 5 - 0.05 * ndtri(0.85)) / 0.2
    assert len(window.ranges["s"]) == 6
    assert ndtri(0.9 ** (1 / 6)) - 0.1 < room < ndtri(0.9 ** (1 / 64)) + 0.2


def test_every_corner_keeps_a_constraint():
    window = window_of(problem_of(A, B, constraints=("a + 2 * b <= 1",)), lambda k: 5 + k.a, at_least=0)
    assert window.ranges["a"][1] + 2 * window.ranges["b"][1] <= 1
    assert window.volume > 0.97 / 8
    assert causes(window)["b", "high"] == "a + 2 * b <= 1"


@pytest.mark.parametrize("seed", range(3))
def test_labels_steps_and_exclusions_match_an_enumeration(seed):
    table = np.random.default_rng(seed).random((4, 3, 5)) < 0.85
    knobs = Knob("s", choices=tuple("pqrs")), Knob("t", choices=tuple("xyz")), Knob("n", 0, 4, integer=True)
    problem = problem_of(*knobs, exclude=({"s": "p", "t": "y"},))
    window = window_of(
        problem, lambda k: 5.0 * table[tuple(np.rint([k.s, k.t, k.n]).astype(int))], 2, rows=300
    )
    table[0, 1] = False

    def subsets(count):
        return [list(some) for size in range(count) for some in combinations(range(count), size + 1)]

    runs = [list(range(low, high)) for low, high in combinations(range(6), 2)]
    parts = [table[np.ix_(*box)] for box in product(subsets(4), subsets(3), runs)]
    own = [[knob.choices.index(label) for label in window.ranges[knob.name]] for knob in knobs[:2]]
    inside = table[np.ix_(*own, range(window.ranges["n"][0], window.ranges["n"][1] + 1))]
    assert inside.all()
    assert inside.size == max(part.size for part in parts if part.all()) == round(window.volume * table.size)


def test_coarse_steps_too_many_to_list_match_an_enumeration():
    problem = problem_of(*(Knob(name, 0, 19, integer=True) for name in "abc"))
    window = window_of(problem, lambda k: k.a + 2 * k.b + 3 * k.c, at_most=31.5 + SPARE)
    sizes = [(a + 1) * (b + 1) * (c + 1) for a, b, c in np.ndindex(20, 20, 20) if a + 2 * b + 3 * c <= 31]
    assert 0.95 * max(sizes) <= round(window.volume * 20**3) <= max(sizes)


@pytest.mark.parametrize(("loss", "labels"), [(2, ("p", "q")), (5, ("p",))])
def test_a_label_is_taken_only_if_it_is_worth_the_range_that_it_costs(loss, labels):
    problem = problem_of(Knob("a", 0, 10, step=0.25), Knob("s", choices=("p", "q")))
    window = window_of(problem, lambda k: k.a - loss * k.s, at_least=2.9 - SPARE)
    assert dict(window.ranges) == {"a": (3 + loss * (len(labels) - 1), 10), "s": labels}


def test_a_log_scale_measures_its_range_in_decades():
    problem = problem_of(Knob("a", 0.01, 100, scale="log"), B)
    window = window_of(problem, lambda k: 2 * np.log10(100 * k.a) + 8 * k.b, at_most=8 + SPARE)
    assert np.log10(window.ranges["a"]) == pytest.approx((-2, 0), abs=0.1)
    assert 0.98 / 4 < window.volume <= 1 / 4


def test_one_part_of_a_mixture_makes_up_the_total():
    problem = problem_of(A, B, C, mixtures=(Mixture(("a", "b", "c"), 1),))
    window = window_of(problem, lambda k: 20 * k.c, at_least=4 - SPARE, at_most=6 + SPARE, rows=400)
    (low, high), (balance,) = (
        window.ranges["c"],
        {k for (k, _), why in causes(window).items() if "balance" in why},
    )
    other = window.ranges[({"a", "b"} - {balance}).pop()]
    assert (low, high) == pytest.approx((0.2, 0.3), abs=0.003)
    assert other == pytest.approx((0, 0.7), abs=0.005)
    assert window.ranges[balance] == pytest.approx((1 - high - other[1], 1 - low - other[0]))
    assert sum(window.option.setting.values()) == pytest.approx(1)


def test_the_box_spans_candidates_and_its_set_point_is_one():
    rows = [{"a": a, "b": b} for a, b in np.random.default_rng(0).random((40, 2)).round(2).tolist()]
    window = window_of(
        problem_of(A, B, candidates=Candidates.of(rows)), lambda k: 9 * k.a, 4.5 - SPARE, rows=200
    )
    good = [row for row in rows if row["a"] > 0.5]
    assert window.volume == len(good) / 40
    assert window.ranges["a"] == (min(row["a"] for row in good), max(row["a"] for row in good))
    assert dict(window.option.setting) in good


def test_it_keeps_to_the_values_and_the_combinations_that_were_run():
    labels = Knob("s", choices=("p", "q"))
    run = problem_of(A, B, Knob("c", 0.2, 0.6), labels, constraints=("a + b <= 1",), exclude=({"s": "q"},))
    window = window_of(problem_of(A, B, C, labels), lambda k: 5 + k.a, at_least=0, within=run)
    assert 0.2 <= window.ranges["c"][0] < window.ranges["c"][1] <= 0.6
    assert 1 < window.ranges["a"][1] + window.ranges["b"][1] < 1.6
    assert np.ptp(window.ranges["a"]) * np.ptp(window.ranges["b"]) > 0.3
    assert causes(window)["s", "q"] == causes(window)["c", "low"] == "data"
    assert "data" in (causes(window)["a", "high"], causes(window)["b", "high"])


def test_without_a_window_the_best_chance_is_given_and_can_be_had():
    belief = known_runs(problem_of(A), lambda k: 1 - (k.a - 0.4) ** 2, sd=0.02)
    none = find_window(belief, Specification(0.95), 0)
    assert none.ranges is None
    assert none.chance == pytest.approx(ndtr(0.05 / np.hypot(0.1, 0.02)), abs=0.005)
    assert none.option.setting["a"] == pytest.approx(0.4, abs=0.01)
    assert find_window(belief, Specification(0.95, chance=none.chance - 0.01), 0).ranges is not None


def test_a_bound_makes_a_specification_certain_or_impossible():
    belief = known_runs(problem_of(A, bounds=(Bound("y", 0, 1),)), lambda k: k.a)
    assert dict(find_window(belief, Specification(at_most=1), 0).ranges) == {"a": (0, 1)}
    assert find_window(belief, Specification(at_least=1.01), 0).chance == 0


def test_no_more_knobs_are_set_than_may_be():
    problem = replace(problem_of(A, B, C, designed=False), max_set_size=1)
    window = window_of(problem, lambda k: np.nan_to_num(8 * k.b), at_least=4 - SPARE)
    assert list(window.ranges) == ["b"]
    assert window.ranges["b"] == pytest.approx((0.5, 1), abs=0.01)
