"""From measurements to verdicts, with intervals that allow for the number of claims."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from validation.statistics import mean_interval
from validation.verdicts import Check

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
