"""The records of an explanation. All numbers are in the user's units; intervals are 90%."""

from dataclasses import dataclass, field
from typing import Literal

from pyrsistent import PMap, PVector, pmap

from core.campaign.advice import Estimate, Option
from core.problem import Value

Shape = Literal["rises", "falls", "peaks", "dips", "labels", "uneven", "depends", "varies", "unclear"]


@dataclass(frozen=True)
class Pathway:
    """A chain of direct causes from a knob to an output. `through` is empty for a direct effect."""

    through: tuple[str, ...]
    probability: float  # a lower bound on the probability that all its edges exist
    apparent: bool = False  # whether a column on it may merely follow the same knobs as the output


@dataclass(frozen=True)
class Comparison:
    """The change in the expected target as a knob goes from one value to another, by each kind of row alone.

    `observations` is the association that they show, and `experiments` what setting the knob did. One that
    cannot be given is None, and `note` says why.
    """

    between: tuple[Value, Value] | None
    observations: Estimate | None
    experiments: Estimate | None
    note: str


@dataclass(frozen=True)
class Effect:
    """How far a knob moves an expected output over its range. It is NaN until that output has been measured.

    The `shape` is "unclear" if no effect is likely, and "varies" if an effect is likely but no direction is.
    It is "uneven" if only the extremes are clear, and "depends" if the curve differs with the other knobs.
    `highest` and `lowest` are the knob's values at the extremes of the average curve, or None unless those
    likely differ. Only an effect on the target has a `comparison`, if the log has both kinds of row.
    """

    size: float
    interval: tuple[float, float]
    shape: Shape = "unclear"
    highest: Value | None = None
    lowest: Value | None = None
    paths: tuple[Pathway, ...] = ()
    summary: str = ""
    comparison: Comparison | None = None


@dataclass(frozen=True)
class Interaction:
    """How far either knob's effect changes over the other's range."""

    knobs: tuple[str, str]
    size: float
    interval: tuple[float, float]

    @property
    def clear(self) -> bool:
        return self.interval[0] > 0


@dataclass(frozen=True)
class DescriptorEffect:
    """A descriptor that goes with the effects of a knob's labels on the target."""

    name: str
    correlation: Estimate  # over the labels, between the descriptor and the label's average effect


@dataclass(frozen=True)
class Outlook:
    """What further experiments could add to the `best` setting, and whether to go on.

    `chance` is the probability that the `remaining_gain` is within the `tolerance`. `noise` is the standard
    deviation of one run.
    """

    best: Option
    remaining_gain: Estimate
    chance: float
    tolerance: float
    noise: float
    stop: bool
    reason: str


@dataclass(frozen=True)
class Explanation:
    """What the knobs do, and whether to stop.

    `effects` are on the target, by knob. `outcomes` holds the same for each other objective and limited
    variable. `descriptors` holds those that matter, the strongest first, for each knob that has some.
    """

    effects: PMap[str, Effect]
    outcomes: PMap[str, PMap[str, Effect]]
    interactions: PVector[Interaction]  # the strongest first
    outlook: Outlook
    warnings: PVector[str]
    descriptors: PMap[str, tuple[DescriptorEffect, ...]] = field(default_factory=pmap)

    @property
    def remaining_gain(self) -> Estimate:
        return self.outlook.remaining_gain

    @property
    def stop(self) -> bool:
        return self.outlook.stop
