"""Scores of every variable's possible parent sets, on the rows of a real campaign.

A family's score sums over several forms. Straight ones have the power to find many weak causes; curved and
interacting ones find causes that leave no correlation, and tell cause from effect. Each comes with a prior
for effects that are faint beside the noise, or sharp:

    score(child, parents) = p(parents) * sum over forms of p(form) * p(child | parents, form),

where the last factor is the marginal likelihood of `regression`.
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
from core.belief.graph.serial import Spectrum, Suspect, cosines, find_suspects, in_time
from core.priors import CandidateCounts, GraphPriors

# MERGED The marginal likelihood of every family in every form, for many variables at once.
# MERGED
# MERGED It serves variables with independent rows and numbers for candidates; `single_evidence`
# MERGED serves the rest.


FAINT, STRAIGHT, GENTLE, CURVED, INTERACTING = range(5)
LINES, CURVES, PRODUCTS = slice(GENTLE), slice(GENTLE, INTERACTING), slice(INTERACTING, None)
_WIDTH = regression.MAX_TERMS

# From Gram matrices `[batch, size, size]` to the log determinants and misfits of `regression.Fits`.
Solver = Callable[[NDArray], tuple[NDArray, NDArray]]


@cache
def members_of(count: int) -> tuple[NDArray, NDArray]:
    """Each subset's members `[count, subsets]`, and their number."""
    members = subset_bits(count)
    return 1.0 * members.T, members.sum(1)


@cache
def _pairs(count: int) -> NDArray:
    return np.array(list(combinations(range(count), 2)), int).reshape(-1, 2).T


def log_evidence(grams: NDArray, counts: NDArray, scales: NDArray, solve: Solver) -> NDArray:
    """`[forms, batch, subsets]`, for the forms whose weights have the prior `scales`, on `counts` rows.

    Multiplying a form's features by its scale leaves weights of unit variance. A scale above 1 multiplies
    the response too, to expect less noise, which adds a Jacobian.
    """
    factors = np.repeat(scales[:, None], grams.shape[1], 1)
    factors[:, 0], factors[:, -1] = 1, np.maximum(scales, 1)
    rescaled = grams * (factors[:, None] * factors[..., None])[:, None]
    log_det, misfit = solve(rescaled.reshape(-1, *grams.shape[1:]))
    parents = members_of(len(misfit).bit_length() - 1)[1]
    found = regression.log_evidence(log_det, misfit, np.concatenate([counts] * len(scales)), parents)
    jacobian = np.log(factors[:, -1])[:, None, None] * counts[:, None]
    return found.T.reshape(len(scales), len(grams), -1) + jacobian


def all_forms(lines: NDArray, curves: NDArray, products: NDArray) -> NDArray:
    """The three kinds of form in one table. A form cannot hold the candidates beyond its own size."""
    evidence = np.full((INTERACTING + 1, *lines.shape[1:]), IMPOSSIBLE)
    for forms, found in ((LINES, lines), (CURVES, curves), (PRODUCTS, products)):
        evidence[forms, :, : found.shape[2]] = found
    return evidence


def batch_evidence(
    data: Data, candidates: NDArray, groups: Mapping[CandidateCounts, list[int]]
) -> list[NDArray]:
    """`[forms, children, 2**straight]` for each group of children."""
    counts, scales = data.weight @ (data.measured & ~data.was_set), np.array(data.priors.graph.form_scales)
    return [
        _group_evidence(grams, counts[children], sizes, scales)
        for (sizes, children), grams in zip(groups.items(), _grams(data, candidates, groups), strict=True)
    ]


def _grams(data: Data, candidates: NDArray, groups: Mapping[CandidateCounts, list[int]]) -> list[NDArray]:
    """Layout: intercept, curved candidates' features, products of pairs, other candidates, response."""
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

    return all_forms(
        log_evidence(grams[:, slopes[:, None], slopes], counts, scales[LINES], lines),
        log_evidence(grams, counts, scales[CURVES], curves),
        log_evidence(grams, counts, scales[PRODUCTS], products),
    )


