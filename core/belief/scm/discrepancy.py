"""The model discrepancy: a Gaussian process on the gap between each experiment's result and its prediction.

    result = prediction(x) + d(x) + noise,  d ~ GP(0, k)  (Kennedy and O'Hagan 2001)

While the causal model agrees with the experiments, d stays small. Where it does not, d takes over, and the
belief behaves like plain Bayesian optimisation. The predictive equations are those of Rasmussen and Williams
(2006).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.arrays import chunks, normal_quantiles, softmax, subsample
from core.belief.linalg import cholesky, inverse_root
from core.priors import PRIORS, DiscrepancyPriors

_EXACT_ROWS = 2000
_ANCHORS = 400
# A function from points to their covariances with some fixed anchors, and their own variances.
_Cross = Callable[[NDArray], tuple[NDArray, NDArray]]
_PATH_LENGTH = 4
_MOST_CELLS = 50_000


class KnobSummary(NamedTuple):
    """What is known of each knob before the experiments are read."""

    edges: NDArray  # [cause, effect] probabilities
    output: int
    columns: NDArray  # [knobs]
    possible: NDArray  # [knobs] false where what is known of the graph rules out any effect
    labelled: NDArray  # [knobs]
    centre: NDArray  # [knobs] position of the observational mean
    span: NDArray  # [knobs] standardised length of the range
    sd: NDArray  # [knobs] observational standard deviation, standardised

    def influence(self, is_set: NDArray) -> NDArray:
        """How likely each knob is to reach the output by a path that no other set knob blocks."""
        passable = np.ones((len(is_set), len(self.edges)))
        passable[:, self.columns] = ~is_set
        reaches = direct = self.edges[:, self.output]
        passable[:, self.output] = 0
        for _ in range(_PATH_LENGTH - 1):
            reaches = np.minimum(direct + (reaches * passable) @ self.edges.T, 1)
        return reaches[:, self.columns]


@dataclass(frozen=True, eq=False)
class DiscrepancyKernel:
    """A covariance that is 0 when nothing is set, and grows with a setting's distance from the observations.

    It is the mean of two squared-exponential parts: a sum over the knobs, and one on all of them together.
    To these each knob adds an offset for either side beyond its observations, too stiff to follow noise.
    Points are `[count, knobs]`: a position from 0 to 1 or the index of a label, and NaN where not set.
    """

    summary: KnobSummary
    # The influence that a knob keeps where the graph denies it any; `[floors, 1, 1]` gives as many kernels.
    floor: float | NDArray = 0.0
    size: float = 1.0
    far_size: float = 0.0
    priors: DiscrepancyPriors = PRIORS.discrepancy

    @cached_property
    def _unblocked(self) -> NDArray:
        return self.summary.influence(np.zeros((1, len(self.summary.columns)), bool))

    def _embed(self, points: NDArray) -> tuple[NDArray, NDArray, NDArray, NDArray]:
        """Positions, each knob's standard deviation, coordinates for all together, and the far offsets."""
        known, is_set = self.summary, points == points
        shift = np.where(is_set, points - known.centre, 0)
        away = np.where(known.labelled, 4, (shift * known.span) ** 2)
        beyond = np.maximum(away - (self.priors.data_edge * known.sd) ** 2, 0) * ~known.labelled
        beyond /= beyond + self.priors.far_distance
        influence = known.influence(is_set)
        # An effect that the graph knows of, and that another knob blocks, is no reason to suspect a second.
        unseen = self.priors.far_effect_probability * beyond * (1 - self._unblocked + influence)
        unseen *= 1 - known.edges[known.output, known.columns] / 2
        weight = np.sqrt(np.minimum(influence + (self.floor + unseen) * known.possible, 1)) * is_set
        reach = weight * np.sqrt(np.minimum(1 + away, 24) * (self.size**2 / 8))
        far = self.far_size * weight * beyond
        sides = np.concatenate([far * (shift < 0), far * (shift > 0)], -1)
        return shift, reach, weight * (shift + known.labelled) / (2 * self.priors.length_scale), sides

    def against(self, anchors: NDArray) -> _Cross:
        theirs = self._embed(anchors)
        their_shift, their_reach, their_place, their_sides = theirs
        furthest, norms = their_reach.max(-1)[..., None, :], np.vecdot(their_place, their_place)[..., None, :]
        used = np.flatnonzero(~np.isnan(anchors).all(0))

        def cross(points: NDArray) -> tuple[NDArray, NDArray]:
            shift, reach, place, sides = theirs if points is anchors else self._embed(points)
            total = np.exp(place @ their_place.mT - (norms + np.vecdot(place, place)[..., None]) / 2)
            total *= (most := reach.max(-1))[..., None] * furthest
            step = 1 + _MOST_CELLS // (1 + total.size)
            for knobs in (used[at : at + step] for at in range(0, len(used), step)):
                near = (shift.T[knobs, :, None] - their_shift.T[knobs, None]) ** 2
                near = np.exp(near / (-2 * self.priors.length_scale**2)) * their_reach.mT[..., knobs, None, :]
                total += np.einsum("...kpa,...pk->...pa", near, reach[..., knobs])
            return total + sides @ their_sides.mT, np.vecdot(reach, reach) + most**2 + np.vecdot(sides, sides)

        return cross


