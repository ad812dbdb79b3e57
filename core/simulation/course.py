"""The systems that a run trains on, and the unseen ones that it is judged on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from core.systems.compiled import equation_bank
from core.systems.families import CURRICULUM, Family, ParametricSimulator, random_bank
from core.systems.system import System
from core.systems.tasks import Simulator, Task, take

_BANK_SIZE = 1024
# Training and evaluation draw from different streams, so no seed gives them the same system.
_TRAINING, _UNSEEN = 0, 1


@dataclass(frozen=True, eq=False)
class Lesson:
    """One stage of a run, with the bank of systems that it samples from."""

    name: str
    bank: Task
    until: float  # the share of the run after which the next lesson starts


@dataclass(frozen=True, eq=False)
class Course:
    """The stages of a run in order, and a source of unseen systems to judge it on."""

    simulator: Simulator
    lessons: tuple[Lesson, ...]
    unseen: Callable[[int, int], Task]  # (seed, count) -> a bank to judge on
    typical: int = 0  # the index of the lesson on which the rewards are calibrated

    def stage_at(self, step: int, steps: int) -> int:
        """Return the index of the lesson that `step`, counted from 0, falls in, in a run of `steps`."""
        return sum(step >= lesson.until * steps for lesson in self.lessons[:-1])


def _unseen(family: Family, padded: int, seed: int, count: int) -> Task:
    return random_bank((_UNSEEN, seed), family, count, padded)


def curriculum_course(seed: int) -> Course:
    """Train on the curriculum, and judge on new systems like its last stage's, from 4 variables up."""
    lessons = tuple(
        Lesson(
            stage.name,
            random_bank((_TRAINING, seed, at), stage.family, _BANK_SIZE, stage.padded),
            stage.until,
        )
        for at, stage in enumerate(CURRICULUM)
    )
    last = CURRICULUM[-1]
    unseen = partial(_unseen, replace(last.family, fewest=4), last.padded)
    return Course(ParametricSimulator(), lessons, unseen, typical=len(lessons) - 2)


def family_course(family: Family, seed: int, size: int = _BANK_SIZE) -> Course:
    """Train and judge on random systems of one family."""
    lesson = Lesson("random", random_bank((_TRAINING, seed), family, size, family.most), 1.0)
    return Course(ParametricSimulator(), (lesson,), partial(_unseen, family, family.most))


def system_course(systems: Sequence[System]) -> Course:
    """Train on a user's own systems, and judge on the same ones with fresh rows and parameters."""
    simulator, bank = equation_bank(systems)
    others = equation_bank(systems, unseen=True)[1]
    return Course(
        simulator, (Lesson("given", bank, 1.0),), lambda _, n: take(others, np.arange(n) % len(others.sign))
    )
