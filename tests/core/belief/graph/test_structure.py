"""What the belief of a real campaign learns of the graph."""

from dataclasses import replace
from itertools import combinations, permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

from core.arrays import subset_bits
from core.belief.curves import bounded, terms
from core.belief.data import prepare
from core.belief.graph import graphs, regression, structure
from core.belief.graph.knowledge import knowledge_of
from core.belief.graph.scores import score_columns, scored_columns
from core.belief.graph.serial import find_suspects
from core.belief.posterior import believe
from core.errors import InputError
from core.priors import PRIORS
from core.problem import Knob, Problem
from tests.support.beliefs import belief_of, edge, history_of, maximise_y, normals
from tests.support.enumeration import log_marginal, subsets


def likely_parents(belief):
    return {name for name, chance in belief.parents().items() if chance > 0.5}


def bystanders(count, rows):
    return {f"N{at:02}": column for at, column in enumerate(normals(99, count, rows))}


def learned(problem, history, **changes):
    generator = np.random.default_rng(0)
    data = prepare(problem, history, generator, replace(PRIORS, graph=replace(PRIORS.graph, **changes)))
    return data, structure.learn_structure(data, knowledge_of(problem, data), generator)


def small_log():
    a, b, c, y = normals(0, 4, 20)
    was_set = {"A": np.arange(20) >= 17, "B": np.isin(np.arange(20), [14, 15, 16, 17])}
    b = np.where(was_set["B"], 2 * b, 0.7 * a + b)
    y += 0.6 * b + 0.5 * a * b
    return {"A": a, "B": b, "C": c + np.tanh(y), "Y": y}, was_set


def scores_of(problem, data):
    """Return the columns that were scored, the candidates `[variables, 3]` and each variable's scores."""
    knowledge = knowledge_of(problem, data)
    columns = scored_columns(data, knowledge.knobs)
    chosen, groups, _ = score_columns(columns, knowledge, find_suspects(columns, knowledge))
    by_child = {
        child: (group.by_form[:, at], group.for_order[at])
        for group in groups
        for at, child in enumerate(group.children)
    }
    return columns, chosen, by_child


def features_of(form, columns, count):
    curves = [form.curve * term for column in columns for term in terms(column, count)[1:]]
    products = [form.product * a * b for a, b in combinations(map(bounded, columns), 2)]
    return [*(form.line * column for column in columns), *curves, *products]


def test_family_scores_are_multivariate_t_densities_times_a_prior():
    problem, graph = maximise_y("A", "B"), replace(PRIORS.graph, coarsening_rows=1e12)
    data = prepare(
        problem, history_of(small_log()[0]), np.random.default_rng(0), replace(PRIORS, graph=graph)
    )
    (columns, chosen, scores), members = scores_of(problem, data), subset_bits(3)
    for child, z in enumerate(columns.z.T):
        count = (graph.target_candidates if child == 3 else graph.small_graph_candidates).terms
        priors = scores[child][0].copy()
        for at, code in np.ndindex(priors.shape):
            form, parents = graph.forms[at], chosen[child, members[code]]
            features = features_of(form, columns.z.T[parents], count)
            design = np.column_stack([np.full(len(z), regression.INTERCEPT), *features])
            priors[at, code] -= log_marginal(design, max(form.line, 1) * z, len(parents))
            priors[at, code] -= graph.target_as_cause * (3 in parents)
        # What is left must be a prior: a term for the form, plus a falling one for the number of parents.
        priors -= priors[:, :1]
        by_size = priors[0, [0, 1, 3, 7]]
        assert_allclose(priors, np.tile(by_size[members.sum(1)], (len(priors), 1)), atol=1e-3)
        assert (np.diff(by_size) < 0).all()


