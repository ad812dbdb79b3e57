from functools import cache

import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from core.policy import features, networks, trained
from core.policy.architectures import ARCHITECTURES, NETWORKS
from core.policy.features import describe
from core.policy.policies import RULES

each_network = pytest.mark.parametrize("network", sorted(NETWORKS))
BY_VARIABLE = ("sets", "values", "ancestors", "present", "knobs", "target", "tried")

compiled_logits = jax.jit(networks.logits, static_argnums=0)


@cache
def params_of(network):
    """Weights of order 1 everywhere: the initial head is so small that it would hide any difference."""
    generator = np.random.default_rng(0)
    shapes = jax.eval_shape(lambda: networks.initial_params(network, jax.random.key(0)))
    return jax.tree.map(lambda leaf: np.float32(generator.normal(size=leaf.shape) / len(leaf) ** 0.5), shapes)


def logits(network, outlook):
    return np.asarray(compiled_logits(network, params_of(network), describe(outlook)))


def with_variables(outlook, order):
    columns = {name: getattr(outlook, name)[..., order] for name in BY_VARIABLE}
    return outlook._replace(edges=outlook.edges[np.ix_(order, order)], **columns)


def padded(outlook, more):
    """The padding holds NaN, or true, wherever it can."""

    def pad(array, axes):
        widths = [(0, 0)] * (array.ndim - axes) + [(0, more)] * axes
        return np.pad(array, widths, constant_values=True if array.dtype == bool else np.nan)

    columns = {name: pad(getattr(outlook, name), 1) for name in BY_VARIABLE}
    columns["present"] = np.pad(outlook.present, (0, more))
    return outlook._replace(edges=pad(outlook.edges, 2), **columns)


@each_network
def test_the_order_of_the_variables_changes_nothing(network, outlook_of):
    outlook = outlook_of(5)
    expected = logits(network, outlook)
    assert expected.std() > 0.1
    assert_allclose(logits(network, with_variables(outlook, [3, 0, 4, 2, 1])), expected, atol=1e-4)


@each_network
def test_logits_follow_their_candidates(network, outlook_of):
    outlook, order = outlook_of(5), [6, 2, 0, 1, 5, 3, 4]
    rows = {name: getattr(outlook, name)[order] for name in ("gains", "sets", "values", "fresh")}
    assert_allclose(logits(network, outlook._replace(**rows)), logits(network, outlook)[order], atol=1e-4)


@each_network
def test_padding_changes_nothing_even_with_nan_in_it(network, outlook_of):
    outlook = outlook_of(5)
    expected = logits(network, outlook)
    unset = outlook._replace(values=np.where(outlook.sets, outlook.values, np.nan))
    scattered = with_variables(padded(unset, 3), [7, 0, 1, 5, 2, 3, 6, 4])
    assert_allclose(logits(network, scattered), expected, atol=1e-4, equal_nan=False)
    policy = trained.TrainedPolicy(network, params_of(network))
    assert_allclose(policy(describe(outlook)), expected, atol=1e-4)


@each_network
def test_one_set_of_weights_serves_any_number_of_variables(network, outlook_of):
    policy = trained.TrainedPolicy(network, params_of(network))
    for size, count in ((2, 3), (13, 48), (107, 600)):
        scores = policy(describe(outlook_of(size, count)))
        assert scores.shape == (count,)
        assert np.isfinite(scores).all()
        assert scores.std() > 0


@pytest.mark.parametrize(("aim", "ucb_coefficient"), [(0.0, 0.0), (0.5, 1.0), (1.0, 2.0)])
def test_the_network_can_be_an_upper_bound_whose_height_follows_the_context(aim, ucb_coefficient, outlook_of):
    params = jax.tree.map(np.zeros_like, params_of("basic"))
    params["optimism"]["b"][:], params["optimism"]["w"][2], params["head"]["w"][-1] = 0.5, 1, 1
    outlook = outlook_of(5, 40)
    state = describe(outlook._replace(aim=aim, gains=outlook.gains - 9))
    scores = trained.TrainedPolicy("basic", params)(state)
    assert_array_equal(scores.argsort(), (state.mean + ucb_coefficient * state.spread).argsort())
    assert scores.max() == 0


def test_attention_sees_edges_between_other_variables(outlook_of):
    state = describe(outlook_of(5))
    edges = state.edges.copy()
    edges[1:, 1:] = 1 - edges[1:, 1:]
    before, after = (
        compiled_logits("attention", params_of("attention"), s) for s in (state, state._replace(edges=edges))
    )
    assert np.abs(before - after).max() > 1e-3


@each_network
def test_haiku_runs_init_apply_and_an_update(network, outlook_of):
    state, optimiser = describe(outlook_of(5)), optax.adam(1e-3)

    def loss(params):
        return -jax.nn.log_softmax(networks.logits(network, params, state))[3]

    @jax.jit
    def update(key):
        params = networks.initial_params(network, key)
        before, gradient = jax.value_and_grad(loss)(params)
        steps, _ = optimiser.update(gradient, optimiser.init(params))
        return before, loss(optax.apply_updates(params, steps)), gradient

    before, after, gradient = update(jax.random.key(0))
    assert before == pytest.approx(np.log(7), abs=0.1), "an untrained policy should be near uniform"
    assert after < before
    assert all(np.abs(leaf).max() > 0 for leaf in jax.tree.leaves(gradient))


@pytest.mark.parametrize("network", sorted(ARCHITECTURES))
def test_numpy_gives_the_scores_and_the_shapes_that_haiku_does(network, outlook_of):
    params, state = params_of(network), describe(outlook_of(5))
    assert_allclose(
        trained.TrainedPolicy(network, params)(state), compiled_logits(network, params, state), atol=1e-4
    )
    assert jax.tree.map(np.shape, trained.blank_params(network)) == jax.tree.map(np.shape, params)


def test_the_state_is_the_same_in_numpy_and_jax(outlook_of):
    outlook = outlook_of(5)
    state = describe(outlook)
    assert state.variables.shape == (5, features.VARIABLE_FEATURES)
    assert state.candidates.shape == (7, features.CANDIDATE_FEATURES)
    assert state.context.shape == (features.CONTEXT_FEATURES,)
    for expected, compiled in zip(state, jax.jit(describe)(outlook), strict=True):
        assert_allclose(compiled, expected, atol=1e-4)


def test_a_certain_belief_gives_a_finite_state_and_a_broken_one_does_not(outlook_of):
    outlook = outlook_of(3)
    certain = outlook._replace(gains=np.zeros((7, 16)), trials_done=0, rows=0)
    assert all(np.isfinite(part).all() for part in describe(certain))
    broken = outlook._replace(gains=outlook.gains + np.where(np.arange(16) == 3, np.nan, 0))
    assert np.isnan(describe(broken).mean).all(), "NaN must not be read as 0"


def test_each_rule_takes_its_own_candidate(outlook_of):
    # Means 1, 0.5, 0 and -5, with standard deviations 0, 0.2, 0.6 and 0.
    gains = np.array([[1, 1], [0.3, 0.7], [-0.6, 0.6], [-5, -5]])
    state = describe(outlook_of(3, 4)._replace(gains=gains, fresh=np.array([False, True, False, True])))
    assert_allclose(RULES["greedy"](state), [1, 0.5, 0, -5])
    assert_allclose(RULES["ucb"](state), [1, 0.9, 1.2, -5])
    scores = RULES["random"](state)
    assert_array_equal(scores == scores.max(), state.fresh)
