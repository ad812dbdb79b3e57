"""Serial noise, which carries over from one run to the next: drift, random walks and autocorrelation.

Such noise is nearly independent between the coefficients of a discrete cosine transform, with variances

    S(w) = 1 + peak / (1 + (2 length sin(w / 2))^2)^order,

and exactly so for a random walk plus white noise. Dividing by their roots is generalised least squares under
the likelihood of Whittle (1953), with cosines in place of the Fourier basis. Runs count as evenly spaced.

`find_suspects` screens for the variables whose noise may be serial, and the family scores then decide.
"""

from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from numpy.typing import NDArray
from scipy.fft import dct
from scipy.special import logit

from core.arrays import log_sum_exp
from core.belief.data import Data
from core.belief.graph.knowledge import Knowledge

# The grid of spectra: these peaks, and so many lengths from one run to the whole log.
_PEAKS = (3.0, 10.0, 30.0, 100.0, 1e3, 1e4, 1e6, 1e9)
_LENGTHS = 5
_FEW_VARIABLES = 10  # with more, the threshold of suspicion is corrected for multiple testing
_MOST_TERMS = 16  # the highest degree of the polynomial that removes the effect of sorting
_IMMATERIAL = 0.01  # a variable with less of its variance left after that removal is not tested
_SURE = 0.999  # the probability of serial noise from which sorted rows are taken to be in time order
_SELDOM = 0.22  # a swept column goes one way in at most this share of its steps; a random one in half
_ALIKE = 0.3  # the least lag-one autocorrelation of a sorted or swept column
_ROWS_PER_BLOCK = 3  # with fewer rows for each swept setting, time cannot be told from the settings


class Spectrum(NamedTuple):
    """The spectrum of white noise plus an autoregression of `order` with a memory of `length` runs."""

    peak: float
    length: float
    order: int

    def density(self, rows: int) -> NDArray:
        """Return the variance of each cosine coefficient, relative to the white noise."""
        steps = 2 * np.sin(np.pi * np.arange(rows) / (2 * rows))
        return 1 + self.peak / (1 + (self.length * steps) ** 2) ** self.order

    def gains(self, rows: int) -> NDArray:
        """Return the factors that whiten the coefficients. Their product is 1, so there is no Jacobian."""
        logs = np.log(self.density(rows))
        return np.exp((logs.mean() - logs) / 2)

    def whiten(self, table: NDArray) -> NDArray:
        """Return the whitened cosine coefficients of `table` `[..., rows]`, whose rows are in time order."""
        return cosines(table) * self.gains(table.shape[-1])


class Suspect(NamedTuple):
    """A variable whose noise may be serial. The scores of its families decide."""

    alone: Spectrum  # fitted to the variable itself
    unexplained: Spectrum  # fitted to its residuals from a regression on the other variables
    log_odds: float  # the prior against white noise, less a penalty for picking the best spectrum of the grid


def cosines(table: NDArray) -> NDArray:
    """Apply the orthonormal discrete cosine transform along the last axis."""
    return dct(table, norm="ortho")


def in_time(data: Data, rows: NDArray) -> NDArray:
    """Sort the rows by time, if that is known."""
    return rows if data.time is None else rows[np.argsort(data.time[rows], kind="stable")]


def fit_spectra(series: NDArray) -> tuple[list[Spectrum], NDArray, NDArray]:
    """Return the maximum-likelihood spectrum on the grid for each of `series` `[count, rows]`.

    The other results are log Bayes factors against white noise: that spectrum's, and the whole grid's.
    """
    rows = series.shape[1]
    spectra, precisions = _grid(rows)
    power = cosines(series)[:, 1:] ** 2 + 1e-12
    power /= power.sum(1, keepdims=True)
    factors = (1 - rows) / 2 * np.log(power.astype(np.float32) @ precisions.T, dtype=float)
    best = [spectra[at] for at in factors.argmax(1).tolist()]
    return best, factors.max(1), log_sum_exp(factors, 1) - np.log(len(spectra))


@lru_cache(4)
def _grid(rows: int) -> tuple[list[Spectrum], NDArray]:
    """Return the grid of spectra, and their precisions `[spectra, rows - 1]` for all but the constant."""
    lengths = np.geomspace(1, rows, _LENGTHS)
    spectra = [Spectrum(*values) for values in product(_PEAKS, lengths.tolist(), (1, 2))]
    each = Spectrum(*np.array(spectra).T[..., None])
    logs = np.log(each.density(rows)[:, 1:])
    return spectra, np.exp(logs.mean(1, keepdims=True) - logs).astype(np.float32)


