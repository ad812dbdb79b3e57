"""Small systems whose best action is known, for `cbo sanity-check`."""

from itertools import product

import numpy as np

from core.simulation.course import Course, Lesson
from core.systems.families import MOST_PARENTS, Mechanisms, ParametricSimulator, parametric_task, stack_tasks
from core.systems.tasks import Task, take
from validation.gates.arms import BANK_SIZE

KINDS = ("variable", "value", "state")
SLOPE = 0.95
REACH = 2.0  # the knobs' upper bound
SUMMIT = 0.8  # where the hill peaks
_SIZE, _TARGET, _EFFECT = 5, 3, 4


def _task(cause: int, slope: float, hill: float, knobs: list[int], low: float) -> Task:
    """Build a system of three independent variables, a target that follows `cause`, and an effect of it."""
    slopes, steps, bumps, centres = np.zeros((4, _SIZE, MOST_PARENTS))
    parents = np.zeros((_SIZE, MOST_PARENTS), np.int32)
    parents[_TARGET, 0], slopes[_TARGET, 0], bumps[_TARGET, 0], centres[_TARGET, 0] = (
        cause,
        slope,
        hill,
        SUMMIT,
    )
    parents[_EFFECT, 0], slopes[_EFFECT, 0] = _TARGET, 0.7
    none, noise = np.zeros(_SIZE), np.array([1, 1, 1, 0.3, 0.7])
    model = Mechanisms(
        parents, slopes, steps, bumps, centres, np.full(slopes.shape, 0.6), none, none, noise, none
    )
    reach = np.outer([low, REACH], np.ones(_SIZE))
    return parametric_task(model, _SIZE, _TARGET, np.isin(np.arange(_SIZE), knobs), reach, 1.0, 1)


def known_tasks(kind: str) -> list[Task]:
    knobs = [0, 1, 2, _EFFECT]
    if kind == "variable":  # Each knob has a single value, so only the choice of knob matters.
        return [_task(0, SLOPE, 0, knobs, REACH)] * 6
    if kind == "value":
        return [_task(0, 0, 4, [0], -REACH)] * 6
    return [_task(cause, sign * SLOPE, 0, knobs, -REACH) for cause, sign in product(range(3), (-1, 1))]


def known_course() -> Course:
    """Return a course of the known tasks, in which system `n` is of the kind `KINDS[n % 3]`."""
    bank = stack_tasks([task for trio in zip(*map(known_tasks, KINDS), strict=True) for task in trio])
    count = len(bank.sign)

    def repeated(_: int, size: int) -> Task:
        return take(bank, np.arange(size) % count)

    # A bank of the other gates' size shares their compiled step.
    return Course(ParametricSimulator(), (Lesson("known", repeated(0, BANK_SIZE), 1.0),), repeated)
