"""Training several configurations (arms) on the same seeds, and judging the runs of a seed alike.

`cbo ablate`, `compare-weights`, `compare-algorithms` and `tune` all get their runs from `race`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, TypeVar

import haiku as hk
import numpy as np
from numpy.typing import NDArray

from core.errors import RunError
from core.learning import engine, training
from core.learning.config import TrainConfig
from core.learning.training import DivergedError, TrainState
from core.policy.aims import AIMS
from core.simulation.course import Course
from core.simulation.evaluation import Outcomes, evaluate
from core.systems.tasks import Task
from validation.improvement import weighted_objective
from validation.scores import BRIER_DURING, HEADLINE, Score

# Wall and CPU seconds since some fixed moment.
Clock = Callable[[], tuple[float, float]]
# Called as each piece of work ends, with its name and how many pieces there are in all.
Tick = Callable[[str, int], None]

SCORES = (*HEADLINE, BRIER_DURING)

_Arm = TypeVar("_Arm")
_Track = TypeVar("_Track")


class Run(NamedTuple):
    """The results of one arm on one seed. Scores are means over the seed's unseen systems, by their keys."""

    spent: NDArray  # [points] interventions so far, starting at 0
    gains: NDArray  # [points] the run's own objective on the unseen systems, less the untrained policy's
    scores: Mapping[str, float]  # at the last point
    untrained: Mapping[str, float]
    shares: Mapping[str, float]  # each reward component's mean share of the learning signal
    fault: str | None = None  # why training stopped early
    outcomes: Outcomes | None = None  # at the last point, unless it was judged in the real loop or stored
    seconds: NDArray | None = None  # wall and CPU time of training alone, if there was a clock
    alarms: Sequence[str] = ()  # the signs that its training broke down, if they were watched for


def race(
    arms: Mapping[str, _Arm],
    seeds: Sequence[int],
    track_of: Callable[[int], _Track],
    run: Callable[[_Arm, _Track], Run],
    tick: Tick,
) -> dict[str, list[Run]]:
    """Return each arm's run on each seed. The arms of one seed share a track, so their results are paired."""
    runs: dict[str, list[Run]] = {name: [] for name in arms}
    for seed in seeds:
        track = track_of(seed)
        for name, arm in arms.items():
            runs[name].append(run(arm, track))
            tick(f"{name}, seed {seed}", len(seeds) * len(arms))
    return runs


def scores_of(config: TrainConfig) -> tuple[Score, ...]:
    """Return the true outcomes that arms are compared on, and then each plugin's reward before scaling."""
    return SCORES + tuple(
        Score(f"reward_{name}", f"Reward {name}", 1, partial(_earned, config, name))
        for name in config.weights
        if name in config.plugins.rewards
    )


def _earned(config: TrainConfig, name: str, outcomes: Outcomes) -> NDArray:
    earned = outcomes.rewards[:, :, 0, config.weights.channels.index(name)].mean(1)
    if not np.isfinite(earned).all():
        advice = config.plugins.blame(f"reward {name}")
        raise RunError(f"The {name} reward was NaN or infinite on an unseen system. {advice}")
    return earned