# MERGED The marginal likelihood of one variable's families, when a candidate is a label or its
# MERGED noise is serial.
# MERGED
# MERGED A label gets a feature for each of its levels in every form, which makes it a random effect. In an
# MERGED interacting form each level also gets its own slopes.


_MOST_STRETCH = 1e8  # of a variance; beyond it rounding errors would pass for rows


def _marks(codes: NDArray, levels: int, most: int) -> NDArray:
    """Indicators `[features, rows]`, which levels share if they are more than `most`."""
    return 1.0 * (codes % most == np.arange(min(levels, most))[:, None])


def own_features(data: Data, variable: int, rows: NDArray, terms: int) -> NDArray:
    z, levels = data.z[:, variable][rows], data.levels[variable]
    if levels:
        return _marks(z, levels, data.priors.graph.most_labels)
    return np.array(regression.terms(z, terms))


def _joint_features(data: Data, pair: NDArray, rows: NDArray) -> NDArray:
    most = data.priors.graph.label_features
    first, second = (
        _marks(z, levels, most) if levels else bounded(z)[None]
        for z, levels in ((data.z[:, at][rows], data.levels[at]) for at in pair)
    )
    if len(first) * len(second) <= 2 * most:
        return (first[:, None] * second).reshape(len(first) * len(second), len(rows))
    cells = np.random.default_rng(0).permutation(len(first) * len(second))
    return _marks(cells[first.argmax(0) * len(second) + second.argmax(0)], len(cells), 2 * most)


def _blocks(data: Data, candidates: NDArray, sizes: CandidateCounts, rows: NDArray) -> list[NDArray]:
    """The features of each candidate, and then of each pair that may interact."""
    terms = np.where(np.arange(sizes.straight) < sizes.curved, regression.MAX_TERMS, 1)
    own = [own_features(data, at, rows, count) for at, count in zip(candidates, terms, strict=False)]
    pairs = combinations(candidates[: sizes.interacting], 2)
    return own + [_joint_features(data, np.array(pair), rows) for pair in pairs]


def _table(data: Data, child: int, candidates: NDArray, sizes: CandidateCounts, rows: NDArray) -> NDArray:
    """The intercept, the blocks and the response, weighted."""
    intercept, response = np.full((1, len(rows)), regression.INTERCEPT), data.z[:, child][rows]
    table = np.concatenate([intercept, *_blocks(data, candidates, sizes, rows), response[None]])
    table *= np.sqrt(data.weight[rows])
    return table


def _solve(data: Data, candidates: NDArray, sizes: CandidateCounts, grams: NDArray, rows: float) -> NDArray:
    """`[forms, grams, 2**straight]`."""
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
    return all_forms(*(log_evidence(grams, counts, scales[forms], solve) for forms, solve in solvers))


def independent_evidence(data: Data, child: int, candidates: NDArray, sizes: CandidateCounts) -> NDArray:
    """`[forms, 2**straight]`."""
    rows = data.usable(child)
    tables = (_table(data, child, candidates, sizes, chunk) for chunk in chunks(rows, 200))
    gram = np.sum([table @ table.T for table in tables], 0)
    return _solve(data, candidates, sizes, gram[None], data.weight[rows].sum())[:, 0]


def serial_evidence(
    data: Data, child: int, candidates: NDArray, sizes: CandidateCounts, suspect: Suspect
) -> tuple[NDArray, NDArray]:
    """`[forms, 2**straight]` summed over white and serial noise, and each family's chance of the second."""
    rows = in_time(data, data.usable(child))
    table, count = cosines(_table(data, child, candidates, sizes, rows)), data.weight[rows].sum()
    white, spectra = table @ table.T, dict.fromkeys((suspect.alone, suspect.unexplained))
    variance = data.priors.graph.trend_variance
    grams, log_dets = zip(*(_whitened_gram(table, spectrum, variance) for spectrum in spectra), strict=True)
    # The priors are those of a standardised response, so a whitened one is stretched to the same spread. That
    # expects less noise, and to be fair white noise is tried at that scale too.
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
    """From a table of cosines, with a quadratic trend added to the noise. Also the log determinant of that.

    Cosines are level at both ends of the log, so smooth columns that slope there would all seem alike.
    """
    time = np.linspace(-1, 1, table.shape[1])
    gains = spectrum.gains(len(time))
    whitened, trends = table * gains, cosines(np.array([time, time**2 - 1 / 3])) * gains
    gram, overlap, own = whitened @ whitened.T, trends @ whitened.T, trends @ trends.T
    noise = max(gram[-1, -1] - overlap[:, -1] @ np.linalg.solve(own, overlap[:, -1]), 1e-6) / len(time)
    precision = own * trend_variance / noise + np.eye(2)
    gram -= overlap.T @ np.linalg.solve(precision, overlap) * trend_variance / noise
    return gram, np.linalg.slogdet(precision)[1]


