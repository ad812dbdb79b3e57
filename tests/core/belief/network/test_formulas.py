"""The network's parts against answers derived another way."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import approx_fprime
from scipy.special import logsumexp, ndtr

from core.belief.network import hyperparameters
from core.belief.network.kernel import Design, Regressor, design_of, kernel_of, numeric
from core.belief.network.learner import Child, Learner
from core.belief.network.likelihood import Sites, one_sided_sites
from core.belief.network.model import condition, condition_sparsely
from core.belief.network.sampler import Budget, ChainProblem, _Posterior, sample
from core.belief.network.tasks import Grouping, Tasks, objective_of
from core.belief.network.warps import gaussian_link, identity_warp, look_up, warps_of
from core.priors import PRIORS

NETWORK = PRIORS.network
CLASSES = np.array([hyperparameters.GIVEN, hyperparameters.GIVEN, hyperparameters.MEASURED])


def table(rows, seed=0, similarity=None):
    generator = np.random.default_rng(seed)
    values = [generator.random(rows), 1.0 * generator.integers(3, size=rows), generator.normal(size=rows)]
    return [numeric(values[0]), Regressor("label", 3, similarity=similarity), numeric(values[2])], values


def shares(count=2, seed=1, parents=(True, True, True), kind=hyperparameters.LABELS):
    states = hyperparameters.States(
        np.tile(parents, (count, 1)), np.random.default_rng(seed).normal(size=(count, 9))
    )
    return hyperparameters.shares_of(states, CLASSES, np.zeros(3, bool), np.array([0, kind, 0]), NETWORK)


def grams_of(regressors, values):
    return np.stack(
        [regressor.grams(column) for regressor, column in zip(regressors, values, strict=True)], 1
    )


def kernel_and_design(rows, **options):
    regressors, values = table(rows)
    kernel = kernel_of(shares(**options), regressors, np.full(2, NETWORK.level_variance), np.ones(3))
    return kernel, lambda places: design_of(regressors, values, places), values


FACTORS = np.array([[1.0, 0.0], [0.8, -0.6], [-0.28, 0.96]])  # of length 1, so that they give correlations


@pytest.mark.parametrize("is_context", [False, True])
@pytest.mark.parametrize("similarity", [None, FACTORS @ FACTORS.T])
def test_the_chains_and_the_forecasts_use_the_same_kernel(is_context, similarity):
    regressors, values = table(15, similarity=similarity)
    tasks = Tasks(1, 0, np.array([0.9, 0.5, -0.7]), np.array([1, 2, 0.5]), np.ones(3), 0.4, 0.6, similarity)
    learner = Learner(
        regressors, CLASSES, values, np.arange(15), NETWORK, contexts={1: 0} if is_context else {}
    )
    every, response = np.ones(3, bool), stats.zscore(values[0] + values[1])
    child = Child(response, np.ones(15, bool), [identity_warp(response)], every, every, np.zeros(3), 0.4)
    child = child._replace(tasks=(tasks,) * is_context)
    states = hyperparameters.States(
        np.array([every, [1, 0, 1]], bool), np.random.default_rng(1).normal(size=(2, 9))
    )
    drawn = hyperparameters.shares_of(states, CLASSES, ~every, learner.kinds, NETWORK)
    each = replace(tasks, loadings=np.tile(tasks.loadings, (2, 1)), scales=np.tile(tasks.scales, (2, 1)))
    kernel = kernel_of(drawn, regressors, np.full(2, NETWORK.level_variance), np.ones(3), [each] * is_context)
    design = design_of(regressors, values, np.arange(15))
    matrices = kernel.against(design)(design)
    chains = _Posterior([learner._regression(child)], learner.grams, CLASSES, 2, NETWORK).covariances(states)
    assert_allclose(
        matrices + drawn.noises(np.ones(15))[..., None] * np.eye(15),
        chains,
        atol=1e-5,
    )
    assert_allclose(matrices.diagonal(0, 1, 2), kernel.diagonal(design))
    assert np.linalg.eigvalsh(matrices).min() > -1e-9


def test_the_gradient_of_the_tasks_matches_finite_differences():
    (regressors, values), generator = table(30), np.random.default_rng(2)
    grams, kinds = grams_of(regressors, values), np.array([0, hyperparameters.TASKS, 0])
    pilot = hyperparameters.pilot_of(generator.normal(size=30), grams, np.ones(3, bool), kinds, NETWORK)
    groupings = [
        Grouping(1, 3, values[1].astype(int), 0, FACTORS @ FACTORS.T, 0.35, 0.6),
        Grouping(3, 4, generator.integers(3, size=30), 3, None, 0.7, 2.5),
    ]
    objective = objective_of(pilot, groupings, NETWORK)
    parameters = generator.normal(size=len(objective.gaussian))
    expected = approx_fprime(parameters, lambda at: objective(at)[0], 1e-6)
    assert_allclose(objective(parameters)[1], expected, atol=1e-3)


def test_conditioning_matches_the_textbook_and_the_sparse_form_comes_close():
    kernel, design_at, values = kernel_and_design(320)
    known, new, everything = np.arange(300), np.arange(300, 320), design_at(np.arange(320))
    responses = np.tile(np.sin(5 * values[0]) + values[1] + 0.5 * values[2], (2, 1))[:, known]
    noise, matrix = np.array([0.05, 0.2]), kernel.against(everything)(everything)
    gain = np.linalg.solve(matrix[:, :300, :300] + noise[:, None, None] * np.eye(300), matrix[:, :300, 300:])
    mean, variance = (responses[:, None] @ gain)[:, 0], (matrix[:, 300:, 300:] - matrix[:, 300:, :300] @ gain)
    exact = condition(kernel, design_at(known), responses, noise[:, None]).marginal(design_at(new))
    sparse = condition_sparsely(kernel, design_at, known[:150], responses, np.outer(noise, np.ones(300)))
    sparse = sparse.marginal(design_at(new))
    assert_allclose(exact, [mean, variance.diagonal(0, 1, 2)], atol=1e-8)
    assert_allclose(sparse, exact, atol=0.03)


def test_averaging_over_a_parents_noise_matches_quadrature():
    (regressors, values), noise = table(40), np.array([0.02, 0.1])
    kernel, rows = (
        kernel_of(shares(), regressors, np.ones(2), np.ones(3)),
        design_of(regressors, values, np.arange(40)),
    )
    node = condition(kernel, rows, np.tile(np.cos(2 * values[2]) * values[0], (2, 1)), np.full((2, 1), 0.01))
    shocks, weights = np.polynomial.hermite_e.hermegauss(9)

    def mean(node, parent):
        design = Design(regressors, 2, parent.shape[1], float)
        for at, column in enumerate([np.full(parent.shape[1], 0.8), np.ones(parent.shape[1]), parent]):
            design.put(at, column)
        return node.marginal(design)[0]

    expected = mean(node, 0.1 + np.sqrt(noise)[:, None] * shocks) @ weights / weights.sum()
    found = mean(node.for_forecasts(regressors, {2: noise}, 2, float), np.full((2, 1), 0.1))[:, 0]
    assert_allclose(found, expected, atol=2e-4)
    assert abs(mean(node, np.full((2, 1), 0.1))[1, 0] - expected[1]) > 0.05


def test_the_chains_find_the_parents_and_the_evidence_that_integrating_over_the_prior_does():
    (regressors, values), generator = table(12), np.random.default_rng(3)
    response = stats.zscore(1.5 * values[0] + 0.3 * values[2] + 0.4 * generator.normal(size=12))
    grams, sets = grams_of(regressors, values), np.array(list(product([False, True], repeat=3)))
    given, measured = (
        hyperparameters.count_prior(2, NETWORK.no_given_parent, NETWORK),
        hyperparameters.count_prior(1, 0.4, NETWORK),
    )
    priors = np.exp(given[sets[:, :2].sum(1)] + measured[1 * sets[:, 2]])
    priors = np.r_[NETWORK.no_parent, (1 - NETWORK.no_parent) * priors[1:] / priors[1:].sum()]
    evidence = []
    for parents in sets:
        drawn = shares(1500, parents=parents)
        matrices = hyperparameters.covariances(drawn, grams.reshape(3, 3, -1)).reshape(-1, 12, 12)
        matrices += NETWORK.level_variance
        matrices += drawn.noise[:, None, None] * np.eye(12)
        misfits = np.linalg.solve(matrices, response[:, None])[..., 0] @ response
        # The multivariate t density with 4 degrees of freedom.
        evidence.append(logsumexp(-np.linalg.slogdet(matrices)[1] / 2 - 8 * np.log1p(misfits / 4)))
    posterior = priors * np.exp(evidence - np.max(evidence))
    expected, every = posterior @ sets / posterior.sum(), np.ones(3, bool)
    regression = ChainProblem(
        response[None],
        np.zeros(1),
        np.ones(12, bool),
        every,
        ~every,
        np.zeros(3),
        0.4,
        kinds=np.array([0, 1, 0]),
    )
    annealed, greedy = (
        sample([regression], grams, CLASSES, budget, NETWORK, generator)[0]
        for budget in (Budget(1024, 100, 1), Budget(64, 600))
    )
    assert ((expected > 0.1) & (expected < 0.9)).sum() >= 2, "the data should leave some doubt"
    assert_allclose([annealed.inclusion, greedy.inclusion], [expected, expected], atol=0.05)
    # The sampler's density has 4 + y'K⁻¹y where this one has 1 + y'K⁻¹y / 4, each to the power of -8.
    assert annealed.evidence == pytest.approx(logsumexp(evidence, b=priors / 1500) - 8 * np.log(4), abs=0.15)


def test_the_priors_of_all_parent_sets_sum_to_one():
    sizes = np.arange(8)
    assert np.exp(hyperparameters.count_prior(7, 0.3, NETWORK)) @ (
        stats.binom(7, 0.5).pmf(sizes) * 2**7
    ) == pytest.approx(1)


@pytest.mark.parametrize(
    ("sides", "noise"),
    [([-1, -1, 1, -1, 1, 1, 1], 1.0), ([-1, -1, -1, -1, 0, 1, 1], 0.2)],
    ids=["binary", "censored"],
)
def test_expectation_propagation_matches_importance_sampling(sides, noise):
    x, sides = np.linspace(-2, 2, 7), np.array(sides)
    prior = 3 * np.exp(-((x[:, None] - x) ** 2) / 4) + 1e-9 * np.eye(7)
    draws = np.random.default_rng(0).multivariate_normal(np.zeros(7), prior, 200_000)
    scores = (draws + 0.3) / np.sqrt(noise)
    weights = np.where(sides, ndtr(scores * sides), stats.norm.pdf(scores)).prod(1)

    def cavities(sites):
        inverse = np.linalg.inv(prior + np.diag(sites.variances[0]))
        diagonal = inverse.diagonal()
        return Sites(sites.responses - sites.responses @ inverse / diagonal, 1 / diagonal - sites.variances)

    rows = Sites(np.full((1, 7), -0.3), np.full((1, 7), noise))
    (responses,), (variances,) = one_sided_sites(rows, sides, cavities)
    assert_allclose(
        prior @ np.linalg.solve(prior + np.diag(variances), responses),
        weights @ draws / weights.sum(),
        atol=0.03,
    )


def test_a_link_gives_the_mean_of_a_clipped_measurement():
    z = np.random.default_rng(0).lognormal(size=50)
    warps = warps_of(z, NETWORK)
    best = max(range(len(warps)), key=lambda at: warps[at].log_jacobian(z))
    link, latent = (
        gaussian_link(warps, np.array([0, best]), np.array([0.1, 0.1]), (0.5, 4)),
        np.array([-0.6, 0.3, 1.2]),
    )
    noisy = latent[:, None] + np.sqrt(0.1) * np.random.default_rng(1).normal(size=100_000)
    expected = [warps[at].inverse(noisy).clip(0.5, 4).mean(1) for at in (0, best)]
    assert abs(stats.skew(warps[best](z))) < 0.5 < 1.5 < stats.skew(z)
    assert_allclose(look_up(link.mean, np.tile(latent, (2, 1))), expected, atol=0.02)


@pytest.mark.parametrize("rows", [3, 6, 40])
def test_the_draws_of_the_scale_give_students_prediction_interval(rows):
    scales = hyperparameters.scales_of(np.full(512, float(rows)), rows, NETWORK)
    half_width = stats.t.ppf(0.95, rows - 1) * np.sqrt(rows / (rows - 1))
    assert ndtr(half_width / np.sqrt(scales)).mean() == pytest.approx(0.95, abs=0.002)
