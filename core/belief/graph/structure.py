"""The posterior over graphs for a real campaign: exact for few variables, and sampled for more.

The scores assume independent rows, noise that does not depend on the parents, and no hidden cause. Where that
fails throughout a log, more rows only make the wrong graph more certain, so the posterior is tempered.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyrsistent import pmap
from scipy.special import fdtrc, ndtri

from core.arrays import IMPOSSIBLE, log_sum_exp, pick, stratified, subsample
from core.belief.data import Data
from core.belief.graph import graphs, regression
from core.belief.graph.candidates import bounded
from core.belief.graph.graphs import Lattice, draw_orders, sum_orders
from core.belief.graph.knowledge import Knowledge
from core.belief.graph.scores import LINES, Scored, Scores, own_features, score_columns, scored_columns
from core.belief.graph.serial import Spectrum, find_suspects

_MOST_CHECKED = 30
_FEWEST_FAILURES = 3
_FEWEST_FOR_DENSITY = 7
_ROWS_PER_FEATURE = 3
_SIGNIFICANCE = 0.001
# Families this many nats below the total of every drawn order are not worth the time to draw from.
_NEGLIGIBLE = 12
_ORDERS_FOR_NOISE = 64
_WARY_EFFORT = 400
_CERTAIN = 0.95
_MOST_NAMED = 5


class Serial(NamedTuple):
    probability: float  # that a variable's noise carries over from run to run
    spectrum: Spectrum  # a first estimate of that noise's spectrum


class Structure(NamedTuple):
    """The posterior over graphs, in a form from which `draw_graphs` can sample."""

    edges: NDArray  # [cause, effect] probabilities
    families: graphs.Families
    scored: list[Scored]
    orders: Lattice | NDArray  # the exact posterior, or the predecessor codes [chains, variables] of a sample
    edge_tilt: float  # see `GraphPriors`
    serial: Mapping[int, Serial] = pmap()  # for each variable that was suspected of serial noise
    cautions: tuple[str, ...] = ()


def learn_structure(data: Data, knowledge: Knowledge, generator: np.random.Generator) -> Structure:
    """Score the families, sum over the orders, check the fit, and temper the posterior if it fails."""
    columns = scored_columns(data, knowledge.knobs)
    suspects = find_suspects(columns, knowledge)
    scores = score_columns(columns, knowledge, suspects)
    structure = _posterior(data, knowledge, scores, generator)
    chances = _serial_probabilities(structure, scores)
    carried = [at for at, chance in chances.items() if chance > _CERTAIN]
    if flaws := _flaws_of(columns, knowledge, structure.edges, carried):
        scores = score_columns(_tempered(columns), knowledge, suspects)
        structure = _wary_posterior(data, knowledge, scores, generator)
    serial = {at: Serial(chance, suspects[at].unexplained) for at, chance in chances.items()}
    return structure._replace(serial=serial, cautions=_cautions(data, knowledge, carried, flaws))


def draw_graphs(structure: Structure, draws: int, generator: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Draw graphs `[draws, cause, effect]` and the forms `[draws, variables]` of their families.

    An order is drawn, then each variable's parents among its predecessors, with probabilities proportional to
    score * exp(edge_tilt * parents), and then a form.
    """
    candidates, scores, totals = structure.families
    for_orders, for_families, for_forms = stratified(generator, draws, 3, len(scores)).swapaxes(0, 1)
    before = _draw_orders(structure, for_orders)
    codes, forms = np.empty((2, *before.shape), int)
    floors = totals[np.arange(len(totals)), before].min(0) - _NEGLIGIBLE
    for children, by_form in structure.scored:
        subsets = np.arange(by_form.shape[2])
        tilted = scores[children, : len(subsets)] + structure.edge_tilt * np.bitwise_count(subsets)
        count = (tilted > floors[children, None]).sum(1).max()
        likely = np.argsort(-tilted, 1)[:, :count]
        own = np.arange(len(children))
        fitting = likely & ~before[:, children, None] == 0
        chances = np.where(fitting, tilted[own[:, None], likely], -np.inf)
        codes[:, children] = drawn = likely[own, pick(chances, for_families[:, children])]
        forms[:, children] = pick(by_form[:, own, drawn].transpose(1, 2, 0), for_forms[:, children])
    return graphs.adjacency(candidates, codes), forms


