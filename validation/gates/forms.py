"""The gates' random systems, on which the choice of experiment matters enough to be measured in a minute.

All have the same shapes, so that the gates share their compiled code.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from core.simulation.course import Course, Lesson
from core.systems.families import Family, Form, random_task, stack_tasks
from core.systems.parametric import Mechanisms, ParametricSimulator, signal
from core.systems.tasks import Task

BANK_SIZE = 256
# Linear systems with several causes. Observation alone cannot tell their causes from their effects.
FAMILY = Family(5, 5, ("collider", "erdos_renyi", "scale_free"), ("linear",), settable=1, reach=(2.5, 4))
# With one knob a trial, a trial that is spent on the wrong knob teaches nothing.
ONE_KNOB = replace(FAMILY, set_sizes=(1,))

_SLOPE, _SHARPNESS, _INTERACTION = 1.3, 0.65, 0.4
_ROWS = 256
_TRAINING, _UNSEEN = 2, 3  # streams that `core.simulation.course` does not use


def task_of_form(generator: np.random.Generator, family: Family, form: Form) -> Task:
    """A linear system of `family`, with each edge bent unless `form` is linear.

    A bent edge is flat at the centre and steepens outwards, so observations show little of it and a bold
    experiment much. In an interacting system, the effect of a variable's first cause also depends on its
    second, and the target always has two.
    """
    task = random_task(generator, family, family.most)
    while form == "interacting" and task.parents.sum() < 2:
        task = random_task(generator, family, family.most)
    if form == "linear":
        return task
    slope = task.model.slope
    joint = (slope[:, 1] != 0) * np.abs(slope[:, :2]).mean(1) * generator.choice([-1, 1], len(slope))
    model = task.model._replace(
        slope=_SLOPE * slope,
        step=-_SLOPE * slope / _SHARPNESS,
        centre=np.zeros(slope.shape),
        sharpness=np.full(slope.shape, _SHARPNESS),
        product=(form == "interacting") * _INTERACTION * joint,
    )
    rows = model.offset[:, None] + model.noise[:, None] * generator.normal(size=(len(slope), _ROWS))
    for child in range(task.target + 1):
        rows[child] += signal(Mechanisms(*(field[child] for field in model)), rows[model.parents[child]])
    return task._replace(model=model, spread=rows[task.target].std())


def _bank(family: Family, forms: Sequence[Form], stream: int, seed: int, count: int) -> Task:
    generator = np.random.default_rng((stream, seed))
    return stack_tasks([task_of_form(generator, family, forms[at % len(forms)]) for at in range(count)])


def course_of_forms(family: Family, forms: Sequence[Form], seed: int) -> Course:
    """System number `n` of an unseen bank has the form `forms[n % len(forms)]`."""
    lesson = Lesson("random", _bank(family, forms, _TRAINING, seed, BANK_SIZE), 1.0)
    return Course(ParametricSimulator(), (lesson,), partial(_bank, family, forms, _UNSEEN))
