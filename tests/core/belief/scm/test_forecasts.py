"""What the belief of a real campaign predicts, on systems whose answers are known."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from core.belief.data import prepare
from core.errors import InputError
from core.problem import Bound, Knob, Limit, Problem
from tests.support.beliefs import belief_of, history_of, maximise_y, normals, predict, width

X_CAUSES_Y = maximise_y("X", reach=10, required=(("X", "Y"),))


def line(rows, seed=0):
    x, y = normals(seed, 2, rows)
    return {"X": x, "Y": 5 + 2 * x + 0.5 * y}


def covers(estimate, value):
    return estimate.interval[0] <= value <= estimate.interval[1]


def test_effects_travel_along_paths_and_not_back_from_children():
    a, b, m, y, c = normals(0, 5, 400)
    m = a + b + 0.5 * m
    y = 3 - 2 * m + 0.5 * y
    # Straight lines alone leave some doubt about the directions, so two of them are given.
    problem = maximise_y("A", "M", "C", required=(("A", "M"), ("B", "M")))
    belief = belief_of(problem, {"A": a, "B": b, "M": m, "Y": y, "C": y + c})
    assert predict(belief).target.mean == pytest.approx(y.mean(), abs=0.1)
    assert predict(belief).gain.interval == (0, 0)
    for setting, gain in (({"A": 1}, -2), ({"M": -1}, 2), ({"A": 1, "M": -1}, 2), ({"C": 2}, 0)):
        assert predict(belief, **setting).gain.mean == pytest.approx(gain, abs=0.55), (
            setting
        )  # Doubt about a hidden cause shrinks each step.


def test_a_measured_common_cause_is_adjusted_for():
    u, x, y = normals(1, 3, 500)
    x = u + 0.7 * x
    problem = maximise_y("X", required=(("U", "X"),), forbidden=(("Y", "X"), ("Y", "U")))
    belief = belief_of(problem, {"U": u, "X": x, "Y": 3 * u - x + 0.3 * y})  # X and Y rise together.
    low, high = belief.surrogate.draws(np.array([[1 / 3], [2 / 3]]))[0] * belief.data.scale[-1]
    slopes = (high - low) / 2
    assert np.median(slopes) == pytest.approx(-1, abs=0.1)
    assert -1.1 < slopes.mean() < -0.6  # Doubt about a second, hidden cause pulls it towards 0.


def test_the_noise_of_a_mediator_is_averaged_over():
    x, m, y = normals(2, 3, 1500)
    m = x + m
    problem = maximise_y("X", required=(("X", "M"), ("M", "Y")))
    belief = belief_of(problem, {"X": x, "M": m, "Y": m**2 + 0.3 * y})
    for value in (0, 1):  # E[(x + noise)^2] = x^2 + 1
        assert predict(belief, X=value).target.mean == pytest.approx(value**2 + 1, abs=0.35)


def test_a_product_is_predicted_in_every_quadrant_and_neither_factor_acts_alone():
    a, b, y = normals(3, 3, 300)
    belief = belief_of(maximise_y("A", "B"), {"A": a, "B": b, "Y": a * b + 0.3 * y})
    for first, second in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
        assert predict(belief, A=first, B=second).target.mean == pytest.approx(first * second, abs=0.35)
    assert predict(belief, A=1).target.mean == pytest.approx(0, abs=0.25)


def confounded(effect, experiments):
    """A hidden cause drives both X and Y. After 300 observations, X is set to -2 and 2 in turn."""
    u, x, y = normals(4, 3, 300 + experiments)
    was_set = np.arange(len(x)) >= 300
    x = np.where(was_set, np.resize([-2, 2], len(x)), u + 0.3 * x)
    problem = maximise_y("X", forbidden=(("Y", "X"),))
    return belief_of(problem, {"X": x, "Y": effect * x + u + 0.3 * y}, was_set={"X": was_set})


@pytest.mark.parametrize("effect", [0, 0.5, -1])
def test_experiments_overrule_a_hidden_confounder(effect):
    assert predict(confounded(effect, 0), X=2).gain.mean > 2 * effect + 1
    assert predict(confounded(effect, 60), X=2).gain.mean == pytest.approx(2 * effect, abs=0.6)


@pytest.mark.parametrize("effect", [0, 0.5])
def test_experiments_tell_a_confounded_cause_from_a_mere_correlate(effect):
    assert confounded(effect, 0).parents()["X"] > 0.5
    assert (confounded(effect, 60).parents()["X"] > 0.5) == bool(effect)


def test_a_few_outliers_do_not_bend_the_curve():
    columns = line(200)
    outliers = np.argsort(np.abs(columns["X"] - 1.5))[:3]
    columns["Y"][outliers] += 15
    belief = belief_of(X_CAUSES_Y, columns)
    rise = predict(belief, X=1.5).target.mean - predict(belief, X=0).target.mean
    assert rise == pytest.approx(3, abs=0.7)  # The average of the rows near 1.5 is off by about 3.


def test_intervals_widen_away_from_the_data_and_narrow_with_experiments():
    problem = replace(X_CAUSES_Y, bounds=(Bound("Y"),))  # Every row is positive, but that is no floor.
    belief = belief_of(problem, line(100))
    for side in (-1, 1):
        near, edge, far = (width(predict(belief, X=side * x).target) for x in (0.2, 3, 9))
        assert near < edge < far
    columns, was_set = line(110), np.arange(110) >= 100
    columns["Y"][was_set] += 2 * (9 - columns["X"][was_set])
    columns["X"][was_set] = 9
    tested = predict(belief_of(problem, columns, was_set={"X": was_set}), X=9).target
    assert width(tested) < far / 2
    assert tested.mean == pytest.approx(23, abs=0.6)


def test_observations_clear_a_knob_only_where_it_has_been():
    belief = belief_of(maximise_y("X", "K", reach=10), line(200) | {"K": normals(9, 1, 200)[0]})
    assert width(predict(belief, K=10).gain) > 4 * width(predict(belief, K=1).gain)


@pytest.mark.parametrize("designed", [False, True])
def test_intervals_cover_the_truth_without_being_useless(designed):
    problem, hits, widths = maximise_y("X", required=(("X", "Y"),), designed=designed), [], []
    for seed in range(20):
        belief = belief_of(problem, line(60, seed), seed, was_set={"X": designed})
        for x in (-1.5, 0, 1):
            estimate = predict(belief, X=x).target
            hits.append(covers(estimate, 5 + 2 * x))
            widths.append(width(estimate))
    assert np.mean(hits) >= 0.8
    assert np.median(widths) < 2 * 1.645 * np.sqrt(4.25) / 2  # Half the spread of the target itself.


def test_joint_draws_have_the_same_marginals_and_move_together_where_settings_are_close():
    belief = belief_of(maximise_y("X", designed=True), line(12), was_set={"X": True})
    points = np.array([[0.0], [0.001], [0.6]])
    alone, joint = (
        belief.surrogate.draws(points)[0],
        belief.surrogate.draws(points, np.random.default_rng(0))[0],
    )
    assert_allclose(joint.mean(1), alone.mean(1), atol=1e-6)
    assert_allclose(joint.std(1), alone.std(1), rtol=1e-3)
    correlation = np.corrcoef(joint)[0]
    assert correlation[1] > 0.99
    assert abs(correlation[2]) < 0.6


def test_a_forecast_does_not_depend_on_the_other_points_asked_about():
    belief, points = belief_of(X_CAUSES_Y, line(50)), np.linspace(0, 1, 1500)[:, None]
    assert_allclose(
        belief.surrogate.draws(points)[:, [7, 1400]], belief.surrogate.draws(points[[7, 1400]]), atol=1e-4
    )


def test_blanks_in_every_row_still_leave_the_effect_clear():
    a, b, c, y = normals(5, 4, 400)
    columns = {"A": a, "B": b, "C": c, "Y": 2 * a + b + 0.3 * y}
    for at, column in enumerate(columns.values()):
        column[at::4] = np.nan
    belief = belief_of(maximise_y("A", "C"), columns)
    assert belief.parents()["A"] > 0.85 > 0.3 > belief.parents()["C"]
    assert predict(belief, A=1).gain.mean == pytest.approx(2, abs=0.5)


def test_filled_cells_keep_the_spread_and_the_correlation():
    x, y = normals(6, 2, 4000)
    y = 0.8 * x + 0.6 * y
    history = history_of({"X": np.where(np.arange(4000) % 3, x, np.nan), "Y": y})
    data = prepare(maximise_y("X"), history, np.random.default_rng(0))
    assert_allclose(np.cov(data.z.T), [[1, 0.8], [0.8, 1]], atol=0.06)
    seen = data.measured
    assert_allclose((data.centre + data.scale * data.z)[seen], history.values[seen], atol=1e-12)


def test_a_long_log_is_used_whole():
    belief = belief_of(X_CAUSES_Y, line(30_000))
    slope = (predict(belief, X=1).target.mean - predict(belief, X=-1).target.mean) / 2
    assert 1.7 < slope < 2.05  # Doubt about a hidden cause pulls it a little towards 0.
    assert predict(belief).target.mean == pytest.approx(5, abs=0.05)


@pytest.mark.parametrize("designed", [False, True])
@pytest.mark.parametrize("rows", [0, 1, 2])
def test_hardly_any_rows_give_a_doubtful_belief(rows, designed):
    belief = belief_of(maximise_y("X", designed=designed), line(rows), was_set={"X": designed})
    if designed and rows < 2:  # So few rows leave the prior, which the chains estimate.
        assert belief.parents()["X"] == pytest.approx(1 - belief.data.priors.network.no_parent, abs=0.04)
    else:
        assert 0.02 < belief.parents()["X"] < 0.9
    draws = belief.surrogate.draws(np.array([[0.9]]))
    assert np.isfinite(draws).all()
    assert np.ptp(np.quantile(draws, [0.05, 0.95])) > 0.5


@pytest.mark.parametrize("value", [0.0, 0.35, 1e9, np.nan])
def test_a_constant_or_empty_column_is_no_cause_and_does_no_harm(value):
    belief = belief_of(X_CAUSES_Y, line(80) | {"K": np.full(80, value)})
    assert belief.parents()["K"] < 0.5
    assert covers(predict(belief, X=1).target, 7)


def test_a_knob_that_never_varied_is_not_cleared():
    belief = belief_of(maximise_y("X", "K"), line(80) | {"K": np.zeros(80)})
    gain = predict(belief, K=3).gain
    assert gain.interval[0] < -0.1 < 0.1 < gain.interval[1]


def test_a_constant_target_is_predicted_to_stay():
    belief = belief_of(maximise_y("X"), line(50) | {"Y": np.full(50, 7.0)})
    assert predict(belief, X=1).target.mean == pytest.approx(7, abs=0.1)


def test_a_labelled_knob_may_be_left_alone():
    columns = line(40) | {"L": np.arange(40) % 2}
    problem = Problem("Y", "maximize", (Knob("X", -3, 3), Knob("L", choices=("a", "b"))))
    was_set = {"X": np.arange(40) >= 30, "L": np.arange(40) >= 36}
    belief = belief_of(problem, columns, was_set=was_set, levels={"L": ("a", "b")})
    assert predict(belief, X=1).target.mean == pytest.approx(7, abs=0.6)
    assert predict(belief).gain.interval == (0, 0)


@pytest.mark.parametrize("designed", [False, True])
def test_each_label_gets_its_own_mean_and_an_unseen_one_more_doubt(designed):
    labels = np.arange(90) % 3
    columns = {"L": labels, "Y": np.array([1.0, 4, -2])[labels] + 0.3 * normals(7, 1, 90)[0]}
    problem = Problem("Y", "maximize", (Knob("L", choices=("d", "c", "b", "a")),), designed=designed)
    belief = belief_of(problem, columns, was_set={"L": True}, levels={"L": ("a", "b", "c", "d")})
    *seen, unseen = (predict(belief, L=label).target for label in "abcd")
    assert [estimate.mean for estimate in seen] == pytest.approx([1, 4, -2], abs=0.25)
    assert width(unseen) > 3 * max(map(width, seen))


@pytest.mark.parametrize(("gain", "offset"), [(1e9, 0), (1e-9, 0), (1, 1e9), (1e160, 0)])
def test_the_units_of_the_target_change_nothing(gain, offset):
    columns = line(60)
    plain = predict(belief_of(X_CAUSES_Y, columns), X=1).target
    scaled = predict(belief_of(X_CAUSES_Y, columns | {"Y": gain * columns["Y"] + offset}), X=1).target
    assert_allclose((np.array(scaled.interval) - offset) / gain, plain.interval, rtol=1e-3)


def test_a_seed_fixes_the_belief():
    points = np.array([[0.3], [0.9]])
    first, again, other = (
        belief_of(X_CAUSES_Y, line(40), seed).surrogate.draws(points) for seed in (1, 1, -1)
    )
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("problem", "levels", "message"),
    [
        (maximise_y("Z"), {}, "names 'Z'"),
        (maximise_y("X", limits=(Limit("purity", 1),)), {}, "names 'purity'"),
        (maximise_y("X", forbidden=(("W", "Y"),)), {}, "names 'W'"),
        (maximise_y("X"), {"Y": ("low", "high")}, "'Y' must hold numbers"),
        (maximise_y("X"), {"X": ("low", "high")}, "'X' must hold numbers"),
    ],
)
def test_a_belief_that_cannot_be_built_raises(problem, levels, message):
    with pytest.raises(InputError, match=message):
        belief_of(problem, {"X": [0, 1], "Y": [1, 0]}, levels=levels)


@pytest.mark.parametrize("seed", range(3))
def test_a_near_copy_that_only_some_graphs_use_leaves_the_intervals_as_they_were(seed):
    a, b, y, error = normals(seed, 4, 100)
    columns = {"A": a, "B": b, "Y": np.sin(2 * a) + b**2 / 2 + 0.5 * y}
    plain, copied = (
        predict(belief_of(maximise_y("A", "B"), each), A=3, B=3).target
        for each in (columns, columns | {"C": columns["Y"] + 0.01 * error})
    )
    assert 1 / 1.5 < width(copied) / width(plain) < 1.5
