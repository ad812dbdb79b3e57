"""The advice at each stage of a campaign, beside the gain that truly remained."""

from dataclasses import dataclass

from pyrsistent import PMap, pmap

from core.campaign.advice import Estimate
from core.campaign.state import Campaign
from core.explanation.explaining import gains_left
from core.explanation.stopping import outlook_of
from core.policy.policies import Policy
from validation.regret.suites import Task
from validation.regret.tables.protocol import TABLES, TableTask
from validation.stopping.stages import Played, play_system, play_table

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
