"""What to adopt if the campaign stopped now."""

from dataclasses import replace

import numpy as np
from pyrsistent import pvector

from core.acquisition.measured import measured_rows
from core.acquisition.optimize import evaluate, only_failed, recommendation_search
from core.acquisition.utility import OUTRANKED, utility_of
from core.advice import cautions
from core.advice.forecast import assess
from core.belief.posterior import Belief
from core.campaign.advice import Answer, Option
from core.campaign.first_design import no_forecast
from core.campaign.pareto import pareto
from core.space.sampling import random_points
from core.space.snapping import setting_of


def recommend(belief: Belief, seed: int, front: Answer | None = None) -> Answer:
    """Return the setting with the best expected target that keeps the limits. It may be to set nothing.

    With several objectives it is the first option of the Pareto `front`, which is found unless it is given.
    """
    generator = np.random.default_rng([seed % 2**64, 2])
    if not len(measured_rows(belief)):
        return Answer(pvector([_placeholder(belief, generator)]), pvector([no_forecast(belief)]))
    front = (front or pareto(belief, seed)) if belief.problem.objectives else None
    option = front.options[0] if front else _best(belief, generator)
    warnings = [
        *cautions.about_the_log(belief),
        *cautions.about_option(belief, option, "The best setting"),
        *cautions.unproven(belief, option),
        *(front.warnings if front else ()),
    ]
    return Answer(pvector([option]), pvector(warnings))


def _best(belief: Belief, generator: np.random.Generator) -> Option:
    """Maximise a lower confidence bound on the utility, and compare the result with setting nothing."""
    space, utility = belief.space, utility_of(belief, belief.space)
    found = recommendation_search(belief, utility, generator)
    scores = found.score(belief.data.priors.decision.recommendation_coefficient)
    scores += 1e9 * OUTRANKED * only_failed(belief, found.points)
    best, nothing = found.points[scores.argmax()], np.full(len(space.knobs), np.nan)
    caveat = "doubt and failures" if belief.failures else "doubt"
    reason = f"It has the best expected {belief.problem.target}, allowing for {caveat}."
    if (value := belief.problem.value) is not None:
        reason = f"It is expected to come nearest to {value:g}, allowing for {caveat}."
    if space.optional.all() and evaluate(utility, nothing[None]).score(0)[0] >= scores.max():
        best, reason = nothing, "No setting is expected to do better than leaving things alone."
    return replace(assess(belief, [setting_of(space, best)])[0], reason=reason)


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
