"""The kinds of link: their prior, and their posterior against an enumeration of every combination."""

from itertools import product

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from core.belief.mechanism import confounding
from core.belief.mechanism.confounding import BEYOND, BIASED, KINDS, OBSERVED, REVERSED, SPURIOUS
from core.priors import PRIORS
from tests.support.beliefs import normals

CONFOUNDING = PRIORS.confounding
HIDDEN = [SPURIOUS, BIASED, REVERSED]
PRIOR = np.array([[0.4, 0.2, 0.15, 0.15, 0.1], [0.5, 0, 0.2, 0.2, 0.1]])
SDS = np.array([2.0, 1, 1, 0, 0])


def small_case():
    """Return the Gram matrix of 40 observations of y = 0.8 a + 0.5 b, and 6 experiments with other slopes.

    The columns are a constant, a, b and the shifts of a and b. The observed columns are orthogonal, which
    makes the errors of the two curves independent, as the sampler takes them to be.
    """
    observed = np.sqrt(40) * np.linalg.qr(np.column_stack([np.ones(40), *normals(0, 3, 40)]))[0].T
    table = np.vstack([observed[:3], np.zeros((2, 40)), [0, 0.8, 0.5, 0.5] @ observed]) / 0.5
    was_set, values = np.array([[1, 1, 1, 1, 0, 0], [0, 0, 0, 1, 1, 1]], bool), 1.5 * normals(1, 2, 6)
    values *= was_set
    shift_sds = np.zeros((2, len(KINDS), 5))
    shift_sds[0, :, 3] = shift_sds[1, :, 4] = [0, 0, *CONFOUNDING.shift_sds, 0.7]
    design, response = (
        np.vstack([np.ones(6), values, values]),
        [0.2, 0.9] @ values + 0.5 * normals(2, 1, 6)[0],
    )
    curves = np.eye(5, dtype=bool)[1:3]
    return table @ table.T, confounding.Experiments(
        design, response, np.full(6, 0.25), was_set, curves, shift_sds
    )


def enumerated(gram, experiments, related):
    """Return the posterior `[kind of a, kind of b, noise factor]`, from one regression for each."""
    covariance = np.linalg.inv(gram[:3, :3] + np.diag(SDS[:3] ** -2))
    mean = covariance @ gram[:3, -1]
    scale = (gram[-1, -1] - mean @ gram[:3, -1] + 3) / 43
    logs = np.full((len(KINDS), len(KINDS), len(CONFOUNDING.noise_factors)), -np.inf)
    for (*kinds, noise), _ in np.ndenumerate(logs):
        if not (prior := PRIOR[[0, 1], kinds].prod() * CONFOUNDING.noise_probabilities[noise]):
            continue
        design = experiments.design[:3].copy()
        total = np.diag(scale * CONFOUNDING.noise_factors[noise] * experiments.variance)
        for at, kind in enumerate(kinds):
            sd, shift = experiments.shift_sds[at, kind, 3 + at], experiments.design[3 + at]
            added = {SPURIOUS: mean[1 + at] ** 2, BIASED: sd**2, REVERSED: sd**2}.get(kind, 0)
            total += sd**2 * np.outer(shift, shift) + added * np.diag(experiments.was_set[at])
            design[1 + at] *= kind != SPURIOUS
        density = stats.multivariate_normal(mean @ design, total + scale * design.T @ covariance @ design)
        agreement = related * CONFOUNDING.agreement * ((kinds[0] in HIDDEN) == (kinds[1] in HIDDEN))
        logs[(*kinds, noise)] = np.log(prior) + agreement + density.logpdf(experiments.response)
    return special.softmax(logs)


def sampler_inputs(chains, sweeps, related):
    gram, experiments = small_case()
    forecast = confounding.forecast_experiments(gram, 40, SDS, experiments)
    return (
        confounding.Forecast(*(np.array([part] * chains) for part in forecast)),
        experiments,
        np.array([PRIOR] * chains),
        np.array([related & ~np.eye(2, dtype=bool)] * chains),
        np.random.default_rng(0).random((sweeps, chains, 3)),
    )


