"""The aims of a campaign: whether its trials, its final recommendation or the causes matter most."""

from typing import Literal

from pyrsistent import PMap, pmap

Aim = Literal["balanced", "explore", "exploit", "causes"]
# What a user may ask for. No policy is involved in widening an operating window.
StudyAim = Literal["balanced", "explore", "exploit", "causes", "window"]

# The policy sees the aim as one number. At 0 only the trials' results count, at 1 only the final
# recommendation, and at 2 only what is learned of the target's causes.
AIMS: PMap[str, float] = pmap({"exploit": 0.0, "balanced": 0.5, "explore": 1.0, "causes": 2.0})
