"""From measurements to verdicts, with intervals that allow for the number of claims."""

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

# MERGED What each reward component is meant to achieve, and whether the systems leave room to achieve it.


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


# MERGED From measurements to verdicts, with intervals that allow for the number of claims.


LEVEL = 0.95


@dataclass(frozen=True)
class Claim:
    """That the mean of independent `values` lies above `bound`, or at least is not shown to lie below it."""

    name: str
    values: ArrayLike
    measure: str  # what the values are
    advice: str  # what to look at if the claim fails
    bound: float = 0.0
    kind: Literal["above", "not below"] = "above"


def fact(name: str, share: float, measure: str, advice: str) -> Check:
    """A check without sampling error: `share` must be exactly 1."""
    passed = bool(share == 1)
    detail = f"{measure}: all." if passed else f"{measure}: expected all, saw {share:.1%}. {advice}"
    return Check(name, passed, float(share), (float(share), float(share)), detail)


def level_for(claims: int) -> float:
    """Bonferroni's level for each interval, at which all of them hold together 95% of the time."""
    return 1 - (1 - LEVEL) / max(claims, 1)


def judge(claims: Sequence[Claim]) -> list[Check]:
    checks = []
    for claim in claims:
        mean = mean_interval(claim.values, level_for(len(claims)))
        low, high = mean.interval or (-np.inf, np.inf)
        passed = low > claim.bound if claim.kind == "above" else high >= claim.bound
        wanted = "an interval wholly above" if claim.kind == "above" else "an interval that reaches"
        detail = f"{claim.measure}; must be {claim.kind} {claim.bound:g}."
        if not passed:
            seen = f"[{low:.3g}, {high:.3g}]"
            detail = f"{claim.measure}: expected {wanted} {claim.bound:g}, saw {seen}. {claim.advice}"
        checks.append(Check(claim.name, bool(passed), mean.estimate, mean.interval, detail))
    return checks
