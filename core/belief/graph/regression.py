"""The evidence for every subset of a variable's candidate regressors, from conjugate Bayesian regressions.

A regressor is a variable that helps to predict the child: a cause, or a proxy for a hidden cause. The model
is y = features . w + noise, with w ~ N(0, s^2 I) and s^2 ~ InverseGamma((k + 3) / 2, 1 / 2) for k regressors.
On linear features this is the BGe score (Geiger and Heckerman 2002), under which graphs that observations
cannot tell apart score the same. The score sums over several forms, which differ in the size and the shape
that they expect of an effect.

Observations and experiments enter differently, because a hidden cause makes them differ. Once a regressor is
set it no longer carries news of the hidden cause, so its slope changes and the child's noise grows. Each
regressor therefore has an extra slope that acts only where it is set, and the experiments' whole predictive
covariance is multiplied by an unknown factor with a heavy-tailed prior. `mechanism.confounding` later says
which regressors are the confounded ones.

Everything here runs on NumPy and on JAX.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.arrays import Array, log_gamma, log_sum_exp, namespace, subset_bits
from core.priors import Form, GraphPriors

INTERCEPT = 3.0  # The intercept's feature is this constant, which makes its prior wide.
# What a column holds. A form gives each of the first three a prior scale.
LINE, CURVE, PRODUCT, SHIFT = range(4)


class Column(NamedTuple):
    """A feature of one candidate. A product enters only with its `partner`, which is an earlier candidate."""

    kind: int
    partner: int | None = None


# Each candidate's columns. A Gram matrix has the intercept, then these in order, and then the response.
Blocks = tuple[tuple[Column, ...], ...]


class Fits(NamedTuple):
    """One regression for each subset, indexed by the subset's binary code."""

    log_det: Array  # [subsets, batch] of the weights' posterior precision
    misfit: Array  # [subsets, batch] the penalised sum of squared residuals
    residuals: Array  # [subsets, batch, unseen] of rows that the fit has not seen
    leverage: Array  # [subsets, batch, unseen] their predictive variance over s^2, less 1


class Evidence(NamedTuple):
    """Log marginal likelihoods `[forms, batch, subsets]`, up to a factor of pi ** (-rows / 2)."""

    observations: Array
    all_rows: Array


def observation_weight(count: Array, priors: GraphPriors) -> Array:
    """Return the power on the likelihood of each of `count` observations.

    No model is exact, and with enough rows every flaw in it would pass for a link. Under this coarsened
    posterior (Miller and Dunson 2019) no number of observations counts for more than `coarsening_rows`.
    """
    return priors.coarsening_rows / (priors.coarsening_rows + count)


def family_evidence(
    grams: Array, counts: Array, blocks: Blocks, forms: Sequence[Form], priors: GraphPriors
) -> Evidence:
    """Score every subset of the candidates in every form.

    `grams` `[size, size, 2, batch]` holds the Gram matrix of the observations and that of all the rows, and
    `counts` `[2, batch]` their numbers of rows. The second of each may be left out if nothing was set.
    """
    xp, batch = namespace(grams), grams.shape[-1]
    scales = form_scales(blocks, tuple(forms), priors.shift_scale)
    scaled = (scales[:, None] * scales).astype(grams.dtype)[:, :, None, :, None] * grams[:, :, :, None]
    fits = fit_subsets(scaled.reshape(*grams.shape[:2], -1), blocks)
    log_det, misfit = (
        xp.moveaxis(part.reshape(len(part), -1, len(forms), batch), 0, -1) for part in fits[:2]
    )
    sizes, rows = subset_bits(len(blocks)).sum(1), counts[0][:, None]
    log_scale = np.log(scales[-1])[:, None, None]  # the Jacobian of the scaled response, for each row

    counted = np.arange(len(blocks) + 1)
    constant = log_gamma(degrees(rows, counted) / 2) - log_gamma(degrees(0 * rows, counted) / 2)
    fit = log_det[0] + degrees(rows, sizes) * xp.log1p(misfit[0])
    observations = constant[:, sizes] - fit / 2 + rows * log_scale
    if len(counts) == 1:
        return Evidence(observations, observations)

    # A multivariate Student-t density of the experiments, about the observations' estimate of the noise.
    added, freedom = (counts[1] - counts[0])[:, None], 1 / (1 / degrees(rows, 0) + 1 / priors.noise_freedom)
    spread = freedom * (1 + misfit[0]) / degrees(rows, sizes)
    surprise = xp.maximum(misfit[1] - misfit[0], 0) / spread
    fit = log_det[1] - log_det[0] + added * xp.log(spread) + (freedom + added) * xp.log1p(surprise)
    experiments = log_gamma((freedom + added) / 2) - log_gamma(freedom / 2) - fit / 2 + added * log_scale
    return Evidence(observations, observations + experiments)