@pytest.mark.parametrize("related", [False, True])
def test_kinds_are_drawn_as_often_as_enumeration_says(related):
    expected = enumerated(*small_case(), related)
    assert expected.sum(2).max() < 0.6, "the experiments should leave some doubt"
    kinds, chances, factors = confounding.draw_kinds(*sampler_inputs(1500, 4, related), CONFOUNDING)
    for pair in product(KINDS, KINDS):
        assert (kinds == pair).all(1).mean() == pytest.approx(expected[pair].sum(), abs=0.035)
    assert not (kinds[:, 1] == SPURIOUS).any()
    assert_allclose(chances.mean(0), [expected.sum((1, 2)), expected.sum((0, 2))], atol=0.015)
    assert_allclose((factors[:, None] == CONFOUNDING.noise_factors).mean(0), expected.sum((0, 1)), atol=0.035)


def test_jax_draws_the_kinds_that_numpy_does():
    inputs = sampler_inputs(8, 2, True)
    kinds, chances, factors = confounding.draw_kinds(*inputs, CONFOUNDING)
    compiled = jax.jit(lambda *arrays: confounding.draw_kinds(*arrays, CONFOUNDING))(*inputs)
    assert_array_equal(compiled[0], kinds)
    assert_allclose(compiled[1], chances, atol=1e-4)
    assert_allclose(compiled[2], factors)


def marked(*cells):
    mask = np.zeros((1, 3, 3), bool)
    for cell in cells:
        mask[0][cell] = True
    return mask


def prior_of(*regressors, **known):
    """Return the prior of the link from variable 1 to variable 2."""
    plain = {"exogenous": marked(), "maskable": marked(), "uncovered": np.zeros((3, 1))}
    priors = confounding.kind_priors(confounding.Links(marked(*regressors), **plain | known), CONFOUNDING)
    assert (priors >= 0).all()
    assert_allclose(priors.sum(-1), 1)
    return priors[0, 1, 2]


LINK = marked((1, 2))


def test_an_instrument_vouches_for_a_link_and_a_triangle_casts_doubt_on_it():
    alone, visible, triangle = (
        prior_of((1, 2), *others, exogenous=marked((0,)))[HIDDEN].sum()
        for others in ([], [(0, 1)], [(0, 1), (0, 2)])
    )
    assert alone == pytest.approx(CONFOUNDING.spurious + CONFOUNDING.biased)
    assert 0 < visible < alone < triangle


def test_the_prior_obeys_what_is_known():
    assert prior_of((1, 2), exogenous=LINK)[OBSERVED] == 1
    assert prior_of((1, 2), required=LINK)[SPURIOUS] == 0
    assert prior_of((1, 2), forbidden=LINK, confounded=LINK)[SPURIOUS] == 1
    assert prior_of((1, 2), confounded=LINK)[HIDDEN].sum() == pytest.approx(1)


def test_a_variable_that_predicts_nothing_may_act_only_if_it_is_a_knob():
    assert prior_of()[OBSERVED] == 1
    covered, uncovered = (prior_of(maskable=LINK, uncovered=np.full((3, 1), share)) for share in (0, 1))
    assert covered[HIDDEN].sum() == pytest.approx(CONFOUNDING.masked)
    assert covered[SPURIOUS] == covered[BEYOND] == 0
    assert uncovered[BEYOND] == pytest.approx(CONFOUNDING.dormant)


def test_the_prior_is_a_distribution_even_in_a_complete_graph():
    graph, nothing = np.triu(np.ones((1, 12, 12), bool), 1), np.zeros((1, 12, 12), bool)
    priors = confounding.kind_priors(
        confounding.Links(graph, nothing, nothing, np.ones((12, 1))), CONFOUNDING
    )
    assert (priors >= 0).all()
    assert_allclose(priors.sum(-1), 1)


def test_the_probabilities_of_a_link_follow_the_law_of_total_probability():
    regressors, kinds = np.concatenate([LINK, LINK, marked()]), np.zeros((3, 3, 3, len(KINDS)))
    kinds[..., OBSERVED] = 1
    kinds[:, 1, 2] = [[0.5, 0.5, 0, 0, 0], [0.1, 0.1, 0.4, 0.2, 0.2], [0.7, 0, 0.1, 0.1, 0.1]]
    edges, confounded = confounding.link_probabilities(0.6 * LINK[0], regressors, kinds, CONFOUNDING)
    assert_allclose(edges, (0.6 * 0.7 + 0.4 * 0.3) * LINK[0])
    assert_allclose(confounded, (0.6 * 0.6 + 0.4 * 0.2) * marked((1, 2), (2, 1))[0])
