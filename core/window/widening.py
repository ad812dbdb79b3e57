"""Choose the experiments that widen the window most.

A window falls short of the true one by the doubt at its edges: about the expected values, and about the size
of the noise. So the window is found as it could be after the runs that are left, and each experiment is the
one that removes most doubt at the places that bound it. This is targeted variance reduction (Picheny et al.
2010), with the noise among the unknowns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtri

from core.acquisition.measured import Tried, row_points, rows_in_context
from core.acquisition.split_plot import held_to, plates_at, quotas
from core.advice.forecast import assess
from core.advice.reasons import percent
from core.arrays import softmax, subsample
from core.belief.posterior import Belief
from core.campaign.advice import Option
from core.errors import InputError
from core.problem import Setting
from core.space.encoding import distinct, keys
from core.space.layout import ALIKE, Space, near
from core.space.sampling import random_points
from core.space.snapping import allowed_near, snap
from core.window.boxes import Box, Region, supported_region, whole_region
from core.window.chance import (
    Conformance,
    chances_at,
    conformance_of,
    floor_of,
    lower_bound,
    lower_bounds,
    predictive,
)
from core.window.finding import binding_corners, first_caution
from core.window.records import Specification
from core.window.search import BARRED, BoxSearch
from core.window.surveys import climbed

_ROOM = 6  # the points of a survey that must be good enough for a window to be worth aiming at
_TARGETS, _RANDOM, _REPLICATES, _PENDING = 96, 32, 16, 96  # the most points of each kind
_DRAWS = 512  # joint ones, from which the covariances come
_SLIVER = 0.05  # the share of a range that a single tried value counts as covering


class Widening(NamedTuple):
    """The chosen points, each with its reason, and the space with any values that the batch must share."""

    space: Space
    points: NDArray
    reasons: list[str]


@dataclass(frozen=True, eq=False)
class _Doubt:
    """What is not known of the outputs at some points, and how much it matters to the window."""

    covariance: NDArray  # [outputs, points, points] of the expected values
    noise: NDArray  # [outputs, points] the variance of one run
    noise_doubt: NDArray  # [outputs, points] the variance that doubt about the noise adds to a margin
    freedom: NDArray  # [outputs] the degrees of freedom with which the noise is known
    weights: NDArray  # [outputs, points], which sum to 1
    repeats: NDArray  # [points] true for the settings that were run

    def _lessons(self) -> tuple[NDArray, NDArray]:
        """Return the variance of a run at each point, and the degrees of freedom that it adds to the noise.

        A replicate gives a whole one. Elsewhere the error of the forecast hides some of the noise.
        """
        total = self.covariance.diagonal(0, 1, 2) + self.noise
        return total, np.where(self.repeats, 1, (self.noise / total) ** 2)

    def gains(self) -> NDArray:
        """Return the share of the doubt that each run would remove, as `[2, outputs, points]`.

        The first part is of that about expected values, and the second of that about the noise.
        """
        total, freedom = self._lessons()
        doubt = self.covariance.diagonal(0, 1, 2) + self.noise_doubt + 1e-30
        shares = self.weights / doubt
        of_means = (self.covariance**2 @ shares[..., None])[..., 0] / total
        of_noise = np.vecdot(shares, self.noise_doubt)[:, None] * freedom / (self.freedom[:, None] + freedom)
        return np.array([of_means, of_noise]) / 2

    def after(self, at: int) -> "_Doubt":
        """Return the doubt once point `at` has been run."""
        total, more = (part[:, at] for part in self._lessons())
        column, freedom = self.covariance[:, at], self.freedom + more
        return replace(
            self,
            covariance=self.covariance - column[:, :, None] * (column / total[:, None])[:, None],
            noise_doubt=self.noise_doubt * (self.freedom / freedom)[:, None],
            freedom=freedom,
        )


def can_widen(belief: Belief, specification: Specification) -> bool:
    """Say whether there are outputs to learn of, and all have been measured. Raise if no run can do."""
    conformance = conformance_of(belief, specification)
    if not conformance.possible:
        raise InputError(
            "No run can meet the specification, since it lies outside an output's bounds or its limit. "
            "Change --at-least or --at-most."
        )
    return bool(len(conformance.outputs)) and not conformance.measured_less_than(1)


def widening(
    belief: Belief,
    specification: Specification,
    space: Space,
    tried: Tried,
    batch: int,
    trials_left: int | None,
    generator: np.random.Generator,
) -> Widening:
    """Choose up to `batch` points of `space`, of the `trials_left` that are still to come."""
    conformance, region = conformance_of(belief, specification), whole_region(belief)
    floor = floor_of(specification.chance, belief.data.priors.window)
    runs = len(tried.planned) + max(
        trials_left or belief.data.priors.decision.usual_trials_left + batch, batch
    )
    box, targets = _targets(conformance, region, floor, min(runs, 10**6), generator)

    def chosen(space: Space, count: int) -> Widening:
        return _chosen(conformance, floor, region, box, targets, space, tried, count, generator)

    if limits := quotas(space, batch):
        leaders = chosen(space, max(limits.values())).points
        ranked = np.vstack([leaders, allowed_near(space, targets), random_points(space, _RANDOM, generator)])
        space = held_to(space, plates_at(space, ranked, tried, batch, 0, generator), tried, batch)
    return chosen(space, batch)


def with_reasons(
    belief: Belief, specification: Specification, settings: Sequence[Setting], reasons: Sequence[str]
) -> list[Option]:
    """Forecast the chosen settings, and lead each one's reason with its own chance."""
    chances = chances_at(belief, specification, settings)
    return [
        replace(
            option, reason=f"{percent(chance).capitalize()} chance of meeting the specification. {reason}"
        )
        for option, chance, reason in zip(assess(belief, settings), chances, reasons, strict=True)
    ]


