"""How often a stop is right, and how often a converged campaign is told to stop."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from pyrsistent import PMap, pmap
from scipy import stats

from core.analysis.explanation import gains_left
from core.analysis.stopping import outlook_of
from core.campaign.advice import Estimate
from core.campaign.state import Campaign
from core.history import empty_history, tell
from core.policy.policies import Policy
from core.problem import Candidates, Problem, Setting
from validation.regret.campaign import noise_seed
from validation.regret.suites import Task
from validation.regret.tables.protocol import TABLES, TableTask
from validation.regret.tables.replay import Designed, Sight, replay
from validation.verdicts import Check, Report

# MERGED Playing a campaign of a regret suite, and keeping it as it stood at several points on the way.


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


# MERGED The advice at each stage of a campaign, beside the gain that truly remained.


DEFAULT = "default"
SHARES = (0.05, 0.1, 0.2)  # of the possible gain, as stated tolerances
TOLERANCES = (DEFAULT, *(f"{share:.0%}" for share in SHARES))


@dataclass(frozen=True)
class Advice:
    tolerance: float
    stop: bool


@dataclass(frozen=True)
class Stage:
    """Gains and tolerances are shares of the possible gain. `advice` has one for each of `TOLERANCES`."""

    rows: int
    true_gain: float
    remaining_gain: Estimate
    advice: PMap[str, Advice]

    def within(self, tolerance: str) -> bool:
        return self.true_gain <= self.advice[tolerance].tolerance


@dataclass(frozen=True)
class Audit:
    suite: str
    task: str
    seed: int
    stages: tuple[Stage, ...]


def audit(task: Task | TableTask, policy: Policy, seed: int) -> Audit:
    if isinstance(task, TableTask):
        suite, played = TABLES, play_table(task, policy, seed)
    else:
        suite, played = task.suite.name, play_system(task, policy, seed)
    return Audit(suite, task.name, seed, tuple(stage_of(campaign, played) for campaign in played.stages))


def stage_of(campaign: Campaign, played: Played) -> Stage:
    """What `cbo explain` would say of the campaign's log."""
    (best,), (nothing, optimum) = campaign.recommend().options, played.span
    gains, possible = gains_left(campaign, best), abs(optimum - nothing)
    stated = (None, *(share * possible for share in SHARES))
    outlooks = [outlook_of(campaign.belief, best, gains, tolerance) for tolerance in stated]
    gain, advice = outlooks[0].remaining_gain, [Advice(x.tolerance / possible, x.stop) for x in outlooks]
    return Stage(
        rows=len(campaign.history),
        true_gain=max((optimum - played.value(best.setting)) / (optimum - nothing), 0.0),
        remaining_gain=Estimate(
            gain.mean / possible, (gain.interval[0] / possible, gain.interval[1] / possible)
        ),
        advice=pmap(dict(zip(TOLERANCES, advice, strict=True))),
    )


# MERGED How often a stop is right, and how often a converged campaign is told to stop.


RIGHT_STOPS = 0.9
STOPPED_WHEN_CONVERGED = 0.5  # More than this passes.
FEWEST_CAMPAIGNS = 10
ALL = "all"


@dataclass(frozen=True)
class Share:
    """`hits` of `count` events, from so many `campaigns`. The 95% interval is None if there are none."""

    hits: int
    count: int
    campaigns: int
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class Tally:
    """Of one suite at one tolerance. Either may be `ALL`."""

    suite: str
    tolerance: str
    right: Share  # of the stops at any stage, those with the true gain within the tolerance
    first_right: Share  # the same for each campaign's first stop, at which a user would have ended it
    stopped: Share  # of the campaigns that end within the tolerance, those that are then told to stop
    covered: Share  # of the stages, those whose interval holds the true gain


def share_of(events: Sequence[Sequence[bool]]) -> Share:
    """From each campaign's events, which go together.

    The interval is Wilson's for as many independent events as would vary as much (Kish's design effect).
    """
    hits, counts = (np.array([total(each) for each in events if each], float) for total in (sum, len))
    if not len(counts):
        return Share(0, 0, 0, None)
    share = hits.sum() / counts.sum()
    variance = ((hits - share * counts) ** 2).sum() / counts.sum() ** 2
    size = min(share * (1 - share) / variance, counts.sum()) if variance > 1e-12 else len(counts)
    z2 = stats.norm.ppf(0.975) ** 2 / size
    half = np.sqrt(z2 * share * (1 - share) + z2**2 / 4)
    low, high = ((share + z2 / 2 + np.array([-half, half])) / (1 + z2)).clip(0, 1).tolist()
    return Share(int(hits.sum()), int(counts.sum()), len(counts), (low, high))


def _stops(audit: Audit, tolerance: str) -> list[bool]:
    return [stage.within(tolerance) for stage in audit.stages if stage.advice[tolerance].stop]


def _first_stop(audit: Audit, tolerance: str) -> list[bool]:
    return _stops(audit, tolerance)[:1]


def _ending(audit: Audit, tolerance: str) -> list[bool]:
    last = audit.stages[-1]
    return [last.advice[tolerance].stop] if last.within(tolerance) else []


def _covers(audit: Audit) -> list[bool]:
    return [x.remaining_gain.interval[0] <= x.true_gain <= x.remaining_gain.interval[1] for x in audit.stages]


def tally(audits: Sequence[Audit], suite: str, tolerance: str) -> Tally:
    chosen = [audit for audit in audits if suite in (ALL, audit.suite)]
    tolerances = TOLERANCES if tolerance == ALL else (tolerance,)

    def share(events: Callable[[Audit, str], list[bool]]) -> Share:
        return share_of([[event for each in tolerances for event in events(x, each)] for x in chosen])

    covered = share_of([_covers(audit) for audit in chosen])
    return Tally(suite, tolerance, share(_stops), share(_first_stop), share(_ending), covered)


def tallies(audits: Sequence[Audit]) -> tuple[Tally, ...]:
    suites = (*dict.fromkeys(audit.suite for audit in audits), ALL)
    return tuple(tally(audits, suite, tolerance) for suite in suites for tolerance in (*TOLERANCES, ALL))


def judge(found: Sequence[Tally]) -> Report:
    """Everything together, each tolerance over all the suites, and each suite over all the tolerances."""
    margins = [each for each in found if ALL in (each.suite, each.tolerance)]
    verdicts = [verdict for each in margins for verdict in _verdicts(each)]
    checks = tuple(verdict for verdict in verdicts if isinstance(verdict, Check))
    return Report(checks, unjudged=tuple(verdict for verdict in verdicts if isinstance(verdict, str)))


def _verdicts(found: Tally) -> Iterator[Check | str]:
    where = found.suite if found.tolerance == ALL else f"tolerance {found.tolerance}"
    right, stopped = found.right, found.stopped
    for claim, share, passed, rule in (
        ("a stop is right", right, right.hits >= RIGHT_STOPS * right.count, f"at least {RIGHT_STOPS:.0%}"),
        (
            "a converged campaign is stopped",
            stopped,
            stopped.hits > STOPPED_WHEN_CONVERGED * stopped.count,
            f"over {STOPPED_WHEN_CONVERGED:.0%}",
        ),
    ):
        name, detail = f"{where}: {claim}", f"{share.hits} of {share.count}; {rule} passes"
        if share.campaigns < FEWEST_CAMPAIGNS:
            yield f"{name} needs {FEWEST_CAMPAIGNS} campaigns that bear on it, and has {share.campaigns}."
        else:
            yield Check(name, passed, share.hits / share.count, share.interval, detail)
