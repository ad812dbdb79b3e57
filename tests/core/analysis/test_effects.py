"""Effects and interactions of known functions, against their closed forms."""

import numpy as np
import pytest
from pyrsistent import pmap

from core.analysis.effects import strongest_interactions, total_effects
from core.problem import Bound, Candidates, Knob, Mixture, Objective, Problem
from tests.support.known_beliefs import known_belief

A, B, C = (Knob(name, 0, 1) for name in "abc")


def designed(*knobs, **options):
    return Problem("y", "maximize", knobs, designed=True, bounds=(Bound("y"),), **options)


def effects_of(problem, function, sd=0.0, output=0):
    found = total_effects(known_belief(problem, function, sd), np.random.default_rng(0))[output]
    return dict(zip(sorted(problem.knob_names), found, strict=True))


def interactions_of(problem, function, sd=0.0):
    belief, generator = known_belief(problem, function, sd), np.random.default_rng(0)
    return strongest_interactions(belief, total_effects(belief, generator)[0], generator)


def sizes(effects):
    return {name: effect.size for name, effect in effects.items()}


def test_a_line_moves_the_target_by_its_slope_times_its_range():
    effects = effects_of(designed(Knob("a", 10, 30), B, C), lambda x: 500 + 0.2 * x.a - 7 * x.b)
    assert sizes(effects) == pytest.approx({"a": 4, "b": 7, "c": 0})
    assert [effect.shape for effect in effects.values()] == ["rises", "falls", "unclear"]
    assert (effects["a"].lowest, effects["a"].highest, effects["c"].highest) == (10, 30, None)


@pytest.mark.parametrize(
    ("curve", "size", "shape"),
    [
        (lambda a: -((a - 0.375) ** 2), 0.625**2, "peaks"),
        (lambda a: (a - 0.5) ** 2, 0.25, "dips"),
        (lambda a: np.sin(4 * np.pi * a), 2, "uneven"),
        (lambda a: np.sin(2 * np.pi * a), 2, "uneven"),
        (lambda a: np.maximum(a - 0.5, 0), 0.5, "rises"),
    ],
)
def test_a_curve_has_its_range_and_its_shape(curve, size, shape):
    effect = effects_of(designed(A, B), lambda x: curve(x.a) + x.b)["a"]
    assert (effect.size, effect.shape) == (pytest.approx(size), shape)


def test_an_effect_whose_sign_another_knob_decides_counts_in_full_and_has_no_direction():
    # The mean of |2 b| over -1..1 is 1.
    effect = effects_of(designed(Knob("a", -1, 1), Knob("b", -1, 1)), lambda x: x.a * x.b)["a"]
    assert (effect.size, effect.shape) == (pytest.approx(1, abs=0.05), "depends")
    assert (effect.highest, effect.lowest) == (None, None)
    assert effect.interval[0] < 1 < effect.interval[1]


def test_an_effect_that_another_knob_can_reverse_still_has_its_average_direction():
    # The slope 3 b - 1 averages 1/2, and its magnitude 5/6.
    effect = effects_of(designed(A, B), lambda x: x.a * (3 * x.b - 1))["a"]
    assert effect.size == pytest.approx(5 / 6, abs=0.02)
    assert (effect.shape, effect.highest, effect.lowest) == ("depends", 1, 0)


def test_uncertainty_widens_an_idle_knobs_interval_but_does_not_give_it_an_effect():
    # The range of 9 independent normal draws averages 2.97, which is what the mean of the ranges would give.
    idle = effects_of(designed(A, B), lambda x: 20 * x.a, sd=1.0)["b"]
    assert (idle.size, idle.interval[0], idle.shape) == (pytest.approx(0, abs=1e-9), 0, "unclear")
    assert idle.interval[1] > 2.97


def test_the_lower_end_is_that_of_a_difference_of_two_normals():
    effect = effects_of(designed(Knob("a", choices=("off", "on"))), lambda x: 10 * x.a, sd=1.0)["a"]
    assert effect.interval == pytest.approx((10 - 1.645 * 2**0.5, 10 + 1.645 * 2**0.5), abs=0.3)


