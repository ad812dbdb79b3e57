"""The rewards, networks and algorithms that a user's own files add to the built-in ones.

They travel with a run's settings as a value, so loading a plugin changes no table of this package.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from pyrsistent import PMap, pmap

from core.rewards.registry import Reward

if TYPE_CHECKING:
    from core.learning.types import Algorithm
    from core.policy.architectures import HaikuNetwork


class Origin(NamedTuple):
    """The file that defines a part, and a digest of its contents."""

    file: str
    sha256: str


@dataclass(frozen=True)
class Plugins:
    rewards: PMap[str, Reward] = field(default_factory=pmap)
    networks: PMap[str, "HaikuNetwork"] = field(default_factory=pmap)
    algorithms: PMap[str, "Algorithm"] = field(default_factory=pmap)
    origins: PMap[str, Origin] = field(default_factory=pmap)  # by kind and name, such as "reward sparse"

    def every_algorithm(self) -> Mapping[str, "Algorithm"]:
        """Return the built-in algorithms and then these, by name."""
        from core.learning.algorithms import ALGORITHMS  # Here, because they import JAX.

        return {**ALGORITHMS, **dict(sorted(self.algorithms.items()))}

    def algorithm(self, name: str) -> "Algorithm":
        return self.every_algorithm()[name]

    def blame(self, *parts: str) -> str:
        """Return advice to check those of `parts`, such as "network small", that a plugin defines, or ""."""
        own = [
            f"the {part} of the plugin {self.origins[part].file}" for part in parts if part in self.origins
        ]
        return f"Check {' and '.join(own)}." if own else ""


NO_PLUGINS = Plugins()
