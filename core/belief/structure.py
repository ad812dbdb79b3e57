"""The posterior over graphs for a real campaign: exact while that is cheap, and sampled beyond."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.arrays import log_sum_exp, pick, subset_bits
from core.belief import graphs
from core.belief.data import Data
from core.belief.families import score_families
from core.belief.knowledge import Knowledge

EXACT_UP_TO = 12
_SWEEPS = 8
# Families this many nats below the total of every drawn order are not worth the time to draw from.
_NEGLIGIBLE = 16
# Drawn graphs lean towards more edges, by this much log odds each. A mechanism shrinks a needless parent
# away, but nothing makes up for a missing one.
_GENEROSITY = 1.0


class Structure(NamedTuple):
    edges: NDArray  # [cause, effect] probabilities
    graphs: NDArray  # [draws, cause, effect]
    forms: NDArray  # [draws, variables], see `core.belief.families`


def learn_structure(
    data: Data, knowledge: Knowledge, draws: int, generator: np.random.Generator
) -> Structure:
    size = len(data.names)
    candidates, by_form = score_families(data, knowledge)
    families = graphs.tabulate(candidates, log_sum_exp(by_form, 0))
    if size <= EXACT_UP_TO:
        orders = graphs.exact_orders(families, _stratified(generator, draws, size))
    else:
        heat = np.array(4 + data.weight.sum() / 40)
        starts = _starting_ranks(knowledge.required, draws, generator)
        orders = graphs.sampled_orders(families, starts, generator.random((_SWEEPS, size, draws)), heat)
    uniforms = _stratified(generator, draws, size)
    generous = families.scores + _GENEROSITY * subset_bits(candidates.shape[1]).sum(1)
    floors = np.take_along_axis(families.totals, orders.drawn.T, 1).min(1) - _NEGLIGIBLE
    codes = np.empty((draws, size), int)
    for v in range(size):
        likely = np.flatnonzero(generous[v] > floors[v])
        fitting = likely & ~orders.drawn[:, v, None] == 0
        codes[:, v] = likely[pick(np.where(fitting, generous[v, likely], -np.inf), uniforms[:, v])]
    forms = pick(np.moveaxis(by_form[:, np.arange(size), codes], 0, -1), _stratified(generator, draws, size))
    return Structure(graphs.edge_probabilities(families, orders), graphs.adjacency(candidates, codes), forms)


def _stratified(generator: np.random.Generator, draws: int, size: int) -> NDArray:
    """Latin hypercube uniforms, so that few draws show the posterior's proportions."""
    return (generator.random((draws, size)).argsort(0) + generator.random((draws, size))) / draws


def _starting_ranks(required: NDArray, chains: int, generator: np.random.Generator) -> NDArray:
    """Random orders that respect the required edges."""
    depth = np.zeros(len(required))
    for _ in range(required.sum()):
        depth = np.where(required, depth[:, None] + 1, 0).max(0)
    return (depth + generator.random((chains, len(depth)))).argsort(1).argsort(1)
