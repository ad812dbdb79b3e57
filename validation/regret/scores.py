"""The regrets and other scores of finished campaigns, and their means with 95% intervals."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray
from pyrsistent import PMap, pmap

from core.policy.policies import is_rule
from validation.regret.campaign import Run, Step
from validation.regret.gaussian_networks import parents_by_testing
from validation.regret.suites import ARYLATION, OURS, STANDARD, Task
from validation.statistics import Mean, mean_interval

CERTAIN = 0.9  # A probability above this, or below its complement, is a claim to be sure.
BESIDE_PEERS = "beside the peers"


class Scored(Protocol):
    """The campaigns on one task, whether it is a simulated system or a table."""

    @property
    def seeds(self) -> tuple[int, ...]: ...

    @property
    def runs(self) -> Mapping[str, object]: ...

    def metric(self, method: str, name: str) -> NDArray:
        """The score `name` for each seed. It is NaN if the method makes no such claim."""

    def curves(self, method: str) -> NDArray:
        """The regret along each campaign, with shape `[seed, round]`."""


S = TypeVar("S", bound=Scored)


@dataclass(frozen=True)
class Result:
    """The campaigns on one task, by method and in the order of `seeds`.

    `span` holds the expected target when doing nothing and at the optimum.
    """

    task: Task
    span: tuple[float, float]
    seeds: tuple[int, ...]
    runs: PMap[str, tuple[Run, ...]]

    def regret(self, step: Step) -> float:
        """The share of the possible gain that was missed: 0 at the optimum, 1 for doing nothing."""
        nothing, best = self.span
        return (best - step.value) / (best - nothing)

    def metric(self, method: str, name: str) -> NDArray:
        return np.array([METRICS[name](self, run) for run in self.runs[method]], float)

    def curves(self, method: str) -> NDArray:
        """The regret of each trial in turn, or on the arylation screen that of the best trial so far."""
        regrets = np.array([list(map(self.regret, run.trials)) for run in self.runs[method]])
        return np.minimum.accumulate(regrets, axis=-1) if self.task.suite == ARYLATION else regrets


Metric = Callable[[Result, Run], float | None]


def f1(parents: Mapping[str, float], true: frozenset[str]) -> float:
    """The F1 score of the variables that are given more than even odds of being parents."""
    named = {name for name, probability in parents.items() if probability > 0.5}
    return 2 * len(named & true) / (len(named) + len(true)) if named or true else 1.0


def _during(result: Result, run: Run) -> float:
    return float(np.mean([result.regret(step) for step in run.trials]))


def _best_found(result: Result, run: Run) -> float:
    return min(run.trials, key=result.regret).value


def _parent_f1(result: Result, run: Run) -> float | None:
    true = result.task.simulator.parents
    return None if run.parents is None or true is None else f1(run.parents, true)


def _parent_brier(result: Result, run: Run) -> float | None:
    true = result.task.simulator.parents
    if run.parents is None or true is None:
        return None
    return math.fsum((probability - (name in true)) ** 2 for name, probability in run.parents.items())


def _sure_and_wrong(result: Result, run: Run) -> float | None:
    """1 if the campaign ends sure of a direct cause that is none, or of the absence of a true one."""
    true = result.task.simulator.parents
    if run.parents is None or true is None:
        return None
    return float(any(abs(chance - (name in true)) > CERTAIN for name, chance in run.parents.items()))


def _coverage(steps: Iterable[Step]) -> float | None:
    held = [step.interval[0] <= step.value <= step.interval[1] for step in steps if step.interval]
    return float(np.mean(held)) if held else None


# A metric is None for a method that makes no such claim.
METRICS: PMap[str, Metric] = pmap(
    {
        "final": lambda result, run: result.regret(run.final),
        "during": _during,
        "total": lambda result, run: result.regret(run.final) + _during(result, run),
        "value": lambda result, run: run.final.value,
        "best_found": _best_found,
        "parent_f1": _parent_f1,
        "parent_brier": _parent_brier,
        "sure_and_wrong": _sure_and_wrong,
        "end_coverage": lambda result, run: _coverage(run.ends),
        "final_coverage": lambda result, run: _coverage([run.final]),
        "trial_coverage": lambda result, run: _coverage(run.trials),
        "seconds": lambda result, run: float(np.mean([step.seconds for step in run.trials])),
    }
)


def units(by_system_and_seed: Sequence[Sequence[object]]) -> NDArray:
    """Reduce scores to independent values: one mean for each system, or the seeds of a lone system."""
    values = [np.array(seeds, dtype=float) for seeds in by_system_and_seed]
    return np.array([seeds.mean(0) for seeds in values]) if len(values) > 1 else values[0]


def scores(results: Sequence[Scored], method: str, metric: str) -> NDArray:
    """One score for each independent unit, in the same order for every method, so that they pair up."""
    return units([result.metric(method, metric).tolist() for result in results])


def played_by(results: Sequence[S], methods: Iterable[str]) -> list[S]:
    """The results in which every one of the `methods` played."""
    needed = set(methods)
    return [result for result in results if needed.issubset(result.runs)]


def rules_in(results: Sequence[Scored]) -> list[str]:
    """The hand-written rules that played every one of the `results`."""
    return [name for name in sorted(filter(is_rule, results[0].runs)) if all(name in r.runs for r in results)]


def attainable_f1(results: Sequence[Result]) -> NDArray:
    """The parent F1 of someone who is told the true parents and only has to confirm them by t tests."""
    return units(
        [
            [
                f1(parents_by_testing(result.task, seed), result.task.simulator.parents or frozenset())
                for seed in result.seeds
            ]
            for result in results
        ]
    )


def curve(results: Sequence[Scored], method: str) -> tuple[Mean, ...]:
    """The mean regret at each round."""
    return tuple(map(mean_interval, units([result.curves(method).tolist() for result in results]).T))


@dataclass(frozen=True)
class Summary:
    """A method's mean scores on a group of systems. `behind` is its paired excess over `pretrained`."""

    suite: str
    group: str
    method: str
    systems: int
    seeds: int
    scores: PMap[str, Mean]
    behind: PMap[str, Mean]
    peak_bytes: int | None = None