@dataclass(frozen=True, eq=False)
class Process:
    """A Gaussian process posterior.

    With k from `cross`, its mean is k @ weights and its covariance is the prior's less k @ explained @ k.T.
    """

    kernel: DiscrepancyKernel
    cross: _Cross
    weights: NDArray  # [anchors, responses]
    explained: NDArray  # [anchors, anchors]

    def marginal(self, points: NDArray) -> tuple[NDArray, NDArray]:
        """Return the posterior means `[points, responses]` and variances `[points]`."""
        cross, prior = self.cross(points)
        return cross @ self.weights, np.maximum(prior - np.vecdot(cross @ self.explained, cross), 0)

    def joint(self, points: NDArray) -> tuple[NDArray, NDArray]:
        """Return the posterior means `[points, responses]` and the covariance between the points."""
        cross, _ = self.cross(points)
        return cross @ self.weights, covariance(self.kernel, points) - cross @ self.explained @ cross.T


def fit_discrepancy(
    summary: KnobSummary,
    points: NDArray,
    gaps: NDArray,
    noise: NDArray,
    rows: float,
    priors: DiscrepancyPriors = PRIORS.discrepancy,
) -> Process:
    """`gaps` is `[experiments, samples]`. The fewer `rows` the causal model had, the less it is trusted.

    The floor, the factor on the noise and the size take their posterior means over a grid, the floor's on a
    log scale. One eigendecomposition for each floor gives the likelihood of all the sizes and factors.
    """
    floors, factors, sizes = map(np.array, (priors.influence_floors, priors.noise_factors, priors.sizes))
    ignorance, sd = 1 / (1 + rows / 4), np.sqrt(noise)
    residuals = np.clip(gaps.mean(1) / sd, -4, 4)  # An outlier alone should not discredit the model.
    kernels = DiscrepancyKernel(summary, floors[:, None, None] + ignorance, priors=priors)
    values, vectors = np.linalg.eigh(covariance(kernels, points) / sd / sd[:, None])
    variances = factors[:, None, None] + sizes[:, None] ** 2 * np.maximum(values, 0)[:, None, None]
    log_likelihood = -((residuals @ vectors)[:, None, None] ** 2 / variances + np.log(variances)).sum(-1) / 2
    log_prior = (
        np.log(np.outer(priors.floor_probabilities, priors.noise_probabilities))[..., None]
        - (np.log(sizes / (priors.median_size + ignorance)) / priors.log_size_sd) ** 2 / 2
    )
    posterior = softmax((log_likelihood + log_prior).ravel()).reshape(log_prior.shape)
    floor, size = np.exp(posterior.sum((1, 2)) @ np.log(floors)), posterior.sum((0, 1)) @ sizes
    kernel = DiscrepancyKernel(summary, floor + ignorance, size, priors.far_size, priors)
    return condition(kernel, points, gaps, noise * (posterior.sum((0, 2)) @ factors))


def covariance(kernel: DiscrepancyKernel, points: NDArray) -> NDArray:
    return kernel.against(points)(points)[0]


def condition(kernel: DiscrepancyKernel, points: NDArray, responses: NDArray, noise: NDArray) -> Process:
    """Condition on the rows: exactly up to 2,000, and beyond on inducing points (Seeger et al. 2003)."""
    if len(points) <= _EXACT_ROWS:
        cross = kernel.against(points)
        root = inverse_root(cross(points)[0] + np.diag(noise))
        return Process(kernel, cross, root.T @ (root @ responses), root.T @ root)
    each = np.arange(len(points))
    # The most extreme rows join the sample, since the optimum is likeliest to be near them.
    ranked = responses[:, 0].argsort()
    chosen = np.r_[subsample(each, _ANCHORS), ranked[: _ANCHORS // 8], ranked[-_ANCHORS // 8 :]]
    anchors = np.unique(points[chosen], axis=0)
    cross = kernel.against(anchors)
    whiten = inverse_root(cross(anchors)[0] * (1 + 1e-6 * np.eye(len(anchors))))
    precision, moment = np.eye(len(anchors)), 0.0
    for rows in chunks(each, len(anchors)):
        features = whiten @ cross(points[rows])[0].T / np.sqrt(noise[rows])
        precision = precision + features @ features.T
        moment = moment + features @ (responses[rows] / np.sqrt(noise[rows, None]))
    root = inverse_root(precision) @ whiten
    weights = root.T @ (inverse_root(precision) @ moment)
    return Process(kernel, cross, weights, whiten.T @ whiten - root.T @ root)


def draw(process: Process, points: NDArray, count: int, generator: np.random.Generator | None) -> NDArray:
    """Draw `[points, count]` values that have the exact marginal means and variances. See `Surrogate.draws`.

    Neighbouring draws share a shock, which is thus uncorrelated with an antithetic pair's difference.
    """
    pairs = count // 2
    if generator is None:
        (mean, variance), shocks = process.marginal(points), _quantile_shocks(pairs)
    else:
        mean, joint = process.joint(points)
        variance = np.maximum(joint.diagonal(), 0)
        root = cholesky(joint + np.diag(1e-6 * variance + 1e-9))
        shocks = root @ generator.standard_normal((len(points), pairs))
        shocks -= shocks.mean(1, keepdims=True)
        shocks /= np.sqrt(np.vecdot(shocks, shocks) / pairs)[:, None]
    return mean + np.sqrt(variance)[:, None] * shocks.repeat(2, -1)


@cache
def _quantile_shocks(count: int) -> NDArray:
    return np.random.default_rng(0).permutation(normal_quantiles(count))
