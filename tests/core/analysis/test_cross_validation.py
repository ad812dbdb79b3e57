import math
from dataclasses import replace

import numpy as np
import pytest
from pyrsistent import pmap
from scipy import stats

from core.analysis import forecast_scores
from core.analysis.cross_validation import (
    Fold,
    cross_validate,
    followed_level,
    forward_folds,
    replicate_groups,
    shuffled_folds,
    thinned,
)
from core.belief.context import standardised
from core.belief.posterior import QUICK, believe
from core.history import History
from core.priors import PRIORS
from core.problem import Knob, Objective, Problem

KNOBS = (Knob("a", -2, 2), Knob("b", -2, 2))


def history_of(columns, designed):
    names = tuple(sorted(columns))
    values = np.column_stack([columns[name] for name in names])
    return History(names, values, np.broadcast_to(np.isin(names, ["a", "b"]) & designed, values.shape).copy())


def plane(rows, seed=0):
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(-2, 2, (2, rows))
    return {"a": a, "b": b, "y": 2 * a - b + 0.3 * rng.normal(size=rows)}


def validated(columns, designed, **fields):
    problem = Problem("y", "maximize", KNOBS, designed=designed, **fields)
    return cross_validate(problem, believe(problem, history_of(columns, designed), 0, QUICK), 0)


def forecasts(found):
    return np.array([(row.predicted, *row.interval) for row in found.scores["y"].rows])


