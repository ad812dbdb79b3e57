"""The campaigns that the served loop plays. Each is determined by the run's seed and its own number."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from core.acquisition.batch import Decision
from core.campaign.state import Campaign
from core.history import Related
from core.learning.config import TrainConfig
from core.policy.aims import Aim
from core.policy.policies import Policy
from core.served.random_systems import designed_system, observed_system, screening_system
from core.served.system import SimulatedSystem, from_equations
from core.systems.system import System, member

TRAINING, UNSEEN = 0, 1  # Separate random streams, so that no system is in both.
_KINDS = (observed_system, designed_system, screening_system, observed_system, observed_system)
DRAWN_AIMS: tuple[Aim, ...] = (*("balanced",) * 4, "explore", "exploit", "causes", "causes")
_BATCHES = (1, 1, 1, 1, 2, 2, 4)
_DESIGNED_SHARE = 0.1  # A designed campaign starts with this share of the rows, or half of the time none.


@dataclass(frozen=True, eq=False)
class Scenario:
    """One campaign to be played: its system, its length and how it is run."""

    system: SimulatedSystem
    seed: int  # for the first rows, the noise and the model
    rows: int  # how many rows the log starts with
    trials: int
    batch: int
    budget: float | None  # the most that one batch may cost
    aim: Aim
    related: tuple[Related, ...] = ()


class Turn(NamedTuple):
    """One batch of a campaign: the decisions that chose it, and the campaign after its results."""

    decisions: Sequence[Decision]  # empty during the initial design, which no policy chooses
    trials_left: int  # before the batch
    after: Campaign


def scenario(config: TrainConfig, systems: Sequence[System], stream: int, number: int) -> Scenario:
    """Draw the campaign `number` of a stream. It cycles through `systems`, or else the random kinds."""
    rng = np.random.default_rng((config.seed, stream, number))
    if systems:
        system = from_equations(member(systems[number % len(systems)], (config.seed, stream, number)))
    else:
        system = _KINDS[number % len(_KINDS)](rng)
    rows = _log_uniform(rng, config.fewest_observations, config.most_observations)
    if system.problem.designed:
        rows = round(_DESIGNED_SHARE * rows) * int(rng.integers(2))
    trials = _log_uniform(rng, config.fewest_trials, config.trials)
    batch, budget = int(rng.choice(_BATCHES)), None
    if (listed := system.space.listed) is not None:
        trials = min(trials, max(len(listed) // 2, 1))
    costs = [knob.cost for knob in system.problem.knobs]
    if np.ptp(costs) and not system.problem.designed:
        budget = batch * float(rng.uniform(max(costs), sum(costs)))
    aim = (
        DRAWN_AIMS[rng.integers(len(DRAWN_AIMS))]
        if config.final_weight and stream == TRAINING
        else "balanced"
    )
    return Scenario(system, int(rng.integers(2**31)), rows, trials, batch, budget, aim)


def _log_uniform(rng: np.random.Generator, least: int, most: int) -> int:
    return round(math.exp(rng.uniform(math.log(least), math.log(most))))


def play(scenario: Scenario, policy: Policy) -> Iterator[Turn]:
    """Run a campaign as a user would, yielding each batch. The noise does not depend on the policy."""
    system, done = scenario.system, 0
    rows, was_set = system.usual_rows(scenario.rows, np.random.default_rng((scenario.seed, 0)))
    history = replace(system.blank, values=rows, was_set=was_set)
    campaign = Campaign(system.problem, history, policy, scenario.seed, related=scenario.related)
    while left := scenario.trials - done:
        answer, decisions = campaign.deliberate(
            min(scenario.batch, left), scenario.budget, scenario.aim, left
        )
        for option in answer.options:
            done += 1
            row = system.measure(
                system.values_of([option.setting]), np.random.default_rng((scenario.seed, done))
            )
            levels = system.blank.levels
            cells = zip(system.names, row[0].tolist(), strict=True)
            outcome = {name: levels[name][int(x)] if name in levels else x for name, x in cells}
            campaign = campaign.tell(option.setting, outcome)
        yield Turn(decisions, left, campaign)
