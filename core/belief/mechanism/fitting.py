"""Drawing one variable's mechanism from its posterior, in each of the drawn graphs.

1. Tune the prior variances and the noise once, on the features that most graphs use (see `noise`).
2. Sum into one Gram matrix the rows that set none of the variable's possible causes.
3. In each graph, let the other rows say which links are confounded (see `confounding`).
4. Draw the weights, given those kinds of link.
5. Describe the noise that is left, and forecast any drift.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.fft import idct
from scipy.special import ndtri

from core.arrays import chunks, pick, stratified, subsample
from core.belief.data import Data
from core.belief.graph.serial import Spectrum, cosines
from core.belief.linalg import gaussian_posterior
from core.belief.mechanism import confounding, ridge
from core.belief.mechanism.basis import Bases
from core.belief.mechanism.confounding import OBSERVED, SPURIOUS, Experiments, Forecast
from core.belief.mechanism.design import Layout, design_matrix, layout_of
from core.belief.mechanism.inexact import cells_of, expected_values
from core.belief.mechanism.link import is_exact
from core.belief.mechanism.noise import Tuned, linearise, outlying, tune_mechanism

_RESIDUAL_ROWS = 20  # with fewer rows, the residuals are not used as the distribution of the noise
_GAUSSIAN = ndtri((np.arange(64) + 0.5) / 64)
_JUDGING_ROWS = 80  # the most experiments on which the kinds of link are drawn, at a cost of their cube
_SAME_NOISE = 2.0  # Graphs share a tuning while their noise is within this factor of the tuned one.


class Families(NamedTuple):
    """One variable's family in each of some drawn graphs."""

    regressors: NDArray  # [graphs, variables]
    forms: NDArray  # [graphs]
    kinds: NDArray  # [graphs, variables, kinds] the prior of each link; see `confounding`
    adjacent: NDArray  # [graphs, variables, variables] which variables are linked to each other
    settable: NDArray  # [variables] those that were set or may be

    def in_graphs(self, graphs: NDArray) -> "Families":
        """Keep only some of the graphs."""
        names = ("regressors", "forms", "kinds", "adjacent")
        return self._replace(**{name: getattr(self, name)[graphs] for name in names})


class Mechanism(NamedTuple):
    """Posterior draws of a mechanism: an antithetic pair for each graph, centred on the posterior mean."""

    layout: Layout
    weights: NDArray  # [draws, columns]
    kinds: NDArray  # [draws, parents] of each link
    kind_chances: NDArray  # [graphs, parents, kinds] the posterior that those were drawn from
    observational_means: NDArray  # [columns] of the features
    residuals: NDArray  # sorted, with mean 0
    noise_scale: NDArray  # [draws] the factor on the residuals; fewer parents leave more noise
    added_noise: NDArray  # [draws, parents + 1] the variance added by setting each, and by setting any
    drift: NDArray | None = None  # [draws] serial noise at the next run, less its mean over the log
    outliers: tuple[int, ...] = ()  # rows
    uncensored: NDArray | None = None  # the expected value in each row where the variable is censored

    def in_graphs(self, kept: NDArray) -> "Mechanism":
        """Keep only the draws of the graphs that are marked."""
        names = ("weights", "kinds", "noise_scale", "added_noise", *["drift"] * (self.drift is not None))
        draws = {name: getattr(self, name)[kept.repeat(2)] for name in names}
        return self._replace(kind_chances=self.kind_chances[kept], **draws)


class _Rows(NamedTuple):
    """A mechanism's rows. Those that set a `tested` parent stay apart, as its kind of link changes them."""

    gram: NDArray  # of the other rows' columns and response, in units of the noise
    counted: float  # how many rows those count as
    tested: NDArray  # indices of parents
    apart: NDArray  # a mask of `Tuned.rows`
    experiments: Experiments


def fit_mechanisms(
    data: Data,
    bases: Bases,
    child: int,
    families: Families,
    thorough: bool,
    generator: np.random.Generator,
    spectrum: Spectrum | None = None,
) -> list[tuple[NDArray, Mechanism]]:
    """Draw the mechanism of `child` in each of its `families`, in groups that can share one tuning.

    A regressor that only some graphs have, such as a near-copy of the child, may explain most of its noise.
    The graphs that leave quite another noise than the tuned one are therefore fitted again by themselves.
    Each group comes with the indices of its families.
    """
    groups, left = [], np.arange(len(families.forms))
    while len(left):
        mechanism = fit_mechanism(data, bases, child, families.in_graphs(left), thorough, generator, spectrum)
        suits = np.abs(np.log(mechanism.noise_scale[::2])) < np.log(_SAME_NOISE)
        suits |= not suits.any()
        groups.append((left[suits], mechanism.in_graphs(suits)))
        left = left[~suits]
    return groups


