"""The conjugate regressions and the screening against their textbook formulas."""

import jax
import numpy as np
import pytest
from numpy.polynomial import chebyshev
from numpy.testing import assert_allclose
from scipy import special

from core import arrays
from core.belief.graph import regression
from core.belief.graph.candidates import screen
from tests.support.enumeration import log_marginal

CANDIDATES = 3
MEMBERS = arrays.subset_bits(CANDIDATES)


def table_of(rows, width, seed=0):
    """Columns: the intercept, `width` features for each candidate, and the response."""
    generator = np.random.default_rng(seed)
    features = generator.normal(size=(rows, CANDIDATES * width))
    response = features[:, 0] + generator.normal(size=rows)
    return np.column_stack([np.full(rows, regression.INTERCEPT), features, response])


def evidence_of(table, width, xp=np):
    fits = regression.fit_subsets((table.T @ table)[..., None], width)
    parents = arrays.subset_bits((table.shape[1] - 2) // width).sum(1)
    return regression.log_evidence(fits.log_det, fits.misfit, xp.full(1, len(table)), parents)[:, 0]


@pytest.mark.parametrize(("rows", "width"), [(1, 1), (2, 3), (25, 1), (25, 3)])
def test_the_evidence_of_every_subset_is_a_multivariate_t_density(rows, width):
    table = table_of(rows, width)
    expected = [
        log_marginal(table[:, np.r_[True, inside.repeat(width), False]], table[:, -1], inside.sum())
        for inside in MEMBERS
    ]
    assert_allclose(evidence_of(table, width) - rows / 2 * np.log(np.pi), expected, rtol=1e-9)


def test_no_rows_are_no_evidence():
    assert_allclose(evidence_of(table_of(0, 2), 2), 0, atol=1e-12)


def test_the_predictive_density_follows_the_chain_rule():
    seen, unseen = np.split(table_of(16, 2), [12])
    fits = regression.fit_subsets((seen.T @ seen)[..., None], 2, unseen.T)
    predictive = regression.log_predictive(fits, np.array([12]), MEMBERS.sum(1))[:, 0]
    expected = [evidence_of(np.vstack([seen, row]), 2) - evidence_of(seen, 2) for row in unseen]
    assert_allclose(predictive.T, expected, rtol=1e-9)


def test_straight_families_score_graphs_that_the_data_cannot_tell_apart_alike():
    table = table_of(30, 1)
    table[:, 2] += table[:, 1]
    table[:, 3] += table[:, 2]

    def score(*families):
        return sum(evidence_of(table[:, [0, *causes, child]], 1)[-1] for child, *causes in families)

    chain = score([1], [2, 1], [3, 2])
    assert score([3], [2, 3], [1, 2]) == pytest.approx(chain)
    assert score([2], [1, 2], [3, 2]) == pytest.approx(chain)
    assert score([1], [2, 1], [3, 1, 2]) == pytest.approx(score([3], [1, 3], [2, 1, 3]))
    assert score([1], [3], [2, 1, 3]) < chain - 1  # The collider claims an independence that is not there.


def test_the_curved_terms_are_multiples_of_chebyshev_polynomials():
    z = np.array([-1e3, -2.2, -0.3, 0.4, 1.7, 50])
    line, *curves = regression.terms(z, regression.MAX_TERMS)
    assert_allclose(line, z)
    assert len(curves) == regression.MAX_TERMS - 1
    for degree, curve in enumerate(curves, 2):
        ratio = curve / chebyshev.Chebyshev.basis(degree)(z / np.hypot(2, z))
        assert_allclose(ratio, ratio[0])


def test_the_prior_prefers_fewer_parents_and_more_so_in_a_larger_graph():
    small, large = (regression.log_family_prior(np.array(size), np.arange(5)) for size in (6, 60))
    assert small[0] == large[0] == 0
    assert (np.diff(small) < 0).all()
    assert (large[1:] < small[1:]).all()


def test_jax_gives_the_evidence_that_numpy_does():
    table = table_of(25, 2)
    compiled = jax.jit(lambda table: evidence_of(table, 2, jax.numpy))(table)
    assert_allclose(compiled, evidence_of(table, 2), rtol=1e-4)


def test_pick_gives_each_index_its_share_of_the_unit_interval():
    logits = np.array([arrays.IMPOSSIBLE, *np.log([1, 3]), arrays.IMPOSSIBLE, np.log(6), arrays.IMPOSSIBLE])
    assert np.bincount(arrays.pick(logits, (np.arange(100) + 0.5) / 100)).tolist() == [0, 10, 30, 0, 60]
    assert sorted(arrays.pick(logits, np.array([0, 1 - 1e-16]))) == [1, 4]


def test_log_sum_exp_and_softmax_match_scipy_on_huge_logits():
    logits = np.random.default_rng(0).normal([[1e4], [0], [-1e4]], size=(3, 4))
    assert_allclose(arrays.log_sum_exp(logits, 1), special.logsumexp(logits, 1))
    assert_allclose(arrays.softmax(logits), special.softmax(logits, 1))


def gram_of(z, width):
    features = np.stack(regression.terms(z, width), -1).reshape(len(z), -1)
    design = np.column_stack([np.full(len(z), regression.INTERCEPT), features])
    return design.T @ design


def forward_selection(z, child, count):
    """Refit a ridge regression for every variable that could be added."""

    def misfit(causes):
        design = np.column_stack([np.full(len(z), regression.INTERCEPT), z[:, causes]])
        return z[:, child] @ np.linalg.solve(np.eye(len(z)) + design @ design.T, z[:, child])

    chosen = []
    for _ in range(count):
        left = set(range(z.shape[1])) - {child, *chosen}
        chosen.append(min(left, key=lambda other: misfit([*chosen, other])))
    return chosen


@pytest.mark.parametrize("run", [screen, jax.jit(screen, static_argnums=(3, 4))], ids=["numpy", "jax"])
def test_screening_is_forward_selection(run):
    generator = np.random.default_rng(1)
    z = generator.normal(size=(40, 8)) @ generator.normal(size=(8, 8)) / 3
    found = run(np.tile(gram_of(z, 1), (8, 1, 1)), np.arange(8), np.zeros((8, 8)), 1, 4)
    assert found.tolist() == [forward_selection(z, child, 4) for child in range(8)]


def test_screening_finds_a_cause_without_correlation_and_obeys_what_is_known():
    z = np.random.default_rng(2).normal(size=(200, 10))
    z[:, 6] = np.r_[z[:100, 6], -z[:100, 6]]
    z[:, 0] = 2 * np.cos(z[:, 6]) - 1.2 + 0.2 * z[:, 3] + 0.1 * z[:, 0]
    bonus = np.zeros((2, 10))
    bonus[1, [6, 9]] = arrays.IMPOSSIBLE, -arrays.IMPOSSIBLE
    free, guided = screen(np.tile(gram_of(z, 3), (2, 1, 1)), np.zeros(2, int), bonus, 3, 2)
    assert free.tolist() == [6, 3]
    assert guided.tolist() == [9, 3]