def test_a_row_that_sets_a_variable_says_nothing_of_its_causes():
    problem = maximise_y("A", "B")
    data = prepare(problem, history_of(*small_log()), np.random.default_rng(0))
    others = replace(data, z=np.where(data.was_set[:, [1]] & (np.arange(4) != 1), -data.z, data.z))
    (_, chosen, scores), (_, same, changed) = scores_of(problem, data), scores_of(problem, others)
    assert_array_equal(same[1], chosen[1])
    assert_allclose(*(np.diff(each[1][0]) for each in (scores, changed)), atol=1e-3)


def enumerated_regressors(problem, data):
    """Weigh each of the 24 orders, and within each one every family of every variable."""
    _, chosen, scores = scores_of(problem, data)
    weights, chances = np.zeros(24), np.zeros((24, 4, 4))
    for at, order in enumerate(permutations(range(4))):
        for place, child in enumerate(order):
            (by_form, for_order), families = scores[child], subsets(order[:place])
            codes = [np.isin(chosen[child], family) @ [1, 2, 4] for family in families]
            knobs_before_target = len({0, 1} & set(order[:place])) * (child == 3)
            weights[at] += logsumexp(for_order[codes]) + PRIORS.graph.knob_first * knobs_before_target
            for family, chance in zip(families, softmax(logsumexp(by_form, 0)[codes]), strict=True):
                chances[at, list(family), child] += chance
    return np.tensordot(softmax(weights), chances, 1)


@pytest.mark.parametrize("known", [{}, {"required": (("C", "A"),), "forbidden": (("B", "Y"),)}], ids=str)
def test_regressors_match_enumeration_on_observations_and_experiments(known):
    problem = maximise_y("A", "B", **known)
    data, found = learned(problem, history_of(*small_log()))
    expected = enumerated_regressors(problem, data)
    assert ((expected > 0.05) & (expected < 0.95)).sum() >= 2, "the data should leave some doubt"
    assert_allclose(found.regressors, expected, atol=1e-5)


def test_where_no_hidden_cause_is_allowed_for_the_regressors_are_the_edges():
    problem, history = maximise_y("A", "B"), history_of(*small_log())
    none = replace(PRIORS.confounding, spurious=0, biased=0, masked=0, dormant=0)
    belief = believe(problem, history, 0, priors=replace(PRIORS, confounding=none))
    assert_allclose(belief.edges, enumerated_regressors(problem, belief.data), atol=1e-5)
    assert_allclose(belief.surrogate.confounded, 0, atol=1e-5)


def test_drawn_graphs_have_each_regressor_as_often_as_enumeration_says():
    problem = maximise_y("A", "B")
    data, found = learned(problem, history_of(*small_log()))
    drawn, _ = structure.draw_graphs(found, 4000, np.random.default_rng(0))
    assert_allclose(drawn.mean(0), enumerated_regressors(problem, data), atol=0.03)
    assert not np.linalg.matrix_power(1 * drawn, 4).any(), "a graph has a cycle"


def test_the_ancestors_are_what_powers_of_the_graph_reach():
    drawn, marked = np.triu(np.random.default_rng(0).random((50, 7, 7)) < 0.25, 1), np.arange(7) == 5
    reached = np.linalg.matrix_power(drawn + np.eye(7), 7)[..., 5] > 0
    assert_array_equal(graphs.ancestors(drawn, marked), reached)


def test_the_sampler_of_large_logs_agrees_with_enumeration():
    problem = maximise_y("A", "B", required=(("A", "B"),))
    data, found = learned(problem, history_of(*small_log()), exact_up_to=0, chains=2000)
    assert_allclose(found.regressors, enumerated_regressors(problem, data), atol=0.04)


@pytest.mark.parametrize("others", [0, 14], ids=["exact", "sampled"])
def test_a_child_is_not_taken_for_a_parent_however_well_it_predicts(others):
    a, b, y, c = normals(1, 4, 200)
    y = a + b + 0.7 * y
    belief = belief_of(
        maximise_y("A", "C"), {"A": a, "B": b, "Y": y, "C": y + 0.3 * c} | bystanders(others, 200)
    )
    assert likely_parents(belief) == {"A", "B"}
    assert edge(belief, "Y", "C") > 0.5


