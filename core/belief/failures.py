"""The chance that a run fails: a probit mechanism on the settings and contexts of the experiments."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from core.arrays import chunks, subsample
from core.belief.network.hyperparameters import GIVEN
from core.belief.network.kernel import Regressor, design_of, numeric
from core.belief.network.learner import Child, Learner
from core.belief.network.model import Node
from core.belief.network.warps import warps_of
from core.belief.surrogate import Inputs
from core.space.encoding import keys

_SAMPLES = 16


@dataclass(frozen=True, eq=False)
class FailureModel:
    regressors: list[Regressor]
    unset: NDArray  # [knobs] what stands for a knob that is left alone
    context: NDArray  # the values in the next run of the regressors that follow the knobs
    node: Node
    proven: frozenset[bytes] = frozenset()  # the `keys` of the settings that have worked and never failed
    background: float = 0.0  # the highest chance among those

    def success(self, points: NDArray) -> NDArray:
        """A setting that has worked lies on the right side of any boundary, so only bad luck can fail it."""
        proven = np.array([key in self.proven for key in keys(points)], bool)
        return np.maximum(self.modelled(points), proven * self.background)

    def modelled(self, points: NDArray) -> NDArray:
        values, chances = list(np.where(np.isnan(points), self.unset, points).T), []
        values += [np.full(len(points), value) for value in self.context]
        for rows in chunks(np.arange(len(points)), self.node.projection[:, 0].size):
            mean, variance = self.node.marginal(design_of(self.regressors, values, rows))
            chances.append(ndtr(mean / np.sqrt(1 + variance)).mean(0))
        return np.concatenate(chances)


def fit_failures(
    inputs: Inputs, failed: NDArray, contexts: NDArray, generator: np.random.Generator
) -> FailureModel:
    """`failed` are points, and `contexts` `[failed, variables]` what is known of theirs.

    A number that was left alone counts as its mean, and a label as one more label.
    """
    data, knobs, priors = inputs.data, inputs.knobs, inputs.data.priors.network
    rows = data.usable(inputs.outputs[0])
    rows = rows[data.was_set[rows][:, knobs.columns].any(1)]
    points = np.vstack([worked := knobs.as_set(data, rows), failed])
    kept = subsample(np.arange(len(points)), priors.chain_rows)
    labels = data.levels[knobs.columns]
    unset = np.where(knobs.labelled, labels, -knobs.low / knobs.span)
    values, succeeded = np.where(np.isnan(points), unset, points)[kept].T, 1.0 * (kept < len(worked))

    regressors = [
        Regressor("label", levels + 1)
        if levels
        else numeric(np.zeros(0), (min(column.min(), 0), max(column.max(), 1)))
        for levels, column in zip(labels.tolist(), values, strict=True)
    ]
    varied = _varied_contexts(inputs, rows, contexts, generator)
    regressors += [
        Regressor("label", int(data.levels[at])) if data.levels[at] else numeric(column)
        for at, column in varied.items()
    ]
    count, columns = len(regressors), [*values, *(column[kept] for column in varied.values())]
    learner = Learner(regressors, np.full(count, GIVEN), columns, np.arange(len(kept)), priors)
    child = Child(
        z=succeeded,
        used=np.ones(len(kept), bool),
        warps=warps_of(succeeded, priors),
        allowed=np.ones(count, bool),
        # While every run has failed, nothing says which knob is to blame, and all are suspected.
        required=np.full(count, not succeeded.any()),
        log_odds=np.zeros(count),
        no_measured_parent=1.0,
        limits=(0.0, 1.0),
        binary=True,
    )
    (trace,) = learner.explore(
        [child], priors.chains, priors.steps + priors.steps_per_regressor * count, generator
    )
    node = learner.learn(child, trace, _SAMPLES, len(kept), generator).node
    model = FailureModel(regressors, unset, inputs.context[list(varied)], node)
    if varied or not len(worked):  # What worked in one context proves nothing of another.
        return model
    background = float(model.modelled(subsample(worked, priors.chain_rows)).max())
    return replace(model, proven=frozenset(keys(worked)) - set(keys(failed)), background=background)


def _varied_contexts(
    inputs: Inputs, worked: NDArray, failed: NDArray, generator: np.random.Generator
) -> dict[int, NDArray]:
    """The context columns that could explain a failure, in the rows that `worked` and then the failed runs.

    A gap takes the value of a random run, so that a blank cannot itself pass for the reason.
    """
    varied = {}
    for at in np.flatnonzero(np.isfinite(inputs.context) & np.isfinite(failed).any(0)).tolist():
        column = np.r_[
            np.where(inputs.data.measured[worked, at], inputs.data.z[worked, at], np.nan), failed[:, at]
        ]
        gaps = np.isnan(column)
        if np.ptp(column[~gaps]) > 0:
            column[gaps] = generator.choice(column[~gaps], gaps.sum())
            varied[at] = column
    return varied
