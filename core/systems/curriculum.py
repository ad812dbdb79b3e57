"""The order in which training meets random systems."""

from dataclasses import dataclass

from core.systems.families import Family


@dataclass(frozen=True)
class Stage:
    name: str
    family: Family
    padded: int  # stages of one padded size share their compiled code
    until: float  # the share of the run after which the next stage starts


CURRICULUM = (
    Stage("simple", Family(3, 4, ("chain", "fork", "collider"), ("linear",), (1,)), 6, 0.1),
    Stage("nonlinear", Family(4, 6, forms=("linear", "nonlinear")), 6, 0.3),
    Stage("interacting", Family(4, 6, set_sizes=(1, 2, 3, 5), confounded=0.25), 6, 0.6),
    Stage("large", Family(6, 14, set_sizes=(2, 3, 14), confounded=0.25), 14, 1.0),
)
