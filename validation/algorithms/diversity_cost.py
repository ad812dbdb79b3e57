"""What diversity weighting costs in time, and whether it keeps more of several equally good optima."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import jax
import numpy as np
from numpy.typing import NDArray

from core.learning import engine, presets, training
from core.learning.config import TrainConfig
from core.simulation.course import Course, Lesson, family_course
from core.simulation.evaluation import Outcomes
from core.systems.families import (
    MOST_PARENTS,
    Family,
    Mechanisms,
    ParametricSimulator,
    parametric_task,
    stack_tasks,
)
from core.systems.tasks import take
from validation.ablation.runs import Clock, Run
from validation.algorithms.settings import BASELINE, SETUP, VARIABLES
from validation.statistics import Mean, mean_interval
from validation.verdicts import Check

WEIGHTED = ("grpo_weighted_add", "grpo_weighted_mul")
OPTIMA = MOST_PARENTS
# The exploration reward would spread the trials by itself.
OPTIMA_SETUP = replace(SETUP, weights=SETUP.weights.only("optimization"))
_NEAR = 0.8
_MOST_OVERHEAD = 0.05
# The timed step is that of `cbo train` on small systems, where the weighting takes the largest share.
TIMED = TrainConfig(passes=4)
TIMED_VARIABLES = 6
_ROUNDS = 40


@dataclass(frozen=True)
class Optima:
    """How one algorithm's policies spread their trials over several equally good optima."""

    name: str
    kept: Mean  # the number of different optima that a campaign tries
    less_grpo: Mean | None
    on_optimum: Mean  # the share of its trials at one of them


def optima_course() -> Course:
    """Return a system in which three knobs raise the target equally, and one is set at a time."""
    grid, each = np.zeros((VARIABLES, MOST_PARENTS)), np.arange(VARIABLES)
    target, nothing = VARIABLES - 1, np.zeros(VARIABLES)
    feeds = (each == target)[:, None]
    causes, slopes = np.int32(feeds * np.arange(OPTIMA)), grid + feeds * 0.55
    noise = np.sqrt(1 - np.square(slopes).sum(1))
    model = Mechanisms(causes, slopes, grid, grid, grid, grid + 1, nothing, nothing, noise, nothing)
    task = parametric_task(model, VARIABLES, target, each != target, np.outer([-2, 2], nothing + 1), 1.0, 1)
    # A bank as long as a random one shares its compiled step.
    size = len(family_course(Family(VARIABLES, VARIABLES), 0).lessons[0].bank.sign)
    bank = take(stack_tasks([task]), np.zeros(size, int))
    return Course(
        ParametricSimulator(), (Lesson("optima", bank, 1.0),), lambda _, n: take(bank, np.zeros(n, int))
    )


def _on_optimum(outcomes: Outcomes) -> NDArray:
    """Mark the trials `[systems, trials]` that come near the best possible gain."""
    return outcomes.gains[:, :, 0] >= _NEAR * outcomes.optimum[:, None]


def optima_kept(outcomes: Outcomes) -> float:
    return float((outcomes.sets & _on_optimum(outcomes)[..., None]).any(1).sum(1).mean())


def summarise_optima(runs: Mapping[str, Sequence[Run]]) -> list[Optima]:
    played = {name: [run.outcomes for run in own if run.outcomes] for name, own in runs.items()}
    kept = {name: np.array(list(map(optima_kept, own))) for name, own in played.items()}
    return [
        Optima(
            name,
            mean_interval(kept[name]),
            None if name == BASELINE else mean_interval(kept[name] - kept[BASELINE]),
            mean_interval([_on_optimum(outcomes).mean() for outcomes in own]),
        )
        for name, own in played.items()
    ]


def overhead_checks(clock: Clock) -> list[Check]:
    """Check the extra CPU time of each weighted update, as a share of a plain step.

    All the updates of a round use the same batch, since collecting it is the same work for all.
    """
    course = family_course(Family(TIMED_VARIABLES, TIMED_VARIABLES), TIMED.seed)
    names = (BASELINE, *WEIGHTED)
    plans = [training.plan_of(presets.configure(TIMED, {"algorithm": name}), course) for name in names]
    hyper = training.hyper_of(TIMED, np.ones(len(TIMED.weights.channels)), TIMED.learning_rate)
    key, learner, running, _ = training.untrained(TIMED, course)
    gather = partial(engine.gather, plans[0].for_collection(), hyper, learner.params, course.lessons[0].bank)
    rounds = []
    for turn in range(1 + _ROUNDS):
        collecting, (key, running, batch) = _timed(clock, partial(gather, key, running))
        order = np.roll(np.arange(len(plans)), turn)  # Whichever goes first finds the caches cold.
        updating = np.zeros(len(plans))
        for at in order:
            updating[at], _ = _timed(clock, partial(engine.learn, plans[at], hyper, learner, batch))
        rounds.append([collecting, *updating])
    collecting, plain, *weighted = np.transpose(rounds[1:])  # The first round compiles.
    step = float(np.mean(collecting + plain))
    return [
        _overhead(name, (seconds - plain) / step, step)
        for name, seconds in zip(WEIGHTED, weighted, strict=True)
    ]


def _timed(clock: Clock, work: Callable[[], tuple]) -> tuple[float, tuple]:
    started = clock()[1]
    result = jax.block_until_ready(work())
    return clock()[1] - started, result


def _overhead(name: str, shares: NDArray, step: float) -> Check:
    share = mean_interval(shares)
    detail = (
        f"Share added to a default step of {1000 * step:.0f} ms of CPU time; the limit is {_MOST_OVERHEAD}."
    )
    return Check(f"{name} is cheap", share.estimate < _MOST_OVERHEAD, share.estimate, share.interval, detail)