def fit_mechanism(
    data: Data,
    bases: Bases,
    child: int,
    families: Families,
    thorough: bool,
    generator: np.random.Generator,
    spectrum: Spectrum | None = None,
) -> Mechanism:
    """Draw the mechanism of `child` in each of its `families`.

    `thorough`, which is used for the outputs, adds products and rounds of tuning. If the noise is serial,
    `spectrum` is a first estimate of it.
    """
    shifted = families.settable & (families.kinds[..., OBSERVED] < 1).any(0)
    layout = layout_of(bases, families.regressors, families.forms, shifted, thorough, data.priors)
    fit = tune_mechanism(data, bases, child, layout, thorough, spectrum)
    rows = _sum_rows(data, bases, child, fit, shifted[layout.parents])
    kinds, chances, added = _draw_kinds(data, fit, rows, families, 1 + thorough, generator)
    kinds = np.where(shifted[layout.parents], kinds, OBSERVED)  # A link that nobody sets shows no kind.
    weights, noise_scale = _draw_weights(fit, rows, kinds, added, generator)

    drift, outliers = None, np.zeros(0, int)
    if fit.spectrum:
        drift, residuals = _draw_drift(data, fit, fit.spectrum, rows, kinds.repeat(2, 0), weights, generator)
    else:
        if is_exact(data, child):
            residuals = _centre_noise(fit, rows, weights, bool(bases[child].link.knee))
        else:
            residuals = np.sqrt(fit.tuning.noise) * _GAUSSIAN
        if not data.supports[child].discrete:
            plain = ~rows.apart & (data.sides[fit.rows, child] == 0)
            observed = fit.rows[plain][outlying(fit.residuals[plain], data.priors.mechanism)]
            outliers = observed[~data.was_set[observed].any(1)]
    return Mechanism(
        layout=layout,
        weights=weights,
        kinds=kinds.repeat(2, 0),
        kind_chances=chances,
        observational_means=_observational_means(data, bases, child, fit),
        residuals=residuals,
        noise_scale=noise_scale.repeat(2),
        added_noise=added.repeat(2, 0),
        drift=drift,
        outliers=tuple(outliers.tolist()),
        uncensored=_uncensored(data, bases, child, fit),
    )


def _sum_rows(data: Data, bases: Bases, child: int, fit: Tuned, shifted: NDArray) -> _Rows:
    """Sum the rows into a Gram matrix, except for the experiments that could expose a hidden cause."""
    layout, usable, response = fit.layout, data.usable(child), fit.response
    was_set = data.was_set.T[layout.parents[:, None], fit.rows] & shifted[:, None]
    tested, apart = np.flatnonzero(was_set.any(1)), was_set.any(0)
    exact = data.sides[:, child] == 0  # A censored row adds little to the misfit, and so is not counted.
    if fit.spectrum:  # The kinds of link are judged with the drift taken out.
        response = response - _smooth(fit.spectrum, fit.residuals)
    if fit.spectrum or len(fit.rows) == len(usable):
        table = ridge.weighted(fit.design, response, fit.precision * ~apart)
        gram, count = table @ table.T, fit.weight @ (~apart & exact[fit.rows])
    else:
        others = usable[~data.was_set[:, layout.parents[tested]][usable].any(1)]
        gram, count = _long_gram(data, bases, child, fit, others), data.weight[others] @ exact[others]
    shift_sds = (layout.terms == tested[:, None, None]) * layout.shift_sds
    experiments = Experiments(
        fit.design[:, apart],
        response[apart],
        1 / fit.precision[apart],
        was_set[tested][:, apart],
        layout.curves[tested],
        shift_sds,
    )
    return _Rows(gram, count, tested, apart, experiments)


def _long_gram(data: Data, bases: Bases, child: int, fit: Tuned, rows: NDArray) -> NDArray:
    """Accumulate, chunk by chunk, the Gram matrix of a log that has more rows than the tuning used."""
    gram = np.zeros((len(fit.layout.tables) + 1,) * 2)
    for chunk in chunks(rows, len(gram)):
        design = design_matrix(data, bases, fit.layout, chunk)
        predictor = fit.tuning.mean @ design[fit.usual]
        cells = cells_of(data, child, chunk)
        response, precision, _ = linearise(bases[child].link, cells, predictor, fit.tuning)
        table = ridge.weighted(design, response, data.weight[chunk] * precision)
        gram += table @ table.T
    return gram


