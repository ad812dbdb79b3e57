"""The scores of every variable's possible families (sets of regressors), on the rows of a real campaign.

    score(child, regressors) = p(regressors) * sum over forms of p(form) * p(child | regressors, form)

The last factor is `regression.family_evidence`. This module builds its Gram matrices, and adds what real logs
need: heavy tails are compressed, a categorical variable gets an indicator for each level, and noise that may
be serial is whitened.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from core.arrays import IMPOSSIBLE, chunks, log_sum_exp, softmax, subsample, subset_bits
from core.belief.curves import bounded, terms
from core.belief.data import Data
from core.belief.graph import regression
from core.belief.graph.candidates import choose_candidates, sizes_of
from core.belief.graph.knowledge import Knowledge
from core.belief.graph.regression import CURVE, LINE, PRODUCT, SHIFT, Blocks, Column, Evidence
from core.belief.graph.serial import Spectrum, Suspect, cosines, in_time
from core.priors import CandidateCounts, GraphPriors

_SAMPLE_ROWS = 5000  # the most on which the tails of a column are judged
_TAIL_ROWS = 30  # and the fewest
_VARIANCE_ROUNDS = 10
_PRECISE = 1.5  # the most relative noise of a row on which the tails are judged
_MOST_STRETCH = 1e8  # of a whitened variance; beyond it rounding errors would pass for data
_INTERACTING_LABELS = 3  # the most candidates that interact, if one of them is categorical
_KNOWN = 12.0  # the log prior odds of a regressor that is known to share a hidden cause with the child


@dataclass(frozen=True, eq=False)
class Columns(Data):
    """The rows as they are scored."""

    noise_sds: Mapping[int, NDArray]  # [rows] relative to a usual row's, for each variable with stated errors


class Scored(NamedTuple):
    """The log scores of some variables that have equally many candidates, k."""

    children: NDArray
    by_form: NDArray  # [forms, children, 2**k] log of prior times evidence
    for_order: NDArray  # [children, 2**k] the same with `regression.order_scores` as the evidence


class Scores(NamedTuple):
    candidates: NDArray  # [variables, most] each variable uses its first k
    scored: list[Scored]
    serial: dict[int, NDArray]  # for each suspect, [2**k] each family's probability of serial noise


def scored_columns(data: Data, knobs: tuple[int, ...]) -> Columns:
    """Prepare for scoring: give each knob unit variance, compress heavy tails, and shrink filled gaps.

    A gap was filled from the other columns, and so repeats whatever chance relation the measured cells have
    to them. The more gaps a column has, the less they are allowed to say.
    """
    z, noise_sds = data.z, {}
    for at in np.flatnonzero(data.levels == 0).tolist():
        column = original = data.z[:, at]
        if at in knobs:
            column = _on_its_own_scale(column, data.observational[at], data.measured[:, at])
        usual = data.observational[at]
        if data.errors[:, at].any():
            column, noise_sds[at] = _weighed(column, data.errors[:, at], data.measured[:, at])
            usual = usual[noise_sds[at][usual] < _PRECISE]
        column = _compressed(column, subsample(usual, _SAMPLE_ROWS), data.priors.graph)
        if not (seen := data.measured[:, at]).all():
            column = np.where(seen, column, seen.mean() * column)
        if column is not original:
            z = z.copy(order="F") if z is data.z else z
            z[:, at] = column
    observed = ~data.was_set.any(1)
    weight = np.where(observed, regression.observation_weight(observed.sum(), data.priors.graph), data.weight)
    return Columns(**vars(replace(data, z=z, weight=weight)), noise_sds=noise_sds)


def _weighed(column: NDArray, errors: NDArray, measured: NDArray) -> tuple[NDArray, NDArray]:
    """Standardise a column by precision-weighted moments, and return it with each row's relative noise.

    The noise is the column's own variance plus the stated error squared. That is right if it has no causes,
    and otherwise gives the precise rows too little weight, so it errs towards missing a link.
    """
    values, stated, own = column[measured], errors[measured] ** 2, 1.0
    for _ in range(_VARIANCE_ROUNDS):
        share = own / (own + stated)
        centre = share @ values / share.sum()
        own = max((share * (values - centre)) @ (share * (values - centre)) / share.sum(), 1e-6)
    usual = 1 / np.mean(1 / (own + stated))
    return (column - centre) / np.sqrt(usual), np.sqrt((own + errors**2) / usual)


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


def score_columns(data: Columns, knowledge: Knowledge, suspects: Mapping[int, Suspect]) -> Scores:
    """Choose the candidates, weigh each family's evidence by its prior, and then each form by its share."""
    priors, sizes = data.priors.graph, sizes_of(knowledge, data.priors.graph)
    candidates = choose_candidates(data, knowledge, sizes, suspects)
    # Children whose tables have the same layout are scored together.
    alike = defaultdict(list)
    for counts, children in sizes.items():
        for child in children:
            own = candidates[child, : counts.straight]
            levels = tuple((data.levels[own] * knowledge.regressors[own, child]).tolist())
            alike[counts, levels, child if child in suspects else None].append(child)

    groups, serial = [], {}
    for (counts, levels, suspect), members in alike.items():
        own, of_target = candidates[members, : counts.straight], knowledge.target in members
        family = _Candidates(data, np.array(members), own, counts, levels, of_target)
        if suspect is None:
            evidence = _independent_evidence(family)
        else:
            evidence, serial[suspect] = _serial_evidence(family, suspects[suspect])
        prior = _log_prior(knowledge, family.children, family.candidates, priors)
        groups.append((family.children, evidence, prior))
    by_form = np.hstack([log_sum_exp(evidence.all_rows + prior, 2) for _, evidence, prior in groups]).T
    shares, scored = np.log(_form_shares(by_form, priors))[:, None, None], []
    observations = (data.weight * ~data.was_set.any(1)) @ data.measured
    for alike_children, evidence, prior in groups:
        weighed = Evidence(*(part + shares for part in evidence))
        for_order = regression.order_scores(weighed, observations[alike_children], priors.forms, priors)
        scored.append(Scored(alike_children, weighed.all_rows + prior, for_order + prior))
    return Scores(candidates, scored, serial)