def test_experiments_settle_a_direction_that_observations_cannot():
    x, y = normals(2, 2, 130)
    was_set = np.arange(130) >= 100
    for columns, cause in (
        ({"X": x, "Y": 0.9 * x + 0.45 * y}, True),
        ({"X": np.where(was_set, x, 0.9 * y + 0.45 * x), "Y": y}, False),
    ):
        observed = belief_of(maximise_y("X"), {name: column[:100] for name, column in columns.items()})
        assert 0.2 < observed.parents()["X"] < 0.8
        tested = belief_of(maximise_y("X"), columns, was_set={"X": was_set})
        assert tested.parents()["X"] == pytest.approx(float(cause), abs=0.05)


@pytest.mark.parametrize("others", [0, 20])
def test_a_pure_product_of_two_causes_is_found(others):
    a, b, y = normals(3, 3, 200)
    belief = belief_of(maximise_y("A", "B"), {"A": a, "B": b, "Y": a * b + 0.3 * y} | bystanders(others, 200))
    assert likely_parents(belief) == {"A", "B"}


def test_eleven_parents_are_found_among_sixty_variables():
    columns = bystanders(59, 300)
    causes = sorted(columns)[3::5][:11]
    columns["Y"] = sum(columns[name] for name in causes) + normals(4, 1, 300)[0]
    assert likely_parents(belief_of(maximise_y(*causes[:3]), columns)) == set(causes)


def test_independent_columns_get_no_edges():
    belief = belief_of(maximise_y("N00"), bystanders(7, 200) | {"Y": normals(5, 1, 200)[0]})
    assert belief.edges.max() < 0.5


@pytest.mark.parametrize("others", [0, 14], ids=["exact", "sampled"])
def test_knowledge_overrules_the_data(others):
    a, b, c, y = normals(6, 4, 100)
    problem = maximise_y("A", "B", required=(("C", "B"), ("B", "Y")), forbidden=(("A", "Y"),))
    history = history_of({"A": a, "B": b, "C": c, "Y": a + 0.3 * y} | bystanders(others, 100))
    _, found = learned(problem, history)
    for edges in (found.regressors, *structure.draw_graphs(found, 32, np.random.default_rng(0))[0]):
        assert_allclose(edges[[2, 1, 0, -1], [1, -1, -1, 2]], [1, 1, 0, 0], atol=1e-6)


def test_a_required_edge_is_reported_as_certain():
    a, y = normals(6, 2, 60)
    assert belief_of(maximise_y("A", required=(("A", "Y"),)), {"A": a, "Y": y}).parents()["A"] > 0.99


def test_the_knobs_of_a_design_have_no_causes():
    a, b, y = normals(7, 3, 60)
    columns = {"A": a, "B": a + 0.5 * b, "Y": a + 0.3 * y}
    belief = belief_of(maximise_y("A", "B", designed=True), columns, was_set={"A": True, "B": True})
    assert not belief.edges[:, :2].any()
    assert likely_parents(belief) == {"A"}


def test_a_label_can_be_a_cause_but_not_an_effect():
    labels, levels = np.arange(90) % 3, {"L": ("a", "b", "c")}
    x, y = normals(8, 2, 90)
    columns = {"L": labels, "X": x, "Y": (labels == 1) + 0.3 * y}
    belief = belief_of(Problem("Y", "maximize", (Knob("X", 0, 1),)), columns, levels=levels)
    assert likely_parents(belief) == {"L"}
    assert_array_equal(belief.edges[:, 0], 0)
    with pytest.raises(InputError, match="'L' holds labels"):
        belief_of(maximise_y("X", required=(("X", "L"),)), columns, levels=levels)
