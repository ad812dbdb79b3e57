"""What a campaign is for."""

from typing import Literal

from pyrsistent import PMap, pmap

Aim = Literal["balanced", "explore", "exploit", "causes"]

# The aims lie on one scale. At 0 only the trials count, at 1 only the final recommendation, and at 2 what is
# learned of the target's causes.
AIMS: PMap[str, float] = pmap({"exploit": 0.0, "balanced": 0.5, "explore": 1.0, "causes": 2.0})
