"""Training several configurations (arms) on several seeds, with a progress bar and a real clock."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from cbo_cli.training.config_file import Recipe
from cbo_cli.training.gate_options import ticking
from core.errors import InputError
from core.learning.config import TrainConfig
from core.simulation.course import Course, family_course
from core.systems.families import Family
from validation.ablation import runs
from validation.ablation.runs import Run, Track
from validation.algorithms import diversity_cost
from validation.algorithms.comparison import arms_of, track_of
from validation.algorithms.settings import BASELINE


def clock() -> tuple[float, float]:
    return time.perf_counter(), time.process_time()


def courses_of(recipe: Recipe, variables: int | None) -> Callable[[int], Course]:
    """Return a function from a seed to its systems.

    Those are random systems of `variables` variables, or the recipe's own systems, or else the curriculum.
    """
    if recipe.config.classifier == "llm":
        raise InputError("Only `cbo train` and `cbo ablate` ask the llm classifier. Set classifier to local.")
    if variables is None:
        return lambda seed: replace(recipe, config=replace(recipe.config, seed=seed)).course()
    if recipe.systems:
        raise InputError("--variables is for random systems, and cannot go with --system. Give one of them.")
    return lambda seed: family_course(Family(variables, variables), seed)


def race(
    title: str,
    base: TrainConfig,
    arms: Mapping[str, TrainConfig],
    courses: Callable[[int], Course],
    *,
    seeds: Sequence[int],
    budget: int,
    unseen: int,
    marks: Sequence[float] = (1,),
) -> dict[str, list[Run]]:
    """Train each arm on each seed.

    Runs of one seed share their systems, initial policy and unseen systems.
    """

    def track(seed: int) -> Track:
        return track_of(replace(base, seed=seed), courses(seed), unseen)

    with ticking(title) as tick:
        return runs.race(
            arms, seeds, track, partial(runs.train, budget=budget, clock=clock, marks=marks), tick
        )


def race_for_optima(*, seeds: Sequence[int], budget: int, unseen: int) -> list[diversity_cost.Optima]:
    """Train plain and weighted GRPO on a system with several equal optima, and count those tried."""
    base, course = diversity_cost.OPTIMA_SETUP, diversity_cost.optima_course()
    arms = arms_of(base, (BASELINE, *diversity_cost.WEIGHTED))
    done = race("Equal optima", base, arms, lambda _: course, seeds=seeds, budget=budget, unseen=unseen)
    return diversity_cost.summarise_optima(done)
