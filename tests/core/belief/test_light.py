"""The belief that training runs, against direct computation in float64."""

from functools import cache

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from core.belief import light
from core.belief.graph import regression
from tests.support.enumeration import edge_marginals, graph_posterior, log_marginal

SIZE, TARGET, OBSERVED, EXPERIMENTS = 4, 2, 14, 4


def chain(rows, seed=0, noise=0.8):
    """0 -> 1 -> 2 -> 3 with slopes of 1, in arbitrary units. The last rows set variable 1."""
    values = np.random.default_rng(seed).normal(size=(rows + EXPERIMENTS, SIZE)) * [1, noise, noise, noise]
    was_set = np.zeros(values.shape, bool)
    was_set[rows:, 1] = True
    values[:, 1] = np.where(was_set[:, 1], 2 * values[:, 0][::-1], values[:, 0] + values[:, 1])
    values[:, 1:] = values[:, 1:].cumsum(1)
    return values * [1, 10, 0.1, 3] + [0, 50, -2, 0], was_set


@jax.jit
def absorb(observations, counted, experiments, was_set, present):
    """With the stored rows blanked, every product of causes is 0, which leaves the additive model."""
    evidence = light.observe(observations, counted, present, EXPERIMENTS)
    evidence, _ = jax.lax.scan(
        lambda e, row: (light.add_row(e, *row, present), 0), evidence, (experiments, was_set)
    )
    return evidence._replace(z=np.zeros((1, len(present)), np.float32))


infer = jax.jit(light.infer)


def learn(values, was_set, rows=200, size=SIZE):
    """Both rows and variables are padded with NaN."""
    count, wider = len(values) - EXPERIMENTS, (0, size - values.shape[1])
    observations = np.pad(values[:count], ((0, rows - count), wider), constant_values=np.nan)
    experiments = np.pad(values[count:], ((0, 0), wider), constant_values=np.nan)
    present = np.arange(size) < values.shape[1]
    marks = np.pad(was_set[count:], ((0, 0), wider))
    evidence = absorb(observations, np.arange(rows) < count, experiments, marks, present)
    return evidence, infer(jax.random.key(0), evidence, present, TARGET)


def standardised(values, observations):
    return (values - observations.mean(0)) / observations.std(0)


def log_likelihood(z, child, parents):
    features = [term for parent in parents for term in regression.terms(z[:, parent], light.TERMS)]
    design = np.column_stack([np.full(len(z), regression.INTERCEPT), *features])
    return log_marginal(design, z[:, child], len(parents))


@cache
def enumerated():
    values, was_set = chain(OBSERVED)
    z, prior = (
        standardised(values, values[:OBSERVED]),
        regression.log_family_prior(np.array(SIZE), np.arange(SIZE)),
    )
    return graph_posterior(
        SIZE,
        lambda child, parents: log_likelihood(z[~was_set[:, child]], child, parents) + prior[len(parents)],
    )


@pytest.mark.parametrize("padded", [SIZE, 7], ids=["whole", "padded and screened"])
def test_edges_match_enumeration_on_observations_and_experiments(padded):
    edges = np.asarray(learn(*chain(OBSERVED), size=padded)[1].edges)
    expected = edge_marginals(enumerated())
    assert ((expected > 0.1) & (expected < 0.9)).sum() >= 2, "the data should leave some doubt"
    assert_allclose(edges, np.pad(expected, (0, padded - SIZE)), atol=1e-3)


def test_rows_of_padding_change_nothing():
    whole, padded = (learn(*chain(OBSERVED), rows=rows) for rows in (OBSERVED, 200))
    for left, right in zip(jax.tree.leaves(whole), jax.tree.leaves(padded), strict=True):
        assert_allclose(left, right, rtol=1e-3, atol=1e-3, equal_nan=False)


def test_a_set_variable_does_not_learn_from_its_own_rows():
    evidence, _ = learn(*chain(OBSERVED))
    assert evidence.rows.tolist() == [18, 14, 18, 18]


def test_a_constant_variable_leaves_the_posterior_finite():
    values, was_set = chain(OBSERVED)
    values[:, 3] = 0.35
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(learn(values, was_set)[1]))


