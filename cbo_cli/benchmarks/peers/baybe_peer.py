"""BayBE as a peer on a table: a `Campaign` with its default recommender."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import pandas as pd
from baybe import Campaign, Settings
from baybe.objectives import ParetoObjective
from baybe.parameters import CategoricalParameter, NumericalDiscreteParameter, TaskParameter
from baybe.searchspace import SearchSpace, SubspaceDiscrete
from baybe.targets import NumericalTarget

from cbo_cli.benchmarks.peers.botorch_peer import seeded
from core.problem import Knob
from validation.regret.tables.protocol import Row
from validation.regret.tables.replay import Briefing


class BayBE:
    """Its one departure from the defaults is the suite's rule that no row is tried twice."""

    def __init__(self, briefing: Briefing, seed: int) -> None:
        targets = [NumericalTarget(name, minimize=goal == "minimize") for name, goal in briefing.goals]
        objective = ParetoObjective(targets) if len(targets) > 1 else targets[0].to_objective()
        self._campaign = Campaign(
            search_space(briefing), objective, allow_recommending_already_measured=False
        )
        self._seed, self._told = seed, 0
        if briefing.earlier:
            self._campaign.add_measurements(_frame(briefing.earlier))

    def choose(self, tried: Mapping[int, Row], count: int, trials_left: int) -> Sequence[int]:
        seed = self._seed + len(tried)
        with seeded(seed), Settings(random_seed=seed):
            self._campaign.add_measurements(_frame(list(tried.values())[self._told :]))
            self._told = len(tried)
            return self._campaign.recommend(count).index.tolist()


def pooled(briefing: Briefing, seed: int) -> BayBE:
    """BayBE with two tasks: the new context, and all the earlier ones as one."""
    if (context := briefing.context) is None:
        return BayBE(briefing, seed)
    new, old = briefing.candidates[0][context.name], briefing.earlier[0][context.name]
    earlier = tuple(row.set(context.name, old) for row in briefing.earlier)
    return BayBE(replace(briefing, context=Knob(context.name, choices=(old, new)), earlier=earlier), seed)


def search_space(briefing: Briefing) -> SearchSpace:
    """What `SearchSpace.from_dataframe` builds, without its check of every cell against every value.

    That check takes minutes where a knob has a thousand values.
    """
    parameters = [
        (CategoricalParameter if knob.categorical else NumericalDiscreteParameter)(knob.name, knob.choices)
        for knob in briefing.knobs
    ]
    if context := briefing.context:
        active = (briefing.candidates[0][context.name],)
        parameters.append(TaskParameter(context.name, context.choices, active_values=active))
    return SubspaceDiscrete(parameters=parameters, exp_rep=_frame(briefing.candidates)).to_searchspace()


def _frame(rows: Iterable[Row]) -> pd.DataFrame:
    return pd.DataFrame(map(dict, rows)).sort_index(axis="columns")