def order_scores(evidence: Evidence, rows: Array, forms: Sequence[Form], priors: GraphPriors) -> Array:
    """Return the log evidence `[batch, subsets]` by which causal orders are weighed, summed over the forms.

    `evidence` includes the forms' log priors, and `rows` `[batch]` counts the observations. Those orient an
    edge only through assumptions, and with enough rows any flaw in one would become certainty. So their two
    kinds of evidence are tempered (a power posterior; Miller and Dunson 2019), and that of experiments is
    not.

    - Straight lines favour the orders that need few edges, assuming that effects do not cancel. That evidence
      grows only as the logarithm of the rows.
    - Curves favour the direction in which the noise is additive and even. That evidence grows with the rows,
      of which it may count only a few.
    """
    xp, straight = namespace(rows), np.flatnonzero([not form.curve for form in forms])
    lines, curves = log_sum_exp(evidence.observations[straight], 0), log_sum_exp(evidence.observations, 0)
    power = priors.shape_rows / xp.maximum(rows, priors.shape_rows / priors.sparsity_power)[:, None]
    return (
        priors.sparsity_power * lines + power * (curves - lines) + log_sum_exp(evidence.all_rows, 0) - curves
    )


@cache
def form_scales(blocks: Blocks, forms: tuple[Form, ...], shift_scale: float) -> NDArray:
    """Return `[size, forms]`: the factors on the columns that leave each form's weights with unit variance.

    A form that expects strong effects multiplies the response too, and so expects less noise.
    """
    by_kind = np.array([(form.line, form.curve, form.product, shift_scale) for form in forms]).T
    kinds = [column.kind for block in blocks for column in block]
    return np.vstack([np.ones(len(forms)), by_kind[kinds], np.maximum(by_kind[LINE], 1)])


def fit_subsets(table: Array, blocks: Blocks, unseen: Array | None = None) -> Fits:
    """Regress on all subsets of the candidates at once, sharing their common elimination steps.

    `table` is `[size, size, batch]`. `unseen` `[size, rows]` holds rows to predict, in the same layout. Each
    candidate doubles the regressions and shortens their tables, so wide blocks are cheapest first.
    """
    xp, batch = namespace(table), table.shape[-1]
    unseen = xp.zeros((len(table), 0), table.dtype) if unseen is None else unseen
    log_det, leverage = xp.zeros((1, batch), table.dtype), xp.zeros((1, batch, unseen.shape[1]), table.dtype)
    table, unseen = table[:, :, None], unseen[:, None, None] + leverage
    for at, block in enumerate([(Column(LINE),), *blocks]):
        width = len(block)
        without = table[width:, width:], log_det, unseen[width:], leverage
        rows, factor = table[:width], []  # the rows of the block's Cholesky factor, beside the later columns
        for place, column in enumerate(block):
            enters = True if column.partner is None else subset_bits(at - 1)[:, column.partner, None]
            pivot = 1 + enters * xp.maximum(rows[0, 0], 0)
            root = enters / xp.sqrt(pivot)
            row, log_det = rows[0, 1:] * root, log_det + xp.log(pivot)
            factor.append(row[width - place - 1 :])
            rows = rows[1:, 1:] - row[: len(rows) - 1, None] * row
            if unseen.size:
                whitened = unseen[0] * root[..., None]
                unseen, leverage = unseen[1:] - row[..., None] * whitened, leverage + whitened**2
            else:
                unseen = unseen[1:]
        table = without[0] - _outer_sum(factor)
        if at:  # The intercept is in every regression.
            pairs = zip(without, (table, log_det, unseen, leverage), (2, 0, 1, 0), strict=True)
            table, log_det, unseen, leverage = (xp.concatenate([a, b], axis) for a, b, axis in pairs)
    return Fits(log_det, xp.maximum(table[0, 0], 0), unseen[0], leverage)


def _outer_sum(rows: list[Array]) -> Array:
    """Sum the outer products, along the first axis, of each row with itself."""
    if namespace(rows[0]) is np:
        return np.einsum("ai...,aj...->ij...", stacked := np.array(rows), stacked)
    from jax import lax

    # Compiled, the sum is one fused loop. The barrier keeps it from computing each row again for every entry.
    return sum(row[:, None] * row for row in lax.optimization_barrier(namespace(rows[0]).stack(rows)))


def degrees(rows: Array, regressors: Array) -> Array:
    """Return the degrees of freedom of the noise's posterior."""
    return rows + regressors + 3.0


def log_predictive(fits: Fits, rows: Array, regressors: Array) -> Array:
    """Return the Student-t log density `[subsets, batch, unseen]` of each unseen row, up to a constant."""
    xp = namespace(fits.misfit)
    freedom, spread = (
        degrees(rows, regressors[:, None, None]),
        (1 + fits.misfit[..., None]) * (1 + fits.leverage),
    )
    constant = log_gamma((freedom + 1) / 2) - log_gamma(freedom / 2)
    return constant - xp.log(spread) / 2 - (freedom + 1) / 2 * xp.log(1 + fits.residuals**2 / spread)


def log_family_prior(
    variables: Array, children: Array, candidates: Array, target: Array, priors: GraphPriors
) -> Array:
    """Return the log prior weight `[children, subsets]` of each set of regressors among `candidates`.

    A first regressor is unlikely among many `variables`, and each one makes the next likelier, up to odds of
    1 to 2.
    """
    xp, members = namespace(candidates), subset_bits(candidates.shape[1])
    is_target, counts = (children == target)[:, None], np.arange(members.shape[1])
    crowd = variables * xp.where(is_target, priors.target_graph_share, 1)
    by_count = xp.log(xp.minimum((1 + counts) / (3 + 0.2 * crowd), 0.5))
    by_role = priors.target_as_cause * (candidates == target)
    return by_count @ (1.0 * (counts[:, None] < members.sum(1))) + by_role @ (1.0 * members.T)
