"""The gates' claims: turning measurements into checks, with intervals corrected for multiple testing.

It also says which score each reward component should improve, and when the systems leave no room for that.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pyrsistent import PMap, pmap

from core.simulation.evaluation import Outcomes
from validation.gates.arms import Arm
from validation.scores import BRIER_DURING, COVERAGE, HIT_RATE, REGRET, Score, brier_path, hit_path
from validation.statistics import mean_interval
from validation.verdicts import Check

RECOMMENDATION_REGRET = Score(
    "recommendation_regret", "Recommendation regret", -1, lambda o: o.optimum - o.recommended[:, 1:].mean(1)
)
OWN_SCORE: PMap[str, Score] = pmap(
    {"optimization": REGRET, "structure": BRIER_DURING, "parent": HIT_RATE, "exploration": COVERAGE}
)


_LEVEL = 0.95
BACKWARDS = "learning backwards"  # what every check says of a flipped sign


@dataclass(frozen=True)
class Claim:
    """A claim about the mean of independent `values`.

    The kind "above" passes if the whole interval lies above `bound`, and "not below" if any of it reaches
    `bound`.
    """

    name: str
    values: ArrayLike
    measure: str  # what the values are
    advice: str  # what to look at if the claim fails
    bound: float = 0.0
    kind: Literal["above", "not below"] = "above"
    learned: bool = False  # whether the values are what training gained, so that below 0 it did harm


def fact(name: str, share: float, measure: str, advice: str) -> Check:
    """Make a check that has no sampling error, and passes only if `share` is exactly 1."""
    passed = bool(share == 1)
    detail = f"{measure}: all." if passed else f"{measure}: expected all, saw {share:.1%}. {advice}"
    return Check(name, passed, float(share), (float(share), float(share)), detail)


def level_for(claims: int) -> float:
    """Return the Bonferroni level at which this many intervals all hold 95% of the time."""
    return 1 - (1 - _LEVEL) / max(claims, 1)


def judge(claims: Sequence[Claim]) -> list[Check]:
    """Check each claim with a Student t interval, widened for the number of claims."""
    checks = []
    for claim in claims:
        mean = mean_interval(claim.values, level_for(len(claims)))
        low, high = mean.interval or (-np.inf, np.inf)
        passed = low > claim.bound if claim.kind == "above" else high >= claim.bound
        wanted = "an interval wholly above" if claim.kind == "above" else "an interval that reaches"
        detail = f"{claim.measure}; must be {claim.kind} {claim.bound:g}."
        if not passed:
            seen = f"[{low:.3g}, {high:.3g}]"
            backwards = f"It is {BACKWARDS}: a sign may be flipped. " * bool(claim.learned and high < 0)
            detail = (
                f"{claim.measure}: expected {wanted} {claim.bound:g}, saw {seen}. {backwards}{claim.advice}"
            )
        checks.append(Check(claim.name, bool(passed), mean.estimate, mean.interval, detail))
    return checks


def _pooled(outcomes: Sequence[Outcomes]) -> Outcomes:
    return Outcomes(*(np.concatenate(parts) for parts in zip(*outcomes, strict=True)))


def no_room(component: str, untrained: Arm) -> str | None:
    """Return the reason why no policy could improve a component's score on these systems, or None.

    It looks at the systems and the untrained policy, never at the rewards or at training, so a broken engine
    cannot use it as an excuse.
    """
    seen = _pooled(untrained.outcomes)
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
    """Word a reason from `no_room` as an entry of `Report.unjudged`."""
    return f"{component}: {reason}, so there is nothing to learn."


def trial_outcomes(outcomes: Outcomes) -> NDArray:
    """Return what each trial achieved for each component, as `[systems, trials, components]`."""
    earlier = outcomes.sets.cumsum(1) - outcomes.sets
    familiarity = np.log1p(earlier).mean(-1, where=outcomes.sets)
    return np.stack(
        [outcomes.gains[..., 0], -np.diff(brier_path(outcomes)), hit_path(outcomes), -familiarity], -1
    )
