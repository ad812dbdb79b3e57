"""Playing a campaign of a regret suite, and keeping it as it stood at several points on the way."""

import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from pyrsistent import pmap

from core.campaign.state import Campaign
from core.history import empty_history, tell
from core.policy.policies import Policy
from core.problem import Candidates, Problem, Setting
from validation.regret.campaign import noise_seed
from validation.regret.suites import Task
from validation.regret.tables.ours import Designed
from validation.regret.tables.protocol import TableTask
from validation.regret.tables.replay import Sight, replay

STAGES = 4


class Played(NamedTuple):
    """`value` gives a setting's true expected target, and `span` that of doing nothing and of the optimum."""

    stages: tuple[Campaign, ...]
    value: Callable[[Setting], float]
    span: tuple[float, float]


def _ends(trials: int) -> list[int]:
    return [trials * stage // STAGES for stage in range(1, STAGES + 1)]


def play_system(task: Task, policy: Policy, seed: int) -> Played:
    """With the observations, the noise and the seed that the regret benchmark gives it."""
    world, budget = task.world, task.suite.trials
    history = world.observe(task.suite.observations, noise_seed(task, seed))
    campaign = Campaign(
        world.problem, history, policy, zlib.crc32(repr(noise_seed(task, seed)).encode()) >> 2
    )
    stages = []
    for trial in range(1, budget + 1):
        (option,) = campaign.ask(trials_left=budget - trial + 1).options
        campaign = campaign.tell(option.setting, world.measure(option.setting, noise_seed(task, seed, trial)))
        if trial in _ends(budget):
            stages.append(replace(campaign))
    return Played(tuple(stages), world.value, world.span())


def play_table(task: TableTask, policy: Policy, seed: int) -> Played:
    """Any row may be adopted, tried or not, and its measured target counts as the truth.

    The median row stands for doing nothing.
    """
    (target, goal), names = task.goals[0], [knob.name for knob in task.knobs]
    rows, _ = task.deal(seed)
    settings = [pmap({name: row[name] for name in names}) for row in rows]
    values = {setting: float(row[target]) for setting, row in zip(settings, rows, strict=True)}
    problem = Problem(target, goal, task.knobs, designed=True, candidates=Candidates.of(settings))
    order = replay(task, partial(Designed, policy=policy), Sight(), seed, lambda: 0.0).tried
    tried, empty = [settings[at] for at in order], empty_history(problem, sorted([*names, target]))
    histories = (
        reduce(lambda known, setting: tell(known, setting, {target: values[setting]}), tried[:end], empty)
        for end in _ends(len(tried))
    )
    stages = tuple(Campaign(problem, history, policy, seed) for history in histories)
    results = np.array(list(values.values()))
    span = float(np.median(results)), float(results[problem.goals[0].merit(results).argmax()])
    return Played(stages, lambda setting: values[pmap(setting)], span)
