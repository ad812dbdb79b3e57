"""Samples that are carried over a few experiments: when they are, and that no answer depends on the memo."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from core.belief.posterior import QUICK, believe
from core.belief.scm.model import _learned_at, kalman_transform
from core.belief.scm.samples import simulate
from core.campaign.state import Campaign
from core.history import tell
from core.policy.policies import ucb
from tests.support.beliefs import history_of, maximise_y, normals

PROBLEM = maximise_y("X", reach=2.0, required=(("X", "Y"),))


def observed(rows=56):
    """Checkpoints are 4 rows apart."""
    x, noise = normals(0, 2, rows)
    return history_of({"X": x, "Y": x + 0.5 * noise})


def after(history, *results):
    for x, y in results:
        history = tell(history, {"X": x}, {"Y": y})
    return history


def quick(history, seed=0):
    return believe(PROBLEM, history, len(history), QUICK, carrying_seed=seed)


def samples_of(history, **options):
    return quick(history, **options).surrogate.samples


@pytest.mark.parametrize("results", [1, 3, 20])
def test_the_transform_gives_the_gaussian_conditional_mean_and_covariance(results):
    generator = np.random.default_rng(results)
    draws = generator.normal(size=(5 + results, 4)) @ generator.normal(size=(4, 16)) + 3
    values, mean, prior = generator.normal(size=results), draws.mean(1), np.cov(draws, bias=True)
    gain = prior[:, :results] @ np.linalg.inv(prior[:results, :results] + np.eye(results))
    updated = draws @ kalman_transform(draws[:results] - values[:, None])
    assert_allclose(updated.mean(1), mean + gain @ (values - mean[:results]), atol=1e-9)
    assert_allclose(np.cov(updated, bias=True), prior - gain @ prior[:results], atol=1e-9)


def test_samples_are_learned_at_checkpoints_and_carried_between():
    history, layers = observed(), []
    for x in np.linspace(-1, 1.9, 9):
        layers.append(samples_of(history).layers)
        history = after(history, (x, x))
    assert [[own is other for other in layers].index(True) for own in layers] == [0] * 4 + [4] * 4 + [8]


def test_a_carried_forecast_moves_with_a_result_as_a_fresh_one_does():
    def change(**options):
        high, low = (after(observed(), *[(1.0, 1 + gap)] * 2) for gap in (0.7, -0.7))
        means = [quick(rows, **options).surrogate.draws(np.full((1, 1), 0.75)).mean() for rows in (high, low)]
        return means[0] - means[1]

    assert samples_of(after(observed(), *[(1.0, 1.7)] * 2)).transform is not None
    assert change() == pytest.approx(change(seed=None), rel=0.3)


def test_a_surprising_or_telling_result_has_the_samples_learned_afresh():
    usual = after(observed(), (1.0, 1.0))
    assert samples_of(usual).transform is not None
    # Further out, an experiment settles whether a hidden cause lies behind the effect.
    for result in ((1.0, -1.5), (2.0, 2.0)):
        found, fresh = (quick(after(observed(), result), seed).surrogate.baseline for seed in (0, None))
        assert (found == fresh).all()


def test_another_seed_or_an_edited_row_is_not_served_from_the_memo():
    history = after(observed(), (1.0, 1.0))
    values = history.values.copy()
    values[[3, 4], 1] = values[[4, 3], 1]
    layers = samples_of(history).layers
    assert samples_of(history).layers is layers
    assert samples_of(history, seed=1).layers is not layers
    assert samples_of(replace(history, values=values)).layers is not layers


def test_a_campaign_resumed_at_any_row_repeats_the_unbroken_one():
    campaign, steps = Campaign(PROBLEM, observed(), ucb, seed=5), []
    for noise in 0.5 * normals(1, 1, 7)[0]:
        (option,) = campaign.ask().options
        steps.append((campaign.history, option))
        campaign = campaign.tell(option.setting, {"Y": option.setting["X"] + noise})
    for history, option in steps:
        _learned_at.cache_clear()
        assert Campaign(PROBLEM, history, ucb, seed=5).ask().options[0] == option


def test_remembered_particles_are_those_that_would_be_simulated_to_the_last_digit():
    x, first, second = normals(2, 3, 60)
    history = history_of({"X": x, "M": (m := np.exp(x + 0.3 * first)), "Y": np.tanh(m) * x + 0.3 * second})
    samples = believe(maximise_y("X", "M"), history, 0, QUICK, carrying_seed=0).surrogate.samples
    z = normals(3, 37, 3)
    sets = normals(4, 37, 3) > [0, 0, np.inf]
    for some in (slice(1), slice(5, 8), slice(4, 30)):
        simulate(samples, sets[some], z[some])
    assert len(samples.simulated) > 10
    assert (simulate(samples, sets, z) == simulate(replace(samples, simulated=None), sets, z)).all()
