"""What the belief of a real campaign learns of the graph."""

from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from core.arrays import subset_bits
from core.belief.data import prepare
from core.belief.graph import candidates, graphs, regression, structure
from core.belief.graph.knowledge import knowledge_of
from core.belief.graph.regression import fit_chains
from core.belief.graph.scores import INTERACTING, STRAIGHT, score_columns, scored_columns
from core.belief.graph.serial import find_suspects
from core.errors import InputError
from core.priors import PRIORS
from core.problem import Knob, Problem
from tests.support.beliefs import belief_of, edge, history_of, maximise_y, normals
from tests.support.enumeration import edge_marginals, graph_posterior, log_marginal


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


def features_of(form, columns):
    if form <= STRAIGHT:
        return columns
    curves = [term for column in columns for term in regression.terms(column, regression.MAX_TERMS)]
    products = [a * b for a, b in combinations(map(candidates.bounded, columns), 2)]
    return curves + products if form == INTERACTING else curves


def scores_of(problem, data):
    """Candidates `[variables, 3]`, and scores `[forms, variables, 8]`."""
    knowledge = knowledge_of(problem, data)
    columns = scored_columns(data, knowledge.knobs)
    chosen, (group,), _ = score_columns(columns, knowledge, find_suspects(columns, knowledge))
    return chosen, group.scores


def test_family_scores_are_multivariate_t_densities_of_the_rows_that_left_the_child_alone():
    problem = maximise_y("A", "B")
    data = prepare(problem, history_of(*small_log()), np.random.default_rng(0))
    chosen, scores = scores_of(problem, data)
    forms, members = range(len(scores)), subset_bits(3)
    for child in range(4):
        z, priors = data.z[~data.was_set[:, child]].T, np.zeros((len(forms), len(members)))
        for (at, form), (code, inside) in product(enumerate(forms), enumerate(members)):
            scale = PRIORS.graph.form_scales[form]
            features = [scale * feature for feature in features_of(form, list(z[chosen[child, inside]]))]
            design = np.column_stack([np.full(z.shape[1], regression.INTERCEPT), *features])
            density = log_marginal(design, max(scale, 1) * z[child], inside.sum())
            as_cause = PRIORS.graph.target_as_cause * (data.names.index("Y") in chosen[child, inside])
            priors[at, code] = scores[form, child, code] - density - as_cause
        # What is left must be a prior: a term for the form, plus a falling one for the number of parents.
        priors -= priors[:, :1]
        by_size = priors[0, [0, 1, 3, 7]]
        assert_allclose(priors, np.tile(by_size[members.sum(1)], (len(forms), 1)), atol=1e-8)
        assert (np.diff(by_size) < 0).all()


def enumerated_edges(problem, data):
    chosen, scores = scores_of(problem, data)

    def score(child, parents):
        return logsumexp(scores[:, child, np.isin(chosen[child], parents) @ [1, 2, 4]])

    return edge_marginals(graph_posterior(4, score))


@pytest.mark.parametrize("known", [{}, {"required": (("C", "A"),), "forbidden": (("B", "Y"),)}], ids=str)
def test_edges_match_enumeration_on_observations_and_experiments(known):
    (columns, was_set), problem = small_log(), maximise_y("A", "B", **known)
    data, found = learned(problem, history_of(columns, was_set))
    expected = enumerated_edges(problem, data)
    assert ((expected > 0.05) & (expected < 0.95)).sum() >= 2, "the data should leave some doubt"
    assert_allclose(found.edges, expected, atol=1e-6)
    # The whole belief also allows for a hidden cause, of which these rows show no sign.
    assert_allclose(belief_of(problem, columns, was_set=was_set).edges, expected, atol=0.03)


def test_drawn_graphs_have_each_edge_as_often_as_enumeration_says():
    problem = maximise_y("A", "B")
    data, found = learned(problem, history_of(*small_log()), edge_tilt=0)
    drawn, _ = structure.draw_graphs(found, 4000, np.random.default_rng(0))
    assert_allclose(drawn.mean(0), enumerated_edges(problem, data), atol=0.03)
    assert not np.linalg.matrix_power(1 * drawn, 4).any(), "a graph has a cycle"


def test_the_ancestors_are_what_powers_of_the_graph_reach():
    drawn, marked = np.triu(np.random.default_rng(0).random((50, 7, 7)) < 0.25, 1), np.arange(7) == 5
    reached = np.linalg.matrix_power(drawn + np.eye(7), 7)[..., 5] > 0
    assert_array_equal(graphs.ancestors(drawn, marked), reached)


@pytest.mark.parametrize("products", [False, True])
def test_chains_solve_every_subset_as_it_would_be_solved_alone(products):
    count, width, pairs = 5, 2, list(combinations(range(5), 2))
    end = 1 + count * width
    table = normals(0, end + len(pairs) + 1, 40)
    log_dets, misfits = fit_chains((table @ table.T)[None], count, width, end if products else None)
    for code, inside in enumerate(subset_bits(count)):
        curves = 1 + np.flatnonzero(inside.repeat(width))
        joint = [end + at for at, pair in enumerate(pairs) if products and inside[list(pair)].all()]
        design = table[[0, *curves, *joint]]
        marginal = np.eye(40) + design.T @ design
        assert log_dets[code, 0] == pytest.approx(np.linalg.slogdet(marginal)[1])
        assert misfits[code, 0] == pytest.approx(table[-1] @ np.linalg.solve(marginal, table[-1]))


def test_the_sampler_of_large_logs_agrees_with_enumeration():
    problem = maximise_y("A", "B", required=(("A", "B"),))
    data, found = learned(problem, history_of(*small_log()), exact_up_to=0, chains=2000)
    assert_allclose(found.edges, enumerated_edges(problem, data), atol=0.04)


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
    for edges in (found.edges, *structure.draw_graphs(found, 32, np.random.default_rng(0))[0]):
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