def signal_shares(config: TrainConfig, rows: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Average each component's share of the learning signal over a run's metrics."""
    return {name: sum(row[f"share_{name}"] for row in rows) / max(len(rows), 1) for name in config.weights}


@dataclass(frozen=True, eq=False)
class Track:
    """What the runs of one seed share: the training systems, the rewards' scale and the unseen campaigns.

    `config` gives the seed and the length of those campaigns. An arm may differ from it in any setting.
    """

    config: TrainConfig
    course: Course
    units: NDArray
    unseen: Task
    step: engine.Step | None = None  # stands in for `engine.step`
    aim: float = AIMS["balanced"]
    _starts: dict[tuple, Outcomes] = field(default_factory=dict, init=False, repr=False)

    def play(self, arm: TrainConfig, params: hk.Params) -> Outcomes:
        """Play the unseen campaigns. The best gains are searched for only until a `start` has found them."""
        return evaluate(
            training.arena_of(self.config, self.course),
            arm.architecture,
            params,
            self.unseen,
            self.config.seed,
            aim=self.aim,
            relative=arm.optimization_reward == "relative",
            optimum=next((start.optimum for start in self._starts.values()), None),
        )

    def start(self, arm: TrainConfig) -> Outcomes:
        """Play an arm's untrained policy, once for all the arms that begin with it."""
        plan = training.plan_of(arm, self.course)
        key = (plan.network, plan.algorithm, plan.population, arm.optimization_reward)
        if key not in self._starts:
            carry = training.untrained(replace(arm, seed=self.config.seed), self.course)
            self._starts[key] = self.play(arm, carry.learner.params)
        return self._starts[key]

    def judged(
        self,
        arm: TrainConfig,
        stages: Sequence[tuple[int, hk.Params]],
        rows: Sequence[Mapping[str, float]],
        fault: str | None = None,
        units: NDArray | None = None,
    ) -> Run:
        """Judge a run from the interventions spent and the policy at each of its `stages`, and its metrics.

        `units` is the rewards' scale that it trained with, if that was not the track's.
        """
        units, start = self.units if units is None else units, self.start(arm)
        curve = [start, *(self.play(arm, params) for _, params in stages)]
        rewards = np.array([weighted_objective(arm, units, each).mean() for each in curve])
        first, last = (
            {s.key: float(s.of(each).mean()) for s in scores_of(arm)} for each in (start, curve[-1])
        )
        spent = np.array([0, *(spent for spent, _ in stages)])
        return Run(spent, rewards - rewards[0], last, first, signal_shares(arm, rows), fault, curve[-1])


def step_size(config: TrainConfig) -> int:
    """Return the number of interventions that a full step simulates."""
    return config.group_size * config.batch_size * (config.trials if config.groups == "campaigns" else 1)


def _steps(
    config: TrainConfig, track: Track, state: TrainState, budget: int | None
) -> Iterator[tuple[TrainState, dict[str, float]]]:
    """Train without end. Steps can differ in size, so under a `budget` the schedules follow the spending."""
    spent = 0
    while True:
        if budget:
            pace = spent / state.step if spent else step_size(config)
            config = replace(config, steps=max(round(budget / pace), state.step + 1))
        state, metrics, _ = training.advance(config, track.course, state, track.step)
        spent += int(metrics["interventions"])
        yield state, metrics


def train(
    config: TrainConfig,
    track: Track,
    budget: int | None = None,
    clock: Clock | None = None,
    marks: Sequence[float] = (1,),
) -> Run:
    """Train one run in memory, for a `budget` of interventions or else for its steps.

    It is judged as each of `marks`, a share of that length, is reached. A run that diverges keeps the policy
    of its last mark.
    """
    config = replace(config, seed=track.config.seed)
    state = training.begin(config, track.course, track.units)
    steps, params = _steps(config, track, state, budget), state.carry.learner.params
    rows: list[dict[str, float]] = []
    stages, seconds, spent, fault = [], np.zeros(2), 0, None
    try:
        if clock:
            next(_steps(config, track, state, budget))  # Compiles, so that the clock does not count it.
        for mark in marks:
            started = clock() if clock else (0, 0)
            while (spent / budget if budget else state.step / config.steps) < mark:
                state, metrics = next(steps)
                rows.append(metrics)
                spent += int(metrics["interventions"])
            seconds += np.subtract(clock() if clock else 0, started)
            stages.append((spent, params := state.carry.learner.params))
    except DivergedError as error:
        fault, whole = f"Seed {config.seed}: {error}", budget or config.steps * step_size(config)
        stages += [(round(mark * whole), params) for mark in marks[len(stages) :]]
    return track.judged(config, stages, rows, fault)._replace(seconds=seconds if clock else None)
