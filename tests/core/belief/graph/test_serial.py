"""Rows that carry on from one another, and rows that only seem to."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from core.belief.graph.serial import Spectrum, fit_spectra
from core.belief.mechanism.fitting import krige
from tests.support.beliefs import belief_of, maximise_y, normals, predict, width


def noticed(belief):
    return any("autocorrelated" in caution for caution in belief.surrogate.diagnostics.cautions)


def test_whitening_is_generalised_least_squares_for_a_random_walk_plus_noise():
    rows, steps = 30, 0.2
    differences, (x, y) = np.diff(np.eye(rows), axis=0), normals(0, 2, rows)
    covariance = steps * np.eye(rows - 1) + differences @ differences.T
    weighted = np.linalg.solve(covariance, differences @ x)
    white_x, white_y = Spectrum(steps * 1e10, 1e5, 1).whiten(np.array([x, y]))[:, 1:]
    slope = weighted @ differences @ y / (weighted @ differences @ x)
    assert white_x @ white_y / (white_x @ white_x) == pytest.approx(slope, rel=1e-5)


def test_kriging_a_random_walk_plus_noise_is_the_steady_kalman_filter():
    steps, rows = 0.2, 2000
    ahead = (steps + np.sqrt(steps**2 + 4 * steps)) / 2  # The Riccati equation, for a noise of 1.
    gain = ahead / (ahead + 1)
    found = krige(Spectrum(steps * 1e8, 1e4, 1), rows, ahead + 1, trend_variance=1e-12)
    assert_allclose(found.weights[::-1][:20], gain * (1 - gain) ** np.arange(20), atol=1e-3)
    assert found.run_variance == pytest.approx(1 + steps, rel=0.02)
    assert found.level_variance == pytest.approx(ahead - steps, rel=0.05)


def test_white_noise_is_told_from_a_walk():
    noise = normals(1, 200, 60)
    assert (fit_spectra(noise)[2] > np.log(20)).mean() < 0.02
    assert (fit_spectra(noise.cumsum(1))[2] > np.log(20)).all()


@pytest.mark.parametrize("kind", ["walk", "noisy walk", "smooth", "integrated", "trend"])
def test_columns_that_wander_apart_are_no_certain_causes(kind):
    certain = 0
    for seed in range(5):
        steps, noise = normals(seed, 8, 120).reshape(2, 4, -1)
        columns = {
            "walk": steps.cumsum(1),
            "noisy walk": steps.cumsum(1) + 2 * noise,
            "smooth": lfilter([1], np.poly([0.9, 0.9]), steps),
            "integrated": steps.cumsum(1).cumsum(1),
            "trend": np.linspace(0, 5, 120) + noise,
        }[kind]
        # One that only rises looks like a column that the rows were sorted by, unless the order is given.
        problem = maximise_y("A", "B", order="run" if kind == "integrated" else None)
        belief = belief_of(problem, dict(zip("ABCY", columns, strict=True)))
        certain += max(belief.parents().values()) > 0.9
        assert noticed(belief)
    assert certain == 0


def test_a_real_effect_is_found_among_walks():
    walks = normals(2, 16, 150).cumsum(1)
    columns = {f"X{at:02}": walk for at, walk in enumerate(walks[1:])} | {"Y": walks[0] + walks[1] + walks[2]}
    belief = belief_of(maximise_y("X00", "X01", required=(("X00", "Y"),)), columns)
    assert belief.edges[1, -1] + belief.edges[-1, 1] > 0.85  # A hidden cause keeps the rest.
    assert max(belief.edges[2:-1, -1]) < 0.9
    rise = predict(belief, X00=1).target.mean - predict(belief, X00=-1).target.mean
    assert rise == pytest.approx(2, abs=0.7)


@pytest.mark.parametrize("by", ["X", "M", "L", "Y"])
def test_sorting_the_rows_by_a_column_changes_nothing(by):
    x, m, y = normals(3, 3, 150)
    labels, m = np.arange(150) % 3, x + 0.7 * m
    columns = {"L": labels, "X": x, "M": m, "Y": np.sin(2 * m) + labels + 0.3 * y}
    order, options = columns[by].argsort(kind="stable"), {"levels": {"L": ("a", "b", "c")}}
    plain = belief_of(maximise_y("X"), columns, **options)
    ordered = belief_of(maximise_y("X"), {name: column[order] for name, column in columns.items()}, **options)
    assert not noticed(ordered)
    assert_allclose(ordered.edges, plain.edges, atol=1e-6)


@pytest.mark.parametrize("curve", [np.abs, np.square, np.exp, np.sign, lambda x: np.sin(2 * x)])
@pytest.mark.parametrize("rows", [30, 300])
def test_a_sweep_of_one_knob_is_not_taken_for_drift(curve, rows):
    x = np.linspace(-3, 3, rows)
    y = curve(x - 0.5) / curve(x - 0.5).std() + 0.05 * normals(5, 1, rows)[0]
    belief = belief_of(maximise_y("X"), {"X": x, "Y": y}, was_set={"X": True})
    assert belief.parents()["X"] > 0.9 and not noticed(belief)


def test_a_grid_in_standard_order_is_not_taken_for_drift():
    a, b = np.mgrid[-2:2:8j, -2:2:12j].reshape(2, -1)
    columns = {"A": a, "B": b, "Y": np.sin(a * b) + a + b + 0.05 * normals(6, 1, 96)[0]}
    belief = belief_of(maximise_y("A", "B"), columns, was_set={"A": True, "B": True})
    assert min(belief.parents().values()) > 0.9 and not noticed(belief)


def test_a_change_halfway_through_a_walk_is_no_certain_cause():
    for walk in normals(7, 5, 100).cumsum(1):
        belief = belief_of(maximise_y("X"), {"X": np.arange(100) // 50, "Y": walk})
        assert belief.parents()["X"] < 0.9 and noticed(belief)


@pytest.mark.parametrize("observations", [0, 60])
@pytest.mark.parametrize("order", [None, "run"])
def test_the_trials_of_a_search_are_not_taken_for_drift(observations, order):
    for seed in range(4):
        a, b, y = normals(seed, 3, observations + 40)
        was_set, closing = np.arange(len(y)) >= observations, 0.9 ** np.arange(40)
        a[was_set], b[was_set] = 1.5 + closing * (a[was_set] - 2), -1 + closing * (b[was_set] + 2)
        columns = {"A": a, "B": b, "Y": -((a - 1.5) ** 2) / 3 - np.abs(b + 1) + 0.2 * y}
        belief = belief_of(maximise_y("A", "B", order=order), columns, was_set={"A": was_set, "B": was_set})
        assert not noticed(belief) and belief.surrogate.diagnostics.drift < 0.5


def test_forecasts_under_drift_are_for_the_next_run():
    problem, held = maximise_y("X", required=(("X", "Y"),)), 0
    for seed in range(10):
        x, y = normals(seed, 2, 60)
        belief = belief_of(problem, {"X": x, "Y": x - np.arange(60) / 10 + 0.4 * y})
        assert belief.surrogate.diagnostics.drift > 0.95
        assert predict(belief, X=1).gain.mean == pytest.approx(1 - x.mean(), abs=0.35)
        estimate = predict(belief, X=0).target
        assert estimate.mean == pytest.approx(-6, abs=0.8) and width(estimate) < 2
        held += estimate.interval[0] <= -6 <= estimate.interval[1]
    assert held >= 8


def test_a_cause_that_drifts_carries_the_target_with_it():
    m, x, y = normals(4, 3, 100)
    m = np.linspace(0, 5, 100) + 0.3 * m
    was_set = np.arange(100) % 4 == 0
    problem = maximise_y("X", required=(("M", "Y"), ("X", "Y")))
    belief = belief_of(problem, {"M": m, "X": x, "Y": 2 * m + x + 0.3 * y}, was_set={"X": was_set})
    assert predict(belief, X=1).target.mean == pytest.approx(11, abs=0.8)
    assert belief.surrogate.diagnostics.drift < 0.5
