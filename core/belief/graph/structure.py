"""The posterior over causal orders, and over each variable's regressors given the order.

A regressor is a direct cause, or a proxy for a hidden one; `mechanism.confounding` tells the two apart. The
sum over orders is exact while that is cheap, and is sampled beyond.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyrsistent import pmap

from core.arrays import IMPOSSIBLE, log_sum_exp, pick, stratified, subset_bits
from core.belief.data import Data
from core.belief.graph import graphs
from core.belief.graph.graphs import Lattice
from core.belief.graph.knowledge import Knowledge
from core.belief.graph.scores import Scored, Scores, score_columns, scored_columns
from core.belief.graph.serial import Spectrum, find_suspects

# Families this many nats below the total of every drawn order are not worth the time to draw from.
_NEGLIGIBLE = 12
_ORDERS_FOR_NOISE = 64
_CERTAIN = 0.95
_MOST_NAMED = 5


class Serial(NamedTuple):
    probability: float  # that a variable's noise carries over from run to run
    spectrum: Spectrum  # a first estimate of that noise's spectrum


class Structure(NamedTuple):
    """The posterior over graphs of regressors, in a form from which `draw_graphs` can sample."""

    regressors: NDArray  # [regressor, child] probabilities
    families: graphs.Families
    scored: list[Scored]
    orders: Lattice | NDArray  # the exact posterior, or the predecessor codes [chains, variables] of a sample
    serial: Mapping[int, Serial] = pmap()  # for each variable that was suspected of serial noise
    cautions: tuple[str, ...] = ()


def learn_structure(data: Data, knowledge: Knowledge, generator: np.random.Generator) -> Structure:
    """Score the families, and sum over the orders."""
    priors, columns = data.priors.graph, scored_columns(data, knowledge.knobs)
    suspects = find_suspects(columns, knowledge)
    scores = score_columns(columns, knowledge, suspects)
    families, counts = _tabulate(scores, [log_sum_exp(group.by_form, 0) for group in scores.scored])
    for_order, _ = _tabulate(scores, [group.for_order for group in scores.scored])
    for_order = _knobs_first(for_order, counts, knowledge, priors.knob_first)
    if len(data.names) <= priors.exact_up_to:
        lattice = graphs.sum_orders(for_order, counts)
        structure = Structure(
            graphs.lattice_edges(families, counts, lattice), families, scores.scored, lattice
        )
    else:
        starts = _starting_ranks(knowledge.required, priors.chains, generator)
        uniforms = generator.random((priors.sweeps, len(data.names), priors.chains))
        orders = graphs.sampled_orders(for_order, starts, uniforms, np.array(4 + data.weight.sum() / 40))
        structure = Structure(
            graphs.edge_probabilities(families, orders), families, scores.scored, orders.drawn
        )
    chances = _serial_probabilities(structure, scores)
    return structure._replace(
        serial={at: Serial(chance, suspects[at].unexplained) for at, chance in chances.items()},
        cautions=_cautions(data, knowledge, [at for at, chance in chances.items() if chance > _CERTAIN]),
    )


def draw_graphs(structure: Structure, draws: int, generator: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Draw graphs `[draws, regressor, child]` and the forms `[draws, variables]` of their families.

    An order is drawn, then each variable's regressors among its predecessors, and then a form.
    """
    candidates, scores, totals = structure.families
    for_orders, for_families, for_forms = stratified(generator, draws, 3, len(scores)).swapaxes(0, 1)
    before = _draw_orders(structure, for_orders)
    codes, forms = np.empty((2, *before.shape), int)
    floors = totals[np.arange(len(totals)), before].min(0) - _NEGLIGIBLE
    for children, by_form, _ in structure.scored:
        own_scores, own = scores[children, : by_form.shape[2]], np.arange(len(children))
        count = (own_scores > floors[children, None]).sum(1).max()
        likely = np.argsort(-own_scores, 1)[:, :count]
        fitting = likely & ~before[:, children, None] == 0
        chances = np.where(fitting, own_scores[own[:, None], likely], -np.inf)
        codes[:, children] = drawn = likely[own, pick(chances, for_families[:, children])]
        forms[:, children] = pick(by_form[:, own, drawn].transpose(1, 2, 0), for_forms[:, children])
    return graphs.adjacency(candidates, codes), forms


def _tabulate(scores: Scores, tables: list[NDArray]) -> tuple[graphs.Families, NDArray]:
    """Join the groups' `tables` of log scores in one. Also count each variable's candidates."""
    candidates = scores.candidates
    shape = (len(candidates), 2 ** candidates.shape[1])
    joined, totals, counts = np.full(shape, 4 * IMPOSSIBLE), np.empty(shape), np.empty(shape[0], int)
    for (children, _, _), table in zip(scores.scored, tables, strict=True):
        codes = table.shape[1]
        counts[children] = count = codes.bit_length() - 1
        part = graphs.tabulate(candidates[children, :count], table)
        joined[children, :codes] = part.scores
        totals.reshape(len(totals), -1, codes)[children] = part.totals[:, None]
    return graphs.Families(candidates, joined, totals), counts


def _knobs_first(
    families: graphs.Families, counts: NDArray, knowledge: Knowledge, log_odds: float
) -> graphs.Families:
    """Favour the orders by `log_odds` for each knob, among the target's candidates, that precedes it."""
    own, totals = families.candidates[knowledge.target], families.totals.copy()
    is_knob = np.isin(own, knowledge.knobs) & (np.arange(len(own)) < counts[knowledge.target])
    totals[knowledge.target] += log_odds * (subset_bits(len(own)) @ (1.0 * is_knob))
    return families._replace(totals=totals)


def _starting_ranks(required: NDArray, chains: int, generator: np.random.Generator) -> NDArray:
    """Draw a random order for each chain that respects the required edges."""
    depth = np.zeros(len(required))
    for _ in range(required.sum()):
        depth = np.where(required, depth[:, None] + 1, 0).max(0)
    return (depth + generator.random((chains, len(depth)))).argsort(1).argsort(1)


def _draw_orders(structure: Structure, uniforms: NDArray) -> NDArray:
    """Draw orders, and return the code `[draws, variables]` of each variable's predecessors."""
    if isinstance(structure.orders, Lattice):
        return graphs.draw_orders(structure.orders, structure.families.scores.shape[1], uniforms)
    return structure.orders[np.arange(len(uniforms)) % len(structure.orders)]


def _serial_probabilities(structure: Structure, scores: Scores) -> dict[int, float]:
    """Return each suspect's probability of serial noise, averaged over its parent sets.

    The orders are drawn with a seed of their own, so that they change no other draw.
    """
    if not scores.serial:
        return {}
    uniforms = stratified(np.random.default_rng(0), _ORDERS_FOR_NOISE, len(scores.candidates))
    before = _draw_orders(structure, uniforms)
    orders = graphs.Orders(before.T, np.full(before.T.shape, 1 / len(before)), before)
    return {
        child: float(graphs.family_probabilities(structure.families, orders, child)[: len(chances)] @ chances)
        for child, chances in scores.serial.items()
    }


def _cautions(data: Data, knowledge: Knowledge, serial: list[int]) -> tuple[str, ...]:
    if not serial:
        return ()
    names = [data.names[at] for at in sorted(serial, key=lambda at: (at != knowledge.target, at))]
    more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
    return (
        f"The rows are autocorrelated in {', '.join(names[:_MOST_NAMED])}{more}: each carries on from the "
        "one before. Columns that merely wander together are therefore not taken for causes.",
    )
