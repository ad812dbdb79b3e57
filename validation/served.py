"""Whether training on the served loop helped, judged by real campaigns on systems that it never met."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from core.policy.policies import Policy
from core.served.experience import kept_indices
from core.served.scenarios import Scenario, play
from validation.agreement import Agreement, agreement, comparable, forecast
from validation.improvement import Comparison, Improvement
from validation.scores import BRIER, F1, FINAL_REGRET, REGRET, Score
from validation.statistics import Mean, mean_interval

SCORES = (REGRET, FINAL_REGRET, BRIER, F1)  # in the order of `CampaignScores`
_TOTAL = Score("total_regret", "Total regret", -1, lambda o: REGRET.of(o) + FINAL_REGRET.of(o))


class CampaignScores(NamedTuple):
    """The scores of one campaign. Regrets are shares of the possible gain."""

    during: float  # the trials' mean regret; where no setting is run twice, that of the best so far
    final: float
    brier: float
    f1: float
    agreement: Agreement | None  # its mean over the campaign, if it was measured


def judge(scenario: Scenario, policy: Policy, width: int | None = None) -> CampaignScores:
    """Play and score one campaign.

    Given the `width` to pad the compiled model's arrays to, it also measures how closely that model agrees.
    """
    system, generator = scenario.system, np.random.default_rng((scenario.seed, 0, 1))
    agreements = []
    for turn in play(scenario, policy):
        if width and comparable(system) and turn.decisions:
            decision = turn.decisions[0]
            belief, indices = decision.pool_draws.utility.belief, kept_indices(decision, generator)
            values = system.values_at(belief.space, decision.pool[indices])
            held = forecast(system, belief.history, values, width, generator)
            agreements.append(agreement(held, decision, indices, turn.trials_left, policy))
    campaign, history = turn.after, turn.after.history
    shares = system.share(
        *system.expected(np.where(history.was_set, history.values, np.nan)[-scenario.trials :])
    )
    adopted = system.share(*system.expected(system.values_of([campaign.recommend().options[0].setting])))
    chances = np.array([campaign.belief.parents().get(name, 0.0) for name in system.names])
    total = (chances > 0.5).sum() + system.parents.sum()
    return CampaignScores(
        float(1 - (shares if system.space.continuous.any() else np.maximum.accumulate(shares)).mean()),
        float(1 - adopted[0]),
        float(np.square(chances - system.parents).sum()),
        float(2 * system.parents[chances > 0.5].sum() / total) if total else 1.0,
        Agreement(*np.mean(agreements, 0).tolist()) if agreements else None,
    )


def improvement(
    trained: Sequence[CampaignScores], start: Sequence[CampaignScores], random: Sequence[CampaignScores]
) -> Improvement:
    """Compare the campaigns of three policies on the same scenarios."""
    table = np.array(
        [[(*end[:4], end.during + end.final) for end in each] for each in (trained, start, random)]
    )
    *scores, total = (
        Comparison(
            score,
            float(ours.mean()),
            float(before.mean()),
            float(chance.mean()),
            mean_interval(score.sign * (ours - before)),
            mean_interval(score.sign * (ours - chance)),
        )
        for score, (ours, before, chance) in zip((*SCORES, _TOTAL), table.transpose(2, 0, 1), strict=True)
    )
    return Improvement(total, tuple(scores))


def mean_agreement(campaigns: Sequence[CampaignScores]) -> dict[str, Mean]:
    """Average each measure of agreement over the campaigns that have one. The result may be empty."""
    columns = zip(*(scores.agreement for scores in campaigns if scores.agreement), strict=True)
    return {name: mean_interval(column) for name, column in zip(Agreement._fields, columns, strict=False)}