def test_the_sampler_of_large_systems_tells_the_parent_from_the_child():
    values, was_set = chain(200)
    bystanders = np.random.default_rng(5).normal(size=(len(values), 4))
    size = light.EXACT_UP_TO + 3
    _, posterior = learn(np.hstack([values, bystanders]), np.pad(was_set, ((0, 0), (0, 4))), size=size)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(posterior))
    assert_array_equal(posterior.edges[:, TARGET] > 0.5, np.arange(size) == 1)
    assert not posterior.edges[8:].any()
    assert not posterior.edges[:, 8:].any()


def test_weights_are_drawn_with_the_mean_and_covariance_of_the_ridge_posterior():
    slots, columns = 3, 1 + 3 * light.TERMS
    members = np.array([[1, 0, 1], [0, 0, 0], [1, 1, 1]], bool)
    designs = np.random.default_rng(0).normal(size=(len(members), 20, columns + 1))
    grams = designs.swapaxes(1, 2) @ designs
    # One graph for each unit shock: the draws are then the columns of a square root of the covariance.
    shocks = np.repeat(np.eye(columns)[..., None], len(members), 2)
    draws = jax.jit(light._draw_weights)(grams.transpose(1, 2, 0), np.tile(members, (columns, 1, 1)), shocks)
    for gram, inside, weights in zip(grams, members, np.moveaxis(draws, -1, 0), strict=True):
        used = np.flatnonzero(np.r_[True, inside.repeat(light.TERMS)])
        covariance = np.zeros((columns, columns))
        covariance[np.ix_(used, used)] = np.linalg.inv(gram[np.ix_(used, used)] + np.eye(len(used)))
        plus, minus = np.split(weights.reshape(slots * light.TERMS, -1), 2, 1)
        mean = (covariance @ gram[:-1, -1])[1:, None]
        assert_allclose((plus + minus) / 2, np.broadcast_to(mean, plus.shape), atol=1e-5)
        assert_allclose((plus - mean) @ (plus - mean).T, covariance[1:, 1:], atol=1e-5)


def test_parents_after_a_row_follow_from_bayes_rule():
    values, was_set = chain(OBSERVED)
    unseen = chain(1, seed=3)[0]
    z, posterior = standardised(values, values[:OBSERVED]), enumerated()
    families = sorted({graph[TARGET] for graph in posterior})
    before = np.log(
        [sum(p for graph, p in posterior.items() if graph[TARGET] == family) for family in families]
    )
    holds = np.array([np.isin(np.arange(SIZE), family) for family in families])
    expected = []
    for row in standardised(unseen, values[:OBSERVED]):
        more = np.vstack([z, row])
        gain = [
            log_likelihood(more, TARGET, family) - log_likelihood(z, TARGET, family) for family in families
        ]
        expected.append(special.softmax(before + gain) @ holds)
    evidence, believed = learn(values, was_set)
    additive = believed._replace(product_shares=0 * believed.product_shares)
    after = jax.jit(light.parents_after)(evidence, additive, TARGET, unseen)
    assert_allclose(after, expected, atol=1e-3)


def test_effects_follow_the_paths_of_a_linear_system():
    values, was_set = chain(200, noise=0.6)
    evidence, posterior = learn(values, was_set)
    sets = np.array([[0, 0, 0, 0], [0, 1, 0, 0], [1, 1, 0, 0], [0, 0, 0, 1]], bool)
    z = np.where(sets, [-1.0, 1.0, 0.0, 1.0], np.nan)
    effects = jax.jit(light.effects)(evidence, posterior, sets, z, TARGET)
    # The target is variable 1 plus noise, so its slope in standard units is the ratio of their spreads.
    slope = np.sqrt(1.36 / 1.72)
    assert_allclose(effects[0], 0, atol=1e-6)
    assert_allclose(effects.mean(1), [0, slope, slope, 0], atol=0.15)
    assert (effects[1:].std(1) > 0).all()


def test_effects_multiply_along_a_path_and_stop_at_a_set_variable():
    evidence, posterior = learn(*chain(OBSERVED))
    weights = np.zeros(posterior.weights.shape, np.float32)
    weights[:, [1, 2, 3], [0, 1, 2]] = 0.5, -2, 3
    certain = posterior._replace(weights=weights, misfit=0 * posterior.misfit)
    sets = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0]], bool)
    effects = jax.jit(light.effects)(
        evidence, certain, sets, np.where(sets, [1.0, 2.0, -1.0, 0.0], np.nan), 3
    )
    assert_allclose(effects[:, 0], [-3, -12, -12, -3], atol=1e-4)
