"""Comparing training configurations (arms) on equal budgets of simulated interventions.

Each arm's quality, speed, stability and cost are reported with intervals over the seeds.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import haiku as hk
import numpy as np
from numpy.typing import NDArray
from scipy import stats

from core.errors import InputError
from core.learning import engine, presets, training
from core.learning.config import TrainConfig
from core.learning.training import DivergedError, TrainState
from core.simulation.course import Course
from core.simulation.evaluation import Outcomes, evaluate
from core.systems.tasks import Task
from validation.algorithms.settings import BASELINE, OPTIONS
from validation.improvement import weighted_objective
from validation.scores import BRIER, FINAL_REGRET, REGRET
from validation.statistics import Mean, mean_interval
from validation.verdicts import Check

# Wall and CPU seconds since some fixed moment.
Clock = Callable[[], tuple[float, float]]
SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1)

_CONVERGED = 0.9


def arms_of(
    base: TrainConfig, algorithms: Sequence[str], options: Sequence[str] = (), everything: bool = False
) -> dict[str, TrainConfig]:
    """Return each arm's settings by its name.

    If nothing is named, every algorithm runs. Naming an option adds plain GRPO to compare it with.
    """
    if everything:
        algorithms, options = list(base.plugins.every_algorithm()), sorted(OPTIONS)
    names = [*([BASELINE] if options else []), *algorithms] or list(base.plugins.every_algorithm())
    arms = {name: presets.configure(base, {"algorithm": name}) for name in names}
    for option in options:
        if option not in OPTIONS:
            raise InputError(f"--option must be one of {', '.join(sorted(OPTIONS))}, not {option!r}.")
        arms[f"{BASELINE}+{option}"] = presets.configure(arms[BASELINE], OPTIONS[option])
    return arms


def check_budget(arms: Mapping[str, TrainConfig], budget: int) -> None:
    """Refuse a budget below one step of any arm, since the arms could not then spend the same."""
    least = max(map(step_size, arms.values()))
    if budget < least:
        raise InputError(f"--interventions is {budget}, but one step takes {least}. Give at least that.")


@dataclass(frozen=True, eq=False)
class Track:
    """What the runs of one seed share: the training systems, the rewards' scale and the unseen systems."""

    config: TrainConfig
    course: Course
    units: NDArray
    unseen: Task

    def play(self, params: hk.Params) -> Outcomes:
        config, relative = self.config, self.config.optimization_reward == "relative"
        arena = training.arena_of(config, self.course)
        return evaluate(arena, config.architecture, params, self.unseen, config.seed, relative=relative)

    def reward(self, outcomes: Outcomes) -> float:
        """Return a trial's mean reward under the configured weights, even for a run that learned others."""
        return float(weighted_objective(self.config, self.units, outcomes).mean())


class Run(NamedTuple):
    """The learning curve and the final results of one training run."""

    spent: NDArray  # [points] interventions so far, starting at 0
    gains: NDArray  # [points] reward on the unseen systems, less the untrained policy's
    outcomes: Outcomes  # at the last point
    seconds: NDArray  # wall and CPU time of training alone
    fault: str | None  # why training stopped early


def track_of(config: TrainConfig, course: Course, systems: int) -> Track:
    units = training.calibrate(config, course, engine.step_in_halves)
    return Track(config, course, units, course.unseen(config.seed, systems))


def step_size(config: TrainConfig) -> int:
    """Return the number of interventions that a full step simulates."""
    return config.group_size * config.batch_size * (config.trials if config.groups == "campaigns" else 1)


def _steps(
    config: TrainConfig, course: Course, state: TrainState, budget: int
) -> Iterator[tuple[TrainState, int]]:
    """Train until `budget` is spent. Steps can differ in size, so the schedules follow the spending."""
    spent = 0
    while spent < budget:
        pace = spent / state.step if spent else step_size(config)
        paced = replace(config, steps=max(round(budget / pace), state.step + 1))
        state, metrics, _ = training.advance(paced, course, state, engine.step_in_halves)
        spent += int(metrics["interventions"])
        yield state, spent