def by_suite(results: Sequence[Result]) -> list[list[Result]]:
    suites = dict.fromkeys(result.task.suite for result in results)
    return [[result for result in results if result.task.suite == suite] for suite in suites]


def groups(results: Sequence[Result]) -> dict[str, Sequence[Result]]:
    """Split one suite's results by family or network, led by "all" where the suite is averaged."""
    names = dict.fromkeys(result.task.group for result in results)
    parts: dict[str, Sequence[Result]] = {
        name: [result for result in results if result.task.group == name] for name in names
    }
    return parts if results[0].task.suite in (STANDARD, ARYLATION) else {"all": results, **parts}


def summarise(results: Sequence[Result], methods: Sequence[str]) -> tuple[Summary, ...]:
    """Summarise one suite, for each group and each of the `methods` that ran on it.

    Where the peers played only some of the systems, a further group shows every method on those alone.
    """
    parts, shared = groups(results), played_by(results, results[0].runs)
    if len(shared) < len(results):
        parts = {"all": results, BESIDE_PEERS: shared} | parts
    return tuple(
        _summary(group, played, method)
        for group, members in parts.items()
        for method in methods
        if (played := played_by(members, [method]))
    )


def _summary(group: str, results: Sequence[Result], method: str) -> Summary:
    raw = () if len(results) == 1 else ("value", "best_found")  # Each system has its own units.
    metrics = [metric for metric in METRICS if metric not in raw]
    peak = max(run.peak_bytes for result in results for run in result.runs[method])
    return replace(summary_of(results[0].task.suite.name, group, results, method, metrics), peak_bytes=peak)


def summary_of(
    suite: str, group: str, results: Sequence[Scored], method: str, metrics: Iterable[str]
) -> Summary:
    measured = {metric: scores(results, method, metric) for metric in metrics}
    means = {
        metric: mean_interval(values) for metric, values in measured.items() if not np.isnan(values).any()
    }
    paired = ("final", "during", "total") if method != OURS and OURS in results[0].runs else ()
    behind = {metric: mean_interval(measured[metric] - scores(results, OURS, metric)) for metric in paired}
    return Summary(suite, group, method, len(results), len(results[0].seeds), pmap(means), pmap(behind))
