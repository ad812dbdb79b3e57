"""The score of every family (parent set) of every variable, on the rows of a real campaign.

A family's score sums over five forms of regression. The two linear forms have the power to find many weak
causes. The two curved forms and the one with interactions find causes that leave no correlation, and can tell
cause from effect. The linear and the curved pairs each have one prior for effects that are small beside the
noise and one for large effects:

    score(child, parents) = p(parents) * sum over forms of p(form) * p(child | parents, form),

where the last factor is the marginal likelihood of `regression`. Most variables are scored together by
`batch_evidence`. One with a categorical candidate, or with serial noise, is scored alone.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from core.arrays import IMPOSSIBLE, chunks, log_sum_exp, softmax, subsample, subset_bits
from core.belief.data import Data
from core.belief.graph import regression
from core.belief.graph.candidates import bounded, choose_candidates, features, sizes_of
from core.belief.graph.knowledge import Knowledge
from core.belief.graph.regression import fit_blocks, fit_blocks_and_pairs, fit_chains
from core.belief.graph.serial import Spectrum, Suspect, cosines, in_time
from core.priors import CandidateCounts, GraphPriors

# The forms of a family, and the slices of them that are linear, curved and have interactions.
FAINT, STRAIGHT, GENTLE, CURVED, INTERACTING = range(5)
LINES, CURVES, PRODUCTS = slice(GENTLE), slice(GENTLE, INTERACTING), slice(INTERACTING, None)
_WIDTH = regression.MAX_TERMS
# From Gram matrices `[batch, size, size]` to the log determinants and misfits of `regression.Fits`.
_Solver = Callable[[NDArray], tuple[NDArray, NDArray]]
_MOST_STRETCH = 1e8  # the largest factor on a variance; beyond it rounding errors would pass for data
_SAMPLE_ROWS = 5000  # the most rows from which a column's tails are judged
_TAIL_ROWS = 30  # and the fewest


class Scored(NamedTuple):
    """The family scores of a group of variables that have equally many candidates."""

    children: NDArray
    scores: NDArray  # [forms, children, 2**k] log of prior times evidence, over their first k candidates


class Scores(NamedTuple):
    """The candidate parents and the family scores of all the variables."""

    candidates: NDArray  # [variables, most]
    scored: list[Scored]
    serial: dict[int, NDArray]  # for each `Suspect`, the probability [2**k] of serial noise given each family


def scored_columns(data: Data, knobs: tuple[int, ...]) -> Data:
    """Prepare the data for scoring: give each knob unit variance, and compress any heavy tails."""
    z = data.z
    for at in np.flatnonzero(data.levels == 0).tolist():
        column = original = data.z[:, at]
        if at in knobs:
            column = _on_its_own_scale(column, data.observational[at], data.measured[:, at])
        column = _compressed(column, subsample(data.observational[at], _SAMPLE_ROWS), data.priors.graph)
        if column is not original:
            z = z.copy(order="F") if z is data.z else z
            z[:, at] = column
    return replace(data, z=z)


def _on_its_own_scale(column: NDArray, observational: NDArray, measured: NDArray) -> NDArray:
    """Undo the widening that `Data` gives to the scale of a knob whose range goes far beyond its values."""
    if not len(observational) or (usual := column[observational]) @ usual > 0.999 * len(usual):
        return column
    spread = max(usual.std(), column[measured].std() / 3)
    return column / spread if spread > 1e-12 else column


def _compressed(column: NDArray, observational: NDArray, priors: GraphPriors) -> NDArray:
    """Apply an inverse hyperbolic sine to a heavy-tailed column, whose extremes would dominate the fit."""
    values = column[observational]
    if len(values) < _TAIL_ROWS:
        return column
    squares = (values - values.sum() / len(values)) ** 2
    if len(values) * (squares @ squares) <= priors.heavy_kurtosis * squares.sum() ** 2:
        return column
    lower, middle, upper = np.sort(values)[np.arange(1, 4) * len(values) // 4]
    bend = priors.tail_bend * max((upper - lower) / 1.35, 0.1 * values.std())
    warped = np.arcsinh((values - middle) / bend)
    return (np.arcsinh((column - middle) / bend) - warped.mean()) / warped.std()


def score_columns(data: Data, knowledge: Knowledge, suspects: Mapping[int, Suspect]) -> Scores:
    """Choose the candidates, and score each family and form by its prior times its marginal likelihood."""
    priors, groups = data.priors.graph, sizes_of(knowledge, data.priors.graph)
    candidates = choose_candidates(data, knowledge, groups, suspects)
    evidences, serial = _log_evidence(data, knowledge, candidates, groups, suspects)
    scored = []
    for (sizes, members), evidence in zip(groups.items(), evidences, strict=True):
        children = np.array(members)
        prior = _log_prior(knowledge, children, candidates[children, : sizes.straight], priors)
        scored.append(Scored(children, evidence + prior))
    by_form = np.hstack([log_sum_exp(group.scores, 2) for group in scored]).T
    shares = np.log(_form_shares(by_form, priors))[:, None, None]
    return Scores(candidates, [Scored(children, scores + shares) for children, scores in scored], serial)


def _log_evidence(
    data: Data,
    knowledge: Knowledge,
    candidates: NDArray,
    groups: Mapping[CandidateCounts, list[int]],
    suspects: Mapping[int, Suspect],
) -> tuple[list[NDArray], dict[int, NDArray]]:
    """Return the log marginal likelihoods `[forms, children, 2**k]` of each group, and `Scores.serial`."""
    evidences, serial = batch_evidence(data, candidates, groups), {}
    by_label = knowledge.allowed.T & (data.levels > 0)
    for (sizes, children), evidence in zip(groups.items(), evidences, strict=True):
        for at, child in enumerate(children):
            own = candidates[child, : sizes.straight]
            if child in suspects:
                evidence[:, at], serial[child] = _serial_evidence(data, child, own, sizes, suspects[child])
            elif by_label[child, own].any():
                evidence[:, at] = independent_evidence(data, child, own, sizes)
    return evidences, serial


def _log_prior(knowledge: Knowledge, children: NDArray, candidates: NDArray, priors: GraphPriors) -> NDArray:
    """Return the log prior `[children, 2**k]` of each family, given what `knowledge` rules out."""
    members, sizes = _members_of(candidates.shape[1])
    shares = np.where(children == knowledge.target, priors.target_graph_share, 1).tolist()
    by_share = {
        share: regression.log_family_prior(np.array(len(knowledge.allowed) * share), sizes)
        for share in set(shares)
    }
    prior = np.array([by_share[share] for share in shares])
    prior += priors.target_as_cause * (candidates == knowledge.target) @ members
    banned, needed = (
        1.0 * edges[candidates, children[:, None]] for edges in (~knowledge.allowed, knowledge.required)
    )
    return np.where((banned - needed) @ members + needed.sum(1, keepdims=True) > 0, 2 * IMPOSSIBLE, prior)


def _form_shares(evidence: NDArray, priors: GraphPriors) -> NDArray:
    """Estimate how common each form is in this system, by EM under a Dirichlet prior.

    `evidence` is `[variables, forms]`. A large linear system thus learns to expect straight lines.
    """
    likelihood, shares = softmax(evidence), np.array(priors.form_probabilities)
    pseudo_counts = priors.form_concentration * shares
    for _ in range(5):
        expected_counts = shares * ((1 / (likelihood @ shares)) @ likelihood)
        shares = (pseudo_counts + expected_counts) / (priors.form_concentration + len(evidence))
    return shares


def batch_evidence(
    data: Data, candidates: NDArray, groups: Mapping[CandidateCounts, list[int]]
) -> list[NDArray]:
    """Return the log marginal likelihoods `[forms, children, 2**straight]` of each group of children.

    It assumes independent rows and numeric candidates.
    """
    counts, scales = data.weight @ (data.measured & ~data.was_set), np.array(data.priors.graph.form_scales)
    return [
        _group_evidence(grams, counts[children], sizes, scales)
        for (sizes, children), grams in zip(groups.items(), _grams(data, candidates, groups), strict=True)
    ]


def _grams(data: Data, candidates: NDArray, groups: Mapping[CandidateCounts, list[int]]) -> list[NDArray]:
    """Return each group's Gram matrices, one for each child.

    The columns are the intercept, the curved candidates' features, the products of pairs, the other
    candidates and the response.
    """
    totals: list[NDArray] = [np.zeros(())] * len(groups)
    for rows in chunks(np.arange(len(data.z)), len(candidates) * 8 * _WIDTH):
        table = features(data, rows, _WIDTH)
        factors = bounded(table[1::_WIDTH])
        roots = np.sqrt(data.weight[rows]) * (data.measured[rows] & ~data.was_set[rows]).T
        for at, (sizes, children) in enumerate(groups.items()):
            own, (first, second) = candidates[children], _pairs(sizes.interacting)
            curves = (1 + own[:, : sizes.curved, None] * _WIDTH + np.arange(_WIDTH)).reshape(len(own), -1)
            lines = 1 + _WIDTH * np.column_stack([own[:, sizes.curved : sizes.straight], children])
            design = table[np.hstack([np.zeros((len(own), 1), int), curves, 0 * own[:, first], lines])]
            products = slice(1 + curves.shape[1], -lines.shape[1])
            np.multiply(factors[own[:, first]], factors[own[:, second]], design[:, products])
            design *= roots[children, None]
            totals[at] = totals[at] + design @ design.swapaxes(1, 2)
    return totals


def _group_evidence(grams: NDArray, counts: NDArray, sizes: CandidateCounts, scales: NDArray) -> NDArray:
    end = 1 + sizes.curved * _WIDTH
    slopes = np.array([0, *range(1, end, _WIDTH), *range(sizes.curved - sizes.straight - 1, 0)])

    def lines(tables: NDArray) -> tuple[NDArray, NDArray]:
        return regression.fit_subsets(tables.transpose(1, 2, 0).copy(), 1)[:2]

    def curves(tables: NDArray) -> tuple[NDArray, NDArray]:
        return fit_chains(tables, sizes.curved, _WIDTH, None)

    def products(tables: NDArray) -> tuple[NDArray, NDArray]:
        return fit_chains(tables, sizes.interacting, _WIDTH, end)

    return _all_forms(
        _form_evidence(grams[:, slopes[:, None], slopes], counts, scales[LINES], lines),
        _form_evidence(grams, counts, scales[CURVES], curves),
        _form_evidence(grams, counts, scales[PRODUCTS], products),
    )


def independent_evidence(data: Data, child: int, candidates: NDArray, sizes: CandidateCounts) -> NDArray:
    """Return one child's log marginal likelihoods `[forms, 2**straight]`, assuming independent rows.

    A categorical candidate has an indicator for each level in every form, which makes it a random effect.
    """
    rows = data.usable(child)
    tables = (_table(data, child, candidates, sizes, chunk) for chunk in chunks(rows, 200))
    gram = np.sum([table @ table.T for table in tables], 0)
    return _solve(data, candidates, sizes, gram[None], data.weight[rows].sum())[:, 0]


def _serial_evidence(
    data: Data, child: int, candidates: NDArray, sizes: CandidateCounts, suspect: Suspect
) -> tuple[NDArray, NDArray]:
    """Return one child's log marginal likelihoods `[forms, 2**straight]`, over white and serial noise.

    The second result is the posterior probability of serial noise given each family.
    """
    rows = in_time(data, data.usable(child))
    table, count = cosines(_table(data, child, candidates, sizes, rows)), data.weight[rows].sum()
    white, spectra = table @ table.T, dict.fromkeys((suspect.alone, suspect.unexplained))
    variance = data.priors.graph.trend_variance
    grams, log_dets = zip(*(_whitened_gram(table, spectrum, variance) for spectrum in spectra), strict=True)
    # The priors suit a standardised response, so the whitened one is rescaled to the same variance. That
    # amounts to a prior of less noise, so for a fair comparison white noise is also tried at that scale.
    needed = [min((white[-1, -1] + 1e-6) / (gram[-1, -1] + 1e-6), _MOST_STRETCH) for gram in grams]
    stretches = np.array([1, max(needed), *needed])
    evidence = _solve(
        data, candidates, sizes, np.array([white, white, *grams]) * stretches[:, None, None], count
    )
    evidence += (count * np.log(stretches) - [0, 0, *log_dets])[:, None] / 2
    evidence[:, 1:] += suspect.log_odds - np.log(len(spectra))
    by_noise = log_sum_exp(evidence, 0)
    return log_sum_exp(evidence, 1), expit(log_sum_exp(by_noise[2:], 0) - log_sum_exp(by_noise[:2], 0))


def _whitened_gram(table: NDArray, spectrum: Spectrum, trend_variance: float) -> tuple[NDArray, float]:
    """Return the Gram matrix of a cosine-transformed table, whitened for serial noise with a random trend.

    The second result is the log determinant that the quadratic trend adds. The trend is needed because
    cosines are level at both ends of the log, so that smooth columns which slope there would all seem
    related.
    """
    time = np.linspace(-1, 1, table.shape[1])
    gains = spectrum.gains(len(time))
    whitened, trends = table * gains, cosines(np.array([time, time**2 - 1 / 3])) * gains
    gram, overlap, own = whitened @ whitened.T, trends @ whitened.T, trends @ trends.T
    noise = max(gram[-1, -1] - overlap[:, -1] @ np.linalg.solve(own, overlap[:, -1]), 1e-6) / len(time)
    precision = own * trend_variance / noise + np.eye(2)
    gram -= overlap.T @ np.linalg.solve(precision, overlap) * trend_variance / noise
    return gram, np.linalg.slogdet(precision)[1]


def _solve(data: Data, candidates: NDArray, sizes: CandidateCounts, grams: NDArray, rows: float) -> NDArray:
    """Return the log marginal likelihoods `[forms, grams, 2**straight]` for Gram matrices of `_table`."""
    widths = [len(block) for block in _blocks(data, candidates, sizes, np.zeros(0, int))]
    blocks = np.split(1 + np.arange(sum(widths)), np.cumsum(widths)[:-1])
    own, joint = blocks[: sizes.straight], blocks[sizes.straight :]
    slopes = [block if data.levels[at] else block[:1] for at, block in zip(candidates, own, strict=False)]
    pairs = dict(zip(combinations(range(sizes.interacting), 2), joint, strict=True))
    solvers = (
        (LINES, partial(fit_blocks, blocks=slopes)),
        (CURVES, partial(fit_blocks, blocks=own[: sizes.curved])),
        (PRODUCTS, partial(fit_blocks_and_pairs, blocks=own[: sizes.interacting], pairs=pairs)),
    )
    counts, scales = np.full(len(grams), rows), np.array(data.priors.graph.form_scales)
    return _all_forms(*(_form_evidence(grams, counts, scales[forms], solve) for forms, solve in solvers))


def _table(data: Data, child: int, candidates: NDArray, sizes: CandidateCounts, rows: NDArray) -> NDArray:
    """Stack the intercept, the blocks of features and the response, times the roots of the rows' weights."""
    intercept, response = np.full((1, len(rows)), regression.INTERCEPT), data.z[:, child][rows]
    table = np.concatenate([intercept, *_blocks(data, candidates, sizes, rows), response[None]])
    table *= np.sqrt(data.weight[rows])
    return table


