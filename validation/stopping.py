"""The stopping benchmark: how often advice to stop is right, and how often it comes when it should.

It plays campaigns of the regret suites and asks for the advice after each quarter of the trials. A campaign
has converged if its recommendation is truly within the tolerance of the optimum.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from pyrsistent import PMap, pmap
from scipy import stats

from core.analysis.stopping import gains_left, outlook_of
from core.campaign.advice import Estimate
from core.campaign.state import Campaign
from core.history import empty_history, tell
from core.policy.policies import Policy
from core.problem import Candidates, Problem, Setting
from validation.regret.campaign import method_seed, noise_seed
from validation.regret.suites import Task
from validation.regret.tables.protocol import TABLES, TableTask
from validation.regret.tables.replay import Designed, Visibility, replay
from validation.verdicts import Check, Report

STAGES = 4

DEFAULT = "default"
SHARES = (0.05, 0.1, 0.2)  # The stated tolerances, as shares of the possible gain.
TOLERANCES = (DEFAULT, *(f"{share:.0%}" for share in SHARES))

RIGHT_STOPS = 0.9
FEWEST_CAMPAIGNS = 10
ALL = "all"
_FALSE_ALARM = 0.00135  # The chance of falling three standard errors short.

# The share of converged campaigns that are told to stop: overall, by suite, and by tolerance. Update it, and
# the docs, whenever a change is meant to move it.
RECORDED_STOP_RATES: PMap[str, float] = pmap(
    {ALL: 0.20}
    | {"random": 0.32, "processes": 0.10, "standard": 0.02, TABLES: 0.15}
    | {DEFAULT: 0.27, "5%": 0.04, "10%": 0.12, "20%": 0.31}
)


@dataclass(frozen=True)
class Advice:
    tolerance: float
    stop: bool


@dataclass(frozen=True)
class Stage:
    """The advice at one point of a campaign, for each of `TOLERANCES`, beside the gain that truly remained.

    Gains and tolerances are shares of the possible gain.
    """

    rows: int
    true_gain: float
    remaining_gain: Estimate
    advice: PMap[str, Advice]

    def within(self, tolerance: str) -> bool:
        return self.true_gain <= self.advice[tolerance].tolerance


@dataclass(frozen=True)
class Audit:
    """The stages of one campaign."""

    suite: str
    task: str
    seed: int
    stages: tuple[Stage, ...]


class _Played(NamedTuple):
    """A campaign as it stood at each stage.

    `value` gives a setting's true expected target, and `span` that of doing nothing and of the optimum.
    """

    stages: tuple[Campaign, ...]
    value: Callable[[Setting], float]
    span: tuple[float, float]


def audit(task: Task | TableTask, policy: Policy, seed: int) -> Audit:
    """Play one campaign, and compare the advice at each stage with the truth."""
    if isinstance(task, TableTask):
        suite, played = TABLES, _play_table(task, policy, seed)
    else:
        suite, played = task.suite.name, _play_system(task, policy, seed)
    return Audit(suite, task.name, seed, tuple(_stage_of(campaign, played) for campaign in played.stages))


def _ends(trials: int) -> list[int]:
    return [trials * stage // STAGES for stage in range(1, STAGES + 1)]


def _play_system(task: Task, policy: Policy, seed: int) -> _Played:
    """Play a simulated system with the observations, noise and seed that the regret benchmark uses."""
    simulator, budget = task.simulator, task.suite.trials
    history = simulator.observe(task.suite.observations, noise_seed(task, seed))
    campaign = Campaign(simulator.problem, history, policy, method_seed(task, seed))
    stages = []
    for trial in range(1, budget + 1):
        (option,) = campaign.ask(trials_left=budget - trial + 1).options
        campaign = campaign.tell(
            option.setting, simulator.measure(option.setting, noise_seed(task, seed, trial))
        )
        if trial in _ends(budget):
            stages.append(replace(campaign))
    return _Played(tuple(stages), simulator.value, simulator.span())


def _play_table(task: TableTask, policy: Policy, seed: int) -> _Played:
    """Play a measured table, whose results count as the truth.

    Any row may be adopted, whether or not it was tried. The median row stands for doing nothing.
    """
    (target, goal), names = task.goals[0], [knob.name for knob in task.knobs]
    rows, _ = task.deal(seed)
    settings = [pmap({name: row[name] for name in names}) for row in rows]
    values = {setting: float(row[target]) for setting, row in zip(settings, rows, strict=True)}
    problem = Problem(target, goal, task.knobs, designed=True, candidates=Candidates.of(settings))
    order = replay(task, partial(Designed, policy=policy), Visibility(), seed, lambda: 0.0).tried
    tried, empty = [settings[at] for at in order], empty_history(problem, sorted([*names, target]))
    histories = (
        reduce(lambda known, setting: tell(known, setting, {target: values[setting]}), tried[:end], empty)
        for end in _ends(len(tried))
    )
    stages = tuple(Campaign(problem, history, policy, seed) for history in histories)
    results = np.array(list(values.values()))
    span = float(np.median(results)), float(results[problem.goals[0].merit(results).argmax()])
    return _Played(stages, lambda setting: values[pmap(setting)], span)


def _stage_of(campaign: Campaign, played: _Played) -> Stage:
    """What `cbo explain` would say of the campaign's log, beside the truth."""
    (best,), (nothing, optimum) = campaign.recommend().options, played.span
    gains, possible = gains_left(campaign.belief, [best], campaign.seed), abs(optimum - nothing)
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