# MERGED The columns as the family scores read them.


_SAMPLE_ROWS = 5000
_TAIL_ROWS = 30


def scored_columns(data: Data, knobs: tuple[int, ...]) -> Data:
    """Each number on its own scale, whatever a knob's range, and with any heavy tails compressed."""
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
    """`Data` widens the scale of a knob whose range goes far beyond its values."""
    if not len(observational) or (usual := column[observational]) @ usual > 0.999 * len(usual):
        return column
    spread = max(usual.std(), column[measured].std() / 3)
    return column / spread if spread > 1e-12 else column


def _compressed(column: NDArray, observational: NDArray, priors: GraphPriors) -> NDArray:
    """The extremes of a column with heavy tails would drown everything else in it."""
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


# MERGED Scores of every variable's possible parent sets, on the rows of a real campaign.
# MERGED
# MERGED A family's score sums over several forms. Straight ones have the power to find many weak
# MERGED causes; curved and
# MERGED interacting ones find causes that leave no correlation, and tell cause from effect. Each
# MERGED comes with a prior
# MERGED for effects that are faint beside the noise, or sharp:
# MERGED
# MERGED     score(child, parents) = p(parents) * sum over forms of p(form) * p(child | parents, form),
# MERGED
# MERGED where the last factor is the marginal likelihood of `regression`.


class Scored(NamedTuple):
    """Variables that have equally many candidates."""

    children: NDArray
    scores: NDArray  # [forms, children, 2**k] log of prior times evidence, over their first k candidates


class Scores(NamedTuple):
    candidates: NDArray  # [variables, most]
    scored: list[Scored]
    serial: dict[int, NDArray]  # for each suspect, [2**k] each family's probability of serial noise


def score_families(data: Data, knowledge: Knowledge) -> tuple[NDArray, list[Scored]]:
    """Candidates `[variables, most]`, and the scores of each variable's families."""
    columns = scored_columns(data, knowledge.knobs)
    return score_columns(columns, knowledge, find_suspects(columns, knowledge))[:2]


def score_columns(data: Data, knowledge: Knowledge, suspects: Mapping[int, Suspect]) -> Scores:
    """Choose the candidates, weigh each family's evidence by its prior, and then each form by its share."""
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
    """`[forms, children, 2**k]` for each group, and `Scores.serial`."""
    evidences, serial = batch_evidence(data, candidates, groups), {}
    by_label = knowledge.allowed.T & (data.levels > 0)
    for (sizes, children), evidence in zip(groups.items(), evidences, strict=True):
        for at, child in enumerate(children):
            own = candidates[child, : sizes.straight]
            if child in suspects:
                evidence[:, at], serial[child] = serial_evidence(data, child, own, sizes, suspects[child])
            elif by_label[child, own].any():
                evidence[:, at] = independent_evidence(data, child, own, sizes)
    return evidences, serial


def _log_prior(knowledge: Knowledge, children: NDArray, candidates: NDArray, priors: GraphPriors) -> NDArray:
    members, sizes = members_of(candidates.shape[1])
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
    """How common each form is in this system, by EM under a Dirichlet prior.

    `evidence` is `[variables, forms]`. A large linear system thus learns to expect straight lines.
    """
    likelihood, shares = softmax(evidence), np.array(priors.form_probabilities)
    pseudo_counts = priors.form_concentration * shares
    for _ in range(5):
        expected_counts = shares * ((1 / (likelihood @ shares)) @ likelihood)
        shares = (pseudo_counts + expected_counts) / (priors.form_concentration + len(evidence))
    return shares
