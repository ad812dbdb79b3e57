"""Scores of every variable's possible parent sets, on the rows of a real campaign.

A family's score sums over several forms. Straight ones have the power to find many weak causes; curved and
interacting ones find causes that leave no correlation, and tell cause from effect. Each comes with a prior
for effects that are faint beside the noise, or sharp.
"""

from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.arrays import IMPOSSIBLE, log_sum_exp, softmax, subset_bits
from core.belief import regression
from core.belief.data import Data, chunks, spread_out
from core.belief.knowledge import Knowledge
from core.belief.screening import screen

FAINT, STRAIGHT, GENTLE, CURVED, INTERACTING = range(5)
_FORM_PRIOR = np.array([0.15, 0.3, 0.15, 0.2, 0.2])
# How much each form magnifies its features. The sharp ones magnify the response too, to expect less noise.
_ZOOMS = (0.3, 2.0, 0.55, 2.0, 1.5)
# A target is a response by choice, so it is a little less likely than others to be a cause.
_TARGET_AS_CAUSE = -0.7
_HEAVY_TAILS = 5.0  # kurtosis
_BEND = 1.5
_MOST_LABELS = 12
_SCREENING_ROWS = 1500


class Sizes(NamedTuple):
    """How many of a variable's candidates may enter each form of family, and the features for each."""

    straight: int
    curved: int
    interacting: int
    width: int


def _sizes(data: Data, knowledge: Knowledge) -> Sizes:
    variables = len(data.names)
    affordable = min(12, int(np.log2(270_000 / variables)))
    straight = min(variables - 1, max(affordable, int(knowledge.required.sum(0).max())))
    curved, interacting = (7, 5) if variables <= 30 else (5, 3)
    width = max(regression.MAX_TERMS, min(int(data.levels.max()), _MOST_LABELS))
    return Sizes(straight, min(straight, curved), min(straight, interacting), width)


def _features(data: Data, rows: NDArray, columns: NDArray, width: int) -> NDArray:
    """`[columns, width, rows]`. A label's features mark its levels, which share them if many."""
    z = data.z[np.ix_(rows, columns)].T
    features = np.zeros((len(columns), width, len(rows)))
    for at, term in enumerate(regression.terms(z, width)):
        features[:, at] = term
    labelled = data.levels[columns] > 0
    features[labelled] = 1.5 * (z[labelled, None] % width == np.arange(width)[:, None])
    return features


def _bounded(z: NDArray) -> NDArray:
    return z / np.sqrt(1 + z * z / 16)


