"""The posterior over graphs against an enumeration of every graph."""

from collections import Counter

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import shortest_path

from core.arrays import IMPOSSIBLE, subset_bits
from core.belief.graph import graphs
from tests.support.enumeration import as_matrix, edge_marginals, every_graph, graph_posterior


def random_families(size, count, seed=0, sharpness=2.0):
    """Each variable has `count` candidates, in no particular order."""
    generator = np.random.default_rng(seed)
    candidates = np.array([generator.permutation(np.delete(np.arange(size), v))[:count] for v in range(size)])
    return candidates, sharpness * generator.normal(size=(size, 2**count))


def code_of(candidates, parents):
    return sum(1 << candidates.tolist().index(parent) for parent in parents)


def enumerated(candidates, scores):
    def score(child, parents):
        possible = set(parents) <= set(candidates[child])
        return scores[child, code_of(candidates[child], parents)] if possible else -np.inf

    return graph_posterior(len(scores), score)


def uniforms(*shape):
    return np.random.default_rng(shape).random(shape)


def exact(candidates, scores, draws=1):
    families = graphs.tabulate(candidates, scores)
    return families, graphs.exact_orders(families, uniforms(draws, len(scores)))


def sampled(families, chains, sweeps):
    size = len(families.scores)
    ranks = np.tile(np.arange(size), (chains, 1))
    return graphs.sampled_orders(families, ranks, uniforms(sweeps, size, chains), np.array(4.0))


def drawn_graphs(families, orders):
    codes = graphs.draw_families(families.scores, orders.drawn, uniforms(*orders.drawn.shape, 1)[..., 0])
    return graphs.adjacency(families.candidates, codes)


def test_the_enumeration_lists_the_known_number_of_graphs():
    assert [len(every_graph(size)) for size in (2, 3, 4)] == [3, 25, 543]


@pytest.mark.parametrize("sharpness", [0, 2, 500])
@pytest.mark.parametrize(("size", "count"), [(2, 1), (3, 2), (4, 3), (4, 2)])
def test_exact_probabilities_match_enumeration(size, count, sharpness):
    candidates, scores = random_families(size, count, sharpness=sharpness)
    families, orders = exact(candidates, scores)
    posterior = enumerated(candidates, scores)
    assert_allclose(graphs.edge_probabilities(families, orders), edge_marginals(posterior), atol=1e-9)
    for child in range(size):
        expected = np.zeros(2**count)
        for graph, chance in posterior.items():
            if chance:
                expected[code_of(candidates[child], graph[child])] += chance
        assert_allclose(graphs.family_probabilities(families, orders, child), expected, atol=1e-9)


@pytest.mark.parametrize("method", ["exact", "sampled"])
def test_graphs_are_drawn_as_often_as_enumeration_says(method):
    draws = 6000
    candidates, scores = random_families(3, 2, sharpness=1)
    families, orders = exact(candidates, scores, draws)
    if method == "sampled":
        orders = sampled(families, draws, 9)
    counts = Counter(graph.tobytes() for graph in drawn_graphs(families, orders))
    for graph, chance in enumerated(candidates, scores).items():
        assert (
            abs(counts.pop(as_matrix(graph).tobytes(), 0) - draws * chance) < 4 * np.sqrt(draws * chance) + 1
        )
    assert not counts, "a graph with a cycle was drawn"


def test_the_sampler_reaches_the_exact_edge_probabilities():
    families, orders = exact(*random_families(8, 4))
    estimate = graphs.edge_probabilities(families, sampled(families, 1500, 15))
    assert_allclose(estimate, graphs.edge_probabilities(families, orders), atol=0.05)


def test_impossible_families_are_never_used():
    candidates, scores = random_families(4, 3)
    scores[0, ~subset_bits(3)[:, 0]] = 2 * IMPOSSIBLE  # Variable 0 must have its first candidate.
    families, orders = exact(candidates, scores, 200)
    expected = edge_marginals(enumerated(candidates, scores))
    assert_allclose(graphs.edge_probabilities(families, orders), expected, atol=1e-9)
    for found in (orders, sampled(families, 200, 3)):
        assert drawn_graphs(families, found)[:, candidates[0, 0], 0].all()


def test_ancestors_match_a_path_search():
    drawn = np.triu(uniforms(20, 7, 7) < 0.3, 1)
    drawn[0] = np.eye(7, k=1)  # The longest path there can be.
    expected = [np.isfinite(shortest_path(graph)[:, 6]) for graph in drawn]
    assert_array_equal(graphs.ancestors(drawn, np.arange(7) == 6), expected)


def test_jax_and_numpy_draw_the_same_orders():
    def run(candidates, scores, ranks, noise, heat):
        families = graphs.tabulate(candidates, scores)
        both = graphs.exact_orders(families, noise[0].T), graphs.sampled_orders(families, ranks, noise, heat)
        return [(graphs.edge_probabilities(families, orders), orders.drawn) for orders in both]

    inputs = (*random_families(5, 3), np.tile(np.arange(5), (6, 1)), uniforms(3, 5, 6), np.array(4.0))
    for (edges, drawn), (compiled_edges, compiled_drawn) in zip(
        run(*inputs), jax.jit(run)(*inputs), strict=True
    ):
        assert_allclose(compiled_edges, edges, atol=1e-5)
        assert_array_equal(compiled_drawn, drawn)
