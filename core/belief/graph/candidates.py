"""Screening: choosing each variable's candidate parents, since there may be too many to try every subset.

Forward selection ranks the variables. Three further checks promote candidates that it would miss: pairs that
act only through their product, categorical variables with many levels, and the context.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.special import fdtrc

from core.arrays import IMPOSSIBLE, Array, namespace, repeat, with_row
from core.belief.curves import MOST_TERMS, bounded, terms
from core.belief.data import Data
from core.belief.graph.knowledge import Knowledge
from core.belief.graph.regression import INTERCEPT
from core.belief.graph.serial import Suspect, in_time
from core.priors import CandidateCounts, GraphPriors

_BATCH = 16  # children screened at once
_LABEL_SIGNIFICANCE = 0.01


def sizes_of(knowledge: Knowledge, priors: GraphPriors) -> dict[CandidateCounts, list[int]]:
    """Group the variables by how many candidate parents they get. The target gets the most."""
    count, required = len(knowledge.allowed), knowledge.stated.sum(0).tolist()
    wide = priors.target_candidates
    narrow = priors.small_graph_candidates if count <= 12 else priors.large_graph_candidates
    groups: dict[CandidateCounts, list[int]] = {}
    for child in range(count):
        wanted = wide if child == knowledge.target else narrow
        sizes = max(wanted.straight, required[child]), wanted.curved, wanted.interacting
        straight, curved, interacting = (min(size, count - 1) for size in sizes)
        groups.setdefault(CandidateCounts(straight, curved, interacting, wanted.terms), []).append(child)
    return groups


def choose_candidates(
    data: Data,
    knowledge: Knowledge,
    groups: dict[CandidateCounts, list[int]],
    suspects: Mapping[int, Suspect] | None = None,
) -> NDArray:
    """Return each variable's candidate parents `[variables, k]`, likeliest first.

    `k` is the largest number that any of the `groups` takes. `suspects` are screened after their serial noise
    is whitened.
    """
    each, most = np.arange(len(data.names)), max(sizes.straight for sizes in groups)
    # A group that takes every variable needs only its curved candidates ranked.
    ranked = max(sizes.straight if sizes.straight < len(each) - 1 else sizes.curved for sizes in groups)
    rows, weight = data.thin(np.arange(len(data.z)), data.priors.graph.screening_rows)
    width = 2 if len(each) > 30 else _width_of(data) if data.levels.any() else 4
    table = features(data, rows, width)
    design, usable = table * np.sqrt(weight), (data.measured[rows] & ~data.was_set[rows]).T
    whole = design @ design.T
    bonus = np.where(knowledge.stated, -IMPOSSIBLE, np.where(knowledge.allowed, 0, IMPOSSIBLE)).T
    factors = bounded(table[1::width]).astype(np.float32)
    priority = np.zeros(bonus.shape)
    for start in range(0, len(each), _BATCH):
        children = each[start : start + _BATCH]
        gaps = ~usable[children].all(0)
        left_out = design[:, gaps] * ~usable[children][:, None, gaps]
        grams = whole - left_out @ design[:, gaps].T
        for at, child in enumerate(children.tolist()):
            if suspects and child in suspects and usable[child].any():
                own = usable[child]
                grams[at] = (
                    _whitened_gram(data, child, rows[own], width, suspects[child]) * weight[own].mean()
                )
        chosen = screen(grams, children, bonus[children], width, ranked)
        priority[children[:, None], chosen] = ranked - np.arange(ranked)
        for child, pair in _interacting_pairs(factors, usable[children], children, knowledge):
            room = next(sizes.interacting for sizes, members in groups.items() if child in members)
            priority[child, pair] = np.maximum(priority[child, pair], ranked - room + 2.5)
    for label in np.flatnonzero(data.levels).tolist():
        follows = _depends_on_label(data.z[rows].T, usable, data.z[rows, label]) & knowledge.allowed[label]
        priority[follows, label] = np.maximum(priority[follows, label], ranked - 1.5)
    # A context may only change what the knobs do, so the likeliest one is always tried in their products.
    if context := [at for at in knowledge.context if knowledge.allowed[at, knowledge.target]]:
        own = priority[knowledge.target]
        own[context[own[context].argmax()]] = max(own[context].max(), ranked - 2.5)
    priority[knowledge.stated.T] += 2 * ranked
    priority[each, each] = -1
    return np.argsort(-priority, 1, kind="stable")[:, :most]


def screen(grams: Array, children: Array, bonus: Array, width: int, count: int) -> Array:
    """Rank `count` candidate parents for each child by forward selection, and return `[children, count]`.

    `grams[c]` is the Gram matrix, over the rows that child `c` may use, of the intercept and `width` features
    for every variable. `bonus[c, v]` is added to a variable's merit, to force it in or keep it out.
    """
    xp = namespace(grams)
    batch, variables = bonus.shape
    each, columns = xp.arange(batch), grams.shape[1]
    response = 1 + children * width

    def absorb(slot: Array, pivot: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        # One step of a pivoted Cholesky factorisation, which tracks only what the merits need.
        factor, spread, overlap = state
        column = grams[each, pivot] - (factor[each, :, pivot][:, None] @ factor)[:, 0]
        column = column / xp.sqrt(xp.maximum(column[each, pivot], 0) + 1)[:, None]
        factor = with_row(factor, slot, column)
        return factor, spread - column**2, overlap - column * column[each, response][:, None]

    def choose(step: Array, carry: tuple) -> tuple:
        chosen, taken, state = carry
        _, spread, overlap = state
        noise = (xp.maximum(spread[each, response], 0) + 1) / (grams[:, 0, 0] / INTERCEPT**2 + 3)
        explained = (overlap**2 / (xp.maximum(spread, 0) + 1))[:, 1:].reshape(batch, variables, width)
        explained = explained / noise[:, None, None]
        # Curved terms count only beyond what chance would give them.
        merit = explained[..., 0] + xp.maximum(explained[..., 1:] - 4, 0).sum(-1)
        best = xp.where(taken, 4 * IMPOSSIBLE, merit + bonus).argmax(-1)
        state = repeat(xp, width, lambda k, s: absorb(1 + step * width + k, 1 + best * width + k, s), state)
        chosen = xp.where(xp.arange(count) == step, best[:, None], chosen)
        return chosen, taken | (xp.arange(variables) == best[:, None]), state

    start = (
        xp.zeros((batch, 1 + count * width, columns)),
        xp.diagonal(grams, 0, 1, 2),
        grams[each, response],
    )
    itself = xp.arange(variables) == children[:, None]
    carry = (xp.zeros((batch, count), children.dtype), itself, absorb(0, 0 * each, start))
    return repeat(xp, count, choose, carry)[0]


def features(data: Data, rows: NDArray, width: int) -> NDArray:
    """Return the design matrix `[1 + variables * width, rows]`: the intercept, then each variable's features.

    A categorical variable gets indicators, which its levels share if there are more than `width`.
    """
    z = data.z[rows].T
    table = np.zeros((1 + len(z) * width, len(rows)))
    table[0], blocks = INTERCEPT, table[1:].reshape(len(z), width, len(rows))
    for at, term in enumerate(terms(z, width)):
        blocks[:, at] = term
    if (labelled := data.levels > 0).any():
        blocks[labelled] = 1.5 * (z[labelled, None] % width == np.arange(width)[:, None])
    return table


def _width_of(data: Data) -> int:
    """Return how many features each variable gets when a log with categorical variables is screened."""
    return max(MOST_TERMS, min(int(data.levels.max()), data.priors.graph.label_features))


def _whitened_gram(data: Data, child: int, rows: NDArray, width: int, suspect: Suspect) -> NDArray:
    """Return the Gram matrix of the centred features, whitened for the child's serial noise.

    They are scaled so that the whitened child has unit variance.
    """
    whitened = suspect.unexplained.whiten(features(data, in_time(data, rows), width))
    whitened /= max(whitened[1 + child * width].std(), 1e-6)
    whitened[:, 0] = 0
    whitened[0, 0] = INTERCEPT * np.sqrt(len(rows))
    return whitened @ whitened.T


def _depends_on_label(z: NDArray, usable: NDArray, label: NDArray) -> NDArray:
    """Say which variables depend on a categorical one, by a one-way analysis of variance.

    Forward selection merges many of its levels, and so can miss the dependence.
    """
    marks = 1.0 * (label[:, None] == np.unique(label))
    counts, sums, squares = usable @ marks, (z * usable) @ marks, np.vecdot(z * usable, z)
    rows, levels = counts.sum(1), (counts > 0).sum(1)
    fitted = (sums**2 / np.maximum(counts, 1)).sum(1)
    between, within = fitted - sums.sum(1) ** 2 / np.maximum(rows, 1), squares - fitted
    freedom = np.maximum(levels - 1, 1), np.maximum(rows - levels, 1)
    ratio = np.maximum(between, 0) / freedom[0] / (np.maximum(within, 1e-9) / freedom[1])
    return (rows > levels) & (fdtrc(*freedom, ratio) < _LABEL_SIGNIFICANCE)


def _interacting_pairs(
    factors: NDArray, usable: NDArray, children: NDArray, knowledge: Knowledge
) -> list[tuple[int, list[int]]]:
    """Find each child that correlates with the product of two variables, and return it with that pair.

    Neither of the two need have an effect alone.
    """
    counts, size = usable.sum(1, dtype=np.float32), len(factors)
    means = (usable @ factors.T) / np.maximum(counts, 1)[:, None]
    centred = (factors - means[..., None]) * usable[:, None]
    weighted = centred * centred[np.arange(len(children)), children, None]
    strength = (weighted @ centred.swapaxes(1, 2)) ** 2
    strength /= weighted**2 @ (centred**2).swapaxes(1, 2) + 1e-9
    allowed = knowledge.allowed.T[children]
    strength = (strength * (allowed[:, None] & allowed[..., None] & ~np.eye(size, dtype=bool))).reshape(
        len(children), -1
    )
    found = (
        (strength.max(1) > 3 + 3 * np.log(size)) & (counts >= 10) & ~knowledge.required[:, children].any(0)
    )
    return [(children[at], list(divmod(strength[at].argmax(), size))) for at in np.flatnonzero(found)]