def _log_prior(knowledge: Knowledge, children: NDArray, candidates: NDArray, priors: GraphPriors) -> NDArray:
    """Return the log prior `[children, subsets]`, which rules out what contradicts the user's knowledge."""
    members, cells = 1.0 * subset_bits(candidates.shape[1]).T, (candidates, children[:, None])
    prior = regression.log_family_prior(
        len(knowledge.allowed), children, candidates, knowledge.target, priors
    )
    prior += _KNOWN * knowledge.confounded[cells] @ members
    banned, needed = 1.0 * ~knowledge.regressors[cells], 1.0 * knowledge.required[cells]
    return np.where((banned - needed) @ members + needed.sum(1, keepdims=True) > 0, 2 * IMPOSSIBLE, prior)


def _form_shares(evidence: NDArray, priors: GraphPriors) -> NDArray:
    """Estimate how common each form is in this system, by EM under a Dirichlet prior.

    `evidence` is `[variables, forms]`. A large linear system thus learns to expect straight lines.
    """
    likelihood, shares = softmax(evidence), np.array([form.probability for form in priors.forms])
    pseudo_counts = priors.form_concentration * shares
    for _ in range(5):
        expected_counts = shares * ((1 / (likelihood @ shares)) @ likelihood)
        shares = (pseudo_counts + expected_counts) / (priors.form_concentration + len(evidence))
    return shares