def find_suspects(data: Data, knowledge: Knowledge) -> dict[int, Suspect]:
    """Find the variables that look serial, either by themselves or given the other variables.

    Experiments are left out if there are enough observations, since an optimiser repeats its settings and
    hence the model's errors. Rows that were sorted, or laid out as a sweep, also resemble their neighbours.
    So unless the order is declared, whatever depends on a sorted or swept column is removed first.
    """
    priors, rows = data.priors.graph, np.flatnonzero(~data.was_set.any(1))
    if len(rows) < max(priors.serial_rows, knowledge.timed * len(data.z) / 2):
        rows = np.arange(len(data.z))
    if data.time is None or len(rows) < priors.serial_rows:
        return {}
    rows = in_time(data, rows)
    z, usable = data.z[rows].T, (data.measured[rows] & ~data.was_set[rows]).T
    tested, numeric = knowledge.allowed.any(0) & (usable.sum(1) >= priors.serial_rows), data.levels == 0
    prior = logit(priors.declared_serial_probability if knowledge.timed else priors.serial_probability)
    is_asked = knowledge.timed and len(rows) == len(data.z)

    def look(blocked: NDArray, ranked: NDArray) -> dict[int, tuple[float, Suspect]]:
        series = _apart_from(z, blocked, ranked)
        among = tested & ~blocked & ~ranked & (series.var(1) > _IMMATERIAL * z.var(1))
        return _first_look(np.stack([series, _unexplained(series, numeric)], 1), usable, among, prior)

    def needs(probability: float) -> float:
        """Return the log Bayes factor that gives this posterior probability."""
        return (logit(probability) - logit(priors.serial_probability)) / data.weight[rows].mean()

    blocked, ranked = _arranged(z, knowledge, numeric) & (not knowledge.timed)
    if blocked.any() and _ROWS_PER_BLOCK * (_blocks(z[blocked]).max() + 1) > len(rows):
        return {}
    looks = look(blocked, ranked)
    if (blocked | ranked).any() and any(factor > needs(_SURE) for factor, _ in looks.values()):
        # The order is that of time after all, and the arranged numbers move with it.
        looks = look(blocked & ~numeric, np.zeros_like(ranked))
    # Among many variables, a few look serial by chance.
    least = needs(priors.serial_suspicion) + np.log(max(tested.sum() / _FEW_VARIABLES, 1))
    return {
        at: suspect
        for at, (factor, suspect) in looks.items()
        if factor > least or (is_asked and at == knowledge.target)
    }


def _first_look(
    both: NDArray, usable: NDArray, among: NDArray, prior: float
) -> dict[int, tuple[float, Suspect]]:
    """Return a `Suspect` for each variable in `among`, with the larger of its two log Bayes factors.

    `both` `[variables, 2, rows]` holds each variable and its residuals.
    """
    complete, looks = usable.all(1), {}
    for group in (np.flatnonzero(among & complete), *np.flatnonzero(among & ~complete)[:, None]):
        if len(group):
            spectra, best, overall = fit_spectra(
                both[group][..., usable[group[0]]].reshape(2 * len(group), -1)
            )
            factors, occam = (values.reshape(-1, 2).max(1).tolist() for values in (overall, overall - best))
            for at, variable in enumerate(group.tolist()):
                looks[variable] = (
                    factors[at],
                    Suspect(spectra[2 * at], spectra[2 * at + 1], prior + occam[at]),
                )
    return looks


def _arranged(z: NDArray, knowledge: Knowledge, numeric: NDArray) -> NDArray:
    """Find the columns that the rows seem to be arranged by, and return two masks `[2, variables]`.

    The first marks knobs, context and labels that are swept: they seldom step in one of the two directions.
    The second marks other numeric columns that are sorted.
    """
    steps, chosen = np.diff(z), ~numeric
    chosen[[*knowledge.knobs, *knowledge.context]] = True
    fewer = np.minimum((steps > 0).mean(1), (steps < 0).mean(1))
    arranged = (fewer <= _SELDOM * chosen) & (np.square(steps).mean(1) < 2 * (1 - _ALIKE) * z.var(1))
    arranged[knowledge.target] = False
    return np.array([arranged & chosen, arranged & ~chosen])


def _blocks(columns: NDArray) -> NDArray:
    """Number the distinct combinations of values, and return each row's number."""
    return np.unique(columns, axis=1, return_inverse=True)[1].ravel()


def _apart_from(z: NDArray, blocked: NDArray, ranked: NDArray) -> NDArray:
    """Remove from `z` any function of the `blocked` variables, and any smooth function of a `ranked` one."""
    series = z
    if ranked.any():
        position = np.linspace(-1, 1, z.shape[1])
        series = np.vstack([z, chebvander(position, min(3 + z.shape[1] // 12, _MOST_TERMS)).T])
    if blocked.any():
        blocks = _blocks(z[blocked])
        means = np.array([np.bincount(blocks, row) for row in series]) / np.bincount(blocks)
        series = series - means[:, blocks]
    if not ranked.any():
        return series
    series, design = series[: len(z)], np.vstack([series[len(z) :], series[: len(z)][ranked]])
    return (
        series - np.linalg.solve(design @ design.T + 1e-3 * np.eye(len(design)), design @ series.T).T @ design
    )


def _unexplained(z: NDArray, numeric: NDArray) -> NDArray:
    """Return each numeric variable's residuals from a ridge regression on the others, up to a scale."""
    centred = z - z.mean(1, keepdims=True)
    numbers = centred[numeric]
    ridge = 0.1 + len(numbers) ** 2 / z.shape[1]
    centred[numeric] = np.linalg.solve(numbers @ numbers.T + ridge * np.eye(len(numbers)), numbers) * len(z.T)
    return centred
