"""What to optimise, and what may be set in order to do it."""

from core.problem.definition import Problem
from core.problem.parts import (
    Bound,
    Candidates,
    Descriptors,
    Goal,
    Knob,
    Limit,
    Mixture,
    Objective,
    Scale,
    Setting,
    Tie,
    Value,
)

__all__ = [
    "Bound",
    "Candidates",
    "Descriptors",
    "Goal",
    "Knob",
    "Limit",
    "Mixture",
    "Objective",
    "Problem",
    "Scale",
    "Setting",
    "Tie",
    "Value",
]