def _draw_kinds(
    data: Data, fit: Tuned, rows: _Rows, families: Families, sweeps: int, generator: np.random.Generator
) -> tuple[NDArray, NDArray, NDArray]:
    """Return each link's kind `[graphs, parents]`, its posterior, and `Mechanism.added_noise`."""
    prior = families.kinds[:, fit.layout.parents]
    priors, tested, (graphs, parents, _) = data.priors.confounding, rows.tested, prior.shape
    chances, factors, sizes = prior.copy(), np.ones(graphs), np.zeros((graphs, parents))
    kinds = pick(np.log(prior + 1e-300), stratified(generator, graphs, parents))
    if len(tested):
        kept = subsample(np.arange(rows.apart.sum()), _JUDGING_ROWS)
        few = rows.experiments.in_rows(kept)
        found: dict[int, Forecast] = {}
        for members in _alike(fit.prior_sds):
            used = np.flatnonzero(fit.prior_sds[members[0]])
            own = few._replace(design=few.design[used], curves=few.curves[:, used])
            sds = fit.prior_sds[members[0], used]
            forecast = confounding.forecast_experiments(_part(rows.gram, used), rows.counted, sds, own)
            found |= dict.fromkeys(members, forecast)
        forecasts = Forecast(*map(np.array, zip(*(found[graph] for graph in range(graphs)), strict=True)))
        shifts = few._replace(
            design=few.design[fit.layout.shifts], shift_sds=few.shift_sds[..., fit.layout.shifts]
        )
        uniforms = stratified(generator, graphs, sweeps, len(tested) + 1).swapaxes(0, 1)
        variables = fit.layout.parents[tested]
        member = families.regressors[:, variables]
        related = families.adjacent[:, variables[:, None], variables] & member[:, None] & member[..., None]
        kinds[:, tested], chances[:, tested], factors = confounding.draw_kinds(
            forecasts, shifts, prior[:, tested], related, uniforms, priors
        )
        sizes[:, tested] = forecasts.sizes
    added = np.take_along_axis(confounding.added_noise(sizes, priors), kinds[..., None], 2)[..., 0]
    return kinds, chances, np.column_stack([added, (factors - 1) * fit.tuning.noise])


def _draw_weights(
    fit: Tuned, rows: _Rows, kinds: NDArray, added: NDArray, generator: np.random.Generator
) -> tuple[NDArray, NDArray]:
    """Draw the weights `[2 * graphs, columns]`, and return them with each graph's `Mechanism.noise_scale`."""
    layout, experiments, columns = fit.layout, rows.experiments, np.arange(len(fit.design))
    shift_sds = layout.shift_sds[np.pad(kinds, ((0, 0), (0, 1)))[:, layout.terms * layout.shifts], columns]
    sds, shocks = fit.prior_sds + shift_sds, generator.standard_normal(shift_sds.shape)
    variances = experiments.variance * (1 + added[:, -1:] / fit.tuning.noise)
    variances = variances + added[:, rows.tested] @ experiments.was_set
    # A column that is 0 in every row keeps its prior.
    informed = sds * (experiments.design.any(1) | (rows.gram.diagonal()[:-1] > 0) | (columns == 0))
    means, deviations, misfits = np.zeros(sds.shape), sds * shocks, np.empty(len(sds))
    for members in _alike(np.hstack([informed, variances, kinds[:, rows.tested]])):
        used, own = np.flatnonzero(informed[members[0]]), kinds[members[0], rows.tested]
        if fit.spectrum:
            design = np.vstack([_gated(fit, rows, own)[used], fit.response])
            table, gram = fit.spectrum.whiten(design * np.sqrt(fit.precision)), np.zeros(())
        else:
            few = experiments._replace(design=experiments.design[used], curves=experiments.curves[:, used])
            table = confounding.experiment_table(few, own, variances[members[0]])
            gram = _part(rows.gram, used)
        cells = np.ix_(np.array(members), used)
        mean, spread, misfit = gaussian_posterior(gram + table @ table.T, sds[cells][0], shocks[cells].T)
        means[cells], deviations[cells], misfits[members] = mean, spread.T, misfit
    # The noise was tuned for the usual regressors together, whose misfit is at most about the number of rows.
    usual = min(np.median(misfits), rows.counted + fit.weight @ rows.apart)
    noise_scale = np.sqrt((misfits + 3) / (usual + 3))
    deviations *= np.where(informed, noise_scale[:, None], 1)
    return np.stack([means + deviations, means - deviations], 1).reshape(-1, len(columns)), noise_scale


def _alike(rows: Iterable[NDArray]) -> Iterable[list[int]]:
    """Group the indices of equal rows."""
    groups = defaultdict(list)
    for at, row in enumerate(rows):
        groups[row.tobytes()].append(at)
    return groups.values()


def _part(gram: NDArray, columns: NDArray) -> NDArray:
    """Return the Gram matrix of some columns and the response."""
    kept = np.append(columns, -1)
    return gram.take(kept, 0).take(kept, 1)


