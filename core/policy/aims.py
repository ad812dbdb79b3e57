"""What a campaign is for."""

from typing import Literal

from pyrsistent import PMap, pmap

Aim = Literal["balanced", "explore", "exploit"]

# The share of the objective that rests on the final recommendation rather than on the trials.
AIMS: PMap[str, float] = pmap({"exploit": 0.0, "balanced": 0.5, "explore": 1.0})
