"""The weights of a run's reward components."""

import math
from collections.abc import Iterable, Iterator, Mapping

from core.errors import InputError
from core.rewards.registry import FINAL, REWARDS

PLUGIN_HINT = "If a plugin defines it, add --plugin FILE.py."


class Weights(Mapping[str, float]):
    """An immutable weight for each component that a run computes, whether or not it is enabled.

    `Weights(structure=1)` has the built-in components' defaults for the rest. Whatever the order given, the
    built-in names come first and any others follow alphabetically. Arrays of rewards keep that order.
    """

    def __init__(self, start: Mapping[str, float] | None = None, /, **changes: float) -> None:
        given = {**({name: each.weight for name, each in REWARDS.items()} | dict(start or {})), **changes}
        self._weights = {name: float(given[name]) for name in (*REWARDS, *sorted(given.keys() - REWARDS))}
        for name, weight in self.items():
            if not (math.isfinite(weight) and weight >= 0):
                raise InputError(f"The weight of {name} must be a finite number, 0 or more, not {weight}.")
        if not self.enabled:
            raise InputError("Every reward component is disabled; give at least one a weight above 0.")

    def __getitem__(self, name: str) -> float:
        return self._weights[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._weights)

    def __len__(self) -> int:
        return len(self._weights)

    def __hash__(self) -> int:
        return hash(tuple(self.items()))

    def __repr__(self) -> str:
        return f"Weights({self._weights})"

    def __str__(self) -> str:
        return ",".join(f"{name}={weight:g}" for name, weight in self.items())

    @property
    def enabled(self) -> tuple[str, ...]:
        return tuple(name for name, weight in self.items() if weight > 0)

    @property
    def channels(self) -> tuple[str, ...]:
        """The names along the last axis of an array of rewards: the components, and then the final reward."""
        return (*self, FINAL)

    def changed(self, changes: Mapping[str, float]) -> "Weights":
        return Weights({**self, **{self._known(name): weight for name, weight in changes.items()}})

    def without(self, names: Iterable[str]) -> "Weights":
        return self.changed(dict.fromkeys(names, 0.0))

    def only(self, name: str) -> "Weights":
        """Give the component `name` the weight 1, and the others 0."""
        return self.changed(dict.fromkeys(self, 0.0) | {name: 1.0})

    def _known(self, name: str) -> str:
        if name not in self:
            raise InputError(
                f"Unknown reward component {name!r}; use one of {', '.join(self)}. {PLUGIN_HINT}"
            )
        return name


def parse_weights(text: str, base: Weights) -> Weights:
    """Return `base` with the changes in `text`, such as "optimization=1,structure=1"."""
    changes: dict[str, float] = {}
    for part in text.split(","):
        name, _, number = (piece.strip() for piece in part.partition("="))
        if base._known(name) in changes:
            raise InputError(f"The weight of {name} is given twice; give it once.")
        try:
            changes[name] = float(number)
        except ValueError as error:
            raise InputError(f"Write weights as NAME=NUMBER, such as structure=1, not {part!r}.") from error
    return base.changed(changes)