class _Candidates(NamedTuple):
    """Some children and their candidate regressors, whose features have one layout."""

    data: Columns
    children: NDArray
    candidates: NDArray  # [children, k]
    counts: CandidateCounts
    levels: tuple[int, ...]  # of each candidate; 0 for a number
    of_target: bool

    def table(self, rows: NDArray) -> tuple[NDArray, Blocks]:
        """Return the weighted features `[children, size, rows]`, which are 0 where a child is not usable."""
        data, priors, counts = self.data, self.data.priors.graph, self.counts
        z, was_set = (values[rows].T[self.candidates.T] for values in (data.z, data.was_set))
        curves, lines = np.stack(terms(z[: counts.curved], counts.terms), 2), bounded(z)[:, :, None]
        # A candidate enters with all its products. Those of labels are many, and would hide a modest effect.
        labelled = any(self.levels[: counts.interacting])
        interacting = min(counts.interacting, _INTERACTING_LABELS) if labelled else counts.interacting
        factors = [
            _indicators(z[at], levels, priors.label_features) if levels else lines[at]
            for at, levels in enumerate(self.levels[:interacting])
        ]
        features, blocks = [np.full((len(self.children), 1, len(rows)), regression.INTERCEPT)], []
        for at, levels in enumerate(self.levels):
            if levels:
                parts = [(_indicators(z[at], levels, priors.most_labels), Column(LINE))]
            else:
                parts = [(z[at, :, None], Column(LINE))]
                if at < counts.curved:
                    parts.append((curves[at, :, 1:], Column(CURVE)))
                if data.was_set[:, self.candidates[:, at]].any():
                    parts.append(((z[at] * was_set[at])[:, None], Column(SHIFT)))
                    if at < counts.curved:  # Far from the observations, a curve may also change course.
                        far = z[at] - z[at].clip(-priors.covered_sds, priors.covered_sds)
                        parts.append(((priors.beyond_factor * far * was_set[at])[:, None], Column(SHIFT)))
            for partner in range(at if at < len(factors) else 0):
                products = _products(factors[partner], factors[at], priors)
                share = priors.label_product_share if levels or self.levels[partner] else 1.0
                parts.append((share * products, Column(PRODUCT, partner)))
            features += [values for values, _ in parts]
            blocks.append(tuple(column for values, column in parts for _ in range(values.shape[1])))
        table = np.concatenate([*features, data.z[rows].T[self.children, None]], 1)
        usable = (data.measured[rows] & ~data.was_set[rows]).T[self.children]
        roots = np.sqrt(data.weight[rows]) * usable
        for own, child in zip(roots, self.children.tolist(), strict=True):
            if child in data.noise_sds:
                own /= data.noise_sds[child][rows]
        table *= roots[:, None]
        return table, tuple(blocks)


def _indicators(codes: NDArray, levels: int, most: int) -> NDArray:
    """Return the indicators `[children, features, rows]` of the levels, which share them beyond `most`."""
    return 1.0 * (codes[:, None] % most == np.arange(min(levels, most))[:, None])


def _products(first: NDArray, second: NDArray, priors: GraphPriors) -> NDArray:
    """Multiply the factors of two variables. The cells of two categorical ones share features at random."""
    count, most = first.shape[1] * second.shape[1], 4 * priors.label_features
    if count <= most:
        return (first[:, :, None] * second[:, None]).reshape(len(first), count, first.shape[2])
    cells = np.random.default_rng(0).permutation(count)
    return _indicators(cells[first.argmax(1) * second.shape[1] + second.argmax(1)], count, most)


def _independent_evidence(family: _Candidates) -> Evidence:
    """Score the families of children whose rows are independent."""
    data = family.data
    experimental, grams = data.was_set.any(1), []
    table, blocks = family.table(np.zeros(0, int))
    total = table @ table.mT
    for kind in (False, True)[: 1 + int(experimental.any())]:
        for rows in chunks(np.flatnonzero(experimental == kind), table.shape[0] * table.shape[1]):
            table, _ = family.table(rows)
            total = total + table @ table.mT
        grams.append(total)
    usable = (data.measured & ~data.was_set)[:, family.children]
    counts = np.array([data.weight * ~experimental, data.weight])[: len(grams)] @ usable
    # The columns are standardised and their weights sum to a few thousand at most, so float32 will do.
    stacked = np.transpose(grams, (2, 3, 0, 1)).astype(np.float32, order="C")
    return _evidence(family, stacked, counts, blocks)