def _blocks(data: Data, candidates: NDArray, sizes: CandidateCounts, rows: NDArray) -> list[NDArray]:
    """Return the features of each candidate, and then those of each pair that may interact."""
    terms = np.where(np.arange(sizes.straight) < sizes.curved, regression.MAX_TERMS, 1)
    own = [own_features(data, at, rows, count) for at, count in zip(candidates, terms, strict=False)]
    pairs = combinations(candidates[: sizes.interacting], 2)
    return own + [_joint_features(data, np.array(pair), rows) for pair in pairs]


def own_features(data: Data, variable: int, rows: NDArray, terms: int) -> NDArray:
    """Return one variable's features `[features, rows]`: `terms` curves, or an indicator for each level."""
    z, levels = data.z[:, variable][rows], data.levels[variable]
    if levels:
        return _indicators(z, levels, data.priors.graph.most_labels)
    return np.array(regression.terms(z, terms))


def _joint_features(data: Data, pair: NDArray, rows: NDArray) -> NDArray:
    """Return the interaction features of two variables. Each level of a label gets a slope of its own."""
    most = data.priors.graph.label_features
    first, second = (
        _indicators(z, levels, most) if levels else bounded(z)[None]
        for z, levels in ((data.z[:, at][rows], data.levels[at]) for at in pair)
    )
    if len(first) * len(second) <= 2 * most:
        return (first[:, None] * second).reshape(len(first) * len(second), len(rows))
    cells = np.random.default_rng(0).permutation(len(first) * len(second))
    return _indicators(cells[first.argmax(0) * len(second) + second.argmax(0)], len(cells), 2 * most)


