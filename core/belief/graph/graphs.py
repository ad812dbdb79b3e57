"""The posterior over directed acyclic graphs, given a score for every family (parent set) of every variable.

Scoring each variable alone would take its effects for its causes. Summing over causal orders (Friedman and
Koller 2003) makes the families compete. A graph's prior weight is its families' weights times the number of
orders that it fits, unless the caller weighs the orders through `Families.totals`.

There are three ways to do the sum. `exact_orders` has the fixed shapes that JAX needs. `sum_orders` gives the
same answer on NumPy with far less arithmetic. `sampled_orders` is for graphs too large for either.

A family, or the set of candidates that precede a variable, is stored as a binary code over that variable's
row of `candidates`.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.arrays import IMPOSSIBLE, Array, log_sum_exp, namespace, pick, repeat, subset_bits

_NEGLIGIBLE = 1e-13  # a set of predecessors with less probability is skipped


class Families(NamedTuple):
    """The score of every possible parent set of every variable."""

    candidates: Array  # [variables, k] the variables that may be parents
    scores: Array  # [variables, 2**k] log of prior times evidence
    totals: Array  # [variables, 2**k] log of the summed scores of all subsets


class Orders(NamedTuple):
    """The posterior over each variable's predecessors, and some whole orders drawn from it."""

    before: Array  # [variables, cases] the code of a possible set of predecessors
    weights: Array  # [variables, cases] the probability of that set
    drawn: Array  # [draws, variables] the code of the predecessors in each drawn order


def tabulate(candidates: Array, scores: Array) -> Families:
    """Build `Families` from log scores, by summing over the subsets of every set (a zeta transform)."""
    xp = namespace(scores)
    scores = scores - scores.max(-1, keepdims=True)
    totals = scores
    for bit in range(candidates.shape[1]):
        halves = totals.reshape(len(scores), -1, 2, 2**bit)
        totals = xp.stack([halves[:, :, 0], xp.logaddexp(halves[:, :, 0], halves[:, :, 1])], 2)
    return Families(candidates, scores, totals.reshape(scores.shape))


def _encode(members: Array) -> Array:
    """Pack booleans along the last axis into binary codes."""
    return (members * (1 << np.arange(members.shape[-1], dtype=np.int32))).sum(-1)


