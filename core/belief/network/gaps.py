"""Missing values in the measured columns that may be parents of the target.

An imputed value is noise to the target's mechanism, so a few of them would hide a strong cause. It also
favours the direction in which it was imputed. So the graph is judged on the complete rows. While those are
few, forecasts also use the others, with each gap drawn from a Gaussian process on the other columns.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from core.arrays import chunks, subsample
from core.belief.data import Data
from core.belief.network.kernel import design_of
from core.belief.network.learner import Child
from core.belief.network.membership import Variables
from core.belief.network.sampler import Budget
from core.belief.surrogate import Inputs

_FEWEST_ROWS, _SAMPLES = 8, 16
_LEAST_SHARE = 0.5  # the share of the target's rows that must remain complete


def gappy_causes(inputs: Inputs, variables: Variables) -> tuple[list[int], list[int]]:
    """Split the target's possible parents that have gaps: those that leave enough complete rows, and not."""
    data, target, columns = inputs.data, inputs.outputs[0], variables.columns
    seen = data.measured[data.usable(target)][:, columns]
    gappy = [at for at in variables.warps if inputs.knowledge.allowed[columns[at], target]]
    kept: list[int] = []
    gappy = sorted((at for at in gappy if not seen[:, at].all()), key=lambda at: -seen[:, at].sum())
    for at in gappy:
        if seen[:, [*kept, at]].all(1).sum() >= max(_FEWEST_ROWS, _LEAST_SHARE * len(seen)):
            kept.append(at)
    return kept, [at for at in gappy if at not in kept]


def gap_cautions(inputs: Inputs, variables: Variables) -> Iterator[str]:
    """Warn of the columns that have too many gaps to be judged as causes, unless they are outputs."""
    columns = variables.columns[gappy_causes(inputs, variables)[1]]
    if left := [inputs.data.names[at] for at in columns if at not in inputs.outputs]:
        rows = "rows" if inputs.own_rows is None else "rows, with those of the related campaigns,"
        yield (
            f"Too many {rows} lack {', '.join(left)} to judge whether {'it' if len(left) == 1 else 'each'} "
            f"is a cause of {inputs.problem.target}, so a low probability does not rule that out."
        )


def on_complete_rows(
    data: Data,
    variables: Variables,
    gappy: list[int],
    budget: Budget,
    generator: np.random.Generator,
) -> Variables:
    """Restrict the chains to the rows that have all the `gappy` columns, and impute their gaps anew."""
    learner, columns = variables.learner, variables.columns
    target, each = data.usable(columns[-1]), np.arange(len(columns))
    complete = target[data.measured[target][:, columns[gappy]].all(1)]
    rows = np.union1d(subsample(complete, learner.priors.chain_rows), np.setdiff1d(learner.rows, target))
    learner, values = replace(learner, rows=rows), list(learner.values)
    children = [
        Child(
            z=data.z[:, columns[at]],
            used=np.isin(np.arange(len(data.z)), complete),
            warps=[variables.warps[at]],
            allowed=each != at,
            required=np.zeros(len(each), bool),
            log_odds=np.zeros(len(each)),
            no_measured_parent=0.5,
        )
        for at in gappy
    ]
    children = [learner.with_tasks(child) for child in children]
    for at, child, trace in zip(gappy, children, learner.explore(children, budget, generator), strict=True):
        node = learner.learn(child, trace, _SAMPLES, learner.priors.anchors, generator).node
        values[at] = values[at].copy()
        for gaps in chunks(target[~data.measured[target, columns[at]]], node.projection[:, 0].size):
            mean, variance = node.marginal(design_of(learner.regressors, values, gaps))
            values[at][gaps] = _one_draw(mean, variance + node.noise[:, None], generator)
    return variables._replace(learner=replace(learner, values=values))


def _one_draw(mean: NDArray, variance: NDArray, generator: np.random.Generator) -> NDArray:
    """Draw each point's value from the Gaussian of one random sample. The inputs are `[samples, points]`."""
    cells = generator.integers(len(mean), size=mean.shape[1]), np.arange(mean.shape[1])
    return generator.normal(mean[cells], np.sqrt(variance[cells]))
