"""The reward components by name. Each is one function from `Candidates` to a reward for each candidate.

Both training loops fill in `Candidates`, and a plugin's rewards join these. The commands' help lists the
names, so this module imports neither NumPy nor JAX.
"""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from core.arrays import Array

FINAL = "final"  # the channel after the components: the reward for the final recommendation


class Candidates(NamedTuple):
    """What a reward may know of one decision: the candidates, the belief about them, and the truth."""

    sets: "Array"  # [candidates, variables] true where a candidate sets a variable
    values: "Array"  # [candidates, variables] standardised, and 0 where not set
    mean: "Array"  # [candidates] the gain that the belief expects
    spread: "Array"  # [candidates] its standard deviation
    gains: "Array"  # [candidates] the true gain that the trial is credited with
    information: "Array"  # [candidates] how much its outcome would mend the parent probabilities
    parents: "Array"  # [variables] true for the target's true parents
    parent_probabilities: "Array"  # [variables] as believed
    tried: "Array"  # [variables] how often each has been set
    trials_left: "Array"  # counting this one


class Reward(NamedTuple):
    """A reward component, its default weight, and what each aim but `balanced` multiplies that weight by."""

    function: Callable[[Candidates], "Array"]
    weight: float = 0.0
    exploit: float = 1.0
    explore: float = 1.0
    causes: float = 1.0


# A run's components with their names, in the order of its arrays. Hashable, to key a compilation.
Rewards = tuple[tuple[str, Reward], ...]


def optimization(candidates: Candidates) -> "Array":
    """Reward the true gain of the trial."""
    return candidates.gains


def structure(candidates: Candidates) -> "Array":
    """Reward what the trial reveals of the target's parents."""
    return candidates.information


def parent(candidates: Candidates) -> "Array":
    """Reward the share of the knobs set that are true parents of the target."""
    return (candidates.sets & candidates.parents).sum(-1) / candidates.sets.sum(-1)


def exploration(candidates: Candidates) -> "Array":
    """Reward rarely tried knobs: the mean, over the knobs set, of 1 / (1 + times set before)."""
    return (candidates.sets / (1 + candidates.tried)).sum(-1) / candidates.sets.sum(-1)


# `optimization` comes first, since the final reward takes its unit from the first channel.
REWARDS: Mapping[str, Reward] = MappingProxyType(
    {
        "optimization": Reward(optimization, 1.0, exploit=2, explore=0, causes=0),
        "structure": Reward(structure, 0.5, causes=10),
        "parent": Reward(parent, 0.3, causes=0),
        "exploration": Reward(exploration, 0.1),
    }
)
