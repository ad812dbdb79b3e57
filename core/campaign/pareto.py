"""The Pareto front of several objectives, found by a small evolutionary search on the model's forecasts."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyrsistent import pvector

from core.acquisition.measured import past_points
from core.acquisition.objective import Gain, merits_of, most_useful, non_dominated, standardised_goals
from core.acquisition.optimize import recommendation_search
from core.acquisition.utility import Utility, measured_range, reference_point, utility_of
from core.advice.forecast import assess
from core.belief.posterior import Belief
from core.campaign.advice import Answer, Option
from core.campaign.first_design import no_forecast
from core.space.encoding import distinct
from core.space.sampling import keep_best, random_points, random_values
from core.space.snapping import allowed_near, setting_of

_GENERATIONS = 14
_PAST = 64  # the best experiments so far, which join the first generation


class _Front(NamedTuple):
    """Points with the lower confidence bounds of their merits."""

    points: NDArray
    merits: NDArray  # [points, objectives]
    breach: NDArray  # [points] how far each falls short of the limits

    def plus(self, more: "_Front") -> "_Front":
        """Return the undominated points of both, among those that come nearest to keeping the limits."""
        both = _Front(*map(np.concatenate, zip(self, more, strict=True)))
        rows = np.flatnonzero(both.breach == both.breach.min())
        return _Front(*(field[rows[non_dominated(both.merits[rows])]] for field in both))


def pareto(belief: Belief, seed: int) -> Answer:
    """Return options that keep the limits and span the front, from the best target to the worst."""
    if not belief.informed:
        return Answer(pvector(), pvector([no_forecast(belief)]))
    problem, priors = belief.problem, belief.data.priors.decision
    front = _evolve(belief, np.random.default_rng([seed % 2**64, 2]))
    chosen = _spanning(belief, front, priors.pareto_options)
    options = assess(belief, [setting_of(belief.space, point) for point in front.points[chosen]])
    # The search used lower confidence bounds, so by the reported means one option may dominate another.
    means = [
        [option.target.mean, *(option.outcomes[x.name].mean for x in problem.objectives)]
        for option in options
    ]
    merits = np.column_stack(
        [goal.merit(row) for goal, row in zip(problem.goals, np.transpose(means), strict=True)]
    )
    # An objective that was never measured has no forecast, and one that never varied shows no trade-off.
    known = ~np.isnan(merits).any(0) & ~_constant(belief)
    kept = non_dominated(np.where(known, merits, 0))
    scales = belief.data.scale[list(belief.outputs[: len(problem.goals)])]
    kept = kept[~_poor_trade_offs(np.where(known, merits, 0)[kept] / scales, priors.worst_trade_off)]
    warnings = [
        f"No row has a measured {goal.name}, so nothing is known of that objective."
        for goal, column in zip(problem.goals, belief.outputs, strict=False)
        if not len(belief.data.usable(column)) and column not in belief.related_columns
    ]
    leads = (merits[kept] == merits[kept].max(0)) & known
    return Answer(
        pvector(_explained(belief, options[int(at)], lead) for at, lead in zip(kept, leads, strict=True)),
        pvector(warnings),
    )


def front_points(belief: Belief, count: int, generator: np.random.Generator) -> NDArray:
    """Return up to `count` points that span the expected front."""
    front = _evolve(belief, generator)
    return front.points[_spanning(belief, front, count)]


def _spanning(belief: Belief, front: _Front, count: int) -> list[int]:
    """Choose the best point in each objective, and then those that add most hypervolume."""
    margin = belief.data.priors.decision.reference_margin
    reference = np.minimum(reference_point(belief), front.merits.min(0) - margin)
    return most_useful(front.merits, reference, front.merits.argmax(0), count)


def _constant(belief: Belief) -> NDArray:
    """Mark the objectives that have had the same value in every row."""
    return np.array([belief.data.constant(at) for at in belief.outputs[: len(belief.problem.goals)]])


def _poor_trade_offs(merits: NDArray, trade: tuple[float, ...]) -> NDArray:
    """Mark the rows of `[options, objectives]` that gain next to nothing over another, and lose much."""
    (trifle, sacrifice), leads = trade, merits[:, None] - merits
    return ((leads.max(2) < trifle) & (leads.min(2) < -sacrifice)).any(1)


def _explained(belief: Belief, option: Option, leads: NDArray) -> Option:
    """Give the option its reason. `leads` marks the objectives in which it is the best."""
    names = [goal.name for goal, lead in zip(belief.problem.goals, leads, strict=True) if lead]
    reason = (
        f"It has the best expected {' and '.join(names)}."
        if names
        else "It is a compromise between the objectives."
    )
    return replace(option, reason=reason)


def _evolve(belief: Belief, generator: np.random.Generator) -> _Front:
    """Find the best setting for the target, and breed the rest of the front from it and from random ones."""
    space, utility = belief.space, utility_of(belief, belief.space)
    points = space.listed
    if points is None:
        alone = Gain(standardised_goals(belief)[0], belief.surrogate.baseline, _failures(belief)[0])
        found = recommendation_search(belief, replace(utility, objective=alone), generator)
        best = found.points[
            np.argsort(-found.score(belief.data.priors.decision.recommendation_coefficient))[:4]
        ]
        past = allowed_near(space, past_points(belief, _PAST))
        points = np.vstack([best, past, random_points(space, belief.surrogate.effort.draws, generator)])
    if space.optional.all():
        points = np.vstack([np.full(len(space.knobs), np.nan), points])
    front = _scored(utility, points)
    front = front.plus(_Front(*(field[:0] for field in front)))
    for generation in range(_GENERATIONS if space.listed is None else 0):
        if len(children := _children(belief, front, 0.25 * 0.8**generation, generator)):
            front = front.plus(_scored(utility, children))
    return front


def _failures(belief: Belief) -> NDArray:
    """Return the merit that a failed run counts as, in each objective."""
    return measured_range(belief)[0] - belief.data.priors.decision.failure_penalty


def _scored(utility: Utility, points: NDArray) -> _Front:
    belief = utility.belief
    draws, coefficient = (
        belief.surrogate.draws(points),
        belief.data.priors.decision.recommendation_coefficient,
    )
    net = np.array(
        [
            utility.net(row, points, least)
            for row, least in zip(merits_of(belief, draws), _failures(belief), strict=True)
        ]
    )
    breach = utility.limits.margins(draws).breach
    return _Front(points, (net.mean(2) + coefficient * net.std(2)).T, breach)


def _children(belief: Belief, front: _Front, reach: float, generator: np.random.Generator) -> NDArray:
    """Breed new points from the front, by crossover, Gaussian steps of size `reach`, and redrawn blocks.

    The best point in each objective is a parent more often than the others.
    """
    space, count = belief.space, 2 * belief.surrogate.effort.neighbours + 12
    size = (count, len(space.knobs))
    ends = front.merits.argmax(0).repeat(1 + len(front.points) // 6)
    parents = np.concatenate([np.arange(len(front.points)), ends])
    mother, father = front.points[generator.choice(parents, (2, count))]
    chance = generator.random((count, space.blocks.max() + 1))
    points = np.where(chance[:, space.blocks] < 0.2, father, mother)
    points = np.where(
        chance[:, space.blocks] > 1 - 0.5 / chance.shape[1],
        random_values(space, count, generator),
        points,
    )
    points += (
        reach
        * space.widths
        * space.ordered
        * generator.standard_normal(size)
        * (generator.random(size) < 0.5)
    )
    most = generator.integers(1, 2 * space.most + 1, count).clip(max=space.most)
    return distinct(allowed_near(space, keep_best(space, points, generator.random(chance.shape), most)))
