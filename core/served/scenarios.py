"""The campaigns that a run on the served loop plays, each a function of its seed and its number."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from core.acquisition.batch import Decision
from core.campaign.state import Campaign
from core.learning.config import TrainConfig
from core.policy.aims import Aim
from core.policy.policies import Policy
from core.served.random_systems import designed_world, observed_world, screening_world
from core.served.system import World, system_world
from core.systems.system import System

TRAINING, UNSEEN = 0, 1  # Separate streams, so that no seed gives the two the same world.
_KINDS = (observed_world, designed_world, screening_world, observed_world, screening_world)
DRAWN_AIMS: tuple[Aim, ...] = ("balanced", "balanced", "balanced", "balanced", "explore", "exploit", "causes")
_BATCHES = (1, 1, 1, 1, 2, 2, 4)
_DESIGNED_SHARE = 0.1  # A designed campaign starts with this share of the rows, or half of the time none.


@dataclass(frozen=True, eq=False)
class Scenario:
    world: World
    seed: int  # of the first rows, the noise and the belief
    rows: int  # to start with
    trials: int
    batch: int
    budget: float | None  # of a batch
    aim: Aim


class Turn(NamedTuple):
    """One batch: how it was chosen, and the campaign once it has been measured."""

    decisions: Sequence[Decision]  # none in a first design
    trials_left: int  # before it
    after: Campaign


def scenario(config: TrainConfig, systems: Sequence[System], stream: int, number: int) -> Scenario:
    """The given systems take turns, or else the kinds of random world."""
    rng = np.random.default_rng((config.seed, stream, number))
    world = system_world(systems[number % len(systems)]) if systems else _KINDS[number % len(_KINDS)](rng)
    rows = _log_uniform(rng, config.fewest_observations, config.most_observations)
    if world.problem.designed:
        rows = round(_DESIGNED_SHARE * rows) * int(rng.integers(2))
    trials = _log_uniform(rng, config.fewest_trials, config.trials)
    batch, budget = int(rng.choice(_BATCHES)), None
    if (listed := world.space.listed) is not None:
        trials = min(trials, max(len(listed) // 2, 1))
    costs = [knob.cost for knob in world.problem.knobs]
    if np.ptp(costs) and not world.problem.designed:
        budget = batch * float(rng.uniform(max(costs), sum(costs)))
    aim = (
        DRAWN_AIMS[rng.integers(len(DRAWN_AIMS))]
        if config.final_weight and stream == TRAINING
        else "balanced"
    )
    return Scenario(world, int(rng.integers(2**31)), rows, trials, batch, budget, aim)


def _log_uniform(rng: np.random.Generator, least: int, most: int) -> int:
    return round(math.exp(rng.uniform(math.log(least), math.log(most))))


def play(scenario: Scenario, policy: Policy) -> Iterator[Turn]:
    """The users' campaign, from the first rows to the last trial. No policy has a say in the noise."""
    world, done = scenario.world, 0
    rows, was_set = world.usual_rows(scenario.rows, np.random.default_rng((scenario.seed, 0)))
    campaign = Campaign(
        world.problem, replace(world.blank, values=rows, was_set=was_set), policy, scenario.seed
    )
    while left := scenario.trials - done:
        answer, decisions = campaign.deliberate(
            min(scenario.batch, left), scenario.budget, scenario.aim, left
        )
        for option in answer.options:
            done += 1
            row = world.measure(
                world.values_of([option.setting]), np.random.default_rng((scenario.seed, done))
            )
            levels = world.blank.levels
            cells = zip(world.names, row[0].tolist(), strict=True)
            outcome = {name: levels[name][int(x)] if name in levels else x for name, x in cells}
            campaign = campaign.tell(option.setting, outcome)
        yield Turn(decisions, left, campaign)
