"""The names and weights of the reward components."""

import math
from collections.abc import Iterable
from dataclasses import astuple, dataclass, replace

from core.errors import InputError

COMPONENTS = ("optimization", "structure", "parent", "exploration")
# Arrays of rewards hold the components and then the reward for the final recommendation.
CHANNELS = (*COMPONENTS, "final")


def _check_component(name: str) -> str:
    if name not in COMPONENTS:
        raise InputError(f"Unknown reward component {name!r}; use one of {', '.join(COMPONENTS)}.")
    return name


@dataclass(frozen=True)
class Weights:
    optimization: float = 1.0
    structure: float = 0.5
    parent: float = 0.3
    exploration: float = 0.1

    def __post_init__(self) -> None:
        for name, weight in zip(COMPONENTS, astuple(self), strict=True):
            if not (math.isfinite(weight) and weight >= 0):
                raise InputError(f"The weight of {name} must be a finite number, 0 or more, not {weight}.")
        if not any(astuple(self)):
            raise InputError("Every reward component is disabled; give at least one a weight above 0.")

    def __str__(self) -> str:
        return ",".join(f"{name}={getattr(self, name):g}" for name in COMPONENTS)

    @property
    def enabled(self) -> tuple[str, ...]:
        return tuple(name for name in COMPONENTS if getattr(self, name) > 0)

    def without(self, names: Iterable[str]) -> "Weights":
        return replace(self, **{_check_component(name): 0.0 for name in names})


BALANCED = Weights(structure=1.0)


def only(name: str) -> Weights:
    """Return the weights that give the component `name` 1 and the others 0."""
    return Weights(*(float(other == _check_component(name)) for other in COMPONENTS))


def parse_weights(text: str, base: Weights) -> Weights:
    """Return `base` with the changes in `text`, such as "optimization=1,structure=1"."""
    changes: dict[str, float] = {}
    for part in text.split(","):
        name, _, number = (piece.strip() for piece in part.partition("="))
        if _check_component(name) in changes:
            raise InputError(f"The weight of {name} is given twice; give it once.")
        try:
            changes[name] = float(number)
        except ValueError as error:
            raise InputError(f"Write weights as NAME=NUMBER, such as structure=1, not {part!r}.") from error
    return replace(base, **changes)
