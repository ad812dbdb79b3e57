"""Comparing training configurations (arms) on equal budgets of simulated interventions.

Each arm's quality, speed, stability and cost are reported with intervals over the seeds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from core.errors import InputError
from core.learning import engine, presets, training
from core.learning.config import TrainConfig
from core.simulation.course import Course
from validation.ablation.runs import SCORES, Run, Track, step_size
from validation.ablation.settings import Setting, by_seed, compare
from validation.algorithms.settings import BASELINE, OPTIONS
from validation.statistics import Mean, mean_interval

MARKS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1)  # the shares of the budget at which a run is judged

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


def track_of(config: TrainConfig, course: Course, systems: int) -> Track:
    """Return the track of `config.seed`. It steps in halves, so that the algorithms share a compilation."""
    units = training.calibrate(config, course, engine.step_in_halves)
    return Track(config, course, units, course.unseen(config.seed, systems), engine.step_in_halves)


@dataclass(frozen=True)
class Summary(Setting):
    """An arm's results, with its pace and its cost."""

    interventions: float
    less_grpo: Mapping[str, Mean]  # the scores less plain GRPO's, paired by seed, if there is such a pair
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


def _summary(setting: Setting, runs: Sequence[Run], baseline: Sequence[Run] | None) -> Summary:
    gains, seconds = by_seed(runs, "gain"), np.array([run.seconds for run in runs])
    gained = (gains > 0).all()
    return Summary(
        **vars(setting),
        interventions=float(np.mean([run.spent[-1] for run in runs])),
        less_grpo={
            key: mean_interval(by_seed(runs, key) - by_seed(baseline, key))
            for key in setting.scores
            if baseline
        },
        mean_gain=mean_interval([np.trapezoid(run.gains, run.spent) / run.spent[-1] for run in runs]),
        converged_at=mean_interval([converged_at(run.spent, run.gains) for run in runs]) if gained else None,
        seed_spread=spread_interval(gains),
        setback=mean_interval([setback(run.gains) for run in runs]),
        wall_seconds=mean_interval(seconds[:, 0]),
        cpu_seconds=mean_interval(seconds[:, 1]),
        spent=tuple(np.mean([run.spent for run in runs], 0).tolist()),
        curve=tuple(map(mean_interval, np.transpose([run.gains for run in runs]))),
    )


def summarise(runs: Mapping[str, Sequence[Run]]) -> list[Summary]:
    return [
        _summary(setting, runs[setting.name], None if setting.name == BASELINE else runs.get(BASELINE))
        for setting in compare(runs, SCORES)
    ]