def train(
    config: TrainConfig, track: Track, budget: int, clock: Clock, shares: Sequence[float] = SHARES
) -> Run:
    """Train one run, and judge it as each of `shares` of the budget is spent.

    A run that diverges keeps its last score.
    """
    config = replace(config, seed=track.config.seed)
    state = training.begin(config, track.course, track.units)
    outcomes = track.play(state.carry.learner.params)
    points, seconds, spent, fault = [(0, track.reward(outcomes))], np.zeros(2), 0, None
    steps = _steps(config, track.course, state, budget)
    try:
        next(_steps(config, track.course, state, budget))  # Compiles, so that the clock does not count it.
        for share in shares:
            started = clock()
            while spent < share * budget:
                state, spent = next(steps)
            seconds += np.subtract(clock(), started)
            if spent > points[-1][0]:
                outcomes = track.play(state.carry.learner.params)
            points.append((spent, track.reward(outcomes)))
    except DivergedError as error:
        fault = f"Seed {config.seed}: {error}"
        points += [(round(share * budget), points[-1][1]) for share in shares[len(points) - 1 :]]
    marks, rewards = np.transpose(points)
    return Run(marks, rewards - rewards[0], outcomes, seconds, fault)


@dataclass(frozen=True)
class Summary:
    """One arm's results over the seeds. A gain is reward on unseen systems minus the untrained policy's."""

    name: str
    interventions: float
    scores: Mapping[str, Mean]  # gain, regret_during, final_regret and parent_brier
    less_grpo: Mapping[str, Mean]  # those minus plain GRPO's, paired by seed; empty if there is no such pair
    mean_gain: Mean  # the learning curve's average, which is higher for a faster learner
    converged_at: Mean | None  # None unless every seed gained
    seed_spread: Mean  # the standard deviation of the final gain
    setback: Mean
    wall_seconds: Mean
    cpu_seconds: Mean
    spent: tuple[float, ...]
    curve: tuple[Mean, ...]  # the gain at each of `spent`


def converged_at(spent: NDArray, gains: NDArray) -> float:
    """Interpolate how many interventions it took to first reach 90% of a positive final gain."""
    goal = _CONVERGED * gains[-1]
    after = int(np.argmax(gains >= goal))
    return float(np.interp(goal, gains[after - 1 : after + 1], spent[after - 1 : after + 1]))


def setback(gains: NDArray) -> float:
    """Return the learning curve's deepest fall below its running maximum."""
    return float((np.maximum.accumulate(gains) - gains).max())


def spread_interval(values: NDArray) -> Mean:
    """Return the sample standard deviation, with its 95% chi-squared interval."""
    spread, freedom = float(np.std(values, ddof=1)), len(values) - 1
    low, high = spread * np.sqrt(freedom / stats.chi2.ppf([0.975, 0.025], freedom))
    return Mean(spread, (float(low), float(high)), len(values))


def _scores(runs: Sequence[Run]) -> dict[str, NDArray]:
    measured = {
        score.key: np.array([score.of(run.outcomes).mean() for run in runs])
        for score in (REGRET, FINAL_REGRET, BRIER)
    }
    return {"gain": np.array([run.gains[-1] for run in runs]), **measured}


def _summary(name: str, runs: Sequence[Run], baseline: Sequence[Run] | None) -> Summary:
    scores, rival = _scores(runs), _scores(baseline) if baseline else {}
    gained = (scores["gain"] > 0).all()
    return Summary(
        name=name,
        interventions=float(np.mean([run.spent[-1] for run in runs])),
        scores={key: mean_interval(values) for key, values in scores.items()},
        less_grpo={key: mean_interval(scores[key] - values) for key, values in rival.items()},
        mean_gain=mean_interval([np.trapezoid(run.gains, run.spent) / run.spent[-1] for run in runs]),
        converged_at=mean_interval([converged_at(run.spent, run.gains) for run in runs]) if gained else None,
        seed_spread=spread_interval(scores["gain"]),
        setback=mean_interval([setback(run.gains) for run in runs]),
        wall_seconds=mean_interval([run.seconds[0] for run in runs]),
        cpu_seconds=mean_interval([run.seconds[1] for run in runs]),
        spent=tuple(np.mean([run.spent for run in runs], 0).tolist()),
        curve=tuple(map(mean_interval, np.transpose([run.gains for run in runs]))),
    )


def summarise(runs: Mapping[str, Sequence[Run]]) -> list[Summary]:
    return [
        _summary(name, own, None if name == BASELINE else runs.get(BASELINE)) for name, own in runs.items()
    ]


def learning_check(name: str, runs: Sequence[Run]) -> Check:
    """Check that no run diverged, and that the interval of the gain lies above 0."""
    gain = mean_interval([run.gains[-1] for run in runs])
    faults = [run.fault for run in runs if run.fault]
    if faults:
        detail = faults[0]
    elif gain.above_zero:
        detail = "Beats the untrained policy on unseen systems."
    else:
        detail = (
            "Expected a gain clearly above 0. Check the learning rate, or train longer and on more seeds."
        )
    return Check(f"{name} learns", gain.above_zero and not faults, gain.estimate, gain.interval, detail)