def _candidates(data: Data, knowledge: Knowledge, sizes: Sizes) -> NDArray:
    each = np.arange(len(data.names))
    rows, weight = data.thin(np.arange(len(data.z)), _SCREENING_ROWS)
    width = sizes.width if len(each) <= 30 else 2
    features = _features(data, rows, each, width)
    design = np.vstack([np.full(len(rows), regression.INTERCEPT), features.reshape(len(each) * width, -1)])
    design *= np.sqrt(weight)
    whole, left_out = design @ design.T, (data.was_set | ~data.measured)[rows].T
    bonus = np.where(knowledge.required, -IMPOSSIBLE, np.where(knowledge.allowed, 0, IMPOSSIBLE)).T
    found = []
    for children in np.array_split(each, len(each) // 16 + 1):
        grams = np.stack([whole - design[:, out] @ design[:, out].T for out in left_out[children]])
        found.append(screen(grams, children, bonus[children], width, sizes.straight))
    candidates = np.concatenate(found)
    if sizes.interacting < len(each) - 1:
        factors = _bounded(features[:, 0])
        for child in each[~knowledge.required.any(0)]:
            pair = _hidden_pair(factors[:, ~left_out[child]], child, knowledge.allowed[:, child])
            first = [other for other in candidates[child] if other not in pair]
            at = sizes.interacting - len(pair)
            candidates[child] = [*first[:at], *pair, *first[at:]][: sizes.straight]
    return candidates


def _hidden_pair(factors: NDArray, child: int, allowed: NDArray) -> tuple[int, ...]:
    """Two variables whose product follows the child, if any do: neither need show an effect alone."""
    if factors.shape[1] < 10:
        return ()
    centred = factors - factors.mean(1, keepdims=True)
    weighted = centred * centred[child]
    strength = np.triu((weighted @ centred.T) ** 2 / (weighted**2 @ centred.T**2 + 1e-9), 1)
    strength *= allowed & allowed[:, None]
    best = np.unravel_index(strength.argmax(), strength.shape)
    return tuple(map(int, best)) if strength[best] > 3 + 3 * np.log(len(factors)) else ()


def _gram(data: Data, child: int, candidates: NDArray, sizes: Sizes) -> tuple[NDArray, float]:
    """Layout: intercept, curved candidates' features, products of pairs, other candidates, response."""
    first, second = np.triu_indices(sizes.interacting, 1)
    gram, count = 0.0, 0.0
    for rows in chunks(data.usable(child)):
        features = _features(data, rows, candidates[: sizes.curved], sizes.width)
        factors = _bounded(features[:, 0])
        design = np.vstack(
            [
                np.full(len(rows), regression.INTERCEPT),
                features.reshape(sizes.curved * sizes.width, -1),
                factors[first] * factors[second],
                _features(data, rows, np.append(candidates[sizes.curved :], child), 1)[:, 0],
            ]
        )
        design *= np.sqrt(data.weight[rows])
        gram, count = gram + design @ design.T, count + data.weight[rows].sum()
    return np.asarray(gram), count


def _additive(grams: NDArray, counts: NDArray, columns: NDArray, width: int) -> NDArray:
    fits = regression.fit_subsets(np.moveaxis(grams[:, columns[:, None], columns], 0, -1).copy(), width)
    parents = subset_bits((len(columns) - 2) // width).sum(1)
    return regression.log_evidence(fits.log_det, fits.misfit, counts, parents)


def _interacting(grams: NDArray, counts: NDArray, sizes: Sizes) -> NDArray:
    """Products belong to two candidates at once, so these regressions are solved one by one."""
    members = subset_bits(sizes.interacting)
    pairs = list(combinations(range(sizes.interacting), 2))
    products = 1 + sizes.curved * sizes.width + np.arange(len(pairs))
    log_det, misfit = np.zeros((2, len(members), len(grams)))
    for size in range(sizes.interacting + 1):
        subsets = np.flatnonzero(members.sum(1) == size)
        columns = np.array(
            [
                [
                    0,
                    *(1 + np.flatnonzero(np.repeat(inside, sizes.width))),
                    *(at for at, (a, b) in zip(products, pairs, strict=True) if inside[a] and inside[b]),
                    -1,
                ]
                for inside in members[subsets]
            ]
        )
        tables = grams[:, columns[:, :, None], columns[:, None]] + np.eye(columns.shape[1])
        diagonal = np.diagonal(np.linalg.cholesky(tables), 0, 2, 3).T
        log_det[subsets], misfit[subsets] = 2 * np.log(diagonal[:-1]).sum(0), diagonal[-1] ** 2 - 1
    return regression.log_evidence(log_det, misfit, counts, members.sum(1))


def score_families(data: Data, knowledge: Knowledge) -> tuple[NDArray, NDArray]:
    """Candidates `[variables, k]`, and the log of prior times evidence `[forms, variables, 2**k]`."""
    data = _tamed(data)
    sizes, each = _sizes(data, knowledge), np.arange(len(data.names))
    candidates = _candidates(data, knowledge, sizes)
    grams, counts = map(
        np.array, zip(*(_gram(data, child, candidates[child], sizes) for child in each.tolist()), strict=True)
    )

    end = 1 + sizes.curved * sizes.width
    slopes, curves = np.r_[0, 1 : end : sizes.width, sizes.curved - sizes.straight - 1 : 0], np.r_[:end, -1]
    forms = []
    for form, zoom in enumerate(_ZOOMS):
        scale = np.r_[1, np.full(grams.shape[1] - 2, zoom), max(zoom, 1)]
        zoomed = grams * scale * scale[:, None]
        if form == INTERACTING:
            evidence = _interacting(zoomed, counts, sizes)
        else:
            evidence = _additive(
                zoomed, counts, *((slopes, 1) if form <= STRAIGHT else (curves, sizes.width))
            )
        forms.append(evidence + counts * np.log(scale[-1]))
    members = subset_bits(sizes.straight)
    scores = np.full((len(forms), len(each), len(members)), IMPOSSIBLE)
    for form, evidence in enumerate(forms):
        scores[form, :, : len(evidence)] = evidence.T
    # A target is chosen because things cause it, so a large graph holds less against its parents.
    usual, lenient = (
        regression.log_family_prior(np.array(len(each) * share), members.sum(1)) for share in (1, 0.3)
    )
    scores += np.where(each[:, None] == knowledge.target, lenient, usual)
    scores += _TARGET_AS_CAUSE * (candidates == knowledge.target) @ members.T
    banned, needed = (
        np.take_along_axis(edges.T, candidates, 1) for edges in (~knowledge.allowed, knowledge.required)
    )
    broken = 1.0 * banned @ members.T + 1.0 * needed @ ~members.T > 0
    scores = np.where(broken, 2 * IMPOSSIBLE, scores)
    return candidates, scores + np.log(_form_shares(scores))[:, None, None]


def _form_shares(scores: NDArray) -> NDArray:
    """How common each form is in this system. A large linear one thus learns to expect straight lines."""
    evidence = log_sum_exp(scores, 2).T
    shares = _FORM_PRIOR
    for _ in range(5):
        shares = (8 * _FORM_PRIOR + softmax(evidence + np.log(shares)).sum(0)) / (8 + len(evidence))
    return shares


def _tamed(data: Data) -> Data:
    """Compress the columns that have heavy tails, whose extremes would drown everything else in them."""
    z = data.z
    for at in np.flatnonzero(data.levels == 0):
        values = data.z[spread_out(data.resting[at], 5000), at]
        if len(values) < 30 or np.mean((values - values.mean()) ** 4) <= _HEAVY_TAILS * values.var() ** 2:
            continue
        lower, middle, upper = np.quantile(values, [0.25, 0.5, 0.75])
        bend = _BEND * max((upper - lower) / 1.35, 0.1 * values.std())
        warped = np.arcsinh((values - middle) / bend)
        z = z.copy(order="F") if z is data.z else z
        z[:, at] = (np.arcsinh((z[:, at] - middle) / bend) - warped.mean()) / warped.std()
    return replace(data, z=z)