def exact_orders(families: Families, uniforms: Array) -> Orders:
    """Sum over all orders by dynamic programming on subsets (Koivisto and Sood 2004).

    `uniforms` is `[draws, variables]`. Time and memory double with each variable.
    """
    xp = namespace(families.scores)
    size = len(families.scores)
    each, subsets = xp.arange(size), np.arange(2**size)
    inside = xp.asarray(subset_bits(size).T)
    toggled = xp.asarray(subsets ^ (1 << np.arange(size))[:, None])
    before = _encode(xp.swapaxes(inside[families.candidates], 1, 2))
    # step[v, s]: the score of placing v directly after the subset s.
    step = xp.where(inside, 4 * IMPOSSIBLE, families.totals[each[:, None], before])
    arrival = step[each[:, None], toggled]

    def extend(_: Array, sums: Array) -> Array:
        ways = xp.stack([sums[0][toggled] + arrival, sums[1][toggled] + step])
        return xp.where(ends, 0.0, log_sum_exp(ways, 1))

    ends = xp.asarray(np.stack([subsets == 0, subsets == subsets[-1]]))
    forward, backward = repeat(xp, size, extend, xp.where(ends, 0.0, IMPOSSIBLE))
    joint = forward + step + backward[toggled]
    weights = xp.exp(joint - log_sum_exp(joint, 1)[:, None])

    def place_last(position: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        left, drawn = carry
        last = pick((forward[toggled[:, left]] + arrival[:, left]).T, uniforms[:, position])
        left = toggled[last, left]
        return left, xp.where(each == last[:, None], before[last, left][:, None], drawn)

    start = (xp.full(len(uniforms), subsets[-1], toggled.dtype), xp.zeros(uniforms.shape, before.dtype))
    return Orders(before, weights, repeat(xp, size, place_last, start)[1])


def sampled_orders(families: Families, ranks: Array, uniforms: Array, heat: Array) -> Orders:
    """Sample orders by Gibbs sampling: remove one variable, and draw the position at which it goes back.

    `ranks` `[chains, variables]` are the starting positions and `uniforms` is `[sweeps, variables, chains]`.
    The temperature falls from `heat` to 1 over the first two thirds of the sweeps.
    """
    xp = namespace(families.scores)
    candidates, _, totals = families
    sweeps, size, _ = uniforms.shape
    each = xp.arange(size)
    bits = _encode(candidates[None] == each[:, None, None])  # [v, u]: v's bit in u's code, or 0

    def move(index: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        ranks, before = carry
        sweep, mover = index // size, index % size
        moved = each == mover
        others = xp.where(moved, size - 1, ranks - (ranks > ranks[:, mover, None]))
        without = before & ~bits[mover]
        benefit = totals[each, without | bits[mover]] - totals[each, without]
        own = _encode(others[:, None, candidates[mover]] < each[:, None])
        scores = totals[mover][own] - _sums_before(benefit, others)
        temperature = heat ** xp.maximum(1 - 1.5 * index / (sweeps * size), 0)
        place = pick(scores / temperature, uniforms[sweep, mover])[:, None]
        after = others >= place
        before = xp.where(moved, xp.take_along_axis(own, place, -1), without | (after * bits[mover]))
        return xp.where(moved, place, others + after), before

    before = _encode(ranks[:, candidates] < ranks[:, :, None])
    _, before = repeat(xp, sweeps * size, move, (ranks, before))
    return Orders(before.T, xp.full(before.T.shape, 1 / len(before)), before)


def _sums_before(values: Array, ranks: Array) -> Array:
    """Return, for each chain and position, the sum of the `values` whose `ranks` come before it."""
    xp = namespace(values)
    if xp is not np:  # Compiled, sorting takes several times as long as comparing every pair.
        return xp.where(ranks[:, None] < xp.arange(ranks.shape[1])[:, None], values[:, None], 0).sum(-1)
    ordered = np.take_along_axis(values, np.argsort(ranks, -1), -1)
    return np.cumsum(ordered, -1) - ordered


def edge_probabilities(families: Families, orders: Orders) -> Array:
    """Return the probability of each edge, `[cause, effect]`.

    It is exact given an order, so the only Monte Carlo error is in the sampled orders.
    """
    xp = namespace(families.scores)
    size, count = families.candidates.shape
    each = xp.arange(size)
    lacking = families.totals[each[:, None, None], orders.before[..., None] & ~(1 << xp.arange(count))]
    present = -xp.expm1(xp.minimum(lacking - families.totals[each[:, None], orders.before][..., None], 0))
    chances = (orders.weights[..., None] * present).sum(1)
    return xp.clip(((families.candidates == each[:, None, None]) * chances).sum(-1), 0, 1)


def family_probabilities(families: Families, orders: Orders, variable: Array) -> Array:
    """Return the posterior `[2**k]` over the parent sets of one variable."""
    before = orders.before[variable]
    given = _allowed(families.scores[variable], before) - families.totals[variable][before][:, None]
    return (orders.weights[variable][:, None] * namespace(given).exp(given)).sum(0)


def draw_families(scores: Array, before: Array, uniforms: Array) -> Array:
    """Draw a family from `scores` `[..., 2**k]` among the candidates in `before` `[...]`."""
    return pick(_allowed(scores, before), uniforms)


def _allowed(scores: Array, before: Array) -> Array:
    """Rule out the families that are not subsets of the predecessors `before`."""
    xp = namespace(scores)
    return xp.where(xp.arange(scores.shape[-1]) & ~before[..., None] == 0, scores, 4 * IMPOSSIBLE)


def adjacency(candidates: Array, codes: Array) -> Array:
    """Turn the family `codes` `[draws, variables]` into adjacency matrices `[draws, cause, effect]`."""
    xp = namespace(codes)
    return _encode(candidates[None] == xp.arange(len(candidates))[:, None, None]) & codes[:, None] > 0


def ancestors(graphs: Array, marked: Array) -> Array:
    """Say, as `[draws, variables]`, whether each variable is `marked` or has a path to one that is."""
    xp = namespace(graphs)
    start = xp.broadcast_to(marked, graphs.shape[:2])
    if xp is np:  # Uncompiled, it can stop at the longest path.
        edges, reached = graphs.astype(np.float32), start[..., None].copy()
        while (more := (edges @ reached > 0) & ~reached).any():
            reached |= more
        return reached[..., 0]
    return repeat(xp, graphs.shape[1] - 1, lambda _, found: found | (graphs & found[:, None]).any(-1), start)


class Lattice(NamedTuple):
    """The exact posterior over orders, each seen as a path through the subsets from empty to full.

    For each size of subset, `chances` `[members, subsets]` is the probability that a member came last given
    the subset, and `cells` is that step's flat index into `Families.totals`.
    """

    chances: list[NDArray]
    cells: list[NDArray]
    weights: NDArray  # for each flat index, the probability that its variable has those predecessors


class _Level(NamedTuple):
    """The subsets of one size. Each is reached from a smaller one by placing one of its members last.

    The arrays are `[members, subsets]`.
    """

    last: NDArray  # that member
    before: NDArray  # the index of the remaining subset in the level below
    cells: NDArray  # the member and the remaining subset, as a flat index into [variables, all subsets]


def sum_orders(families: Families, counts: NDArray) -> Lattice:
    """Sum exactly over all orders, and return their posterior.

    A forward pass goes through the subsets by size, and a backward pass gives the probability of each step.
    Each variable uses only its first `counts` candidates.
    """
    (size, codes), totals = families.totals.shape, families.totals.ravel()
    (levels, inside), bits = _levels(size), _bits(families.candidates, counts)
    cell_of = (bits.astype(np.float32) @ inside).astype(int)
    cell_of += codes * np.arange(size)[:, None]
    lattice, sums = Lattice([], [], np.zeros(0)), np.zeros(1)
    for level in levels:
        cells = cell_of.take(level.cells)
        ways = totals.take(cells) + sums.take(level.before)
        peak = ways.max(0)
        ways -= peak
        np.exp(ways, ways)
        total = ways.sum(0)
        ways /= total
        sums = peak + np.log(total)
        lattice.chances.append(ways)
        lattice.cells.append(cells)

    reached: NDArray = np.ones(1)
    flows = []
    for level, chances in zip(levels[::-1], lattice.chances[::-1], strict=True):
        flows.append((chances * reached).ravel())
        reached = np.bincount(level.before.ravel(), flows[-1])
    weights = np.bincount(np.concatenate(lattice.cells[::-1], None), np.concatenate(flows))
    return lattice._replace(weights=weights)


def lattice_edges(families: Families, counts: NDArray, lattice: Lattice) -> NDArray:
    """Return what `edge_probabilities` does, for the orders of a lattice."""
    (size, codes), totals = families.totals.shape, families.totals.ravel()
    bits, weights = _bits(families.candidates, counts), lattice.weights
    cells = np.flatnonzero(weights > _NEGLIGIBLE)
    effects = cells // codes
    lacking = totals.take(cells[:, None] & ~bits[effects]) - totals.take(cells)[:, None]
    absent = np.exp(lacking).T @ ((effects[:, None] == np.arange(size)) * weights[cells, None])
    return np.where((bits.T > 0) & (absent < 1 - 1e-9), 1 - absent, 0)


def draw_orders(lattice: Lattice, codes: int, uniforms: NDArray) -> NDArray:
    """Draw orders from the lattice, and return the code `[draws, variables]` of each one's predecessors."""
    draws, size = uniforms.shape
    place, cells = np.zeros(draws, int), np.empty((size, draws), int)
    for at, level in reversed(list(enumerate(_levels(size)[0]))):
        way = (lattice.chances[at][:-1].take(place, 1).cumsum(0) <= uniforms[:, at]).sum(0)
        cells[at], place = lattice.cells[at][way, place], level.before[way, place]
    return np.sort(cells.T) % codes


@cache
def _levels(size: int) -> tuple[tuple[_Level, ...], NDArray]:
    """Return the levels of the subset lattice, and the membership `[variables, subsets]` of all subsets."""
    inside, place, levels = subset_bits(size), np.zeros(2**size, int), []
    for count in range(1, size + 1):
        subsets = np.flatnonzero(inside.sum(1) == count)
        place[subsets] = np.arange(len(subsets))
        last = np.nonzero(inside[subsets])[1].reshape(-1, count).T.copy()
        rest = subsets ^ (1 << last)
        levels.append(_Level(last, place[rest], last * 2**size + rest))
    return tuple(levels), inside.T.astype(np.float32)


def _bits(candidates: NDArray, counts: NDArray) -> NDArray:
    """Return `[effect, cause]`: the cause's bit in the effect's codes, or 0 if it is not a candidate."""
    bits, places = np.zeros((len(candidates),) * 2, int), np.arange(candidates.shape[1])
    bits[np.arange(len(candidates))[:, None], candidates] = (places < counts[:, None]) << places
    return bits