class _Hope(NamedTuple):
    """The margin that a point could have once it has had its share of the runs that are left."""

    floor: float
    caution: float  # of the window's lower bounds
    runs: float
    optimism: float  # how well those runs turn out, in standard deviations of the change that they make

    def margins(self, scores: NDArray) -> NDArray:
        """Return the margins `[points]` in the worst context. A score's noise has a variance of 1."""
        _, sd = lower_bound(scores, 0)
        left = 1 / (1 + self.runs * sd**2)  # the share of the variance
        bound = lower_bounds(scores, self.caution * np.sqrt(left) - self.optimism * np.sqrt(1 - left))
        return ((bound - ndtri(self.floor)) / np.hypot(1, sd)).min(0)


def _targets(
    conformance: Conformance, region: Region, floor: float, runs: int, generator: np.random.Generator
) -> tuple[Box | None, NDArray]:
    """Return the window that `runs` more could give and points about it, or else the likeliest points."""
    survey, priors = region.survey(generator), conformance.belief.data.priors.window
    scores, permitted = conformance.scores(survey), region.permits(survey)
    for optimism in priors.optimism:
        hope = _Hope(floor, first_caution(region), runs / binding_corners(region), optimism)
        if ((margins := np.where(permitted, hope.margins(scores), BARRED)) >= 0).sum() >= _ROOM:
            break
    search = BoxSearch(region, lambda points: hope.margins(conformance.scores(points)), generator)
    if (margins >= 0).sum() >= _ROOM and (box := search.largest(survey, margins, check=False)):
        corners = search.probes_of(box)[-_TARGETS // 2 :]
        others = region.random_probes(box, _TARGETS - len(corners), 0.7, generator)
        return box, distinct(region.points(box, np.vstack([corners, others])))

    def likelihood(points: NDArray) -> NDArray:
        return np.where(region.permits(points), predictive(conformance.scores(points))[0], BARRED)

    chances = np.where(permitted, predictive(scores)[0], BARRED)
    peaks, _ = climbed(region, likelihood, survey, chances, np.ptp(region.ends, axis=0), generator)
    return None, distinct(np.vstack([peaks[:1], survey[np.argsort(-chances)[: _TARGETS // 2]]]))


def _chosen(
    conformance: Conformance,
    floor: float,
    region: Region,
    box: Box | None,
    targets: NDArray,
    space: Space,
    tried: Tried,
    batch: int,
    generator: np.random.Generator,
) -> Widening:
    """Fill the batch greedily, each time as if the pending runs and the earlier choices had been made."""
    belief, every = conformance.belief, np.ones(len(space.knobs), bool)
    run = row_points(belief, subsample(rows_in_context(belief), 16 * _REPLICATES))
    again = snap(space, run)
    same = ~(np.abs(again - run) > belief.data.priors.decision.same_run).any(1)
    run = distinct(again[same & space.allows(again)])
    run = run[np.argsort(-conformance.chances(run))[:_REPLICATES]] if len(run) else run
    others = random_points(space, _RANDOM + 2 * batch, generator)
    if space.listed is not None:
        others = generator.permutation(space.listed[~tried.barred(space.listed)])[: _RANDOM + 2 * batch]
    offers, planned = (
        distinct(np.vstack([run, allowed_near(space, targets), others])),
        tried.planned[-_PENDING:],
    )
    points = distinct(np.vstack([offers, targets, planned]))
    places = {key: at for at, key in enumerate(keys(points))}

    def among(some: NDArray) -> NDArray:
        return np.isin(np.arange(len(points)), [places[key] for key in keys(some)])

    doubt = _doubt(conformance, floor, points, among(targets), among(run), generator)
    for key in keys(planned):
        doubt = doubt.after(places[key])
    chances, success = conformance.chances(points), conformance.success(points)[0]
    free, costs = among(offers) & ~tried.barred(points), space.cost(points)
    failed = near(space, points, tried.failed, belief.data.priors.decision.same_experiment, every)
    covered = supported_region(belief, conformance.needed, conformance.contexts)
    left, reasons = space.budget * (1 + 1e-9), []
    picks: list[int] = []
    while len(picks) < batch and (free := free & (costs <= left)).any():
        spare, preferred = space.spendable(left, batch - len(picks) - 1), free
        for preference in (costs <= spare, ~failed):
            preferred = preferred & preference if (preferred & preference).any() else preferred
        gains = doubt.gains() * success
        reach = chances * _reach(region, box, covered, np.vstack([planned, points[picks]]), points)
        at = int(np.where(preferred, gains.sum((0, 1)) + reach, -np.inf).argmax())
        reasons.append(_reason(conformance, box, gains[:, :, at], reach[at], bool(doubt.repeats[at])))
        picks.append(at)
        doubt, left = doubt.after(at), left - costs[at]
        free &= ~near(space, points, points[[at]], ALIKE, every)
    return Widening(space, points[picks], reasons)


def _doubt(
    conformance: Conformance,
    floor: float,
    points: NDArray,
    targets: NDArray,
    repeats: NDArray,
    generator: np.random.Generator,
) -> _Doubt:
    """Weigh each output at each of the `targets` by how far it is in doubt whether it has room there."""
    runs = [conformance.runs(points, generator)]
    runs += [conformance.runs(points, generator) for _ in range(_DRAWS // runs[0].means.shape[2] - 1)]
    means, variances, (lows, highs) = (np.concatenate(parts, -1) for parts in zip(*runs, strict=True))
    centred, sds, needed = means - means.mean(2, keepdims=True), np.sqrt(variances), max(ndtri(floor), 0.5)
    middle, spread = lower_bound(np.minimum(-lows, highs), 0)
    room = (middle - ndtri(floor)) / np.maximum(spread, 1e-9)
    caution = ndtri(conformance.belief.data.priors.window.assurance)
    # A place matters if this output is not yet sure to have room there, and all may have. While none is
    # likely to, the differences between slim chances are tempered.
    hopes = log_ndtr(predictive(np.minimum(-lows, highs))).sum(0)
    logs = log_ndtr(caution - room) + hopes / max(-hopes[targets].max(), 1)
    weights = softmax(np.where(targets, logs, -np.inf).ravel()).reshape(logs.shape)
    noise = variances.mean(2) + 1e-30
    # Noise that merely follows the expected value, as all of a binary output's does, is no further doubt.
    followed = np.vecdot(sds, centred) ** 2 / (np.vecdot(centred, centred) + 1e-30) / means.shape[2]
    unknown = np.maximum(sds.var(2) - followed, 0) * ~conformance.binary[:, None]
    relative = np.average(unknown / noise, 1, weights + 1e-12)
    covariance = centred @ centred.mT / means.shape[2]
    return _Doubt(covariance, noise, needed**2 * unknown, 1 / (2 * relative + 1e-12), weights, repeats)


def _reach(region: Region, box: Box | None, covered: Region, planned: NDArray, points: NDArray) -> NDArray:
    """Return the log of the factor by which each run would enlarge the part of `box` that rows cover."""
    if box is None:
        return np.zeros(len(points))
    low, high = (
        each.reduce([end, *planned]) for each, end in zip((np.fmin, np.fmax), covered.ends, strict=True)
    )

    def widths(low: NDArray, high: NDArray) -> NDArray:
        return np.maximum(np.minimum(high, box.high) - np.maximum(low, box.low), 0) + _SLIVER

    factors = widths(np.fmin(low, points), np.fmax(high, points)) / widths(low, high)
    for at in np.flatnonzero(~region.space.ordered):
        seen = covered.labels[at] | np.isin(np.arange(covered.labels.shape[1]), planned[:, at])
        new = np.isin(points[:, at], np.flatnonzero(box.labels[at] & ~seen))
        factors[:, at] = 1 + new / max((box.labels[at] & seen).sum(), 1)
    return np.log(factors[:, region.free(box)]).sum(1)


def _reason(conformance: Conformance, box: Box | None, gains: NDArray, reach: float, repeats: bool) -> str:
    """Word what a run is mostly for, given its `gains` `[2, outputs]`."""
    name = conformance.names[int(gains.sum(0).argmax())]
    if reach > gains.sum():
        return "It tries values that the window could take in, but that no run covers yet."
    if repeats:
        of_noise = bool(gains[1].sum() > gains[0].sum())
        return f"It repeats an earlier run, to pin down {'the noise of ' * of_noise}{name}."
    if box is None:
        return f"No window is in sight, and it tests {name} where one is likeliest."
    return (
        f"It tests {name} where the window could end, and should remove {percent(gains.sum())} of the doubt."
    )