@dataclass(frozen=True)
class Share:
    """A proportion: `hits` of `count` events, which came from `campaigns` campaigns, with a 95% interval."""

    hits: int
    count: int
    campaigns: int
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class Tally:
    """The proportions for one suite at one tolerance, either of which may be `ALL`.

    `right` is the share of stops at which the true gain was within the tolerance, and `first_right` is the
    same for each campaign's first stop. `stopped` is the share of converged campaigns that are told to stop
    at their end. `covered` is the share of stages whose interval holds the true remaining gain.
    """

    suite: str
    tolerance: str
    right: Share
    first_right: Share
    stopped: Share
    covered: Share


def share_of(events: Sequence[Sequence[bool]]) -> Share:
    """Pool the events of several campaigns, allowing for correlation within a campaign.

    The interval is Wilson's, at the effective sample size given by Kish's design effect.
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
    """Check each suite over all the tolerances, each tolerance over all the suites, and the whole."""
    margins = [each for each in found if ALL in (each.suite, each.tolerance)]
    verdicts = [verdict for each in margins for verdict in (_stops_rightly(each), _stops_often(each, found))]
    checks = tuple(verdict for verdict in verdicts if isinstance(verdict, Check))
    return Report(checks, unjudged=tuple(verdict for verdict in verdicts if isinstance(verdict, str)))


def _name(found: Tally, claim: str) -> str:
    return f"{found.suite if found.tolerance == ALL else f'tolerance {found.tolerance}'}: {claim}"


def _stops_rightly(found: Tally) -> Check | str:
    name, share = _name(found, "a stop is right"), found.right
    if share.campaigns < FEWEST_CAMPAIGNS:
        return f"{name} needs {FEWEST_CAMPAIGNS} campaigns that bear on it, and has {share.campaigns}."
    passed = share.hits >= RIGHT_STOPS * share.count
    detail = f"{share.hits} of {share.count}; at least {RIGHT_STOPS:.0%} passes"
    return Check(name, passed, share.hits / share.count, share.interval, detail)


def _stops_often(found: Tally, everything: Sequence[Tally]) -> Check | str:
    """Fail if fewer converged campaigns are stopped than chance allows at the recorded rate.

    This is a one-sided binomial test, in which each campaign counts once however many tolerances it meets.
    """
    name, share = _name(found, "a converged campaign is stopped"), found.stopped
    rate = _recorded_rate(found, everything) if share.count else 0.0
    fewest = stats.binom.ppf(_FALSE_ALARM, share.campaigns, rate) if rate else 0
    if not fewest:
        return (
            f"{name} has {share.campaigns} converged campaigns, too few to tell the recorded rate from none."
        )
    least, estimate = float(fewest / share.campaigns), share.hits / share.count
    detail = f"{share.hits} of {share.count}; recorded: {rate:.0%}; at least {least:.0%} passes"
    return Check(name, estimate >= least, estimate, share.interval, detail)


def _recorded_rate(found: Tally, everything: Sequence[Tally]) -> float:
    """The recorded rate for the mix of suites that was run, scaled by the tolerance's relative rate."""
    rates = RECORDED_STOP_RATES
    if found.suite != ALL:
        return rates[found.suite]
    parts = [each for each in everything if each.suite != ALL and each.tolerance == found.tolerance]
    mixed = sum(rates[each.suite] * each.stopped.count for each in parts) / found.stopped.count
    return min(mixed * rates[found.tolerance] / rates[ALL], 1.0)
