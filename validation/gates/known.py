"""Small tasks whose best action is known."""

from itertools import product

import numpy as np

from core.simulation.course import Course, Lesson
from core.systems.families import parametric_task, stack_tasks
from core.systems.parametric import MOST_PARENTS, Mechanisms, ParametricSimulator
from core.systems.tasks import Task, take
from validation.gates.forms import BANK_SIZE

KINDS = ("variable", "value", "state")
BEST_ACTIONS = {
    "variable": "set the one cause, not a bystander or an effect",
    "value": "set the one knob to the top of a hill inside its range",
    "state": "set whichever knob the data show to be the cause, in the direction that they show",
}
SLOPE, REACH, SUMMIT = 0.95, 2.0, 0.8
_SIZE, _TARGET, _EFFECT = 5, 3, 4


def _task(cause: int, slope: float, hill: float, knobs: list[int], low: float) -> Task:
    """Three independent variables, a target that follows `cause`, and an effect of the target."""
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
    """System number `n` of an unseen bank is of the kind `KINDS[n % 3]`."""
    bank = stack_tasks([task for trio in zip(*map(known_tasks, KINDS), strict=True) for task in trio])
    count = len(bank.sign)

    def repeated(_: int, size: int) -> Task:
        return take(bank, np.arange(size) % count)

    # A bank of the other gates' size shares their compiled step.
    return Course(ParametricSimulator(), (Lesson("known", repeated(0, BANK_SIZE), 1.0),), repeated)