@pytest.mark.parametrize("count", [3, 90])
def test_labels_run_from_the_worst_to_the_best(count):
    values, labels = np.random.default_rng(1).normal(size=count), tuple(f"L{at}" for at in range(count))
    effect = effects_of(designed(Knob("a", choices=labels), B), lambda x: values[x.a.astype(int)] + x.b)["a"]
    assert (effect.size, effect.shape) == (pytest.approx(np.ptp(values)), "labels")
    assert (effect.highest, effect.lowest) == (labels[values.argmax()], labels[values.argmin()])


def test_a_knob_takes_only_the_values_that_it_can():
    knobs = Knob("a", 0.5, 3.5, integer=True), Knob("b", 0.001, 10, scale="log"), Knob("c", 0, 1, step=0.3)
    effects = effects_of(designed(*knobs), lambda x: x.a + np.log10(x.b) + x.c)
    assert sizes(effects) == pytest.approx({"a": 2, "b": 4, "c": 0.9})


def test_candidates_narrow_a_range_to_the_values_that_they_list():
    rows = Candidates.of([{"a": a / 10, "b": b / 10} for a in (2, 3, 6) for b in range(11)])
    assert sizes(effects_of(designed(A, B, candidates=rows), lambda x: x.a + x.b)) == pytest.approx(
        {"a": 0.4, "b": 1}
    )


def test_an_excluded_label_is_neither_a_level_nor_a_background():
    problem = designed(Knob("a", choices=("p", "q", "z")), B, exclude=(pmap({"a": "z"}),))
    effects = effects_of(problem, lambda x: x.a + np.where(x.a == 2, 50, 3) * x.b)
    assert sizes(effects) == pytest.approx({"a": 1, "b": 3})


def test_a_constraint_decides_the_backgrounds():
    # Under a + b <= 1 the mean of b is a third.
    effect = effects_of(designed(A, B, constraints=("a + b <= 1",)), lambda x: x.a * x.b)["a"]
    assert effect.interval[0] < 1 / 3 < effect.interval[1] < 0.5


def test_a_part_of_a_mixture_displaces_the_others_in_proportion():
    def blend(x):
        assert x.a + x.b + x.c == pytest.approx(1, abs=1e-3)
        return 10 * x.a + 4 * x.b + 4 * x.c

    effects = effects_of(designed(A, B, Knob("c", 0.2, 1), mixtures=(Mixture(("a", "b", "c"), 1),)), blend)
    # a reaches 0.8 at most, and b displaces it from half of that on average.
    assert (effects["a"].size, effects["a"].shape) == (pytest.approx(6 * 0.8), "rises")
    assert effects["b"].interval[0] < 6 * 0.4 < effects["b"].interval[1]
    assert effects["b"].shape == "falls"


def test_among_observations_the_other_knobs_are_left_alone_so_that_they_block_no_path():
    def chain(x):
        return 3 * np.where(np.isnan(x.b), 2 * np.nan_to_num(x.a), x.b)

    problem = Problem("y", "maximize", (A, B))
    assert sizes(effects_of(problem, chain)) == pytest.approx({"a": 6, "b": 3})
    assert interactions_of(problem, chain) == []


def test_another_objective_has_effects_of_its_own():
    problem = designed(A, B, objectives=(Objective("cost", "minimize"),))
    effects = effects_of(problem, lambda x: [x.a, 5 + 300 * x.b], output=1)
    assert sizes(effects) == pytest.approx({"a": 0, "b": 300})


def test_a_product_changes_one_effect_by_its_weight_times_both_ranges():
    knobs = (A, Knob("b", -1, 1), C, *(Knob(name, 0, 1) for name in "defghi"))
    found = interactions_of(designed(*knobs), lambda x: 3 * x.a * x.b - 2 * x.c * x.i + 5 * x.d**2)
    assert [(each.knobs, each.size, each.clear) for each in found] == [
        (("a", "b"), pytest.approx(6), True),
        (("c", "i"), pytest.approx(2), True),
    ]


def test_a_sum_has_no_interaction_however_uncertain_it_is():
    assert interactions_of(designed(A, B, C), lambda x: np.exp(x.a) - x.b**2, sd=1.0) == []
