"""What the runs of several arms show: each arm's scores, its paired gains over the others, and its checks.

Every interval is a Student t interval over the seeds. A seed decides the training systems, the first weights
and the unseen campaigns, so an interval covers the luck of all three.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from validation.ablation.runs import Run
from validation.gates.claims import Claim, fact
from validation.scores import Score
from validation.statistics import Mean, mean_interval
from validation.verdicts import Check

UNTRAINED = "untrained"


@dataclass(frozen=True)
class Setting:
    """One arm's results, by the scores' keys. In the paired gains, more is always better."""

    name: str
    scores: Mapping[str, Mean]  # and `gain`: its own objective, less that of its untrained policy
    signal_shares: Mapping[str, float]
    gains_over: Mapping[str, Mapping[str, Mean]]  # its untrained policy, and each arm before it, by name


def by_seed(runs: Sequence[Run], key: str) -> NDArray:
    return np.array([run.gains[-1] if key == "gain" else run.scores[key] for run in runs])


def untrained(runs: Sequence[Run]) -> list[Run]:
    """Return the runs as they were before their first step."""
    return [Run(run.spent[:1], run.gains[:1], run.untrained, run.untrained, {}) for run in runs]


def leads(runs: Sequence[Run], rivals: Sequence[Run], score: Score) -> NDArray:
    """Return how much better than its rival each seed's run scored."""
    return score.sign * (by_seed(runs, score.key) - by_seed(rivals, score.key))


def setting_of(
    name: str, runs: Sequence[Run], rivals: Mapping[str, Sequence[Run]], scores: Sequence[Score], level: float
) -> Setting:
    return Setting(
        name,
        {key: mean_interval(by_seed(runs, key)) for key in ("gain", *(score.key for score in scores))},
        {component: float(np.mean([run.shares[component] for run in runs])) for component in runs[0].shares},
        {
            rival: {score.key: mean_interval(leads(runs, theirs, score), level) for score in scores}
            for rival, theirs in rivals.items()
        },
    )


def compare(arms: Mapping[str, Sequence[Run]], scores: Sequence[Score], level: float = 0.95) -> list[Setting]:
    """Compare each arm with its untrained policy and with the arms before it, at the confidence `level`."""
    listed = list(arms.items())
    return [
        setting_of(name, runs, {UNTRAINED: untrained(runs), **dict(listed[:at])}, scores, level)
        for at, (name, runs) in enumerate(listed)
    ]


def learning_check(name: str, runs: Sequence[Run]) -> Check:
    """Check that no run diverged, and that the interval of the gain lies above 0."""
    gain = mean_interval(by_seed(runs, "gain"))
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


def every_run_check(name: str, runs: Sequence[Run]) -> Check:
    """Check that every seed gained and raised no alarm, since a good mean could hide one that failed."""
    share = float(np.mean([run.gains[-1] > 0 and not run.alarms for run in runs]))
    measure = "Runs that gained in their own objective, with no alarm"
    return fact(f"{name} improves on every seed", share, measure, "Look at the metrics of the other seeds.")


def demands(
    arms: Mapping[str, Sequence[Run]], better: Sequence[Score], no_worse: Sequence[Score]
) -> Iterator[Claim]:
    """Claim that each later arm clearly beats the first in some scores, and keeps up with it in others."""
    (first, rivals), *others = arms.items()
    for name, runs in others:
        for score in better:
            measure, advice = (
                f"Gain in {score.label.lower()} over {first}",
                "More --seeds show a smaller gain.",
            )
            yield Claim(f"{name} is better in {score.key}", leads(runs, rivals, score), measure, advice)
        for score in no_worse:
            measure, advice = f"Gain in {score.label.lower()} over {first}", "This value does clear harm."
            values = leads(runs, rivals, score)
            yield Claim(f"{name} is no worse in {score.key}", values, measure, advice, kind="not below")
