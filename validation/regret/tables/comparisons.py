"""Paired comparisons of two methods, pooled over tables."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from validation.regret.suites import OURS, VARIED
from validation.regret.tables.protocol import AFRESH, BAYBE, BAYBE_POOLED, CHANCE, KINDS, SHUFFLED, Kind
from validation.regret.tables.scores import TableResult
from validation.statistics import Mean, mean_interval, mean_of_means

_PAIRS = (
    (OURS, AFRESH),
    (SHUFFLED, AFRESH),
    (OURS, BAYBE),
    (OURS, BAYBE_POOLED),
    (OURS, CHANCE),
    (VARIED, OURS),
)


@dataclass(frozen=True)
class Comparison:
    """The mean regret of `method` beside that of `rival`, on the seeds that both played.

    The tables weigh equally. The intervals of `difference` and `ratio` hold for these tables, and narrow with
    more seeds. That of `across_tables` is for the difference on other tables like them.
    """

    kind: Kind
    method: str
    rival: str
    metric: str
    tables: int
    pairs: int
    regret: float
    rival_regret: float
    difference: Mean
    across_tables: Mean
    ratio: Mean | None  # There is none where the rival missed nothing.


def compare(
    results: Sequence[TableResult],
    method: str,
    rival: str,
    metric: str = "during",
    *,
    rivals: Sequence[TableResult] | None = None,
    level: float = 0.95,
) -> Comparison | None:
    """Compare two methods on tasks of one kind, or return None if they never met.

    The rival's campaigns come from `rivals` if that is given, such as a run with other priors. The ratio's
    interval comes from the delta method.
    """
    theirs = {result.task.name: result for result in (results if rivals is None else rivals)}
    samples = []  # For each table, `[pair, side]`.
    for result in results:
        other = theirs.get(result.task.name)
        if other and method in result.runs and rival in other.runs:
            by_seed = dict(zip(other.seeds, other.metric(rival, metric), strict=False))
            ours = zip(result.seeds, result.metric(method, metric), strict=False)
            if pairs := [(value, by_seed[seed]) for seed, value in ours if seed in by_seed]:
                samples.append(np.array(pairs))
    if not samples:
        return None
    means = np.array([sample.mean(0) for sample in samples])
    regret, rival_regret = means.mean(0).tolist()
    ratio = None
    if rival_regret:
        share = regret / rival_regret
        ratio = _pooled([share + sample @ (1, -share) / rival_regret for sample in samples], level)
    return Comparison(
        results[0].task.kind,
        method,
        rival,
        metric,
        len(samples),
        sum(map(len, samples)),
        regret,
        rival_regret,
        _pooled([sample @ (1, -1) for sample in samples], level),
        mean_interval(means @ (1, -1), level),
        ratio,
    )


def _pooled(samples: Sequence[NDArray], level: float) -> Mean:
    """The mean over the tables. Where one has a single pair, only their spread can bound the seeds' noise."""
    if min(map(len, samples)) > 1:
        return mean_of_means(samples, level)
    return mean_interval([sample.mean() for sample in samples], level)


def comparisons(results: Sequence[TableResult], level: float = 0.95) -> tuple[Comparison, ...]:
    """The usual comparisons on each kind of task: of its recommendation, if any, or else of `during`."""
    by_kind = ([result for result in results if result.task.kind == kind] for kind in KINDS)
    found = (
        compare(members, *pair, "final" if members[0].task.recommends else "during", level=level)
        for members in filter(None, by_kind)
        for pair in _PAIRS
    )
    return tuple(filter(None, found))
