"""Whether training on the served loop helped, judged by real campaigns on worlds that it never met."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from core.policy.policies import Policy
from core.served.experience import kept_places
from core.served.scenarios import Scenario, play
from validation.improvement import Comparison, Improvement
from validation.scores import BRIER, F1, FINAL_REGRET, REGRET, Score
from validation.statistics import Mean, mean_interval
from validation.twin import Agreement, agreement, comparable, opinion, twin_of

_TOTAL = Score("total_regret", "Total regret", -1, lambda o: REGRET.of(o) + FINAL_REGRET.of(o))


class Ending(NamedTuple):
    """One campaign. Regrets are shares of the possible gain."""

    during: float  # of the best so far, where no setting is run twice
    final: float
    brier: float
    f1: float
    agreement: Agreement | None  # its mean over the campaign, if it was measured


def judge(scenario: Scenario, policy: Policy, width: int | None = None) -> Ending:
    """With the `width` of the light model's arrays, it also measures how far that model agrees."""
    world, generator = scenario.world, np.random.default_rng((scenario.seed, 0, 1))
    twin = twin_of(world, width, scenario.rows + scenario.trials) if width and comparable(world) else None
    agreements = []
    for turn in play(scenario, policy):
        if twin and turn.decisions:
            decision = turn.decisions[0]
            belief, places = decision.prospects.utility.belief, kept_places(decision, generator)
            twin = twin.caught_up(belief.history)
            held = opinion(twin, world.values_at(belief.space, decision.pool[places]), generator)
            agreements.append(agreement(held, decision, places, turn.trials_left, policy))
    campaign, history = turn.after, turn.after.history
    shares = world.share(
        *world.expected(np.where(history.was_set, history.values, np.nan)[-scenario.trials :])
    )
    adopted = world.share(*world.expected(world.values_of([campaign.recommend().options[0].setting])))
    chances = np.array([campaign.belief.parents().get(name, 0.0) for name in world.names])
    total = (chances > 0.5).sum() + world.parents.sum()
    return Ending(
        float(1 - (shares if world.space.continuous.any() else np.maximum.accumulate(shares)).mean()),
        float(1 - adopted[0]),
        float(np.square(chances - world.parents).sum()),
        float(2 * world.parents[chances > 0.5].sum() / total) if total else 1.0,
        Agreement(*np.mean(agreements, 0).tolist()) if agreements else None,
    )


def improvement(trained: Sequence[Ending], start: Sequence[Ending], random: Sequence[Ending]) -> Improvement:
    """Of three players' campaigns on the same scenarios."""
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
        for score, (ours, before, chance) in zip(
            (REGRET, FINAL_REGRET, BRIER, F1, _TOTAL), table.transpose(2, 0, 1), strict=True
        )
    )
    return Improvement(total, tuple(scores))


def mean_agreement(endings: Sequence[Ending]) -> dict[str, Mean]:
    """Over the campaigns in which it was measured. Empty if there were none."""
    columns = zip(*(ending.agreement for ending in endings if ending.agreement), strict=True)
    return {name: mean_interval(column) for name, column in zip(Agreement._fields, columns, strict=False)}
