"""Empirical Bayes tuning of a mechanism's prior variances and noise, which is Student-t, bounded or serial.

Each noise model reduces the fit to one weighted least squares problem, which all the drawn graphs then share.
So do stated errors and censored values; see `inexact`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.belief.data import Data
from core.belief.graph.serial import Spectrum, fit_spectra, in_time
from core.belief.mechanism import ridge
from core.belief.mechanism.basis import Bases
from core.belief.mechanism.design import Layout, design_matrix
from core.belief.mechanism.inexact import Cells, cells_of, equivalent_rows, stated_variances
from core.belief.mechanism.link import LEAST_VARIANCE, LinkFunction
from core.priors import MechanismPriors

_SCORING_ROUNDS = 12
_INEXACT_ROUNDS = 20
_LONGEST_STEP = 3.0  # in the argument of the link
_MOST_OUTLIERS = 5
_OUTLIER_ROWS = 20  # the fewest rows in which outliers are sought


class Tuned(NamedTuple):
    """A mechanism's rows and features, with the prior variances and the noise that maximise the evidence."""

    layout: Layout
    rows: NDArray
    weight: NDArray  # [rows]
    design: NDArray  # [columns, rows]
    response: NDArray  # [rows] see `_Linearised`
    precision: NDArray  # [rows] of the noise, times the row's weight
    residuals: NDArray  # [rows]
    usual: NDArray  # the columns that most graphs use, which `tuning` is for
    tuning: ridge.Tuning
    spectrum: Spectrum | None  # of serial noise
    prior_sds: NDArray  # [graphs, columns] 0 for the columns that a graph does not use, and for the shifts


class _TuningProblem(NamedTuple):
    """The regression that is tuned: the features that most graphs use, and their prior (see `ridge.tune`)."""

    design: NDArray  # [features, rows]
    cells: Cells
    weight: NDArray  # [rows]
    parts: NDArray
    prior: NDArray


class _Linearised(NamedTuple):
    """One step of iteratively reweighted least squares."""

    response: NDArray  # [rows] on the scale of the link
    precision: NDArray  # [rows] of its noise
    residuals: NDArray  # [rows] Pearson residuals, whose variance is constant


def tune_mechanism(
    data: Data, bases: Bases, child: int, layout: Layout, thorough: bool, spectrum: Spectrum | None
) -> Tuned:
    """Build the design matrix of `child`, and tune it under the noise model that suits the variable."""
    priors, link, rounds = data.priors.mechanism, bases[child].link, 4 if thorough else 2
    rows, weight = _latest(data, child) if spectrum else data.thin(data.usable(child), priors.tuning_rows)
    design, cells = design_matrix(data, bases, layout, rows), cells_of(data, child, rows)
    # Shifts take part, so that a surprise in the experiments does not pass for a rough curve.
    is_usual = layout.used.sum(0) > priors.usual_share * len(layout.used)
    usual = np.flatnonzero(np.where(layout.shifts, design.any(1), is_usual))
    problem = _TuningProblem(design[usual], cells, weight, layout.parts[:, usual], layout.prior)
    if link.knee:
        tuning = _tune_bounded(problem, link, data.supports[child].kind == "binary", priors)
        fitted = linearise(link, cells, tuning.mean @ problem.design, tuning)
    elif spectrum:
        tuning, spectrum, fitted = _tune_serial(problem, link, spectrum, rounds, priors)
    elif not cells.exact:
        tuning, fitted = _tune_inexact(problem, link, priors)
    else:
        tuning = ridge.tune(
            problem.design, link(cells.values), weight, problem.parts, problem.prior, rounds, priors
        )
        fitted = linearise(link, cells, tuning.mean @ problem.design, tuning)
        # A surprising experiment may be the truth, so `confounding` judges it.
        fitted.precision[data.was_set[rows][:, layout.parents].any(1)] = 1 / tuning.noise
    return Tuned(
        layout=layout,
        rows=rows,
        weight=weight,
        design=design,
        response=fitted.response,
        precision=weight * fitted.precision,
        residuals=fitted.residuals,
        usual=usual,
        tuning=tuning,
        spectrum=spectrum,
        prior_sds=(layout.used & ~layout.shifts) * np.sqrt(tuning.scales @ layout.parts),
    )


def _latest(data: Data, child: int) -> tuple[NDArray, NDArray]:
    """Return the most recent runs in time order, and their weights. Serial noise forbids subsampling."""
    most = data.priors.data.effective_rows
    rows = in_time(data, data.usable(child))[-2 * most :]
    return rows, np.full(len(rows), min(1, most / len(rows)))


def linearise(link: LinkFunction, cells: Cells, predictor: NDArray, tuning: ridge.Tuning) -> _Linearised:
    """Return the working response and weights of iteratively reweighted least squares at `predictor`."""
    values = cells.values
    if not cells.exact:
        own = tuning.noise - tuning.stated
        response, added = equivalent_rows(link, cells, predictor, 0.0, own)
        return _uneven(response, own + added, predictor, tuning.noise)
    if not link.knee:
        residuals = (response := link(values)) - predictor
        robust = ridge.robust_weights(residuals, tuning.noise, tuning.freedom)
        return _Linearised(response, robust / tuning.noise, residuals)
    mean, slope = link.mean(predictor), link.slope(predictor)
    variance = link.variance(mean)
    response = predictor + (values - mean) / slope
    return _Linearised(response, slope**2 / (variance * tuning.noise), (values - mean) / np.sqrt(variance))


