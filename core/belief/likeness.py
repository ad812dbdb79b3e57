"""How alike the other contexts and campaigns have proved, and which campaigns are worth learning from."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.belief.data import prepare
from core.belief.graph.knowledge import knowledge_of
from core.belief.graph.structure import learn_structure
from core.belief.network.membership import pilot_child, variables_of
from core.belief.surrogate import Inputs
from core.campaign.advice import Estimate, Likeness
from core.history import History, Related
from core.priors import Priors
from core.problem import Problem

_MOST_LISTED = 12  # labels of one context, the commonest first
_FEWEST_RESULTS = 3  # that differ, in the current context
_CLOSE, _SOME = 0.7, 0.3  # correlations
_LIKELY = 0.5  # the probability from which a column counts as a parent


class Correlation(NamedTuple):
    """How one label of a context, or one related campaign, compares with the current one."""

    draws: NDArray
    rows: int
    judged: bool  # whether the current one has enough different results to be compared

    @property
    def estimate(self) -> Estimate:
        low, high = np.quantile(self.draws, [0.05, 0.95]).tolist()
        return Estimate(float(self.draws.mean()), (low, high))


def correlations_of(inputs: Inputs) -> dict[tuple[int, int], Correlation]:
    """Compare the other labels of each categorical context with its current one, by (column, label)."""
    data, correlations = inputs.data, {}
    if not data.levels[np.isfinite(inputs.context)].any():
        return {}
    variables = variables_of(inputs, [])
    rows = data.usable(target := inputs.outputs[0])
    current = (data.z == inputs.context) | np.isnan(inputs.context) | (data.levels == 0)
    for tasks in variables.learner.with_tasks(pilot_child(inputs, variables, target)).tasks:
        column, draws = int(variables.columns[tasks.at]), tasks.correlations
        own = inputs.own(rows) if tasks.at == variables.learner.campaigns else rows[current[rows].all(1)]
        judged = len(np.unique(data.z[own, target])) >= _FEWEST_RESULTS
        counts = np.bincount(data.z[rows, column].astype(int), minlength=draws.shape[1]).tolist()
        for label in (label for label in range(len(counts)) if label != tasks.current):
            correlations[column, label] = Correlation(draws[:, label], counts[label], judged)
    return correlations


def is_of_use(correlation: Correlation, inputs: Inputs) -> bool:
    """Say whether a related campaign, or another label of a context, should enter the fit.

    One that has proved unrelated would still lend the campaign its parents and its roughness, so it is left
    out. Only the network can make use of an opposite one.
    """
    middle, priors = float(np.median(correlation.draws)), inputs.data.priors.network
    if inputs.problem.designed:
        return correlation.rows > 0 and (abs(middle) >= priors.least_likeness or not correlation.judged)
    return correlation.rows > 0 and middle >= priors.least_pooled_likeness


def unlike_contexts(found: Mapping[tuple[int, int], Correlation], inputs: Inputs) -> list[tuple[int, int]]:
    """List the labels that are of no use, unless the user has said that their context does not matter."""
    matters = inputs.knowledge.allowed[:, inputs.outputs[0]]
    return [key for key, one in found.items() if one.rows and matters[key[0]] and not is_of_use(one, inputs)]


def lacking_causes(
    problem: Problem, history: History, related: Sequence[Related], priors: Priors, seed: int
) -> list[list[str]]:
    """Name what each related log lacks of the target's likely parents, as the campaign's own rows show them.

    Among observations such a log cannot be pooled. Its filled-in cells would hide the cause, and if that is a
    confounder, hand its effect to a knob. A designed campaign has no confounders.
    """
    absent = [np.isnan(one.history.with_columns(history.names).values).all(0) for one in related]
    if problem.designed or not len(history) or not np.any(absent):
        return [[] for _ in related]
    generator = np.random.default_rng([seed % 2**64, 4])
    data = prepare(problem, history, generator, priors)
    edges = learn_structure(data, knowledge_of(problem, data), generator).regressors
    likely = (edges[:, data.names.index(problem.target)] > _LIKELY) & data.measured.any(0)
    return [np.array(data.names)[likely & each].tolist() for each in absent]


def of_campaigns(
    related: Sequence[Related],
    found: Sequence[Correlation],
    used: Sequence[bool],
    lacking: Sequence[list[str]],
) -> list[Likeness]:
    return list(map(_likeness, (one.name for one in related), found, used, lacking))


def of_contexts(
    history: History, found: Mapping[tuple[int, int], Correlation], unlike: Collection[tuple[int, int]]
) -> list[Likeness]:
    """Word the comparisons with the other labels of each context."""
    listed = []
    for column, name in enumerate(history.names):
        labels = [
            (f"{name} = {label}", found[column, at], (column, at) not in unlike)
            for at, label in enumerate(history.levels.get(name, ()))
            if (column, at) in found and found[column, at].rows
        ]
        labels.sort(key=lambda label: -label[1].rows)
        listed += [_likeness(*label) for label in labels[:_MOST_LISTED]]
    return listed


def _likeness(name: str, correlation: Correlation, used: bool, lacking: Sequence[str] = ()) -> Likeness:
    estimate = correlation.estimate
    low, high = estimate.interval
    if not correlation.rows:
        verdict = "has no row that can be used"
    elif lacking:
        verdict = f"is left out, since it lacks what seems to be a cause here: {', '.join(lacking)}"
    elif not correlation.judged:
        treatment = "assumed to be somewhat alike" if used else "left out"
        verdict = f"is {treatment}, until there are more results to compare"
    elif not used:
        verdict = "seems too unlike this campaign to learn from, so it is left out"
    elif high < 0:
        verdict = "has proved opposite: what helps there harms here"
    elif low > _SOME:
        verdict = "has proved much alike" if estimate.mean > _CLOSE else "has proved partly alike"
    else:
        verdict = (
            "has proved little alike"
            if high < _CLOSE
            else "may or may not be alike; the runs cannot tell yet"
        )
    return Likeness(name, estimate, correlation.rows, f"{name} {verdict}.")