def _gated(fit: Tuned, rows: _Rows, kinds: NDArray) -> NDArray:
    """Return the design matrix without the curves of spurious parents in the rows that set them."""
    design = fit.design.copy()
    design[:, rows.apart] = confounding.experiment_table(rows.experiments, kinds, np.ones(1))[:-1]
    return design


def _centre_noise(fit: Tuned, rows: _Rows, weights: NDArray, is_bounded: bool) -> NDArray:
    """Return `Mechanism.residuals`, and add their mean to the intercepts in `weights`.

    A Student-t fit finds the mode of skewed noise and not its mean, which forecasts need.
    """
    residuals = fit.residuals[~rows.apart]
    if is_bounded or len(residuals) < _RESIDUAL_ROWS:
        return np.sqrt(fit.tuning.noise) * np.array([-1.0, 1.0])
    weights[:, 0] += residuals.mean()
    return np.sort(residuals - residuals.mean())


def _draw_drift(
    data: Data,
    fit: Tuned,
    spectrum: Spectrum,
    rows: _Rows,
    kinds: NDArray,
    weights: NDArray,
    generator: np.random.Generator,
) -> tuple[NDArray, NDArray]:
    """Return `Mechanism.drift` and the residuals, adding each draw's mean residual to its intercept."""
    residuals = np.empty((len(weights), len(fit.rows)))
    for members in _alike(kinds[:, rows.tested] == SPURIOUS):
        residuals[members] = fit.response - weights[members] @ _gated(
            fit, rows, kinds[members[0], rows.tested]
        )
    means = residuals.mean(1)
    weights[:, 0] += means
    kriging = krige(spectrum, len(fit.rows), fit.tuning.noise, data.priors.mechanism.drift_trend_variance)
    shocks = (generator.standard_normal((len(weights) // 2, 1)) * (1, -1)).ravel()
    ahead = (residuals - means[:, None]) @ kriging.weights + np.sqrt(kriging.level_variance) * shocks
    return ahead, np.sqrt(kriging.run_variance) * _GAUSSIAN


class _Kriging(NamedTuple):
    """The best linear predictor of serial noise at the next run."""

    weights: NDArray  # [rows] on the residuals, summing to 1
    level_variance: float  # of the error in the level that they give
    run_variance: float  # of the innovation in the next run


def krige(spectrum: Spectrum, rows: int, innovation: float, trend_variance: float) -> _Kriging:
    """Predict serial noise at the next run by universal kriging, with an unknown mean and a random trend.

    `innovation` is the variance of the whitened noise. With Q the precision of all the runs and the next, n,
    that run has the mean -Q_nj r_j / Q_nn and the variance 1 / Q_nn.
    """
    density = spectrum.density(rows + 1)
    white = innovation / np.exp(np.log(density).mean())
    trend, last = np.linspace(-0.5, 0.5, rows + 1), 1.0 * (np.arange(rows + 1) == rows)
    precisions = np.where(np.arange(rows + 1), 1 / density, 0)
    by_trend, by_last = idct(cosines(np.array([trend, last])) * precisions, norm="ortho")
    by_last -= by_trend * by_trend[-1] / (trend @ by_trend + white / trend_variance)
    fresh = white * (1 + np.exp(np.log(density - 1 + 1e-300).mean()))
    return _Kriging(-by_last[:-1] / by_last[-1], max(white / by_last[-1] - fresh, 0), fresh)


def _smooth(spectrum: Spectrum, residuals: NDArray) -> NDArray:
    """Estimate the part of `residuals` that is not white noise, with the Wiener filter."""
    return idct(cosines(residuals) * (1 - 1 / spectrum.density(len(residuals))), norm="ortho")


def _uncensored(data: Data, bases: Bases, child: int, fit: Tuned) -> NDArray | None:
    """Return `Mechanism.uncensored`."""
    if not len(rows := np.flatnonzero(data.sides[:, child])):
        return None
    designs = (design_matrix(data, bases, fit.layout, chunk) for chunk in chunks(rows, len(fit.design)))
    predictor = np.concatenate([fit.tuning.mean @ design[fit.usual] for design in designs])
    values = expected_values(bases[child].link, cells_of(data, child, rows), predictor, fit.tuning.noise)
    return values.clip(*data.limits(child))


def _observational_means(data: Data, bases: Bases, child: int, fit: Tuned) -> NDArray:
    """Return the features' observational means. Only those of products matter, since curves are centred."""
    design = fit.design
    if len(fit.layout.partners):
        rows = subsample(data.observational[child], data.priors.mechanism.tuning_rows)
        design = design_matrix(data, bases, fit.layout, rows)
    return design.sum(1) / max(design.shape[1], 1)
