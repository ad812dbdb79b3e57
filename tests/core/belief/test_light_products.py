"""Products of the target's causes in training's belief, against direct computation in float64."""

from functools import cache
from itertools import combinations

import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose
from scipy import special

from core.belief import light
from core.belief.graph import regression
from tests.support.enumeration import edge_marginals, graph_posterior, log_marginal

SIZE, TARGET, OBSERVED = 3, 2, 12


def system(rows, size=SIZE, seed=0):
    """The target is the product of variables 0 and 1, plus noise."""
    values = np.random.default_rng(seed).normal(size=(rows, size))
    values[:, TARGET] = values[:, 0] * values[:, 1] + 0.25 * values[:, TARGET]
    return values


def standardised(values):
    observations = system(OBSERVED)
    return (values - observations.mean(0)) / observations.std(0)


def log_likelihood(z, child, parents):
    curves = [term for parent in parents for term in regression.terms(z[:, parent], light.TERMS)]
    factors = 2 * z / np.sqrt(4 + z * z)
    products = [[factors[:, a] * factors[:, b]] for a, b in combinations(parents, 2) if child == TARGET]
    additive, *others = (
        log_marginal(
            np.column_stack([np.full(len(z), regression.INTERCEPT), *curves, *extra]),
            z[:, child],
            len(parents),
        )
        for extra in ([], *products)
    )
    if not others:
        return additive
    chance = light.CHANCE
    return special.logsumexp([additive, *others], b=[1 - chance] + [chance / len(others)] * len(others))


@cache
def believed():
    """Observations among rows of padding, one further row, and the probabilities after each of five more."""

    @jax.jit
    def believe(padded, row, unseen, target):
        present = jnp.ones(SIZE, bool)
        evidence = light.observe(padded, np.arange(len(padded)) < OBSERVED, present, room=1)
        evidence = light.add_row(evidence, row, ~present, present)
        posterior = light.infer(jax.random.key(0), evidence, present, target)
        return posterior.edges, light.parents_after(evidence, posterior, target, unseen)

    values = system(OBSERVED + 1)
    padded = np.pad(values[:-1], ((0, 3), (0, 0)), constant_values=np.nan)
    return believe(padded, values[-1], 1.5 * system(5, seed=1), TARGET)


def enumerated(z, more=None):
    """The row `more` counts for the target alone."""
    prior, longer = (
        regression.log_family_prior(np.array(SIZE), np.arange(SIZE)),
        z if more is None else np.vstack([z, more]),
    )

    def score(child, parents):
        return log_likelihood(longer if child == TARGET else z, child, parents) + prior[len(parents)]

    return edge_marginals(graph_posterior(SIZE, score))


def test_edges_match_enumeration():
    expected = enumerated(standardised(system(OBSERVED + 1)))
    assert ((expected > 0.1) & (expected < 0.9)).any(), "the data should leave some doubt"
    assert_allclose(believed()[0], expected, atol=1e-3)


def test_parents_after_a_row_follow_from_bayes_rule():
    z, rows = standardised(system(OBSERVED + 1)), standardised(1.5 * system(5, seed=1))
    assert_allclose(believed()[1], [enumerated(z, row)[:, TARGET] for row in rows], atol=1e-3)


def test_the_prior_of_the_forms_sums_to_one_in_every_family():
    assert_allclose(np.exp(light.log_prior(4)).sum(1), 1, rtol=1e-5)


def test_a_pure_product_is_found_among_bystanders_and_noise_is_not():
    z, present = np.pad(system(100, 12), ((0, 9), (0, 0))), np.ones(12, bool)
    search = jax.jit(light.hidden_pair)
    assert np.flatnonzero(search(z, present, TARGET)).tolist() == [0, 1]
    assert not search(z, present, 5).any()
    assert not search(z, np.arange(12) > 0, TARGET)[0]
