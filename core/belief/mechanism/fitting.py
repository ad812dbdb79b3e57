"""Drawing one variable's mechanism from its posterior, in each of the drawn graphs.

A mechanism is a curve for each parent plus products of pairs (see `design`). When a parent is set, its curve
may shift and tilt. If a hidden cause lay behind its apparent effect, the effect vanishes from the rows that
set it, so experiments can overrule the observations.

1. Tune the prior variances and the noise once, on the features that most graphs use (see `noise`).
2. Sum the rows into one Gram matrix, of which every graph's regression uses a submatrix.
3. For each graph, draw which effects are confounded, and then the weights.
4. Describe the noise that is left, and forecast any drift.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.fft import idct
from scipy.special import expit, logit, ndtri

from core.arrays import chunks, stratified, subsample
from core.belief.data import Data
from core.belief.graph.serial import Spectrum, cosines
from core.belief.mechanism import ridge
from core.belief.mechanism.basis import Bases
from core.belief.mechanism.design import Layout, design_matrix, layout_of
from core.belief.mechanism.noise import Tuned, linearise, outlying, tune_mechanism
from core.priors import MechanismPriors

_RESIDUAL_ROWS = 20  # with fewer rows, the residuals are not used as the distribution of the noise
_GAUSSIAN = ndtri((np.arange(64) + 0.5) / 64)


class Drift(NamedTuple):
    """The level of serial noise, on the scale of the link and relative to its mean over the log."""

    ahead: NDArray  # [draws] its level at the next run
    past: NDArray  # [rows of the data] its posterior mean at each past run


class Mechanism(NamedTuple):
    """Posterior draws of a mechanism: an antithetic pair for each graph, centred on the posterior mean."""

    layout: Layout
    weights: NDArray  # [draws, columns]
    real: NDArray  # [draws, parents] false where a hidden cause lies behind the parent's effect
    observational_means: NDArray  # [columns] of the features
    residuals: NDArray  # sorted, with mean 0
    noise_scale: NDArray  # [draws] the factor on the residuals; fewer parents leave more noise
    confounding: NDArray  # [parents] the log Bayes factor for a hidden cause over a real effect
    drift: Drift | None = None
    outliers: tuple[int, ...] = ()  # rows


@dataclass(frozen=True, eq=False)
class _Statistics:
    """The sufficient statistics of a mechanism's regressions, with a cache of their solutions.

    Rows that set a parent are kept out of the Gram matrix, because their features depend on whether that
    parent's effect is confounded.
    """

    layout: Layout
    gram: NDArray  # of the other rows, see `ridge.solve`
    apart: NDArray  # [columns + 1, rows], see `ridge.weighted`
    was_set: NDArray  # [parents, rows]
    spectrum: Spectrum | None = None  # of the noise in the rows kept apart, if it is serial
    _grams: dict[tuple[int, ...], NDArray] = field(default_factory=dict)
    _fits: dict[tuple[bytes, tuple[int, ...]], ridge.Solution] = field(default_factory=dict)

    def fit(self, spreads: NDArray, confounded: tuple[int, ...]) -> ridge.Solution:
        """Solve with the prior standard deviations `spreads`, and with the `confounded` parents."""
        if confounded not in self._grams:
            apart = self.apart.copy()
            for parent in confounded:
                apart[:-1][self.layout.touched(parent)] *= ~self.was_set[parent]
            apart = self.spectrum.whiten(apart) if self.spectrum else apart
            self._grams[confounded] = self.gram + apart @ apart.T
        if (key := (spreads.tobytes(), confounded)) not in self._fits:
            self._fits[key] = ridge.solve(self._grams[confounded], spreads)
        return self._fits[key]

    def log_bayes_factors(
        self, parent: int, spreads: NDArray, priors: MechanismPriors
    ) -> tuple[float, float]:
        """Return two log Bayes factors for a hidden cause against a real effect: for planning and reporting.

        A shift whose variance was tuned to be large can cancel the whole effect, and so mimic a hidden cause.
        In the second factor such a shift therefore has a small prior probability.
        """
        real, spurious = (self.fit(spreads, which).log_evidence for which in ((), (parent,)))
        shifts = self.layout.shifts & (self.layout.terms == parent)
        if spreads[shifts].max() ** 2 <= 3 * priors.shift_variance:
            return spurious - real, spurious - real
        plain = np.where(shifts, priors.shift_variance**0.5, spreads)
        unshifted, hidden = (self.fit(plain, which).log_evidence for which in ((), (parent,)))
        return spurious - real, hidden - np.logaddexp(
            unshifted, np.log(priors.large_shift_probability) + real
        )


def fit_mechanism(
    data: Data,
    bases: Bases,
    child: int,
    chosen: NDArray,
    forms: NDArray,
    settable: NDArray,
    thorough: bool,
    generator: np.random.Generator,
    spectrum: Spectrum | None = None,
) -> Mechanism:
    """Draw the mechanism of `child` for each parent set in `chosen` `[graphs, variables]`.

    `thorough`, which is used for the outputs, adds products and rounds of tuning. If the noise is serial,
    `spectrum` is a first estimate of it.
    """
    priors = data.priors.mechanism
    layout = layout_of(bases, chosen, forms, settable, thorough, priors)
    fit = tune_mechanism(data, bases, child, layout, thorough, spectrum)
    statistics = _sum_rows(data, bases, child, fit)
    hidden, confounding = _draw_confounding(statistics, fit, priors, generator)
    confounded = hidden & fit.tested & chosen[:, layout.parents]
    weights, noise_scale = _draw_weights(statistics, fit.prior_sds, confounded, generator)

    drift, outliers = None, np.zeros(0, int)
    if fit.spectrum:
        drift, residuals = _draw_drift(data, fit, fit.spectrum, weights, generator)
    else:
        residuals = _centre_noise(fit, weights, bool(bases[child].link.knee))
        if not data.supports[child].discrete:
            outliers = outlying(fit.residuals, priors)
    return Mechanism(
        layout=fit.layout,
        weights=weights,
        real=~hidden.repeat(2, 0),
        observational_means=_observational_means(data, bases, child, fit),
        residuals=residuals,
        noise_scale=noise_scale,
        confounding=confounding,
        drift=drift,
        outliers=tuple(row for row in fit.rows[outliers].tolist() if not data.was_set[row].any()),
    )


def _sum_rows(data: Data, bases: Bases, child: int, fit: Tuned) -> _Statistics:
    """Sum the rows into a Gram matrix, except for the experiments that could expose a hidden cause.

    Under serial noise all the rows are kept apart, since they must be whitened together.
    """
    table, usable = ridge.weighted(fit.design, fit.response, fit.precision), data.usable(child)
    if fit.spectrum:
        return _Statistics(fit.layout, np.zeros((len(table),) * 2), table, fit.was_set, fit.spectrum)
    apart = fit.tested @ fit.was_set
    if len(fit.rows) == len(usable):
        gram = (rest := table * ~apart) @ rest.T
    else:
        others = usable[~data.was_set[:, fit.layout.parents[fit.tested]][usable].any(1)]
        gram = _long_gram(data, bases, child, fit, others)
    return _Statistics(fit.layout, gram, table[:, apart], fit.was_set[:, apart])


def _long_gram(data: Data, bases: Bases, child: int, fit: Tuned, rows: NDArray) -> NDArray:
    """Accumulate, chunk by chunk, the Gram matrix of a log that has more rows than the tuning used."""
    gram = np.zeros((len(fit.layout.tables) + 1,) * 2)
    for chunk in chunks(rows, len(gram)):
        design = design_matrix(data, bases, fit.layout, chunk)
        predictor = fit.tuning.mean @ design[fit.usual]
        response, precision, _ = linearise(bases[child].link, data.z[chunk, child], predictor, fit.tuning)
        table = ridge.weighted(design, response, data.weight[chunk] * precision)
        gram += table @ table.T
    return gram


def _draw_confounding(
    statistics: _Statistics, fit: Tuned, priors: MechanismPriors, generator: np.random.Generator
) -> tuple[NDArray, NDArray]:
    """Draw which effects `[graphs, parents]` are confounded. Also return `Mechanism.confounding`."""
    to_plan, to_report = np.zeros((2, len(fit.tested)))
    for parent in fit.tested.nonzero()[0].tolist():
        with_it = fit.prior_sds[fit.prior_sds[:, (fit.layout.terms == parent).argmax()] > 0][-1]
        to_plan[parent], to_report[parent] = statistics.log_bayes_factors(parent, with_it, priors)
    uniforms = stratified(generator, len(fit.prior_sds) - 1, len(to_plan))
    return fit.layout.shifted & (uniforms < expit(logit(priors.confounded_probability) + to_plan)), to_report


def _draw_weights(
    statistics: _Statistics, prior_sds: NDArray, confounded: NDArray, generator: np.random.Generator
) -> tuple[NDArray, NDArray]:
    """Draw the weights `[2 * graphs, columns]`, and return them with `Mechanism.noise_scale`."""
    alike = defaultdict(list)
    for graph, flags in enumerate(confounded.tolist()):
        alike[prior_sds[graph].tobytes(), tuple(at for at, flag in enumerate(flags) if flag)].append(graph)
    shocks = generator.standard_normal((prior_sds.shape[1], len(confounded)))
    means, deviations = np.zeros((2, *shocks.shape))
    misfits = np.empty(len(confounded))
    for (_, hidden), members in alike.items():
        fit, graphs = statistics.fit(prior_sds[members[0]], hidden), np.array(members)
        cells = fit.features[:, None], graphs
        solved = fit.weights(shocks[cells])
        means[cells], deviations[cells], misfits[graphs] = solved[:, :1], solved[:, 1:], fit.misfit
    noise_scale = np.sqrt((misfits + 3) / (statistics.fit(prior_sds[-1], ()).misfit + 3))
    deviations *= noise_scale
    weights = np.array([means + deviations, means - deviations]).transpose(2, 0, 1)
    return weights.reshape(-1, len(means)), noise_scale.repeat(2)


def _centre_noise(fit: Tuned, weights: NDArray, is_bounded: bool) -> NDArray:
    """Return `Mechanism.residuals`, and add their mean to the intercepts in `weights`.

    A Student-t fit finds the mode of skewed noise and not its mean, which forecasts need.
    """
    if not is_bounded:
        weights[:, 0] += fit.residuals @ fit.weight / max(fit.weight.sum(), 1)
    if is_bounded or len(fit.rows) < _RESIDUAL_ROWS:
        return np.sqrt(fit.tuning.noise) * np.array([-1.0, 1.0])
    return np.sort(fit.residuals - fit.residuals.sum() / len(fit.rows))


def _draw_drift(
    data: Data, fit: Tuned, spectrum: Spectrum, weights: NDArray, generator: np.random.Generator
) -> tuple[Drift, NDArray]:
    """Draw the drift from each draw's residuals, and return it with `Mechanism.residuals`.

    The mean of a draw's residuals is added to its intercept in `weights`.
    """
    residuals = fit.response - weights @ fit.design
    means = residuals.mean(1)
    weights[:, 0] += means
    residuals -= means[:, None]
    kriging = krige(spectrum, len(fit.rows), fit.tuning.noise, data.priors.mechanism.drift_trend_variance)
    shocks = (generator.standard_normal((len(weights) // 2, 1)) * (1, -1)).ravel()
    past = np.zeros(len(data.z))
    past[fit.rows] = _smooth(spectrum, residuals.mean(0))
    ahead = residuals @ kriging.weights + np.sqrt(kriging.level_variance) * shocks
    return Drift(ahead, past), np.sqrt(kriging.run_variance) * _GAUSSIAN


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


def _observational_means(data: Data, bases: Bases, child: int, fit: Tuned) -> NDArray:
    """Return the features' observational means. Only those of products matter, since curves are centred."""
    design = fit.design
    if len(fit.layout.partners):
        rows = subsample(data.observational[child], data.priors.mechanism.tuning_rows)
        design = design_matrix(data, bases, fit.layout, rows)
    return design.sum(1) / max(design.shape[1], 1)
