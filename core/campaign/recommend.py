"""What to adopt if the campaign stopped now."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from pyrsistent import pvector

from core.acquisition.family import family_belief
from core.acquisition.optimize import evaluate, only_failed, recommendation_search
from core.acquisition.utility import Utility, utility_of
from core.advice import cautions
from core.advice.forecast import assess
from core.belief.posterior import Belief
from core.campaign.advice import Answer, Option
from core.campaign.first_design import no_forecast
from core.campaign.pareto import pareto
from core.space.sampling import random_points
from core.space.snapping import setting_of
from core.systems.system import System


def recommend(belief: Belief, seed: int, front: Answer | None = None, family: System | None = None) -> Answer:
    """Return the setting with the best expected target that keeps the limits. It may be to set nothing.

    With several objectives it is the first option of the Pareto `front`, which is found unless it is given.
    With one, a policy's `family` helps to choose it, if the rows look like that family's.
    """
    generator = np.random.default_rng([seed % 2**64, 2])
    if not belief.informed:
        return Answer(pvector([_placeholder(belief, generator)]), pvector([no_forecast(belief)]))
    front = (front or pareto(belief, seed)) if belief.problem.objectives else None
    fitted = family_belief(belief, family, generator.spawn(1)[0]) if family and not front else None
    option = front.options[0] if front else _best(fitted or belief, belief, generator)
    warnings = [
        *cautions.about_the_log(belief),
        *cautions.about_option(belief, option, "The best setting"),
        *cautions.unproven(belief, option),
        *(front.warnings if front else ()),
    ]
    return Answer(pvector([option]), pvector(warnings))


def _best(belief: Belief, reported: Belief, generator: np.random.Generator) -> Option:
    """Maximise a lower confidence bound on the utility, and compare the result with setting nothing.

    The option's forecast is that of `reported`.
    """
    space, utility = belief.space, utility_of(belief, belief.space)
    found = recommendation_search(belief, utility, generator)
    scores = found.score(belief.data.priors.decision.recommendation_coefficient)
    best, nothing = found.points[scores.argmax()], np.full(len(space.knobs), np.nan)
    best = _without_idle_knobs(utility, best)
    caveat = "doubt and failures" if belief.failures else "doubt"
    reason = f"It has the best expected {belief.problem.target}, allowing for {caveat}."
    if (value := belief.problem.value) is not None:
        reason = f"It is expected to come nearest to {value:g}, allowing for {caveat}."
    if space.optional.all() and (
        np.isnan(best).all() or evaluate(utility, nothing[None]).score(0)[0] >= scores.max()
    ):
        best, reason = nothing, "No setting is expected to do better than leaving things alone."
    if reported is not belief:
        reason += " The policy's family helped to choose it; its forecast rests on the log alone."
    return replace(assess(reported, [setting_of(space, best)])[0], reason=reason)


def _without_idle_knobs(utility: Utility, point: NDArray) -> NDArray:
    """Leave alone, one at a time, the knobs whose setting probably gains nothing.

    A small chance of a large effect can raise the expected target. That is a reason to try a knob, but not to
    adopt it. If the experiments' results rest on the knob, though, the gamble is to leave it alone. Such a
    knob is left alone only if that costs next to nothing in expectation.
    """
    belief, space, priors = utility.belief, utility.belief.space, utility.belief.data.priors.decision
    while len(blocks := np.unique(space.blocks[~np.isnan(point) & space.optional])):
        points = np.vstack([point, np.where(space.blocks == blocks[:, None], np.nan, point)])
        gains, margins = utility.appraise(points)
        # The gains are net of the knobs' penalties, so in a draw where a knob is idle it does slight harm.
        helps = (gains[0] > gains[1:]).mean(1)
        if not belief.history.failed:  # Then only a cause can help, whatever Monte Carlo error suggests.
            helps = np.minimum(helps, (space.blocks == blocks[:, None]) @ _most_reach(belief, point))
        relied_on = np.isin(blocks, _standing(belief)) & (
            (gains[0] - gains[1:]).mean(1) >= priors.idle_effect
        )
        permitted = space.allows(points[1:]) | np.isnan(points[1:]).all(1)
        helps[relied_on | ~permitted | (margins.breach[1:] > margins.breach[0])] = 1
        if helps.min() >= priors.likely_help:
            break
        point = points[1 + helps.argmin()]
    return point


def _standing(belief: Belief) -> NDArray:
    """Return the blocks that most experiments set, unless varying them has exposed a hidden cause."""
    columns, was_set = belief.knobs.columns, belief.data.was_set[belief.data.was_set.any(1)]
    exposed = belief.surrogate.confounded[columns, belief.outputs[0]] > 0.5
    exposed &= np.isin(np.array(belief.names)[columns], list(cautions.tested_variables(belief)))
    return belief.space.blocks[(2 * was_set[:, columns].sum(0) > len(was_set)) & ~exposed]


def _most_reach(belief: Belief, point: NDArray) -> NDArray:
    """Bound each knob's probability of acting on an output by a path that no knob of `point` blocks."""
    onward, columns = belief.surrogate.ancestors.copy(), belief.knobs.columns
    onward[columns[~np.isnan(point)]], onward[list(belief.outputs)] = 0, 1
    return np.minimum(np.minimum(belief.surrogate.edges[columns], onward).sum(1), belief.relevance)


def _placeholder(belief: Belief, generator: np.random.Generator) -> Option:
    """Return a stand-in for the recommendation before anything has been measured.

    It sets nothing or, where every knob must be set, is an allowed setting near the middle that has not
    failed.
    """
    space, point = belief.space, np.full(len(belief.space.knobs), np.nan)
    if not space.optional.all():
        points = random_points(space, 256, generator)
        offsets = ((points - points.mean(0)) ** 2 * space.ordered).sum(1)
        point = points[np.lexsort([offsets, only_failed(belief, points)])[0]]
    reason = "Nothing has been measured, so no setting is known to be better than another."
    return replace(assess(belief, [setting_of(space, point)])[0], reason=reason)
