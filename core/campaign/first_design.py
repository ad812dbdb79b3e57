"""A space-filling design, for a designed campaign that has too few rows to follow a model."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from core.acquisition.guess import at_guesses, guessed_positions, misses
from core.acquisition.measured import Tried, measured_rows
from core.acquisition.split_plot import held_to, plates_at, quotas
from core.belief.posterior import Belief
from core.priors import DecisionPriors
from core.space.layout import ALIKE, near, squared_distances
from core.space.sampling import Strata, random_points
from core.space.search_space import Space
from core.space.snapping import allowed_near

_SAMPLE = 1024  # random settings that the design is chosen from
_FINALISTS = 48  # the best-balanced of them, whose distances are then compared
_LABEL_WEIGHT = 100  # the penalty for reusing a label, where reusing a number's stratum has 1
_NEAR_GUESS = 0.3  # the mean of `misses` that still counts as near
_CENTRING = 10  # the weight on a shared knob's distance from the middle of its stratum


def fills_space(belief: Belief) -> bool:
    """Say whether the campaign is still in its first design.

    That lasts until there are more measured rows than knobs that must be set, or `first_design_rows` of them.
    The rows of other contexts and of related campaigns count.
    """
    enough = min(len(belief.problem.always_set) + 1, belief.data.priors.decision.first_design_rows)
    return len(measured_rows(belief)) + belief.related_rows < enough


def no_forecast(belief: Belief) -> str:
    """Return the warning for a log in which the target has not been measured."""
    return (
        f"No row has a measured {belief.problem.target} yet, so there is no forecast and no best setting. "
        "The suggestions are only a first design."
    )


def first_design(
    space: Space, tried: Tried, batch: int, priors: DecisionPriors, generator: np.random.Generator
) -> tuple[Space, NDArray]:
    """Return the space, restricted to any values that the batch shares, and up to `batch` points of it."""
    if limits := quotas(space, batch):
        leaders = _spread(space, tried, max(limits.values()), priors, generator, limits)
        others = random_points(space, _SAMPLE // 4, generator)
        plates = plates_at(space, np.vstack([leaders, others]), tried, batch, 0, generator)
        space = held_to(space, plates, tried, batch)
    return space, _spread(space, tried, batch, priors, generator)


def _spread(
    space: Space,
    tried: Tried,
    count: int,
    priors: DecisionPriors,
    generator: np.random.Generator,
    shared: Collection[int] = (),
) -> NDArray:
    """Choose `count` points greedily, by the least used labels, the least used strata, and then distance.

    That approximates a maximin Latin hypercube, as nearly as the rules allow. The `shared` knobs will have no
    other values in the batch, so they take the middles of their strata. If there are guesses, the first run
    is at them, and every second one after it stays near them until there are results. The design reads none,
    so it could not tell that they contradict a guess.
    """
    sample = random_points(space, _SAMPLE + 4 * count, generator) if space.listed is None else space.listed
    if not len(sample):
        return sample
    earlier, picks = np.vstack([tried.run, tried.planned, tried.failed]), sample[:0]
    size = len(earlier) + count if count > 1 or shared else max(len(earlier) + 1, priors.first_design_rows)
    strata, every = Strata(space, sample, min(size, _SAMPLE)), np.ones(len(space.knobs), bool)
    barred, repeats = tried.barred(sample), tried.repeats(sample)
    is_guessed = np.isin(np.arange(len(every)), list(guessed_positions(space)))
    while len(picks) < count:
        taken, more = np.vstack([earlier, picks]), sample[:0]
        uses, guided = strata.uses(taken), is_guessed.any() and not len(tried.run) and len(taken) % 2 == 0
        if space.listed is None:
            more = strata.neglected(uses, _FINALISTS, generator)
            if guided:
                # The first stands at the guesses, and each later one about as far from them as they may err.
                sds = priors.guess_width / 2 * space.ordered * bool(len(taken))
                spread = sds * generator.standard_normal(more.shape)
                more = np.where(is_guessed, at_guesses(space, more, generator) + spread, more)
            more = allowed_near(space, more)
            more = more[(squared_distances(space, more, picks) > ALIKE**2 * len(every)).all(1)]
        points = np.vstack([sample, more])
        free = _affordable(space, points, ~np.r_[barred, tried.barred(more)], picks, count)
        if not free.any():
            break
        untried = free & ~np.r_[repeats, tried.repeats(more)]
        free = untried if untried.any() else free
        if guided:
            missed = misses(space, points, priors).mean(1)
            free &= missed <= missed[free].min() + _NEAR_GUESS * bool(len(taken))

        used = np.take_along_axis(uses, np.vstack([strata.of_sample, strata.of(more)]), 0)
        imbalance = used @ np.where(space.ordered, 1.0, _LABEL_WEIGHT)
        imbalance += _CENTRING * sum(strata.off_centre(points, at) for at in shared)
        order = np.argsort(imbalance + generator.random(len(points)))
        finalists = order[free[order]][:_FINALISTS]
        close = near(space, points[finalists], earlier, priors.same_experiment, every)
        score = imbalance[finalists] + _crowding(space, points[finalists], taken) + _LABEL_WEIGHT / 2 * close
        picks = np.vstack([picks, points[finalists[score.argmin()]]])
        barred |= near(space, sample, picks[-1:], ALIKE, every)
    return picks


def _affordable(space: Space, points: NDArray, free: NDArray, picks: NDArray, count: int) -> NDArray:
    """Narrow `free` to points within the budget, and if possible to those that leave enough for the rest."""
    costs, left = space.cost(points), space.budget * (1 + 1e-9) - space.cost(picks).sum()
    thrifty = free & (costs <= min(space.spendable(left, count - len(picks) - 1), left))
    return thrifty if thrifty.any() else free & (costs <= left)


def _crowding(space: Space, points: NDArray, taken: NDArray) -> NDArray:
    """Return the log of each point's term in Morris and Mitchell's maximin criterion; lower is better.

    With no point `taken` yet, it is the squared distance from the middle, so that a design starts there.
    """
    if not len(taken):
        return np.nansum(((points - space.ends.mean(0)) * space.ordered) ** 2, 1)
    return np.log(((squared_distances(space, points, taken) + 1e-12) ** -2.0).sum(1))
