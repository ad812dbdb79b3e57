"""Good settings that lie well apart, so that a batch need not be copies of one peak."""

import numpy as np
from numpy.typing import NDArray

from core.belief.posterior import Belief
from core.campaign.found import Found, judge
from core.campaign.idle import reach_of
from core.campaign.tried import Tried
from core.campaign.utility import Utility
from core.space.distances import near
from core.space.encoding import distinct
from core.space.sampling import random_values
from core.space.search_space import Space
from core.space.snapping import allowed_near

_VARIATIONS = 96
_MOST_SPACED = 12


def knobs_that_matter(belief: Belief) -> NDArray:
    """`[knobs]`. Setting one that probably does nothing, and need not be set, makes no experiment new."""
    return (belief.relevance >= min(0.5, belief.relevance.max())) | ~belief.space.optional


def spacings(belief: Belief) -> list[tuple[float, NDArray]]:
    """How far apart the settings of a batch should be, and in which knobs, from the most that is wished."""
    spacing, matter = belief.data.priors.decision.batch_spacing, knobs_that_matter(belief)
    reach = reach_of(belief, np.ones(len(matter), bool))
    likely = reach >= reach.max() / 2
    return [(radius, knobs) for radius in (spacing, spacing / 2) for knobs in (likely, matter)]


def kept_apart(free: NDArray, close: NDArray, gains: NDArray, doubts: NDArray, belief: Belief) -> NDArray:
    """The `free` candidates that keep the widest spacing, among those that could well be as good as any.

    `close` is `[spacings, candidates]`. If none of them keeps a spacing, all the free ones are returned.
    `doubts` are the deviations before the batch. Planning a run does not make its forecast come true, so
    a bold guess sets no higher a standard than it would for adoption.
    """
    mean, priors = gains.mean(1), belief.data.priors.decision
    slack = 0 if belief.problem.objectives else priors.idle_effect  # Gains in hypervolume are all small.
    standard = (mean + priors.adoption_optimism * doubts * (doubts > priors.wide_doubt))[free].max() - slack
    plausible = mean + priors.plausible_optimism * gains.std(1) >= standard
    return next((apart for apart in free & plausible & ~close if apart.any()), free)


def spaced_points(
    space: Space, utility: Utility, found: Found, tried: Tried, batch: int, generator: np.random.Generator
) -> NDArray:
    """The best points that keep the batch's spacing from each other.

    A search gathers on its peaks, so settings one or two spacings away from those are judged as well.
    """
    belief, priors = utility.belief, utility.belief.data.priors.decision
    peaks = found.points[found.score(np.array(priors.optimisms)[:, None]).argmax(1)]
    if space.listed is None and len(around := _variations(belief, space, peaks, generator)):
        found = found.plus(judge(utility, around))
    ranked = found.points[np.argsort(-found.score(priors.plausible_optimism), kind="stable")]
    ranked, kept = ranked[~tried.barred(ranked) & ~tried.repeats(ranked)], [ranked[:0]]
    for radius, knobs in spacings(belief)[:2]:
        rest = ranked
        for _ in range(min(2 * batch, _MOST_SPACED)):
            kept.append(rest[:1])
            rest = rest[~near(space, rest, rest[:1], radius, knobs)]
    return np.concatenate(kept)


def _variations(belief: Belief, space: Space, peaks: NDArray, generator: np.random.Generator) -> NDArray:
    """Each has one knob moved or relabelled, and now and then others."""
    points, matter = peaks[np.arange(_VARIATIONS) % len(peaks)], knobs_that_matter(belief)
    lots = generator.random(points.shape) * (matter & ~np.isnan(points))
    moved = (lots > 0) & ((lots == lots.max(1, keepdims=True)) | (lots < 0.5 / matter.sum()))
    steps = generator.choice([-1, 1], points.shape) * generator.uniform(1, 2.5, points.shape)
    shifted = points + steps * belief.data.priors.decision.batch_spacing * space.widths
    elsewhere = np.where(space.fine, shifted, random_values(space, _VARIATIONS, generator))
    return distinct(allowed_near(space, np.where(moved, elsewhere, points)))