def _evidence(family: _Candidates, grams: NDArray, counts: NDArray, blocks: Blocks) -> Evidence:
    """Return `regression.family_evidence`, summed over whether any slope changes where its regressor is set.

    Most links keep their curve. If every family paid for the shifts, then runs far from the observations
    would count against a modest effect, even if they showed just that effect. The sum takes a second set of
    regressions, so only the target gets it.
    """
    priors, was_set = family.data.priors, np.isin(family.candidates, family.data.was_set.nonzero()[1])
    shifted = regression.family_evidence(grams, counts, blocks, priors.graph.forms, priors.graph)
    if len(counts) == 1 or not (family.of_target and was_set.any()):
        return shifted
    kept = np.flatnonzero([True, *(column.kind != SHIFT for block in blocks for column in block), True])
    blocks = tuple(tuple(column for column in block if column.kind != SHIFT) for block in blocks)
    plain = regression.family_evidence(
        grams[np.ix_(kept, kept)], counts, blocks, priors.graph.forms, priors.graph
    )
    kinds = priors.confounding
    tested = np.maximum(1.0 * was_set @ subset_bits(len(blocks)).T, 1)
    share = (1 - kinds.spurious - kinds.biased - kinds.beyond) ** tested
    return shifted._replace(
        all_rows=np.logaddexp(np.log(share) + plain.all_rows, np.log1p(-share) + shifted.all_rows)
    )


def _serial_evidence(family: _Candidates, suspect: Suspect) -> tuple[Evidence, NDArray]:
    """Score one child's families, summing over white and serial noise.

    The second result is the posterior probability of serial noise given each family.
    """
    data, priors = family.data, family.data.priors.graph
    rows = in_time(data, data.usable(int(family.children[0])))
    (table,), blocks = family.table(rows)
    observed = ~data.was_set[rows].any(1)
    observed |= observed.sum() < priors.serial_rows  # Too few to whiten apart from the experiments.
    parts = [observed] if observed.all() else [observed, observed | True]
    counts = np.array([data.weight[rows[part]].sum() for part in parts])

    tables = [cosines(table[:, part]) for part in parts]
    white, grams, log_dets = np.array([each @ each.T for each in tables]), [], []
    for spectrum in dict.fromkeys((suspect.alone, suspect.unexplained)):
        own, log_det = zip(*(_whitened_gram(t, spectrum, priors.trend_variance) for t in tables), strict=True)
        grams.append(np.array(own))
        log_dets.append(log_det)
    # The priors suit a standardised response, so the whitened one is rescaled to the same variance. That
    # amounts to a prior of less noise, so for a fair comparison white noise is also tried at that scale.
    needed = [min((white[0, -1, -1] + 1e-6) / (gram[0, -1, -1] + 1e-6), _MOST_STRETCH) for gram in grams]
    stretches = np.array([1, max(needed), *needed])
    stretched = np.transpose([white, white, *grams], (2, 3, 1, 0)) * stretches
    evidence = _evidence(family, stretched, counts[:, None].repeat(len(stretches), 1), blocks)
    log_prior = np.r_[0, [suspect.log_odds - np.log(len(grams))] * (1 + len(grams))]
    jacobians = (np.outer(counts, np.log(stretches)) - np.pad(np.transpose(log_dets), ((0, 0), (2, 0)))) / 2
    weighed = [
        part + (log_prior + jacobians[at])[:, None] for part, at in zip(evidence, (0, -1), strict=True)
    ]
    by_noise, summed = (
        log_sum_exp(weighed[1], 0),
        Evidence(*(log_sum_exp(part, 1)[:, None] for part in weighed)),
    )
    return summed, expit(log_sum_exp(by_noise[2:], 0) - log_sum_exp(by_noise[:2], 0))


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
