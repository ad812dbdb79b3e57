"""Quality, speed, stability and cost of each arm, with intervals over the seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from validation.algorithms.defaults import BASELINE
from validation.algorithms.runs import Run
from validation.scores import BRIER, FINAL_REGRET, REGRET
from validation.statistics import Mean, mean_interval
from validation.verdicts import Check

CONVERGED = 0.9


@dataclass(frozen=True)
class Summary:
    """A gain is reward on unseen systems, less the untrained policy's. Differences are paired by seed."""

    name: str
    interventions: float
    scores: Mapping[str, Mean]  # gain, regret_during, final_regret and parent_brier
    less_grpo: Mapping[str, Mean]  # the same; empty for plain GRPO and where it did not run
    mean_gain: Mean  # over the whole run, so it is higher for a faster learner
    converged_at: Mean | None  # None unless every seed gained
    seed_spread: Mean  # the standard deviation of the final gain
    setback: Mean
    wall_seconds: Mean
    cpu_seconds: Mean
    spent: tuple[float, ...]
    curve: tuple[Mean, ...]  # the gain at each of `spent`


def converged_at(spent: NDArray, gains: NDArray) -> float:
    """The interventions after which a positive final gain was first 90% reached, by linear interpolation."""
    goal = CONVERGED * gains[-1]
    after = int(np.argmax(gains >= goal))
    return float(np.interp(goal, gains[after - 1 : after + 1], spent[after - 1 : after + 1]))


def setback(gains: NDArray) -> float:
    """The deepest fall below the best so far."""
    return float((np.maximum.accumulate(gains) - gains).max())


def spread_interval(values: NDArray) -> Mean:
    """The sample standard deviation with its 95% chi-squared interval."""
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
    """Passes if no run diverged and the gain's interval lies above 0."""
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