def _posterior(data: Data, knowledge: Knowledge, scores: Scores, generator: np.random.Generator) -> Structure:
    """Sum over the causal orders, exactly or by sampling."""
    priors, (families, counts) = data.priors.graph, _tabulate(scores.candidates, scores.scored)
    if len(data.names) <= priors.exact_up_to:
        lattice, edges = sum_orders(families, counts)
        return Structure(edges, families, scores.scored, lattice, priors.edge_tilt)
    orders = _sample_orders(families, knowledge, priors.chains, priors.sweeps, data.weight.sum(), generator)
    edges = graphs.edge_probabilities(families, orders)
    return Structure(edges, families, scores.scored, orders.drawn, priors.edge_tilt)


def _tabulate(candidates: NDArray, scored: list[Scored]) -> tuple[graphs.Families, NDArray]:
    """Sum over the forms and join the groups in one table. Also count each variable's candidates."""
    shape = (len(candidates), 2 ** candidates.shape[1])
    scores, totals, counts = np.full(shape, 4 * IMPOSSIBLE), np.empty(shape), np.empty(shape[0], int)
    for children, by_form in scored:
        codes = by_form.shape[2]
        counts[children] = count = codes.bit_length() - 1
        part = graphs.tabulate(candidates[children, :count], log_sum_exp(by_form, 0))
        scores[children, :codes] = part.scores
        totals.reshape(len(totals), -1, codes)[children] = part.totals[:, None]
    return graphs.Families(candidates, scores, totals), counts


def _sample_orders(
    families: graphs.Families,
    knowledge: Knowledge,
    chains: int,
    sweeps: int,
    rows: float,
    generator: np.random.Generator,
) -> graphs.Orders:
    starts = _starting_ranks(knowledge.required, chains, generator)
    uniforms = generator.random((sweeps, len(knowledge.allowed), chains))
    return graphs.sampled_orders(families, starts, uniforms, np.array(4 + rows / 40))


def _starting_ranks(required: NDArray, chains: int, generator: np.random.Generator) -> NDArray:
    """Draw a random order for each chain that respects the required edges."""
    depth = np.zeros(len(required))
    for _ in range(required.sum()):
        depth = np.where(required, depth[:, None] + 1, 0).max(0)
    return (depth + generator.random((chains, len(depth)))).argsort(1).argsort(1)


def _draw_orders(structure: Structure, uniforms: NDArray) -> NDArray:
    """Draw orders, and return the code `[draws, variables]` of each variable's predecessors."""
    if isinstance(structure.orders, Lattice):
        return draw_orders(structure.orders, structure.families.scores.shape[1], uniforms)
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


def _cautions(data: Data, knowledge: Knowledge, carried: list[int], flaws: list[str]) -> tuple[str, ...]:
    cautions = []
    if carried:
        names = [data.names[at] for at in sorted(carried, key=lambda at: (at != knowledge.target, at))]
        more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
        cautions.append(
            f"The rows are autocorrelated in {', '.join(names[:_MOST_NAMED])}{more}: each carries on from "
            "the one before. Columns that merely wander together are therefore not taken for causes."
        )
    if flaws:
        cautions.append(
            f"The model fits this log badly: {', and '.join(flaws)}. So for the causes the rows count as no "
            f"more than {data.priors.graph.misspecified_rows}, and the direction of a link is left in doubt. "
            "Experiments, or `required` and `forbidden` edges, settle it."
        )
    return tuple(cautions)


def _flaws_of(data: Data, knowledge: Knowledge, edges: NDArray, serial: Collection[int]) -> list[str]:
    """What is wrong throughout the log, in words. `serial` holds the variables with serial noise."""
    priors, likely = data.priors.graph, edges + edges.T > 0.5
    flaws: list[str] = []
    if data.weight.sum() <= priors.misspecified_rows:
        return flaws
    graph = likely & (edges >= edges.T)
    children = subsample(np.flatnonzero(graph.any(0)), _MOST_CHECKED).tolist()
    uneven = {child for child in children if _heteroscedastic(data, child, np.flatnonzero(graph[:, child]))}
    carried = set(serial) & set(children)
    if len(uneven | carried) >= max(_FEWEST_FAILURES, priors.misspecified_share * len(children)):
        flaws += ["the size of the noise depends on other columns"] * bool(uneven)
        flaws += ["the noise carries over from row to row"] * bool(carried)
    either_way = knowledge.allowed & knowledge.allowed.T
    if either_way.any(0).sum() >= _FEWEST_FOR_DENSITY and likely[either_way].mean() > priors.densest_graph:
        flaws.append("most columns seem directly linked, as under a hidden common cause")
    return flaws