def _uneven(response: NDArray, variances: NDArray, predictor: NDArray, usual: float) -> _Linearised:
    """Weigh Gaussian rows by their own `variances`, and scale their residuals to the `usual` one."""
    return _Linearised(response, 1 / variances, (response - predictor) * np.sqrt(usual / variances))


def _tune_inexact(
    problem: _TuningProblem, link: LinkFunction, priors: MechanismPriors
) -> tuple[ridge.Tuning, _Linearised]:
    """Maximise the evidence of Gaussian rows with errors of their own, while refining the censored ones.

    The noise that is returned is that of a run with the median stated error.
    """
    design, cells, weight, parts, prior = problem
    censored, scales, noise, response = cells.sides != 0, prior, 0.3, link(cells.values)
    added = stated_variances(link, cells, response)
    for _ in range(_INEXACT_ROUNDS):
        precision = 1 / (noise + added)
        variance = ridge.predictor_variances(design, weight * precision, scales @ parts)
        mean, scales, _ = ridge.update(design, response, weight * precision, parts, scales, prior, priors)
        predictor, leverage = mean @ design, np.minimum(np.minimum(weight, 1) * precision * variance, 0.99)
        share = noise * precision  # A row tells of the noise as far as that makes up its variance.
        misfit = (weight * share**2) @ (response - predictor) ** 2
        noise = (misfit + priors.noise_variance) / ((weight * share) @ (1 - leverage) + 1)

        left_out = predictor - censored * leverage / (1 - leverage) * (response - predictor)
        fresh, added = equivalent_rows(link, cells, left_out, variance / (1 - leverage), noise)
        # Censored rows all move at once, and would overshoot together if they took whole steps.
        before, after = precision * censored, 1 / (noise + added)
        response = (before * response + after * fresh) / (before + after)
        added = np.where(censored, np.maximum(2 / (before + after) - noise, 0), added)
    stated = float(np.median(stated_variances(link, cells, predictor)))
    tuning = ridge.Tuning(scales, noise + stated, np.inf, mean, stated)
    return tuning, _uneven(response, noise + added, predictor, tuning.noise)


def _tune_bounded(
    problem: _TuningProblem, link: LinkFunction, is_binary: bool, priors: MechanismPriors
) -> ridge.Tuning:
    """Fit by Fisher scoring of the quasi-likelihood (Wedderburn 1974), which gives a Laplace approximation.

    The dispersion is Pearson's estimate, except that the mean of a binary variable fixes its variance.
    """
    design, cells, weight, parts, prior = problem
    (low, high), usual = link.ends, float(link.mean(np.zeros(())))
    noise = (usual - low) * (high - usual) if is_binary else 0.5
    tuning = ridge.Tuning(prior, noise, np.inf, np.zeros(len(design)))
    for _ in range(_SCORING_ROUNDS):
        response, precision, residuals = linearise(link, cells, tuning.mean @ design, tuning)
        mean, scales, determined = ridge.update(
            design, response, weight * precision, parts, tuning.scales, prior, priors
        )
        step = mean - tuning.mean
        reach = 1 if link.cut_off else link.spread  # A link that is straight inside is safe to follow.
        step /= max(reach * np.abs(step @ design).max(initial=0) / _LONGEST_STEP, 1)
        if not is_binary:
            # A row that is expected to rest on a bound shows no noise, however much there is.
            rows = weight @ (link.variance(link.mean(tuning.mean @ design)) > LEAST_VARIANCE)
            noise = (weight @ residuals**2 + priors.noise_variance) / (max(rows - determined, 0) + 1)
        tuning = ridge.Tuning(scales, noise, np.inf, tuning.mean + step)
    return tuning


def _tune_serial(
    problem: _TuningProblem, link: LinkFunction, spectrum: Spectrum, rounds: int, priors: MechanismPriors
) -> tuple[ridge.Tuning, Spectrum, _Linearised]:
    """Fit by feasible generalised least squares: estimate the spectrum again from a first fit's residuals.

    Whitening needs even noise. So rows that are not exact are first fitted as if they were independent, and
    each one's residual is scaled to the noise of a usual run.
    """
    design, cells, weight, parts, prior = problem
    response, weight = link(cells.values), np.full(len(weight), weight.mean())
    if not cells.exact:
        first, fitted = _tune_inexact(problem, link, priors)
        response = first.mean @ design + fitted.residuals

    def tune(spectrum: Spectrum) -> ridge.Tuning:
        whitened = spectrum.whiten(design), spectrum.whiten(response)
        return ridge.tune(*whitened, weight, parts, prior, rounds, priors)

    (spectrum,), _, _ = fit_spectra((response - tune(spectrum).mean @ design)[None])
    tuning = tune(spectrum)
    precision = np.full(len(response), 1 / tuning.noise)
    return tuning, spectrum, _Linearised(response, precision, response - tuning.mean @ design)


def outlying(residuals: NDArray, priors: MechanismPriors) -> NDArray:
    """Return the indices of outliers: a few residuals that are large and, unlike a heavy tail, set apart."""
    if len(residuals) < _OUTLIER_ROWS:
        return np.zeros(0, int)
    sizes = np.abs(residuals - np.sort(residuals)[len(residuals) // 2])
    order = np.argsort(-sizes)
    largest = sizes[order[: min(_MOST_OUTLIERS, len(sizes) // 10) + 1]]
    # Residuals of a few hundredths of the variable's spread may be all the error of its curves.
    sd = max(sizes[order[len(order) // 2]] / 0.6745, 0.03)
    (gaps,) = np.nonzero(
        largest[:-1] > np.maximum(priors.outlier_distance * sd, priors.outlier_gap * largest[1:])
    )
    return order[: gaps[-1] + 1 if len(gaps) else 0]
