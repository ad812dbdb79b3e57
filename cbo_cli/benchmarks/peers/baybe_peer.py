"""BayBE as a peer on a table, with its default recommender. Labels without descriptors are one-hot."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import pandas as pd
from baybe import Campaign, Settings
from baybe.objectives import ParetoObjective
from baybe.parameters import (
    CategoricalParameter,
    CustomDiscreteParameter,
    NumericalDiscreteParameter,
    TaskParameter,
)
from baybe.parameters.base import DiscreteParameter
from baybe.searchspace import SearchSpace, SubspaceDiscrete
from baybe.targets import NumericalTarget
from baybe.utils.dataframe import df_uncorrelated_features

from cbo_cli.benchmarks.peers.botorch_peer import seeded
from core.problem import Descriptors, Knob
from validation.regret.tables.protocol import Row
from validation.regret.tables.replay import TableProblem


class BayBE:
    """A BayBE `Campaign` with default settings, except that no row may be tried twice."""

    def __init__(self, table: TableProblem, seed: int) -> None:
        targets = [NumericalTarget(name, minimize=goal == "minimize") for name, goal in table.goals]
        objective = ParetoObjective(targets) if len(targets) > 1 else targets[0].to_objective()
        self._campaign = Campaign(search_space(table), objective, allow_recommending_already_measured=False)
        self._seed, self._told = seed, 0
        if table.earlier:
            self._campaign.add_measurements(_frame(table.earlier))

    def choose(self, tried: Mapping[int, Row], count: int, trials_left: int) -> Sequence[int]:
        seed = self._seed + len(tried)
        with seeded(seed), Settings(random_seed=seed):
            if fresh := list(tried.values())[self._told :]:
                self._campaign.add_measurements(_frame(fresh))
            self._told = len(tried)
            return self._campaign.recommend(count).index.tolist()


def pooled(table: TableProblem, seed: int) -> BayBE:
    """BayBE with two tasks: the new context, and all the earlier ones as one."""
    if (context := table.context) is None:
        return BayBE(table, seed)
    new, old = table.candidates[0][context.name], table.earlier[0][context.name]
    earlier = tuple(row.set(context.name, old) for row in table.earlier)
    return BayBE(replace(table, context=Knob(context.name, choices=(old, new)), earlier=earlier), seed)


def search_space(table: TableProblem) -> SearchSpace:
    """Build what `SearchSpace.from_dataframe` does, without its check of every cell against every value.

    That check takes minutes where a knob has a thousand values.
    """
    described = {each.name: each for each in table.descriptors}
    parameters: list[DiscreteParameter] = [
        _custom(described[knob.name])
        if knob.name in described
        else (CategoricalParameter if knob.categorical else NumericalDiscreteParameter)(
            knob.name, knob.choices
        )
        for knob in table.knobs
    ]
    if context := table.context:
        active = (table.candidates[0][context.name],)
        parameters.append(TaskParameter(context.name, context.choices, active_values=active))
    return SubspaceDiscrete(parameters=parameters, exp_rep=_frame(table.candidates)).to_searchspace()


@lru_cache(maxsize=256)
def _custom(descriptors: Descriptors) -> CustomDiscreteParameter:
    """The descriptors as BayBE takes them, decorrelated by its default rule.

    It refuses gaps, constant columns and labels with the same numbers. So a gap takes its column's median,
    and one more column numbers any labels that are otherwise alike.
    """
    frame = pd.DataFrame(descriptors.values, list(descriptors.labels), list(descriptors.columns))
    frame = frame.loc[:, frame.nunique() > 1]
    if not frame.empty:
        frame = df_uncorrelated_features(frame.fillna(frame.median()))
    twins = pd.Series(list(map(tuple, frame.to_numpy())), frame.index)
    if twins.duplicated().any():
        frame = frame.assign(**{"twin number": twins.groupby(twins).cumcount()})
    return CustomDiscreteParameter(descriptors.name, data=frame, decorrelate=False)


def _frame(rows: Iterable[Row]) -> pd.DataFrame:
    return pd.DataFrame(map(dict, rows)).sort_index(axis="columns")
