"""The conjugate regressions and the screening against their textbook formulas."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from core import arrays
from core.belief.curves import terms
from core.belief.graph import regression
from core.belief.graph.candidates import screen
from core.belief.graph.regression import CURVE, LINE, PRODUCT, SHIFT, Column, Evidence
from core.priors import PRIORS
from tests.support.enumeration import log_marginal

GRAPH, FORMS = PRIORS.graph, PRIORS.graph.forms
MEMBERS = arrays.subset_bits(3)
# Three candidates of unequal widths, with every kind of column.
BLOCKS = (
    (Column(LINE), Column(CURVE), Column(CURVE), Column(SHIFT)),
    (Column(LINE), Column(PRODUCT, 0), Column(PRODUCT, 0)),
    (Column(LINE), Column(SHIFT), Column(PRODUCT, 0), Column(PRODUCT, 1)),
)
COLUMNS = [(owner, column) for owner, block in enumerate(BLOCKS) for column in block]


def table_of(rows, seed=0):
    """Columns: the intercept, those of `BLOCKS`, and the response."""
    generator = np.random.default_rng(seed)
    features = generator.normal(size=(rows, len(COLUMNS)))
    response = features[:, 0] + generator.normal(size=rows)
    return np.column_stack([np.full(rows, regression.INTERCEPT), features, response])


def design_of(table, inside, form=None):
    """Return the columns of one subset, each times the prior standard deviation that `form` gives it."""
    sds = (
        {LINE: form.line, CURVE: form.curve, PRODUCT: form.product, SHIFT: GRAPH.shift_scale} if form else {}
    )
    used = [inside[owner] and (column.partner is None or inside[column.partner]) for owner, column in COLUMNS]
    return (table[:, :-1] * [1, *(sds.get(column.kind, 1) for _, column in COLUMNS)])[:, [True, *used]]


def evidence_of(*tables, blocks=BLOCKS, xp=np):
    """Score the observations in the first table and all the rows in the second, as `[forms, subsets]`."""
    grams = xp.stack([table.T @ table for table in tables], -1)[..., None]
    counts = xp.array([[1.0 * len(table)] for table in tables])
    return Evidence(*(part[:, 0] for part in regression.family_evidence(grams, counts, blocks, FORMS, GRAPH)))


def test_every_subset_is_solved_as_it_would_be_alone():
    tables, unseen = [table_of(20, seed) for seed in (0, 1)], table_of(4, 2)
    fits = regression.fit_subsets(np.stack([table.T @ table for table in tables], -1), BLOCKS, unseen.T)
    for at, table in enumerate(tables):
        for code, inside in enumerate(MEMBERS):
            design, new, response = design_of(table, inside), design_of(unseen, inside), table[:, -1]
            precision = np.eye(design.shape[1]) + design.T @ design
            weights = np.linalg.solve(precision, design.T @ response)
            assert fits.log_det[code, at] == pytest.approx(np.linalg.slogdet(precision)[1])
            assert fits.misfit[code, at] == pytest.approx(
                np.square(response - design @ weights).sum() + weights @ weights
            )
            assert_allclose(fits.residuals[code, at], unseen[:, -1] - new @ weights)
            assert_allclose(fits.leverage[code, at], np.diag(new @ np.linalg.solve(precision, new.T)))


@pytest.mark.parametrize("rows", [1, 2, 25])
def test_the_evidence_of_observations_is_a_multivariate_t_density(rows):
    table = table_of(rows)
    for form, found in zip(FORMS, evidence_of(table).all_rows, strict=True):
        stretch = max(form.line, 1)
        expected = [
            log_marginal(design_of(table, inside, form), stretch * table[:, -1], inside.sum())
            for inside in MEMBERS
        ]
        assert_allclose(found - rows / 2 * np.log(np.pi), np.add(expected, rows * np.log(stretch)), rtol=1e-9)


@pytest.mark.parametrize(("observations", "experiments"), [(0, 3), (30, 1), (30, 6)])
def test_experiments_have_a_heavy_tailed_density_about_what_the_observations_predict(
    observations, experiments
):
    table = table_of(observations + experiments)
    seen, new = np.split(table, [observations])
    evidence = evidence_of(seen, table)
    assert_allclose(evidence.observations, evidence_of(seen).all_rows, atol=1e-9)
    freedom = 1 / (1 / (observations + 3) + 1 / GRAPH.noise_freedom)
    for form, found in zip(FORMS, evidence.all_rows - evidence.observations, strict=True):
        for inside, log_density in zip(MEMBERS, found, strict=True):
            x, x_new, y = design_of(seen, inside, form), design_of(new, inside, form), seen[:, -1]
            covariance = np.linalg.inv(np.eye(x.shape[1]) + x.T @ x)
            weights = covariance @ x.T @ y
            noise = (max(form.line, 1) ** -2 + y @ (y - x @ weights)) / (observations + inside.sum() + 3)
            shape = noise * (np.eye(experiments) + x_new @ covariance @ x_new.T)
            expected = stats.multivariate_t(x_new @ weights, shape, freedom).logpdf(new[:, -1])
            assert log_density - experiments / 2 * np.log(np.pi) == pytest.approx(expected)


def test_no_rows_are_no_evidence():
    assert_allclose(evidence_of(table_of(0), table_of(0)), 0, atol=1e-12)


def test_the_predictive_density_follows_the_chain_rule():
    seen, unseen = np.split(table_of(16), [12])
    fits = regression.fit_subsets((seen.T @ seen)[..., None], BLOCKS, unseen.T)
    predictive = regression.log_predictive(fits, np.array([12]), MEMBERS.sum(1))[:, 0]

    def marginals(table):
        return np.array([log_marginal(design_of(table, each), table[:, -1], each.sum()) for each in MEMBERS])

    expected = [marginals(np.vstack([seen, row])) - marginals(seen) for row in unseen]
    assert_allclose(predictive.T - np.log(np.pi) / 2, expected, rtol=1e-9)


@pytest.mark.parametrize("form", [at for at, form in enumerate(FORMS) if not form.curve and form.line >= 1])
def test_straight_families_score_graphs_that_the_data_cannot_tell_apart_alike(form):
    table = table_of(30)
    table[:, 2] += table[:, 1]
    table[:, 3] += table[:, 2]

    def score(*families):
        return sum(
            evidence_of(table[:, [0, *causes, child]], blocks=((Column(LINE),),) * len(causes))[0][form, -1]
            for child, *causes in families
        )

    chain = score([1], [2, 1], [3, 2])
    assert score([3], [2, 3], [1, 2]) == pytest.approx(chain)
    assert score([2], [1, 2], [3, 2]) == pytest.approx(chain)
    assert score([1], [2, 1], [3, 1, 2]) == pytest.approx(score([3], [1, 3], [2, 1, 3]))
    assert score([1], [3], [2, 1, 3]) < chain - 1  # The collider claims an independence that is not there.


def test_only_experiments_weigh_on_the_order_without_limit():
    curved = np.array([form.curve > 0 for form in FORMS])[:, None, None]

    def advantage(rows, shape=0.0, experiments=0.0):
        """Return how much better the second of two families scores, given these log Bayes factors."""
        observed = curved * np.array([0, shape])
        evidence = Evidence(observed, observed + np.array([0, experiments]))
        return np.diff(regression.order_scores(evidence, np.array([rows]), FORMS, GRAPH)).item()

    for rows in (1e3, 1e6):  # A curve gains a tenth of a nat in each row.
        assert advantage(rows, shape=rows / 10) == pytest.approx(GRAPH.shape_rows / 10, rel=0.02)
        assert advantage(rows, experiments=40) == pytest.approx(40)


def test_the_prior_prefers_fewer_parents_and_more_so_in_a_larger_graph():
    def by_count(variables):
        child, candidates = np.array([0]), np.array([[1, 2, 3, 4]])
        return regression.log_family_prior(variables, child, candidates, 5, GRAPH)[0, [0, 1, 3, 7, 15]]

    small, large = by_count(6), by_count(60)
    assert small[0] == large[0] == 0
    assert (np.diff(small) < 0).all()
    assert (large[1:] < small[1:]).all()


def test_jax_gives_the_evidence_that_numpy_does():
    table = table_of(25)
    compiled = jax.jit(lambda table: evidence_of(table[:20], table, xp=jax.numpy))(table)
    assert_allclose(compiled, evidence_of(table[:20], table), rtol=1e-4, atol=1e-3)


def test_pick_gives_each_index_its_share_of_the_unit_interval():
    logits = np.array([arrays.IMPOSSIBLE, *np.log([1, 3]), arrays.IMPOSSIBLE, np.log(6), arrays.IMPOSSIBLE])
    assert np.bincount(arrays.pick(logits, (np.arange(100) + 0.5) / 100)).tolist() == [0, 10, 30, 0, 60]
    assert sorted(arrays.pick(logits, np.array([0, 1 - 1e-16]))) == [1, 4]


def test_log_sum_exp_and_softmax_match_scipy_on_huge_logits():
    logits = np.random.default_rng(0).normal([[1e4], [0], [-1e4]], size=(3, 4))
    assert_allclose(arrays.log_sum_exp(logits, 1), special.logsumexp(logits, 1))
    assert_allclose(arrays.softmax(logits), special.softmax(logits, 1))


def gram_of(z, width):
    features = np.stack(terms(z, width), -1).reshape(len(z), -1)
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
