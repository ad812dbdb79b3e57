"""What each reward component is meant to achieve, and whether the systems leave room to achieve it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pyrsistent import PMap, pmap

from core.simulation.evaluation import Outcomes
from validation.gates.arms import Arm
from validation.scores import BRIER_DURING, COVERAGE, HIT_RATE, REGRET, Score, brier_path, hit_path

RECOMMENDATION_REGRET = Score(
    "recommendation_regret", "Recommendation regret", -1, lambda o: o.optimum - o.recommended[:, 1:].mean(1)
)
OWN_SCORE: PMap[str, Score] = pmap(
    {"optimization": REGRET, "structure": BRIER_DURING, "parent": HIT_RATE, "exploration": COVERAGE}
)


def pooled(outcomes: Sequence[Outcomes]) -> Outcomes:
    return Outcomes(*(np.concatenate(parts) for parts in zip(*outcomes, strict=True)))


def no_room(component: str, untrained: Arm) -> str | None:
    """Why no policy could improve a component's outcome on these systems, if that is so.

    It looks at the systems and the untrained policy, never at the rewards or at training, so a broken engine
    cannot use it as an excuse.
    """
    seen = pooled(untrained.outcomes)
    hits = hit_path(seen)
    if component == "parent" and (hits == hits[:, :1]).all():
        return "every experiment sets the same share of the target's parents"
    if component == "exploration" and (seen.sets == seen.knobs[:, None]).all():
        return "every experiment sets every knob"
    if component == "structure" and brier_path(seen)[:, 0].mean() < 0.01:
        return "the first observations already reveal the target's parents"
    if component in ("optimization", "final") and np.ptp(seen.gains) < 1e-6:
        return "no knob changes the target"
    if component == "final" and seen.recommended[:, 0].mean() > 0.95 * seen.optimum.mean():
        return "the first observations already reveal the best setting"
    return None


def nothing_to_learn(component: str, reason: str) -> str:
    """The entry of `Report.unjudged` for a reason from `no_room`."""
    return f"{component}: {reason}, so there is nothing to learn."


def trial_outcomes(outcomes: Outcomes) -> NDArray:
    """`[systems, trials, components]`: what each trial really achieved, in each component's terms."""
    earlier = outcomes.sets.cumsum(1) - outcomes.sets
    familiarity = np.log1p(earlier).mean(-1, where=outcomes.sets)
    return np.stack(
        [outcomes.gains[..., 0], -np.diff(brier_path(outcomes)), hit_path(outcomes), -familiarity], -1
    )
