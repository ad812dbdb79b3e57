"""The chance that one run meets a specification, in each posterior draw.

Chances are held as *scores*, their probits. Far from an end of a specification a score is the distance from
it in standard deviations of one run, so a search still has a slope where a chance would be flat at 0 or 1.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincc, log_ndtr, ndtr, ndtri, ndtri_exp

from core.acquisition.measured import measured_rows
from core.arrays import subsample
from core.belief.context import standardised
from core.belief.posterior import Belief
from core.belief.surrogate import SingleRuns
from core.priors import WindowPriors
from core.problem import Setting
from core.window.records import Specification

_AT_ONCE = 128  # points in one call of the surrogate
_TAIL = 6.0  # Beyond this score, the nearest end of a specification is all that counts.
_NEVER = -40.0  # a score whose chance is 0 in floating point
_RESIDUAL_ROWS = 200  # the most from which the correlation of the outputs' noises is estimated
_KNOTS = tuple(range(-3, 4))  # the cautions between which quantiles are interpolated
_BANDWIDTH = 0.4  # in normal scores, of the ranks from which a quantile is smoothed


class _Fits(NamedTuple):
    """The specified outputs in some rows of the log, `[outputs, rows]`, beside the model's fit of them."""

    z: NDArray
    exact: NDArray  # true where the value was measured, and is not censored
    draws: NDArray  # [outputs, rows, draws] of the expected value
    variances: NDArray  # of one run