@pytest.mark.parametrize("designed", [True, False])
def test_no_result_of_a_row_or_of_its_replicate_reaches_its_forecast(designed):
    columns = {name: values.repeat(2) for name, values in plane(14).items()}
    columns["y"] += 0.2 * np.random.default_rng(1).normal(size=28)
    columns["m"] = columns["y"] + 0.3 * np.random.default_rng(2).normal(size=28)
    moved = {
        name: values + 0.9 * (name in "my") * (np.arange(28) // 2 == 3) for name, values in columns.items()
    }
    before, after = (forecasts(validated(each, designed)) for each in (columns, moved))
    assert (before[6:8] == after[6:8]).all()
    assert (before != after).any(1).sum() >= 20  # Every other fold has learned from those rows.


def test_under_drift_no_later_run_reaches_a_forecast():
    columns = plane(30)
    columns["y"] += 0.4 * np.arange(30)
    found, moved = (
        validated(columns | {"y": columns["y"] + step * (np.arange(30) >= 23)}, True) for step in (0, 1)
    )
    assert found.in_time_order and [row.row for row in found.scores["y"].rows] == list(range(10, 31))
    assert (forecasts(found)[:15] == forecasts(moved)[:15]).all()
    assert (forecasts(found)[15:, 0] != forecasts(moved)[15:, 0]).all()
    assert found.scores["y"].r2 > 0.7 and found.scores["y"].knob_score > 5


@pytest.mark.parametrize("designed", [True, False])
def test_runs_in_their_own_contexts_are_those_of_a_belief_in_each(designed):
    columns = plane(30)
    columns["h"] = np.random.default_rng(3).permutation(np.linspace(0, 1, 30))
    columns["y"] += 6 * columns["h"]
    problem, history = (
        Problem("y", "maximize", KNOBS, designed=designed, context=("h",)),
        history_of(columns, designed),
    )
    contexts, points = [{"h": 0.2}, {"h": 0.9}], np.array([[0.3, 0.6], [0.8, 0.1]])
    beliefs = [believe(problem, history, 0, QUICK, context=context) for context in contexts]
    given = np.array([standardised(context, history, beliefs[0].data) for context in contexts])
    draws, variances = beliefs[0].surrogate.runs(points, given, np.zeros(len(points), bool))
    for at, belief in enumerate(beliefs):
        assert draws[0, at] == pytest.approx(belief.surrogate.draws(points)[0, at], abs=0.01)
        assert variances[0, at] == pytest.approx(belief.surrogate.run_variance(points)[at], rel=0.02)


def test_each_objective_is_scored_in_its_own_units():
    columns = plane(30)
    columns["cost"] = 500 + 100 * columns["b"] + 20 * np.random.default_rng(4).normal(size=30)
    scores = validated(columns, True, objectives=(Objective("cost", "minimize"),), results=("cost",)).scores
    assert 0.2 < scores["y"].noise < 0.6 and 12 < scores["cost"].noise < 40
    assert scores["cost"].r2 > 0.9


def test_replicates_share_a_group_and_observations_differ_from_experiments():
    values = np.array(
        [[1, 2, 0], [1, 2, 1], [1, 3, 2], [1, 9, 3], [1, 2, 4], *([k, 0, k] for k in (5, 6, 7))], float
    )
    was_set = np.zeros(values.shape, bool)
    was_set[2:4, 0] = was_set[4, :2] = True
    problem, history = Problem("y", "maximize", KNOBS), History(("a", "b", "y"), values, was_set)
    groups, together = replicate_groups(problem, history, np.arange(8), PRIORS)
    assert together and groups[0] == groups[1] and groups[2] == groups[3] and len(set(groups)) == 6
    groups, together = replicate_groups(problem, history, np.arange(6), PRIORS)
    assert not together and len(set(groups)) == 8


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("designed", [False, True])
def test_settings_as_read_back_are_replicates_and_a_dense_log_has_none(seed, designed):
    generator = np.random.default_rng(seed)
    knobs = (Knob("a", 10, 20), Knob("b", 60, 100), Knob("c", 0.001, 10, scale="log"))
    problem = Problem("y", "maximize", knobs, designed=designed)

    def groups_of(settings):
        values = np.column_stack([settings, np.zeros(len(settings))])
        history = History(tuple("abcy"), values, np.tile([designed] * 3 + [False], (len(values), 1)))
        return replicate_groups(problem, history, np.arange(len(values)), PRIORS)[0]

    plans = np.array([(a, b, c) for a in (10, 20) for b in (60, 100) for c in (0.001, 0.01, 10)]).repeat(3, 0)
    groups = groups_of(plans * (1 + 0.003 * generator.standard_normal(plans.shape))).reshape(-1, 3)
    assert (groups == groups[:, :1]).all() and len(set(groups[:, 0])) == 12
    assert len(set(groups_of(np.c_[generator.uniform(10, 20, 500), np.tile([70, 1], (500, 1))]))) == 500


def test_a_lone_label_can_only_be_forecast_from_its_own_runs():
    values = np.column_stack([np.arange(24) % 8, np.arange(24.0)])
    history = History(("k", "y"), values, np.tile([True, False], (24, 1)), pmap({"k": tuple("abcdefgh")}))
    problem = Problem("y", "maximize", (Knob("k", choices=tuple("abcdefgh")),), designed=True)
    assert not replicate_groups(problem, history, np.arange(24), PRIORS)[1]


@pytest.mark.parametrize("seed", range(20))
def test_folds_hold_each_row_out_once_and_keep_replicates_and_the_future_away(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(30, 80)
    groups, times = rng.integers(count, size=count), rng.permutation(count).astype(float)
    rows = np.flatnonzero(rng.random(count) < 0.9)
    shuffled, forward = (
        shuffled_folds(groups, rows, 5, rng),
        forward_folds(groups, rows, times, 5, PRIORS.validation),
    )
    assert sorted(np.concatenate([fold.held_out for fold in shuffled])) == list(rows)
    held = np.concatenate([fold.held_out for fold in forward])
    assert list(held) == list(rows[times[rows].argsort()][-len(held) :]) and len(held) > 0.6 * len(rows)
    for fold in (*shuffled, *forward):
        assert not set(groups[fold.training]) & set(groups[fold.held_out])
    assert all(times[fold.training].max() < times[fold.held_out].min() for fold in forward)


def test_thinning_keeps_the_few_experiments():
    fold, experimental = Fold(np.zeros(1000, bool), np.arange(1000)), np.arange(1000) % 100 == 7
    kept = thinned(fold, 50, False, experimental).held_out
    assert len(kept) == 50 and experimental[kept].sum() == 10


def test_a_level_follows_a_walk_but_neither_noise_nor_its_own_replicates():
    rng, errors = np.random.default_rng(0), np.array([1.0, 2.0, np.nan, 4.0, 5.0])
    shifts = followed_level(np.arange(50.0), errors, np.array([0, 1, 2, 3, 3]))
    assert list(shifts) == [0, 1, 2, 2, 2]
    assert np.abs(followed_level(np.r_[0, 0, 0, rng.normal(size=500)], errors, np.arange(5))).max() < 0.4


def test_r_squared_has_fishers_interval_for_the_correlation():
    x, noise = np.random.default_rng(0).normal(size=(2, 40))
    y, line = x + noise, stats.linregress(x, x + noise)
    r2, interval = forecast_scores.r_squared(y, line.intercept + line.slope * x, np.arange(40))
    assert r2 == pytest.approx(line.rvalue**2)
    assert interval == pytest.approx(np.square(stats.pearsonr(x, y).confidence_interval()))
    r2, (low, high) = forecast_scores.r_squared(y, -y, np.arange(40))
    assert low < r2 < high < 0
    assert math.isnan(forecast_scores.r_squared(np.ones(9), x[:9], np.arange(9))[0])


def test_exact_replicates_add_no_evidence():
    y, error = np.random.default_rng(0).normal(size=(2, 20))
    groups, inside = np.arange(20), np.arange(20) < 15
    once = forecast_scores.r_squared(y, y + error, groups)[1], forecast_scores.coverage(inside, groups)[1]
    y, error, groups, inside = (each.repeat(5) for each in (y, error, groups, inside))
    assert forecast_scores.r_squared(y, y + error, groups)[1] == pytest.approx(once[0])
    assert forecast_scores.coverage(inside, groups)[1] == pytest.approx(once[1])
    assert once[1] == pytest.approx(tuple(stats.binomtest(15, 20).proportion_ci()))


def test_the_pooled_deviation_of_pairs_is_their_differences_over_root_two():
    pairs = np.random.default_rng(0).normal(size=(12, 2))
    expected = np.sqrt(np.mean(np.diff(pairs) ** 2) / 2)
    assert forecast_scores.pooled_sd(pairs.ravel(), np.arange(24) // 2) == pytest.approx(expected)


def test_the_added_score_is_the_t_statistic_of_least_squares():
    z, x, noise = np.random.default_rng(0).normal(size=(3, 200))
    x, y = x + z, 0.3 * x + 2 * z + noise
    design = np.column_stack([x, z, np.ones(200)])
    weights, (misfit,), *_ = np.linalg.lstsq(design, y)
    expected = weights[0] / np.sqrt(misfit / 197 * np.linalg.inv(design.T @ design)[0, 0])
    assert forecast_scores.added_score(y, x, z[:, None], np.arange(200)) == pytest.approx(expected)
    assert forecast_scores.added_score(y, 3 * z, z[:, None], np.arange(200)) == 0


def test_a_row_that_a_log_scale_cannot_hold_is_still_forecast():
    a = np.r_[0, np.random.default_rng(0).permutation(np.geomspace(1e-3, 10, 15))]
    problem = Problem("y", "maximize", (Knob("a", 1e-3, 10),), designed=True)
    history = history_of({"a": a, "y": np.log(a + 1e-3)}, True)
    few = replace(PRIORS, validation=replace(PRIORS.validation, folds=(3, 3, 3, 3)))
    assert len(cross_validate(problem, believe(problem, history, 0, QUICK, few), 0).scores["y"].rows) == 16


"""Cross-validation: no held-out result reaches its own forecast, and the scores match closed forms."""