def _indicators(codes: NDArray, levels: int, most: int) -> NDArray:
    """Return the indicators `[features, rows]` of the levels, which share them beyond `most`."""
    return 1.0 * (codes % most == np.arange(min(levels, most))[:, None])


def _form_evidence(grams: NDArray, counts: NDArray, scales: NDArray, solve: _Solver) -> NDArray:
    """Return the log marginal likelihood `[forms, batch, subsets]` under each of the prior `scales`.

    `counts` holds the numbers of rows. Multiplying a form's features by its scale leaves weights of unit
    variance. A scale above 1 multiplies the response too, so as to expect less noise, which adds a Jacobian.
    """
    factors = np.repeat(scales[:, None], grams.shape[1], 1)
    factors[:, 0], factors[:, -1] = 1, np.maximum(scales, 1)
    rescaled = grams * (factors[:, None] * factors[..., None])[:, None]
    log_det, misfit = solve(rescaled.reshape(-1, *grams.shape[1:]))
    parents = _members_of(len(misfit).bit_length() - 1)[1]
    found = regression.log_evidence(log_det, misfit, np.concatenate([counts] * len(scales)), parents)
    jacobian = np.log(factors[:, -1])[:, None, None] * counts[:, None]
    return found.T.reshape(len(scales), len(grams), -1) + jacobian


def _all_forms(lines: NDArray, curves: NDArray, products: NDArray) -> NDArray:
    """Stack the evidence of all the forms. A family with a candidate beyond a form's count is ruled out."""
    evidence = np.full((INTERACTING + 1, *lines.shape[1:]), IMPOSSIBLE)
    for forms, found in ((LINES, lines), (CURVES, curves), (PRODUCTS, products)):
        evidence[forms, :, : found.shape[2]] = found
    return evidence


@cache
def _members_of(count: int) -> tuple[NDArray, NDArray]:
    """Return the membership `[count, subsets]` of all subsets of `count` items, and their sizes."""
    members = subset_bits(count)
    return 1.0 * members.T, members.sum(1)


@cache
def _pairs(count: int) -> NDArray:
    return np.array(list(combinations(range(count), 2)), int).reshape(-1, 2).T