def _heteroscedastic(data: Data, child: int, parents: NDArray) -> bool:
    """Glejser's test (1969) on normal scores: whether the parents predict the size of the residuals."""
    if data.supports[child].discrete or data.supports[child].kind == "bounded":  # Its noise must be uneven.
        return False
    rows = subsample(data.usable(child), data.priors.data.effective_rows)
    factors = bounded(data.z[np.ix_(rows, parents[data.levels[parents] == 0])].T)
    design = np.vstack(
        [
            np.ones(len(rows)),
            *(own_features(data, parent, rows, regression.MAX_TERMS) for parent in parents.tolist()),
            *(first * second for first, second in combinations(factors, 2)),
        ]
    )
    if len(rows) < _ROWS_PER_FEATURE * len(design):
        return False
    solver = np.linalg.solve(design @ design.T + 0.1 * np.eye(len(design)), design)
    response = data.z[rows, child]
    sizes = np.abs(response - solver @ response @ design)
    if sizes.mean() < 0.02:  # What is left of an exact relation is the error of the curves, not noise.
        return False
    scores = ndtri((sizes.argsort().argsort() + 0.5) / len(rows))
    unexplained = (scores - solver @ scores @ design).var() / scores.var()
    freedom = len(design) - 1, len(rows) - len(design)
    beyond_chance = 1 - unexplained * sum(freedom) / freedom[1]
    ratio = (1 / unexplained - 1) * freedom[1] / freedom[0]
    return beyond_chance > data.priors.graph.uneven_noise and fdtrc(*freedom, max(ratio, 0)) < _SIGNIFICANCE


def _tempered(data: Data) -> Data:
    """A power posterior (Miller and Dunson 2019), for observations and for experiments apart."""
    experimental = 1 * data.was_set.any(1)
    counts = np.maximum(np.bincount(experimental, minlength=2), 1)
    most = data.priors.graph.misspecified_rows / counts[experimental]
    return replace(data, weight=np.minimum(data.weight, most))


def _wary_posterior(
    data: Data, knowledge: Knowledge, scores: Scores, generator: np.random.Generator
) -> Structure:
    """The posterior under misspecification.

    The orders come from the straight forms alone, which give no direction to a curve, and are tempered
    again. Given an order, all the forms choose the parents.
    """
    priors, candidates = data.priors.graph, scores.candidates
    families, _ = _tabulate(candidates, scores.scored)
    straight, _ = _tabulate(candidates, [Scored(children, own[LINES]) for children, own in scores.scored])
    straight = straight._replace(totals=straight.totals * priors.misspecified_order_power)
    chains = priors.chains * max(_WARY_EFFORT // len(candidates), 2)  # Their orders differ far more.
    orders = _sample_orders(straight, knowledge, chains, priors.sweeps, 0, generator)
    uncaused = (knowledge.allowed.sum(0)[candidates] == 0) @ (1 << np.arange(candidates.shape[1]))
    drawn = orders.drawn | uncaused
    edges = graphs.edge_probabilities(families, graphs.Orders(drawn.T, orders.weights, drawn))
    return Structure(_hedged(data, knowledge, edges), families, scores.scored, drawn, priors.edge_tilt)


def _hedged(data: Data, knowledge: Knowledge, edges: NDArray) -> NDArray:
    """A model that fits badly may miss an edge or invent one, so each is mixed with the graph's density.

    That spares the edges on which knowledge or an experiment bears.
    """
    size = len(edges)
    precedes = graphs.ancestors(
        np.broadcast_to(knowledge.required, (size, size, size)), np.eye(size, dtype=bool)
    )
    is_open = (
        knowledge.allowed
        & knowledge.allowed.T
        & ~precedes
        & ~precedes.T
        & (data.was_set.sum(0) == 0)[:, None]
    )
    density, share = (edges * is_open).sum() / max(is_open.sum(), 1), data.priors.graph.misspecified_hedge
    return edges + is_open * share * (density - edges)