@dataclass(frozen=True, eq=False)
class Conformance:
    """A belief and a specification, from which chances follow at any points in each of some contexts."""

    belief: Belief
    outputs: NDArray  # the indices, among the belief's outputs, of those that the specification can rule out
    cuts: NDArray  # [2, outputs] standardised; infinite where no value can pass that end
    possible: bool  # false if some output cannot take any value that is asked of it
    contexts: NDArray  # [contexts, variables] standardised

    @property
    def names(self) -> list[str]:
        return [self.belief.problem.outputs[at] for at in self.outputs]

    @property
    def columns(self) -> NDArray:
        return np.array(self.belief.outputs)[self.outputs]

    @property
    def binary(self) -> NDArray:
        return np.array([self.belief.data.supports[at].kind == "binary" for at in self.columns], bool)

    @property
    def needed(self) -> list[int]:
        """The columns that a window rests on: the target's, and the specified outputs'."""
        return list(dict.fromkeys(self.belief.outputs[at] for at in (0, *self.outputs)))

    def measured_less_than(self, rows: int) -> list[str]:
        """Name those of the `needed` outputs that fewer than `rows` have measured."""
        return [self.belief.names[at] for at in self.needed if len(self.belief.data.usable(at)) < rows]

    def runs(self, points: NDArray, generator: np.random.Generator | None = None) -> SingleRuns:
        """Return the specified outputs' distributions, for all the points in each context in turn."""
        belief, data = self.belief, self.belief.data
        cuts = np.zeros((2, len(belief.outputs)))
        cuts[:, self.outputs] = np.where(np.isinf(self.cuts), 0, self.cuts)
        given, points = self.contexts.repeat(len(points), 0), np.tile(points, (len(self.contexts), 1))
        runs = belief.surrogate.single_runs(points, given, cuts, generator)
        means, scores = runs.means[self.outputs], runs.scores[:, self.outputs]
        for place, column in enumerate(self.columns):
            kind, centre, scale = data.supports[column].kind, data.centre[column], data.scale[column]
            if kind == "binary":
                scores[:, place] = -ndtri((centre + scale * means[place]).clip(1e-12, 1 - 1e-12))
            elif kind == "count":
                ends = centre + scale * cuts[:, self.outputs[place], None, None]
                scores[:, place] = count_scores(ends, centre + scale * means[place], self.dispersions[place])
        scores[np.isinf(self.cuts)] = self.cuts[np.isinf(self.cuts), None, None]
        return SingleRuns(means, runs.variances[self.outputs], scores)

    def success(self, points: NDArray) -> NDArray:
        """Return the chance `[contexts, points]` that a run does not fail.

        Among fine steps a single setting is no part of a range, so its own runs count only through the model.
        """
        failures, space = self.belief.failures, self.belief.space
        if failures is None:
            return np.ones((len(self.contexts), len(points)))
        models = map(failures.given, self.contexts)
        return np.array([(each.modelled if space.fine.any() else each.success)(points) for each in models])

    def scores(self, points: NDArray, generator: np.random.Generator | None = None) -> NDArray:
        """Return the score `[contexts, points, draws]` of a run's not failing and meeting all specifications.

        With a `generator` the draws are joint over the points and the contexts.
        """
        step = max(_AT_ONCE // len(self.contexts), 1)
        if generator is None and len(points) > step:
            return np.hstack([self.scores(points[at : at + step]) for at in range(0, len(points), step)])
        lows, highs = self.runs(points, generator).scores
        success = np.broadcast_to(self.success(points).reshape(-1, 1), lows.shape[1:])
        scores = np.minimum(-lows, highs).min(0, initial=-_NEVER if not len(lows) else np.inf)
        scores = np.minimum(scores, ndtri(success[:, :1]))
        near = np.abs(scores) < _TAIL
        chances = success[near] * within(lows[:, near], highs[:, near], self.correlation)
        scores[near] = ndtri(chances.clip(1e-300, ndtr(_TAIL)))
        scores = scores if self.possible else _NEVER + np.minimum(scores, 0)
        return scores.reshape(len(self.contexts), len(points), -1)

    def chances(self, points: NDArray) -> NDArray:
        """Return the posterior predictive chance `[points]`, in the context where it is lowest."""
        return ndtr(self.scores(points)).mean(2).min(0)

    def shortfalls(self, points: NDArray) -> NDArray:
        """Return how far the expected outputs lie outside their ranges, in their standard deviations."""
        steps = range(0, len(points), _AT_ONCE)
        parts = [self.runs(points[at : at + _AT_ONCE]).means.mean(2) for at in steps]
        means = np.dstack([part.reshape(len(self.outputs), len(self.contexts), -1) for part in parts])
        return np.abs(means - means.clip(*self.cuts[..., None, None])).sum(0).max(0)

    def margin(self, demand: "Demand") -> Callable[[NDArray], NDArray]:
        """Return the function from points to their margins under `demand`."""
        return lambda points: demand.margins(self.scores(points))

    @cached_property
    def _fits(self) -> _Fits:
        belief, data = self.belief, self.belief.data
        rows = subsample(measured_rows(belief), _RESIDUAL_ROWS)
        given = np.where(np.isfinite(self.contexts[0]), data.z[rows], np.nan)
        observed = ~data.was_set[rows][:, belief.knobs.columns].any(1)
        draws, variances = belief.surrogate.runs(belief.knobs.locate(data.z[rows]), given, observed)
        cells = np.ix_(rows, self.columns)
        exact = data.measured[cells] & ~data.was_set[cells] & (data.sides[cells] == 0)
        return _Fits(data.z[cells].T, exact.T, draws[self.outputs], variances[self.outputs])

    @cached_property
    def correlation(self) -> NDArray:
        """The correlation of the outputs' noises, from the rows' residuals, shrunk towards none."""
        if (count := len(self.outputs)) < 2:
            return np.eye(count)
        z, exact, draws, variances = self._fits
        errors = (z - draws.mean(2)) / np.sqrt(variances + 1e-24)
        errors = errors.clip(-3, 3) * exact  # One stray row must not make a correlation.
        scatter = errors @ errors.T + self.belief.data.priors.window.uncorrelated_rows * np.eye(count)
        return scatter / np.sqrt(np.outer(scatter.diagonal(), scatter.diagonal()))

    @cached_property
    def dispersions(self) -> NDArray:
        """For each output that is a count, the ratio of its variance to its mean, shrunk towards 1."""
        data, (z, exact, draws, _) = self.belief.data, self._fits
        centre, scale = data.centre[self.columns], data.scale[self.columns]
        squares = scale**2 * ((z[..., None] - draws) ** 2).mean(2).sum(1, where=exact)
        total = (centre[:, None] + scale[:, None] * z).sum(1, where=exact)
        rows, weight = exact.sum(1), data.priors.window.poisson_rows
        return (rows * squares / np.maximum(total, 1) + weight) / (rows + weight)


def conformance_of(
    belief: Belief, specification: Specification, contexts: Sequence[Setting] = ()
) -> Conformance:
    """Standardise the specification. Without `contexts` it is for the belief's own."""
    data, outputs, cuts, possible = belief.data, [], [], True
    for name, (low, high) in specification.ranges(belief.problem).items():
        column = belief.names.index(name)
        support = data.supports[column]
        if support.discrete:
            low, high = np.ceil(low), np.floor(high)
        possible &= bool(max(low, support.low) <= min(high, support.high))
        step = 0.5 * support.discrete
        ends = np.array([low - step, high + step])
        ends = np.where([low <= support.low, high >= support.high], [-np.inf, np.inf], ends)
        if np.isfinite(ends).any():
            outputs.append(belief.problem.outputs.index(name))
            z = (ends - data.centre[column]) / data.scale[column]
            cuts.append(np.where(np.isinf(ends), ends, z.clip(-1e9, 1e9)))
    given = [standardised({**belief.context, **each}, belief.history, data) for each in contexts or [{}]]
    return Conformance(belief, np.array(outputs, int), np.reshape(cuts, (-1, 2)).T, possible, np.array(given))


def chances_at(
    belief: Belief,
    specification: Specification,
    settings: Sequence[Setting],
    contexts: Sequence[Setting] = (),
) -> list[float]:
    """Return the predictive chance at each setting, or NaN until every output has been measured."""
    conformance = conformance_of(belief, specification, contexts)
    if conformance.measured_less_than(1) or not settings:
        return [np.nan] * len(settings)
    return conformance.chances(belief.space.encoding.points(settings)).tolist()


def count_scores(ends: NDArray, means: NDArray, dispersion: float) -> NDArray:
    """Return the score of a count's lying below `ends`, which are half way between whole numbers.

    The count over its `dispersion` is taken to be Poisson, so its noise grows with its mean and is skewed.
    """
    ends, means = (np.maximum(part, 0) / dispersion for part in (ends, means))
    exact = ndtri(gammaincc(ends + 0.5, means).clip(1e-15, 1 - 1e-15))
    # Where the chance is lost to rounding, the square roots still give a search its slope.
    return exact + np.sign(exact) * np.maximum(2 * np.abs(np.sqrt(ends) - np.sqrt(means)) - _TAIL, 0)


def within(lows: NDArray, highs: NDArray, correlation: NDArray) -> NDArray:
    """Return the chance that correlated standard normals all lie between their ends, `[variables, count]`.

    Each in turn is truncated, and the rest are taken to stay normal with their new moments (Mendell and
    Elston 1974). That is exact for independent variables.
    """
    chance, means, covariance = np.ones(lows.shape[1]), np.zeros(lows.shape), correlation[..., None]
    for low, high in zip(lows, highs, strict=True):
        sd = np.sqrt(covariance[0, 0])
        ends = np.clip((np.array([low, high]) - means[0]) / sd, -10, 10)
        mass = np.maximum(ndtr(ends[1]) - ndtr(ends[0]), 1e-30)
        chance *= mass
        if len(means) > 1:
            densities, slopes = np.exp(-(ends**2) / 2) / np.sqrt(2 * np.pi) / mass, covariance[1:, 0] / sd
            shift = np.clip(densities[0] - densities[1], *ends)
            lost = np.clip(shift**2 + ends[1] * densities[1] - ends[0] * densities[0], 0, 1)
            means = means[1:] + slopes * shift
            covariance = covariance[1:, 1:] - slopes[:, None] * slopes * lost
    return chance


def predictive(scores: NDArray) -> NDArray:
    """Return the score of the mean chance over the draws, which are the last axis."""
    side = np.where(scores.mean(-1) > 0, -1, 1)  # The rarer event keeps its digits.
    logs = log_ndtr(side[..., None] * scores)
    peak = logs.max(-1)
    return side * ndtri_exp(np.minimum(peak + np.log(np.exp(logs - peak[..., None]).mean(-1)), -1e-12))


def lower_bound(scores: NDArray, caution: float) -> tuple[NDArray, NDArray]:
    """Return the quantile of the draws that lies `caution` normal scores below their median, and its slope.

    It is a local linear fit to their normal probability plot. For Gaussian draws that gives mean - caution *
    sd, and the sd. Unlike those moments it ignores a long upper tail, such as that of a nearly exact process.
    """
    fit = np.sort(scores) @ _quantile_weights(scores.shape[-1], caution)
    return fit[..., 0], fit[..., 1]


def lower_bounds(scores: NDArray, cautions: NDArray) -> NDArray:
    """Return `lower_bound`'s quantiles where each set of draws has a caution of its own."""
    weights = np.column_stack([_quantile_weights(scores.shape[-1], knot)[:, 0] for knot in _KNOTS])
    hats = np.maximum(1 - np.abs(cautions.clip(_KNOTS[0], _KNOTS[-1])[..., None] - _KNOTS), 0)
    return np.vecdot(np.sort(scores) @ weights, hats)


@cache
def _quantile_weights(draws: int, caution: float) -> NDArray:
    ranks = ndtri((np.arange(draws) + 0.5) / draws)
    roots = np.exp(-(((ranks - max(-caution, ranks[0])) / _BANDWIDTH) ** 2) / 4)
    return (np.linalg.pinv(np.column_stack([roots, roots * (ranks + caution)])) * roots).T


class Demand(NamedTuple):
    """What each point of a box must have: a predictive `chance`, and a lower bound that reaches `floor`."""

    chance: float
    floor: float
    caution: float  # see `lower_bound`; a negative one is optimistic

    def margins(self, scores: NDArray) -> NDArray:
        """Return each point's room to spare in its worst context, in predictive standard deviations."""
        bound, sd = lower_bound(scores, self.caution)
        margins = (bound - ndtri(self.floor)) / np.hypot(1, sd)
        if self.chance:
            margins = np.minimum(margins, predictive(scores) - ndtri(self.chance))
        return margins.min(0)


def floor_of(chance: float, priors: WindowPriors) -> float:
    """Return what the true chance at a window's worst point must reach."""
    return chance - priors.shortfall * min(chance, 1 - chance)
