"""The posterior over graphs the slow way: textbook densities, and a list of every graph."""

from collections import Counter
from functools import cache
from itertools import combinations, permutations, product

import numpy as np
from scipy import special, stats


def subsets(items):
    return [chosen for size in range(len(items) + 1) for chosen in combinations(items, size)]


def log_marginal(design, response, parents):
    """With w ~ N(0, s^2 I) and s^2 ~ InverseGamma(v / 2, 1 / 2), y is Student t with shape (I + X X') / v."""
    freedom = parents + 3
    shape = (np.eye(len(design)) + design @ design.T) / freedom
    return stats.multivariate_t(shape=shape, df=freedom).logpdf(response)


@cache
def every_graph(size):
    """Each acyclic graph, as a tuple of parent tuples, with the number of orders that it fits."""
    counts = Counter()
    for order in permutations(range(size)):
        counts.update(product(*(subsets(sorted(order[: order.index(child)])) for child in range(size))))
    return counts


def graph_posterior(size, score):
    """Each graph's probability, given `score(child, parents)` in logs."""
    score, graphs = cache(score), every_graph(size)
    logs = [np.log(orders) + sum(map(score, range(size), graph)) for graph, orders in graphs.items()]
    return dict(zip(graphs, special.softmax(logs), strict=True))


def as_matrix(graph):
    return np.array([[cause in parents for parents in graph] for cause in range(len(graph))])


def edge_marginals(posterior):
    return sum(chance * as_matrix(graph) for graph, chance in posterior.items())
