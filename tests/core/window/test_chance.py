"""The chance that one run meets a specification, against exact distributions and the truth of fitted logs."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import ndtr

from core.arrays import normal_quantiles
from core.belief.mechanism.link import LinkFunction
from core.problem import Bound, Knob, Limit, Problem
from core.window.chance import chances_at, count_scores, lower_bound, predictive, within
from core.window.records import Specification
from tests.support.beliefs import belief_of, predict

ROWS = 80


@pytest.mark.parametrize(("correlation", "error"), [(0, 1e-4), (0.7, 0.007), (-0.4, 0.003)])
def test_the_joint_chance_follows_the_multivariate_normal(correlation, error):
    matrix = correlation + (1 - correlation) * np.eye(3)
    lows, highs = np.array([-1.5, -np.inf, -2.5]), np.array([np.inf, 1.8, 2.0])
    exact = stats.multivariate_normal(cov=matrix, seed=0).cdf(highs, lower_limit=lows)
    assert within(lows[:, None], highs[:, None], matrix)[0] == pytest.approx(exact, abs=2 * error)


def test_summaries_of_gaussian_draws():
    draws = np.array([[3.0], [-1.0]]) + 0.5 * normal_quantiles(256)
    assert lower_bound(draws, 3.2)[0] == pytest.approx([3 - 1.6, -1 - 1.6], abs=0.01)
    assert predictive(draws) == pytest.approx(np.array([3, -1]) / np.hypot(1, 0.5), abs=0.01)


@pytest.mark.parametrize(
    ("link", "truth", "error"),
    [
        (LinkFunction(floor=1, spread=0.6), stats.lognorm(0.6, 1, 2), 1e-9),
        (LinkFunction(floor=0, spread=1, knee=2), stats.gamma(3), 0.005),
        (LinkFunction(floor=0, spread=1, knee=5, width=1), stats.beta(16, 4, 0, 5), 0.03),
    ],
)
def test_a_link_gives_a_run_its_skew(link, truth, error):
    shares = np.array([0.05, 0.9])
    scores = link.scores(truth.ppf(shares), np.array(truth.mean()), np.array(truth.var()))
    assert ndtr(scores) == pytest.approx(shares, abs=error)


def fitted(columns, designed, **options):
    problem = Problem("y", "maximize", (Knob("x", -1, 1),), designed=designed, **options)
    return belief_of(problem, columns, was_set={"x": True})


def chance_at(belief, x, **specification):
    return chances_at(belief, Specification(**specification), [{"x": x}])[0]


@pytest.fixture(scope="module")
def draws():
    """A knob, and two noises whose sample moments are exact."""
    rng = np.random.default_rng(0)
    x, noises = rng.uniform(-1, 1, ROWS), rng.normal(size=(ROWS, 2))
    return x, *(np.linalg.qr(np.column_stack([np.ones(ROWS), x, noises]))[0][:, 2:].T * ROWS**0.5)


@pytest.mark.parametrize("designed", [True, False])
def test_outputs_that_share_their_noise_miss_together(draws, designed):
    x, shared, own = draws
    columns = {"x": x, "y": 3 * x + shared, "z": -2 * x + 0.9 * shared + 0.19**0.5 * own}
    belief = fitted(columns, designed, limits=(Limit("z", low=-0.6),))
    means = predict(belief, x=0).target.mean, predict(belief, x=0).outcomes["z"].mean
    exact = stats.multivariate_normal(cov=[[1, 0.9], [0.9, 1]], seed=0).cdf(np.add(means, 0.6))
    assert chance_at(belief, 0, at_least=-0.6) == pytest.approx(exact, abs=0.04)  # Apart it is 0.14 less.


def test_noise_reaches_the_target_along_a_chain(draws):
    x, first, second = draws
    faint = np.random.default_rng(1).normal(0, 0.1, ROWS)
    columns = {"x": x, "a": 3 * x + first, "b": 3 * x + first + 0.3 * second}
    edges = (("x", "a"), ("a", "b"), ("b", "y"))
    belief = fitted(columns | {"y": columns["b"] + faint}, True, required=edges)
    assert chance_at(belief, 0, at_most=1.05) == pytest.approx(ndtr(1), abs=0.04)


@pytest.mark.parametrize("designed", [True, False])
def test_a_run_may_rest_on_a_bound(draws, designed):
    x, noise, _ = draws
    belief = fitted({"x": x, "y": np.maximum(3 * x + noise, 0)}, designed, bounds=(Bound("y", 0),))
    latent = np.linspace(-3, 3, 601)
    centre = np.interp(
        predict(belief, x=-0.25).target.mean, latent * ndtr(latent) + stats.norm.pdf(latent), latent
    )
    assert chance_at(belief, -0.25, at_most=0) == pytest.approx(ndtr(-centre), abs=0.04)


def test_a_binary_target_has_the_chance_of_its_value(draws):
    x, noise, _ = draws
    chance = chance_at(fitted({"x": x, "y": 1.0 * (2 * x + noise > 0)}, True), 0.5, at_least=1)
    assert chance == pytest.approx(ndtr(1), abs=0.08)


def test_count_scores_are_those_of_a_poisson_and_keep_their_slope_far_out():
    counts, means = np.array([[0], [2], [9]]), np.array([0.3, 2.0, 6.0])
    assert ndtr(count_scores(counts + 0.5, means, 1.0)) == pytest.approx(stats.poisson.cdf(counts, means))
    assert (np.diff(count_scores(np.array(2.5), np.array([50.0, 100, 200]), 1.0)) < 0).all()


@pytest.mark.parametrize("designed", [True, False])
def test_a_count_is_noisier_where_it_is_larger(designed):
    x = np.linspace(-1, 1, 200)
    rate = 0.2 + 2 * (x + 1) ** 2
    # Evenly spread quantiles keep the sample's own luck out of the comparison.
    belief = fitted({"x": x, "y": stats.poisson.ppf((np.arange(1, 201) * 0.618034) % 1, rate)}, designed)
    for at, most in ((40, 1), (100, 3), (180, 10)):
        truth = stats.poisson.cdf(most, rate[at])
        assert chance_at(belief, x[at], at_most=most) == pytest.approx(truth, abs=0.04)


def test_whole_numbers_with_little_noise_are_not_taken_for_poisson(draws):
    x, noise, _ = draws
    belief = fitted({"x": x, "y": np.rint(5 + 3 * x + 0.3 * noise)}, True)
    assert chance_at(belief, 0.0, at_least=4, at_most=6) > 0.95
